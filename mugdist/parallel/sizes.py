"""How much memory a table takes, and whether it has to be sharded."""

from typing import NamedTuple

from mugdist.config.settings import Settings, Table
from mugdist.data.dataset import Dataset
from mugdist.model.layout import RowLayout
from mugdist.parallel.dense import MOMENTS

# Beside its table, a GPU holds its CUDA context, NCCL's buffers and a usual step. Larger steps and
# the shards get a share of its memory.
_GPU_BYTES_BESIDE_A_TABLE = 2 * 2**30
# Under ZeRO, a checkpoint or a validation gathers copies of the weights and of Adam's moments.
_GPU_SHARE_FOR_A_TABLE: dict[Table, float] = {"sharded": 0.85, "zero": 0.4}
_BYTES_OF_PADDING = 32  # at most, in each row; it also covers the index of a step's sums
_BYTES_OF_SAMPLING = 48  # for each word on every GPU: the alias tables and chances of two graphs


def spare_rows(settings: Settings, words: int, ranks: int) -> int:
    """Return how many borrowed rows a GPU makes room for, which is more than a step should need."""
    sampled = (own for own in map(settings.of, settings.graphs_with_settings) if own.width)
    uses = (2 * own.group * own.batch_size + own.negatives_in(own.batch_size) for own in sampled)
    return min(words, 2 * max(uses, default=0) // ranks) + 64 * ranks


class TableSize(NamedTuple):
    words: int
    layout: RowLayout
    table: Table = "sharded"

    @classmethod
    def of(cls, dataset: Dataset, settings: Settings) -> "TableSize":
        layout = RowLayout.of(settings, dataset.vocabulary.graphs_of(settings.method))
        return cls(dataset.manifest.words, layout, settings.table)

    @property
    def bytes(self) -> int:
        """Return the table's size with the optimiser's state, as in a checkpoint."""
        width = self.layout.width
        state = len(MOMENTS) * width if self.table == "zero" else self.layout.accumulators
        return 4 * self.words * (width + state)

    def on_each(self, ranks: int) -> float:
        """Return the bytes that each of `ranks` ranks needs.

        Under ZeRO, this includes all rows and their gradient, which a step holds.
        """
        whole = 2 * 4 * self.words * self.layout.width if self.table == "zero" else 0
        return whole + self.bytes / ranks

    def on_each_gpu(self, ranks: int) -> float:
        """Return how large each of `ranks` GPUs has to be, in bytes."""
        others = self.words * (_BYTES_OF_PADDING / ranks + _BYTES_OF_SAMPLING)
        share = _GPU_SHARE_FOR_A_TABLE[self.table]
        return _GPU_BYTES_BESIDE_A_TABLE + (self.on_each(ranks) + others) / share

    def needless_sharding(self, ranks: int, gpu_bytes: int) -> str | None:
        """Return a warning if these ranks share a table that one of their GPUs could hold."""
        if ranks == 1 or self.table == "zero" or self.on_each_gpu(1) > gpu_bytes:
            return None
        return (
            f"the table takes {self.bytes / 2**30:.1f} GiB and fits one GPU, but is sharded over "
            f"{ranks} as asked. One GPU exchanges no rows and is probably faster; `mugdist bench` "
            "compares them"
        )
