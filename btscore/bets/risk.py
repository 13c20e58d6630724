"""How much was at stake on each bar, and the falls that came of it."""

from dataclasses import dataclass

import numpy as np

from btscore.arrays import Floats
from btscore.bets.performance import Curve
from btscore.bets.record import Instrument, Phase, Record


@dataclass(frozen=True)
class Drawdown:
    """A fall from a high. The first three fields are bars of the record."""

    peak: int
    trough: int
    recovered: int | None
    depth: float


def worst_drawdowns(curve: Curve, count: int) -> list[Drawdown]:
    """The deepest falls that do not overlap, deepest first."""
    drawdown = curve.drawdown
    edges = np.flatnonzero(np.diff(drawdown > 1e-12, prepend=False, append=False))
    starts, stops = edges[::2], edges[1::2]
    depths = np.maximum.reduceat(drawdown, starts) if len(starts) else np.empty(0)
    found = []
    for row in np.argsort(-depths, kind="stable")[:count]:
        start, stop = int(starts[row]), int(stops[row])
        trough = start + int(drawdown[start:stop].argmax())
        recovered = stop if stop < len(drawdown) else None
        found.append(Drawdown(max(start - 1, 0), trough, recovered, float(depths[row])))
    return found


def exposures(record: Record, curve: Curve) -> Floats:
    """Each instrument's signed share of the account at each close: (instruments, bars)."""
    value = record.value_before + curve.pnl
    return np.array([x.notional for x in record.instruments]) / np.where(value > 0, value, np.nan)


def largest_exposure(record: Record, curve: Curve) -> Floats:
    """On each bar, all positions at the close without netting, or one at a fill if that is more."""
    largest = np.nan_to_num(np.abs(exposures(record, curve)).sum(axis=0))
    for item in record.instruments:
        bars = item.fills["bar"]
        worth = item.after_fills * item.fills["price"] * item.point_value[bars]
        np.fmax.at(largest, bars, record.on_account(np.abs(worth), bars))
    return largest


def traded_worth(instrument: Instrument) -> Floats:
    """The notional of each fill. A position carried in from an earlier period was not traded."""
    fills = instrument.fills
    carried = (fills["order"] < 0) & (fills["bar"] == 1) & (fills["phase"] == Phase.PREVIOUS_CLOSE)
    worth = np.abs(instrument.traded * fills["price"]) * instrument.point_value[fills["bar"]]
    return np.where(carried, 0.0, worth)


def turnover(record: Record) -> Floats:
    """What was bought and sold on each bar, as a share of the account."""
    worth = np.sum([item.per_bar(traded_worth(item)) for item in record.instruments], axis=0)
    return np.nan_to_num(record.on_account(worth))
