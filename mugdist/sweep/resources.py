"""How a sweep divides this machine among its trials."""

import math
from typing import NamedTuple

import psutil
import torch

from mugdist.config.sweep import SweepDefinition
from mugdist.errors import MugdistError
from mugdist.kernels.interface import ACCUMULATORS
from mugdist.model.geometry import BIASES
from mugdist.parallel.devices import DeviceType, choose_device, choose_threads, usable_cores

_TABLE_SHARE_OF_MEMORY = 0.4  # scoring may copy a rank's rows, and a step needs room too


class Machine(NamedTuple):
    cores: int
    gpus: int
    memory: int  # bytes: of one GPU, or without GPUs, of the host


class Resources(NamedTuple):
    device: DeviceType
    ranks: int  # per trial
    threads: int  # per rank
    concurrency: int


def survey(definition: SweepDefinition) -> Machine:
    if choose_device(definition.settings, definition.ranks or 1) == "cpu":
        return Machine(usable_cores(), 0, psutil.virtual_memory().total)
    memory = torch.cuda.get_device_properties(0).total_memory
    return Machine(usable_cores(), torch.cuda.device_count(), memory)


def divide(machine: Machine, definition: SweepDefinition, words: int, trials: int) -> Resources:
    """One rank per trial, unless the user says otherwise, the table needs more, or GPUs would idle.

    Idle cores become threads instead, which exchange nothing.
    """
    settings, dims = definition.settings, definition.space.get("dim")
    dim = max(map(int, dims)) if isinstance(dims, list) else settings.dim
    tables_that_fit = machine.memory * _TABLE_SHARE_OF_MEMORY
    tables_that_fit /= 4 * words * (dim + BIASES + ACCUMULATORS)
    wanted = min(trials, definition.concurrency or trials)
    least_threads = settings.threads or 1
    if machine.gpus:
        available = min(machine.gpus, machine.cores // least_threads) // trials
        ranks = definition.ranks or max(math.ceil(1 / tables_that_fit), available)
        wanted = min(wanted, machine.gpus // ranks)
    else:
        ranks = definition.ranks or 1
        wanted = min(wanted, max(1, int(tables_that_fit)))
    concurrency = min(wanted, machine.cores // (ranks * least_threads))
    if concurrency < 1:
        needs = f"{ranks * least_threads} cores" + (f" and {ranks} GPUs" if machine.gpus else "")
        has = f"{machine.cores} cores" + (f" and {machine.gpus} GPUs" if machine.gpus else "")
        raise MugdistError(
            f"one trial needs {needs}, but there are {has}; lower ranks or threads"
            + (", or dim" if machine.gpus else "")
        )
    threads = choose_threads(settings, machine.cores // (ranks * concurrency))
    return Resources("cuda" if machine.gpus else "cpu", ranks, threads, concurrency)
