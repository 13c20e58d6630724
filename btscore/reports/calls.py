"""A model's call for the next bar, and what drove it."""

import math
from typing import Any

from btscore.reports.report import Report
from btscore.reports.wording import percent
from btscore.text import counted, printable

_DRIVERS = 3


def call_sentence(report: Report) -> str | None:
    call = report.next_call or {}
    p_up, weight = _number(call.get("p_up")), _number(call.get("target_weight"))
    if p_up is None or weight is None:
        return None
    horizon = int(_number(call.get("horizon")) or 1)
    target = f"{'long' if weight > 0 else 'short'} {percent(abs(weight))} of the account"
    return (
        f"P(up) {percent(p_up)} over the {counted(horizon, 'bar').removeprefix('1 ')} after "
        f"{printable(call.get('after'))}. Target: {target if weight else 'no position'}."
    )


def contributions(report: Report) -> tuple[float | None, list[tuple[str, float]]] | None:
    """The log-odds of the prior, None if infinite, and of each feature, largest first."""
    split = (report.next_call or {}).get("log_odds")
    if not isinstance(split, dict) or not isinstance(split.get("features"), dict):
        return None
    terms = [(printable(name), _number(term) or 0.0) for name, term in split["features"].items()]
    return _number(split.get("prior")), sorted(terms, key=lambda term: -abs(term[1]))


def drivers_sentence(report: Report) -> str | None:
    if (split := contributions(report)) is None:
        return None
    prior, terms = split
    if prior is None:
        return "The model has seen only one outcome, so the prior decides."
    if not any(term for _, term in terms):
        return f"Log-odds: prior {prior:+z.2f}. The features carry no weight."
    parts = [f"{name} {term:+z.2f}" for name, term in [("prior", prior), *terms[:_DRIVERS]]]
    if rest := terms[_DRIVERS:]:
        parts.append(f"{counted(len(rest), 'other')} {sum(term for _, term in rest):+z.2f}")
    return f"Log-odds: {', '.join(parts)}."


def _number(value: Any) -> float | None:
    return float(value) if isinstance(value, int | float) and math.isfinite(value) else None
