"""A sweep's search space: for each searched setting, a list of values or a range."""

import itertools
import math
from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import Field

from mugdist.config.settings import EXECUTION_KEYS, Section, Settings, setting_keys, spread, targets
from mugdist.config.sources import Entry, Layer, validate
from mugdist.errors import MugdistError

PREFIX = "space."
MAX_GRID_POINTS = 100_000

Value = int | float | str
Point = dict[str, Value]


class Range(Section):
    """A range of values to search. It holds only integers if the setting is an integer."""

    low: int | float
    high: int | float
    log: bool = False


class _WrittenRange(Section):
    low: float
    high: float
    log: bool = False
    step: float | None = Field(default=None, gt=0)


Dimension = list[Value] | Range

# The architecture and the method identify a search. The table cannot be searched, because the rates
# that suit one table do not suit the other.
_NOT_SEARCHABLE = {
    "architecture",
    "method",
    "table",
    "validate_every",
    "patience",
    "validation_sample",
    *EXECUTION_KEYS,
}

# A dimension as written, by field (`low`, `high`, ...). A list is stored under the field "".
DimensionEntries = dict[str, Entry]


def searchable(written: Iterable[str]) -> list[str]:
    """Return the keys that can be searched, including those of each graph that `written` names."""
    return [key for key in setting_keys(written) if key not in _NOT_SEARCHABLE]


def space_keys(written: Iterable[str]) -> list[str]:
    fields = "", *(f".{name}" for name in _WrittenRange.model_fields)
    return [f"{PREFIX}{key}{field}" for key in searchable(written) for field in fields]


def written_dimensions(layer: Layer) -> dict[str, DimensionEntries]:
    dimensions: dict[str, DimensionEntries] = {}
    for full_key, entry in layer.items():
        if full_key.startswith(PREFIX):
            key = full_key.removeprefix(PREFIX)
            stem, _, field = key.rpartition(".")
            key, field = (stem, field) if field in _WrittenRange.model_fields else (key, "")
            dimensions.setdefault(key, {})[field] = entry
    return dimensions


def parse_point(written: Layer, fixed: Mapping[str, Entry]) -> Point:
    values = validate(Settings, {**fixed, **spread(written)}).flat()
    return {key: values[targets(key)[0]] for key in sorted(written)}


def parse_dimension(key: str, written: DimensionEntries, fixed: Mapping[str, Entry]) -> Dimension:
    """Parse the list or range for the setting `key`, and validate its values as that setting."""
    first = next(iter(written.values()))
    entry = first._replace(key=PREFIX + key)

    def typed(value: Any) -> Any:
        return parse_point({key: entry._replace(value=value)}, fixed)[key]

    if "" in written:
        if len(written) > 1 or not isinstance(first.value, list) or not first.value:
            raise entry.error(
                "expected either a list like [1, 2] or a range like {low: 1, high: 2}"
            )
        return list(dict.fromkeys(map(typed, first.value)))
    if not {"low", "high"} <= written.keys():
        raise entry.error("a range needs both low and high")
    bounds = validate(_WrittenRange, written)
    low, high = typed(written["low"].value), typed(written["high"].value)
    if not low < high:
        raise entry.error("low must be below high")
    if bounds.log and (low <= 0 or bounds.step):
        raise entry.error("a log range must be positive, and takes no step")
    if bounds.step:
        steps = (high - low) / bounds.step
        if steps > 1000:
            raise entry.error("a range with a step holds at most 1,000 steps")
        return [typed(f"{low + i * bounds.step:.12g}") for i in range(int(steps + 1e-9) + 1)]
    if key == "dim":
        raise entry.error("dim must be even, so list its values or give an even step")
    return Range(low=low, high=high, log=bounds.log)


def require_valid_extremes(
    space: Mapping[str, Dimension],
    written: Mapping[str, DimensionEntries],
    fixed: Mapping[str, Entry],
) -> None:
    """Raise an error if the space's largest values are invalid together.

    Values that are each valid, such as a batch size and a pool, may be too large in combination.
    """

    def extremes(dimension: Dimension) -> list[Value]:
        if isinstance(dimension, Range):
            return [dimension.high]
        return dimension if isinstance(dimension[0], str) else [max(dimension, key=float)]

    for values in itertools.product(*map(extremes, space.values())):
        point = {
            key: next(iter(written[key].values()))._replace(value=value)
            for key, value in zip(space, values, strict=True)
        }
        validate(Settings, {**fixed, **spread(point)})


def grid_size(space: Mapping[str, Dimension]) -> int | None:
    """Return the number of points in the grid, or None if any dimension is a `Range`."""
    lists = [values for values in space.values() if isinstance(values, list)]
    return math.prod(map(len, lists)) if len(lists) == len(space) else None


def require_small_grid(space: Mapping[str, Dimension], origin: str) -> None:
    size = grid_size(space)
    if size is None or size > MAX_GRID_POINTS:
        raise MugdistError(
            f"{origin}: a grid needs lists or stepped ranges, with at most {MAX_GRID_POINTS:,} "
            "points in all; or set strategy to random or optuna"
        )


def describe_point(point: Point) -> str:
    return " ".join(
        f"{key}={value:.4g}" if isinstance(value, float) else f"{key}={value}"
        for key, value in point.items()
    )
