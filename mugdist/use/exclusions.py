"""The links that a prediction leaves out: those of datasets, and of tables of triples."""

import contextlib
import logging
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from mugdist.config.description import is_description
from mugdist.config.dialect import UNSTATED, Dialect
from mugdist.data.words import Ids
from mugdist.disk.storage import kind_of
from mugdist.errors import MugdistError
from mugdist.files.columns import read_rows
from mugdist.files.schema import Expectation
from mugdist.links.known import NO_PAIRS, DatasetLinks, Known, by_relation
from mugdist.links.names import (
    RelationName,
    find_names,
    find_relation,
    read_edges,
    relation_spellings,
    shortest_name,
)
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
        model, asked = self._model, defaultdict[RelationName, list[int]](list)
        for relation in relations:
            for name in relation_spellings(*model.relation_names[relation]):
                asked[name].append(relation)

        def relation_of(name: str) -> int:
            if len(asked[name]) > 1:
                return find_relation(model, name)  # which says that the name is ambiguous
            return next(iter(asked[name]), -1)

        def find(kind: int, _: bool, names: list[str]) -> Ids:
            return find_names(model, names, kind)

        dialect = UNSTATED
        if len(relations) == 1 and _has_two_columns(path):
            # A header among the rows does no harm, since it matches no link.
            dialect = Dialect("head,tail", skip_lines=0, relation=shortest_name(model, *relations))
        try:
            sources = files_of(path, dialect)
            blocks = [
                e.triples for each in sources for e in read_edges(model, each, relation_of, find)
            ]
        except MugdistError as error:
            remedy = "--exclude takes no such options: name the columns head, relation and tail"
            raise MugdistError(
                f"{error}. But {remedy}" if " --" in str(error) else str(error)
            ) from None
        if not any(map(len, blocks)):
            _log.warning("%s: has none of the links that are asked for, so it excludes none", path)
        return by_relation(blocks, relations)


def _has_two_columns(path: Path) -> bool:
    if not path.is_file() or is_description(path):
        return False
    with contextlib.suppress(MugdistError):  # the real reading will report it
        return len(next(read_rows(path, Expectation(2))).fields) == 2
    return False
