"""Numbers and lists as people read them."""

from collections.abc import Callable
from typing import Any

from btscore.bets.scores import SCORES
from btscore.stats.bootstrap import Interval

Format = Callable[[Any], str]


def percent(share: Any) -> str:
    return f"{share:z.1%}"


def confidence(share: Any) -> str:
    return ">99.9%" if share > 0.999 else percent(share)


def change(share: Any) -> str:
    if abs(share) >= 1000:
        return f"{share * 100:+.1e}%"
    return f"{share:+z.1%}" if abs(share) < 10 else f"{share:+,.0%}"


def ratio(value: Any) -> str:
    return f"{value:z.2f}"


def loss(value: Any) -> str:
    return f"{value:z.3f}"


def p_value(p: Any) -> str:
    return "<0.001" if p < 0.001 else f"{p:.3f}" if p < 0.1 else f"{p:.2f}"


def p_equals(p: Any) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p_value(p)}"


def score_format(key: str) -> Format:
    """How to show a score, or a figure of performance."""
    if key in SCORES:
        return percent if SCORES[key].is_hit_rate else loss
    return {"sharpe": ratio, "max_drawdown": percent}.get(key, change)


def score_name(key: str) -> str:
    """The name inside a sentence."""
    return SCORES[key].name if key in SCORES else "Sharpe ratio"


def score_title(key: str) -> str:
    return score_name(key)[0].upper() + score_name(key)[1:]


def ends(interval: Interval, show: Format) -> str:
    if interval.low is None:
        return "too few for an interval"
    return f"{show(interval.low)} to {show(interval.high)}"


def with_interval(interval: Interval, show: Format) -> str:
    return f"{show(interval.value)} ({ends(interval, show)})"
