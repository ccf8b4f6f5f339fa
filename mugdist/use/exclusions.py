"""The links that a prediction leaves out: those of datasets, and of tables of triples."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from mugdist.config.dialect import UNSTATED
from mugdist.disk.storage import kind_of
from mugdist.errors import MugdistError
from mugdist.links.known import NO_PAIRS, DatasetLinks, Known, by_relation
from mugdist.links.names import find_names, read_edges, relation_spellings
from mugdist.links.predictor import Predictor
from mugdist.model.model import Model

_log = logging.getLogger(__name__)


class Exclusions:
    """It keeps what it has read of the latest dataset, for a file of queries or a notebook."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._latest: tuple[DatasetLinks, Known, Model] | None = None

    def predictor(self, relations: Collection[int], exclude: Sequence[Path]) -> Predictor:
        """Return a predictor that leaves out these relations' links in all of `exclude`."""
        model, parts = self._model, []
        for path in exclude:
            if kind_of(path) == "dataset":
                known, model = self._of_dataset(path, relations)
            else:
                known = self._of_table(path, relations)
            parts.append(known)
        if not model.members:
            _log.warning(
                "this model does not record which words each graph has, so all its words are "
                "ranked; give its dataset as --exclude to rank the relation's own graph"
            )
        joined = {r: np.concatenate([NO_PAIRS, *(each[r] for each in parts)]) for r in relations}
        return Predictor(model, joined)

    def _of_dataset(self, path: Path, relations: Collection[int]) -> tuple[Known, Model]:
        """Also return the model, with the dataset's sides of the relations if it has none."""
        from mugdist.data.dataset import Dataset  # only this needs HDF5

        dataset, model = Dataset(path), self._model
        if not self._latest or self._latest[0].dataset.manifest != dataset.manifest:
            links = DatasetLinks(dataset, model)
            if not model.sides:
                model = replace(
                    model, sides=links.sides(), members=model.members or links.members()
                )
            self._latest = links, {}, model
        links, known, model = self._latest
        links.dataset.folder = path
        known |= links.pairs([relation for relation in relations if relation not in known])
        return known, model

    def _of_table(self, path: Path, relations: Collection[int]) -> Known:
        from mugdist.data.inputs import files_of

        if kind := kind_of(path):
            raise MugdistError(f"{path}: is a {kind}; --exclude takes a dataset, or triples")
        model = self._model
        numbers = {n: r for r in relations for n in relation_spellings(*model.relation_names[r])}
        blocks = [
            edges.triples
            for source in files_of(path, UNSTATED)
            for edges in read_edges(
                model,
                source,
                lambda name: numbers.get(name, -1),
                lambda kind, _, names: find_names(model, names, kind),
            )
        ]
        if not any(map(len, blocks)):
            _log.warning("%s: has none of the links that are asked for, so it excludes none", path)
        return by_relation(blocks, relations)
