"""Read a ledger into one `Record` per strategy."""

from array import array
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import backtrader as bt
import numpy as np

from btscore.analyzers.journal import UNNAMED_FEED, Journal
from btscore.analyzers.ledger import Ledger
from btscore.arrays import Bools, Floats, Ints, Times
from btscore.bets.record import FILL, FORECAST, Instrument, Record, Rows, latest, previous, sum_by
from btscore.data.clock import from_numbers, to_numbers


@dataclass(frozen=True)
class Reading:
    """One strategy's record, from the first bar on which it could act, and the account's totals."""

    record: Record
    feeds: list[int]  # where its instruments stand among the run's feeds
    slow_feeds: set[int]  # those whose bars each span several of another feed's
    start_value: float
    paid_in: float
    unassigned: float


def read(ledger: Ledger) -> list[Reading]:
    bars = _Bars(ledger)
    held = [bars.instruments(journal) for journal in ledger.journals]
    value, credited, promised = _table(ledger.account, 3).T
    credited, promised = bars.summed(credited), bars.summed(promised)
    start = ledger.broker.getcash() if ledger.start_value is None else ledger.start_value

    explained = credited + promised
    for instruments in held:
        explained = explained + sum(item.pnl for item in instruments.values())
    explained = start + np.cumsum(explained)
    # The broker's value is NaN while any feed's close is: bridge that with the fills' P&L.
    gap = value[bars.last_steps] - explained
    gap = np.nan_to_num(latest(gap, ~np.isnan(gap)))
    value = np.where(np.isnan(value[bars.last_steps]), explained + gap, value[bars.last_steps])
    unassigned = np.diff(gap, prepend=0.0)
    unassigned[np.abs(unassigned) <= 1e-10 * np.abs(value).max(initial=1.0)] = 0.0

    own_unassigned = unassigned if len(held) == 1 else np.zeros(len(value))
    value_before = previous(value, start) + credited
    totals = (float(start), float((credited + promised).sum()), float(unassigned.sum()))
    readings = []
    for journal, instruments in zip(ledger.journals, held, strict=True):
        record = Record(bars.time, value, value_before, own_unassigned, (*instruments.values(),))
        span = record.between(bars.first_bar(journal), len(record) - 1)
        readings.append(Reading(span, list(instruments), bars.slow_feeds, *totals))
    return readings


class _Bars:
    """The broker's steps as bars. A step that only hands over a resampled bar joins the last."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        steps = _table(ledger.prices, 3 * len(ledger.feeds)).reshape(-1, len(ledger.feeds), 3)
        clocks = [i for i, feed in enumerate(ledger.feeds) if feed.replaying or not feed.resampling]
        clocks = clocks or list(range(len(ledger.feeds)))
        starts_bar = np.logical_or.reduce([_is_new(steps[:, feed]) for feed in clocks])
        starts_bar[:1] = True
        self.of_step: Ints = np.cumsum(starts_bar) - 1
        self.last_steps = np.flatnonzero(np.roll(starts_bar, -1))
        self._prices = steps if starts_bar.all() else steps[self.last_steps]
        numbers = np.fmax.reduce([self._prices[:, feed, 0] for feed in clocks])
        self.time = _times(np.nan_to_num(numbers, nan=1.0), ledger.feeds[0]._tz)
        self._numbers, self.slow_feeds = numbers, _slow_feeds(ledger.feeds, self._prices)

    def summed(self, per_step: Floats) -> Floats:
        return sum_by(self.of_step, per_step, len(self.time))

    def first_bar(self, journal: Journal) -> int:
        steps = [journal.forecasts[1]] if journal.forecasts else []
        if journal.first_step is not None:
            steps.append(journal.first_step)
        bars = [int(self.of_step[int(step)]) for step in steps if 0 <= step < len(self.of_step)]
        if journal.first_order_step is not None:
            bars.append(max(int(self.of_step[journal.first_order_step]) - 1, 0))
        return min(bars, default=len(self.time))

    def instruments(self, journal: Journal) -> dict[int, Instrument]:
        """The feeds that a strategy traded or forecast, or failing that the first."""
        fills = _table(journal.fills, 1 + len(FILL.fields or ()))
        forecasts = _table(journal.forecasts, 1 + len(FORECAST.fields or ()))
        # A single P(up) is about the one feed that was traded, or else about the first.
        traded = np.unique(fills[:, 0])
        subject = traded[0] if len(traded) == 1 else 0
        forecasts[forecasts[:, 0] == UNNAMED_FEED, 0] = subject
        unnamed = np.isin(fills[:, -2], list(journal.orders_with_unnamed_feed))
        fills[unnamed & (fills[:, 0] != subject), -1] = np.nan
        fills[:, -2] = np.unique(fills[:, -2], return_inverse=True)[1]  # refs vary between runs

        filled, stated = _by_feed(fills), _by_feed(forecasts)
        charged = _by_feed(_table(journal.interest, 3))
        return {
            feed: self._instrument(feed, filled[feed], stated[feed], charged[feed])
            for feed in sorted({*filled, *stated}) or [0]
        }

    def _instrument(
        self, index: int, fills: Floats, forecasts: Floats, interest: Floats
    ) -> Instrument:
        feed, prices = self._ledger.feeds[index], self._prices[:, index]
        _, open_, close = prices.T
        close = np.where(np.isnan(close), open_, close)
        is_new = _is_new(prices) & ~np.isnan(close)
        stated = self._rows(forecasts, FORECAST)
        if index in self.slow_feeds:
            # Once the clock has passed its last bar, its next has opened: wait for the one after.
            late = self._numbers[stated["bar"]] > prices[stated["bar"], 0]
            arrivals = np.append(np.flatnonzero(is_new), len(close) - 1)
            following = np.searchsorted(arrivals[:-1], stated["bar"][late], side="right")
            stated["bar"][late] = arrivals[following]
            stated = stated[np.argsort(stated["bar"], kind="stable")]
        # Of several forecasts for one bar of the feed and one horizon, the last stands.
        subjects = np.cumsum(is_new)[stated["bar"]] + stated["horizon"] * (len(close) + 1)
        from_end = np.unique(subjects[::-1], return_index=True)[1]
        charged = self.of_step[interest[:, 0].astype(np.int64)]
        return Instrument(
            name=str(feed._name or f"data{index}"),
            multiplier=float(self._ledger.broker.getcommissioninfo(feed).p.mult),
            open=np.where(is_new, np.where(np.isnan(open_), close, open_), np.nan),
            close=latest(close, is_new),
            interest=sum_by(charged, interest[:, 1], len(close)),
            fills=self._rows(fills, FILL),
            forecasts=stated[np.sort(len(stated) - 1 - from_end)],
        )

    def _rows(self, table: Floats, kind: np.dtype[np.void]) -> Rows:
        rows = np.empty(len(table), dtype=kind)
        for name, column in zip(kind.names or (), table.T, strict=True):
            rows[name] = column
        rows["bar"] = self.of_step[rows["bar"]]
        return rows


def _table(values: "array[float]", width: int) -> Floats:
    return np.array(values).reshape(-1, width)


def _by_feed(table: Floats) -> dict[int, Floats]:
    """The rows of each feed, without the first column, which names it."""
    table = table[np.argsort(table[:, 0], kind="stable")]
    feeds, starts = np.unique(table[:, 0], return_index=True)
    groups = zip(map(int, feeds), np.split(table[:, 1:], starts)[1:], strict=True)
    return defaultdict(lambda: table[:0, 1:], groups)


def _is_new(prices: Floats) -> Bools:
    """Where one feed's time, open or close differs from the row before."""
    is_new = ~np.isnan(prices[:, 0])
    changed = (prices[1:] != prices[:-1]) & ~np.isnan(prices[1:])
    is_new[1:] &= changed[:, 0] | changed[:, 1] | changed[:, 2]
    return is_new


def _slow_feeds(feeds: list[Any], prices: Floats) -> set[int]:
    """By their timeframe or, since that is often left at its default, by their spacing."""
    if len(feeds) == 1:
        return set()
    gaps = [np.diff(prices[:, index, 0]) for index in range(len(feeds))]
    spacings = [np.median(gap[gap > 0]) if (gap > 0).any() else np.nan for gap in gaps]
    fastest = int(np.argmin(np.nan_to_num(spacings, nan=np.inf)))
    frames = [(feed._timeframe, feed._compression) for feed in feeds]
    return {
        index
        for index, spacing in enumerate(spacings)
        if spacing > (1.5 if frames[index] != frames[fastest] else 3.5) * spacings[fastest]
    }


def _times(numbers: Floats, zone: object) -> Times:
    """Dates where there is one bar a day, so that feeds stamped at midnight and at the session's
    end agree. Otherwise Backtrader's own clock, which is UTC for a feed with a time zone."""
    local = numbers
    if zone is not None and np.diff(numbers).min(initial=1.0) > 0.5:
        dates = [bt.num2date(number, zone) for number in numbers]
        local = to_numbers(np.array(dates, dtype="datetime64[us]"))
    days = np.floor(local)
    return from_numbers(days if np.diff(days).all() else numbers)
