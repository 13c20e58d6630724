"""Make each strategy's report: its record, with the assumptions that the run was made under."""

import inspect
import math
import re
from contextlib import suppress
from typing import Any

import numpy as np

from btscore.analyzers.journal import Journal
from btscore.analyzers.ledger import Ledger
from btscore.analyzers.reading import Reading, read
from btscore.reports.report import Report
from btscore.text import counted


def report_of(ledger: Ledger, strategy: Any) -> Report:
    """The strategy's report so far. The ledger is read once for all strategies and analyzers."""
    state = [(journal.step, len(journal.forecasts)) for journal in ledger.journals]
    state += [(journal.first_step or 0, journal.notes.total()) for journal in ledger.journals]
    if ledger.read_at != state:
        parts = zip(ledger.strategies, ledger.journals, read(ledger), strict=True)
        ledger.reports = {id(part[0]): _report(ledger, *part) for part in parts}
        ledger.read_at = state
    return ledger.reports[id(strategy)]


def _report(ledger: Ledger, strategy: Any, journal: Journal, reading: Reading) -> Report:
    broker, feeds = ledger.broker, [ledger.feeds[index] for index in reading.feeds]
    settings, time = journal.settings, reading.record.time
    return Report(
        name=type(strategy).__name__,
        parameters={name: plain(value) for name, value in strategy.p._getkwargs().items()},
        costs=_costs(broker, feeds),
        cheat_on_close=bool(broker.p.coc),
        cheat_on_open=bool(broker.p.coo or strategy.cerebro.p.cheat_on_open),
        accounting={
            "start_value": reading.start_value,
            "paid_in": reading.paid_in,
            "unassigned": reading.unassigned,
            "refused_orders": journal.refused,
            "strategies_in_account": len(ledger.strategies),
        },
        remarks=_remarks(ledger, journal, reading),
        record=reading.record,
        next_call=journal.next_call,
        fatal_doubts=reading.doubts,
        risk_free=settings.risk_free.over(time),
        benchmark=settings.benchmark and settings.benchmark.over(time),
    )


def plain(value: Any) -> Any:
    """A parameter as JSON can hold it, and the same from run to run."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, int | float) and abs(value) < 2**63 and math.isfinite(value):
        return value
    if isinstance(value, list | tuple) and len(value) <= 50:
        return [plain(item) for item in value]
    if hasattr(type(value), "shape"):
        return f"{type(value).__name__} of shape {value.shape}"
    text = type(value).__name__
    with suppress(Exception):  # describing a parameter must never end a run
        is_named = isinstance(value, type) or inspect.isroutine(value)
        text = value if isinstance(value, str) else value.__name__ if is_named else repr(value)
    return re.sub(r" at 0x[0-9a-fA-F]+", "", str(text))[:200]


def _costs(broker: Any, feeds: list[Any]) -> dict[str, str]:
    schemes = [broker.getcommissioninfo(feed) for feed in feeds]
    return {
        "commission": " or ".join(dict.fromkeys(map(_commission, schemes))),
        "slippage": _slippage(broker.p),
        "borrowing": " or ".join(dict.fromkeys(map(_borrowing, schemes))),
    }


def _is_custom(scheme: Any, *methods: str) -> bool:
    modules = (getattr(scheme, method).__module__ for method in methods)
    return not all(module.startswith(("backtrader.", "btscore.")) for module in modules)


def _commission(scheme: Any) -> str:
    if _is_custom(scheme, "getcommission", "_getcommission"):
        return f"as set by {type(scheme).__name__}"
    rate = scheme.p.commission
    if not rate:
        return "none"
    return f"{rate * 1e4:g} bp" if scheme._commtype == scheme.COMM_PERC else f"{rate:g} a unit"


def _slippage(settings: Any) -> str:
    if not settings.slip_perc and not settings.slip_fixed:
        return "none"
    rate = settings.slip_perc
    amount = f"{rate * 1e4:g} bp" if rate else f"{settings.slip_fixed:g} a unit"
    if not settings.slip_open:
        return f"{amount}, but none at the open"
    return amount if settings.slip_out else f"{amount} within the bar's range"


def _borrowing(scheme: Any) -> str:
    if _is_custom(scheme, "get_credit_interest", "_get_credit_interest"):
        return f"as set by {type(scheme).__name__}"
    if not scheme.p.interest:
        return "none"
    return f"{scheme.p.interest * 100:g}% a year" + (", longs too" * bool(scheme.p.interest_long))


def _remarks(ledger: Ledger, journal: Journal, reading: Reading) -> list[str]:
    remarks = [note.format(count=f"{count:,}") for note, count in journal.notes.items()]
    if ledger.broke_down:
        remarks.append("A missing (NaN) price spoilt the broker's cash. The report ends before it.")
    if reading.idle_bars:
        remarks.append(
            f"Its first {counted(reading.idle_bars, 'bar')}, with no order or forecast, are left "
            "out as warm-up. To count them, give a start."
        )
    for feed in (ledger.feeds[index] for index in reading.feeds):
        if type(feed).__module__ == "btscore.data.feed":
            remarks.extend(feed.market.notes)
    return list(dict.fromkeys(remarks))
