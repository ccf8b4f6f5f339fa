"""Reading CoNLL-U and its relatives as dependency triples, governor first: `dog amod brown`.

A block of sentences is read by column. Python sees only the distinct values of each.
"""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mugdist.config.dialect import UNSTATED, Dialect
from mugdist.errors import MugdistError, bad_line, quoted
from mugdist.files.text import read_whole_lines

MAX_SENTENCE_LINES = 100_000
LEMMA = "lemma"  # the relation of `dogs lemma dog`, which is not in the paper
NEAR = "near"  # the relation of a word to one that follows it closely; not in the paper either

# The tags of Universal Dependencies, and then those of the Penn Treebank.
_NOT_WORDS = frozenset("PUNCT SYM SPACE . , : `` '' ( ) -LRB- -RRB- HYPH NFP $ #".split())  # noqa: SIM905
_TOKENS_FOR_A_LAYOUT = 5  # a sentence may begin with punctuation, which CoreNLP gives no head
_NUMBER = re.compile("[1-9][0-9]{0,8}")
_RANGE_OR_EMPTY_NODE = re.compile(r"\d+[-.]\d+")
_DATA_LINE = re.compile(r"^(?!#).*\S", re.MULTILINE)

Ints = NDArray[np.integer]
Flags = NDArray[np.bool_]


class TokenLayout(NamedTuple):
    """How many fields a token has, and the place of each that is used."""

    name: str
    width: int
    head: int
    relation: int
    tag: int = 3
    form: int = 1
    lemma: int = 2
    is_numbered: bool = True  # whether the first field is the token's number in its sentence
    is_open_ended: bool = False  # whether further fields may follow


CONLLU = TokenLayout("CoNLL-U or CoNLL-X", 10, head=6, relation=7)
_OTHERS = (
    TokenLayout("CoNLL-X in 8 columns", 8, head=6, relation=7),
    TokenLayout("CoreNLP's 7 columns", 7, head=5, relation=6),
    TokenLayout("CoNLL in 6 columns", 6, head=4, relation=5),
    TokenLayout("CoNLL-2009", 14, head=8, relation=10, tag=4, is_open_ended=True),
    TokenLayout("CoNLL-2009's predictions", 14, head=9, relation=11, tag=5, is_open_ended=True),
    TokenLayout("Malt-TAB", 4, head=2, relation=3, tag=1, form=0, lemma=0, is_numbered=False),
)


class Sentences(NamedTuple):
    first_line: int
    text: str  # whole lines, each with its line feed


class Coded(NamedTuple):
    """A column of n texts, as places in a list of values."""

    values: list[str]
    codes: Ints  # [n]

    @classmethod
    def of(cls, column: Any) -> "Coded":
        """Encode an Arrow array of strings."""
        coded = column.dictionary_encode()
        return cls(coded.dictionary.to_pylist(), coded.indices.to_numpy())

    def map(self, function: Callable[[str], object], dtype: type = bool) -> NDArray[Any]:
        """Return the function's result for each text, [n], by calling it once for each value."""
        results: NDArray[Any] = np.fromiter(map(function, self.values), dtype, len(self.values))
        return results.take(self.codes)


class Parsed(NamedTuple):
    """The counts and triples of a block of a corpus. Words are spelt as in the file."""

    words: list[str]  # some may repeat, or be unused
    labels: list[str]  # likewise
    triples: Ints  # [n, 3]: places in `words`, `labels` and `words`
    punctuation_arcs: int
    forms: Ints = np.empty(0, int)  # the place in `words` of each token that is a word
    counts: Ints | None = None  # [n]: how often each triple was seen, in a file without sentences
    sentences: int = 0
    tokens: int = 0
    masked_sentences: int = 0  # those whose every word is withheld, and written _

    def named(self, most: int | None = None) -> list[tuple[str, str, str]]:
        words, labels = self.words, self.labels
        return [(words[g], labels[r], words[d]) for g, r, d in self.triples[:most].tolist()]


def sentence_blocks(path: Path, dialect: Dialect = UNSTATED) -> Iterator[Sentences]:
    """Yield the file in blocks of whole sentences, which can be parsed independently."""
    pending, is_empty = "", True
    for line, lines in read_whole_lines(path, dialect):
        is_empty = is_empty and not _DATA_LINE.search(lines)
        first_line, text = line - pending.count("\n"), f"{pending}{lines}\n"
        end = len(text)
        while end and text[(start := text.rfind("\n", 0, end - 1) + 1) : end].strip():
            end = start
        if end:
            yield Sentences(first_line, text[:end])
        if (pending := text[end:]).count("\n") > MAX_SENTENCE_LINES:
            cause = f"no blank line ends this sentence within {MAX_SENTENCE_LINES:,} lines"
            raise bad_line(path, first_line + text.count("\n", 0, end), cause)
        # A sentence that outlasts a block may be a sign that the file is not CoNLL-U at all.
        if not end and first_line < line:
            _Tokens(path, Sentences(first_line, text))
    if is_empty:
        raise MugdistError(f"{path}: the file is empty")
    if pending:
        yield Sentences(first_line + text.count("\n", 0, end), pending)


def parse_block(path: Path, block: Sentences, link_lemmas: bool = False, window: int = 0) -> Parsed:
    tokens = _Tokens(path, block)
    forms, heads, sentence, is_word = tokens.forms, tokens.heads, tokens.sentence, tokens.is_word
    sizes, places = np.bincount(sentence), np.arange(len(sentence))
    words = np.bincount(sentence, is_word)
    is_masked = (words > 0) & (np.bincount(sentence, is_word & forms.map("_".__eq__)) == words)
    is_read = ~is_masked[sentence]
    governors, labels = (sizes.cumsum() - sizes)[sentence] + heads - 1, tokens.labels
    # spaCy marks a root as its own head.
    is_root = (heads == 0) | ((governors == places) & labels.map(lambda x: x.lower() == "root"))
    has_arc, is_beyond = is_read & ~is_root, heads > sizes[sentence]
    for at in np.flatnonzero(has_arc & (is_beyond | (governors == places)))[:1]:
        beyond = f"but the sentence ends at {sizes[sentence[at]]}"
        cause = f"HEAD is {heads[at]}, {beyond if is_beyond[at] else 'the token itself'}"
        raise bad_line(path, block.first_line + tokens.lines[at], cause)

    # A part has the token at which each of its triples is listed, and then their three columns.
    arcs = np.flatnonzero(has_arc & is_word & labels.map("punct".__ne__))
    arcs, kept = arcs[is_word[governors[arcs]]], np.flatnonzero(is_read & is_word)
    parts = [(arcs, forms.codes[governors[arcs]], labels.codes[arcs], forms.codes[arcs])]
    spellings, lemma_label, near_label = forms.values, len(labels.values), len(labels.values) + 1
    if link_lemmas:
        lemmas = tokens.column(tokens.layout.lemma)
        linked = kept[_is_inflected(forms, lemmas)[kept]]
        label, targets = np.full_like(linked, lemma_label), len(spellings) + lemmas.codes[linked]
        parts.insert(0, (linked, forms.codes[linked], label, targets))
        spellings = spellings + lemmas.values
    if window:
        first, second = (kept[each] for each in near_pairs(sentence[kept], window))
        last, label = sizes.cumsum()[sentence[first]] - 1, np.full_like(first, near_label)
        parts.append((last, forms.codes[first], label, forms.codes[second]))
    order, *columns = map(np.concatenate, zip(*parts, strict=True))
    triples = np.stack(columns, axis=1)
    return Parsed(
        words=spellings,
        labels=[*labels.values, LEMMA, NEAR],
        triples=triples[order.argsort(kind="stable")] if len(parts) > 1 else triples,
        punctuation_arcs=int(has_arc.sum()) - len(arcs),
        forms=forms.codes[kept],
        sentences=int(np.count_nonzero(sizes[~is_masked])),
        tokens=int(is_read.sum()),
        masked_sentences=int(is_masked.sum()),
    )


def near_pairs(sentences: Ints, window: int) -> tuple[Ints, Ints]:
    """Return the places of each two words of one sentence that are at most `window` apart.

    `sentences` is the number of each word's sentence, [n_words].
    """
    distances = range(1, window + 1)
    firsts = [np.flatnonzero(sentences[:-each] == sentences[each:]) for each in distances]
    return np.concatenate(firsts), np.concatenate([*map(np.add, firsts, distances)])


def _is_inflected(forms: Coded, lemmas: Coded) -> Flags:
    """Tell for each token whether it has a lemma that differs by more than case."""
    numbers = {"": 0, "_": 0}
    of_forms = forms.map(lambda form: numbers.setdefault(form.lower(), len(numbers)), int)
    of_lemmas = lemmas.map(lambda lemma: numbers.get(lemma.strip().lower(), -1), int)
    differs: Flags = (of_lemmas != 0) & (of_lemmas != of_forms)
    return differs


class _Tokens:
    """The checked tokens of a block. Its public arrays are [n_tokens]."""

    def __init__(self, path: Path, block: Sentences) -> None:
        from mugdist.files.tabs import split_fields  # it imports Numba

        self.layout = layout = find_layout(m[0] for m in re.finditer(".+", block.text))
        self._data = data = np.frombuffer(block.text.encode(), np.uint8)
        self._starts, bounds, filled = split_fields(data)
        # These are by line. From `ids` on, arrays are by used line: no blank line or comment.
        firsts, widths, is_blank = bounds[:-1], np.diff(bounds), filled == 0
        is_wide = widths > layout.width
        widths[is_wide] = layout.width if layout.is_open_ended else filled[is_wide]
        is_token = (widths == layout.width) & ~is_blank
        is_comment = (data[self._starts[firsts]] == ord("#")) & (layout.is_numbered | ~is_token)
        used = np.flatnonzero(~(is_blank | is_comment))
        ids = self._fields(firsts[used])
        numbers = ids.map(lambda text: int(text) if _NUMBER.fullmatch(text) else 0, int)
        is_token = is_token[used] & ((numbers > 0) | (not layout.is_numbered))

        # Each blank line begins a sentence, so some sentences have no tokens.
        self.lines, sentences = used[is_token], is_blank.cumsum()
        self._firsts, self.sentence = firsts[self.lines], sentences[self.lines]
        sizes = np.bincount(self.sentence, minlength=len(firsts) + 1)
        before = is_token.cumsum() - is_token  # the tokens above each used line
        expected = 1 + before - (sizes.cumsum() - sizes)[sentences[used]]
        is_stray = ~is_token & ~ids.map(lambda text: bool(_RANGE_OR_EMPTY_NODE.fullmatch(text)))
        is_stray |= is_token & layout.is_numbered & (numbers != expected)
        for at in np.flatnonzero(is_stray)[:1]:
            first, width = ids.values[ids.codes[at]], widths[used[at]]
            cause = f"expected token ID {expected[at]}, found {quoted(first)}"
            cause += "; is a blank line missing before it?" * (first == "1")
            if width != layout.width:
                cause = f"expected the {layout.width} tab-separated fields of {layout.name}, found "
                cause += f"{width}; save a parse as CoNLL-U, or for text give --corpus-format text"
            raise bad_line(path, block.first_line + used[at], cause)

        self.forms, heads = self.column(layout.form), self.column(layout.head)
        labels = self.column(layout.relation)
        self.labels = labels._replace(values=[label.strip() for label in labels.values])
        self.is_word = self.forms.map(str.strip) & ~self._has_tag_of_no_word()
        self.heads = heads.map(lambda x: int(x) if x.isdecimal() and len(x) < 10 else -1, int)
        has_no_arc = (self.heads < 0) | self.labels.map(("", "_").__contains__)
        # CoreNLP gives punctuation no head.
        needs_none = heads.map("_".__eq__) & ~self.is_word & (layout is not CONLLU)
        self.heads[needs_none] = 0
        for at in np.flatnonzero(has_no_arc & ~needs_none)[:1]:
            head = heads.values[heads.codes[at]]
            cause = f"HEAD must be a token's number, found {quoted(head)}"
            if head == "_" or self.heads[at] >= 0:
                cause = "HEAD or DEPREL is missing; the corpus must be dependency-parsed"
            raise bad_line(path, block.first_line + self.lines[at], cause)

    def column(self, place: int) -> Coded:
        return self._fields(self._firsts + place)

    def _has_tag_of_no_word(self) -> Flags:
        tags = self.column(self.layout.tag)
        found, untagged = tags.map(_NOT_WORDS.__contains__), np.flatnonzero(tags.map("_".__eq__))
        fine_tags = self._fields(self._firsts[untagged] + self.layout.tag + 1)
        found[untagged] = fine_tags.map(_NOT_WORDS.__contains__)
        return found

    def _fields(self, numbers: Ints) -> Coded:
        """Return the fields with these numbers, which count through the whole block."""
        from mugdist.files.tabs import number_fields

        texts, codes = number_fields(self._data, self._starts, numbers)
        return Coded(texts.tobytes().decode().split("\t")[:-1], codes)


def find_layout(lines: Iterable[str]) -> TokenLayout:
    """Return the layout of the first token that has a head, or else CoNLL-U's."""
    tokens = (line for line in lines if line.strip() and (line[0] != "#" or line[1:2] == "\t"))
    for number, token in enumerate(itertools.islice(tokens, _TOKENS_FOR_A_LAYOUT), 1):
        fields = token.rstrip().split("\t")
        if found := [layout for layout in _OTHERS if _fits(layout, fields, number)]:
            return found[0]
    return CONLLU


def _fits(layout: TokenLayout, fields: list[str], number: int) -> bool:
    if len(fields) < layout.width or (len(fields) > layout.width and not layout.is_open_ended):
        return False
    has_arc = fields[layout.head].isdecimal() and fields[layout.relation][:1].isalpha()
    return has_arc and (fields[0] == str(number) if layout.is_numbered else number == 1)
