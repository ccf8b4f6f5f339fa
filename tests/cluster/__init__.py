"""A real Slurm cluster in namespaces: a login node, two compute nodes and the user's laptop."""

import contextlib
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from support import PATIENCE, ROOT, is_alive, wait_until

pytest.register_assert_rewrite("cluster.dashboard")

# The two systems that the cluster boots: this machine's own, and what cluster/debian13.sh builds.
HOST, DEBIAN13 = "host", "debian13"
FOR_ALL_TESTS = os.environ.get("MUGDIST_TEST_SYSTEM")

USER_ID = 4321
NODES = ("node1", "node2")
PROGRAMS = (
    "curl",
    "slurmctld",
    "slurmd",
    "munged",
    "sshd",
    "ssh",
    "ip",
    "unshare",
    "nsenter",
    "pgrep",
)

_ENVIRONMENT = {
    "PATH": "/usr/sbin:/usr/bin:/sbin:/bin",
    "SLURM_CONF": "/run/slurm/slurm.conf",
    "LANG": "C.UTF-8",
}
_USER_ENVIRONMENT = [
    "HOME=/run/home",
    "USER=researcher",
    "TMPDIR=/run/local",
    "SSH_CONNECTION=192.0.2.2 50000 192.0.2.1 22",
]
_OPEN_MPI = "MPI4PY_LIBMPI=libmpi.so.40"  # or the virtual environment's MPICH would win


def on(*systems):
    """A test without this mark runs on the host's."""
    return pytest.mark.parametrize("system", [FOR_ALL_TESTS] if FOR_ALL_TESTS else systems)


class Cluster:
    """Commands run in `checkout`, a copy of the project in the user's shared home.

    It runs this machine's Slurm, with the virtual environment's MPICH. Given `system`, the folder
    that debian13.sh has built, it runs the Slurm and Open MPI there, and binds tasks to CPUs.
    """

    def __init__(self, home, system=None):
        self._user_environment = _USER_ENVIRONMENT + ([_OPEN_MPI] if system else [])
        self.checkout = home / "my checkout"
        for folder in ("mugdist", "slurm", "tune"):  # with the kernels that are already compiled
            shutil.copytree(ROOT / folder, self.checkout / folder)
        (self.checkout / "slurm/site.sh").unlink(missing_ok=True)
        (self.checkout / ".venv").symlink_to(os.path.realpath(sys.prefix))
        namespaces = "--net --uts --mount --pid --fork --kill-child --mount-proc"
        visible = sorted({os.path.realpath(path) for path in (sys.base_prefix, sys.prefix)})
        script = Path(__file__).with_name("boot.sh")
        boot = ["bash", *(Path(path).resolve() for path in (script, system or "/", home)), *visible]
        self._init = subprocess.Popen(
            ["unshare", *namespaces.split(), *boot],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=_ENVIRONMENT,
            cwd="/",
        )
        assert self._init.stdout.readline() == b"booted\n"
        self._login = psutil.Process(self._init.pid).children()[0].pid
        self.wait_until_idle()
        self._sent = self._count_packets()  # slurmd 24.11 sends one as it starts

    def close(self):
        self._init.kill()
        self._init.wait()

    def command(self, *words, on="login", root=False):
        enter = ["nsenter", "--net", "--uts", "--mount", "--pid", "--target"]
        prefix = [*enter, self._login]
        if on != "login":
            first = Path(f"/proc/{self._login}/root/run/hosts/{on}").read_text().strip()
            prefix += [*enter, first]
        if not root:
            prefix += ["setpriv", f"--reuid={USER_ID}", f"--regid={USER_ID}", "--clear-groups"]
        prefix += ["env", f"--chdir=/run/home/{self.checkout.name}"]
        return [*map(str, prefix), *([] if root else self._user_environment), *map(str, words)]

    def start(self, *words, stdin=subprocess.DEVNULL, **where):
        return subprocess.Popen(
            self.command(*words, **where),
            env=_ENVIRONMENT,
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def run(self, *words, status=0, **where):
        with self.start(*words, **where) as process:
            output, _ = process.communicate(timeout=PATIENCE)
        assert status in (None, process.returncode), output
        return output

    def mugdist(self, *words, **options):
        return self.run(".venv/bin/python", "-m", "mugdist", *words, **options)

    def submit(self, *words):
        return Job(self, self.run("sbatch", "--parsable", *words).strip())

    def wait_until_idle(self):
        states = ("sinfo", "--noheader", "--Node", "--partition=main", "--format=%t")
        wait_until(lambda: self.run(*states, status=None).split() == ["idle"] * 2, every=0.3)

    def processes(self, node):
        """The user's, as seen from outside the cluster.

        Any may end soon after, so each has its command line and environment in `info`.
        """
        first = Path(f"/proc/{self._login}/root/run/hosts/{node}").read_text().strip()
        namespace = Path(f"/proc/{self._login}/root/proc/{first}/ns/uts").readlink()
        found = []
        for process in psutil.Process(self._login).children(recursive=True):
            with contextlib.suppress(psutil.Error, OSError):
                is_there = Path(f"/proc/{process.pid}/ns/uts").readlink() == namespace
                if is_there and process.uids().real == USER_ID and is_alive(process):
                    process.info = {"cmdline": process.cmdline(), "environ": process.environ()}
                    found.append(process)
        return found

    def end_process_tree(self, process):
        for member in [*psutil.Process(process.pid).children(recursive=True), process]:
            with contextlib.suppress(psutil.NoSuchProcess):
                member.kill()
        process.communicate()

    def write(self, name, text):
        (self.checkout / name).write_text(text)

    def adopt(self, source, name):
        """Copy a file or folder into the checkout."""
        (self.checkout / name).parent.mkdir(parents=True, exist_ok=True)
        (shutil.copytree if source.is_dir() else shutil.copy)(source, self.checkout / name)
        subprocess.run(["chown", "-hR", f"{USER_ID}:{USER_ID}", self.checkout], check=True)

    def cut_power(self, node):
        first = Path(f"/proc/{self._login}/root/run/hosts/{node}").read_text().strip()
        self.run("kill", "-KILL", first, root=True)
        # As the controller would by itself, after five minutes.
        self.run("scontrol", "update", f"node={node}", "state=down", "reason=lost", root=True)

    def reboot(self, node):
        self.run("sh", "-c", f"bash /run/slurm/host.sh {node} >/dev/null 2>&1 &", root=True)
        self.run("scontrol", "update", f"node={node}", "state=resume", root=True)

    def packets_sent_outside(self):
        """By each node since the last call, to anything but the other and the login node."""
        before, self._sent = self._sent, self._count_packets()
        return [now - then for now, then in zip(self._sent, before, strict=True)]

    def _count_packets(self):
        tables = (self.run("cat", "/proc/net/dev", on=node) for node in NODES)
        rows = [line.split() for table in tables for line in table.splitlines()]
        return [int(row[10]) for row in rows if row[0] == "outside:"]


class Job:
    def __init__(self, cluster, number):
        self._cluster = cluster
        self.number = number

    @property
    def log(self):
        path = self._cluster.checkout / f"slurm-{self.number}.out"
        return path.read_text() if path.exists() else ""

    def field(self, name):
        return re.search(
            rf"\b{name}=(\S*)", self._cluster.run("scontrol", "show", "job", self.number)
        )[1]

    @property
    def has_ended(self):
        return self.field("JobState") not in ("PENDING", "CONFIGURING", "RUNNING", "COMPLETING")

    def wait_for(self, condition):
        """A condition, or text in its log."""

        def is_met():
            has_ended = self.has_ended
            found = condition in self.log if isinstance(condition, str) else condition()
            assert found or not has_ended, self.log
            return found

        return wait_until(is_met, every=0.2, explain=self._describe)

    def wait(self, status=0):
        """Returns its log."""
        wait_until(lambda: self.has_ended, every=0.3, explain=self._describe)
        assert status is None or self.field("ExitCode") == f"{status}:0", self.log
        assert "Traceback" not in self.log
        return self.log

    def _describe(self):
        return f"still {self.field('JobState')} ({self.field('Reason')}) after:\n{self.log}"
