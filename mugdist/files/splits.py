"""Finding a graph's train, valid and test files by their names."""

import re
from pathlib import Path

from mugdist.errors import MugdistError
from mugdist.files.archives import files_in, require_file
from mugdist.files.triples import SPLITS, Split

_STEMS: dict[Split, str] = {
    "train": "train|training",
    "valid": "valid|validation|val|dev|validating",
    "test": "test|testing",
}
_HELD_OUT = re.compile(r"\b(eval|evaluation|hold_?out|held_?out)\.(txt|tsv|csv)")
_NAME = "name the files, with --kg FILE, --valid FILE and --test FILE"

_Names = dict[Path, re.Match[str]]


def find_splits(source: Path) -> dict[Split, Path]:
    """Return the train, valid and test files of a folder or archive.

    A single file is returned as the training split.
    """
    files = files_in(source)
    if train := _best(source, "train", _candidates(files, "train")):
        # `test_negatives.txt` is no test set for `train.txt`.
        affixes = _candidates(files, "train")[train].group(1, 3)
        found = {s: _best(source, s, _candidates(files, s, affixes)) for s in SPLITS}
        return {split: path for split, path in found.items() if path}
    if source.is_dir():
        raise MugdistError(
            f"{source}: no training triples here; expected a file like train.txt. Or {_NAME}. To "
            "join several tables, give each as --kg NAME=FILE, or describe them in a YAML file"
        )
    require_file(source)
    return {"train": source}


def passed_over(source: Path, found: dict[Split, Path]) -> dict[Split, Path]:
    """Return, for each split that `found` lacks, a file in `source` that is named a bit like it."""
    files = [path for path in files_in(source) if path not in found.values()]
    missing = [split for split in SPLITS if split not in found]
    named = {split: path for split in missing for path in [*_candidates(files, split)][:1]}
    if vague := [path for path in files if _HELD_OUT.search(path.name.lower())]:
        return dict.fromkeys(missing[-1:], vague[0]) | named
    return named


def _candidates(files: list[Path], split: Split, affixes: object = None) -> _Names:
    """Return the files named for `split`. Affixes surround its stem, as in `my_train2id`."""
    pattern = re.compile(rf"(|.*[^a-z])({_STEMS[split]})(|[^a-z.][^.]*)(\..*)?")
    names = {path: name for path in files if (name := pattern.fullmatch(path.name.lower()))}
    return {path: name for path, name in names.items() if affixes in (None, name.group(1, 3))}


def _best(source: Path, split: Split, names: _Names) -> Path | None:
    # LibKGE keeps its ids in `train.del`, beside the `train.txt` that they were made from.
    ranks = {
        path: (any(name.group(1, 3)), name[2].endswith("ing"), ".del" in path.suffixes)
        for path, name in names.items()
    }
    if len(best := [path for path in ranks if ranks[path] == min(ranks.values())]) > 1:
        shown = " and ".join(str(path.relative_to(source)) for path in best[:5])
        raise MugdistError(f"{source}: {shown} could each be the {split} set; keep one, or {_NAME}")
    return best[0] if best else None
