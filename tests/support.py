"""Helpers that several test files share."""

import contextlib
import importlib
import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import psutil
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from mugdist.cli.app import main
from mugdist.cluster.ray.setup import DRIVER_ENVIRONMENT
from mugdist.cluster.team import Team
from mugdist.config.sources import load_settings
from mugdist.data.dataset import Dataset, PrepareSettings
from mugdist.evaluate.catalogue import read_benchmarks, read_several
from mugdist.evaluate.file_names import known_key
from mugdist.evaluate.model_view import ModelView
from mugdist.evaluate.suite import Suite
from mugdist.model.geometry import PARTS
from mugdist.model.saved import load_model
from mugdist.sweep.folder import SweepFolder
from mugdist.sweep.results import summarise
from mugdist.train.run import train

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
MUGDIST = [sys.executable, "-m", "mugdist"]
MPIEXEC = shutil.which("mpiexec", path=Path(sys.executable).parent) or "mpiexec"
ON_GPU = os.environ.get("TRITON_INTERPRET") == "0"
PATIENCE = 800  # seconds; only ends a hang, even beside another test on a slow machine
ONE_SEARCH = ["architecture=RotE", "method=altern"]
SMALL = ["dim=16", "batch_size=256", "kg.epochs=10", "syntax.epochs=1", "device=cpu"]


# Imports would take most of the tests' time, so a process is forked from one that has done them.
WARM = multiprocessing.get_context("forkserver")
WARM.set_forkserver_preload(["mugdist.train.run", "torch._dynamo", "optuna", "pytest"])


def run(*arguments, launcher=(), status=0, env=None, cwd=None):
    """The command in a process of its own: a fresh interpreter if it has a launcher or `env`."""
    command = [*map(str, launcher), *MUGDIST, *map(str, arguments)]
    if launcher or env:
        done = subprocess.run(
            command, capture_output=True, text=True, timeout=PATIENCE, env=env, cwd=cwd
        )
    else:
        with tempfile.TemporaryDirectory() as folder:
            streams = [Path(folder, name) for name in ("stdout", "stderr")]
            process = WARM.Process(target=_run_main, args=(command[2:], cwd or ".", streams))
            process.start()
            process.join(PATIENCE)
            process.kill()
            done = subprocess.CompletedProcess(
                command, process.exitcode, *map(Path.read_text, streams)
            )
    assert status in (None, done.returncode), done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done


def _run_main(argv, cwd, streams):
    for descriptor, path in enumerate(streams, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), descriptor)
    os.chdir(cwd)
    sys.argv = argv
    main()


def start(*arguments, launcher=()):
    command = [*map(str, launcher), *MUGDIST, *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def wait_until(condition, process=None, every=0.02, explain=str):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert process is None or process.poll() is None, process.communicate()
        assert time.monotonic() < deadline, explain()
        time.sleep(every)
    return found


def newest_step(folder):
    """Of any checkpoint in a run or a sweep."""
    patterns = ("checkpoints/step-*", "trials/*/checkpoints/step-*")
    names = (path.name for pattern in patterns for path in folder.glob(pattern))
    return max((int(name.removeprefix("step-")) for name in names), default=0)


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def has_joined_a_world(process):
    with contextlib.suppress(OSError):
        names = Path(f"/proc/{process.pid}/task").glob("*/comm")
        return any("gloo" in name.read_text() for name in names)


def is_rank(process):
    """Of a sweep's trial that has several."""
    with contextlib.suppress(psutil.Error):
        return "".join(process.cmdline()).startswith("ray::") and has_joined_a_world(process)


def is_lone_rank(process):
    """Of a sweep's trial. It joins no process group, but loads Numba just before it trains."""
    with contextlib.suppress(psutil.Error, OSError):
        is_worker = "".join(process.cmdline()).startswith("ray::")
        return is_worker and "libllvmlite" in Path(f"/proc/{process.pid}/maps").read_text()


def import_tune():
    """Ray reads at import whether it may look for an outside address."""
    with mock.patch.dict(os.environ, DRIVER_ENVIRONMENT):
        return importlib.import_module("ray.tune")


def open_with_tune(sweep):
    tune = import_tune()
    return tune.ResultGrid(tune.ExperimentAnalysis(sweep / "tune"))


def status_of(sweep):
    return summarise(SweepFolder(sweep))


def assert_as_if_unbroken(model, dataset, out, ranks=1):
    train(dataset.folder, out, load_model(model)[1].settings, ranks, id)
    assert_same_bits(model, out)


def small_settings(*overrides):
    return load_settings(None, [*SMALL, "threads=1", *overrides], PARTS)


def make_dataset(out, kg=None, corpus=(), **settings):
    from mugdist.data.prepare import prepare  # a GPU's machine may lack pyarrow

    prepare(kg, corpus, out, PrepareSettings(**settings), Team())
    return Dataset(out)


def named_triples(dataset, graph, split="train"):
    words, relations = dataset.vocabulary.words, dataset.vocabulary.relations[graph]
    entry = dataset.manifest.graphs[graph]
    shards = entry.shards if split == "train" else [entry.held_out[split]]
    return [(words[h], relations[r], words[t]) for s in shards for h, r, t in dataset.read(s)]


def folder_bytes(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def weights(path):
    model, _ = load_model(path)
    return model.rows, model.relations


def assert_same_bits(first, second):
    assert all(map(torch.equal, weights(first), weights(second)))


def relative_error(found, expected):
    return float((found - expected).norm() / expected.norm())


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    content[-5] ^= 0xFF
    path.write_bytes(content)


def conllu(*sentences):
    """Each token is (form, part of speech, head, relation)."""
    return "".join(
        "".join(
            f"{number}\t{form}\t_\t{tag}\t_\t_\t{head}\t{relation}\t_\t_\n"
            for number, (form, tag, head, relation) in enumerate(sentence, 1)
        )
        + "\n"
        for sentence in sentences
    )


def items_in(path, *options):
    """What each benchmark reads there, by set. The paper's sets have their short names."""

    def short(name, found):
        return next(filter(None, map(known_key, found.paths)), name)

    read = read_benchmarks(path, *options).items()
    return {kind: {short(*each): each[1].items for each in sets.items()} for kind, sets in read}


def scored(model, *paths):
    """The JSON of `evaluate` for a model in memory."""
    return Suite(read_several(paths), None).run(ModelView(model, None, model.compositions))


class Waits(TorchDispatchMode):
    """Records the operations that would make the host wait for a GPU."""

    NAMES = ("_local_scalar_dense", "nonzero", "unique", "masked_select", "bincount", "equal")

    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        self.seen += [name for name in self.NAMES if name in str(function)]
        return function(*arguments, **(keywords or {}))
