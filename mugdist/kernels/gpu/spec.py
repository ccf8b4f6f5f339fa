"""What a kernel is compiled for: one constant argument, `SPEC`, in place of a dozen."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Spec:
    dim: int
    row: int  # floats in a row of the table
    pitch: int  # floats from one row of the table to the next
    stride: int  # floats from one row to the next in the sums, the queries and their gradient
    head_bias: int  # its column; the tail bias is in the next
    parts: int  # of a relation
    chunk: int
    width: int  # negatives of each example
    # The names in `kernels/known.py`. The query is None where autograd runs it.
    query: str | None
    metric: str
    loss: str

    @property
    def is_curved(self) -> bool:
        return self.metric == "POINCARE"

    @property
    def planes(self) -> int:
        """Return how many numbers `score_pools` stores for each example and negative."""
        return 3 if self.is_curved else 1

    @property
    def translates(self) -> bool:
        return self.query not in ("PRODUCT", "COMPLEX_PRODUCT")

    @property
    def turns(self) -> bool:
        """Tell whether G's first argument holds pairs that are normalised."""
        return self.query in ("ROTATION", "REFLECTION", "ATTENTION")
