"""Trying a plug-in's architecture and loss on a few numbers, so that mistakes show at once."""

from collections.abc import Iterable

import torch
from torch import Tensor

from mugdist.config.plugins import blaming, place_of, plugin_of
from mugdist.config.settings import Graph, GraphSettings, Settings
from mugdist.errors import MugdistError
from mugdist.model.geometry import ARCHITECTURES, LOSSES, Architecture

_EXAMPLES = 3


def check_plugin_parts(settings: Settings, graphs: Iterable[Graph]) -> None:
    """Refuse a part that fails or returns the wrong shape, and warn of one that is suspect."""
    generator = torch.Generator().manual_seed(0)
    if (architecture := ARCHITECTURES.find(settings.architecture)).plugin:
        _check_architecture(architecture, settings.dim, generator)
    for own in map(settings.of, graphs):
        if plugin_of(LOSSES.find(own.loss)):
            _check_loss(own, generator)


def _check_architecture(architecture: Architecture, dim: int, generator: torch.Generator) -> None:
    transform, title = architecture.transform, f"the architecture {architecture.name}"
    count = 1 + len(architecture.arguments)
    inputs = torch.randn(count, _EXAMPLES, dim, generator=generator)
    copies = [each.clone() for each in inputs]
    with blaming(transform, title):
        found = transform(*copies)
        _require_shape(found, (_EXAMPLES, dim), "[n, dim]", f"{place_of(transform)}: {title}")
        alone = transform(*inputs[:, :1].clone())
    subject = f"{place_of(transform)}: {title}"
    if not torch.equal(torch.stack(copies), inputs):
        raise MugdistError(
            f"{subject} changes its arguments, which would spoil a model's vectors; write "
            "x = x * y in place of x *= y"
        )
    if not torch.allclose(alone, found[:1], rtol=1e-3, atol=1e-4, equal_nan=True):
        raise MugdistError(
            f"{subject} gives an example another query when it is alone, so answers would depend "
            "on the batch; take sums and norms over the last dimension only"
        )


def _check_loss(own: GraphSettings, generator: torch.Generator) -> None:
    function, title = LOSSES.find(own.loss), f"the loss {own.loss}"
    scores = torch.randn(_EXAMPLES, 1 + own.width, generator=generator, requires_grad=True).clone()
    with blaming(function, title):
        found = function(scores[:, 0], scores[:, 1:], own)
    subject = f"{place_of(function)}: {title}"
    _require_shape(found, (_EXAMPLES,), "one loss for each example, [n]", subject)
    if not found.requires_grad:
        raise MugdistError(f"{subject} has no gradient; compute it from the scores with torch")


def _require_shape(found: object, shape: tuple[int, ...], meaning: str, subject: str) -> None:
    if isinstance(found, Tensor) and found.shape == shape and found.is_floating_point():
        return
    given = f"{found.dtype} {[*found.shape]}" if isinstance(found, Tensor) else type(found).__name__
    raise MugdistError(
        f"{subject} must return real numbers: {meaning}, here {[*shape]}. It returned {given}"
    )
