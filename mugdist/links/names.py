"""From the names in a user's tables to a model's ids, and back."""

import functools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mugdist.config.settings import Graph
from mugdist.data.vocabulary import Relation
from mugdist.data.words import Ids
from mugdist.errors import MugdistError, quoted, suggestion
from mugdist.files.text import normalise_word
from mugdist.files.triples import SENSE
from mugdist.links.candidates import UNTYPED, only_type
from mugdist.links.search import groups
from mugdist.model.model import Model

if TYPE_CHECKING:
    from mugdist.data.inputs import GraphInput

RelationName = str | Relation  # "_hypernym", "kg:_hypernym" or ("kg", "_hypernym")
# This takes a type, whether the table states it, and distinct names of it. It returns their ids.
FindWords = Callable[[int, bool, list[str]], Ids]

# CSV marks a name as text by this, if a spreadsheet would take it for a formula.
_MARK_OF_TEXT = re.compile(r"^'(?=[=+\-@])")


class Edges(NamedTuple):
    triples: Ids  # [n, 3]; a relation is its place in `Model.relation_names`
    weights: NDArray[np.float64]  # [n]


def relation_spellings(graph: Graph, name: str) -> tuple[RelationName, ...]:
    return name, f"{graph}:{name}", (graph, name)


def find_relation(model: Model, wanted: RelationName) -> int:
    """Return the relation's place in `model.relation_names`."""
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
    return model.relation_ids[found[0]] // 2


def relation_ids(model: Model, names: Sequence[RelationName], reverse: bool) -> list[int]:
    """Return the row of each relation in `model.relations`, or that of its reciprocal."""
    rows = {name: 2 * find_relation(model, name) for name in dict.fromkeys(names)}
    return [rows[name] + reverse for name in names]


def relations_of(model: Model, graph: Graph) -> list[int]:
    return [at for at, (own, _) in enumerate(model.relation_names) if own == graph]


def shortest_name(model: Model, relation: int) -> str:
    graph, name = model.relation_names[relation]
    is_shared = sum((each, name) in model.relation_ids for each in model.graphs) > 1
    return f"{graph}:{name}" if is_shared else name


def as_spelt(model: Model, name: str) -> str:
    """Return the name with its letter case, but without a sense that the model would strip."""
    name = normalise_word(name, keep_case=True)
    return name if model.naming.keep_senses else SENSE.sub("", name)


def as_word(model: Model, name: str) -> str:
    """Return the word that `prepare` would have made of the name."""
    return as_spelt(model, normalise_word(name, model.naming.keep_case))


def find_names(model: Model, names: Sequence[str], kind: int = UNTYPED, exact: bool = False) -> Ids:
    """Return the id of each name, or -1. If the names have the type `kind`, "1" finds `cook:1`.

    Unless it is to be `exact`, a model that keeps letter case is also searched in lower case.
    """
    find = functools.partial(_find_exactly if exact else _find, model)
    ids = find(names)
    if not (types := model.types):
        return ids
    if kind != UNTYPED:
        doubtful = np.flatnonzero((ids < 0) | (types.of_word[ids] != kind))
        typed = find([f"{types.names[kind]}:{names[at].strip()}" for at in doubtful.tolist()])
        ids[doubtful[typed >= 0]] = typed[typed >= 0]
    for at in np.flatnonzero(ids < 0).tolist():  # any word may be written with its type
        own, name = split_type(model, names[at])
        if own != UNTYPED and (bare := find([name])[0]) >= 0 and types.of_word[bare] == own:
            ids[at] = bare
    return ids


def with_types(model: Model, texts: list[str], sides: Ids) -> list[str]:
    """Spell an id like "1" as `cook:1`, where the side that it stands on has only cooks."""
    if not model.types:
        return texts
    spelt = np.array(texts, object)
    for side, here in groups(sides):
        if (kind := only_type(model, side)) != UNTYPED:
            ids = find_names(model, [*map(str, spelt[here])], kind)
            spelt[here[ids >= 0]] = list(model.words.take(ids[ids >= 0]))
    return [*spelt]


def split_type(model: Model, name: str) -> tuple[int, str]:
    """Return the type and the rest of a name like `cook:1`. Any other name stays whole."""
    prefix, _, rest = name.partition(":")
    if rest and model.types and normalise_word(prefix) in model.types.names:
        return model.types.names.index(normalise_word(prefix)), rest
    return UNTYPED, name


def _find(model: Model, names: Sequence[str]) -> Ids:
    forms: tuple[Callable[[str], str], ...] = (
        functools.partial(as_word, model),
        normalise_word,
        lambda name: as_word(model, _MARK_OF_TEXT.sub("", name)),
    )
    ids = np.full(len(names), -1)
    for form in forms:
        if missing := np.flatnonzero(ids < 0).tolist():
            ids[missing] = model.words.find(form(names[at]) for at in missing)
    return ids


def _find_exactly(model: Model, names: Sequence[str]) -> Ids:
    words = [as_word(model, name) for name in names]
    ids = model.words.find(words)
    return np.where([*map(str.__eq__, words, model.words.take(ids.clip(min=0)))], ids, -1)


def spell_names(model: Model, ids: Ids, kind: int = UNTYPED) -> NDArray[np.object_]:
    """Return the words as their files spelt them. `cook:1` is "1" if its type is `kind`."""
    distinct, inverse = np.unique(ids, return_inverse=True)
    names = list(model.words.take(distinct))
    for at, spelling in enumerate(model.spellings.take(distinct) if model.spellings else ()):
        own = model.types.of_word[distinct[at]] if model.types else kind
        if spelling and own != kind and normalise_word(spelling) != normalise_word(names[at]):
            assert model.types
            spelling = f"{model.types.names[own]}:{spelling}"
        names[at] = spelling or names[at]
    return np.array(names, object)[inverse]


def read_edges(
    model: Model, source: "GraphInput", relation_of: Callable[[str], int], find: FindWords
) -> Iterator[Edges]:
    """Yield a file's true triples. Those with -1 for a relation or a word are left out.

    A name without a stated type has that of its side of the relation, if there is only one.
    """
    import pyarrow as pa

    from mugdist.files.graphs import open_graph, true_triples

    def numbered(
        column: pa.ChunkedArray, number: Callable[[list[str]], Sequence[int] | Ids]
    ) -> Ids:
        encoded = column.combine_chunks().dictionary_encode()
        numbers = np.array(number(encoded.dictionary.to_pylist()), np.int64)
        return numbers.take(np.asarray(encoded.indices))

    def words(block: pa.Table, relations: Ids, column: str) -> Ids:
        distinct, inverse = np.unique(2 * relations + (column == "head"), return_inverse=True)
        kinds = np.array([only_type(model, side) for side in distinct], np.int64)[inverse]
        stated = np.full(len(block), UNTYPED)
        if model.types and f"{column}_type" in block.column_names:
            stated = numbered(block[f"{column}_type"], lambda names: [*map(type_of, names)])
        # A stated type is told from an implied one by the lowest bit.
        groups, ids = np.where(stated == UNTYPED, 2 * kinds, 2 * stated + 1), np.empty_like(kinds)
        for group in np.unique(groups).tolist():
            how = functools.partial(find, group // 2, group % 2 == 1)
            ids[groups == group] = numbered(block[column].filter(groups == group), how)
        return ids

    def type_of(name: str) -> int:
        assert model.types
        if name and normalise_word(name) not in model.types.names:
            hint = suggestion(name, model.types.names)
            raise MugdistError(f"{source.path}: the model has no type {quoted(name)}; {hint}")
        return model.types.names.index(normalise_word(name)) if name else UNTYPED

    for block in map(true_triples, open_graph(source.path, source.dialect, "train").blocks):
        relations = numbered(block["relation"], lambda names: [*map(relation_of, names)])
        block, relations = block.filter(relations >= 0), relations[relations >= 0]
        heads, tails = (words(block, relations, column) for column in ("head", "tail"))
        has_weights, is_whole = "weight" in block.column_names, (heads | tails) >= 0
        weights = np.asarray(block["weight"]) if has_weights else np.ones(len(block))
        yield Edges(np.stack([heads, relations, tails], axis=1)[is_whole], weights[is_whole])
