"""Turning WordNet's synsets into a graph of words. docs/data.md lists its relations."""

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from mugdist.data import english as relations
from mugdist.data.closure import ancestors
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
            for name in wordnet.all_lemma_names(part):
                lemmas = {lemma.synset(): lemma for lemma in wordnet.lemmas(name, part)}
                for rank, lemma in enumerate([*lemmas.values()][: max(senses, _SENSES_OF_A_TAIL)]):
                    first = next(iter(lemmas.values()))
                    # Adding one keeps the senses of words that were tagged too seldom to tell.
                    is_rare = lemma.count() + 1 < _RARE_SENSE * (first.count() + 1)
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
        glosses = self._glosses()
        for synset, senses in self._senses.items():
            tails = {
                self._hypernym: self._senses_of(ancestors(synset, _parents)),
                relations.SYNONYM: senses,
            } | {name: self._senses_of(_related(synset, name)) for name in _OF_SYNSETS}
            for head in (sense for sense in senses if sense.is_common):
                for name, each in tails.items():
                    kept = (tail for tail in each if self._keeps(head, name, tail))
                    yield from ((head.word, name, tail.word) for tail in kept)
                others = {"_gloss": glosses[synset]} | {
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

    def _glosses(self) -> dict[Synset, list[str]]:
        """Return the base forms of the telling words in each synset's definition."""
        base_of = functools.cache(self._wordnet.morphy)
        found = {
            synset: set(
                filter(None, map(base_of, _GLOSS_WORD.findall(synset.definition().lower())))
            )
            for synset in self._senses
        }
        uses = Counter(word for words in found.values() for word in words)
        most = max(_COMMON_IN_GLOSSES * len(found), _FEW_GLOSSES)
        return {
            synset: [self._word(word) for word in words if uses[word] <= most]
            for synset, words in found.items()
        }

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


def _related(synset: Synset, relation: str) -> list[Synset]:
    return [other for method in _OF_SYNSETS[relation] for other in getattr(synset, method)()]


def _parents(synset: Synset) -> list[Synset]:
    return _related(synset, relations.DIRECT_HYPERNYM)
