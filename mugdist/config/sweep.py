"""A sweep's definition: training settings, the space to search, and how to search it."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BeforeValidator, Field

from mugdist.config.settings import (
    COMPOSITIONS,
    SETTING_KEYS,
    Composition,
    Section,
    Settings,
    spread,
    targets,
)
from mugdist.config.sources import Layer, read_layers, require_known, validate
from mugdist.config.space import (
    MAX_GRID_POINTS,
    SPACE_KEYS,
    Dimension,
    Point,
    Written,
    grid_size,
    parse_dimension,
    require_small_grid,
    require_valid_extremes,
    written_dimensions,
)
from mugdist.errors import MugdistError

# PLANE needs `_hypernym`, which `syg` never learns.
SweptMethod = Literal["kge", "static", "altern"]

_DEFAULT_TRIALS = 20  # for a search that is not a grid
_MAY_CHANGE_ON_RESUME = {"trials", "ranks", "concurrency", "trials_per_gpu"}
_OneOrMore = BeforeValidator(lambda v: list(dict.fromkeys(v)) if isinstance(v, list) else [v])


class Search(NamedTuple):
    """One architecture and method. Its trials serve the configurations of all compositions."""

    architecture: str
    method: SweptMethod
    compositions: tuple[Composition, ...]

    @property
    def name(self) -> str:
        return f"{self.architecture}-{self.method}"


class SweepOptions(Section):
    architecture: Annotated[list[str], _OneOrMore, Field(min_length=1)] = ["AttE"]
    method: Annotated[list[SweptMethod], _OneOrMore, Field(min_length=1)] = ["altern"]
    composition: Annotated[list[Composition], _OneOrMore, Field(min_length=1)] = [*COMPOSITIONS]
    strategy: Literal["grid", "random", "optuna"] = "grid"
    trials: int | None = Field(default=None, ge=1, le=MAX_GRID_POINTS)
    milestones: int = Field(default=4, ge=1, le=100)
    early_stopping: bool = False
    ranks: int | None = Field(default=None, ge=1)
    concurrency: int | None = Field(default=None, ge=1)
    trials_per_gpu: int = Field(default=1, ge=1, le=48)  # the most that CUDA's MPS serves


class SweepDefinition(SweepOptions):
    settings: Settings  # a trial replaces its architecture, method and searched keys
    space: dict[str, Dimension]

    @property
    def trials_per_search(self) -> int:
        size = grid_size(self.space)
        wanted = self.trials or (size if size and self.strategy == "grid" else _DEFAULT_TRIALS)
        return min(wanted, size or wanted)

    @property
    def adapts_to_plane(self) -> bool:
        """If so, all validation splits steer it, and no test figure is free of their leak."""
        return self.strategy == "optuna" or self.early_stopping

    def searches(self) -> Iterator[Search]:
        for method in self.method:
            # Without syntax there is no `amod` to compose with.
            usable = tuple(name for name in self.composition if method != "kge" or name == "add")
            if usable:
                yield from (Search(name, method, usable) for name in self.architecture)

    def trial_settings(self, search: Search, point: Point) -> Settings:
        return self.settings.replace(
            {**point, "architecture": search.architecture, "method": search.method}
        )

    def affecting_results(self) -> dict[str, Any]:
        options = self.model_dump(exclude={"settings", *_MAY_CHANGE_ON_RESUME})
        space = {f"space.{key}": values for key, values in options.pop("space").items()}
        return self.settings.affecting_results() | options | space


def load_sweep(
    file: Path, arguments: Sequence[str], architectures: Collection[str]
) -> SweepDefinition:
    """An argument wins: it can fix what the file searches, or search what the file fixes."""
    own: Layer = {}
    fixed: Layer = {}
    searched: dict[str, Written] = {}
    for layer in read_layers(file, arguments):
        require_known(layer, [*SweepOptions.model_fields, *SETTING_KEYS, *SPACE_KEYS])
        own |= {key: entry for key, entry in layer.items() if key in SweepOptions.model_fields}
        new_fixed = spread({k: e for k, e in layer.items() if k in SETTING_KEYS and k not in own})
        new_searched = written_dimensions(layer)
        taken = _claimed_once(new_fixed, new_searched)
        fixed = {key: entry for key, entry in fixed.items() if key not in taken} | new_fixed
        searched = _without(searched, taken) | new_searched

    options = validate(SweepOptions, own)
    if entry := own.get("architecture"):
        for name in options.architecture:
            named = {"architecture": entry._replace(value=name)}
            validate(Settings, named, architectures=architectures)
    settings = validate(Settings, fixed)
    space = {key: parse_dimension(key, searched[key], fixed) for key in sorted(searched)}
    require_valid_extremes(space, searched, fixed)
    if options.strategy == "grid":
        require_small_grid(space, str(file))
    definition = SweepDefinition(**options.model_dump(), settings=settings, space=space)
    if not any(definition.searches()):
        raise MugdistError(f"{file}: no configuration is left, since kge composes only with add")
    return definition


def _claimed_once(fixed: Layer, searched: dict[str, Written]) -> set[str]:
    """The settings that one layer fixes or searches."""
    claims = dict(fixed)
    for key, written in searched.items():
        entry = next(iter(written.values()))
        for target in targets(key):
            if other := claims.get(target):
                raise entry.error(f"clashes with {other.key} at {other.origin}; keep one")
            claims[target] = entry
    return set(claims)


def _without(searched: dict[str, Written], taken: set[str]) -> dict[str, Written]:
    """A dimension of both graphs narrows to the one that is not taken."""
    narrowed = {}
    for key, written in searched.items():
        left = [target for target in targets(key) if target not in taken]
        if left:
            narrowed[key if left == targets(key) else left[0]] = written
    return narrowed
