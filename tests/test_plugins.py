"""Architectures and losses in a user's own module, and maths that has been edited."""

import dataclasses
import json
import logging
import os
import shutil
from contextlib import closing

import pytest
import torch
from problems import assert_matches_autograd, problem
from support import ROOT, SMALL, relative_error, run, small_settings, status_of, weights

import mugdist
from mugdist import MugdistError
from mugdist.config import plugins
from mugdist.kernels.fused.backend import FusedBackend
from mugdist.kernels.hoisting import hoisted
from mugdist.model import geometry
from mugdist.model.geometry import ARCHITECTURES
from mugdist.model.part_check import check_plugin_parts
from mugdist.model.parts import METRICS
from mugdist.parallel.world import RankPlacement, join_world
from mugdist.train.checkpoint import CheckpointStore
from mugdist.train.trainer import Trainer


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """The manual's examples in the working folder, as the options of `run`."""
    folder = shutil.copytree(ROOT / "docs/examples", tmp_path_factory.mktemp("user") / "work")
    return {"cwd": folder, "env": os.environ | {plugins.VARIABLE: "stretch,margin"}}


@pytest.fixture(scope="module")
def stretched(dataset, home):
    done = run("train", dataset.folder, "--out", "one", *SMALL, "architecture=StretchE", **home)
    assert "numba back end" in done.stderr
    assert "warning" not in done.stderr
    return home["cwd"] / "one"


@pytest.fixture
def registered(monkeypatch):
    """Whatever a test registers in this process is forgotten after it."""
    monkeypatch.setattr(ARCHITECTURES, "_parts", dict(ARCHITECTURES))
    monkeypatch.setattr(geometry.LOSSES, "_parts", dict(geometry.LOSSES))
    monkeypatch.setattr(ARCHITECTURES, "_modules", {})
    monkeypatch.setattr(plugins, "_imported", set())
    monkeypatch.setenv("PYTHONPATH", os.environ.get("PYTHONPATH", ""))
    monkeypatch.syspath_prepend(ROOT / "tests")


def start_trainer(dataset, folder, *overrides):
    world, settings = join_world(RankPlacement()), small_settings(*overrides)
    return closing(Trainer(world, dataset, settings, 1, CheckpointStore(folder)))


@pytest.mark.slow
def test_an_architecture_trains_on_ranks_and_loads_again(stretched, dataset, home, registered):
    settings = *SMALL, "architecture=StretchE", "backend=torch"
    run("train", dataset.folder, "--out", "torch", *settings, **home)
    run("train", dataset.folder, "--out", "two", "--ranks", 2, *settings[:-1], **home)
    scored = run("evaluate", "two", "--dataset", dataset.folder, "--json", **home)
    assert json.loads(scored.stdout)["completion"]["validation"]["mrr"] > 0.1

    mugdist.architecture("StretchE", scale=mugdist.Initial.UNIFORM)(lambda x, scale: x * scale)
    assert weights(stretched)[1].shape[1] == 2  # the translation and the scale
    for other in ("torch", "two"):
        assert max(map(relative_error, weights(stretched), weights(home["cwd"] / other))) < 1e-3


def test_a_model_names_its_plugin_and_never_imports_it(stretched, home):
    refusal = "needs the architecture 'StretchE' from the plug-in 'stretch'; if you trust"
    assert refusal in run("neighbours", "one", "x", cwd=home["cwd"], status=1).stderr
    assert "StretchE" not in ARCHITECTURES
    with pytest.raises(MugdistError, match=refusal):
        mugdist.load(stretched)


@pytest.mark.slow
def test_a_sweep_searches_an_architecture_and_a_loss(command, home):
    searched = "architecture=StretchE", "method=altern", "space.loss=[logistic,margin]"
    run(*command("sweep", *searched, "lr=0.1", "negatives=5", "kg.epochs=50"), **home)
    trials = {t["point"]["loss"]: t for t in status_of(home["cwd"] / "sweep")["trials"].values()}
    assert [trials[name]["platform"]["back end"] for name in ("logistic", "margin")] == [
        "numba",
        "torch",
    ]
    assert "the loss margin has no fused form" in trials["margin"]["fallback"]
    scores = [trial["evaluations"][-1]["scores"] for trial in trials.values()]
    assert min(each["completion"]["validation"]["mrr"] for each in scores) > 0.05
    refused = run("best", "sweep", "--out", "best", cwd=home["cwd"], status=1)
    assert "from the plug-in 'stretch'" in refused.stderr
    run("best", "sweep", "--out", "best", **home)


def test_an_installed_plugin_needs_no_variable(stretched, home, tmp_path):
    about = tmp_path / "stretching-1.dist-info"
    about.mkdir()
    (about / "METADATA").write_text("Name: stretching\nVersion: 1\n")
    (about / "entry_points.txt").write_text("[mugdist.config.plugins]\nstretching = stretch\n")
    shutil.copy(ROOT / "docs/examples/stretch.py", tmp_path)
    installed = os.environ | {"PYTHONPATH": f"{tmp_path}:{ROOT}"}
    run("export", stretched, "--out", tmp_path / "vectors.txt", env=installed)
    assert (tmp_path / "vectors.txt").read_text().split()[1] == "16"


@pytest.mark.parametrize(
    ("module", "text", "message"),
    [
        ("absent", None, "no module 'absent' in this folder or on PYTHONPATH"),
        ("typed.py", None, "name it as `import` would, without .py"),
        ("unfinished", "x = 1\ndef f(:\n", r"unfinished.py:2: "),
        ("needy", "\n\nimport nothing_of_the_kind\n", "needy.py:3: ModuleNotFoundError"),
        ("bare", "import mugdist\nmugdist.architecture('A', scale=1)", "bare.py:2: .*Initial.KIND"),
        ("dashed", "import mugdist\nmugdist.loss('a-b')(abs)", "dashed.py:2: .*letters and digits"),
    ],
)
def test_a_faulty_plugin_is_named_with_its_line(
    registered, monkeypatch, tmp_path, module, text, message
):
    if text:
        (tmp_path / f"{module}.py").write_text(text)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(plugins.VARIABLE, module)
    with pytest.raises(MugdistError, match=f"MUGDIST_PLUGINS: .*{message}"):
        small_settings("architecture=RotE")
    monkeypatch.delenv(plugins.VARIABLE)


@pytest.mark.parametrize(
    ("transform", "loss", "message"),
    [
        (lambda x, w: (x * w).sum(-1), None, r"Mine must return .* here \[3, 16\]. It .* \[3\]"),
        (lambda x, w: torch.complex(x, w), None, "must return real numbers"),
        (lambda x, w: x.nothing, None, "the architecture Mine raised AttributeError"),
        (None, lambda true, negative, _: negative.mean(), "one loss for each example"),
        (None, lambda true, negative, _: true.detach(), "the loss mine has no gradient"),
        (None, lambda true, negative, own: own.margin, "the loss mine raised AttributeError"),
    ],
)
def test_a_mistake_in_a_part_is_named_at_the_start(
    dataset, tmp_path, registered, transform, loss, message
):
    mugdist.architecture("Mine", w=mugdist.Initial.UNIFORM)(transform or (lambda x, w: x * w))
    mugdist.loss("mine")(loss or (lambda true, negative, _: negative.sum(-1) - true))
    with pytest.raises(MugdistError, match=rf"test_plugins.py:\d+: .*{message}"):
        start_trainer(dataset, tmp_path, "architecture=Mine", "loss=mine")


@pytest.mark.parametrize(
    ("transform", "cause"),
    [
        (lambda x, w: x.mul_(w), "changes its arguments"),
        (lambda x, w: x * w / w.norm(), "answers would depend on the batch"),
    ],
)
def test_an_architecture_that_would_give_wrong_answers_is_refused(registered, transform, cause):
    mugdist.architecture("Mine", w=mugdist.Initial.UNIFORM)(transform)
    with pytest.raises(MugdistError, match=cause):
        check_plugin_parts(small_settings("architecture=Mine"), [])


@pytest.mark.parametrize(
    ("transform", "is_hoisted"),
    [
        (lambda x, w: x * torch.nn.functional.normalize(w.tanh(), dim=-1), True),
        (lambda x, w: (x.view(x.shape[0], 2, -1) * w.unflatten(-1, (2, -1))).flatten(1), True),
        (lambda x, w: x * w if x.sum() < 1e9 else x, False),  # it cannot be traced
        (lambda x, w: x * torch.stack([w, w.cos()]).sum(0), True),
        (lambda x, w: (x * torch.stack([w, w.cos()])).sum(0), False),  # relations are not first
        (lambda x, w: x * w + torch.ones(w.shape), True),
    ],
)
def test_work_on_relations_is_done_once_where_that_is_right(registered, transform, is_hoisted):
    mugdist.architecture("Mine", w=mugdist.Initial.UNIFORM)(transform)
    assert bool(hoisted(ARCHITECTURES["Mine"], 20, torch.device("cpu"))) == is_hoisted
    inputs = problem("Mine", shared=True)
    assert_matches_autograd(inputs.backend(FusedBackend, 1), inputs)


def test_a_plugin_always_gets_a_matrix(registered):
    mugdist.architecture("Mine", translation=None, w=mugdist.Initial.UNIFORM)(
        lambda x, w: x[:, [1, 0]] * w
    )
    query, relation = ARCHITECTURES["Mine"].query, torch.tensor([[2, 3]])
    assert query(torch.tensor([1, 5]), relation).tolist() == [10, 3]
    assert query(torch.tensor([[[1, 5]], [[0, 1]]]), relation).tolist() == [[[10, 3]], [[2, 0]]]


def test_a_plugin_that_takes_a_built_in_name_gets_its_own_maths(
    dataset, finished_run, tmp_path, registered
):
    parts = dict(ARCHITECTURES["AttE"].parts)
    mugdist.architecture("AttE", **parts)(lambda x, rotation, reflection, attention: x * attention)
    assert_trains_as_pytorch(dataset, tmp_path, "numba")
    with pytest.raises(MugdistError, match="was trained with the built-in AttE, but the plug-in"):
        mugdist.load(finished_run)


def test_another_module_with_the_same_name_is_pointed_out(stretched, registered, caplog):
    def stretch(x, scale):
        return x * scale

    for module in ("first", "second"):
        stretch.__module__ = module
        mugdist.architecture("StretchE", scale=mugdist.Initial.UNIFORM)(stretch)
    assert "second replaces the architecture 'StretchE' of first" in caplog.text
    mugdist.load(stretched)
    assert "was trained with StretchE from the plug-in 'stretch', but second" in caplog.text


def assert_trains_as_pytorch(dataset, folder, backend):
    outcomes = []
    for choice, expected in (("torch", "torch"), ("auto", backend)):
        with start_trainer(dataset, folder, f"backend={choice}") as trainer:
            list(trainer.train(16))
            assert trainer.backend.name == expected
            outcomes.append((trainer.table.values, trainer.relations.values))
    assert max(map(relative_error, *outcomes)) < 1e-4
    return trainer.fallback


def edit_rotate(monkeypatch):
    monkeypatch.setattr(geometry.rotate, "__code__", (lambda x, rotation: x * rotation).__code__)


def edit_the_loss(monkeypatch):
    monkeypatch.setattr(geometry, "softplus", lambda x: torch.logaddexp(x, 0 * x).clamp_max(5))


def add_a_metric(monkeypatch):
    renamed = dataclasses.replace(METRICS["dot"], name="cosine")
    ARCHITECTURES.add("AttE", dataclasses.replace(ARCHITECTURES["AttE"], metric=renamed))


def edit_the_metric(monkeypatch):
    edited = dataclasses.replace(METRICS["squared_distance"], each=METRICS["dot"].each)
    ARCHITECTURES.add("AttE", dataclasses.replace(ARCHITECTURES["AttE"], metric=edited))


@pytest.mark.parametrize(
    ("edit", "backend", "notice"),
    [
        (edit_rotate, "numba", "autograd runs the query in place of its kernel"),
        (edit_the_loss, "torch", "PyTorch's slower back end takes the fused one's place"),
        (add_a_metric, "torch", "the metric cosine has no fused form"),
        (edit_the_metric, "torch", "PyTorch's slower back end takes the fused one's place"),
    ],
)
def test_edited_maths_is_never_ignored(
    dataset, tmp_path, registered, monkeypatch, caplog, edit, backend, notice
):
    edit(monkeypatch)
    with caplog.at_level(logging.WARNING):
        assert assert_trains_as_pytorch(dataset, tmp_path, backend) in caplog.text
    assert notice in caplog.text


def test_the_released_decorator_still_takes_any_name_for_a_parameter(registered):
    from mugdist.model.geometry import Initial, architecture

    architecture("Old-2.1", metric=Initial.NORMAL)(lambda x, metric: x * metric)
    assert list((old := ARCHITECTURES["Old-2.1"]).parts) == ["translation", "metric"]
    assert old.query(torch.ones(2), torch.tensor([[1, 2], [3, 4]])).tolist() == [
        4,
        6,
    ]
