"""Reading dependency triples that are already extracted, governor first: `dog amod brown 12`."""

import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from mugdist.config.dialect import Dialect
from mugdist.errors import bad_line, quoted
from mugdist.files.columns import read_table
from mugdist.files.conllu import Parsed
from mugdist.files.schema import Column, Schema, as_number

MAX_COUNT = 10**9

Counted = tuple[Parsed, list[int]]  # arcs, and how often each was seen

_ROWS_PER_BLOCK = 2**15
# The dependency labels of Universal Dependencies, spaCy's English models and Stanford's parser.
_LABELS = frozenset(
    """acl acomp advcl advmod agent amod appos attr aux auxpass case cc ccomp clf compound conj cop
    csubj csubjpass dative dep det discourse dislocated dobj expl fixed flat goeswith intj iobj list
    mark meta mwe neg nmod nn npadvmod nsubj nsubjpass num nummod obj obl oprd orphan parataxis
    partmod pcomp pobj poss preconj predet prep prt punct quantmod rcmod relcl reparandum root tmod
    vocative xcomp""".split()  # noqa: SIM905
)
_THOUSANDS = re.compile(r"[.,]000$")
_FROM_UNIQ = re.compile(r"(\d+) (.+)")  # `uniq -c` puts a space after the count, even before tabs


def is_label(name: str) -> bool:
    return re.split("[:_]", name.lower())[0] in _LABELS


def _is_count(text: str) -> bool:
    """Tell whether `text` is a whole number that is not negative.

    R's 1e+05 and pandas's 2.0 are accepted. 1.000 and 1,000 are not, since they may mean one or a
    thousand.
    """
    number = as_number(text)
    return number is not None and number >= 0 and number % 1 == 0 and not _THOUSANDS.search(text)


_ORDERS = (
    "governor,relation,dependent",
    "governor,dependent,relation",
    "relation,governor,dependent",
)
DEPENDENCIES = Schema(
    "triples",
    (
        Column("governor", "gov head headword parent word1"),
        Column("relation", "rel deprel label dependency type", is_label),
        Column("dependent", "tail child modifier word2"),
        Column("count", "counts n freq frequency weight", _is_count, is_optional=True),
    ),
    orders=tuple(form.format(o) for form in ("{}", "{},count", "count,{}") for o in _ORDERS),
    names_for_a_header=3,
)


def read_dependencies(path: Path, dialect: Dialect) -> Iterator[Counted]:
    """Yield blocks of triples, each with the number of times that each triple was seen.

    Only the arcs of a `Parsed` are filled in, since the file has no sentences or tokens.
    """
    rows = read_table(path, DEPENDENCIES, dialect)
    has_counts: bool | None = None
    while block := list(itertools.islice(rows, _ROWS_PER_BLOCK)):
        if has_counts is None:
            has_counts = any(fields[3] for _, fields in block)
            from_uniq = not has_counts and all(_FROM_UNIQ.match(fields[0]) for _, fields in block)
        arcs = []
        for line, fields in block:
            governor, relation, dependent, text = fields
            if re.search("[\t\n]", "".join(fields)):
                raise bad_line(path, line, "a word or relation may not hold a tab or a line break")
            if from_uniq:
                text, _, governor = governor.partition(" ")
            count = _count(path, line, text) if text or has_counts else 1
            arcs.append((governor, relation, dependent, count))
        yield counted_arcs(arcs)


def counted_arcs(arcs: Iterable[tuple[str, str, str, int]]) -> Counted:
    parsed, counts = Parsed(), []
    for governor, relation, dependent, count in arcs:
        if relation == "punct":
            parsed.punctuation_arcs += count
        elif count and relation.lower() != "root":  # a root has no governor
            parsed.add(governor, relation, dependent)
            counts.append(count)
    return parsed, counts


def _count(path: Path, line: int, text: str) -> int:
    count = as_number(text) if _is_count(text) else None
    if count is None or count > MAX_COUNT:
        cause = f"the count must be a whole number up to {MAX_COUNT}, without separators"
        raise bad_line(path, line, f"{cause}, found {quoted(text)}")
    return int(count)
