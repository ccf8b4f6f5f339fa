"""Finding the relations that a user names, and ranking words a block of queries at a time."""

import itertools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mugdist.config.settings import Graph
from mugdist.data.vocabulary import Relation
from mugdist.errors import MugdistError, quoted, suggestion
from mugdist.files.text import Phrase
from mugdist.model.arrays import Array, places_by_id
from mugdist.model.model import Model

RelationName = str | Relation  # "_hypernym", "kg:_hypernym" or ("kg", "_hypernym")
NUMBERS_PER_BLOCK = 2**24


def spellings(graph: Graph, name: str) -> tuple[RelationName, ...]:
    return name, f"{graph}:{name}", (graph, name)


def find_relation(model: Model, wanted: RelationName) -> Relation:
    graphs = model.graphs
    text = wanted if isinstance(wanted, str) else ":".join(wanted)
    graph, _, name = text.partition(":")
    options = [(graph, name), *((each, text) for each in graphs if isinstance(wanted, str))]
    found = [relation for relation in options if relation in model.relation_ids]
    if len(found) > 1:
        prefixes = " or ".join(f"{graph}:" for graph, _ in found)
        which = "both" if len(found) == 2 else "several"
        raise MugdistError(f"{which} graphs have {quoted(text)}; put {prefixes} before it")
    if not found:
        has_graph = name and (graph in graphs or not isinstance(wanted, str))
        known = (":".join(each) if has_graph else each[1] for each in model.relation_names)
        raise MugdistError(f"the model has no relation {quoted(text)}; {suggestion(text, known)}")
    return found[0]


def relation_ids(model: Model, names: Sequence[RelationName], reverse: bool) -> list[int]:
    """Return the row of each relation in `model.relations`, or that of its reciprocal."""
    rows = {name: model.relation_ids[find_relation(model, name)] for name in dict.fromkeys(names)}
    return [rows[name] + reverse for name in names]


class Match(NamedTuple):
    word: str
    score: float


def best_words(
    words: Sequence[str],
    phrases: Sequence[Phrase],
    score: Callable[[list[Phrase]], ArrayLike],
    count: int,
    known: Sequence[Collection[str]] | None = None,
) -> list[list[Match]]:
    """Return the `count` of `words` that score highest for each phrase.

    Its own words are left out, and so are its `known` ones. `score` maps n phrases to [n, words].
    """
    if count < 1:
        raise MugdistError(f"count must be 1 or more, found {count}")
    answers = []
    for block in blocks([*range(len(phrases))], NUMBERS_PER_BLOCK // len(words)):
        left_out = [{*phrases[at], *(known[at] if known else ())} for at in block]
        scores = np.asarray(score([phrases[at] for at in block]))
        for unwanted, own in zip(left_out, scores, strict=True):
            enough = min(count + len(unwanted), len(words))
            best = np.sort(np.argpartition(own, -enough)[-enough:])
            best = best[np.argsort(-own[best], kind="stable")]
            matches = map(Match, (words[word] for word in best.tolist()), own[best].tolist())
            others = (match for match in matches if match.word not in unwanted)
            answers.append([*itertools.islice(others, count)])
    return answers


def best_tails(
    model: Model,
    heads: Sequence[Phrase],
    ids: Sequence[int],
    rows_of: Callable[[list[Phrase], str], Array],
    count: int,
    members: Mapping[Graph, NDArray[np.bool_]],
    known: Sequence[Collection[str]] | None,
) -> list[list[Match]]:
    """Return the best tails of each head and relation id, among the `members` of its graph.

    `rows_of` composes for a graph.
    """

    def of_relation(number: int, places: list[int]) -> list[list[Match]]:
        graph = model.relation_names[number // 2][0]
        relation, tails = model.relations[number], model.layout.seen_by(graph, model.rows[:])
        words = model.words
        if not (is_member := members[graph]).all():
            words = words.where(is_member)
            tails = cast(Array, np.asarray(tails)[is_member])

        def score(some: list[Phrase]) -> Array:
            rows = cast(Array, np.asarray(rows_of(some, graph), np.float32))
            return model.architecture.score_all(rows, relation, tails)

        own_known = [known[at] for at in places] if known else None
        return best_words(words, [heads[at] for at in places], score, count, own_known)

    answers: dict[int, list[Match]] = {}
    for number, places in places_by_id(ids).items():
        answers.update(zip(places, of_relation(number, places), strict=True))
    return [answers[place] for place in range(len(ids))]


def blocks(places: list[int], size: int) -> Iterator[list[int]]:
    size = max(1, size)
    return (places[start : start + size] for start in range(0, len(places), size))
