"""Reading arcs that are already extracted, governor first.

They are a table of triples, `dog amod brown 12`, or word2vecf's contexts, `dog amod_brown`.
"""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mugdist.config.dialect import Dialect
from mugdist.config.preparing import CorpusFormat
from mugdist.errors import MugdistError, quoted
from mugdist.files.cells import Cells, data_lines, is_filled, split_line
from mugdist.files.columns import OpenTable
from mugdist.files.conllu import Coded, Ints, Parsed
from mugdist.files.schema import Column, Schema, as_number
from mugdist.files.tables import find_separator
from mugdist.files.text import read_whole_lines

MAX_COUNT = 10**9

# The dependency labels of Universal Dependencies, spaCy's English models and Stanford's parser.
_LABELS = frozenset(
    """acl acomp advcl advmod agent amod appos attr aux auxpass case cc ccomp clf compound conj cop
    csubj csubjpass dative dep det discourse dislocated dobj expl fixed flat goeswith intj iobj list
    mark meta mwe neg nmod nn npadvmod nsubj nsubjpass num nummod obj obl oprd orphan parataxis
    partmod pcomp pobj poss preconj predet prep prt punct quantmod rcmod relcl reparandum root tmod
    vocative xcomp""".split()  # noqa: SIM905
)
_THOUSANDS = re.compile(r"[.,]000$")
_FROM_UNIQ = re.compile(r"\d+ .")  # `uniq -c` puts a space after the count, even before tabs
_CONTEXT = r"^\S+\s+([^\s_]+)_\S+$"
_MOST_FIELDS_BETWEEN_SPACES = 6  # a line with more words is taken to be a sentence


def _is_label(name: str) -> bool:
    return re.split("[:_]", name.lower())[0] in _LABELS


def _is_inverse(label: str) -> bool:
    """word2vecf writes each arc again from its dependent's side, with an I after the label."""
    return label[1:].endswith("I")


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
        Column("relation", "rel deprel label dependency type", _is_label),
        Column("dependent", "tail child modifier word2"),
        Column("count", "counts n freq frequency weight", _is_count, is_optional=True),
    ),
    orders=tuple(form.format(o) for form in ("{}", "{},count", "count,{}") for o in _ORDERS),
    names_for_a_header=3,
)


def extracted_format(path: Path, sample: list[str]) -> CorpusFormat | None:
    """Return the format of these first lines if they are arcs. Refuse any other table."""
    labels = [match[1] for line in sample if (match := re.match(_CONTEXT, line.strip()))]
    if 2 * sum(_is_inverse(label) or _is_label(label) for label in labels) >= len(sample):
        return "contexts"
    separator = find_separator(sample, DEPENDENCIES.expectation)
    rows = [row for line in sample if sum(map(bool, row := split_line(line, separator))) >= 3]
    rows = [row for row in rows if separator != " " or len(row) <= _MOST_FIELDS_BETWEEN_SPACES]
    places = Counter(at for row in rows for at, field in enumerate(row) if _is_label(field))
    has_header = 2 * len(rows) >= len(sample) and any(map(DEPENDENCIES.is_header, rows))
    if has_header or 2 * max(places.values(), default=0) >= len(sample):
        return "triples"
    unlike_prose = (row for row in rows if not row[-1].endswith((".", "!", "?")))
    widths = Counter(len(row) for row in unlike_prose if "".join(row).count(" ") <= 1)
    if max(widths.values(), default=0) > max(2, 0.9 * len(sample)):
        raise MugdistError(
            f"{path}: looks like a table, but no column holds known dependency labels; give "
            "--corpus-format triples, or --corpus-format text"
        )
    return None


def read_dependencies(path: Path, dialect: Dialect) -> Iterator[Parsed]:
    table = OpenTable(path, DEPENDENCIES, dialect)
    has_counts = "count" in table.order and any(table.values(table.order.index("count")))
    governors = table.values(table.order.index("governor"))
    from_uniq = not has_counts and all(map(_FROM_UNIQ.match, governors))
    parse_count = _count if has_counts or from_uniq else lambda text: _count(text or "1")
    for block in table.blocks():
        columns = block.columns
        block.require_one_line(DEPENDENCIES.required)
        if from_uniq:
            parts = pc.extract_regex(columns["governor"], "^(?P<count>[^ ]*) ?(?P<word>.*)")
            columns["count"], columns["governor"] = parts.flatten()
        ones = np.ones(len(block.lines), int)
        counts = block.parse("count", parse_count) if "count" in columns else ones
        labels = Coded.of(columns["relation"])
        yield _counted_arcs(columns["governor"], labels, columns["dependent"], counts)


def read_contexts(path: Path, dialect: Dialect) -> Iterator[Parsed]:
    for block in data_lines(path, read_whole_lines(path, dialect)):
        words, contexts = _halves(block, pc.utf8_split_whitespace(block.columns["line"]))
        names, others = _halves(block, pc.split_pattern(contexts, "_", max_splits=1))
        labels = Coded.of(names)
        yield _counted_arcs(words, labels, others, (~labels.map(_is_inverse)).astype(int))


def _halves(block: Cells, lists: pa.Array) -> list[pa.Array]:
    cause, starts = "expected a word and a context like amod_brown", np.asarray(lists.offsets)
    block.refuse(np.diff(starts) != 2, cause, "line")
    halves = [lists.values.take(starts[:-1] + at) for at in (0, 1)]
    block.refuse(~(is_filled(halves[0]) & is_filled(halves[1])), cause, "line")
    return halves


def _counted_arcs(governors: pa.Array, labels: Coded, dependents: pa.Array, counts: Ints) -> Parsed:
    is_punctuation = labels.map("punct".__eq__)
    is_root = labels.map(lambda label: label.lower() == "root")  # it has no governor
    kept = np.flatnonzero((counts > 0) & ~is_punctuation & ~is_root)
    words = Coded.of(pa.concat_arrays([governors.take(kept), dependents.take(kept)]))
    triples = np.stack([words.codes[: len(kept)], labels.codes[kept], words.codes[len(kept) :]], 1)
    punctuation_arcs = int(counts[is_punctuation].sum())
    return Parsed(words.values, labels.values, triples, punctuation_arcs, counts=counts[kept])


def _count(text: str) -> int:
    if not _is_count(text) or (count := int(as_number(text) or 0)) > MAX_COUNT:
        cause = f"the count must be a whole number up to {MAX_COUNT}, without separators"
        raise ValueError(f"{cause}, found {quoted(text)}")
    return count
