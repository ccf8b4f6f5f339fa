"""Taking a few steps through a fused back end and through PyTorch's, and comparing them."""

import re
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from mugdist.config.settings import Graph, Settings
from mugdist.data.dataset import Triples
from mugdist.kernels.distinct import distinct
from mugdist.kernels.interface import Adagrad, Backend, Batch, Relations, Rows
from mugdist.kernels.pytorch import TorchBackend
from mugdist.kernels.replay import Replay
from mugdist.model.geometry import ARCHITECTURES, Initial
from mugdist.model.layout import RowLayout
from mugdist.parallel.table import aligned_rows
from mugdist.train.batches import BatchMaker
from mugdist.train.negatives import NegativeSampler
from mugdist.train.step_input import StepInput

# On a GPU, the batch must be large enough for many programs to add to the same rows at once.
_MOST_EXAMPLES = {"cpu": 16, "cuda": 4096}
_MOST_FLOATS = 2**24  # in the negatives' rows
_RELATIONS = 5
_REPEATS = 3  # a plain call, a capture and a replay
_TOLERANCE = 1e-3  # rounding errors reach 1e-5
_RATES = 0.01, 0.02
_SPREAD_OF_BIASES = 4  # so that scores lie on both sides of zero, and far out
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


def find_fault(
    backend: Backend, settings: Settings, graphs: Sequence[Graph], device: torch.device
) -> str | None:
    """Return why the back end cannot be used and what to do, or None if it agrees with PyTorch."""
    if device.type == "cuda" and torch.cuda.get_device_capability(device) < _LEAST_CAPABILITY:
        return (
            f"the {torch.cuda.get_device_name(device)} is older than Triton supports; ask for a "
            "GPU of compute capability 8.0 or later, or set backend=torch"
        )
    layout = RowLayout.of(settings, graphs)
    try:
        sampled = (graph for graph in graphs if settings.of(graph).sampler != "all")
        faults = (_compare(backend, settings, layout, graph, device) for graph in sampled)
        fault = next(filter(None, faults), None)
    except Exception as error:  # a compiler, the driver or a graph capture can raise anything
        text = " ".join(str(error).split())
        plugin = ARCHITECTURES.find(settings.architecture).plugin
        last = f"check the function in {plugin}, or set backend=torch" if plugin else _LAST_REMEDY
        remedy = next((r for sign, r in _REMEDIES.items() if re.search(sign, text)), last)
        return f"it fails with {type(error).__name__}: {text[-300:]}; {remedy}"
    return fault and f"{fault}; unless you have edited model/geometry.py, please report this"


def _compare(
    backend: Backend, settings: Settings, layout: RowLayout, graph: Graph, device: torch.device
) -> str | None:
    """Run one batch through `backend` and through PyTorch's, and describe any difference.

    The batch has the settings of `graph`. Its rows are random, because a new table's are tiny.
    """
    own, dim, generator = settings.of(graph), settings.dim, torch.Generator().manual_seed(0)
    architecture = ARCHITECTURES.find(settings.architecture)
    n = min(own.batch_size, _MOST_EXAMPLES[device.type])
    while n > 1 and own.negatives_in(n) * dim > _MOST_FLOATS:
        n //= 2
    # With about as many words as uses, some words are used once and some often.
    sampler = NegativeSampler(np.arange(1.0, 1 + 2 * n + own.negatives_in(n)), settings.seed)
    examples = torch.randint(n, (n, 3), generator=generator, dtype=torch.int32)
    examples[:, 1] %= _RELATIONS
    maker = BatchMaker(own, sampler, dim, layout.head_bias(graph), slice(0, _RELATIONS), device)
    if backend.name == "triton" and not _draws_as_the_host(maker, examples.numpy()):
        return "its negatives differ from the host's"

    batch = maker.on_host(examples.numpy(), step=0, first=0)
    unique, slots = distinct(batch.slots)
    batch = batch._replace(slots=slots)
    table = torch.randn(len(unique), layout.width, generator=generator)
    table[:, :dim] *= 2 * torch.rand(len(unique), 1, generator=generator) / dim**0.5
    if architecture.metric.is_curved:  # far out, rounding alone would exceed the tolerance
        table[:, :dim] /= 2
    table[:, dim:] *= _SPREAD_OF_BIASES
    relations = torch.randn(_RELATIONS, len(architecture.parts), dim, generator=generator)
    for number, initial in enumerate(architecture.parts.values()):
        relations[:, number] /= dim**0.5 if initial is Initial.SMALL else 1
    inputs = batch, layout, table.to(device), relations.to(device)
    # In float32, a site's settings may let PyTorch's products on a GPU round to 10 bits. A plug-in
    # need not accept other types.
    dtype = torch.float32 if architecture.plugin else torch.float64
    exact_table, exact_relations = table.to(device, dtype), relations.to(device, dtype)
    expected = _outcome(
        TorchBackend(architecture), batch, layout, exact_table, exact_relations, is_borrowed=False
    )
    for is_borrowed in (False, True):
        found = _outcome(backend, *inputs, is_borrowed=is_borrowed)
        for name, exact in expected.items():
            error = float((found[name] - exact).norm() / exact.norm())
            if not error < _TOLERANCE:
                return f"its {name} differs from PyTorch's by {error:.2%}"
    return None


def _draws_as_the_host(maker: BatchMaker, examples: Triples) -> bool:
    def pack(step: int) -> StepInput:
        return StepInput.pack(examples, maker.sampler.step_key(step), _RATES, maker.device)

    def draws(batch: Batch) -> Tensor:
        is_kept = [] if batch.mask is None else [batch.mask.flatten() > 0]
        return torch.cat([batch.slots, *is_kept])

    inbox = pack(0).to(maker.device)
    draw = Replay(lambda: draws(maker.on_device(inbox)))
    for step in range(_REPEATS):
        inbox.numbers.copy_(pack(step).numbers, non_blocking=True)
        if not torch.equal(draw(), draws(maker.on_host(examples, step, 0))):
            return False
    return True


def _outcome(
    backend: Backend,
    batch: Batch,
    layout: RowLayout,
    start: Tensor,
    relation_values: Tensor,
    is_borrowed: bool,
) -> dict[str, Tensor]:
    """Take test steps, and return their results by name.

    If `is_borrowed`, act as a rank that borrows every row and updates it afterwards. Otherwise step
    on the whole table.
    """
    table = aligned_rows(len(start), layout.width, backend.row_alignment, start.device).to(
        start.dtype
    )
    table, positions = table.copy_(start), torch.arange(len(start), device=start.device)
    relations = Relations(relation_values, torch.zeros_like(relation_values))
    # The accumulators start at 1, so that an update shows the gradient's size and not only its
    # direction.
    adagrad = Adagrad(table.new_ones(len(table), layout.accumulators), table.new_tensor(_RATES))

    def step() -> float | Tensor:
        if not is_borrowed:
            return backend.step(batch, Rows(table), relations, adagrad)
        borrowed = table[positions]
        loss = backend.step(batch, Rows(table, positions[:0], borrowed), relations, adagrad)
        backend.update(table, positions, borrowed, adagrad)
        return loss

    take = Replay(step) if backend.can_replay and not is_borrowed else step
    losses = [float(take()) for _ in range(_REPEATS if start.is_cuda else 1)]
    return {
        "loss": torch.tensor(losses),
        "update of the rows": table - start,
        "Adagrad state": adagrad.accumulators,
        "gradient of the relations": relations.gradient,
    }
