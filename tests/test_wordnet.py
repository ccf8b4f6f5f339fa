"""`prepare --wordnet`, `--closure`, `--withhold` and `--withhold-words`."""

import shutil
from pathlib import Path

import networkx
import pytest
import torch
from hypothesis import given, settings, strategies
from support import MPIEXEC, make_dataset, named_triples, run
from wordnet import write_corpus, write_wordnet

from mugdist import MugdistError, api
from mugdist.config.settings import Settings
from mugdist.data import closure
from mugdist.data.dataset import Dataset
from mugdist.data.wordnet import wordnet_triples
from mugdist.evaluate.model_view import ModelView
from mugdist.model.geometry import rotate
from mugdist.model.initial import starting_relations

DEBIAN = Path("/usr/share/wordnet")


@pytest.fixture(scope="module")
def wordnet(tmp_path_factory):
    return write_wordnet(tmp_path_factory.mktemp("wordnet") / "dict")


def triples_of(source, senses=4, keep_case=False):
    return set(wordnet_triples(source, "_hypernym", senses, keep_case))


def tails(triples, head, relation="_hypernym"):
    return {t for h, r, t in triples if (h, r) == (head, relation)}


def write(path, *lines):
    path.write_text("".join(f"{line}\n" for line in lines))
    return path


def test_hypernymy_is_closed_over_synsets_and_not_over_words(wordnet):
    triples = triples_of(wordnet)
    assert tails(triples, "hound") == {"canine", "animal", "beast", "entity"}
    assert "tooth" in tails(triples, "canine")  # its other sense, which must not reach the dog
    assert tails(triples, "dog", "_direct_hypernym") == {"canine"}
    assert tails(triples, "ada") == {"person", "entity"}
    assert tails(triples, "cavy", "_synonym") == {"guinea pig"}
    assert {t for h, _, t in triples if h == "guinea pig"} == {"rodent", "animal", "entity"}
    assert tails(triples, "restrain") == {"inhibit"}
    assert {("big", "_antonym", "small"), ("auto", "_has_part", "wheel")} < triples
    assert {("mice", "_plural_of", "mouse"), ("ate", "_verb_form_of", "eat")} < triples
    assert {"canine", "car"} <= tails(triples, "dog", "_gloss")
    assert "Ada" in {head for head, _, _ in triples_of(wordnet, keep_case=True)}


def test_only_the_commonest_senses_count(wordnet, tmp_path):
    assert "person" not in tails(triples_of(wordnet), "dog")
    assert "tooth" not in tails(triples_of(wordnet, senses=1), "canine")
    uncounted = shutil.copytree(wordnet, tmp_path / "uncounted")
    (uncounted / "cntlist.rev").unlink()
    assert "person" in tails(triples_of(uncounted), "dog")


def test_every_packing_reads_alike(wordnet, tmp_path):
    shutil.copytree(wordnet, tmp_path / "corpora/wordnet")
    windows = shutil.copytree(wordnet, tmp_path / "windows")
    for path in windows.iterdir():
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    sources = [
        wordnet.parent,
        windows,
        shutil.make_archive(tmp_path / "WNdb-3.0", "gztar", wordnet.parent, "dict"),
        shutil.make_archive(tmp_path / "zipped/wordnet", "zip", tmp_path / "corpora", "wordnet"),
        tmp_path / "zipped",
        tmp_path / "corpora",
    ]
    assert [triples_of(Path(source)) for source in sources] == [triples_of(wordnet)] * 6


@pytest.mark.parametrize(
    ("file", "edit", "message"),
    [
        ("data.noun", None, "has no data.noun"),
        ("index.verb", None, "lacks index.verb"),
        ("data.noun", lambda text: text.replace("anything", "any thing"), "damaged or was edited"),
        ("data.noun", lambda text: text[: len(text) // 2], "damaged or was edited"),
        ("index.noun", lambda text: text + "stray\n", "damaged or was edited"),
        ("cntlist.rev", lambda text: text + "stray\n", "cntlist.rev:2: expected a sense"),
    ],
)
def test_a_damaged_database_is_named(wordnet, tmp_path, file, edit, message):
    path = shutil.copytree(wordnet, tmp_path / "copy") / file
    path.write_text(edit(path.read_text())) if edit else path.unlink()
    with pytest.raises(MugdistError, match=message):
        make_dataset(tmp_path / "out", wordnet=tmp_path / "copy")
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_debians_wordnet_knows_everyday_things():
    if not DEBIAN.exists():
        pytest.skip("install wordnet-base")
    triples = triples_of(DEBIAN)
    assert {"canine", "mammal", "animal"} < tails(triples, "dog")
    assert not {"person", "tooth"} & tails(triples, "dog")
    assert "musical instrument" in tails(triples, "violin")
    assert "piano" not in tails(triples, "violin")
    assert ("geese", "_plural_of", "goose") in triples


def test_wordnet_joins_other_graphs_and_prepares_alike_under_mpi(wordnet, tmp_path):
    own = write(tmp_path / "own.tsv", "terrier\tlikes\tbone", "wolf\tlikes\tbone")
    inputs = ["--wordnet", wordnet, "--kg", own, "--corpus", write_corpus(tmp_path / "c.conllu")]
    run("prepare", *inputs, "--out", tmp_path / "one")
    run("prepare", *inputs, "--out", tmp_path / "two", launcher=[MPIEXEC, "-n", 2])
    one, two = (Dataset(tmp_path / name).manifest for name in ("one", "two"))
    assert (list(one.graphs), one.files) == (["wordnet", "kg", "syntax"], two.files)
    assert one.settings.flags() == [f"--wordnet={wordnet}"]


def test_a_closure_keeps_senses_apart_and_held_out_triples_unseen(tmp_path):
    edges = ["dog.n.01 canine.n.01", "canine.n.01 animal.n.01", "animal.n.01 thing.n.01"]
    edges.append("canine.n.02 tooth.n.01")
    write(tmp_path / "train.txt", *(edge.replace(" ", "\tis\t") for edge in edges))
    write(tmp_path / "test.txt", "dog.n.01\tis\tthing.n.01")
    done = run("prepare", "--kg", tmp_path, "--closure", "is", "--out", tmp_path / "out")
    triples = named_triples(Dataset(tmp_path / "out"), "kg")
    assert tails(triples, "dog", "is") == {"canine", "animal"}
    assert tails(triples, "canine", "is") == {"animal", "thing", "tooth"}
    assert "with 2 that --closure implies" in done.stdout


def closed(folder, edges):
    path = write(folder / "chain.tsv", *(f"{head}\tis\t{tail}" for head, tail in edges))
    dataset = make_dataset(folder / "out", path, closure="is", skip_lines=0)
    return {triple[::2] for triple in named_triples(dataset, "kg")}


@settings(max_examples=15)
@given(strategies.lists(strategies.tuples(*[strategies.sampled_from("abcdefg")] * 2), min_size=1))
def test_a_closure_is_that_of_networkx_even_with_cycles(tmp_path_factory, edges):
    expected = networkx.transitive_closure(networkx.DiGraph(edges), reflexive=None).edges
    assert closed(tmp_path_factory.mktemp("closed"), edges) == {*expected, *edges}


def test_a_huge_closure_is_announced_or_refused_before_it_is_made(tmp_path, monkeypatch, caplog):
    chain = [(f"w{i}", f"w{i + 1}") for i in range(300)]
    monkeypatch.setattr(closure, "_MANY_TRIPLES", 40_000)
    assert len(closed(tmp_path, chain)) == 45_150
    assert "closure of is will have about 45,000 triples" in caplog.text
    monkeypatch.setattr(closure, "MOST_TRIPLES", 40_000)
    shutil.rmtree(tmp_path / "out")
    with pytest.raises(MugdistError, match=r"chain\.tsv: .* over 40,000 triples"):
        closed(tmp_path, chain)


def test_withheld_pairs_and_words_are_in_no_triple(wordnet, tmp_path):
    pairs = write(tmp_path / "pairs.csv", "word1,word2,label", "Animal,Dog,0", "car,wheel,0")
    items = write(tmp_path / "items.tsv", "red apples\tfruits\t1")
    words = write(tmp_path / "words.txt", "guinea pig", "wolves")
    files = ["--withhold", pairs, items, "--withhold-words", words, "--split", "90,10,0"]
    done = run("prepare", "--wordnet", wordnet, *files, "--out", tmp_path / "out")
    dataset = Dataset(tmp_path / "out")
    kept = {*named_triples(dataset, "kg"), *named_triples(dataset, "kg", "valid")}
    banned = [{"dog", "animal"}, {"car", "wheel"}, {"apple", "fruit"}, {"guinea pig"}, {"wolf"}]
    lost = {triple for triple in triples_of(wordnet) if any(b <= {*triple} for b in banned)}
    assert kept == triples_of(wordnet) - lost
    assert f"{len(lost)} that are withheld" in done.stdout


def test_a_plural_counts_as_memorised_where_its_singular_is(wordnet, tmp_path):
    dataset = make_dataset(tmp_path / "out", wordnet=wordnet)
    parts = ModelView(None, dataset, manifest=True).parts_by_graph(
        [("dogs", "animals"), ("dogs", "guns"), ("zebras", "animals")]
    )
    assert [flags.nonzero()[0].tolist() for flags in parts.values()] == [[0], [1], [2]]


def test_published_sets_can_be_withheld_as_they_are(real_data, tmp_path):
    pairs = ["conflict disagreement", "frigate craft", "old new", "ensure secure", "sun sunlight"]
    lines = [pair.replace(" ", ".n.01\tis\t") for pair in (*pairs, "dog zyzzyva", "missile x")]
    files = ["archives/hyperlex-data.zip/hyperlex-all.txt", "entailment/hypernymysuite/wbless.tsv"]
    files += ["archives/SimLex-999.zip", "similarity/SimVerb-500-dev.txt"]
    files += ["other-forms/MEN_dataset_lemma_form_full"]
    api.prepare(
        tmp_path / "out",
        kg=write(tmp_path / "graph.tsv", *lines),
        withhold=[real_data / name for name in files],
        withhold_words=real_data / "entailment/hypernymysuite/bless.tsv",
    )
    assert named_triples(Dataset(tmp_path / "out"), "kg") == [("dog", "is", "zyzzyva")]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--kg graph.tsv --closure iss", "no graph has 'iss'; did you mean 'is'"),
        ("--kg graph.tsv --senses 1", "--senses applies to --wordnet"),
        ("--kg graph.tsv --withhold nowhere.tsv", "nowhere.tsv: no such file"),
        ("--kg graph.tsv --withhold-words graph.tsv", "all of its training triples are withheld"),
        ("--wordnet nowhere", "nowhere: no such folder"),
        ("--wordnet graph.tsv", "not WordNet's database"),
    ],
)
def test_mistakes_are_named(tmp_path, options, message):
    write(tmp_path / "graph.tsv", "dog\tis\tanimal")
    failed = run("prepare", *options.split(), "--out", "out", cwd=tmp_path, status=1)
    assert message in failed.stderr


def test_a_file_that_withholds_nothing_is_reported(wordnet, tmp_path, caplog):
    words = write(tmp_path / "words.txt", "dog animal")
    make_dataset(tmp_path / "out", wordnet=wordnet, withhold_words=words)
    assert "words.txt: withholds nothing" in caplog.text


def test_relation_scale_leaves_translations_and_attention_alone(dataset):
    settings = Settings(architecture="AttE", dim=8)
    usual = starting_relations(settings, dataset.vocabulary)
    small = starting_relations(settings.replace({"relation_scale": 0.25}), dataset.vocabulary)
    assert torch.equal(small, usual * torch.tensor([1, 0.25, 0.25, 1])[:, None])


@pytest.mark.parametrize("architecture", ["RotE", "AttE"])
def test_rotations_can_start_at_the_identity(architecture, tmp_path):
    wordnet = write_wordnet(tmp_path / "wordnet")
    vocabulary = make_dataset(tmp_path / "dataset", wordnet=wordnet).vocabulary
    settings = Settings(architecture=architecture, method="kge", dim=8)
    random = starting_relations(settings, vocabulary)
    unturned = starting_relations(settings.replace({"rotations": "identity"}), vocabulary)
    vector = torch.arange(1.0, 9)
    is_kept = torch.isclose(rotate(vector, unturned[:, 1]), vector).all(dim=1)
    names = [name for name in vocabulary.relations["kg"] for _ in ("forward", "reciprocal")]
    assert is_kept.tolist() == [name not in ("_antonym", "_hypernym") for name in names]
    unturned[is_kept, 1] = random[is_kept, 1]
    assert torch.equal(unturned, random)
