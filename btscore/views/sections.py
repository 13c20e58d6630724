"""The document of a report or a comparison, and that of a stress test."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from btscore.reports.comparison import Comparison
from btscore.reports.report import Report
from btscore.reports.stress import Stress
from btscore.reports.verdicts import Evaluation, corrected_gains
from btscore.text import NoteKind, counted, listed
from btscore.views import history, money_tables, notes, tables
from btscore.views.answers import bottom_line, reversal_sentence, verdicts
from btscore.views.charts import call_chart, score_charts
from btscore.views.document import Block, Document, Medium, Section, Verdict
from btscore.views.figures import MOST_POINTS, with_styles
from btscore.views.gains import gains_sentence, gains_table
from btscore.views.next_call import call_sentence, call_table

_MOST_TRADES = 5000  # on the page, shared among its strategies
_MOST_ROWS, _MOST_CALLS, _MOST_NOTES = 10, 2, 5  # on the short screen


def document(result: Report | Comparison | Stress, medium: Medium, width: int) -> Document:
    if isinstance(result, Stress):
        doubts = [f"In doubt: {doubt}." for doubt in result.doubts]
        return Document(
            lead=doubts,
            body=[*money_tables.stress_sentences(result), money_tables.scenario_table(result)],
        )
    comparison = Comparison([result]) if isinstance(result, Report) else result
    if medium == Medium.SCREEN:
        return _short_screen(comparison, width)
    names, shown = list(comparison.reports), comparison._shown
    body: list[Block] = []
    if medium == Medium.PAGE:
        body += [
            history.equity_chart(with_styles(shown)),
            history.position_chart(with_styles(shown)),
        ]
    if medium == Medium.NOTEBOOK:
        body.append(money_tables.statistics_table(shown))
    else:
        on_page = medium == Medium.PAGE
        body += [Section(title, list(x(comparison, on_page))) for title, x in _SECTIONS.items()]
    return Document(
        listed(names) if len(names) < 3 else f"{len(names):,} strategies compared",
        bottom_line(comparison),
        [*notes.doubt_sentences(comparison), tables.summary_table(shown, medium, width)],
        verdicts(comparison),
        body,
        notes.assumptions(comparison, doubts=False),
    )


def _short_screen(comparison: Comparison, width: int) -> Document:
    """The bottom line, one table and a sentence for each verdict. It counts what it leaves out."""
    shown = comparison._shown
    best = sorted(shown, key=lambda x: (not x.praised, x.withheld, -(x.sharpe.value or 0)))
    rows = [item for item in shown if item in best[:_MOST_ROWS]]
    calls = [f"Next call of {x.name}: {call}" for x in shown if (call := call_sentence(x.report))]
    run, data, routine = (
        notes.notes_of(comparison, kind) for kind in (NoteKind.RUN, NoteKind.DATA, NoteKind.ROUTINE)
    )
    kept = [*run, *data][:_MOST_NOTES]
    left_out = {
        "note": len(run) + len(data) + len(routine) - len(kept),
        "call": len(calls[_MOST_CALLS:]),
        "row": len(shown) - len(rows),
    }
    if more := [counted(count, f"more {noun}") for noun, count in left_out.items() if count]:
        kept.append(f"--details has {listed(more)}.")
    return Document(
        bottom_line=bottom_line(comparison),
        lead=[*notes.doubt_sentences(comparison), tables.summary_table(rows, Medium.SCREEN, width)],
        verdicts=[Verdict(x.question, f"{x.answer} {x.gist}", []) for x in verdicts(comparison)],
        body=calls[:_MOST_CALLS],
        notes=[*notes.basis(comparison), *kept],
    )


def _money(comparison: Comparison, on_page: bool) -> Iterator[Block]:
    shown = comparison._shown
    yield money_tables.statistics_table(shown)
    for item in shown:
        if on_page and len(item.report.record):
            yield Section(item.name, _trades_of(item, len(shown)), folded=item is not shown[0])
        elif sentences := money_tables.worst_and_best(item.report):
            yield f"{item.name}: {' '.join(sentences)}"


def _trades_of(item: Evaluation, among: int) -> list[Block]:
    report = item.report
    rows = money_tables.listed_trades(report, _MOST_TRADES // among)
    groups = [money_tables.group_table(report, key) for key in ("side", "instrument")]
    return [
        *money_tables.worst_and_best(report),
        history.price_chart(report, rows, MOST_POINTS // among),
        money_tables.trade_list(report, rows),
        *(table for table in groups if len(table.rows) > 1),
        money_tables.calendar_table(report),
        money_tables.drawdown_table(report),
    ]


def _stress(comparison: Comparison, on_page: bool) -> Iterator[Block]:
    yield money_tables.stress_table({item.name: item.report.stress() for item in comparison._shown})


def _calls(comparison: Comparison, on_page: bool) -> Iterator[Block]:
    for item in comparison._shown:
        if call := call_sentence(item.report):
            yield f"{item.name}: {call}"
            if on_page:
                yield Section(f"Each call of {item.name}", [call_table(item.report)], folded=True)
    if on_page:
        yield call_chart(with_styles(comparison._shown))


def _features(comparison: Comparison, on_page: bool) -> Iterator[Block]:
    for item in comparison._shown:
        if rows := corrected_gains(item.report.feature_gains, comparison.tries):
            yield f"{item.name}: {gains_sentence(rows)}"
            if on_page:
                start, end = min(x["start"] for x in rows), max(x["end"] for x in rows)
                source = (
                    f"From the model's forecasts of {start} to {end}, each made before its outcome."
                )
                table = gains_table(rows, source, "tries")
                yield Section(f"Each feature of {item.name}", [table], len(comparison._shown) > 1)


def _scores(comparison: Comparison, on_page: bool) -> Iterator[Block]:
    shown = comparison._shown
    if on_page:
        yield from score_charts(with_styles(shown))
        yield tables.performance_table(comparison)
        yield from (tables.score_table(shown, view) for view in ("forecast", "trade", "bar"))
    else:
        yield from (tables.forecast_table(shown), tables.trade_table(shown))
    yield from notes.bets_apart(comparison)
    if on_page and comparison._pairs:
        pairs = tables.pair_table(comparison)
        yield replace(
            pairs, notes=[*pairs.notes, *map(reversal_sentence, comparison._rank_reversals)]
        )


# The sections of the page and of --details, in order. Each is told whether it is for the page.
_SECTIONS: dict[str, Callable[[Comparison, bool], Iterator[Block]]] = {
    "Where the money came from": _money,
    "Would it survive?": _stress,
    "The next call": _calls,
    "Which features predict?": _features,
    "The scores": _scores,
}
