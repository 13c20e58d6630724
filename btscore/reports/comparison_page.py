"""A comparison as a page, and in a notebook."""

from dataclasses import replace
from typing import TYPE_CHECKING

from btscore.reports import tables
from btscore.reports.assumptions import assumptions, bets_apart
from btscore.reports.charts import charts_of
from btscore.reports.console import Table
from btscore.reports.page import render_fragment, render_page
from btscore.reports.verdicts import reversal_sentence
from btscore.reports.wording import listed

if TYPE_CHECKING:
    from btscore.reports.comparison import Comparison


def comparison_page(comparison: "Comparison") -> str:
    names = list(comparison.reports)
    appendix = _score_tables(comparison)
    if appendix:
        appendix[-1] = replace(appendix[-1], notes=[*appendix[-1].notes, *bets_apart(comparison)])
    if comparison.pairs:
        pairs = tables.pair_table(comparison)
        reversals = map(reversal_sentence, comparison.rank_reversals)
        appendix.append(replace(pairs, notes=[*pairs.notes, *reversals]))
    return render_page(
        listed(names) if len(names) < 3 else f"{len(names):,} strategies compared",
        assumptions(comparison),
        [tables.performance_table(comparison)],
        charts_of(comparison.shown),
        verdicts=comparison.verdicts,
        appendix=appendix,
    )


def notebook_view(comparison: "Comparison") -> str:
    """Verdicts and tables. Charts would add Plotly's five megabytes to every cell."""
    shown = [tables.performance_table(comparison), *_score_tables(comparison)]
    return render_fragment(assumptions(comparison), shown, comparison.verdicts)


def _score_tables(comparison: "Comparison") -> list[Table]:
    every = (tables.score_table(comparison.shown, view) for view in ("forecast", "trade", "bar"))
    return [table for table in every if table.rows]
