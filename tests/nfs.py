"""A model of one habit of NFS, since the test machine cannot mount it. Each thread is a node.

A node that has found a name missing goes on believing so, until it opens the folder that holds
the name, or makes that name itself.
"""

import builtins
import errno
import io
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from support import PATIENCE

from mugdist.cluster.team import Team

_stat = os.stat


class Nfs(threading.local):
    def __init__(self):
        self._missing = set()

    def mount(self, root, monkeypatch):
        for module, names in (
            (os, ("stat", "lstat", "open", "listdir", "scandir", "mkdir")),
            (io, ("open",)),
            (builtins, ("open",)),
        ):
            for name in names:
                monkeypatch.setattr(module, name, self._wrap(root, name, getattr(module, name)))

    def _wrap(self, root, name, call):
        def through_the_cache(target=".", *arguments, **options):
            if isinstance(target, int) or root not in (path := Path(target), *path.parents):
                return call(target, *arguments, **options)
            if name == "mkdir":
                self._missing.discard(path)
            self._look_up([path, *path.parents][_creates(name, arguments, options) :])
            if name in ("listdir", "scandir"):
                self._missing = {known for known in self._missing if known.parent != path}
            return call(target, *arguments, **options)

        return through_the_cache

    def _look_up(self, steps):
        for step in reversed(steps):
            if step not in self._missing:
                try:
                    _stat(step)
                    continue
                except FileNotFoundError:
                    self._missing.add(step)
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(step))


def _creates(name, arguments, options):
    mode = arguments[0] if arguments else options.get("mode", "r")
    writes = mode & os.O_CREAT if isinstance(mode, int) else set(mode) & set("wax")
    return name == "mkdir" or (name == "open" and bool(writes))


def on_another_node(work):
    with ThreadPoolExecutor(1) as node:
        return node.submit(work).result()


def on_two_nodes(work):
    """`work` takes its team."""
    barrier, values = threading.Barrier(2, timeout=PATIENCE), [None, None]

    def member(rank):
        def gather(value):
            values[rank] = value
            barrier.wait()
            gathered = list(values)
            barrier.wait()
            return gathered

        return work(Team(rank, 2, gather))

    with ThreadPoolExecutor(2) as nodes:
        return list(nodes.map(member, (0, 1)))
