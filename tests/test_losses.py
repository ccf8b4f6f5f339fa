"""Training with the softmax over all words, with edge weights, and with each architecture."""

import itertools
import re
from contextlib import closing
from unittest import mock

import numpy as np
import pytest
import torch
from problems import EVERYTHING_ADDED, NAMES
from support import make_dataset, named_triples, relative_error, run, small_settings

import mugdist
from mugdist.config.settings import COMPOSITIONS, GraphSettings
from mugdist.data.dataset import WEIGHT, Dataset
from mugdist.errors import MugdistError
from mugdist.evaluate.suite import evaluate
from mugdist.kernels.interface import Adagrad, Relations
from mugdist.kernels.pytorch import TorchBackend
from mugdist.parallel.world import RankPlacement, join_world
from mugdist.train.batches import BatchMaker, Share
from mugdist.train.checkpoint import CheckpointStore
from mugdist.train.negatives import NegativeSampler
from mugdist.train.run import train
from mugdist.train.trainer import Trainer


def start_trainer(dataset, folder, *overrides):
    world, settings = join_world(RankPlacement()), small_settings(*overrides)
    return closing(Trainer(world, dataset, settings, 1, CheckpointStore(folder)))


@pytest.mark.parametrize("name", ["ComplEx", "AttH"])
@pytest.mark.parametrize("numbers_per_block", [2**22, 2000])
def test_all_words_are_a_pool_that_holds_each_once(dataset, tmp_path, name, numbers_per_block):
    added = (f"{key}={value}" for key, value in EVERYTHING_ADDED.items())
    overrides = f"architecture={name}", "sampler=all", "loss=softmax", "method=kge", *added
    with (
        mock.patch("mugdist.train.all_words._NUMBERS_PER_BLOCK", numbers_per_block),
        start_trainer(dataset, tmp_path, *overrides) as trainer,
    ):
        trainer.table.values.normal_(0, 0.2, generator=torch.Generator().manual_seed(0))
        trainer.table.accumulators.fill_(1)
        table, sums = trainer.table.values.clone(), trainer.table.accumulators.clone()
        relations = Relations(trainer.relations.values, trainer.relations.gradient.clone())
        span, start = next(trainer.schedule.spans()), table.clone()
        batch = trainer._feeds["kg"].take(span, 0)
        words = torch.from_numpy(np.flatnonzero(dataset.vocabulary.member["kg"]))
        as_pool = {"sampler": "shared", "pool": len(words), "chunk": len(batch.relations)}
        batch = batch._replace(
            slots=torch.cat([batch.slots, words]),
            settings=batch.settings.model_copy(update=as_pool),
            log_counts=torch.zeros(len(words)),
        )
        adagrad = Adagrad(sums, torch.tensor(trainer._feeds["kg"].rates(span)))
        expected = TorchBackend(trainer.architecture).step(batch, table, relations, adagrad)

        loss = trainer._learner.train([(0, span)], trainer.end_phase)
        assert float(loss) == pytest.approx(float(expected), rel=1e-5)
        assert relative_error(trainer.table.values - start, table - start) < 1e-4
        assert relative_error(trainer.table.accumulators, sums) < 1e-4
        assert relative_error(trainer.relations.gradient, relations.gradient) < 1e-4


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("sampler=all", "for the knowledge graph, sampler=all needs loss=softmax"),
        ("loss=softmax syntax.corrupt=both", "for the syntactic graph, loss=softmax compares"),
        ("loss=softmax graphs.places.corrupt=both", "for the knowledge graph places, loss"),
        ("loss=softmax sampler=all table=zero", "sampler=all needs table=sharded"),
        ("pool_heads=4 loss=softmax", "pool_heads must be 0 under loss=softmax"),
        ("pool_heads=33", "pool_heads must not exceed pool or chunk"),
        ("preset=wn18rr chunk=4 seed=1", "'chunk=4': .* preset wn18rr sets pool_heads=8"),
        ("dropout=1", "dropout: must be less than 1"),
    ],
)
def test_settings_that_do_not_go_together_are_refused(overrides, message):
    with pytest.raises(MugdistError, match=message):
        small_settings(*overrides.split())


@pytest.mark.parametrize("n", [0, 10])
def test_a_pool_begins_with_heads_of_its_chunk(n):
    examples, sampler = (
        np.arange(3 * n, dtype=np.int32).reshape(n, 3),
        NegativeSampler(np.ones(99), 0),
    )
    plain, with_heads = (
        BatchMaker(
            GraphSettings(chunk=4, pool=5, pool_heads=heads),
            sampler,
            2,
            2,
            slice(0, 99),
            torch.device("cpu"),
        )
        .on_host(examples, 0, Share(0, n, n))
        .slots[2 * n :]
        .view(-1, 5)
        for heads in (0, 3)
    )
    assert with_heads[:, :3].tolist() == [[0, 3, 6], [12, 15, 18], [24, 27, 27]][:n]
    assert torch.equal(with_heads[:, 3:], plain[:, 3:])


def test_a_large_hyperbolic_model_learns_at_the_default_rate(dataset, tmp_path):
    losses = {}
    for name in ("RotE", "RotH"):
        overrides = f"architecture={name}", "method=kge", "dim=512", "kg.epochs=30"
        with start_trainer(dataset, tmp_path / name, *overrides) as trainer:
            *_, last = trainer.train(trainer.schedule.total)
        losses[name] = last.loss / last.examples
    assert losses["RotH"] < 1.2 * losses["RotE"]


def test_dropout_drops_its_share_afresh_in_each_step(dataset, tmp_path):
    with start_trainer(dataset, tmp_path, "method=kge", "dropout=0.2") as trainer:
        span = next(trainer.schedule.spans())
        first, again, second = (trainer._feeds["kg"].take(span, step).mask for step in (0, 0, 1))
    assert first.unique().tolist() == [0, 1.25]
    assert torch.equal(first, again)
    assert float((first == 0).float().mean()) == pytest.approx(0.2, abs=0.02)
    assert float((first + second == 0).float().mean()) == pytest.approx(0.04, abs=0.01)


@pytest.mark.parametrize(
    ("name", "method"), list(zip(NAMES[4:], itertools.cycle(["altern", "static"])))
)
def test_each_architecture_learns_the_graph_and_composes(language, dataset, tmp_path, name, method):
    settings = small_settings(f"architecture={name}", f"method={method}", "kg.loss=softmax")
    model = train(dataset.folder, tmp_path, settings.replace({"kg.epochs": 30}), 1, id)
    trained = (language.kg / "train.txt").read_text().splitlines(keepends=True)
    (tmp_path / "seen").write_text("".join(trained[::20]))
    options = {"valid": tmp_path / "seen", "keep_held_out": True}
    seen = make_dataset(tmp_path / "data", language.kg / "train.txt", **options)
    figures = evaluate(model, seen.folder, language.benchmarks)
    chance = np.log(words := dataset.manifest.graphs["kg"].words) / words
    assert figures["completion"]["validation"]["mrr"] > 3 * chance
    assert [*figures["plane"]["validation"]][:4] == [*COMPOSITIONS]

    loaded = mugdist.load(model)
    assert loaded._manifest.fallback is None
    head, module = loaded.words[0], loaded.to_torch()
    [best] = loaded.tails(head, "_hypernym", 1)
    assert loaded.score(head, "_hypernym", best.word) == pytest.approx(best.score, abs=1e-3)
    ends = module.word_ids([head, best.word])
    there = module.relation_ids(["_hypernym"])
    scores = module.score_tails(ends, there + torch.arange(2))  # the reciprocal's is the next id
    assert scores[[0, 1], ends.flip(0)].mean().item() == pytest.approx(best.score, abs=1e-3)


WEIGHTED = "head\trelation\ttail\tweight\na\tr\tb\t0.5\nA\tr\tb\t8\na\tr\tc\t1e-1\nb\ts\tc\t2\n"
MEAN = (0.5 + 8 + 0.1 + 2) / 4


def weights_of(dataset):
    words, [shard] = dataset.vocabulary.words, dataset.manifest.graphs["kg"].shards
    rows = dataset.read(shard, weighted=True)
    weights = rows[:, WEIGHT].view(np.float32).tolist()
    return {words[h] + words[t]: w for (h, _, t, _), w in zip(rows, weights, strict=True)}


@pytest.mark.parametrize("has_header", [True, False])
def test_weights_are_stored_and_a_repeated_triple_keeps_its_largest(tmp_path, has_header):
    (path := tmp_path / "graph.tsv").write_text(WEIGHTED.split("\n", 1 - has_header)[-1])
    columns = () if has_header else ("--columns", "head,relation,tail,weight")
    done = run("prepare", "--kg", path, "--out", tmp_path / "data", *columns)
    assert "Read 4 weighted training triples" in done.stdout
    dataset = Dataset(tmp_path / "data")
    assert weights_of(dataset) == pytest.approx({"ab": 8 / MEAN, "ac": 0.1 / MEAN, "bc": 2 / MEAN})


@pytest.mark.parametrize("backend", ["numba", "torch"])
def test_a_heavier_edge_scores_higher_in_both_directions(tmp_path, backend):
    for heavy, light in ("bc", "cb"):
        (path := tmp_path / "graph.csv").write_text(
            f"head,relation,tail,weight\na,r,{heavy},9\na,r,{light},1\nd,r,{light},9\nd,r,{heavy},1\n"
        )
        dataset = make_dataset(tmp_path / heavy, path)
        overrides = "method=kge", "loss=softmax", "kg.epochs=150", "lr=0.05", "lr_schedule=linear"
        settings = small_settings(*overrides, f"backend={backend}", "pool=512")
        model = mugdist.load(train(dataset.folder, tmp_path / f"run-{heavy}", settings, 1, id))
        # A softmax learns the weights' shares, so the scores differ by log 9.
        first, second = model.tails("a", "r", 2)
        assert (first.word, first.score - second.score) == (heavy, pytest.approx(2.2, abs=0.3))
        assert model.tails(heavy, "r", 1, reverse=True)[0].word == "a"


@pytest.mark.parametrize(
    ("old", "new", "settings", "message"),
    [
        ("\t8", "\theavy", {}, "graph.tsv:3: the weight must be a number .* found 'heavy'"),
        ("\t8", "\t-1", {}, "graph.tsv:3: the weight must be a number from 0"),
        ("\t8", "\t1,200", {}, "graph.tsv:3: the comma in the weight '1,200' may mark thousands"),
        (r"\t[\d.e-]+\n", "\t0\n", {}, "graph.tsv: all of its weights are 0"),
        ("\t8", "\t", {}, "graph.tsv:3: the weight must be"),
        ("\t0.5", "\t", {}, "graph.tsv:2: the weight is empty, but line 3 has one"),
        (r"\t[^\t]+\n", "\n", {"columns": "head,relation,tail,weight"}, "3 fields, but --columns"),
    ],
)
def test_unusable_weights_are_refused(tmp_path, old, new, settings, message):
    (path := tmp_path / "graph.tsv").write_text(re.sub(old, new, WEIGHTED))
    with pytest.raises(MugdistError, match=message):
        make_dataset(tmp_path / "data", path, **settings)


@pytest.mark.parametrize("held_out", ["b\tr\ta\n", "b\tr\ta\tunknown\n"])
@pytest.mark.parametrize(("last", "columns"), [("weight", 4), ("-", 3)])
def test_held_out_files_need_no_weights(tmp_path, held_out, last, columns):
    (tmp_path / "train.txt").write_text(WEIGHTED.split("\n", 1)[1])
    (tmp_path / "valid.txt").write_text(held_out)
    dataset = make_dataset(tmp_path / "data", tmp_path, columns=f"head,relation,tail,{last}")
    assert dataset.manifest.graphs["kg"].columns == columns
    assert named_triples(dataset, "kg", "valid") == [tuple("bra")]


def test_a_closure_refuses_weights(tmp_path):
    (path := tmp_path / "graph.tsv").write_text(WEIGHTED)
    with pytest.raises(MugdistError, match="has weights, but --closure has none"):
        make_dataset(tmp_path / "data", path, closure=["r"])
    dataset = make_dataset(tmp_path / "data", path, closure=["r"], columns="weight=-")
    assert dataset.manifest.graphs["kg"].columns == 3


def test_weights_survive_a_split_and_can_be_ignored(tmp_path):
    pairs = list(itertools.combinations("abcdefgh", 2))
    lines = (f"{h} r {t} {number}\n" for number, (h, t) in enumerate(pairs, 1))
    (path := tmp_path / "graph.txt").write_text("".join(lines))
    split = make_dataset(
        tmp_path / "split", path, columns="head,relation,tail,weight", split="80,10,10"
    )
    kept = weights_of(split)
    assert 0 < len(kept) < len(pairs)
    numbers = np.array([1 + pairs.index(tuple(pair)) for pair in kept])
    assert [*kept.values()] == pytest.approx(numbers / np.mean(range(1, len(pairs) + 1)))
    plain = make_dataset(tmp_path / "plain", path, columns="head,relation,tail,-")
    assert plain.manifest.graphs["kg"].columns == 3
