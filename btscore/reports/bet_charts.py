"""The charts of hits, confidence and the sizes of bets."""

import numpy as np

from btscore.arrays import Floats
from btscore.bets.scores import score_terms
from btscore.reports.chart_parts import (
    DATES,
    GREY,
    GUIDE,
    PERCENT,
    Styled,
    level,
    panel,
    thinned_line,
    titled,
)
from btscore.reports.page import Chart, Figure
from btscore.reports.wording import SCORE_NAMES
from btscore.stats.timing import FEW_BETS
from btscore.text import counted


def rolling(styled: Styled) -> Chart:
    panels = {}
    for standing, style in styled:
        tables = standing.report.tables
        view = next((x for x in ("forecast", "trade", "bar") if len(tables[x]) >= 2 * FEW_BETS), "")
        if not view:
            continue
        bets = tables[view]
        window, terms = max(FEW_BETS, len(bets) // 10), score_terms(bets)
        time = standing.report.record.time[np.maximum.accumulate(bets.closed)[window - 1 :]]
        lines = {
            "accuracy": {"color": "#aab2be", "width": 2.5},
            "return_weighted_accuracy": {"color": style["color"], "width": 1.6},
            "pwa" if terms["pwa"][1].any() else "size_weighted_accuracy": GUIDE
            | {"color": "#1c2430"},
        }
        traces = [
            thinned_line(
                time, _moving_mean(*terms[key], window), 300, name=SCORE_NAMES[key], line=line
            )
            for key, line in lines.items()
        ]
        layout = {"xaxis": DATES, "yaxis": PERCENT, "shapes": [level(0.5)]}
        panels[f"{standing.name}: last {counted(window, view)}"] = panel(traces, layout)
    caption = (
        "Grey is accuracy, colour is return-weighted accuracy, and dots are PWA (size-weighted "
        "accuracy where no probability was stated). Where colour runs below grey, the losses were "
        "larger than the wins."
    )
    return Chart("Rolling accuracy against the weighted scores", caption, panels=panels)


def reliability(styled: Styled) -> Chart:
    panels = {}
    for standing, style in styled:
        groups = [
            group
            for group in standing.probabilities.get("reliability", [])
            if group["count"] >= FEW_BETS and group["hit_rate"]["low"] is not None
        ]
        if not groups:
            continue
        stated = [group["stated"] for group in groups]
        low, rate, high = (
            np.array([group["hit_rate"][key] for group in groups])
            for key in ("low", "value", "high")
        )
        span = [min(0.5, *stated) - 0.02, 1.0]
        points: Figure = {
            "x": stated,
            "y": rate,
            "mode": "lines+markers",
            "line": {"color": style["color"]},
            "error_y": {
                "array": high - rate,
                "arrayminus": rate - low,
                "color": style["color"],
                "thickness": 1,
            },
            "text": [counted(group["count"], "bet") for group in groups],
            "hoverinfo": "x+y+text",
        }
        silent: Figure = {"mode": "lines", "hoverinfo": "skip"}
        band: Figure = {"x": stated + stated[::-1], "y": [*low, *high[::-1]], "fill": "toself"}
        band |= {"fillcolor": style["color"], "opacity": 0.15, "line": {"width": 0}}
        traces = [silent | {"x": span, "y": span, "line": GUIDE}, silent | band, points]
        layout = {
            "height": 280,
            "xaxis": titled("Stated chance of being right") | PERCENT,
            "yaxis": titled("Share right") | PERCENT,
        }
        panels[f"{standing.name}: {standing.probabilities['view']}s"] = panel(traces, layout)
    caption = (
        "Honest probabilities follow the dotted line; below it, the strategy was surer than it "
        f"should have been. The band spans 95%. Groups of under {FEW_BETS} bets are left out."
    )
    return Chart("Confidence against hit rate", caption, panels=panels)


def outcomes(styled: Styled) -> Chart:
    panels = {}
    for standing, style in styled:
        tables = standing.report.tables
        view = "trade" if len(tables["trade"]) >= FEW_BETS else "bar"
        known = np.isfinite(tables[view].account_return)
        sizes, hit = np.abs(tables[view].account_return[known]), tables[view].hit[known]
        if not sizes.any():
            continue
        edges = np.linspace(0, sizes.max(), 21)
        traces = [
            {
                "type": "bar",
                "name": name,
                "x": sign * (edges[1:] + edges[:-1]) / 2,
                "y": np.histogram(sizes[chosen], edges, weights=sizes[chosen])[0],
                "width": edges[1],
                "marker": {"color": colour},
            }
            for name, sign, chosen, colour in (
                ("losses", -1, ~hit, GREY),
                ("wins", 1, hit, style["color"]),
            )
        ]
        layout = {
            "barmode": "overlay",
            "xaxis": titled(f"Return of one {view} on the account") | {"tickformat": ".2~%"},
            "yaxis": titled("Added up") | PERCENT,
        }
        title = f"{standing.name}: {hit.sum():,} of {counted(len(hit), view)} won"
        panels[title] = panel(traces, layout)
    caption = (
        "Losses are grey and wins coloured, with larger ones further out. A column adds up all "
        "bets of its size, so the coloured share of the area is the return-weighted accuracy."
    )
    return Chart("Sizes of wins and losses", caption, panels=panels)


def _moving_mean(values: Floats, weights: Floats, window: int) -> Floats:
    sums = np.cumsum(np.pad([values * weights, weights, weights > 0], ((0, 0), (1, 0))), axis=1)
    total, weight, count = sums[:, window:] - sums[:, :-window]
    enough = (count >= FEW_BETS) & (weight > 0)
    return np.divide(total, weight, out=np.full(len(total), np.nan), where=enough)
