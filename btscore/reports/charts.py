"""The charts of a comparison, as Plotly figures. One with nothing to draw is left out."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from btscore.arrays import Floats, Times
from btscore.bets.scores import score_terms
from btscore.bets.skill import FEW_BETS
from btscore.reports.calls import call_sentence, contributions
from btscore.reports.page import Chart, Figure, line_style
from btscore.reports.standing import Standing
from btscore.reports.thinning import extremes
from btscore.reports.wording import SCORE_NAMES, counted
from btscore.reports.yardsticks import holding_returns

Styled = Sequence[tuple[Standing, dict[str, Any]]]
_GREY = "#7a8494"
_GUIDE = {"color": _GREY, "width": 1, "dash": "dot"}
_PERCENT = {"tickformat": ".1~%", "hoverformat": ".1%"}
_DATES = {"type": "date"}
_PANEL_HEIGHT = 200
_MOST_FEATURES = 12
_SIDE_BY_SIDE = (
    ("trade", "accuracy"),
    ("trade", "return_weighted_accuracy"),
    ("bar", "return_weighted_accuracy"),
    ("forecast", "accuracy"),
    ("forecast", "pwa"),
    ("trade", "pwa"),
)


def charts_of(shown: Sequence[Standing]) -> list[Chart]:
    styled = [(x, line_style(index)) for index, x in enumerate(shown) if len(x.report.record)]
    makers = (_intervals, _equity, _rolling, _reliability, _outcomes, _positions, _contributions)
    charts = [make(styled) for make in makers]
    return [chart for chart in charts if chart.panels or (chart.figure and chart.figure["data"])]


def _intervals(styled: Styled) -> Chart:
    sharpes = [
        (x, style, x.sharpe) for x, style in styled if len(x.report.tables["bar"]) >= FEW_BETS
    ]
    groups = {"Sharpe ratio": sharpes}
    for view, key in _SIDE_BY_SIDE:
        groups[f"{SCORE_NAMES[key]} per {view}"] = [
            (x, style, score)
            for x, style in styled
            if (score := x.scores[view][key])["count"] >= FEW_BETS
        ]
    panels = {}
    for title, group in groups.items():
        if len(panels) == 6 or not (rows := [row for row in group if row[2]["low"] is not None]):
            continue
        traces = []
        for row, (standing, style, interval) in enumerate(rows):
            traces.append(
                {
                    "name": standing.name,
                    "x": [interval[key] for key in ("low", "value", "high")],
                    "y": [row] * 3,
                    "hoverinfo": "x+name",
                    "line": {"color": style["color"], "width": 2},
                    "marker": {"size": [0, 9, 0], "opacity": 1},
                }
            )
            if (long := interval.get("always_long")) is not None:
                tick = {"symbol": "line-ns-open", "size": 13, "color": "#1c2430"}
                traces.append(
                    {
                        "name": "always long",
                        "x": [long],
                        "y": [row],
                        "marker": tick,
                        "hoverinfo": "x+name",
                    }
                )
        layout = {
            "height": 50 + 24 * len(rows),
            "xaxis": {"hoverformat": ".2f"} if group is sharpes else _PERCENT,
            "yaxis": _labelled([standing.name for standing, _, _ in rows]),
        }
        panels[title] = {"data": traces, "layout": layout}
    caption = (
        "A dot is the score and its line the 95% interval: the longer the line, the more could be "
        "luck. A black tick is what always being long got on the same bets. Scores of under "
        f"{FEW_BETS} bets are left out."
    )
    return Chart("Scores side by side", caption, panels=panels)


def _equity(styled: Styled) -> Chart:
    curves = [(x.name, x.report.record.time, x.report.curve.growth, style) for x, style in styled]
    if len({x.report.data["fingerprint"] for x, _ in styled}) == 1:
        record = styled[0][0].report.record
        if (returns := holding_returns(record)) is not None:
            growth = np.cumprod(np.concatenate([[1.0], 1 + returns]))
            curves.insert(0, ("holding, at no cost", record.time, growth, _GUIDE))
    drawdowns = {x.name: x.report.curve.drawdown for x, _ in styled}
    traces = []
    for name, time, growth, style in curves:
        traces.append(_curve(time, growth, name=name, line=style))
        if style is not _GUIDE:
            traces.append(_curve(time, -drawdowns[name], name=name, line=style, yaxis="y2"))
    # A log scale cannot show an account at or below zero, and only blurs a narrow range.
    lowest = min((growth.min() for _, _, growth, _ in curves), default=1.0)
    logarithmic = lowest > 0 and any(growth.max() > 20 * lowest for _, _, growth, _ in curves)
    layout = {
        "height": 480,
        "xaxis": _DATES | {"anchor": "y2"},
        "yaxis": _titled("Growth of 1" + ", log scale" * logarithmic)
        | {"domain": [0.36, 1], "type": "log" if logarithmic else "linear"},
        "yaxis2": _titled("Drawdown") | _PERCENT | {"domain": [0, 0.3]},
    }
    caption = (
        "Above, what one unit of money became after costs; below, how far it stood under its "
        "highest point. A curve can be higher just for taking more risk, so read the two together."
    )
    return Chart("Equity and drawdown", caption, {"data": traces, "layout": layout})


def _rolling(styled: Styled) -> Chart:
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
            "pwa" if terms["pwa"][1].any() else "size_weighted_accuracy": _GUIDE
            | {"color": "#1c2430"},
        }
        traces = [
            _curve(time, _moving_mean(*terms[key], window), 300, name=SCORE_NAMES[key], line=line)
            for key, line in lines.items()
        ]
        layout = {"xaxis": _DATES, "yaxis": _PERCENT, "shapes": [_level(0.5)]}
        panels[f"{standing.name}: last {counted(window, view)}"] = _panel(traces, layout)
    caption = (
        "Grey is accuracy, colour is return-weighted accuracy, and dots are PWA (size-weighted "
        "accuracy where no probability was stated). Where colour runs below grey, the losses were "
        "larger than the wins."
    )
    return Chart("Rolling accuracy against the weighted scores", caption, panels=panels)


def _reliability(styled: Styled) -> Chart:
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
        points = {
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
        silent = {"mode": "lines", "hoverinfo": "skip"}
        band = {"x": stated + stated[::-1], "y": [*low, *high[::-1]], "fill": "toself"}
        band |= {"fillcolor": style["color"], "opacity": 0.15, "line": {"width": 0}}
        traces = [silent | {"x": span, "y": span, "line": _GUIDE}, silent | band, points]
        layout = {
            "height": 280,
            "xaxis": _titled("Stated chance of being right") | _PERCENT,
            "yaxis": _titled("Share right") | _PERCENT,
        }
        panels[f"{standing.name}: {standing.probabilities['view']}s"] = _panel(traces, layout)
    caption = (
        "Honest probabilities follow the dotted line; below it, the strategy was surer than it "
        f"should have been. The band spans 95%. Groups of under {FEW_BETS} bets are left out."
    )
    return Chart("Confidence against hit rate", caption, panels=panels)


def _outcomes(styled: Styled) -> Chart:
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
                ("losses", -1, ~hit, _GREY),
                ("wins", 1, hit, style["color"]),
            )
        ]
        layout = {
            "barmode": "overlay",
            "xaxis": _titled(f"Return of one {view} on the account") | {"tickformat": ".2~%"},
            "yaxis": _titled("Added up") | _PERCENT,
        }
        title = f"{standing.name}: {hit.sum():,} of {counted(len(hit), view)} won"
        panels[title] = _panel(traces, layout)
    caption = (
        "Losses are grey and wins coloured, with larger ones further out. A column adds up all "
        "bets of its size, so the coloured share of the area is the return-weighted accuracy."
    )
    return Chart("Sizes of wins and losses", caption, panels=panels)


def _positions(styled: Styled) -> Chart:
    panels = {}
    for standing, style in styled:
        line = {"color": style["color"], "width": 1, "shape": "hv"}
        curve = _curve(standing.report.record.time, standing.report.curve.exposure, line=line)
        layout = {"xaxis": _DATES, "yaxis": _PERCENT | {"rangemode": "tozero"}}
        panels[standing.name] = _panel([curve | {"hoverinfo": "x+y"}], layout)
    caption = (
        "The net position at each close, as a share of the account: long above zero, short below. "
        "Each panel has its own scale, and a position opened and closed within a bar does not show."
    )
    return Chart("Position over time", caption, panels=panels)


def _contributions(styled: Styled) -> Chart:
    panels = {}
    for standing, style in styled:
        split, call = contributions(standing.report), call_sentence(standing.report)
        if split is None or split[0] is None or call is None:
            continue
        terms = [("prior", split[0]), *split[1][:_MOST_FEATURES]]
        if rest := split[1][_MOST_FEATURES:]:
            terms.append((counted(len(rest), "other"), sum(term for _, term in rest)))
        names = [name for name, _ in terms]
        bars = {
            "type": "bar",
            "orientation": "h",
            "x": [term for _, term in terms],
            "y": list(range(len(terms))),
            "hovertext": names,
            "hoverinfo": "x+text",
            "marker": {"color": [_GREY, *[style["color"]] * (len(terms) - 1)]},
        }
        layout = {"height": 70 + 22 * len(terms), "yaxis": _labelled(names)}
        panels[f"{standing.name}: {call}"] = _panel(
            [bars], layout | {"xaxis": _titled("Log-odds of a rise")}
        )
    caption = (
        "Bars to the right argue for a rise and bars to the left for a fall. With the prior they "
        "add up to the log-odds of the call. They explain the model, not the market."
    )
    return Chart("What drove the call for the next bar", caption, panels=panels)


def _curve(time: Times, values: Floats, most: int = 1200, **trace: Any) -> Figure:
    rows = extremes(values, most)
    return {"x": time[rows], "y": values[rows].astype(np.float32), "mode": "lines", **trace}


def _moving_mean(values: Floats, weights: Floats, window: int) -> Floats:
    sums = np.cumsum(np.pad([values * weights, weights, weights > 0], ((0, 0), (1, 0))), axis=1)
    total, weight, count = sums[:, window:] - sums[:, :-window]
    enough = (count >= FEW_BETS) & (weight > 0)
    return np.divide(total, weight, out=np.full(len(total), np.nan), where=enough)


def _panel(traces: list[Figure], layout: dict[str, Any]) -> Figure:
    return {"data": traces, "layout": {"height": _PANEL_HEIGHT} | layout}


def _labelled(names: Sequence[str]) -> dict[str, Any]:
    """An axis with one row for each name, from the top."""
    short = [name if len(name) <= 22 else f"{name[:7]}…{name[-14:]}" for name in names]
    rows = list(range(len(names)))
    return {
        "tickvals": rows,
        "ticktext": short,
        "range": [len(rows) - 0.5, -0.5],
        "zeroline": False,
    }


def _titled(text: str) -> dict[str, Any]:
    return {"title": {"text": text, "font": {"size": 12}, "standoff": 6}}


def _level(y: float) -> dict[str, Any]:
    line = {"color": _GREY, "width": 1}
    return {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "y0": y, "y1": y, "line": line}
