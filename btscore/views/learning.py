"""The document and the JSON of what `learn` found in a strategy's trades."""

from typing import Any

import orjson

import btscore
from btscore.posthoc.conditions import SIDE
from btscore.posthoc.meta_labels import ENOUGH_TRADES, FEWEST_TRADES, Condition, Learnt
from btscore.reports.breakdowns import blind_of
from btscore.reports.comparison import Comparison
from btscore.reports.evidence import Outcome
from btscore.reports.report import Report
from btscore.reports.serialization import dumps
from btscore.text import counted, listed
from btscore.views import charts, history, notes
from btscore.views.answers import ONLY_WINS
from btscore.views.document import Block, Cell, Document, Medium, Row, Table, Verdict
from btscore.views.figures import with_styles
from btscore.views.format import (
    change,
    loss,
    negated,
    p_equals,
    p_value,
    percent,
    ratio,
    with_margin,
)

_TOO_FEW = "Too few trades to learn from."
_IN_DOUBT = "Not tested: the result is in doubt."
_MOST_NAMED = 4
_RESIZING = {
    Outcome.BETTER: "Yes, for its risk.",
    Outcome.WORSE: "No: it did worse than luck explains.",
    Outcome.NOT_SHOWN: "No evidence of it.",
    Outcome.NO_POSITION: "No trade looked worth its costs, so none was taken.",
    Outcome.WIPED_OUT: "Not tested: an account was wiped out.",
    Outcome.NOT_TESTED: _IN_DOUBT,
}
_PROBABILITIES = {
    Outcome.INFORMATIVE: "Yes.",
    Outcome.NOT_SHOWN: "No evidence of it.",
    Outcome.OVERCONFIDENT: "No: they are overconfident.",
    Outcome.BELOW_BASE_RATE: "No: they do worse.",
    Outcome.NOT_TESTED: _IN_DOUBT,
}


def document(learnt: Learnt, medium: Medium, width: int) -> Document:
    body: list[Block] = [_trade_table(learnt)] if _stated(learnt) else []
    if medium == Medium.PAGE:
        reports = [learnt.scored, learnt.resized] if _stated(learnt) else [learnt.scored]
        lines = with_styles(Comparison(reports)._shown)
        body += [history.equity_chart(lines), history.position_chart(lines)]
        body += charts.score_charts(lines)
    if medium in (Medium.PAGE, Medium.NOTEBOOK):
        body.append(_condition_table(learnt))
    return Document(
        f"Learning from the trades of {learnt.source.name}",
        lead=notes.doubt_sentences(Comparison([learnt.scored])),
        verdicts=verdicts(learnt),
        body=body,
        notes=_assumptions(learnt, doubts=False),
    )


def learning_json(learnt: Learnt) -> dict[str, Any]:
    reports = {key: getattr(learnt, key) for key in ("baseline", "scored", "resized")}
    whole = {
        "learning_format": 1,
        "version": btscore.__version__,
        "name": learnt.source.name,
        "closed_trades": learnt._closed_trades,
        "tries": learnt.source.tries,
        "doubts": learnt.source.doubts,
        "assumptions": _assumptions(learnt),
        "verdicts": verdicts(learnt),
        **{key: getattr(learnt, key) for key in ("resizing", "probabilities", "conditions")},
        **{
            key: {"data": x.data, "performance": x.performance, "scores": x.scores["trade"]}
            for key, x in reports.items()
        },
    }
    return orjson.loads(dumps(whole))


def verdicts(learnt: Learnt) -> list[Verdict]:
    return [_resizing(learnt), _probabilities(learnt), _conditions(learnt)]


def _stated(learnt: Learnt) -> int:
    return int(learnt.scored.scores["trade"]["count_with_probability"] or 0)


def _resizing(learnt: Learnt) -> Verdict:
    question, evidence = "Did resizing its trades do better?", learnt.resizing
    closed, taken = learnt._closed_trades, len(learnt.resized._tables["trade"])
    if evidence.verdict == Outcome.TOO_FEW and (closed < ENOUGH_TRADES or not _stated(learnt)):
        why = (
            f"It closed {counted(closed, 'trade')}, and {_stated(learnt):,} got a probability. "
            f"Under {FEWEST_TRADES} closed trades nothing is tested, and under {ENOUGH_TRADES} "
            "even a strong condition often goes unseen. More instruments or years would help."
        )
        return Verdict(question, _TOO_FEW, [why])
    if evidence.verdict == Outcome.TOO_FEW:
        why = f"It took {counted(taken, 'trade')} of {_stated(learnt):,}: too few, or too bunched."
        return Verdict(question, "Too few to tell.", [why])
    details = [f"The cause: {evidence.reason}."] if evidence.withheld else []
    if evidence.difference.value is not None and not evidence.withheld:
        own, original = (x.performance["sharpe"] or 0 for x in (learnt.resized, learnt.baseline))
        details.append(
            f"Sharpe {ratio(own)} against {ratio(original)} for the same trades at their own "
            f"sizes, after costs: a difference of {with_margin(evidence.difference, ratio)}."
        )
        if original < 0 and evidence.verdict == Outcome.NOT_SHOWN:
            details.append("The original lost to cash, so resizing must also beat cash.")
    return Verdict(question, _RESIZING[evidence.verdict], details)


def _probabilities(learnt: Learnt) -> Verdict:
    evidence, details = learnt.probabilities, []
    if evidence.verdict in _PROBABILITIES and not evidence.withheld:
        excess = with_margin(negated(evidence.log_loss_minus_base_rate), loss)
        details = [
            f"Negative log loss minus the win rate's, on {counted(evidence.count, 'trade')}: "
            f"{excess}."
        ]
    elif evidence.withheld and not learnt.resizing.withheld:
        details = [f"The cause: {evidence.reason}."]
    answer = _PROBABILITIES.get(evidence.verdict, _TOO_FEW)
    if evidence.only_wins and evidence.verdict in (Outcome.NOT_SHOWN, Outcome.TOO_FEW):
        answer = f"Not in money: {ONLY_WINS}."
    return Verdict("Do the probabilities beat its win rate?", answer, details)


def _conditions(learnt: Learnt) -> Verdict:
    found: dict[str, Condition] = {}
    for condition in learnt.conditions:
        if condition.predicts:
            found.setdefault(condition.name, condition)
    if found:
        answer = f"It depends on {listed(found, 40)}."
    elif learnt.source._withholding:
        answer = _IN_DOUBT
    elif learnt._closed_trades < ENOUGH_TRADES or not _stated(learnt):
        answer = _TOO_FEW
    else:
        answer = f"No condition stands out, of {len({x.name for x in learnt.conditions}):,} tried."
    details = [_condition_sentence(item) for item in found.values()][:_MOST_NAMED]
    return Verdict("When does it tend to win?", answer, details)


def _condition_sentence(condition: Condition) -> str:
    places = (
        ("when short", "", "when long")
        if condition.name == SIDE
        else ("when low", "in between", "when high")
    )
    pairs = zip(condition.win_rates, places, strict=True)
    rates = listed([f"{rate:.0%} {place}" for rate, place in pairs if rate is not None])
    return f"{_label(condition)}: it won {rates} ({p_equals(condition.p_value)})."


def _label(condition: Condition) -> str:
    return f"{condition.name}, in the trade's direction" if condition.signed else condition.name


def _trade_table(learnt: Learnt) -> Table:
    def row(name: str, report: Report) -> Row:
        scores, figures, doubt = (
            report.scores["trade"],
            report.performance,
            bool(learnt.source.doubts),
        )
        return [
            name,
            f"{scores['count']:,}",
            Cell(scores["accuracy"], percent),
            Cell(scores["pwa"], percent),
            Cell(blind_of(report, "trade")["pwa"], percent),
            Cell(figures["total_return"], change, doubt),
            Cell(figures["sharpe"], ratio, doubt),
            Cell(figures["max_drawdown"], percent),
        ]

    return Table(
        f"The trades that have a probability, from {learnt.resized.data['start']}",
        ["Sizes", "Trades", "Win rate", "PWA", "Blind", "Return", "Sharpe", "Drawdown"],
        [row("original", learnt.baseline), row("learnt", learnt.resized)],
        ["A learnt size is never above the original, and is 0 where no gain is expected."],
    )


def _condition_table(learnt: Learnt) -> Table:
    rows: list[Row] = [
        [_label(x), *(Cell(rate, percent) for rate in x.win_rates), p_value(x.p_value)]
        for x in learnt.conditions
    ]
    note = (
        "Closed trades, in thirds by each fact; for the side, low is short and high is long. "
        "Where p, which allows for all the facts tried, is above 0.05, the gaps could be luck."
    )
    headers = ["Known before the trade", "Low", "Middle", "High", "p"]
    return Table("Win rates", headers, rows, [note])


def _assumptions(learnt: Learnt, *, doubts: bool = True) -> list[str]:
    features = list(dict.fromkeys(name for market in learnt._markets for name in market.features))
    seen = f"and {counted(len(features), 'feature')}: {listed(features)}" if features else ""
    return [
        f"Learnt from: side, trend, volatility {seen or 'and no features, as there are none'}.",
        *notes.assumptions(Comparison([learnt.scored]), doubts=doubts),
    ]
