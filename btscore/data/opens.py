"""Which bars have an open that nobody could trade at. No cut bar rests on a later price."""

import numpy as np

from btscore.arrays import Bools, Floats, Ints, Times, latest, previous, remembered, trailing_sum
from btscore.errors import unknown

OPENS = ("real", "stale")
SAME_PRICE = 3e-7  # relative; prices that went through single precision differ by this much
_NEAR = 5e-4  # among copied opens, one this near the last close is a copy with a rounding fault
_WINDOW, _SHARE, _FEWEST = 30, 0.8, 4
_RUN = 10  # so many copies in a row start a stretch before the share has caught up
_CHANCE = 1e-5  # a run of repeats less likely than this is no coincidence
_YEAR, _WEEKENDS = 250, 8
_AGREES = 4.0  # standard errors, by which days that follow their gaps outnumber the rest
_HOUR, _DAY = np.timedelta64(1, "h"), np.timedelta64(1, "D")


def check_opens(opens: str | None) -> None:
    if opens is not None and opens not in OPENS:
        raise unknown("opens", opens, OPENS)


def stale_opens(
    time: Times, open: Floats, close: Floats, opens: str | None = None, *, strict: bool = True
) -> Bools:
    """Flags the bars whose open copies, or lags at, the last close although trading had paused.

    `opens` is the user's choice, if any. The first few copies in the data cannot be told from
    coincidences: they are flagged if `strict`, or else only once more copies have followed.
    """
    if opens is not None:
        return np.full(len(close), opens == "stale")
    before = previous(close, np.nan)
    paused = np.flatnonzero(_follows_a_pause(time, before, close))
    stale = np.zeros(len(close), dtype=np.bool_)
    time, before, open, close = time[paused], before[paused], open[paused], close[paused]

    copied = copied_opens(before, open, close, strict=strict)
    copied[_unlikely_repeats(before, open, close)] = True
    # A bar that ends where it began shows nothing, and is judged like the last that moved.
    moved = _differs(close, before, SAME_PRICE)
    copied |= (
        (latest(copied.astype(np.float64), moved) == 1) & ~moved & ~_differs(open, before, _NEAR)
    )
    copied &= ~_pauses_at_weekends_only(time, before, open)
    stale[paused] = copied | _lagging(before, open, close)
    return stale


def copied_opens(before: Floats, open: Floats, close: Floats, *, strict: bool) -> Bools:
    """Flags opens at the close `before`, in 80% of the last 30 bars that moved, or all of ten."""
    moved, repeats = _repeats(before, open, close)
    seen = np.minimum(np.arange(1, len(moved) + 1), _WINDOW)
    stretch = trailing_sum(repeats, _WINDOW) >= np.maximum(_SHARE * seen, _FEWEST)
    stretch |= trailing_sum(repeats, _RUN) == _RUN
    stretch &= ~_differs(open, before, _NEAR)[moved]
    if strict or (moved[stretch & (open != close)[moved]] < _RUN).any():
        stretch |= np.logical_and.accumulate(repeats)
    copied = np.zeros(len(close), dtype=np.bool_)
    copied[moved[stretch]] = True
    return copied


def _follows_a_pause(time: Times, before: Floats, close: Floats) -> Bools:
    """False within an intraday session, and in a market that trades seven days a week."""
    gaps = np.diff(time, prepend=time[:1])
    step = np.median(gaps[1:40]) if len(time) > 1 else _DAY
    if step < 20 * _HOUR:
        return gaps > step + _HOUR / 2
    at_weekend = ~np.is_busday(time.astype("datetime64[D]"))
    traded = trailing_sum(at_weekend & _differs(close, before, SAME_PRICE), 28)
    seen = np.minimum(np.arange(1, len(time) + 1), 28)
    # Six-day markets and five-day ones that work on Sundays stay under a fifth.
    always_open = (traded >= 0.2 * seen) & (traded >= 2)
    always_open[:28] = always_open[:28][-1:]  # the calendar is known from the first four weeks
    return ~always_open | (step > 1.5 * _DAY)


def _pauses_at_weekends_only(time: Times, before: Floats, open: Floats) -> Bools:
    """Currencies open at the last close all week, and with a gap after the weekend."""
    gapped = _differs(open, before, SAME_PRICE)
    week_starts = np.diff(time, prepend=time[:1]) > 1.5 * _DAY
    telling = gapped & (trailing_sum(gapped, 4) == 1)  # a gap, after three bars with none
    weeks = trailing_sum(telling[week_starts], _WEEKENDS)
    seen = np.minimum(np.arange(1, len(weeks) + 1), _WEEKENDS)
    verdicts = np.zeros(len(time))
    verdicts[week_starts] = (weeks >= 0.6 * seen) & (weeks >= 2)
    return latest(verdicts, week_starts) == 1


def _lagging(before: Floats, open: Floats, close: Floats) -> Bools:
    """Opens that have shown only a sliver of the night's move, over the last year's bars.

    An index opens like that when most of its members have yet to trade. The rest of the move
    then follows the gap, which stop orders seem to catch. So opens also lag, however much they
    move, where the day keeps going the way of the gap.
    """
    usable = (before > 0) & (open > 0) & (close > 0)
    before, open, close = (np.log(np.where(usable, x, 1.0)) for x in (before, open, close))
    gap, rest = open - before, close - open
    usable &= gap != 0
    terms = np.column_stack([usable, gap * gap, rest * rest, gap * rest, (gap + rest) ** 2])
    count, gaps, rests, together, days = trailing_sum(terms * usable[:, None], _YEAR).T
    agreement = _agreement(gap, rest)
    with np.errstate(divide="ignore", invalid="ignore"):
        share, correlation = gaps / days, together / np.sqrt(gaps * rests)
        begins = (share < 0.1) & (correlation > np.maximum(0.2, 3 / np.sqrt(count)))
    begins = (begins | (share < 0.001) | (agreement > _AGREES)) & (count >= 20)
    goes_on = ((share < 0.15) & (correlation > 0.1)) | (agreement > _AGREES / 2)
    ends = ~begins & ~goes_on  # a margin, so it does not flicker
    return previous(latest(begins, begins | ends)) == 1


@remembered
def lagged_in_hindsight(time: Times, open: Floats, close: Floats) -> Bools:
    """The year of opens that it took to show a lag. Only a doubt may know this, and no trade."""
    before, lagged = previous(close, np.nan), np.zeros(len(close), dtype=np.bool_)
    paused = _follows_a_pause(time, before, close)
    shown = _agreement(np.nan_to_num(open - before)[paused], (close - open)[paused]) > _AGREES
    lagged[paused] = trailing_sum(shown[::-1], _YEAR)[::-1] > 0
    return lagged & (open != close)


def _agreement(gap: Floats, rest: Floats) -> Floats:
    """How far the last year's days went the way of their gaps, in standard errors."""
    agrees = np.sign(gap * rest)
    return trailing_sum(agrees, _YEAR) / np.sqrt(np.maximum(trailing_sum(agrees != 0, _YEAR), 1))


def _unlikely_repeats(before: Floats, open: Floats, close: Floats) -> Ints:
    """Bars that extend a run of opens at the last close beyond what earlier bars make credible."""
    moved, repeats = _repeats(before, open, close)
    count = np.arange(1, len(moved) + 1)
    earlier = np.maximum.accumulate(np.where(repeats, 0, count))
    run = count - earlier
    rate = (np.cumsum(repeats) - run + 1) / (earlier + 2)
    return moved[(run > 1) & (run * np.log(rate) < np.log(_CHANCE))]


def _repeats(before: Floats, open: Floats, close: Floats) -> tuple[Ints, Bools]:
    """The bars whose close moved, and whether each opened at the last close."""
    moved = np.flatnonzero(_differs(close, before, SAME_PRICE))
    return moved, np.abs(open - before)[moved] <= SAME_PRICE * np.abs(before[moved])


def _differs(price: Floats, before: Floats, tolerance: float) -> Bools:
    return np.abs(price - before) > tolerance * np.abs(before)
