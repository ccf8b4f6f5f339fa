"""What `add` is given, in the model's ids. New words get the ids after its last."""

import itertools
import logging
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mugdist.cluster.team import Team
from mugdist.config.preparing import PrepareSettings
from mugdist.config.settings import KNOWLEDGE, SYNTAX, Graph
from mugdist.data.dataset import Dataset
from mugdist.data.inputs import GraphSources, files_of, name_graphs
from mugdist.data.words import Ids
from mugdist.disk.scratch import temporary_folder
from mugdist.errors import MugdistError, counted, first_few, quoted, suggestion
from mugdist.files.conllu import LEMMA, NEAR
from mugdist.files.text import normalise_word
from mugdist.files.triples import SENSE
from mugdist.links.candidates import UNTYPED
from mugdist.links.names import Edges, find_names, read_edges, split_type
from mugdist.model.model import Model

_MOST_NAMES_SHOWN = 5
_log = logging.getLogger(__name__)


class Arrivals:
    """The new words, and the edges that have one. Names are spelt as the model's own were."""

    def __init__(self, model: Model) -> None:
        self.words: list[str] = []
        self.spellings: list[str] = []
        self.types: list[int] = []
        self.sources: list[str] = []
        self._model, self._ids, self._parts = model, dict[str, int](), list[Edges]()
        text = model.words.text.tobytes().decode(errors="replace")
        self._keeps_case = text != text.lower()
        self._keeps_senses = bool(re.search(SENSE.pattern, text, re.MULTILINE))

    def read_graphs(self, kg: GraphSources, settings: PrepareSettings) -> None:
        for graph, paths in name_graphs(kg, are_one=True).items():
            if graph not in (KNOWLEDGE, *self._model.graphs):
                hint = suggestion(graph, self._model.graphs)
                raise MugdistError(f"{paths[0]}: the model has no graph {quoted(graph)}; {hint}")
            for source in (each for path in paths for each in files_of(path, settings.kg_dialect)):
                if source.split != "train":
                    _log.warning("%s: left out, since it is the %s set", source.path, source.split)
                    continue
                relation_of = partial(self._relation, source.path, graph)
                edges = [
                    *read_edges(self._model, source, relation_of, partial(self._find, source.path))
                ]
                mean = np.concatenate([each.weights for each in edges]).mean() if edges else 1
                self._parts += [Edges(triples, weights / (mean or 1)) for triples, weights in edges]
                self.sources.append(source.path.name)

    def read_corpus(self, corpus: Sequence[Path], settings: PrepareSettings, parses: Path) -> None:
        from mugdist.data.prepare import prepare

        model = self._model
        if SYNTAX not in model.graphs:
            raise MugdistError(
                f"{corpus[0]}: the model was trained on no corpus; give edges as --kg"
            )
        if (SYNTAX, NEAR) in model.relation_ids and not settings.window:
            _log.warning("the model's corpus was prepared with --window; give the same here")
        own = {
            key: value for key, value in settings if key.startswith(("corpus_", "parser", "window"))
        }
        own |= {"keep_case": self._keeps_case, "link_lemmas": (SYNTAX, LEMMA) in model.relation_ids}
        with temporary_folder() as folder:
            # A rare word is kept for now, since the model may know it.
            reading = PrepareSettings(min_count=1, **own)
            prepare(None, corpus, folder / "dataset", reading, Team(), parses, advises=False)
            dataset = Dataset(folder / "dataset")
            vocabulary, shards = dataset.vocabulary, dataset.manifest.graphs[SYNTAX].shards
            triples = np.concatenate([*map(dataset.read, shards)])
        names = vocabulary.relations_of([SYNTAX])
        relations = np.array([model.relation_ids.get(name, -2) // 2 for name in names])
        if not (relations >= 0).any():
            labels = first_few([quoted(name) for _, name in names], _MOST_NAMES_SHOWN)
            raise MugdistError(f"{corpus[0]}: the model has none of its relations, like {labels}")
        ids = model.words.find(vocabulary.words)
        is_kept = (ids >= 0) | (vocabulary.corpus_count >= settings.min_count)
        triples = triples[(relations[triples[:, 1]] >= 0) & is_kept[triples[:, ::2]].all(axis=1)]
        used = np.unique(triples[:, ::2])
        ids[used] = self._find(corpus[0], UNTYPED, False, list(vocabulary.words.take(used)))
        triples = np.stack([ids[triples[:, 0]], relations[triples[:, 1]], ids[triples[:, 2]]], 1)
        triples = triples[self._has_a_new_word(triples)]
        self._parts.append(Edges(triples, np.ones(len(triples))))
        self.sources += [path.name for path in corpus]

    def edges(self) -> Edges:
        """Return the edges that have a new word. A knowledge graph's repeats are dropped."""
        if not self.words:
            raise MugdistError(
                f"{', '.join(self.sources)}: the model knows every word already, and `add` changes "
                "none; to learn new edges between them, train with --from"
            )
        triples, weights = map(np.concatenate, zip(*self._parts, strict=True))
        is_new = self._has_a_new_word(triples)
        if old := int((~is_new).sum()):
            _log.info("%s between old words can change nothing", counted(old, "edge"))
        is_kept = np.array([graph == SYNTAX for graph, _ in self._model.relation_names])[
            triples[:, 1]
        ]
        heaviest = np.argsort(-weights, kind="stable")
        is_kept[heaviest[np.unique(triples[heaviest], axis=0, return_index=True)[1]]] = True
        self._warn_of_islands(triples[is_new])
        return Edges(triples[is_new & is_kept], weights[is_new & is_kept])

    def _has_a_new_word(self, triples: Ids) -> NDArray[np.bool_]:
        return np.maximum(triples[:, 0], triples[:, 2]) >= len(self._model.words)

    def _warn_of_islands(self, triples: Ids) -> None:
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        ends = (triples[:, ::2] - len(self._model.words)).clip(min=-1) + 1  # 0 is any old word
        graph = coo_array((np.ones(len(ends)), ends.T), (1 + len(self.words),) * 2)
        parts = connected_components(graph, directed=False)[1]
        if apart := [*itertools.compress(self.words, parts[1:] != parts[0])]:
            _log.warning(
                "no edges lead from %s to any word of the model, so their vectors mean little: %s",
                counted(len(apart), "new word"),
                first_few([*map(quoted, apart)], _MOST_NAMES_SHOWN),
            )

    def _relation(self, path: Path, graph: Graph, name: str) -> int:
        model, name = self._model, normalise_word(name, keep_case=True)
        graphs = [graph] if graph in model.graphs else [g for g in model.graphs if g != SYNTAX]
        if graph == KNOWLEDGE and (graph, name) not in model.relation_ids:
            graphs = [each for each in model.graphs if each != SYNTAX]
        if len(found := [each for each in graphs if (each, name) in model.relation_ids]) == 1:
            return model.relation_ids[found[0], name] // 2
        if found:
            raise MugdistError(f"{path}: several graphs have {quoted(name)}; write --kg NAME=PATH")
        if not graphs:
            raise MugdistError(f"{path}: the model has no knowledge graph; give text as --corpus")
        hint = suggestion(name, (own for each, own in model.relation_names if each in graphs))
        raise MugdistError(
            f"{path}: the model has no relation {quoted(name)}, and `add` learns none; {hint}"
        )

    def _find(self, path: Path, kind: int, is_stated: bool, names: list[str]) -> Ids:
        """Do what `FindWords` does. A name that is unknown becomes a new word."""
        found = find_names(self._model, names, kind).tolist()
        return np.array(
            [self._id(path, kind, is_stated, *each) for each in zip(names, found, strict=True)]
        )

    def _id(self, path: Path, kind: int, is_stated: bool, name: str, old: int) -> int:
        model = self._model
        spelling = normalise_word(name, keep_case=True)
        spelling = spelling if self._keeps_senses else SENSE.sub("", spelling)
        word = normalise_word(spelling, self._keeps_case)
        if old >= 0 and self._keeps_case and not model.words[old].endswith(word.rpartition(":")[2]):
            old = -1
        number = old if old >= 0 else self._ids.get(word, -1)
        if kind == UNTYPED and number < 0:
            kind = split_type(model, word)[0]
        if not model.types or kind == UNTYPED or ":" in word:
            return number if number >= 0 else self._new(word, spelling, kind)
        typed, own = f"{model.types.names[kind]}:{word}", self._type_of(number)
        if typed in self._ids:
            return self._ids[typed]
        if number >= 0 and own in (kind, UNTYPED):
            if number >= len(model.words):
                self.types[number - len(model.words)] = kind
            return number
        if number >= 0 and not (is_stated or word.isdecimal()):
            raise MugdistError(
                f"{path}: {quoted(name)} is a {model.types.names[own]}, but stands where its "
                f"relation has a {model.types.names[kind]}; check --columns, or for another entity "
                f"write {quoted(typed)}"
            )
        is_apart = number >= 0 or (word.isdecimal() and self._is_spelt_with_its_type(kind))
        return self._new(typed if is_apart else word, spelling, kind)

    def _type_of(self, number: int) -> int:
        assert self._model.types
        old = self._model.types.of_word
        return (
            UNTYPED
            if number < 0
            else int(old[number])
            if number < len(old)
            else self.types[number - len(old)]
        )

    def _is_spelt_with_its_type(self, kind: int) -> bool:
        types = self._model.types
        assert types
        first = self._model.words[np.argmax(types.of_word == kind)]
        return first.removeprefix(f"{types.names[kind]}:") != first

    def _new(self, word: str, spelling: str, kind: int) -> int:
        self._ids[word] = len(self._model.words) + len(self.words)
        self.words.append(word)
        self.spellings.append(spelling if spelling != word else "")
        self.types.append(kind)
        return self._ids[word]
