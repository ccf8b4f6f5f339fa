"""Predictors that know nothing of meaning. A PLANE figure counts only where it beats them."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from mugdist.data.vocabulary import Vocabulary
from mugdist.entailment.items import Item
from mugdist.evaluate.measures import central_range, mean_and_error
from mugdist.evaluate.splits import (
    LabelledSplits,
    OwnItems,
    Part,
    PlaneFigures,
    Predictor,
    Splits,
    by_split,
    is_paired,
    one_sided,
)

_MOST_CONTESTS, _FEWEST_CONTESTS = 1000, 40
_COINS_IN_ALL_CONTESTS = 10**8  # about a second's work


def describe_control(name: str, guessers: int) -> str:
    coins = f"best of {guessers:,} coin guessers" if guessers > 1 else "one coin guesser"
    return {
        "always_yes": 'always "yes"',
        "majority": "always the commoner answer",
        "frequency": "threshold on the adjective's frequency",
        "in_graph": '"yes" if all words are in the knowledge graph',
        "coins_per_split": f"{coins}, chosen per split",
        "coins_by_mean": f"{coins}, chosen by the validation mean",
    }[name]


def evaluate_controls(
    plane: dict[Part, Splits], vocabulary: Vocabulary | None, guessers: int
) -> dict[str, PlaneFigures]:
    """Score the controls on the test splits. They are fitted or chosen on validation splits."""
    if "test" not in plane:
        return {}
    test = LabelledSplits(plane["test"])
    predictors = control_predictors(plane, vocabulary)
    figures = {name: test.figures(predict(plane["test"])) for name, predict in predictors.items()}
    return figures | (_coin_contests(plane, guessers) if is_paired(plane) else {})


def control_predictors(
    plane: dict[Part, Splits], vocabulary: Vocabulary | None
) -> dict[str, Predictor]:
    """Return every control but the coin guessers."""
    predictors = {"always_yes": by_split(lambda _, items: np.zeros(len(items)))}
    if isinstance(plane.get("test"), OwnItems):  # unlike PLANE, these need not be balanced
        predictors["majority"] = by_split(lambda _, items: _by_majority(items))
    if vocabulary and is_paired(plane) and vocabulary.corpus_count.any():
        predictors["frequency"] = by_split(
            lambda number, items: _by_frequency(plane["validation"][number], items, vocabulary)
        )
    if vocabulary and vocabulary.knowledge_graphs:
        predictors["in_graph"] = by_split(lambda _, items: _by_membership(items, vocabulary))
    return predictors


def _by_majority(items: Sequence[Item]) -> NDArray[np.float64]:
    return np.full(len(items), fmean(item.entails for item in items) - 0.5)


def _by_frequency(
    fitting: Sequence[Item], items: Sequence[Item], vocabulary: Vocabulary
) -> NDArray[np.float64]:
    """Score by the distance from the frequency threshold that does best on `fitting`."""

    def log_counts(each: Sequence[Item]) -> NDArray[np.float64]:
        ids = np.array([vocabulary.ids.get(item.adjective, -1) for item in each])
        return np.log1p(np.where(ids < 0, 0, vocabulary.corpus_count[ids]).astype(np.float64))

    values, positions = np.unique(log_counts(fitting), return_inverse=True)
    votes = np.bincount(positions, [1 if item.entails else -1 for item in fitting])
    thresholds = np.concatenate([values[:1] - 1, (values[1:] + values[:-1]) / 2, values[-1:] + 1])
    # These are the right answers minus the wrong ones, if "yes" is said above each threshold.
    margins = votes.sum() - 2 * np.concatenate([[0], votes.cumsum()])
    best = np.abs(margins).argmax()
    scores: NDArray[np.float64] = log_counts(items) - thresholds[best]
    return scores if margins[best] >= 0 else -scores


def _by_membership(items: Sequence[Item], vocabulary: Vocabulary) -> NDArray[np.float64]:
    """Answer "no" wherever the knowledge graphs lack a word, as a `kge` model does."""
    in_graphs = vocabulary.words.where(vocabulary.words_of(vocabulary.knowledge_graphs))
    asked = {word for item in items for word in item.premise + item.conclusion}
    words = {word for word in asked if word in in_graphs.ids}
    return np.array([1.0 if words.issuperset(i.premise + i.conclusion) else -1.0 for i in items])


def _coin_contests(plane: dict[Part, Splits], guessers: int) -> dict[str, PlaneFigures]:
    """Return the figures of the best of `guessers` random guessers, chosen on validation.

    A guesser tosses one coin for each adjective. The result of one contest is luck too, so many are
    held.
    """
    adjectives = {i.adjective for splits in plane.values() for s in splits.values() for i in s}
    rows = {adjective: row for row, adjective in enumerate(sorted(adjectives))}
    (true, false), test = (_item_shares(plane[part], rows) for part in ("validation", "test"))
    gains = (true - false).astype(np.float32)  # [n_adjectives, n_splits], from saying "yes"
    contests = _COINS_IN_ALL_CONTESTS // (guessers * len(rows))
    generator, per_split, by_mean = np.random.default_rng(0), [], []
    for _ in range(min(max(contests, _FEWEST_CONTESTS), _MOST_CONTESTS)):
        coins = generator.integers(2, size=(guessers, len(rows)), dtype=np.bool_)
        gained = coins @ gains  # [guessers, n_splits]
        per_split.append(coins[gained.argmax(axis=0)])
        by_mean.append(coins[[gained.mean(axis=1).argmax()] * gained.shape[1]])
    return {
        name: _judge_guessers(np.array(chosen), test, list(plane["test"]), guessers)
        for name, chosen in (("coins_per_split", per_split), ("coins_by_mean", by_mean))
    }


def _item_shares(splits: Splits, rows: dict[str, int]) -> NDArray[np.float64]:
    """Return each adjective's share of true items, then false: [2, n_adjectives, n_splits]."""
    shares = np.zeros((2, len(rows), len(splits)))
    for column, items in enumerate(splits.values()):
        for item in items:
            shares[int(not item.entails), rows[item.adjective], column] += 1 / len(items)
    return shares


def _judge_guessers(
    says_yes: NDArray[np.bool_], shares: NDArray[np.float64], numbers: list[int], guessers: int
) -> PlaneFigures:
    """Return the test figures of the chosen guessers, with an interval over the contests.

    `says_yes` is [n_contests, n_splits, n_adjectives], and `shares` is from `_item_shares`.
    """
    hits, false_alarms = np.einsum("csa,las->lcs", says_yes, shares)
    true, false = shares.sum(axis=1)
    accuracies = hits + false - false_alarms  # [n_contests, n_splits]
    accuracy, error = mean_and_error(accuracies.mean(axis=0).tolist())
    areas = [
        (hits[:, split].mean() / true[split] + 1 - false_alarms[:, split].mean() / false[split]) / 2
        for split in np.flatnonzero(true * false)
    ]
    yes_share = float((hits + false_alarms).mean())
    return PlaneFigures(
        guessers=guessers,
        accuracy=accuracy,
        standard_error=error,
        interval=central_range(accuracies.mean(axis=1)),
        auc=fmean(areas) if areas else None,
        splits=dict(zip(map(str, numbers), accuracies.mean(axis=0).tolist(), strict=True)),
        coverage=1.0,
        yes_share=yes_share,
        one_sided=one_sided(yes_share),
    )
