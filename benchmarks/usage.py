"""The targets of everyday use: start-up, raw text, and starting from another model."""

import filecmp
import os
import subprocess
import time
from statistics import median
from unittest import mock

import psutil
from measuring import MUGDIST, measure
from scale import MPIEXEC

from mugdist import api
from mugdist.config.settings import Settings
from mugdist.data.dataset import Dataset
from mugdist.data.parses import PARSE_FILES
from mugdist.train import origin
from mugdist.train.run import train


def start(places):
    """A tiny `train` takes 3 seconds, `--help` 0.5, and `entails` 0.7 on 100,000 words."""
    for name, words in (("large", 100_000), ("tiny", 100)):
        rows = (f"w{n}\t_hypernym\tw{n // 2}\n" for n in range(1, words))
        (graph := places.scratch / f"{name}.tsv").write_text("".join(rows))
        measure("prepare", "--kg", graph, "--out", places.scratch / name)

    def train_on(name, number=0):
        out = places.scratch / f"{name}-{number}"
        return measure(
            "train", places.scratch / name, "--out", out, "method=kge", "epochs=1", "dim=300"
        )

    train_on("large")
    seconds = median(train_on("tiny", n).seconds for n in range(9))
    print(f"a tiny training: {seconds:.1f} s")
    yield seconds <= 3
    for command, target in (
        (["--help"], 0.5),
        (["entails", places.scratch / "large-0", "w70000", "w35000"], 0.7),
    ):
        seconds = median(measure(*command).seconds for _ in range(9))
        print(f"{command[0]}: {seconds:.2f} s")
        yield seconds <= target


def text(places):
    """One huge line on 2 processes, killed halfway and resumed, gives one process's dataset."""
    pipeline = os.environ.get("MUGDIST_TEST_PARSER", "en_core_web_sm")
    corpus = places.data / "wikipedia/text8-style.txt.xz"
    arguments = ["prepare", "--corpus", corpus, "--parser", pipeline, "--out"]
    alone, shared, two = places.scratch / "alone", places.scratch / "shared", [MPIEXEC, "-n", "2"]

    def parses(folder):
        return list((folder / "parses").glob(PARSE_FILES))

    whole = measure(*arguments, alone / "data")
    tokens = Dataset(alone / "data").manifest.graphs["syntax"].read["tokens"]
    megabytes = sum(path.stat().st_size for path in parses(alone)) / 1e6
    print(f"{tokens:,} tokens: {whole.seconds:.0f} s, {whole.megabytes:.0f} MB")

    print(f"the parses take {megabytes:.1f} MB")
    began, command = time.monotonic(), [*two, *MUGDIST, *arguments, shared / "data"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as launcher:
        while 2 * len(parses(shared)) < len(parses(alone)) and launcher.poll() is None:
            time.sleep(0.2)
        for process in [*psutil.Process(launcher.pid).children(recursive=True)[::-1], launcher]:
            process.kill()
    print(f"killed after {time.monotonic() - began:.0f} s, at {len(parses(shared))} of", end=" ")
    resumed = measure(*arguments, shared / "data", launcher=two)
    again = measure(*arguments, shared / "other", "--min-count", 2)
    print(f"{len(parses(alone))} passages; the rest {resumed.seconds:.0f} s")
    print(f"with another --min-count: {again.seconds:.0f} s")
    names = [path.name for path in (alone / "data").iterdir()]
    same, _, _ = filecmp.cmpfiles(alone / "data", shared / "data", names, shallow=False)
    print(f"{len(same)} of {len(names)} files are the same")
    yield same == names


def warm(places):
    """One epoch on a model's own graph, by the sum that Adagrad starts from: validation MRR."""
    dataset = api.prepare(places.scratch / "dataset", kg=places.data / "wn18rr")
    settings = Settings(architecture="RotE", method="kge", dim=64)

    def mrr(name, settings, start=None):
        model = train(dataset, places.scratch / name, settings, 1, id, start)
        score = api.evaluate(model, dataset=dataset)["completion"]["validation"]["mrr"]
        print(f"{name}: {score:.3f}")
        return score

    before, start = mrr("before", settings), origin.Origin.find(places.scratch / "before/model")
    mrr("from nothing", once := settings.replace({"epochs": 1}))
    for value in sorted({0.0, 0.1, 1.0, 10.0, origin.CARRIED_ACCUMULATOR}):
        with mock.patch.object(origin, "CARRIED_ACCUMULATOR", value):
            after = mrr(f"from {value:g}", once, start)
        if value == origin.CARRIED_ACCUMULATOR:
            yield after > 0.95 * before
