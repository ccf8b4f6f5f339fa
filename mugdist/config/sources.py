"""YAML files and KEY=VALUE arguments, as dotted keys that remember where they were written.

Values stay text until a setting's own type parses them, so YAML's guesses (`1e-3` as a string,
`no` as false) play no part.
"""

import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from mugdist.config.plugins import hint_for
from mugdist.config.settings import (
    EXECUTION_KEYS,
    SHARDED_KEYS,
    Settings,
    nest,
    role_of,
    setting_keys,
    spread,
)
from mugdist.errors import MugdistError, bad_line, explain_os_error, quoted, suggestion

PRESET = "preset"
MAX_FILE_BYTES = 2**18
MAX_CHARACTERS = 2**20  # of all keys and values, with YAML's aliases written out

_PRESETS = Path(__file__).with_name("presets")
_SWEEP_KEYS = ("space", "pinned", "composition", "objective", "strategy", "trials", "seeds")
_MAX_DEPTH = 5  # space.graphs.NAME.lr.low; it also ends a YAML alias that contains itself

_Model = TypeVar("_Model", bound=BaseModel)


class Entry(NamedTuple):
    """One setting as the user wrote it, with the file and line or the argument that it is from."""

    key: str  # as written: it may be `lr` for an entry that is stored under `kg.lr`
    value: Any  # text, None, or a list of those
    origin: str

    def error(self, cause: str) -> MugdistError:
        return MugdistError(f"{self.origin}: {self.key}: {cause}")


Layer = dict[str, Entry]
# Settings that win over a file's: KEY=VALUE arguments, or Python values by key.
Overrides = Sequence[str] | Mapping[str, Any]
# The names that `architecture` and `loss` may take. They are passed in, because this package may
# not import `mugdist.model`, which defines them.
Parts = Mapping[str, Mapping[str, object]]


def load_settings(
    file: Path | None,
    arguments: Overrides,
    parts: Parts,
    inherited: Settings | None = None,
) -> Settings:
    """Build the settings from the defaults or `inherited`, then the file, then the arguments.

    Each source overrides those before it.
    """
    layers, inherited = read_layers(file, arguments), inherited or Settings()
    base = {key: value for key, value in inherited.given().items() if key not in EXECUTION_KEYS}
    tables = [layer["table"].value for layer in layers if "table" in layer]
    if tables and tables[-1] != inherited.table:
        # The table decides the optimiser, and one optimiser's rates do not suit the other.
        base = {key: base[key] for key in base if key.split(".")[-1] not in ("lr", *SHARDED_KEYS)}
    entries = {key: Entry(key, value, "the checkpoint") for key, value in base.items()}
    for layer in layers:
        for key, entry in layer.items():
            if key == "ranks":
                raise entry.error("give this as the option --ranks")
            if key.partition(".")[0] in _SWEEP_KEYS:
                raise entry.error("this key belongs to `mugdist sweep` alone")
        require_known(layer, setting_keys(layer))
        entries |= spread(layer)
    given = {key for layer in layers for key in spread(layer)}
    # What the user sets for a role wins over the value that one of its graphs has inherited.
    entries = {k: e for k, e in entries.items() if k in given or _key_of_role(k) not in given}
    require_known_parts(entries, parts)
    return validate(Settings, entries)


def _key_of_role(key: str) -> str:
    """Turn a key like `graphs.places.lr` into `kg.lr`. Any other key stays as it is."""
    section, *rest = key.split(".")
    return f"{role_of(rest[0])}.{rest[1]}" if section == "graphs" else key


def read_layers(file: Path | None, arguments: Overrides) -> list[Layer]:
    """Return the entries of the preset, if one is named, of the file and of the arguments.

    Each layer overrides those before it.
    """
    layers = [_file_layer(file) if file else {}, _argument_layer(arguments)]
    named = [layer.pop(PRESET) for layer in layers if PRESET in layer]
    return [_preset_layer(named[-1]), *layers] if named else layers


def require_known(layer: Layer, valid: Collection[str]) -> None:
    for key, entry in layer.items():
        if key not in valid:
            hint = suggestion(key, [*valid, PRESET])
            if key.count(".") == 1 and f"graphs.{key}" in setting_keys([f"graphs.{key}"]):
                hint = f"a graph of that name would be graphs.{key}; otherwise, {hint}"
            raise MugdistError(f"{entry.origin}: unknown key {quoted(key)}; {hint}")


def require_known_parts(layer: Layer, parts: Parts) -> None:
    for key, entry in layer.items():
        kind = key.rpartition(".")[2]
        for name in map(str, entry.value if isinstance(entry.value, list) else [entry.value]):
            if kind in parts and name not in parts[kind]:
                hint = (
                    "a sweep takes several as [A,B]" if "," in name else hint_for(name, parts[kind])
                )
                raise entry.error(f"unknown {kind}; {hint} (got {quoted(name)})")


def validate(model: type[_Model], entries: Mapping[str, Entry]) -> _Model:
    """Build `model` from `entries`, or raise an error that names the first invalid entry."""
    values = nest({key: entry.value for key, entry in entries.items()})
    try:
        return model.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
    cause = first["msg"].removeprefix("Value error, ").replace("Input should", "must")
    location = ".".join(part for part in first["loc"] if isinstance(part, str))
    if location in entries:
        raise entries[location].error(f"{cause} (got {quoted(str(first['input']))})")
    involved = [entry for key, entry in entries.items() if key.startswith(location)]
    named = [e for e in involved if re.search(rf"\b{e.key.rpartition('.')[2]}\b", cause)]
    earlier = dict.fromkeys(
        f"; {entry.origin} sets {entry.key}={entry.value}"
        for entry in named
        if entry.origin != named[-1].origin
    )
    raise MugdistError(f"{(named or involved)[-1].origin}: {cause}{''.join(earlier)}")


def _preset_layer(entry: Entry) -> Layer:
    files = {path.stem: path for path in sorted(_PRESETS.glob("*.yaml"))}
    if (name := str(entry.value)) not in files:
        raise entry.error(f"unknown preset {quoted(name)}; {suggestion(name, files)}")
    origin = f"preset {name}"
    return {key: own._replace(origin=origin) for key, own in _file_layer(files[name]).items()}


def read_yaml(path: Path) -> yaml.MappingNode:
    """Return the file's top mapping. Its nodes are all text, and know their lines."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
        if len(content) > MAX_FILE_BYTES:
            raise MugdistError(f"{path}: a settings file holds at most {MAX_FILE_BYTES:,} bytes")
        root = yaml.compose(content, yaml.SafeLoader)
    except OSError as error:
        raise explain_os_error(error) from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise bad_line(path, line, f"not valid YAML ({error.problem})") from None
    except (yaml.YAMLError, RecursionError):
        raise MugdistError(f"{path}: not a YAML text in UTF-8 or UTF-16") from None
    if root is None:
        raise MugdistError(f"{path}: the file is empty")
    if not isinstance(root, yaml.MappingNode):
        raise bad_line(path, root.start_mark.line + 1, "expected lines like 'key: value'")
    return root


def _file_layer(path: Path) -> Layer:
    layer: Layer = {}
    for entry in _flatten(read_yaml(path), "", "", path):
        if entry.key in layer:
            raise entry.error(f"already set at {layer[entry.key].origin}")
        layer[entry.key] = entry
    return layer


def _argument_layer(arguments: Overrides) -> Layer:
    if isinstance(arguments, Mapping):  # JSON is YAML, so values get the same parsing and checks
        arguments = [f"{key}={json.dumps(each, default=_plain)}" for key, each in arguments.items()]
    layer: Layer = {}
    for argument in arguments:
        origin = f"argument {quoted(argument)}"
        key, equals, text = argument.partition("=")
        if not (key and equals and text.strip()):
            raise MugdistError(f"{origin}: expected KEY=VALUE")
        try:
            node = yaml.compose(text, yaml.SafeLoader)
        except (yaml.YAMLError, RecursionError):
            node = None
        if node is None:
            raise MugdistError(f"{origin}: the value is not valid YAML")
        layer |= {entry.key: entry for entry in _flatten(node, key, origin, None)}
    return layer


def _plain(value: Any) -> object:
    """Turn NumPy's numbers and arrays, and ranges, into what JSON can hold."""
    return value.tolist() if hasattr(value, "tolist") else list(value)


def _flatten(root: yaml.Node, key: str, origin: str, file: Path | None) -> Iterator[Entry]:
    left = MAX_CHARACTERS

    def walk(node: yaml.Node, key: str, origin: str) -> Iterator[Entry]:
        # Aliases of aliases let a few kilobytes stand for billions of entries.
        nonlocal left
        is_list = isinstance(node, yaml.SequenceNode)
        parts = node.value if is_list else [node]
        left -= len(key) + sum(1 + len(each.value) for each in parts)
        if left < 0:
            raise MugdistError(
                f"{origin}: with their aliases written out, settings hold at most "
                f"{MAX_CHARACTERS:,} characters"
            )
        if isinstance(node, yaml.MappingNode) and key.count(".") < _MAX_DEPTH - 1:
            for name, child in node.value:
                where = f"{file}:{name.start_mark.line + 1}" if file else origin
                yield from walk(
                    child, f"{key}.{_scalar(name, key, where)}".removeprefix("."), where
                )
        elif is_list:
            yield Entry(key, [_scalar(item, key, origin) for item in node.value], origin)
        else:
            yield Entry(key, _scalar(node, key, origin), origin)

    return walk(root, key, origin)


def _scalar(node: yaml.Node, key: str, origin: str) -> str | None:
    if not isinstance(node, yaml.ScalarNode):
        raise MugdistError(f"{origin}: {quoted(key)} is nested too deeply")
    return None if node.tag.endswith(":null") else str(node.value)
