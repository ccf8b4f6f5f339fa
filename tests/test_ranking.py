"""Filtered ranks, known answers and samples, against brute force."""

import dataclasses

import numpy as np
import pytest
import torch
from scipy.stats import rankdata
from support import make_dataset

from mugdist.data.answers import KnownAnswers
from mugdist.data.dataset import directed
from mugdist.evaluate import completion, ranking
from mugdist.evaluate.held_out import default_sample, load_task
from mugdist.model.geometry import ARCHITECTURES
from mugdist.model.layout import RowLayout
from mugdist.model.parts import METRICS

WORDS, RELATIONS = 450, 4


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    """Return a dataset with hubs and repeated queries, and its true examples."""
    folder, chance = tmp_path_factory.mktemp("ranking"), np.random.default_rng(0)
    triples = chance.integers(0, (WORDS, RELATIONS, WORDS), (1500, 3))
    triples[::2, 1:] %= 2
    triples[-WORDS:, 0] = range(WORDS)
    (folder / "kg").mkdir()
    for name, part in (("test", triples[:40]), ("valid", triples[30:90]), ("train", triples[80:])):
        (folder / "kg" / name).write_text("".join("w{}\tr{}\tw{}\n".format(*t) for t in part))
    dataset = make_dataset(folder / "data", folder / "kg", shard_triples=500, keep_held_out=True)
    entry = dataset.manifest.graphs["kg"]
    shards = [*entry.shards, *entry.held_out.values()]
    return dataset, {tuple(e) for shard in shards for e in directed(dataset.read(shard)).tolist()}


def weights(architecture, layout, scale=1.0):
    generator = torch.Generator().manual_seed(layout.dim)
    rows = torch.randn(WORDS, layout.width + 3, generator=generator)[:, : layout.width]  # padded
    rows[:, : layout.dim] *= scale / layout.dim**0.5
    shape = 2 * RELATIONS, len(architecture.parts), layout.dim
    return rows, torch.randn(shape, generator=generator) / layout.dim**0.5


def ranked(task, architecture, layout, rows, relations, ranks=1, offsets=None):
    """Play the ranks in turn. Each adds its counts to those of the ones before."""
    earlier = []
    for rank in range(ranks):
        ids, before, earlier = np.arange(rank, WORDS, ranks), iter(earlier), []

        def add(counts, before=before, sums=earlier):
            sums.append(counts + next(before, 0))
            return sums[-1]

        held = ranking.CandidateTails(ids, rows[rank::ranks], ids // ranks, add)
        model = architecture, layout, relations, rows.__getitem__
        found = ranking.rank_tails(task, *model, held, offsets=offsets)
    return found


def rival_scores(task, true, architecture, layout, rows, relations):
    """Yield each example's own score, followed by its rivals', in float64."""
    rows = layout.seen_by("kg", rows).double()
    for head, relation, tail in task.examples.tolist():
        field = [tail, *(word for word in range(WORDS) if (head, relation, word) not in true)]
        yield architecture.score(rows[head], relations[relation].double(), rows[field]).numpy()


@pytest.fixture(params=["kernel", "torch"])
def path(request, monkeypatch):
    monkeypatch.setattr(ranking, "_EXAMPLES_PER_BLOCK", 53)
    monkeypatch.setattr(ranking, "_NUMBERS_PER_SPAN", 2**12)
    monkeypatch.setattr(ranking, "_CANDIDATES_PER_PRODUCT", 97)
    if request.param == "torch":
        monkeypatch.setattr(ranking, "_has_kernel", lambda _: False)
    return request.param


@pytest.mark.parametrize(("dim", "scale"), [(6, 1), (16, 0.01), (16, 4), (400, 1)])
@pytest.mark.parametrize("name", ["RotE", "ComplEx", "AttH"])
def test_ranks_are_those_of_brute_force_on_any_number_of_ranks(graph, path, name, dim, scale):
    (dataset, true), architecture = graph, ARCHITECTURES[name]
    task, layout = load_task(dataset, "kg", "test"), RowLayout(dim, ("other", "kg"))
    model = architecture, layout, *weights(architecture, layout, scale)
    assert ranking._has_kernel(architecture) == (path == "kernel")
    found = ranked(task, *model)
    for rank, scores in zip(found, rival_scores(task, true, *model), strict=True):
        margins = scores[1:] - scores[0]  # in float32, a near tie may fall either way
        assert (margins > 1e-4).sum() <= rank - 1 <= (margins > -1e-4).sum()
    assert ranked(task, *model, ranks=3).tolist() == found.tolist()


@pytest.mark.parametrize("name", ["RotE", "ComplEx", "AttH"])
def test_equal_rows_tie_and_a_nan_counts_against_the_model(graph, path, name):
    (dataset, true), architecture, layout = graph, ARCHITECTURES[name], RowLayout(16)
    task, (rows, relations) = load_task(dataset, "kg", "valid"), weights(architecture, layout)
    rows = rows[np.arange(WORDS) % 7]
    rows[5::11, 3], rows[6::23, -1], rows[7::23, -2] = torch.nan, torch.nan, torch.inf
    expected = [
        rankdata(-np.nan_to_num(scores, nan=np.inf).round(9))[0]
        if np.isfinite(scores[0])
        else len(scores)
        for scores in rival_scores(task, true, architecture, layout, rows, relations)
    ]
    found = ranked(task, architecture, layout, rows, relations, ranks=2)
    assert found.tolist() == expected
    figures = completion.summarise(task, found)
    assert figures.mrr == pytest.approx(np.mean([1 / rank for rank in expected]))
    assert figures.hits_at_10 == pytest.approx(np.mean([rank <= 10 for rank in expected]))


@pytest.mark.parametrize("name", ["RotE", "ComplEx", "AttH"])
def test_offsets_count_like_each_relations_own_tail_biases(graph, path, name):
    task, architecture = load_task(graph[0], "kg", "valid"), ARCHITECTURES[name]
    rows, relations = weights(architecture, layout := RowLayout(8, ("other", "kg")))
    table = np.random.default_rng(0).normal(size=(2 * RELATIONS, WORDS)).astype(np.float32)
    before = rows.clone()
    found = ranked(task, architecture, layout, rows, relations, 2, lambda s, ids: table[s, ids])
    assert rows.equal(before)
    for side, offsets in enumerate(torch.from_numpy(table)):
        rows[:, -1], is_here = before[:, -1] + offsets, task.examples[:, 1] == side
        expected = ranked(task, architecture, layout, rows, relations)
        assert found[is_here].tolist() == expected[is_here].tolist()


def test_threads_change_no_rank(graph, monkeypatch):
    task, architecture, layout = (
        load_task(graph[0], "kg", "test"),
        ARCHITECTURES["AttH"],
        RowLayout(8),
    )
    model = architecture, layout, *weights(architecture, layout)
    alone = ranked(task, *model)
    monkeypatch.setattr(ranking, "_CANDIDATES_PER_THREAD", 50)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 4)
    assert ranked(task, *model).tolist() == alone.tolist()


def test_an_edited_metric_is_not_ranked_by_the_kernel():
    edited = dataclasses.replace(METRICS["dot"], name="squared_distance")
    assert not ranking._has_kernel(dataclasses.replace(ARCHITECTURES["RotE"], metric=edited))


def test_known_answers_are_those_of_every_split_and_are_kept_once(graph):
    dataset, true = graph
    queries = np.random.default_rng(1).integers((-1, 0), (30, 2 * RELATIONS), (400, 2))
    known = KnownAnswers.read(dataset, "kg", queries)
    expected = [sorted(t for h, r, t in true if (h, r) == (*query,)) for query in queries.tolist()]
    assert [known.tails_of(at).tolist() for at in range(len(queries))] == expected
    asked = {*map(tuple, queries.tolist())}
    assert len(known.tails) == sum(example[:2] in asked for example in true)


def test_a_larger_sample_holds_a_smaller_one_and_the_filter_stays_whole(graph):
    def answers(task):
        return {(*e, *task.known.tails_of(at)) for at, e in enumerate(task.examples.tolist())}

    small, large, whole = (load_task(graph[0], "kg", "valid", size) for size in (5, 20, 10**6))
    assert answers(small) < answers(large) < answers(whole)
    assert (len(small.examples), small.sampled_from) == (10, len(whole.examples) // 2)
    assert whole.sampled_from is None


def test_the_default_sample_keeps_the_usual_benchmarks_whole():
    assert default_sample(14_541) >= 20_466  # FB15k-237's test triples
    assert [default_sample(words) for words in (200_000, 2_500_000, 10**8)] == [25_000, 2000, 1000]
