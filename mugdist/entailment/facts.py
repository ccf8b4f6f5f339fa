"""What a dataset states about a model's words, in the form that a calibration stores."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Literal, NamedTuple, Self, get_args

import numpy as np
from numpy.typing import NDArray

from mugdist.config.settings import SYNTAX
from mugdist.data import english as relations
from mugdist.data.english import SENSE_TABLES, stems, strict_singulars
from mugdist.disk.tensors import view_tensors
from mugdist.files.conllu import LEMMA
from mugdist.model.model import Model

if TYPE_CHECKING:  # an answer needs no HDF5
    from mugdist.data.dataset import Dataset, Shard

Link = Literal["kinds", "parents", "synonyms", "antonyms", "parts", "plurals", "forms"]
Use = Literal["adjective", "noun", "verb"]  # of a word that stands before a noun
Keys = NDArray[np.int64]  # each is a head's id in the upper 32 bits and a tail's in the lower

USES: tuple[Use, ...] = get_args(Use)
# The relations between such a word and the noun. Only the verb governs the noun.
LABELS: dict[Use, tuple[str, ...]] = {
    "adjective": relations.ADJECTIVE,
    "noun": relations.COMPOUND,
    "verb": relations.OBJECT,
}

# Each column of `uses` and then of `roles`: its relations, and which end of an arc is counted.
_GOVERNOR, _DEPENDENT = 0, 2
_COUNTED = (
    (relations.ADJECTIVE, _DEPENDENT),
    (relations.COMPOUND, _DEPENDENT),
    (relations.OBJECT, _GOVERNOR),
    (relations.BEFORE_A_NOUN, _DEPENDENT),
    (relations.SUBJECT, _DEPENDENT),
    (relations.SUBJECT, _GOVERNOR),
    (relations.SUBJECT + relations.OBJECT + relations.OBJECT_OF_A_PREPOSITION, _DEPENDENT),
)
_OF_EACH_WORD = ("in_taxonomy", "uses", "roles")

_LINKS: dict[str, Link] = {
    relations.INSTANCE_OF: "kinds",
    relations.DIRECT_HYPERNYM: "parents",
    relations.SYNONYM: "synonyms",
    relations.ANTONYM: "antonyms",
    relations.HAS_PART: "parts",
    relations.HAS_MEMBER: "parts",
    relations.HAS_SUBSTANCE: "parts",
    relations.PLURAL_OF: "plurals",
    relations.VERB_FORM_OF: "forms",
}
_DECISIVE: tuple[Link, ...] = ("kinds", "synonyms", "antonyms", "parts")
_VERB_FORMS = (("ied", "y"), ("ed", "e"), ("ed", ""), ("ing", "e"), ("ing", ""))
NOUN, VERB, ADJECTIVE, ADVERB = PARTS_OF_SPEECH = (0, 1, 2, 3)
WORD, SYNSET, COUNT, RANK, PLACE, IS_NAME = range(6)  # the columns of `senses`
NAME, PART, HYPONYMS, HAS_USAGE = range(4)  # those of `synsets`
_CACHED_WORDS = 2**14
_TAIL = 2**32 - 1


class Roles(NamedTuple):
    """How often the corpus has a word in each role."""

    modifier: int  # anything before a noun
    subject: int
    predicate: int  # a verb with a subject
    noun: int  # any subject or object


class Facts:
    """Sorted keys for each `Link`, counts for each word, and `SENSE_TABLES`.

    docs/formats.md describes the arrays.
    """

    def __init__(self, model: Model, arrays: Mapping[str, np.ndarray]) -> None:
        self.arrays, self._model = dict(arrays), model
        # A question asks for the forms of each of its words many times.
        self._base_forms = functools.lru_cache(_CACHED_WORDS)(self._find_base_forms)
        self.above = functools.lru_cache(_CACHED_WORDS)(self._find_above)

    @classmethod
    def of(cls, model: Model, dataset: "Dataset") -> Self:
        """Collect the links of every knowledge graph. Test triples stay held out."""
        found: dict[str, list[Keys]] = defaultdict(list)
        for graph in dataset.vocabulary.knowledge_graphs:
            entry = dataset.manifest.graphs[graph]
            shards = [*entry.shards, *(s for k, s in entry.held_out.items() if k != "test")]
            for link, keys in read_links(model, dataset, graph, shards).items():
                found[link].append(keys)
        counts, lemmas = _read_corpus(model, dataset)
        found["forms"].append(lemmas)
        # WordNet's graph has a synonym only from a word's common sense: a hot dog is a "dog", but a
        # dog is no hot dog. Other graphs may state just one of the two directions.
        if not dataset.manifest.settings.wordnet:
            found["synonyms"] += [_keys(ends_of(keys)[:, ::-1]) for keys in found["synonyms"]]
        arrays = {link: _distinct(found[link]) for link in get_args(Link)}
        in_taxonomy = np.zeros(len(model.words), bool)
        in_taxonomy[ends_of(arrays["kinds"])] = True
        uses, roles = (part.copy() for part in np.hsplit(counts, [len(USES)]))
        of_words = {"in_taxonomy": in_taxonomy, "uses": uses, "roles": roles.astype(np.int32)}
        return cls(model, arrays | of_words | _read_senses(model, dataset))

    @classmethod
    def none(cls, model: Model) -> Self:
        """Return the facts of no graph and no corpus."""
        words = len(model.words)
        of_words: dict[str, np.ndarray] = {
            "in_taxonomy": np.zeros(words, bool),
            "uses": np.zeros((words, len(USES)), np.int64),
            "roles": np.zeros((words, len(Roles._fields)), np.int32),
        }
        links = {link: np.empty(0, np.int64) for link in get_args(Link)}
        return cls(model, links | of_words | _no_senses())

    def for_all_words(self) -> "Facts":
        """Return the same facts for a model that has gained words, of which nothing is known."""
        padded = Facts.none(self._model).arrays
        for name in _OF_EACH_WORD:
            padded[name][: len(self.arrays[name])] = self.arrays[name]
        return Facts(self._model, self.arrays | {name: padded[name] for name in _OF_EACH_WORD})

    @property
    def has_taxonomy(self) -> bool:
        return bool(len(self.arrays["kinds"]))

    def in_taxonomy(self, word: str) -> bool:
        return word in self._model.ids and bool(self.arrays["in_taxonomy"][self._model.ids[word]])

    def has_kinds(self, word: str) -> bool:
        """Tell whether the taxonomy has the word or its base form."""
        return self.in_taxonomy(self.base_forms(word)[0])

    def uses(self, word: str) -> NDArray[np.int64]:
        """Return how often the corpus has the word in each of `USES`, [3]."""
        counts: NDArray[np.int64] = self.arrays["uses"][self._model.ids[word]]
        return counts

    def roles(self, word: str) -> Roles:
        return Roles(*self.arrays["roles"][self._model.ids[word]].tolist())

    def rows(self, table: str, first: int) -> NDArray[np.int32]:
        """Return the rows of one of `SENSE_TABLES` that have `first` in their first column."""
        rows: NDArray[np.int32] = self.arrays[table]
        start, stop = rows[:, 0].searchsorted(np.array([first, first + 1], rows.dtype))
        return rows[start:stop]

    def frequency(self, word: str, part: int) -> int:
        """Return SemCor's count of the word in a part of speech, plus one for each such sense."""
        senses = self.rows("senses", self._model.ids.get(word, -1))
        is_wanted = self.arrays["synsets"][senses[:, SYNSET], PART] == part
        return int((senses[is_wanted, COUNT] + 1).sum())

    def is_verb(self, word: str) -> bool:
        """Tell whether the word is a verb's base. Without senses, any in the taxonomy may be."""
        if len(self.arrays["senses"]):
            return self.frequency(word, VERB) > 0
        return self.in_taxonomy(word)

    def withholds(self, first: str, second: str) -> bool:
        """Tell whether the graph was made to say nothing about the two words."""
        ids = self._model.ids
        return ids.get(second, -1) in self.rows("withheld", ids.get(first, -1))[:, 1]

    def tails(self, link: Link, head: str) -> list[str]:
        if (number := self._model.ids.get(head)) is None:
            return []
        keys = self.arrays[link]
        start, stop = keys.searchsorted([number << 32, (number + 1) << 32])
        return [self._model.words[tail] for tail in (keys[start:stop] & _TAIL).tolist()]

    def joins(self, link: Link, first: str, second: str) -> bool:
        """Tell whether the link runs between the two words, in either direction."""
        return second in self.tails(link, first) or first in self.tails(link, second)

    def is_kind_of(self, word: str, kind: str) -> bool:
        return kind in self.tails("kinds", word) or kind in self.tails("synonyms", word)

    def is_kind_by_sense(self, word: str, kind: str) -> bool:
        """Tell whether any sense of the word is, or is a kind of, any sense of `kind`."""
        ids = self._model.ids
        own, kinds = (self.rows("senses", ids.get(w, -1))[:, 1].tolist() for w in (word, kind))
        is_linked = any(not self.above(synset).isdisjoint(kinds) for synset in own)
        return is_linked and not self.withholds(word, kind)

    def states(self, first: str, second: str) -> bool:
        """Tell whether a fact says if one of the words is a kind of the other."""
        pairs = [*itertools.product(self.base_forms(first), self.base_forms(second))]
        has_edge = any(self.joins(link, *pair) for pair in pairs for link in _DECISIVE)
        return has_edge or any(
            self.is_kind_by_sense(*p) for each in pairs for p in (each, each[::-1])
        )

    def _find_above(self, synset: int) -> frozenset[int]:
        """Return the synset and all that it is a kind of. WordNet 3.0 has a cycle."""
        found, waiting = set[int](), [synset]
        while waiting:
            if (each := waiting.pop()) not in found:
                found.add(each)
                waiting += self.rows("hypernyms", each)[:, 1].tolist()
        return frozenset(found)

    def base_forms(self, word: str, is_verb: bool = False) -> list[str]:
        """Return the word's forms that the taxonomy has, the likeliest first, or else the word.

        A word may be a form of another and a noun itself, like "glasses". A verb's base counts only
        if no noun is meant, so that a rose does not rise.
        """
        return self._base_forms(word, is_verb)

    def known_form(self, word: str) -> str | None:
        """Return the word or its base form, whichever the model has."""
        return next((w for w in (word, *self.base_forms(word)) if w in self._model.ids), None)

    def _find_base_forms(self, word: str, is_verb: bool) -> list[str]:
        nouns = [word, *self.tails("plurals", word), *strict_singulars(word)]
        nouns = list(filter(self.in_taxonomy, nouns))
        bases = list(
            filter(self.is_verb if is_verb else self.in_taxonomy, self.tails("forms", word))
        )
        if not self.is_verb(word):  # "seed" is no form of "see"
            bases += filter(self.is_verb, stems(word, _VERB_FORMS))
        if not is_verb:
            return list(dict.fromkeys(nouns or bases[:1])) or [word]
        found = dict.fromkeys([*bases[:1], *nouns])
        return sorted(found, key=lambda form: -self.frequency(form, VERB)) or [word]


def read_links(
    model: Model, dataset: "Dataset", graph: str, shards: Iterable["Shard"]
) -> dict[Link, Keys]:
    """Return the links in these shards of a knowledge graph, between words that the model has."""
    vocabulary, ids = dataset.vocabulary, _model_ids(model, dataset)
    names = vocabulary.relations[graph]
    links: list[Link | None] = [
        "kinds" if name == vocabulary.hypernym else _LINKS.get(name) for name in names
    ]
    found: dict[Link, list[Keys]] = {link: [] for link in get_args(Link)}
    for triples in map(dataset.read, shards):
        for number, link in enumerate(links):
            if link:
                found[link].append(_keys(ids[triples[triples[:, 1] == number, ::2]]))
    return {link: _distinct(keys) for link, keys in found.items()}


def ends_of(keys: Keys) -> NDArray[np.int64]:
    """Return the ids of the heads and tails, [n, 2]."""
    return np.column_stack([keys >> 32, keys & _TAIL])


def _no_senses() -> dict[str, NDArray[np.int32]]:
    return {name: np.empty((0, len(columns)), np.int32) for name, columns in SENSE_TABLES.items()}


def _read_senses(model: Model, dataset: "Dataset") -> dict[str, NDArray[np.int32]]:
    """Return the dataset's tables with the model's ids, sorted by their first column."""
    from mugdist.data.dataset import SENSES_FILE

    if SENSES_FILE not in dataset.manifest.files:
        return _no_senses()
    tables = view_tensors(dataset.manifest.read_bytes(dataset.folder, SENSES_FILE))
    for entry in dataset.manifest.graphs.values():
        if test := entry.held_out.get("test"):  # or the senses would give these triples away
            pairs = dataset.read(test)[:, ::2]
            tables["withheld"] = np.concatenate([tables["withheld"], pairs, pairs[:, ::-1]])
    ids, found = np.append(_model_ids(model, dataset), -1), {}
    for name, columns in SENSE_TABLES.items():
        table, is_word = tables[name].astype(np.int32), np.array(columns) == "word"
        table[:, is_word] = ids[table[:, is_word]]
        if name != "synsets":  # a synset's number is its row there
            table = table[(table >= 0).all(axis=1)]
            table = table[table[:, 0].argsort(kind="stable")]
        found[name] = table
    return found


def _read_corpus(model: Model, dataset: "Dataset") -> tuple[NDArray[np.int64], Keys]:
    """Return the counts of `_COUNTED`, and the links to each form's commonest lemma."""
    counts, lemmas = np.zeros((len(model.words), len(_COUNTED)), np.int64), [np.empty(0, np.int64)]
    names, ids = np.array(dataset.vocabulary.relations[SYNTAX]), _model_ids(model, dataset)
    corpus = dataset.manifest.graphs.get(SYNTAX)
    for triples in map(dataset.read, corpus.shards if corpus else ()):
        for column, (labels, end) in enumerate(_COUNTED):
            words = ids[triples[np.isin(names, labels)[triples[:, 1]], end]]
            counts[:, column] += np.bincount(words[words >= 0], minlength=len(counts))
        lemmas.append(_keys(ids[triples[(names == LEMMA)[triples[:, 1]], ::2]]))
    keys, times = np.unique(np.concatenate(lemmas), return_counts=True)
    by_count = keys[np.argsort(-times, kind="stable")]
    return counts, by_count[np.unique(by_count >> 32, return_index=True)[1]]


def _model_ids(model: Model, dataset: "Dataset") -> NDArray[np.int64]:
    """Return the model's id of each of the dataset's words, or -1."""
    return model.words.find(dataset.vocabulary.words)


def _keys(pairs: NDArray[np.int64]) -> Keys:
    heads, tails = pairs[(pairs >= 0).all(axis=1) & (pairs[:, 0] != pairs[:, 1])].T
    keys: Keys = heads << 32 | tails
    return keys


def _distinct(parts: list[Keys]) -> Keys:
    keys = np.sort(np.concatenate([np.empty(0, np.int64), *parts]))
    return keys[np.diff(keys, prepend=-1) > 0]
