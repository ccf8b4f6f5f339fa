"""The commands that run on this machine, or as one task of a launcher.

Each takes values and returns its result. It prints nothing, reports through the logger "mugdist",
and imports heavy modules only when it runs. A command that is not here is one function of its own
package, like `save_best` or `write_report`.
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from mugdist.config.dialect import UNSTATED, Dialect
from mugdist.errors import MugdistError

if TYPE_CHECKING:
    from mugdist.cluster.ray.dashboard import Exposure
    from mugdist.config.settings import Settings
    from mugdist.config.sources import Overrides
    from mugdist.data.dataset import DatasetManifest
    from mugdist.data.inputs import GraphSources
    from mugdist.model.manifest import Addition
    from mugdist.sweep.definition import SweepDefinition
    from mugdist.train.origin import Origin
    from mugdist.train.trainer import Round

# Opens a display of a training's progress, and yields the function that updates it.
ProgressDisplay = Callable[[], AbstractContextManager[Callable[["Round"], None]]]

_MOST_RANKS = 256
_SECONDS_PER_LINE = 10.0
_log = logging.getLogger(__name__)


def prepare(
    out: Path,
    kg: "GraphSources",
    corpus: Sequence[Path],
    options: dict[str, Any],
    parses: Path | None = None,
) -> "DatasetManifest | None":
    """Write a dataset. Return its manifest, or None on all MPI tasks but the first."""
    from mugdist.config.preparing import PrepareSettings
    from mugdist.data.inputs import name_graphs
    from mugdist.data.mpi import join_team
    from mugdist.data.prepare import prepare

    settings = PrepareSettings.from_options(options)
    if not (team := join_team()):
        return None
    manifest = prepare(name_graphs(kg), corpus, out, settings, team, parses)
    return manifest if team.rank == 0 else None


@contextmanager
def logged_progress() -> Iterator[Callable[["Round"], None]]:
    from mugdist.train.history import Meter

    yield Meter(_SECONDS_PER_LINE, lambda now: _log.info("%s", now)).add


def train(
    dataset: Path,
    out: Path,
    overrides: "Overrides" = (),
    *,
    ranks: int | Literal["auto"] | None = None,
    config: Path | None = None,
    start_from: Path | None = None,
    progress: ProgressDisplay = logged_progress,
) -> Path | None:
    """Train a model, or resume its training.

    Tasks of a launcher that share `out` train one model together. Return the model's folder, or
    None on all of those tasks but the first.
    """
    from mugdist.cluster.processes import find_launch
    from mugdist.parallel.launched import meeting
    from mugdist.train.run import train, train_as_launched

    if ranks not in (None, "auto", *range(1, _MOST_RANKS + 1)):
        raise MugdistError(
            f"--ranks: expected auto or a number from 1 to {_MOST_RANKS}, found {ranks!r}"
        )
    if (launch := find_launch()) and ranks in (None, "auto", launch.size):
        with meeting(launch, out) as met:
            if met.shares_folder:
                if launch.rank > 0:
                    logging.getLogger("mugdist").setLevel(logging.ERROR)
                settings, origin = load_training(config, overrides, start_from)
                if launch.rank > 0:
                    train_as_launched(dataset, out, settings, met, lambda _: None, origin)
                    return None
                with progress() as report:
                    return train_as_launched(dataset, out, settings, met, report, origin)
    settings, origin = load_training(config, overrides, start_from)
    count = None if ranks == "auto" else int(ranks or 1)
    with progress() as report:
        return train(dataset, out, settings, count, report, origin)


def load_training(
    config: Path | None, overrides: "Overrides", start_from: Path | None = None
) -> tuple["Settings", "Origin | None"]:
    """Return a training's settings, and the weights that it starts from, if any."""
    from mugdist.config.sources import load_settings
    from mugdist.model.geometry import PARTS
    from mugdist.train.origin import Origin

    origin = Origin.find(start_from) if start_from else None
    inherited = origin.settings if origin else None
    return load_settings(config, overrides, PARTS, inherited), origin


def add(
    model: Path,
    out: Path,
    kg: "GraphSources",
    corpus: Sequence[Path],
    options: dict[str, Any],
    overrides: "Overrides" = (),
    parses: Path | None = None,
    progress: ProgressDisplay = logged_progress,
) -> "Addition":
    """Write a model that also has the new words of `kg` and `corpus`, and say what was added."""
    from mugdist.adding.run import add
    from mugdist.config.preparing import PrepareSettings

    settings = PrepareSettings.from_options({"min_count": 1} | options)
    with progress() as report:
        return add(model, out, kg, corpus, settings, overrides, parses, report)


def evaluate(
    model: Path,
    dataset: Path | None,
    benchmarks: Sequence[Path],
    dialect: Dialect = UNSTATED,
    sample: int | None = None,
    **extras: bool,
) -> dict[str, Any]:
    """Score a model, a checkpoint or a file of vectors, and return the JSON of docs/evaluation.md.

    `extras` turn on further measures, like `strict=True`.
    """
    from mugdist.evaluate.suite import evaluate
    from mugdist.train.checkpoint import as_model

    with as_model(model, dataset) as folder:
        return evaluate(folder, dataset, benchmarks, dialect, sample=sample, **extras)


def sweep(
    file: Path | None,
    dataset: Path,
    benchmarks: Path | None,
    out: Path,
    overrides: "Overrides" = (),
    *,
    dashboard: "Exposure" = "off",
    address: str | None = None,
) -> dict[str, Any]:
    """Run or resume a sweep, here or on the Ray at `address`, and return the JSON of `status`."""
    from mugdist.cluster.ray.dashboard import announced_dashboard
    from mugdist.sweep.results import summarise
    from mugdist.sweep.run import SweepHosts, sweep

    if address is not None and dashboard != "off":
        raise MugdistError("give --address or --dashboard, not both: that Ray has its own")
    definition = load_definition(file, overrides, benchmarks is not None)
    with announced_dashboard(dashboard, out) as served:
        hosts = SweepHosts(dashboard=served)
        return summarise(sweep(definition, dataset, benchmarks, out, hosts, address))


def load_definition(
    file: Path | None, overrides: "Overrides", has_benchmarks: bool = True
) -> "SweepDefinition":
    from mugdist.model.geometry import PARTS
    from mugdist.sweep.definition import load_sweep

    return load_sweep(file, overrides, PARTS, has_benchmarks)


def require_winner(status: dict[str, Any]) -> None:
    """Raise if the sweep that has just run is unfinished, or has no winner."""
    if not status["finished"]:
        raise MugdistError("some trials failed or did not run; the same command tries them again")
    if status["winner"] is None:
        raise MugdistError("every trial diverged; search lower rates, under another --out")
