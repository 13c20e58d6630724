"""The forecast view: each stated P(up), against the move from the next open."""

import numpy as np

from btscore.bets.record import Instrument, Record
from btscore.bets.table import Bets, merge


def forecast_bets(record: Record) -> Bets:
    return merge([_forecasts(item, index) for index, item in enumerate(record.instruments)])


def _forecasts(instrument: Instrument, index: int) -> Bets:
    stated = instrument.forecasts
    # Horizons count the instrument's own bars, not those of other feeds.
    own_bars = np.flatnonzero(~np.isnan(instrument.open)) if len(stated) else stated["bar"]
    prices = np.where(instrument.stale, instrument.close, instrument.open)[own_bars]
    entry = np.searchsorted(own_bars, stated["bar"], side="right")
    resolved = entry + stated["horizon"] < len(own_bars)
    entry, stated = entry[resolved], stated[resolved]
    exit_ = entry + stated["horizon"]
    moved = prices[exit_] != prices[entry]
    entry, exit_, p_up = entry[moved], exit_[moved], stated["p_up"][moved]

    change, base = prices[exit_] - prices[entry], np.abs(prices[entry])
    side = np.sign(p_up - 0.5).astype(np.int64)
    gain = np.where(side < 0, -change, change)
    nothing = np.full(len(side), np.nan)
    return Bets(
        opened=own_bars[entry],
        closed=own_bars[exit_],
        instrument=np.full(len(side), index),
        side=side,
        hit=gain > 0,
        pnl=nothing,
        account_return=gain / np.where(base > 0, base, np.nan),
        size=nothing,
        probability=np.maximum(p_up, 1 - p_up),
        is_open=np.zeros(len(side), dtype=np.bool_),
        sideless=side == 0,
        unscored={"count_zero_move": int((~moved).sum()), "count_past_end": int((~resolved).sum())},
    )
