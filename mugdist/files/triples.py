"""What a knowledge graph's file says: its triples, their spelling, and the columns of a table."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Literal, NamedTuple, get_args

from mugdist.files.schema import IGNORED, Column, Order, Schema, as_number, is_number
from mugdist.files.text import normalise_word

if TYPE_CHECKING:
    import pyarrow as pa

Split = Literal["train", "valid", "test"]
SPLITS: tuple[Split, ...] = get_args(Split)
NAMES = ("head", "relation", "tail")
NamedTriple = tuple[str, str, str]

SENSE = re.compile(r"(?<=.)\.[nvasr]\.\d+$")
_TRUTH: dict[str | float, bool] = {
    **dict.fromkeys((1, "true", "t", "yes", "positive", "pos"), True),
    **dict.fromkeys((0, -1, "false", "f", "no", "negative", "neg"), False),
}


class GraphFile(NamedTuple):
    format: str  # for the summary, like "N-Triples"
    # Each has the texts `head`, `relation` and `tail`, as they are spelt in the file. It may also
    # have `head_type`, `tail_type`, `weight` and `is_true`.
    blocks: "Iterator[pa.Table]"
    left_out: Counter[str]  # the statements that are no triples, by their kind; filled by reading
    order: Sequence[str] = ()  # the columns, if it is a table
    has_header: bool = False


def spell(triple: Sequence[str], keep_senses: bool = False, keep_case: bool = False) -> NamedTriple:
    """By default, words are put in lower case, and WordNet senses such as `.n.01` are stripped."""
    head, tail = (normalise_word(name, keep_case) for name in triple[::2])
    if not keep_senses:
        head, tail = SENSE.sub("", head), SENSE.sub("", tail)
    return head, unicodedata.normalize("NFC", triple[1]), tail


def truth_of(text: str) -> bool | None:
    return _TRUTH.get(text.lower() if (number := as_number(text)) is None else number)


def _possible_orders(names: Order, columns: list[Sequence[str]]) -> list[Order]:
    """Tell what a table without a header may hold, if its first columns are `names`."""
    first, second, last = columns[0], columns[1], columns[-1]
    numbers, extras = [*map(as_number, last)], len(columns) - len(names)
    if extras == 0 and "relation" in names and None not in numbers:
        shares_words = not all(map(is_number, first)) and not {*first}.isdisjoint(second)
        if shares_words or any(number % 1 for number in numbers if number):
            return [["head", "tail", "weight"], names]
    if extras == 1 and None not in map(truth_of, last):
        return [[*names, "label"], [*names, "weight"]] if 0 in numbers else [[*names, "label"]]
    if extras == 1 and None not in numbers:
        return [[*names, "weight"], [*names, IGNORED]]
    return [] if extras else [names]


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
    Column("qualifier", is_optional=True, is_sparse=True),
    Column("head_type", "subjecttype subjectcategory sourcetype srctype xtype", is_optional=True),
    Column("tail_type", "objecttype objectcategory targettype dsttype ytype", is_optional=True),
)
TRIPLES = Schema(
    "triples",
    (_HEAD, _RELATION, _TAIL, *_OPTIONAL),
    orders=("head,relation,tail",),
    names_for_a_header=3,  # `head` and `tail` are words too
    guess=partial(_possible_orders, [*NAMES]),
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
    guess=partial(_possible_orders, ["head", "tail"]),
)
