"""Fitting a calibration to labelled items, and scoring it split by split."""

from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mugdist.config.adjectives import ADJECTIVE_CLASSES
from mugdist.config.dialect import UNSTATED, Dialect
from mugdist.data.dataset import Dataset
from mugdist.errors import MugdistError
from mugdist.evaluate.benchmarks import Part, Splits, is_paired
from mugdist.evaluate.items import Item, read_items
from mugdist.evaluate.judge import Judge, Predictor, by_split
from mugdist.evaluate.softmax import fit_classifier
from mugdist.evaluate.strict import StrictTest, false_hypernyms
from mugdist.evaluate.taxonomy import Taxonomy
from mugdist.model.calibration import (
    Calibration,
    Classifier,
    Floats,
    adjective_features,
    pair_features,
)
from mugdist.model.model import Model
from mugdist.model.saved import load_model, model_folder

FEWEST_EXAMPLES = 2  # of each class, so that one can be held out

_SCALAR_FEATURES = 3  # the last of `adjective_features`
_WEIGHTS_OF_SCALARS = (0.0, 0.1, 0.3)  # their spread, beside a unit vector


def calibrate(path: Path, items: Path, dataset: Path, dialect: Dialect = UNSTATED) -> Calibration:
    """Fit, and store the result in the model's folder in place of an earlier one."""
    model, manifest = load_model(path)
    if not model.compositions:
        raise MugdistError(f"{path}: has not learnt {model.hypernym[1]}, so it cannot entail")
    fitted = fit(model, read_items(items, dialect), Taxonomy.of(Dataset(dataset)), str(items))
    stored = fitted.model_copy(update={"model_digest": manifest.digest, "fitted_on": items.name})
    stored.write(model_folder(path))
    return stored


def fit(model: Model, items: Sequence[Item], taxonomy: Taxonomy, origin: str) -> Calibration:
    """Every choice is made on `items` alone. `origin` names them in a message."""
    items = _as_known(model, items)
    classified = [i for i in items if len(i.premise) > 1 and i.adjective_class in ADJECTIVE_CLASSES]
    examples = sorted(
        {(i.adjective, i.adjective_class) for i in classified if i.adjective in model.ids}
    )
    counts = Counter(name for _, name in examples)
    if rare := [name for name in ADJECTIVE_CLASSES if counts[name] < FEWEST_EXAMPLES]:
        raise MugdistError(
            f"{origin}: the model knows {counts[rare[0]]} of its {rare[0]} adjectives, and "
            f"needs {FEWEST_EXAMPLES} of each class; the items must have a column `class`"
        )
    false = false_hypernyms(items, taxonomy)
    twins = [
        (true, (true[0], other)) for true, other in false.items() if model.knows((*true, other))
    ]
    if len(twins) < FEWEST_EXAMPLES:
        raise MugdistError(
            f"{origin}: too few items like 'red car, vehicle' whose nouns the model knows, to "
            "learn what is a kind of what"
        )
    shares = Counter(item.adjective_class for item in classified)
    priors = np.array([shares[name] for name in ADJECTIVE_CLASSES]) / len(classified)
    pairs = pair_features(model, [pair for true, wrong in twins for pair in (wrong, true)])
    return Calibration(
        adjectives=len(examples),
        pairs=len(twins),
        classes=_fit_classes(model, examples, priors),
        kinds=fit_classifier(pairs, np.arange(len(pairs)) % 2, np.full(2, 0.5), [_evenly(pairs)]),
    )


def evaluate_supervised(
    model: Model, plane: dict[Part, Splits], taxonomy: Taxonomy, strict: StrictTest | None
) -> dict[str, Any]:
    """Test split i under a fit to validation split i. A stored calibration plays no part."""
    if not is_paired(plane):
        raise MugdistError("--supervised needs validation and test splits of the same numbers")
    fits = {
        number: fit(model, items, taxonomy, f"validation split {number}")
        for number, items in plane["validation"].items()
    }

    def predictor(method: Callable[..., list[Any]], needs: Callable[[Item], Any]) -> Predictor:
        def score(number: int, items: Sequence[Item]) -> Floats:
            items = _as_known(model, items)
            places = [place for place, item in enumerate(items) if model.knows(needs(item))]
            sides = ([items[place][side] for place in places] for side in (0, 1))
            scores = np.full(len(items), np.nan)
            scores[places] = [verdict.score for verdict in method(fits[number], model, *sides)]
            return scores

        return by_split(score)

    predictors = {
        "adjective": predictor(Calibration.by_adjective, lambda item: item.premise[:-1]),
        "full": predictor(Calibration.judge, lambda item: item.premise + item.conclusion),
    }
    judge = Judge(plane["test"])
    figures = {name: judge.figures(predict(plane["test"])) for name, predict in predictors.items()}
    return {"plane": figures} | ({"strict": strict.figures(predictors)} if strict else {})


def _as_known(model: Model, items: Sequence[Item]) -> list[Item]:
    """As `entails` reads them: a name that holds a space is one word."""
    return [
        item._replace(
            premise=model.as_known(item.premise), conclusion=model.as_known(item.conclusion)
        )
        for item in items
    ]


def _fit_classes(model: Model, examples: list[tuple[str, str]], priors: Floats) -> Classifier:
    features = adjective_features(model, [adjective for adjective, _ in examples])
    labels = np.array([ADJECTIVE_CLASSES.index(name) for _, name in examples])
    unit, even = np.ones(features.shape[1] - _SCALAR_FEATURES), _evenly(features)
    scalings = [np.append(unit, w * even[-_SCALAR_FEATURES:]) for w in _WEIGHTS_OF_SCALARS]
    return fit_classifier(features, labels, priors, scalings)


def _evenly(features: Floats) -> Floats:
    """The scaling that gives each feature a spread of 1."""
    scaling: Floats = 1 / np.maximum(features.std(axis=0), 1e-12)
    return scaling
