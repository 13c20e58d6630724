"""Find the table in a grid of cells: its header, its dated rows, and the rows to skip or refuse."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd

from btscore.arrays import Bools
from btscore.data.readers.columns import names_tickers, role_of
from btscore.data.readers.dates import (
    date_columns,
    is_date,
    names_a_date,
    refuse_other_calendars,
    split_times,
)
from btscore.data.readers.numbers import (
    MISSING,
    TEXT,
    are_missing,
    are_numbers,
    as_text,
    mostly_numbers,
)
from btscore.data.readers.rows import DatedRows, column_labels, label_of, source_name
from btscore.errors import DataError
from btscore.text import counted

Row = list[str]
HEAD = 300  # rows in which the table must begin
_NUMBER = re.compile(r"\D{0,5}\d[\d.,'\u2019\s]*([eE][-+]?\d+)?[^\d;|\t]{0,5}")
_PLAIN = re.compile(r"-?(\d+\.\d+|\d{1,7})")
_ONLY_DIGITS = re.compile(r"\W*\d[\d\W]*")
_EVENT = r"[\d.,:/]+\s+(Dividends?|Stock Splits?|Capital Gains?)"


@dataclass(frozen=True)
class Layout:
    start: int  # position of the first row of data
    labels: list[str]
    header: Row | None
    dated: int  # how many of the first rows hold a date and a number
    column: int  # position of the dates


def find_layout(grid: pd.DataFrame, source: str) -> Layout | None:
    """The layout of the table in `grid`, or None if no row has a date and a number."""
    rows = _as_lists(grid)
    numeric = [row for row in rows if any(map(_NUMBER.fullmatch, row))]
    for bare in (False, True):
        dated = [
            (at, column)
            for at, row in enumerate(rows)
            for column, cell in enumerate(row[:12])
            if _may_be_date(cell, bare)
            and any(map(_NUMBER.fullmatch, row[:column] + row[column + 1 :]))
        ]
        if 4 * len(dated) > len(numeric):
            break
        refuse_other_calendars(numeric, source)
    if not dated:
        return None
    counts = Counter(column for _, column in dated)
    column = min(column for column in counts if 2 * counts[column] > max(counts.values()))
    body = [at for at, where in dated if where == column]

    start = body[0]
    for at in range(start - 1, -1, -1):  # earlier rows may have no values, or a damaged date
        cell = "".join(rows[at][column : column + 1])
        damaged = _NUMBER.match(cell) and _count_numbers(rows[at]) > bare
        if _may_be_date(cell, bare) or (damaged and not _is_heading(rows[at])):
            start = at
        elif any(rows[at]):
            break
    # A heading further down may start another table, whose shape says nothing of this one's.
    end = next((at for at in range(body[0], len(rows)) if _is_heading(rows[at])), len(rows))
    first = [at for at in body if at < end]
    filled = {i for at in first for i, cell in enumerate(rows[at]) if cell and i != column}
    width = Counter(_length(rows[at]) for at in first).most_common(1)[0][0]
    header, labels = _header(rows[:start], column, filled, width)
    return Layout(
        start, column_labels(labels or [""] * (max(filled) + 1)), header, len(body), column
    )


def _as_lists(grid: pd.DataFrame) -> list[Row]:
    rows = grid.to_numpy().tolist()
    return [[x.replace("\n", " ").strip() for x in row if x == x] for row in rows]


def _is_heading(row: Row) -> bool:
    """Whether a row has words beyond its first cell, and neither numbers nor dates."""
    if any(map(_ONLY_DIGITS.fullmatch, row)) or _has_date(row):
        return False
    return any(cell and not re.fullmatch(MISSING, cell) for cell in row[1:])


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
    length = len(row)
    while length and not row[length - 1]:
        length -= 1
    return length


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
    names = [x for i, x in enumerate(labels) if i in filled or (i != column and role_of(x))]
    repeats = len(set(names)) < len(names) or (main in priced and main not in full)
    for at in (main + 1, main - 1):
        if 0 <= at < len(rows) and any(rows[at][i] for i in filled):
            joined = list(
                map(
                    label_of,
                    zip(_fill_merged_cells(labels), _fill_merged_cells(rows[at]), strict=True),
                )
            )
            if repeats and len({joined[i] for i in filled}) == len(filled):
                # A ticker that lists late has headings but no values among the first rows.
                named = filled | {i for i in range(size) if labels[i] or rows[at][i]} - {column}
                labels = [joined[i] if i in named else "" for i in range(size)]
                break
    # A column of large numbers can pass for dates; it keeps its name if another is named as them.
    own = labels[column] if any(map(names_a_date, labels)) else ""
    labels[column] = next(filter(names_a_date, (row[column] for row in rows[main:])), own)
    return above[main], labels[: max(_length(labels), column + 1)] if main in full else labels


def _lacks_first_name(row: Row, column: int) -> bool:
    """R, among others, writes no heading over the dates. "3 Month" is no such heading."""
    named = [at for at, cell in enumerate(row) if names_a_date(cell) and not re.search(r"\d", cell)]
    if named:
        return named[0] == column - 1
    if any(map(role_of, row)):  # then a first name with no role may be that of the dates
        return column == 0 and bool(role_of(row[0]))
    return column == 0 and all(row) and (len(row) > 1 or " " not in row[0])


def _names_prices(row: Row, column: int, full: bool) -> bool:
    roles = {role[0] for at, cell in enumerate(row) if at != column and (role := role_of(cell))}
    return bool(roles & {"close", "adjusted"}) and (full or len(roles) > 2)


def _fill_merged_cells(row: Row) -> Row:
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
    second = _second_table(grid, layout)
    grid = grid if second is None else grid.loc[: second - 1]
    cells = grid.reindex(columns=range(width))
    cells = cells.astype(TEXT).set_axis(layout.labels, axis=1)
    times, rest = split_times(cells, source, day_first)
    rows = DatedRows(source, times, rest)
    if second is not None:
        rows.note(f"read the first table only, and left out another from row {second}")
    if times.hasnans:
        _check_undated(rows, cells, layout)
        rows = rows.only(times.notna())
    if (events := _events(rows.cells)).any():
        rows.note(f"skipped {counted(events.sum(), 'row')} announcing a dividend or a split")
        rows = rows.only(~events)
    _check_lengths(
        rows, grid if len(grid) == len(rows.cells) else grid.loc[rows.cells.index], width
    )
    if layout.header is None:
        _name_by_position(rows)
    else:
        rows.cells = rows.cells.drop(columns=_unnamed_clutter(rows.cells))
    return rows


def _second_table(grid: pd.DataFrame, layout: Layout) -> int | None:
    """The row at which a title or a blank row sets off another table, not more of the first."""
    dates = grid.iloc[:, layout.column]
    header = [cell for cell in layout.header or () if cell]
    undated = np.flatnonzero(~dates.str.contains(r"\d", na=False).to_numpy(bool))
    if len(undated):
        undated = undated[(grid.iloc[undated].fillna("") != "").any(axis=1)]
    for at in undated[undated > 0][:1000].tolist():
        rows = _as_lists(grid.iloc[max(at - 30, 0) : at + 30])
        cells = ["".join(row[layout.column : layout.column + 1]) for row in rows]
        dated = [i for i, x in enumerate(cells) if _length(rows[i]) > 1 and _may_be_date(x, True)]
        here = min(at, 30)
        above = max((i for i in dated if i < here), default=None)
        below = min((i for i in dated if i > here), default=None)
        if above is None or below is None or here in dated:
            continue
        between = rows[above + 1 : below]
        width = _length(rows[below])
        fit = [row for row in between if _is_heading(row) and _length(row) + 1 >= width]
        headings = [[cell for cell in row if cell] for row in fit]
        others = [row for row in between if row not in fit]
        if not others or any(_count_numbers(row[1:]) for row in others):
            continue
        titled = any(map(any, others))
        restarts = cells[below : below + 2] == as_text(dates.iloc[:2]).tolist()
        restarts &= not names_tickers(header)
        other_columns = bool(headings) and header not in headings
        # Prices that go on under another header are refused later, so that none are lost.
        more_prices = any(role_of(cell) for row in headings for cell in row[1:]) and not restarts
        other_dates = (titled or headings) and _precision(cells[below]) != _precision(cells[above])
        if other_dates or (other_columns and not more_prices) or (titled and restarts):
            return int(grid.index[at - here + above + 1])
    return None


def _precision(date: str) -> int:
    """1 for a year, 2 for a month and 3 for a day, however it is written."""
    packed = {4: 1, 6: 2}.get(len(date), 3)
    return packed if date.isdigit() else min(len(re.findall(r"\d+|[^\W\d]+", date)), 3)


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
        if short.any():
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
    for text in (as_text(cells[label]) for label in cells if label not in numeric):
        # Tickers tell apart the rows of one date, or each has a block of rows.
        are_blocks = (text != text.shift()).sum() == text.nunique() <= len(text) / 2
        is_key = not pd.MultiIndex.from_arrays([rows.times, text]).has_duplicates
        has_repeats = rows.times.duplicated().mean() > 0.3
        if text.nunique() > 1 and (text != "").all() and is_key and (are_blocks or has_repeats):
            rows.cells = rows.cells.assign(Ticker=text)
            break
    if len(numeric) < 4:
        return
    sample = rows.only(np.arange(len(cells)) < 1000)
    sample.usual_mark, sample.decimal = ".", ","  # either mark keeps the order of prices
    open, high, low, close = sample.numbers(numeric[:4]).values()
    outside = (high < np.maximum(open, close)) | (low > np.minimum(open, close))
    # Newest first or not, an open lies nearer the close before it than a close to the open before.
    tickers = pd.factorize(sample.cells.get("Ticker", np.zeros(len(close))))[0]
    order = np.lexsort((sample.times.asi8, tickers))
    open, close = open[order], close[order]
    same = np.diff(tickers[order]) == 0
    gaps, swapped_gaps = np.abs(open[1:] - close[:-1])[same], np.abs(close[1:] - open[:-1])[same]
    if outside.mean() <= 0.1 and np.nansum(gaps) <= 1.2 * np.nansum(swapped_gaps):
        names = dict(zip(numeric, ["Open", "High", "Low", "Close", "Volume"], strict=False))
        rows.cells = rows.cells.rename(columns=names)
        rows.note(f"no header, so its columns were taken as {', '.join(names.values())}")
