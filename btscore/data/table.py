"""Dated rows of cells, from a file or a DataFrame, turned into prices or series."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from btscore.arrays import Bools, Floats
from btscore.data import columns
from btscore.data.spacing import stamp
from btscore.errors import DataError, InputError
from btscore.text import counted

MAX_ROWS = 20_000_000


@dataclass
class Table:
    """`cells` is indexed by the row numbers that messages cite, and `times` has one per row."""

    source: str
    times: pd.DatetimeIndex
    cells: pd.DataFrame
    decimal: str | None = None  # the user's word on a mark that the cells leave open
    usual_mark: str | None = "."  # and what to assume without it
    notes: list[str] = field(default_factory=list)

    def numbers(self, labels: list[str]) -> dict[str, Floats]:
        """These columns as finite floats or NaN."""
        found = {}
        text = [label for label in labels if self.cells[label].dtype.kind not in "fiub"]
        if text:
            from btscore.data.numbers import parse_columns

            found = parse_columns(self.cells, text, self.source, self.decimal, self.usual_mark)
        for label in labels:
            if label not in found:
                found[label] = self.cells[label].to_numpy(dtype=np.float64, na_value=np.nan)
            if (void := _stand_ins(found[label])).any():
                first = found[label][void.argmax()]
                self.note(f"took {counted(void.sum(), 'value')} of {label} as missing ({first:g})")
                found[label] = np.where(void, np.nan, found[label])
        return {label: found[label] for label in labels}

    def note(self, text: str) -> None:
        self.notes.append(f"{self.source}: {text}.")

    def ordered(self, values: dict[str, Floats], keep: str | None) -> pd.DataFrame:
        """`values` oldest first, one row per time. `keep` settles rows that disagree."""
        if keep not in (None, "first", "last"):
            raise InputError(f"keep must be 'first' or 'last', not {keep!r}.")
        frame = pd.DataFrame(values, index=self.times.rename("date"), copy=False)
        if not (frame.index.is_monotonic_increasing and frame.index.is_unique):
            if not (frame.index.is_monotonic_increasing or frame.index.is_monotonic_decreasing):
                self.note("rows were out of order, and have been sorted")
            order = np.argsort(self.times.asi8, kind="stable")
            frame = self._without_repeats(frame.iloc[order], self.cells.index[order], keep)
        return frame

    def _without_repeats(
        self, frame: pd.DataFrame, rows: pd.Index, keep: str | None
    ) -> pd.DataFrame:
        again = np.flatnonzero(frame.index.duplicated())
        if not len(again):
            return frame
        this, last = frame.iloc[again].to_numpy(), frame.iloc[again - 1].to_numpy()
        clashes = again[((this != last) & ~(np.isnan(this) & np.isnan(last))).any(axis=1)]
        if len(clashes) and keep is None:
            at = clashes[0]
            raise DataError(
                f"{self.source}, rows {rows[at - 1]} and {rows[at]}: different values for "
                f"{stamp(frame.index[at])}. Remove one, or choose with --keep first|last (keep=)."
            )
        if len(clashes):
            self.note(f"dropped {counted(len(clashes), 'conflicting row')}, keeping the {keep}")
        if exact := len(again) - len(clashes):
            self.note(f"dropped {counted(exact, 'duplicate row')}")
        return frame[~frame.index.duplicated(keep=keep or "first")]

    def holds_numbers(self, label: str) -> bool:
        kind = self.cells[label].dtype.kind
        if kind in "fiubMm":
            return kind in "fiub"
        from btscore.data.numbers import mostly_numbers

        return mostly_numbers(self.cells[label])

    def tickers(self) -> pd.Series | None:
        """Each row's ticker, from columns that tell apart the rows of a date or are named as one.

        The result's name is the tuple of those columns.
        """
        labels = [label for label in self.cells if self.cells[label].dtype.kind != "f"]
        named = [x for x in labels if " ".join(columns.words(x)) in columns.TICKER_NAMES]
        ordered = self.times.is_monotonic_increasing and self.times.is_unique
        if labels and not ordered and self.times.duplicated().mean() > 0.3:
            most = self.times.value_counts().max()
            texts = [x for x in labels if not self.holds_numbers(x)]
            codes = [x for x in labels if 1 < self.cells[x].nunique() <= most]
            for chosen in filter(None, [*([x] for x in (*named, *texts, *codes)), codes[:2]]):
                keys = self._keys(chosen)
                repeats = pd.MultiIndex.from_arrays([self.times, keys]).duplicated().mean()
                if repeats < 0.05 and keys.duplicated().any():
                    return keys
        return self._keys(named[:1]) if named else None

    def _keys(self, labels: list[str]) -> pd.Series:
        keys, *more = (self.cells[label].astype("str").str.strip() for label in labels)
        keys = (keys.str.cat(more, sep=" ") if more else keys).rename(tuple(labels))
        named = keys.notna() & (keys != "")
        return keys if named.all() else keys.where(named).ffill().bfill().fillna("")

    def only(self, chosen: pd.Series) -> "Table":
        """The rows flagged in `chosen`, sharing this table's notes."""
        flags = np.asarray(chosen)
        return replace(self, times=self.times[flags], cells=self.cells[flags])


def _stand_ins(values: Floats) -> Bools:
    """Infinities, and codes such as -999 in a series that has not been anywhere near them."""
    void = np.isinf(values)
    if (values < -99).any():
        codes = np.isin(values, (-99.99, -999, -999.99, -9999, -99_999))
        lowest = np.fmin.accumulate(np.where(codes | void, 0, values))
        void |= codes & ~(lowest < -20)
    return void


def from_frame(frame: Any, source: str, day_first: bool | None = None) -> Table:
    """A DataFrame or Series whose dates are its index or one of its columns."""
    if not isinstance(frame, pd.DataFrame | pd.Series):
        hint = " Read files with read_prices and read_series." * isinstance(frame, str | Path)
        raise DataError(
            f"{source} must be a DataFrame or a Series, not {type(frame).__name__}.{hint}"
        )
    if not 0 < len(frame) <= MAX_ROWS:
        raise DataError(f"{source} has {len(frame):,} rows; from 1 to {MAX_ROWS:,} are allowed.")
    notes = list(frame.attrs.get("notes", ()))
    if isinstance(frame, pd.Series):
        frame = frame.to_frame(source if frame.name is None else frame.name)
    index = frame.index.to_timestamp() if isinstance(frame.index, pd.PeriodIndex) else frame.index
    dated = isinstance(index, pd.DatetimeIndex)
    labels = [label_of(name if isinstance(name, tuple) else [name]) for name in frame.columns]
    cells = frame.set_axis(distinct(labels), axis=1)
    if not dated and (index.dtype.kind not in "iu" or index.name is not None):
        names = [name or "date" for name in index.names]
        cells = cells.reset_index(names=distinct([*cells.columns, *names])[len(labels) :])
    cells = cells.set_axis(pd.RangeIndex(1, len(cells) + 1))
    if dated:
        table = Table(source, index, cells, notes=notes)
    else:
        from btscore.data.dates import split_times

        table = Table(source, *split_times(cells, source, day_first), notes=notes)
    if table.times.isna().all():
        raise DataError(f"{source} has no dates that can be read. Give it a DatetimeIndex.")
    if table.times.hasnans:
        table.note(f"dropped {counted(table.times.isna().sum(), 'row')} with no date")
        table = table.only(table.times.notna())
    return table


def source_name(path: str | os.PathLike[str]) -> str:
    """A file's name without its folder and extensions."""
    return Path(Path(path).name.removesuffix(".gz").removesuffix(".zip")).stem


def label_of(levels: Any) -> str:
    """One name for a column with several headers: "Close/SPY"."""
    return "/".join(text for level in levels if (text := str(level).strip()))


def distinct(labels: list[str]) -> list[str]:
    """Labels with repeats numbered, and blanks named by their position."""
    counts: dict[str, int] = {}
    names = []
    for position, label in enumerate(labels, 1):
        counts[label] = count = counts.get(label, 0) + 1
        names.append(f"column {position}" if not label else label + f" ({count})" * (count > 1))
    return names
