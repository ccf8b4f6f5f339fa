"""The datasets of the GPU's tests. `tests/gpu.sh --prepare` makes them ahead of time.

They then travel with the checkout to a machine that lacks DuckDB or pyarrow.
"""

import importlib.util
import os
import shutil
import tempfile
from pathlib import Path

from support import ROOT, make_dataset

from mugdist.data.dataset import Dataset
from mugdist.demo.workspace import open_workspace

FOLDER = ROOT / "build/gpu-datasets"


def demo_language(out):
    with tempfile.TemporaryDirectory() as folder:
        language = open_workspace(Path(folder), sentences=3000)
        return make_dataset(out, language.kg, [language.corpus], shard_triples=700)


def weighted(out):
    rows = (f"w{n},r{n % 3},w{n // 2},{n}\n" for n in range(50))
    (file := out.with_suffix(".csv")).write_text("head,relation,tail,weight\n" + "".join(rows))
    return make_dataset(out, file, shard_triples=20)


def wn18rr(out):
    return make_dataset(out, Path(os.environ["MUGDIST_TEST_DATA"], "wn18rr-offsets"))


def made_or_brought(make, out):
    if all(map(importlib.util.find_spec, ("duckdb", "pyarrow"))):
        return make(out)
    return Dataset(shutil.copytree(FOLDER / make.__name__, out))


if __name__ == "__main__":
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir(parents=True)
    for make in (demo_language, weighted, *[wn18rr] * ("MUGDIST_TEST_DATA" in os.environ)):
        make(FOLDER / make.__name__)
