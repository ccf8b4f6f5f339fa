"""Sets of judged pairs: graded entailment, hypernymy, similarity, and questions to `entails`."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from mugdist.config.settings import COMPOSITIONS, Composition
from mugdist.disk.storage import Json
from mugdist.entailment.items import ITEMS, LABELS, MOST_WORDS, code_of, items_in
from mugdist.errors import MugdistError, bad_line, quoted
from mugdist.evaluate import measures
from mugdist.evaluate.benchmark import SETS, Benchmark, Figures, ItemSet, Sets, digest_of
from mugdist.evaluate.file_names import (
    PHRASES_KEY,
    SIMILARITY_FILES,
    is_test,
    is_training,
    is_validation,
    known_key,
    published_files,
    recognise,
    stem_of,
    validation_third,
)
from mugdist.evaluate.measures import Flags, Floats
from mugdist.evaluate.model_view import BY_GRAPH, ModelView
from mugdist.evaluate.objectives import Measurement, Measures, Objective, figure_at, reader
from mugdist.evaluate.predictors import (
    ANSWERS,
    Pair,
    PairPredictor,
    PairScores,
    answering,
    by_cosine,
    by_entailment,
    by_frequency,
    has_phrases,
)
from mugdist.files.archives import files_in
from mugdist.files.pairs import without_tags
from mugdist.files.schema import Column, Row, Schema, as_number, is_number
from mugdist.files.text import normalise_word

_REVERSED = -1.0
_SURE = 0.95  # an answer with at least this probability counts as sure
_LABELS = {text: float(value) for text, value in LABELS.items()} | {"-1": _REVERSED}
_FOLDS = dict.fromkeys(("val", "valid", "validation", "dev", "train"), True) | {"test": False}
_FEWEST_PAIRS_OF_MEN = 9  # a third of them are for validation
# The paper's columns, each with its set and the part of it that is reported.
_IN_THE_PAPER = {
    "SimLex": ("simlex",),
    "MEN": ("men", "test"),
    "WS353-sim": ("ws353_sim",),
    "WS353-rel": ("ws353_rel",),
}

_WORDS = (Column("word1", "w1 worda term1 firstword"), Column("word2", "w2 wordb term2 secondword"))
_RATING = "simlex999 similarity score humanmean relatedness relatednessscore"
RATED_PAIRS = Schema(
    "pairs",
    (*_WORDS, Column("rating", _RATING, is_number, may_have_any_name=True)),
    orders=("word1,word2,rating", "rating,word1,word2", "word1,word2,-,rating,-"),  # last: SimVerb
    names_for_a_header=2,
    is_ragged=True,
)
GRADED_PAIRS = Schema(
    "pairs",
    (
        Column("hyponym", "word1 premise"),
        Column("hypernym", "word2 conclusion"),
        Column("rating", "score", is_number, published="avgscore"),
    ),
    orders=("hyponym,hypernym,rating",),
    names_for_a_header=2,
)
LABELLED_PAIRS = Schema(
    "pairs",
    (
        *_WORDS,
        Column("label", "entails entailment gold", lambda text: code_of(text) in _LABELS),
        Column("fold", "split part", is_optional=True),
    ),
    orders=("word1,word2,label", "word1,word2,label,fold"),
    names_for_a_header=2,
)

Predictors = dict[str, PairPredictor]


class PairSet(list[Pair]):
    """The pairs of one file. `in_validation` marks those that may steer a choice."""

    def __init__(self, path: Path, pairs: Iterable[Pair], folds: Sequence[bool] = ()) -> None:
        """`folds` is the file's own column for that, if it has one."""
        super().__init__(pairs)
        self.file, name = path.name, stem_of(path).lower()
        # No model trains on a benchmark here, so its training part is as good for choosing.
        is_for_choosing = is_validation(name) or is_training(name)
        if is_for_choosing and is_test(name):
            raise MugdistError(f"{path}: its name says both validation and test; rename it")
        self.in_validation: Flags = np.full(len(self), is_for_choosing)
        if folds:
            self.in_validation[:] = folds
        elif not (is_for_choosing or is_test(name)):
            third = validation_third(range(len(self)), lambda at: " ".join(self[at][:2]))
            self.in_validation[third] = True

    def validation_part(self) -> "PairSet":
        pairs = list(itertools.compress(self, self.in_validation))
        return PairSet(Path(self.file), pairs, folds=[True] * len(pairs))

    @property
    def ratings(self) -> Floats:
        return np.array([pair.rating for pair in self], np.float64)


class PairBenchmark(Benchmark):
    """By default, pairs are scored by entailment, and the scores correlated with their ratings."""

    published: str  # a pattern for the bare names of its published sets' files
    objective = "spearman"
    shown: Sequence[str] = ("items", "coverage", "spearman", "pearson")
    is_quick = True

    def read(self, path: Path, rows: Iterator[Row]) -> PairSet:
        """If every word has a part-of-speech tag, the tags are stripped."""
        table = list(rows)
        words = without_tags([normalise_word(text) for row in table for text in row.fields[:2]])
        ratings = [read_rating(path, line, fields[2]) for line, fields in table]
        return PairSet(path, map(Pair, words[::2], words[1::2], ratings))

    def words(self, item: Pair) -> Iterable[str]:
        return (word for text in item[:2] for word in (text, *text.split()))

    def predictors(self, model: ModelView, pairs: PairSet) -> tuple[Predictors, Predictors]:
        """Return the ways to use the model, the main one first, and then the controls."""
        cosine: Predictors = {"cosine": partial(by_cosine, model.model)}
        controls: Predictors = {}
        if model.dataset and model.dataset.vocabulary.corpus_count.any():
            controls["frequency"] = partial(by_frequency, model.model, model.dataset.vocabulary)
        if not model.model.compositions:
            return cosine, controls
        own: Predictors = {"entailment": partial(by_entailment, model.model)}
        return own | answering(model.answerer), cosine | controls

    def fitted(self, predict: PairPredictor, pairs: PairSet, validation: PairSet) -> PairScores:
        """Return the scores of `pairs`, with any threshold that `validation` gives."""
        return predict(pairs)

    def count(self, members: Flags, known: Flags) -> Json:
        return {"items": members.sum(), "coverage": known.sum() / members.sum()}

    def measure(self, ratings: Floats, scores: PairScores, is_fresh: Flags) -> Json:
        """Measure these known pairs. Only the fresh ones had no say in a threshold."""
        return {
            "spearman": measures.spearman(scores.forward, ratings),
            "pearson": measures.pearson(scores.forward, ratings),
        }

    def score(self, model: ModelView, items: PairSet, validation: PairSet) -> Figures:
        everything, ratings = np.ones(len(items), bool), items.ratings
        is_fresh = everything if items.in_validation.all() else ~items.in_validation

        def figures(of: PairScores, members: Flags = everything, fresh: Flags = is_fresh) -> Json:
            rows = members & ~np.isnan(of.forward)
            return self.count(members, rows) | self.measure(ratings[rows], of.of(rows), fresh[rows])

        def of_each(predictors: Predictors) -> Json:
            return {k: figures(self.fitted(f, items, validation)) for k, f in predictors.items()}

        predictors, controls = self.predictors(model, items)
        name = next(iter(predictors))
        scores = self.fitted(predictors.pop(name), items, validation)
        values: Json = {"file": items.file, "score": name} | figures(scores)
        coverage = values.pop("coverage")
        del values["items"]
        parts = {"validation": items.in_validation, "test": ~items.in_validation}
        values |= {k: figures(scores, rows, everything) for k, rows in parts.items() if rows.any()}
        if model.interim_objectives:
            return Figures(values, coverage)
        by_graph = self.parts_by_graph(model, items).items()
        words = (word for pair in items for text in pair[:2] for word in text.split())
        notes = [model.explain_coverage(coverage, words)]
        if self.role and name == "cosine":
            notes += ["the model has no hypernym relation, so it is scored by the symmetric cosine"]
        values |= {
            "by_graph": {key: figures(scores, rows) for key, rows in by_graph if rows.any()},
            "predictors": of_each(predictors),
            "note": "; ".join(filter(None, notes)) or None,
        }
        return Figures(values, coverage, of_each(controls))

    def parts_by_graph(self, model: ModelView, pairs: PairSet) -> dict[str, Flags]:
        def root(text: str) -> str:
            return text if text in model.model.ids else text.split()[-1]

        roots = [(root(pair.first), root(pair.second)) for pair in pairs]
        return model.parts_by_graph(roots, model.answerer.facts if model.answerer else None)

    def claims(self, path: Path) -> bool:
        return bool(published_files([path], self.published))

    def read_folder(self, folder: Path, files: list[Path]) -> Sets:
        """Read the published sets among `files`, and all in the subfolder with its name."""
        return self.read_files(
            published_files(files, self.published) + files_in(folder / self.name)
        )

    def as_set(self, path: Path, items: PairSet) -> ItemSet:
        digest = digest_of([items, items.in_validation.tolist()])
        return ItemSet(items, items.validation_part(), [path], {path.name: digest})

    def applies_to(self, model: ModelView) -> bool:
        return True  # any model has cosines

    def label(self, name: str, figures: Json) -> str:
        return (BY_GRAPH | ANSWERS).get(name, name.replace("_", " "))

    def objectives(self, within: str = "") -> list[Objective]:
        key = f"{SETS}.{within or '*'}.validation.{self.objective}"
        return [replace(each, key=key) for each in super().objectives(within)]


class GradedEntailment(PairBenchmark):
    name = "graded"
    title = "Graded entailment"
    files = "hyperlex-all.txt or graded/*"
    published = "hyperlex.*"
    schema = GRADED_PAIRS
    role = "kg"


class Hypernymy(PairBenchmark):
    """Detecting hypernymy and its direction, as in BLESS, WBLESS and BiBLESS."""

    name = "hypernymy"
    title = "Hypernymy"
    files = "wbless.tsv or hypernymy/*"
    published = "(w|bi)?bless(val|valid|validation|dev|test)?"
    schema = LABELLED_PAIRS
    role = "kg"
    objective = "average_precision"
    shown = ("items", "coverage", "average_precision", "accuracy", "majority", "direction")

    def read(self, path: Path, rows: Iterator[Row]) -> PairSet:
        table = list(rows)
        has_folds, pairs, folds = any(row.fields[3] for row in table), [], []
        for line, (first, second, label, fold) in table:
            if (code := code_of(label)) not in _LABELS:
                cause = f"the label must be one of {', '.join(_LABELS)}, found {quoted(label)}"
                raise bad_line(path, line, cause)
            if has_folds and fold.lower() not in _FOLDS:
                raise bad_line(path, line, f"the fold must be val or test, found {quoted(fold)}")
            pairs.append(Pair(normalise_word(first), normalise_word(second), _LABELS[code]))
            folds += [_FOLDS[fold.lower()]] if has_folds else []
        return PairSet(path, pairs, folds)

    def fitted(self, predict: PairPredictor, pairs: PairSet, validation: PairSet) -> PairScores:
        is_two_way = any(pair.rating < 0 for pair in (*pairs, *validation))
        scores = predict(pairs)._replace(is_two_way=is_two_way)
        if scores.threshold is not None or not validation:
            return scores
        fitting = predict(validation)._replace(is_two_way=is_two_way)
        rows = ~np.isnan(fitting.forward)
        threshold = measures.best_threshold(fitting.strength[rows], validation.ratings[rows] != 0)
        return scores._replace(threshold=threshold)

    def measure(self, ratings: Floats, scores: PairScores, is_fresh: Flags) -> Json:
        # A tie gives 0, which is no direction.
        directions = (scores.forward > scores.backward) * 1.0 - (scores.forward < scores.backward)
        is_related, accuracy = ratings != 0, None
        if scores.threshold is not None:
            says_yes = scores.strength >= scores.threshold
            answers = says_yes * np.where(scores.is_two_way & (directions < 0), _REVERSED, 1)
            accuracy = measures.share((answers == ratings)[is_fresh])
        credit = (1 + directions[is_related] * ratings[is_related]) / 2
        return {
            "average_precision": measures.average_precision(scores.forward, ratings > 0),
            "accuracy": accuracy,
            "majority": measures.majority(ratings[is_fresh]),
            "direction": float(credit.mean()) if len(credit) else None,
            "threshold": scores.threshold,
        }


class Questions(PairBenchmark):
    """`evaluate --answers` on a file of items: how often `entails` itself is right."""

    name = "questions"
    title = "Answers of `entails`"
    files = ""
    schema = ITEMS
    objective = "accuracy"
    shown = ("items", "refused", "accuracy", "majority", "brier", "sure", "sure_accuracy")

    def read(self, path: Path, rows: Iterator[Row]) -> PairSet:
        items = items_in(path, rows, MOST_WORDS)
        pairs = [Pair(" ".join(i.premise), " ".join(i.conclusion), float(i.entails)) for i in items]
        return PairSet(path, pairs, folds=[False] * len(pairs))  # nothing is fitted or chosen here

    def predictors(self, model: ModelView, pairs: PairSet) -> tuple[Predictors, Predictors]:
        return answering(model.answerer), {}

    def measure(self, ratings: Floats, scores: PairScores, is_fresh: Flags) -> Json:
        is_right = (scores.forward >= 0) == ratings
        chances = np.exp(-np.logaddexp(0, -scores.forward))
        is_sure = np.maximum(chances, 1 - chances) >= _SURE
        return {
            "accuracy": measures.share(is_right),
            "majority": measures.majority(ratings),
            "brier": float(np.mean((chances - ratings) ** 2)) if len(ratings) else None,
            "sure": int(is_sure.sum()),
            "sure_accuracy": measures.share(is_right[is_sure]),
        }

    def count(self, members: Flags, known: Flags) -> Json:
        return super().count(members, known) | {"refused": int((members & ~known).sum())}

    def claims(self, path: Path) -> bool:
        return False

    def read_folder(self, folder: Path, files: list[Path]) -> Sets:
        return {}

    def objectives(self, within: str = "") -> list[Objective]:
        return []  # a trial has no calibration


class Similarity(PairBenchmark):
    """How well cosines follow people's ratings of words or phrases."""

    name = "similarity"
    title = "Word similarity"
    files = f"{', '.join(SIMILARITY_FILES.values())} or similarity/*"
    published = "simverb.*|bird"
    schema = RATED_PAIRS

    def predictors(self, model: ModelView, pairs: PairSet) -> tuple[Predictors, Predictors]:
        cosine = partial(by_cosine, model.model)
        if not has_phrases(model.model, pairs):
            return {"cosine": cosine}, {}
        others = COMPOSITIONS[1:] if model.model.can_compose else ()
        parts = {"last_word": slice(-1, None), "first_word": slice(1)}
        return (
            {"cosine": cosine, **{name: partial(cosine, composition=name) for name in others}},
            {name: partial(cosine, part=part) for name, part in parts.items()},
        )

    def parts_by_graph(self, model: ModelView, pairs: PairSet) -> dict[str, Flags]:
        return {}

    def claims(self, path: Path) -> bool:
        return False  # a lone file's columns tell

    def read_folder(self, folder: Path, files: list[Path]) -> Sets:
        of_the_paper = (path for key, path in recognise(files).items() if key != PHRASES_KEY)
        return self.read_files(of_the_paper) | super().read_folder(folder, files)

    def as_set(self, path: Path, items: PairSet) -> ItemSet:
        """Fingerprint a published set under its usual name, so that a sweep resumes with any."""
        key = known_key(path) or re.sub(r"\W+", "_", stem_of(path))
        fingerprints = {SIMILARITY_FILES.get(key, key): digest_of(items)}
        return ItemSet(items, items.validation_part(), [path], fingerprints)

    def report_columns(self, trials: Sequence[Json]) -> Measures:
        """Return the columns of the sets that are not in the paper. See `paper_measures`."""
        own = (self.sets_in(results).items() for results in trials)
        others = [{n: s for n, s in each if not known_key(Path(s["file"]))} for each in own]
        return super().report_columns([{SETS: each} for each in others])

    def objectives(self, within: str = "") -> list[Objective]:
        return [*([] if within else [MEN]), *super().objectives(within)]

    def chosen_on(self, objective: Objective, sets: Sets) -> list[ItemSet]:
        if objective != MEN:
            return super().chosen_on(objective, sets)
        men = (each for each in sets.values() if known_key(each.paths[0]) == "men")
        return [each for each in men if len(each.items) >= _FEWEST_PAIRS_OF_MEN]

    def check_files(self, objective: Objective, sets: Sets) -> None:
        if objective == MEN and not self.chosen_on(objective, sets):
            raise MugdistError(
                f"the objective men needs {SIMILARITY_FILES['men']}, with {_FEWEST_PAIRS_OF_MEN} "
                "pairs or more"
            )
        super().check_files(objective, sets)


def has_labels(rows: Sequence[Row]) -> bool:
    """Tell whether most values under the header's label are labels."""
    [column, *_] = LABELLED_PAIRS.named_in(rows[0].fields)["label"]
    return 2 * sum(code_of(row.fields[column]) in _LABELS for row in rows[1:]) >= len(rows) - 1


def read_rating(path: Path, line: int, text: str) -> float:
    if (rating := as_number(text)) is None:
        raise bad_line(path, line, f"the rating must be a number, found {quoted(text)}")
    return rating


def paper_measures() -> Measures:
    def read(key: str, part: Sequence[str], results: Json) -> Measurement | None:
        return reader(*part, "spearman")(_published_set(results, key))

    return {title: partial(read, key, part) for title, (key, *part) in _IN_THE_PAPER.items()}


def _published_set(results: Json, key: str) -> Json:
    """Return the figures of one of the paper's sets, whatever its file was called."""
    sets = SIMILARITY.sets_in(results).values()
    return next((own for own in sets if known_key(Path(own["file"])) == key), {})


def _men_validation(results: Json, _: Composition, _split: str | None) -> float | None:
    rho: float | None = figure_at(_published_set(results, "men"), "validation", "spearman")
    return rho


SIMILARITY = Similarity()
MEN = Objective(
    name="men",
    benchmark=SIMILARITY.name,
    title="MEN validation",
    label="MEN",
    key=f"{SETS}.men*.validation.spearman",
    read=_men_validation,
    role="syntax",
    needs_role=False,
)
