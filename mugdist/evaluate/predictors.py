"""The ways to score pairs of words or phrases: by the model, by `entails`, and by controls."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mugdist.config.settings import Composition
from mugdist.data.vocabulary import Vocabulary
from mugdist.evaluate.measures import Flags, Floats
from mugdist.files.text import Phrase
from mugdist.model.layout import cosines

if TYPE_CHECKING:
    from mugdist.entailment.answers import Answerer
    from mugdist.model.arrays import Array
    from mugdist.model.model import Model

ANSWERS = {"answers": "`entails`", "answers_by_vectors": "`entails`, by vectors alone"}

_COSINE_DECIMALS = 12  # below this, parallel vectors differ only by rounding


class Pair(NamedTuple):
    first: str
    second: str
    rating: float = 0.0  # or a label: 1 for "yes", 0 for "no", and -1 for "the other way round"


class PairScores(NamedTuple):
    """The score of each pair, [n]. NaN marks a pair with an unknown word."""

    forward: Floats
    backward: Floats  # of each pair in reverse
    threshold: float | None = None  # set if the predictor has its own, which is then not fitted
    is_two_way: bool = False  # whether the set has the answer "the other way round"

    @property
    def strength(self) -> Floats:
        """Return what the threshold applies to. BiBLESS asks for hypernymy either way."""
        return np.maximum(self.forward, self.backward) if self.is_two_way else self.forward

    def of(self, rows: Flags) -> "PairScores":
        return self._replace(forward=self.forward[rows], backward=self.backward[rows])


PairPredictor = Callable[[Sequence[Pair]], PairScores]


def by_entailment(model: "Model", pairs: Sequence[Pair]) -> PairScores:
    return _each_way(model, pairs, lambda a, b: model.entailment_scores(a, b, "add").numpy())


def by_cosine(
    model: "Model",
    pairs: Sequence[Pair],
    composition: Composition = "add",
    part: slice = slice(None),
) -> PairScores:
    """Score by the cosine of the two phrases, or of the words `part` of each."""

    def rows(phrases: list[Phrase]) -> "Array":
        return model.phrase_rows([phrase[part] for phrase in phrases], composition)

    return _each_way(model, pairs, lambda first, second: rounded_cosines(rows(first), rows(second)))


def by_frequency(model: "Model", vocabulary: Vocabulary, pairs: Sequence[Pair]) -> PairScores:
    """Score by how much more frequent the second word is, since hypernyms tend to be."""

    def log_counts(phrases: list[Phrase]) -> Floats:
        ids = np.array([vocabulary.ids.get(phrase[-1], -1) for phrase in phrases], np.int64)
        return np.log1p(np.where(ids < 0, 0.0, vocabulary.corpus_count[ids]))

    return _each_way(model, pairs, lambda first, second: log_counts(second) - log_counts(first))


def answering(answerer: "Answerer | None") -> dict[str, PairPredictor]:
    """Return `entails` as a predictor, and also without its graph if it has one."""

    def predict(pairs: Sequence[Pair], use_graph: bool) -> PairScores:
        assert answerer
        texts = [pair[:2] for pair in pairs]
        ways = texts, [(second, first) for first, second in texts]
        forward, backward = (answer_scores(answerer, each, use_graph) for each in ways)
        return PairScores(forward, backward, threshold=0.0)

    ways = () if answerer is None else (True, False) if answerer.facts else (True,)
    return {name: partial(predict, use_graph=use) for name, use in zip(ANSWERS, ways, strict=False)}


def answer_scores(
    answerer: "Answerer", pairs: Sequence[tuple[str, str]], use_graph: bool
) -> Floats:
    """Return the score that `entails` gives each premise and conclusion, or NaN if it refuses."""
    understood = {
        text for text in {t for pair in pairs for t in pair} if answerer.understands(text)
    }
    known = [pair for pair in dict.fromkeys(pairs) if understood.issuperset(pair)]
    verdicts = answerer.judge([pair[0] for pair in known], [pair[1] for pair in known], use_graph)
    scores = {pair: verdict.score for pair, verdict in zip(known, verdicts, strict=True)}
    return np.array([scores.get(pair, np.nan) for pair in pairs])


def has_phrases(model: "Model", pairs: Sequence[Pair]) -> bool:
    return any(len(phrase) > 1 for pair in _as_phrases(model, pairs) for phrase in pair)


def rounded_cosines(first: "Array", second: "Array") -> Floats:
    """Return the cosines of the vectors in matching rows, [n]. Both inputs are [n, dim + 2]."""
    return np.asarray(cosines(first, second)).round(_COSINE_DECIMALS)


def _as_phrases(model: "Model", pairs: Sequence[Pair]) -> list[tuple[Phrase, Phrase]]:
    # A model may have some of a set's phrases as names, like "dog food". They are composed like
    # the others, unless it has them all.
    are_names = model.knows([text for pair in pairs for text in pair[:2] if " " in text])

    def read(text: str) -> Phrase:
        words = tuple(text.split())
        return words if len(words) == 2 and model.knows(words) and not are_names else (text,)

    return [(read(pair.first), read(pair.second)) for pair in pairs]


def _each_way(
    model: "Model", pairs: Sequence[Pair], score: Callable[[list[Phrase], list[Phrase]], Floats]
) -> PairScores:
    phrases = _as_phrases(model, pairs)
    known = [at for at, (first, second) in enumerate(phrases) if model.knows(first + second)]
    first, second = ([phrases[at][side] for at in known] for side in (0, 1))
    both, scores = [score(first, second), score(second, first)], np.full((2, len(pairs)), np.nan)
    scores[:, known] = np.where(np.isnan(both), -np.inf, both)
    return PairScores(scores[0], scores[1])
