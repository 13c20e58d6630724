"""Read prices and series from files as vendors and spreadsheets write them."""

import csv
import lzma
import os
import zipfile
import zlib
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pandas.io.common import get_handle

from btscore.data.body import table_of
from btscore.data.grids import sheet_grid, text_grid
from btscore.data.prices import prices_of
from btscore.data.series import series_of
from btscore.data.table import MAX_ROWS, Table, from_frame, source_name
from btscore.errors import DataError, InputError

MAX_BYTES = 1_000_000_000
_UNREADABLE = (OSError, EOFError, ValueError, KeyError, SyntaxError, csv.Error, pa.ArrowException)
_BAD_ARCHIVE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError)


def read_prices(
    path: str | os.PathLike[str],
    *,
    ticker: str | None = None,
    close: str | None = None,
    adjust: bool = True,
    day_first: bool | None = None,
    decimal: str | None = None,
    keep: str | None = None,
    sheet: str | None = None,
) -> pd.DataFrame:
    """One instrument's open, high, low, close and volume from a CSV, xlsx or Parquet file.

    Rows come oldest first, in the file's time zone if it states one. A field that the file lacks
    is NaN, and `.attrs["notes"]` says what was dropped. `Market` makes the result safe to trade.

    Args:
        ticker: the instrument to take, if the file holds several.
        close: the column of the close, if its name is not a usual one.
        adjust: scale all four prices to the adjusted close, if there is one.
        day_first: whether 01/02/2024 is in February, if the file leaves that open.
        decimal: the decimal mark of 1.234 or 1,234, if the file leaves that open.
        keep: "first" or "last", to settle rows that give different values for one time.
        sheet: the sheet to read, if several hold data.

    Raises:
        DataError: the file cannot be read without a guess. The message names the row and the fix.
    """
    table = _read_table(Path(path), day_first, decimal, sheet)
    prices = prices_of(table, ticker=ticker, close=close, keep=keep, adjust=adjust)
    prices.attrs["name"] = ticker or source_name(path)
    return prices


def read_series(
    path: str | os.PathLike[str],
    *,
    day_first: bool | None = None,
    decimal: str | None = None,
    keep: str | None = None,
    sheet: str | None = None,
) -> pd.DataFrame:
    """Every column of numbers in a file under its own name, oldest first, NaN where missing.

    Columns of several tickers are named like "Close/SPY". Options are as for `read_prices`.
    """
    series = series_of(_read_table(Path(path), day_first, decimal, sheet), keep=keep)
    series.attrs["name"] = source_name(path)
    return series


def _read_table(
    path: Path, day_first: bool | None, decimal: str | None, sheet: str | None
) -> Table:
    if decimal not in (None, ".", ","):
        raise InputError(f"decimal must be '.' or ',', not {decimal!r}.")
    try:
        table = _read_by_kind(path.expanduser(), day_first, sheet)
    except InputError:
        raise
    except FileNotFoundError:
        hint = " A Yahoo ticker is written in capitals." * str(path).isalpha()
        raise DataError(f"There is no file {path}.{hint}") from None
    except (*_UNREADABLE, *_BAD_ARCHIVE) as error:
        reason = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise DataError(f"Cannot read {path.name or path}: {reason}.") from error
    table.decimal = decimal
    return table


def _read_by_kind(path: Path, day_first: bool | None, sheet: str | None) -> Table:
    _limit(path, path.stat().st_size)
    suffix = path.suffix.lower()
    if suffix in (".parquet", ".pq"):
        from pyarrow.parquet import read_metadata

        if (count := read_metadata(path).num_rows) > MAX_ROWS:
            raise DataError(f"{path.name} has {count:,} rows; the limit is {MAX_ROWS:,}.")
        frame = pd.read_parquet(path)
        frame.attrs = {}
        return from_frame(frame, path.name, day_first)
    if suffix in (".xls", ".ods", ".xlsb", ".numbers"):
        raise DataError(f"{path.name}: {suffix} files are not read. Save it as xlsx or CSV.")
    if suffix in (".xlsx", ".xlsm", ".zip"):
        with zipfile.ZipFile(path) as archive:
            _limit(path, sum(member.file_size for member in archive.infolist()))
    if suffix in (".xlsx", ".xlsm"):
        return table_of(*sheet_grid(path, sheet), path.name, day_first)

    with get_handle(path, "rb", compression="infer", is_text=False) as opened:
        raw = opened.handle.read(MAX_BYTES + 1)
    _limit(path, len(raw))
    layout, grid, separator = text_grid(raw, path.name)
    table = table_of(layout, grid, path.name, day_first)
    if separator == ";":  # the separator of countries that write a thousand as 1.000
        table.usual_mark = None
    return table


def _limit(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise DataError(f"{path.name} holds over {MAX_BYTES / 1e9:g} GB, the limit. Split it.")
