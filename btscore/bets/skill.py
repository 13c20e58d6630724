"""The test for timing skill: beating the same long or short bias held with no foresight.

Each bar has two legs, previous close to open and open to close. In a leg, m is the instrument's
return, e the signed exposure, g the P&L before costs on the account, b the mean of e over earlier
bars and f the mean of m from this bar on. The statistic is the sum of g - e f - b (m - f), which
is (e - b)(m - f) when nothing filled inside the leg, over the root sum of squares of its per-bar
terms. Centring e on its past and m on its future keeps exposure that reacts to past prices, or to
volatility, from passing for foresight.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from btscore.arrays import Floats, Ints
from btscore.bets.record import Instrument, Phase, Record, previous

LEVEL = 0.05
FEW_BETS = 30
TOO_FEW = "too few to tell"
# Exposure whose deviation is under this share of its mean only drifts between rebalancings.
_STEADY = 0.02


@dataclass(frozen=True)
class _Leg:
    move: Floats
    gain: Floats
    lowest: Floats  # exposure; the two differ only where a fill inside the leg changed it
    highest: Floats


def timing_skill(record: Record) -> dict[str, Any]:
    """The one-sided `p_value`, whether skill was `found` at 5%, and `z`; or None and a `reason`.

    With under 30 bars in the market, the figures stand but nothing is found, and `reason` says so.
    """
    terms, spread = np.zeros((2, len(record)))
    traded = [instrument for instrument in record.instruments if len(instrument.fills)]
    in_market, varied = np.zeros(len(record), dtype=np.bool_), False
    for instrument in traded:
        # The first bar holds only the first decision.
        bars = np.flatnonzero(np.isfinite(previous(instrument.close, np.nan) + instrument.open))
        bars = bars[record.value_before[bars] > 0]
        if len(bars) < 2:
            continue
        legs = _legs(record, instrument)
        varied = varied or _varies(instrument, *legs, bars)
        for leg in legs:
            in_market[bars] |= (leg.lowest[bars] != 0) | (leg.highest[bars] != 0)
            move = leg.move[bars]
            ahead = np.cumsum(move[::-1])[::-1] / np.arange(len(bars), 0, -1)
            exposure = np.where(ahead > 0, leg.highest[bars], leg.lowest[bars])
            bias = previous(np.cumsum(exposure) / np.arange(1, len(bars) + 1), exposure[0])
            excess = leg.gain[bars] - bias * move
            terms[bars] += excess - (exposure - bias) * ahead
            spread[bars] += excess - (exposure - bias) * move.mean()
    scale = math.sqrt((spread * spread).sum())
    if not varied or not scale > 0:
        reason = "no position was taken" if not traded else "exposure was constant"
        if traded and len(record) < 3:
            reason = TOO_FEW
        elif varied:
            reason = "prices hardly moved"
        return {"p_value": None, "found": None, "z": None, "reason": reason}
    z = float(terms.sum()) / scale
    p_value = math.erfc(z / math.sqrt(2)) / 2
    if in_market.sum() < FEW_BETS:
        return {"p_value": p_value, "found": False, "z": z, "reason": TOO_FEW}
    return {"p_value": p_value, "found": p_value < LEVEL, "z": z, "reason": None}


def _varies(instrument: Instrument, night: _Leg, day: _Leg, bars: Ints) -> bool:
    """False for a position taken at once, then left alone or kept at one weight."""
    if (instrument.fills["bar"] <= bars[0]).all():
        return False
    # A weight is chosen at the close, so take the overnight move back out of it.
    later = bars[1:]
    exposure = np.array([day.lowest[later], day.highest[later]])
    exposure /= np.maximum(1 + night.move[later], 0.01)
    return bool(exposure.std() > _STEADY * abs(exposure.mean()))


def _legs(record: Record, instrument: Instrument) -> tuple[_Leg, _Leg]:
    fills, open_, close = instrument.fills, instrument.open, instrument.close
    sizes = instrument.traded
    by_phase = [instrument.per_bar(sizes * (fills["phase"] == phase)) for phase in Phase]
    overnight = previous(instrument.position) + by_phase[Phase.PREVIOUS_CLOSE]
    at_open = overnight + by_phase[Phase.OPEN]

    inside = fills["phase"] == Phase.INSIDE
    bar, sizes = fills["bar"][inside], sizes[inside]
    running = np.cumsum(sizes)
    reached = at_open[bar] + running - (running - sizes)[np.searchsorted(bar, bar)]
    lowest, highest, inside_gain = at_open.copy(), at_open.copy(), np.zeros(len(close))
    np.minimum.at(lowest, bar, reached)
    np.maximum.at(highest, bar, reached)
    np.add.at(inside_gain, bar, sizes * (close[bar] - fills["quote"][inside]))

    per_unit = record.on_account(np.full(len(close), instrument.multiplier))

    def leg(start: Floats, end: Floats, gain: Floats, low: Floats, high: Floats) -> _Leg:
        price = np.abs(start)  # a leg that starts at a price of zero has no return
        move = np.divide(end - start, price, out=np.zeros(len(price)), where=price > 0)
        unit = price * per_unit
        return _Leg(move, gain * per_unit * (price > 0), low * unit, high * unit)

    last_close = previous(close, np.nan)
    return (
        leg(last_close, open_, overnight * (open_ - last_close), overnight, overnight),
        leg(open_, close, at_open * (close - open_) + inside_gain, lowest, highest),
    )
