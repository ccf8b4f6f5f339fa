"""A rough guess at a sweep's time from recorded rates, for the first lines of a job's log.

`estimate.py` times real steps, but needs the dataset and compiled kernels.
"""

from collections.abc import Collection, Mapping, Sequence

from mugdist.config.settings import Graph, Settings, role_of
from mugdist.sweep.definition import SweepDefinition
from mugdist.sweep.folder import trial_name
from mugdist.sweep.job import Resources
from mugdist.sweep.search import blind_points

# Nanoseconds of one core for each coordinate of an example, fitted to docs/results.md.
_OF_THE_QUERY = 5.5
_OF_A_NEGATIVE = {"shared": 0.15, "independent": 1.5, "all": 0.15}
_OF_DENSE_ADAM = 2.0  # for each number of the table, in every step
_GAIN_OF_ANOTHER_CORE = 0.5  # within one trial


def core_seconds(
    definition: SweepDefinition,
    examples: Mapping[Graph, int],
    words: int,
    settled: Collection[str] = (),
) -> list[float]:
    """Return the training time of each trial that is left, on one CPU core."""
    return [
        _seconds(definition.trial_settings(search, point), examples, words)
        for search in definition.searches()
        for number, point in enumerate(blind_points(definition, search))
        if trial_name(search.name, number) not in settled
    ]


def seconds_for_all(each: Sequence[float], layout: Resources) -> float:
    """Return the wall-clock seconds of all trials, given each one's seconds on one core."""
    gain = 1 + _GAIN_OF_ANOTHER_CORE * (layout.ranks * layout.threads - 1)
    return max(sum(each) / layout.concurrency, max(each, default=0)) / gain


def _seconds(settings: Settings, examples: Mapping[Graph, int], words: int) -> float:
    total = 0.0
    for graph in (each for each in examples if role_of(each) in settings.roles):
        own = settings.of(graph)
        scored = words if own.sampler == "all" else own.width
        pools = own.group if own.sampler == "shared" else 1
        each = _OF_THE_QUERY * own.group + _OF_A_NEGATIVE[own.sampler] * scored * pools
        if settings.table == "zero":
            each += _OF_DENSE_ADAM * words / own.batch_size
        total += 1e-9 * each * settings.dim * own.epochs * examples[graph]
    return total
