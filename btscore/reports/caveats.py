"""Sentences about what a report's numbers leave out or rest on."""

from collections.abc import Iterator

import numpy as np

from btscore.bets.doubts import as_income, may_be_fees
from btscore.bets.performance import curve_of
from btscore.data.clock import time_labels
from btscore.reports.report import Report
from btscore.text import counted


def caveats(report: Report) -> Iterator[str]:
    accounting, curve, record = report.accounting, report.curve, report.record
    if report.cheat_on_close:
        yield "Cheat-on-close was on."
    if report.cheat_on_open:
        yield "Cheat-on-open was on: it could see a bar's open before trading at it."
    yield from (f"In doubt: {doubt}." for doubt in report.doubts)
    if curve.wiped_out:
        ruin = np.argmax((curve.growth <= 0) | np.isnan(curve.returns))
        date = time_labels(report.record.time, [ruin])[0]
        yield f"The account was wiped out on {date}. Later bets have no return to weigh."
    if refused := accounting["refused_orders"]:
        yield f"The broker refused {counted(refused, 'order')}."
    if abs(unassigned := accounting["unassigned"]) >= 0.005:
        yield f"Unassigned: {unassigned:+,.2f} of the account's change in value belongs to no bet."
    if abs(paid_in := accounting["paid_in"]) >= 0.005 or record.flows.any():
        paid = f"Cash of {abs(paid_in):,.2f} was paid {'in' if paid_in > 0 else 'out'}."
        if record.flows.any():
            first, second = (curve_of(x).growth[-1] - 1 for x in (record, as_income(record)))
            yield (
                f"{paid} As deposits or withdrawals, the return is {first:+.1%}; as income or "
                f"fees, {second:+.1%}. The {'second' if may_be_fees(record) else 'first'} is shown."
            )
        else:
            yield f"{paid} Returns leave it out."
    if (strategies := accounting["strategies_in_account"]) > 1:
        yield f"{strategies} strategies shared the account. These figures are this one's part."


def counted_apart(report: Report) -> Iterator[str]:
    """The bets that are flagged, or that some score leaves out."""
    trades, forecasts = report.scores["trade"], report.scores["forecast"]
    for count, noun, fate in (
        (trades["count_open"], "trade", "still open, marked at the last close"),
        (trades["count_at_or_below_half"], "trade", "stated at 0.5 or less, with no weight in PWA"),
        (forecasts["count_at_or_below_half"], "forecast", "of exactly 0.5, calling no side"),
        (forecasts["count_zero_move"], "forecast", "of a zero move, not scored"),
        (forecasts["count_past_end"], "forecast", "past the end of the data, not scored"),
        (forecasts["count_without_return"], "forecast", "from a price of zero, with no return"),
    ):
        if count:
            yield f"{counted(int(count), noun)} {fate}"
