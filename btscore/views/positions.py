"""What to hold next, as a sentence and as a table."""

from btscore.reports.positions import NextPosition, OpenOrder
from btscore.reports.report import Report
from btscore.text import counted, listed
from btscore.views.document import Table
from btscore.views.format import or_dash, percent, price


def position_sentence(report: Report, *, with_chance: bool) -> str:
    """One instrument's position and orders, or how many a portfolio has."""
    positions = report.next_positions
    if len(positions) == 1:
        text = _one_position(
            positions[0], "that close" if report.cheat_on_close else "the next open"
        )
        if with_chance and positions[0].p_up is not None:
            text += f" Chance of a rise: {percent(positions[0].p_up)}."
    else:
        held = sum(bool(x.units) for x in positions)
        ordered = sum(bool(x.order_units or x.other_orders) for x in positions)
        text = f"positions in {held:,} of {len(positions):,} instruments"
        text += "." if report.open_orders is None else f", and orders in {ordered or 'none'}."
    if report.open_orders is None:
        text += " Its orders for the next bar were not recorded."
    elif report.cheat_on_open:
        text += " It may order more once it has seen the open."
    return f"after {report.data['end'].replace('T', ' ')}, {text}"


def position_table(report: Report, most: int | None = None) -> Table:
    """A portfolio's instruments, or the `most` with the largest orders and positions."""
    positions = report.next_positions
    busy = [x for x in positions if not x.is_idle and len(positions) > 1]
    busy.sort(key=lambda x: (-abs(x.order_share or 0), -abs(x.share or 0)))
    headers = ["Instrument", "Units\nheld", "Share of\naccount", "Market\norder"]
    headers += ["Order's\nshare", "Chance of\na rise"]
    rows = [
        [
            x.instrument,
            _units(x.units),
            or_dash(x.share, percent),
            _trade(x.order_units) if x.order_units else "-",
            percent(abs(x.order_share)) if x.order_share else "-",
            or_dash(x.p_up, percent),
        ]
        for x in busy[:most]
    ]
    if all(x.p_up is None for x in busy):
        headers, rows = headers[:-1], [row[:-1] for row in rows]
    notes = [f"{x.instrument}: {_waiting(x.other_orders)}" for x in busy[:most] if x.other_orders]
    last = len(report.record) - 1
    stated = (x.forecasts["horizon"][x.forecasts["bar"] == last] for x in report.record.instruments)
    if len(horizons := {int(horizon) for own in stated for horizon in own}) == 1:
        notes.append(
            f"Each chance is from the next open to {counted(horizons.pop(), 'bar')} later."
        )
    if len(busy) > len(rows):
        notes.append(f"--details has {counted(len(busy) - len(rows), 'more instrument')}.")
    return Table("", headers, rows, notes)


def _one_position(position: NextPosition, when: str) -> str:
    text = f"{_holding(position.units, position.share)}."
    if units := position.order_units:
        text += f" At {when}, {_trade(units)} ({percent(abs(position.order_share or 0))})"
        left, share = position.units + units, (position.share or 0) + (position.order_share or 0)
        if position.units:
            is_closed = abs(left) <= 1e-9 * abs(units)
            text += ", to close it" if is_closed else f", to be {_holding(left, share)}"
        text += "."
    elif units is not None and not position.other_orders:
        text += " No order is due."
    return f"{text} Orders: {_waiting(position.other_orders)}" if position.other_orders else text


def _holding(units: float, share: float | None) -> str:
    if not units:
        return "no position"
    size = "" if share is None else f", {percent(abs(share))} of the account"
    return f"{'long' if units > 0 else 'short'} {_units(abs(units))} units{size}"


def _waiting(orders: list[OpenOrder]) -> str:
    def describe(order: OpenOrder) -> str:
        level = "" if order.price is None else f" {price(order.price)}"
        level += "" if order.limit is None else f" limit {price(order.limit)}"
        when = " once the entry fills" if order.after_entry else ""
        share = or_dash(order.share and abs(order.share), percent)
        return f"{_trade(order.units)} ({share}) at {order.kind}{level}{when}"

    return f"{listed(map(describe, orders), 400)}."


def _trade(units: float) -> str:
    return f"{'buy' if units > 0 else 'sell'} {_units(abs(units))}"


def _units(units: float) -> str:
    return price(units).rstrip("0").removesuffix(".")
