"""The speed and memory targets, measured through the real commands. Run it on a quiet machine.

    python tests/benchmarks/run.py DATA [prepare] [backends] [completion] [memory]

DATA is laid out as docs/development.md describes. The exit status is 1 if a target is missed.
"""

import argparse
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

MUGDIST = [sys.executable, "-m", "mugdist"]
MPIEXEC = shutil.which("mpiexec", path=Path(sys.executable).parent) or "mpiexec"
ONE_CORE = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
COMPLETION_SETTINGS = ["architecture=RotE", "method=kge", "dim=32", "lr=0.5", "epochs=200"]


class Measured(NamedTuple):
    seconds: float
    megabytes: float  # the peak of the largest process
    output: str


def measure(*arguments, launcher=()):
    command = [*launcher, *MUGDIST, *map(str, arguments)]
    began = time.monotonic()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        output = process.stdout.read().decode()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed: {' '.join(command)}")
    return Measured(time.monotonic() - began, usage.ru_maxrss * 1024 / 1e6, output)


def corpus(data):
    return sorted((data / "wikipedia/parsed").iterdir())


def prepare_all(data, out, launcher=()):
    inputs = ["--kg", data / "wn18rr", "--corpus", *corpus(data)]
    return measure("prepare", *inputs, "--out", out, launcher=launcher)


def prepare(data, work):
    """The whole corpus in under 3 minutes and 2 GB per process."""
    for processes in (1, 2):
        launcher = [MPIEXEC, "-n", str(processes)]
        seconds, megabytes, _ = prepare_all(data, work / str(processes), launcher)
        print(f"{processes} process(es): {seconds:.0f} s, {megabytes:.0f} MB")
        yield seconds < 180 and megabytes < 2000


def steady_rate(dataset, out, backend):
    """Examples per second over the second and third progress lines, of 10 s each."""
    settings = ["architecture=AttE", "dim=300", "negatives=35", "sampler=shared", "device=cpu"]
    command = [*ONE_CORE, *MUGDIST, "train", dataset, "--out", out, *settings, f"backend={backend}"]
    rates = []
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while len(rates) < 3 and (line := process.stderr.readline()):
            rates += re.findall(r"([\d,]+) examples/s", line)
        process.kill()
    return statistics.fmean(float(rate.replace(",", "")) for rate in rates[1:])


def backends(data, work):
    """On one core, the fused back end trains at least 3 times as fast as PyTorch's."""
    prepare_all(data, work / "dataset")
    rates = {"numba": [], "torch": []}
    for _ in range(3):  # in turns, so that a slow spell of the machine hits both
        for backend, found in rates.items():
            found.append(steady_rate(work / "dataset", work / "run", backend))
    medians = {backend: statistics.median(found) for backend, found in rates.items()}
    for backend, found in rates.items():
        spread = f"{min(found):,.0f} to {max(found):,.0f}"
        print(f"{backend}: {medians[backend]:,.0f} examples/s ({spread})")
    print(f"ratio: {medians['numba'] / medians['torch']:.1f}")
    yield medians["numba"] >= 3 * medians["torch"]


def completion(data, work):
    """RotE reaches test MRR 0.44 on standard WN18RR within a minute on one core."""
    dataset = work / "dataset"
    measure("prepare", "--kg", data / "wn18rr-offsets", "--out", dataset)
    arguments = ["train", dataset, *COMPLETION_SETTINGS, "device=cpu"]
    measure(*arguments, "epochs=1", "--out", work / "warm-up")  # compiles, if nothing is cached
    for seed in range(3):
        out = work / str(seed)
        seconds = measure(*arguments, f"seed={seed}", "--out", out, launcher=ONE_CORE).seconds
        figures = json.loads(measure("evaluate", out, "--dataset", dataset, "--json").output)
        test = figures["completion"]["test"]
        print(
            f"seed {seed}: {seconds:.0f} s, MRR {test['mrr']:.3f}, hits@10 {test['hits_at_10']:.3f}"
        )
        yield seconds < 60 and test["mrr"] >= 0.44


def memory(data, work):
    """Four times the text, over the same vocabulary, takes at most 10% more memory."""
    peaks = []
    for copies in (1, 4):
        files = [
            shutil.copy(part, work / f"{copy}-{part.name}")
            for copy in range(copies, 2 * copies)
            for part in corpus(data)[:4]
        ]
        dataset, run = work / f"dataset-{copies}", work / f"run-{copies}"
        preparing = measure(
            "prepare", "--corpus", *files, "--min-count", 5 * copies, "--out", dataset
        )
        training = measure("train", dataset, "--out", run, "method=syg", "epochs=1", "device=cpu")
        peaks.append((preparing.megabytes, training.megabytes))
        print(f"{copies} x 4 parts: prepare {peaks[-1][0]:.0f} MB, train {peaks[-1][1]:.0f} MB")
    yield from (large <= 1.1 * small for small, large in zip(*peaks, strict=True))


def main():
    benchmarks = {run.__name__: run for run in (prepare, backends, completion, memory)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("names", nargs="*", metavar="|".join(benchmarks))
    options = parser.parse_args()
    if unknown := set(options.names) - set(benchmarks):
        parser.error(f"no such benchmark: {', '.join(unknown)}")
    missed = []
    for name in options.names or benchmarks:
        print(f"\n{name}: {benchmarks[name].__doc__}", flush=True)
        with tempfile.TemporaryDirectory() as work:
            if not all(list(benchmarks[name](options.data, Path(work)))):
                missed.append(name)
    sys.exit(f"\nMissed: {', '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
