"""Find the table in a grid of cells: its header, its dated rows, and the rows to skip or refuse."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd

from btscore.arrays import Bools
from btscore.data.readers.columns import role_of
from btscore.data.readers.dates import date_columns, is_date, names_a_date, split_times
from btscore.data.readers.numbers import TEXT, are_missing, are_numbers, as_text, mostly_numbers
from btscore.data.readers.rows import DatedRows, column_labels, label_of, source_name
from btscore.errors import DataError
from btscore.text import counted

Row = list[str]
HEAD = 300  # rows in which the table must begin
_NUMBER = re.compile(r"\D{0,5}\d[\d.,'\u2019\s]*([eE][-+]?\d+)?[^\d;|\t]{0,5}")
_PLAIN = re.compile(r"-?(\d+\.\d+|\d{1,7})")
_EVENT = r"[\d.,:/]+\s+(Dividends?|Stock Splits?|Capital Gains?)"


@dataclass(frozen=True)
class Layout:
    start: int  # position of the first row of data
    labels: list[str]
    header: Row | None
    dated: int  # how many of the first rows hold a date and a number


def find_layout(grid: pd.DataFrame) -> Layout | None:
    """The layout of the table in `grid`, or None if no row has a date and a number."""
    rows = [[x.replace("\n", " ").strip() for x in row if x == x] for row in grid.to_numpy()]
    for bare in (False, True):
        dated = [
            (at, column)
            for at, row in enumerate(rows)
            for column, cell in enumerate(row[:12])
            if _may_be_date(cell, bare)
            and any(map(_NUMBER.fullmatch, row[:column] + row[column + 1 :]))
        ]
        if 4 * len(dated) > sum(any(map(_NUMBER.fullmatch, row)) for row in rows):
            break
    if not dated:
        return None
    counts = Counter(column for _, column in dated)
    column = min(column for column in counts if 2 * counts[column] > max(counts.values()))
    body = [at for at, where in dated if where == column]

    start = body[0]
    for at in range(start - 1, -1, -1):  # earlier rows may have no values, or a damaged date
        cell = "".join(rows[at][column : column + 1])
        if _may_be_date(cell, bare) or (_NUMBER.match(cell) and _count_numbers(rows[at]) > bare):
            start = at
        elif any(rows[at]):
            break
    filled = {i for at in body for i, cell in enumerate(rows[at]) if cell and i != column}
    width = Counter(_length(rows[at]) for at in body).most_common(1)[0][0]
    header, labels = _header(rows[:start], column, filled, width)
    return Layout(start, column_labels(labels or [""] * (max(filled) + 1)), header, len(body))


def _may_be_date(cell: str, bare: bool) -> bool:
    if not bare and _PLAIN.fullmatch(cell):  # most cells, told quickly
        return False
    return any(map(str.isdigit, cell)) and is_date(cell, bare_numbers=bare)


def _has_date(row: Row) -> bool:
    return any(_may_be_date(cell, bare=False) for cell in row)


def _count_numbers(row: Row) -> int:
    return sum(bool(_NUMBER.fullmatch(cell)) for cell in row)


def _length(row: Row) -> int:
    """A row's length without its empty cells at the end."""
    return max((at + 1 for at, cell in enumerate(row) if cell), default=0)


def _header(
    above: list[Row], column: int, filled: set[int], width: int
) -> tuple[Row | None, list[str]]:
    """The row that names the columns, and the names, joined with tickers from a row beside it."""
    above = [row for row in above if any(row)]
    if above and len(above[-1]) == width - 1 and _lacks_first_name(above[-1], column):
        above[-1] = ["", *above[-1]]
    size = max([column + 1, max(filled) + 1, *map(len, above[-3:])])
    rows = [[*row, *[""] * size][:size] for row in above]
    full = [
        at for at, row in enumerate(rows) if 2 * sum(bool(row[i]) for i in filled) >= len(filled)
    ]
    # Merged cells leave a row of price names mostly empty.
    priced = [at for at, row in enumerate(rows) if _names_prices(row, column, at in full)]
    unique = [at for at in full if len({rows[at][i] for i in filled}) == len(filled)]
    titled = [at for at in unique if names_a_date(rows[at][column]) and not _has_date(rows[at])]
    if priced and (not titled or priced[-1] >= titled[-1] - 1):
        main = priced[-1]
    elif full:
        untitled = [at for at in unique if not rows[at][column]]
        main = (titled or untitled[:1] or unique or full)[-1]
    else:
        return None, []

    labels = list(rows[main])
    names = [labels[i] for i in filled]
    repeats = len(set(names)) < len(names) or (main in priced and main not in full)
    for at in (main + 1, main - 1):
        if 0 <= at < len(rows) and any(rows[at][i] for i in filled):
            joined = list(map(label_of, zip(_spanned(labels), _spanned(rows[at]), strict=True)))
            if repeats and len({joined[i] for i in filled}) == len(filled):
                labels = [joined[i] if i in filled else "" for i in range(size)]
                break
    # A column of large numbers can pass for dates; it keeps its name if another is named as them.
    own = labels[column] if any(map(names_a_date, labels)) else ""
    labels[column] = next(filter(names_a_date, (row[column] for row in rows[main:])), own)
    return above[main], labels[: max(_length(labels), column + 1)] if main in full else labels


def _lacks_first_name(row: Row, column: int) -> bool:
    """R writes no heading over its row names."""
    named = [at for at, cell in enumerate(row) if names_a_date(cell)]
    return named[0] == column - 1 if named else column == 0 and any(map(role_of, row[:1]))


def _names_prices(row: Row, column: int, full: bool) -> bool:
    roles = {role[0] for at, cell in enumerate(row) if at != column and (role := role_of(cell))}
    return bool(roles & {"close", "adjusted"}) and (full or len(roles) > 2)


def _spanned(row: Row) -> Row:
    """A row in which each blank takes the text to its left, as under a merged cell."""
    spanned = row[:2]
    for cell in row[2:]:
        spanned.append(cell or spanned[-1])
    return spanned


def dated_rows(
    layout: Layout, grid: pd.DataFrame, source: str, day_first: bool | None
) -> DatedRows:
    """The dated rows of `grid`, which starts below the header. Others are skipped or refused."""
    width, grid = len(layout.labels), grid.set_axis(grid.index + 1)
    cells = grid.reindex(columns=range(width))
    cells = cells.astype(TEXT).set_axis(layout.labels, axis=1)
    times, rest = split_times(cells, source, day_first)
    rows = DatedRows(source, times, rest)
    if times.hasnans:
        _check_undated(rows, cells, layout)
        rows = rows.only(times.notna())
    if (events := _events(rows.cells)).any():
        rows.note(f"skipped {counted(events.sum(), 'row')} announcing a dividend or a split")
        rows = rows.only(~events)
    _check_lengths(rows, grid.reindex(rows.cells.index), width)
    if layout.header is None:
        _name_by_position(rows)
    else:
        rows.cells = rows.cells.drop(columns=_unnamed_clutter(rows.cells))
    return rows


def _check_undated(rows: DatedRows, cells: pd.DataFrame, layout: Layout) -> None:
    """Blank rows, remarks, totals and the same header again are harmless. Lost data is not."""
    dated = cells.index[rows.times.notna()]
    undated = cells[rows.times.isna()].apply(as_text)
    undated = undated[(undated != "").any(axis=1)]
    if undated.empty:
        return
    dates = undated[date_columns(cells, rows.source)[0]]
    values = undated[rows.cells.columns]
    has_number = values.apply(are_numbers).any(axis=1)
    inside = undated.index < (dated[-1] if len(dated) else np.inf)
    remark = dates.str.contains(r"^#|total|sum|average|mean|note|source|page", case=False)
    datelike = dates.str.match(r"([A-Za-z]{3,9}\W*)?\d")
    lost = has_number & ~remark & (inside | datelike)
    if lost.any() or not len(dated):
        row = lost.idxmax()
        raise DataError(
            f"{rows.source}, row {row}: {dates[row][:40]!r} is not a date like those of the other "
            "rows. Correct it (2024-01-31 is always understood), or remove the row."
        )
    header = {*(layout.header or ())} - {""}
    named = values.apply(lambda text: ~are_missing(text)).sum(axis=1)
    headings = (
        inside & ~has_number & ~dates.str.startswith("#") & (named >= max(1, len(header) - 2))
    )
    for row, line in zip(undated.index[headings], undated[headings].to_numpy(), strict=True):
        own = [cell for cell in line if cell]
        if own != [cell for cell in layout.header or () if cell] and (
            header.intersection(own) or any(map(role_of, own))
        ):
            raise DataError(
                f"{rows.source}, row {row}: a second table starts, with other columns. "
                "Give each table its own file."
            )
    rows.note(f"skipped {counted(len(undated), 'row')} with no date, from row {undated.index[0]}")


def _events(cells: pd.DataFrame) -> Bools:
    """Rows such as "0.22 Dividend", which a table copied from a web page has between its bars."""
    events = np.zeros(len(cells), dtype=bool)
    if cells.shape[1] > 2:
        short = (cells.iloc[:, -1].fillna("") == "").to_numpy()
        events[short] = as_text(cells.iloc[short, 0]).str.fullmatch(_EVENT)
    return events


def _check_lengths(rows: DatedRows, grid: pd.DataFrame, width: int) -> None:
    """Refuse a row whose cells may have slipped into the wrong columns."""
    for column in grid.columns[width:]:
        if (extra := are_numbers(as_text(grid[column]))).any():
            raise DataError(
                f"{rows.source}, row {extra.idxmax()}: more cells than the {width} columns. "
                "Put quotes around numbers that contain the separator, or name the extra column."
            )
    if not grid.iloc[:, -1].hasnans:
        return
    # Some programs drop the empty cells that end a row; then its neighbours are short as well.
    lengths = pd.Series(grid.iloc[:, :width].notna().to_numpy().sum(axis=1), grid.index)
    neighbours = np.fmin(lengths.shift(1), lengths.shift(-1))
    short = (lengths < neighbours) & (lengths > width - rows.cells.shape[1])
    if short.any():
        row = short.idxmax()
        raise DataError(
            f"{rows.source}, row {row}: {lengths[row]} cells where the rows beside it have "
            f"{neighbours[row]:.0f}. Add separators for the empty cells, or remove the row."
        )


def _unnamed_clutter(cells: pd.DataFrame) -> list[str]:
    """Columns with no name that are empty or only count the rows."""
    clutter = []
    for label in cells:
        if re.fullmatch(r"column \d+|#|index|id|no\.?|row", label.lower()):
            text = as_text(cells[label].iloc[:1000])
            counts = text.str.fullmatch(r"\d{1,9}").all() and text.is_unique
            if counts or (as_text(cells[label]) == "").all():
                clutter.append(label)
    return clutter


def _name_by_position(rows: DatedRows) -> None:
    """Name the columns of a file with no header, if their values are open, high, low and close."""
    cells = rows.cells
    numeric = [label for label in cells if mostly_numbers(cells[label])]
    numeric = [label for label in numeric if (as_text(cells[label]) != "").any()]
    rows.cells = cells[numeric]
    if len(numeric) == 1:
        rows.cells = rows.cells.set_axis([source_name(rows.source)], axis=1)
    if len(numeric) < 4:
        return
    sample = rows.only(np.arange(len(cells)) < 1000)
    sample.usual_mark, sample.decimal = ".", ","  # either mark keeps the order of prices
    open, high, low, close = sample.numbers(numeric[:4]).values()
    outside = (high < np.maximum(open, close)) | (low > np.minimum(open, close))
    # Newest first or not, an open lies nearer the close before it than a close to the open before.
    order = np.argsort(sample.times.asi8)
    open, close = open[order], close[order]
    gaps, swapped_gaps = np.abs(open[1:] - close[:-1]), np.abs(close[1:] - open[:-1])
    if outside.mean() <= 0.1 and np.nansum(gaps) <= 1.2 * np.nansum(swapped_gaps):
        names = dict(zip(numeric, ["Open", "High", "Low", "Close", "Volume"], strict=False))
        rows.cells = rows.cells.rename(columns=names)
        rows.note(f"no header, so its columns were taken as {', '.join(names.values())}")
