"""Score a table of fills, or of round trips, as it stands."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from btscore.arrays import Bools, Floats, Times, previous
from btscore.bets.building import bar_times, instrument_of, record_from_fills
from btscore.bets.doubts import Kind, doubt_code, mark_fills
from btscore.bets.performance import warm_up_bars
from btscore.bets.record import FILL, Instrument, Phase, Record, Rows
from btscore.data.clock import stamp
from btscore.data.market import Market
from btscore.data.opens import SAME_PRICE
from btscore.data.readers.fills import FillTable, fills_of
from btscore.data.readers.rows import DatedRows
from btscore.errors import DataError, check_range
from btscore.options import takes_options
from btscore.posthoc.matching import (
    bars_holding,
    finished_report,
    matched,
    on_clock_of,
    rows_and_markets,
    zone_notes,
)
from btscore.reports.report import Report
from btscore.running.request import Request
from btscore.stats.selection import FEWEST_FEEDS
from btscore.text import Note, counted, data_note

_FAR = 0.01  # a fill this far outside its bar, as a share of the price, is more than slippage
_AVERAGES = "If rows hold the average prices of several fills, export the fills themselves."
_ROUNDING = 1e-4  # of a price, relative; in a narrow bar, a twentieth of its range
_LONG_IDLE, _FEWEST_FILLS = 60, 10  # for the bars after the last fill to be left out


@takes_options("fills")
def score_fills(fills: Any, market: Any = None, **options: Any) -> Report:
    """Score trades that were made elsewhere, at their own prices and fees.

    Args:
        fills: a DataFrame or a file. Each row is a fill, with time, size (negative for a sale)
            and price, and optionally instrument, side, fee and probability. Or each is a round
            trip, as in backtesting.py's `stats._trades` and vectorbt's `trades.records_readable`.
        market: the prices: a `Market`, a frame, a list of them, or a `Portfolio`.
        **options: those of `btscore score`. Without `start` and `end`, long idle stretches at
            either end are left out.

    Returns:
        An ordinary report. Fills that the prices make unlikely are among its `doubts`.

    Raises:
        DataError: a row cannot be read, has no bar, or the fills do not fit these prices.

    Example:
        >>> closes = pd.Series([50.0, 51, 53, 52], pd.bdate_range("2024-01-08", periods=4))
        >>> fills = pd.DataFrame({"size": [10, -10], "price": [51, 53]}, closes.index[1:3])
        >>> score_fills(fills, closes, cash=1000).performance["final_value"]
        1020.0
    """
    request = Request("fills", options)
    cash, settings = request.account.cash, request.settings
    multiplier, market_on_close = request["multiplier"], request["market_on_close"]
    check_range("multiplier", multiplier, 1e-9, 1e9)
    rows, portfolio = rows_and_markets(fills, market, "fills", request)
    portfolio.require_settled_splits()
    markets = portfolio.markets
    table = fills_of(rows, multiplier)
    codes, names = pd.factorize(table.instrument)
    places = np.array(matched(names.tolist(), markets, rows.source))[codes]
    time, held = np.unique(np.concatenate([bar_times(own) for own in markets])), []
    for place, own in enumerate(markets):
        placed = _placed(table.take(np.flatnonzero(places == place)), own, rows, market_on_close)
        held.append(_instrument(own, time, placed, multiplier))

    traded = [item for item in held if len(item.fills)]
    universe = [x for x in held if not len(x.fills) and len(held) >= FEWEST_FEEDS]
    record = record_from_fills(time, traded, cash, universe=universe)
    record, remarks = _without_idle_ends(record, request["start"], request["end"])
    remarks += _remarks(record, rows, table)
    read = [*rows.notes, *zone_notes(markets, table.time, rows.source)]
    read += [note for own in markets for note in own.notes if not data_note(note).features]
    report = Report(
        name=str(request.given.get("name", rows.name)),
        parameters={},
        costs=_costs(traded),
        cheat_on_close=False,
        cheat_on_open=False,
        accounting={
            "start_value": float(cash),
            "paid_in": 0.0,
            "unassigned": 0.0,
            "refused_orders": 0,
            "strategies_in_account": 1,
        },
        remarks=[*map(Note, remarks), *dict.fromkeys(map(data_note, read))],
        record=record,
    )
    report = report._with_rate_and_benchmark(settings.risk_free, settings.benchmark)
    return finished_report(report, request)


def _placed(table: FillTable, market: Market, rows: DatedRows, market_on_close: bool) -> Rows:
    """One instrument's fills on its market's bars, each with its place within the bar."""
    fills = np.zeros(len(table.row), dtype=FILL)
    if not len(fills):
        return fills
    bar, index = bars_holding(market, on_clock_of(market, table.time)), market.prices.index
    if (lost := bar < 0).any():
        raise DataError(
            f"{rows.source}, row {table.row[lost][0]}: {market.name} has no bar at "
            f"{stamp(table.time[lost][0])} ({counted(lost.sum(), 'fill')} in all). Its prices run "
            f"from {stamp(index[0])} to {stamp(index[-1])}. Check the dates and their time zone."
        )
    open_, high, low, close = market.prices.to_numpy()[bar, :4].T
    price, side = table.price, np.sign(table.size)
    far = np.maximum(price - high, low - price) > _FAR * np.abs(close)
    if (partial := far & (side == 0)).any():
        raise DataError(
            f"{rows.source}, row {table.row[partial][0]}: an open trade is not valued at its bar's "
            f"price, so part of it seems to be closed. {_AVERAGES}"
        )
    if far.any():
        first = f"row {table.row[far][0]}, at {price[far][0]:g} in a bar from {low[far][0]:g} to "
        first += f"{high[far][0]:g}"
        if 3 * (far & (high > low)).sum() > max(len(far), 15):
            raise DataError(
                f"{rows.source}: many fills lie far outside the bars of {market.name} ({first}). "
                "Are these the right prices and dates? For fills at unadjusted prices, say "
                f"--no-adjust (read_prices with adjust=False). {_AVERAGES}"
            )
        rows.note(
            f"{counted(far.sum(), 'fill')} over {_FAR:.0%} outside its bar (first in {first})"
        )

    tolerance = np.minimum(_ROUNDING * np.abs(close), (high - low) / 20) + SAME_PRICE * np.abs(
        close
    )
    tolerance = np.where(high > low, tolerance, _ROUNDING * np.abs(close))
    at_open, at_close = (_filled_at(x, price, side, tolerance) for x in (open_, close))
    # A price that fits both goes with the table's habit.
    opens_mostly = (at_open & ~at_close).sum() > (at_close & ~at_open).sum()
    at_open &= ~at_close | opens_mostly
    at_close &= ~at_open
    fills["bar"], fills["order"] = bar, np.arange(len(bar))
    fills["size"], fills["price"], fills["fee"] = table.size, price, table.fee
    fills["probability"], fills["stop"] = table.probability, np.nan
    fills["quote"] = np.select([at_open, at_close], [open_, close], price)
    fills["phase"] = np.select([at_open, at_close], [Phase.OPEN, Phase.CLOSE], Phase.INSIDE)
    fills["doubt"][at_close] = 0 if market_on_close else doubt_code(Kind.AT_CLOSE)
    if "open" in market.read_from:  # the market has cut a bar with a stale open to its close
        fills["doubt"][(high == low) & ~at_open & ~at_close] = doubt_code(Kind.STALE_OPEN)
    return fills[side != 0]


def _filled_at(quote: Floats, price: Floats, side: Floats, tolerance: Floats) -> Bools:
    """Which prices are the quote, as it is or after a slippage that a third of the fills share."""
    paid = side * (price - quote)
    exact = np.abs(paid) <= tolerance
    if not (worse := (paid > tolerance) & (quote != 0)).any():
        return exact
    rate = np.median(paid[worse] / np.abs(quote[worse]))
    slipped = worse & (np.abs(paid - rate * np.abs(quote)) <= tolerance)
    return exact | (slipped & (slipped.sum() >= max(len(price) / 3, 3)))


def _instrument(market: Market, time: Times, fills: Rows, multiplier: float) -> Instrument:
    """A market and its fills on the clock of all the markets."""
    fills["bar"] = np.searchsorted(time, bar_times(market))[fills["bar"]]
    item = replace(instrument_of(market, time, multiplier), fills=fills)
    low, high = item.low, item.high
    # A fill inside a bar may have been a limit order, which needs a trade through its price.
    bar, price = fills["bar"], fills["price"]
    inside = (fills["phase"] == Phase.INSIDE) & (low[bar] <= price) & (price <= high[bar])
    return mark_fills(item, time, np.where(inside, price, np.nan), np.zeros(len(bar), np.bool_))


def _without_idle_ends(record: Record, start: Any, end: Any) -> tuple[Record, list[str]]:
    """Prices often reach far beyond the trades at either end, and idle years dilute each figure.

    An end that the user states is left as it is.
    """
    busy = np.zeros(len(record), dtype=np.bool_)
    for item in record.instruments:
        busy |= item.position != 0
        busy[item.fills["bar"]] = True
    active, last = np.flatnonzero(busy), len(record) - 1
    is_regular = sum(len(item.fills) for item in record.instruments) >= _FEWEST_FILLS
    long_idle = max(2 * np.diff(active).max(initial=0), _LONG_IDLE)
    if end is None and is_regular and last - active[-1] > long_idle:
        last = int(active[-1])
    first = warm_up_bars(record.between(0, last), int(active[0]) - 1) if start is None else 0
    ends = {"before the first": first, "after the last": len(record) - 1 - last}
    remarks = [f"Left out {counted(n, 'idle bar')} {side} fill." for side, n in ends.items() if n]
    return record.between(first, last), remarks


def _remarks(record: Record, rows: DatedRows, table: FillTable) -> Iterator[str]:
    yield "These fills come from a table, so look-ahead in how they were decided cannot be checked."
    gross = record.on_account(np.abs([item.notional for item in record.instruments]).sum(axis=0))
    if (peak := np.nanmax(gross, initial=0)) > 1.5:
        yield (
            f"Positions reached {peak:.1f} times the account. If it began with more than "
            f"{record.value_before[0]:,.0f}, say --cash (cash=)."
        )
    trades = sum(
        int((np.sign(x.after_fills) != np.sign(previous(x.after_fills)))[x.after_fills != 0].sum())
        for x in record.instruments
    )
    if len(table.row) > len(rows.cells) > trades:
        yield (
            f"A trade runs from flat to flat, so {len(rows.cells):,} round trips that overlap "
            f"count as {counted(trades, 'trade')}."
        )


def _costs(traded: Sequence[Instrument]) -> dict[str, str]:
    fills = np.concatenate([item.fills for item in traded])
    worth = np.abs(fills["size"] * fills["price"]) * traded[0].multiplier
    rate = fills["fee"].sum() / (worth.sum() or 1)
    is_share = (
        np.allclose(fills["fee"], rate * worth, rtol=0.01, atol=0)
        and np.ptp(worth) > 0.05 * worth.max()
    )
    commission = f"{rate * 1e4:.3g} bp" if is_share else "as set by the table"
    return {
        "commission": commission if fills["fee"].any() else "none",
        "slippage": "as in the fills' prices",
        "borrowing": "none",
    }
