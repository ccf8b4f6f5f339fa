"""Asking Slurm about this job and the user's queue."""

import functools
import itertools
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from mugdist.errors import MugdistError

_SECONDS_TO_ANSWER = 60
_MEBIBYTE = 2**20
_NODE_LINE = re.compile(r"^\s*Nodes=(\S+) CPU_IDs=(\S+) Mem=(\d+)(?: GRES\w*=(.*))?$", re.MULTILINE)
# This matches texts like gpu:2(IDX:0-1), gpu:a100:2(IDX:0,3) or gpu(CNT:2).
_GPU_COUNT = re.compile(r"(?:^|,)gpu(?:(?::[^:,(]+)?:|(?::[^:,(]+)?\(CNT:)(\d+)(?=[(),]|$)")

_FLAGS_FROM_FIELDS = {
    "partition": "Partition",
    "account": "Account",
    "qos": "QOS",
    "constraint": "Features",
    "reservation": "Reservation",
    "time": "TimeLimit",
    "nodes": "NumNodes",
}
_FLAGS_FROM_VARIABLES = {
    flag: f"SLURM_{flag.upper().replace('-', '_')}"
    for flag in (
        "ntasks",
        "cpus-per-task",
        "cpus-per-gpu",
        "mem-per-cpu",
        "mem-per-gpu",
        "gpus",
        "gpus-per-node",
    )
} | {"mem": "SLURM_MEM_PER_NODE"}
_EXCLUSIVE_FLAGS = {"NODE": "--exclusive"} | {
    kind: f"--exclusive={kind.lower()}" for kind in ("USER", "MCS", "TOPO")
}
_UNSET = (None, "", "(null)")


class Node(NamedTuple):
    """A job's share of one node."""

    name: str
    cores: int
    gpus: int
    memory: int | None  # bytes; None where Slurm does not allocate memory

    def __str__(self) -> str:
        memory = f", {self.memory / 2**30:.1f} GiB" if self.memory else ""
        return f"{self.name} ({self.cores} CPUs, {self.gpus} GPUs{memory})"


@dataclass(frozen=True)
class Allocation:
    """A Slurm job and the nodes that it has been given."""

    job: str
    nodes: tuple[Node, ...]  # the node that runs the batch script comes first
    fields: dict[str, str]  # as `scontrol show job` names them

    @classmethod
    def current(cls) -> "Allocation":
        if not is_in_job():
            raise MugdistError("this is not a Slurm job; submit the script with sbatch")
        job = os.environ["SLURM_JOB_ID"]
        return cls.parse(job, ask("scontrol", "--details", "show", "job", job))

    @classmethod
    def parse(cls, job: str, text: str) -> "Allocation":
        """Build the allocation from the output of `scontrol --details show job`."""
        # The last task of a job array has the array's own id, for which scontrol lists all tasks.
        records = re.split(r"^(?=JobId=)", text, flags=re.MULTILINE)
        record = next((r for r in records if r.startswith(f"JobId={job} ")), "")
        # Skip the first line, which holds the job's name and so may hold any text.
        record = record.partition("\n")[2]
        fields: dict[str, str] = {}
        for key, value in re.findall(r"(?<!\S)([\w/:]+)=(\S*)", record):
            fields.setdefault(key, value)
        fields |= dict(re.findall(r"^\s*(WorkDir|StdOut)=(.*)$", record, re.MULTILINE))
        nodes = [
            Node(
                name,
                cores=len(_expand_ranges(cpus)),
                gpus=sum(map(int, _GPU_COUNT.findall(gres))),
                # A node whose memory was never configured claims to have 1 MiB.
                memory=int(memory) * _MEBIBYTE if int(memory) > 1 else None,
            )
            for names, cpus, memory, gres in _NODE_LINE.findall(record)
            for name in expand_hosts(names)
        ]
        if not nodes:
            raise MugdistError(f"`scontrol --details show job {job}` lists no nodes")
        nodes.sort(key=lambda node: node.name != fields.get("BatchHost"))
        return cls(job, tuple(nodes), fields)

    def __str__(self) -> str:
        restarts = self.fields.get("Restarts", "0")
        again = f", restart {restarts}," if restarts != "0" else ""
        return f"Slurm job {self.job}{again} has {', '.join(map(str, self.nodes))}"

    @property
    def ends(self) -> int | None:
        """Return when the job reaches its time limit, in seconds since 1970, or None if unknown.

        A job without a limit gives None too.
        """
        end = self.fields.get("EndTime", "")
        return int(end) if end.isdigit() and self.fields["TimeLimit"] != "UNLIMITED" else None

    def resubmission(self, script: Sequence[str]) -> str:
        """Return a shell command that submits `script` with the resources of this job."""
        words = ["sbatch", *self.flags(), *self.folder_flags(), *script]
        return from_submit_folder(shlex.join(words))

    def flags(self) -> list[str]:
        """Return the `sbatch` flags that ask for this job's resources.

        They are reconstructed, since Slurm does not keep the flags that were typed.
        """
        known = {flag: self.fields.get(field) for flag, field in _FLAGS_FROM_FIELDS.items()}
        known |= {flag: os.environ.get(name) for flag, name in _FLAGS_FROM_VARIABLES.items()}
        if not known["gpus-per-node"]:
            known["gres"] = re.sub("gres[:/]", "", self.fields.get("TresPerNode", ""))
        # Newer Slurm versions set no variable for --gpus-per-task, and write gres/gpu:a100=2 here.
        if per_task := re.search(r"gres[:/]gpu[:=]([^,]+)", self.fields.get("TresPerTask", "")):
            known["gpus-per-task"] = per_task[1].replace("=", ":")
        flags = [f"--{flag}={value}" for flag, value in known.items() if value not in _UNSET]
        if (sharing := self._exclusiveness()) in _EXCLUSIVE_FLAGS:
            flags.append(_EXCLUSIVE_FLAGS[sharing])
        return flags

    def folder_flags(self) -> list[str]:
        work = self.fields.get("WorkDir", _submit_folder())
        return [] if work == _submit_folder() else [f"--chdir={work}"]

    def _exclusiveness(self) -> str:
        """Return the job's field `Exclusive`, which Slurm 26.05 added.

        Older versions show the same in `OverSubscribe`. From 26.05 on, any job has
        OverSubscribe=NO.
        """
        older = self.fields.get("OverSubscribe", "")
        return self.fields.get("Exclusive", "NODE" if older == "NO" else older)


def from_submit_folder(command: str) -> str:
    """Return `command` preceded by a `cd` to the submit folder, so that it works from anywhere."""
    return f"cd {shlex.quote(_submit_folder())} && {command}"


def _submit_folder() -> str:
    return os.environ.get("SLURM_SUBMIT_DIR", ".")


def is_in_job() -> bool:
    return "SLURM_JOB_ID" in os.environ


def memory_by_node() -> dict[str, int | None]:
    """Return the bytes that this job has on each node, or nothing if Slurm does not tell."""
    try:
        return {node.name: node.memory for node in Allocation.current().nodes}
    except MugdistError:
        return {}


@functools.cache
def may_bind_tasks() -> bool:
    """Tell whether Slurm may bind tasks to CPUs.

    The answer is False only if Slurm says that it has no plug-in for that.
    """
    try:
        setting = re.search(r"^TaskPlugin\s*=(.*)", ask("scontrol", "show", "config"), re.MULTILINE)
    except MugdistError:
        return True
    return not setting or "affinity" in setting[1] or "cgroup" in setting[1]


class QueuedJob(NamedTuple):
    job: str
    state: str
    reason: str
    folder: str
    command: str  # some versions add the arguments, unquoted
    started: int | None = None  # in seconds since 1970


def own_jobs() -> list[QueuedJob] | None:
    """Return the user's unfinished jobs, or None if Slurm is installed but does not answer."""
    if shutil.which("squeue") is None:
        return []
    separator = "\x1f"
    columns = separator.join(("%A", "%T", "%r", "%Z", "%o", "%S"))
    try:
        lines = ask("squeue", "--me", "--noheader", f"--format={columns}", seconds=10).split("\n")
    except MugdistError:
        return None
    rows = (line.split(separator) for line in lines if line.count(separator) == 5)
    return [
        QueuedJob(job, state, reason, folder, command, int(start) if start.isdigit() else None)
        for job, state, reason, folder, command, start in rows
    ]


@functools.cache
def submit_line(job: str) -> str:
    """Return the command that submitted `job`, as it was typed but without its quoting.

    Return "" if the site keeps no accounting records.
    """
    try:
        return ask("sacct", f"--jobs={job}", "-XnP", "--format=SubmitLine", seconds=10).strip()
    except MugdistError:
        return ""


def ask(*command: str, seconds: float = _SECONDS_TO_ANSWER) -> str:
    """Run a Slurm command, and return its output. Raise `MugdistError` if it fails."""
    # Users' SQUEUE_* preferences would filter or reshape the answer.
    environment = {k: v for k, v in os.environ.items() if not k.startswith("SQUEUE_")}
    try:
        done = subprocess.run(
            command,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=seconds,
            env=environment | {"SLURM_TIME_FORMAT": "%s"},
        )
    except FileNotFoundError:
        raise MugdistError(f"{command[0]} is not on PATH; load your site's Slurm module") from None
    except subprocess.TimeoutExpired:
        raise MugdistError(f"{command[0]} gave no answer in {seconds} seconds") from None
    if done.returncode:
        last_line = done.stderr.strip().rpartition("\n")[2].removeprefix(f"{command[0]}: ")
        raise MugdistError(f"{command[0]}: {last_line}")
    return done.stdout


def expand_hosts(hosts: str) -> list[str]:
    """Expand a Slurm host list like `gpu[08-10],fat` into single names."""
    names: list[str] = []
    for pattern in re.findall(r"(?:[^,\[]|\[[^\]]*\])+", hosts):
        pieces = re.split(r"\[([^\]]*)\]", pattern)  # text and ranges alternate
        choices = [_expand_ranges(p) if i % 2 else [p] for i, p in enumerate(pieces)]
        names += map("".join, itertools.product(*choices))
    return names


def _expand_ranges(ranges: str) -> list[str]:
    bounds = (part.split("-") for part in ranges.split(","))
    return [str(n).zfill(len(b[0])) for b in bounds for n in range(int(b[0]), int(b[-1]) + 1)]
