"""Labelled data: entailment items, as PLANE's splits hold them, and lists of modifiers."""

import hashlib
import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from mugdist.config.dialect import UNSTATED, Dialect
from mugdist.errors import MugdistError, bad_line, counted, first_few, quoted
from mugdist.files.columns import read_table
from mugdist.files.schema import Column, Row, Schema, as_number
from mugdist.files.text import Phrase, normalise_word

if TYPE_CHECKING:
    from mugdist.model.model import Model

ADJECTIVE_CLASSES = ("intersective", "subsective", "intensional")
KEEPING_THE_NOUN = ("intersective", "subsective")  # `red car` entails `car` and `vehicle`
CARRYING_OVER = ("intersective", "intensional")  # `red car` entails `red vehicle`
UNCLASSIFIED = "unclassified"
MOST_WORDS = 12  # of a phrase in a question to `entails`
LABELS = {"0": False, "1": True, "false": False, "true": True, "no": False, "yes": True}
# The published splits write N for subsective, where the paper writes S.
CLASSES = {"i": "intersective", "n": "subsective", "s": "subsective", "o": "intensional"}
CLASSES |= {name: name for name in ADJECTIVE_CLASSES}
_INFERENCE_TYPES = {"1": 1, "2": 2, "3": 3}
_Value = TypeVar("_Value")
# The lists of Lyu et al. are called int, sub and pri. Their "privative" is the paper's intensional.
_NAMES = {"int": "intersective", "sub": "subsective"}
_NAMES |= dict.fromkeys(("pri", "privative"), "intensional") | {n: n for n in ADJECTIVE_CLASSES}
_MODIFIERS = Schema(
    "modifiers",
    (
        Column("modifier", "adjective word"),
        Column("class", "adjectiveclass label", lambda t: t.lower() in CLASSES | _NAMES, True),
        Column("attribute", is_optional=True),
    ),
    orders=("modifier", "modifier,class"),
    names_for_a_header=2,
)
_MOST_WORDS_SHOWN = 5
_log = logging.getLogger(__name__)


class Label(NamedTuple):
    word: str
    name: str  # one of ADJECTIVE_CLASSES
    attribute: str = ""  # what the modifier speaks of, like "time" or "making"


Labelled = list[Label]  # perhaps with repeats


class Item(NamedTuple):
    premise: Phrase
    conclusion: Phrase
    entails: bool
    adjective_class: str
    inference_type: int

    @property
    def adjective(self) -> str:
        return self.premise[0]

    @property
    def nouns(self) -> tuple[str, str]:
        return self.premise[-1], self.conclusion[-1]


def hypernym_items(items: Sequence[Item]) -> list[Item]:
    """Return the items of type 2, like "red car, vehicle", whose adjective has a class."""
    return [
        item
        for item in items
        if (item.inference_type, len(item.premise), len(item.conclusion)) == (2, 2, 1)
        and item.adjective_class != UNCLASSIFIED
    ]


def true_pairs(items: Sequence[Item]) -> list[tuple[str, str]]:
    """Return the (noun, hypernym) pairs of the type 2 items.

    These pairs are true whatever the items' labels say, since the adjective decides the label.
    """
    return sorted({item.nouns for item in hypernym_items(items)})


def as_known(model: "Model", items: Sequence[Item]) -> list[Item]:
    """Return the items as `entails` reads them. A known name with a space becomes one word."""
    return [
        item._replace(
            premise=model.as_known(item.premise), conclusion=model.as_known(item.conclusion)
        )
        for item in items
    ]


def is_label(text: str) -> bool:
    return code_of(text) in LABELS


ITEMS = Schema(
    "items",
    (
        Column("premise", "hyponym phrase c1", published="hypo"),
        Column("conclusion", "hypernym hypothesis c2", published="hyper"),
        Column("label", "entails entailment gold", is_label),
        Column("class", "adjectiveclass", is_optional=True, published="adjclass"),
        Column("type", "inferencetype", is_optional=True, published="it"),
    ),
    orders=(
        "premise,conclusion,label",
        "premise,conclusion,label,class,type",
        "premise,conclusion,label,class,type,-,-,-,-",  # as published
    ),
    names_for_a_header=2,
)


def read_items(path: Path, dialect: Dialect = UNSTATED, most_words: int = 2) -> list[Item]:
    return items_in(path, read_table(path, ITEMS, dialect), most_words)


def items_in(path: Path, table: Iterable[Row], most_words: int = 2) -> list[Item]:
    """Return the items of a table whose columns are those of `ITEMS`."""
    rows = list(table)
    has_class, has_type = (any(row.fields[column] for row in rows) for column in (3, 4))
    return [_item(path, line, fields, has_class, has_type, most_words) for line, fields in rows]


def _item(
    path: Path, line: int, fields: list[str], has_class: bool, has_type: bool, most_words: int
) -> Item:
    def phrase(text: str) -> Phrase:
        if len(words := normalise_word(text).split()) > most_words:
            cause = f"expected a noun or adjective and noun, found {quoted(text)}"
            limit = f"two words at most, or {MOST_WORDS} under `evaluate --answers`"
            raise bad_line(path, line, f"{cause}; a phrase has {limit}")
        return tuple(words)

    def one_of(valid: dict[str, _Value], name: str, text: str) -> _Value:
        if code_of(text) not in valid:
            cause = f"the {name} must be one of {', '.join(valid)}, found {quoted(text)}"
            raise bad_line(path, line, cause)
        return valid[code_of(text)]

    premise, conclusion = map(phrase, fields[:2])
    apparent_type = 3 if len(conclusion) == 2 else 1 if conclusion[0] == premise[-1] else 2
    return Item(
        premise,
        conclusion,
        one_of(LABELS, "label", fields[2]),
        one_of(CLASSES, "adjective class", fields[3]) if has_class else UNCLASSIFIED,
        one_of(_INFERENCE_TYPES, "inference type", fields[4]) if has_type else apparent_type,
    )


def code_of(text: str) -> str:
    """Return a field in lower case, or a number in its shortest form, so that 1.0 becomes 1.

    pandas saves whole numbers as 1.0 if a column had a missing value.
    """
    return text.lower() if (number := as_number(text)) is None else f"{number:.17g}"


def read_modifiers(path: Path, dialect: Dialect = UNSTATED) -> Labelled:
    """Read modifiers with a column of classes, or of the class that the file's name says."""
    named = {_NAMES[part] for part in re.findall("[a-z]+", path.name.lower()) if part in _NAMES}
    labelled = []
    for line, (word, name, attribute) in read_table(path, _MODIFIERS, dialect):
        if not name and len(named) != 1:
            cause = f"{quoted(word)} has no class; add a column `class`, or name the file after one"
            raise bad_line(path, line, f"{cause}, like intensional.txt")
        if name and name.lower() not in CLASSES | _NAMES:
            classes = ", ".join(ADJECTIVE_CLASSES)
            raise bad_line(path, line, f"the class must be one of {classes}, found {quoted(name)}")
        name = (CLASSES | _NAMES)[name.lower() or min(named)]
        labelled.append(Label(normalise_word(word), name, attribute.lower()))
    return labelled


def labels_in(items: Iterable[Item]) -> Labelled:
    classified = (
        i for i in items if len(i.premise) == 2 and i.adjective_class in ADJECTIVE_CLASSES
    )
    return [Label(item.adjective, item.adjective_class) for item in classified]


def merge_labels(by_file: Mapping[str, Labelled]) -> dict[str, str]:
    """Return each modifier's class: its commonest in the first file that labels it."""
    labels: dict[str, str] = {}
    given = defaultdict(set)
    for path, labelled in by_file.items():
        if not labelled:
            raise MugdistError(f"{path}: labels no modifier; the items must have a column `class`")
        for (word, name), _ in Counter(label[:2] for label in labelled).most_common():
            labels.setdefault(word, name)
            given[word].add(name)
    if disputed := [f"{quoted(word)} {labels[word]}" for word in labels if len(given[word]) > 1]:
        _log.info(
            "the files give several classes to %s, and the first counts: %s",
            counted(len(disputed), "modifier"),
            first_few(disputed, _MOST_WORDS_SHOWN),
        )
    return dict(sorted(labels.items()))


def attributes_in(lists: Iterable[Labelled]) -> dict[str, list[str]]:
    """Return each modifier's attributes, each after its class. They count from every list."""
    found = defaultdict(set)
    for word, name, attribute in (label for labelled in lists for label in labelled):
        if attribute:
            found[word].add(f"{name} {attribute}")
    return {word: sorted(found[word]) for word in sorted(found)}


def shuffle_key(seed: int | str, pair: tuple[str, str]) -> bytes:
    """Return a sort key that shuffles pairs, and depends only on the seed and the two words."""
    return hashlib.sha256("\t".join((str(seed), *pair)).encode()).digest()
