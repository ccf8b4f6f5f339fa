"""From a file of the gene graph's edges to a file of predictions, beside PyTorch-BigGraph.

Seconds are wall time on one core, with start-up, preparing and predicting. Both list ten new tails
for each gene that has a validation triple, under every relation but the papers'.
"""

import json
import shutil
import time

import numpy as np
import pandas
import yaml
from links import genes
from measuring import PEERS, measure, on_cores, remembered, run_peer
from races import judge

from mugdist.data.dataset import Dataset

RECIPES = yaml.safe_load((PEERS / "genes.yaml").read_text())
COLUMNS, COUNT = ["head", "relation", "tail"], 10


def write_task(places, folder):
    """Write the training triples and the question. Return the triples that answer it."""
    dataset = Dataset(genes(places))
    vocabulary, entry = dataset.vocabulary, dataset.manifest.graphs["kg"]
    kinds = np.array(vocabulary.types.names, object)[vocabulary.types.of_word]
    words = kinds + "_" + np.arange(len(kinds)).astype(str)
    relations = np.array(vocabulary.relations["kg"], object)

    def named(shards):
        heads, numbers, tails = np.concatenate([*map(dataset.read, shards)]).T
        columns = words[heads], relations[numbers], words[tails], kinds[tails]
        return pandas.DataFrame(dict(zip([*COLUMNS, "kind"], columns, strict=True)))

    train, valid = named(entry.shards), named([entry.held_out["valid"]])
    valid = valid[(valid["relation"] != "in_paper") & valid["head"].isin(train["head"])]
    train[COLUMNS].to_csv(folder / "train.tsv", sep="\t", header=False, index=False)
    (folder / "genes.txt").write_text("\n".join(valid["head"].unique()))
    tails = train.groupby("relation")["kind"].first().to_dict()
    task = {"tails": tails, "asked": [*valid["relation"].unique()], "count": COUNT}
    (folder / "task.json").write_text(json.dumps(task))
    return valid


def mrr_of(path, valid):
    """A true tail that is not listed counts as 0."""
    listed = pandas.read_csv(path)
    ranks = 1 + listed.groupby(COLUMNS[:2]).cumcount()
    return (1 / listed.assign(rank=ranks).merge(valid, on=COLUMNS)["rank"]).sum() / len(valid)


def own_point(folder, valid, settings):
    work = folder / "mugdist"
    dataset, run, out = work / "dataset", work / "run", work / "links.csv"
    asked = "--relation", *valid["relation"].unique(), "--heads", folder / "genes.txt"
    commands = [
        ("prepare", "--kg", folder / "train.tsv", "--out", dataset),
        ("train", dataset, "--out", run, *settings.split()),
        ("predict", run, *asked, "--count", COUNT, "--exclude", dataset, "--out", out),
    ]
    seconds = [measure(*command, launcher=on_cores(1)).seconds for command in commands]
    print(
        settings, *(f"{c[0]} {s:.0f} s" for c, s in zip(commands, seconds, strict=True)), sep=", "
    )
    point = [sum(seconds), mrr_of(out, valid)]
    shutil.rmtree(work)
    return point


def peers_points(places, folder, valid, recipe):
    output = run_peer(places, "genes_biggraph.py", folder, json.dumps(recipe), time.time())
    lines = (json.loads(line) for line in output.splitlines() if line.startswith("["))
    return [[line[0], mrr_of(line[1], valid)] for line in lines]


def gene_race(places):
    """BigGraph's best MRR on the gene graph comes 10 times sooner, from files to predictions."""
    (folder := places.kept / "gene-race").mkdir(exist_ok=True)
    valid, log = write_task(places, folder), folder / "points.jsonl"
    own, theirs = [], []
    for settings in RECIPES["mugdist"]:
        own.append(remembered(log, settings, lambda s=settings: own_point(folder, valid, s)))
        print(f"mugdist, {settings}: {own[-1][1]:.4f} in {own[-1][0]:.0f} s", flush=True)
    for recipe in RECIPES["PyTorch-BigGraph"]:
        points = remembered(log, recipe, lambda r=recipe: peers_points(places, folder, valid, r))
        print(recipe, *(f"{mrr:.4f} in {seconds:.0f} s" for seconds, mrr in points), flush=True)
        theirs += points
    yield from judge("Genes", "PyTorch-BigGraph", sorted(theirs), sorted(own))
