"""The table of scores. Every score is a weighted mean over the bets of a view."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from btscore.arrays import Floats
from btscore.bets.bet_tables import VIEWS, Bets
from btscore.metrics import _weighted_mean, accuracy_terms, brier_terms, log_loss_terms, pwa_terms

Scores = dict[str, float | None]


class _Ingredients:
    """What scores are made of, for each bet. A weight is 0 where a bet lacks what it needs."""

    def __init__(self, bets: Bets) -> None:
        self.hit, self.sided = bets.hit.astype(np.float64), (~bets.sideless).astype(np.float64)
        self.stated = (~np.isnan(bets.probability)).astype(np.float64)
        self.probability = np.where(self.stated, bets.probability, 0.5)
        self.p_outcome = np.where(bets.hit, self.probability, 1 - self.probability)
        self.move, self.size = _or_zero(np.abs(bets.account_return)), _or_zero(bets.size)


@dataclass(frozen=True)
class Score:
    name: str  # inside a sentence
    terms: Callable[[_Ingredients], tuple[Floats, Floats]]  # its values and weights
    views: tuple[str, ...] = VIEWS  # in which it can be defined
    is_hit_rate: bool = True
    range: tuple[float, float] = (0.0, 1.0)
    lower_is_better: bool = False

    @property
    def needs_probability(self) -> bool:
        return "bar" not in self.views


_STATED, _LOG = ("trade", "forecast"), (-math.inf, 0.0)
SCORES = {
    "accuracy": Score("accuracy", lambda x: accuracy_terms(x.hit, x.sided)),
    "return_weighted_accuracy": Score(
        "return-weighted accuracy", lambda x: accuracy_terms(x.hit, x.sided * x.move)
    ),
    "size_weighted_accuracy": Score(
        "size-weighted accuracy", lambda x: accuracy_terms(x.hit, x.size), ("trade", "bar")
    ),
    "pwa": Score("PWA", lambda x: pwa_terms(x.hit, x.probability), _STATED),
    "neg_log_loss": Score(
        "negative log loss", lambda x: log_loss_terms(x.p_outcome, x.stated), _STATED, False, _LOG
    ),
    "weighted_neg_log_loss": Score(
        "weighted negative log loss",
        lambda x: log_loss_terms(x.p_outcome, x.stated * x.move),
        _STATED,
        False,
        _LOG,
    ),
    "brier": Score(
        "Brier score",
        lambda x: brier_terms(x.p_outcome, 1.0, x.stated),
        _STATED,
        False,
        lower_is_better=True,
    ),
}


def score_terms(bets: Bets) -> dict[str, tuple[Floats, Floats]]:
    """Each score's values and weights."""
    ingredients = _Ingredients(bets)
    return {key: item.terms(ingredients) for key, item in SCORES.items()}


def score(bets: Bets) -> Scores:
    """All scores, None where undefined, and counts of the bets that some of them leave out."""
    return {
        "count": int((~bets.sideless).sum()),
        **{key: _weighted_mean(*terms) for key, terms in score_terms(bets).items()},
        "count_with_probability": int((~np.isnan(bets.probability)).sum()),
        "count_at_or_below_half": int((bets.probability <= 0.5).sum()),
        "count_without_return": int(np.isnan(bets.account_return).sum()),
        "count_open": int(bets.is_open.sum()),
        "count_zero_move": 0,
        "count_past_end": 0,
        **bets.unscored,
    }


def why_undefined(view: str, key: str, scores: Scores) -> str:
    """The reason that `scores[key]` is None."""
    if view == "forecast" and view not in SCORES[key].views:
        return "forecasts have no size"
    if not scores["count"] and not scores["count_with_probability"]:
        return f"no {view}s to score"
    if SCORES[key].needs_probability and not scores["count_with_probability"]:
        return "bars have no probability" if view == "bar" else "no probability was stated"
    if key == "pwa":
        return "no stated probability was above 0.5"
    if not scores["count"]:
        return "no forecast called a side"
    return "every bet had a weight of zero"


def _or_zero(weights: Floats) -> Floats:
    return np.where(np.isnan(weights), 0.0, weights)
