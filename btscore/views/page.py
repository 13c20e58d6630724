"""What a comparison's page holds, in order."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from btscore.reports.comparison import Comparison
from btscore.reports.verdicts import Evaluation
from btscore.text import listed
from btscore.views import history, money, tables
from btscore.views.answers import reversal_sentence, verdicts
from btscore.views.bottom_line import bottom_line
from btscore.views.charts import call_chart, score_charts
from btscore.views.figures import MOST_POINTS, Chart, styled
from btscore.views.html import Block, Section, render_page
from btscore.views.importance import importance_sentence, importance_table
from btscore.views.next_call import call_sentence, call_table
from btscore.views.notes import assumptions, bets_apart, doubt_sentences
from btscore.views.stress import stress_table
from btscore.views.tables import Table

_MOST_TRADES = 5000  # on the page, shared among its strategies


def comparison_page(comparison: Comparison) -> str:
    names, shown, lines = list(comparison.reports), comparison._shown, styled(comparison._shown)
    stresses = {item.name: item.report.stress() for item in shown}
    each = [_strategy(item, len(shown), folded=item is not shown[0]) for item, _ in lines]
    sections = [
        Section("Where the money came from", [money.statistics_table(shown), *each]),
        Section("Would it survive?", [stress_table(stresses)]),
        Section("The next call", [*_calls(shown), call_chart(lines)]),
        Section("Which features predict?", list(_importance(comparison))),
        Section("The scores", [*score_charts(lines), *_evidence(comparison)]),
    ]
    return render_page(
        listed(names) if len(names) < 3 else f"{len(names):,} strategies compared",
        assumptions(comparison, doubts=False),
        [],
        [history.equity_chart(lines), history.position_chart(lines)],
        verdicts=verdicts(comparison),
        lead=lead_of(comparison),
        sections=sections,
    )


def charts_of(shown: Sequence[Evaluation]) -> list[Chart]:
    """The charts that set strategies side by side, for other pages."""
    lines = styled(shown)
    return [history.equity_chart(lines), history.position_chart(lines), *score_charts(lines)]


def lead_of(comparison: Comparison) -> Section:
    """The bottom line, any doubts, and the one table."""
    table = tables.summary_table(comparison._shown)
    return Section(bottom_line(comparison), [*doubt_sentences(comparison), table])


def _strategy(item: Evaluation, among: int, *, folded: bool) -> Section:
    report = item.report
    rows = money.listed_trades(report, _MOST_TRADES // among)
    groups = [money.group_table(report, key) for key in ("side", "instrument")]
    blocks: list[Block] = [
        *money.worst_and_best(report),
        history.price_chart(report, rows, MOST_POINTS // among),
        money.trade_list(report, rows),
        *(table for table in groups if len(table.rows) > 1),
        money.calendar_table(report),
        money.drawdown_table(report),
    ]
    return Section(item.name, blocks, folded=folded)


def _calls(shown: Sequence[Evaluation]) -> Iterator[Block]:
    for item in shown:
        if call := call_sentence(item.report):
            yield f"{item.name}: {call}"
            yield Section(f"Each call of {item.name}", [call_table(item.report)], folded=True)


def _importance(comparison: Comparison) -> Iterator[Block]:
    for item in comparison._shown:
        if sentence := importance_sentence(item.report, comparison.tries):
            table = importance_table(item.report, comparison.tries)
            yield f"{item.name}: {sentence}"
            yield Section(
                f"Each feature of {item.name}", [table], folded=len(comparison._shown) > 1
            )


def _evidence(comparison: Comparison) -> list[Table]:
    every = (tables.score_table(comparison._shown, view) for view in ("forecast", "trade", "bar"))
    found = [tables.performance_table(comparison), *(table for table in every if table.rows)]
    found[-1] = replace(found[-1], notes=[*found[-1].notes, *bets_apart(comparison)])
    if comparison._pairs:
        pairs = tables.pair_table(comparison)
        reversals = map(reversal_sentence, comparison._rank_reversals)
        found.append(replace(pairs, notes=[*pairs.notes, *reversals]))
    return found
