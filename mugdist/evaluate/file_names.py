"""What the name of a benchmark's file says: which published set it is, and which part."""

import hashlib
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar

from mugdist.files.archives import files_in
from mugdist.files.schema import bare_name

SIMILARITY_FILES = {  # the paper's sets, as their authors name them
    "simlex": "SimLex-999.txt",
    "men": "MEN_dataset_natural_form_full",
    "ws353_sim": "wordsim_similarity_goldstandard.txt",
    "ws353_rel": "wordsim_relatedness_goldstandard.txt",
}
PHRASES_FILE = "mitchell_data.txt"

PHRASES_KEY = "phrases"
USUAL_FILES = SIMILARITY_FILES | {PHRASES_KEY: PHRASES_FILE}
_KNOWN_STEMS = {  # patterns that match the result of `bare_name`
    "simlex": "(en)?simlex(999)?",
    "men": "(en)?men(3000|tr3k|dataset(natural|lemma)formfull)?",
    "ws353_sim": "(en)?(ws|wordsim)(353)?sim(ilarity)?(goldstandard)?",
    "ws353_rel": "(en)?(ws|wordsim)(353)?rel(atedness)?(goldstandard)?",
    "ws353": "(en)?(ws|wordsim)353(all)?",
    PHRASES_KEY: "mitchelldata|ml10",
}
_ARCHIVE_OF_TWO_SETS = "ws353simrel"
_WHOLE_OF_HYPERLEX = "hyperlex-all.txt"  # its archive also has parts of this, under other names
_SUFFIXES = re.compile(r"(\.(txt|csv|tsv|tab|tar|tgz|gz|bz2|xz|zip))+$", re.IGNORECASE)
_VALIDATION = re.compile(r"(?:^|[\W_])(?:val|valid|validation|dev)(?=[\W_]|$)")
_TRAINING = re.compile(r"(?:^|[\W_])train(?:ing)?(?=[\W_]|$)")
_TEST = re.compile(r"(?:^|[\W_])test(?=[\W_]|$)")
_Item = TypeVar("_Item")


def is_training(stem: str) -> bool:
    return bool(_TRAINING.search(stem))


def is_validation(stem: str) -> bool:
    return bool(_VALIDATION.search(stem))


def is_test(stem: str) -> bool:
    return bool(_TEST.search(stem))


def without_part(stem: str) -> str:
    """Return a set's name without its part: `fruit` for `fruit_dev`, `fruit_test` or `fruit`."""
    return _TEST.sub("", _VALIDATION.sub("", stem)).strip("_-")


def validation_third(items: Iterable[_Item], text_of: Callable[[_Item], str]) -> list[_Item]:
    """Choose a third of the items by a hash of their words, so that their order does not matter."""
    ordered = sorted(items, key=lambda item: hashlib.sha256(text_of(item).encode()).digest())
    return ordered[: len(ordered) // 3]


def stem_of(path: Path) -> str:
    return _SUFFIXES.sub("", path.name)


def known_key(path: Path) -> str | None:
    stem = bare_name(stem_of(path))
    return next((key for key, known in _KNOWN_STEMS.items() if re.fullmatch(known, stem)), None)


def recognise(files: list[Path]) -> dict[str, Path]:
    """Return one file for each known set. Prefer the authors' own file name, and unpacked files."""
    candidates = []
    for path in files:
        if known_key(path) or bare_name(stem_of(path)) == _ARCHIVE_OF_TWO_SETS:
            candidates += [member for member in files_in(path) if known_key(member)] or [path]
    found = {}
    for key in _KNOWN_STEMS:
        if own := [path for path in candidates if known_key(path) == key]:
            found[key] = min(own, key=lambda p: (p.name != USUAL_FILES.get(key), len(p.parts)))
    return found


def published_files(files: list[Path], pattern: str) -> list[Path]:
    """Return the files whose bare names match, with an archive's data in place of the archive."""
    found = []
    for path in files:
        if re.fullmatch(pattern, bare_name(stem_of(path))):
            members = files_in(path)
            found += [m for m in members if m.name == _WHOLE_OF_HYPERLEX] or members or [path]
    return found
