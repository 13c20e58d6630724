"""The trade view: one strategy's net position in one instrument, from flat to flat."""

import numpy as np

from btscore.arrays import previous, sum_by
from btscore.bets.record import Record
from btscore.bets.table import Bets, merge, without_noise


def trade_bets(record: Record) -> Bets:
    return merge([_trades(record, index) for index in range(len(record.instruments))])


def _trades(record: Record, index: int) -> Bets:
    instrument = record.instruments[index]
    fills, after = instrument.fills, instrument.after_fills
    bar, price, before = fills["bar"], fills["price"], previous(after)
    flips = np.sign(after) != np.sign(before)
    opens, closes = flips & (after != 0), flips & (before != 0)
    # Trades are numbered from 1. Each fill leaves `new` running, and found `old` running.
    new = np.cumsum(opens)
    old = new - opens
    slots = int(opens.sum()) + 1

    # A reversal's fee is split by size. Each position earns the move up to the next fill.
    opening_share = np.divide(after, after - before, out=np.zeros(len(after)), where=opens)
    next_price = np.append(price[1:], instrument.close[-1:])[: len(price)]
    gain = after * instrument.multiplier * (next_price - price)
    pnl = sum_by(new, gain - fills["fee"] * opening_share, slots)
    pnl -= sum_by(old, fills["fee"] * (1 - opening_share), slots)
    charged = np.flatnonzero(instrument.interest)
    pnl -= sum_by(np.searchsorted(bar[opens], charged), instrument.interest[charged], slots)
    unit_value = np.abs(price * instrument.multiplier)
    pnl = without_noise(pnl, sum_by(new, np.abs(after) * unit_value, slots))[1:]

    opening_order = np.concatenate([[0], fills["order"][opens]])[new]
    added = np.where(opens, np.abs(after), np.maximum(np.abs(after) - np.abs(before), 0.0))
    notional = sum_by(new, added * unit_value * (fills["order"] == opening_order), slots)[1:]

    opened = bar[opens]
    closed = np.full(len(opened), len(record) - 1)
    closed[: closes.sum()] = bar[closes]
    return Bets(
        opened=opened,
        closed=closed,
        instrument=np.full(len(opened), index),
        side=np.sign(after[opens]).astype(np.int64),
        hit=pnl > 0,
        pnl=pnl,
        account_return=record.on_account(pnl, opened),
        size=record.on_account(notional, opened),
        probability=fills["probability"][opens],
        is_open=np.arange(len(opened)) >= closes.sum(),
        sideless=np.zeros(len(opened), dtype=np.bool_),
    )
