"""The relations that a user names."""

from collections.abc import Sequence

from mugdist.config.settings import Graph
from mugdist.data.vocabulary import Relation
from mugdist.errors import MugdistError, quoted, suggestion
from mugdist.model.model import Model

RelationName = str | Relation  # "_hypernym", "kg:_hypernym" or ("kg", "_hypernym")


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
