"""`prepare --dry-run`, which reads the start of each file and writes nothing."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from mugdist.config.preparing import PrepareSettings
from mugdist.config.settings import SYNTAX, Graph
from mugdist.data import advice
from mugdist.data.dataset import Account, Input, corpus_account
from mugdist.data.inputs import GraphSources, examine_inputs
from mugdist.data.knowledge import GraphReading
from mugdist.data.parses import Parser
from mugdist.data.scan import Tally, first_arcs
from mugdist.files.conllu import Parsed, parse_block, sentence_blocks
from mugdist.files.corpus import Source, read_extracted
from mugdist.files.passages import read_passages
from mugdist.files.text import Block, normalise_word
from mugdist.files.triples import Split

MOST_ROWS = 100_000  # of each file of a knowledge graph

_MOST_CHARACTERS = 2000  # of each raw text


class Preview(NamedTuple):
    """What the starts of one graph's files hold."""

    account: Account
    words: int
    relations: int
    triples: int


def preview(
    kg: GraphSources, corpus: Sequence[Path], settings: PrepareSettings
) -> dict[Graph, Preview]:
    splits, sources, pipeline = examine_inputs(kg, corpus, settings)
    tally, previews, readings = Tally(), {}, {}
    for graph, files in splits.items():
        if files["train"] != Path(settings.wordnet or ""):  # WordNet has only one reading
            readings[graph] = GraphReading(settings, MOST_ROWS)
            counts = tally.kg_count[graph], tally.relations[graph]
            previews[graph] = _of_graph(files, readings[graph], *counts)
    is_whole = not (settings.wordnet or any(each.is_cut_short for each in readings.values()))
    for graph, reading in readings.items():
        path = splits[graph]["train"]
        advice.check_graph(graph, path, reading.order, tally, settings, bool(corpus), is_whole)
    if sources:
        previews[SYNTAX] = _of_corpus(sources, settings, Parser(pipeline) if pipeline else None)
    return previews


def _of_graph(
    files: dict[Split, Path], reading: GraphReading, words: Counter[str], relations: Counter[str]
) -> Preview:
    """Read the start of each file, and count its `words` and `relations`."""
    total = 0
    for split, path in files.items():
        for head, relation, tail in reading.triples(path, split):
            # Beyond its start, a long training file may hold any word.
            uses = split == "train" or reading.is_cut_short
            words.update({head: uses, tail: uses})
            relations[relation] += uses
            total += 1
    return Preview(reading.account(words, relations), len(words), len(relations), total)


def _of_corpus(
    sources: Sequence[Source], settings: PrepareSettings, parser: Parser | None
) -> Preview:
    inputs, words, relations, total, masked = [], set[str](), set[str](), 0, 0
    for source in sources:
        parsed = _start_of(source, settings, parser)
        inputs.append(
            Input.of(source.path.name, "corpus", source.title, first_arcs(parsed, settings))
        )
        forms = {*parsed.governors, *parsed.dependents}
        words.update(normalise_word(form, settings.keep_case) for form in forms)
        relations.update(parsed.relations)
        total, masked = total + len(parsed.relations), masked + parsed.masked_sentences
    advice.warn_if_absurd(sources[0].path, sorted(words), sorted(relations), "--corpus-")
    return Preview(corpus_account(inputs, masked), len(words), len(relations), total)


def _start_of(source: Source, settings: PrepareSettings, parser: Parser | None) -> Parsed:
    path, dialect = source.path, settings.corpus_dialect
    if source.is_extracted:
        return next(read_extracted(source, dialect), (Parsed(), []))[0]
    if parser and source.format == "text":
        start = next(read_passages(path, dialect))[:_MOST_CHARACTERS]
        block = Block(1, parser.parse(start).split("\n"))
    else:
        block = next(sentence_blocks(path, dialect))
    return parse_block(path, block, settings.link_lemmas, settings.window)
