"""The usual figures of a backtest, beside those in `Report.performance`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from btscore.arrays import Floats
from btscore.bets.doubts import Doubt
from btscore.bets.risk import exposures, largest_exposure, turnover
from btscore.data.clock import time_labels

if TYPE_CHECKING:
    from btscore.reports.report import Report


@dataclass(frozen=True)
class Statistics:
    """Further figures of a run, after costs. One that is undefined is None.

    Attributes:
        cagr: the yearly rate that compounds to the total return.
        volatility: the standard deviation of returns, per year.
        sortino: the mean return over cash, divided by its downside deviation, per year.
        profit_factor: the returns of winning trades over those of losing ones, added up.
        average_win: the mean return on the account of a winning trade.
        average_loss: the same of a losing trade, as a negative share.
        turnover: purchases and sales in a year, as a multiple of the account.
        mean_exposure: longs plus shorts as a share of the account, averaged over the closes.
        peak_exposure: the largest such share, at a close or at a fill.
        peak_exposure_date: when that was.
        doubts: the report's doubts, which these figures share.
    """

    cagr: float | None
    volatility: float | None
    sortino: float | None
    profit_factor: float | None
    average_win: float | None
    average_loss: float | None
    turnover: float | None
    mean_exposure: float | None
    peak_exposure: float | None
    peak_exposure_date: str | None
    doubts: tuple[Doubt, ...]


def statistics_of(report: Report) -> Statistics:
    record, curve, frequency = report.record, report._curve, report.bars_per_year
    counted = slice(curve.first_return, None)
    returns, excess = curve.returns[counted], curve.excess[counted]
    volatility = sortino = yearly_turnover = None
    if frequency and len(returns) > 1 and not curve.wiped_out:
        volatility = float(returns.std(ddof=1) * frequency**0.5)
        yearly_turnover = float(turnover(record)[counted].mean() * frequency)
        if (downside := np.sqrt(np.mean(np.minimum(excess, 0) ** 2))) > 1e-12:
            sortino = float(excess.mean() / downside * frequency**0.5)
    results = report._tables["trade"].account_return
    wins, losses = results[results > 0], results[results < 0]
    gross, largest = np.abs(exposures(record, curve)).sum(axis=0), largest_exposure(record, curve)
    return Statistics(
        cagr=report.performance["cagr"],
        volatility=volatility,
        sortino=sortino,
        profit_factor=float(wins.sum() / -losses.sum()) if len(losses) else None,
        average_win=_mean(wins),
        average_loss=_mean(losses),
        turnover=yearly_turnover,
        mean_exposure=_mean(gross[counted][~np.isnan(gross[counted])]),
        peak_exposure=float(largest.max()) if len(record) else None,
        peak_exposure_date=time_labels(record.time, [largest.argmax()])[0]
        if largest.any()
        else None,
        doubts=tuple(report.doubts),
    )


def _mean(values: Floats) -> float | None:
    return float(values.mean()) if len(values) else None
