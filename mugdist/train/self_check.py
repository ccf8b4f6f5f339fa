"""Checking all that a fused back end will do on this device, against PyTorch and the host.

The check takes a made-up step. Its rows are random, since a new table's are so small that they hide
most faults.
"""

import logging
import re
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mugdist.config.settings import Graph, Settings
from mugdist.data.dataset import Triples, directed
from mugdist.data.subsample import keep_triples
from mugdist.errors import MugdistError
from mugdist.kernels.distinct import distinct
from mugdist.kernels.interface import Adagrad, Backend, Batch, Loans, Relations
from mugdist.kernels.pytorch import TorchBackend
from mugdist.kernels.replay import SWITCH, Replay
from mugdist.model.geometry import ARCHITECTURES, Initial
from mugdist.model.layout import RowLayout
from mugdist.numerics import hashing
from mugdist.parallel.table import aligned_rows
from mugdist.parallel.world import World
from mugdist.train.batches import BatchMaker, Share, StepInput, upload
from mugdist.train.negatives import NegativeSampler, count_classes

_log = logging.getLogger(__name__)

_REPEATS = 3  # a plain call, a capture and a replay
_RELATIONS = 5
_RATES = 0.01, 0.02
_SPREAD_OF_BIASES = 4  # so that scores lie on both sides of zero, and far out
_TOLERANCE = 1e-3  # rounding errors reach 1e-5
_TOLERANCE_FOR_BFLOAT16 = 2e-2  # they reach 4e-3
# On a GPU, the batch must be large enough for many programs to add to the same rows at once.
_MOST_EXAMPLES = {"cpu": 16, "cuda": 4096}
_MOST_FLOATS = 2**24  # in the negatives' rows
_FLOATS_EXCHANGED = 2**19  # with each rank; NCCL sends small messages in other ways
_SECONDS_FOR_A_REPLAY = 120
_LEAST_CAPABILITY = (8, 0)
_REMEDIES = {
    r"C compiler|'\S*(gcc|clang|cc)'": (
        "Triton needs a C compiler and Python's headers on the node; load their modules in "
        "slurm/site.sh, or name a compiler in CC"
    ),
    r"libcuda": "set TRITON_LIBCUDA_PATH to the folder of the driver's libcuda.so.1",
    r"No space left|quota|Read-only|Permission denied": (
        "set TRITON_CACHE_DIR to a folder of the node's own that you can write to"
    ),
    r"out of memory": "free the GPU's memory, or lower dim, pool or negatives",
}
_LAST_REMEDY = "install the Numba and Triton that mugdist and torch require, or set backend=torch"

Outcome = dict[str, Tensor]


class Probe(NamedTuple):
    """A made-up step, for comparing back ends and tilings."""

    maker: BatchMaker
    examples: Triples
    batch: Batch  # its slots are rows of the table
    table: Tensor
    relations: Tensor

    @classmethod
    def of(
        cls, settings: Settings, layout: RowLayout, graph: Graph, n: int, device: torch.device
    ) -> "Probe":
        """Make `n` examples, with the settings of `graph`."""
        own, dim, generator = settings.of(graph), settings.dim, torch.Generator().manual_seed(0)
        architecture = ARCHITECTURES.find(settings.architecture)
        # With about as many words as uses, some words are used once and some often.
        weights = np.arange(1.0, 1 + 2 * n + own.negatives_in(n))
        classes = max(count_classes(weights, own), 2)
        sampler = NegativeSampler(weights, settings.seed, classes, own.pool)
        examples = torch.randint(n, (n, 3), generator=generator, dtype=torch.int32).numpy()
        examples[:, 1] %= _RELATIONS
        maker = BatchMaker(own, sampler, dim, layout.head_bias(graph), slice(0, _RELATIONS), device)
        batch = maker.on_host(examples, 0, Share.of(own, n))
        unique, slots = distinct(batch.slots)

        table = torch.randn(len(unique), layout.width, generator=generator)
        table[:, :dim] *= 2 * torch.rand(len(unique), 1, generator=generator) / dim**0.5
        if architecture.metric.is_curved:  # far out, rounding alone would exceed the tolerance
            table[:, :dim] /= 2
        table[:, dim:] *= _SPREAD_OF_BIASES
        relations = torch.randn(_RELATIONS, len(architecture.parts), dim, generator=generator)
        for number, initial in enumerate(architecture.parts.values()):
            relations[:, number] /= dim**0.5 if initial is Initial.SMALL else 1
        batch = batch._replace(slots=slots)
        return cls(maker, examples, batch, table.to(device), relations.to(device))

    def as_type(self, dtype: torch.dtype) -> "Probe":
        return self._replace(table=self.table.to(dtype), relations=self.relations.to(dtype))

    def outcome(self, backend: Backend, is_sharded: bool = False) -> Outcome:
        """Take a few steps on a copy of the table, and return all that they produce."""
        step, results = self.stepper(backend, is_sharded)
        losses = [float(step()) for _ in range(_REPEATS if self.table.is_cuda else 1)]
        return {"loss": torch.tensor(losses)} | results()

    def stepper(
        self, backend: Backend, is_sharded: bool = False
    ) -> tuple[Callable[[], float | Tensor], Callable[[], Outcome]]:
        """Return a function that takes the step, and one that gives its results.

        A sharded step borrows a third of the rows, and lends some of the others twice. Under
        `sampler=all` a back end only applies gradients.
        """
        start, n_own = self.table, len(self.table) - is_sharded * -(-len(self.table) // 3)
        rows = aligned_rows(len(start), start.shape[1], backend.row_alignment, start.device)
        table, borrowed = rows.to(start.dtype).copy_(start).tensor_split([n_own])
        relations = Relations(self.relations, torch.zeros_like(self.relations))
        # The accumulators start at 1, so that an update shows the gradient's size and not only its
        # direction.
        biases = start.shape[1] - self.relations.shape[-1]
        adagrad = Adagrad(start.new_ones(n_own, 1 + biases), start.new_tensor(_RATES))
        positions = torch.arange(n_own, device=start.device)
        lent, sent = torch.cat([positions[::2], positions[::3]]), torch.zeros_like(borrowed)
        returned, pair = start[lent], slice(self.batch.head_bias, self.batch.head_bias + 2)
        returned[:, -biases:], returned[:, pair] = 0, start[lent, pair]  # one graph is trained

        def settle(gradient: Tensor) -> Tensor:
            sent.copy_(gradient[:, : start.shape[1]])
            return returned

        def step() -> float | Tensor:
            if self.batch.settings.sampler == "all":
                backend.update(table, positions, start[:n_own], adagrad)
                return table.square().sum()
            loans = Loans(borrowed.copy_(start[n_own:]), lent, settle) if is_sharded else None
            return backend.step(self.batch, table, relations, adagrad, loans)

        def results() -> Outcome:
            return {
                "update of the rows": table - start[:n_own],
                "Adagrad state": adagrad.accumulators,
                "gradient of the relations": relations.gradient,
                "gradient of the borrowed rows": sent,
            }

        return Replay(step) if backend.can_replay else step, results


def difference(
    found: Outcome, expected: Outcome, tolerance: float = _TOLERANCE
) -> tuple[str, float] | None:
    """Return the first result that differs by more than rounding, with its relative error."""
    for name, exact in expected.items():
        if not (error := (found[name] - exact).norm()) <= tolerance * exact.norm():
            return name, float(error / exact.norm())
    return None


def draws_on_device(backend: Backend) -> bool:
    """Tell whether the back end's batches are made on its device, by kernels that come with it."""
    return backend.name == "triton"


def find_fault(
    backend: Backend, settings: Settings, graphs: Sequence[Graph], device: torch.device
) -> str | None:
    """Return why the back end cannot be used and what to do, or None if it agrees with PyTorch."""
    if device.type == "cuda" and torch.cuda.get_device_capability(device) < _LEAST_CAPABILITY:
        return (
            f"the {torch.cuda.get_device_name(device)} is older than Triton supports; ask for a "
            "GPU of compute capability 8.0 or later, or set backend=torch"
        )
    fault = _first_fault(backend, settings, graphs, device)
    may_retry = fault and backend.avoid_wgmma(device)
    if fault and may_retry and not _first_fault(backend, settings, graphs, device):
        _log.warning("the kernels run without wgmma, since with it %s", fault.split(";")[0])
        return None
    return fault


def find_fault_of_replayed_exchange(world: World) -> str | None:
    """Return why a CUDA graph cannot hold an exchange. Every rank must call this together."""
    others = torch.tensor([r for r in range(world.size) if r != world.rank], device=world.device)
    sent = torch.zeros(len(others), _FLOATS_EXCHANGED, device=world.device)
    received, sizes = torch.empty_like(sent), [int(r != world.rank) for r in range(world.size)]
    exchange = Replay(lambda: world.exchange_into(received, sent, sizes))

    def is_right() -> bool:
        sent.fill_(1 + world.rank)
        exchange()
        _await_replay(world.device)
        return bool((received == 1 + others[:, None]).all())

    def attempt(work: Callable[[], bool | None]) -> str | None:
        try:
            return "it gives wrong rows" if work() is False else None
        except RuntimeError as error:
            return _describe(error)

    exchange()
    # No rank may replay before all have captured, or it would wait for ever.
    if fault := world.first(lambda: attempt(exchange.capture)):
        return fault
    fault = attempt(is_right)  # outside a collective, which a GPU that hangs could not take
    return world.first(lambda: fault)


def _await_replay(device: torch.device) -> None:
    """NCCL's watchdog does not see a replay, so one that hangs would hang for ever."""
    deadline = time.monotonic() + _SECONDS_FOR_A_REPLAY
    while device.type == "cuda" and not torch.cuda.current_stream(device).query():
        if time.monotonic() > deadline:
            raise MugdistError(f"an exchange hangs in a CUDA graph with this NCCL; set {SWITCH}=0")
        time.sleep(0.001)


def _first_fault(
    backend: Backend, settings: Settings, graphs: Sequence[Graph], device: torch.device
) -> str | None:
    layout = RowLayout.of(settings, graphs)
    try:
        faults = (_compare(backend, settings, layout, graph, device) for graph in graphs)
        fault = next(filter(None, faults), None)
    except Exception as error:  # a compiler, the driver or a graph capture can raise anything
        plugin = ARCHITECTURES.find(settings.architecture).plugin
        last = f"check the function in {plugin}, or set backend=torch" if plugin else _LAST_REMEDY
        remedy = next((r for sign, r in _REMEDIES.items() if re.search(sign, str(error))), last)
        return f"{_describe(error)}; {remedy}"
    return fault and f"{fault}; unless you have edited model/geometry.py, please report this"


def _describe(error: Exception) -> str:
    return f"it fails with {type(error).__name__}: {' '.join(str(error).split())[-300:]}"


def _compare(
    backend: Backend, settings: Settings, layout: RowLayout, graph: Graph, device: torch.device
) -> str | None:
    """Run a batch with the settings of `graph`, and describe any difference."""
    own, architecture = settings.of(graph), ARCHITECTURES.find(settings.architecture)
    n = min(own.batch_size, _MOST_EXAMPLES[device.type])
    while n > 1 and own.negatives_in(n) * settings.dim > _MOST_FLOATS:
        n //= 2
    probe = Probe.of(settings, layout, graph, n, device)
    if draws_on_device(backend):
        if not _draws_as_the_host(probe):
            return "its negatives differ from the host's"
        if settings.order == "permuted" and not _reads_as_the_host(probe):
            return "its examples differ from the host's"

    # In float32, a site's settings may let PyTorch's products on a GPU round to 10 bits. A plug-in
    # need not accept other types.
    exact = probe if architecture.plugin else probe.as_type(torch.float64)
    has_products = own.sampler == "shared" or own.relation_prediction
    tolerance = _TOLERANCE_FOR_BFLOAT16 if backend.bfloat16 and has_products else _TOLERANCE
    for is_sharded in [False] if own.sampler == "all" else [False, True]:
        expected = exact.outcome(TorchBackend(architecture), is_sharded)
        if found := difference(probe.outcome(backend, is_sharded), expected, tolerance):
            return "its {} differs from PyTorch's by {:.2%}".format(*found)
    return None


def _draws_as_the_host(probe: Probe) -> bool:
    maker, examples = probe.maker, probe.examples
    share = Share.of(maker.settings, len(examples))

    def pack(step: int) -> StepInput:
        return StepInput.pack(examples, maker.sampler.step_key(step), (0, 0), maker.device)

    def draws(batch: Batch) -> Tensor:
        is_kept = [] if batch.mask is None else [batch.mask.flatten() > 0]
        return torch.cat([batch.slots, *is_kept])

    inbox = pack(0).to(maker.device)
    draw = Replay(lambda: draws(maker.on_device(inbox, share)))
    for step in range(_REPEATS):
        inbox.numbers.copy_(pack(step).numbers, non_blocking=True)
        if not torch.equal(draw(), draws(maker.on_host(examples, step, share))):
            return False
    return True


def _reads_as_the_host(probe: Probe) -> bool:
    """Subsample and permute the probe's examples, as if they were a shard."""
    from mugdist.kernels.gpu import examples as kernels  # CPU builds of torch lack Triton

    triples, device, key = probe.examples, probe.maker.device, probe.maker.sampler.step_key(0)
    chances, size = np.linspace(0.1, 1, len(triples)), -(-len(triples) // 2)
    hashing.permute(sources := np.arange(2 * size), 2 * size, key)
    expected = directed(keep_triples(triples, chances, size, key))[sources]
    kept = kernels.subsample(upload(triples, device), upload(chances, device), size, key)
    return np.array_equal(kernels.permuted_examples(kept, range(2 * size), key, 0).cpu(), expected)
