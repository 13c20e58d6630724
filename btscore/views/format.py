"""Numbers and lists as people read them."""

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any

Format = Callable[[float], str]

SCORE_NAMES = {
    "accuracy": "Accuracy",
    "return_weighted_accuracy": "Return-weighted accuracy",
    "size_weighted_accuracy": "Size-weighted accuracy",
    "pwa": "PWA",
    "neg_log_loss": "Negative log loss",
    "weighted_neg_log_loss": "Weighted negative log loss",
    "brier": "Brier score",
    "sharpe": "Sharpe ratio",
}


def percent(share: float) -> str:
    return f"{share:z.1%}"


def confidence(share: float) -> str:
    return ">99.9%" if share > 0.999 else percent(share)


def change(share: float) -> str:
    if abs(share) >= 1000:
        return f"{share * 100:+.1e}%"
    return f"{share:+z.1%}" if abs(share) < 10 else f"{share:+,.0%}"


def ratio(value: float) -> str:
    return f"{value:z.2f}"


def loss(value: float) -> str:
    return f"{value:z.3f}"


def p_value(p: float) -> str:
    return "<0.001" if p < 0.001 else f"{p:.3f}" if p < 0.1 else f"{p:.2f}"


def p_equals(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p_value(p)}"


def score_format(key: str) -> Format:
    return ratio if key == "sharpe" else percent if key.endswith(("accuracy", "pwa")) else loss


def score_name(key: str) -> str:
    """The name inside a sentence."""
    return SCORE_NAMES[key] if key in ("pwa", "brier", "sharpe") else SCORE_NAMES[key].lower()


def ends(interval: dict[str, Any], show: Format) -> str:
    if interval["low"] is None:
        return "too few for an interval"
    return f"{show(interval['low'])} to {show(interval['high'])}"


def with_interval(interval: dict[str, Any], show: Format) -> str:
    return f"{show(interval['value'])} ({ends(interval, show)})"


def listed(names: Sequence[str], room: int = 70) -> str:
    """`a, b and c`, or as many as fit in about `room` characters and a count of the others."""
    fitting = max(sum(length <= room for length in accumulate(map(len, names))), 1)
    if fitting < len(names) - 1:
        return f"{', '.join(names[:fitting])} and {len(names) - fitting:,} others"
    return " and ".join([", ".join(names[:-1]), names[-1]] if len(names) > 1 else names)
