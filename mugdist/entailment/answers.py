"""From the two texts of a question to its answer. `entails` and `evaluate --answers` share this."""

import contextlib
from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path

from mugdist.config.settings import Composition
from mugdist.data.vocabulary import Relation
from mugdist.entailment.calibration import Calibration
from mugdist.entailment.facts import Facts
from mugdist.entailment.phrases import PhraseReader
from mugdist.entailment.probability import Question, Verdict, decide
from mugdist.entailment.rules import Rules
from mugdist.errors import MugdistError
from mugdist.model.manifest import ModelManifest
from mugdist.model.model import ADJECTIVE_MODIFIER, Model
from mugdist.model.saved import model_folder
from mugdist.model.spelling import can_resolve, resolve, unknown_words

_CACHED_TEXTS = 2**15


class Answerer:
    """Answers by the paper's score. The subclass answers by a calibration."""

    facts: Facts | None = None
    is_supervised = False

    def __init__(
        self, model: Model, composition: Composition, joining: Relation = ADJECTIVE_MODIFIER
    ) -> None:
        self._model, self._composition, self._joining = model, composition, joining

    def understands(self, text: str) -> bool:
        return can_resolve(self._model, text)

    def judge(
        self, premises: Sequence[str], conclusions: Sequence[str], use_graph: bool = True
    ) -> list[Verdict]:
        model = self._model
        both = resolve(model, [*premises, *conclusions])  # one error names every unknown word
        heads, tails = (
            model.composed_rows(side, self._composition, self._joining, None)
            for side in (both[: len(premises)], both[len(premises) :])
        )
        scores = model.architecture.score(heads, model.relation(model.hypernym), tails)
        return [Verdict(score, "") for score in scores.tolist()]


class CalibratedAnswerer(Answerer):
    """Answers by a calibration with the dataset's facts, which reads forms and longer phrases."""

    facts: Facts

    def __init__(self, model: Model, calibration: Calibration, facts: Facts) -> None:
        self._model, self._weights, self.facts = model, calibration.weights, facts
        self._reader = PhraseReader(model, facts, calibration.labels)
        self._read = lru_cache(_CACHED_TEXTS)(self._reader.read)
        self._rules = cache(lambda use_graph: Rules(model, calibration, facts, use_graph))
        self.is_supervised = calibration.is_supervised

    def understands(self, text: str) -> bool:
        with contextlib.suppress(MugdistError):
            return not self._unknown_in(text)
        return False

    def judge(
        self, premises: Sequence[str], conclusions: Sequence[str], use_graph: bool = True
    ) -> list[Verdict]:
        if unknown := [word for t in (*premises, *conclusions) for word in self._unknown_in(t)]:
            raise unknown_words(self._model, [*dict.fromkeys(unknown)])
        questions = (self.question(*p, use_graph) for p in zip(premises, conclusions, strict=True))
        return [decide(self._model, self._weights, question) for question in questions]

    def question(self, premise: str, conclusion: str, use_graph: bool = True) -> Question:
        """Return the ways in which one text that it understands may entail another."""
        return self._rules(use_graph).question(self._read(premise), self._read(conclusion))

    def heads(self, text: str) -> tuple[str, ...]:
        """Return the words that the model must know, under the text's plainest reading."""
        if not isinstance(text, str):
            raise TypeError(f"expected a word or a phrase as str, found {text!r}")
        parses = self._read(text)
        return (parses.as_verb if parses.verb_odds > 0 else parses.as_noun)[-1].heads

    def _unknown_in(self, text: str) -> list[str]:
        return [word for word in self.heads(text) if not self._reader.knows(word)]


def find_calibrated(model: Model, manifest: ModelManifest, path: Path) -> Answerer | None:
    """Return the answerer of the calibration that is stored with the model, if there is one."""
    if not (calibration := Calibration.find(folder := model_folder(path), manifest)):
        return None
    return CalibratedAnswerer(model, calibration, calibration.read_facts(folder, model))
