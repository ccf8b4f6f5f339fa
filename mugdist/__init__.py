"""Distributed training of Multi-Graph (MuG) embedding models.

The names here and in `mugdist.api` are the stable Python interface. Other modules are internal.
"""

import importlib
from typing import TYPE_CHECKING

from mugdist.errors import MugdistError, StoppedError, UnknownWordError

if TYPE_CHECKING:
    from mugdist import api
    from mugdist.config.settings import Composition
    from mugdist.evaluate.benchmark import Benchmark, Figures
    from mugdist.evaluate.catalogue import benchmark
    from mugdist.evaluate.model_view import ModelView
    from mugdist.model.geometry import Initial, architecture, loss
    from mugdist.use.embeddings import Embeddings, Entailment, Match, load
    from mugdist.use.export import ExportFormat
    from mugdist.use.module import TripleScorer

__version__ = "0.4.0"
__all__ = [
    "Benchmark",
    "Composition",
    "Embeddings",
    "Entailment",
    "ExportFormat",
    "Figures",
    "Initial",
    "Match",
    "ModelView",
    "MugdistError",
    "StoppedError",
    "TripleScorer",
    "UnknownWordError",
    "api",
    "architecture",
    "benchmark",
    "load",
    "loss",
]
_HOMES = {
    "Benchmark": "evaluate.benchmark",
    "Figures": "evaluate.benchmark",
    "Initial": "model.geometry",
    "ModelView": "evaluate.model_view",
    "TripleScorer": "use.module",
    "architecture": "model.geometry",
    "benchmark": "evaluate.catalogue",
    "loss": "model.geometry",
}

if not TYPE_CHECKING:

    def __getattr__(name):
        """Import a name on its first use, since some need torch, which takes seconds."""
        if name not in __all__:
            raise AttributeError(f"module 'mugdist' has no attribute {name!r}")
        if name == "api":
            return importlib.import_module("mugdist.api")
        home = _HOMES.get(name, "use.embeddings")
        return getattr(importlib.import_module(f"mugdist.{home}"), name)

    def __dir__():
        return sorted({*globals(), *__all__})
