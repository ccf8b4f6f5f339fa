"""The values of the settings that the user leaves unset.

A default depends on the dataset and on nothing else: not on the device, the command or another
setting. So typing a default changes nothing. docs/settings.md lists them.
"""

import logging
from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

from pydantic import ValidationError

from mugdist.config.settings import (
    KNOWLEDGE,
    METHOD_ROLES,
    ROLES,
    SYNTAX,
    Graph,
    Method,
    Role,
    Settings,
    role_of,
    spread,
)
from mugdist.errors import MugdistError

_log = logging.getLogger(__name__)

# A long training keeps its quality with larger batches and a smaller pool, which are faster.
_LARGE_BATCHES = spread({"batch_size": 4096, "pool": 42, "order": "permuted"})
# Fewer steps need higher rates. These are Adagrad's, and `table=zero` has Adam's in their place.
_LARGE_RATES = {"kg.lr": 0.6, "syntax.lr": 0.3, "bias_lr": 1.0}
# In the default epochs, these give about 10,000 and 1,500 large batches.
LARGE_TRIPLES: dict[Graph, int] = {SYNTAX: 10_000_000, KNOWLEDGE: 60_000}


class CountedGraph(Protocol):
    """What the defaults need of a graph in a dataset's manifest."""

    @property
    def triples(self) -> int: ...


def resolve_settings(
    asked: Settings, graphs: Mapping[Graph, CountedGraph], stored: Settings | None = None
) -> Settings:
    """Return the settings that a training or a sweep runs with.

    What `asked` leaves unset comes from the defaults for a dataset of these `graphs`, or on a
    resume from the `stored` settings. The keys of execution, like `device`, never come from there.
    """
    if stored:
        return _filled(asked, stored.affecting_results(), "the stored settings")
    triples = {role: sum(graphs[g].triples for g in graphs if role_of(g) == role) for role in ROLES}
    roles = tuple(role for role in ROLES if role in map(role_of, graphs))
    asked = asked.with_defaults({"method": _method_for(roles)})
    is_large = SYNTAX in roles and all(triples[role] >= LARGE_TRIPLES[role] for role in roles)
    return with_large_defaults(asked) if is_large else asked


def with_large_defaults(asked: Settings) -> Settings:
    rates = _LARGE_RATES if asked.table == "sharded" else {}
    return _filled(asked, _LARGE_BATCHES | rates, "the defaults for a large dataset")


def log_defaults(asked: Settings, resolved: Settings) -> None:
    """Log each unset key whose value depends on the dataset, or comes from stored settings."""
    given, usual = asked.given(), asked.flat()
    varying = {"method", *_LARGE_BATCHES, *_LARGE_RATES}
    taken = [
        f"{key}={value}"
        for key, value in resolved.flat().items()
        if key not in given and (key in varying or value != usual.get(key))
    ]
    if taken:
        _log.info("for the settings that are not given, taking %s", " ".join(taken))


def _method_for(roles: tuple[Role, ...]) -> Method:
    """Return the method that trains on all of a dataset's graphs."""
    methods: tuple[Method, ...] = ("kge", "syg")
    return next((method for method in methods if METHOD_ROLES[method] == roles), "altern")


def _filled(asked: Settings, values: Mapping[str, Any], source: str) -> Settings:
    try:
        return asked.with_defaults(values)
    except ValidationError as error:
        first = error.errors()[0]
    key, cause = ".".join(map(str, first["loc"])), first["msg"].removeprefix("Value error, ")
    raise MugdistError(
        f"the given settings conflict with {source}: {f'{key}: ' if key else ''}{cause}"
    )


class _LargeData(NamedTuple):
    """Defaults for a long training, and the fewest steps with them that keep the quality."""

    values: dict[str, Any]
    fewest_steps: dict[Role, int]


# A GPU needs large batches to stay busy, and fewer steps need higher learning rates. The largest
# batch size comes first.
_GPU_BATCHES: tuple[dict[str, Any], ...] = (
    {"syntax.batch_size": 16_384, "kg.batch_size": 4096, "lr": 0.3, "bias_lr": 1.0},
    {"batch_size": 4096, "lr": 0.3, "bias_lr": 0.6},
)
_FOR_GPUS = [
    _LargeData(values | {"order": "permuted"}, {"syntax": 3000, "kg": 1500})
    for values in _GPU_BATCHES
]
# A CPU's time follows the pool, which can be smaller in a long training.
_FOR_CPUS = _LargeData(
    {"batch_size": 4096, "pool": 42, "kg.lr": 0.6, "syntax.lr": 0.3, "bias_lr": 1.0}
    | {"order": "permuted"},
    {"syntax": 10_000, "kg": 1500},
)
# The CPU's defaults were tuned together, so a user who sets one of these gets none of them.
_TUNED_TOGETHER = {"lr", "bias_lr", "pool", "chunk", "loss"}
# What new runs no longer take, but a stored one may have begun with.
_FORMER: tuple[dict[str, Any], ...] = (
    {"pool": 32, "chunk": 64},
    *_GPU_BATCHES,
    {"batch_size": 4096, "syntax.pool": 42, "kg.lr": 0.5, "syntax.lr": 0.3, "bias_lr": 0.6}
    | {"order": "permuted"},
)


def for_device(
    settings: Settings, device: str, examples: Mapping[Graph, int] | None = None
) -> Settings:
    """Return `settings` with the defaults that suit `device` and the size of the data.

    That is the largest batch size that still gives enough steps, with its learning rates.
    `examples` is each graph's number of examples per epoch. Without it, the data is assumed to be
    large enough for any batch size.
    """
    given = {key.rpartition(".")[2] for key in settings.given()}
    is_as_measured = all(settings.of(g).sampler == "shared" for g in (*ROLES, *settings.graphs))
    if "batch_size" in given or not is_as_measured or settings.table == "zero":
        return settings
    if device == "cuda":
        choices = _FOR_GPUS if "syntax" in settings.roles else _FOR_GPUS[1:]
    else:
        choices = [_FOR_CPUS] if "syntax" in settings.roles and not given & _TUNED_TOGETHER else []
    for values, fewest_steps in choices:
        larger = _where_valid(settings, values)
        steps = _steps_by_role(larger, examples or {})
        if larger is not settings and all(steps[role] >= fewest_steps[role] for role in steps):
            return larger
    return settings


def with_original_defaults(settings: Settings, stored: Settings) -> Settings:
    """Return `settings` with the defaults that the `stored` training began with.

    So the same command still resumes a training after the defaults have changed.
    """
    begun = stored.affecting_results().items()
    current = (each.values for each in (*_FOR_GPUS, _FOR_CPUS))
    choices = (_where_valid(settings, v) for v in ({}, *_FORMER, *current))
    # Take the choice closest to `stored`, so that if resuming is refused, the message names only
    # what the user has changed.
    return min(choices, key=lambda choice: len(choice.affecting_results().items() - begun))


def _steps_by_role(settings: Settings, examples: Mapping[Graph, int]) -> dict[Role, float]:
    steps = dict.fromkeys(filter(settings.roles.__contains__, map(role_of, examples)), 0.0)
    for graph in (graph for graph in examples if role_of(graph) in steps):
        own = settings.of(graph)
        steps[role_of(graph)] += own.epochs * examples[graph] / own.batch_size
    return steps


def _where_valid(settings: Settings, defaults: Mapping[str, Any]) -> Settings:
    try:
        return settings.with_defaults(defaults)
    except ValidationError:  # the defaults conflict with what the user has set
        return settings
