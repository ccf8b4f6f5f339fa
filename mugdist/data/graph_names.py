"""The names of a dataset's knowledge graphs, from `--kg [NAME=]PATH`."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from mugdist.config.settings import GRAPH_NAME, KNOWLEDGE, SYNTAX, Graph
from mugdist.errors import MugdistError, quoted
from mugdist.paths import PathLike

GraphSources = PathLike | Iterable[PathLike] | Mapping[Graph, PathLike] | None


def name_graphs(given: GraphSources) -> dict[Graph, Path]:
    """Return each knowledge graph's path under its name.

    The first graph without a name is called `kg`, unless that is taken. Later ones are named after
    their files.
    """
    if isinstance(given, Mapping):
        pairs = [(name, Path(place)) for name, place in given.items()]
    else:
        places = [given] if isinstance(given, str | os.PathLike) else given or []
        pairs = [split_name(os.fspath(place)) for place in places]
    graphs: dict[Graph, Path] = {}
    for name, path in pairs:
        if name is None:
            is_first = KNOWLEDGE not in (*graphs, *(other for other, _ in pairs))
            name = KNOWLEDGE if is_first else _after_its_file(path)
        if not re.fullmatch(GRAPH_NAME, name) or name == SYNTAX:
            raise MugdistError(
                f"{path}: a knowledge graph cannot be called {quoted(name)}; write --kg NAME=PATH "
                f"with up to 32 small letters, digits and _, from a letter, and other than {SYNTAX}"
            )
        if name in graphs:
            raise MugdistError(
                f"{graphs[name]} and {path} are both called {name}; tell them apart with --kg "
                "NAME=PATH"
            )
        graphs[name] = path
    return graphs


def split_name(text: str) -> tuple[str | None, Path]:
    """Return the name and the path of `[NAME=]PATH`."""
    name, equals, path = text.partition("=")
    is_named = equals and path and "/" not in name and not Path(text).exists()
    # The shell does not expand a tilde after the equals sign.
    return (name, Path(path).expanduser()) if is_named else (None, Path(text))


def _after_its_file(path: Path) -> str:
    return re.sub(r"[^a-z0-9]+", "_", path.resolve().name.partition(".")[0].lower()).strip("_")
