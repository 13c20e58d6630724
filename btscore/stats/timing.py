"""The test for timing skill: beating the same long or short bias held with no foresight.

Each bar has two legs, previous close to open and open to close. In a leg, m is the instrument's
return over cash, e the signed exposure, and g the P&L before costs on the account. With a = e less
its mean over earlier bars, and c_t = a_t - sum over s <= t of a_s / (n - s + 1), a bar's term is

    u = c (m - mean m) + g - e m

and z = sum u / sqrt(sum u^2). That is exposure against its own past, times returns against their
own future, so exposure that merely reacts to prices or to volatility does not pass for foresight.
After a fill inside a leg, e is the least favourable exposure held in it. Timing that made less
than its own mean exposure would have is no skill, whatever z is.

Skill must then pass a stricter test too. In that, e is capped at twice its median, so that it does
not rest on a few doubled bets. And sum u^2 gains any positive 2 sum u_t u_(t-1), since prices that
lag, as an index's do, show one move on two bars.

With S = sqrt(sum u^2), P bars a year and k = sum (e - mean e)^2 / sum c e, the 95% upper bound on
the yearly edge is (sum u + 1.645 S) k P / n, and the edge found four times in five 2.487 S k P / n.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from btscore.arrays import Bools, Floats, Ints, previous, rows_where, sum_by
from btscore.bets.record import Asset, Instrument, Phase, Record
from btscore.data.rates import RATE_MARGIN

LEVEL = 0.05
FEW_BETS = 30
TOO_FEW = "too few to tell"
CONSTANT = "exposure was constant"
NO_POSITION = "no position was taken"
# Exposure whose deviation is under this share of its mean only drifts between rebalancings.
_STEADY = 0.02
_CAP = 2.0  # times the median exposure while in the market
_BOUND, _POWER = 1.645, 0.842  # the normal quantiles of 95% and 80%
_YEAR = np.timedelta64(365, "D")


@dataclass(frozen=True, eq=False)
class Timing:
    """The evidence for timing skill. Edges are yearly returns on the account, before costs."""

    terms: Floats  # u, on each bar of the record
    z: float | None = None
    p_value: float | None = None  # one-sided; at least 0.5 unless timing beat its mean exposure
    reason: str | None = None  # why there is no verdict
    detectable_edge: float | None = None  # the smallest that this run finds four times in five
    edge_at_most: float | None = None  # the 95% upper bound


@dataclass(frozen=True)
class Leg:
    move: Floats
    gain: Floats
    at_start: Floats  # exposure
    lowest: Floats  # these differ from that only where a fill inside the leg changed it
    highest: Floats


def timing_test(record: Record) -> Timing:
    """Test a record for timing skill. Under 30 bars in the market, the figures carry a `reason`."""
    timing = _timing(record, is_strict=False)
    if timing.p_value is None or timing.p_value >= LEVEL:
        return timing
    strict = _timing(record, is_strict=True)
    return replace(timing, p_value=max(timing.p_value, strict.p_value or 0.0))


def _timing(record: Record, *, is_strict: bool) -> Timing:
    terms, invested = np.zeros((2, len(record)))
    traded = [instrument for instrument in record.instruments if len(instrument.fills)]
    timed = [instrument for instrument in traded if instrument.asset != Asset.CASH]
    varied, gained, spread, overlap = False, 0.0, 0.0, 0.0
    for instrument in timed:
        # The first bar holds only the first decision.
        has_move = np.isfinite(previous(instrument.close, np.nan) + instrument.open)
        has_move &= record.value_before > 0
        if (count := np.count_nonzero(has_move)) < 2:
            continue
        legs, remaining = night_and_day(record, instrument), np.arange(count, 0, -1.0)
        varied, bars = varied or _varies(instrument, *legs, has_move), rows_where(has_move)
        for leg in _cap_exposure(legs, bars) if is_strict else legs:
            move, gain, exposure, lowest, highest = (x[bars] for x in vars(leg).values())
            invested[bars] += np.maximum(-lowest, highest) / len(legs)
            if leg.lowest is not leg.highest:  # take the least favourable exposure that was held
                exposure = np.where(move[::-1].cumsum()[::-1] > 0, highest, lowest)
            usual, moved = exposure.sum() / count, move.sum()
            unusual = exposure - previous(exposure.cumsum() / remaining[::-1], exposure[0])
            weight, centred = unusual - (unusual / remaining).cumsum(), exposure - usual
            terms[bars] += weight * (move - moved / count) + gain - exposure * move
            gained += float(gain.sum() - usual * moved)
            spread += float((centred * centred).sum())
            overlap += float((weight * exposure).sum())
    echo = max(2 * (terms[1:] * terms[:-1]).sum(), 0.0) if is_strict else 0.0
    total, scale = float(terms.sum()), math.sqrt((terms * terms).sum() + echo)
    if not traded or len(record) < 3:
        return Timing(terms, reason=TOO_FEW if traded else NO_POSITION)
    if not varied or not scale > 0:
        reason = "prices hardly moved" if varied else CONSTANT if timed else "it held only cash"
        return Timing(terms, reason=reason)

    z, years = total / scale, float((record.time[-1] - record.time[0]) / _YEAR)
    p_value = one_sided_p(z)
    if gained <= RATE_MARGIN * years * invested.mean():
        p_value = max(p_value, 0.5)
    if np.count_nonzero(invested != 0) < FEW_BETS:
        return Timing(terms, z, p_value, TOO_FEW)
    if overlap <= 0 or not record.bars_per_year:
        return Timing(terms, z, p_value)
    yearly = spread / overlap * record.bars_per_year / (len(record) - 1)
    edges = (_BOUND + _POWER) * scale * yearly, (total + _BOUND * scale) * yearly
    return Timing(terms, z, p_value, None, *edges)


def one_sided_p(z: float) -> float:
    return math.erfc(z / math.sqrt(2)) / 2


def _cap_exposure(legs: tuple[Leg, Leg], bars: Ints | slice) -> list[Leg]:
    """The legs with each exposure, and its gain, scaled down to the cap."""
    sizes = np.array([np.maximum(-leg.lowest, leg.highest) for leg in legs])
    held = sizes[:, bars][sizes[:, bars] > 0]
    cap = _CAP * np.median(held) if len(held) else 1.0
    return [
        Leg(leg.move, *(x * scale for x in (leg.gain, leg.at_start, leg.lowest, leg.highest)))
        for leg, scale in zip(legs, cap / np.maximum(sizes, cap), strict=True)
    ]


def _varies(instrument: Instrument, night: Leg, day: Leg, has_move: Bools) -> bool:
    """False for a position taken at once, then left alone or kept at one weight in each leg."""
    first, later = has_move.argmax(), has_move.copy()
    later[first] = False
    is_later, bars = instrument.fills["bar"] > first, rows_where(later)
    if not is_later.any():
        return False
    # A weight is chosen at the close, so take the overnight move back out of it.
    by_day = np.array([day.lowest[bars], day.highest[bars]])
    exposures = [by_day / np.maximum(1 + night.move[bars], 0.01)]
    if (is_later & (instrument.fills["phase"] != Phase.OPEN)).any():  # else nights follow days
        exposures.append(night.lowest[bars])
    return any(exposure.std() > _STEADY * abs(exposure.mean()) for exposure in exposures)


def night_and_day(record: Record, instrument: Instrument) -> tuple[Leg, Leg]:
    """The night and the day of each bar: the return over cash, the gain and the exposure."""
    fills, open_, close = instrument.fills, instrument.open, instrument.close
    sizes, overnight = instrument.traded, instrument.overnight
    at_open = overnight + instrument.per_bar(sizes * (fills["phase"] == Phase.OPEN))

    day = close - open_
    day_gain, extremes = at_open * day, []
    if (inside := fills["phase"] == Phase.INSIDE).any():
        bar, sizes = fills["bar"][inside], sizes[inside]
        running = np.cumsum(sizes)
        reached = at_open[bar] + running - (running - sizes)[np.searchsorted(bar, bar)]
        extremes = [at_open.copy(), at_open.copy()]
        np.minimum.at(extremes[0], bar, reached)
        np.maximum.at(extremes[1], bar, reached)
        day_gain += sum_by(bar, sizes * (close[bar] - fills["quote"][inside]), len(close))

    per_unit = record.on_account(instrument.point_value)

    def leg(start: Floats, change: Floats, gain: Floats, held: Floats, *extremes: Floats) -> Leg:
        price = np.abs(start)
        has_price, unit = price > 0, price * per_unit  # a leg that starts at zero has no return
        move = np.divide(change, price, out=np.zeros(len(price)), where=has_price)
        exposure = held * unit
        lowest, highest = [x * unit for x in extremes] or [exposure, exposure]
        return Leg(move, gain * per_unit * has_price, exposure, lowest, highest)

    last_close, own = previous(close, np.nan), rows_where(~np.isnan(open_))
    gap, carried = open_ - last_close, record.carry(instrument).cumsum()[own]
    gap[own] -= carried - previous(carried)
    night = leg(last_close, gap, overnight * gap, overnight)
    return night, leg(open_, day, day_gain, at_open, *extremes)
