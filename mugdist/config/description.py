"""A knowledge graph's description in YAML: its files, and how to read each."""

import unicodedata
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

import yaml

from mugdist.config.dialect import Dialect
from mugdist.config.sources import read_yaml
from mugdist.errors import MugdistError, bad_line, quoted, suggestion

_TEXTS = ("columns", "relation", "head_type", "tail_type", "separator", "encoding")
_KEYS = ("path", "split", "skip_lines", *_TEXTS)
_HOW_COLUMNS_ARE_GIVEN = "write `columns: {head: gene, tail: term}` or `columns: [head, tail]`"
_Split = Literal["train", "valid", "test"]
_SPLITS = get_args(_Split)


class DescribedFile(NamedTuple):
    path: Path
    split: _Split | None
    dialect: Dialect


def is_description(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml") and not path.is_dir()


def read_description(path: Path, defaults: Dialect) -> list[DescribedFile]:
    """Return the files. Their paths count from the description's folder."""
    root = read_yaml(path)
    files = _mapping(path, root, ("files",)).get("files")
    if not (isinstance(files, yaml.SequenceNode) and files.value):
        raise _error(path, files or root, "expected `files:` and a list like `- {path: edges.csv}`")
    return [_file(path, node, defaults) for node in files.value]


def _file(path: Path, node: yaml.Node, defaults: Dialect) -> DescribedFile:
    nodes = {"path": node} if isinstance(node, yaml.ScalarNode) else _mapping(path, node, _KEYS)
    options: dict[str, Any] = {key: _text(path, key, value) for key, value in nodes.items()}
    if "path" not in options:
        raise _error(path, node, "this file has no path")
    file, split = path.parent / Path(options.pop("path")).expanduser(), options.pop("split", None)
    if is_description(file):
        raise _error(path, node, "a description cannot name another; give each as --kg NAME=FILE")
    if split not in (None, *_SPLITS):
        raise _error(path, nodes["split"], f"split: {suggestion(split, _SPLITS)}")
    if "skip_lines" in options:
        if not options["skip_lines"].isdecimal():
            raise _error(path, nodes["skip_lines"], "skip_lines: expected a number of lines")
        options["skip_lines"] = int(options["skip_lines"])
    try:
        return DescribedFile(file, split, replace(defaults, **options, prefix=""))
    except MugdistError as error:
        raise _error(path, node, str(error)) from None


def _mapping(path: Path, node: yaml.Node, keys: tuple[str, ...]) -> dict[str, yaml.Node]:
    if not isinstance(node, yaml.MappingNode):
        raise _error(path, node, "expected keys and values, like {path: edges.csv}")
    found: dict[str, yaml.Node] = {}
    for name, value in node.value:
        if (key := _text(path, "a key", name).replace("-", "_")) not in keys:
            is_a_column = key in ("head", "tail", "weight", "label")
            hint = _HOW_COLUMNS_ARE_GIVEN if is_a_column else suggestion(key, keys)
            raise _error(path, name, f"unknown key {quoted(key)}; {hint}")
        if found.setdefault(key, value) is not value:
            raise _error(path, name, f"{key} is given twice")
    return found


def _text(path: Path, key: str, node: yaml.Node) -> str:
    """Return a value as the command line would have it. Columns may be a list or a mapping."""
    if key == "columns" and isinstance(node, yaml.SequenceNode):
        return ",".join(_text(path, "a column", each) for each in node.value)
    if key == "columns" and isinstance(node, yaml.MappingNode):
        # Titles are compared without punctuation, so a comma in one may be left out.
        pairs = ("=".join(_text(path, "a column", each) for each in pair) for pair in node.value)
        return ",".join(pair.replace(",", "") for pair in pairs)
    if isinstance(node, yaml.ScalarNode) and not node.tag.endswith(":null") and node.value:
        if key in ("path", "separator"):
            return str(node.value)
        if node.value.strip() and node.value.isprintable():
            return unicodedata.normalize("NFC", node.value.strip())
    raise _error(path, node, f"{key}: expected a text of one line; for none, leave the key out")


def _error(path: Path, node: yaml.Node, cause: str) -> MugdistError:
    return bad_line(path, node.start_mark.line + 1, cause)
