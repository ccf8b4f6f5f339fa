"""The columns of a graph's table, and what they may be when no header names them."""

from collections.abc import Sequence

from mugdist.files.schema import (
    IGNORED,
    NO_HEADER,
    Column,
    Guess,
    Schema,
    as_number,
    is_index,
    is_number,
)

_TRUTH: dict[str | float, bool] = {
    **dict.fromkeys((1, "true", "t", "yes", "positive", "pos"), True),
    **dict.fromkeys((0, -1, "false", "f", "no", "negative", "neg"), False),
}

_Values = Sequence[str]  # of one column


def truth_of(text: str) -> bool | None:
    return _TRUTH.get(text.lower() if (number := as_number(text)) is None else number)


def _guess_triples(columns: list[_Values], is_numbered: bool) -> Guess:
    """Tell what the columns of a graph without a header may be."""
    plain = ["head", "relation", "tail"]
    if len(columns) == len(plain):
        if _is_list_of_edges(*columns):
            return Guess([["head", "tail", "weight"], plain], "the last looks like weights")
        return Guess([plain])
    if len(columns) > len(plain) + 1:
        return Guess([_padded(plain, len(columns), is_numbered)], NO_HEADER)
    first, second, third, last = columns
    may_be_numbered = (is_numbered or is_index(first)) and not _are_numbers(third)
    guess, numbered = _with_last_column(plain, last), [IGNORED, *plain]
    if not may_be_numbered:
        return guess
    # Numbers in the second column cannot be relations.
    if _are_numbers(second) or (is_numbered and not _has_fractions(last)):
        return Guess([numbered])
    doubt = "the first may hold row numbers" if guess.doubt in ("", NO_HEADER) else guess.doubt
    return Guess([guess.orders[0], numbered], doubt)


def _guess_edges(columns: list[_Values], is_numbered: bool) -> Guess:
    """Tell the same for a file that has no column of relations."""
    plain = ["head", "tail"]
    if len(columns) == len(plain):
        return Guess([plain])
    if len(columns) == len(plain) + 1:
        guess = _with_last_column(plain, columns[-1])
        if is_numbered:
            return Guess([[IGNORED, *plain], guess.orders[0]], "the first may hold row numbers")
        if guess.doubt == NO_HEADER:
            return guess._replace(doubt="one may hold relations, which then need no --relation")
        return guess
    return Guess([_padded(plain, len(columns), is_numbered)], NO_HEADER)


def _padded(names: list[str], width: int, is_numbered: bool) -> list[str]:
    return ([IGNORED] * is_numbered + names + [IGNORED] * width)[:width]


def _with_last_column(before: list[str], last: _Values) -> Guess:
    label, weight, ignored = ([*before, name] for name in ("label", "weight", IGNORED))
    if None not in map(truth_of, last):
        if 0 in map(as_number, last):
            return Guess([label, weight], "the last may hold labels or weights")
        return Guess([label])
    if _are_numbers(last):
        return Guess([weight, ignored], "the last looks like weights")
    return Guess([ignored], NO_HEADER)


def _is_list_of_edges(first: _Values, second: _Values, last: _Values) -> bool:
    """Tell whether three columns may be two words and a weight."""
    shares_words = not _are_numbers(first) and not {*first}.isdisjoint(second)
    return _has_fractions(last) or (_are_numbers(last) and shares_words)


def _are_numbers(values: _Values) -> bool:
    return all(map(is_number, values))


def _has_fractions(values: _Values) -> bool:
    return _are_numbers(values) and any((as_number(text) or 0) % 1 for text in values)


_HEAD = Column(
    "head",
    "subject subj source src from h s lhs entity1 word1 node1 id1 headentity headid sourceid xname "
    "startid",
)
_RELATION = Column(
    "relation",
    "pred label rel r p type relationid",
    lambda name: not is_number(name),
    synonym="predicate",  # KGX has both
)
_TAIL = Column(
    "tail",
    "object obj target dst to t o rhs entity2 word2 node2 id2 tailentity tailid targetid yname "
    "endid",
)
_OPTIONAL = (
    Column("weight", "weights edgeweight", is_optional=True),
    Column(
        "label",
        "truth istrue",
        lambda text: truth_of(text) is not None,
        is_optional=True,
        is_tentative=True,
    ),
    Column("negated", "isnegated negation", is_optional=True, is_sparse=True),
    Column("qualifier", is_optional=True),
    Column("head_type", "subjecttype subjectcategory sourcetype srctype xtype", is_optional=True),
    Column("tail_type", "objecttype objectcategory targettype dsttype ytype", is_optional=True),
)
TRIPLES = Schema(
    "triples",
    (_HEAD, _RELATION, _TAIL, *_OPTIONAL),
    orders=("head,relation,tail",),
    names_for_a_header=3,  # `head` and `tail` are words too
    guess=_guess_triples,
)
# A list of edges has one relation, which the user names.
EDGES = Schema(
    "edges",
    (
        _HEAD._replace(aliases=f"{_HEAD.aliases} child hyponym"),
        _TAIL._replace(aliases=f"{_TAIL.aliases} parent hypernym"),
        *_OPTIONAL,
    ),
    orders=("head,tail",),
    names_for_a_header=2,
    guess=_guess_edges,
)
