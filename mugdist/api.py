"""The commands as Python functions. docs/using.md has examples.

Each takes paths, tables and lists in any usual form, and calls the function that the command line
calls. It reports through the logger "mugdist", and raises `MugdistError` with the command's
message, in which arguments take the place of flags.
"""

import logging
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal

from mugdist.commands import local
from mugdist.commands.child import call_in_child
from mugdist.config.dialect import READING_OPTIONS, Dialect
from mugdist.disk import PathLike
from mugdist.files.frames import TableFiles, Tables, call_from_python

__all__ = ["add", "best", "calibrate", "evaluate", "prepare", "report", "sweep", "train", "trials"]

_log = logging.getLogger(__name__)

_Graphs = Tables | Mapping[str, Tables] | None


def prepare(
    out: PathLike,
    *,
    kg: _Graphs = None,
    corpus: Tables = (),
    parses: PathLike | None = None,
    **options: Any,
) -> Path:
    """Write a dataset, and return `out`. Repeated with the same input, it only returns `out`.

    `kg` is one knowledge graph, a list of them, or a mapping from name to one table or several.
    `options` are those of `mugdist prepare`, like `min_count=2`.
    """
    with call_from_python() as tables:
        inputs = (
            _graphs(tables, "kg", kg),
            tables.paths("corpus", corpus),
            _options(tables, options),
        )
        local.prepare(Path(out), *inputs, _path(parses))
    return Path(out)


def add(
    model: PathLike,
    out: PathLike,
    *,
    kg: _Graphs = None,
    corpus: Tables = (),
    parses: PathLike | None = None,
    **options: Any,
) -> Path:
    """Write a model that also has the new entities of `kg` or words of `corpus`, and return `out`.

    `options` are those of `mugdist add`, like `relation="in_pathway"`, and settings, like `epochs`.
    """
    reading = {key: options.pop(key) for key in (*READING_OPTIONS, "min_count") if key in options}
    with call_from_python() as tables:
        inputs = (
            _graphs(tables, "kg", kg),
            tables.paths("corpus", corpus),
            _options(tables, reading),
        )
        call_in_child(local.add, Path(model), Path(out), *inputs, options, _path(parses))
    return Path(out)


def train(
    dataset: PathLike,
    out: PathLike,
    *,
    ranks: int | Literal["auto"] | None = None,
    config: PathLike | None = None,
    start_from: PathLike | None = None,
    **settings: Any,
) -> Path:
    """Train a model or resume its training, and return the model's folder.

    A graph's own settings are given as a dict, like `kg={"epochs": 9}`.
    """
    how: dict[str, Any] = {"ranks": ranks, "config": _path(config), "start_from": _path(start_from)}
    with call_from_python():
        call_in_child(local.train, Path(dataset), Path(out), settings, **how)
    return Path(out, "model")


def evaluate(
    model: PathLike,
    *,
    dataset: PathLike | None = None,
    benchmarks: Tables | None = None,
    strict: bool = False,
    supervised: bool = False,
    label_free: bool = False,
    answers: bool = False,
    sample: int | None = None,
    columns: str | Iterable[str] | None = None,
    separator: str | None = None,
    skip_lines: int | None = None,
    encoding: str | None = None,
) -> dict[str, Any]:
    """Score a model or a file of vectors, and return what `mugdist evaluate --json` prints.

    `columns`, `separator`, `skip_lines` and `encoding` say how to read a single file that is given
    as `benchmarks`. With `sample`, only that many triples of each held-out set are ranked.
    """
    names = columns if columns is None or isinstance(columns, str) else ",".join(columns)
    with call_from_python() as tables:
        return local.evaluate(
            Path(model),
            _path(dataset),
            tables.paths("benchmarks", benchmarks),
            Dialect(names, separator, skip_lines, encoding),
            strict=strict,
            supervised=supervised,
            label_free=label_free,
            answers=answers,
            sample=sample,
        )


def calibrate(
    model: PathLike,
    *,
    dataset: PathLike,
    items: Tables | None = None,
    modifiers: Tables | None = None,
) -> Path:
    """Fit entailment, store the calibration with `model`, and return the model's path.

    The fit uses the dataset, and the classes that any `modifiers` and `items` give.
    """
    from mugdist.entailment.calibrate import calibrate

    with call_from_python() as tables:
        labels = tables.paths("items", items), tables.paths("modifiers", modifiers)
        calibrate(Path(model), Path(dataset), *labels)
    return Path(model)


def sweep(
    file: PathLike | None = None,
    *,
    dataset: PathLike,
    out: PathLike,
    benchmarks: PathLike | None = None,
    address: str | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Run or resume a sweep on this machine, or on the Ray cluster at `address`.

    `settings` win over any `file`, as in `space={"lr": [0.1, 0.3]}`. Return what `mugdist status
    --json` prints, without the key `job`.
    """
    paths = _path(file), Path(dataset), _path(benchmarks), Path(out)
    with call_from_python():
        status = call_in_child(local.sweep, *paths, settings, address=address)
        local.require_winner(status)
    return status


def trials(sweep: PathLike) -> list[dict[str, Any]]:
    """Return the rows of `mugdist status --csv`: each trial's settings and validation figures.

    Every row has the same keys, and None where a trial lacks a figure.
    """
    from mugdist.sweep.comparison import trial_rows
    from mugdist.sweep.folder import SweepFolder

    with call_from_python():
        return trial_rows(SweepFolder(Path(sweep)))


def best(
    sweep: PathLike,
    out: PathLike,
    *,
    configuration: str | None = None,
    trial: str | None = None,
    checkpoint: bool = False,
    dataset: PathLike | None = None,
) -> Path:
    """Save one trial of a sweep as a model, and return `out`.

    That is the named `trial`, the best trial of `configuration`, or by default the sweep's winner.
    With `checkpoint` it keeps the optimiser's state. `dataset` is the sweep's, if that has moved.
    """
    from mugdist.sweep.best import save_best

    which = configuration, None if trial is None else str(trial)
    with call_from_python():
        save_best(
            Path(sweep), Path(out), *which, with_checkpoint=checkpoint, dataset=_path(dataset)
        )
    return Path(out)


def report(sweep: PathLike, out: PathLike, *, configuration: str | None = None) -> Path:
    """Write a sweep's report, and return the path of its page."""
    from mugdist.report.run import PAGE, write_report

    with call_from_python():
        for gap in write_report(Path(sweep), Path(out), configuration).missing:
            _log.info("%s", gap)
    return Path(out, PAGE)


def _path(place: PathLike | None) -> Path | None:
    return None if place is None else Path(place)


def _graphs(tables: TableFiles, argument: str, given: _Graphs) -> list[str]:
    """Return `[NAME=]PATH` for each table. Those in memory that have no name are one graph."""
    if isinstance(given, Mapping):
        named = ((name, tables.paths(argument, each)) for name, each in given.items())
        return [f"{name}={path}" for name, paths in named for path in paths]
    paths = tables.paths(argument, given)
    return [f"kg={p}" if argument == "kg" and tables.is_own(p) else os.fspath(p) for p in paths]


def _options(tables: TableFiles, options: dict[str, Any]) -> dict[str, Any]:
    def as_written(key: str, value: Any) -> object:
        if key in ("valid", "test"):
            return _graphs(tables, key, value)
        if key in ("withhold", "withhold_words"):
            return tables.paths(key, value)
        if isinstance(value, Mapping):  # as in `columns={"head": "gene"}`
            return ",".join(f"{name}={title}" for name, title in value.items())
        is_joined = isinstance(value, list | tuple) and key != "closure"
        return ",".join(map(str, value)) if is_joined else value  # as in `split=(90, 5, 5)`

    return {key: as_written(key, value) for key, value in options.items()}
