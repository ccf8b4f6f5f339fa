"""`--closure`: adding what a transitive relation implies, so that a dog is an animal too."""

import logging
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from mugdist.data import engine
from mugdist.data.engine import Database
from mugdist.errors import MugdistError
from mugdist.progress import Progress

MOST_TRIPLES = 50_000_000

_MANY_TRIPLES = 5_000_000
_SAMPLED_WORDS = 1000
# UNION drops the pairs that were found before, so a cycle ends.
_REACHED = """
    with recursive reached as (
        select head, tail from edges where head in ({starts})
        union select reached.head, edges.tail from reached join edges on edges.head = reached.tail)
"""
_Node = TypeVar("_Node", bound=Hashable)
_log = logging.getLogger(__name__)


def ancestors(node: _Node, parents: Callable[[_Node], Iterable[_Node]]) -> set[_Node]:
    """Return all that lies above `node`. In a cycle, that is everything but the node itself."""
    found, waiting = {node}, [node]
    while waiting:
        new = set(parents(waiting.pop())) - found
        found |= new
        waiting += new
    return found - {node}


def implied_triples(database: Database, relation: int, subject: str) -> Iterator[NDArray[np.int32]]:
    """Yield the new triples that the relation's chains in `stated` imply, int32[n, 3]."""
    query = """create or replace table edges as
               select distinct head_sense as head, tail_sense as tail from stated
               where relation = ?"""
    database.execute(query, [relation])
    size = _estimate_size(database, subject)
    query = _REACHED.format(starts="select head from edges")
    with Progress("taking the closure", size, "triples") as progress:
        for batch in engine.stream(
            database, f"{query} from reached anti join edges using (head, tail)"
        ):
            relations = np.full(len(batch), relation, np.int32)
            yield np.stack([batch["head"], relations, batch["tail"]], axis=1)
            progress.advance(len(batch))


def _estimate_size(database: Database, subject: str) -> int:
    """Follow the chains from a sample of words, and stop as soon as the size is too large."""
    words = engine.count(database, "select count(distinct head) from edges")
    scale = max(1, words / _SAMPLED_WORDS)
    starts = f"select distinct head from edges order by md5(head::text) limit {_SAMPLED_WORDS}"
    most = int(MOST_TRIPLES / scale) + 1
    query = f"{_REACHED.format(starts=starts)} select count(*) from (from reached limit {most})"
    if (found := engine.count(database, query)) == most:
        raise MugdistError(
            f"{subject} would have over {MOST_TRIPLES:,} triples. A taxonomy's is seldom so "
            "large; check that the relation has one direction, and that its names keep their senses"
        )
    if (size := round(found * scale)) > _MANY_TRIPLES:
        _log.warning("%s will have about %s triples", subject, f"{round(size, -3):,}")
    return size
