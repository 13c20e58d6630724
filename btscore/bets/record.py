"""What one strategy did, bar by bar. Every bet, score and statistic is computed from this."""

from dataclasses import dataclass, fields, replace
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from btscore.arrays import Bools, Floats, Ints, Times

# A position this small beside the largest fill so far is rounding error, and counts as flat.
_DUST = 1e-11


class Phase(IntEnum):
    """Where in its bar a fill happened."""

    PREVIOUS_CLOSE = 0
    OPEN = 1
    INSIDE = 2
    CLOSE = 3


FILL = np.dtype(
    [
        ("bar", np.int64),
        ("size", np.float64),  # units, negative for a sale
        ("price", np.float64),
        ("quote", np.float64),  # the price before slippage
        ("fee", np.float64),
        ("phase", np.int64),
        ("order", np.int64),  # shared by the fills of one order
        ("probability", np.float64),  # stated for the order: the chance that it wins, or NaN
    ]
)
FORECAST = np.dtype([("bar", np.int64), ("p_up", np.float64), ("horizon", np.int64)])
Rows = NDArray[np.void]


@dataclass(frozen=True, eq=False)
class Instrument:
    """One feed's prices on the run's clock, with the strategy's fills and forecasts in it."""

    name: str
    multiplier: float
    open: Floats  # NaN where the feed had no new bar
    close: Floats  # the latest close; NaN before the first
    interest: Floats  # charged to the strategy on each bar
    fills: Rows
    forecasts: Rows

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}  # no caches

    @cached_property
    def after_fills(self) -> Floats:
        """The position after each fill."""
        sizes = self.fills["size"]
        position = np.cumsum(sizes)
        position[np.abs(position) <= _DUST * np.maximum.accumulate(np.abs(sizes))] = 0.0
        return position

    @cached_property
    def position(self) -> Floats:
        """The position at each bar's close."""
        fills_so_far = np.cumsum(np.bincount(self.fills["bar"], minlength=len(self.close)))
        return np.concatenate([[0.0], self.after_fills])[fills_so_far]

    @cached_property
    def notional(self) -> Floats:
        """The signed worth of the position at each close."""
        worth = self.position * np.abs(self.close) * self.multiplier
        return np.where(self.position != 0, worth, 0.0)

    @cached_property
    def traded(self) -> Floats:
        """The change in position at each fill, which is zero for dust."""
        return self.after_fills - previous(self.after_fills)

    @cached_property
    def pnl(self) -> Floats:
        """P&L after costs on every bar."""
        fills, close, held = self.fills, self.close, previous(self.position)
        carried = np.where(held != 0, held * (close - previous(close)), 0.0)
        fresh = self.per_bar(self.traded * (close[fills["bar"]] - fills["price"]))
        return (carried + fresh) * self.multiplier - self.per_bar(fills["fee"]) - self.interest

    def per_bar(self, values: Floats) -> Floats:
        """One value per fill, summed by bar."""
        return sum_by(self.fills["bar"], values, len(self.close))

    def between(self, first: int, last: int) -> "Instrument":
        bars = slice(first, last + 1)
        interest = self.interest[bars].copy()
        fills = _rows_between(self.fills, first, last)
        if 0 < first <= last:  # what happened up to the first close is outside
            interest[0] = 0.0
            fills = fills[np.searchsorted(fills["bar"], 1) :]
            if self.position[first] and last > first:
                price, fee, interest[1] = self.close[first], interest[1], 0.0
                held = (
                    1,
                    self.position[first],
                    price,
                    price,
                    fee,
                    Phase.PREVIOUS_CLOSE,
                    -1,
                    np.nan,
                )
                fills = np.concatenate([np.array([held], dtype=FILL), fills])
        return replace(
            self,
            open=self.open[bars],
            close=self.close[bars],
            interest=interest,
            fills=fills,
            forecasts=_rows_between(self.forecasts, first, last),
        )


@dataclass(frozen=True, eq=False)
class Record:
    """The account and the instruments of one strategy, one row per bar of the run's clock."""

    time: Times
    value: Floats  # of the whole account at each close
    value_before: Floats  # at the previous close, with any cash credited since
    unassigned: Floats  # changes in value that no fill explains; zero in a shared account
    instruments: tuple[Instrument, ...]

    def __len__(self) -> int:
        return len(self.time)

    def between(self, first: int, last: int) -> "Record":
        """From the close of bar `first` to that of bar `last`.

        A position held at the start is entered at that close, free and with no probability.
        """
        bars = slice(first, last + 1)
        instruments = tuple(instrument.between(first, last) for instrument in self.instruments)
        value_before, unassigned = self.value_before[bars].copy(), self.unassigned[bars].copy()
        if 0 < first <= last:
            value_before[0], unassigned[0] = self.value[first], 0.0
        return Record(self.time[bars], self.value[bars], value_before, unassigned, instruments)

    def on_account(self, amounts: Floats, bars: Ints | slice = slice(None)) -> Floats:
        """Money as a share of the account before those bars; NaN once nothing is left of it."""
        value = self.value_before[bars]
        return amounts / np.where(value > 0, value, np.nan)


def previous(values: Floats, first: float = 0.0) -> Floats:
    """`values` one row later."""
    return np.concatenate([[first], values[:-1]])[: len(values)]


def sum_by(groups: Ints, values: Floats, count: int) -> Floats:
    return np.bincount(groups, values, count).astype(np.float64, copy=False)


def latest(values: Floats, present: Bools) -> Floats:
    """Each row's latest value among the `present` rows; NaN before the first."""
    return np.concatenate([[np.nan], values[present]])[np.cumsum(present)]


def _rows_between(rows: Rows, first: int, last: int) -> Rows:
    kept = rows[slice(*np.searchsorted(rows["bar"], [first, last + 1]))].copy()
    kept["bar"] -= first
    return kept
