"""Checking that a dataset holds the knowledge graphs that a model was trained on."""

from mugdist.data.dataset import Dataset
from mugdist.errors import MugdistError
from mugdist.model.manifest import ModelManifest


def require_same_graphs(manifest: ModelManifest, dataset: Dataset) -> None:
    if manifest.kg_fingerprint != dataset.manifest.kg_fingerprint:
        raise MugdistError(
            f"{dataset.folder}: its knowledge graph has other training triples than the model "
            "saw, so its held-out triples may not be held out; give the model's own dataset"
        )
