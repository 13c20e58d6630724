"""A table of contracts, with a row for each instrument."""

import csv
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from btscore.errors import DataError, InputError

_NAME_COLUMNS = ("name", "symbol", "ticker", "instrument")


def contracts_by_name(given: Any) -> Mapping[str, Any]:
    """Terms by instrument, from a dict, a DataFrame or a CSV file. An empty cell states nothing."""
    if isinstance(given, Mapping | None):
        return given or {}
    if isinstance(given, str | os.PathLike):
        try:
            path = Path(given).expanduser()
            given = pd.read_csv(path, sep=None, engine="python", dtype=str, encoding="utf-8-sig")
        except (OSError, ValueError, csv.Error) as error:
            raise DataError(f"Cannot read the contracts in {given}: {error}") from None
    if not isinstance(given, pd.DataFrame):
        raise InputError(f"contracts must be a dict, a DataFrame or a file, not {given!r:.60}.")
    table = given.rename(columns=lambda label: str(label).strip().lower()).dropna(how="all")
    if named := [label for label in _NAME_COLUMNS if label in table]:
        table = table.set_index(named[0])
    elif table.index.dtype.kind == "i":
        raise DataError("A table of contracts needs a column called name, with each instrument's.")
    if table.index.has_duplicates:
        raise DataError(f"The contracts list {table.index[table.index.duplicated()][0]} twice.")
    return {
        str(name).strip(): {term: cell for term, cell in row.dropna().items() if str(cell).strip()}
        for name, row in table.iterrows()
    }
