"""Running commands on a job's nodes, however its resources were asked for."""

import functools
import os
import re
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from mugdist.cluster.machine import OUT_OF_MEMORY_REMEDY, OutOfMemoryWatch
from mugdist.cluster.slurm import Node, may_bind_tasks
from mugdist.errors import EXIT_STOPPED, MugdistError, StoppedError

# srun reads these as its own options, though they describe the whole job and not one step.
_SHAPE_OF_JOB = re.compile(
    r"(SLURM|SRUN)_(NTASKS|NPROCS|NNODES|JOB_NUM_NODES|CPUS_PER|MEM_PER|TRES_|DISTRIBUTION"
    r"|GPU_BIND|CPU_BIND|GPUS$|GPUS_PER|GRES$)"
)
# These are a user's defaults for srun, which would clash with a step's options or divert its
# streams.
_PREFERENCES = re.compile(r"(SLURM|SRUN)_(EXACT|EXCLUSIVE|LABELIO|INPUT|OUTPUT|ERROR)$")
# A job that is submitted from `srun --pty bash` inherits these, which would make each of its tasks
# work alone.
_OF_AN_OUTER_STEP = re.compile(r"SLURM_PTY_|PMI_(FD|JOBID|RANK|SIZE)$")
_SLURM_SAYS_OUT_OF_MEMORY = re.compile(r"Out Of Memory|oom[-_]kill|Exceeded \w+ memory limit")
_NO_GPUS = "--gres=none"
_KILLED = 128 + signal.SIGKILL
_SECONDS_TO_END = 5
_SECONDS_TO_TRY = 120


def python_module(name: str, *arguments: object) -> list[str]:
    return [sys.executable, "-m", name, *map(str, arguments)]


def srun(
    tasks: Mapping[Node, int], command: Sequence[str], gpus: bool = False, mpi: str | None = "none"
) -> list[str]:
    """Return the srun command that runs `command` in `tasks[node]` tasks on each node.

    A node's tasks share all that the job has on that node. Run the result with `start`.
    """
    devices = _gpu_options(tasks) if gpus else [_NO_GPUS]
    return [*_srun(tasks, devices, mpi), *command]


def can_start(tasks: Mapping[Node, int], mpi: str) -> bool:
    """Tell whether the MPI plug-in `mpi` works, by starting a step with it.

    `srun --mpi=list` cannot tell, since it also names plug-ins that fail to load.
    """
    return _succeeds(srun(tasks, ["true"], mpi=mpi))


def _srun(tasks: Mapping[Node, int], devices: Sequence[str], mpi: str | None) -> list[str]:
    options = [f"--ntasks={sum(tasks.values())}"]
    if len(counts := set(tasks.values())) == 1:
        names = [node.name for node in tasks]
        options += [f"--nodes={len(tasks)}", f"--ntasks-per-node={counts.pop()}"]
        options += ["--distribution=block"]
    else:  # From 23.11, Slurm refuses --nodes beside this distribution.
        names = [node.name for node, count in tasks.items() for _ in range(count)]
        options += ["--distribution=arbitrary"]
    # A site that binds tasks would give each one a single CPU, despite --whole. On other sites,
    # this option would make srun print a warning.
    if may_bind_tasks():
        options += ["--cpu-bind=none"]
    return [
        "srun",
        *options,
        f"--nodelist={','.join(names)}",
        "--whole",
        "--overlap",
        "--overcommit",
        "--mem=0",
        "--export=ALL",
        "--kill-on-bad-exit=1",
        "--wait=0",
        "--quiet",
        "--job-name=mugdist",
        *devices,
        *([f"--mpi={mpi}"] if mpi else []),
    ]


def _gpu_options(tasks: Mapping[Node, int]) -> list[str]:
    """Return the srun options that give the tasks the GPUs of their nodes.

    Plain --gpus is not enough, since Slurm 22.05 distributes it wrongly over nodes.
    """
    if len(tasks) == 1:
        return [_all_gpus_of(next(iter(tasks)))]
    if len(counts := {node.gpus for node in tasks}) == 1:
        return [f"--gres=gpu:{counts.pop()}"]
    assert all(node.gpus == count for node, count in tasks.items())
    return [f"--gpus={sum(tasks.values())}", "--gpus-per-task=1"]


@functools.cache
def _all_gpus_of(node: Node) -> str:
    """Return the srun option that gives a step on this one node all of the job's GPUs there.

    The job's other nodes may have more or fewer GPUs. Slurm 22.05 refuses --gres if another node
    has fewer. In 24.11, --gpus hangs if another node has more.
    """
    by_node = f"--gres=gpu:{node.gpus}"
    is_accepted = _succeeds([*_srun({node: 1}, [by_node], "none"), "true"])
    return by_node if is_accepted else f"--gpus={node.gpus}"


def _succeeds(command: Sequence[str]) -> bool:
    process = start(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        return process.wait(_SECONDS_TO_TRY) == 0
    except subprocess.TimeoutExpired:
        return False
    finally:
        end(process)


def start(
    command: Sequence[str], environment: Mapping[str, str] = {}, **options: Any
) -> "subprocess.Popen[str]":
    """Start `command`, without the Slurm variables that would mislead srun or its tasks."""
    dropped = (_SHAPE_OF_JOB, _PREFERENCES, _OF_AN_OUTER_STEP)
    inherited = {k: v for k, v in os.environ.items() if not any(d.match(k) for d in dropped)}
    options.setdefault("stdin", subprocess.DEVNULL)
    # The child gets its own session, so that Ctrl-C reaches only this process, which decides what
    # to do.
    return subprocess.Popen(
        command,
        env=inherited | dict(environment),
        start_new_session=True,
        text=True,
        errors="replace",
        **options,
    )


def end(process: "subprocess.Popen[str]") -> None:
    """End the process if it still runs.

    It gets SIGTERM and a few seconds before it is killed, so that srun and mpiexec can end their
    tasks.
    """
    process.terminate()
    try:
        process.wait(_SECONDS_TO_END)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


class JobStep:
    """A command whose output goes to the job's log, and whose failure is explained."""

    def __init__(self, activity: str, command: Sequence[str]) -> None:
        self._activity = activity
        self._command = command
        self._process: subprocess.Popen[str] | None = None
        self._stop_signal: int | None = None

    def ask_to_stop(self, number: int) -> None:
        """Send the signal `number` to srun, which passes it on to the tasks.

        This is safe to call in a signal handler.
        """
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
        # Where jobs have no control groups of their own, `memory.kills` includes other jobs' kills.
        # So it counts only if this step was killed.
        if status and (is_out_of_memory or (status == _KILLED and memory.kills)):
            raise MugdistError(f"{self._activity} ran out of memory; {OUT_OF_MEMORY_REMEDY}")
        if status == EXIT_STOPPED or (self._stop_signal and status not in (0, 1)):
            raise StoppedError(f"{self._activity} has stopped")
        if status:
            raise MugdistError(f"{self._activity} failed, for the reason above")
