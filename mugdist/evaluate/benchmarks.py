"""Reading a folder of benchmarks: whichever PLANE splits and sets of ratings it holds."""

import logging
import math
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from mugdist.data.tables import Row, column_names, read_rows
from mugdist.data.text import Phrase, normalise_word
from mugdist.errors import MugdistError, bad_line, quoted

Part = Literal["validation", "test"]
PARTS: tuple[Part, ...] = ("validation", "test")
ADJECTIVE_CLASSES = ("intersective", "subsective", "intensional")
PhraseKind = Literal["AN", "VO", "NN"]
PHRASE_KINDS: tuple[PhraseKind, ...] = ("AN", "VO", "NN")

SIMILARITY_FILES = {
    "simlex": "SimLex-999.txt",
    "men": "MEN_dataset_natural_form_full",
    "ws353_sim": "wordsim_similarity_goldstandard.txt",
    "ws353_rel": "wordsim_relatedness_goldstandard.txt",
}
PHRASES_FILE = "mitchell_data.txt"
PHRASE_COLUMNS = ("type", "s1lemma1", "s1lemma2", "s2lemma1", "s2lemma2", "rating")

_PLANE_COLUMNS = {
    "hypo": "hypo",
    "hyper": "hyper",
    "label": "label",
    "adjclass": "Adj_Class",
    "it": "IT",
}
_LABELS = {"0": False, "1": True, "false": False, "true": True}
# The published splits write N for subsective, where the paper writes S.
_ADJECTIVE_CLASSES = {"i": "intersective", "n": "subsective", "s": "subsective", "o": "intensional"}
_INFERENCE_TYPES = {"1": 1, "2": 2, "3": 3}
_WORD_COLUMN = re.compile(r"w(ord)?[12]")
_RATING_COLUMNS = {"simlex999", "similarity", "score", "rating", "humanmean"}
_PHRASE_TYPES: dict[str, PhraseKind] = {
    "adjectivenouns": "AN",
    "verbobjects": "VO",
    "compoundnouns": "NN",
}

_log = logging.getLogger(__name__)


class Item(NamedTuple):
    premise: Phrase
    conclusion: Phrase
    entails: bool
    adjective_class: str
    inference_type: int

    @property
    def adjective(self) -> str:
        return self.premise[0]


class Pair(NamedTuple):
    first: str
    second: str
    rating: float


class PhrasePair(NamedTuple):
    """One person's rating. The root is always the second word: `war fight`."""

    first: Phrase
    second: Phrase
    rating: float


Splits = dict[int, list[Item]]  # by the number in the file's name


@dataclass(frozen=True)
class Benchmarks:
    plane: dict[Part, Splits]
    similarity: dict[str, list[Pair]]
    phrases: dict[PhraseKind, list[PhrasePair]] = field(default_factory=dict)

    @property
    def rated_words(self) -> set[str]:
        """Those of the similarity sets, of words and of phrases."""
        words = {w for pairs in self.similarity.values() for p in pairs for w in p[:2]}
        return words | {w for pairs in self.phrases.values() for p in pairs for w in p[0] + p[1]}


def read_benchmarks(folder: Path) -> Benchmarks:
    plane = read_plane(folder)
    names = [*SIMILARITY_FILES.values(), PHRASES_FILE]
    missing = [name for name in names if not (folder / name).exists()]
    if not plane and missing == names:
        raise MugdistError(
            f"{folder}: no benchmark here; expected plane/validation/, plane/test/, "
            + ", ".join(names)
        )
    others = [p.name for p in sorted(folder.glob("[!.]*")) if p.is_file() and p.name not in names]
    if others and missing:
        _log.info("not found: %s; not recognised: %s", ", ".join(missing), ", ".join(others))
    if unpaired := describe_unpaired(plane):
        _log.warning("%s: %s", folder, unpaired)
    return Benchmarks(
        plane,
        {key: read_pairs(folder / f) for key, f in SIMILARITY_FILES.items() if f not in missing},
        {} if PHRASES_FILE in missing else read_phrase_pairs(folder / PHRASES_FILE),
    )


def describe_unpaired(plane: dict[Part, Splits]) -> str:
    """Empty unless both parts are there with different splits."""
    if len(plane) < len(PARTS) or list(plane["validation"]) == list(plane["test"]):
        return ""
    return (
        f"PLANE's validation splits {list(plane['validation'])} do not pair with its test "
        f"splits {list(plane['test'])}"
    )


def read_plane(folder: Path) -> dict[Part, Splits]:
    if not folder.is_dir():
        raise MugdistError(f"{folder}: no such folder")
    found = {part: _read_splits(folder / "plane" / part) for part in PARTS}
    return {part: splits for part, splits in found.items() if splits}


def read_items(path: Path) -> list[Item]:
    return [_item(path, *row) for row in _read_columns(path, _PLANE_COLUMNS, "items")]


def read_phrase_pairs(path: Path) -> dict[PhraseKind, list[PhrasePair]]:
    pairs: dict[PhraseKind, list[PhrasePair]] = {kind: [] for kind in PHRASE_KINDS}
    for line, fields in _read_columns(path, {name: name for name in PHRASE_COLUMNS}, "ratings"):
        name, *words, rating = map(normalise_word, fields)
        if name not in _PHRASE_TYPES:
            choices = ", ".join(_PHRASE_TYPES)
            raise bad_line(path, line, f"type must be one of {choices}, found {quoted(name)}")
        if not all(words):
            raise bad_line(path, line, "a word is empty")
        pair = PhrasePair(tuple(words[:2]), tuple(words[2:]), _rating(path, line, rating))
        pairs[_PHRASE_TYPES[name]].append(pair)
    return {kind: each for kind, each in pairs.items() if each}


def read_pairs(path: Path) -> list[Pair]:
    rows = list(read_rows(path, min_fields=3))
    columns = _named_pair_columns(path, rows[0])
    if columns:
        rows = rows[1:]
    elif len(rows[0].fields) != 3:
        raise bad_line(path, rows[0].line, "expected word, word, rating, or a header to name them")
    if not rows:
        raise MugdistError(f"{path}: the file holds a header but no pairs")
    return [_pair(path, row.line, [row.fields[c] for c in columns or range(3)]) for row in rows]


def _read_columns(path: Path, wanted: dict[str, str], content: str) -> list[Row]:
    """`wanted` gives each column's bare name and how to show it."""
    header, *rows = read_rows(path, min_fields=3)
    names = column_names(header)
    if missing := [shown for name, shown in wanted.items() if name not in names]:
        raise bad_line(path, header.line, f"the header lacks the columns {', '.join(missing)}")
    if not rows:
        raise MugdistError(f"{path}: the file holds a header but no {content}")
    columns = [names.index(name) for name in wanted]
    return [Row(row.line, [row.fields[column] for column in columns]) for row in rows]


def _read_splits(folder: Path) -> Splits:
    """The number pairs a validation split with its test split. A lone file needs none."""
    paths = sorted(path for path in folder.glob("*") if not path.name.startswith((".", "~")))
    numbered: dict[int, Path] = {}
    for path in paths:
        digits = re.findall(r"\d+", path.name.split(".")[0])
        if not digits and len(paths) > 1:
            raise MugdistError(f"{path}: a split's name must hold its number, like split_0.csv")
        number = int(digits[-1]) if digits else 0
        if number in numbered:
            raise MugdistError(f"{path}: split {number} is also {numbered[number].name}; keep one")
        numbered[number] = path
    return {number: read_items(numbered[number]) for number in sorted(numbered)}


def _item(path: Path, line: int, fields: list[str]) -> Item:
    premise, conclusion, label, adjective_class, inference_type = map(normalise_word, fields)
    # pandas saves whole numbers as 1.0 once a column has had a gap.
    label, inference_type = label.removesuffix(".0"), inference_type.removesuffix(".0")
    for text in (premise, conclusion):
        if len(text.split()) not in (1, 2):
            raise bad_line(
                path, line, f"expected a noun or adjective and noun, found {quoted(text)}"
            )
    for name, text, valid in (
        ("label", label, _LABELS),
        ("Adj_Class", adjective_class, _ADJECTIVE_CLASSES),
        ("IT", inference_type, _INFERENCE_TYPES),
    ):
        if text not in valid:
            choices = ", ".join(valid).upper()
            raise bad_line(path, line, f"{name} must be one of {choices}, found {quoted(text)}")
    return Item(
        tuple(premise.split()),
        tuple(conclusion.split()),
        _LABELS[label],
        _ADJECTIVE_CLASSES[adjective_class],
        _INFERENCE_TYPES[inference_type],
    )


def _named_pair_columns(path: Path, row: Row) -> list[int]:
    """The columns of both words and the rating, or none if `row` is not a header."""
    names = column_names(row)
    words = [i for i, name in enumerate(names) if _WORD_COLUMN.fullmatch(name)]
    if len(words) != 2:
        return []
    others = [i for i, name in enumerate(names) if name and i not in words]
    ratings = [i for i in others if names[i] in _RATING_COLUMNS or len(others) == 1]
    if len(ratings) != 1:
        raise bad_line(path, row.line, "cannot tell which column is the rating; name it 'score'")
    return words + ratings


def _pair(path: Path, line: int, fields: list[str]) -> Pair:
    first, second, text = map(normalise_word, fields)
    if not (first and second):
        raise bad_line(path, line, "a word is empty")
    return Pair(first, second, _rating(path, line, text))


def _rating(path: Path, line: int, text: str) -> float:
    try:
        rating = float(text.replace(",", "."))  # ratings are small, so a comma is a decimal one
    except ValueError:
        rating = math.nan
    if not math.isfinite(rating):
        raise bad_line(path, line, f"the rating must be a number, found {quoted(text)}")
    return rating
