"""A sweep for people: in the terminal, in a notebook and as a page."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from btscore.errors import InputError
from btscore.reports.comparison import compare
from btscore.reports.evaluation import SkillEvidence
from btscore.search.evaluation import MEASURES, ranking_key
from btscore.search.result import Sweep
from btscore.stats.timing import LEVEL
from btscore.text import counted, json_value, listed, spreadsheet_cell
from btscore.views import format as wording
from btscore.views.figures import (
    DATES,
    PERCENT,
    Chart,
    Figure,
    downsampled_line,
    level,
    line_style,
    panel,
    titled,
)
from btscore.views.format import p_equals
from btscore.views.html import render_fragment, render_page
from btscore.views.tables import Table
from btscore.views.terminal import WIDTH, Screen
from btscore.views.verdicts import Verdict, what_could_be_seen

_BEST_SHOWN, _ERRORS_SHOWN = 5, 3


def content(sweep: Sweep, suffix: str) -> bytes:
    """The whole table as .csv, or the page as .html."""
    if suffix == ".html":
        return page(sweep).encode()
    if suffix != ".csv":
        raise InputError(f"A sweep is saved as .html, .csv or .json, not as {suffix!r}.")
    texts = sweep.table.select_dtypes(exclude=["number", "bool"])
    cells = texts.map(lambda x: spreadsheet_cell(x) if isinstance(x, str) else x)
    table = sweep.table.assign(**cells).rename(columns=spreadsheet_cell)
    return table.to_csv(index_label="number").encode()


def screen(sweep: Sweep, width: int | None = WIDTH) -> Screen:
    lines = Screen(width)
    lines.verdicts(_verdicts(sweep))
    for table in _tables(sweep):
        lines.table(table)
    lines.paragraphs(_assumptions(sweep))
    return lines


def page(sweep: Sweep) -> str:
    title = f"{counted(sweep.job.grid.size, 'setting')} of {sweep.job.spec.name}"
    charts = charts_of(sweep)
    return render_page(
        title, _assumptions(sweep), _tables(sweep), charts, verdicts=_verdicts(sweep)
    )


def notebook_view(sweep: Sweep) -> str:
    return render_fragment(_assumptions(sweep), _tables(sweep), _verdicts(sweep))


def _shown(name: str, value: float) -> str:
    if np.isnan(value):
        return "-"
    return wording.score_format(MEASURES[name].key)(value)


def _verdicts(sweep: Sweep) -> list[Verdict]:
    luck, report = sweep.luck, sweep.report
    score = _shown(sweep.rank, sweep.rows["whole"][sweep.rank][sweep.best])
    best = Verdict(
        f"Which of {counted(luck['settings'], 'setting')} is best by {sweep.rank}?",
        f"Number {sweep.best}, with {score}.",
        [sweep.job.grid.describe(sweep.best)],
    )
    if report.fatal_doubts:
        leader = f"Number {sweep.best} leads, with {score}, but {report.skill['reason']}."
        best = Verdict(best.question, "None: the results are in doubt.", [leader])
    if luck["skill_p_value"] is None:
        details = [f"Its timing was not tested: {report.skill['reason']}."]
    elif luck["skill_p_value_before_search"] >= LEVEL:
        seen = what_could_be_seen(SkillEvidence(**report.skill))
        details = [f"None would be found had it been the only try{seen}."]
    else:
        details = [
            f"Timing: {p_equals(luck['skill_p_value'])} after allowing for {report.tries:,} tries "
            f"({p_equals(luck['skill_p_value_before_search'])} had it been the only try)."
        ]
    if luck["deflated_sharpe"] is not None:
        details.append(f"Deflated Sharpe ratio: {wording.confidence(luck['deflated_sharpe'])}.")
    if luck["overfitting_probability"] is not None:
        details.append(
            f"Probability of overfitting: {luck['overfitting_probability']:.0%}. That often, the "
            "best Sharpe ratio on half of the dates is below the median on the other half."
        )
    answer = "Yes, more than the search explains." if luck["skill_found"] else "None found."
    answer = "Not tested." if report.skill["reason"] else answer
    skill = Verdict("Does it have timing skill, before costs?", answer, details)
    return [best, skill, compare(report).verdicts[2]]


def _best_table(sweep: Sweep) -> Table:
    grid, names = sweep.job.grid, dict.fromkeys([sweep.rank, "sharpe", "total_return"])
    numbers = [n for n in sweep.order[:_BEST_SHOWN].tolist() if n not in sweep.errors]
    marks = {n: "?" * bool(sweep.table["in_doubt"][n]) for n in numbers}
    scores = [
        [_shown(name, sweep.rows["whole"][name][n]) + marks[n] for name in names] for n in numbers
    ]
    headers = ["Number", *grid.varied, *names]
    values = [
        [str(n), *(str(json_value(grid.setting(n)[key])) for key in grid.varied)] for n in numbers
    ]
    rows = [setting + figures for setting, figures in zip(values, scores, strict=True)]
    headers = [header.replace("_", "\n") for header in headers]
    columns = zip(headers, *rows, strict=True)
    if sum(max(map(len, "\n".join(column).split("\n"))) + 1 for column in columns) > WIDTH:
        headers = ["Setting", *headers[-len(names) :]]
        rows = [[f"{n}: {grid.describe(n)}", *row] for n, row in zip(numbers, scores, strict=True)]
    return Table("The best settings", headers, rows)


def _tables(sweep: Sweep) -> list[Table]:
    choices = Table(
        f"Choosing up to {sweep.split_date}, and what followed",
        ["Chosen by", "Earlier", "Later", "Later\nSharpe", "Later\nreturn", "Beat"],
        [
            [
                name,
                *(_shown(name, value) for value in (choice.earlier, choice.later)),
                _shown("sharpe", choice.later_sharpe),
                _shown("total_return", choice.later_return),
                "-" if np.isnan(choice.later_beat) else f"{choice.later_beat:.0%}",
            ]
            for name, choice in sweep.choices.iterrows()
        ],
        [
            "Beat: the share of all settings with a lower Sharpe ratio later; chance gives 50%. "
            "Settings that tie are averaged. This is one split, so small gaps mean little."
        ],
    )
    return [table for table in (_best_table(sweep), choices) if table.rows]


def _assumptions(sweep: Sweep) -> list[str]:
    data, grid = sweep.report.data, sweep.job.grid
    costs = ", ".join(f"{name} {cost}" for name, cost in sweep.report.costs.items())
    lines = [
        f"Data: {listed(list(sweep.job.markets))}, {data['start']} to {data['end']}.",
        f"The winner's costs: {costs}.",
        *(f"Note: {note}" for note in sweep.report.notes),
        f"Cash: Sharpe ratios count the excess over {sweep.report.risk_free.name}.",
    ]
    last, doubted = np.isinf(ranking_key(sweep.rows, sweep.rank)), sweep.rows["in_doubt"] == 1
    if count := (last & doubted).sum():
        lines.append(
            f"{counted(count, 'setting')} read later bars or had other doubts, and came last."
        )
    unranked = int((last & ~doubted).sum()) - len(sweep.errors)
    if unranked:
        lines.append(f"{counted(unranked, 'setting')} had no score from 30 bets, and came last.")
    if sweep.resumed:
        lines.append(f"{counted(sweep.resumed, 'setting')} resumed from an interrupted sweep.")
    if sweep.errors:
        lines.append(f"{counted(len(sweep.errors), 'setting')} failed. The table has every error.")
        firsts = {error: number for number, error in reversed(sweep.errors.items())}
        for number in sorted(firsts.values())[:_ERRORS_SHOWN]:
            lines.append(f"Failed: {grid.describe(number)}: {sweep.errors[number]}")
    return lines


_MOST_KEYS, _MOST_POINTS, _MOST_CELLS = 4, 3000, 60


def charts_of(sweep: Sweep) -> list[Chart]:
    charts = [_heat_maps(sweep), _earlier_and_later(sweep)] if sweep.job.grid.varied else []
    return [*charts, _equity(sweep)]


def _heat_maps(sweep: Sweep) -> Chart:
    grid, ranked = sweep.job.grid, ranking_key(sweep.rows, sweep.rank)
    scores = pd.Series(np.where(np.isinf(ranked), np.nan, sweep.rows["whole"][sweep.rank]))
    codes, labels = grid.codes(), {}
    for key in grid.varied:  # a long axis is drawn in groups, each named by its first value
        group = -(-len(grid.values[key]) // _MOST_CELLS)
        codes[key] //= group
        labels[key] = [str(json_value(value))[:22] for value in grid.values[key][::group]]
    importance = {
        key: np.nan_to_num(scores.groupby(codes[key]).mean().std()) for key in grid.varied
    }
    keys = sorted(importance, key=lambda key: -importance[key])[:_MOST_KEYS]
    codes[""], labels[""] = np.zeros(grid.size, dtype=np.int64), [""]
    means = {
        (across, down): scores.groupby([codes[down], codes[across]]).mean().unstack().to_numpy()
        for across, down in (combinations(keys, 2) if len(keys) > 1 else [(keys[0], "")])
    }
    scale = {
        "zmin": float(min(map(np.nanmin, means.values()))),
        "zmax": float(max(map(np.nanmax, means.values()))),
        "colorscale": "Viridis",
        "reversescale": MEASURES[sweep.rank].lower_is_better,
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


def _earlier_and_later(sweep: Sweep) -> Chart:
    earlier, later = (sweep.rows[period][sweep.rank] for period in ("earlier", "later"))
    drawn = np.flatnonzero(
        np.isfinite(ranking_key(sweep.rows, sweep.rank, "earlier")) & ~np.isnan(later)
    )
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


def _equity(sweep: Sweep) -> Chart:
    report = sweep.report
    line = downsampled_line(report.record.time, report.curve.growth - 1, line=line_style(0))
    return Chart(
        "The winner's return after costs",
        "This setting was picked after seeing the whole curve, so expect less of it in future.",
        {"data": [line], "layout": {"xaxis": DATES, "yaxis": PERCENT, "shapes": [level(0)]}},
    )
