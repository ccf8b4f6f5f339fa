"""Graphs of millions of entities, from their files to an answer. Times are of one core."""

import itertools
import lzma

from measuring import measure, on_cores

from mugdist.data.dataset import Dataset

NCBI = "graphs/ncbi-taxonomy.tsv.xz"
DIM = 16
TRAINING = f"dim={DIM}", "epochs=1", "validate_every=1", "threads=1", "device=cpu"
ROWS = 1_000_000


def shown(title, *arguments, cores=1):
    found = measure(*arguments, launcher=on_cores(cores))
    print(f"{title}: {found.cpu_seconds:.1f} CPU s, {found.megabytes:,.0f} MB", flush=True)
    return found


def prepared(title, source, out):
    return shown(title, "prepare", "--kg", source, "--split", "90,5,5", "--out", out)


def compile_kernels(places):
    """Compiling would count towards the time and the memory."""
    dataset, run = places.scratch / "small", places.scratch / "small-run"
    measure("prepare", "--kg", places.data / "wn18rr", "--out", dataset)
    measure("train", dataset, "--out", run, *TRAINING)
    measure("evaluate", run, "--dataset", dataset)


def write_copies(places, count):
    """Write NCBI as plain text, `count` times, each with another letter before its names."""
    with (path := places.scratch / f"copies-{count}.tsv").open("w") as out:
        for letter in "abcdefghij"[:count]:
            with lzma.open(places.data / NCBI, "rt") as lines:
                rows = (line.split("\t") for line in lines)
                out.writelines(f"{letter}{h}\t{r}\t{letter}{t}" for h, r, t in rows)
    return path


def ncbi(places):
    """NCBI: prepare in 25 s and 1 GB; train, evaluate and score within the table plus 700 MB."""
    compile_kernels(places)
    dataset, run, rows = (places.scratch / name for name in ("dataset", "run", "rows.tsv"))
    preparing = prepared("prepare", places.data / NCBI, dataset)
    yield preparing.cpu_seconds <= 25 and preparing.megabytes <= 1000
    table = Dataset(dataset).manifest.words * (DIM + 2 + 3) * 4 / 1e6  # with Adagrad's sums
    print(f"the table: {table:.0f} MB")
    with lzma.open(places.data / NCBI, "rt") as lines:
        rows.write_text("".join(itertools.islice(lines, ROWS)))
    commands = {
        "train": ("train", dataset, "--out", run, *TRAINING),
        "score --file": ("score", run, "--file", rows),
        "evaluate": ("evaluate", run, "--dataset", dataset),
    }
    for title, arguments in commands.items():
        yield shown(title, *arguments).megabytes <= table + 700


def ten_copies(places):
    """Ten copies of NCBI: prepare in 4 GB and 12 times one copy's time; train on two ranks; ask."""
    compile_kernels(places)
    dataset, run = places.scratch / "dataset", places.scratch / "run"
    one = prepared("prepare one copy", write_copies(places, 1), places.scratch / "one")
    ten = prepared("prepare ten", write_copies(places, 10), dataset)
    print(f"{ten.cpu_seconds / one.cpu_seconds:.1f} times one copy")
    yield ten.cpu_seconds <= 12 * one.cpu_seconds and ten.megabytes <= 4000
    shown("train on two ranks", "train", dataset, "--out", run, "--ranks", 2, *TRAINING, cores=2)
    print((run / "validation.json").read_text())
    query = "neighbours", run, "ct9606", "--relation", "_hypernym", "--count", 3
    print(answer := shown("a query", *query).output)
    yield bool(answer)
