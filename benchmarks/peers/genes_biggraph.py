"""PyTorch-BigGraph from a file of edges to predictions, on one worker; see ../gene_race.py.

    python genes_biggraph.py FOLDER RECIPE BEGAN

It knows each relation's types, so its negatives and candidates are of the right one. After each
epoch it writes its predictions, and prints their file and the seconds since BEGAN. Those leave out
the predictions of earlier epochs. The edges are imported once, and every recipe is charged for it.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import pandas
import torch
from biggraph_setup import ONE_WORKER
from torchbiggraph.config import parse_config
from torchbiggraph.converters.import_from_tsv import convert_input_data
from torchbiggraph.model import make_model
from torchbiggraph.train import train_and_report_stats
from torchbiggraph.types import Side

COLUMNS = ["head", "relation", "tail"]


@torch.no_grad()
def predict(config, model, folder, task):
    """Yield each asked gene's best tails that training lacks, under each asked relation."""
    known = pandas.read_csv(folder / "train.tsv", sep="\t", names=COLUMNS)
    asked = pandas.Index((folder / "genes.txt").read_text().split())

    def names_of(kind):
        path = Path(config.entity_path, f"entity_names_{kind}_0.json")
        return pandas.Index(json.loads(path.read_text()))

    heads = model.get_embeddings("gene", Side.LHS)[names_of("gene").get_indexer(asked)]
    for relation, operator in zip(config.relations, model.rhs_operators, strict=True):
        if relation.name in task["asked"]:
            names = names_of(relation.rhs)
            scores = heads @ operator(model.get_embeddings(relation.rhs, Side.RHS)).T
            own = known[known["relation"] == relation.name]
            own = own[own["head"].isin(asked)]
            scores[asked.get_indexer(own["head"]), names.get_indexer(own["tail"])] = -torch.inf
            best = scores.topk(task["count"]).indices.flatten().numpy()
            columns = asked.repeat(task["count"]), relation.name, names[best]
            yield pandas.DataFrame(dict(zip(COLUMNS, columns, strict=True)))


def seconds_to_import(config, path):
    began, places = time.time(), (config.entity_path, config.edge_paths, [path])
    convert_input_data(config.entities, config.relations, *places, 0, 2, rel_col=1)
    return time.time() - began


def main():
    folder, recipe, began = Path(sys.argv[1]), json.loads(sys.argv[2]), float(sys.argv[3])
    task, operator = json.loads((folder / "task.json").read_text()), recipe.pop("operator")
    with tempfile.TemporaryDirectory() as own:
        schema = {
            "entities": {kind: {"num_partitions": 1} for kind in {"gene", *task["tails"].values()}},
            "relations": [
                {"name": name, "lhs": "gene", "rhs": kind, "operator": operator}
                for name, kind in task["tails"].items()
            ],
            "entity_path": str(folder / "imported"),
            "edge_paths": [str(folder / "imported/edges")],
            "checkpoint_path": own,
        }
        config = parse_config(ONE_WORKER | schema | recipe)
        if (record := folder / "imported/seconds.txt").exists():
            began -= float(record.read_text())
        else:
            record.write_text(str(seconds_to_import(config, folder / "train.tsv")))
        model = make_model(config)
        for epoch, *_ in train_and_report_stats(config, model):
            trained, out = time.time(), folder / f"biggraph-{epoch}.csv"
            pandas.concat(predict(config, model, folder, task)).to_csv(out)
            print(json.dumps([time.time() - began, str(out)]), flush=True)
            began += time.time() - trained


if __name__ == "__main__":
    main()
