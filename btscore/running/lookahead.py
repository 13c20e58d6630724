"""Look for look-ahead: a decision must not change when only later data does."""

import textwrap
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import zip_longest
from typing import Any

import numpy as np

from btscore.bayes.inputs import whole_number
from btscore.data.market import Market
from btscore.data.sample import load_sample
from btscore.errors import InputError
from btscore.reports.report import time_labels
from btscore.running.decisions import Decision, Trace, trace
from btscore.running.entries import Entry, entry_of
from btscore.running.futures import FUTURES
from btscore.strategies.account import Account

CANNOT_SEE = (
    "This check cannot see data that the strategy loads for itself, features that were dated too "
    "early or computed from the future before they reached it, parameters chosen with hindsight, "
    "fills at prices nobody could get, or a leak that changed nothing at the dates tried."
)
# Closing out on the last bars is common and harmless, so a cut-off run may differ on these.
_LAST_BARS = 3


@dataclass(frozen=True)
class Finding:
    """What `check` found. Print it for the account in words."""

    strategy: str
    found: bool
    repeatable: bool
    message: str
    date: str | None = None  # of the first decision that changed
    dates_tried: list[str] = field(default_factory=list)
    cannot_see: str = CANNOT_SEE

    def __str__(self) -> str:
        return "\n\n".join(textwrap.fill(text, 79) for text in (self.message, self.cannot_see))


def check(
    strategy: Any,
    market: Any = None,
    *,
    params: dict[str, Any] | None = None,
    p_up: str | None = None,
    dates: int = 6,
) -> Finding:
    """Rerun a strategy with the future reversed, calmed and cut off at several dates.

    `strategy` is a class, a built-in name or "file.py:Class", with `params` as its parameters.
    `market` is a `Market` or a frame of prices, by default the sample.
    """
    if not isinstance(market, Market):
        market = load_sample() if market is None else Market(market)
    return check_entry(entry_of(strategy).given(params or {}), market, Account(), p_up, dates)


def check_entry(
    entry: Entry, market: Market, account: Account, p_up: str | None, dates: int
) -> Finding:
    if whole_number("dates", dates, 1) > 1000:
        raise InputError(f"dates must be at most 1,000, not {dates:,}.")
    labels, last = time_labels(market.prices.index.to_numpy()), len(market.prices) - 1
    run: Callable[..., Trace] = partial(trace, entry, account=account, p_up=p_up)
    baseline = run(market, last_row=last)
    rows = _rows_to_try(baseline.decisions, last, dates)
    finding = partial(Finding, entry.name, dates_tried=[labels[row] for row in rows])

    def unrepeatable() -> Finding | None:
        change = _first_change(baseline.decisions, run(market, last_row=last).decisions, last)
        if change is None:
            return None
        row, before, after = change
        message = (
            f"{entry.name} is not repeatable, so it cannot be checked. On {labels[row]} one run "
            f"decided: {before}; another on the same data: {after}. "
            "Seed its randomness in __init__."
        )
        return finding(False, False, message, labels[row])

    overran, failed = baseline.overran, 0
    for row in rows:
        for name, future in FUTURES.items():
            try:
                other = run(future(market, row), last_row=row)
            except Exception:  # it ran on the real data, so this future does not suit it
                failed += 1
                continue
            overran = other.overran if overran is None else overran
            through = row - _LAST_BARS * (name == "cut off")
            through = through if other.overran is None else min(through, other.overran - 1)
            if change := _first_change(baseline.decisions, other.decisions, through):
                at, before, after = change
                message = (
                    f"Look-ahead found in {entry.name}. On {labels[at]} it decided: {before}. "
                    f"With the data after {labels[row]} {name}, it decided instead: {after}."
                )
                # Twice, since rare randomness can repeat itself by chance.
                return unrepeatable() or unrepeatable() or finding(True, True, message, labels[at])
    if overran is not None:
        message = f"Look-ahead found in {entry.name}. On {labels[overran]} it read a later bar."
        return finding(True, True, message, labels[overran])
    if failed and failed == len(rows) * len(FUTURES):
        raise InputError(f"{entry.name} cannot be checked: it fails on any data but the original.")
    return finding(False, True, _all_clear(entry.name, baseline.decisions, rows, failed))


def _all_clear(name: str, decisions: list[Decision], rows: list[int], failed: int) -> str:
    if not rows:
        return f"{name} made no order or forecast before the last bar: there was nothing to check."
    compared = sum(decision.row <= rows[-1] for decision in decisions)
    return (
        f"No look-ahead found in {name}. Its orders and forecasts ({compared:,}) stayed the same "
        f"with the future reversed, calmed and cut off at {len(rows)} dates."
        + f" It raised an error in {failed} of those runs, which prove nothing."
        * bool(failed)
    )


def _rows_to_try(decisions: list[Decision], last: int, count: int) -> list[int]:
    """Mostly bars with an order, since a peek at the next bar shows only on the bar itself."""
    decided = sorted({decision.row for decision in decisions if 0 <= decision.row < last})
    if not decided:
        return []
    ordered = sorted({item.row for item in decisions if "P(up)" not in item.words} & {*decided})
    chosen = ordered or decided
    picks = np.linspace(0, len(chosen) - 1, count - count // 3).round().astype(int)
    evenly = np.linspace(decided[0], last, count // 3 + 2)[1:-1].astype(int)
    return sorted({*(chosen[pick] for pick in picks), *evenly.tolist()})


def _first_change(
    before: list[Decision], after: list[Decision], through: int
) -> tuple[int, str, str] | None:
    """The first row up to `through` on which they differ, and what each decided there."""
    kept = ([item for item in items if item.row <= through] for items in (before, after))
    for pair in zip_longest(*kept):
        if None in pair or not pair[0].matches(pair[1]):
            row = min(item.row for item in pair if item is not None)
            was, now = (str(item) if item and item.row == row else "nothing" for item in pair)
            return row, was, now
    return None
