"""What a strategy is measured against: always being long, the base rate, and holding."""

from dataclasses import replace

import numpy as np

from btscore.arrays import Bools, Floats
from btscore.bayes.calibration import running_base_rate
from btscore.bets.record import Instrument, Record, previous
from btscore.bets.scores import bets_of
from btscore.bets.table import Bets


def always_long(record: Record, view: str, bets: Bets) -> Bets:
    """The same bets, with the same sizes, fees and confidence, all taken on the long side."""
    if view == "forecast":
        return replace(bets, hit=_rose(bets))
    if all((item.after_fills >= 0).all() for item in record.instruments):
        return bets
    return bets_of(replace(record, instruments=tuple(map(_long_only, record.instruments))), view)


def base_rate(record: Record, view: str, bets: Bets) -> Bets:
    """The same forecasts or trades, stated at the share of rises, or of wins, known by then."""
    rate = np.full(len(bets), 0.5)
    for index, instrument in enumerate(record.instruments):
        rows = np.flatnonzero(bets.instrument == index)
        if not len(rows):
            continue
        if view == "trade":
            rate[rows] = running_base_rate(bets.hit[rows].astype(np.float64), 1)
            continue
        own_bar = np.cumsum(~np.isnan(instrument.open)) - 1
        opened, rose = own_bar[bets.opened[rows]], _rose(bets)[rows]
        horizons = own_bar[bets.closed[rows]] - opened
        for horizon in np.unique(horizons):
            alike = horizons == horizon
            labels = np.full(opened[alike].max() + 1, np.nan)
            labels[opened[alike]] = rose[alike]
            rate[rows[alike]] = running_base_rate(labels, int(horizon))[opened[alike]]
    return _stated_at(rate, view, bets)


def hindsight_rate(view: str, bets: Bets) -> Bets:
    """The same bets, stated at the one probability that turned out best for all of them."""
    outcomes = _rose(bets) if view == "forecast" else bets.hit
    rate = outcomes[~np.isnan(bets.probability)].mean()
    return _stated_at(np.full(len(bets), rate), view, bets)


def holding_returns(record: Record) -> Floats | None:
    """From the second bar on, the return of the record's instruments in equal parts, at no cost.

    None where a price is zero or negative, since holding then has no return.
    """
    total, count = np.zeros((2, max(len(record) - 1, 0)))
    for instrument in record.instruments:
        if (instrument.close <= 0).any():
            return None
        returns = instrument.close[1:] / instrument.close[:-1] - 1
        total += np.nan_to_num(returns)
        count += ~np.isnan(returns)
    return total / np.maximum(count, 1)


def _rose(forecasts: Bets) -> Bools:
    return forecasts.hit ^ (forecasts.side < 0)


def _stated_at(rate: Floats, view: str, bets: Bets) -> Bets:
    if view == "trade":
        return replace(bets, probability=np.where(np.isnan(bets.probability), np.nan, rate))
    up = rate >= 0.5
    return replace(
        bets,
        side=np.where(up, 1, -1),
        hit=_rose(bets) == up,
        probability=np.maximum(rate, 1 - rate),
    )


def _long_only(instrument: Instrument) -> Instrument:
    after, before = instrument.after_fills, previous(instrument.after_fills)
    # A reversal becomes a sale and a purchase, so that it still ends one trade and starts one.
    copies = 1 + (after * before < 0)
    fills, held = np.repeat(instrument.fills, copies), np.repeat(np.abs(after), copies)
    sales = (np.cumsum(copies) - 2)[copies == 2]
    held[sales] = 0.0
    fills["size"] = np.diff(held, prepend=0.0)
    share = np.abs(fills["size"][sales] / (after - before)[copies == 2])
    fills["fee"][sales] *= share
    fills["fee"][sales + 1] *= 1 - share
    interest = np.where(previous(instrument.position) > 0, instrument.interest, 0.0)
    return replace(instrument, fills=fills, interest=interest)
