"""Reading parsed sentences and extracted arcs."""

import itertools
import random
import re
from collections import Counter

import pytest
from support import conllu
from test_layouts import CASES, corpus, saved, summary
from test_readers import SAVED, SENTENCE, arcs, dependencies

from mugdist import MugdistError
from mugdist.config.dialect import UNSTATED
from mugdist.config.preparing import PrepareSettings
from mugdist.data.dataset import Dataset
from mugdist.data.scan import Scanner
from mugdist.files import text
from mugdist.files.corpus import identify
from mugdist.files.dependencies import read_contexts

ARCS = sorted(
    tuple(arc.split())
    for arc in (
        *("heron det the", "heron amod grey", "caught nsubj heron", "caught obj trout"),
        *("otter det a", "otter amod wet", "swam nsubj otter"),
    )
)


@pytest.mark.parametrize("save_as", SAVED.values(), ids=SAVED)
@pytest.mark.parametrize("case", ["corenlp-7col/parsed.txt", "word2vecf/dep.contexts"])
def test_parses_however_they_are_saved(tmp_path, case, save_as):
    assert corpus(tmp_path, saved(tmp_path, save_as((CASES / case).read_text()))) == ARCS


_TOKENS = {  # Malt-TAB, CoNLL in 6 and 8 columns, CoNLL-X with Penn's tags, and CoNLL-2009
    "{form}\t{tag}\t{head}\t{label}",
    "{n}\t{form}\t{form}\t{tag}\t{head}\t{label}",
    "{n}\t{form}\t_\t{tag}\t{tag}\t_\t{head}\t{label}",
    "{n}\t{form}\t_\t{tag}\t{tag}\t_\t{head}\t{label}\t_\t_",
    "{n}\t{form}\t_\t_\t{tag}\t{tag}\t_\t_\t{head}\t{head}\t{label}\t{label}\t_\t_\tA0",
}


def in_layout(layout):
    lines = (CASES / "corenlp-7col/parsed.txt").read_text().replace("punct", "P").splitlines()
    keys = "n", "form", "lemma", "tag", "ner", "head", "label"
    tokens = (dict(zip(keys, line.split("\t"), strict=False)) for line in lines)
    return "".join(layout.format(**token) + "\n" if token["n"] else "\n" for token in tokens)


@pytest.mark.parametrize("layout", sorted(_TOKENS))
def test_more_layouts_of_parses(tmp_path, layout):
    assert corpus(tmp_path, saved(tmp_path, in_layout(layout))) == ARCS


@pytest.mark.parametrize(  # WaCky's order, and CoreNLP's without its tabs
    "layout", ["{form}\t{form}\t{tag}\t{n}\t{head}\t{label}", "{n} {form} _ {tag} O {head} {label}"]
)
def test_an_unknown_layout_of_tokens_is_not_taken_for_raw_text(tmp_path, layout):
    with pytest.raises(MugdistError, match=r"input:1: expected the 10 .* save a parse as CoNLL-U"):
        corpus(tmp_path, saved(tmp_path, in_layout(layout)))


def test_withheld_words(tmp_path):
    masked = CASES / "blank-forms/masked.conllu"
    with pytest.raises(MugdistError, match="its words are withheld"):
        corpus(tmp_path, masked)
    content = masked.read_text() + conllu([("red", "ADJ", 2, "amod"), ("dog", "NOUN", 0, "root")])
    text = summary(tmp_path, "--corpus", saved(tmp_path, content), "--min-count", 1)
    assert "2 sentences left out for having only _ as words" in text
    assert Dataset(tmp_path / "out").vocabulary.words == ["dog", "red"]


def test_conllu_ranges_empty_nodes_subtypes_and_symbols(tmp_path):
    blank = "\t_" * 8
    lines = conllu(
        [("It", "PRON", 2, "nsubj:pass"), ("won", "VERB", 0, "root"), ("$", "SYM", 2, "obj")]
    ).splitlines()
    content = "\n".join(
        ["# text = x", f"1-2\tItwon{blank}", *lines[:2], f"2.1\tx{blank}", lines[2]]
    )
    assert arcs(saved(tmp_path, content)) == [("won", "nsubj:pass", "It")]


@pytest.mark.parametrize("size", [1, 50, 130])
def test_blocks_keep_sentences_whole_and_lines_numbered(tmp_path, monkeypatch, size):
    monkeypatch.setattr(text, "_BLOCK_CHARACTERS", size)
    content = conllu(*[SENTENCE] * 9)
    assert len(arcs(saved(tmp_path, content))) == 9
    with pytest.raises(MugdistError, match="input:37: expected the 10"):
        arcs(saved(tmp_path, content + "oops\n"))


@pytest.mark.parametrize(
    "content",
    [
        "dog\tamod\tred\t2\ncat\tnsubj:pass\tcase\t2\ncat\tpunct\t!\t9\n",
        "      2 dog amod red\n      2 cat nsubj:pass case\n",
        "      2 dog\tamod\tred\n      2 cat\tnsubj:pass\tcase\n",
        "amod,dog,red,2.0\nnsubj:pass,cat,case,2e+00\n",
        "freq,dependent,head,deprel\n2,red,dog,amod\n0,a,b,det\n2,case,cat,nsubj:pass\n",
    ],
)
def test_dependency_triples_with_counts(tmp_path, content):
    expected = [("dog", "amod", "red", 2), ("cat", "nsubj:pass", "case", 2)]
    assert dependencies(saved(tmp_path, content)) == expected


def test_a_universal_dependencies_treebank(real_data):
    found = arcs(real_data / "other-forms/en_ewt-ud-dev.conllu")
    assert found[:2] == [("AP", "case", "From"), ("AP", "det", "the")]


def random_sentence(chance):
    """Return tokens of a form, a lemma, a tag, a head and a label."""
    size, forms = chance.randint(1, 7), ["Dogs", "dog", "é", "水", "a b", "_", "\xa0", "#"]
    forms = ["_"] if chance.random() < 0.1 else forms
    return [
        (
            chance.choice(forms),
            chance.choice(["dog", "_", "É"]),
            chance.choice(["NOUN", "NOUN", "PUNCT"]),
            head := chance.randint(0, size),
            "ROOT" if head == number else chance.choice(["amod", "det", "punct"]),
        )
        for number in range(1, size + 1)
    ]


def read_plainly(sentence, window):
    """Return a sentence's words, and its triples in their order."""
    words = [form if tag != "PUNCT" and form.strip() else None for form, _, tag, *_ in sentence]
    kept, triples = [*filter(None, words)], []
    if {*kept} == {"_"}:
        return [], []
    for word, (_, lemma, _, head, label) in zip(words, sentence, strict=True):
        if word and lemma.lower() not in ("_", word.lower()):
            triples.append((word, "lemma", lemma))
        if word and head and words[head - 1] and label not in ("punct", "ROOT"):
            triples.append((words[head - 1], label, word))
    for distance in range(1, window + 1):
        triples += [(a, "near", b) for a, b in zip(kept, kept[distance:], strict=False)]
    return kept, triples


@pytest.mark.parametrize(("seed", "processes"), [(0, 1), (1, 1), (2, 2), (3, 3)])
def test_any_number_of_processes_reads_what_a_plain_loop_does(
    tmp_path, monkeypatch, seed, processes
):
    monkeypatch.setattr(text, "_BLOCK_CHARACTERS", 900)
    chance, lines = random.Random(seed), []
    sentences = [random_sentence(chance) for _ in range(120)]
    for sentence in sentences:
        lines += chance.choice([[], ["# text = é\tb"], ["1-2\tab"]])
        for number, (form, lemma, tag, head, label) in enumerate(sentence, 1):
            tags = chance.choice([f"{tag}\t_", f"_\t{tag}"])
            end = chance.choice(["", "", "\t", "\t \t"])
            lines.append(f"{number}\t{form}\t{lemma}\t{tags}\t_\t{head}\t{label}\t_\t_{end}")
        lines += chance.choice([[""], ["", " "], ["\t" * 9]])
    settings = PrepareSettings(link_lemmas=True, window=seed, keep_case=True)
    source = identify(saved(tmp_path, "\n".join(lines), "a.conllu"), settings)
    pieces, counts = {}, Counter()
    for rank in range(processes):
        scanner = Scanner(tmp_path / f"scratch-{rank}", settings)
        scanner.scan_corpus([source], rank, processes, {})
        words, labels = [*scanner.spellings], [*scanner.relations]
        for piece, triples in scanner.replay():
            pieces[piece] = [(words[g], labels[r], words[d]) for g, r, d in triples]
        counts.update(scanner.tally.corpus_count)
    words, triples = zip(*(read_plainly(each, seed) for each in sentences), strict=True)
    assert [arc for piece in sorted(pieces) for arc in pieces[piece]] == [
        *itertools.chain(*triples)
    ]
    assert dict(counts) == dict(Counter(itertools.chain(*words)))


def test_a_stray_line_is_named_before_a_head_that_it_may_explain(tmp_path):
    stray_head, stray_line = conllu([("a", "X", 5, "dep")]), "oops\n"
    with pytest.raises(MugdistError, match="input:2: expected the 10"):  # the sentence may go on
        arcs(saved(tmp_path, stray_head[:-1] + stray_line))


@pytest.mark.parametrize("bad", ["dog", "dog amod", "dog amod_", "dog _red", "a dog amod_red"])
def test_contexts_count_each_arc_once_and_name_a_bad_line(tmp_path, bad):
    content = "# a note\n dog\tamod_dark_red \n\nred amodI_dog\ndog punct_!\nroot root_dog\n"
    [parsed] = read_contexts(saved(tmp_path, content), UNSTATED)
    assert (parsed.named(), parsed.punctuation_arcs) == ([("dog", "amod", "dark_red")], 1)
    with pytest.raises(MugdistError, match=f"input:7: expected a word and a context .* '{bad}'"):
        list(read_contexts(saved(tmp_path, content + bad), UNSTATED))


@pytest.mark.parametrize("separator", [",", ";", " ", "   ", " | ", '","'])
def test_conllu_without_its_tabs_is_not_taken_for_raw_text(tmp_path, separator):
    content = conllu(SENTENCE, SENTENCE).replace("\t", separator)
    content = re.sub(".+", r'"\g<0>"', content) if '"' in separator else content
    with pytest.raises(MugdistError, match="input:1: expected the 10 tab-separated fields"):
        corpus(tmp_path, saved(tmp_path, content))
