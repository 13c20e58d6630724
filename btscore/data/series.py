"""The series in a table, and the ones among them that serve as features."""

import pandas as pd

from btscore.data import columns
from btscore.data.table import Table
from btscore.errors import DataError


def series_of(table: Table, *, keep: str | None = None) -> pd.DataFrame:
    """Every column of numbers, oldest first. A table with a row per ticker becomes wide."""
    tickers = table.tickers()
    labels = []
    for label in table.cells:
        if tickers is not None and label == tickers.name:
            continue
        if table.holds_numbers(label):
            labels.append(label)
        elif table.cells[label].notna().any():
            table.note(f"left out {label}, which holds no numbers")
    if not labels:
        raise DataError(f"{table.source} has no column of numbers.")

    if tickers is None or tickers.nunique() == 1:
        frame = table.ordered(table.numbers(labels), keep)
    else:
        parts = []
        for ticker in tickers.unique():
            own = table.only(tickers == ticker)
            parts.append(own.ordered(own.numbers(labels), keep).add_suffix(f"/{ticker}"))
        frame = pd.concat(parts, axis=1, sort=True)
    frame.attrs = {"notes": table.notes}
    return frame


def closes_only(frame: pd.DataFrame, source: str, notes: list[str]) -> pd.DataFrame:
    """`frame` with each instrument's bars reduced to its close, named after the instrument."""
    found = columns.instruments(frame.columns)
    bars = {name: roles for name, roles in found.items() if {"open", "high"} & roles.keys()}
    if bars:
        labels = {name: roles.get("adjusted") or roles["close"] for name, roles in bars.items()}
        others = columns.listed(label for label in frame if label not in labels.values())
        notes.append(f"{source} holds price bars, so only closes are features; not {others}.")
        return pd.DataFrame({name or source: frame[label] for name, label in labels.items()})
    if frame.shape[1] == 1 and "" in found:
        return frame.set_axis([source], axis=1)
    return frame
