"""A strategy's call for the next bar, and a model's reason for it in words."""

import math
from typing import Any

import numpy as np

from btscore.data.clock import frequency, median_step, time_labels
from btscore.reports.report import Report
from btscore.text import counted, printable
from btscore.views.format import percent
from btscore.views.glossary import feature_in_words
from btscore.views.positions import position_sentence


def call_sentence(report: Report) -> str | None:
    """What to hold next and, for one instrument, the forecast behind it."""
    is_known = report.open_orders is not None and len(report.record) > 0
    forecast = None if is_known and len(report.next_positions) > 1 else _forecast(report)
    if not is_known:
        return forecast
    position = position_sentence(report, with_chance=forecast is None)
    return position if forecast is None else f"{position} It sees {forecast}"


def _forecast(report: Report) -> str | None:
    """The latest forecast, the position that it asks for, and why."""
    call = report.next_call or _last_forecast(report)
    if (p_up := _number(call.get("p_up"))) is None:
        return None
    horizon, weight = int(_number(call.get("horizon")) or 1), _number(call.get("target_weight"))
    subject = f" in {printable(call['instrument'])}" if call.get("instrument") else ""
    start = "the next open"
    if report.open_orders is None:
        start = f"the open after {printable(call.get('after')).replace('T', ' ')}"
    end = "the one after" if horizon == 1 else f"{horizon:,} bars later"
    text = f"a {percent(p_up)} chance of a rise{subject} from {start} to {end}"
    text += f"{_reason(report, call, p_up, horizon)}."
    if call.get("rebalances") is False:
        return f"{text} No rebalancing is due."
    if weight is None or report.open_orders:  # which say what the position is to be
        return text
    side = f"{'long' if weight > 0 else 'short'} {percent(abs(weight))} of the account"
    return f"{text} Its target is {side if weight else 'no position'}."


def contributions(report: Report) -> tuple[float | None, list[tuple[str, float]]] | None:
    """The log-odds of the prior, None if infinite, and of each feature, largest first."""
    split = (report.next_call or {}).get("log_odds")
    if not isinstance(split, dict) or not isinstance(split.get("features"), dict):
        return None
    terms = [(printable(name), _number(term) or 0.0) for name, term in split["features"].items()]
    return _number(split.get("prior")), sorted(terms, key=lambda term: -abs(term[1]))


def _last_forecast(report: Report) -> dict[str, Any]:
    """The most confident of the forecasts stated on the last bar."""
    record = report.record
    stated = [
        (float(row["p_up"]), int(row["horizon"]), item.name)
        for item in record.instruments
        for row in item.forecasts[item.forecasts["bar"] == len(record) - 1]
    ]
    if not stated:
        return {}
    p_up, horizon, name = max(stated, key=lambda call: abs(call[0] - 0.5))
    call = {"after": time_labels(record.time, [-1])[0], "p_up": p_up, "horizon": horizon}
    return call | {"instrument": name} if len(record.instruments) > 1 else call


def _reason(report: Report, call: dict[str, Any], p_up: float, horizon: int) -> str:
    cases = "days" if frequency(median_step(report.record.time)) == "1 day" else "bars"
    cases = cases if horizon == 1 else f"spans of {counted(horizon, 'bar')}"

    def history(rises: float) -> str:
        verb = "rose" if rises >= 0.5 else "fell"
        if report.parameters.get("labels") == "triple-barrier":
            verb += " to its barrier first"
        return f"the market {verb} on {max(rises, 1 - rises):.0%} of past {cases}"

    if (split := contributions(report)) is None:
        return _gap_to_base_rate(report, call, p_up, cases)
    prior, terms = split
    if prior is None:
        return ", because the model has seen only one outcome"
    past, side = history(0.5 + math.tanh(prior / 2) / 2), 1 if p_up >= 0.5 else -1
    if not any(term for _, term in terms):
        return f", only because {past}"
    if side * prior >= side * sum(term for _, term in terms):
        return f", mostly because {past}"
    name = feature_in_words(max(terms, key=lambda term: side * term[1])[0])
    text = (
        f", mostly because the latest {name} is typical before a {'fall' if side < 0 else 'rise'}"
    )
    return f"{text}, though {past}" if side * prior < 0 else text


def _gap_to_base_rate(report: Report, call: dict[str, Any], p_up: float, cases: str) -> str:
    """For a call that cannot be split by feature: how far it is from the share of past rises."""
    bets, names = report._tables["forecast"], [item.name for item in report.record.instruments]
    own = bets.instrument == (names.index(x) if (x := call.get("instrument")) in names else 0)
    if not own.any():
        return ""
    rises = float(np.mean((bets.hit ^ (bets.side < 0))[own]))
    points = f"{abs(p_up - rises) * 100:.1f} points"
    gap = f"this call is {points} {'higher' if p_up >= rises else 'lower'}"
    if "log_odds" in call and "model" in report.parameters:  # a table of forecasts has no model
        gap = f"its features, weighed together, {'add' if p_up >= rises else 'subtract'} {points}"
    return f". The market rose on {rises:.0%} of past {cases}, and {gap}"


def _number(value: Any) -> float | None:
    return float(value) if isinstance(value, int | float) and math.isfinite(value) else None
