"""Read a table of dated probabilities: a column for each instrument, or a row for each."""

import numpy as np
import pandas as pd

from btscore.arrays import Floats
from btscore.data.readers.columns import words
from btscore.data.readers.numbers import as_text
from btscore.data.readers.rows import DatedRows
from btscore.errors import DataError
from btscore.text import listed

_NAMES = (
    "p up",
    "pup",
    "prob up",
    "proba up",
    "probability up",
    "probability",
    "prob",
    "proba",
    "p",
)


def forecasts_of(rows: DatedRows, keep: str | None = None) -> dict[str, pd.Series]:
    """Each instrument's P(up), oldest first, by its name, or by "" for a column named p_up."""
    tickers = rows.tickers()
    labels = [x for x in rows.cells if tickers is None or x not in tickers.name]
    by_name = {" ".join(words(label)): label for label in labels}
    numeric = [by_name[name] for name in _NAMES if name in by_name][:1]
    is_named = bool(numeric)
    numeric = numeric or [label for label in labels if rows.holds_numbers(label)]
    if not numeric or (tickers is not None and len(numeric) > 1):
        raise DataError(
            f"{rows.source}: cannot tell which of {listed(labels) or 'its columns'} holds the "
            "probability of a rise. Name it p_up. A table of fills needs time, size and price."
        )
    if others := [label for label in labels if label not in numeric]:
        rows.note(f"read {listed(numeric)}, and left out {listed(others)}")

    def series(own: DatedRows, label: str) -> pd.Series:
        return own.ordered({label: probabilities(own, label)}, keep)[label].dropna()

    if tickers is not None:
        return {ticker: series(own, numeric[0]) for ticker, own in rows.grouped(tickers)}
    return {"" if is_named else label: series(rows, label) for label in numeric}


def probabilities(rows: DatedRows, label: str) -> Floats:
    """A column of shares from 0 to 1, or NaN. A cell with a % sign is in percent."""
    values, cells = rows.numbers([label])[label], rows.cells[label]
    if cells.dtype.kind not in "fiub":
        values = np.where(as_text(cells).str.contains("%", regex=False), values / 100, values)
    if (wrong := (values < 0) | (values > 1)).any():
        is_percent = (
            np.nanmin(values) >= 0 and np.nanmedian(values) > 1 and np.nanmax(values) <= 100
        )
        cure = (
            "These look like percentages: divide them by 100, or write them with a % sign."
            if is_percent
            else "Give a probability, not a signal, a score or a price."
        )
        raise DataError(
            f"{rows.source}, row {cells.index[wrong.argmax()]}: {label} is "
            f"{values[wrong.argmax()]:g}, but a probability lies from 0 to 1. {cure}"
        )
    return values
