"""The tables of a comparison."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from btscore.bets.scores import SCORES
from btscore.data.benchmark import CASH
from btscore.reports.comparison import Comparison
from btscore.reports.evidence import Outcome, ScoreInterval
from btscore.reports.report import Report
from btscore.reports.verdicts import Evaluation
from btscore.stats.bootstrap import Interval
from btscore.stats.timing import FEW_BETS, LEVEL, TOO_FEW
from btscore.text import counted
from btscore.views import format as wording
from btscore.views.format import Format, change, percent, ratio, score_title

_OF_TRADES = [key for key, item in SCORES.items() if item.is_hit_rate]
_OF_BARS = [key for key, item in SCORES.items() if "bar" in item.views]
_OF_FORECASTS = ("accuracy", "return_weighted_accuracy", "pwa", "neg_log_loss", "brier")
_MOST_PAIRS, _NAME_WIDTH = 30, 24
IN_DOUBT = "A question mark: in doubt, as said above."
_BASELINES = {"always_long": "always long", "base_rate": "base rate"}


@dataclass(frozen=True)
class Table:
    """Rows of text. The first column names the row, and the others are aligned right.

    A header may have several lines. On a page, what follows a line break in a cell is set small
    beneath it.
    """

    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = field(default_factory=list)
    shaded: bool = False  # on a page, gains and losses are tinted
    lists_trades: bool = False  # on a page it can be sorted. Its first two columns are dates


def doubt_mark(report: Report) -> str:
    """What follows a return or a Sharpe ratio that has doubts."""
    return "?" * bool(report.doubts)


def doubt_notes(reports: Iterable[Report]) -> list[str]:
    return [IN_DOUBT] * any(report.doubts for report in reports)


class _Gaps:
    """Fills the cells that have no figure, and remembers why for the foot of the table."""

    def __init__(self) -> None:
        self._reasons: dict[str, None] = {}
        self._few = self._doubted = False

    def undefined(self, reason: str) -> str:
        self._reasons[reason] = None
        return "-"

    def mark(self, evaluation: Evaluation) -> str:
        self._doubted |= bool(evaluation.report.doubts)
        return doubt_mark(evaluation.report)

    def too_few(self) -> str:
        self._few = True
        return "too few"

    def scores(
        self, evaluation: Evaluation, view: str, keys: Sequence[str], *, in_full: bool = False
    ) -> list[str]:
        scores = evaluation.scores[view]
        return [self._score(scores[key], wording.score_format(key), in_full) for key in keys]

    def performance(self, evaluation: Evaluation, key: str, show: Format) -> str:
        if key == "sharpe":
            return self.sharpe(evaluation, evaluation.sharpe, "")
        value = evaluation.report.performance[key]
        if value is None:
            return self.undefined(evaluation.report.undefined["performance"][key])
        return show(value) + self.mark(evaluation)

    def sharpe(self, evaluation: Evaluation, interval: Interval, style: str) -> str:
        """A Sharpe ratio or a difference of two: alone, with its `margin`, or its `ends`."""
        if interval.value is None:
            return self.undefined(evaluation.sharpe.reason or "holding has no Sharpe ratio")
        if len(evaluation.report._tables["bar"]) < FEW_BETS or interval.high is None:
            return self.too_few()
        margin = f" +/-{ratio(interval.high - interval.value)}"
        rest = {"": "", "margin": margin, "ends": f"\n{wording.ends(interval, ratio)}"}
        return ratio(interval.value) + self.mark(evaluation) + rest[style]

    def skill(self, evaluation: Evaluation, key: str = "p_value_corrected") -> str:
        if reason := evaluation.skill.reason:
            reason = "withheld for its doubts" if evaluation.skill.withheld else reason
            return self.too_few() if reason == TOO_FEW else self.undefined(reason)
        if evaluation.skill.verdict == Outcome.NOT_FOUND and key == "p_value_corrected":
            return "none found"
        return wording.p_value(getattr(evaluation.skill, key))

    def notes(self, *first: str) -> list[str]:
        few = [f"Under {FEW_BETS} bets are {TOO_FEW}."] * self._few
        dashes = [f"A dash: {'; '.join(self._reasons)}."] * bool(self._reasons)
        doubts = [IN_DOUBT] * self._doubted
        return [text] if (text := " ".join([*first, *few, *dashes, *doubts])) else []

    def _score(self, score: ScoreInterval, show: Format, in_full: bool) -> str:
        if score.value is None:
            return self.undefined(str(score.reason))
        if score.count < FEW_BETS:
            return self.too_few()
        if not in_full:
            return show(score.value)
        others = [
            f"{label} {show(x)}"
            for key, label in _BASELINES.items()
            if (x := getattr(score, key)) is not None
        ]
        return "\n".join([show(score.value), wording.ends(score, show), *others])


def forecast_table(shown: Sequence[Evaluation]) -> Table:
    gaps, rows = _Gaps(), []
    for evaluation in shown:
        counts, scores = evaluation.report.scores["forecast"], evaluation.scores["forecast"]
        if not (stated := counts["count_with_probability"]):
            continue
        cells = gaps.scores(evaluation, "forecast", _OF_FORECASTS)
        rows.append([evaluation.name, f"{counts['count']:,}", *cells])
        for key, label in _BASELINES.items() if stated >= FEW_BETS else ():
            figures = [
                "" if (x := getattr(scores[name], key)) is None else wording.score_format(name)(x)
                for name in _OF_FORECASTS
            ]
            rows.append([f"  {label}", "", *figures])
    headers = (
        "Forecasts",
        "Count",
        "Accuracy",
        "Return-\nweighted",
        "Forecast\nPWA",
        "Negative\nlog loss",
        "Brier",
    )
    key = "PWA weighs each call by its confidence. Higher is better, except for Brier."
    return Table("", headers, rows, gaps.notes(key))


def trade_table(shown: Sequence[Evaluation]) -> Table:
    gaps, rows = _Gaps(), []
    for evaluation in shown:
        trades, bars = (
            counted(evaluation.report.scores[view]["count"] or 0, view) for view in ("trade", "bar")
        )
        rows.append([evaluation.name, trades, *gaps.scores(evaluation, "trade", _OF_TRADES)])
        rows.append(["", bars, *gaps.scores(evaluation, "bar", _OF_BARS), ""])
    headers = (
        "Trades",
        "Count",
        "Win\nrate",
        "Return-\nweighted",
        "Size-\nweighted",
        "Trade\nPWA",
    )
    key = "Return-weighted accuracy is the profit factor PF in another form: PF / (1 + PF)."
    return Table("", headers, rows, gaps.notes(key))


def summary_table(shown: Sequence[Evaluation], width: int = 200) -> Table:
    """The one table under the bottom line. Lesser columns go, where it would not fit `width`."""
    gaps = _Gaps()

    def scored(view: str, key: str) -> list[str]:
        return [gaps.scores(item, view, [key])[0] for item in shown]

    def pwa(view: str) -> list[str]:
        return [
            gaps.scores(x, view, ["pwa"])[0]
            if x.report.scores[view]["count_with_probability"]
            else ""
            for x in shown
        ]

    views = {x.probabilities.view for x in shown if x.probabilities.count}
    rivals = {item.holding.against for item in shown if item.holding.against}
    rival = (
        "holding's" if rivals <= {"holding"} else "cash's" if rivals == {CASH} else "benchmark's"
    )
    columns = {
        "Strategy": [item.name for item in shown],
        "Return": [gaps.performance(item, "total_return", change) for item in shown],
        "Draw-\ndown": [gaps.performance(item, "max_drawdown", percent) for item in shown],
        "Sharpe": [gaps.performance(item, "sharpe", ratio) for item in shown],
        f"Sharpe minus\n{rival}": [gaps.sharpe(x, x.holding.difference, "margin") for x in shown],
        "Trades": [f"{item.report.scores['trade']['count']:,}" for item in shown],
        "Win\nrate": scored("trade", "accuracy"),
        "Return-\nweighted": scored("trade", "return_weighted_accuracy"),
        **{f"{view.title()}\nPWA": pwa(view) for view in sorted(views)},
    }

    def needed() -> int:
        widths = [max(map(len, [*key.split("\n"), *cells])) for key, cells in columns.items()]
        return min(widths[0], _NAME_WIDTH) + sum(widths[1:]) + len(widths) - 1

    for lesser in ("Trades", *["Trade\nPWA"] * (len(views) > 1)):
        if needed() > width:
            del columns[lesser]
    rows = [list(row) for row in zip(*columns.values(), strict=True)]
    if len(held := {tuple(_holding_row(item)) for item in shown} - {()}) == 1:
        rows.append([*held.pop(), *[""] * len(columns)][: len(columns)])
    return Table("", list(columns), rows, gaps.notes("+/- is the 95% margin."))


def _holding_row(item: Evaluation) -> list[str]:
    held = item.holding
    if held.total_return is None or held.sharpe.high is None:
        return []
    return [f"({held.against})", change(held.total_return), "", ratio(held.sharpe.value)]


def performance_table(comparison: Comparison) -> Table:
    gaps, rows = _Gaps(), []
    for evaluation in comparison._shown:
        sharpe = gaps.sharpe(evaluation, evaluation.sharpe, "ends")
        held, skill = evaluation.holding.total_return, gaps.skill(evaluation)
        if comparison.tries > 1 and (evaluation.skill.p_value or 1) < LEVEL:
            skill += f"\nalone {gaps.skill(evaluation, 'p_value')}"
        rows.append(
            [
                evaluation.name,
                gaps.performance(evaluation, "total_return", change)
                + ("" if held is None else f"\n{evaluation.holding.against} {change(held)}"),
                gaps.performance(evaluation, "max_drawdown", percent),
                sharpe,
                wording.confidence(evaluation.sharpe.probabilistic) + gaps.mark(evaluation)
                if "\n" in sharpe
                else sharpe,
                gaps.sharpe(evaluation, evaluation.holding.difference, "ends"),
                skill,
            ]
        )
    headers = ("Strategy", "Return", "Largest drawdown", "Sharpe ratio", "Probabilistic Sharpe")
    key = (
        "Ranges are 95% intervals. The probabilistic Sharpe ratio is the confidence that the true "
        "ratio is above zero, with no allowance for how many strategies were tried. Holding is "
        "the strategy's instruments, weighted by its exposure to each, at no cost."
    )
    notes = gaps.notes(key, *_correction(comparison))
    return Table(
        "Results, with their intervals",
        (*headers, "Sharpe minus holding's", "Skill p"),
        rows,
        notes,
    )


def score_table(shown: Sequence[Evaluation], view: str) -> Table:
    """Every score of a view, with its interval and yardsticks."""
    keys = [key for key in SCORES if any(x.scores[view][key].value is not None for x in shown)]
    gaps = _Gaps()
    rows = [
        [
            item.name,
            f"{item.report.scores[view]['count']:,}",
            *gaps.scores(item, view, keys, in_full=True),
        ]
        for item in shown
        if len(item.report._tables[view])
    ]
    key = "Under each score: its 95% interval, and what a rule with no foresight got on those bets."
    headers = ("Strategy", f"{view.title()}s", *(score_title(key, view) for key in keys))
    return Table(f"Scores per {view}", headers, rows, gaps.notes(key))


def pair_table(comparison: Comparison) -> Table:
    pairs = sorted(comparison._pairs, key=lambda pair: pair.p_value)[:_MOST_PAIRS]
    rows = []
    for pair in sorted(pairs, key=lambda pair: pair.score, reverse=True):
        show, difference = wording.score_format(pair.score), pair.difference
        doubted = any(comparison.reports[name].doubts for name in (pair.higher, pair.lower))
        rows.append(
            [
                f"{pair.higher}\nminus {pair.lower}",
                score_title(pair.score) + f"\nper {pair.view}" * (pair.score != "sharpe"),
                f"{show(difference.value)}{'?' * doubted}\n{wording.ends(difference, show)}",
                f"{wording.p_value(pair.p_corrected)}\nalone {wording.p_value(pair.p_value)}",
            ]
        )
    notes = ["Two-sided p-values, corrected for the number of pairs. Intervals are not corrected."]
    if any(pair.view == "forecast" for pair in pairs):
        notes.append("Log losses compare fairly only for the same instrument and horizon.")
    if len(pairs) < len(comparison._pairs):
        notes.append(f"These are the {len(pairs)} clearest of {len(comparison._pairs):,}.")
    return Table("Paired differences", ("Pair", "Measure", "Difference", "p"), rows, notes)


def _correction(comparison: Comparison) -> list[str]:
    count = len(comparison.reports)
    return [f"Verdicts and p are corrected for {count:,} strategies."] * (count > 1)
