"""A text file or a workbook as a grid of text cells, numbered by row."""

import csv
import io
import itertools
import re
import statistics
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from bs4 import UnicodeDammit
from pyarrow import csv as arrow_csv

from btscore.data.columns import find, listed
from btscore.data.layout import HEAD, Layout, Row, find_layout
from btscore.data.numbers import cell_text
from btscore.data.table import MAX_ROWS
from btscore.errors import DataError

_SEPARATORS = [",", ";", "\t", "|", " "]


def text_grid(raw: bytes, source: str) -> tuple[Layout, pd.DataFrame, str]:
    """The layout, the cells from the first row of data on, and the separator."""
    text = UnicodeDammit(raw, user_encodings=["utf-8", "cp1252"]).unicode_markup or ""
    text = io.IncrementalNewlineDecoder(None, translate=True).decode(text, final=True)
    count = text.count("\n") + (not text.endswith("\n"))
    if count > MAX_ROWS:
        raise DataError(f"{source} has {count:,} rows; the limit is {MAX_ROWS:,}.")
    head = [line.group() for line in itertools.islice(re.finditer(".*\n?", text), HEAD)]
    found = []
    for separator in _SEPARATORS:
        if any(separator in line for line in head):
            rows = [_split(line, separator) for line in _records(head)]
            if layout := find_layout(rows):
                found.append((layout, separator))
                if 2 * layout.dated_rows > len(head):
                    break
    if not found:
        raise no_table(source)
    layout, separator = max(found, key=lambda pair: pair[0].dated_rows)
    body = text[sum(map(len, _records(head)[: layout.start])) :]
    count -= text.count("\n", 0, len(text) - len(body))
    cells = _regular(body, separator, count)
    if cells is None:
        records = _records(io.StringIO(body).readlines())
        cells = _frame([_split(record, separator) for record in records])
    return layout, cells.set_axis(cells.index + layout.start + 1), separator


def sheet_grid(path: Path, sheet: str | None) -> tuple[Layout, pd.DataFrame]:
    """The layout and cells of the one sheet that has dated rows."""
    with warnings.catch_warnings(action="ignore"):  # about styles, which play no part here
        sheets = pd.read_excel(
            path, None, header=None, dtype=object, na_filter=False, engine="openpyxl"
        )
    grids = {str(name): cells.map(cell_text).astype("str") for name, cells in sheets.items()}
    layouts = {name: find_layout(grid[:HEAD].to_numpy().tolist()) for name, grid in grids.items()}
    longest = max((layout.dated_rows for layout in layouts.values() if layout), default=0)
    found = {k: v for k, v in layouts.items() if v and v.dated_rows >= min(longest, 3)}
    if not found:
        raise no_table(path.name)
    if len(found) > 1 and sheet is None:
        raise DataError(
            f"{path.name} has data on several sheets: {listed(found)}. "
            "Choose one with --sheet (sheet=)."
        )
    names = list(found)
    name = find(sheet, names, f"{path.name} has no sheet") if sheet and names[1:] else names[0]
    cells = grids[name][found[name].start :]
    return found[name], cells.set_axis(cells.index + 1)


def no_table(source: str) -> DataError:
    return DataError(
        f"{source}: none of the first {HEAD} rows holds both a date and a number. "
        "Expected a table with a row per date, as CSV, xlsx or Parquet."
    )


def _records(lines: list[str]) -> list[str]:
    """Lines, joined where a quoted cell runs on. A stray quote never swallows a row of data."""
    records: list[str] = []
    unclosed = False
    for line in lines:
        if unclosed and not re.match(r'"?\d+[-./]?\d+[-./]?\d+', line):
            records[-1] += line
            unclosed = line.count('"') % 2 == 0
        else:
            records.append(line)
            unclosed = line.count('"') % 2 == 1 and bool(re.search(r'(^|[,;\t|])"[^"]*$', line))
    return records


def _split(record: str, separator: str) -> Row:
    record = record.strip() if separator == " " else record.rstrip("\n")
    record = record.replace("\n", " ")
    if separator != " " and '"' not in record:
        return record.split(separator)
    return next(csv.reader([record], delimiter=separator, skipinitialspace=True), [])


def _regular(body: str, separator: str, count: int) -> pd.DataFrame | None:
    """The quick way, for `count` lines that are a row each. Only odd lengths are split by hand."""
    head = [line.group() for line in itertools.islice(re.finditer(".*\n?", body), 50)]
    if separator == " " or f'{separator} "' in head[0]:
        return None
    width = statistics.mode(len(_split(line, separator)) for line in head)
    names = [str(at) for at in range(width)]
    odd: dict[int, str] = {}

    def set_aside(row: arrow_csv.InvalidRow) -> str:
        odd[row.number - 1] = row.text
        return "skip"

    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(body.encode()),
            arrow_csv.ReadOptions(column_names=names, use_threads=False),
            arrow_csv.ParseOptions(
                delimiter=separator, ignore_empty_lines=False, invalid_row_handler=set_aside
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
    except pa.ArrowInvalid:
        return None
    if len(table) + len(odd) != count:
        return None
    cells = table.to_pandas().set_axis(range(width), axis=1)
    if not odd:
        return cells
    rest = _frame([_split(line, separator) for line in odd.values()]).set_axis(list(odd))
    _limit_width(rest.shape[1], count, table.num_rows * width + rest.count().sum())
    cells.index = np.delete(np.arange(count), rest.index)
    return pd.concat([cells, rest]).sort_index().astype("str")


def _frame(rows: list[Row]) -> pd.DataFrame:
    """Rows of any lengths. A cell past the end of its row is NaN, and an empty one is ""."""
    _limit_width(max(map(len, rows)), len(rows), sum(map(len, rows)))
    return pd.DataFrame(dict(enumerate(itertools.zip_longest(*rows))), dtype="str")


def _limit_width(width: int, rows: int, cells: int) -> None:
    if width * rows > 20 * cells + 10**6:
        raise csv.Error(f"one row has {width:,} cells, far more than the others")
