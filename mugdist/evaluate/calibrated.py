"""`calibrate`, and scoring a calibration of either kind."""

import logging
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mugdist.config.dialect import UNSTATED, Dialect
from mugdist.data.dataset import Dataset
from mugdist.errors import MugdistError
from mugdist.evaluate.benchmarks import Part, Splits, is_paired
from mugdist.evaluate.items import Item, read_items
from mugdist.evaluate.judge import Judge, Predictor, by_split
from mugdist.evaluate.label_free import fit_label_free
from mugdist.evaluate.plane import as_known
from mugdist.evaluate.strict import StrictTest
from mugdist.evaluate.supervised import fit_supervised
from mugdist.evaluate.taxonomy import Taxonomy
from mugdist.model.calibration import Calibration, Floats
from mugdist.model.model import Model
from mugdist.model.saved import load_model, model_folder

_log = logging.getLogger(__name__)


def calibrate(
    path: Path, items: Path | None, dataset: Path, dialect: Dialect = UNSTATED
) -> Calibration:
    """Fit, and store the result in the model's folder in place of an earlier one."""
    model, manifest = load_model(path)
    if not model.compositions:
        raise MugdistError(f"{path}: has not learnt {model.hypernym[1]}, so it cannot entail")
    taxonomy = Taxonomy.of(data := Dataset(dataset))
    if manifest.kg_fingerprint != data.manifest.kg_fingerprint:
        raise MugdistError(
            f"{dataset}: its knowledge graph has other training triples than the model saw; "
            "give the model's own dataset"
        )
    if items:
        fitted = fit_supervised(model, read_items(items, dialect), taxonomy, str(items))
    else:
        fitted = fit_label_free(model, data, taxonomy)
    about = {"model_digest": manifest.digest, "fitted_on": (items or dataset.resolve()).name}
    if Calibration.path(model_folder(path)).exists():
        _log.info("this replaces the model's earlier calibration")
    (stored := fitted.model_copy(update=about)).write(model_folder(path))
    return stored


def evaluate_supervised(
    model: Model, plane: dict[Part, Splits], taxonomy: Taxonomy, strict: StrictTest | None
) -> dict[str, Any]:
    """Test split i under a fit to validation split i."""
    if not is_paired(plane):
        raise MugdistError("--supervised needs validation and test splits of the same numbers")
    fits = {
        number: fit_supervised(model, items, taxonomy, f"validation split {number}")
        for number, items in plane["validation"].items()
    }
    return evaluate_fits(model, fits, plane["test"], strict)


def evaluate_fits(
    model: Model, fits: Mapping[int, Calibration], splits: Splits, strict: StrictTest | None
) -> dict[str, Any]:
    """Each split under its own fit. A stored calibration plays no part."""

    def predictor(method: Callable[..., list[Any]], needs: Callable[[Item], Any]) -> Predictor:
        def score(number: int, items: Sequence[Item]) -> Floats:
            items = as_known(model, items)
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
    judge = Judge(splits)
    figures = {name: judge.figures(predict(splits)) for name, predict in predictors.items()}
    return {"plane": figures} | ({"strict": strict.figures(predictors)} if strict else {})
