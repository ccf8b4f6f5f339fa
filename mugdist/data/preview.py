"""`prepare --dry-run`, which reads the start of each file and writes nothing."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mugdist.config.preparing import PrepareSettings
from mugdist.config.settings import SYNTAX, Graph
from mugdist.data import advice
from mugdist.data.dataset import Account, Input, corpus_account
from mugdist.data.inputs import GraphSources, examine_inputs
from mugdist.data.knowledge import read_knowledge
from mugdist.data.parses import Parser
from mugdist.data.scan import blocks_of, first_arcs, triples_of
from mugdist.disk.scratch import temporary_folder
from mugdist.files.conllu import Parsed, Sentences
from mugdist.files.corpus import Source, read_extracted
from mugdist.files.passages import read_passages
from mugdist.files.text import normalise_word

MOST_ROWS = 100_000  # of each file of a knowledge graph

_MOST_CHARACTERS = 2000  # of each raw text


class Preview(NamedTuple):
    """What the starts of one graph's files hold."""

    account: Account
    words: int
    relations: int
    triples: int
    types: dict[str, int]  # how many words each has


def preview(
    kg: GraphSources, corpus: Sequence[Path], settings: PrepareSettings
) -> dict[Graph, Preview]:
    files, sources, pipeline = examine_inputs(kg, corpus, settings)
    previews = {}
    if files := {graph: each for graph, each in files.items() if not each[0].is_wordnet}:
        whole = {"split": None, "closure": (), "withhold": (), "withhold_words": ()}
        as_read = settings.model_copy(update=whole | {"keep_held_out": True})
        with temporary_folder() as scratch:
            _, graphs = read_knowledge(files, as_read, scratch, bool(corpus), MOST_ROWS)
        for name, graph in graphs.items():
            triples = graph.read["triples"] + sum(map(len, graph.held_out.values()))
            counts = int(graph.member.sum()), len(graph.relations), triples
            previews[name] = Preview(graph.stated.account, *counts, graph.types)
    if sources:
        previews[SYNTAX] = _of_corpus(sources, settings, Parser(pipeline) if pipeline else None)
    return previews


def _of_corpus(
    sources: Sequence[Source], settings: PrepareSettings, parser: Parser | None
) -> Preview:
    inputs, words, relations, total, masked = [], set[str](), set[str](), 0, 0
    for source in sources:
        parsed = _start_of(source, settings, parser)
        inputs.append(
            Input.of(source.path.name, "corpus", source.title, first_arcs(parsed, settings))
        )
        for governor, relation, dependent in parsed.named():
            words.update(normalise_word(w, settings.keep_case) for w in (governor, dependent))
            relations.add(relation)
        total, masked = total + len(parsed.triples), masked + parsed.masked_sentences
    advice.warn_if_absurd(
        sources[0].path,
        advice.WordSample(sorted(words), len(words)),
        sorted(relations),
        "--corpus-",
    )
    return Preview(corpus_account(inputs, masked), len(words), len(relations), total, {})


def _start_of(source: Source, settings: PrepareSettings, parser: Parser | None) -> Parsed:
    path, dialect = source.path, settings.corpus_dialect
    if source.is_extracted:
        return next(read_extracted(source, dialect), Parsed([], [], np.empty((0, 3), int), 0))
    if parser and source.format == "text":
        start = next(read_passages(path, dialect))[:_MOST_CHARACTERS]
        return triples_of(path, Sentences(1, parser.parse(start)), settings)
    return triples_of(path, next(blocks_of(source, settings)), settings)
