"""Generating the language: a taxonomy of nouns, three classes of adjectives, and sentences.

Each family of nouns has its own verbs and adjectives. In the PLANE splits, an intersective or
subsective adjective modifies a noun of its own family, like "ripe apple", and an intensional one a
noun of another, like "stone lion". So, unlike English, the text alone can reveal the label.
"""

import csv
import itertools
import random
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from mugdist.evaluate.file_names import PHRASES_FILE, SIMILARITY_FILES
from mugdist.evaluate.phrases import PHRASE_COLUMNS

_FAMILIES = 6
_KINDS_PER_FAMILY = 5
_NOUNS_PER_KIND = 8
_VERBS_PER_FAMILY = 4
_ADJECTIVES_PER_FAMILY = {"I": 4, "N": 4, "O": 8}  # by PLANE class
_SPLITS = 5
_NOUNS_PER_ADJECTIVE = 4  # in a PLANE split
_HELD_OUT_TRIPLES = 40
_ONE_WAY_TRIPLES = 80  # as in a real graph, some symmetric triples lack their reverse

_ENGLISH = {  # the families, the kinds in each, and the adjectives of each PLANE class
    "family": ("vehicle", "weapon", "animal"),
    "vehicle": ("car", "boat"),
    "weapon": ("gun", "sword"),
    "animal": ("dog", "elephant"),
    "I": ("red",),
    "N": ("small",),
    "O": ("fake",),
}
QUESTIONS = (
    ("red car", "vehicle"),
    ("fake gun", "weapon"),
    ("fake gun", "fake weapon"),
    ("small elephant", "small animal"),
    ("dogs", "animals"),
    ("vehicle", "car"),
    ("dog", "weapon"),
)

_Token = tuple[str, str, int, str]  # form, part of speech, head, relation


class Language:
    def __init__(self, seed: int = 0, has_english: bool = False) -> None:
        """With `has_english`, a few words are English ones, so that questions are easy to read."""
        self._english = {role: list(words) * has_english for role, words in _ENGLISH.items()}
        self._random = random.Random(seed)
        syllables = ["".join(pair) for pair in itertools.product("bdfgklmnprstvz", "aeiou")]
        spellings = ["".join(pair) for pair in itertools.product(syllables, repeat=2)]
        self._unused = self._random.sample(spellings, len(spellings))

        self._families = self._coin(_FAMILIES, "family")
        self._hypernym: dict[str, str] = {}
        self._nouns: dict[str, list[str]] = {family: [] for family in self._families}
        for family in self._families:
            for kind in self._coin(_KINDS_PER_FAMILY, family):
                nouns = self._coin(_NOUNS_PER_KIND)
                self._hypernym |= {kind: family} | dict.fromkeys(nouns, kind)
                self._nouns[family] += nouns
        self._verbs = {family: self._coin(_VERBS_PER_FAMILY) for family in self._families}
        self._adjectives = {
            adjective: (adjective_class, family)
            for adjective_class, count in _ADJECTIVES_PER_FAMILY.items()
            for family in self._families
            for adjective in self._coin(count, adjective_class)
        }

    def write_graph(self, folder: Path) -> None:
        """Write WordNet-style triples as train.txt, valid.txt and test.txt.

        Some nouns of one kind are called similar in training, and others of them are held out.
        """
        siblings = [
            pair
            for nouns in self._nouns.values()
            for pair in itertools.combinations(nouns, 2)
            if self._hypernym[pair[0]] == self._hypernym[pair[1]]
        ]
        similar = [pair for pair in siblings if self._random.random() < 0.4]
        self._random.shuffle(similar)
        unstated = sorted({*siblings} - {*similar})[::3]
        held_out = [(first, "_similar_to", second) for first, second in unstated]
        train = [(noun, "_hypernym", parent) for noun, parent in self._hypernym.items()]
        train += [(first, "_similar_to", second) for first, second in similar]
        train += [(second, "_similar_to", first) for first, second in similar[_ONE_WAY_TRIPLES:]]
        splits = {
            "valid": held_out[::2][:_HELD_OUT_TRIPLES],
            "test": held_out[1::2][:_HELD_OUT_TRIPLES],
            "train": train,
        }
        for name, triples in splits.items():
            rows = ((f"{head}.n.01", relation, f"{tail}.n.01") for head, relation, tail in triples)
            _write_rows(folder / f"{name}.txt", rows, "\t")

    def write_corpus(self, path: Path, sentences: int) -> None:
        with path.open("w", encoding="utf-8") as file:
            for _ in range(sentences):
                for number, (form, tag, head, relation) in enumerate(self._sentence(), 1):
                    file.write(f"{number}\t{form}\t{form}\t{tag}\t_\t_\t{head}\t{relation}\t_\t_\n")
                file.write("\n")

    def write_plane(self, folder: Path) -> None:
        """Write balanced PLANE splits. Validation split i and test split i share no adjective."""
        header = ("hypo", "hyper", "label", "Adj_Class", "IT")
        for split in range(_SPLITS):
            halves: tuple[list[str], list[str]] = ([], [])
            for wanted in _ADJECTIVES_PER_FAMILY:
                adjectives = [a for a, (found, _) in self._adjectives.items() if found == wanted]
                self._random.shuffle(adjectives)
                halves[0].extend(adjectives[::2])
                halves[1].extend(adjectives[1::2])
            for part, adjectives in zip(("validation", "test"), halves, strict=True):
                rows = [header, *self._items(adjectives)]
                _write_rows(folder / part / f"split_{split}.csv", rows, ",")

    def write_ratings(self, folder: Path) -> None:
        """Write stand-ins for MEN and ML10.

        A rating is the number of ancestors that two nouns share.
        """
        families = {noun: family for family, nouns in self._nouns.items() for noun in nouns}
        choose, pairs = self._random.choice, []
        for first in families:
            second = choose(self._nouns[choose((families[first], choose(self._families)))])
            is_of_a_kind = self._hypernym[first] == self._hypernym[second]
            pairs.append((first, second, (families[first] == families[second]) + is_of_a_kind))
        _write_rows(folder / SIMILARITY_FILES["men"], pairs, " ")

        def phrase(kind: str, noun: str) -> tuple[str, str]:
            family = families[noun]
            if kind == "verbobjects":
                return noun, choose(self._verbs[family])
            return choose([a for a, (_, own) in self._adjectives.items() if own == family]), noun

        rows = [
            (kind, *phrase(kind, first), *phrase(kind, second), rating)
            for kind in ("adjectivenouns", "verbobjects")
            for first, second, rating in pairs
        ]
        _write_rows(folder / PHRASES_FILE, [PHRASE_COLUMNS, *rows], " ")

    def _items(self, adjectives: list[str]) -> Iterator[Sequence[object]]:
        for adjective in adjectives:
            adjective_class, own = self._adjectives[adjective]
            label = int(adjective_class != "O")
            families = [own] if label else [other for other in self._families if other != own]
            nouns = [noun for family in families for noun in self._nouns[family]]
            for noun in self._random.sample(nouns, _NOUNS_PER_ADJECTIVE):
                yield f"{adjective} {noun}", noun, label, adjective_class, 1
                yield f"{adjective} {noun}", self._hypernym[noun], label, adjective_class, 2

    def _sentence(self) -> list[_Token]:
        """Return the tokens of a random sentence: adjective, noun, verb, noun and full stop."""
        choose = self._random.choice
        adjective = choose(list(self._adjectives))
        _, family = self._adjectives[adjective]
        subject, thing = choose(self._nouns[family]), choose(self._nouns[family])
        return [
            (adjective, "ADJ", 2, "amod"),
            (subject, "NOUN", 3, "nsubj"),
            (choose(self._verbs[family]), "VERB", 0, "root"),
            (choose((thing, self._hypernym[thing])), "NOUN", 3, "obj"),
            (".", "PUNCT", 3, "punct"),
        ]

    def _coin(self, count: int, role: str = "") -> list[str]:
        """Return new words, beginning with any English ones that are left for this role."""
        english = self._english.pop(role, [])
        return english + [self._unused.pop() for _ in range(count - len(english))]


def _write_rows(path: Path, rows: Iterable[Sequence[object]], separator: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=separator, lineterminator="\n").writerows(rows)
