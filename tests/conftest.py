import importlib.util
import json
import os
from collections import Counter
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import settings

os.environ.setdefault("TRITON_INTERPRET", "1")  # before anything imports Triton
pytest.register_assert_rewrite("problems", "support")

from gpu_datasets import demo_language, made_or_brought  # noqa: E402
from support import ROOT, SMALL, WARM, small_settings, wait_until  # noqa: E402

from mugdist import api  # noqa: E402
from mugdist.demo.workspace import open_workspace  # noqa: E402
from mugdist.train.run import train  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")

DURATIONS = ROOT / "tests/durations.json"  # seconds by test function, from `--record-durations`
SLOW_SECONDS = 3


def function_of(nodeid):
    return nodeid.partition("[")[0]


def pytest_addoption(parser):
    parser.addoption("--record-durations", action="store_true", help=f"update {DURATIONS.name}")


def pytest_collection_modifyitems(items):
    """Mark what takes long as slow. Long files go first, or one worker would end alone."""
    seconds, of_file = json.loads(DURATIONS.read_text()), Counter()
    for name, taken in seconds.items():
        of_file[name.partition("::")[0]] += taken
    items.sort(key=lambda item: -of_file[item.nodeid.partition("::")[0]])
    for item in items:
        if seconds.get(function_of(item.nodeid), 0) > SLOW_SECONDS:
            item.add_marker(pytest.mark.slow)


def pytest_terminal_summary(terminalreporter, config):
    if config.getoption("--record-durations"):
        seconds = Counter()
        for report in (*terminalreporter.getreports("passed"), *terminalreporter.getreports("")):
            seconds[function_of(report.nodeid)] += report.duration
        known = json.loads(DURATIONS.read_text()) | seconds
        rounded = {name: round(taken) for name, taken in sorted(known.items()) if taken >= 1}
        DURATIONS.write_text(json.dumps(rounded, indent=0) + "\n")


@pytest.fixture(scope="session", autouse=True)
def warm_ranks():
    """For those that a test starts itself. A command's are spawned, as for users."""
    with mock.patch("mugdist.parallel.launch._START_METHOD", WARM.get_start_method()):
        yield


@pytest.fixture(scope="session")
def language(tmp_path_factory):
    """The demo's input files, with a smaller corpus."""
    return open_workspace(tmp_path_factory.mktemp("language"), sentences=3000)


@pytest.fixture(scope="session")
def dataset(language):
    """Several shards per graph, and epochs that end in a short batch."""
    return made_or_brought(demo_language, language.dataset)


@pytest.fixture(scope="session")
def finished_run(dataset, tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    train(dataset.folder, out, small_settings(), 1, lambda _: None)
    return out


@pytest.fixture(scope="session")
def real_data():
    if "MUGDIST_TEST_DATA" not in os.environ:
        pytest.skip("set MUGDIST_TEST_DATA to a folder of the public data (docs/architecture.md)")
    return Path(os.environ["MUGDIST_TEST_DATA"])


@pytest.fixture(scope="session")
def pipeline():
    """The folder of the package en_core_web_sm."""
    if "MUGDIST_TEST_PARSER" in os.environ:
        return Path(os.environ["MUGDIST_TEST_PARSER"])
    if not (installed := importlib.util.find_spec("en_core_web_sm")):
        pytest.skip("install en_core_web_sm, or set MUGDIST_TEST_PARSER (docs/architecture.md)")
    return Path(installed.origin).parent


@pytest.fixture(scope="session")
def command(language, dataset):
    """The arguments of a small sweep."""

    def arguments(out, *overrides, file="workstation"):
        usual = {"--dataset": dataset.folder, "--benchmarks": language.benchmarks}
        data = [word for pair in usual.items() if pair[0] not in overrides for word in pair]
        return ["sweep", ROOT / f"tune/{file}.yaml", *data, "--out", out, *SMALL, *overrides]

    return arguments


@pytest.fixture
def memory_limit():
    """Makes a control group below this process's own, and returns the file to join it by."""
    lines = Path("/proc/self/cgroup").read_text().splitlines()
    own = [line.split(":")[2].lstrip("/") for line in lines if ":memory:" in line]
    if not own or not os.access(parent := Path("/sys/fs/cgroup/memory", own[0]), os.W_OK):
        pytest.skip("needs the right to make a version 1 memory control group")
    group = parent / f"mugdist-test-{os.getpid()}"
    group.mkdir()

    def limit(megabytes):
        for name in ("memory.limit_in_bytes", "memory.memsw.limit_in_bytes"):
            if (group / name).exists():
                (group / name).write_text(f"{megabytes}M")
        (group / "cgroup.procs").chmod(0o666)
        return group / "cgroup.procs"

    yield limit
    wait_until(lambda: not (group / "cgroup.procs").read_text())
    group.rmdir()


@pytest.fixture(scope="session")
def genes(tmp_path_factory):
    """A folder with the `dataset` of `genes.py`, and its `run`."""
    from genes import gene_edges  # a GPU's machine may lack pandas

    folder = tmp_path_factory.mktemp("genes")
    api.prepare(folder / "dataset", kg=gene_edges(), split=(70, 15, 15))
    train(folder / "dataset", folder / "run", small_settings("kg.epochs=30"), 1, id)
    return folder
