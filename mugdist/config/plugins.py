"""Registries of the parts that are chosen by name, and the plug-in modules that add to them."""

import functools
import importlib
import importlib.util
import logging
import os
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from typing import TypeVar

from mugdist.errors import MugdistError, quoted, suggestion

VARIABLE = "MUGDIST_PLUGINS"
ENTRY_POINTS = "mugdist.config.plugins"

_Part = TypeVar("_Part")
_log = logging.getLogger(__name__)
# This includes modules that are still being imported, since they may look up parts themselves.
_imported: set[str] = set()


class Registry(Mapping[str, _Part]):
    """The parts of one kind, such as architectures or losses, by name.

    Any lookup imports the plug-ins first, so that every process sees the same parts.
    """

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self._parts: dict[str, _Part] = {}
        self._modules: dict[str, str | None] = {}

    def add(self, name: str, part: _Part, module: str | None = None) -> None:
        """Register a part, which the plug-in `module` defines unless it is built in.

        A plug-in may take the name of a built-in part, since a later release may have added that.
        """
        if (earlier := self._modules.get(name)) and earlier != module:
            _log.warning("%s replaces the %s %s of %s", module, self.kind, quoted(name), earlier)
        self._parts[name], self._modules[name] = part, module

    def find(self, name: str) -> _Part:
        if name not in self:
            raise MugdistError(f"unknown {self.kind} {quoted(name)}; {hint_for(name, self)}")
        return self[name]

    def __getitem__(self, name: str) -> _Part:
        import_plugins()
        return self._parts[name]

    def __iter__(self) -> Iterator[str]:
        import_plugins()
        return iter(self._parts)

    def __len__(self) -> int:
        import_plugins()
        return len(self._parts)


def require_plain_name(kind: str, name: str) -> None:
    if not name.replace("_", "a").isalnum():
        raise ValueError(f"the {kind} {quoted(name)} needs a name of letters and digits")


def hint_for(name: str, known: Mapping[str, object]) -> str:
    hint = suggestion(name, known)
    return hint if hint.endswith("?") else f"{hint}, or name its module in {VARIABLE}"


def import_plugins() -> None:
    named = dict.fromkeys(os.environ.get(VARIABLE, "").replace(",", " ").split(), VARIABLE)
    for module, origin in (_installed() | named).items():
        if module not in _imported:
            _imported.add(module)
            try:
                _look_in_working_folder(module)
                importlib.import_module(module)
            except Exception as error:
                _imported.discard(module)
                raise MugdistError(f"{origin}: {_describe_failure(module, error)}") from None


def plugin_of(function: object) -> str | None:
    """Return the name of the module that defines `function`, or None if it is part of mugdist."""
    module: str = getattr(function, "__module__", None) or "an unknown module"
    return None if module.partition(".")[0] == "mugdist" else module


def place_of(function: Callable[..., object]) -> str:
    """Return the file and line at which a plug-in defines it, or else its module."""
    code = getattr(function, "__code__", None)
    return f"{code.co_filename}:{code.co_firstlineno}" if code else str(plugin_of(function))


@contextmanager
def blaming(function: Callable[..., object], title: str) -> Iterator[None]:
    """Turn an exception in a plug-in's `function` into one message, with the line that failed."""
    try:
        yield
    except MugdistError:
        raise
    except Exception as error:
        file = (place := place_of(function)).rpartition(":")[0]
        lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == file]
        place = f"{file}:{lines[-1]}" if lines else place
        raise MugdistError(f"{place}: {title} raised {type(error).__name__}: {error}") from error


@functools.cache
def _installed() -> dict[str, str]:
    points = metadata.entry_points(group=ENTRY_POINTS)
    return {point.module: f"the installed plug-in {point.name}" for point in points}


def _look_in_working_folder(module: str) -> None:
    """Make `module` importable if it lies in the working folder.

    The folder is added to PYTHONPATH too, since ranks and Ray's workers start in other folders.
    """
    top, folder = module.partition(".")[0], Path.cwd()
    found = importlib.util.find_spec(top)
    is_here = (folder / f"{top}.py").is_file() or (folder / top).is_dir()
    if is_here and (found is None or Path(found.origin or folder).is_relative_to(folder)):
        sys.path.append(str(folder))
        paths = filter(None, [*os.environ.get("PYTHONPATH", "").split(os.pathsep), str(folder)])
        os.environ["PYTHONPATH"] = os.pathsep.join(dict.fromkeys(paths))
        importlib.invalidate_caches()


def _describe_failure(module: str, error: Exception) -> str:
    if isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}."):
        return (
            f"no module {quoted(module)} in this folder or on PYTHONPATH; name it as `import` "
            "would, without .py"
        )
    if isinstance(error, SyntaxError):
        return f"{error.filename}:{error.lineno}: {error.msg}"
    frames = traceback.extract_tb(error.__traceback__)
    own = next((frame for frame in frames if frame.name == "<module>"), frames[-1])
    return f"{own.filename}:{own.lineno}: {type(error).__name__}: {error}"
