import json
import os
import shutil
from collections import Counter

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import MPIEXEC, conllu, flip_a_byte, folder_bytes, make_dataset, named_triples, run

from mugdist.data.dataset import Dataset
from mugdist.errors import MugdistError


def noun_phrase(adjective, noun):
    return [(adjective, "ADJ", 2, "amod"), (noun, "NOUN", 0, "root"), (".", "PUNCT", 2, "punct")]


def test_two_graphs_by_hand(tmp_path):
    (tmp_path / "kg").mkdir()
    (tmp_path / "kg/train.txt").write_text("dog.n.01 amod pet.n.01\ndog.n.02 amod pet.n.01\n")
    (tmp_path / "kg/test.txt").write_text("cat.n.01 amod pet.n.01\n")
    phrases = [("Red", "dog"), ("red", "Dog"), ("red", "dog"), ("rare", "dog")]
    (tmp_path / "c.conllu").write_text(conllu(*(noun_phrase(*phrase) for phrase in phrases)))
    arguments = ["--corpus", "c.conllu", "--kg", "kg", "--min-count", 2, "--out", "data"]
    summary = run("prepare", *arguments, cwd=tmp_path).stdout

    dataset = Dataset(tmp_path / "data")
    assert dataset.vocabulary.words == ["dog", "red", "pet", "cat"]
    assert dataset.vocabulary.degree["kg"].tolist() == [1, 0, 1, 0]
    assert dataset.vocabulary.member["kg"].tolist() == [True, False, True, True]
    assert dataset.vocabulary.relations == {"kg": ["amod"], "syntax": ["amod"]}
    assert named_triples(dataset, "kg") == [("dog", "amod", "pet")]
    assert named_triples(dataset, "syntax") == [("dog", "amod", "red")] * 3
    with h5py.File(tmp_path / "data/kg-test.h5") as file:
        assert file["triples"][()].tolist() == [[3, 0, 2]]
    assert dataset.manifest.graphs["kg"].dropped == {"repeated_triples": 1}
    assert dataset.manifest.graphs["syntax"].dropped == {
        "punctuation_arcs": 4,
        "rare_words": 1,
        "rare_word_arcs": 1,
    }
    assert "4 arcs of punctuation" in summary
    assert "share 1 words" in summary


WORDS = st.sampled_from(["a", "b", "nan", "007", "#c", 'd"', "é", "x y", "l\u2028s", "e,f"])


@given(st.lists(st.tuples(WORDS, WORDS), min_size=1, max_size=60), st.integers(1, 30))
def test_shards_hold_exactly_what_was_read(tmp_path_factory, pairs, shard_triples):
    folder = tmp_path_factory.mktemp("round-trip")
    triples = [(noun, "amod", adjective) for adjective, noun in pairs]
    (folder / "kg").write_text("".join("\t".join(triple) + "\n" for triple in triples))
    (folder / "c").write_text(conllu(*(noun_phrase(*pair) for pair in pairs)))
    options = {"min_count": 1, "shard_triples": shard_triples}
    dataset = make_dataset(folder / "data", folder / "kg", [folder / "c"], **options)
    assert Counter(named_triples(dataset, "syntax")) == Counter(triples)
    assert sorted(named_triples(dataset, "kg")) == sorted(set(triples))


def test_shards_are_shuffled(tmp_path):
    (tmp_path / "c").write_text(conllu(*(noun_phrase(f"a{i:04d}", "n") for i in range(2000))))
    dataset = make_dataset(tmp_path / "d", None, [tmp_path / "c"], min_count=1, shard_triples=500)
    positions = [int(tail[1:]) for _, _, tail in named_triples(dataset, "syntax")]
    assert len(dataset.manifest.graphs["syntax"].shards) == 4
    assert abs(np.corrcoef(positions, range(2000))[0, 1]) < 0.1


@pytest.fixture(scope="module")
def parts(language, tmp_path_factory):
    """Two corpus files; the first spans several blocks, so that processes can share it."""
    large = tmp_path_factory.mktemp("parts") / "large.conllu"
    large.write_text(language.corpus.read_text() * 6)
    return [large, language.corpus]


@pytest.mark.parametrize("processes", [2, 3])
def test_mpi_writes_the_same_dataset_as_one_process(language, parts, tmp_path, processes):
    arguments = ["prepare", "--kg", language.kg, "--shard-triples", 9000, "--corpus", *parts]
    alone = run(*arguments, "--out", tmp_path / "alone")
    shared = run(*arguments, "--out", tmp_path / "mpi", launcher=[MPIEXEC, "-n", processes])
    assert folder_bytes(tmp_path / "mpi") == folder_bytes(tmp_path / "alone")
    assert shared.stdout.replace("/mpi:", "/alone:") == alone.stdout


def test_one_process_fails_and_all_stop_with_one_message(language, tmp_path):
    (tmp_path / "bad").write_text(language.corpus.read_text() + "oops\n")
    arguments = ["--corpus", language.corpus, tmp_path / "bad", "--out", tmp_path / "out"]
    failed = run("prepare", *arguments, launcher=[MPIEXEC, "-n", 2], status=1)
    assert failed.stderr.count("bad:18001: expected the 10") == 1
    assert [path.name for path in tmp_path.iterdir()] == ["bad"]


def test_without_an_mpi_library_one_process_works_alone(language, dataset, tmp_path):
    arguments = ["--kg", language.kg, "--corpus", language.corpus, "--shard-triples", 700]
    environment = os.environ | {"MPI4PY_LIBMPI": str(tmp_path / "missing.so")}
    launcher = [MPIEXEC, "-n", 2]
    done = run("prepare", *arguments, "--out", tmp_path / "out", launcher=launcher, env=environment)
    assert "no MPI library" in done.stderr
    assert folder_bytes(tmp_path / "out") == folder_bytes(dataset.folder)


def test_tasks_that_mpi_did_not_join_are_refused(language, tmp_path):
    environment = os.environ | {"SLURM_STEP_NUM_TASKS": "4", "SLURM_PROCID": "0"}
    arguments = ["--kg", language.kg, "--out", tmp_path / "out"]
    assert "srun --mpi=pmi2" in run("prepare", *arguments, env=environment, status=1).stderr
    run("prepare", *arguments, env=environment | {"SLURM_PTY_PORT": "1"})  # an interactive shell


def test_refusals_leave_nothing_and_lose_nothing(language, tmp_path):
    out = tmp_path / "out"
    for kg, corpus, options, message in [
        (None, [], {}, "nothing to prepare"),
        (tmp_path / "missing", [], {}, "missing: no such file"),
        (None, [tmp_path], {}, "a folder, where a file is expected"),
        (None, [language.corpus] * 2, {}, "given 2 times"),
        (None, [language.corpus], {"min_count": 10**6}, "lower --min-count"),
    ]:
        with pytest.raises(MugdistError, match=message):
            make_dataset(out, kg, corpus, **options)
        assert not list(tmp_path.iterdir())
    out.mkdir()
    (out / "thesis.tex").write_text("precious")
    with pytest.raises(MugdistError, match="already exists"):
        make_dataset(out, language.kg)
    assert folder_bytes(out) == {"thesis.tex": b"precious"}


def test_words_that_cannot_fit_the_job_are_refused(language, tmp_path, monkeypatch):
    monkeypatch.setattr("mugdist.data.engine.memory_limits", lambda _: {"the Slurm job": 1000})
    with pytest.raises(MugdistError, match=r"words, which need about .* ask for more memory"):
        make_dataset(tmp_path / "out", language.kg)
    assert not list(tmp_path.iterdir())


def test_damage_and_newer_formats_are_named(dataset, tmp_path):
    copy = shutil.copytree(dataset.folder, tmp_path / "copy")
    flip_a_byte(copy / "syntax-00000.h5")
    with pytest.raises(MugdistError, match=r"syntax-00000\.h5: corrupt"):
        named_triples(Dataset(copy), "syntax")
    (copy / "kg-valid.h5").unlink()
    with pytest.raises(MugdistError, match=r"kg-valid\.h5: missing"):
        Dataset(copy).verify()
    manifest = json.loads((copy / "dataset.json").read_text())
    for content, message in [
        (json.dumps(manifest | {"format_version": 4}), "format version 4.*upgrade mugdist"),
        (json.dumps(manifest | {"words": "many"}), r"damaged manifest \(words"),
        ('{\n"format', r"dataset\.json:2: damaged JSON"),
    ]:
        (copy / "dataset.json").write_text(content)
        with pytest.raises(MugdistError, match=message):
            Dataset(copy)


def test_lemmas_are_linked_only_when_asked(tmp_path, caplog):
    tokens = ["Cups\tcup", "Of\tof", "tea\t_", "cups\tcup", "cup\tcup", "mice\tmouse"]
    (corpus := tmp_path / "corpus.conllu").write_text(
        "".join(
            f"{number}\t{token}\tX\t_\t_\t{number - 1}\tdep\t_\t_\n"
            for number, token in enumerate(tokens, 1)
        )
    )
    plain = make_dataset(tmp_path / "plain", corpus=[corpus], min_count=1)
    linked = make_dataset(tmp_path / "linked", corpus=[corpus], min_count=1, link_lemmas=True)
    added = [("cups", "lemma", "cup")] * 2  # mouse is no word of the corpus
    assert sorted(named_triples(linked, "syntax")) == sorted(named_triples(plain, "syntax") + added)
    assert linked.vocabulary.corpus_count.tolist() == plain.vocabulary.corpus_count.tolist()
    assert "added nothing" not in caplog.text
    prints, sentence = set(), corpus.read_text()
    for name, end in (("open", ""), ("closed", "\n")):  # which are read in other blocks
        corpus.write_text(f"{sentence}\n{sentence}{end}")
        dataset = make_dataset(tmp_path / name, corpus=[corpus], min_count=1, link_lemmas=True)
        prints.add(dataset.manifest.fingerprint)
    assert len(prints) == 1
    corpus.write_text(conllu([("red", "ADJ", 2, "amod"), ("car", "NOUN", 0, "root")]))
    make_dataset(tmp_path / "bare", corpus=[corpus], min_count=1, link_lemmas=True)
    assert "--link-lemmas added nothing" in caplog.text


def test_a_window_links_the_words_of_a_sentence(tmp_path, caplog):
    first = [("a", "DET", 3, "det"), ("red", "ADJ", 3, "amod"), ("car", "NOUN", 5, "nsubj")]
    first += [(",", "PUNCT", 5, "punct"), ("stops", "VERB", 0, "root")]
    (corpus := tmp_path / "c.conllu").write_text(
        conllu(first) + conllu([("go", "VERB", 0, "root")])
    )
    plain = make_dataset(tmp_path / "plain", corpus=[corpus], min_count=1)
    linked = make_dataset(tmp_path / "linked", corpus=[corpus], min_count=1, window=2)
    pairs = "a red, a car, red car, red stops, car stops".split(", ")  # noqa: SIM905
    added = [(pair.split()[0], "near", pair.split()[1]) for pair in pairs]
    assert sorted(named_triples(linked, "syntax")) == sorted(named_triples(plain, "syntax") + added)
    assert "added nothing" not in caplog.text
    corpus.write_text(conllu(first, first, noun_phrase("rare", "car")))
    arguments = "--corpus", corpus, "--min-count", 2, "--window", 2, "--out", tmp_path / "common"
    assert "2 triples of the 1 words seen under 2 times" in run("prepare", *arguments).stdout
    (arcs := tmp_path / "arcs.txt").write_text("car\tamod\tred\n")
    make_dataset(tmp_path / "arcs", corpus=[arcs], min_count=1, window=2, corpus_format="triples")
    assert "--window added nothing" in caplog.text
