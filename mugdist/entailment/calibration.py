"""The calibration format: classifiers, weights, the modifiers' labels and the graph's facts."""

import hashlib
import math
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from mugdist.config.settings import SYNTAX
from mugdist.disk.lock import Lock
from mugdist.disk.storage import Json, Manifest, Record, replace_file
from mugdist.entailment.facts import Facts
from mugdist.entailment.items import ADJECTIVE_CLASSES, CARRYING_OVER, KEEPING_THE_NOUN
from mugdist.entailment.senses import Floats, unit_vectors
from mugdist.errors import LockedError, MugdistError
from mugdist.model.arrays import Array
from mugdist.model.layout import BIASES, VECTOR, cosines, lengths
from mugdist.model.manifest import ModelManifest
from mugdist.model.model import ADJECTIVE_MODIFIER, Model

_FACTS_FILE = "calibration-{}.safetensors"


class Usage(Record):
    """A test for intensional adjectives, by how often they are predicates rather than modifiers.

    An adjective that describes a whole statement often follows a copula: "it is possible".
    """

    nouns: list[str]  # a sample of the nouns that adjectives modify
    copula: str
    relation: str  # between the copula and a predicate
    is_reversed: bool  # whether the predicate governs
    threshold: float = 0.0

    def odds(self, model: Model, adjectives: Sequence[str]) -> NDArray[np.float64]:
        """Return each adjective's log odds of being a modifier rather than a predicate, [n].

        The threshold is subtracted. Each score is a log probability minus a term for the
        adjective's frequency, and that term cancels in the odds.
        """
        tails = model.word_rows(adjectives, SYNTAX)

        def scores(words: Sequence[str], relation: Array) -> NDArray[np.float64]:
            heads = model.word_rows(words, SYNTAX)
            each = model.architecture.score_all(heads, relation, tails)  # [n_heads, n]
            total: NDArray[np.float64] = np.logaddexp.reduce(np.asarray(each), axis=0)
            return total - math.log(len(words))

        as_modifier = scores(self.nouns, model.relation(ADJECTIVE_MODIFIER))
        as_predicate = scores(
            [self.copula], model.relation((SYNTAX, self.relation), self.is_reversed)
        )
        return as_modifier - as_predicate - self.threshold


class Classifier(Record):
    """Softmax regression."""

    weights: list[list[float]]  # [n_features, n_classes]
    intercepts: list[float]  # [n_classes]
    priors: list[float]  # [n_classes]: each class's share of the weight in the fit
    keeps_priors: bool = False

    def logits(self, features: Floats) -> Floats:
        """Map features [n, n_features] to logits [n, n_classes]."""
        logits: Floats = features @ np.array(self.weights) + np.array(self.intercepts)
        return logits

    def odds(self, features: Floats, wanted: Sequence[bool]) -> Floats:
        """Return the log odds of the wanted classes against the others, [n].

        Unless the priors are kept, the odds are as if both groups were equally common.
        """
        logits, priors, yes = self.logits(features), np.array(self.priors), np.array(wanted)
        total = np.logaddexp.reduce
        odds: Floats = total(logits[:, yes], axis=1) - total(logits[:, ~yes], axis=1)
        prior_odds = float(np.log(priors[yes].sum() / priors[~yes].sum()))
        return odds if self.keeps_priors else odds - prior_odds


class ClassOdds(NamedTuple):
    """The log odds of what a modifier's class allows. They are infinite for a label."""

    dropping: float | None  # that "red car" entails "car"; None if nothing tells
    carrying: float | None  # that it entails "red vehicle"


class ModifierClasses(Record):
    """What tells the class of a modifier: its label, or else one of two fits."""

    labels: dict[str, str] = {}
    attributes: dict[str, list[str]] = {}  # finer classes, like "subsective ordinal"
    classes: Classifier | None = None  # maps `adjective_features` to ADJECTIVE_CLASSES
    usage: Usage | None = None  # stands in for `classes` if there were too few labels

    @property
    def is_supervised(self) -> bool:
        """Tell whether labels of modifiers were used. The labelled questions do not count."""
        return bool(self.classes or self.labels)

    def odds(self, model: Model, word: str) -> ClassOdds:
        rules = KEEPING_THE_NOUN, CARRYING_OVER
        if label := self.labels.get(word):
            return ClassOdds(*(math.inf if label in rule else -math.inf for rule in rules))
        if self.classes and word in model.ids:
            features = adjective_features(model, [word])
            wanted = ([name in rule for name in ADJECTIVE_CLASSES] for rule in rules)
            return ClassOdds(*(float(self.classes.odds(features, each)[0]) for each in wanted))
        if self.usage and word in model.ids:  # it does not tell subsective adjectives from the rest
            return ClassOdds(float(self.usage.odds(model, [word])[0]), None)
        return ClassOdds(None, None)


class CompoundFit(Record):
    """What WordNet's compounds have taught, and how well on head nouns that the fit never saw."""

    senses: dict[str, float]  # the weight of each of `senses.FEATURES`
    is_filed: Classifier  # maps `compound_features` to "is a kind of its head", and to "is not"
    held_out: int
    accuracy: float  # how often the likeliest sense is the one that a compound is filed under
    first_sense: float  # how often the first sense is


class Interaction(Record):
    """A matrix of low rank, which multiplies a word's vector and its noun's."""

    words: list[list[float]]  # [rank, dim]
    nouns: list[list[float]]  # [rank, 1 + dim]


class Weights(Record):
    """What is added to the face value of each condition. Without any, that value stands."""

    features: dict[str, float] = {}  # by "CONDITION.FEATURE"
    vectors: dict[str, Interaction] = {}  # by condition

    @cached_property
    def factors(self) -> dict[str, tuple[Floats, Floats]]:
        found = self.vectors.items()
        return {name: (np.array(e.words), np.array(e.nouns)) for name, e in found if e.words}

    def without(self, conditions: Sequence[str]) -> "Weights":
        features = {k: w for k, w in self.features.items() if k.split(".")[0] not in conditions}
        vectors = {name: each for name, each in self.vectors.items() if name not in conditions}
        return Weights(features=features, vectors=vectors)


def _from_version_2(content: Json) -> Json:
    """Version 2 fitted no weights. These give each of its conditions the log odds that it had."""
    missing = {"odds": -1.0, "vectors": 1.0, "bias": -1.0, "siblings": -2.3}
    weights = {"features": {f"missing.{name}": weight for name, weight in missing.items()}}
    return content | {"certainty": 20.0, "weights": weights}


class Calibration(Manifest, ModifierClasses):
    """All that was fitted. It is stored in the folder of its model."""

    KIND = "calibration"
    FORMAT_VERSION = 3
    UPGRADES = {2: _from_version_2}
    REMEDY = "run `mugdist calibrate` again"

    model_digest: str = ""
    fitted_on: str = ""  # the names of the labelled files, or else of the dataset
    adjectives: int
    pairs: int
    # This maps `pair_features` to "is a kind of", and then to each sort of false pair.
    kinds: Classifier
    is_closed: bool = False  # whether the graph has the closure of its hypernyms
    certainty: float  # the face value of a fact or a label, as log odds
    compounds: CompoundFit | None = None
    questions: int = 0  # how many the weights were fitted to
    weights: Weights = Weights()

    @classmethod
    def find(cls, folder: Path, model: ModelManifest) -> "Calibration | None":
        if not cls.path(folder).exists():
            return None
        if (found := cls.read(folder)).model_digest != model.digest:
            raise MugdistError(f"{cls.path(folder)}: belongs to another model; {cls.REMEDY}")
        return found

    def store(self, folder: Path, facts: Facts) -> Self:
        """Write the facts and then the manifest, so that a reader never sees half of either."""
        content = safetensors.numpy.save(facts.arrays)
        name = _FACTS_FILE.format(hashlib.sha256(content).hexdigest()[:16])
        try:
            with Lock(folder).held():  # or two writers would delete each other's facts
                stored = self.model_copy(update={"files": replace_file(folder / name, content)})
                stored.write(folder)
                for earlier in {*folder.glob(_FACTS_FILE.format("*"))} - {folder / name}:
                    earlier.unlink()
        except LockedError:
            raise LockedError(
                f"{folder}: another calibration is being stored; to replace it, run this again"
            ) from None
        return stored

    def carry_over(self, source: Path, target: Path, model: Model, digest: str) -> None:
        """Store this calibration of `source` with `target`, whose `model` has further words."""
        facts = self.read_facts(source, model).for_all_words()
        self.model_copy(update={"model_digest": digest}).store(target, facts)

    def read_facts(self, folder: Path, model: Model) -> Facts:
        """Version 1 stored no facts, and version 2 no senses and no roles. Those are empty."""
        arrays = Facts.none(model).arrays
        for name in self.files:
            arrays |= safetensors.numpy.load(self.read_bytes(folder, name))
        return Facts(model, arrays)


def adjective_features(model: Model, adjectives: Sequence[str]) -> Floats:
    """Return features [n, dim + 3]: each word's unit vector, its length and its two biases."""
    rows = np.asarray(model.word_rows(adjectives))
    norms = lengths(rows[:, VECTOR])[:, None]
    return np.column_stack([rows[:, VECTOR] / norms, norms, rows[:, BIASES]])


def compound_features(model: Model, pairs: Sequence[tuple[str, str]]) -> Floats:
    """Return features [n, 2 * dim + 1]: both words' unit vectors, and their cosine."""
    first, second = (unit_vectors(model, [model.ids[p[side]] for p in pairs]) for side in (0, 1))
    return np.column_stack([first, second, np.vecdot(first, second)])


def pair_features(model: Model, pairs: Sequence[tuple[str, str]]) -> Floats:
    """Return features [n, 7]: the hypernym score each way, the cosine, and both words' biases.

    The last five help with words that the knowledge graph lacks, since a more general word is a
    likelier tail.
    """
    nouns, kinds = (model.word_rows([pair[side] for pair in pairs]) for side in (0, 1))
    hypernym, score = model.relation(model.hypernym), model.architecture.score
    scores = score(nouns, hypernym, kinds), score(kinds, hypernym, nouns)
    return np.column_stack([*scores, cosines(nouns, kinds), nouns[:, BIASES], kinds[:, BIASES]])
