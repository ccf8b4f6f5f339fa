"""Parsing raw text with spaCy, a passage at a time, and keeping the parses."""

import gzip
import hashlib
import importlib.metadata
import itertools
import logging
import shlex
import signal
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple

from mugdist.cluster.team import Team
from mugdist.config.dialect import Dialect
from mugdist.config.preparing import DEFAULT_PARSER
from mugdist.disk.storage import Manifest, checksum, refresh, replace_file
from mugdist.errors import MugdistError, StoppedError, quoted
from mugdist.files.archives import DAMAGE
from mugdist.files.passages import read_passages

_UNUSED_COMPONENTS = ("ner", "entity_ruler", "entity_linker", "textcat", "textcat_multilabel")
_SPANS_PER_BATCH = 64
PARSE_FILES = "*/*/*.conllu.gz"
_PASSAGES_PER_ROUND = 4  # for each process; between rounds, all exchange their progress
_SECONDS_PER_LINE = 10.0
_log = logging.getLogger(__name__)


def is_installed(name: str) -> bool:
    return name.isidentifier() and any(importlib.metadata.distributions(name=name))


def find_parser(name: str | None, corpus: Iterable[Path]) -> str:
    """Return the package name or the folder of the spaCy pipeline to use.

    The default is the installed `en_core_web_sm`, or else the copy that `fetch` put beside the
    text.
    """
    python = shlex.quote(sys.executable)
    if not is_installed("spacy"):
        raise MugdistError(f"raw text needs spaCy; install it with: {python} -m pip install spacy")
    wanted = name or DEFAULT_PARSER
    places = [Path(wanted), *(path.with_name(wanted) for path in corpus if name is None)]
    if is_installed(wanted):
        return wanted
    if folder := next((place for place in places if place.is_dir()), None):
        return str(folder.resolve())
    if not wanted.isidentifier():
        raise MugdistError(f"{wanted}: no such folder; --parser takes a pipeline's name or folder")
    raise MugdistError(
        f"the spaCy pipeline {wanted} is not installed; give its folder as --parser, or install "
        f"it with: {python} -m spacy download {wanted}"
    )


class Parser:
    def __init__(self, name: str) -> None:
        """Load the pipeline `name`, as `find_parser` returns it."""
        import spacy

        try:
            self._pipeline = spacy.load(_inner_folder(name), exclude=_UNUSED_COMPONENTS)
        except (OSError, ValueError, ImportError, AttributeError) as error:
            cause = quoted(" ".join(str(error).split()), 200)
            raise MugdistError(f"{name}: spaCy cannot load this as a pipeline: {cause}") from None
        self._name = name
        if not self._pipeline("It works.").has_annotation("DEP"):
            raise MugdistError(f"{name}: this pipeline has no dependency parser; choose another")
        meta = self._pipeline.meta
        self.title = f"{meta['lang']}_{meta['name']} {meta['version']}"
        self.spacy_version: str = spacy.about.__version__

    def fingerprint(self) -> str:
        """Return a hash of the pipeline's file contents and of spaCy's major and minor version."""
        files = sorted(path for path in Path(self._pipeline.path).rglob("*") if path.is_file())
        parts = [*self.spacy_version.split(".")[:2], *map(checksum, files)]
        return hashlib.sha256(" ".join(parts).encode()).hexdigest()

    def parse(self, passage: str) -> str:
        """Parse one passage, and return it as CoNLL-U.

        A batch never spans two passages, since the other texts in a batch can change the rounding.
        """
        documents = self._pipeline.pipe(passage.split("\n"), batch_size=_SPANS_PER_BATCH)
        return "".join(line for each in documents for s in each.sents for line in _as_conllu(s))


def _inner_folder(name: str) -> str:
    """Return what to pass to `spacy.load`.

    If `name` is the folder of a Python package, the pipeline itself is one level down.
    """
    folder = Path(name)
    if not folder.is_absolute() or (folder / "config.cfg").exists():
        return name
    return next((str(path.parent) for path in sorted(folder.glob("*/config.cfg"))), name)


def _as_conllu(sentence: Any) -> Iterator[str]:
    for token in sentence:
        head = 0 if token.head.i == token.i else token.head.i - sentence.start + 1
        tag = token.pos_ or ("PUNCT" if token.is_punct else "_")  # a pipeline may have no tagger
        fields = (token.i - sentence.start + 1, token.text, token.lemma_ or "_", tag, "_", "_")
        yield "\t".join(map(str, (*fields, head, token.dep_ or "dep", "_", "_"))) + "\n"
    yield "\n"


class ParsesManifest(Manifest):
    KIND = "parses"
    FORMAT_VERSION = 1
    REMEDY = "delete it"

    pipeline: str
    spacy_version: str


class _Passage(NamedTuple):
    digest: str
    characters: int


class Parses(NamedTuple):
    files: dict[Path, list[Path]]  # each text's CoNLL-U files, in the order of its passages
    parser: str | None = None  # the pipeline's name and version


def default_parses(dataset: Path) -> Path:
    """Return the default folder for cached parses.

    It lies beside the dataset, so that a dataset with other settings is likely to find it too.
    """
    return dataset.parent / "parses"


def parse_texts(
    texts: Sequence[Path], dialect: Dialect, pipeline: str, folder: Path, team: Team
) -> Parses:
    """Parse the passages that `folder` does not hold yet, and return all texts' parse files.

    Every rank must call this together.
    """
    own: list[Parser] = []

    def survey() -> dict[Path, list[_Passage]]:
        shared = texts[team.rank :: team.size]
        return {text: [passage for passage, _ in _read(text, dialect)] for text in shared}

    surveyed = {text: each for part in team.each(survey) for text, each in part.items()}
    team.each(lambda: own.append(Parser(pipeline)))
    store = team.leader(lambda: _Store.open(folder, own[0]))
    distinct = list(dict.fromkeys(passage for text in texts for passage in surveyed[text]))
    subfolders = {store.path(passage).parent for passage in distinct}
    refresh(*subfolders)
    checked = team.each(lambda: set(filter(store.holds, distinct[team.rank :: team.size])))
    kept = set().union(*checked)
    missing = [passage for passage in distinct if passage not in kept]
    if team.rank == 0:
        _log.info(
            "raw text: %s passages to parse with %s, and %s already in %s",
            f"{len(missing):,}",
            own[0].title,
            f"{len(kept):,}",
            folder,
        )
    wanted = set(missing[team.rank :: team.size])
    work = _parse_each(wanted, {t: surveyed[t] for t in texts}, dialect, own[0], store)
    _in_rounds(work, missing, sum(passage.characters for passage in kept), team)
    # NFS may remember as missing the parses that other nodes have written since.
    refresh(*subfolders)
    return Parses({text: list(map(store.path, surveyed[text])) for text in texts}, own[0].title)


class _Store(NamedTuple):
    """The cached parses of one pipeline. Jobs may share it, since files are written atomically."""

    folder: Path

    @classmethod
    def open(cls, root: Path, parser: Parser) -> "_Store":
        folder = root / parser.fingerprint()[:16]
        folder.mkdir(parents=True, exist_ok=True)
        if ParsesManifest.path(folder).exists():
            ParsesManifest.read(folder)  # raises an error if the format is newer
        else:
            ParsesManifest(pipeline=parser.title, spacy_version=parser.spacy_version).write(folder)
        return cls(folder)

    def path(self, passage: _Passage) -> Path:
        return self.folder / passage.digest[:2] / f"{passage.digest}.conllu.gz"

    def holds(self, passage: _Passage) -> bool:
        try:
            return bool(gzip.decompress(self.path(passage).read_bytes()))
        except DAMAGE:
            return False

    def add(self, passage: _Passage, conllu: str) -> None:
        self.path(passage).parent.mkdir(exist_ok=True)
        replace_file(self.path(passage), gzip.compress(conllu.encode(), compresslevel=6, mtime=0))


def _read(text: Path, dialect: Dialect) -> Iterator[tuple[_Passage, str]]:
    for content in read_passages(text, dialect):
        yield _Passage(hashlib.sha256(content.encode()).hexdigest()[:32], len(content)), content


def _parse_each(
    wanted: set[_Passage],
    texts: dict[Path, list[_Passage]],
    dialect: Dialect,
    parser: Parser,
    store: _Store,
) -> Iterator[int]:
    """Parse and store each wanted passage, and then yield its number of characters.

    The texts are read again to find the passages, which costs little compared with parsing.
    """
    for text, passages in texts.items():
        if wanted.isdisjoint(passages):
            continue
        for passage, content in _read(text, dialect):
            if passage in wanted:
                store.add(passage, parser.parse(content))
                wanted.remove(passage)
                yield passage.characters
        if not wanted.isdisjoint(passages):
            raise MugdistError(f"{text}: changed while it was read; run the command again")


def _in_rounds(work: Iterator[int], missing: list[_Passage], kept: int, team: Team) -> None:
    """Run `work` in rounds, and log the progress.

    Every rank must call this together. After each round, all ranks learn the progress, and whether
    any has failed or was asked to stop.
    """

    def one_round() -> int:
        # Slurm warns of the time limit by SIGUSR1. The command blocks it, so it stays pending.
        if signal.SIGUSR1 in signal.sigpending():
            raise StoppedError("stopped, with the parses so far kept; the same command resumes")
        return sum(itertools.islice(work, _PASSAGES_PER_ROUND))

    total, done = sum(passage.characters for passage in missing), 0
    began, shown_at = time.monotonic(), -_SECONDS_PER_LINE
    while done < total:
        done += sum(team.each(one_round))
        seconds = time.monotonic() - began
        if team.rank == 0 and (seconds - shown_at >= _SECONDS_PER_LINE or done == total):
            shown_at, left = seconds, timedelta(seconds=round(seconds * (total - done) / done))
            share = 100 * (kept + done) // (kept + total)
            _log.info(
                "parsed %d%%  %s characters/s  %s left", share, f"{done / seconds:,.0f}", left
            )
