"""A sweep's charts: heat maps of the grid, earlier against later, and the winner's equity."""

from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from btscore.analyzers.reporting import plain
from btscore.reports.chart_parts import DATES, PERCENT, level, panel, thinned_line, titled
from btscore.reports.page import Chart, Figure, line_style

if TYPE_CHECKING:
    from btscore.search.result import Sweep

_MOST_KEYS, _MOST_POINTS, _MOST_CELLS = 4, 3000, 60


def charts_of(sweep: "Sweep") -> list[Chart]:
    charts = [_heat_maps(sweep), _earlier_and_later(sweep)] if sweep.job.grid.varied else []
    return [*charts, _equity(sweep)]


def _heat_maps(sweep: "Sweep") -> Chart:
    grid, merit = sweep.job.grid, sweep.rows.merit(sweep.rank)
    scores = pd.Series(np.where(np.isinf(merit), np.nan, sweep.rows.column(sweep.rank)))
    codes, labels = grid.codes(), {}
    for key in grid.varied:  # a long axis is drawn in groups, each named by its first value
        group = -(-len(grid.values[key]) // _MOST_CELLS)
        codes[key] //= group
        labels[key] = [str(plain(value))[:22] for value in grid.values[key][::group]]
    sway = {key: np.nan_to_num(scores.groupby(codes[key]).mean().std()) for key in grid.varied}
    keys = sorted(sway, key=lambda key: -sway[key])[:_MOST_KEYS]
    codes[""], labels[""] = np.zeros(grid.size, dtype=np.int64), [""]
    means = {
        (across, down): scores.groupby([codes[down], codes[across]]).mean().unstack().to_numpy()
        for across, down in (combinations(keys, 2) if len(keys) > 1 else [(keys[0], "")])
    }
    scale = {
        "zmin": float(min(map(np.nanmin, means.values()))),
        "zmax": float(max(map(np.nanmax, means.values()))),
        "colorscale": "Viridis",
        "reversescale": sweep.rank.endswith(("brier", "max_drawdown")),
    }

    def axis(key: str) -> dict[str, Any]:
        every = -(-len(labels[key]) // 8)
        ticks = {
            "tickvals": list(range(len(labels[key])))[::every],
            "ticktext": labels[key][::every],
        }
        return {**ticks, "showgrid": False, "zeroline": False, **titled(key)}

    panels: dict[str, Figure] = {}
    for (across, down), cells in means.items():
        trace = {"type": "heatmap", "z": cells.tolist(), "hovertemplate": "%{z:.4f}<extra></extra>"}
        few = max(cells.shape) <= 6
        trace |= {"texttemplate": "%{z:.3f}" * few, "showscale": not few, **scale}
        layout = {"xaxis": axis(across), "yaxis": axis(down), "height": 240}
        panels[f"{across} and {down}" if down else across] = panel([trace], layout)
    return Chart(
        f"Mean {sweep.rank} across the grid",
        "Each cell averages the settings with those values, for the parameters that matter most. "
        "Yellow is better. Trust a broad bright region more than one bright cell.",
        panels=panels,
    )


def _earlier_and_later(sweep: "Sweep") -> Chart:
    earlier, later = (sweep.rows.column(sweep.rank, period) for period in ("earlier", "later"))
    drawn = np.flatnonzero(np.isfinite(sweep.rows.merit(sweep.rank, "earlier")) & ~np.isnan(later))
    drawn = drawn[:: -(-len(drawn) // _MOST_POINTS) or 1]

    def points(numbers: list[int], **marker: Any) -> Figure:
        return {
            "x": earlier[numbers],
            "y": later[numbers],
            "text": [sweep.job.grid.describe(number) for number in numbers],
            "mode": "markers",
            "marker": marker,
            "hovertemplate": "%{text}<br>%{x:.3f}, then %{y:.3f}<extra></extra>",
        }

    traces = [points(drawn.tolist(), color=line_style(0)["color"], size=6, opacity=0.5)]
    if sweep.rank in sweep.choices.index:
        chosen = int(sweep.choices.loc[sweep.rank, "setting"])
        traces.append(points([chosen], color=line_style(1)["color"], size=14, symbol="diamond"))
    axes = {
        "xaxis": titled(f"{sweep.rank} up to {sweep.split_date}"),
        "yaxis": titled(f"{sweep.rank} afterwards"),
    }
    return Chart(
        "Earlier against later",
        "One dot for each setting; the diamond was the best of the earlier half. If the dots do "
        "not rise to the right, the past did not tell which setting would do well.",
        {"data": traces, "layout": axes},
    )


def _equity(sweep: "Sweep") -> Chart:
    report = sweep.report
    line = thinned_line(report.record.time, report.curve.growth - 1, line=line_style(0))
    return Chart(
        "The winner's return after costs",
        "This setting was picked after seeing the whole curve, so expect less of it in future.",
        {"data": [line], "layout": {"xaxis": DATES, "yaxis": PERCENT, "shapes": [level(0)]}},
    )
