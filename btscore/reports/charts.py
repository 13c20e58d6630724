"""The charts of a comparison, as Plotly figures. One with nothing to draw is left out."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from btscore.reports.bet_charts import outcomes, reliability, rolling
from btscore.reports.calls import call_sentence, contributions
from btscore.reports.chart_parts import (
    DATES,
    GREY,
    GUIDE,
    PERCENT,
    Styled,
    labelled,
    panel,
    thinned_line,
    titled,
)
from btscore.reports.page import Chart, Figure, line_style
from btscore.reports.standing import Standing
from btscore.reports.wording import SCORE_NAMES
from btscore.reports.yardsticks import holding_of
from btscore.stats.timing import FEW_BETS
from btscore.text import counted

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
    makers = (_intervals, _equity, rolling, reliability, outcomes, _positions, _contributions)
    charts = [make(styled) for make in makers]
    return [chart for chart in charts if chart.panels or (chart.figure and chart.figure["data"])]


def _intervals(styled: Styled) -> Chart:
    sharpes = [
        (x, style, x.sharpe | {"always_long": x.holding.get("sharpe", {}).get("value")})
        for x, style in styled
        if len(x.report.tables["bar"]) >= FEW_BETS
    ]
    groups = {"Sharpe ratio": sharpes}
    for view, key in _SIDE_BY_SIDE:
        groups[f"{SCORE_NAMES[key]} per {view}"] = [
            (x, style, score)
            for x, style in styled
            if (score := x.scores[view][key])["count"] >= FEW_BETS
        ]
    panels: dict[str, Figure] = {}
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
            "xaxis": {"hoverformat": ".2f"} if group is sharpes else PERCENT,
            "yaxis": labelled([standing.name for standing, _, _ in rows]),
        }
        panels[title] = {"data": traces, "layout": layout}
    caption = (
        "A dot is the score and its line the 95% interval: the longer the line, the more could be "
        "luck. A black tick is what always being long got on the same bets, or for the "
        f"Sharpe ratio what holding got. Scores of under {FEW_BETS} bets are left out."
    )
    return Chart("Scores side by side", caption, panels=panels)


def _equity(styled: Styled) -> Chart:
    curves = [(x.label, x.report.record.time, x.report.curve, style) for x, style in styled]
    holdings = [holding_of(x.report.record, x.report.benchmark) for x, _ in styled]
    if (
        holdings
        and (first := holdings[0]) is not None
        and all(
            x and x.returns.shape == first.returns.shape and np.allclose(x.returns, first.returns)
            for x in holdings
        )
    ):
        report = styled[0][0].report
        held = replace(report.curve, growth=np.cumprod(np.append(1.0, 1 + first.returns)))
        curves.insert(0, (f"{first.name}, at no cost", report.record.time, held, GUIDE))
    traces = []
    for name, time, curve, style in curves:
        traces.append(thinned_line(time, curve.growth, name=name, line=style))
        traces.append(thinned_line(time, -curve.drawdown, name=name, line=style, yaxis="y2"))
    # A log scale cannot show an account at or below zero, and only blurs a narrow range.
    lowest = min((x.growth.min() for _, _, x, _ in curves), default=1.0)
    logarithmic = bool(lowest > 0) and any(x.growth.max() > 20 * lowest for _, _, x, _ in curves)
    layout = {
        "height": 480,
        "xaxis": DATES | {"anchor": "y2"},
        "yaxis": titled("Growth of 1" + ", log scale" * logarithmic)
        | {"domain": [0.36, 1], "type": "log" if logarithmic else "linear"},
        "yaxis2": titled("Drawdown") | PERCENT | {"domain": [0, 0.3]},
    }
    caption = (
        "Above, what one unit of money became after costs; below, how far it stood under its "
        "highest point. A curve can be higher just for taking more risk, so read the two together."
    )
    return Chart("Equity and drawdown", caption, {"data": traces, "layout": layout})


def _positions(styled: Styled) -> Chart:
    panels = {}
    for standing, style in styled:
        line = {"color": style["color"], "width": 1, "shape": "hv"}
        curve = thinned_line(standing.report.record.time, standing.report.curve.exposure, line=line)
        layout = {"xaxis": DATES, "yaxis": PERCENT | {"rangemode": "tozero"}}
        panels[standing.name] = panel([curve | {"hoverinfo": "x+y"}], layout)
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
            "marker": {"color": [GREY, *[style["color"]] * (len(terms) - 1)]},
        }
        layout = {"height": 70 + 22 * len(terms), "yaxis": labelled(names)}
        panels[f"{standing.name}: {call}"] = panel(
            [bars], layout | {"xaxis": titled("Log-odds of a rise")}
        )
    caption = (
        "Bars to the right argue for a rise and bars to the left for a fall. With the prior they "
        "add up to the log-odds of the call. They explain the model, not the market."
    )
    return Chart("What drove the call for the next bar", caption, panels=panels)
