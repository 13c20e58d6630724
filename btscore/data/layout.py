"""Where the table lies among a file's first rows, and what its columns are called."""

import re
from collections import Counter
from dataclasses import dataclass

from btscore.data.columns import role_of
from btscore.data.dates import is_date, names_a_date
from btscore.data.table import distinct, label_of

Row = list[str]
HEAD = 300  # rows in which the table must begin
_NUMBER = re.compile(r"\D{0,5}\d[\d.,'\u2019\s]*([eE][-+]?\d+)?[^\d;|\t]{0,5}")


@dataclass(frozen=True)
class Layout:
    start: int  # position of the first row of data
    labels: list[str]
    header: Row | None
    dated_rows: int  # how many of the first rows hold a date and a number


def find_layout(rows: list[Row]) -> Layout | None:
    """The layout of the table in `rows`, or None if none of them has a date and a number."""
    rows = [[cell.strip() for cell in row] for row in rows]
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
    return Layout(start, distinct(labels or [""] * (max(filled) + 1)), header, len(body))


def _may_be_date(cell: str, bare: bool) -> bool:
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
