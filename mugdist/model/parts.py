"""The types of a model's parts, and their registries. The built-in parts are in `geometry.py`."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple, TypeVar, cast

from mugdist.config.plugins import Registry, plugin_of, require_plain_name
from mugdist.config.settings import GraphSettings
from mugdist.model import hyperbolic
from mugdist.model.arrays import Array, is_numpy, unstack
from mugdist.model.layout import HEAD_BIAS, TAIL_BIAS, VECTOR

TRANSLATION, CURVATURE = "translation", "curvature"

# A loss takes the scores of the true tails, [n], and of the negatives, [n, width]. It returns each
# example's loss, [n].
Loss = Callable[[Array, Array, GraphSettings], Array]
_Function = TypeVar("_Function", bound=Callable[..., Array])


class Initial(Enum):
    """The distribution from which a relation's parameter is initialised."""

    SMALL = auto()  # N(0, 0.001^2)
    UNIFORM = auto()  # U(-1, 1)
    NORMAL = auto()  # N(0, 1)
    NEARLY_FLAT = auto()  # -log(dim), which makes a curvature about 1 / dim


class Queries(NamedTuple):
    """Heads that have been moved by their relations, and await their tails."""

    vectors: Array  # [..., dim]
    head_bias: Array  # [..., 1]
    curvature: Array | None  # [..., 1], or None in flat space

    def map(self, change: Callable[[Array], Array]) -> "Queries":
        curvature = None if self.curvature is None else change(self.curvature)
        return Queries(change(self.vectors), change(self.head_bias), curvature)


@dataclass(frozen=True)
class Metric:
    """A measure of how near a query is to a word's vector. Higher is nearer.

    Its functions take the queries, the words, and the queries' curvature.
    """

    name: str
    # This compares matching pairs: [..., dim] and [..., dim] give [...].
    each: Callable[[Array, Array, Any], Array]
    # This compares all queries, [..., n, dim], with all words, [..., m, dim]. It returns three
    # terms that add up to the metric: one for each pair, [..., n, m], one for each query, [..., n],
    # and one for each word, [..., m].
    terms: Callable[[Array, Array, Any], tuple[Array, Array | float, Array | float]]
    is_curved: bool = False
    # This is set if the term for each pair is just so many times q.e. A search can then fold all
    # terms into one matrix product.
    product_weight: float | None = None

    def score_each(self, queries: Queries, tails: Array) -> Array:
        """Score each query against its own tail, [..., dim + 2], and return [...]."""
        metric = self.each(queries.vectors, tails[..., VECTOR], queries.curvature)
        return queries.head_bias[..., 0] + tails[..., TAIL_BIAS] + metric

    def score_all(self, queries: Queries, tails: Array) -> Array:
        """Score each of n queries against every tail, [..., m, dim + 2], and return [..., n, m]."""
        vectors, head_bias, curvature = queries
        scores, of_queries, of_words = self.terms(vectors, tails[..., VECTOR], curvature)
        scores += (head_bias[..., 0] + of_queries)[..., None]
        scores += (tails[..., TAIL_BIAS] + of_words)[..., None, :]
        return scores


@dataclass(frozen=True)
class Architecture:
    name: str
    # A relation's parameters. The translation, if any, comes first, and the curvature last.
    parts: dict[str, Initial]
    transform: Callable[..., Array]  # G in `geometry.py`: the query without the translation
    metric: Metric

    @property
    def plugin(self) -> str | None:
        return plugin_of(self.transform)

    @property
    def arguments(self) -> range:
        """Return the numbers of the parts that G takes."""
        return range(TRANSLATION in self.parts, len(self.parts) - self.metric.is_curved)

    def curvature(self, relations: Array) -> Array | None:
        """Return c, [..., 1], for relations [..., n_parts, dim], or None in flat space."""
        return hyperbolic.curvature(relations[..., -1, :]) if self.metric.is_curved else None

    def query(self, vectors: Array, relations: Array) -> Array:
        """Return q(x, r), [..., dim], for vectors [..., dim] and relations [..., n_parts, dim]."""
        parts = unstack(relations, -2)
        moved = self._transformed(vectors, *(parts[number] for number in self.arguments))
        if TRANSLATION not in self.parts:
            return moved
        c = self.curvature(relations)
        return moved + parts[0] if c is None else hyperbolic.translate(moved, parts[0], c)

    def queries(self, heads: Array, relations: Array) -> Queries:
        """Move rows, [..., dim + 2], by their relations, [..., n_parts, dim]."""
        vectors = self.query(heads[..., VECTOR], relations)
        return Queries(vectors, heads[..., HEAD_BIAS, None], self.curvature(relations))

    def score(self, heads: Array, relations: Array, tails: Array) -> Array:
        """Return the score of each triple, [n].

        `heads` and `tails` are [n, dim + 2], and `relations` is [n, n_parts, dim].
        """
        return self.metric.score_each(self.queries(heads, relations), tails)

    def score_all(self, heads: Array, relations: Array, tails: Array) -> Array:
        """Score each head and its relation against every tail, and return [n, m].

        `heads` is [n, dim + 2], `relations` is [n, n_parts, dim] and `tails` is [m, dim + 2].
        """
        return self.metric.score_all(self.queries(heads, relations), tails)

    def _transformed(self, vectors: Array, *parts: Array) -> Array:
        if not self.plugin:
            return self.transform(vectors, *parts)
        import torch  # a plug-in is written for tensors, and so has imported it already

        if is_numpy(vectors):
            return cast(
                Array, self._transformed(*map(torch.tensor, (vectors, *parts))).numpy(force=True)
            )
        if vectors.ndim == 2 and all(part.shape == vectors.shape for part in parts):
            return self.transform(vectors, *parts)
        # A plug-in always gets [n, dim], as in training, so what has trained can also answer.
        inputs = torch.broadcast_tensors(vectors, *parts)
        flat = (each.reshape(-1, each.shape[-1]) for each in inputs)
        return self.transform(*flat).reshape(inputs[0].shape)


METRICS: dict[str, Metric] = {}
ARCHITECTURES: Registry[Architecture] = Registry("architecture")
LOSSES: Registry[Loss] = Registry("loss")


def architecture(
    name: str,
    *,
    metric: str | Initial = "squared_distance",
    translation: Initial | None = Initial.SMALL,
    **parameters: Initial,
) -> Callable[[_Function], _Function]:
    """Register the decorated function G(x, *parameters) as an architecture.

    Every argument of G is [n, dim]. The query is G plus the relation's translation, or G alone if
    `translation` is None. `metric` is "squared_distance", "dot" or "poincare". The last gives each
    relation a curvature, and makes the translation a Mobius sum.
    """
    if isinstance(metric, Initial):  # the architecture has a parameter named `metric`
        parameters = {"metric": metric, **parameters}
        metric = "squared_distance"
    parts = ({TRANSLATION: translation} if translation else {}) | parameters
    if metric not in METRICS:
        raise ValueError(f"unknown metric {metric!r}; choose from {', '.join(METRICS)}")
    if METRICS[metric].is_curved:
        if CURVATURE in parts:
            raise ValueError(f"the metric {metric} adds the parameter {CURVATURE} itself")
        parts[CURVATURE] = Initial.NEARLY_FLAT
    if not parts or not all(isinstance(start, Initial) for start in parts.values()):
        raise ValueError("give each of a relation's parameters as NAME=Initial.KIND")

    def register(transform: _Function) -> _Function:
        defined = Architecture(name, parts, transform, METRICS[metric])
        ARCHITECTURES.add(name, defined, defined.plugin)
        return transform

    return register


def loss(name: str) -> Callable[[_Function], _Function]:
    """Register the decorated function as a loss.

    It takes the scores of the true tails, [n], those of the negatives, [n, width], and the graph's
    settings. It returns each example's loss, [n].
    """
    require_plain_name("loss", name)

    def register(function: _Function) -> _Function:
        LOSSES.add(name, function, plugin_of(function))
        return function

    return register
