"""The public interface to a trained model. docs/using.md has examples."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast, overload

import numpy as np
from numpy.typing import NDArray

from mugdist.config.settings import COMPOSITIONS, SYNTAX, Composition, Graph
from mugdist.data.vocabulary import Relation
from mugdist.data.words import Ids
from mugdist.disk import PathLike
from mugdist.entailment.answers import Answerer, find_calibrated
from mugdist.entailment.probability import Source
from mugdist.errors import MugdistError, quoted, suggestion
from mugdist.files.frames import Frame, Tables, call_from_python
from mugdist.links.names import RelationName, find_relation, relation_ids, with_types
from mugdist.links.predictor import NUMBERS_PER_BLOCK
from mugdist.links.search import blocks, groups
from mugdist.model.arrays import Array, sigmoid
from mugdist.model.layout import VECTOR, cosines
from mugdist.model.manifest import Addition, ModelManifest
from mugdist.model.model import ADJECTIVE_MODIFIER, ROOT, LinkEnds, Model
from mugdist.model.saved import model_folder, open_model
from mugdist.model.spelling import can_resolve, find_phrases, resolve
from mugdist.use import matches, predictions
from mugdist.use.exclusions import Exclusions
from mugdist.use.export import ExportFormat, export_vectors
from mugdist.use.matches import Match as Match
from mugdist.use.queries import names_in

if TYPE_CHECKING:
    import pandas

    from mugdist.use.module import TripleScorer

Texts = str | Iterable[str]
Relations = RelationName | list[str] | list[Relation]
Names = str | int | Iterable[str | int] | os.PathLike[str] | Frame

_Answer = TypeVar("_Answer")


@dataclass(frozen=True)
class Entailment:
    """The answer to one entailment query. In a condition, it has the value of `entails`."""

    entails: bool  # probability >= 0.5
    probability: float  # sigmoid(score)
    score: float
    supervised: bool = False  # whether `calibrate` was given labels
    reason: str | None = None  # only from a calibrated model
    source: Source = "vectors"  # what decided: "graph", "label", "rule" or "vectors"

    def __bool__(self) -> bool:
        return self.entails


class Embeddings:
    """A trained model, from `mugdist.load`.

    A text is a word, or a phrase of two with the root last: "red car". Every method takes one
    text and gives one answer, or takes several and gives an answer for each. `composition` is
    by default the model's own. A word that the model lacks raises `UnknownWordError`.
    """

    def __init__(
        self,
        model: Model,
        manifest: ModelManifest,
        calibrated: Answerer | None = None,
        joining: Relation = ADJECTIVE_MODIFIER,
        folder: Path | None = None,
    ) -> None:
        self._model, self._manifest = model, manifest
        self._calibrated, self._joining, self._folder = calibrated, joining, folder
        self._exclusions = Exclusions(model)

    def __fspath__(self) -> str:
        """Return its folder, so that it can be given wherever a model's folder is taken."""
        folder = self._folder
        is_there = folder and ModelManifest.path(folder).exists()
        if not (folder and is_there and ModelManifest.read(folder).digest == self._manifest.digest):
            raise MugdistError(f"{folder}: no longer holds the model that was loaded from it")
        return str(folder)

    def __repr__(self) -> str:
        settings = self._manifest.settings
        name = f"{settings.architecture}-{settings.method}-{self.composition}"
        return f"<Embeddings {name}: {len(self):,} words, dim {self.dim}>"

    def __len__(self) -> int:
        return len(self._model.words)

    def __iter__(self) -> Iterator[str]:
        return iter(self._model.words)

    def __getitem__(self, text: Texts) -> NDArray[np.float32]:
        return self.vector(text)

    def __contains__(self, text: object) -> bool:
        """Tell whether `text` is a word or a phrase that the other methods accept."""
        return isinstance(text, str) and can_resolve(self._model, text)

    @cached_property
    def words(self) -> tuple[str, ...]:
        """Return the model's words, the most frequent first."""
        return tuple(self._model.words)

    @property
    def relations(self) -> tuple[Relation, ...]:
        """Return the model's relations as (graph, name).

        The graph is "kg", "syntax" or a name that was given to `prepare`.
        """
        return tuple(self._model.relation_names)

    @property
    def types(self) -> tuple[str, ...]:
        """Return the names of the entity types. A model of a dataset without types has none."""
        return tuple(self._model.types.names if self._model.types else ())

    @property
    def additions(self) -> tuple[Addition, ...]:
        """Return what each `add` gave it: how many `words` and `triples`, from which `sources`."""
        return tuple(self._manifest.additions)

    @property
    def dim(self) -> int:
        return self._manifest.settings.dim

    @property
    def composition(self) -> Composition:
        """Return the composition that a sweep chose the model for, or else "add"."""
        return self._manifest.selection.composition if self._manifest.selection else "add"

    def joined_by(self, relation: str) -> "Embeddings":
        """Return the same model, with phrases joined by this syntactic relation instead of amod.

        That has no effect under "add", which uses no relation.
        """
        joining = find_relation(self._model, (SYNTAX, relation.removeprefix("syntax:")))
        name = self._model.relation_names[joining]
        return Embeddings(self._model, self._manifest, self._calibrated, name, self._folder)

    def knows(
        self, texts: Iterable[str], relation: Relations | None = None, *, reverse: bool = False
    ) -> list[bool]:
        """Return `text in model` for each of many texts, or whether `tails` would accept it."""
        model, texts = self._model, [texts] if isinstance(texts, str) else [*texts]
        if relation is not None:
            _, names = _aligned(texts, _one_or_several(model, relation))
            texts = with_types(model, texts, np.array(relation_ids(model, names, reverse), int) ^ 1)
        roots = find_phrases(model, texts)[:, ROOT]
        return cast(list[bool], (roots >= 0).tolist())

    @overload
    def type_of(self, text: str) -> str | None: ...  # type: ignore[overload-overlap]
    @overload
    def type_of(self, text: Iterable[str]) -> list[str | None]: ...
    def type_of(self, text: Texts) -> str | list[str | None] | None:
        """Return the entity type of a word or of a phrase's root, or None if it has none."""
        roots, types = self._phrases(text)[:, ROOT], self._model.types
        numbers, names = types.of_word[roots].tolist() if types else [-1] * len(roots), self.types
        return _as_asked([names[number] if number >= 0 else None for number in numbers], text)

    def relation_types(self, relation: RelationName) -> list[tuple[str | None, str | None]]:
        """Return the (head type, tail type) pairs that the relation joins in its training triples.

        A side without a type is None. A model without types gives no pairs.
        """
        name = self._model.relation_names[find_relation(self._model, relation)]
        types = self._model.types
        pairs = types.joins.get(name, []) if types else []
        return [(head or None, tail or None) for head, tail in pairs]

    def vector(self, text: Texts, *, composition: Composition | None = None) -> NDArray[np.float32]:
        """Return the vector of one text, [dim], or the vectors of several, [n, dim]."""
        rows = self._rows(composition, self._phrases(text))
        vectors = np.asarray(rows)[:, VECTOR].astype(np.float32)
        return vectors[0] if isinstance(text, str) else vectors

    @overload
    def similarity(  # type: ignore[overload-overlap]
        self, first: str, second: str, *, composition: Composition | None = None
    ) -> float: ...
    @overload
    def similarity(
        self, first: Texts, second: Texts, *, composition: Composition | None = None
    ) -> list[float]: ...
    def similarity(
        self, first: Texts, second: Texts, *, composition: Composition | None = None
    ) -> float | list[float]:
        """Return the cosine of each pair of texts.

        If one side is a single text, it is paired with every text on the other side.
        """
        left, right = (self._rows(composition, side) for side in self._pairs(first, second))
        return _as_asked(cosines(left, right).tolist(), first, second)

    @overload
    def entails(  # type: ignore[overload-overlap]
        self,
        premise: str,
        conclusion: str,
        *,
        composition: Composition | None = None,
        use_graph: bool = True,
    ) -> Entailment: ...
    @overload
    def entails(
        self,
        premise: Texts,
        conclusion: Texts,
        *,
        composition: Composition | None = None,
        use_graph: bool = True,
    ) -> list[Entailment]: ...
    def entails(
        self,
        premise: Texts,
        conclusion: Texts,
        *,
        composition: Composition | None = None,
        use_graph: bool = True,
    ) -> Entailment | list[Entailment]:
        """Tell whether the premise is a kind of the conclusion. Pairs are made as in `similarity`.

        A calibrated model gives the calibrated answer, unless a `composition` is named. Without
        `use_graph` it judges the nouns by their vectors, even where its graph has the answer.
        """
        model = self._model
        if model.hypernym not in model.relation_names:
            raise MugdistError(
                f"the model cannot judge entailment: it has not learnt {model.hypernym[1]}; "
                "train on a knowledge graph that has it, or name yours as prepare's hypernym"
            )
        premises, conclusions = _aligned(premise, conclusion)
        verdicts = self._answerer(composition).judge(premises, conclusions, use_graph)
        has_labels = bool(not composition and self._calibrated and self._calibrated.is_supervised)
        chances = sigmoid(cast(Array, np.array([each.score for each in verdicts]))).tolist()
        answers = [
            Entailment(score >= 0, chance, score, has_labels, reason or None, source)
            for (score, reason, source), chance in zip(verdicts, chances, strict=True)
        ]
        return _as_asked(answers, premise, conclusion)

    def understands(self, text: str, *, composition: Composition | None = None) -> bool:
        """Tell whether `entails` accepts the text. A calibration adds forms and longer phrases."""
        return self._answerer(composition).understands(text)

    @overload
    def neighbours(  # type: ignore[overload-overlap]
        self, text: str, count: int = 10, *, composition: Composition | None = None
    ) -> list[Match]: ...
    @overload
    def neighbours(
        self, text: Iterable[str], count: int = 10, *, composition: Composition | None = None
    ) -> list[list[Match]]: ...
    def neighbours(
        self, text: Texts, count: int = 10, *, composition: Composition | None = None
    ) -> list[Match] | list[list[Match]]:
        """Return the `count` words with the highest cosines, apart from the text's own words."""
        rows_of, count = partial(self._rows, composition), predictions.require_count("count", count)
        return _as_asked(matches.neighbours(self._model, self._phrases(text), rows_of, count), text)

    def predict(
        self,
        relations: Relations,
        heads: Names | None = None,
        tails: Names | None = None,
        candidates: Names | None = None,
        count: int = 10,
        top: int | None = None,
        exclude: Tables | None = None,
    ) -> "pandas.DataFrame":
        """Return the likeliest links, each with its score, probability and rank.

        Those are the `count` best tails of each of the `heads`, or the best heads of each of the
        `tails`. With `top`, they are the best so many of all. The links of `exclude`, which is
        datasets or tables of triples, are left out. A name that the model lacks gets a warning.
        """
        import pandas

        asked = _one_or_several(self._model, relations)
        with call_from_python() as tables:
            request = predictions.PredictionRequest(
                [asked] if isinstance(asked, str) else [*asked],
                names_in("heads", heads, tables),
                names_in("tails", tails, tables),
                names_in("candidates", candidates, tables),
                count,
                top,
                tables.paths("exclude", exclude),
            )
            found = predictions.predict(self._model, self._exclusions, request)
            columns = map(np.concatenate, zip(predictions.NO_PREDICTIONS, *found, strict=True))
        return pandas.DataFrame(predictions.Predictions(*columns)._asdict())

    @overload
    def tails(  # type: ignore[overload-overlap]
        self,
        text: str,
        relation: RelationName,
        count: int = 10,
        *,
        reverse: bool = False,
        exclude: Tables | None = None,
        composition: Composition | None = None,
    ) -> list[Match]: ...
    @overload
    def tails(
        self,
        text: Iterable[str],
        relation: Relations,
        count: int = 10,
        *,
        reverse: bool = False,
        exclude: Tables | None = None,
        composition: Composition | None = None,
    ) -> list[list[Match]]: ...
    def tails(
        self,
        text: Texts,
        relation: Relations,
        count: int = 10,
        *,
        reverse: bool = False,
        exclude: Tables | None = None,
        composition: Composition | None = None,
    ) -> list[Match] | list[list[Match]]:
        """Return the likeliest words t in (text, relation, t), with their scores.

        They are those of `predict`, but a text may be a phrase. With `reverse`, return the best
        h in (h, relation, text). If several graphs use the relation's name, write it as in
        `relations`, or like "kg:name". A list gives a relation for each text.
        """
        model, relation = self._model, _one_or_several(self._model, relation)
        texts, names = _aligned(text, relation)
        sides = relation_ids(model, names, reverse)
        phrases = self._phrases(with_types(model, texts, np.array(sides, int) ^ 1))
        with call_from_python() as tables:
            relations = {side // 2 for side in sides}
            predictor = self._exclusions.predictor(relations, tables.paths("exclude", exclude))
        predictor = replace(predictor, rows_of=partial(self._rows, composition))
        found = matches.tails(predictor, phrases, sides, predictions.require_count("count", count))
        return _as_asked(found, text, relation)

    @overload
    def score(  # type: ignore[overload-overlap]
        self,
        head: str,
        relation: RelationName,
        tail: str,
        *,
        composition: Composition | None = None,
    ) -> float: ...
    @overload
    def score(
        self,
        head: Texts,
        relation: Relations,
        tail: Texts,
        *,
        composition: Composition | None = None,
    ) -> list[float]: ...
    def score(
        self,
        head: Texts,
        relation: Relations,
        tail: Texts,
        *,
        composition: Composition | None = None,
    ) -> float | list[float]:
        """Return the score of each link, by which `predict` ranks. Higher is likelier.

        A single text or relation goes with every entry of the others.
        """
        model, relation = self._model, _one_or_several(self._model, relation)
        heads, names, tails = _aligned(head, relation, tail)
        numbers, scores = (
            np.array(relation_ids(model, names, reverse=False), int),
            np.empty(len(heads)),
        )
        sides = self._pairs(
            with_types(model, heads, numbers + 1), with_types(model, tails, numbers)
        )
        for number, places in groups(numbers):
            graph = model.relation_names[number // 2][0]
            for block in blocks(len(places), NUMBERS_PER_BLOCK // self.dim):
                here = places[block]
                first, second = (
                    LinkEnds(side[here, ROOT], self._rows(composition, side[here], graph))
                    for side in sides
                )
                scores[here] = model.link_scores(first, number, second)
        return _as_asked(scores.tolist(), head, relation, tail)

    def to_torch(self) -> "TripleScorer":
        """Return a copy of the weights as a differentiable PyTorch module."""
        from mugdist.use.module import TripleScorer

        return TripleScorer(self._model)

    def export(
        self,
        out: PathLike,
        format: ExportFormat | None = None,
        *,
        overwrite: bool = False,
    ) -> list[Path]:
        """Write the word vectors for another tool, and return the paths of the files.

        By default the suffix gives the format: .bin, .tsv or .npz. Other names get word2vec's text
        format.
        """
        with call_from_python():
            return export_vectors(self._model, Path(out), format, overwrite)

    def _phrases(self, text: Texts) -> Ids:
        return resolve(self._model, [text] if isinstance(text, str) else list(text))

    def _pairs(self, first: Texts, second: Texts) -> tuple[Ids, Ids]:
        left, right = _aligned(first, second)
        both = self._phrases(left + right)  # at once, so that one error names every unknown word
        return both[: len(left)], both[len(left) :]

    def _answerer(self, composition: Composition | None) -> Answerer:
        if self._calibrated and composition is None:
            return self._calibrated
        return Answerer(self._model, self._usable(composition), self._joining)

    def _rows(
        self, composition: Composition | None, phrases: Ids, graph: Graph | None = None
    ) -> Array:
        """Return the composed row of each phrase, float64[n, dim + 2]."""
        return self._model.composed_rows(phrases, self._usable(composition), self._joining, graph)

    def _usable(self, composition: Composition | None) -> Composition:
        if (composition := composition or self.composition) not in COMPOSITIONS:
            hint = suggestion(composition, COMPOSITIONS)
            raise MugdistError(f"no composition {quoted(composition)}; {hint}")
        if composition != "add" and self._joining not in self._model.relation_ids:
            raise MugdistError(
                f"{composition} needs the relation amod, which the model lacks; use add"
            )
        return composition


def load(path: PathLike, *, lazy: bool = False) -> Embeddings:
    """Open a model's folder, or a finished run. This does not need torch, DeepSpeed, Ray or MPI.

    With `lazy`, a word's vector is read only when it is needed, so the folder must stay in place.
    """
    model, manifest = open_model(Path(path), lazy)
    calibrated = find_calibrated(model, manifest, Path(path))
    return Embeddings(model, manifest, calibrated, folder=model_folder(Path(path)).absolute())


def _one_or_several(model: Model, relation: Relations) -> str | list[str] | list[Relation]:
    """Write (graph, name) as "graph:name". Any other tuple is several relations."""
    if not isinstance(relation, tuple):
        return relation
    return ":".join(relation) if len(relation) == 2 and relation[0] in model.graphs else [*relation]


def _aligned(*asked: Any) -> list[list[Any]]:
    """Return each argument as a list of one length, with a single one repeated."""
    several = {at: list(each) for at, each in enumerate(asked) if not isinstance(each, str)}
    if len(lengths := dict.fromkeys(map(len, several.values()))) > 1:
        first, second = [*lengths][:2]
        raise MugdistError(f"cannot pair {first:,} texts with {second:,}")
    return [several.get(at, [each] * next(iter(lengths), 1)) for at, each in enumerate(asked)]


def _as_asked(answers: list[_Answer], *asked: object) -> _Answer | list[_Answer]:
    return answers[0] if all(isinstance(each, str) for each in asked) else answers
