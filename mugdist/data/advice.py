"""Warnings about data that can be read, but is probably not what the user meant."""

import logging
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mugdist.config.preparing import NO_PARSER, PrepareSettings
from mugdist.config.settings import ROLES, SYNTAX, Graph, Settings, title_of
from mugdist.data.clean import is_clean
from mugdist.data.dataset import Dataset
from mugdist.data.subsample import examples_per_epoch
from mugdist.data.vocabulary import WORDNET_HYPERNYM
from mugdist.errors import MugdistError, counted, first_few, quoted, suggestion
from mugdist.files.conllu import LEMMA, NEAR
from mugdist.files.schema import Order, bare_name, is_number
from mugdist.files.triples import SENSE, truth_of
from mugdist.progress import Progress

SAMPLED_WORDS = 10_000
CELL_ERRORS = [
    spell(name)
    for name in ("#N/A", "#NAME?", "#REF!", "#VALUE!", "#DIV/0!")
    for spell in (str.upper, str.lower)
]

_FEW_SHARED_WORDS = 0.01  # as a fraction of the smaller graph's words
_FEW_PASSES = 0.1  # passes over a subsampled graph, summed over all its epochs
_MANY_RELATIONS = 50
_MOST_NAMES = 12
_log = logging.getLogger(__name__)


class WordSample(NamedTuple):
    some: list[str]
    total: int  # of all words
    has_types: bool = False


def blame_order(path: Path, order: Order, is_head: bool, settings: PrepareSettings) -> None:
    """Complain that the hypernym relation was read as a word, and give the right order."""
    names = iter(("relation", "head", "tail") if is_head else ("head", "tail", "relation"))
    columns = ",".join(next(names) if c in ("head", "relation", "tail") else c for c in order)
    cause = f"{quoted(settings.hypernym or WORDNET_HYPERNYM)} stands where a word should"
    message = f"{path}: {cause}; give the order, like --columns {columns}"
    if settings.hypernym:
        raise MugdistError(message)
    _log.warning("%s", message)


def check_graph(
    path: Path,
    words: WordSample,
    relations: list[str],
    settings: PrepareSettings,
    has_corpus: bool,
    lacks_hypernym: bool,
) -> None:
    """Warn or raise an error if a knowledge graph seems to have been misread.

    `lacks_hypernym` says that no graph has that relation.
    """
    warn_if_absurd(path, words, relations)
    if lacks_hypernym and (hypernym := settings.hypernym):
        has_many = len(relations) > _MANY_RELATIONS
        hint = "check --columns" if has_many else suggestion(hypernym, relations)
        raise MugdistError(f"{path}: has no relation {quoted(hypernym)} for --hypernym; {hint}")
    if lacks_hypernym and has_corpus:
        _log.info(
            "%s has no relation %s; for entailment, name the one that means 'is a kind of' with "
            "--hypernym. It has %s",
            path,
            WORDNET_HYPERNYM,
            _some(relations),
        )
    _warn_of_typos(path, relations, words.some)
    if has_corpus and (reason := _why_not_words(words.some)):
        _log.warning("%s: a corpus can share almost no words with this graph: %s", path, reason)


def warn_if_absurd(
    path: Path, words: WordSample, relations: Collection[str], prefix: str = "--"
) -> None:
    """Warn of a result that a file seldom means, and that a wrong reading often gives."""
    if words.total == 1:
        finding = f"its only word is {_some(words.some)}"
    elif len(relations) > words.total:
        finding = f"it has more relations ({len(relations):,}) than words ({words.total:,})"
    elif words.some and all(map(is_number, words.some)) and not words.has_types:
        finding = f"all its words are numbers, like {quoted(words.some[0])}, and have no types"
    elif relations and all(map(is_number, relations)):
        finding = f"all its relations are numbers, like {quoted(next(iter(relations)))}"
    elif len(relations) > 1 and None not in map(truth_of, relations):
        finding = f"its relations are {_some([*relations])}, which look like labels"
    else:
        return
    _log.warning(
        "%s: %s; if that is not meant, compare its first triples in the summary with the file, "
        "and see %scolumns",
        path,
        finding,
        prefix,
    )


def check_dataset(dataset: Dataset, corpus: Sequence[Path]) -> None:
    """Give the advice that needs the finished dataset."""
    vocabulary, settings = dataset.vocabulary, dataset.manifest.settings
    relations = vocabulary.relations[SYNTAX]
    if corpus and "amod" not in relations and settings.parser != NO_PARSER:
        message = "%s has no relation amod, so phrases can be composed by add alone. It has %s"
        _log.info(message, corpus[0], _some(relations))
    if corpus:
        warn_if_absurd(corpus[0], _sample(dataset, SYNTAX), relations, "--corpus-")
    if settings.link_lemmas and LEMMA not in relations:
        _log.warning("--link-lemmas added nothing: it needs a corpus with lemmas")
    if settings.window and NEAR not in relations:
        _log.warning("--window added nothing: it needs a corpus of sentences")
    warn_of_few_shared_words(dataset)
    with Progress("checking the held-out triples"):
        _warn_of_stated_triples(dataset)


def _sample(dataset: Dataset, graph: Graph) -> WordSample:
    ids = np.flatnonzero(dataset.vocabulary.member[graph])
    return WordSample(
        [*dataset.vocabulary.words.take(ids[:: 1 + len(ids) // SAMPLED_WORDS])], len(ids)
    )


def require_words(path: Path, masked_sentences: int, words: Collection[str]) -> None:
    if masked_sentences and not words:
        raise MugdistError(
            f"{path}: its words are withheld, for every one is written _. Some treebanks are "
            "published so for their licence; restore the text as the treebank's README says"
        )


def warn_of_few_shared_words(dataset: Dataset) -> None:
    """Warn if a knowledge graph shares too few words with the corpus for joint training to help."""
    graphs = dataset.manifest.graphs
    for graph in graphs.keys() - {SYNTAX} if SYNTAX in graphs else ():
        vocabulary = dataset.vocabulary
        shared = int((vocabulary.member[graph] & vocabulary.member[SYNTAX]).sum())
        if shared >= _FEW_SHARED_WORDS * min(graphs[graph].words, graphs[SYNTAX].words):
            continue
        names = _sample(dataset, graph).some
        remedy = _why_not_words(names) or (
            f"the {title_of(graph)} has names like {quoted(names[0])}; spell them as the corpus "
            "does, in its language, or check --columns and --min-count"
        )
        _log.warning(
            "the two graphs share almost no words (%d), so neither will teach the other: %s",
            shared,
            remedy,
        )


def _warn_of_stated_triples(dataset: Dataset) -> None:
    """Say how many held-out triples are not clean."""
    for graph, entry in dataset.manifest.graphs.items():
        for split, shard in entry.held_out.items():
            if count := int((~is_clean(dataset, dataset.read(shard))).sum()):
                _log.warning(
                    "%s of the %s of the %s are not clean: each is a self-loop, or training joins "
                    "its two words. They raise the MRR, and the clean MRR leaves them out",
                    f"{count:,}",
                    counted(shard.triples, f"{split} triple"),
                    title_of(graph),
                )


def describe_subsampling(dataset: Dataset, settings: Settings) -> None:
    for graph, examples in examples_per_epoch(dataset, settings).items():
        if (share := examples / dataset.examples[graph]) == 1:
            continue
        section = graph if graph in ROLES else f"graphs.{graph}"
        kept = f"{section}.subsample keeps {share:.1%} of the triples in each epoch"
        if share * settings.of(graph).epochs < _FEW_PASSES:
            _log.warning("%s, so most are never trained; raise it, or %s.epochs", kept, section)
        else:
            _log.info("%s", kept)


def _warn_of_typos(path: Path, relations: list[str], words: list[str]) -> None:
    """Warn of relations that differ only by case or punctuation, and of cells like `#REF!`."""
    spellings = defaultdict(list)
    for name in relations:
        spellings[bare_name(name)].append(name)
    for names in [each for bare, each in spellings.items() if bare and len(each) > 1][:_MOST_NAMES]:
        _log.warning(
            "%s: %s are separate relations; if they are one, spell them alike", path, _some(names)
        )
    if errors := [word.upper() for word in words if word in CELL_ERRORS]:
        _log.warning("%s: a spreadsheet's errors are read as words: %s", path, _some(errors))


def _some(names: list[str]) -> str:
    return first_few([*map(quoted, names)], _MOST_NAMES)


def _why_not_words(names: Collection[str]) -> str | None:
    def example(names_like_it: list[str]) -> str | None:
        is_pattern = 2 * len(names_like_it) > len(names)
        return quoted(names_like_it[0]) if is_pattern else None

    if sense := example([name for name in names if SENSE.search(name)]):
        return f"its names keep their senses, like {sense}; leave out --keep-senses"
    if code := example([n for n in names if "/" in n or 2 * sum(map(str.isdigit, n)) >= len(n)]):
        return (
            f"its names are ids, like {code}; use the graph's version with words, which for "
            "WN18RR is the wn18rr/ of `mugdist fetch`"
        )
    return None
