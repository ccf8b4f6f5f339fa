"""The commands as Python functions. docs/python.md has examples.

Each reports through the logger "mugdist", and raises `MugdistError` with the command's message.
"""

import json
import logging
import os
import signal
import subprocess
import sys
from collections import deque
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Literal

from mugdist import channel
from mugdist.errors import EXIT_STOPPED, MugdistError, StoppedError
from mugdist.paths import PathLike

__all__ = ["best", "calibrate", "evaluate", "prepare", "report", "sweep", "train", "trials"]

_LINES_AFTER_A_CRASH = 20
_log = logging.getLogger(__name__)


def prepare(
    out: PathLike,
    *,
    kg: PathLike | Iterable[PathLike] | Mapping[str, PathLike] | None = None,
    corpus: PathLike | Iterable[PathLike] = (),
    parses: PathLike | None = None,
    **options: Any,
) -> Path:
    """Write a dataset, and return `out`.

    `kg` is one knowledge graph, a list of them, or a mapping from name to path. `options` are those
    of `mugdist prepare`, like `min_count=2`.
    """
    from mugdist.config.preparing import REPEATED, PrepareSettings
    from mugdist.data.graph_names import name_graphs
    from mugdist.data.mpi import join_team
    from mugdist.data.prepare import prepare

    given = {key: value if key in REPEATED else _joined(value) for key, value in options.items()}
    settings = PrepareSettings.from_options(given)
    if team := join_team():
        prepare(name_graphs(kg), _paths(corpus), Path(out), settings, team, _path(parses))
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
    options = {"out": out, "ranks": ranks, "config": config, "from": start_from}
    _run_command("train", dataset, options, settings)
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
    columns: str | Iterable[str] | None = None,
    separator: str | None = None,
    skip_lines: int | None = None,
    encoding: str | None = None,
) -> dict[str, Any]:
    """Score a model or a file of vectors, and return what `mugdist evaluate --json` prints.

    `columns`, `separator`, `skip_lines` and `encoding` say how to read a single file that is given
    as `benchmarks`.
    """
    from mugdist.config.dialect import Dialect
    from mugdist.evaluate.suite import evaluate
    from mugdist.train.unfinished import as_model

    names = columns if columns is None or isinstance(columns, str) else ",".join(columns)
    dialect = Dialect(names, separator, skip_lines, encoding)
    sets = _paths(benchmarks or ())
    with as_model(Path(model), _path(dataset)) as folder:
        return evaluate(
            folder,
            _path(dataset),
            sets,
            dialect,
            strict=strict,
            supervised=supervised,
            label_free=label_free,
            answers=answers,
        )


def calibrate(
    model: PathLike,
    *,
    dataset: PathLike,
    items: PathLike | Iterable[PathLike] | None = None,
    modifiers: PathLike | Iterable[PathLike] | None = None,
    label_free: bool = False,
) -> Path:
    """Fit entailment, store the calibration with `model`, and return the model's path.

    The fit uses the dataset, and the classes that any `modifiers` and `items` give.
    """
    from mugdist.entailment.calibrate import calibrate

    labelled = _paths(items or ()), _paths(modifiers or ())
    calibrate(Path(model), Path(dataset), *labelled, label_free=label_free)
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
    options = {"dataset": dataset, "benchmarks": benchmarks, "out": out, "address": address}
    status: dict[str, Any] = _run_command("sweep", file, options, settings)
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
    from mugdist.sweep.best import export_best, export_trial

    if trial is None:
        export_best(Path(sweep), configuration, Path(out))
    elif configuration is None:
        export_trial(Path(sweep), str(trial), Path(out))
    else:
        raise MugdistError("give trial or configuration, not both")
    return Path(out)


def report(sweep: PathLike, out: PathLike, *, configuration: str | None = None) -> Path:
    """Write a sweep's report, and return the path of its page."""
    from mugdist.report.run import PAGE, write_report

    for gap in write_report(Path(sweep), Path(out), configuration).missing:
        _log.info("%s", gap)
    return Path(out, PAGE)


def _path(place: PathLike | None) -> Path | None:
    return None if place is None else Path(place)


def _paths(places: PathLike | Iterable[PathLike]) -> list[Path]:
    return [Path(places)] if isinstance(places, str | os.PathLike) else [*map(Path, places)]


def _joined(value: object) -> object:
    """Join a sequence with commas, so that `split=(90, 5, 5)` reads like "90,5,5"."""
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else value


def _run_command(
    name: str, subject: PathLike, options: Mapping[str, object], settings: Mapping[str, Any]
) -> Any:
    """Run a command in a child process, and return its result.

    It needs a process of its own, since ranks and Ray take over a process's signals, threads and
    environment. So notebooks, threads and scripts without a main guard can all call this.
    """
    command = [sys.executable, "-m", "mugdist", name]
    for key, value in options.items():
        text = os.fspath(value) if isinstance(value, os.PathLike) else value
        command += [] if value is None else [f"--{key}={text}"]
    command += ["--", os.fspath(subject)]
    command += [f"{key}={json.dumps(value, default=_plain)}" for key, value in settings.items()]
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb") as messages:
        try:
            process = subprocess.Popen(
                command,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                pass_fds=[writing],
                env=os.environ | {channel.VARIABLE: str(writing)},
                text=True,
                errors="replace",
            )
        finally:
            os.close(writing)
        with process, ThreadPoolExecutor(1) as pool:
            stray_output = pool.submit(_log_lines, process.stderr or ())
            try:
                outcome = _receive(messages)
            except BaseException:
                # The signal makes the command save and stop. That applies after a Ctrl-C too.
                process.send_signal(signal.SIGUSR1)
                _receive(messages)
                raise
    if process.returncode == EXIT_STOPPED:
        raise StoppedError(f"{name} was stopped; the same call resumes it")
    if outcome.get("type") == "error":
        raise channel.received_error(outcome)
    if process.returncode:
        ending = f"{name} ended with status {process.returncode}"
        raise MugdistError("\n".join([ending, *stray_output.result()]))
    return outcome.get("value")


def _receive(lines: Iterable[bytes]) -> dict[str, Any]:
    """Log a command's notices, and return its last other message: a result or an error."""
    outcome: dict[str, Any] = {}
    for line in lines:
        if not line.endswith(b"\n"):  # the command was killed while it wrote
            break
        if (message := json.loads(line))["type"] == "notice":
            _log.log(message["level"], "%s", message["text"])
        else:
            outcome = message
    return outcome


def _log_lines(lines: Iterable[str]) -> deque[str]:
    """Log what libraries write to standard error.

    Return the last lines, which may explain a crash.
    """
    latest: deque[str] = deque(maxlen=_LINES_AFTER_A_CRASH)
    for line in lines:
        _log.info("%s", line.rstrip())
        latest.append(line.rstrip())
    return latest


def _plain(value: Any) -> object:
    """Turn NumPy's numbers and arrays, and ranges, into what JSON can hold."""
    return value.tolist() if hasattr(value, "tolist") else list(value)
