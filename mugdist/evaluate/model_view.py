"""A model as a benchmark sees it, which is the same in a sweep as in `evaluate`."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from mugdist.config.settings import Composition
from mugdist.data.clean import is_stated
from mugdist.data.dataset import Dataset
from mugdist.data.english import singulars
from mugdist.errors import MugdistError, first_few, quoted
from mugdist.evaluate.held_out import Task
from mugdist.evaluate.measures import Flags, Floats
from mugdist.evaluate.objectives import Objectives
from mugdist.files.text import Phrase, normalise_word

if TYPE_CHECKING:
    from mugdist.entailment.answers import Answerer
    from mugdist.entailment.facts import Facts
    from mugdist.model.manifest import ModelManifest
    from mugdist.model.model import Model

# The parts of a set of pairs by what the knowledge graphs say of them, with their titles.
BY_GRAPH = {
    "edge": "stated by the graph",
    "no_edge": "not stated",
    "outside": "a word outside the graph",
}

_LITTLE_COVERAGE = 0.5
_MOST_WORDS = 4


@dataclass(frozen=True)
class ModelView:
    """A saved model, or a trial of a sweep. A user's benchmark needs only its first three methods.

    Those are restricted to the words that the benchmark named, since a sweep fetches no others.
    """

    model: "Model"  # in a trial, it has only the words that the benchmarks name
    dataset: Dataset | None = None
    compositions: Sequence[Composition] = ()  # those under which to judge entailment

    # Only a saved model has these.
    manifest: "ModelManifest | None" = None
    answerer: "Answerer | None" = None  # set if what `entails` answers is to be scored too
    extras: Collection[str] = ()  # of "strict", "supervised" and "label_free"

    # Only a trial has these. Every rank must call its `rank_tails` together.
    rank_tails: Callable[[Task], Floats] | None = None
    keep_test_scores: Callable[[dict[Composition, Mapping[int, Floats]]], None] | None = None
    # Set while the trial is still training. Test data is then left alone, and slow validation
    # figures are measured only if this objective needs them.
    interim_objectives: Objectives | None = None

    benchmark: str = ""  # the name of the one that is being scored
    words: Collection[str] = ()  # those that it named

    def knows(self, words: Iterable[str]) -> bool:
        """Tell whether the model has all of these words."""
        return self.model.knows(self._named(words))

    def vectors(self, words: Iterable[str]) -> NDArray[np.float64]:
        """Return the vectors of known words, [n, dim]."""
        return self.model.word_rows(self._known(words))[:, : self.model.layout.dim].numpy()

    def entailment(
        self,
        premises: Sequence[str | Phrase],
        conclusions: Sequence[str | Phrase],
        composition: Composition = "add",
    ) -> NDArray[np.float64]:
        """Return each pair's score, [n], where 0 or more means "yes".

        A phrase is a tuple of words.
        """
        if composition not in self.model.compositions:
            raise MugdistError(
                f"the benchmark {self.benchmark} asks about entailment under {composition}, but "
                "the model has not learnt the relations for that"
            )
        left, right = (
            [tuple(self._known([each] if isinstance(each, str) else each)) for each in side]
            for side in (premises, conclusions)
        )
        return self.model.entailment_scores(left, right, composition).numpy()

    def explain_coverage(self, coverage: float, words: Iterable[str]) -> str | None:
        """Return a sentence on the words that the model lacks, or None if it knows enough."""
        if coverage >= _LITTLE_COVERAGE:
            return None
        lacking = Counter(word for word in words if word not in self.model.ids).most_common()
        amount = f"only {coverage:.1%}" if coverage else "none"
        return (
            f"the model knows the words of {amount} of the items. It lacks "
            f"{first_few([quoted(word) for word, _ in lacking], _MOST_WORDS)}; check the file's "
            "columns, language and spelling"
        )

    def parts_by_graph(
        self, pairs: Sequence[tuple[str, str]], facts: "Facts | None" = None
    ) -> dict[str, Flags]:
        """Tell the pairs that a saved model may have memorised from those that it had to infer.

        Return which pairs are in each part of `BY_GRAPH`. A calibration's `facts` count as given.
        """
        if not (self.manifest and self.dataset and self.dataset.vocabulary.knowledge_graphs):
            return {}
        vocabulary = self.dataset.vocabulary
        graphs = vocabulary.knowledge_graphs
        is_trained = np.any([vocabulary.degree[graph] > 0 for graph in graphs], axis=0)

        def id_in_graph(word: str) -> int:
            """Return the id of the word or else of its singular, or -1 if no graph trains it."""
            numbers = (vocabulary.ids.get(form) for form in (word, *singulars(word)))
            return next((n for n in numbers if n is not None and is_trained[n]), -1)

        ids = np.array([[id_in_graph(word) for word in pair] for pair in pairs], np.int32)
        is_inside = ids.min(axis=1) >= 0
        is_edge = np.array([bool(facts and facts.states(*pair)) for pair in pairs])
        is_edge[is_inside] |= is_stated(self.dataset, ids[is_inside], graphs)
        parts = is_edge, is_inside & ~is_edge, ~is_inside & ~is_edge
        return dict(zip(BY_GRAPH, parts, strict=True))

    def _named(self, words: Iterable[str]) -> list[str]:
        normalised = list(map(normalise_word, [words] if isinstance(words, str) else words))
        if unnamed := [word for word in normalised if word not in self.words]:
            raise MugdistError(
                f"the benchmark {self.benchmark} asks about {quoted(unnamed[0])}, which its "
                "method `words` does not return"
            )
        return normalised

    def _known(self, words: Iterable[str]) -> list[str]:
        named = self._named(words)
        if unknown := [word for word in named if word not in self.model.ids]:
            raise MugdistError(
                f"the benchmark {self.benchmark} asks about {quoted(unknown[0])}, which the model "
                "lacks; check with `knows` first"
            )
        return named
