"""A user's own graph and extracted triples, from `prepare`'s options to a model's answers."""

import functools
import inspect
import json
import random
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import MPIEXEC, SMALL, conllu, folder_bytes, make_dataset, named_triples, run

import mugdist
from mugdist import MugdistError, api
from mugdist.cli.data import prepare as prepare_command
from mugdist.data.dataset import Dataset, PrepareSettings


def write_rows(path, rows, separator="\t"):
    path.write_text("".join(separator.join(map(str, row)) + "\n" for row in rows))
    return path


def test_every_setting_is_an_option_with_the_same_default():
    options = inspect.signature(prepare_command).parameters
    for name, default in PrepareSettings():
        assert options[name].default == (None if default == () else default), name
    own = PrepareSettings(keep_case=True, corpus_skip_lines=0, separator=" ")
    assert own.flags() == ["--keep-case", "--separator= ", "--corpus-skip-lines=0"]


def test_a_spreadsheets_graph_gives_a_model_that_entails(language, dataset, tmp_path):
    rows = [
        (t.title(), h.title(), "is a" if r == "_hypernym" else r)
        for h, r, t in named_triples(dataset, "kg")
    ]
    graph = write_rows(tmp_path / "graph.csv", [("Parent", "Child", "Link"), *rows], ";")
    options = ["--columns", "tail,head,relation", "--skip-lines", 1, "--split", "80,10,10"]
    arguments = ["prepare", "--kg", graph, *options, "--keep-case", "--out", tmp_path / "data"]
    assert "did you mean 'is a'" in run(*arguments, "--hypernym", "is_a", status=1).stderr
    run(*arguments, "--hypernym", "is a")
    own = Dataset(tmp_path / "data")
    splits = [named_triples(own, "kg", split) for split in ("train", "valid", "test")]
    assert sorted(triple for split in splits for triple in split) == sorted(
        (head, relation, tail) for tail, head, relation in rows
    )

    run("train", own.folder, "--out", tmp_path / "run", *SMALL, "method=kge", "kg.epochs=60")
    model = mugdist.load(tmp_path / "run")
    children, _, parents = zip(
        *(triple for triple in splits[0] if triple[1] == "is a"), strict=True
    )
    forward, backward = model.entails(children, parents), model.entails(parents, children)
    assert sum(a.score > b.score for a, b in zip(forward, backward, strict=True)) > 0.9 * len(
        parents
    )
    assert model.entails(children[0].lower(), parents[0].upper()) == model.entails(
        children[0], parents[0]
    )

    items = [(child, parent, "yes") for child, parent in zip(children, parents, strict=True)]
    evaluation = ["evaluate", tmp_path / "run", "--dataset", own.folder, "--benchmarks"]
    figures = json.loads(run(*evaluation, write_rows(tmp_path / "mine", items), "--json").stdout)
    assert figures["plane"]["test"]["add"]["accuracy"] == sum(map(bool, forward)) / len(forward)
    assert figures["completion"]["test"]["triples"] == len(splits[2])
    pairs = [(rating, *item[:2]) for rating, item in enumerate(items)]
    shown = run(*evaluation, write_rows(tmp_path / "my set.csv", pairs, ",")).stdout
    assert f"my set {len(pairs)} 100.0" in " ".join(shown.split())


NAMES = st.sampled_from("abcdefgh")


def split_graph(folders, triples, shares, seed):
    folder = folders.mktemp("split")
    graph = write_rows(folder / "graph", [("head", "relation", "tail"), *triples])
    dataset = make_dataset(folder / "data", graph, split=shares, seed=seed)
    splits = ["train", *dataset.manifest.graphs["kg"].held_out]
    return {split: named_triples(dataset, "kg", split) for split in splits}


@settings(max_examples=20)
@given(st.lists(st.tuples(NAMES, st.sampled_from("rs"), NAMES), min_size=1), st.integers(0, 9))
def test_a_split_leaks_nothing_and_loses_nothing(tmp_path_factory, triples, seed):
    splits = split_graph(tmp_path_factory, triples, "60,20,20", seed)
    assert sorted(t for split in splits.values() for t in split) == sorted({*triples})
    assert {name for triple in splits["train"] for name in triple} == {
        n for t in triples for n in t
    }
    pairs = [{frozenset(triple[::2]) for triple in split} for split in splits.values()]
    assert sum(map(len, pairs)) == len(set().union(*pairs))
    assert split_graph(tmp_path_factory, triples[::-1], "60,20,20", seed) == splits


def test_a_split_has_the_sizes_asked_for_or_says_so(tmp_path_factory, caplog):
    toss, split = random.Random(0), functools.partial(split_graph, tmp_path_factory)
    triples = {(f"a{toss.randrange(99)}", "r", f"b{toss.randrange(99)}") for _ in range(2000)}
    sizes = [len(each) for each in split(triples, "85,10,5", 0).values()]
    assert sizes[1:] == [round(0.1 * len(triples)), round(0.05 * len(triples))]
    assert {*split(triples, "9,1,0", 0)["valid"]} != {*split(triples, "9,1,0", 1)["valid"]}
    assert "--split" not in caplog.text
    split([(f"leaf{n}", "r", "root") for n in range(10)], "8,2,0", 0)
    assert "hold out 2 triples, but only 0 can go" in caplog.text


def test_extracted_triples_give_the_corpus_they_came_from(dataset, tmp_path):
    triples = named_triples(dataset, "syntax")
    plain = write_rows(tmp_path / "plain", triples, " ")
    counted = write_rows(tmp_path / "counted", [(*t, n) for t, n in Counter(triples).items()], ",")
    for source in (plain, counted):
        made = make_dataset(tmp_path / f"{source.name}-data", None, [source], min_count=1)
        assert Counter(named_triples(made, "syntax")) == Counter(triples)
    arguments = ["prepare", "--corpus", plain, counted, "--out"]
    assert f"Read {2 * len(triples):,} dependency triples" in run(*arguments, tmp_path / "a").stdout
    run(*arguments, tmp_path / "b", launcher=[MPIEXEC, "-n", 3])
    assert folder_bytes(tmp_path / "a") == folder_bytes(tmp_path / "b")


def test_one_row_may_stand_for_many_pieces(tmp_path):
    rows = [("dog", "amod", "red", 150_000), ("cat", "amod", "red", 4), ("dog", "det", "a", 5)]
    made = make_dataset(tmp_path / "data", None, [write_rows(tmp_path / "counted", rows)])
    assert Counter(named_triples(made, "syntax")) == {rows[0][:3]: 150_000, rows[2][:3]: 5}


@pytest.mark.parametrize(
    ("name", "options", "remedy"),
    [
        ("{:08d}", {}, "its names are ids, like '0000"),
        ("dog.n.{:02d}", {"keep_senses": True}, "leave out `keep_senses`"),
        ("hund{}", {}, "spell them as the corpus does"),
    ],
)
def test_graphs_without_common_words_are_caught(language, tmp_path, caplog, name, options, remedy):
    rows = [(name.format(n), "_hypernym", name.format(n // 2)) for n in range(20)]
    graph = write_rows(tmp_path / "graph", rows)
    api.prepare(tmp_path / "data", kg=graph, corpus=language.corpus, **options)
    assert "share almost no words (0)" in caplog.messages[-1]
    assert remedy in caplog.messages[-1]
    if "keep_senses" in options:
        trained = run("train", tmp_path / "data", "--out", tmp_path / "run", *SMALL)
        assert "leave out --keep-senses" in trained.stderr


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        ("a,is a,b\nc,Is_A,d\n", "'Is_A', 'is a' are separate relations"),
        ("a,is a,b\n#N/A,is a,b\n", "a spreadsheet's errors are read as words: '#N/A'"),
        ("a,b,_hypernym\n", "'_hypernym' stands where a word should; give the order"),
    ],
)
def test_slips_are_caught(tmp_path, caplog, content, warning):
    (tmp_path / "graph").write_text(content)
    make_dataset(tmp_path / "data", tmp_path / "graph")
    assert warning in caplog.text


def test_a_name_with_a_space_is_one_word_everywhere(tmp_path):
    graph = write_rows(tmp_path / "graph", [("ice cream", "_hypernym", "food")])
    run(
        "train",
        api.prepare(tmp_path / "data", kg=graph),
        "--out",
        tmp_path / "run",
        "method=kge",
        "dim=2",
    )
    items = write_rows(tmp_path / "items", [("ice cream", "food", 1)])
    pairs = write_rows(tmp_path / "pairs", [("ice cream", "food", 7)])
    figures = api.evaluate(tmp_path / "run", benchmarks=[items, pairs])
    assert figures["plane"]["test"]["add"]["coverage"] == figures["sets"]["pairs"]["coverage"] == 1
    assert "ice_cream" in mugdist.load(tmp_path / "run")
    with pytest.raises(MugdistError, match="evaluate them one at a time"):
        api.evaluate(tmp_path / "run", benchmarks=[items, items])


def test_columns_in_another_order_are_caught(tmp_path):
    rows = [(f"a{n}", f"b{n}", "is a") for n in range(99)]
    with pytest.raises(MugdistError, match="--columns head,tail,relation"):
        make_dataset(tmp_path / "data", write_rows(tmp_path / "graph", rows))


@pytest.mark.parametrize(
    ("inputs", "options", "message"),
    [
        ("kg", {"split": "90,10"}, "`split`: expected the shares of train, valid and test"),
        ("kg", {"split": (0, 1, 1)}, "`split`: expected the shares"),
        ("kg", {"split": (8, 1, 1)}, "has its own held-out files"),
        ("kg", {"min_counts": 1}, "did you mean 'min_count'"),
        ("kg", {"min_count": 0}, "min_count: must be greater than or equal to 1"),
        ("corpus", {"encoding": "utf-8"}, "not given; the corpus takes `corpus_encoding`"),
    ],
)
def test_options_that_cannot_apply_are_refused(language, tmp_path, inputs, options, message):
    with pytest.raises(MugdistError, match=message):
        api.prepare(tmp_path / "data", **{inputs: getattr(language, inputs)}, **options)
    assert not list(tmp_path.iterdir())


def test_case_is_kept_in_a_corpus_too(tmp_path):
    sentences = [[(word, "NOUN", 2, "nsubj"), ("is", "VERB", 0, "root")] for word in ("US", "us")]
    (tmp_path / "c").write_text(conllu(*sentences))
    made = make_dataset(tmp_path / "data", None, [tmp_path / "c"], min_count=1, keep_case=True)
    assert made.vocabulary.words == ["is", "US", "us"]


def test_the_treebank_trains_and_other_forms_score_like_their_twins(real_data, tmp_path):
    treebank = real_data / "other-forms/en_ewt-ud-dev.conllu"
    api.prepare(tmp_path / "data", corpus=treebank, min_count=2)
    run("train", tmp_path / "data", "--out", tmp_path / "run", *SMALL, "method=syg")
    clean, other, archives = (
        api.evaluate(tmp_path / "run", benchmarks=real_data / folder)
        for folder in ("benchmarks", "other-forms", "archives")
    )
    assert clean["phrases"]["VO"]["Rh"]["relation"] == "obj"
    assert other["phrases"] == clean["phrases"]
    assert clean["sets"]["simlex-999"]["coverage"] > 0.1
    twins = [(archives, name, name) for name in clean["sets"]]
    twins += [(other, "simlex999", "simlex-999")]
    twins += [(other, "wordsim353-rel", "wordsim_relatedness_goldstandard")]
    for figures, name, twin in twins:
        for key in ("items", "coverage", "spearman", "test"):
            assert figures["sets"][name][key] == clean["sets"][twin][key], name
