"""The values of the settings that the user leaves unset.

A default depends on the dataset and on nothing else: not on the device, the command or another
setting. So typing a default changes nothing. docs/settings.md lists them.
"""

import logging
from collections.abc import Mapping
from typing import Any, Protocol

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
    varying = {"method", *_LARGE_BATCHES, *(_LARGE_RATES if asked.table == "sharded" else ())}
    untrained = {*ROLES} - {*resolved.roles}
    taken = [
        f"{key}={value}"
        for key, value in resolved.flat().items()
        if key.split(".")[0] not in untrained
        and key not in given
        and (key in varying or value != usual.get(key))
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
