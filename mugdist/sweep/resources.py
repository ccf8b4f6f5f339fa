"""How a sweep divides its machines among its trials, and whether they and its disk suffice."""

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import psutil
import torch

from mugdist.cluster.machine import Machine, Resources, memory_limits
from mugdist.cluster.ray.driver import JoinedCluster, start_on
from mugdist.cluster.slurm import Node, memory_by_node
from mugdist.errors import MugdistError, counted
from mugdist.model.layout import RowLayout
from mugdist.parallel.devices import choose_device, choose_threads, gpu_bytes, usable_cores
from mugdist.parallel.gpus import Gpus, probe_here, require_usable
from mugdist.parallel.sizes import TableSize, require_disk
from mugdist.sweep.definition import SweepDefinition
from mugdist.train.checkpoint import KEPT

_GIB = 2**30
_log = logging.getLogger(__name__)


class _Needs(NamedTuple):
    """The memory that trials take on a machine, besides their tables."""

    ray: int  # bytes of the host's memory: Ray's processes, the driver and the dashboard
    cpu_rank: int
    gpu_rank: int
    table_share: float  # on a CPU; a step, the samplers and the vocabulary need room too


_COMFORTABLE = _Needs(3 * _GIB // 2, 3 * _GIB // 4, 2 * _GIB, 0.4)
_BARE = _Needs(_GIB // 2, _GIB // 3, _GIB, 1.0)  # with less, a trial cannot run at all


class ResourcePlan(NamedTuple):
    resources: Resources
    machines: list[Machine]  # with only the cores that their memory can keep busy
    on_one_node: bool  # whether each trial's ranks share one


def survey(definition: SweepDefinition) -> Machine:
    """Return the cores, GPUs and memory of this machine that the sweep can use."""
    host = min(psutil.virtual_memory().total, *memory_limits(memory_by_node()).values())
    if choose_device(definition.settings, definition.ranks or 1) == "cpu":
        return Machine(usable_cores(), 0, host)
    memory = gpu_bytes(torch.device("cuda:0"))
    machine = Machine(usable_cores(), torch.cuda.device_count(), memory, host)
    if definition.trials_per_gpu == 1:
        return machine
    return _shared(machine, probe_here(sharing=True), definition.trials_per_gpu)


def survey_nodes(nodes: Sequence[Node], device: str, trials_per_gpu: int = 1) -> list[Machine]:
    """Return the cores, GPUs and memory of a job's nodes. Raise if torch cannot use a GPU."""
    gpus = require_usable(nodes, device, sharing=trials_per_gpu > 1)
    machines = []
    for node in nodes:
        # If Slurm does not give a node's memory, assume that it is the same as this node's.
        memory = node.memory or psutil.virtual_memory().total
        if node in gpus:
            machine = Machine(node.cores, node.gpus, gpus[node].memory, memory, node.name)
            machines.append(_shared(machine, gpus[node], trials_per_gpu))
        else:
            machines.append(Machine(node.cores, 0, memory, memory, node.name))
    return machines


def survey_joined(cluster: JoinedCluster, definition: SweepDefinition) -> list[Machine]:
    """Return what each node of a user's Ray offers. One GPU of each stands for its others."""
    import ray

    device, trials_per_gpu = definition.settings.device, definition.trials_per_gpu
    probes = {
        node: start_on(node, lambda: probe_here(sharing=trials_per_gpu > 1), gpus=1)
        for node, machine in cluster.nodes.items()
        if machine.gpus and device != "cpu"
    }
    if probes:
        _log.info("trying a GPU of each node, as soon as one is free")
    elif device == "cuda":
        raise MugdistError("device is cuda, but that Ray cluster has no GPUs")
    machines = []
    for node, machine in cluster.nodes.items():
        if node not in probes:
            machines.append(machine._replace(gpus=0))
            continue
        gpus: Gpus = ray.get(probes[node])
        if not gpus.names:
            raise MugdistError(
                f"torch cannot use the GPUs of {machine.name}: {gpus.problem}. To train on CPUs, "
                "set device=cpu"
            )
        machines.append(_shared(machine._replace(memory=gpus.memory), gpus, trials_per_gpu))
    return machines


def _shared(machine: Machine, gpus: Gpus, trials_per_gpu: int) -> Machine:
    if trials_per_gpu > 1 and not gpus.can_be_shared:
        _log.warning(
            "the GPUs of %s take one process each, so trials_per_gpu is 1; ask the site for "
            "the default compute mode, or for MPS",
            machine.name or "this machine",
        )
        return machine
    return machine._replace(trials_per_gpu=trials_per_gpu)


def trials_on_each_gpu(layout: ResourcePlan) -> int:
    """Return the fewest trials per GPU that give the layout's concurrency.

    More would leave GPUs idle, because Ray fills one GPU before it takes the next.
    """
    _, ranks, threads, concurrency = layout.resources
    hosts = [machine for machine in layout.machines if machine.gpus]
    sharers = 1
    while hosts and ranks * concurrency > sum(rank_capacity(m, threads, sharers) for m in hosts):
        sharers += 1
    return sharers


def largest_table(definition: SweepDefinition, words: int) -> TableSize:
    return _tables(definition, words)[-1]


def _tables(definition: SweepDefinition, words: int) -> list[TableSize]:
    """Return the sizes that a trial's table may have, in ascending order.

    Extra biases for each graph are ignored, since they add little to a row.
    """
    dims = definition.space.get("dim")
    listed = dims if isinstance(dims, list) else [definition.settings.dim]
    pinned = (pin["dim"] for pin in definition.pinned.values() if "dim" in pin)
    ordered = sorted(map(int, [*listed, *pinned]))
    return [TableSize(words, RowLayout(dim), definition.settings.table) for dim in ordered]


def require_disk_for_trials(
    out: Path, definition: SweepDefinition, words: int, concurrency: int, paused: Iterable[str] = ()
) -> None:
    """Raise unless the disk can hold the smallest trial. Warn if it may not hold the sweep.

    The checkpoints of the `paused` trials will be replaced, so their room counts as free.
    """
    tables = _tables(definition, words)
    # A trial saves at each milestone, and deletes an older checkpoint only once the new is whole.
    saves = min(definition.milestones, KEPT + 1)
    least = {f"a trial's {counted(saves, 'checkpoint')}": saves * tables[0].bytes}
    leaders = sum(len(search.compositions) for search in definition.searches())
    leaders = min(leaders, sum(map(definition.trials_of, definition.searches())))
    most = {
        "the running trials' checkpoints": concurrency * (KEPT + 1) * tables[-1].bytes,
        "the leaders' weights": leaders * tables[-1].bytes,
    }
    stored = (path for name in paused for path in out.glob(f"trials/{name}/checkpoints/step-*"))
    require_disk(out, stored, least, most)


def lay_out(
    machines: Sequence[Machine], definition: SweepDefinition, words: int, trials: int
) -> ResourcePlan:
    """Choose the ranks and threads of each trial, and how many trials run at once.

    A trial has one rank, unless the user says otherwise or the table needs more. Ranks exchange
    rows in every step, so spare GPUs would only slow a trial down. Spare cores become threads,
    which exchange nothing.
    """
    settings, table = definition.settings, largest_table(definition, words)
    on_gpus = any(machine.gpus for machine in machines)
    least_threads = settings.threads or 1

    def capacity(ranks: int, needs: _Needs, threads: int = least_threads) -> list[int]:
        # Ray gives every trial the same fraction of a GPU, and NCCL wants a GPU for each rank.
        per_gpu = min((_sharers(m, table) for m in machines if m.gpus and ranks == 1), default=1)
        return [
            _capacity(m, threads, table, ranks, needs, per_gpu) if m.gpus or not on_gpus else 0
            for m in machines
        ]

    def room(ranks: int, needs: _Needs, threads: int = least_threads) -> int:
        """Return how many trials fit. A trial spans machines only if no single one can hold it."""
        counts = capacity(ranks, needs, threads)
        return sum(count // ranks for count in counts) or sum(counts) // ranks

    choices = (
        [definition.ranks] if definition.ranks else range(1, sum(m.cores for m in machines) + 1)
    )
    fits = ((n, needs) for needs in (_COMFORTABLE, _BARE) for n in choices if room(n, needs))
    if (fit := next(fits, None)) is None:
        raise _too_large(machines, definition.ranks or 1, least_threads, table.on_each(1))
    ranks, needs = fit
    most_trials = room(ranks, needs) if needs is _COMFORTABLE else 1
    concurrency = min(most_trials, trials, definition.concurrency or trials)
    on_one_node = max(capacity(ranks, needs)) >= ranks

    most_threads = choose_threads(settings, max(machine.cores for machine in machines))
    threads = next(
        n
        for n in range(most_threads, 0, -1)
        if room(ranks, needs, n) >= concurrency
        and on_one_node == (max(capacity(ranks, needs, n)) >= ranks)
    )
    counts = capacity(ranks, needs, threads)
    return ResourcePlan(
        Resources("cuda" if on_gpus else "cpu", ranks, threads, concurrency),
        [m._replace(cores=count * threads) for m, count in zip(machines, counts, strict=True)],
        on_one_node,
    )


def rank_capacity(machine: Machine, threads: int, per_gpu: int = 1) -> int:
    """Return how many ranks the machine's cores and GPUs can take."""
    return min(machine.cores // threads, per_gpu * machine.gpus or machine.cores)


def _sharers(machine: Machine, table: TableSize) -> int:
    return max(1, min(machine.trials_per_gpu, int(machine.memory / table.on_each_gpu(1))))


def _capacity(
    machine: Machine, threads: int, table: TableSize, ranks: int, needs: _Needs, per_gpu: int
) -> int:
    """Return how many ranks the machine can take if `ranks` of them share each table."""
    capacity, room = (
        rank_capacity(machine, threads, per_gpu),
        table.on_each(ranks) / needs.table_share,
    )
    if not machine.gpus:
        return min(capacity, max(0, int((machine.memory - needs.ray) / (needs.cpu_rank + room))))
    if machine.host_memory:
        capacity = min(capacity, max(0, (machine.host_memory - needs.ray) // needs.gpu_rank))
    on_gpu = table.on_each_gpu(ranks) if needs is _COMFORTABLE else room
    return capacity if on_gpu <= machine.memory else 0


def _too_large(machines: Sequence[Machine], ranks: int, threads: int, table: float) -> MugdistError:
    gpus, cores = sum(m.gpus for m in machines), sum(m.cores for m in machines)
    is_job = bool(machines[0].name)
    if sum(rank_capacity(m, threads) for m in machines if m.gpus or not gpus) < ranks:
        needs = f"{ranks * threads} cores" + (f" and {ranks} GPUs" if gpus else "")
        has = f"{cores} cores" + (f" and {gpus} GPUs" if gpus else "")
        more = ", or ask for more (sbatch --nodes, --cpus-per-task, --gpus)" if is_job else ""
        return MugdistError(
            f"one trial needs {needs}, but there are {has}; lower ranks or threads{more}"
        )
    per_rank = _BARE.gpu_rank if gpus else _BARE.cpu_rank
    sizes = ", ".join(
        f"{(m.host_memory or m.memory) / _GIB:.1f} GiB"
        + (f" and {m.gpus} GPUs of {m.memory / _GIB:.0f} GiB" if m.gpus else "")
        for m in machines
    )
    more = ", or ask for more (sbatch --mem, --nodes, --gpus)" if is_job else ""
    return MugdistError(
        f"one trial needs {table / _GIB:.1f} GiB for its table, {per_rank / _GIB:.1f} GiB per rank "
        f"and {_BARE.ray / _GIB:.1f} GiB per node for Ray, which does not fit in {sizes}; "
        f"lower dim{more}"
    )


def announce(layout: ResourcePlan, definition: SweepDefinition, words: int, trials: int) -> None:
    device, ranks, threads, concurrency = layout.resources
    _log.info(
        "trials to run: %d, %d at a time, each on %d x %s, threads per rank: %d",
        trials,
        concurrency,
        ranks,
        device,
        threads,
    )
    table = largest_table(definition, words)
    gpu_bytes = min((m.memory for m in layout.machines if m.gpus), default=0)
    if ranks > 1 and not definition.ranks:
        _log.info(
            "each table is sharded over %d ranks, since its %.1f GiB and a step do not fit one",
            ranks,
            table.on_each(1) / 2**30,
        )
    elif warning := table.needless_sharding(ranks, gpu_bytes):
        _log.warning("%s", warning)
    elif ranks > 1:
        _log.info("each table is sharded over %d ranks, as asked", ranks)

    idle = sum(machine.gpus for machine in layout.machines) - concurrency * ranks
    if idle < ranks or concurrency == definition.concurrency:
        return
    if concurrency == trials:
        _log.warning(
            "%d GPUs stay idle with only %s left, since sharding would slow a trial down; ask "
            "for fewer GPUs, or set ranks",
            idle,
            counted(trials, "trial"),
        )
    else:
        _log.warning(
            "%d GPUs stay idle, for lack of cores or memory beside them, or because a trial's "
            "ranks share a node; see sbatch --cpus-per-gpu and --mem-per-gpu",
            idle,
        )
