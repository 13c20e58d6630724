"""The report of one strategy's run: all that is needed to score and compare it later."""

import hashlib
import os
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import btscore
from btscore.arrays import Times
from btscore.bets.performance import Curve, bars_per_year, curve_of, performance
from btscore.bets.record import Record
from btscore.bets.scores import SCORES, Scores, bets_of, check_view, score, why_undefined
from btscore.bets.skill import timing_skill
from btscore.bets.table import VIEWS, Bets
from btscore.storage import write_unless_other
from btscore.text import spreadsheet_cell

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """Scores and statistics are computed from `record` when first asked for."""

    name: str
    parameters: dict[str, Any]
    costs: dict[str, str]  # commission, slippage and borrowing, in words
    cheat_on_close: bool
    cheat_on_open: bool
    accounting: dict[str, Any]  # of the whole run and account
    remarks: list[str]  # made during the run; `notes` adds what the numbers show
    record: Record
    next_call: dict[str, Any] | None = None
    unreal_fills: bool = False  # at prices from the past, or made up by a filter
    version: str = field(default=btscore.__version__)

    def __getstate__(self) -> dict[str, Any]:
        return {item.name: getattr(self, item.name) for item in fields(self)}  # no caches

    @cached_property
    def tables(self) -> dict[str, Bets]:
        return {view: bets_of(self.record, view) for view in VIEWS}

    @cached_property
    def scores(self) -> dict[str, Scores]:
        unassigned = self.accounting["unassigned"]
        return {
            view: {**score(bets), "unassigned": None if view == "forecast" else unassigned}
            for view, bets in self.tables.items()
        }

    @cached_property
    def curve(self) -> Curve:
        return curve_of(self.record)

    @cached_property
    def bars_per_year(self) -> float | None:
        return bars_per_year(self.record.time)

    @cached_property
    def performance(self) -> dict[str, float | None]:
        """`final_value`, `total_return`, `cagr`, `sharpe` and `max_drawdown`."""
        record, accounting = self.record, self.accounting
        if not len(record):
            final = accounting["start_value"] + accounting["paid_in"]
        elif accounting["strategies_in_account"] == 1:
            final = record.value[-1]
        else:
            final = record.value_before[0] + self.curve.pnl.sum()
        rest = performance(record.time, self.curve, self.bars_per_year)
        return {"final_value": float(final), **rest}

    @cached_property
    def skill(self) -> dict[str, Any]:
        """The test for timing skill: `p_value`, `found`, `z`, and the `reason` if they are None."""
        if self.unreal_fills:
            reason = "orders filled at prices that nobody could get"
            return {"p_value": None, "found": None, "z": None, "reason": reason}
        return timing_skill(self.record)

    @cached_property
    def data(self) -> dict[str, Any]:
        """The span, the instruments, and a fingerprint of their prices over it."""
        record = self.record
        digest = hashlib.sha256(record.time.astype("datetime64[ms]").tobytes())
        for instrument in record.instruments:
            digest.update(np.nan_to_num([instrument.open, instrument.close]).tobytes())
        start, end = time_labels(record.time, [0, -1]) if len(record) else (None, None)
        return {
            "start": start,
            "end": end,
            "bars": len(record),
            "bars_per_year": self.bars_per_year,
            "instruments": [instrument.name for instrument in record.instruments],
            "fingerprint": digest.hexdigest()[:16],
        }

    @property
    def undefined(self) -> dict[str, dict[str, str]]:
        """Why each score that is None is so, by view."""
        reasons = {
            view: {key: why_undefined(view, key, scores) for key in SCORES if scores[key] is None}
            for view, scores in self.scores.items()
        }
        reason = (
            "the account was wiped out" if self.curve.wiped_out else "too few bars with a return"
        )
        missing = [key for key, value in self.performance.items() if value is None]
        return {**reasons, "performance": dict.fromkeys(missing, reason)}

    @property
    def notes(self) -> list[str]:
        """What a reader must know before trusting the numbers."""
        from btscore.reports.caveats import caveats

        return [*caveats(self), *self.remarks]

    def between(self, start: Any = None, end: Any = None) -> "Report":
        """The report from the close of its first bar at or after `start`, up to `end`."""
        time = self.record.time
        first = 0 if start is None else int(np.searchsorted(time, np.datetime64(start)))
        last = np.datetime64("9999" if end is None else end)  # a date stands for its whole day
        stop = int(np.searchsorted(time.astype(last.dtype), last, "right"))
        if (first, stop) == (0, len(time)):
            return self
        call = self.next_call if stop == len(time) else None
        return replace(self, record=self.record.between(first, stop - 1), next_call=call)

    def bet_columns(self, view: str) -> dict[str, Any]:
        check_view(view)
        bets, record = self.tables[view], self.record
        names = np.array([*(item.name for item in record.instruments), "several"], dtype=object)
        columns = {
            "opened": record.time[bets.opened],
            "closed": record.time[bets.closed],
            "instrument": names[bets.instrument],
            "side": bets.side,
            "pnl": bets.pnl,
            "account_return": bets.account_return,
            "probability": bets.probability,
            "hit": bets.hit,
            "size": bets.size,
            "is_open": bets.is_open,
        }
        if view == "forecast":
            columns["p_up"] = np.where(bets.side < 0, 1 - bets.probability, bets.probability)
        return columns

    def bets(self, view: str = "trade") -> "pd.DataFrame":
        """One row per bet of that view."""
        import pandas as pd

        return pd.DataFrame(self.bet_columns(view))

    def returns(self) -> "pd.Series":
        """The return of each bar after costs, as quantstats and empyrical take it."""
        import pandas as pd

        index = pd.DatetimeIndex(self.record.time.astype("datetime64[ns]"))
        returns = pd.Series(self.curve.returns, index, name=self.name)
        return returns.iloc[self.curve.first_return :].dropna()

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> Path:
        """Write the report as JSON. A different file at `path` is kept unless `overwrite`."""
        from btscore.reports.codec import encode

        return write_unless_other(Path(path), encode(self), overwrite)

    def save_bets(
        self, path: str | os.PathLike[str], view: str = "trade", *, overwrite: bool = False
    ) -> Path:
        """Write the bets of that view as CSV."""
        return write_unless_other(Path(path), self.bets_csv(view), overwrite)

    def bets_csv(self, view: str) -> bytes:
        bets = self.bets(view)
        cells = {name: spreadsheet_cell(name) for name in bets["instrument"].unique()}
        return bets.assign(instrument=bets["instrument"].map(cells)).to_csv(index=False).encode()

    def __repr__(self) -> str:
        return f"<Report {self.name!r}: {self.data['start']} to {self.data['end']}>"

    def __str__(self) -> str:
        return str(btscore.compare([self]))

    def _repr_html_(self) -> str:
        return btscore.compare([self])._repr_html_()


def load_report(path: str | os.PathLike[str]) -> Report:
    """Open a report that `Report.save` or the command line wrote."""
    from btscore.reports.codec import read_report

    return read_report(Path(path))


def time_unit(time: Times) -> str:
    """The largest of days, seconds and milliseconds that holds these times exactly."""
    return next(u for u in ("D", "s", "ms") if (time.astype(f"datetime64[{u}]") == time).all())


def time_labels(time: Times, rows: Any = slice(None)) -> list[str]:
    """ISO text for those rows: dates alone where all of `time` is at midnight."""
    return np.datetime_as_string(time[rows], unit=time_unit(time)).tolist()  # type: ignore[call-overload]
