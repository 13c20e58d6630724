"""Dated rows of cells, from a file or a DataFrame, turned into prices or series."""

import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from btscore.arrays import Bools, Floats
from btscore.data.clock import stamp
from btscore.data.readers import columns
from btscore.data.splits import shares_today, splits_left_in
from btscore.errors import DataError, InputError
from btscore.text import counted, listed, numbered

MAX_ROWS = 20_000_000
FIELDS = ["open", "high", "low", "close", "volume"]


class Origin(NamedTuple):
    """Where a frame came from. It rides in `DataFrame.attrs`, since users hold a plain frame
    between reading a file and making a `Market`. As a tuple it survives `to_parquet`."""

    name: str = ""
    notes: tuple[str, ...] = ()
    read_from: dict[str, str] | None = None  # the file's column for each price
    adjusted: bool = False  # for splits
    lag: int | None = None  # of its series, unless the user states one
    transform: str | None = None  # likewise

    @classmethod
    def of(cls, frame: Any) -> "Origin":
        return cls(*getattr(frame, "attrs", {}).get("btscore", ()))

    def mark(self, frame: pd.DataFrame) -> pd.DataFrame:
        frame.attrs = {"btscore": self}
        return frame


@dataclass
class DatedRows:
    """`cells` is indexed by the row numbers that messages cite, and `times` has one per row."""

    source: str
    times: pd.DatetimeIndex
    cells: pd.DataFrame
    decimal: str | None = None  # the user's word on a mark that the cells leave open
    usual_mark: str | None = "."  # and what to assume without it
    notes: list[str] = field(default_factory=list)
    name: str = ""  # of the frames made from it
    applied: set[str] = field(default_factory=set)  # which of "sheet" and "encoding" had a use

    def numbers(self, labels: list[str]) -> dict[str, Floats]:
        """These columns as finite floats or NaN."""
        found = {}
        text = [label for label in labels if self.cells[label].dtype.kind not in "fiub"]
        if text:
            from btscore.data.readers.numbers import parse_columns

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
        from btscore.data.readers.numbers import mostly_numbers

        return mostly_numbers(self.cells[label])

    def tickers(self) -> pd.Series | None:
        """Each row's ticker, from columns that tell apart the rows of a date or are named as one.

        The result's name is the tuple of those columns.
        """
        labels = [label for label in self.cells if self.cells[label].dtype.kind != "f"]
        named = columns.names_tickers(labels)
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
        from btscore.data.readers.numbers import as_text

        keys, *more = (as_text(self.cells[label]) for label in labels)
        keys = (keys.str.cat(more, sep=" ") if more else keys).rename(tuple(labels))
        named = keys != ""
        return keys if named.all() else keys.where(named).ffill().bfill().fillna("")

    def only(self, chosen: pd.Series) -> "DatedRows":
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


def from_frame(frame: Any, source: str, day_first: bool | None = None) -> DatedRows:
    """A DataFrame or Series whose dates are its index or one of its columns."""
    if not isinstance(frame, pd.DataFrame | pd.Series):
        hint = " Read files with read_prices and read_series." * isinstance(frame, str | Path)
        raise DataError(
            f"{source} must be a DataFrame or a Series, not {type(frame).__name__}.{hint}"
        )
    if not 0 < len(frame) <= MAX_ROWS:
        raise DataError(f"{source} has {len(frame):,} rows; from 1 to {MAX_ROWS:,} are allowed.")
    notes = list(Origin.of(frame).notes)
    if isinstance(frame, pd.Series):
        frame = frame.to_frame(source if frame.name is None else frame.name)
    index = frame.index.to_timestamp() if isinstance(frame.index, pd.PeriodIndex) else frame.index
    dated = isinstance(index, pd.DatetimeIndex)
    labels = [label_of(name if isinstance(name, tuple) else [name]) for name in frame.columns]
    cells = frame.set_axis(column_labels(labels), axis=1)
    if not dated and (index.dtype.kind not in "iu" or index.name is not None):
        names = [name or "date" for name in index.names]
        cells = cells.reset_index(names=column_labels([*cells.columns, *names])[len(labels) :])
    cells = cells.set_axis(pd.RangeIndex(1, len(cells) + 1))
    if dated:
        rows = DatedRows(source, index, cells, notes=notes, name=source)
    else:
        from btscore.data.readers.dates import split_times

        rows = DatedRows(source, *split_times(cells, source, day_first), notes=notes, name=source)
    if rows.times.isna().all():
        raise DataError(f"{source} has no dates that can be read. Give it a DatetimeIndex.")
    if rows.times.hasnans:
        rows.note(f"dropped {counted(rows.times.isna().sum(), 'row')} with no date")
        rows = rows.only(rows.times.notna())
    return rows


def source_name(path: str | os.PathLike[str]) -> str:
    """A file's name without its folder and extensions."""
    return Path(Path(path).name.removesuffix(".gz").removesuffix(".zip")).stem


def label_of(levels: Any) -> str:
    """One name for a column with several headers: "Close/SPY"."""
    return "/".join(text for level in levels if (text := str(level).strip()))


def column_labels(labels: list[str]) -> list[str]:
    """Labels with repeats numbered, and blanks named by their position."""
    return numbered(label or f"column {position}" for position, label in enumerate(labels, 1))


def series_of(rows: DatedRows, *, keep: str | None = None) -> pd.DataFrame:
    """Every column of numbers, oldest first. A table with a row per ticker becomes wide."""
    tickers = rows.tickers()
    labels = []
    for label in rows.cells:
        if tickers is not None and label in tickers.name:
            continue
        if rows.holds_numbers(label):
            labels.append(label)
        elif rows.cells[label].notna().any():
            rows.note(f"left out {label}, which holds no numbers")
    if not labels:
        raise DataError(f"{rows.source} has no column of numbers.")

    if tickers is None or tickers.nunique() == 1:
        frame = rows.ordered(rows.numbers(labels), keep)
    else:
        parts = []
        for ticker in tickers.unique():
            own = rows.only(tickers == ticker)
            parts.append(own.ordered(own.numbers(labels), keep).add_suffix(f"/{ticker}"))
        frame = pd.concat(parts, axis=1, sort=True)
    return Origin(rows.name, tuple(rows.notes)).mark(frame)


def as_features(frame: pd.DataFrame, source: str) -> tuple[pd.DataFrame, list[str]]:
    """`frame` with price bars cut to their named closes, and the columns that stood beside bars."""
    found = columns.instruments(frame.columns)
    bars = {name: roles for name, roles in found.items() if _are_bars(roles)}
    if bars:
        closes = {
            name or source: frame[roles.get("adjusted") or roles["close"]]
            for name, roles in bars.items()
        }
        prices = {x for roles in bars.values() for role, x in roles.items() if role != "volume"}
        spare = [label for label in frame if label not in {*prices, *closes}]
        return pd.DataFrame(closes | {label: frame[label] for label in spare}), spare
    if frame.shape[1] == 1 and "" in found:
        return frame.set_axis([source], axis=1), []
    return frame, []


def _are_bars(roles: dict[str, str]) -> bool:
    """Columns named a, b, c... include a "c" and an "h", so single letters must give a full bar."""
    named = any(len(roles.get(role, "")) > 1 for role in ("open", "high"))
    return named or {"open", "high", "low"} <= roles.keys()


def prices_of(
    rows: DatedRows,
    *,
    ticker: str | None = None,
    close: str | None = None,
    keep: str | None = None,
    adjust: bool = True,
) -> pd.DataFrame:
    """The rows that have a close, oldest first. A field the table lacks is NaN."""
    tickers = rows.tickers()
    if tickers is not None:
        rows = _one_ticker(rows, tickers, ticker)
    labels = [label for label in rows.cells if tickers is None or label not in tickers.name]
    if close is None and not columns.instruments(labels):
        labels = [label for label in labels if rows.holds_numbers(label)] or labels
    roles = columns.price_columns(labels, rows.source, ticker if tickers is None else None, close)
    if "close" not in roles:  # prices that are not adjusted would be on another scale
        own = {role: f"adjusted {role}" for role in FIELDS[:3]} | {"close": "adjusted"}
        roles = {role: roles[key] for role in FIELDS if (key := own.get(role, role)) in roles}
    roles = {role: label for role, label in roles.items() if role in (*FIELDS, "adjusted")}
    if close is None:
        _require_one(roles["close"], labels, rows.source)
        if "close" not in columns.words(roles["close"]) and len(labels) > 1:
            rows.note(f"took {roles['close']} as the close")
    if not adjust:
        roles.pop("adjusted", None)
    split_label = _split_label(list(rows.cells), roles["close"]) if adjust else None

    numbers = rows.numbers(list(roles.values()))
    values = {role: numbers[label] for role, label in roles.items()}
    if "adjusted" in values and np.isnan(values["adjusted"]).all():
        del values["adjusted"]
    if split_label is not None and "adjusted" not in values:
        values["split"] = _split_ratios(rows, split_label)
    priced = ~np.isnan(values["close"] + values.get("adjusted", 0.0))
    if not priced.any():
        raise DataError(f"{rows.source}: the column {roles['close']!r} holds no prices.")
    if not priced.all():
        rows.note(f"dropped {counted((~priced).sum(), 'row')} with no close")
        rows = rows.only(priced)
        values = {role: column[priced] for role, column in values.items()}

    frame = rows.ordered(values, keep)
    if "adjusted" in frame and (changed := (frame["adjusted"] != frame["close"]).sum()):
        frame = frame.assign(**_adjusted({role: frame[role].to_numpy() for role in frame}))
        rows.note(f"scaled the prices of {counted(changed, 'row')} to {roles['adjusted']}")
    if "split" in frame and (
        splits := splits_left_in(frame["close"].to_numpy(), frame["split"].to_numpy())
    ):
        frame = split_adjusted(frame, splits)
        rows.note(f"adjusted for {counted(len(splits), 'split')} in the column {split_label}")
    close_role = columns.role_of(roles["close"])
    adjusted = "adjusted" in frame or "split" in frame or "adjusted" in (close_role or ())[:1]
    origin = Origin(ticker or rows.name, tuple(rows.notes), roles, adjusted)
    return origin.mark(frame.reindex(columns=FIELDS))


def split_adjusted(bars: pd.DataFrame, splits: dict[int, float]) -> pd.DataFrame:
    """`bars` in the shares of the last row, given the ratio of the split on some rows."""
    shares = shares_today(splits, len(bars))
    scaled = {name: bars[name] / shares for name in FIELDS[:4] if name in bars}
    return bars.assign(**scaled, **{name: bars[name] * shares for name in {"volume"} & {*bars}})


def _split_label(labels: list[str], close: str) -> str | None:
    """The column of split ratios that belongs with `close`: "Stock Splits/SPY" to "Close/SPY"."""
    for label in labels:
        name, _, ticker = label.partition("/")
        if " ".join(columns.words(name)) in columns.SPLIT_NAMES and close.endswith(ticker):
            return label
        ticker, _, name = label.rpartition("/")
        if " ".join(columns.words(name)) in columns.SPLIT_NAMES and close.startswith(ticker + "/"):
            return label
    return None


def _split_ratios(rows: DatedRows, label: str) -> Floats:
    """A column of numbers, or of ratios written as 3:2, 3/2 or 3-for-2."""
    sides = rows.cells[label].astype("str").str.extract(r"^\s*(\d+)\s*(?:[:/]|\W?for\W?)\s*(\d+)")
    if sides[0].isna().all():
        return rows.numbers([label])[label]
    return (sides[0].astype(float) / sides[1].astype(float)).to_numpy()


def _require_one(close: str, labels: list[str], source: str) -> None:
    twin = re.compile(rf"{re.escape(close)}( \(2\)|\.1)?", re.IGNORECASE)
    if len(twins := list(filter(twin.fullmatch, labels))) > 1:
        raise DataError(
            f"{source} has two columns named {close!r}. Choose {twins[0]!r} or {twins[1]!r} with "
            "--close (close=)."
        )


def _one_ticker(rows: DatedRows, tickers: pd.Series, ticker: str | None) -> DatedRows:
    names = list(tickers.unique())
    if ticker is not None:
        return rows.only(tickers == columns.find(ticker, names, f"{rows.source} has no ticker"))
    if len(names) > 1:
        raise DataError(
            f"{rows.source}, row {(tickers == names[1]).idxmax()}: several tickers "
            f"({listed(names)}). Choose one with --ticker (ticker=)."
        )
    return rows


def _adjusted(raw: dict[str, Floats]) -> dict[str, Floats]:
    close, adjusted = raw["close"], raw["adjusted"]
    factor = np.divide(adjusted, close, out=np.ones_like(close), where=close != 0)
    scaled = {role: raw[role] * factor for role in ("open", "high", "low") if role in raw}
    if "open" in raw:
        # Rounding in the adjusted close must not disguise an open copied from the last close.
        copied = (raw["open"][1:] == close[:-1]) & np.isclose(factor[1:], factor[:-1], rtol=2e-3)
        scaled["open"][1:][copied] = adjusted[:-1][copied]
    return scaled | {"close": adjusted}
