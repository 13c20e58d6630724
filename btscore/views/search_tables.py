"""The tables of a sweep. Each has holding, and what rules with no foresight scored."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from btscore.bets.scores import SCORES
from btscore.search.evaluation import BASELINES, MEASURES, baseline_figures
from btscore.search.grid import Grid
from btscore.search.result import Sweep
from btscore.text import json_value
from btscore.views.format import Format, change, or_dash, p_value, ratio, score_format, score_name
from btscore.views.tables import IN_DOUBT, Table, doubt_mark

_MOST_FEATURES = 30
_PERFORMANCE = {
    "sharpe": "Sharpe ratio",
    "total_return": "return",
    "cagr": "CAGR",
    "max_drawdown": "largest drawdown",
}


def measure_name(name: str) -> str:
    """A column of `Sweep.table`, as people say it inside a sentence."""
    if name in _PERFORMANCE:
        return _PERFORMANCE[name]
    measure = MEASURES[name]
    return f"{measure.view} {score_name(measure.key, measure.view)}"


def rank_name(sweep: Sweep) -> str:
    """What `Sweep.ranked_by` holds."""
    return "gain in " * _by_gain(sweep) + measure_name(sweep.rank)


def rank_format(sweep: Sweep) -> Format:
    key = MEASURES[sweep.rank].key
    if not _by_gain(sweep):
        return score_format(key)
    return change if SCORES[key].is_hit_rate else "{:+z.4f}".format


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def best_table(sweep: Sweep, count: int, width: int) -> Table:
    report, whole, keys = sweep.report, sweep._rows["whole"], sweep._ranked_by()
    headline = "forecast_pwa" if report.scores["forecast"]["count"] else "trade_accuracy"
    names = [sweep.rank, "sharpe", "total_return", *[headline] * (sweep.rank in _PERFORMANCE)]
    names = list(dict.fromkeys(names))
    numbers = [n for n in sweep._order[:count].tolist() if n not in sweep.errors]
    doubted = sweep.table["in_doubt"]
    marks = ["?" * bool(doubted[n] or report.doubts) for n in numbers]
    cells = [
        [or_dash(keys[n], rank_format(sweep), mark)] * _by_gain(sweep)
        + [_shown(name, whole[name][n], mark) for name in names]
        for n, mark in zip(numbers, marks, strict=True)
    ]
    rivals = {
        f"{name}_holding": whole[f"{name}_holding"][sweep._best]
        for name in ("sharpe", "total_return")
    }
    for view in {MEASURES[name].view for name in names if name not in _PERFORMANCE}:
        rivals |= baseline_figures(report.record, view, report._tables[view], report.scores[view])
    feet = []
    for kind, label in {
        "holding": _rival(sweep),
        **{x: x.replace("_", " ") for x in BASELINES},
    }.items():
        row = [_blank(name, rivals.get(f"{name}_{kind}")) for name in names]
        if any(row):
            feet.append([f"({label})", *[""] * _by_gain(sweep), *row])
    headers = [*["Gain"] * _by_gain(sweep), *(_header(name) for name in names)]
    notes = ["In brackets: what no foresight gives on the best setting's instruments and bets."]
    if _by_gain(sweep):
        notes.append("Gain: the lead over the better of that setting's own baselines.")
    labels = list(map(str, numbers))
    headers, rows = _with_settings(
        sweep._job.grid, "Number", labels, numbers, headers, cells, feet, width
    )
    return Table(
        "The best settings, with hindsight", headers, rows, notes + [IN_DOUBT] * any(marks)
    )


def folds_table(sweep: Sweep, most: int, width: int) -> Table:
    assert sweep.folds is not None
    assert sweep.out_of_sample is not None
    folds, mark = sweep.folds[-most:], doubt_mark(sweep.out_of_sample)
    numbers = [None if pd.isna(number) else int(number) for number in folds["number"]]
    cells = [
        [
            or_dash(fold.in_training, rank_format(sweep), mark),
            or_dash(fold.sharpe, ratio, mark),
            or_dash(fold.total_return, change, mark),
            or_dash(fold.total_return_holding, change),
        ]
        for fold in folds.itertuples()
    ]
    headers = [
        "Before",
        "Sharpe",
        "Return",
        "Holding" if _rival(sweep) == "holding" else "Benchmark",
    ]
    labels = [start[:10] for start in folds["start"]]
    headers, rows = _with_settings(
        sweep._job.grid, "From", labels, numbers, headers, cells, [], width
    )
    notes = [f"Before: the setting's {rank_name(sweep)} in training. The rest is what followed."]
    if len(folds) < len(sweep.folds):
        notes.append(f"These are the last {most} of {len(sweep.folds):,}. The page has all.")
    return Table("The settings chosen in turn", headers, rows, notes)


def choices_table(sweep: Sweep) -> Table:
    mark = "?" * bool(sweep._leaks or sweep.report.doubts)
    rows = [
        [
            capital(measure_name(name)),
            *(_shown(name, value, mark) for value in (choice.earlier, choice.later)),
            *(_blank(name, choice[f"later_{kind}"]) for kind in BASELINES),
            _shown("sharpe", choice.later_sharpe, mark),
            _shown("total_return", choice.later_return, mark),
            or_dash(choice.later_beat, "{:.0%}".format),
        ]
        for name, choice in sweep.choices.iterrows()
    ]
    held = [
        _shown(x, sweep._rows["later"][f"{x}_holding"][sweep._best])
        for x in ("sharpe", "total_return")
    ]
    rows += [[f"({_rival(sweep)})", *[""] * 4, *held, ""]] * bool(rows)
    headers = (
        "Chosen by",
        "Earlier",
        "Later",
        "Always\nlong",
        "Base\nrate",
        "Sharpe",
        "Return",
        "Beat",
    )
    key = (
        "Each row is the setting that one score ranked best on the earlier half of the dates. "
        "Earlier and Later give that score; the other columns are of the later half. Beat: the "
        "share of settings with a lower Sharpe ratio there; chance gives 50%. "
        "Ties are averaged. This is one split, so small gaps mean little."
    )
    title = f"Choosing up to {sweep._split_date}, and what followed"
    return Table(title, headers, rows, [key, *[IN_DOUBT] * bool(mark)])


def features_table(sweep: Sweep) -> Table:
    """The strongest features of each instrument and horizon."""
    table = sweep.feature_importance.query("span == 'whole' or predicts")
    table = table.sort_values(["p_value", "gain_alone"], ascending=[True, False])
    groups = table.groupby(["instrument", "horizon"], sort=False)
    shown = groups.head(max(_MOST_FEATURES // max(groups.ngroups, 1), 1))
    rows = [
        [
            row.feature + " (last five years)" * (row.span == "recent"),
            row.instrument,
            str(row.horizon),
            *(or_dash(x, "{:+z.4f}".format) for x in (row.gain_alone, row.loss_left_out)),
            p_value(row.p_value),
            "yes" if row.predicts else "no",
        ]
        for row in shown.sort_values(["instrument", "horizon"], kind="stable").itertuples()
    ]
    headers = ("Feature", "Instrument", "Horizon", "Gain alone", "Gain beside the others", "p")
    key = (
        "Gains are over the base rate, from all of each instrument's history. What the sweep "
        "varied is left at its default, so that no model is picked for its result. Each p-value "
        "allows for the number of features, instruments and horizons."
    )
    cut = [f"These are the {len(rows)} strongest of {len(table):,}."] * (len(rows) < len(table))
    return Table("", (*headers, "Predicts"), rows, [key, *cut])


def _with_settings(
    grid: Grid,
    first: str,
    labels: Sequence[str],
    numbers: Sequence[int | None],
    headers: Sequence[str],
    cells: Sequence[list[str]],
    feet: Sequence[list[str]],
    width: int,
) -> tuple[list[str], list[list[str]]]:
    """Headers and rows with a column for each parameter, or if too wide a sentence for all."""
    varied = grid.varied
    head = [first, *(key.replace("_", "\n") for key in varied), *headers]
    rows = [
        [
            label,
            *("cash" if n is None else str(json_value(grid.setting(n)[x])) for x in varied),
            *row,
        ]
        for label, n, row in zip(labels, numbers, cells, strict=True)
    ]
    rows += [[foot[0], *[""] * len(varied), *foot[1:]] for foot in feet]
    columns = zip(head, *rows, strict=True)
    if sum(max(map(len, "\n".join(column).split("\n"))) + 1 for column in columns) <= width:
        return head, rows
    rows = [
        [f"{label}: {'cash' if n is None else grid.describe(n)}", *row]
        for label, n, row in zip(labels, numbers, cells, strict=True)
    ]
    return [first, *headers], [*rows, *feet]


def _by_gain(sweep: Sweep) -> bool:
    return MEASURES[sweep.rank].view == "forecast"


def _rival(sweep: Sweep) -> str:
    return sweep.report.benchmark.name if sweep.report.benchmark else "holding"


def _header(name: str) -> str:
    return "Sharpe" if name == "sharpe" else capital(measure_name(name)).replace(" ", "\n", 1)


def _shown(name: str, value: Any, mark: str = "") -> str:
    return or_dash(value, score_format(MEASURES[name].key), mark)


def _blank(name: str, value: Any) -> str:
    """A baseline, or nothing where the score has none."""
    return "" if value is None or pd.isna(value) else _shown(name, value)
