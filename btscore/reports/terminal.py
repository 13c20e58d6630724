"""A comparison in the terminal."""

from typing import TYPE_CHECKING

from btscore.reports import tables
from btscore.reports.assumptions import assumptions
from btscore.reports.calls import call_sentence, drivers_sentence
from btscore.reports.console import WIDTH, Screen

if TYPE_CHECKING:
    from btscore.reports.comparison import Comparison


def comparison_text(comparison: "Comparison") -> str:
    return _comparison_screen(comparison, Screen(WIDTH)).text()


def print_comparison(comparison: "Comparison") -> None:
    """The verdicts, one table, and what they rest on."""
    _comparison_screen(comparison, Screen()).print()


def print_run(comparison: "Comparison") -> None:
    """What was run, its forecasts and trades, the verdicts, and each model's next call."""
    screen = Screen()
    _add_assumptions(screen, comparison)
    for table in (tables.forecast_table(comparison.shown), tables.trade_table(comparison.shown)):
        if table.rows:
            screen.table(table)
    _add_verdicts(screen, comparison)
    calls = [(item, call) for item in comparison.shown if (call := call_sentence(item.report))]
    if calls:
        screen.gap()
        screen.say("", bold="The call for the next bar")
    for standing, call in calls:
        screen.say(f"{standing.name}: {call} {drivers_sentence(standing.report) or ''}", indent=2)
    screen.print()


def _comparison_screen(comparison: "Comparison", screen: Screen) -> Screen:
    _add_verdicts(screen, comparison)
    _add_assumptions(screen, comparison)
    return screen


def _add_assumptions(screen: Screen, comparison: "Comparison") -> None:
    screen.gap()
    for sentence in assumptions(comparison):
        screen.say(sentence)


def _add_verdicts(screen: Screen, comparison: "Comparison") -> None:
    screen.gap()
    for verdict in comparison.verdicts:
        screen.say(verdict.answer, bold=verdict.question)
        for detail in verdict.details:
            screen.say(detail, indent=2)
    screen.table(tables.summary_table(comparison))
