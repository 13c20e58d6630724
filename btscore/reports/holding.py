"""A strategy's Sharpe ratio after costs, against that of holding what it traded."""

from typing import Any

import numpy as np

from btscore.bets.performance import sharpe_ratio
from btscore.reports.intervals import blocks_for, sharpe_estimate
from btscore.reports.report import Report
from btscore.reports.sharpe import probabilistic_sharpe, sharpe_moments
from btscore.reports.yardsticks import holding_returns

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
    moments = sharpe_moments(report.curve.returns[report.curve.first_return :])
    return {**estimate.summary(), "probabilistic": probabilistic_sharpe(*moments), "reason": None}


def check_holding(report: Report) -> dict[str, Any] | None:
    """The paired difference in Sharpe ratio, which scaling a position up or down cannot move.

    None unless both have a Sharpe ratio.
    """
    blocks, frequency = blocks_for(report, "bar"), report.bars_per_year
    own, returns = sharpe_estimate(report, blocks), holding_returns(report.record)
    if own is None or returns is None or not frequency or sharpe_ratio(returns, frequency) is None:
        return None
    held = blocks.sharpe(np.arange(1, len(report.record)), returns, frequency)
    difference = own - held
    p_better = difference.p_value()
    if held.value < 0 and p_better is not None:
        # Staying out at random would beat a falling market, so there cash must be beaten too.
        p_better = max(p_better, own.p_value() or 0.0)
    own_returns = report.curve.returns[1:]
    alike = own_returns.std() > 0 and np.corrcoef(own_returns, returns)[0, 1] > _SAME_CORRELATION
    return {
        "sharpe": held.summary(),
        "total_return": float(np.prod(1 + returns) - 1),
        "difference": difference.summary(),
        "same": bool(alike and abs(difference.value) < _SAME_SHARPE),
        "p_better": p_better,
        "p_worse": difference.p_value(-1),
    }
