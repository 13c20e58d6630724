"""Where the money came from: further figures, trades, months, drawdowns and instruments."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from btscore.arrays import Ints
from btscore.bets.risk import exposures, worst_drawdowns
from btscore.data.clock import time_labels
from btscore.reports.groups import groups_of
from btscore.reports.report import Report
from btscore.reports.verdicts import Evaluation
from btscore.stats.timing import FEW_BETS
from btscore.text import counted, listed
from btscore.views.format import change, fine_change, money, or_dash, percent, price, ratio
from btscore.views.tables import Table, doubt_mark, doubt_notes

_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_SIDES = {1: "long", -1: "short", 0: "spread"}
_DRAWDOWNS, _MOST_INSTRUMENTS = 5, 50


def statistics_table(shown: Sequence[Evaluation]) -> Table:
    rows = []
    for item in shown:
        figures, mark = item.report.statistics, doubt_mark(item.report)
        enough = len(item.report._tables["bar"]) >= FEW_BETS
        yearly = (
            or_dash(figures.cagr, change, mark),
            or_dash(figures.volatility, percent),
            or_dash(figures.sortino, ratio, mark),
        )
        few_trades = len(item.report._tables["trade"]) < FEW_BETS
        rows.append(
            [
                item.name,
                *(yearly if enough else ["too few"] * len(yearly)),
                "too few" if few_trades else or_dash(figures.profit_factor, ratio, mark),
                or_dash(figures.average_win, fine_change, mark),
                or_dash(figures.average_loss, fine_change, mark),
                or_dash(figures.turnover, "{:,.1f}x".format),
                or_dash(figures.mean_exposure, "{:,.0%}".format),
                or_dash(figures.peak_exposure, "{:,.0%}".format),
            ]
        )
    headers = ("Strategy", "CAGR", "Volatility", "Sortino", "Profit\nfactor", "Average\nwin")
    rest = ("Average\nloss", "Turnover", "Mean\nexposure", "Peak\nexposure")
    return Table("Further figures", (*headers, *rest), rows, doubt_notes(x.report for x in shown))


def listed_trades(report: Report, most: int) -> Ints:
    """The rows of all trades, or of the worst and the best if there are more than `most`."""
    order = np.argsort(np.nan_to_num(report._tables["trade"].account_return), kind="stable")
    return np.sort(
        order if len(order) <= most else np.append(order[: most // 2], order[-most // 2 :])
    )


def trade_list(report: Report, rows: Ints) -> Table:
    trades, mark = _trades(report, rows), doubt_mark(report)
    shown: dict[str, Any] = {
        "Opened": lambda x: x["opened"],
        "Closed": lambda x: x["closed"] + "\nstill open" * x["is_open"],
        "Instrument": lambda x: x["instrument"],
        "Side": lambda x: _SIDES[x["side"]],
        "Entry price": lambda x: or_dash(x["entry_price"], price),
        "Exit price": lambda x: or_dash(x["exit_price"], price),
        "Bars held": lambda x: f"{x['bars']:,}",
        "Fees": lambda x: f"{x['fees'] + x['interest']:z,.2f}",
        "P&L": lambda x: money(x["pnl"]) + mark,
        "On account": lambda x: or_dash(x["account_return"], fine_change, mark),
        "Stated chance": lambda x: or_dash(x["probability"], percent),
        "Move against": lambda x: or_dash(x["largest_move_against"], fine_change),
        "Move in favour": lambda x: or_dash(x["largest_move_in_favour"], fine_change),
    }
    if len(report.record.instruments) == 1:
        del shown["Instrument"]
    if not report.scores["trade"]["count_with_probability"]:
        del shown["Stated chance"]
    notes = doubt_notes([report])
    if len(rows) < (count := len(report._tables["trade"])):
        notes.append(
            f"These are the {len(rows):,} worst and best of {count:,}; report.trades() has all."
        )
    cells = [[show(trade) for show in shown.values()] for trade in trades]
    return Table("Trades", list(shown), cells, notes, lists_trades=True)


def worst_and_best(report: Report) -> list[str]:
    returns = np.nan_to_num(report._tables["trade"].account_return)
    if not len(returns):
        return []
    rows = (
        {"Worst": returns.argmin(), "Best": returns.argmax()} if len(returns) > 1 else {"Only": 0}
    )
    trades = _trades(report, np.array(list(rows.values())))
    return [
        f"{label} trade: {_written_out(trade, bool(report.doubts))}"
        for label, trade in zip(rows, trades, strict=True)
    ]


def _written_out(x: dict[str, Any], in_doubt: bool) -> str:
    priced = not np.isnan(x["entry_price"])
    entry, exit_ = (
        f" at {price(x[key])}" if priced else "" for key in ("entry_price", "exit_price")
    )
    text = (
        f"{_SIDES[x['side']]} {x['instrument']} from {x['opened']}{entry} to {x['closed']}{exit_}"
        f"{', still open' * x['is_open']}, {counted(x['bars'], 'bar')}. It "
        f"{'made' if x['pnl'] > 0 else 'lost'} {abs(x['pnl']):,.2f}{' (in doubt)' * in_doubt} "
        f"after {x['fees'] + x['interest']:z,.2f} of fees"
    )
    if not np.isnan(x["account_return"]):
        text += f", or {abs(x['account_return']):.2%} of the account"
    if not np.isnan(x["largest_move_against"]):
        against, in_favour = (abs(x[f"largest_move_{key}"]) for key in ("against", "in_favour"))
        text += f". The price went as far as {against:.2%} against it and {in_favour:.2%} for it"
    if not np.isnan(x["probability"]):
        text += f". Its stated chance was {percent(x['probability'])}"
    return f"{text}."


def _trades(report: Report, rows: Ints) -> list[dict[str, Any]]:
    bets, time = report._tables["trade"], report.record.time
    columns = {name: values[rows].tolist() for name, values in report._trade_columns.items()}
    for key in ("opened", "closed"):
        labels = time_labels(time, getattr(bets, key)[rows])
        columns[key] = [label.replace("T", " ") for label in labels]
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def calendar_table(report: Report) -> Table:
    mark, returns = doubt_mark(report), {}
    for key in ("year", "month"):
        groups = groups_of(report, key)
        returns[key] = dict(zip(groups.labels, groups.columns["return"].tolist(), strict=True))

    def month(label: str) -> str:
        return or_dash(returns["month"][label], change, mark) if label in returns["month"] else ""

    rows = [
        [
            str(year),
            *(month(f"{year:04}-{n:02}") for n in range(1, 13)),
            or_dash(total, change, mark),
        ]
        for year, total in returns["year"].items()
    ]
    headers = ("Year", *_MONTHS, "Whole year")
    return Table("Returns by year and month", headers, rows, doubt_notes([report]), shaded=True)


def drawdown_table(report: Report) -> Table:
    rows, last = [], len(report.record) - 1
    for fall in worst_drawdowns(report._curve, _DRAWDOWNS):
        end = last if fall.recovered is None else fall.recovered
        labels = time_labels(report.record.time, [fall.peak, fall.trough, end])
        peak, trough, recovered = (label.replace("T", " ") for label in labels)
        recovered = "not yet" if fall.recovered is None else recovered
        depth = percent(fall.depth) + doubt_mark(report)
        rows.append([peak, trough, recovered, depth, f"{end - fall.peak:,}"])
    headers = ("From the high of", "To the low of", "Recovered", "Depth", "Bars")
    return Table("The worst drawdowns", headers, rows, doubt_notes([report]))


def group_table(report: Report, key: str) -> Table:
    """Trades and P&L by side, or by instrument with how much of each was held."""
    groups, mark, rows = groups_of(report, key), doubt_mark(report), []
    columns, names = groups.columns, [item.name for item in report.record.instruments]
    held = np.nan_to_num(exposures(report.record, report._curve)) if key == "instrument" else None
    largest = np.argsort(-np.abs(columns["pnl"]), kind="stable")
    for row in sorted(largest[:_MOST_INSTRUMENTS].tolist(), key=lambda row: -columns["pnl"][row]):
        label, count = groups.labels[row], columns["count"][row]
        rates = [
            or_dash(columns[name][row], percent) if not 0 < count < FEW_BETS else "too few"
            for name in ("accuracy", "return_weighted_accuracy")
        ]
        name = "spreads" if label in ("several", "neither") and label not in names else label
        rows.append([name, f"{count:,}", *rates, money(columns["pnl"][row]) + mark])
        if held is not None and label in names:
            own = held[names.index(label)]
            rows[-1] += [percent(np.abs(own[report._curve.first_return :]).mean()), change(own[-1])]
        elif held is not None:
            rows[-1][-1:] = [rows[-1][-1] if label == "unassigned" else "in the legs", "", ""]
    notes = doubt_notes([report])
    if len(rest := largest[_MOST_INSTRUMENTS:]):
        others = listed([groups.labels[row] for row in rest], 30)
        notes.append(f"Not shown: {others}, with {money(columns['pnl'][rest].sum())}{mark} in all.")
    headers = [key.title(), "Trades", "Win rate", "Return-weighted", "P&L"]
    headers += ["Mean exposure", "Held at the end"] * (held is not None)
    return Table(f"By {key}", headers, rows, notes)
