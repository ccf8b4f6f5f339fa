"""Running commands on a job's nodes, however its resources were asked for."""

import os
import re
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from mugdist.cluster.memory import OUT_OF_MEMORY_REMEDY, OutOfMemoryWatch
from mugdist.cluster.slurm import Node
from mugdist.errors import EXIT_STOPPED, MugdistError, StoppedError

# srun reads these as its own options, though they describe the whole job and not one step.
_SHAPE_OF_JOB = re.compile(
    r"(SLURM|SRUN)_(NTASKS|NPROCS|NNODES|CPUS_PER|MEM_PER|TRES_|DISTRIBUTION|GPU_BIND|CPU_BIND"
    r"|GPUS$|GPUS_PER|GRES$|LABELIO)"
)
_SLURM_SAYS_OUT_OF_MEMORY = re.compile(r"Out Of Memory|oom[-_]kill|Exceeded \w+ memory limit")
_NO_PEER_ACCESS = ("NCCL_P2P_DISABLE=1", "NCCL_NVLS_ENABLE=0")
_KILLED = 128 + signal.SIGKILL
_SECONDS_TO_END = 5


def python_module(name: str, *arguments: object) -> list[str]:
    return [sys.executable, "-m", name, *map(str, arguments)]


def srun(
    tasks: Mapping[Node, int], command: Sequence[str], gpus: bool = False, mpi: str | None = "none"
) -> list[str]:
    """A step in which each node's tasks share all that the job has there. Run it with `start`."""
    options = [f"--nodes={len(tasks)}", f"--ntasks={sum(tasks.values())}"]
    if len(counts := set(tasks.values())) == 1:
        names = [node.name for node in tasks]
        options += [f"--ntasks-per-node={counts.pop()}", "--distribution=block"]
    else:
        names = [node.name for node, count in tasks.items() for _ in range(count)]
        options += ["--distribution=arbitrary"]
    return [
        *("srun", *options, f"--nodelist={','.join(names)}"),
        *("--whole", "--overlap", "--overcommit", "--mem=0", "--export=ALL"),
        *("--kill-on-bad-exit=1", "--wait=0", "--quiet", "--job-name=mugdist"),
        *(_gpu_options(tasks) if gpus else ["--gres=none"]),
        *([f"--mpi={mpi}"] if mpi else []),
        *command,
    ]


def _gpu_options(tasks: Mapping[Node, int]) -> list[str]:
    """Slurm 22.05 deals --gpus out wrongly over nodes, and may refuse --gres for just one."""
    if len(tasks) == 1:
        return [f"--gpus={next(iter(tasks)).gpus}"]
    if len(counts := {node.gpus for node in tasks}) == 1:
        return [f"--gres=gpu:{counts.pop()}"]
    assert all(node.gpus == count for node, count in tasks.items())
    # This may hide a node's GPUs from each other, and NCCL's direct paths then fail.
    unset = (entry for entry in _NO_PEER_ACCESS if entry.partition("=")[0] not in os.environ)
    export = ",".join(["ALL", *unset])
    return [f"--gpus={sum(tasks.values())}", "--gpus-per-task=1", f"--export={export}"]


def start(
    command: Sequence[str], environment: Mapping[str, str] = {}, **options: Any
) -> "subprocess.Popen[str]":
    inherited = {k: v for k, v in os.environ.items() if not _SHAPE_OF_JOB.match(k)}
    options.setdefault("stdin", subprocess.DEVNULL)
    # In a session of its own, Ctrl-C reaches only its parent, which decides.
    return subprocess.Popen(
        command,
        env=inherited | dict(environment),
        start_new_session=True,
        text=True,
        errors="replace",
        **options,
    )


def end(process: "subprocess.Popen[str]") -> None:
    """If it still runs. Given the chance, srun and mpiexec end their tasks."""
    process.terminate()
    try:
        process.wait(_SECONDS_TO_END)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


class Step:
    """A command whose output goes to the job's log, and whose failure is explained."""

    def __init__(self, activity: str, command: Sequence[str]) -> None:
        self._activity = activity
        self._command = command
        self._process: subprocess.Popen[str] | None = None
        self._stop_signal: int | None = None

    def ask_to_stop(self, number: int) -> None:
        """srun passes the signal on to the tasks. Safe in a signal handler."""
        self._stop_signal = number
        if self._process:
            self._process.send_signal(number)

    def run(self) -> None:
        if self._stop_signal:
            raise StoppedError(f"stopped before {self._activity} began")
        memory, is_out_of_memory = OutOfMemoryWatch(), False
        with start(self._command, stderr=subprocess.PIPE) as process:
            self._process = process
            try:
                if self._stop_signal:
                    process.send_signal(self._stop_signal)
                for line in process.stderr or ():
                    is_out_of_memory |= bool(_SLURM_SAYS_OUT_OF_MEMORY.search(line))
                    if not line.rstrip().endswith(f"Exited with exit code {EXIT_STOPPED}"):
                        print(line, end="", file=sys.stderr, flush=True)
                status = process.wait()
            finally:
                end(process)
        # Where jobs have no control groups of their own, the count includes other jobs' kills.
        if status and (is_out_of_memory or (status == _KILLED and memory.kills)):
            raise MugdistError(f"{self._activity} ran out of memory; {OUT_OF_MEMORY_REMEDY}")
        if status == EXIT_STOPPED or (self._stop_signal and status not in (0, 1)):
            raise StoppedError(f"{self._activity} has stopped")
        if status:
            raise MugdistError(f"{self._activity} failed, for the reason above")
