"""Whether a strategy's stated probabilities came true, and said more than the base rate."""

from itertools import pairwise
from typing import Any

import numpy as np

from btscore.arrays import Bools, Floats
from btscore.bets.scores import score_terms
from btscore.bets.views import Bets
from btscore.reports import baselines
from btscore.reports.intervals import Interval, blocks_for, hit_rate
from btscore.reports.report import Report
from btscore.stats.bootstrap import Blocks
from btscore.stats.timing import FEW_BETS

_EDGES = (-1.0, 0.3, 0.4, 0.4999999, 0.55, 0.6, 0.7, 0.8, 0.9, 1.0)
_BOLD = (0.9, 0.8, 0.7, 0.6)


def probability_view(report: Report) -> str | None:
    """Forecasts, or trades if too few forecasts were stated and more trades; None for neither."""
    forecasts, trades = (
        report.scores[view]["count_with_probability"] or 0 for view in ("forecast", "trade")
    )
    if not forecasts and not trades:
        return None
    return "forecast" if forecasts >= min(trades, FEW_BETS) else "trade"


def check_probabilities(report: Report) -> dict[str, Any] | None:
    """The evidence on the report's probabilities, or None if it has none to score."""
    view = probability_view(report)
    if view is None:
        return None
    bets, blocks = report.tables[view], blocks_for(report, view)
    terms = score_terms(bets)
    own, stated = terms["neg_log_loss"]
    # A running rate pays for learning, so any good guess of the rate would beat it. Beating the
    # base rate therefore means beating the best constant too.
    running, constant = (
        blocks.mean(bets.opened, score_terms(rival)["neg_log_loss"][0] - own, stated)
        for rival in (
            baselines.base_rate(report.record, view, bets),
            baselines.hindsight_rate(report.record, view, bets),
        )
    )
    assert running is not None
    assert constant is not None
    better = running.p_value(-1), constant.p_value(-1)
    bold = next((x for x in _BOLD if (bets.probability > x).sum() >= FEW_BETS), None)
    confidence = np.abs(np.nan_to_num(bets.probability, nan=0.5) - 0.5)
    excess, p_over, p_under = _overconfidence(blocks, bets, confidence)
    if bold and p_over is not None:  # many timid calls must not hide a few reckless ones
        p_bold = _overconfidence(blocks, bets, confidence * (bets.probability > bold))[1]
        p_over = min(2 * p_over, 1.0 if p_bold is None else 2 * p_bold, 1.0)
    return {
        "view": view,
        "count": int(stated.sum()),
        "log_loss_minus_base_rate": running.summary(),
        "p_better": None if None in better else max(p or 0.0 for p in better),
        "p_worse": running.p_value(),
        "overconfidence": excess,
        "p_overconfident": p_over,
        "p_underconfident": p_under,
        "boldest": bold and {"above": bold, **_group(blocks, bets, bets.probability > bold)},
        "reliability": [
            _group(blocks, bets, chosen)
            for low, high in pairwise(_EDGES)
            if (chosen := (bets.probability > low) & (bets.probability <= high)).any()
        ],
    }


def _overconfidence(
    blocks: Blocks, bets: Bets, weights: Floats
) -> tuple[Interval | None, float | None, float | None]:
    """How much surer the bets were than right, with p-values for too sure and not sure enough."""
    stated = np.nan_to_num(bets.probability, nan=0.5)
    # Being too sure of a loss is overconfidence too.
    excess = blocks.mean(bets.opened, np.sign(stated - 0.5) * (stated - bets.hit), weights)
    if excess is None:
        return None, None, None
    # Honest probabilities would scatter this much, however steady the sample happens to be.
    scatter = float(np.sqrt(weights**2 @ (stated * (1 - stated))) / weights.sum())
    return excess.summary(), excess.p_value(1, scatter), excess.p_value(-1, scatter)


def _group(blocks: Blocks, bets: Bets, chosen: Bools) -> dict[str, Any]:
    hits = bets.hit[chosen].astype(np.float64)
    return {
        "count": len(hits),
        "stated": float(bets.probability[chosen].mean()),
        "hit_rate": hit_rate(blocks, bets.opened[chosen], hits, np.ones(len(hits))),
    }
