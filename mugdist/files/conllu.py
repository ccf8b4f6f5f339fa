"""Reading CoNLL-U and its relatives as dependency triples, governor first: `dog amod brown`."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from mugdist.config.dialect import UNSTATED, Dialect
from mugdist.errors import MugdistError, bad_line, quoted
from mugdist.files.text import Block, read_blocks
from mugdist.files.token_layouts import CONLLU, TokenLayout, layout_of

MAX_SENTENCE_LINES = 100_000
LEMMA = "lemma"  # the relation of `dogs lemma dog`, which is not in the paper
NEAR = "near"  # the relation of a word to one that follows it closely; not in the paper either

# The tags of Universal Dependencies, and then those of the Penn Treebank.
_NOT_WORDS = frozenset("PUNCT SYM SPACE . , : `` '' ( ) -LRB- -RRB- HYPH NFP $ #".split())  # noqa: SIM905
_TOKENS_FOR_A_LAYOUT = 5  # a sentence may begin with punctuation, which CoreNLP gives no head
_RANGE_OR_EMPTY_NODE = re.compile(r"\d+[-.]\d+")

_Token = tuple[int, str | None, int, str, str]  # line, form (None if no word), head, label, lemma


@dataclass
class Parsed:
    """The counts and triples of a block of sentences. Word forms are spelt as in the file."""

    sentences: int = 0
    tokens: int = 0
    punctuation_arcs: int = 0
    masked_sentences: int = 0  # those whose every word is withheld, and written _
    forms: list[str] = field(default_factory=list)  # one for each token that is a word
    governors: list[str] = field(default_factory=list)
    relations: list[str] = field(default_factory=list)
    dependents: list[str] = field(default_factory=list)
    links_lemmas: bool = False  # whether to add a triple from each form to its lemma
    window: int = 0  # how many of the words after each word are `NEAR` it

    def add(self, governor: str, relation: str, dependent: str) -> None:
        self.governors.append(governor)
        self.relations.append(relation)
        self.dependents.append(dependent)

    def add_neighbours(self, sentence: list[str]) -> None:
        for distance in range(1, min(self.window + 1, len(sentence))):
            self.governors += sentence[:-distance]
            self.relations += [NEAR] * (len(sentence) - distance)
            self.dependents += sentence[distance:]


def sentence_blocks(path: Path, dialect: Dialect = UNSTATED) -> Iterator[Block]:
    """Yield the file in blocks of whole sentences, which can be parsed independently."""
    first_line = 1
    pending: list[str] = []
    is_empty = True
    for block in read_blocks(path, dialect):
        first_line = first_line if pending else block.first_line
        is_empty = is_empty and all(line[:1] == "#" or not line.strip() for line in block.lines)
        pending += block.lines
        end = next((i for i in range(len(pending), 0, -1) if not pending[i - 1].strip()), 0)
        if end:
            yield Block(first_line, pending[:end])
            first_line, pending = first_line + end, pending[end:]
        if len(pending) > MAX_SENTENCE_LINES:
            cause = f"no blank line ends this sentence within {MAX_SENTENCE_LINES:,} lines"
            raise bad_line(path, first_line, cause)
        if len(pending) > len(block.lines):
            # This raises an error early if the file is not CoNLL-U at all.
            _parse_lines(path, Block(first_line, pending), Parsed())
    if is_empty:
        raise MugdistError(f"{path}: the file is empty")
    if pending:
        yield Block(first_line, pending)


def parse_block(path: Path, block: Block, link_lemmas: bool = False, window: int = 0) -> Parsed:
    parsed = Parsed(links_lemmas=link_lemmas, window=window)
    if last_sentence := _parse_lines(path, block, parsed):
        _add_sentence(path, last_sentence, parsed)
    return parsed


def find_layout(lines: list[str]) -> TokenLayout:
    """Return the layout of the lines' first tokens."""
    tokens = (line for line in lines if line.strip() and (line[0] != "#" or line[1:2] == "\t"))
    return layout_of(itertools.islice(tokens, _TOKENS_FOR_A_LAYOUT))


def _parse_lines(path: Path, block: Block, parsed: Parsed) -> list[_Token]:
    """Add each sentence that a blank line ends to `parsed`; return the tokens after the last."""
    sentence: list[_Token] = []
    layout = find_layout(block.lines)
    _, width, at_head, at_relation, at_tag, at_form, at_lemma, is_numbered, _ = layout
    for line, text in enumerate(block.lines, block.first_line):
        fields = text.split("\t")
        if len(fields) > width:
            fields = fields[:width] if layout.is_open_ended else text.rstrip().split("\t")
        is_next = fields[0] == str(len(sentence) + 1) if is_numbered else text.strip()
        if len(fields) == width and is_next:
            form, head, relation = fields[at_form], fields[at_head], fields[at_relation].strip()
            tag = fields[at_tag] if fields[at_tag] != "_" else fields[at_tag + 1]
            word = form if tag not in _NOT_WORDS and form.strip() else None
            if head == "_" and word is None and layout is not CONLLU:
                head = "0"
            elif not (head.isdecimal() and len(head) < 10 and relation not in ("", "_")):
                raise bad_line(path, line, _explain_arc(head, relation))
            sentence.append((line, word, int(head), relation, fields[at_lemma]))
        elif not text.strip():
            if sentence:
                _add_sentence(path, sentence, parsed)
                sentence = []
        elif not (text.startswith("#") or _RANGE_OR_EMPTY_NODE.fullmatch(fields[0])):
            raise bad_line(path, line, _explain_token(layout, fields, len(sentence) + 1))
    return sentence


def _add_sentence(path: Path, sentence: list[_Token], parsed: Parsed) -> None:
    if sentence[0][1] in ("_", None) and {token[1] for token in sentence} - {None} == {"_"}:
        parsed.masked_sentences += 1
        return
    parsed.sentences += 1
    parsed.tokens += len(sentence)
    for line, form, head, relation, lemma in sentence:
        if form is not None:
            parsed.forms.append(form)
            if parsed.links_lemmas and lemma.strip().lower() not in ("", "_", form.lower()):
                parsed.add(form, LEMMA, lemma)
        if head == 0:
            continue
        if head > len(sentence):
            raise bad_line(path, line, f"HEAD is {head}, but the sentence ends at {len(sentence)}")
        governor_line, governor, _, _, _ = sentence[head - 1]
        if governor_line == line:
            if relation.lower() == "root":  # spaCy's own way to mark a root
                continue
            raise bad_line(path, line, f"HEAD is {head}, the token itself")
        if form is None or governor is None or relation == "punct":
            parsed.punctuation_arcs += 1
        else:
            parsed.add(governor, relation, form)
    if parsed.window:
        parsed.add_neighbours([form for _, form, *_ in sentence if form is not None])


def _explain_arc(head: str, relation: str) -> str:
    if head == "_" or relation in ("", "_"):
        return "HEAD or DEPREL is missing; the corpus must be dependency-parsed"
    return f"HEAD must be a token's number, found {quoted(head)}"


def _explain_token(layout: TokenLayout, fields: list[str], expected: int) -> str:
    if len(fields) != layout.width:
        hint = "; if this is raw text, give --corpus-format text" if len(fields) == 1 else ""
        name = "CoNLL-U" if layout is CONLLU else layout.name
        return (
            f"expected the {layout.width} tab-separated fields of {name}, found {len(fields)}{hint}"
        )
    hint = "; is a blank line missing before it?" if fields[0] == "1" else ""
    return f"expected token ID {expected}, found {quoted(fields[0])}{hint}"
