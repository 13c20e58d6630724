"""The dated rows of a grid. Anything else is skipped and counted, or refused."""

import re

import numpy as np
import pandas as pd

from btscore.arrays import Bools
from btscore.data.columns import role_of
from btscore.data.dates import date_columns, split_times
from btscore.data.layout import Layout
from btscore.data.numbers import are_missing, are_numbers, as_text, mostly_numbers
from btscore.data.table import Table, source_name
from btscore.errors import DataError
from btscore.text import counted

_EVENT = r"[\d.,:/]+\s+(Dividends?|Stock Splits?|Capital Gains?)"


def table_of(layout: Layout, grid: pd.DataFrame, source: str, day_first: bool | None) -> Table:
    width = len(layout.labels)
    cells = grid.set_axis(range(grid.shape[1]), axis=1).reindex(columns=range(width))
    cells = cells.astype("str").set_axis(layout.labels, axis=1)
    times, rest = split_times(cells, source, day_first)
    table = Table(source, times, rest)
    if times.hasnans:
        _check_undated(table, cells, layout)
        table = table.only(times.notna())
    if (events := _events(table.cells)).any():
        table.note(f"skipped {counted(events.sum(), 'row')} announcing a dividend or a split")
        table = table.only(~events)
    _check_lengths(
        table, grid.loc[table.cells.index] if len(table.cells) < len(grid) else grid, width
    )
    if layout.header is None:
        _name_by_position(table)
    else:
        table.cells = table.cells.drop(columns=_unnamed_clutter(table.cells))
    return table


def _check_undated(table: Table, cells: pd.DataFrame, layout: Layout) -> None:
    """Blank rows, remarks, totals and the same header again are harmless. Lost data is not."""
    dated = cells.index[table.times.notna()]
    undated = cells[table.times.isna()].apply(as_text)
    undated = undated[(undated != "").any(axis=1)]
    if undated.empty:
        return
    dates = undated[date_columns(cells, table.source)[0]]
    values = undated[table.cells.columns]
    has_number = pd.Series(False, index=undated.index)
    for label in values:
        has_number |= are_numbers(values[label])
    inside = undated.index < (dated[-1] if len(dated) else np.inf)
    remark = dates.str.contains(r"^#|total|sum|average|mean|note|source|page", case=False)
    datelike = dates.str.match(r"([A-Za-z]{3,9}\W*)?\d")
    lost = has_number & ~remark & (inside | datelike)
    if lost.any() or not len(dated):
        row = lost.idxmax()
        raise DataError(
            f"{table.source}, row {row}: {dates[row][:40]!r} is not a date like those of the other "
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
                f"{table.source}, row {row}: a second table starts, with other columns. "
                "Give each table its own file."
            )
    table.note(f"skipped {counted(len(undated), 'row')} with no date, from row {undated.index[0]}")


def _events(cells: pd.DataFrame) -> Bools:
    """Rows such as "0.22 Dividend", which a table copied from a web page has between its bars."""
    events = np.zeros(len(cells), dtype=bool)
    if cells.shape[1] > 2:
        short = (cells.iloc[:, -1].fillna("") == "").to_numpy()
        events[short] = as_text(cells.iloc[short, 0]).str.fullmatch(_EVENT)
    return events


def _check_lengths(table: Table, grid: pd.DataFrame, width: int) -> None:
    """Refuse a row whose cells may have slipped into the wrong columns."""
    for column in grid.columns[width:]:
        if (extra := are_numbers(as_text(grid[column]))).any():
            raise DataError(
                f"{table.source}, row {extra.idxmax()}: more cells than the {width} columns. "
                "Put quotes around numbers that contain the separator, or name the extra column."
            )
    if not grid.iloc[:, -1].hasnans:
        return
    # Some programs drop the empty cells that end a row; then its neighbours are short as well.
    lengths = pd.Series(grid.iloc[:, :width].notna().to_numpy().sum(axis=1), grid.index)
    neighbours = np.fmin(lengths.shift(1), lengths.shift(-1))
    short = (lengths < neighbours) & (lengths > width - table.cells.shape[1])
    if short.any():
        row = short.idxmax()
        raise DataError(
            f"{table.source}, row {row}: {lengths[row]} cells where the rows beside it have "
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


def _name_by_position(table: Table) -> None:
    """Name the columns of a file with no header, if their values are open, high, low and close."""
    cells = table.cells
    numeric = [label for label in cells if mostly_numbers(cells[label])]
    numeric = [label for label in numeric if (as_text(cells[label]) != "").any()]
    table.cells = cells[numeric]
    if len(numeric) == 1:
        table.cells = table.cells.set_axis([source_name(table.source)], axis=1)
    if len(numeric) < 4:
        return
    sample = table.only(np.arange(len(cells)) < 1000)
    sample.usual_mark, sample.decimal = ".", ","  # either mark keeps the order of prices
    open, high, low, close = sample.numbers(numeric[:4]).values()
    outside = (high < np.maximum(open, close)) | (low > np.minimum(open, close))
    # Newest first or not, an open lies nearer the close before it than a close to the open before.
    order = np.argsort(sample.times.asi8)
    open, close = open[order], close[order]
    swapped = np.nansum(np.abs(open[1:] - close[:-1])) > 1.2 * np.nansum(
        np.abs(close[1:] - open[:-1])
    )
    if outside.mean() <= 0.1 and not swapped:
        names = dict(zip(numeric, ["Open", "High", "Low", "Close", "Volume"], strict=False))
        table.cells = table.cells.rename(columns=names)
        table.note(f"no header, so its columns were taken as {', '.join(names.values())}")
