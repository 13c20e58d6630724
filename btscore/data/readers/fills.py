"""Read a table of fills, or of round trips as backtesting.py and vectorbt export them."""

import re
from dataclasses import dataclass, fields

import numpy as np
import pandas as pd

from btscore.arrays import Floats, Ints
from btscore.data.readers.columns import words
from btscore.data.readers.dates import names_a_date, split_times
from btscore.data.readers.forecasts import probabilities
from btscore.data.readers.numbers import are_missing, as_text, parse_columns
from btscore.data.readers.rows import DatedRows
from btscore.errors import DataError
from btscore.text import counted, listed

_FEES = "fee, fees, commission, commissions, comm, ibcommission"
_NAMES = {
    "size": "filled qty, filled quantity, size, quantity, qty, units, shares, contracts",
    "price": "fill price, avg price, average price, trade price, t price, price",
    "entry price": "entry price, avg entry price, open price",
    "exit price": "exit price, avg exit price, close price",
    "side": "side, direction, action, buy sell, type",
    "instrument": "instrument, symbol, ticker, asset, column",
    "probability": "probability",
    "pnl": "pnl, net pnl",
    "status": "status",
}
_SIDES = {
    **dict.fromkeys(("buy", "b", "bot", "bought", "long", "cover", "buy to cover", "1"), 1.0),
    **dict.fromkeys(("sell", "s", "sld", "sold", "short", "sell short", "-1"), -1.0),
}
_SIDES |= {f"{x} to {y}": _SIDES[x] for x in ("buy", "sell") for y in ("open", "close")}
_UNFILLED = r"cancell?ed|rejected|expired|pending|submitted"


@dataclass(frozen=True)
class FillTable:
    """Fills as a table gives them. `row` is the row that messages cite."""

    row: Ints
    time: pd.DatetimeIndex
    instrument: pd.Index  # "" if the table names none
    size: Floats
    price: Floats
    fee: Floats
    probability: Floats

    def take(self, chosen: Ints) -> "FillTable":
        return FillTable(*(getattr(self, column.name)[chosen] for column in fields(self)))


def holds_fills(rows: DatedRows) -> bool:
    """Whether a table has a size and a price, as fills do and forecasts do not."""
    roles = _roles(rows)
    return "entry price" in roles or {"size", "price"} <= roles.keys()


def fills_of(rows: DatedRows, multiplier: float) -> FillTable:
    """The table's fills in order of time. A round trip gives two.

    For one that is still open, the second has a size of 0 and its latest price, or is absent.
    """
    roles = _roles(rows)
    is_trips = "entry price" in roles
    for role in ("size", "exit price" if is_trips else "price"):
        if role not in roles:
            raise DataError(
                f"{rows.source} has no column of {role}s among {listed(rows.cells)}. Fills need "
                "time, size and price; round trips need size, and an entry and exit time and price."
            )
    if undated := next((x for x in rows.notes if re.search("dropped .* no date", x)), None):
        raise DataError(f"{undated.replace('dropped', 'it has')} Each fill needs its time.")
    if "status" in roles:
        unfilled = as_text(rows.cells[roles["status"]]).str.fullmatch(_UNFILLED, case=False)
        if unfilled.any():
            raise DataError(
                f"{rows.source}, row {unfilled.idxmax()}: its status says that the order was not "
                "filled. Keep only the rows of fills."
            )
    count, blank = len(rows.cells), pd.Series("", rows.cells.index)
    table = FillTable(
        row=rows.cells.index.to_numpy(),
        time=rows.times,
        instrument=pd.Index(as_text(rows.cells.get(roles.get("instrument"), blank))),
        size=_sizes(rows, roles),
        price=_numbers(rows, roles["entry price" if is_trips else "price"]),
        fee=_fees(rows, "", "entry"),
        probability=probabilities(rows, roles["probability"])
        if "probability" in roles
        else np.full(count, np.nan),
    )
    if not table.size.all():
        rows.note(f"skipped {counted((table.size == 0).sum(), 'row')} with a size of 0")
    if is_trips:
        table = _with_exits(table, rows, roles, multiplier)
    else:  # in a table that is newest first, so are the fills of one day
        order = np.arange(count)[:: -1 if _is_newest_first(table.time) else 1]
        table = table.take(order[np.argsort(table.time.asi8[order], kind="stable")])
    if not table.size.any():
        raise DataError(f"{rows.source} has no fill with a size.")
    is_mark = is_trips & table.time.notna() & ~np.isnan(table.price)
    return table.take(np.flatnonzero((table.size != 0) | is_mark))


def _roles(rows: DatedRows) -> dict[str, str]:
    labels = {" ".join(words(label)): label for label in reversed(rows.cells.columns)}
    labels |= {name.replace(" ", ""): label for name, label in labels.items()}
    return {
        role: labels[name]
        for role, names in _NAMES.items()
        for name in names.replace(" ", "").split(",")[::-1]
        if name in labels
    }


def _numbers(rows: DatedRows, label: str, *, required: bool = True) -> Floats:
    """Not `rows.numbers`, which takes -999 for a missing value: here it is a sale."""
    column = rows.cells[label]
    if column.dtype.kind in "fiu":
        values = column.to_numpy(dtype=np.float64, na_value=np.nan)
    else:
        values = parse_columns(rows.cells, [label], rows.source, rows.decimal, rows.usual_mark)[
            label
        ]
    if (wrong := np.isinf(values) | (np.isnan(values) & required)).any():
        raise DataError(
            f"{rows.source}, row {column.index[wrong.argmax()]}: {label} has no number. "
            "Fill it in, or remove the row."
        )
    return values


def _sizes(rows: DatedRows, roles: dict[str, str]) -> Floats:
    """Signed units, by the column of sides if there is one."""
    sizes = _numbers(rows, roles["size"])
    if "side" not in roles:
        if "entry price" not in roles and len(sizes) > 1 and (sizes >= 0).all():
            rows.note("every size is positive and no column gives a side, so all are purchases")
        return sizes
    text = as_text(rows.cells[roles["side"]])
    sides = text.str.lower().str.replace("_", " ").map(_SIDES).to_numpy(float, na_value=np.nan)
    if np.isnan(sides).all() and words(roles["side"]) == ["type"]:  # market or limit
        return _sizes(rows, {role: x for role, x in roles.items() if role != "side"})
    if (wrong := np.isnan(sides) | ((sides > 0) & (sizes < 0))).any():
        at = wrong.argmax()
        raise DataError(
            f"{rows.source}, row {text.index[at]}: cannot tell the side from "
            f"{text.iloc[at][:40]!r} with a size of {sizes[at]:g}. Write buy or sell, and no "
            "negative size for a purchase."
        )
    return sides * np.abs(sizes)


def _fee_labels(rows: DatedRows, *prefixes: str) -> list[str]:
    names = {f"{prefix} {name}".strip() for prefix in prefixes for name in _FEES.split(", ")}
    names |= (
        {"comm fee", "fees comm", "commission fee", "commission fees"} if "" in prefixes else set()
    )
    return [label for label in rows.cells if " ".join(words(label)) in names]


def _fees(rows: DatedRows, *prefixes: str) -> Floats:
    """The sum of the columns of fees. Brokers that show cash flows write fees as negative."""
    total = np.zeros(len(rows.cells))
    for label in _fee_labels(rows, *prefixes):
        fees = np.nan_to_num(_numbers(rows, label, required=False))
        if fees.sum() < 0:
            rows.note(f"{label} is negative on balance, and is taken as money paid")
        total += -fees if fees.sum() < 0 else fees
    return total


def _is_newest_first(time: pd.DatetimeIndex) -> bool:
    return bool(time.is_monotonic_decreasing and time[0] > time[-1])


def _with_exits(
    entries: FillTable,
    rows: DatedRows,
    roles: dict[str, str],
    multiplier: float,
) -> FillTable:
    entered, exited = _entry_and_exit_times(rows)
    price = _numbers(rows, roles["exit price"], required=False)
    is_open = exited.isna()
    if "status" in roles:  # vectorbt marks an open trade at the last bar
        is_open |= (as_text(rows.cells[roles["status"]]).str.lower() == "open").to_numpy()
    if (wrong := ~is_open & (np.isnan(price) | (exited < entered))).any():
        raise DataError(
            f"{rows.source}, row {entries.row[wrong.argmax()]}: the exit has no price, or comes "
            "before the entry. For a trade that is still open, leave the exit's time empty."
        )
    # One fee for a whole round trip is shared by the worth of its two fills.
    whole, closed = _fees(rows, ""), ~is_open
    if "pnl" in roles:
        gain = entries.size * multiplier * (price - entries.price)
        missing = (
            gain - entries.fee - _fees(rows, "exit") - _numbers(rows, roles["pnl"], required=False)
        )
        whole = whole + _unlisted_costs(rows, np.nan_to_num(missing * closed), entries, multiplier)
    worth = np.abs([entries.price, np.where(closed, price, 0.0)])
    later = np.divide(worth[1], worth.sum(axis=0), out=np.zeros(len(price)), where=worth[1] > 0)
    both = FillTable(
        row=np.tile(entries.row, 2),
        time=entered.append(exited),
        instrument=entries.instrument.append(entries.instrument),
        size=np.append(entries.size, -entries.size * closed),
        price=np.append(entries.price, price),
        fee=np.append(
            _fees(rows, "entry") + whole * (1 - later), _fees(rows, "exit") + whole * later
        ),
        probability=np.append(entries.probability, np.full(len(price), np.nan)),
    )
    # At one time, older trades leave first, then those that come and go, and then new ones enter.
    brief = exited == entered
    turn = np.append(np.where(brief & closed, 1, 2), np.where(brief, 1, 0))
    place = np.tile(np.arange(len(price)) * (-1 if _is_newest_first(entered) else 1), 2)
    return both.take(np.lexsort((place, turn, both.time.asi8)))


def _unlisted_costs(
    rows: DatedRows, missing: Floats, trips: FillTable, multiplier: float
) -> Floats:
    """What the table's own P&L falls short of that from its prices and fees: further costs."""
    worth = np.abs(trips.size * trips.price * multiplier)
    missing = np.where(np.abs(missing) > 0.011 + 1e-5 * worth, missing, 0.0)
    if np.abs(missing).sum() > 0.02 * worth.sum() or (missing < -1e-3 * worth).mean() > 0.1:
        raise DataError(
            f"{rows.source}, row {trips.row[np.abs(missing).argmax()]}: its PnL does not follow "
            "from its size, prices and fees. Give a future's --multiplier (multiplier=), or "
            "remove that column."
        )
    if missing.sum() <= 0:
        return np.zeros(len(missing))
    rows.note(f"its PnL shows {missing.sum():,.2f} of costs in no other column, counted as fees")
    return missing


def _entry_and_exit_times(rows: DatedRows) -> tuple[pd.DatetimeIndex, pd.DatetimeIndex]:
    """The table is dated by one of the two, unless by an index of its own."""
    found = []
    for names in ({"entry", "open"}, {"exit", "close"}):
        labels = [x for x in rows.cells if names & {*words(x)} and names_a_date(x)]
        cells = rows.cells[labels]
        if not labels:
            found.append(rows.times)
        elif are_missing(as_text(cells[labels[0]])).all():
            found.append(pd.DatetimeIndex([pd.NaT] * len(cells), dtype=rows.times.dtype))
        else:
            times = split_times(cells, rows.source, rows.day_first)[0]
            if (unread := times.isna() & ~are_missing(as_text(cells[labels[0]]))).any():
                raise DataError(f"{rows.source}, row {unread.idxmax()}: {labels[0]} is no date.")
            found.append(times)
    entered, exited = found
    if entered is exited or entered.hasnans or (entered.tz is None) != (exited.tz is None):
        raise DataError(
            f"{rows.source}: round trips need the columns Entry Time and Exit Time, with an entry "
            "in every row, and a time zone in both or in neither."
        )
    exited = exited if entered.tz is None else exited.tz_convert(entered.tz)
    return entered.as_unit("us"), exited.as_unit("us")
