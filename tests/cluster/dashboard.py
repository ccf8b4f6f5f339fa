"""Reaching a job's dashboard as its user would, and checking what it gives away."""

import json
import re
import shlex
import stat
import subprocess
from contextlib import contextmanager
from pathlib import Path

from support import wait_until

from cluster import NODES

AUTHORISATION = 'sed "s/^/Authorization: Bearer /" "$2"'  # prints the header for a token file


@contextmanager
def tunnelled(cluster, job):
    """Follows the first lines of its log, on the laptop."""
    url, tunnel, token_file = (line.split(": ")[1] for line in job.log.splitlines()[:3])
    ssh = cluster.start(*shlex.split(tunnel), on="laptop")
    try:
        wait_until(lambda: http_status(cluster, url) == "200", ssh, every=0.5)
        yield url, token_file
    finally:
        cluster.end_process_tree(ssh)


@contextmanager
def browsing(cluster, url, token_file):
    """Yields a function that waits until the leaderboard shows a pattern, and returns its text."""
    words = ".venv/bin/python", "browse.py", url, token_file, "shot.png"
    browser = cluster.start(*words, on="laptop", stdin=subprocess.PIPE)

    def see(pattern):
        print(pattern, file=browser.stdin, flush=True)
        line = browser.stdout.readline()
        assert line.startswith('"'), line + browser.stdout.read()
        text = json.loads(line)
        assert re.search(pattern, text), text
        return text

    try:
        yield see
    finally:
        cluster.end_process_tree(browser)


def http_status(cluster, url, token_file=None, on="laptop"):
    script = 'curl -s -o /dev/null -w "%{http_code}" "$1"'
    if token_file:
        script = f"{AUTHORISATION} | {script} -H @-"
    return cluster.run("sh", "-c", script, "sh", url, token_file, on=on, status=None)


def assert_token_is_private(cluster, job, token_file):
    token = token_file.read_text().strip()
    assert stat.S_IMODE(token_file.stat().st_mode) == 0o600
    assert token not in job.log
    for node in NODES:
        assert token not in str([process.info for process in cluster.processes(node)])
        search = "grep -rlFf runs/sweep/dashboard.token /run/local/mug* | xargs stat -c '%a %n'"
        assert re.fullmatch(
            r"600 /run/local/mug\w+/token\n", cluster.run("sh", "-c", search, on=node)
        )


def assert_metrics_are_exported(cluster, job):
    def exported():
        """Yield the page of each address that a job on node1 lists for Prometheus."""
        find = "ls /run/local/mug*/prom_metrics_service_discovery.json 2>/dev/null"
        for listing in cluster.run("sh", "-c", find, on="node1", status=None).split():
            token_file = Path(listing).with_name("token")
            for group in json.loads(cluster.run("cat", listing, on="node1")):
                for target in group["targets"]:
                    script = f'{AUTHORISATION} | curl -s -H @- "$1"'
                    words = ("sh", "-c", script, "sh", f"http://{target}/metrics", token_file)
                    yield cluster.run(*words, on="node1", status=None)

    metric = re.compile(r'^ray_mugdist_progress\{.*trial="RotE-altern-001"', re.MULTILINE)
    job.wait_for(lambda: any(map(metric.search, exported())))
