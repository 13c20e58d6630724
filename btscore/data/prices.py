"""One instrument's open, high, low, close and volume, out of a table."""

import re

import numpy as np
import pandas as pd

from btscore.arrays import Floats
from btscore.data import columns
from btscore.data.splits import shares_today, splits_left_in
from btscore.data.table import Table
from btscore.errors import DataError
from btscore.text import counted

FIELDS = ["open", "high", "low", "close", "volume"]


def prices_of(
    table: Table,
    *,
    ticker: str | None = None,
    close: str | None = None,
    keep: str | None = None,
    adjust: bool = True,
) -> pd.DataFrame:
    """The rows that have a close, oldest first. A field the table lacks is NaN."""
    tickers = table.tickers()
    if tickers is not None:
        table = _one_ticker(table, tickers, ticker)
    labels = [label for label in table.cells if tickers is None or label not in tickers.name]
    if close is None and not columns.instruments(labels):
        labels = [label for label in labels if table.holds_numbers(label)] or labels
    roles = columns.price_columns(labels, table.source, ticker if tickers is None else None, close)
    if "close" not in roles:  # prices that are not adjusted would be on another scale
        own = {role: f"adjusted {role}" for role in FIELDS[:3]} | {"close": "adjusted"}
        roles = {role: roles[key] for role in FIELDS if (key := own.get(role, role)) in roles}
    roles = {role: label for role, label in roles.items() if role in (*FIELDS, "adjusted")}
    if close is None:
        _require_one(roles["close"], labels, table.source)
        if "close" not in columns.words(roles["close"]) and len(labels) > 1:
            table.note(f"took {roles['close']} as the close")
    if not adjust:
        roles.pop("adjusted", None)
    split_label = _split_label(list(table.cells), roles["close"]) if adjust else None

    numbers = table.numbers(list(roles.values()))
    values = {role: numbers[label] for role, label in roles.items()}
    if "adjusted" in values and np.isnan(values["adjusted"]).all():
        del values["adjusted"]
    if split_label is not None and "adjusted" not in values:
        values["split"] = _split_ratios(table, split_label)
    priced = ~np.isnan(values["close"] + values.get("adjusted", 0.0))
    if not priced.any():
        raise DataError(f"{table.source}: the column {roles['close']!r} holds no prices.")
    if not priced.all():
        table.note(f"dropped {counted((~priced).sum(), 'row')} with no close")
        table = table.only(priced)
        values = {role: column[priced] for role, column in values.items()}

    frame = table.ordered(values, keep)
    if "adjusted" in frame and (changed := (frame["adjusted"] != frame["close"]).sum()):
        frame = frame.assign(**_adjusted({role: frame[role].to_numpy() for role in frame}))
        table.note(f"scaled the prices of {counted(changed, 'row')} to {roles['adjusted']}")
    if "split" in frame and (
        splits := splits_left_in(frame["close"].to_numpy(), frame["split"].to_numpy())
    ):
        frame = split_adjusted(frame, splits)
        table.note(f"adjusted for {counted(len(splits), 'split')} in the column {split_label}")
    close_role = columns.role_of(roles["close"])
    adjusted = "adjusted" in frame or "split" in frame or "adjusted" in (close_role or ())[:1]
    frame = frame.reindex(columns=FIELDS)
    frame.attrs = {"notes": table.notes, "columns": roles, "adjusted": adjusted}
    return frame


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


def _split_ratios(table: Table, label: str) -> Floats:
    """A column of numbers, or of ratios written as 3:2, 3/2 or 3-for-2."""
    sides = table.cells[label].astype("str").str.extract(r"^\s*(\d+)\s*(?:[:/]|\W?for\W?)\s*(\d+)")
    if sides[0].isna().all():
        return table.numbers([label])[label]
    return (sides[0].astype(float) / sides[1].astype(float)).to_numpy()


def _require_one(close: str, labels: list[str], source: str) -> None:
    twin = re.compile(rf"{re.escape(close)}( \(2\)|\.1)?", re.IGNORECASE)
    if len(twins := list(filter(twin.fullmatch, labels))) > 1:
        raise DataError(
            f"{source} has two columns named {close!r}. Choose {twins[0]!r} or {twins[1]!r} with "
            "--close (close=)."
        )


def _one_ticker(table: Table, tickers: pd.Series, ticker: str | None) -> Table:
    names = list(tickers.unique())
    if ticker is not None:
        return table.only(tickers == columns.find(ticker, names, f"{table.source} has no ticker"))
    if len(names) > 1:
        raise DataError(
            f"{table.source}, row {(tickers == names[1]).idxmax()}: several tickers "
            f"({columns.listed(names)}). Choose one with --ticker (ticker=)."
        )
    return table


def _adjusted(raw: dict[str, Floats]) -> dict[str, Floats]:
    close, adjusted = raw["close"], raw["adjusted"]
    factor = np.divide(adjusted, close, out=np.ones_like(close), where=close != 0)
    scaled = {role: raw[role] * factor for role in ("open", "high", "low") if role in raw}
    if "open" in raw:
        # Rounding in the adjusted close must not disguise an open copied from the last close.
        copied = (raw["open"][1:] == close[:-1]) & np.isclose(factor[1:], factor[:-1], rtol=2e-3)
        scaled["open"][1:][copied] = adjusted[:-1][copied]
    return scaled | {"close": adjusted}
