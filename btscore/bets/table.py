"""One table of bets, whatever the view."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace

import numpy as np

from btscore.arrays import Bools, Floats, Ints

VIEWS = ("trade", "bar", "forecast")


@dataclass(frozen=True, eq=False)
class Bets:
    """One row per bet. NaN marks what a bet does not have."""

    opened: Ints  # bars of the record
    closed: Ints
    instrument: Ints  # -1 for a bar in which several were held
    side: Ints  # 1 long or up, -1 short or down, 0 neither
    hit: Bools  # where a forecast calls no side: whether the price rose
    pnl: Floats
    account_return: Floats
    size: Floats  # notional / account value
    probability: Floats  # the stated chance of a hit
    is_open: Bools
    sideless: Bools  # a forecast of exactly 0.5
    unscored: dict[str, int] = field(default_factory=dict)  # counts of what has no row

    def __len__(self) -> int:
        return len(self.hit)


_COLUMNS = [column.name for column in fields(Bets) if column.name != "unscored"]


def merge(tables: Sequence[Bets]) -> Bets:
    """The bets of several instruments, in order of opening."""
    if len(tables) == 1:
        return tables[0]
    order = np.argsort(np.concatenate([table.opened for table in tables]), kind="stable")
    columns = {
        name: np.concatenate([getattr(table, name) for table in tables])[order] for name in _COLUMNS
    }
    unscored = {key: sum(table.unscored[key] for table in tables) for key in tables[0].unscored}
    return replace(tables[0], unscored=unscored, **columns)


def without_noise(pnl: Floats, turnover: Floats) -> Floats:
    """`pnl` with rounding error set to zero, so that breaking even is never a hit."""
    return np.where(np.abs(pnl) <= 1e-13 * turnover, 0.0, pnl)
