"""A stress test in words and as a table."""

from collections.abc import Mapping

from btscore.reports.stress import Scenario, Stress
from btscore.views.format import basis_points, change, or_dash, percent, ratio
from btscore.views.tables import IN_DOUBT, Table

_TITLES = {
    "as_run": "As run",
    "one_bar_late": "One bar late",
    "without_best_trades": "Without best five",
    "first_half": "First half",
    "second_half": "Second half",
}
_METHOD = "All are computed from the fills as they were recorded, with no rerun."


def stress_table(stresses: Mapping[str, Stress]) -> Table:
    """A row for each strategy."""
    rows = [
        [
            name,
            or_dash(stress.cost_paid, basis_points),
            _break_even(stress),
            *("{}\nSharpe {}".format(*_cells(stress, getattr(stress, key))) for key in _TITLES),
            or_dash(stress.above_volume, percent),
        ]
        for name, stress in stresses.items()
    ]
    headers = ("Strategy", "Cost paid", "Break-even\ncost", *_TITLES.values())
    notes = [f"Returns are after costs. {_METHOD}"]
    notes += [IN_DOUBT] * any(stress.doubts for stress in stresses.values())
    return Table("", (*headers, "Over a tenth\nof volume"), rows, notes)


def scenario_table(stress: Stress) -> Table:
    """A row for each scenario of one strategy."""
    rows = []
    for key, title in _TITLES.items():
        scenario = getattr(stress, key)
        rows.append([title, scenario.start or "-", scenario.end or "-", *_cells(stress, scenario)])
    headers = (stress.name, "From", "To", "Return", "Sharpe")
    return Table("", headers, rows, [f"In doubt (?): {doubt}." for doubt in stress.doubts])


def stress_sentences(stress: Stress) -> list[str]:
    sentences = []
    if stress.break_even_cost == 0:
        sentences.append("It did no better than cash even with no commission or slippage.")
    elif stress.break_even_cost is not None:
        sentences.append(
            f"Its gain over cash is gone at a cost of {_break_even(stress)} on each purchase or "
            f"sale. It paid {or_dash(stress.cost_paid, basis_points)}."
        )
    if stress.above_volume is None:
        return [*sentences, "Its trading could not be set against any volume."]
    share = percent(stress.above_volume) if stress.above_volume else "None"
    return [*sentences, f"{share} of its trading took over a tenth of the bar's volume."]


def _break_even(stress: Stress) -> str:
    if stress.break_even_cost == 0:
        return "no edge"
    return or_dash(stress.break_even_cost, basis_points, "?" * bool(stress.doubts))


def _cells(stress: Stress, scenario: Scenario) -> tuple[str, str]:
    mark = "?" * bool(stress.doubts)
    return or_dash(scenario.total_return, change, mark), or_dash(scenario.sharpe, ratio, mark)
