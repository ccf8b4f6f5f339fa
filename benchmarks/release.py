"""Compares this checkout with an earlier one: the bits of short runs, and speed in turns.

git worktree add ../earlier COMMIT
python benchmarks/release.py ../earlier bits|speed
"""

import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from measuring import ROOT, on_cores
from safetensors.numpy import load_file

# Trains every case in one process for each rank, since a start costs more than a run.
TRAIN = """
import functools, json, sys
from contextlib import closing
from pathlib import Path
from mugdist.config.settings import Settings
from mugdist.data.dataset import Dataset
from mugdist.parallel.launch import run_ranks
from mugdist.train.checkpoint import CheckpointStore
from mugdist.train.trainer import Trainer

def train_all(dataset, out, cases, world, _report, _wants_stop):
    for number, case in enumerate(cases):
        store, settings = CheckpointStore(Path(out, str(number))), Settings().replace(case)
        with closing(Trainer(world, Dataset(Path(dataset)), settings, 1, store)) as trainer:
            list(trainer.train(trainer.schedule.total))

if __name__ == "__main__":
    dataset, out, ranks, cases = sys.argv[1:]
    run_ranks(functools.partial(train_all, dataset, out, json.loads(cases)), int(ranks), "cpu", id)
"""
SHORT = {"dim": 20, "batch_size": 256, "kg.epochs": 6, "syntax.epochs": 1, "device": "cpu"}
CASES = [
    {"architecture": architecture, "method": method, "sampler": sampler}
    for architecture, method, sampler in itertools.product(
        ["RotE", "RefE", "AttE"], ["kge", "syg", "static", "altern"], ["shared", "independent"]
    )
]
CASES += [{"backend": "torch"}, {"table": "zero"}, {"subsample": 3e-3, "lr_schedule": "linear"}]
TAKE_TURNS = """
import sys, time
from pathlib import Path
from mugdist.config.settings import Settings
from mugdist.data.dataset import Dataset
from mugdist.parallel.world import RankPlacement, join_world
from mugdist.train.checkpoint import CheckpointStore
from mugdist.train.trainer import Trainer

settings = Settings().replace({"method": "syg", "dim": 300, "epochs": 99, "device": "cpu"})
dataset = Dataset(Path(sys.argv[1]))
trainer = Trainer(join_world(RankPlacement()), dataset, settings, 1, CheckpointStore(Path()))
for _ in sys.stdin:
    began = time.perf_counter()
    list(trainer.train(trainer.step + 32))
    print(time.perf_counter() - began, flush=True)
trainer.close()
"""
STARTS, TURNS = 5, 40


def python(checkout, *arguments):
    command = [sys.executable, *map(str, arguments)]
    environment = os.environ | {"PYTHONPATH": str(checkout)}
    return subprocess.check_output(command, cwd=checkout, env=environment, text=True)


def tensors(folder):
    files = sorted(folder.glob("step-*/*.safetensors"))
    return np.concatenate([t.ravel() for file in files for _, t in sorted(load_file(file).items())])


def bits(earlier, scratch):
    make = (
        "import sys; from pathlib import Path; from mugdist import api; "
        "from mugdist.demo.workspace import open_workspace; "
        "paths = open_workspace(Path(sys.argv[1]), 3000); "
        "api.prepare(paths.dataset, kg=paths.kg, corpus=paths.corpus, shard_triples=700)"
    )
    (script := scratch / "train_all.py").write_text(TRAIN)
    checkouts = {"earlier": earlier, "now": ROOT}
    for name, checkout in checkouts.items():
        python(checkout, "-c", make, scratch / name)
    manifests = [json.loads((scratch / n / "dataset/dataset.json").read_text()) for n in checkouts]
    print("the datasets are the same:", manifests[0]["files"] == manifests[1]["files"])
    for ranks in (1, 2):
        for name, checkout in checkouts.items():
            data, cases = scratch / "earlier/dataset", json.dumps([SHORT | c for c in CASES])
            python(checkout, script, data, scratch / f"{name}-{ranks}", ranks, cases)
        for number, case in enumerate(CASES):
            old, new = (tensors(scratch / f"{name}-{ranks}" / str(number)) for name in checkouts)
            error = np.linalg.norm(new - old) / np.linalg.norm(old)
            print(
                ranks, *case.values(), "same bits" if np.array_equal(old, new) else f"{error:.1e}"
            )


def speed(earlier, scratch):
    """Two waiting processes take short turns on one core, so that its drift hits both alike."""
    make = (
        "import sys; from pathlib import Path; "
        "from mugdist.bench.synthetic import write_synthetic; write_synthetic(Path(sys.argv[1]))"
    )
    python(earlier, "-c", make, scratch / "dataset")
    ratios = []
    for _ in range(STARTS):  # where a process's memory lies changes its speed a little
        with ExitStack() as stack:
            old, new = (
                stack.enter_context(start(checkout, "-c", TAKE_TURNS, scratch / "dataset"))
                for checkout in (earlier, ROOT)
            )
            turns = [(seconds_of_a_turn(old), seconds_of_a_turn(new)) for _ in range(TURNS)]
        ratios.append(statistics.median(before / now for before, now in turns[1:]))
    print(
        f"speed now / earlier: {statistics.median(ratios):.3f}, of", *(f"{r:.3f}" for r in ratios)
    )


def start(checkout, *arguments):
    return subprocess.Popen(
        [*on_cores(1), sys.executable, *map(str, arguments)],
        cwd=checkout,
        env=os.environ | {"PYTHONPATH": str(checkout)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )


def seconds_of_a_turn(process):
    print(file=process.stdin, flush=True)
    return float(process.stdout.readline())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        {"bits": bits, "speed": speed}[sys.argv[2]](Path(sys.argv[1]).resolve(), Path(folder))
