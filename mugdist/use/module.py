"""A trained model as a PyTorch module, for users' own losses and training loops."""

from collections.abc import Iterable

import torch
from torch import Tensor

from mugdist.links.names import RelationName, relation_ids
from mugdist.model.layout import PAIR
from mugdist.model.model import Model
from mugdist.model.spelling import require_known, spelling_of


class TripleScorer(torch.nn.Module):
    """A differentiable copy of a model, from `Embeddings.to_torch`. It takes tensors of ids."""

    _pair_of_relation: Tensor  # int64[2 * n_relations]: which of a word's pairs of biases it uses

    def __init__(self, model: Model) -> None:
        super().__init__()
        self._model, dim = model, model.layout.dim
        self.vectors = torch.nn.Parameter(torch.tensor(model.vectors))  # [n_words, dim]
        # These are [n_words, n_pairs, 2]: a head bias and a tail bias, shared or for each graph.
        self.biases = torch.nn.Parameter(torch.tensor(model.rows[:, dim:]).unflatten(1, (-1, PAIR)))
        self.relations = torch.nn.Parameter(torch.tensor(model.relations))  # [2 * n, n_parts, dim]
        pairs = [(model.layout.head_bias(graph) - dim) // PAIR for graph, _ in model.relation_names]
        self.register_buffer("_pair_of_relation", torch.tensor(pairs).repeat_interleave(2))

    def word_ids(self, words: Iterable[str]) -> Tensor:
        """Return the id of each word, int64[n]."""
        model = self._model
        spelt = [
            spelling_of(model, word) for word in ([words] if isinstance(words, str) else words)
        ]
        require_known(model, spelt)
        return self._ids([model.ids[word] for word in spelt])

    def relation_ids(self, names: Iterable[RelationName], *, reverse: bool = False) -> Tensor:
        """Return the id of each relation, or of its reciprocal, int64[n]."""
        return self._ids(
            relation_ids(self._model, [names] if isinstance(names, str) else [*names], reverse)
        )

    def forward(self, heads: Tensor, relations: Tensor, tails: Tensor) -> Tensor:
        """Return the score of each triple. The three tensors of ids broadcast to one shape."""
        heads, relations, tails = torch.broadcast_tensors(heads, relations, tails)
        return self._model.architecture.score(
            self._rows(heads, relations), self.relations[relations], self._rows(tails, relations)
        )

    def score_tails(self, heads: Tensor, relations: Tensor) -> Tensor:
        """Score every word as the tail of each head and relation: [n] and [n] give [n, n_words]."""
        architecture, rows = self._model.architecture, self._rows(heads, relations)
        queries = architecture.queries(rows, self.relations[relations])
        # The tail biases are added afterwards, since each relation may use another graph's.
        unbiased = torch.nn.functional.pad(self.vectors, (0, PAIR))
        scores = architecture.metric.score_all(queries, unbiased)
        return scores + self.biases[:, self._pair_of_relation[relations], 1].T

    def _rows(self, words: Tensor, relations: Tensor) -> Tensor:
        """Return each word's vector and the biases of its relation's graph, [..., dim + 2]."""
        biases = self.biases[words, self._pair_of_relation[relations]]
        return torch.cat([self.vectors[words], biases], dim=-1)

    def _ids(self, ids: list[int]) -> Tensor:
        return torch.tensor(ids, dtype=torch.int64, device=self.vectors.device)
