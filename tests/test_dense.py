"""The paper's recipe, `table=zero`, against plain PyTorch. Every rank here is a real process."""

import functools
import itertools
from contextlib import closing

import pytest
import torch
from support import assert_same_bits, relative_error, run, small_settings, weights
from torch.nn.functional import logsigmoid

from mugdist.data.dataset import Dataset
from mugdist.errors import DivergedError, MugdistError
from mugdist.model.geometry import ARCHITECTURES
from mugdist.model.initial import initial_relations, initial_rows
from mugdist.model.layout import RowLayout
from mugdist.model.saved import load_model
from mugdist.parallel.launch import run_ranks
from mugdist.parallel.world import RankPlacement, join_world
from mugdist.train.checkpoint import Checkpoint, CheckpointStore
from mugdist.train.feed import Feed
from mugdist.train.origin import Origin
from mugdist.train.run import train
from mugdist.train.schedule import Schedule
from mugdist.train.trainer import Trainer

STAGES = (1, 2, 3)
HALF = 17
# Two epochs of knowledge steps, each ending in a batch that leaves one of two ranks idle.
RECIPE = ["preset=paper", "negatives=5", "lr=0.01", "kg.lr=0.02", "chunk=64", "kg.epochs=2"]
RECIPE += ["syntax.lr_schedule=linear"]


def recipe(*overrides):
    return small_settings(*RECIPE, "kg.batch_size=272", "syntax.batch_size=700", *overrides)


@pytest.fixture(scope="module")
def plain(dataset):
    """As KGEmb trains: autograd, the mean over all terms, and torch's Adam. Only data is shared."""
    settings, world = recipe(), join_world(RankPlacement())
    architecture, vocabulary = ARCHITECTURES[settings.architecture], dataset.vocabulary
    count = 2 * len(vocabulary.relations_of(settings.roles))
    rows = initial_rows(0, torch.arange(len(vocabulary)).numpy(), RowLayout(16)).requires_grad_()
    relations = initial_relations(0, architecture, count, 16).requires_grad_()
    adam = torch.optim.Adam([rows, relations])
    feeds = {graph: Feed(dataset, graph, settings, world) for graph in settings.roles}
    for step, span in enumerate(Schedule(settings, dataset.examples).spans()):
        words, relation_ids, *_ = feeds[span.graph].take(span, step)
        n = len(relation_ids)
        heads, used = rows[words[:n]], relations[relation_ids]
        true = architecture.score(heads, used, rows[words[n : 2 * n]])
        false = architecture.score(heads[:, None], used[:, None], rows[words[2 * n :].view(n, 5)])
        adam.zero_grad()
        (-torch.cat([logsigmoid(true), logsigmoid(-false).flatten()]).mean()).backward()
        done = 64 * span.start // dataset.examples["syntax"] if span.graph == "syntax" else 0
        adam.param_groups[0]["lr"] = settings.of(span.graph).lr * (1 - done / 64)
        adam.step()
    for feed in feeds.values():
        feed.close()
    assert step > 2 * HALF
    return rows.detach(), relations.detach()


def train_cases(dataset_folder, folder, cases, world, _report, _wants_stop):
    dataset = Dataset(dataset_folder)
    for name, (overrides, begun) in cases.items():
        store = CheckpointStore(folder / name)
        resume = begun and Checkpoint.open(CheckpointStore(folder / begun).path(HALF))
        with closing(Trainer(world, dataset, recipe(*overrides), 1, store, resume)) as trainer:
            list(trainer.train(HALF))
            trainer.save()
            list(trainer.train(trainer.schedule.total))


@pytest.fixture(scope="module")
def trained(dataset, tmp_path_factory):
    """A case's final model. Every stage trains from the start, and from others' checkpoints."""
    folder = tmp_path_factory.mktemp("dense")
    on_two = {f"stage {stage}": ([f"zero_stage={stage}"], None) for stage in STAGES}
    on_two["torch"] = (["zero_stage=3", "backend=torch"], None)
    for stage in STAGES:
        on_two[f"stage {stage} again"] = ([f"zero_stage={stage}"], f"stage {stage}")
        on_two[f"one rank, then stage {stage}"] = ([f"zero_stage={stage}"], "one rank")
    for ranks, cases in (
        (1, {"one rank": ([], None), "one rank again": ([], "one rank")}),
        (2, on_two),
        (1, {"stage 3, then one rank": ([], "stage 3")}),
    ):
        run_ranks(functools.partial(train_cases, dataset.folder, folder, cases), ranks, "cpu", id)

    @functools.cache
    def model(name):
        CheckpointStore(folder / name).newest().export(dataset.vocabulary, folder / name / "model")
        return folder / name / "model"

    return model


@pytest.mark.parametrize(
    "case",
    [
        "one rank",
        "torch",
        "stage 3, then one rank",
        *map("".join, itertools.product(["stage ", "one rank, then stage "], "123")),
    ],
)
@pytest.mark.slow
def test_it_matches_plain_pytorch_with_adam(trained, plain, case):
    assert max(map(relative_error, weights(trained(case)), plain)) < 1e-4


@pytest.mark.parametrize("case", ["one rank", *(f"stage {stage}" for stage in STAGES)])
@pytest.mark.slow
def test_a_resume_gives_the_same_bits(trained, case):
    assert_same_bits(trained(case), trained(f"{case} again"))


@pytest.mark.slow
def test_the_preset_trains_on_two_ranks_and_trains_on(dataset, plain, tmp_path):
    settings = [f"{key}={value}" for key, value in recipe().given().items() if key != "table"]
    arguments = ["train", dataset.folder, "--out", tmp_path / "run", "preset=paper", *settings]
    assert "ZeRO stage 3" in run(*arguments, "zero_stage=3", "--ranks", 2).stderr
    assert max(map(relative_error, weights(tmp_path / "run"), plain)) < 1e-4

    origin = Origin.find(Checkpoint.find(tmp_path / "run").folder)
    manifest = load_model(tmp_path / "run")[1]
    train(dataset.folder, tmp_path / "on", manifest.settings, 1, id, origin)
    assert Checkpoint.find(tmp_path / "on").relation_state()["step"] == 2 * manifest.step
    with pytest.raises(MugdistError, match=r"table \(was zero, now sharded\)"):
        train(dataset.folder, tmp_path / "other", small_settings(), 1, id, origin)


def diverge(dataset_folder, folder, world, report, _wants_stop):
    for stage in STAGES:
        settings = recipe(f"zero_stage={stage}", "lr=1e25")
        trainer = Trainer(world, Dataset(dataset_folder), settings, 1, CheckpointStore(folder))
        with closing(trainer), pytest.raises(DivergedError) as raised:
            list(trainer.train(trainer.schedule.total))
        report(str(raised.value))


def test_divergence_is_reported_at_every_stage(dataset, tmp_path):
    messages = []
    run_ranks(functools.partial(diverge, dataset.folder, tmp_path), 2, "cpu", messages.append)
    assert [message.endswith("; lower lr") for message in messages] == [True] * len(STAGES)
