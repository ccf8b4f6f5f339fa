"""Phrase similarity (ML10): Spearman's rho between the cosines of composed phrases and ratings."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mugdist.config.settings import COMPOSITIONS, SYNTAX, Composition
from mugdist.data.english import ADJECTIVE, COMPOUND, OBJECT
from mugdist.data.vocabulary import Relation
from mugdist.disk.storage import Json
from mugdist.errors import MugdistError, bad_line, quoted
from mugdist.evaluate.benchmark import Benchmark, Figures, ItemSet, Sets, digest_of
from mugdist.evaluate.file_names import PHRASES_FILE, PHRASES_KEY, recognise, validation_third
from mugdist.evaluate.measures import spearman
from mugdist.evaluate.model_view import ModelView
from mugdist.evaluate.objectives import Measures, Objective, mean_of_all, reader
from mugdist.evaluate.pairs import read_rating
from mugdist.evaluate.predictors import rounded_cosines
from mugdist.files.schema import Column, Row, Schema, is_number
from mugdist.files.text import Phrase, normalise_word

if TYPE_CHECKING:
    from mugdist.model.model import Model

PHRASE_COLUMNS = ("type", "s1lemma1", "s1lemma2", "s2lemma1", "s2lemma2", "rating")
# Each type of phrase, with the relations that may lead from its root to its dependent.
PHRASE_TYPES = {"AN": ADJECTIVE, "VO": OBJECT, "NN": COMPOUND}

_TYPE_NAMES = {"adjectivenouns": "AN", "verbobjects": "VO", "compoundnouns": "NN"}
_log = logging.getLogger(__name__)


class PhrasePair(NamedTuple):
    """One person's rating. The root is always the second word: `war fight`."""

    first: Phrase
    second: Phrase
    rating: float
    type: str

    @property
    def text(self) -> str:
        """Return the four words, whichever phrase comes first."""
        return " ".join(min(self.first, self.second) + max(self.first, self.second))


def is_phrase_type(text: str) -> bool:
    return text.lower() in _TYPE_NAMES


PHRASE_PAIRS = Schema(
    "ratings",
    (
        Column("type", fits=is_phrase_type),
        *(Column(name) for name in PHRASE_COLUMNS[1:-1]),
        Column("rating", fits=is_number),
    ),
    orders=(",".join(PHRASE_COLUMNS), ",".join(["-,type,-", *PHRASE_COLUMNS[1:]])),
    names_for_a_header=3,
)


class PhraseSimilarity(Benchmark):
    name = "phrases"
    title = "Phrase similarity"
    files = PHRASES_FILE
    objective = "spearman"
    schema = PHRASE_PAIRS
    keys = {
        "phrases": "Phrase similarity, Spearman",
        "phrases_validation": "Phrase similarity, validation part",
        "phrases_test": "Phrase similarity, test part",
    }
    shown = ("spearman", "coverage")
    is_side_by_side = True

    def read(self, path: Path, rows: Iterator[Row]) -> list[PhrasePair]:
        pairs = []
        for line, fields in rows:
            name, *words, text = map(normalise_word, fields)
            if name not in _TYPE_NAMES:
                choices = ", ".join(_TYPE_NAMES)
                raise bad_line(path, line, f"type must be one of {choices}, found {quoted(name)}")
            rating = read_rating(path, line, text)
            pairs.append(PhrasePair(tuple(words[:2]), tuple(words[2:]), rating, _TYPE_NAMES[name]))
        return pairs

    def words(self, item: PhrasePair) -> Iterable[str]:
        return item.first + item.second

    def score(
        self, model: ModelView, items: list[PhrasePair], validation: list[PhrasePair]
    ) -> Figures:
        parts = {"phrases_validation": validation}
        if not model.interim_objectives:
            chosen = set(validation)
            test = [pair for pair in items if pair not in chosen]
            parts = {"phrases": items, **parts, "phrases_test": test}
        for name in _by_type(items) if model.manifest and SYNTAX in model.model.graphs else ():
            if not _joining(name, model.model):
                labels = " or ".join(PHRASE_TYPES[name])
                _log.info("%s phrases are only added: the model has no relation %s", name, labels)
        return Figures({key: _correlate(model.model, pairs) for key, pairs in parts.items()})

    def claims(self, path: Path) -> bool:
        return False  # a lone file's columns tell

    def read_folder(self, folder: Path, files: list[Path]) -> Sets:
        return self.read_files(path for key, path in recognise(files).items() if key == PHRASES_KEY)

    def as_set(self, path: Path, items: list[PhrasePair]) -> ItemSet:
        """Take a third of each type's pairs for validation. A pair's ratings stay together."""
        by_type, validation = _by_type(items), []
        for pairs in by_type.values():
            third = set(validation_third({pair.text for pair in pairs}, str))
            validation += [pair for pair in pairs if pair.text in third]
        digest = digest_of({name: [pair[:3] for pair in pairs] for name, pairs in by_type.items()})
        return ItemSet(items, validation, [path], {PHRASES_FILE: digest})

    def objectives(self, within: str = "") -> list[Objective]:
        """Return the mean over the three types of phrase, composed by `add` or by `within`."""
        composition = within or "add"

        def read(results: Json, _: Composition, _split: str | None) -> float | None:
            types = results.get("phrases_validation", {}).values()
            values = [each[composition]["spearman"] for each in types if composition in each]
            return mean_of_all(values)

        objective = Objective(
            name=f"{self.name}.{within}" if within else self.name,
            benchmark=self.name,
            title=f"ML10 validation under {composition}",
            label="ML10",
            key=f"phrases_validation.*.{composition}.spearman",
            read=read,
            role=SYNTAX,
            needs_role=composition != "add",
        )
        return [objective] if composition in COMPOSITIONS else []

    def check_files(self, objective: Objective, sets: Sets) -> None:
        if not any(each.validation for each in sets.values()):
            raise MugdistError(f"the objective {objective.name} needs {PHRASES_FILE}")


def phrase_measures(composition: Composition) -> Measures:
    """Return a report's columns for one composition."""
    return {
        f"ML10 {name}": reader("phrases", name, composition, "spearman") for name in PHRASE_TYPES
    }


def _by_type(pairs: Sequence[PhrasePair]) -> dict[str, list[PhrasePair]]:
    by_type = {name: [pair for pair in pairs if pair.type == name] for name in PHRASE_TYPES}
    return {name: own for name, own in by_type.items() if own}


def _joining(name: str, model: "Model") -> Relation | None:
    wanted = ((SYNTAX, label) for label in PHRASE_TYPES[name])
    return next((relation for relation in wanted if relation in model.relation_ids), None)


def _correlate(model: "Model", pairs: Sequence[PhrasePair]) -> Json:
    """Score each type's pairs whose four words are known. Without its relation, only `add` is."""
    figures: Json = defaultdict(dict)
    for name, own in _by_type(pairs).items():
        relation, ratings = _joining(name, model), defaultdict(list)
        for first, second, rating, _ in own:
            ratings[min(first, second), max(first, second)].append(rating)
        known = {pair: each for pair, each in ratings.items() if model.knows(pair[0] + pair[1])}
        single = np.array([rating for each in known.values() for rating in each])
        means, counts = np.array([*map(fmean, known.values())]), [*map(len, known.values())]
        for composition in COMPOSITIONS if relation else COMPOSITIONS[:1]:
            sides = ([pair[side] for pair in known] for side in (0, 1))
            cosines = rounded_cosines(*(model.phrase_rows(s, composition, relation) for s in sides))
            figures[name][composition] = {
                "spearman": spearman(cosines.repeat(np.array(counts, int)), single),
                "coverage": len(known) / len(ratings),
                "pairs": len(ratings),
                "spearman_of_means": spearman(cosines, means),
                "relation": relation[1] if relation and composition != "add" else None,
            }
    return figures
