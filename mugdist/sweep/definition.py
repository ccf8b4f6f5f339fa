"""A sweep's definition: training settings, the space to search, and how to search it."""

import importlib.util
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, TypeVar

from pydantic import BeforeValidator, Field, PlainValidator, TypeAdapter

from mugdist.config.settings import (
    COMPOSITIONS,
    METHOD_ROLES,
    Composition,
    Method,
    Section,
    Settings,
    setting_keys,
    spread,
    targets,
)
from mugdist.config.sources import (
    Entry,
    Layer,
    Overrides,
    Parts,
    read_layers,
    require_known,
    require_known_parts,
    validate,
)
from mugdist.config.space import (
    MAX_GRID_POINTS,
    Dimension,
    DimensionEntries,
    Point,
    grid_size,
    parse_dimension,
    parse_point,
    require_small_grid,
    require_valid_extremes,
    searchable,
    space_keys,
    written_dimensions,
)
from mugdist.errors import MugdistError, quoted, suggestion
from mugdist.evaluate.catalogue import find_objective, find_objectives, in_usual_order
from mugdist.evaluate.objectives import Objectives
from mugdist.evaluate.pairs import MEN

TrackerName = Literal["mlflow", "wandb"]

_PINNED = "pinned."
_DEFAULT_TRIALS = 20  # for a search that is not a grid
_MILESTONES_FOR_ASHA = 9  # with the usual reduction factor, it judges after 1 and after 3 of them
_MAY_CHANGE_ON_RESUME = {
    *("trials", "seeds", "rerun"),
    *("ranks", "concurrency", "trials_per_gpu", "trackers"),
}
_MAY_GROW_ON_RESUME = ("architecture", "method")  # searches do not depend on each other
_OneOrMore = BeforeValidator(lambda v: list(dict.fromkeys(v)) if isinstance(v, list) else [v])
_Entries = TypeVar("_Entries")
_OBJECTIVE_NAMES: TypeAdapter[list[str]] = TypeAdapter(Annotated[list[str], _OneOrMore])


def _one_or_several(value: object) -> str | list[str]:
    """Validate the `objective` option, and return one name or a sorted list of several.

    Unknown names are accepted, so that a stored sweep can be read without its plug-ins.
    """
    if not value or (isinstance(value, str) and "," in value):
        raise ValueError("must be one objective, or several like [clean_mrr,men]")
    names = in_usual_order(_OBJECTIVE_NAMES.validate_python(value))
    return names if len(names) > 1 else names[0]


class Search(NamedTuple):
    """The trials of one architecture and method.

    A configuration is a search with one composition. Compositions do not affect training, so a
    search's configurations can share trials.
    """

    architecture: str
    method: Method
    compositions: tuple[Composition, ...]

    @property
    def name(self) -> str:
        return f"{self.architecture}-{self.method}"

    @property
    def configurations(self) -> dict[str, Composition]:
        return {f"{self.name}-{composition}": composition for composition in self.compositions}


class SweepOptions(Section):
    architecture: Annotated[list[str], _OneOrMore, Field(min_length=1)] = ["AttE"]
    method: Annotated[list[Method], _OneOrMore, Field(min_length=1)] = ["altern"]
    composition: Annotated[list[Composition], _OneOrMore, Field(min_length=1)] = [*COMPOSITIONS]
    objective: Annotated[str | list[str], PlainValidator(_one_or_several)] = "plane"
    strategy: Literal["grid", "random", "optuna"] = "grid"
    trials: int | None = Field(default=None, ge=1, le=MAX_GRID_POINTS)
    milestones: int = Field(default=4, ge=1, le=100)
    scheduler: Literal["none", "asha", "median"] = "none"
    grace_milestones: int = Field(default=1, ge=1, le=100)
    reduction_factor: int = Field(default=3, ge=2, le=100)
    seeds: int = Field(default=1, ge=1, le=100)
    rerun: Literal["winner", "leaders"] = "winner"
    ranks: int | None = Field(default=None, ge=1)
    concurrency: int | None = Field(default=None, ge=1)
    trials_per_gpu: int = Field(default=1, ge=1, le=48)  # the most that CUDA's MPS serves
    trackers: Annotated[list[TrackerName], _OneOrMore] = []

    def searches(self) -> Iterator[Search]:
        for method in self.method:
            # `kge` has no `amod` to compose with, and `syg` cannot be scored on PLANE.
            usable = tuple(name for name in self.composition if method != "kge" or name == "add")
            usable = ("add",) if method == "syg" else usable
            if usable:
                yield from (Search(name, method, usable) for name in self.architecture)

    @property
    def objective_names(self) -> list[str]:
        return [self.objective] if isinstance(self.objective, str) else self.objective

    @property
    def objectives(self) -> Objectives:
        return find_objectives(self.objective_names)

    def is_baseline(self, search: Search) -> bool:
        """Tell whether the search lacks a graph that the objective needs, and so can never win."""
        return not self.objectives.applies_to(search.method)

    def objectives_of(self, search: Search) -> Objectives:
        """Return the objective by which a search's trials are chosen.

        A baseline keeps only the objectives that its graph can teach, or else uses MEN.
        """
        if not self.is_baseline(search):
            return self.objectives
        return Objectives(tuple(self.objectives.taught_by(search.method) or [MEN]))

    @property
    def stops_early(self) -> bool:
        return self.scheduler != "none"

    @property
    def is_adaptive(self) -> bool:
        return self.strategy == "optuna" or self.stops_early

    @property
    def adapts_to_plane(self) -> bool:
        """Tell whether all PLANE validation splits steer the search, so that test figures leak."""
        return self.is_adaptive and self.objectives.has_splits


class SweepDefinition(SweepOptions):
    # Each trial overrides the architecture, the method, and the pinned and searched keys.
    settings: Settings
    space: dict[str, Dimension]
    pinned: dict[str, Point] = {}  # the settings that are fixed for one configuration, by its name

    @property
    def trials_per_search(self) -> int:
        """Return how many trials a search has for each distinct set of pinned settings."""
        size = grid_size(self.space)
        wanted = self.trials or (size if size and self.strategy == "grid" else _DEFAULT_TRIALS)
        return min(wanted, size or wanted)

    @property
    def varied_keys(self) -> list[str]:
        """Return the settings that are searched or pinned, as the user wrote them."""
        return [*dict.fromkeys([*self.space, *(k for pin in self.pinned.values() for k in pin)])]

    def pins(self, search: Search) -> list[Point]:
        """Return the distinct sets of pinned settings among a search's configurations.

        Trial n uses set n mod their number. Configurations with the same set share trials.
        """
        each = [self.pinned.get(name, {}) for name in search.configurations]
        return [pin for number, pin in enumerate(each) if pin not in each[:number]]

    def trials_of(self, search: Search) -> int:
        return self.trials_per_search * len(self.pins(search))

    def served_by(self, search: Search, number: int) -> dict[str, Composition]:
        """Return the configurations that trial `number` competes for."""
        pins = self.pins(search)
        return {
            name: composition
            for name, composition in search.configurations.items()
            if self.pinned.get(name, {}) == pins[number % len(pins)]
        }

    def trial_settings(self, search: Search, point: Point, repeat: int = 0) -> Settings:
        """Return a trial's settings. `repeat` is added to the seed, so that each rerun differs."""
        own = {"architecture": search.architecture, "method": search.method}
        settings = self.settings.replace(point | own)
        return settings.replace({"seed": (settings.seed + repeat) % 2**63}) if repeat else settings

    def affecting_results(self) -> dict[str, Any]:
        options = self.model_dump(exclude={"settings", *_MAY_CHANGE_ON_RESUME})
        space = {f"space.{key}": values for key, values in options.pop("space").items()}
        pinned = {_PINNED + name: point for name, point in options.pop("pinned").items()}
        return self.settings.affecting_results() | options | space | pinned

    def grown_to(self, other: "SweepDefinition") -> "SweepDefinition":
        """Return this definition, extended by the architectures and methods that `other` adds.

        A list is extended only if `other` drops nothing from it.
        """
        grown = {
            key: getattr(other, key)
            for key in _MAY_GROW_ON_RESUME
            if set(getattr(self, key)) <= set(getattr(other, key))
        }
        own = _configurations(self)
        added = {name: point for name, point in other.pinned.items() if name not in own}
        return self.model_copy(update=grown | {"pinned": self.pinned | added})


def load_sweep(
    file: Path | None, arguments: Overrides, parts: Parts, has_benchmarks: bool = True
) -> SweepDefinition:
    """Read a sweep's definition from its file and the command-line arguments.

    An argument overrides the file: it can fix what the file searches, or search what the file
    fixes. Without benchmarks, the objective is by default the graph's validation MRR.
    """
    origin = str(file or "the sweep")
    own: Layer = {} if has_benchmarks else {"objective": Entry("objective", "mrr", origin)}
    fixed: Layer = {}
    searched: dict[str, DimensionEntries] = {}
    pinned: dict[str, Layer] = {}
    for layer in read_layers(file, arguments):
        if removed := layer.get("early_stopping"):
            raise removed.error("this key is gone; delete it, and for true set scheduler=median")
        require_known_parts(layer, parts)
        new_pinned, known = _take_pinned(layer, parts["architecture"]), setting_keys(layer)
        require_known(layer, [*SweepOptions.model_fields, *known, *space_keys(layer)])
        own |= {key: entry for key, entry in layer.items() if key in SweepOptions.model_fields}
        new_fixed = spread({k: e for k, e in layer.items() if k in known and k not in own})
        new_searched = written_dimensions(layer)
        taken = _claimed_once(new_fixed, new_searched)
        fixed = {key: entry for key, entry in fixed.items() if key not in taken} | new_fixed
        searched = _without(searched, taken) | new_searched
        pinned = {
            name: _without(pinned.get(name, {}), taken | set(spread(new_pinned.get(name, {}))))
            | new_pinned.get(name, {})
            for name in pinned | new_pinned
        }

    options = _with_a_working_scheduler(validate(SweepOptions, own), own)
    _require_known_objectives(options, own)
    _require_a_contest(options, origin)
    for name in options.trackers:
        if importlib.util.find_spec(name) is None:
            raise own["trackers"].error(f"{name} is not installed; pip install 'mugdist[{name}]'")
    settings = validate(Settings, fixed)
    if settings.validate_every:
        raise MugdistError(
            f"{origin}: validate_every and patience are for `train`; a sweep validates at its "
            "milestones"
        )
    space = {key: parse_dimension(key, searched[key], fixed) for key in sorted(searched)}
    pinned = {name: pinned[name] for name in _configurations(options) if pinned.get(name)}
    for pin in ({}, *pinned.values()):
        _claimed_once(spread(pin), searched)
        require_valid_extremes(space, searched, fixed | spread(pin))
    if pinned and options.is_adaptive:
        raise MugdistError(f"{origin}: pinned settings go with neither optuna nor early stopping")
    if options.strategy == "grid":
        require_small_grid(space, origin)
    points = {name: parse_point(pin, fixed) for name, pin in pinned.items()}
    # Keys stay unset, so that `method` can follow the dataset's graphs.
    given = options.model_dump(exclude_unset=True)
    return SweepDefinition(**given, settings=settings, space=space, pinned=points)


def _configurations(options: SweepOptions) -> list[str]:
    return [name for search in options.searches() for name in search.configurations]


def _with_a_working_scheduler(options: SweepOptions, entries: Layer) -> SweepOptions:
    """Return the options with the scheduler's milestones. Raise if it could never stop a trial."""
    if options.scheduler == "none":
        return options
    if options.scheduler == "asha" and "milestones" not in entries:
        options = options.model_copy(update={"milestones": _MILESTONES_FOR_ASHA})
    if options.milestones <= options.grace_milestones:
        raise entries["scheduler"].error(
            f"judges trials from milestone {options.grace_milestones} on, but they end at "
            f"milestone {options.milestones}; set more milestones, like milestones=9"
        )
    return options


def _require_known_objectives(options: SweepOptions, entries: Layer) -> None:
    for name in options.objective_names:
        try:
            find_objective(name)
        except ValueError as error:
            raise entries["objective"].error(f"{error} (got {quoted(name)})") from None


def _require_a_contest(options: SweepOptions, origin: str) -> None:
    if not any(options.searches()):
        raise MugdistError(f"{origin}: no configuration is left, since kge composes only with add")
    if all(map(options.is_baseline, options.searches())):
        if options.objectives.several:
            raise MugdistError(
                f"{origin}: {' and '.join(options.method)} cannot learn all of "
                f"{', '.join(options.objective)}; add a method that trains on their graphs"
            )
        raise MugdistError(
            f"{origin}: {' and '.join(options.method)} cannot be scored on the objective "
            f"{options.objective}; add another method, or set objective=men"
        )


def _take_pinned(layer: Layer, architectures: Collection[str]) -> dict[str, Layer]:
    """Remove the keys `pinned.CONFIGURATION.KEY` from the layer. Return them by configuration."""
    everything = SweepOptions(architecture=[*architectures], method=[*METHOD_ROLES])
    names = _configurations(everything)
    pinned: dict[str, Layer] = {}
    for full_key in [key for key in layer if f"{key}.".startswith(_PINNED)]:
        entry = layer.pop(full_key)
        name, _, key = full_key.removeprefix(_PINNED).partition(".")
        if not key:
            raise entry.error("expected settings under a name, like AttE-altern-Rh: {lr: 0.1}")
        if name not in names:
            raise entry.error(f"no configuration {quoted(name)}; {suggestion(name, names)}")
        if key not in (valid := searchable([key])):
            raise entry.error(f"{quoted(key)} cannot be pinned; {suggestion(key, valid)}")
        pinned.setdefault(name, {})[key] = entry
    return pinned


def _claimed_once(fixed: Layer, searched: dict[str, DimensionEntries]) -> set[str]:
    """Return the settings that one layer fixes or searches. Raise if it names one twice."""
    claims = dict(fixed)
    for key, written in searched.items():
        entry = next(iter(written.values()))
        for target in targets(key):
            if other := claims.get(target):
                raise entry.error(f"clashes with {other.key} at {other.origin}; keep one")
            claims[target] = entry
    return set(claims)


def _without(entries: dict[str, _Entries], taken: set[str]) -> dict[str, _Entries]:
    """Return the entries without the settings in `taken`.

    A key that sets both graphs is narrowed to the graph whose setting is not taken.
    """
    narrowed = {}
    for key, written in entries.items():
        left = [target for target in targets(key) if target not in taken]
        if left:
            narrowed[key if left == targets(key) else left[0]] = written
    return narrowed
