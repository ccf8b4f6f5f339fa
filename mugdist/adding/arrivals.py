"""What `add` is given, in the model's ids. New words get the ids after its last."""

import itertools
import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mugdist.adding.words import NewWords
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
from mugdist.links.candidates import UNTYPED, joined_types
from mugdist.links.names import Edges, find_relation, read_edges, relations_of
from mugdist.links.search import groups
from mugdist.model.model import Model

_SHOWN = 5  # names in a message
_log = logging.getLogger(__name__)


class Arrivals:
    """The `new` words, and the edges that have one."""

    def __init__(self, model: Model) -> None:
        self.new = NewWords(model)
        self.sources: list[str] = []
        self._model, self._parts, self._rare_words = model, list[Edges](), 0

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
                edges = [*read_edges(self._model, source, relation_of, self.new.find)]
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
        own |= {
            "keep_case": model.naming.keep_case,
            "link_lemmas": (SYNTAX, LEMMA) in model.relation_ids,
        }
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
            labels = first_few([quoted(name) for _, name in names], _SHOWN)
            raise MugdistError(f"{corpus[0]}: the model has none of its relations, like {labels}")
        if lacking := [name for name, at in zip(names, relations, strict=True) if at < 0]:
            labels = first_few([quoted(name) for _, name in lacking], _SHOWN)
            _log.warning(
                "%s: arcs are left out whose relation the model lacks: %s", corpus[0], labels
            )
        ids = model.words.find(vocabulary.words)
        is_kept = (ids >= 0) | (vocabulary.corpus_count >= settings.min_count)
        if rare := int((~is_kept).sum()):
            _log.info(
                "left out %s, seen under %d times", counted(rare, "new word"), settings.min_count
            )
        self._rare_words += rare
        triples = triples[(relations[triples[:, 1]] >= 0) & is_kept[triples[:, ::2]].all(axis=1)]
        used = np.unique(triples[:, ::2])
        ids[used] = self.new.find(UNTYPED, False, list(vocabulary.words.take(used)))
        triples = np.stack([ids[triples[:, 0]], relations[triples[:, 1]], ids[triples[:, 2]]], 1)
        triples = triples[self._has_a_new_word(triples)]
        self._parts.append(Edges(triples, np.ones(len(triples))))
        self.sources += [path.name for path in corpus]

    def edges(self) -> Edges:
        """Return the edges that have a new word."""
        if not self.new.words:
            cause = "the model knows every word already, and `add` changes none"
            remedy = "to learn new edges between them, train with --from"
            if self._rare_words:
                cause, remedy = "every new word is too rare", "lower --min-count"
            raise MugdistError(f"{', '.join(self.sources)}: {cause}; {remedy}")
        triples, weights = map(np.concatenate, zip(*self._parts, strict=True))
        if self._model.types:
            self._require_usual_types(triples)
        is_new = self._has_a_new_word(triples)
        if old := int((~is_new).sum()):
            _log.info("%s between old words can change nothing", counted(old, "edge"))
        self._warn_of_islands(triples[is_new])
        # A corpus's repeats all count. A knowledge graph keeps the heaviest of them.
        is_kept = np.isin(triples[:, 1], relations_of(self._model, SYNTAX))
        by_weight = np.argsort(-weights, kind="stable")
        _, firsts = np.unique(triples[by_weight], axis=0, return_index=True)
        is_kept[by_weight[firsts]] = True
        return Edges(triples[is_new & is_kept], weights[is_new & is_kept])

    def _has_a_new_word(self, triples: Ids) -> NDArray[np.bool_]:
        return np.maximum(triples[:, 0], triples[:, 2]) >= len(self._model.words)

    def _warn_of_islands(self, triples: Ids) -> None:
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        ends = (triples[:, ::2] - len(self._model.words)).clip(min=-1) + 1  # 0 is any old word
        graph = coo_array((np.ones(len(ends)), ends.T), (1 + len(self.new.words),) * 2)
        parts = connected_components(graph, directed=False)[1]
        if apart := [*itertools.compress(self.new.words, parts[1:] != parts[0])]:
            _log.warning(
                "no edges lead from %s to any word of the model, so their vectors mean little: %s",
                counted(len(apart), "new word"),
                first_few([*map(quoted, apart)], _SHOWN),
            )

    def _require_usual_types(self, triples: Ids) -> None:
        """Give a word without a type the one that its edge implies, and refuse unheard-of pairs."""
        model, old = self._model, len(self._model.words)
        assert model.types
        names, of_word = [*model.types.names, "word without a type"], self.new.all_types()
        for relation, here in groups(triples[:, 1]):
            for side, (own, other) in ((2 * relation, (2, 0)), (2 * relation + 1, (0, 2))):
                joined, ends = joined_types(model, side), triples[here][:, [own, other]]
                for word, partner in ends[(ends[:, 0] >= old) & (of_word[ends[:, 0]] == UNTYPED)]:
                    if len(implied := [b for a, b in joined if a == of_word[partner]]) == 1:
                        of_word[word] = self.new.types[word - old] = implied[0]
        for relation, here in groups(triples[:, 1]):
            joined, ends = joined_types(model, 2 * relation), triples[here, ::2]
            kinds = of_word[ends]
            # An old word without a type, such as one of the corpus, may stand anywhere.
            is_free = (ends < old) & (kinds == UNTYPED)
            fits = [((kinds == pair) | is_free).all(axis=1) for pair in joined]
            for head, tail in ends[~np.any(fits, axis=0)][:1] if joined else ():
                found = (
                    f"the {names[of_word[end]]} {quoted(self.new.name(end))}"
                    for end in (head, tail)
                )
                usual = " or ".join(f"{names[a]} to {names[b]}" for a, b in joined[:_SHOWN])
                raise MugdistError(
                    f"{', '.join(self.sources)}: {quoted(model.relation_names[relation][1])} joins "
                    f"{usual}, but here {' to '.join(found)}; check --columns, and the types"
                )

    def _relation(self, path: Path, graph: Graph, name: str) -> int:
        model, name = self._model, normalise_word(name, keep_case=True)
        is_in_graph = graph != KNOWLEDGE or (graph, name) in model.relation_ids
        try:
            relation = find_relation(model, (graph, name) if is_in_graph else name)
        except MugdistError as error:
            raise MugdistError(f"{path}: {error}") from None
        if model.relation_names[relation][0] == SYNTAX:
            raise MugdistError(f"{path}: {quoted(name)} is the corpus's relation; give --corpus")
        return relation
