"""Finding and checking the files that `prepare` is given, before any is read whole."""

import logging
import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from mugdist.config.preparing import PrepareSettings
from mugdist.config.settings import GRAPH_NAME, KNOWLEDGE, SYNTAX, Graph
from mugdist.data.parses import find_parser
from mugdist.disk import PathLike
from mugdist.errors import MugdistError, quoted, suggestion
from mugdist.files.archives import require_file
from mugdist.files.corpus import Source, identify
from mugdist.files.splits import find_splits, passed_over
from mugdist.files.triples import SPLITS, Split

GraphSources = PathLike | Iterable[PathLike] | Mapping[Graph, PathLike] | None
Splits = dict[Graph, dict[Split, Path]]  # each knowledge graph's files
_WORDNET = "wordnet"  # the name of WordNet's graph, if it is not the only knowledge graph
_log = logging.getLogger(__name__)


def name_graphs(given: GraphSources) -> dict[Graph, Path]:
    """Return each knowledge graph's path under its name.

    The first graph without a name is called `kg`, unless that is taken. Later ones are named after
    their files.
    """
    if isinstance(given, Mapping):
        pairs = [(name, Path(place)) for name, place in given.items()]
    else:
        places = [given] if isinstance(given, str | os.PathLike) else given or []
        pairs = [split_name(os.fspath(place)) for place in places]
    graphs: dict[Graph, Path] = {}
    for name, path in pairs:
        if name is None:
            is_first = KNOWLEDGE not in (*graphs, *(other for other, _ in pairs))
            name = KNOWLEDGE if is_first else _after_its_file(path)
        if not re.fullmatch(GRAPH_NAME, name) or name == SYNTAX:
            raise MugdistError(
                f"{path}: a knowledge graph cannot be called {quoted(name)}; write --kg NAME=PATH "
                f"with up to 32 small letters, digits and _, from a letter, and other than {SYNTAX}"
            )
        if name in graphs:
            raise MugdistError(
                f"{graphs[name]} and {path} are both called {name}; tell them apart with --kg "
                "NAME=PATH"
            )
        graphs[name] = path
    return graphs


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
) -> tuple[Splits, list[Source], str | None]:
    """Check the inputs, and return the graphs' files, the corpus's files and the spaCy pipeline.

    The pipeline is None unless a corpus file is raw text.
    """
    splits = find_inputs(kg, corpus, settings)
    settings.require_inputs(has_kg=len(splits) > bool(settings.wordnet))
    for path in (*settings.withhold, *settings.withhold_words):
        require_file(Path(path))
    if settings.held_out_shares and splits and all(len(files) > 1 for files in splits.values()):
        first = next(iter(name_graphs(kg).values()))
        raise MugdistError(f"{first}: has its own held-out files; give --split one file of triples")
    for graph, source in name_graphs(kg).items():
        for split, file in passed_over(source, splits[graph]).items():
            _log.warning("%s: left out; if it is the %s set, give it as --%s", file, split, split)
    sources = [identify(path, settings) for path in corpus]
    texts = [source.path for source in sources if source.format == "text"]
    return splits, sources, find_parser(settings.parser, texts) if texts else None


def find_inputs(
    kg: GraphSources, corpus: Sequence[Path], settings: PrepareSettings | None = None
) -> Splits:
    wordnet = settings and settings.wordnet
    if not ((graphs := name_graphs(kg)) or corpus or wordnet):
        raise MugdistError("nothing to prepare; give --kg, --corpus or both, or --wordnet")
    for path in corpus:
        require_file(path)
    for path, times in Counter(path.resolve() for path in corpus).items():
        if times > 1:
            raise MugdistError(f"{path}: given {times} times, so its text would count as often")
    splits = {graph: find_splits(path) for graph, path in graphs.items()}
    if settings and splits:
        _add_named_files(splits, settings)
    if not wordnet:
        return splits
    from mugdist.files.wordnet import find_database  # NLTK takes a second to import

    find_database(Path(wordnet))
    if _WORDNET in splits:
        raise MugdistError(f"{graphs[_WORDNET]}: --wordnet takes the name {_WORDNET}; use another")
    return {_WORDNET if splits else KNOWLEDGE: {"train": Path(wordnet)}, **splits}


def _add_named_files(splits: Splits, settings: PrepareSettings) -> None:
    """Put in the files of --valid and --test. One without a name belongs to the first graph."""
    for split, given in zip(SPLITS[1:], (settings.valid, settings.test), strict=True):
        named = set()
        for name, path in map(split_name, given):
            if (graph := name or next(iter(splits))) not in splits:
                raise MugdistError(
                    f"--{split}: no graph {quoted(graph)}; {suggestion(graph, splits)}"
                )
            if graph in named:
                raise MugdistError(
                    f"--{split}: given twice for {graph}; for another graph, write NAME=FILE"
                )
            require_file(path)
            if path.resolve() == splits[graph]["train"].resolve():
                raise MugdistError(
                    f"--{split}: {path} is the training file; hold some out with --split"
                )
            named.add(graph)
            splits[graph][split] = path
    for graph, files in splits.items():
        splits[graph] = {split: files[split] for split in SPLITS if split in files}
