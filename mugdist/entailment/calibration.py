"""The calibration format: two small classifiers, the modifiers' labels and the graph's facts."""

import hashlib
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from mugdist.config.settings import SYNTAX
from mugdist.disk.lock import Lock
from mugdist.disk.storage import Manifest, Record, replace_file
from mugdist.entailment.facts import Facts
from mugdist.errors import LockedError, MugdistError
from mugdist.model.arrays import Array
from mugdist.model.layout import BIASES, VECTOR, cosines, lengths
from mugdist.model.manifest import ModelManifest
from mugdist.model.model import ADJECTIVE_MODIFIER, Model

Floats = NDArray[np.float64]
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


class ModifierClasses(Record):
    """What tells the class of a modifier: its label, or else one of two fits."""

    labels: dict[str, str] = {}
    classes: Classifier | None = None  # maps `adjective_features` to ADJECTIVE_CLASSES
    usage: Usage | None = None  # stands in for `classes` if there were too few labels

    @property
    def is_supervised(self) -> bool:
        return bool(self.classes or self.labels)


class Calibration(Manifest, ModifierClasses):
    """The fitted classifiers. They are stored in the folder of their model."""

    KIND = "calibration"
    FORMAT_VERSION = 2
    REMEDY = "run `mugdist calibrate` again"

    model_digest: str = ""
    fitted_on: str = ""  # the names of the labelled files, or else of the dataset
    adjectives: int
    pairs: int
    # This maps `pair_features` to "is a kind of", and then to each sort of false pair.
    kinds: Classifier
    is_closed: bool = False  # whether the graph has the closure of its hypernyms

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
        if not self.files:  # version 1 stored no facts
            return Facts.none(model)
        [name] = self.files
        return Facts(model, safetensors.numpy.load(self.read_bytes(folder, name)))


def adjective_features(model: Model, adjectives: Sequence[str]) -> Floats:
    """Return features [n, dim + 3]: each word's unit vector, its length and its two biases."""
    rows = np.asarray(model.word_rows(adjectives))
    norms = lengths(rows[:, VECTOR])[:, None]
    return np.column_stack([rows[:, VECTOR] / norms, norms, rows[:, BIASES]])


def pair_features(model: Model, pairs: Sequence[tuple[str, str]]) -> Floats:
    """Return features [n, 7]: the hypernym score each way, the cosine, and both words' biases.

    The last five help with words that the knowledge graph lacks, since a more general word is a
    likelier tail.
    """
    nouns, kinds = (model.word_rows([pair[side] for pair in pairs]) for side in (0, 1))
    hypernym, score = model.relation(model.hypernym), model.architecture.score
    scores = score(nouns, hypernym, kinds), score(kinds, hypernym, nouns)
    return np.column_stack([*scores, cosines(nouns, kinds), nouns[:, BIASES], kinds[:, BIASES]])
