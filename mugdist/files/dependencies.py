"""Reading arcs that are already extracted, governor first.

They are a table of triples, `dog amod brown 12`, or word2vecf's contexts, `dog amod_brown`.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from mugdist.config.dialect import Dialect
from mugdist.errors import bad_line, quoted
from mugdist.files.columns import open_table
from mugdist.files.conllu import Coded, Ints, Parsed
from mugdist.files.schema import Column, Schema, as_number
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
_FROM_UNIQ = r"^\d+ ."  # `uniq -c` puts a space after the count, even before tabs
_CONTEXT = re.compile(r"\s*\S+\s+([^\s_]+)_\S+\s*")


def is_label(name: str) -> bool:
    return re.split("[:_]", name.lower())[0] in _LABELS


def is_context(line: str) -> bool:
    match = _CONTEXT.fullmatch(line)
    return bool(match and (_is_inverse(match[1]) or is_label(match[1])))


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
        Column("relation", "rel deprel label dependency type", is_label),
        Column("dependent", "tail child modifier word2"),
        Column("count", "counts n freq frequency weight", _is_count, is_optional=True),
    ),
    orders=tuple(form.format(o) for form in ("{}", "{},count", "count,{}") for o in _ORDERS),
    names_for_a_header=3,
)


def read_dependencies(path: Path, dialect: Dialect) -> Iterator[Parsed]:
    import pyarrow.compute as pc

    from mugdist.files.edges import require_one_line

    has_counts: bool | None = None
    for lines, columns in open_table(path, DEPENDENCIES, dialect).blocks:
        for column in columns:
            require_one_line(path, lines, column)
        governors, relations, dependents, *rest = columns
        texts = Coded.of(rest[0]) if rest else Coded([""], np.zeros(len(lines), int))
        if has_counts is None:
            has_counts = any(texts.values)
            is_prefixed = pc.all(pc.match_substring_regex(governors, _FROM_UNIQ)).as_py()
            from_uniq = is_prefixed and not has_counts
        if from_uniq:
            parts = pc.extract_regex(governors, "^(?P<count>[^ ]*) ?(?P<word>.*)")
            texts, governors = Coded.of(parts.field("count")), parts.field("word")
        counts = texts.map(_count, int)
        counts[texts.map("".__eq__) & (not has_counts)] = 1
        for at in np.flatnonzero(counts < 0)[:1]:
            cause = f"the count must be a whole number up to {MAX_COUNT}, without separators"
            raise bad_line(path, lines[at], f"{cause}, found {quoted(texts.at(at))}")
        yield _counted_arcs(governors, Coded.of(relations), dependents, counts)


def read_contexts(path: Path, dialect: Dialect) -> Iterator[Parsed]:
    import pyarrow.compute as pc

    from mugdist.files.cells import as_flags, is_filled, split_lines

    def two_parts(lists: Any) -> tuple[Any, Any]:
        """Return each list's first and last string."""
        bounds = np.asarray(lists.offsets)
        return lists.values.take(bounds[:-1]), lists.values.take(bounds[1:] - 1)

    for first_line, text in read_whole_lines(path, dialect):
        trimmed = pc.utf8_trim_whitespace(lines := split_lines(text))
        words, contexts = two_parts(fields := pc.utf8_split_whitespace(trimmed))
        names, others = two_parts(halves := pc.split_pattern(contexts, "_", max_splits=1))
        fits = (np.diff(fields.offsets) == 2) & (np.diff(halves.offsets) == 2)
        fits &= is_filled(names) & is_filled(others)
        is_data = is_filled(trimmed) & ~as_flags(pc.starts_with(lines, "#"))
        for at in np.flatnonzero(is_data & ~fits)[:1]:
            found = quoted(lines[at].as_py())
            cause = f"expected a word and a context like amod_brown, found {found}"
            raise bad_line(path, first_line + at, cause)
        labels = Coded.of(names)
        counts = (fits & ~labels.map(_is_inverse)).astype(int)
        yield _counted_arcs(words, labels, others, counts)


def _counted_arcs(governors: Any, labels: Coded, dependents: Any, counts: Ints) -> Parsed:
    """The words are Arrow arrays of strings."""
    import pyarrow as pa

    is_punctuation = labels.map("punct".__eq__)
    is_root = labels.map(lambda label: label.lower() == "root")  # it has no governor
    kept = np.flatnonzero((counts > 0) & ~is_punctuation & ~is_root)
    words = Coded.of(pa.concat_arrays([governors.take(kept), dependents.take(kept)]))
    triples = np.stack([words.codes[: len(kept)], labels.codes[kept], words.codes[len(kept) :]], 1)
    punctuation_arcs = int(counts[is_punctuation].sum())
    return Parsed(words.values, labels.values, triples, punctuation_arcs, counts=counts[kept])


def _count(text: str) -> int:
    """Return -1 for a text that is no count."""
    count = as_number(text) if _is_count(text) else None
    return -1 if count is None or count > MAX_COUNT else int(count)
