"""Distributed training of Multi-Graph (MuG) embedding models.

The names here and in `mugdist.api` are the stable Python interface. Other modules are internal.
"""

from typing import TYPE_CHECKING

from mugdist.errors import MugdistError, UnknownWordError

if TYPE_CHECKING:
    from mugdist.use.embeddings import Embeddings, Entailment, Match, load

__version__ = "0.3.0"
__all__ = ["Embeddings", "Entailment", "Match", "MugdistError", "UnknownWordError", "load"]

if not TYPE_CHECKING:

    def __getattr__(name):
        """These import torch, which takes seconds, so not before they are used."""
        if name not in __all__:
            raise AttributeError(f"module 'mugdist' has no attribute {name!r}")
        from mugdist.use import embeddings

        return getattr(embeddings, name)

    def __dir__():
        return sorted({*globals(), *__all__})
