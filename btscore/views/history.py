"""Charts over time: equity, drawdown, position, and the price with each trade on it."""

from dataclasses import replace
from typing import Any

import numpy as np

from btscore.arrays import Bools, Ints, Times
from btscore.bets.bet_tables import Legs
from btscore.bets.performance import Curve
from btscore.bets.risk import exposures
from btscore.bets.trades import leg_fills
from btscore.data.clock import time_labels
from btscore.reports.report import Report
from btscore.reports.yardsticks import holding_of
from btscore.views.document import Cell, Chart, Figure
from btscore.views.figures import (
    DATES,
    GREY,
    GUIDE,
    MOST_POINTS,
    PERCENT,
    Styled,
    downsampled_line,
    panel,
    titled,
)
from btscore.views.format import change, doubted
from btscore.views.money_tables import listed_trades

WIN, LOSS = "#009E73", "#D55E00"
_MOST_TRADES = 2000  # in a notebook's figure
_MOST_PRICES = 6  # instruments of one strategy
_BANDS = " Where bars are too many to draw, a band runs from the lowest to the highest."


def equity_chart(styled: Styled) -> Chart:
    curves = [
        (doubted(x.name, x.report), x.report.record.time, x.report._curve, style)
        for x, style in styled
    ]
    curves[:0] = _holding_curve(styled)
    traces, most = [], MOST_POINTS // max(len(curves), 1)
    for name, time, curve, style in curves:
        look: dict[str, Any] = {"name": name, "legendgroup": name, "line": style}
        traces.append(downsampled_line(time, curve.growth, most, rebase=True, **look))
        traces.append(
            downsampled_line(time, -curve.drawdown, most, yaxis="y2", showlegend=False, **look)
        )
    # A log scale cannot show an account at or below zero, and only blurs a narrow range.
    lowest = min((x.growth.min() for _, _, x, _ in curves), default=1.0)
    logarithmic = bool(lowest > 0) and any(x.growth.max() > 20 * lowest for _, _, x, _ in curves)
    layout = {
        "height": 460,
        "xaxis": DATES | {"anchor": "y2"},
        "yaxis": titled("Growth of 1, log scale" if logarithmic else "Growth of 1")
        | {"domain": [0.36, 1], "type": "log" if logarithmic else "linear", "hoverformat": ".3f"},
        "yaxis2": titled("Drawdown") | PERCENT | {"domain": [0, 0.3]},
    }
    caption = (
        "Above, what one unit of money became after costs, from the start of the period shown. "
        "Below, the drawdown from the highest point of the whole run so far. A curve can be higher "
        "just for taking more risk, so read the two together."
    )
    return Chart(
        "Equity and drawdown", caption + _bands(traces), {"data": traces, "layout": layout}
    )


def _holding_curve(styled: Styled) -> list[tuple[str, Times, Curve, dict[str, Any]]]:
    """The curve of holding, if it is the same for all."""
    holdings = [holding_of(x.report.record, x.report.benchmark) for x, _ in styled]
    if not holdings or (first := holdings[0]) is None:
        return []
    for other in holdings:
        if not other or len(other.returns) != len(first.returns):
            return []
        if not np.allclose(other.returns, first.returns):
            return []
    report = styled[0][0].report
    held = replace(report._curve, growth=np.cumprod(np.append(1.0, 1 + first.returns)))
    return [(f"{first.name}, at no cost", report.record.time, held, GUIDE)]


def position_chart(styled: Styled) -> Chart:
    panels, most = {}, MOST_POINTS // max(len(styled), 1)
    for evaluation, style in styled:
        record, curve = evaluation.report.record, evaluation.report._curve
        lines = [("net", curve.exposure, style["color"])]
        if len(record.instruments) > 1:
            gross = np.abs(exposures(record, curve)).sum(axis=0)
            lines.insert(0, ("longs plus shorts", gross, GREY))
        traces = [
            downsampled_line(
                record.time, values, most, name=name, line={"color": x, "width": 1, "shape": "hv"}
            )
            for name, values, x in lines
        ]
        layout = {"xaxis": DATES, "yaxis": PERCENT | {"rangemode": "tozero"}}
        panels[evaluation.name] = panel(traces, layout)
    caption = (
        "The net position at each close, as a share of the account: long above zero, short below. "
        "Each panel has its own scale, and a position opened and closed within a bar does not show."
    )
    if any(len(figure["data"]) > 1 for figure in panels.values()):
        caption += " Grey is longs plus shorts."
    caption += _bands([trace for figure in panels.values() for trace in figure["data"]])
    return Chart("Position over time", caption, panels=panels)


def price_chart(report: Report, listed: Ints, most: int = MOST_POINTS) -> Chart:
    """The instruments whose P&L is largest either way, with the trades `listed` by their rows."""
    record, panels = report.record, {}
    by_result = np.argsort([-abs(item.pnl.sum()) for item in record.instruments], kind="stable")
    drawn = sorted(by_result[:_MOST_PRICES].tolist())
    for index in drawn:
        item, line = record.instruments[index], {"color": GREY, "width": 1}
        traces = [
            downsampled_line(record.time, item.close, most // len(drawn), name="close", line=line)
        ]
        for part in (part for part in report._legs if part.instrument == index):
            traces += _trade_marks(report, part, np.isin(part.trades, listed))
        layout = {"height": 340 if len(drawn) == 1 else 240, "xaxis": DATES}
        panels[item.name] = panel(traces, layout)
    caption = (
        "A triangle is a trade's first fill, pointing up for a long and down for a short. A line "
        "joins it to the last fill, green for a win and orange for a loss."
    )
    if len(drawn) < len(record.instruments):
        caption += f" These {len(drawn)} of {len(record.instruments):,} made or lost the most."
    if len(listed) < len(report._tables["trade"]):
        caption += " Only the trades in the list are drawn."
    caption += _bands([figure["data"][0] for figure in panels.values()])
    return Chart("Price and trades", caption, panels=panels, wide=True)


def _trade_marks(report: Report, part: Legs, listed: Bools) -> list[Figure]:
    legs, split, trades = part.bets, leg_fills(part.position), report._tables["trade"]
    prices, time, traces = split.fills["price"], report.record.time, []
    exits = np.where(legs.is_open, part.position.close[legs.closed], prices[split.last])
    for name, colour, won in (("wins", WIN, True), ("losses", LOSS, False)):
        rows = np.flatnonzero(listed & (trades.hit[part.trades] == won))
        if not len(rows):
            continue
        opened, closed, entries = legs.opened[rows], legs.closed[rows], prices[split.first[rows]]
        results = trades.account_return[part.trades[rows]]
        ends = zip(time_labels(time, closed), results.tolist(), strict=True)
        look = {"name": name, "legendgroup": name}
        traces.append(
            look
            | {
                "x": time[np.column_stack([opened, closed, closed]).ravel()],
                "y": np.column_stack([entries, exits[rows], entries * np.nan]).ravel(),
                "mode": "lines",
                "line": {"color": colour, "width": 1.5},
                "showlegend": False,
            }
        )
        symbols = np.where(legs.side[rows] > 0, "triangle-up", "triangle-down")
        traces.append(
            look
            | {
                "x": time[opened],
                "y": entries,
                "mode": "markers",
                "marker": {
                    "color": colour,
                    "size": 9 if len(trades) < 200 else 6,
                    "symbol": symbols.tolist(),
                },
                "text": [f"to {end}: {Cell(x, change, bool(report.doubts))}" for end, x in ends],
                "hoverinfo": "x+y+text",
            }
        )
    return traces


def _bands(traces: list[Figure]) -> str:
    return _BANDS if any("fill" in trace for trace in traces) else ""


def stacked_figure(lines: Styled) -> Figure:
    """Equity, drawdown and position, and for one strategy in one instrument its trades."""
    equity = equity_chart(lines).figure or {}
    traces, layout = equity["data"], equity["layout"]
    names = [trace["name"] for trace in traces[::2]][-len(lines) :]
    for name, figure in zip(names, position_chart(lines).panels.values(), strict=True):
        hidden = {"name": name, "legendgroup": name, "showlegend": False}
        traces.append(figure["data"][-1] | hidden | {"yaxis": "y3"})
    layout["yaxis3"], heights = titled("Position") | PERCENT, [3, 1.3, 1.3]
    if len(lines) == 1 and len((report := lines[0][0].report).record.instruments) == 1:
        rows = listed_trades(report, _MOST_TRADES)
        [figure] = price_chart(report, rows).panels.values()
        traces += [trace | {"yaxis": "y4"} for trace in figure["data"]]
        layout["yaxis4"], heights = titled("Price and trades"), [*heights, 3]
    top = 1.0
    for key, height in zip(("yaxis", "yaxis2", "yaxis3", "yaxis4"), heights, strict=False):
        bottom = max(top - height / sum(heights), 0.0)
        layout[key]["domain"], top = [bottom, top - 0.03], bottom
    layout["xaxis"] = layout["xaxis"] | {"anchor": f"y{len(heights)}"}
    layout |= {"height": round(90 * sum(heights)), "template": "plotly_white"}
    layout |= {"margin": {"t": 30, "b": 30}, "legend": {"orientation": "h", "y": 1.04}}
    return {"data": traces, "layout": layout}
