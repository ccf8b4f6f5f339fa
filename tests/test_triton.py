"""The Triton back end: on a GPU in `tests/gpu.sh`, and else under Triton's interpreter."""

import logging
import math
import os
import subprocess
import sys
import traceback
from contextlib import closing
from unittest import mock

import numpy as np
import pytest
import torch
from gpu_datasets import made_or_brought, weighted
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
    Waits,
    relative_error,
    small_settings,
)
from triton import knobs

from mugdist.config.settings import GraphSettings
from mugdist.data.dataset import with_weights
from mugdist.data.stream import ExampleStream
from mugdist.errors import MugdistError
from mugdist.kernels.gpu import examples as example_kernels
from mugdist.kernels.gpu import launches
from mugdist.kernels.gpu.backend import TritonBackend
from mugdist.kernels.gpu.cache import NO_WGMMA
from mugdist.kernels.known import fused_query
from mugdist.kernels.replay import Replay
from mugdist.model.geometry import ARCHITECTURES
from mugdist.model.layout import RowLayout
from mugdist.parallel.world import RankPlacement, join_world
from mugdist.train import backends, self_check
from mugdist.train.batches import BatchMaker, Share, StepInput
from mugdist.train.checkpoint import CheckpointStore
from mugdist.train.feed import DeviceStream
from mugdist.train.negatives import Draws, NegativeSampler
from mugdist.train.self_check import find_fault
from mugdist.train.trainer import Trainer

TILINGS = backends.tilings()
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
        ("AttE", {"n": 9, "words": 60}, 20, True),
        ("RotE", {"n": 0, "words": 9}, 3, False),
        *[("AttE", sizes, borrowed, False) for sizes in LARGE * ON_GPU for borrowed in (None, 2)],
    ],
)
def test_a_step_changes_what_pytorchs_does(shared, name, sizes, n_borrowed, autograd):
    inputs = problem(name, shared, device=DEVICE, **sizes)
    both = inputs.backend(TritonBackend, autograd=autograd), inputs.backend()
    errors = map(relative_error, *(changes(b, inputs, n_borrowed) for b in both))
    assert max(errors) < (1e-5 if sizes["n"] < 40 else 1e-3)


@pytest.mark.parametrize(("seed", "classes"), [(0, 1), (1, 4), (2**63 - 1, 16)])
def test_the_device_draws_the_hosts_negatives(seed, classes):
    weights = np.random.default_rng(0).integers(0, 50, 1000) ** 2.0
    sampler = NegativeSampler(weights, seed, classes, pool=5)
    for step, first, chunks in [(0, 0, 300), (1, 35, 311), (10**9, 2**40, 0)]:
        draws, examples = (
            Draws(first, 1500, 5 if chunks else 1, chunks),
            np.array([[1, 2, 3], [4, 5, 6]], np.int32),
        )
        sent = StepInput.pack(examples, sampler.step_key(step), (0, 0), DEVICE).to(DEVICE)
        words, relations = sampler.draw_on_device(sent.examples, sent.key, draws)
        assert words.tolist() == [1, 4, 3, 6, *sampler.draw(step, draws)]
        assert relations.tolist() == [2, 5]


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
    batches = maker.on_device(sent, share := Share(4, 7, 7)), maker.on_host(examples, 5, share)
    for found, expected in zip(*batches, strict=True):
        assert torch.equal(found, expected) if torch.is_tensor(found) else found == expected


@pytest.mark.parametrize(
    ("graph", "subsample", "ranks", "room"),
    [("syntax", 1e-3, 1, 10**9), ("syntax", 0, 3, 10**4), ("kg", 0, 1, 0)],
)
def test_the_device_makes_the_hosts_examples(dataset, tmp_path, graph, subsample, ranks, room):
    if graph == "kg":
        dataset = made_or_brought(weighted, tmp_path / "weighted")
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


@pytest.fixture
def tune(monkeypatch, tmp_path):
    """Returns the tiling that a run of so many steps gets, and those that were tried for it."""
    settings, right = small_settings(*TINY, "dim=34"), launches.score_pools
    tried, times = [], iter([3, 3, 2])

    def score_pools(batch, table, relations, q, into, spec, tiling):
        """The second tiling has a wrong loss and right gradients. The last cannot be compiled."""
        tried.append(tiling)
        if tiling == TILINGS[3]:
            raise RuntimeError
        losses, d_q = right(batch, table, relations, q, into, spec, tiling)
        return losses.add_(tiling == TILINGS[1]), d_q

    def choose(steps):
        tried.clear()
        backend = TritonBackend(architecture := ARCHITECTURES["AttE"], fused_query(architecture))
        monkeypatch.setattr(knobs.cache, "dir", str(tmp_path))
        backends.choose_tiling(backend, settings, RowLayout(34), "kg", 9, steps, DEVICE)
        return backend.tilings.get(settings.kg), list(dict.fromkeys(tried))

    monkeypatch.delenv(backends.TUNING_SWITCH, raising=False)
    monkeypatch.setattr(launches, "score_pools", score_pools)
    monkeypatch.setattr(backends, "_seconds_per_step", lambda _: next(times))
    monkeypatch.setattr(backends, "_FEWEST_EXAMPLES", 1)
    monkeypatch.setattr(backends, "_FEWEST_STEPS", 10)
    return choose


def test_the_fastest_right_tiling_is_chosen_once_and_only_for_a_long_run(tune):
    with mock.patch.object(backends, "Probe", None):  # so few steps are not even timed
        assert tune(steps=9) == (None, [])
    assert tune(steps=20) == (None, [])
    assert tune(steps=1000) == (TILINGS[2], list(TILINGS))
    assert tune(steps=9) == (TILINGS[2], [*TILINGS[:3:2]])  # only checked


@pytest.mark.skipif(ON_GPU, reason="spoils the interpreter's product")
def test_a_tiling_without_its_forward_product_is_refused(tune, monkeypatch, caplog):
    from triton.runtime.interpreter import InterpreterBuilder

    dot, launch, tilings = InterpreterBuilder.create_dot, launches.score_pools, []

    def spoilt(builder, a, b, total, *rest):
        is_forward = tilings[-1] == TILINGS[2] and in_scores()
        return total if is_forward else dot(builder, a, b, total, *rest)

    def in_scores():
        return any(frame.name == "_pool_scores" for frame in traceback.extract_stack())

    monkeypatch.setattr(InterpreterBuilder, "create_dot", spoilt)
    monkeypatch.setattr(
        launches, "score_pools", lambda *a, tiling: tilings.append(tiling) or launch(*a, tiling)
    )
    with caplog.at_level(logging.INFO):
        assert tune(steps=1000)[0] == TILINGS[0]
    assert f"leaving out {TILINGS[2]}, whose loss is wrong" in caplog.text


def test_timing_a_tiling_repeats_its_step():
    replay = mock.Mock(return_value=torch.ones((), device=DEVICE))
    assert backends._seconds_per_step(replay) > 0
    assert replay.call_count > 10


def test_each_capture_has_a_stream_of_its_own_on_its_own_gpu():
    with mock.patch("torch.cuda") as cuda:
        for index in (0, 1):
            result = mock.Mock(torch.Tensor, is_cuda=True, device=f"cuda:{index}")
            replay = Replay(lambda result=result: result)
            assert replay() is replay() is replay()
            cuda.Stream.assert_called_with(f"cuda:{index}")
            assert cuda.graph.call_args.kwargs["stream"] is cuda.Stream.return_value
    assert cuda.Stream.call_count == cuda.graph.call_count == 2


def test_a_replayed_exchange_that_hangs_names_its_switch(monkeypatch):
    monkeypatch.setattr(self_check, "_SECONDS_FOR_A_REPLAY", 0)
    monkeypatch.setattr("torch.cuda.current_stream", lambda _: mock.Mock(query=lambda: False))
    with pytest.raises(MugdistError, match="MUGDIST_CUDA_GRAPHS=0"):
        self_check._await_replay(torch.device("cuda"))


@pytest.mark.skipif(not ON_GPU, reason="needs a GPU, and tests/gpu.sh")
def test_a_failed_capture_leaves_the_gpu_usable():
    ones, stream = torch.ones(9, device=DEVICE), torch.cuda.current_stream()
    (waiting := Replay(lambda: ones * float(ones.sum())))()
    with pytest.raises(RuntimeError):
        waiting()
    working = Replay(lambda: ones.sum())
    assert [float(working()) for _ in range(3)] == [9, 9, 9]
    assert torch.cuda.current_stream() == stream


@pytest.mark.skipif(not ON_GPU, reason="needs a GPU, and tests/gpu.sh")
def test_a_replay_outlives_another_that_used_cublas():
    matrix = torch.rand(64, 2**16, device=DEVICE)
    first, second = (Replay(lambda: matrix @ matrix.T) for _ in range(2))
    expected = [first(), first(), second(), second()][0].clone()
    del first
    torch.cuda.empty_cache()
    others = [torch.full((2**23,), 7.0, device=DEVICE) for _ in range(4)]
    assert torch.allclose(second(), expected)
    assert all((each == 7).all() for each in others)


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
                loss = trainer._learner.train(work, trainer.end_phase)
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
    monkeypatch.setattr(
        NegativeSampler,
        "draw_on_device",
        lambda *a: right(*a[:-1], a[-1]._replace(pool=1, chunks=0)),
    )


def wrong_order(monkeypatch):
    right = example_kernels.permuted_examples
    monkeypatch.setattr(example_kernels, "permuted_examples", lambda *a: right(*a).flip(0))


def broken_lots(monkeypatch):
    monkeypatch.setattr(example_kernels, "draw_lots", None)


def wrong_returns(monkeypatch):
    monkeypatch.setattr(launches, "apply_returned", lambda *_: None)


def broken(monkeypatch):
    monkeypatch.setattr(TritonBackend, "step", lambda *_: 1 / 0)


def without_a_compiler(monkeypatch):
    error = RuntimeError("Failed to find C compiler. Please specify via CC environment variable")
    monkeypatch.setattr(TritonBackend, "step", mock.Mock(side_effect=error))


@pytest.mark.parametrize(
    ("spoil", "settings", "reason"),
    [
        (wrong_update, "", "its update of the rows differs from PyTorch's"),
        (wrong_update, "sampler=all loss=softmax", "its update of the rows differs from PyTorch's"),
        (wrong_returns, "", "differs from PyTorch's"),
        (wrong_draws, "", "its negatives differ"),
        (wrong_order, "order=permuted", "its examples differ"),
        (broken_lots, "order=permuted subsample=0.001", "it fails with TypeError"),
        (broken, "", "it fails with ZeroDivisionError"),
        (without_a_compiler, "", "Triton needs a C compiler and Python's headers"),
    ],
)
def test_pytorch_takes_over_from_faulty_kernels(
    dataset, tmp_path, monkeypatch, caplog, spoil, settings, reason
):
    spoil(monkeypatch)
    with (
        mock.patch.object(TritonBackend, "avoid_wgmma", return_value=False),
        caplog.at_level(logging.WARNING),
        start_trainer(dataset, tmp_path, "backend=triton", *settings.split()) as trainer,
    ):
        assert trainer.backend.name == "torch"
        assert reason in caplog.text
        assert reason in trainer.fallback
        assert math.isfinite(next(trainer.train(1)).loss)


@pytest.mark.parametrize(("capability", "is_mended"), [((9, 0), True), ((8, 0), False)])
def test_hopper_tries_again_without_wgmma(monkeypatch, caplog, capability, is_mended):
    right, avoid = launches.score_pools, TritonBackend.avoid_wgmma

    def score_pools(*arguments, tiling):
        losses, d_q = right(*arguments, tiling=tiling)
        return losses, d_q.add_(os.environ[NO_WGMMA] == "0")

    monkeypatch.setenv(NO_WGMMA, "0")
    monkeypatch.setattr(launches, "score_pools", score_pools)
    monkeypatch.setattr("torch.cuda.get_device_capability", lambda *_: capability)
    monkeypatch.setattr(TritonBackend, "avoid_wgmma", lambda b, _: avoid(b, torch.device("cuda")))
    if not ON_GPU:  # the interpreter compiles nothing
        for kernel in (launches.pools.score_pools, launches.pool_words.differentiate_pools):
            monkeypatch.setattr(kernel, "device_caches", {}, raising=False)
    elif not is_mended:
        pytest.skip("Triton would compile for that other GPU")
    backend = TritonBackend(architecture := ARCHITECTURES["AttE"], fused_query(architecture))
    fault = find_fault(backend, small_settings(*TINY), ["kg"], DEVICE)
    assert (fault is None) == ("run without wgmma" in caplog.text) == is_mended


def test_the_gpus_script_needs_no_ray():
    script = (
        "import conftest, test_triton, test_sharded_gpus, test_on_a_gpu, mugdist.bench.run, sys"
    )
    script += "; sys.exit('ray' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], cwd=ROOT / "tests", check=True)
