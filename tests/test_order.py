"""Which examples and negatives each step sees."""

import itertools
from collections import Counter
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import make_dataset, small_settings

from mugdist.data.dataset import directed
from mugdist.data.stream import ExampleStream
from mugdist.data.subsample import keeping_chances
from mugdist.numerics import hashing
from mugdist.parallel.world import RankPlacement, join_world
from mugdist.train.feed import Feed
from mugdist.train.negatives import Draws, NegativeSampler
from mugdist.train.schedule import Schedule, Span


def order(*overrides, kg, syntax):
    settings = small_settings("batch_size=1", "kg.epochs=1", *overrides)
    return "".join(
        span.graph[0] for span in Schedule(settings, {"kg": kg, "syntax": syntax}).spans()
    )


def test_methods_by_hand():
    assert order("method=kge", kg=2, syntax=3) == "kk"
    assert order("method=syg", kg=2, syntax=3) == "sss"
    assert order("method=static", kg=2, syntax=3) == "ssskk"
    assert order(kg=7, syntax=10) == "ssssskkkkkssssskk"
    assert order("every=1", kg=2, syntax=6) == "sssksssk"
    assert order("every=1", kg=6, syntax=2) == "skkkskkk"
    in_epochs = ("every=1", "every_unit=epochs", "kg.epochs=2", "syntax.epochs=2")
    assert order(*in_epochs, kg=2, syntax=3) == "ssskkssskk"


@given(
    method=st.sampled_from(["kge", "syg", "static", "altern"]),
    unit=st.sampled_from(["steps", "epochs"]),
    sizes=st.lists(st.integers(1, 7), min_size=5, max_size=5),
    examples=st.fixed_dictionaries({"kg": st.integers(1, 40), "syntax": st.integers(1, 40)}),
)
def test_each_graph_gets_exactly_its_epochs_from_any_step(method, unit, sizes, examples):
    keys = ["every", "kg.epochs", "syntax.epochs", "kg.batch_size", "syntax.batch_size"]
    settings = small_settings(f"method={method}", f"every_unit={unit}").replace(
        dict(zip(keys, sizes, strict=True))
    )
    schedule = Schedule(settings, examples)
    spans = list(schedule.spans())
    assert len(spans) == schedule.total
    for graph in settings.roles:
        seen = [(s.epoch, i) for s in spans if s.graph == graph for i in range(s.start, s.stop)]
        assert seen == list(
            itertools.product(range(settings.of(graph).epochs), range(examples[graph]))
        )
    for step in range(0, len(spans) + 1, 5):
        assert list(schedule.spans(step)) == spans[step:]
    ends = [step for step, span in enumerate(spans, 1) if span.graph == "kg"]
    assert [schedule.step_after_knowledge(done + 1) for done in range(len(ends))] == ends


def test_the_hash_is_splitmix64():
    first_outputs_from_seed_0 = [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4, 0x06C45D188009454F]
    assert hashing.draws(np.uint64(0), np.arange(3)).tolist() == first_outputs_from_seed_0


def test_an_epoch_holds_every_triple_in_both_directions_in_a_new_order(dataset):
    entry = dataset.manifest.graphs["syntax"]
    expected = Counter()
    for shard in entry.shards:
        for head, relation, tail in dataset.read(shard).tolist():
            expected.update([(head, 2 * relation + 4, tail), (tail, 2 * relation + 5, head)])
    total = 2 * entry.triples
    with closing(ExampleStream(dataset, "syntax", seed=0, first_relation=2)) as stream:
        epochs = [stream.read(epoch, 0, total) for epoch in range(2)]
        for start, stop in [(9000, 12000), (5, 6), (7, 7), (total - 1, total)]:
            assert np.array_equal(stream.read(0, start, stop), epochs[0][start:stop])
    assert all(Counter(map(tuple, epoch.tolist())) == expected for epoch in epochs)
    assert (epochs[0] != epochs[1]).any(axis=1).mean() > 0.99
    assert 0.4 < (epochs[0][:200, 1] % 2).mean() < 0.6  # the directions are mixed


def test_subsampling_keeps_each_triple_by_its_words_chances_afresh_in_each_epoch(dataset):
    shards, epochs = dataset.manifest.graphs["syntax"].shards, 40
    triples = np.concatenate([dataset.read(shard) for shard in shards])
    degree = np.bincount(triples[:, ::2].ravel(), minlength=len(dataset.vocabulary))
    of_words = np.sqrt(1e-3 * degree.sum() / degree.clip(1)).clip(max=1)
    assert keeping_chances(dataset.vocabulary.degree["syntax"], 1e-3) == pytest.approx(of_words)
    with closing(ExampleStream(dataset, "syntax", seed=0, subsample=1e-3)) as stream:
        kept = [stream.read(epoch, 0, stream.examples) for epoch in range(epochs)]
        assert np.array_equal(stream.read(3, 700, 900), kept[3][700:900])
    assert sorted(kept[0].tolist()) != sorted(kept[1].tolist())
    chances = of_words[triples[:, 0]] * of_words[triples[:, 2]]
    assert len(kept[0]) == pytest.approx(2 * chances.sum(), rel=0.1)
    expected = np.bincount(triples[:, ::2].ravel(), chances.repeat(2), len(degree))
    seen = np.bincount(np.concatenate(kept)[:, 0], minlength=len(degree)) / epochs
    assert np.abs(seen / seen.sum() - expected / expected.sum()).sum() < 0.05
    assert np.abs(seen / seen.sum() - degree / degree.sum()).sum() > 0.3


def test_a_linear_rate_falls_over_its_own_graphs_examples(dataset):
    settings = small_settings("syntax.lr_schedule=linear", "syntax.epochs=4", "subsample=1e-3")
    shares = {}
    for graph in settings.roles:
        with closing(Feed(dataset, graph, settings, join_world(RankPlacement()))) as feed:
            shares[graph] = [
                feed.rates(Span(graph, n, 0, 1))[0] / feed.settings.lr for n in range(4)
            ]
    assert shares == {"syntax": pytest.approx([1, 0.75, 0.5, 0.25]), "kg": [1, 1, 1, 1]}


@pytest.mark.parametrize("order", ["shuffled", "permuted"])
@pytest.mark.parametrize("batch_size", [1, 7, 25, 500])
def test_steps_read_together_get_their_own_examples(tmp_path, order, batch_size):
    (file := tmp_path / "train.txt").write_text("".join(f"w{n} r w{n // 2}\n" for n in range(50)))
    dataset = make_dataset(tmp_path / "data", file, shard_triples=10)
    given = "method=kge", "kg.epochs=3", f"batch_size={batch_size}", f"order={order}"
    settings = small_settings(*given)
    work = list(enumerate(Schedule(settings, dataset.examples).spans()))
    with closing(Feed(dataset, "kg", settings, join_world(RankPlacement()))) as feed:
        for (step, span), sent in zip(work, feed.step_inputs(work), strict=True):
            ends = feed.take(span, step).slots[: 2 * (span.stop - span.start)]
            assert sent.examples[:, ::2].T.flatten().tolist() == ends.tolist()


def test_directed_leaves_its_input_alone():
    triples = np.array([[7, 1, 9]], np.int32)
    assert directed(triples).tolist() == [[7, 2, 9], [9, 3, 7]]
    assert triples.tolist() == [[7, 1, 9]]


def drawn(sampler, count, step=0, first=0):
    return sampler.draw(step, Draws(first, count))


@given(st.lists(st.sampled_from([0.0, 0.1, 1.0, 3.0, 50.0]), min_size=1, max_size=12).filter(any))
def test_negatives_follow_their_weights(weights):
    weights = np.array(weights)
    shares = np.bincount(drawn(NegativeSampler(weights, 0), 100_000), minlength=len(weights)) / 1e5
    assert shares == pytest.approx(weights / weights.sum(), abs=0.008)
    assert not shares[weights == 0].any()


def test_a_negative_depends_on_seed_step_and_position_alone():
    sampler = NegativeSampler(np.ones(1000), 0)
    assert np.array_equal(drawn(sampler, 50)[20:], drawn(sampler, 30, first=20))
    for other in (drawn(sampler, 50, step=1), drawn(NegativeSampler(np.ones(1000), 1), 50)):
        assert (other != drawn(sampler, 50)).mean() > 0.9


@pytest.mark.parametrize("distribution", ["uniform", "degree"])
def test_negatives_come_from_the_trained_graphs(dataset, distribution):
    overrides = ("method=kge", "sampler=independent", "negatives=500", "degree_power=2")
    settings = small_settings(*overrides, f"distribution={distribution}")
    with closing(Feed(dataset, "kg", settings, join_world(RankPlacement()))) as feed:
        words = feed.take(Span("kg", 0, 0, 1000), step=0).slots
    vocabulary = dataset.vocabulary
    weights = vocabulary.member["kg"] if distribution == "uniform" else vocabulary.degree["kg"] ** 2
    counts = np.bincount(words[2000:], minlength=len(vocabulary))
    assert counts / counts.sum() == pytest.approx(weights / weights.sum(), abs=0.001)


def test_a_pool_weighs_as_much_as_the_negatives_it_stands_for(dataset):
    settings = small_settings("negatives=35", "pool=10", "chunk=64")
    with closing(Feed(dataset, "kg", settings, join_world(RankPlacement()))) as feed:
        batch = feed.take(Span("kg", 0, 0, 100), step=0)
        assert len(batch.slots) == 2 * 100 + 2 * 10
        assert batch.settings.negative_weight == 3.5


@given(st.integers(1, 3000), st.integers(0, 2**64 - 1))
def test_a_permutation_has_each_position_once(size, key):
    hashing.permute(positions := np.arange(size), size, np.uint64(key))
    hashing.permute(last := np.array([size - 1]), size, np.uint64(key))
    assert np.array_equal(np.sort(positions), np.arange(size))
    assert last[0] == positions[-1]


def test_a_permutation_scatters_a_batch():
    size, batch = 2**21 - 5, 2**14
    hashing.permute(positions := np.arange(batch), size, np.uint64(7))
    assert (abs(np.diff(positions)) == 1).mean() < 0.002
    counts = np.bincount(positions * 16 // size)
    assert abs(counts / counts.mean() - 1).max() < 0.2


@pytest.mark.parametrize("subsample", [0, 1e-3])
def test_both_orders_have_the_same_examples(dataset, subsample):
    epochs = []
    for order in ("shuffled", "permuted"):
        how = {"seed": 0, "first_relation": 2, "subsample": subsample, "order": order}
        with closing(ExampleStream(dataset, "syntax", **how)) as stream:
            epochs.append(stream.read(1, 0, stream.examples))
            assert np.array_equal(stream.read(1, 100, 2000), epochs[-1][100:2000])
            assert not np.array_equal(stream.read(2, 0, 100), epochs[-1][:100])
    assert not np.array_equal(*epochs)
    assert sorted(epochs[0].tolist()) == sorted(epochs[1].tolist())
