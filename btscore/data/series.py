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
        if tickers is not None and label in tickers.name:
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
