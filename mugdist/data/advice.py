"""Warnings about data that can be read, but is probably not what the user meant."""

import logging
from collections import Counter, defaultdict
from collections.abc import Collection
from pathlib import Path

import numpy as np

from mugdist.config.preparing import PrepareSettings
from mugdist.config.settings import ROLES, SYNTAX, Graph, Settings, title_of
from mugdist.data.clean import is_clean
from mugdist.data.dataset import Dataset
from mugdist.data.scan import Tally
from mugdist.data.subsample import examples_per_epoch
from mugdist.data.vocabulary import WORDNET_HYPERNYM
from mugdist.errors import MugdistError, counted, first_few, quoted, suggestion
from mugdist.files.conllu import LEMMA, NEAR
from mugdist.files.edge_columns import truth_of
from mugdist.files.fields import bare_name
from mugdist.files.schema import Order, is_number
from mugdist.files.triples import SENSE

_FEW_SHARED_WORDS = 0.01  # as a fraction of the smaller graph's words
_FEW_PASSES = 0.5  # passes over a subsampled graph, summed over all its epochs
_MANY_RELATIONS = 50
_MOST_NAMES = 12
_CELL_ERRORS = ("#N/A", "#NAME?", "#REF!", "#VALUE!", "#DIV/0!")
_log = logging.getLogger(__name__)


def check_graph(
    graph: Graph,
    path: Path,
    order: Order,
    tally: Tally,
    settings: PrepareSettings,
    has_corpus: bool,
    is_whole: bool = True,
) -> None:
    """Warn or raise an error if a knowledge graph seems to have been misread.

    `tally` covers all knowledge graphs, since only one of them needs the hypernym relation.
    `order` is how the columns of `path` were read, and is empty if it is no table. Unless the tally
    `is_whole`, a relation that it lacks may come later in a file.
    """
    relations, words, hypernym = (
        sorted(tally.relations[graph]),
        tally.kg_count[graph],
        settings.hypernym,
    )
    wanted = hypernym or WORDNET_HYPERNYM
    lacks_it = is_whole and not any(wanted in names for names in tally.relations.values())
    warn_if_absurd(path, words, relations)
    has_many = len(relations) > _MANY_RELATIONS
    if "relation" in order and wanted not in relations and wanted in words:
        cause = f"{quoted(wanted)} stands where a word should"
        remedy = f"give the order, like {_swapped(order)}"
        if hypernym:
            raise MugdistError(f"{path}: {cause}; {remedy}")
        _log.warning("%s: %s; %s", path, cause, remedy)
        return
    if hypernym and lacks_it:
        hint = "check --columns" if has_many else suggestion(hypernym, relations)
        raise MugdistError(f"{path}: has no relation {quoted(hypernym)} for --hypernym; {hint}")
    triples = words.total() // 2
    if "relation" in order and has_many and len(relations) > min(triples, len(words)) / 10:
        _log.warning(
            "%s: %s relations in %s triples are very many; if the middle column is not the "
            "relation, give the order, like %s",
            path,
            f"{len(relations):,}",
            f"{triples:,}",
            _swapped(order),
        )
    elif lacks_it:
        _log.info(
            "%s has no relation %s; for entailment, name the one that means 'is a kind of' with "
            "--hypernym. It has %s",
            path,
            WORDNET_HYPERNYM,
            _some(relations),
        )
    _warn_of_typos(path, relations, words)
    if has_corpus and (reason := _why_not_words(words)):
        _log.warning("%s: a corpus can share almost no words with this graph: %s", path, reason)


def warn_if_absurd(
    path: Path, words: Collection[str], relations: Collection[str], prefix: str = "--"
) -> None:
    """Warn of a result that a file seldom means, and that a wrong reading often gives."""
    if len(words) == 1:
        finding = f"its only word is {_some([*words])}"
    elif len(relations) > len(words):
        finding = f"it has more relations ({len(relations):,}) than words ({len(words):,})"
    elif words and all(map(is_number, words)):
        finding = f"all its words are numbers, like {quoted(next(iter(words)))}"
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


def require_words(path: Path, tally: Tally) -> None:
    if tally.corpus["masked"] and not tally.corpus_count:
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
        names = [vocabulary.words[index] for index in np.flatnonzero(vocabulary.member[graph])]
        remedy = _why_not_words(names) or (
            f"the {title_of(graph)} has names like {quoted(names[0])}; spell them as the corpus "
            "does, in its language, or check --columns and --min-count"
        )
        _log.warning(
            "the two graphs share almost no words (%d), so neither will teach the other: %s",
            shared,
            remedy,
        )


def warn_of_stated_triples(dataset: Dataset) -> None:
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


def check_corpus(path: Path, relations: Collection[str]) -> None:
    if "amod" not in relations:
        _log.info(
            "%s has no relation amod, so phrases can be composed by add alone. It has %s",
            path,
            _some(sorted(relations)),
        )


def check_added_triples(relations: Collection[str], settings: PrepareSettings) -> None:
    if settings.link_lemmas and LEMMA not in relations:
        _log.warning("--link-lemmas added nothing: it needs a corpus with lemmas")
    if settings.window and NEAR not in relations:
        _log.warning("--window added nothing: it needs a corpus of sentences")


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


def _swapped(order: Order) -> str:
    """Return the --columns that exchanges the relation and the tail."""
    other = {"relation": "tail", "tail": "relation"}
    return f"--columns {','.join(other.get(name, name) for name in order)}"


def _warn_of_typos(path: Path, relations: list[str], words: Counter[str]) -> None:
    """Warn of relations that differ only by case or punctuation, and of cells like `#REF!`."""
    spellings = defaultdict(list)
    for name in relations:
        spellings[bare_name(name)].append(name)
    for names in [each for bare, each in spellings.items() if bare and len(each) > 1][:_MOST_NAMES]:
        _log.warning(
            "%s: %s are separate relations; if they are one, spell them alike", path, _some(names)
        )
    if errors := [name for name in _CELL_ERRORS if {name, name.lower()} & words.keys()]:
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
