"""The scores and the Sharpe ratio of one report, each with its 95% interval."""

import math
from typing import Any

import numpy as np

from btscore.arrays import Floats, Ints
from btscore.bets.scores import SCORES, score, score_terms
from btscore.bets.views import Bets
from btscore.reports import baselines
from btscore.reports.report import Report
from btscore.stats.bootstrap import Blocks, Estimate, block_length, critical_value

HIT_RATES = SCORES[:4]
Interval = dict[str, Any]  # value, low and high


def mean_holding_period(bets: Bets) -> float:
    """How many bars bets last on average, if they overlap."""
    overlap = (bets.opened[1:] < np.maximum.accumulate(bets.closed)[:-1]).any()
    return float(np.mean(bets.closed - bets.opened)) if overlap else 1.0


def blocks_for(report: Report, view: str) -> Blocks:
    bars = len(report.record)
    return Blocks(bars, block_length(bars, mean_holding_period(report.tables[view])))


def hit_rate(blocks: Blocks, bar: Ints, hits: Floats, weights: Floats) -> Interval | None:
    """A weighted share of hits. Its interval reaches at least as far as Wilson's.

    Resampling alone would be certain of a strategy that has not lost yet.
    """
    estimate = blocks.mean(bar, hits, weights)
    if estimate is None or not estimate.measured:
        return None if estimate is None else estimate.summary()
    interval: Interval = estimate.summary()
    shares, rate = weights / weights.sum(), min(estimate.value, 1.0)
    pull = float(critical_value(math.inf) ** 2 * (shares @ shares))
    centre = (rate + pull / 2) / (1 + pull)
    margin = math.sqrt(pull * rate * (1 - rate) + pull**2 / 4) / (1 + pull)
    interval["low"] = max(min(interval["low"], centre - margin), 0.0)
    interval["high"] = min(max(interval["high"], centre + margin), 1.0)
    return interval


def scores_with_intervals(report: Report, view: str) -> dict[str, Any]:
    """The view's counts and scores. A score is an interval, its yardsticks and any `reason`."""
    bets, blocks = report.tables[view], blocks_for(report, view)
    result: dict[str, Any] = dict(report.scores[view])
    long = score(baselines.always_long(report.record, view, bets))
    base = {}
    if result["count_with_probability"]:
        base = score(baselines.base_rate(report.record, view, bets))
    reasons = report.undefined[view]
    for key, (values, weights) in score_terms(bets).items():
        if key in HIT_RATES:
            interval = hit_rate(blocks, bets.opened, values, weights)
        else:
            interval = _loss(blocks.mean(bets.opened, values, weights), key)
        result[key] = {
            **(interval or {"low": None, "high": None}),
            "value": result[key],
            "count": int((weights > 0).sum()),
            "always_long": long[key] if key in HIT_RATES else None,
            "base_rate": base.get(key) if view == "forecast" or key not in HIT_RATES else None,
            "reason": reasons.get(key),
        }
    return result


def sharpe_estimate(report: Report, blocks: Blocks, bar: Ints | None = None) -> Estimate | None:
    """The report's Sharpe ratio. `bar` places its bars on the blocks' clock, if that is another."""
    if report.performance["sharpe"] is None or report.bars_per_year is None:
        return None
    counted = slice(report.curve.first_return, None)
    bar = np.arange(len(report.record)) if bar is None else bar
    return blocks.sharpe(bar[counted], report.curve.excess[counted], report.bars_per_year)


def _loss(estimate: Estimate | None, key: str) -> Interval | None:
    if estimate is None or not estimate.measured:
        return None
    interval: Interval = estimate.summary()
    floor, ceiling = (0.0, 1.0) if key == "brier" else (-math.inf, 0.0)
    return interval | {"low": max(interval["low"], floor), "high": min(interval["high"], ceiling)}
