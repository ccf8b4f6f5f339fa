"""Rules that hold for the whole repository."""

import ast
import graphlib
import re
import shlex
import subprocess
import sys

import pytest
from support import PAGES, ROOT, run

from mugdist.config.settings import GraphSettings, Settings
from mugdist.errors import printable
from mugdist.sweep.definition import SweepOptions

PAPER = shlex.quote(str(ROOT / "tune/paper.yaml"))
LAYERS = (
    "__version__ errors progress tabular disk numerics cluster config files data model links "
    "entailment kernels parallel evaluate train adding sweep report use fetch shipped bench demo "
    "doctor commands api cli __main__"
)


def imports():
    for path in sorted(ROOT.glob("mugdist/**/*.py")):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                for alias in node.names:
                    prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                    place = path.relative_to(ROOT / "mugdist").with_suffix("")
                    yield place.parts, (prefix + alias.name).split(".")


def test_imports_run_one_way():
    order = {layer: number for number, layer in enumerate(LAYERS.split())}
    order["__init__"] = order["api"]  # what it offers is imported on first use
    own = [(place, name) for place, name in imports() if name[0] == "mugdist"]
    assert [(place, name) for place, name in own if order[name[1]] > order[place[0]]] == []


def test_no_modules_import_each_other_in_a_circle():
    modules = {".".join(place) for place, _ in imports()}
    needs = {module: set() for module in modules}
    for place, name in imports():
        if name[0] == "mugdist":
            needs[".".join(place)] |= modules & {".".join(name[1:]), ".".join(name[1:-1])}
    assert set(graphlib.TopologicalSorter(needs).static_order()) == modules


def test_a_class_name_has_one_meaning():
    sources = (path.read_text() for path in ROOT.glob("mugdist/**/*.py"))
    names = [name for text in sources for name in re.findall(r"^class (\w+)", text, re.MULTILINE)]
    assert sorted({name for name in names if names.count(name) > 1}) == []


def test_each_heavy_library_has_one_home():
    def homes(library, depth):
        return {"/".join(place[:depth]) for place, name in imports() if name[0] == library}

    assert homes("ray", 1) == {"cluster", "sweep"}
    assert homes("deepspeed", 2) == {"parallel/deepspeed_setup"}
    assert homes("triton", 2) == {"kernels/gpu"}
    assert homes("duckdb", 2) == {"data/engine"}
    assert homes("spacy", 2) == {"data/parses"}
    assert homes("mpi4py", 2) == {"data/mpi"}


@pytest.mark.parametrize(
    ("modules", "absent"),
    [
        ("mugdist.cli.app", "torch numpy pydantic"),
        (
            "mugdist.data.prepare, mugdist.sweep.results, mugdist.evaluate.tables",
            "torch ray mpi4py spacy",
        ),
        ("mugdist, mugdist.api", "torch numpy"),
        ("mugdist.use.embeddings", "torch ray deepspeed mpi4py numba sklearn scipy h5py pyarrow"),
        ("mugdist.cli.job_commands, mugdist.cli.status, mugdist.doctor.checks", "torch ray"),
        ("mugdist.train.run, mugdist.bench.run, mugdist.doctor.exercise", "duckdb pyarrow"),
        ("mugdist.commands.jobs", "torch pyarrow sklearn numba"),
        ("mugdist.cluster.ray.agent", "torch ray"),
        ("mugdist.sweep.trial", "torch"),
        ("mugdist.report.run", "torch ray"),
        ("mugdist.sweep.best, mugdist.sweep.run", "ray deepspeed"),
    ],
)
def test_commands_import_only_what_they_need(modules, absent):
    script = f"import sys, {modules}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not set(absent.split()) & set(loaded)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train nowhere --out run dim=7", "argument 'dim=7': dim: must be even"),
        ("train nowhere --out run", "nowhere: no such dataset"),
        ("train . --out run --config missing.yaml", "missing.yaml: No such file"),
        ("evaluate . --benchmarks .", "not a model"),
        ("bench method=altern", "bench times one graph's steps"),
        ("bench .", "give a dataset to bench as --dataset"),
        ("bench --dataset nowhere", "nowhere: no such dataset"),
        ("train . --out run --ranks 0", "--ranks: expected auto or a number from 1 to 256"),
        (
            f"sweep {PAPER} --dataset . --out sweep early_stopping=true",
            "early_stopping: this key is gone; delete it, and for true set scheduler=median",
        ),
        ("status .", "not a sweep"),
        ("report . --out report", "not a sweep"),
        ("status nowhere --watch", "nowhere: no such sweep"),
        ("best . --all --configuration AttE-kge-add --out model", "not both"),
        ("prepare --kg [red]x --out data", "[red]x: no such file"),
    ],
)
def test_a_mistake_ends_with_one_line(tmp_path, arguments, message):
    failed = run(*shlex.split(arguments), status=1, cwd=tmp_path)
    assert (failed.stdout, len(failed.stderr.splitlines())) == ("", 1)
    assert message in failed.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arguments", "option"),
    [
        ("prepare --kg a --relation x --kg b --relation y --out data", "--relation"),
        ("train data --out=one --out two", "--out"),
        ("neighbours model car --count 1 --count 2", "--count"),
    ],
)
def test_an_option_that_takes_one_value_is_not_given_twice(tmp_path, arguments, option):
    failed = run(*arguments.split(), status=2, cwd=tmp_path)
    assert f"{option} takes one value, but is given 2 times" in failed.stderr


def test_no_download_follows_a_branch():
    addresses = re.findall(
        r"githubusercontent\S+", (ROOT / "mugdist/fetch/catalogue.yaml").read_text()
    )
    assert addresses
    assert [
        each for each in addresses if not re.fullmatch("[0-9a-f]{40}", each.split("/")[3])
    ] == []


def test_users_text_cannot_drive_the_terminal():
    assert printable("café\x1b[2J") == "café\\x1b[2J"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_every_setting_is_documented_with_its_default():
    page = (ROOT / "docs/settings.md").read_text()
    rows = dict(re.findall(r"^\| `(\w+)` \| ([^|]*) \|", page, re.M))
    header, small = (re.search(rf"^\| {name} \|.*", page, re.M)[0] for name in ("Dataset", "Small"))
    for key, default in zip(header.split("|"), small.split("|"), strict=True):
        if rows.get(key := key.strip(" `").rpartition(".")[2]) == "By dataset":
            rows[key] = default
    for key, field in (Settings.model_fields | GraphSettings.model_fields).items():
        if key not in ("kg", "syntax", "graphs", "method"):  # `method` has no fixed default
            default = f"{field.default:g}" if isinstance(field.default, float) else field.default
            assert default is None or str(default) in rows[key], key
    sweeps = (ROOT / "docs/sweeps.md").read_text()
    assert [key for key in SweepOptions.model_fields if f"| `{key}` |" not in sweeps] == []
