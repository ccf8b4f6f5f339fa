"""Raw text, through the real spaCy."""

import gzip
import lzma
import os
import re
import sys
import textwrap
from collections import Counter

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import (
    MPIEXEC,
    conllu,
    flip_a_byte,
    folder_bytes,
    is_alive,
    named_triples,
    run,
    start,
    wait_until,
)

from mugdist import MugdistError, api
from mugdist.data import parses
from mugdist.data.dataset import Dataset, PrepareSettings
from mugdist.data.parses import PARSE_FILES
from mugdist.files import passages, text
from mugdist.files.corpus import identify
from mugdist.files.unparsed import link_neighbours

STORY = "The brown dog chased a red car. A small cat watched the brown dog.\n"


def spans(path):
    return [span for passage in passages.read_passages(path) for span in passage.split("\n")]


@given(st.text("ab. \n\t\u00a0é", max_size=400), st.integers(1, 90), st.integers(1, 90))
def test_passages_keep_every_word_whole(tmp_path_factory, content, block, other_block):
    path = tmp_path_factory.mktemp("text") / "text"
    words = ["start", *(word[:30] for word in content.split())]
    path.write_text("start " + re.sub(r"\S+", lambda word: word[0][:30], content))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(passages, "PASSAGE_CHARACTERS", 40)
        patch.setattr(passages, "SPAN_CHARACTERS", 12)
        cuts = []
        for size in (block, other_block):
            patch.setattr(text, "_BLOCK_CHARACTERS", size)
            cuts.append(list(passages.read_passages(path)))
    assert cuts[0] == cuts[1]
    assert " ".join(cuts[0]).split() == words
    assert all(len(passage) <= 40 for passage in cuts[0])


def test_a_line_ends_a_paragraph_unless_the_text_is_wrapped(tmp_path):
    paragraph = STORY.strip() + " And then " + "it ran and " * 20 + "stopped."
    (tmp_path / "wrapped").write_text("\n\n".join([textwrap.fill(paragraph, 72)] * 2))
    (tmp_path / "lines").write_text(f"A heading\n{paragraph}\n{STORY}")
    assert spans(tmp_path / "wrapped") == [paragraph] * 2
    assert spans(tmp_path / "lines") == ["A heading", paragraph, STORY.strip()]


def test_text_without_spaces_or_words_is_refused(tmp_path):
    (tmp_path / "blob").write_text("a b\n" * 20_000 + "x" * 60_000)
    (tmp_path / "blank").write_text(" \n\n")
    with pytest.raises(MugdistError, match="blob:20001: over 50,000 characters without a space"):
        spans(tmp_path / "blob")
    with pytest.raises(MugdistError, match="blank: the file is empty"):
        spans(tmp_path / "blank")


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (STORY, "text"),
        ("The dog barks.\n" * 9, "text"),
        ("anarchism originated as a term of abuse " * 50_000, "text"),
        ("1\tThe first of many numbered sentences, as some corpora have them.\n" * 9, "text"),
        ("# text = a\n" + conllu([("a", "X", 0, "root")]), "conllu"),
        (conllu([("a", "X", 0, "root")]).replace("\t", " "), "conllu"),
        ("dog amod brown\n", "triples"),
        ("governor,relation,dependent\nHund,nk,braun\n", "triples"),
        ("sent,head,head_pos,deprel,child,child_pos,count\n1,dog,N,amod,red,A,2\n", "triples"),
        ("Hund\tnk\tbraun\n" * 9, None),
        ("amod(dog-2, red-1)\n", None),
        ('{"id": 1, "text": "The dog barks."}\n', None),
        ("<doc>\nThe dog barks.\n</doc>\n", None),
        ('id,date,text\n1,2020,"The dog barks."\n', None),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_corpus_is_known_by_its_content(tmp_path, content, expected):
    (tmp_path / "corpus").write_text(content)
    if expected:
        assert identify(tmp_path / "corpus", PrepareSettings()).format == expected
    else:
        with pytest.raises(MugdistError, match="--corpus-format text"):
            identify(tmp_path / "corpus", PrepareSettings())


def test_text_without_a_parser_needs_no_spacy_and_links_neighbours(tmp_path, monkeypatch):
    hindi = "\u0939\u093f\u0902\u0926\u0940"  # it ends in a mark
    first = "\u201cDon\u2019t,\u201d sa\u00adid...New_York\u2014well-known,(3.14)."
    (corpus := tmp_path / "text.txt").write_text(f"{first}\n* Caf\u00e9 ... {hindi}!")
    monkeypatch.setattr(parses, "is_installed", lambda _: False)
    api.prepare(tmp_path / "set", corpus=[corpus], parser="none", window=2, min_count=1)
    words = ["don't", "said", "new_york", "well-known", "3.14"]
    pairs = [pair for gap in (1, 2) for pair in zip(words, words[gap:], strict=False)]
    expected = [(first, "near", second) for first, second in [*pairs, ("caf\u00e9", hindi)]]
    assert sorted(named_triples(Dataset(tmp_path / "set"), "syntax")) == sorted(expected)
    assert not (tmp_path / "parses").exists()
    with pytest.raises(MugdistError, match="text without a parser has no arcs, so give a `window`"):
        api.prepare(tmp_path / "other", corpus=[corpus], parser="None")
    corpus.write_text("... --- !\n")
    with pytest.raises(MugdistError, match=r"text\.txt: "):
        api.prepare(tmp_path / "other", corpus=[corpus], parser="none", window=2)


@given(st.lists(st.lists(st.sampled_from(["a", "b,", "(c)", "?"]))), st.integers(1, 6))
def test_each_word_is_linked_to_the_next_ones_of_its_paragraph(paragraphs, window):
    parsed = link_neighbours("\n".join(map(" ".join, paragraphs)), window)
    words = [[token.strip(",()") for token in each if token != "?"] for each in paragraphs]
    expected = [(w, "near", x) for p in words for i, w in enumerate(p) for x in p[i + 1 :][:window]]
    assert sorted(parsed.named()) == sorted(expected)
    assert [parsed.words[form] for form in parsed.forms] == [w for each in words for w in each]


def test_text_without_a_parser_gives_one_dataset_on_any_processes(tmp_path):
    (corpus := tmp_path / "text.txt").write_text(
        " ".join(f"w{n * n % 997}" for n in range(500_000))
    )
    arguments = "prepare", "--corpus", corpus, "--parser", "none", "--window", 1, "--out"
    assert "'w0' 'near' 'w1'" in run(*arguments, tmp_path / "unused", "--dry-run").stdout
    assert "Read 500,000 tokens" in run(*arguments, tmp_path / "one").stdout
    run(*arguments, tmp_path / "two", launcher=[MPIEXEC, "-n", "2"])
    assert folder_bytes(tmp_path / "two") == folder_bytes(tmp_path / "one")


def test_parses_are_kept_and_mended(pipeline, tmp_path, caplog):
    (tmp_path / "story.txt").write_text(STORY)
    caplog.set_level("INFO", "mugdist")

    def prepare(name, **options):
        caplog.clear()
        out = api.prepare(tmp_path / name, corpus=tmp_path / "story.txt", **options)
        return Counter(named_triples(Dataset(out), "syntax"))

    found = prepare("all", parser=str(pipeline), min_count=1)
    assert (found["dog", "amod", "brown"], found["chased", "dobj", "car"]) == (2, 1)
    assert Dataset(tmp_path / "all").manifest.graphs["syntax"].parser == "en_core_web_sm 3.8.0"
    assert "parsed 100%" in caplog.text

    assert set(prepare("frequent", parser=str(pipeline), min_count=2)) == {
        ("dog", "amod", "brown"),
        ("dog", "det", "the"),
    }
    assert "0 passages to parse" in caplog.text

    [kept] = (tmp_path / "parses").glob(PARSE_FILES)
    assert gzip.decompress(kept.read_bytes()).startswith(b"1\tThe\tthe\tDET\t_\t_\t3\tdet\t_\t_\n")
    flip_a_byte(kept)
    assert prepare("mended", parser=str(pipeline), min_count=1) == found

    # By its name, it is the same pipeline.
    arguments = ["--corpus", "story.txt", "--min-count", 1, "--out", "named"]
    environment = os.environ | {"PYTHONPATH": str(pipeline.parent)}
    assert "0 passages to parse" in run("prepare", *arguments, cwd=tmp_path, env=environment).stderr


def test_a_missing_or_unfit_pipeline_gets_its_remedy(tmp_path, monkeypatch):
    import spacy

    def refusal(name):
        with pytest.raises(MugdistError) as caught:
            api.prepare(tmp_path / "out", corpus=tmp_path / "story.txt", parser=str(name))
        assert not (tmp_path / "out").exists()
        return str(caught.value)

    (tmp_path / "story.txt").write_text(STORY)
    spacy.blank("en").to_disk(tmp_path / "blank")
    (tmp_path / "empty").mkdir()
    assert refusal("xx_core_none").endswith("-m spacy download xx_core_none")
    assert "no such folder" in refusal(tmp_path / "nowhere")
    assert "has no dependency parser" in refusal(tmp_path / "blank")
    assert "spaCy cannot load this as a pipeline" in refusal(tmp_path / "empty")
    monkeypatch.setattr(parses, "is_installed", lambda _: False)
    assert refusal("any").endswith("-m pip install spacy")


@pytest.mark.slow
def test_one_line_is_shared_killed_stopped_and_resumed(real_data, pipeline, tmp_path):
    """The benchmark `text` does the same with the whole file."""
    line = lzma.decompress((real_data / "wikipedia/text8-style.txt.xz").read_bytes())[:300_000]
    (tmp_path / "text.xz").write_bytes(lzma.compress(line))
    arguments = ["prepare", "--corpus", tmp_path / "text.xz", "--parser", pipeline, "--out"]
    together, two = [*arguments, tmp_path / "mpi/data"], [MPIEXEC, "-n", 2]

    def parses():
        return len(list((tmp_path / "mpi/parses").glob(PARSE_FILES)))

    with start(*together, launcher=two) as killed:
        wait_until(parses, killed, every=0.005)
        family = [psutil.Process(killed.pid), *psutil.Process(killed.pid).children(recursive=True)]
        for process in family[::-1]:
            process.kill()
    wait_until(lambda: not any(map(is_alive, family)))
    assert 0 < (kept := parses()) < 7

    # Slurm's warning, pending from the start.
    warn = "import os, signal as s, sys; s.pthread_sigmask(s.SIG_BLOCK, [s.SIGUSR1]); "
    warn += "os.kill(os.getpid(), s.SIGUSR1); os.execv(sys.argv[1], sys.argv[1:])"
    stopped = run(*together, launcher=[sys.executable, "-c", warn], status=130)
    assert "the same command resumes" in stopped.stderr

    assert f"and {kept} already in" in run(*together, launcher=two).stderr
    run(*arguments, tmp_path / "alone/data")
    for folder in ("data", "parses"):
        shared, alone = (folder_bytes(tmp_path / name / folder) for name in ("mpi", "alone"))
        assert {name: data for name, data in shared.items() if "partial" not in name} == alone
    words = Dataset(tmp_path / "alone/data").vocabulary
    assert words.corpus_count[words.ids["anarchism"]] == line.split().count(b"anarchism")
