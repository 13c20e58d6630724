"""One scoring function for the bets of every view."""

import numpy as np

from btscore.arrays import Floats
from btscore.bets.record import Record
from btscore.bets.views import VIEWS, Bets, bar_bets, forecast_bets, trade_bets
from btscore.errors import unknown
from btscore.metrics import _weighted_mean, accuracy_terms, brier_terms, log_loss_terms, pwa_terms

SCORES = (
    "accuracy",
    "return_weighted_accuracy",
    "size_weighted_accuracy",
    "pwa",
    "neg_log_loss",
    "weighted_neg_log_loss",
    "brier",
)
Scores = dict[str, float | None]

_BUILDERS = {"trade": trade_bets, "bar": bar_bets, "forecast": forecast_bets}


def check_view(view: str) -> None:
    if view not in VIEWS:
        raise unknown("view", view, VIEWS)


def bets_of(record: Record, view: str) -> Bets:
    check_view(view)
    return _BUILDERS[view](record)


def score_terms(bets: Bets) -> dict[str, tuple[Floats, Floats]]:
    """Every score is a weighted mean over the bets: its values and its weights."""
    hit = bets.hit.astype(np.float64)
    sided = (~bets.sideless).astype(np.float64)
    stated = (~np.isnan(bets.probability)).astype(np.float64)
    probability = np.where(stated, bets.probability, 0.5)
    to_outcome = np.where(bets.hit, probability, 1 - probability)
    magnitude = _or_zero(np.abs(bets.account_return))
    return {
        "accuracy": accuracy_terms(hit, sided),
        "return_weighted_accuracy": accuracy_terms(hit, sided * magnitude),
        "size_weighted_accuracy": accuracy_terms(hit, _or_zero(bets.size)),
        "pwa": pwa_terms(hit, probability),
        "neg_log_loss": log_loss_terms(to_outcome, stated),
        "weighted_neg_log_loss": log_loss_terms(to_outcome, stated * magnitude),
        "brier": brier_terms(to_outcome, 1.0, stated),
    }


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
    if view == "forecast" and key == "size_weighted_accuracy":
        return "forecasts have no size"
    if not scores["count"] and not scores["count_with_probability"]:
        return f"no {view}s to score"
    if key not in SCORES[:3] and not scores["count_with_probability"]:
        return "bars have no probability" if view == "bar" else "no probability was stated"
    if key == "pwa":
        return "no stated probability was above 0.5"
    if not scores["count"]:
        return "no forecast called a side"
    return "every bet had a weight of zero"


def _or_zero(weights: Floats) -> Floats:
    return np.where(np.isnan(weights), 0.0, weights)
