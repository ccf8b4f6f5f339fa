"""Whether the probabilities of `predict` come true, on a graph's test triples."""

import math

import numpy as np

from mugdist.disk.storage import Json
from mugdist.evaluate.benchmark import Derived, Figures
from mugdist.evaluate.held_out import HeldOutSet
from mugdist.evaluate.measures import Flags, Floats
from mugdist.evaluate.model_view import ModelView
from mugdist.links.known import DatasetLinks, keys_of
from mugdist.links.names import relations_of
from mugdist.links.predictor import Predictor, Scope, has_probabilities, probabilities_of
from mugdist.links.scorers import cost_of_a_link
from mugdist.links.search import groups

_BINS = 10
# The search may score as many links as ranking the test triples does, within these bounds on its
# multiply-adds. Beyond that, it takes an even sample of the heads.
_LEAST_WORK, _MOST_WORK = 2**39, 2**44


class Reliability(Derived):
    """It takes the likeliest new links, as many as there are test triples, and looks them up.

    Over all links the error would be next to nothing, since nearly all are rightly near 0.
    """

    name = "reliability"
    title = "Probabilities of new links"
    objective = "calibration_error"
    keys = {name: title}
    shown = ("links", "expected", "found", "calibration_error")
    footnote = (
        "These are the likeliest links that no training or validation triple has, as many as there "
        "are test triples, with the share of them that was expected and found among those."
    )

    def applies_to(self, model: ModelView) -> bool:
        """`Completion` has checked that the dataset is the model's."""
        return bool(model.manifest) and model.model.probabilities is not None

    def score(self, model: ModelView, items: HeldOutSet, validation: object) -> Figures:
        saved, (dataset, graph) = model.model.in_numpy(), (items.dataset, items.graph)
        relations = relations_of(saved, graph)
        held_out = dataset.manifest.graphs[graph].held_out
        if items.split != "test" or "valid" not in held_out:
            return Figures({})
        if not (relations and has_probabilities(saved, relations[0])):
            return Figures({})
        links, triples = DatasetLinks(dataset, saved), held_out["test"].triples
        scopes = [Scope(2 * relation) for relation in relations]
        ranked = min(triples, items.sample or triples) * len(saved.words)
        cost = cost_of_a_link(saved)
        budget = min(max(ranked, _LEAST_WORK // cost), _MOST_WORK // cost)
        stride = math.ceil(sum(scope.pairs(saved) for scope in scopes) / budget) or 1
        scopes = [scope._replace(stride=stride) for scope in scopes]
        predictor = Predictor(saved, links.pairs(relations, ["train", "valid"]))
        best = predictor.best_overall(scopes, math.ceil(triples / stride))
        is_true = np.zeros(len(best.scores), bool)
        test = links.pairs(relations, ["test"])
        for relation, here in groups(best.triples[:, 1]):
            is_true[here] = np.isin(keys_of(best.triples[here, ::2]), keys_of(test[relation]))
        if not len(is_true):
            return Figures({})
        # A probability is of being in a set as large as the validation triples.
        scale = triples / held_out["valid"].triples
        figures = calibration_figures(np.minimum(scale * probabilities_of(saved, best), 1), is_true)
        if stride > 1:
            figures["note"] = f"of one head in {stride:,}"
        part = {"test": figures}
        is_one_of_several = len(dataset.vocabulary.knowledge_graphs) > 1
        return Figures({self.name: {"graphs": {graph: part}} if is_one_of_several else part})


def calibration_figures(expected: Floats, is_true: Flags) -> Json:
    """Return the expected calibration error over ten bins of equal width, and each bin's shares."""

    def shares(here: Flags | slice) -> Json:
        means = {"expected": expected[here].mean(), "found": is_true[here].mean()}
        return {"links": len(expected[here])} | means

    numbers = np.minimum(expected * _BINS, _BINS - 1).astype(int)
    bins = {
        f"{n / _BINS:.1f} to {(n + 1) / _BINS:.1f}": shares(numbers == n)
        for n in np.unique(numbers)
    }
    error = sum(each["links"] * abs(each["expected"] - each["found"]) for each in bins.values())
    return shares(slice(None)) | {
        "calibration_error": error / len(expected),
        "by_probability": bins,
    }
