"""A sweep on a Ray that its user already runs."""

import json
import os
import signal
import socket
import subprocess
import sys

import pytest
from support import ONE_SEARCH, PATIENCE, newest_step, run, start, status_of, wait_until

from mugdist.parallel.devices import usable_cores

pytestmark = pytest.mark.slow

# It starts Ray as a sweep does, so that it contacts nobody, and then reports on it at each line.
USERS_RAY = """
import json, sys
from mugdist.cluster.machine import Machine
from mugdist.cluster.ray.driver import RayCluster

with RayCluster([Machine(cores=2, gpus=0, memory=2**33)]) as cluster:
    import ray

    print(ray.get_runtime_context().gcs_address, cluster.scratch / "token", flush=True)
    for _ in sys.stdin:
        print(json.dumps(ray.available_resources().get("CPU")), flush=True)
"""


@pytest.fixture(scope="module")
def users_ray():
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", USERS_RAY], **streams) as process:
        address, token = process.stdout.readline().split()

        def free_cores():
            print(file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        yield address, {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN_PATH": token}, free_cores


def test_a_sweep_joins_pauses_resumes_and_leaves_ray_running(
    users_ray, command, tmp_path, monkeypatch
):
    address, variables, free_cores = users_ray
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    settings = ["trials=1", "kg.epochs=1500", "checkpoint_seconds=0.2", "milestones=1"]
    arguments = command(tmp_path, *ONE_SEARCH, *settings, "--address", address)
    process = start(*arguments, f"ranks={min(2, usable_cores())}")
    try:
        wait_until(lambda: newest_step(tmp_path), process)
        assert not free_cores()
        process.send_signal(signal.SIGTERM)
        _, log = process.communicate(timeout=PATIENCE)
    finally:
        process.kill()
    assert process.returncode == 130, log
    [trial] = status_of(tmp_path)["trials"].values()
    assert (trial["state"], trial["step"]) == ("paused", newest_step(tmp_path))

    assert "Winner: " in run(*arguments, "threads=1", env=os.environ).stdout
    wait_until(lambda: free_cores() == 2, every=0.5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("ray://127.0.0.1:10001", "give auto, or the HOST:PORT"),
        ("127.0.0.1", "give auto, or the HOST:PORT"),
        ("127.0.0.1:{port}", "no Ray listens there"),
        ("auto --dashboard local", "not both"),
    ],
)
def test_a_mistaken_address_is_refused_before_anything_is_written(
    command, tmp_path, options, message
):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        options = options.format(port=closed.getsockname()[1]).split()
        assert message in run(*command(tmp_path / "out", "--address", *options), status=1).stderr
    assert not list(tmp_path.iterdir())
