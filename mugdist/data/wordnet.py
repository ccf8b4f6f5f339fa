"""Turning WordNet's synsets into a graph of words, and into the tables that keep senses apart.

docs/data.md lists the graph's relations, and docs/formats.md the tables.
"""

import functools
import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mugdist.config.preparing import PrepareSettings
from mugdist.data import english as relations
from mugdist.data.closure import ancestors
from mugdist.data.english import SENSE_TABLES
from mugdist.data.holdout import Withheld
from mugdist.data.words import Words
from mugdist.files.text import normalise_word
from mugdist.files.triples import NamedTriple
from mugdist.files.wordnet import PARTS_OF_SPEECH, WordNet, open_wordnet

Synset = Any  # NLTK's classes have no type annotations
Lemma = Any

# A word names a synset as a tail if that is among this many of its senses. The limit is wider than
# for heads, since the head tells which sense is meant: a violin is an instrument, though not in the
# first sense of "instrument".
_SENSES_OF_A_TAIL = 9
# A later sense is left out if it was tagged this much less often than the word's first.
_RARE_SENSE = 0.1
# A word that is in more than this share of the definitions says nothing about any, like "have".
_COMMON_IN_GLOSSES, _FEW_GLOSSES = 0.01, 10
_GLOSS_WORD = re.compile("[a-z]{3,}")
_HYPONYMS_AS_RELATIVES = 20  # an answer reads the vector of each

# Each relation, with NLTK's methods that give its tails.
_OF_SYNSETS = {
    relations.DIRECT_HYPERNYM: ("hypernyms", "instance_hypernyms"),
    relations.HAS_PART: ("part_meronyms",),
    relations.HAS_MEMBER: ("member_meronyms",),
    relations.HAS_SUBSTANCE: ("substance_meronyms",),
    "_similar_to": ("similar_tos", "verb_groups"),
    "_also_see": ("also_sees",),
    "_attribute": ("attributes",),
    "_entailment": ("entailments",),
    "_cause": ("causes",),
    "_synset_domain_topic_of": ("topic_domains",),
}
_OF_LEMMAS = {
    relations.ANTONYM: "antonyms",
    "_derivationally_related_form": "derivationally_related_forms",
    "_pertainym": "pertainyms",
}


class _Sense(NamedTuple):
    word: str
    lemma: Lemma
    is_common: bool  # among the senses of its word
    is_first: bool  # among the words of its synset
    is_name: bool  # whether it has several words


def wordnet_triples(source: Path, hypernym: str, senses: int, keep_case: bool) -> list[NamedTriple]:
    """Return the distinct triples of each word's first `senses` senses per part of speech."""
    with open_wordnet(source) as wordnet:
        graph = _WordGraph(wordnet, hypernym, senses, keep_case)
        return sorted({triple for triple in graph.triples() if triple[0] != triple[2]})


class _WordGraph:
    def __init__(self, wordnet: WordNet, hypernym: str, senses: int, keep_case: bool) -> None:
        self._wordnet, self._hypernym, self._keep_case = wordnet, hypernym, keep_case
        self._senses: dict[Synset, list[_Sense]] = defaultdict(list)
        for part in PARTS_OF_SPEECH:
            for lemmas in _senses_by_word(wordnet, part):
                for rank, lemma in enumerate(lemmas[: max(senses, _SENSES_OF_A_TAIL)]):
                    # The counts have add-one smoothing, since most senses were never tagged.
                    is_rare = lemma.count() + 1 < _RARE_SENSE * (lemmas[0].count() + 1)
                    word = self._word(lemma.name())
                    sense = _Sense(
                        word=word,
                        lemma=lemma,
                        is_common=rank < senses and not is_rare,
                        is_first=lemma.name() == lemma.synset().lemma_names()[0],
                        is_name=" " in word,
                    )
                    self._senses[lemma.synset()].append(sense)

    def triples(self) -> Iterator[NamedTriple]:
        glosses = _telling_words(self._wordnet, self._senses, _definition)
        for synset, senses in self._senses.items():
            tails = {
                self._hypernym: self._senses_of(ancestors(synset, _parents)),
                relations.SYNONYM: senses,
            } | {name: self._senses_of(_related(synset, name)) for name in _OF_SYNSETS}
            for head in (sense for sense in senses if sense.is_common):
                for name, each in tails.items():
                    kept = (tail for tail in each if self._keeps(head, name, tail))
                    yield from ((head.word, name, tail.word) for tail in kept)
                others = {"_gloss": [*map(self._word, glosses[synset])]} | {
                    name: [self._word(lemma.name()) for lemma in getattr(head.lemma, method)()]
                    for name, method in _OF_LEMMAS.items()
                }
                for name, words in others.items() if not head.is_name else ():
                    yield from ((head.word, name, word) for word in words if " " not in word)
        yield from self._inflections()

    def _keeps(self, head: _Sense, relation: str, tail: _Sense) -> bool:
        """Keep few of the triples of a name like "guinea pig".

        In full they would be over half of the graph, and would blur the vectors of single words.
        """
        if not (head.is_name or tail.is_name):
            return True
        is_taxonomic = relation in (self._hypernym, relations.DIRECT_HYPERNYM, relations.SYNONYM)
        is_telling = tail.is_first or head.word.endswith(f" {tail.word}")
        return is_taxonomic and is_telling and not (head.is_name and tail.is_name)

    def _inflections(self) -> Iterator[NamedTriple]:
        """Yield the irregular forms of nouns and verbs. A rule finds the regular ones."""
        for part, relation in (("n", relations.PLURAL_OF), ("v", relations.VERB_FORM_OF)):
            names = set(self._wordnet.all_lemma_names(part))
            for form, bases in self._wordnet.irregular_forms(part).items():
                for base in names.intersection(bases):
                    yield self._word(form), relation, self._word(base)

    def _senses_of(self, synsets: Iterable[Synset]) -> list[_Sense]:
        return [sense for synset in synsets for sense in self._senses.get(synset, ())]

    def _word(self, name: str) -> str:
        return normalise_word(name.replace("_", " "), self._keep_case)


def sense_tables(settings: PrepareSettings, words: Words) -> dict[str, NDArray[np.int64]]:
    """Return every sense of these words, by their ids, and what tells one sense from another."""
    assert settings.wordnet
    withheld = Withheld([*map(Path, settings.withhold)], [*map(Path, settings.withhold_words)])
    absent = {word for word, other in withheld.pairs if other is None}

    @functools.cache
    def id_of(name: str) -> int:
        word = normalise_word(name.replace("_", " "), settings.keep_case)
        return -1 if normalise_word(word) in absent else words.ids.get(word, -1)

    with open_wordnet(Path(settings.wordnet)) as wordnet:
        numbers: dict[Synset, int] = {}
        tables: dict[str, list[tuple[int, ...]]] = defaultdict(list)
        for part in PARTS_OF_SPEECH:
            for lemmas in _senses_by_word(wordnet, part):
                for rank, lemma in enumerate(lemmas):
                    name, number = lemma.name(), numbers.setdefault(lemma.synset(), len(numbers))
                    place = lemma.synset().lemma_names().index(name)
                    row = id_of(name), number, lemma.count(), rank, place, not name.islower()
                    tables["senses"].append(row)
        tables["senses"] = [row for row in tables["senses"] if row[0] >= 0]
        glosses, examples = (_telling_words(wordnet, numbers, f) for f in (_definition, _examples))
        for synset, number in numbers.items():
            # An adjective like "huge" has no hypernym, but is a satellite of "big".
            is_satellite = synset.pos() == "s"
            parents = synset.similar_tos() if is_satellite else _parents(synset)
            hyponyms = _other_hyponyms(synset)
            tag = [*PARTS_OF_SPEECH].index("a" if is_satellite else synset.pos())
            word = next((n for n in map(id_of, synset.lemma_names()) if n >= 0), -1)
            tables["synsets"].append((word, tag, len(hyponyms), bool(synset.usage_domains())))
            tables["hypernyms"] += [(number, numbers[parent]) for parent in sorted(parents)]
            near = [
                *sorted(parents),
                *hyponyms[:_HYPONYMS_AS_RELATIVES],
                *sorted(synset.topic_domains()),
            ]
            relatives = [*synset.lemma_names(), *(each.lemma_names()[0] for each in near)]
            bags = {
                "glosses": glosses[synset],
                "examples": examples[synset],
                "relatives": relatives,
            }
            for table, names in bags.items():
                tables[table] += [(number, each) for each in sorted({*map(id_of, names)} - {-1})]
    spelt = functools.cache(lambda form: words.spelt_like([form]).tolist())
    pairs = ((spelt(word), spelt(other)) for word, other in withheld.pairs if other)
    tables["withheld"] = [pair for sides in pairs for pair in itertools.product(*sides)]
    tables["withheld"].sort()  # a set of texts has another order in each process
    return {
        name: np.array(tables[name], np.int64).reshape(-1, len(columns))
        for name, columns in SENSE_TABLES.items()
    }


def _senses_by_word(wordnet: WordNet, part: str) -> Iterator[list[Lemma]]:
    """Yield each word's senses in one part of speech, the commonest first."""
    for name in wordnet.all_lemma_names(part):
        yield [*{lemma.synset(): lemma for lemma in wordnet.lemmas(name, part)}.values()]


def _definition(synset: Synset) -> str:
    return str(synset.definition())


def _examples(synset: Synset) -> str:
    return " ".join(synset.examples())


def _telling_words(
    wordnet: WordNet, synsets: Iterable[Synset], text_of: Callable[[Synset], str]
) -> dict[Synset, list[str]]:
    """Return the base forms of the words in each synset's text, without the commonest."""
    base_of = functools.cache(wordnet.morphy)
    found = {
        synset: set(filter(None, map(base_of, _GLOSS_WORD.findall(text_of(synset).lower()))))
        for synset in synsets
    }
    uses = Counter(word for words in found.values() for word in words)
    most = max(_COMMON_IN_GLOSSES * len(found), _FEW_GLOSSES)
    return {synset: [w for w in words if uses[w] <= most] for synset, words in found.items()}


def _other_hyponyms(synset: Synset) -> list[Synset]:
    """Return the hyponyms that are no compounds of its own words, the commonest first.

    `calibrate` learns from those compounds which sense is meant, so they must not give it away.
    """
    endings = tuple(f"_{name.lower()}" for name in synset.lemma_names())
    others = (
        each
        for each in sorted(synset.hyponyms())
        if not any(name.lower().endswith(endings) for name in each.lemma_names())
    )
    return sorted(others, key=lambda each: -each.lemmas()[0].count())


def _related(synset: Synset, relation: str) -> list[Synset]:
    return [other for method in _OF_SYNSETS[relation] for other in getattr(synset, method)()]


def _parents(synset: Synset) -> list[Synset]:
    return _related(synset, relations.DIRECT_HYPERNYM)
