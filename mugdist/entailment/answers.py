"""From the two texts of a question to its answer. `entails` and `evaluate --answers` share this."""

import contextlib
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from mugdist.config.settings import Composition
from mugdist.data.vocabulary import Relation
from mugdist.entailment.calibration import Calibration
from mugdist.entailment.facts import Facts
from mugdist.entailment.phrases import PhraseReader, Splitter, Structure, has_an_object
from mugdist.entailment.rules import KindOf, Rules, Verdict
from mugdist.errors import MugdistError
from mugdist.model.manifest import ModelManifest
from mugdist.model.model import ADJECTIVE_MODIFIER, Model
from mugdist.model.saved import model_folder
from mugdist.model.spelling import can_resolve, resolve, unknown_words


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
        self._model, self._calibration, self.facts = model, calibration, facts
        self._splitter = Splitter(model, facts, calibration.labels)
        self._reader = PhraseReader(model, facts)
        self.is_supervised = calibration.is_supervised

    def understands(self, text: str) -> bool:
        with contextlib.suppress(MugdistError):
            return not self._splitter.unknown_in(self._splitter.with_name(text))
        return False

    def judge(
        self, premises: Sequence[str], conclusions: Sequence[str], use_graph: bool = True
    ) -> list[Verdict]:
        phrases = map(self._splitter.with_name, (*premises, *conclusions))
        if unknown := [word for each in phrases for word in self._splitter.unknown_in(each)]:
            raise unknown_words(self._model, [*dict.fromkeys(unknown)])
        rules = Rules(self._model, self._calibration, self.facts, use_graph)
        questions = zip(premises, conclusions, strict=True)
        return rules.judge([self._read(rules, *question) for question in questions])

    def _read(self, rules: Rules, *texts: str) -> tuple[Structure, Structure]:
        """Read a premise and a conclusion, with each name as one word or word by word.

        A name stays one word where the graph then proves the answer. Otherwise only an idiom does,
        and only if the other side does not repeat one of its words in a phrase.
        """
        splitter = self._splitter
        read = partial(self._reader.read, has_verbs=any(map(has_an_object, texts)))
        named, literal = ([*map(f, texts)] for f in (splitter.with_name, splitter.word_by_word))
        if named == literal or any(map(splitter.unknown_in, literal)):
            return read(*named)
        # "old man" and "apple juice" are names, but not beside "old person" and "fruit juice".
        are_parallel = min(map(len, literal)) > 1 and not set(literal[0]).isdisjoint(literal[1])
        premise, conclusion = (
            name if splitter.is_idiom(name[-1]) and not are_parallel else words
            for name, words in zip(named, literal, strict=True)
        )
        for first, second in (read(*named), read(premise, named[1])):
            stated = rules.kinds.known(KindOf(first.head, second.head))
            covers = {*second.modifiers} <= {*first.modifiers} and first.verb == second.verb
            if stated and stated.score >= 0 and covers:
                return first, second
        return read(premise, conclusion)


def find_calibrated(model: Model, manifest: ModelManifest, path: Path) -> Answerer | None:
    """Return the answerer of the calibration that is stored with the model, if there is one."""
    if not (calibration := Calibration.find(folder := model_folder(path), manifest)):
        return None
    return CalibratedAnswerer(model, calibration, calibration.read_facts(folder, model))
