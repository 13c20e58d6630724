"""The charts of a comparison, as Plotly figures. One with nothing to draw is left out."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from btscore.arrays import Floats, trailing_sum
from btscore.bets.scores import score_terms
from btscore.reports.baselines import holding_of
from btscore.reports.evaluation import Evaluation
from btscore.stats.bootstrap import Interval
from btscore.stats.timing import FEW_BETS
from btscore.text import counted
from btscore.views.figures import (
    DATES,
    GREY,
    GUIDE,
    PERCENT,
    Chart,
    Figure,
    Styled,
    downsampled_line,
    labelled,
    level,
    line_style,
    panel,
    titled,
)
from btscore.views.format import score_title
from btscore.views.notes import contributions, forecast_sentence

_MOST_FEATURES = 12
_SIDE_BY_SIDE = (
    ("trade", "accuracy"),
    ("trade", "return_weighted_accuracy"),
    ("bar", "return_weighted_accuracy"),
    ("forecast", "accuracy"),
    ("forecast", "pwa"),
    ("trade", "pwa"),
)


def charts_of(shown: Sequence[Evaluation]) -> list[Chart]:
    styled = [(x, line_style(index)) for index, x in enumerate(shown) if len(x.report.record)]
    makers = (_intervals, _equity, rolling, reliability, outcomes, _positions, _contributions)
    charts = [make(styled) for make in makers]
    return [chart for chart in charts if chart.panels or (chart.figure and chart.figure["data"])]


def _intervals(styled: Styled) -> Chart:
    sharpes: list[tuple[Evaluation, dict[str, Any], Interval, float | None]] = [
        (x, style, x.sharpe, x.holding.sharpe.value)
        for x, style in styled
        if len(x.report.tables["bar"]) >= FEW_BETS
    ]
    groups = {"Sharpe ratio": sharpes}
    for view, key in _SIDE_BY_SIDE:
        groups[f"{score_title(key)} per {view}"] = [
            (x, style, score, score.always_long)
            for x, style in styled
            if (score := x.scores[view][key]).count >= FEW_BETS
        ]
    panels: dict[str, Figure] = {}
    for title, group in groups.items():
        if len(panels) == 6 or not (rows := [row for row in group if row[2].low is not None]):
            continue
        traces = []
        for row, (evaluation, style, interval, long) in enumerate(rows):
            traces.append(
                {
                    "name": evaluation.name,
                    "x": [interval.low, interval.value, interval.high],
                    "y": [row] * 3,
                    "hoverinfo": "x+name",
                    "line": {"color": style["color"], "width": 2},
                    "marker": {"size": [0, 9, 0], "opacity": 1},
                }
            )
            if long is not None:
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
            "yaxis": labelled([evaluation.name for evaluation, *_ in rows]),
        }
        panels[title] = {"data": traces, "layout": layout}
    caption = (
        "A dot is the score and its line the 95% interval: the longer the line, the more could be "
        "luck. A black tick is what always being long got on the same bets, or for the "
        f"Sharpe ratio what holding got. Scores of under {FEW_BETS} bets are left out."
    )
    return Chart("Scores side by side", caption, panels=panels)


def _equity(styled: Styled) -> Chart:
    curves = [
        (
            x.name + " (in doubt)" * bool(x.report.doubts),
            x.report.record.time,
            x.report.curve,
            style,
        )
        for x, style in styled
    ]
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
        traces.append(downsampled_line(time, curve.growth, name=name, line=style))
        traces.append(downsampled_line(time, -curve.drawdown, name=name, line=style, yaxis="y2"))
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
    for evaluation, style in styled:
        line = {"color": style["color"], "width": 1, "shape": "hv"}
        curve = downsampled_line(
            evaluation.report.record.time, evaluation.report.curve.exposure, line=line
        )
        layout = {"xaxis": DATES, "yaxis": PERCENT | {"rangemode": "tozero"}}
        panels[evaluation.name] = panel([curve | {"hoverinfo": "x+y"}], layout)
    caption = (
        "The net position at each close, as a share of the account: long above zero, short below. "
        "Each panel has its own scale, and a position opened and closed within a bar does not show."
    )
    return Chart("Position over time", caption, panels=panels)


def _contributions(styled: Styled) -> Chart:
    panels = {}
    for evaluation, style in styled:
        split, call = contributions(evaluation.report), forecast_sentence(evaluation.report)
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
        panels[f"{evaluation.name}: {call}"] = panel(
            [bars], layout | {"xaxis": titled("Log-odds of a rise")}
        )
    caption = (
        "Bars to the right argue for a rise and bars to the left for a fall. With the prior they "
        "add up to the log-odds of the call. They explain the model, not the market."
    )
    return Chart("What drove the call for the next bar", caption, panels=panels)


def rolling(styled: Styled) -> Chart:
    panels = {}
    for evaluation, style in styled:
        tables = evaluation.report.tables
        view = next((x for x in ("forecast", "trade", "bar") if len(tables[x]) >= 2 * FEW_BETS), "")
        if not view:
            continue
        bets = tables[view]
        window, terms = max(FEW_BETS, len(bets) // 10), score_terms(bets)
        time = evaluation.report.record.time[np.maximum.accumulate(bets.closed)[window - 1 :]]
        lines = {
            "accuracy": {"color": "#aab2be", "width": 2.5},
            "return_weighted_accuracy": {"color": style["color"], "width": 1.6},
            "pwa" if terms["pwa"][1].any() else "size_weighted_accuracy": GUIDE
            | {"color": "#1c2430"},
        }
        traces = [
            downsampled_line(
                time, _moving_mean(*terms[key], window), 300, name=score_title(key), line=line
            )
            for key, line in lines.items()
        ]
        layout = {"xaxis": DATES, "yaxis": PERCENT, "shapes": [level(0.5)]}
        panels[f"{evaluation.name}: last {counted(window, view)}"] = panel(traces, layout)
    caption = (
        "Grey is accuracy, colour is return-weighted accuracy, and dots are PWA (size-weighted "
        "accuracy where no probability was stated). Where colour runs below grey, the losses were "
        "larger than the wins."
    )
    return Chart("Rolling accuracy against the weighted scores", caption, panels=panels)


def reliability(styled: Styled) -> Chart:
    panels = {}
    for evaluation, style in styled:
        groups = [
            group
            for group in evaluation.probabilities.reliability
            if group.count >= FEW_BETS and group.hit_rate.low is not None
        ]
        if not groups:
            continue
        stated = [group.stated for group in groups]
        low, rate, high = (
            np.array([getattr(group.hit_rate, key) for group in groups])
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
            "text": [counted(group.count, "bet") for group in groups],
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
        panels[f"{evaluation.name}: {evaluation.probabilities.view}s"] = panel(traces, layout)
    caption = (
        "Honest probabilities follow the dotted line; below it, the strategy was surer than it "
        f"should have been. The band spans 95%. Groups of under {FEW_BETS} bets are left out."
    )
    return Chart("Confidence against hit rate", caption, panels=panels)


def outcomes(styled: Styled) -> Chart:
    panels = {}
    for evaluation, style in styled:
        tables = evaluation.report.tables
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
        title = f"{evaluation.name}: {hit.sum():,} of {counted(len(hit), view)} won"
        panels[title] = panel(traces, layout)
    caption = (
        "Losses are grey and wins coloured, with larger ones further out. A column adds up all "
        "bets of its size, so the coloured share of the area is the return-weighted accuracy."
    )
    return Chart("Sizes of wins and losses", caption, panels=panels)


def _moving_mean(values: Floats, weights: Floats, window: int) -> Floats:
    terms = np.column_stack([values * weights, weights, weights > 0])
    total, weight, count = trailing_sum(terms, window)[window - 1 :].T
    enough = (count >= FEW_BETS) & (weight > 0)
    return np.divide(total, weight, out=np.full(len(total), np.nan), where=enough)
