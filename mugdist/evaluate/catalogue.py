"""The one list of benchmarks, which plug-ins add to: their objectives, and finding their files."""

import itertools
import logging
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TypeVar

from mugdist.config.dialect import UNSTATED, Dialect
from mugdist.config.plugins import VARIABLE, Registry, plugin_of, require_plain_name
from mugdist.disk.storage import Json
from mugdist.entailment.items import ITEMS, is_label
from mugdist.errors import MugdistError, bad_line, quoted
from mugdist.evaluate.benchmark import SETS, Benchmark, Benchmarks
from mugdist.evaluate.calibrated import BeyondThePaper, PlaneOutOfDistribution
from mugdist.evaluate.completion import Completion, TripleClassification
from mugdist.evaluate.file_names import SIMILARITY_FILES, known_key, stem_of
from mugdist.evaluate.objectives import Objective, Objectives
from mugdist.evaluate.pairs import (
    GRADED_PAIRS,
    LABELLED_PAIRS,
    RATED_PAIRS,
    SIMILARITY,
    GradedEntailment,
    Hypernymy,
    Questions,
    has_labels,
)
from mugdist.evaluate.phrases import PHRASE_PAIRS, PhraseSimilarity, is_phrase_type
from mugdist.evaluate.plane import PLANE, PlaneControls
from mugdist.evaluate.reliability import Reliability
from mugdist.files.archives import files_in, is_pipe, require_file
from mugdist.files.columns import read_rows
from mugdist.files.schema import SAMPLE_ROWS, Expectation, Schema

_BUILT_IN = (
    PLANE,
    PlaneControls(),
    Completion(),
    Reliability(),
    TripleClassification(),
    SIMILARITY,
    PhraseSimilarity(),
    GradedEntailment(),
    Hypernymy(),
    PlaneOutOfDistribution(),
    Questions(),
    BeyondThePaper(),
)
_BUILT_IN_OBJECTIVES = [objective.name for each in _BUILT_IN for objective in each.objectives()]
# The short keys under which a trial of format version 1 had MEN and its parts.
_PARTS_OF_MEN = {"men_validation": "validation", "men": "test", "men_all": None}
_Class = TypeVar("_Class", bound=type[Benchmark])
_log = logging.getLogger(__name__)

BENCHMARKS: Registry[Benchmark] = Registry("benchmark")
for _each in _BUILT_IN:
    BENCHMARKS.add(_each.name, _each)


def benchmark(name: str) -> Callable[[_Class], _Class]:
    """Register a subclass of `Benchmark`. Its name is also that of its objective."""
    require_plain_name("benchmark", name)
    if name in (*_BUILT_IN_OBJECTIVES, *(each.name for each in _BUILT_IN)):
        raise ValueError(f"{name!r} is a built-in benchmark or objective; choose another name")

    def register(subclass: _Class) -> _Class:
        if unset := [key for key in ("title", "files", "objective") if not hasattr(subclass, key)]:
            raise ValueError(f"the benchmark {name} must set {' and '.join(unset)}")
        instance = subclass()
        instance.name = name
        BENCHMARKS.add(name, instance, plugin_of(subclass))
        return subclass

    return register


def find_objective(name: str) -> Objective:
    within = name.partition(".")[2]
    for each in BENCHMARKS.values():
        for objective in each.objectives(within):
            if objective.name == name:
                return objective
    *others, last = (repr(o.name) for each in BENCHMARKS.values() for o in each.objectives())
    raise ValueError(
        f"must be {', '.join(others)} or {last}; for a benchmark of your own, name its module in "
        f"{VARIABLE}"
    )


def find_objectives(names: Iterable[str]) -> Objectives:
    try:
        return Objectives(tuple(map(find_objective, names)))
    except ValueError as error:
        raise MugdistError(f"the objective {error}") from None


def in_usual_order(names: Iterable[str]) -> list[str]:
    """Sort the names of objectives, so that the order in which they were given does not matter."""
    places = {name: place for place, name in enumerate(_BUILT_IN_OBJECTIVES)}
    return sorted(names, key=lambda name: (places.get(name, len(places)), name))


def plugins_of(names: Iterable[str]) -> dict[str, str]:
    """Return the module of each of these benchmarks that is not built in."""
    return {name: module for name in names if (module := plugin_of(BENCHMARKS[name]))}


def require_plugins(plugins: dict[str, str], owner: object) -> None:
    """Raise if one of these benchmarks is not registered. Its module is never imported."""
    for name, module in plugins.items():
        if name not in BENCHMARKS:
            raise MugdistError(
                f"{owner}: needs the benchmark {quoted(name)} from the plug-in {quoted(module)}; "
                f"if you trust that module, name it in {VARIABLE}"
            )


def read_benchmarks(folder: Path, dialect: Dialect = UNSTATED, answers: bool = False) -> Benchmarks:
    """Read a folder, an archive, or one file of any name, which `dialect` describes.

    With `answers`, a file of items holds questions for `entails`, and not a split of PLANE.
    """
    files = files_in(folder)
    if not folder.is_dir() and len(files) <= 1:
        return _read_one(files[0] if files else folder, dialect, answers)
    if dialect != UNSTATED:
        raise MugdistError(
            f"{folder}: --columns, --separator, --skip-lines and --encoding describe one file; "
            "give that as --benchmarks"
        )
    found = ((name, each.read_folder(folder, files)) for name, each in BENCHMARKS.items())
    if not (read := {name: sets for name, sets in found if sets}):
        expected = ", ".join(each.files for each in BENCHMARKS.values() if each.files)
        raise MugdistError(
            f"{folder}: no benchmark here; expected {expected}. Give a set of your own as "
            f"--benchmarks {files[0] if files else 'FILE'}, or name the module of your own "
            f"benchmark in {VARIABLE}"
        )
    paths = (path for sets in read.values() for each in sets.values() for path in each.paths)
    used = {place for path in paths for place in (path, *path.parents)}
    if folder.is_dir() and (others := [path.name for path in files if path not in used]):
        _log.info("left out, unless given as --benchmarks FILE: %s", ", ".join(others))
    return read


def read_several(
    paths: Sequence[Path], dialect: Dialect = UNSTATED, answers: bool = False
) -> Benchmarks:
    joined: Benchmarks = {}
    for path in paths:
        for name, sets in read_benchmarks(path, dialect, answers).items():
            earlier = joined.setdefault(name, {})
            if earlier.keys() & sets.keys() or (earlier and name == PhraseSimilarity.name):
                raise MugdistError(
                    f"{path}: another of --benchmarks has the same set, or entailment items too; "
                    "evaluate them one at a time"
                )
            earlier |= sets
    return joined


def upgrade_figures(scores: Json) -> Json:
    """Upgrade the scores in a trial of format version 1.

    They had the similarity sets in a short form, at first in no other, and the first of several
    knowledge graphs twice.
    """
    scores = dict(scores)
    short = scores.pop("similarity", {})
    for key, old in () if SIMILARITY.sets_in(scores) else short.items():
        key, part = ("men", _PARTS_OF_MEN[key]) if key in _PARTS_OF_MEN else (key, None)
        file = SIMILARITY_FILES.get(key, key)
        about = {"kind": SIMILARITY.name, "file": file}
        own = scores.setdefault(SETS, {}).setdefault(stem_of(Path(file)).lower(), about)
        figures = {"items": old["pairs"], "coverage": old["coverage"], "spearman": old["spearman"]}
        own |= {part: figures} if part else figures
    if graphs := scores.get("completion", {}).get("graphs"):
        scores["completion"] = {"graphs": graphs}
    return scores


def _read_one(path: Path, dialect: Dialect, answers: bool) -> Benchmarks:
    """Read a file as the benchmark that claims its name, or else as its columns suggest."""
    require_file(path)
    if not (names := [name for name, each in BENCHMARKS.items() if each.claims(path)]):
        schema = _schema_of(path, dialect)
        first = next(name for name, each in BENCHMARKS.items() if each.schema is schema)
        names = [Questions.name if answers and schema is ITEMS else first]
    return {name: BENCHMARKS[name].read_files([path], dialect) for name in names}


def _schema_of(path: Path, dialect: Dialect) -> Schema:
    def named_by(fields: list[str]) -> Schema | None:
        """Return the schema that a header names. The entailment sets need all their names."""
        graded, labelled = (schema.named_in(fields) for schema in (GRADED_PAIRS, LABELLED_PAIRS))
        is_similarity = RATED_PAIRS.is_header(fields) and RATED_PAIRS.named_in(fields)["rating"]
        if all(graded.values()) and not (is_similarity or labelled["label"]):
            return GRADED_PAIRS
        if all(labelled[name] for name in LABELLED_PAIRS.required) and not is_similarity:
            return LABELLED_PAIRS
        return next((s for s in (PHRASE_PAIRS, ITEMS, RATED_PAIRS) if s.is_header(fields)), None)

    if dialect.columns:
        return named_by(dialect.column_names) or RATED_PAIRS
    if is_pipe(path):
        raise MugdistError(f"{path}: a pipe can be read only once, so give its --columns")
    expected = Expectation(3, lambda fields: bool(named_by([*fields])), is_ragged=True)
    table = read_rows(path, expected, dialect)
    rows = list(itertools.islice(table, SAMPLE_ROWS))
    named = named_by(rows[0].fields)
    if named is LABELLED_PAIRS and not has_labels(rows):
        named = RATED_PAIRS  # a column of ratings may have any name
    if named and (named is not RATED_PAIRS or RATED_PAIRS.named_in(rows[0].fields)["rating"]):
        return named
    body = [row.fields for row in rows[1:] or rows]
    if any(map(is_phrase_type, body[0])):
        return PHRASE_PAIRS
    columns = list(zip(*body, strict=True))
    labels = [column for column in columns[2:] if 2 * sum(map(is_label, column)) > len(column)]
    if not labels or known_key(path):
        return RATED_PAIRS
    has_phrases = any(" " in field for fields in body for field in fields)
    if not named and (has_phrases or labels[0][0].isalpha()):
        return ITEMS
    raise bad_line(
        path,
        rows[0].line,
        "cannot tell whether 0 and 1 are labels or ratings; give --columns "
        f"{ITEMS.orders[0]} or --columns {RATED_PAIRS.orders[0]}",
    )
