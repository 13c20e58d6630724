"""Return, Sharpe ratio and drawdown, from a strategy's P&L on each bar."""

from dataclasses import dataclass

import numpy as np

from btscore.arrays import Floats, Times
from btscore.bets.record import Record

_DAY = np.timedelta64(1, "D")
_DAYS_PER_YEAR = 365.25


@dataclass(frozen=True, eq=False)
class Curve:
    """A strategy's result on each bar of its record. Cash paid in or out is no part of it."""

    pnl: Floats
    returns: Floats  # NaN once the account is wiped out
    growth: Floats  # of one unit of money
    exposure: Floats  # net notional at the close / account value
    first_return: int  # 1 when the first bar holds only the first decision, else 0

    @property
    def drawdown(self) -> Floats:
        """The share lost since the highest point so far."""
        return 1 - self.growth / np.maximum.accumulate(np.maximum(self.growth, 1.0))

    @property
    def wiped_out(self) -> bool:
        return bool((self.growth <= 0).any() or np.isnan(self.returns).any())


def curve_of(record: Record) -> Curve:
    pnl, notional = record.unassigned.copy(), np.zeros(len(record))
    for instrument in record.instruments:
        pnl += instrument.pnl
        notional += instrument.notional
    value, value_after = record.value_before, record.value_before + pnl
    # Dividing by the signed value keeps growth equal to the account's, even below zero.
    growth = np.divide(value_after, value, out=np.ones(len(pnl)), where=value != 0).cumprod()
    exposure = notional / np.where(value_after > 0, value_after, np.nan)
    filled_at_once = any(0 in item.fills["bar"][:1] for item in record.instruments)
    return Curve(pnl, record.on_account(pnl), growth, exposure, int(not filled_at_once))


def bars_per_year(time: Times) -> float | None:
    """The data's own bar frequency.

    It is counted where bars cover a year or are slower than daily. A shorter stretch would give
    a noisy count, so there a year has 252 trading days, or 365.25 if bars fall on Saturdays.
    """
    if len(time) < 2 or time[-1] == time[0]:
        return None
    span = float((time[-1] - time[0]) / _DAY)
    days = np.unique(time.astype("datetime64[D]"))
    if span >= _DAYS_PER_YEAR or span / len(days) > 3:
        return (len(time) - 1) / span * _DAYS_PER_YEAR
    if np.is_busday(days, weekmask="Sat").any():
        return len(time) / len(days) * _DAYS_PER_YEAR
    weeks = len(np.unique((days - np.datetime64("1970-01-04")).astype(np.int64) // 7))
    # A market that opens on Sunday evening still has five trading days in its week.
    return len(time) / min(len(days), 5 * weeks) * 252


def sharpe_ratio(returns: Floats, frequency: float | None) -> float | None:
    """Mean over sample standard deviation, annualised, with no risk-free rate."""
    if len(returns) < 2 or frequency is None:
        return None
    mean = float(returns.sum()) / len(returns)
    centred = returns - mean
    deviation = (float(np.einsum("i,i", centred, centred)) / (len(returns) - 1)) ** 0.5
    return mean / deviation * frequency**0.5 if deviation > 1e-12 * abs(mean) else None


def performance(time: Times, curve: Curve, frequency: float | None) -> dict[str, float | None]:
    if not len(time):
        return dict.fromkeys(("total_return", "cagr", "sharpe", "max_drawdown"))
    growth, years = float(curve.growth[-1]), float((time[-1] - time[0]) / _DAY) / _DAYS_PER_YEAR
    solvent = not curve.wiped_out
    compounds = solvent and years > 0 and np.log(growth) / years < 700  # else no float holds it
    return {
        "total_return": growth - 1,
        "cagr": growth ** (1 / years) - 1 if compounds else None,
        "sharpe": sharpe_ratio(curve.returns[curve.first_return :], frequency) if solvent else None,
        "max_drawdown": float(curve.drawdown.max()),
    }
