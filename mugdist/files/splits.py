"""Finding a graph's train, valid and test files by their names."""

import re
from pathlib import Path
from typing import NamedTuple

from mugdist.errors import MugdistError
from mugdist.files.archives import files_in, require_file
from mugdist.files.triples import SPLITS, Split

_STEMS: dict[Split, str] = {
    "train": "train|training",
    "valid": "valid|validation|val|dev|validating",
    "test": "test|testing",
}
_HELD_OUT = re.compile(r"\b(eval|evaluation|hold_?out|held_?out)\.(txt|tsv|csv)")


class _Candidate(NamedTuple):
    path: Path
    affixes: tuple[str, str]  # what surrounds the stem, as in `pond_train` or `train2id`
    rank: tuple[bool, ...]  # the lowest is taken


def find_splits(source: Path) -> dict[Split, Path]:
    """Return the train, valid and test files of a folder or archive.

    A single file is returned as the training split.
    """
    files = files_in(source)
    if train := _best(source, "train", _candidates(files, "train")):
        found: dict[Split, Path] = {"train": train.path}
        for split in SPLITS[1:]:
            # `test_negatives.txt` is no test set for `train.txt`.
            alike = [each for each in _candidates(files, split) if each.affixes == train.affixes]
            if best := _best(source, split, alike):
                found[split] = best.path
        return found
    if source.is_dir():
        raise MugdistError(
            f"{source}: no training triples here; expected a file like train.txt. Or name the "
            "files, with --kg FILE, --valid FILE and --test FILE. To join several tables, give "
            "each as --kg NAME=FILE with one name, or describe them in a file like graph.yaml"
        )
    require_file(source)
    return {"train": source}


def passed_over(source: Path, found: dict[Split, Path]) -> dict[Split, Path]:
    """Return, for each split that `found` lacks, a file in `source` that is named a bit like it."""
    files = [path for path in files_in(source) if path not in found.values()]
    missing = [split for split in SPLITS if split not in found]
    named = {split: each.path for split in missing for each in _candidates(files, split)[:1]}
    if vague := [path for path in files if _HELD_OUT.search(path.name.lower())]:
        return dict.fromkeys(missing[-1:], vague[0]) | named
    return named


def _candidates(files: list[Path], split: Split) -> list[_Candidate]:
    pattern = re.compile(rf"(|.*[^a-z])({_STEMS[split]})(|[^a-z.][^.]*)(\..*)?")
    found = []
    for path in files:
        if match := pattern.fullmatch(path.name.lower()):
            before, stem, after, _ = match.groups()
            # LibKGE keeps its ids in `train.del`, beside the `train.txt` that they were made from.
            rank = (bool(before or after), stem.endswith("ing"), ".del" in path.suffixes)
            found.append(_Candidate(path, (before, after), rank))
    return found


def _best(source: Path, split: Split, candidates: list[_Candidate]) -> _Candidate | None:
    lowest = min((each.rank for each in candidates), default=None)
    best = [each for each in candidates if each.rank == lowest]
    if len(best) > 1:
        names = " and ".join(str(each.path.relative_to(source)) for each in best[:5])
        raise MugdistError(
            f"{source}: {names} could each be the {split} set; keep one, or name the files, with "
            "--kg FILE, --valid FILE and --test FILE"
        )
    return best[0] if best else None
