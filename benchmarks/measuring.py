"""Running the real commands, and the datasets that the benchmarks share."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

MUGDIST = [sys.executable, "-m", "mugdist"]
ROOT = Path(__file__).parent.parent
PEERS = ROOT / "benchmarks/peers"


class Measured(NamedTuple):
    seconds: float
    megabytes: float  # the peak of the largest process
    output: str
    cpu_seconds: float


class Places(NamedTuple):
    data: Path
    kept: Path  # datasets and logs, which a later run may reuse
    scratch: Path
    peers: Path | None  # the Python of their environment

    def corpus(self, parts=16):
        return sorted((self.data / "wikipedia/parsed").iterdir())[:parts]

    def dataset(self, parts=16, link_lemmas=False):
        """WN18RR and this many parts of the corpus. Without lemmas, it is as the paper has it."""
        name = f"parts-{parts}{'-linked' * link_lemmas}"
        if not (out := self.kept / name).exists():
            inputs = ["--kg", self.data / "wn18rr", "--corpus", *self.corpus(parts)]
            added = "--link-lemmas" if link_lemmas else "--keep-held-out"
            measure("prepare", *inputs, added, "--out", out)
        return out

    def graph(self, source):
        """One knowledge graph alone."""
        if not (out := self.kept / source.replace("/", "-")).exists():
            measure("prepare", "--kg", self.data / source, "--out", out)
        return out


def remembered(log, key, compute):
    """Return `compute()`, unless `log` holds its result already. Key and result are JSON."""
    for entry in map(json.loads, log.read_text().splitlines() if log.exists() else []):
        if entry["key"] == key:
            return entry["result"]
    result = compute()
    with log.open("a") as file:
        print(json.dumps({"key": key, "result": result}), file=file)
    return result


def on_cores(count):
    return ["taskset", "-c", ",".join(map(str, sorted(os.sched_getaffinity(0))[:count]))]


def measure(*arguments, launcher=()):
    command = [*launcher, *MUGDIST, *map(str, arguments)]
    began = time.monotonic()
    with tempfile.TemporaryFile("w+") as log:
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True) as process:
            output = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
        log.seek(0)
        sys.stderr.writelines(line for line in log if status or line.startswith("warning"))
    if status:
        raise SystemExit(f"failed: {' '.join(command)}")
    seconds, cpu_seconds = time.monotonic() - began, usage.ru_utime + usage.ru_stime
    return Measured(seconds, usage.ru_maxrss * 1024 / 1e6, output, cpu_seconds)


def run_peer(places, script, *arguments):
    """Run a script of `peers/` on one core in the peers' environment, and return its output."""
    if not places.peers:
        raise SystemExit("the peers need --peers PYTHON; see docs/architecture.md")
    environment = os.environ | {"OMP_NUM_THREADS": "1", "PYSTOW_HOME": str(places.scratch)}
    command = map(str, [*on_cores(1), places.peers, PEERS / script, *arguments])
    done = subprocess.run(list(command), env=environment, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    return done.stdout


def bench(*arguments, launcher=()):
    return json.loads(measure("bench", "--json", *arguments, launcher=launcher).output)["results"]
