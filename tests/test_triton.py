"""The Triton back end: on a GPU in `tests/gpu.sh`, and else under Triton's interpreter."""

import logging
import math
import subprocess
import sys
from contextlib import closing
from unittest import mock

import numpy as np
import pytest
import torch
from problems import (
    EVERYTHING_ADDED,
    LOSSES,
    NAMES,
    assert_matches_autograd,
    changes,
    gradients,
    problem,
)
from support import (
    ON_GPU,
    ROOT,
    SMALL,
    Waits,
    make_dataset,
    relative_error,
    run,
    small_settings,
    weights,
)
from triton import knobs

from mugdist.config.settings import GraphSettings
from mugdist.data.dataset import with_weights
from mugdist.data.stream import ExampleStream
from mugdist.kernels.distinct import distinct_by_owner, sorted_by_owner
from mugdist.kernels.gpu import launches, tuning
from mugdist.kernels.gpu.backend import TritonBackend
from mugdist.parallel.world import RankPlacement, join_world
from mugdist.train.batches import BatchMaker
from mugdist.train.checkpoint import CheckpointStore
from mugdist.train.device_stream import DeviceStream
from mugdist.train.negatives import NegativeSampler
from mugdist.train.step_input import StepInput
from mugdist.train.trainer import Trainer

DEVICE = torch.device("cuda:0" if ON_GPU else "cpu")
# Sizes that are no multiples of a tile, and span several.
SIZES = [
    {"n": 1, "dim": 2, "words": 1, "chunk": 1, "width": 1},
    {"n": 21, "dim": 70, "words": 9, "chunk": 8, "width": 3},
]
LARGE = [
    {"n": 5000, "dim": 300, "words": 3, "chunk": 64, "width": 35},
    {"n": 3000, "dim": 128, "words": 10**5, "chunk": 200, "width": 130},
    {"n": 40, "dim": 8192, "words": 100, "chunk": 32, "width": 64},
]
TINY = ["batch_size=24", "chunk=8", "pool=4", "negatives=3", "relation_every=2", "every=1"]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("shared", [True, False])
def test_gradients_match_autograd(name, shared):
    for sizes in [*SIZES, {"n": 0}, *LARGE * ON_GPU]:
        inputs = problem(name, shared, device=DEVICE, **sizes)
        assert_matches_autograd(inputs.backend(TritonBackend), inputs)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(
    ("shared", "sizes"),
    [(True, {"n": 75, "chunk": 70, "width": 67, "dim": 6}), (False, {"n": 2, "dim": 600})],
)
@pytest.mark.parametrize("name", ["RotE", "RotH"])
def test_chunks_pools_and_rows_larger_than_a_tile(shared, sizes, loss, name):
    inputs = problem(name, shared, loss=loss, weighted=True, device=DEVICE, **sizes)
    assert_matches_autograd(inputs.backend(TritonBackend), inputs)


@pytest.mark.parametrize("shared", [True, False])
@pytest.mark.parametrize("use", [0, 4, -1], ids=["head", "tail", "negative"])
@pytest.mark.filterwarnings("ignore:invalid value")
def test_a_non_finite_row_shows_in_the_loss(shared, use):
    inputs = problem("RotE", shared, n=4, words=10_000, device=DEVICE)
    inputs.table[inputs.batch.slots[use], 0] = math.nan
    assert math.isnan(gradients(inputs.backend(TritonBackend), inputs)[0])


@pytest.mark.parametrize("shared", [True, False])
@pytest.mark.parametrize(
    ("name", "sizes", "n_borrowed", "autograd"),
    [
        ("AttE", {"n": 20, "words": 60}, None, False),
        ("DistMult", {"n": 3, "words": 10**4, "graphs": 3, "loss": "adversarial"}, None, False),
        ("AttE", {"n": 9, "words": 60, "graphs": 2}, None, True),
        ("ComplEx", {"n": 9, "loss": "softmax", **EVERYTHING_ADDED}, None, False),
        ("AttH", {"n": 3, "words": 60, "corrupt": "both", **EVERYTHING_ADDED}, 2, False),
        ("RotH", {"n": 9, "words": 60, "loss": "softmax", **EVERYTHING_ADDED}, None, True),
        ("RefE", {"n": 9, "words": 60, "graphs": 2}, 7, False),
        ("AttH", {"n": 35, "words": 300, "chunk": 32, "width": 5, "dropout": 0.2}, None, False),
        ("MuRE", {"n": 3, "words": 10**4, "dim": 520, "graphs": 2}, None, False),
        ("RotH", {"n": 37, "words": 300, "chunk": 35, "width": 66, "dim": 34}, None, False),
        *[("AttE", sizes, None, False) for sizes in LARGE * ON_GPU],
    ],
)
def test_a_step_changes_what_pytorchs_does(shared, name, sizes, n_borrowed, autograd):
    inputs = problem(name, shared, device=DEVICE, **sizes)
    backends = inputs.backend(TritonBackend, autograd=autograd), inputs.backend()
    errors = map(relative_error, *(changes(b, inputs, n_borrowed) for b in backends))
    assert max(errors) < (1e-5 if sizes["n"] < 40 else 1e-3)


@pytest.mark.parametrize("seed", [0, 1, 2**63 - 1])
def test_the_device_draws_the_hosts_negatives(seed):
    sampler = NegativeSampler(np.random.default_rng(0).integers(0, 50, 1000) ** 2.0, seed)
    for step, first in [(0, 0), (1, 1), (10**9, 2**27)]:
        sampler.fill(on_host := np.empty(1500, np.int64), step, first)
        examples = np.array([[1, 2, 3], [4, 5, 6]], np.int32)
        sent = StepInput.pack(examples, sampler.step_key(step), (0, 0), DEVICE).to(DEVICE)
        words, relations = sampler.draw_on_device(sent, 1500, first)
        assert (words.tolist(), relations.tolist()) == ([1, 4, 3, 6, *on_host], [2, 5])


@pytest.mark.parametrize(
    "settings",
    [
        {"loss": "softmax", "dropout": 0.3},
        {"corrupt": "both", "dropout": 0.3, "pool_heads": 2},
        {"corrupt": "both", "sampler": "independent", "negatives": 3},
    ],
)
def test_the_device_makes_the_hosts_batch(settings):
    sampler, own = NegativeSampler(np.arange(1.0, 50), 0), GraphSettings(chunk=2, **settings)
    maker = BatchMaker(own, sampler, 6, 6, slice(0, 9), DEVICE)
    examples = with_weights(np.arange(9, dtype=np.int32).reshape(3, 3), np.float32([1, 0.5, 7]))
    sent = StepInput.pack(examples, sampler.step_key(5), (0, 0), DEVICE).to(DEVICE)
    for found, expected in zip(
        maker.on_device(sent, 4), maker.on_host(examples, 5, 4), strict=True
    ):
        assert torch.equal(found, expected) if torch.is_tensor(found) else found == expected


@pytest.mark.parametrize(
    ("graph", "subsample", "ranks", "room"),
    [("syntax", 1e-3, 1, 10**9), ("syntax", 0, 3, 10**4), ("kg", 0, 1, 0)],
)
def test_the_device_makes_the_hosts_examples(dataset, tmp_path, graph, subsample, ranks, room):
    if graph == "kg":
        rows = (f"w{n},r{n % 3},w{n // 2},{n}\n" for n in range(50))
        (file := tmp_path / "graph.csv").write_text("head,relation,tail,weight\n" + "".join(rows))
        dataset = make_dataset(tmp_path / "weighted", file, shard_triples=20)
    how = dataset, graph, 2**63 - 1, 2, 2, subsample
    world = mock.Mock(size=ranks, device=DEVICE)
    with (
        closing(ExampleStream(*how, "permuted")) as host,
        closing(DeviceStream(*how, world)) as device,
    ):
        device._room, end = room, min(host.examples, 3000)
        for span in [(0, 0, 7), (0, 7, 7), (0, 7, end), (1, 0, end), (0, 1, 30)]:
            assert np.array_equal(device.read(*span).cpu(), host.read(*span))
        assert room / 10**9 <= device._resident_bytes <= room


@pytest.mark.parametrize("group", [distinct_by_owner, sorted_by_owner])
@pytest.mark.parametrize("n", [0, 1, 500])
def test_ids_are_grouped_by_owner(group, n):
    ids = torch.randint(90, (n,), generator=torch.Generator().manual_seed(n)).to(DEVICE)
    positions, slots, counts = group(ids, 7)
    unique = 7 * positions + torch.arange(7, device=DEVICE).repeat_interleave(counts)
    assert torch.equal(unique[slots], ids)
    assert len(unique) == len(ids.unique())


@pytest.mark.parametrize("n_borrowed", [None, 10**6])
def test_the_fastest_right_tiling_is_chosen_once(monkeypatch, tmp_path, n_borrowed):
    inputs = problem("AttE", True, n=5, words=40, dim=34, device=DEVICE)
    backend, right = inputs.backend(TritonBackend), launches.score_pools
    expected, times, launched = changes(backend, inputs, n_borrowed), iter([3, 2]), []

    def score_pools(*arguments, tiling):
        """The second tiling is wrong, and the last cannot be compiled."""
        launched.append(tiling)
        if tiling == tuning.TILINGS[3]:
            raise RuntimeError
        losses, d_q = right(*arguments, tiling=tiling)
        return losses, d_q.add_(tiling == tuning.TILINGS[1])

    monkeypatch.setattr(knobs.cache, "dir", str(tmp_path))
    monkeypatch.setattr(launches, "score_pools", score_pools)
    monkeypatch.setattr(tuning, "_seconds", lambda _: next(times))
    monkeypatch.setattr("mugdist.kernels.gpu.backend.is_worth_tuning", lambda _: True)
    monkeypatch.setattr(backend, "step", lambda *a, step=backend.step: backend.tune(*a) or step(*a))
    for tried in (tuning.TILINGS, ()):
        launched.clear()
        assert max(map(relative_error, changes(backend, inputs, n_borrowed), expected)) < 1e-5
        assert launched == [*tried, tuning.TILINGS[2]]


def test_timing_a_tiling_repeats_its_step():
    replay = mock.Mock(return_value=torch.ones((), device=DEVICE))
    assert tuning._seconds(replay) > 0
    assert replay.call_count > 10


def start_trainer(dataset, folder, *overrides):
    world = join_world(RankPlacement(device=str(DEVICE)))
    return closing(
        Trainer(world, dataset, small_settings(*TINY, *overrides), 1, CheckpointStore(folder))
    )


@pytest.mark.parametrize(
    ("sampler", "order"), [("shared", "permuted"), ("independent", "shuffled")]
)
def test_it_trains_the_same_model_as_pytorch(dataset, tmp_path, sampler, order):
    outcomes, steps = [], 40 if ON_GPU else 6
    for backend in ("torch", "triton"):
        overrides = f"backend={backend}", "method=kge", f"sampler={sampler}", f"order={order}"
        overrides += (
            "lr_schedule=linear",
            "kg.epochs=1",
        )  # so that the rate falls within these steps
        if ON_GPU:  # whole batches to replay, and several groups of examples to sort
            overrides += "method=syg", "syntax.epochs=50", "batch_size=4096", "chunk=32", "pool=64"
        with start_trainer(dataset, tmp_path, *overrides) as trainer:
            losses = torch.tensor([done.loss for done in trainer.train(steps)])
            assert trainer.backend.name == backend
            outcomes.append((losses, trainer.table.values, trainer.relations.values))
    assert max(map(relative_error, *outcomes)) < 1e-3


@pytest.mark.parametrize(
    "added",
    [
        "order=permuted subsample=0.001",
        "architecture=ComplEx loss=softmax n3=0.1 dropout=0.1 relation_prediction=1",
    ],
)
def test_the_host_never_waits_within_a_step(dataset, tmp_path, added):
    overrides = "backend=triton", "method=kge", *added.split()
    with start_trainer(dataset, tmp_path, *overrides) as trainer:
        assert trainer.backend.name == "triton"
        list(trainer.train(4 if ON_GPU else 1))  # a capture waits, once
        spans = [
            span for span, _ in zip(trainer.schedule.spans(trainer.step), range(2), strict=False)
        ]
        if ON_GPU:
            torch.cuda.set_sync_debug_mode("error")
        try:
            with Waits() as waits:
                work = list(enumerate(spans, trainer.step))  # with an update of the relations
                loss = trainer._learner.take(work, trainer.lap)
            assert waits.seen == []
        finally:
            if ON_GPU:
                torch.cuda.set_sync_debug_mode("default")
        with Waits() as waits:
            assert float(loss) > 0
        assert waits.seen  # so the watch works


def wrong_update(monkeypatch):
    right = TritonBackend.update
    monkeypatch.setattr(
        TritonBackend, "update", lambda *a: right(*a[:-1], a[-1]._replace(rates=1.01 * a[-1].rates))
    )


def wrong_draws(monkeypatch):
    right = NegativeSampler.draw_on_device
    monkeypatch.setattr(NegativeSampler, "draw_on_device", lambda *a: right(*a[:-1], a[-1] + 1))


def broken(monkeypatch):
    monkeypatch.setattr(TritonBackend, "step", lambda *_: 1 / 0)


def without_a_compiler(monkeypatch):
    error = RuntimeError("Failed to find C compiler. Please specify via CC environment variable")
    monkeypatch.setattr(TritonBackend, "step", mock.Mock(side_effect=error))


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (wrong_update, "its update of the rows differs from PyTorch's"),
        (wrong_draws, "its negatives differ"),
        (broken, "it fails with ZeroDivisionError"),
        (without_a_compiler, "Triton needs a C compiler and Python's headers"),
    ],
)
def test_pytorch_takes_over_from_faulty_kernels(
    dataset, tmp_path, monkeypatch, caplog, spoil, reason
):
    spoil(monkeypatch)
    with (
        caplog.at_level(logging.WARNING),
        start_trainer(dataset, tmp_path, "backend=triton") as trainer,
    ):
        assert trainer.backend.name == "torch"
        assert reason in caplog.text
        assert reason in trainer.fallback
        assert math.isfinite(next(trainer.train(1)).loss)


@pytest.mark.parametrize("ranks", [1, 2])
def test_the_command_trains_the_same_model_as_on_the_cpu(dataset, tmp_path, ranks):
    if not ON_GPU or torch.cuda.device_count() < ranks:
        pytest.skip(f"needs {ranks} GPUs, and tests/gpu.sh")
    run("train", dataset.folder, "--out", tmp_path / "cpu", *SMALL, "backend=torch")
    on_gpus = "--out", tmp_path / "gpu", "--ranks", ranks, *SMALL, "device=cuda"
    assert "triton back end" in run("train", dataset.folder, *on_gpus).stderr
    assert max(map(relative_error, weights(tmp_path / "gpu"), weights(tmp_path / "cpu"))) < 1e-3


def test_the_gpus_script_needs_no_ray():
    script = "import conftest, test_triton, test_sharded_gpus, mugdist.bench.run, sys"
    script += "; sys.exit('ray' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], cwd=ROOT / "tests", check=True)
