"""What no skill would score: the same bets, all moved together to other dates.

They keep their sides, lengths, sizes, confidence and costs, and lose only their timing. A 200-day
rule in a rising market scores about 70% this way, so 50% is no yardstick. The figure is a mean
over many shifts. Their spread is no test of skill, since exits depend on the prices.
It goes by closes, without interest or exchange rates.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from btscore.arrays import Bools, Floats, Ints, previous, sum_by
from btscore.bets.bet_tables import Bets, legs_of
from btscore.bets.record import Instrument, Record
from btscore.metrics import accuracy_terms, pwa_terms

BLIND_SCORES = ("return_weighted_accuracy", "pwa")
_SHIFTED_POSITIONS = 100_000  # in all: many bets need few shifts for a steady mean
_FEWEST_SHIFTS, _MOST_SHIFTS = 12, 100


class _Positions(NamedTuple):
    """Each is part of row `bet` of a table, and holds `weight` for `bars` bars from bar `first`."""

    bet: Ints
    instrument: Ints
    first: Ints
    bars: Ints
    weight: Floats
    cost: Floats  # as a share of the account


def blind_scores(record: Record, view: str, bets: Bets) -> dict[str, float | None]:
    """Each of `BLIND_SCORES` for all the bets; None where it is undefined."""
    means = blind_by_group(record, view, bets, np.zeros(len(bets), dtype=np.int64), 1)
    return {key: None if np.isnan(mean) else float(mean) for key, [mean] in means.items()}


def blind_by_group(
    record: Record, view: str, bets: Bets, group: Ints, count: int
) -> dict[str, Floats]:
    """Each of `BLIND_SCORES` in `count` numbered groups of bets; NaN where it is undefined."""
    totals, shifts = np.zeros((2, len(BLIND_SCORES), count))
    confidence = np.nan_to_num(bets.probability)
    for returns, counted in _shifted_returns(record, view, bets):
        hits = np.where(returns > 0, 1.0, 0.0)
        terms = accuracy_terms(hits, returns * counted), pwa_terms(hits, confidence * counted)
        for at, (values, weights) in enumerate(terms):
            right, weight = (sum_by(group, x, count) for x in (values * weights, weights))
            totals[at] += right / np.where(weight > 0, weight, 1.0)
            shifts[at] += weight > 0
    return dict(zip(BLIND_SCORES, totals / np.where(shifts > 0, shifts, np.nan), strict=True))


def _shifted_returns(record: Record, view: str, bets: Bets) -> Iterator[tuple[Floats, Bools]]:
    """For evenly spaced circular shifts: each bet's return after costs, and whether it counts.

    It does not count where nothing moved, as when the market was shut or not yet listed.
    """
    rows = len(record)
    if not len(bets) or rows < 2:
        return
    held = _positions(record, view, bets)
    growth = np.concatenate([_log_growth(item) for item in record.instruments])
    cost = sum_by(held.bet, held.cost, len(bets))
    count = np.clip(_SHIFTED_POSITIONS // max(len(held.bet), 1), _FEWEST_SHIFTS, _MOST_SHIFTS)
    for shift in np.unique(np.maximum(np.arange(1, count + 1) * rows // (count + 1), 1)):
        start = (held.first + shift) % rows + held.instrument * (2 * rows + 1)
        moves = np.expm1(growth[start + held.bars] - growth[start])
        gross = sum_by(held.bet, held.weight * moves, len(bets))
        yield gross - cost, ~bets.sideless & (gross != 0)


def _log_growth(item: Instrument) -> Floats:
    """Summed log returns before each bar, twice through the record. Prices up to 0 add none."""
    before = previous(item.close, np.nan)
    is_priced = (item.close > 0) & (before > 0)
    returns = np.log(np.divide(item.close, before, out=np.ones(len(before)), where=is_priced))
    return np.cumsum(np.concatenate([[0.0], returns, returns]))


def _positions(record: Record, view: str, bets: Bets) -> _Positions:
    if view == "forecast":
        bars, free = bets.closed - bets.opened, np.zeros(len(bets))
        return _Positions(
            np.arange(len(bets)),
            bets.instrument,
            bets.opened,
            bars,
            bets.side.astype(np.float64),
            free,
        )
    parts = []
    if view == "bar":
        for index, item in enumerate(record.instruments):
            weight, cost = (x[bets.opened] for x in _weights_and_costs(record, item))
            own = np.flatnonzero(weight)
            one = np.ones_like(own)
            parts.append((own, index * one, bets.opened[own], one, weight[own], cost[own]))
    for legs in legs_of(record) if view == "trade" else ():
        weights, costs = _weights_and_costs(record, legs.position)
        first, bars = legs.bets.opened, np.maximum(legs.bets.closed - legs.bets.opened, 1)
        exposure = np.append(0.0, np.cumsum(np.abs(weights)))
        size = (exposure[first + bars] - exposure[first]) / bars
        cost = costs.sum() * size / (size.sum() or 1.0)
        parts.append((legs.trades, legs.bets.instrument, first, bars, legs.bets.side * size, cost))
    return _Positions(*map(np.concatenate, zip(*parts, strict=True)))


def _weights_and_costs(record: Record, item: Instrument) -> tuple[Floats, Floats]:
    """By bar, as shares of the account: the signed position, and fees plus slippage."""
    fills = item.fills
    slippage = fills["size"] * (fills["price"] - fills["quote"]) * item.point_value[fills["bar"]]
    amounts = item.largest_notional, item.per_bar(fills["fee"] + slippage)
    weights, costs = (np.nan_to_num(record.on_account(amount)) for amount in amounts)
    return weights, costs
