"""The commands as Python functions. docs/using.md has examples.

Each takes paths and lists in any usual form, and calls the function that the command line calls. It
reports through the logger "mugdist", and raises `MugdistError` with the command's message.
"""

import logging
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal

from mugdist.commands import local
from mugdist.commands.child import call_in_child
from mugdist.config.dialect import Dialect
from mugdist.disk import PathLike

__all__ = ["best", "calibrate", "evaluate", "prepare", "report", "sweep", "train", "trials"]

_log = logging.getLogger(__name__)

_Paths = PathLike | Iterable[PathLike]


def prepare(
    out: PathLike,
    *,
    kg: _Paths | Mapping[str, _Paths] | None = None,
    corpus: PathLike | Iterable[PathLike] = (),
    parses: PathLike | None = None,
    **options: Any,
) -> Path:
    """Write a dataset, and return `out`.

    `kg` is one knowledge graph, a list of them, or a mapping from name to one path or several.
    `options` are those of `mugdist prepare`, like `min_count=2`.
    """
    from mugdist.config.preparing import REPEATED

    given = {key: value if key in REPEATED else _joined(value) for key, value in options.items()}
    local.prepare(Path(out), kg, _paths(corpus), given, _path(parses))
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
    call_in_child(
        local.train,
        Path(dataset),
        Path(out),
        settings,
        ranks=ranks,
        config=_path(config),
        start_from=_path(start_from),
    )
    return Path(out, "model")


def evaluate(
    model: PathLike,
    *,
    dataset: PathLike | None = None,
    benchmarks: PathLike | Iterable[PathLike] | None = None,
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
    return local.evaluate(
        Path(model),
        _path(dataset),
        _paths(benchmarks),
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
    items: PathLike | Iterable[PathLike] | None = None,
    modifiers: PathLike | Iterable[PathLike] | None = None,
) -> Path:
    """Fit entailment, store the calibration with `model`, and return the model's path.

    The fit uses the dataset, and the classes that any `modifiers` and `items` give.
    """
    from mugdist.entailment.calibrate import calibrate

    calibrate(Path(model), Path(dataset), _paths(items), _paths(modifiers))
    return Path(model)


def sweep(
    file: PathLike,
    *,
    dataset: PathLike,
    out: PathLike,
    benchmarks: PathLike | None = None,
    address: str | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Run or resume a sweep on this machine, or on the Ray cluster at `address`.

    Return what `mugdist status --json` prints, without the key `job`.
    """
    paths = Path(file), Path(dataset), _path(benchmarks), Path(out)
    status = call_in_child(local.sweep, *paths, settings, address=address)
    local.require_winner(status)
    return status


def trials(sweep: PathLike) -> list[dict[str, Any]]:
    """Return the rows of `mugdist status --csv`: each trial's settings and validation figures.

    Every row has the same keys, and None where a trial lacks a figure.
    """
    from mugdist.sweep.comparison import trial_rows
    from mugdist.sweep.folder import SweepFolder

    return trial_rows(SweepFolder(Path(sweep)))


def best(
    sweep: PathLike, out: PathLike, *, configuration: str | None = None, trial: str | None = None
) -> Path:
    """Save one trial of a sweep as a model, and return `out`.

    That is the named `trial`, the best trial of `configuration`, or by default the sweep's winner.
    """
    from mugdist.sweep.best import save_best

    save_best(Path(sweep), Path(out), configuration, None if trial is None else str(trial))
    return Path(out)


def report(sweep: PathLike, out: PathLike, *, configuration: str | None = None) -> Path:
    """Write a sweep's report, and return the path of its page."""
    from mugdist.report.run import PAGE, write_report

    for gap in write_report(Path(sweep), Path(out), configuration).missing:
        _log.info("%s", gap)
    return Path(out, PAGE)


def _path(place: PathLike | None) -> Path | None:
    return None if place is None else Path(place)


def _paths(places: PathLike | Iterable[PathLike] | None) -> list[Path]:
    return [Path(places)] if isinstance(places, str | os.PathLike) else [*map(Path, places or ())]


def _joined(value: object) -> object:
    """Join a sequence with commas, so that `split=(90, 5, 5)` reads like "90,5,5"."""
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else value
