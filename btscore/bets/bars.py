"""The bar view: each bar in which a strategy held a position or traded."""

import numpy as np

from btscore.arrays import Bools, previous
from btscore.bets.record import Instrument, Record
from btscore.bets.table import Bets, without_noise


def bar_bets(record: Record) -> Bets:
    pnl, gross, net = np.zeros((3, len(record)))
    active_count, last_active = np.zeros((2, len(record)), dtype=np.int64)
    for index, instrument in enumerate(record.instruments):
        largest, active = instrument.largest_notional, _active(instrument)
        pnl += instrument.pnl
        gross += np.abs(largest)
        net += largest
        active_count += active
        last_active[active] = index
    bars = np.flatnonzero(active_count)
    pnl = without_noise(pnl, gross)[bars]
    return Bets(
        opened=bars,
        closed=bars,
        instrument=np.where(active_count == 1, last_active, -1)[bars],
        side=np.sign(net[bars]).astype(np.int64),
        hit=pnl > 0,
        pnl=pnl,
        account_return=record.on_account(pnl, bars),
        size=record.on_account(gross[bars], bars),
        probability=np.full(len(bars), np.nan),
        is_open=np.zeros(len(bars), dtype=np.bool_),
        sideless=np.zeros(len(bars), dtype=np.bool_),
    )


def _active(instrument: Instrument) -> Bools:
    fills = instrument.fills
    traded = (instrument.traded != 0) | (fills["fee"] != 0)
    # A step of the clock on which only other feeds had a bar is no bet on this one.
    had_bar = ~np.isnan(instrument.open) | (instrument.interest != 0)
    active = (previous(instrument.position) != 0) & had_bar
    active[fills["bar"][traded]] = True
    return active
