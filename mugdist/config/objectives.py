"""What a sweep may choose on. Each is a validation figure, and higher is better."""

from typing import Literal, NamedTuple

from mugdist.config.settings import METHOD_GRAPHS, Composition, Method

ObjectiveName = Literal["plane", "mrr", "clean_mrr", "hits_at_10", "men"]


class Objective(NamedTuple):
    title: str
    template: str  # of its key in the JSON of `evaluate`

    @property
    def measure(self) -> str:
        return self.template.partition(".")[0]

    def key(self, composition: Composition) -> str:
        return self.template.format(composition)

    def applies_to(self, method: Method) -> bool:
        return self.measure == "similarity" or "kg" in METHOD_GRAPHS[method]

    def describe(self, score: float) -> str:
        return f"{100 * score:.1f}%" if self.measure == "plane" else f"{score:.3f}"


PLANE = Objective("PLANE validation", "plane.validation.{}.accuracy")
MEN = Objective("MEN validation", "similarity.men_validation.spearman")
OBJECTIVES: dict[ObjectiveName, Objective] = {
    "plane": PLANE,
    "mrr": Objective("validation MRR", "completion.validation.mrr"),
    "clean_mrr": Objective("clean validation MRR", "completion.validation.clean.mrr"),
    "hits_at_10": Objective("validation hits@10", "completion.validation.hits_at_10"),
    "men": MEN,
}
