"""Defaults that depend on the device and the data, and on the release in which a training began.

docs/speed.md gives the reasons for them.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from pydantic import ValidationError

from mugdist.config.settings import ROLES, Graph, Role, Settings, role_of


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
