"""Finding and checking the files that `prepare` is given, before any is read whole."""

import functools
import hashlib
import json
import logging
import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from mugdist.config import description
from mugdist.config.dialect import UNSTATED, Dialect
from mugdist.config.preparing import NO_PARSER, PrepareSettings
from mugdist.config.settings import GRAPH_NAME, KNOWLEDGE, SYNTAX, Graph
from mugdist.data.parses import find_parser
from mugdist.disk import PathLike
from mugdist.disk.storage import checksum
from mugdist.errors import MugdistError, quoted, suggestion
from mugdist.files.archives import files_in, is_pipe, require_file, stored_in
from mugdist.files.corpus import Source, identify
from mugdist.files.splits import find_splits, passed_over
from mugdist.files.triples import EDGES, SPLITS, Split
from mugdist.progress import Progress

GraphPaths = PathLike | Iterable[PathLike]
GraphSources = GraphPaths | Mapping[Graph, GraphPaths] | None
_NAMED_AS_HELD_OUT = re.compile(r"(?<![a-z])(val|valid|validation|dev|test|testing)(?![a-z])")
_WORDNET = "wordnet"  # the name of WordNet's graph, if it is not the only knowledge graph
_log = logging.getLogger(__name__)


class GraphInput(NamedTuple):
    """One file of a knowledge graph, and how to read it."""

    path: Path
    split: Split
    dialect: Dialect
    description: str | None = None  # the SHA-256 of the file that describes it
    is_wordnet: bool = False

    @property
    def title_types(self) -> dict[str, str]:
        """Return the types that a description implies, like "gene" by `columns: {head: gene}`."""
        titles = self.dialect.titles if self.description else {}
        return {
            side: titles[side]
            for side in ("head", "tail")
            if side in titles and not any(EDGES.named_in([titles[side]]).values())  # like "source"
        }


GraphFiles = dict[Graph, list[GraphInput]]  # training files first


def descriptions_of(files: list[GraphInput]) -> list[str]:
    return sorted({file.description for file in files if file.description})


def name_graphs(given: GraphSources, are_one: bool = False) -> dict[Graph, list[Path]]:
    """Return each knowledge graph's paths under its name.

    The first path without a name is called `kg`, unless that is taken. Later ones are named after
    their files, unless all that have no name `are_one` graph.
    """
    pairs: list[tuple[str | None, Path]]
    if isinstance(given, Mapping):
        pairs = [(name, Path(place)) for name, places in given.items() for place in _each(places)]
    else:
        pairs = [split_name(os.fspath(place)) for place in _each(given or ())]
    if are_one:
        pairs = [(name or KNOWLEDGE, path) for name, path in pairs]
    graphs: dict[Graph, list[Path]] = {}
    stated = {name for name, _ in pairs}
    for own, path in pairs:
        is_first = KNOWLEDGE not in (*graphs, *stated)
        name = own if own is not None else KNOWLEDGE if is_first else _after_its_file(path)
        if not re.fullmatch(GRAPH_NAME, name) or name == SYNTAX:
            raise MugdistError(
                f"{path}: a knowledge graph cannot be called {quoted(name)}; write --kg NAME=PATH "
                f"with up to 32 small letters, digits and _, from a letter, and other than {SYNTAX}"
            )
        if own is None and name in (*graphs, *stated):
            raise MugdistError(
                f"{path}: would be called {name}, like another graph; write --kg NAME=PATH, with "
                "that name to join the two, or with another to tell them apart"
            )
        graphs.setdefault(name, []).append(path)
    return graphs


def _each(places: GraphPaths) -> Iterable[PathLike]:
    return [places] if isinstance(places, str | os.PathLike) else places


def split_name(text: str) -> tuple[str | None, Path]:
    """Return the name and the path of `[NAME=]PATH`."""
    name, equals, path = text.partition("=")
    is_named = equals and path and "/" not in name and not Path(text).exists()
    # The shell does not expand a tilde after the equals sign.
    return (name, Path(path).expanduser()) if is_named else (None, Path(text))


def _after_its_file(path: Path) -> str:
    return re.sub(r"[^a-z0-9]+", "_", path.resolve().name.partition(".")[0].lower()).strip("_")


def examine_inputs(
    kg: GraphSources, corpus: Sequence[Path], settings: PrepareSettings
) -> tuple[GraphFiles, list[Source], str | None]:
    """Check the inputs, and return the graphs' files, the corpus's files and the spaCy pipeline.

    The pipeline is None unless a corpus file is raw text.
    """
    kg = name_graphs(kg)
    graphs = find_inputs(kg, corpus, settings)
    settings.require_inputs(has_kg=bool(kg))
    for path in (*settings.withhold, *settings.withhold_words):
        require_file(Path(path))
    have_held_out = (files[-1].split != "train" for files in graphs.values())
    if settings.held_out_shares and graphs and all(have_held_out):
        first = next(iter(kg.values()))[0]
        raise MugdistError(f"{first}: has its own held-out files; give --split one file of triples")
    for graph, source in ((graph, path) for graph, paths in kg.items() for path in paths):
        for split, file in passed_over(source, {f.split: f.path for f in graphs[graph]}).items():
            _log.warning("%s: left out; if it is the %s set, give it as --%s", file, split, split)
    sources = [identify(path, settings) for path in corpus]
    texts = [source.path for source in sources if source.format == "text"]
    needs_parser = texts and settings.parser != NO_PARSER
    return graphs, sources, find_parser(settings.parser, texts) if needs_parser else None


def input_digest(
    graphs: GraphFiles, corpus: Sequence[Path], settings: PrepareSettings
) -> str | None:
    """Return a hash of all that decides a dataset, except where the files are. A pipe has none."""
    from mugdist.files.numbered import files_of_names  # it imports Arrow

    files = [file for each in graphs.values() for file in each]
    groups = [
        *(
            files_in(f.path) if f.path.is_dir() else [f.path, *files_of_names(f.path)]
            for f in files
        ),
        *([*map(Path, paths)] for paths in (corpus, settings.withhold, settings.withhold_words)),
    ]
    if any(is_pipe(path) for paths in groups for path in paths):
        return None
    checksum_once = functools.cache(checksum)  # an archive may hold several of them
    with Progress("hashing the input"):
        contents = [[(p.name, checksum_once(stored_in(p))) for p in paths] for paths in groups]
    roles = {graph: [(f.split, f.description) for f in each] for graph, each in graphs.items()}
    options = settings.model_dump(
        exclude={"valid", "test", "wordnet", "withhold", "withhold_words"}
    )
    return hashlib.sha256(json.dumps([contents, roles, options]).encode()).hexdigest()


def find_inputs(
    kg: GraphSources, corpus: Sequence[Path], settings: PrepareSettings | None = None
) -> GraphFiles:
    settings = settings or PrepareSettings()
    if not ((named := name_graphs(kg)) or corpus or settings.wordnet):
        raise MugdistError("nothing to prepare; give --kg, --corpus or both, or --wordnet")
    for path in corpus:
        require_file(path)
    for path, times in Counter(path.resolve() for path in corpus).items():
        if times > 1:
            raise MugdistError(f"{path}: given {times} times, so its text would count as often")
    graphs = {
        graph: [
            file for path in paths for file in files_of(path, settings.kg_dialect, len(paths) > 1)
        ]
        for graph, paths in named.items()
    }
    if graphs:
        _add_named_files(graphs, settings)
    for graph, files in graphs.items():
        files.sort(key=lambda file: SPLITS.index(file.split))
        if files[0].split != "train":
            raise MugdistError(f"{named[graph][0]}: names no file to train on")
        trained = {file.path.resolve() for file in files if file.split == "train"}
        for file in (f for f in files if f.split != "train" and f.path.resolve() in trained):
            cause = f"is the training file, and cannot be the {file.split} set too"
            raise MugdistError(f"{file.path}: {cause}; hold some out with --split")
    if not settings.wordnet:
        return graphs
    from mugdist.files.wordnet import find_database  # NLTK takes a second to import

    find_database(source := Path(settings.wordnet))
    if _WORDNET in graphs:
        raise MugdistError(
            f"{named[_WORDNET][0]}: --wordnet takes the name {_WORDNET}; use another"
        )
    wordnet = GraphInput(source, "train", UNSTATED, is_wordnet=True)
    return {_WORDNET if graphs else KNOWLEDGE: [wordnet], **graphs}


def files_of(source: Path, dialect: Dialect, is_one_of_several: bool = False) -> list[GraphInput]:
    """Return the files of a description, a folder or an archive, or else the file itself."""
    if not description.is_description(source):
        found = _found_in(source, is_one_of_several)
        return [GraphInput(path, split, dialect) for split, path in found.items()]
    files, described = [], description.read_description(source, dialect)
    for path, split, own in described:
        if split:
            require_file(path)
        found = {split: path} if split else _found_in(path, is_one_of_several or len(described) > 1)
        files += [GraphInput(each, role, own, checksum(source)) for role, each in found.items()]
    return files


def _found_in(source: Path, is_one_of_several: bool) -> dict[Split, Path]:
    found = find_splits(source)
    is_doubtful = is_one_of_several and _NAMED_AS_HELD_OUT.search(source.name.lower())
    if is_doubtful and found["train"] == source:
        raise MugdistError(
            f"{source}: would be trained on, but is named like a held-out file; give it as --valid "
            "or --test, or state its split in a description"
        )
    return found


def _add_named_files(graphs: GraphFiles, settings: PrepareSettings) -> None:
    """Put in the files of --valid and --test. One without a name belongs to the first graph."""
    for split, given in zip(SPLITS[1:], (settings.valid, settings.test), strict=True):
        named: GraphFiles = {}
        for name, path in map(split_name, given):
            if (graph := name or next(iter(graphs))) not in graphs:
                raise MugdistError(
                    f"--{split}: no graph {quoted(graph)}; {suggestion(graph, graphs)}"
                )
            if graph in named and not name and len(graphs) > 1:
                raise MugdistError(f"--{split}: given twice; say for which graphs, like NAME=FILE")
            require_file(path)
            named.setdefault(graph, []).append(GraphInput(path, split, settings.kg_dialect))
        for graph, files in named.items():
            # They take the place of a file that a folder has under that name.
            graphs[graph] = [f for f in graphs[graph] if f.split != split or f.description] + files
