"""Guessing from the start of its files how large a dataset will be, and how long it will take."""

import lzma
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from mugdist.config.preparing import PrepareSettings
from mugdist.config.settings import SYNTAX, Graph
from mugdist.data.graph_names import GraphSources
from mugdist.data.inputs import find_inputs
from mugdist.files.archives import open_bytes
from mugdist.files.corpus import identify

_SAMPLE_BYTES = 2**18
_MOST_SAMPLES = 8
# These figures are measured in docs/results.md. The rates are for one core.
_TRIPLES_PER_TOKEN = 0.8
_PARSED_PER_SECOND, _READ_PER_SECOND = 7_400, 190_000


class SizeEstimate(NamedTuple):
    examples: dict[Graph, int]  # per epoch
    parsing_seconds: float  # on one core
    reading_seconds: float

    def seconds(self, cores: int) -> float:
        return (self.parsing_seconds + self.reading_seconds) / cores


def guess_sizes(
    kg: GraphSources, corpus: Sequence[Path], settings: PrepareSettings
) -> SizeEstimate | None:
    """Estimate the dataset's size and the time to prepare it.

    Return None if an input is a pipe or an archive's member, whose size is not known.
    """
    graphs = {graph: files["train"] for graph, files in find_inputs(kg, corpus).items()}
    if not all(path.is_file() for path in [*corpus, *graphs.values()]):
        return None
    sampled = corpus[:: max(1, len(corpus) // _MOST_SAMPLES)]
    scale = _bytes_of(corpus) / max(1, _bytes_of(sampled))
    raw = parsed = 0.0
    for path in sampled:
        if identify(path, settings).format == "text":
            raw += scale * _count(path, b" ")
        else:
            parsed += scale * _count(path, b"\n")
    facts = {graph: _count(path, b"\n") for graph, path in graphs.items()}
    triples = facts | {SYNTAX: _TRIPLES_PER_TOKEN * (raw + parsed)}
    return SizeEstimate(
        examples={name: 2 * round(count) for name, count in triples.items()},
        parsing_seconds=raw / _PARSED_PER_SECOND,
        reading_seconds=(parsed + sum(facts.values())) / _READ_PER_SECOND,
    )


def _count(path: Path, mark: bytes) -> float:
    """Estimate how often `mark` occurs in the file, assuming that all of it is like its start."""
    with open_bytes(path) as stream:
        sample = stream.read(_SAMPLE_BYTES)
    if len(sample) < _SAMPLE_BYTES:
        return sample.count(mark)
    with path.open("rb") as file:
        is_plain = file.read(len(sample)) == sample
    compress = lzma.compress if path.suffix in (".xz", ".bz2") else zlib.compress
    return sample.count(mark) * _bytes_of([path]) / len(sample if is_plain else compress(sample))


def _bytes_of(paths: Sequence[Path]) -> int:
    return sum(path.stat().st_size for path in paths)
