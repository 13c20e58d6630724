"""A strategy's Sharpe ratio after costs, against that of holding what it traded or a benchmark."""

from typing import Any

import numpy as np

from btscore.arrays import Floats
from btscore.bets.performance import sharpe_ratio
from btscore.data.rates import RATE_MARGIN
from btscore.reports.baselines import Holding, holding_of
from btscore.reports.intervals import blocks_for, sharpe_estimate
from btscore.reports.report import Report
from btscore.stats.bootstrap import Estimate
from btscore.stats.sharpe import probabilistic_sharpe, sharpe_moments

# Returns this close to holding's are holding, give or take a fee and some idle cash.
_SAME_CORRELATION, _SAME_SHARPE = 0.995, 0.03


def check_sharpe(report: Report) -> dict[str, Any]:
    """The Sharpe ratio with its interval, its `probabilistic` form, or the `reason` for none."""
    estimate = sharpe_estimate(report, blocks_for(report, "bar"))
    if estimate is None:
        reason = report.undefined["performance"]["sharpe"]
        if len(report.record) and not report.scores["bar"]["count"]:
            reason = "no position was taken"
        return dict.fromkeys(("value", "low", "high", "probabilistic")) | {"reason": reason}
    moments = sharpe_moments(report.curve.excess[report.curve.first_return :])
    return {**estimate.summary(), "probabilistic": probabilistic_sharpe(*moments), "reason": None}


def check_holding(report: Report) -> dict[str, Any] | None:
    """The paired difference in Sharpe ratio, which scaling a position up or down cannot move.

    None unless the strategy has a Sharpe ratio, and there is something to hold.
    """
    blocks, frequency = blocks_for(report, "bar"), report.bars_per_year
    own, holding = sharpe_estimate(report, blocks), holding_of(report.record, report.benchmark)
    if own is None or holding is None or not frequency:
        return None
    excess, held = report.curve.excess[1:], Estimate(0.0, 0 * own.deviations, own.dof)
    if sharpe_ratio(holding.excess, frequency) is not None:
        held = blocks.sharpe(np.arange(1, len(report.record)), holding.excess, frequency)
    elif holding.excess.any():
        return None
    difference = own - held
    p_better = difference.p_value()
    if held.value < 0 and p_better is not None:
        # Staying out at random would beat a falling market, so there cash must be beaten too.
        p_better = max(p_better, own.p_value() or 0.0)
    if p_better is not None and excess.mean() * frequency < RATE_MARGIN * report.curve.gross.mean():
        p_better = max(p_better, 0.5)
    varies = excess.std() > 0 and holding.excess.std() > 0
    alike = varies and np.corrcoef(excess, holding.excess)[0, 1] > _SAME_CORRELATION
    alpha, beta = _alpha_and_beta(excess, holding, frequency) if report.benchmark else (None, None)
    return {
        "against": holding.name,
        "sharpe": held.summary(),
        "total_return": float(np.prod(1 + holding.returns) - 1),
        "difference": difference.summary(),
        "same": bool(alike and abs(difference.value) < _SAME_SHARPE),
        "p_better": p_better,
        "p_worse": difference.p_value(-1),
        "alpha": alpha,
        "beta": beta,
    }


def _alpha_and_beta(excess: Floats, holding: Holding, frequency: float) -> tuple[float, float]:
    """The yearly intercept and the slope of excess returns on the benchmark's, between its bars."""
    own, market = (
        np.diff(np.cumsum(returns)[holding.priced], prepend=0.0)
        for returns in (excess, holding.excess)
    )
    beta = float(np.cov(own, market)[0, 1] / market.var(ddof=1)) if market.std() > 0 else 0.0
    return float((excess - beta * holding.excess).mean() * frequency), beta
