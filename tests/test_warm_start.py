"""`train --from` a model, matched by word."""

import dataclasses

import pytest
import torch
from support import make_dataset, named_triples, relative_error, run, small_settings, weights

from mugdist.config.sources import load_settings
from mugdist.errors import MugdistError
from mugdist.model.geometry import PARTS
from mugdist.model.saved import load_model
from mugdist.train import checkpoint
from mugdist.train.origin import Origin, WarmStart
from mugdist.train.run import train

FROZEN = {"sharded": ["lr=1e-30", "bias_lr=0", "relation_lr=0"], "zero": ["lr=1e-30"]}


@pytest.fixture(scope="module")
def other(dataset, tmp_path_factory):
    """Half of the knowledge graph, with new words and a new relation that change every id."""
    folder = tmp_path_factory.mktemp("other")
    triples = named_triples(dataset, "kg")[::2]
    triples += [(f"new{n}", "_an_early_name", "newest") for n in range(50)]
    (folder / "graph").write_text("".join("\t".join(triple) + "\n" for triple in triples))
    return make_dataset(folder / "data", folder / "graph")


def start_from(origin, dataset, out, *overrides, ranks=1):
    settings = small_settings("method=kge", "kg.epochs=2", *overrides)
    return train(dataset.folder, out, settings, ranks, id, origin and Origin.find(origin))


@pytest.mark.parametrize("table", FROZEN)
def test_weights_follow_their_words(dataset, finished_run, other, tmp_path, monkeypatch, table):
    monkeypatch.setattr(checkpoint, "_NUMBERS_PER_MODEL_FILE", 1000)  # several files
    checkpoint.Checkpoint.find(finished_run).export(dataset.vocabulary, tmp_path / "model")
    frozen = [f"table={table}", *FROZEN[table]]
    before = load_model(finished_run)[0]
    warm = load_model(start_from(tmp_path / "model", other, tmp_path / "warm", *frozen))[0]
    cold = load_model(start_from(None, other, tmp_path / "cold", *frozen))[0]
    for word in warm.words:
        source = cold if word.startswith("new") else before
        torch.testing.assert_close(warm.word_rows([word]), source.word_rows([word]))
    for number, name in enumerate(warm.relation_names):
        source = cold if name[1] == "_an_early_name" else before
        first = 2 * source.relation_names.index(name)
        both = warm.relations[2 * number : 2 * number + 2]
        torch.testing.assert_close(both, source.relations[first : first + 2])


def test_it_does_not_depend_on_the_ranks(finished_run, other, tmp_path):
    one, two = (start_from(finished_run, other, tmp_path / str(n), ranks=n) for n in (1, 2))
    assert max(map(relative_error, weights(one), weights(two))) < 1e-3
    assert (
        relative_error(*(weights(p)[0] for p in (one, start_from(None, other, tmp_path / "0"))))
        > 0.3
    )


def test_the_optimisers_state_is_used_where_it_fits(dataset, finished_run, other):
    origin, settings = Origin.find(finished_run), small_settings()
    assert origin.start_for(dataset, settings) is origin.checkpoint
    assert isinstance(origin.start_for(dataset, small_settings("method=kge")), WarmStart)
    assert isinstance(Origin.find(finished_run / "model").start_for(dataset, settings), WarmStart)
    with pytest.raises(MugdistError, match=r"another dataset.*give a model or a finished run"):
        dataclasses.replace(origin, model=None).start_for(other, settings)


def test_another_optimiser_takes_its_own_rates():
    earlier = small_settings("lr=0.5", "bias_lr=0.1")
    assert load_settings(None, ["table=sharded"], PARTS, earlier).kg.lr == 0.5
    dense = load_settings(None, ["table=zero"], PARTS, earlier)
    assert (dense.kg.lr, dense.dim) == (0.001, 16)
    assert load_settings(None, ["table=sharded"], PARTS, dense).syntax.lr == 0.2


def test_the_command_says_what_it_carries(dataset, finished_run, other, tmp_path):
    command = ["train", other.folder, "--from", finished_run, "--out", tmp_path / "run"]
    assert "change of dim (was 16, now 8)" in run(*command, "method=kge", "dim=8", status=1).stderr
    words = other.manifest.words
    log, earlier = run(*command, "method=kge").stderr, len(load_model(finished_run)[0].words)
    assert f"has {words - 51} of the {words} words" in log
    assert f"will lack {earlier - words + 51} of the {earlier} words" in log
    run("train", dataset.folder, "--from", tmp_path / "run", "--out", tmp_path / "back")
    scored = run("evaluate", tmp_path / "back", "--dataset", dataset.folder)
    assert "clean: the model began from other weights" in scored.stdout
    (tmp_path / "graph").write_text("x r y\n")
    strange = make_dataset(tmp_path / "strange", tmp_path / "graph")
    with pytest.raises(MugdistError, match="knows none of the words"):
        start_from(finished_run, strange, tmp_path / "none")
