"""A sweep for people: in the terminal, in a notebook and as a page."""

from typing import TYPE_CHECKING

import numpy as np

from btscore.analyzers.reporting import plain
from btscore.reports import wording
from btscore.reports.comparison import compare
from btscore.reports.console import WIDTH, Screen, Table
from btscore.reports.page import render_fragment, render_page
from btscore.reports.verdicts import Verdict, what_could_be_seen
from btscore.reports.wording import change, p_equals, percent, ratio
from btscore.search.charts import charts_of
from btscore.stats.timing import LEVEL
from btscore.text import counted

if TYPE_CHECKING:
    from btscore.search.result import Sweep

_BEST_SHOWN, _ERRORS_SHOWN = 5, 3


def screen(sweep: "Sweep") -> Screen:
    lines = Screen()
    for verdict in _verdicts(sweep):
        lines.say(verdict.answer, bold=verdict.question)
        for detail in verdict.details:
            lines.say(detail, indent=2)
    for table in _tables(sweep):
        lines.table(table)
    lines.gap()
    for sentence in _assumptions(sweep):
        lines.say(sentence)
    return lines


def page(sweep: "Sweep") -> str:
    title = f"{counted(sweep.job.grid.size, 'setting')} of {sweep.job.entry.name}"
    charts = charts_of(sweep)
    return render_page(
        title, _assumptions(sweep), _tables(sweep), charts, verdicts=_verdicts(sweep)
    )


def notebook_view(sweep: "Sweep") -> str:
    return render_fragment(_assumptions(sweep), _tables(sweep), _verdicts(sweep))


def _shown(name: str, value: float) -> str:
    if np.isnan(value):
        return "-"
    formats = {"total_return": change, "cagr": change, "max_drawdown": percent}
    return formats.get(name, wording.score_format(name))(value)


def _verdicts(sweep: "Sweep") -> list[Verdict]:
    luck, report = sweep.luck, sweep.report
    score = _shown(sweep.rank, sweep.rows.column(sweep.rank)[sweep.best])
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
        details = [
            f"None would be found had it been the only try{what_could_be_seen(report.skill)}."
        ]
    else:
        details = [
            f"Timing: {p_equals(luck['skill_p_value'])} after allowing for {report.tries:,} tries "
            f"({p_equals(luck['skill_p_value_before_search'])} had it been the only try)."
        ]
    if luck["deflated_sharpe"] is not None:
        details.append(
            f"Its Sharpe ratio is {ratio(report.performance['sharpe'] or 0)}, where the best of "
            f"as many worthless settings would show {ratio(luck['sharpe_of_best_by_luck'])}. "
            f"Deflated Sharpe ratio: {wording.confidence(luck['deflated_sharpe'])}; under 95%, "
            "luck is not ruled out."
        )
    if luck["overfitting_probability"] is not None:
        details.append(
            f"Probability of overfitting: {luck['overfitting_probability']:.0%}. That often, the "
            "best Sharpe ratio on half of the dates is below the median on the other half."
        )
    answer = "Yes, more than the search explains." if luck["skill_found"] else "None found."
    answer = "Not tested." if report.skill["reason"] else answer
    skill = Verdict("Does it have timing skill, before costs?", answer, details)
    return [best, skill, compare(report).verdicts[2]]


def _best_table(sweep: "Sweep") -> Table:
    grid, names = sweep.job.grid, dict.fromkeys([sweep.rank, "sharpe", "total_return"])
    numbers = [n for n in sweep.order[:_BEST_SHOWN].tolist() if n not in sweep.errors]
    marks = {n: "?" * bool(sweep.table["in_doubt"][n]) for n in numbers}
    scores = [
        [_shown(name, sweep.rows.column(name)[n]) + marks[n] for name in names] for n in numbers
    ]
    headers = ["Number", *grid.varied, *names]
    values = [[str(n), *(str(plain(grid.setting(n)[key])) for key in grid.varied)] for n in numbers]
    rows = [setting + figures for setting, figures in zip(values, scores, strict=True)]
    headers = [header.replace("_", "\n") for header in headers]
    columns = zip(headers, *rows, strict=True)
    if sum(max(map(len, "\n".join(column).split("\n"))) + 1 for column in columns) > WIDTH:
        headers = ["Setting", *headers[-len(names) :]]
        rows = [[f"{n}: {grid.describe(n)}", *row] for n, row in zip(numbers, scores, strict=True)]
    return Table("The best settings", headers, rows)


def _tables(sweep: "Sweep") -> list[Table]:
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


def _assumptions(sweep: "Sweep") -> list[str]:
    data, grid = sweep.report.data, sweep.job.grid
    costs = ", ".join(f"{name} {cost}" for name, cost in sweep.report.costs.items())
    lines = [
        f"Data: {wording.listed(list(sweep.job.markets))}, {data['start']} to {data['end']}.",
        f"The winner's costs: {costs}.",
        *(f"Note: {note}" for note in sweep.report.notes),
        f"Cash: Sharpe ratios count the excess over {sweep.report.risk_free.name}.",
    ]
    last, doubted = np.isinf(sweep.rows.merit(sweep.rank)), sweep.rows.column("in_doubt") == 1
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
