"""`predict` and `add`, on the gene graph, CoDEx-S and FB15k-237. Times are of one core."""

import time
from dataclasses import replace

import numpy as np
import pandas
from measuring import measure, on_cores, remembered
from threadpoolctl import threadpool_limits

import mugdist
from mugdist import api
from mugdist.data.dataset import Dataset
from mugdist.evaluate.held_out import HeldOutSet, load_task
from mugdist.evaluate.model_view import ModelView
from mugdist.evaluate.ranking import rank_in_model
from mugdist.evaluate.reliability import Reliability
from mugdist.links.candidates import words_for
from mugdist.links.names import find_relation
from mugdist.model.saved import load_model, open_model

GENES = """files:
  - {{path: {0}/gene_pathway.csv.xz, columns: {{head: gene, tail: pathway}}, relation: in_pathway}}
  - {{path: {0}/gene_disease.csv.xz, columns: {{head: gene, tail: disease}}, relation: in_disease}}
  - {{path: {0}/gene_paper.csv.xz, columns: {{head: gene, tail: paper}}, relation: in_paper}}
  - {{path: {0}/gene_go.csv.xz, columns: {{head: gene, relation: ontology, tail: go_id}}}}
"""
ENTITIES, FEWEST_EDGES = 200, 5


def genes(places):
    if not (out := places.kept / "genes").exists():
        (file := places.scratch / "genes.yaml").write_text(
            GENES.format(places.data / "graphs/genes")
        )
        measure("prepare", "--kg", file, "--split", "90,5,5", "--out", out)
    return out


def trained(dataset, out, *settings):
    """Return the CPU seconds that the training in `out` took, now or earlier."""

    def train():
        return measure("train", dataset, "--out", out, *settings, launcher=on_cores(1)).cpu_seconds

    return remembered(out.with_suffix(".log"), "train", train)


def best_seconds(function, times=7):
    def seconds():
        began = time.perf_counter()
        function()
        return time.perf_counter() - began

    return min(seconds() for _ in range(times))


def calibration_error(run, dataset):
    """As `evaluate --sample 10000` gives it, without the ranking."""
    model, manifest = load_model(run)
    test = HeldOutSet(Dataset(dataset), "kg", "test", 10_000)
    figures = Reliability().score(ModelView(model, manifest=manifest), test, ())
    print(run.name, figures.values, flush=True)
    return figures.values["reliability"]["test"]["calibration_error"]


def predict(places):
    """Pathways are pathways, the top 1,000 take 3 times their product, and ECE is within .03."""
    dataset, run = genes(places), places.kept / "genes-run"
    trained(dataset, run)
    model, (inner, manifest) = mugdist.load(run), open_model(run)
    for title, each in {"types": inner, "no types": replace(inner, types=None)}.items():
        asked = mugdist.Embeddings(each, manifest)
        top = asked.predict("in_pathway", top=1000, exclude=dataset)
        tails = [*top["tail"], *asked.predict("in_pathway", exclude=dataset)["tail"]]
        shares = [
            np.mean(np.array(model.type_of(names)) == kind)
            for names, kind in ((tails, "pathway"), (top["head"], "gene"))
        ]
        print(f"with {title}: {shares[0]:.0%} are pathways, and {shares[1]:.0%} genes")
        yield shares[0] == 1

    side = 2 * find_relation(inner, "in_pathway")
    sizes = [len(words_for(inner, each)) for each in (side + 1, side)]
    left, right = (np.ones((size, 2 * model.dim), np.float32) for size in sizes)
    with threadpool_limits(1):
        product = best_seconds(lambda: left @ right.T)
        search = best_seconds(lambda: model.predict("in_pathway", top=1000, exclude=dataset))
        fresh = lambda: mugdist.Embeddings(inner, manifest)  # noqa: E731
        first = best_seconds(lambda: fresh().predict("in_pathway", top=1000, exclude=dataset))
    print(
        f"{sizes[0]:,} x {sizes[1]}: product {product:.3f} s, top 1,000 {search:.3f} s "
        f"({search / product:.1f} times), or {first:.3f} s with reading the dataset"
    )
    yield search <= 3 * product

    trained(codex := places.graph("graphs/codex-s"), places.kept / "codex-run", "preset=codex")
    yield calibration_error(places.kept / "codex-run", codex) <= 0.03
    yield calibration_error(run, dataset) <= 0.03


def withhold(source, folder, seed):
    """Write the datasets `old` and `whole`, and four fifths of the new entities' edges.

    `whole` trains on those too, and tests on the other fifth.
    """
    dataset, random = Dataset(source), np.random.default_rng(seed)
    vocabulary, entry = dataset.vocabulary, dataset.manifest.graphs["kg"]
    triples = np.concatenate([*map(dataset.read, entry.shards)])
    valid = dataset.read(entry.held_out["valid"])
    chosen = random.choice(np.flatnonzero(vocabulary.degree["kg"] >= FEWEST_EDGES), ENTITIES, False)
    is_new = np.isin(triples[:, ::2], chosen).any(axis=1)
    is_fifth = is_new & (random.random(len(triples)) < 0.2)
    words = np.array(list(vocabulary.words), object)

    def named(rows, within=triples):
        heads, relations, tails = rows[np.isin(rows[:, ::2], within[:, ::2]).all(axis=1)].T
        columns = {"head": words[heads], "tail": words[tails]}
        if types := vocabulary.types:
            names = np.array(types.names, object)[types.of_word]
            columns |= {"head_type": names[heads], "tail_type": names[tails]}
        names = np.array(vocabulary.relations["kg"], object)[relations]
        return pandas.DataFrame(columns | {"relation": names})

    old, whole = triples[~is_new], triples[~is_fifth]
    api.prepare(folder / "old", kg=named(old), valid=named(valid, old))
    test = named(triples[is_fifth], whole)
    api.prepare(folder / "whole", kg=named(whole), valid=named(valid, old), test=test)
    named(triples[is_new & ~is_fifth]).to_parquet(folder / "new.parquet")


def mrr(model, dataset, split):
    task = load_task(dataset := Dataset(dataset), "kg", split, 2000)
    return (1 / rank_in_model(load_model(model)[0], dataset.vocabulary, task)).mean()


def compare(places, name, source, *settings, seed=0):
    if not (folder := places.kept / f"add-{name}-{seed}").exists():
        withhold(source, folder, seed)
    trained(folder / "old", folder / "old-run", *settings)
    whole = trained(folder / "whole", folder / "whole-run", *settings)
    out, new = places.scratch / name, ("--kg", folder / "new.parquet")
    adding = measure("add", folder / "old-run", *new, "--out", out, launcher=on_cores(1))
    added, full = (mrr(model, folder / "whole", "test") for model in (out, folder / "whole-run"))
    losses = [  # what the new words take from the old triples, as their rivals
        mrr(model, folder / "old", "valid") - mrr(model, folder / "whole", "valid")
        for model in (out, folder / "whole-run")
    ]
    print(
        f"{name}: {adding.output.partition('.')[0]}. MRR {added:.3f} against {full:.3f} "
        f"({added / full:.0%}), in {adding.cpu_seconds:.1f} s against {whole:.0f} "
        f"({adding.cpu_seconds / whole:.1%}). Old triples lose {losses[0]:.4f} against "
        f"{losses[1]:.4f}",
        flush=True,
    )
    yield added >= 0.9 * full and adding.cpu_seconds <= whole / 20


def add(places):
    """200 added entities reach 90% of a full training's MRR, in a twentieth of its time."""
    yield from compare(places, "genes", genes(places))
    yield from compare(
        places, "fb15k237", places.graph("graphs/FB15k-237.tar.gz"), "preset=fb15k237"
    )
