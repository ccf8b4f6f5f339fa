"""The columns of a parse with one token per line: CoNLL-U, and the layouts before and beside it."""

from collections.abc import Iterable
from typing import NamedTuple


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


def layout_of(first_tokens: Iterable[str]) -> TokenLayout:
    """Return the layout of the first of these tokens that has a head, or else CoNLL-U's."""
    for number, token in enumerate(first_tokens, 1):
        fields = token.rstrip().split("\t")
        if found := [layout for layout in _OTHERS if _fits(layout, fields, number)]:
            return found[0]
    return CONLLU


def _fits(layout: TokenLayout, fields: list[str], number: int) -> bool:
    if len(fields) < layout.width or (len(fields) > layout.width and not layout.is_open_ended):
        return False
    has_arc = fields[layout.head].isdecimal() and fields[layout.relation][:1].isalpha()
    return has_arc and (fields[0] == str(number) if layout.is_numbered else number == 1)
