"""The targets for memory and traffic. Each benchmark yields whether each of its targets is met."""

import functools
import os
import shutil
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from unittest import mock

import psutil
from gpu_model import INFINIBAND, NVLINK, step_seconds
from measuring import measure

from mugdist.bench.costs import step_costs
from mugdist.bench.synthetic import write_synthetic
from mugdist.config.settings import Settings
from mugdist.data.dataset import Dataset
from mugdist.model.layout import RowLayout
from mugdist.parallel.launch import run_ranks
from mugdist.parallel.mailboxes import SWITCH
from mugdist.parallel.sizes import TableSize
from mugdist.train.trainer import timing_trainer

MPIEXEC = shutil.which("mpiexec", path=Path(sys.executable).parent) or "mpiexec"
YARDSTICK = Settings(method="syg", dim=300)


def prepare(places):
    """The whole corpus in under 3 minutes and 2 GB per process."""
    inputs = ["--kg", places.data / "wn18rr", "--corpus", *places.corpus()]
    for processes in (1, 2):
        out, launcher = places.scratch / str(processes), [MPIEXEC, "-n", str(processes)]
        seconds, megabytes, *_ = measure("prepare", *inputs, "--out", out, launcher=launcher)
        print(f"{processes} process(es): {seconds:.0f} s, {megabytes:.0f} MB")
        yield seconds < 180 and megabytes < 2000


def memory(places):
    """Ten times the triples over the same words: the same memory to train, linear preparing."""
    found, [part] = [], places.corpus(1)
    for copies in (1, 10):
        files = [shutil.copy(part, places.scratch / f"{n}-{part.name}") for n in range(copies)]
        dataset, run = (places.scratch / f"{name}-{copies}" for name in ("dataset", "run"))
        options = "--min-count", 5 * copies, "--shard-triples", 2**18
        preparing = measure("prepare", "--corpus", *files, *options, "--out", dataset)
        training = measure("train", dataset, "--out", run, "method=syg", "epochs=1", "device=cpu")
        found.append((preparing.seconds, training.megabytes))
        print(
            f"{Dataset(dataset).manifest.graphs['syntax'].triples:,} triples: prepare "
            f"{preparing.seconds:.1f} s, {preparing.megabytes:.0f} MB; "
            f"train {training.megabytes:.0f} MB"
        )
    yield found[1][0] <= 11 * found[0][0]
    yield found[1][1] <= 1.05 * found[0][1]


def table(places):
    """Five million words on two ranks: no process exceeds 1.3 times its share plus 1 GB."""
    words, dataset = 5_000_000, places.scratch / "dataset"
    # In a process of its own: a child's peak starts at its parent's size.
    with ProcessPoolExecutor(1) as pool:
        pool.submit(write_synthetic, dataset, words, 1).result()
    share = TableSize(words, RowLayout(128)).bytes / 2 / 1e6
    settings = "--ranks", 2, "dim=128", "epochs=1", "device=cpu", "checkpoint_seconds=5"
    for name, start in (("new", ()), ("restored", ("--from", places.scratch / "new"))):
        run = measure("train", dataset, "--out", places.scratch / name, *settings, *start)
        print(f"{name}: {run.megabytes:,.0f} MB at most, for a share of {share:,.0f} MB")
        yield run.megabytes < 1.3 * share + 1000


def count_bytes(dataset, settings, steps, world, report, _wants_stop):
    def on_loopback():
        return world.leader(lambda: psutil.net_io_counters(pernic=True)["lo"].bytes_sent)

    with timing_trainer(world, Dataset(dataset), settings, 1) as trainer:
        list(trainer.train(1))
        world.sent_bytes, before = 0, on_loopback()
        list(trainer.train(trainer.step + steps))
        handed_over = world.each(lambda: world.sent_bytes / steps)
        report((handed_over, (on_loopback() - before) / steps))


def sent_per_step(dataset, settings, ranks, steps=64):
    """Return the bytes that each rank hands over, and those that loopback carries."""
    with mock.patch.dict(os.environ, {SWITCH: "0"}):
        work = functools.partial(count_bytes, dataset, settings, steps)
        run_ranks(work, ranks, "cpu", (found := []).append)
    return found[0]


def traffic(places):
    """The cost model is within 3% of what gloo sends. Nothing else may be using loopback."""
    vocabulary = Dataset(places.dataset()).vocabulary
    for ranks in (2, 3, 4, 8):
        sent, on_wire = sent_per_step(places.dataset(), YARDSTICK, ranks)
        costs = step_costs(vocabulary, YARDSTICK, "syntax", ranks)
        in_all = costs.sent_bytes.sum() + ranks * costs.relation_bytes
        print(
            f"{ranks} ranks, kB a step: the busiest sends {max(sent) / 1e3:,.0f}, predicted "
            f"{max(costs.sent_bytes) / 1e3:,.0f}; loopback carries {on_wire / 1e3:,.0f}, "
            f"predicted {in_all / 1e3:,.0f}"
        )
        yield max(abs(sent / costs.sent_bytes - 1)) < 0.03 and abs(on_wire / in_all - 1) < 0.03


def large_graph(places):
    """On a tenth of NCBI's taxonomy, four ranks send at most 600 bytes for an example."""
    dataset = places.graph("graphs/ncbi-taxonomy-tenth.tsv.xz")
    settings = Settings(method="kge", dim=64).replace({"batch_size": 16_384, "pool": 64})
    per_example = sent_per_step(dataset, settings, 4)[1] / 16_384  # within the first epoch
    print(f"{per_example:.0f} bytes for an example")
    yield per_example <= 600


def prediction(places):
    """By the cost model, eight H100s train 5 million rows 2.5 times as fast as one."""
    vocabulary = write_synthetic(places.scratch / "dataset", 5_000_000).vocabulary
    for skew in ("Zipf's law", "none"):
        if skew == "none":
            vocabulary.degree["syntax"] = vocabulary.degree["syntax"] * 0 + 1

        def rate(ranks, link):
            settings = YARDSTICK.replace({"batch_size": (size := 16_384 * ranks)})
            return size / step_seconds(vocabulary, settings, "syntax", ranks, link)

        alone = rate(1, NVLINK)
        for link in (NVLINK, INFINIBAND):
            gains = {ranks: round(rate(ranks, link) / alone, 2) for ranks in (2, 4, 8, 32)}
            print(
                f"skew: {skew}, {link.name}, times one GPU's {alone / 1e6:.0f} million/s: {gains}"
            )
            yield link is INFINIBAND or gains[8] >= 2.5
