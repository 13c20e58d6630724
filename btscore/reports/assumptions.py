"""What a comparison rests on: its data, span and costs, and the reports' notes."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from btscore.reports.caveats import counted_apart
from btscore.reports.report import Report
from btscore.reports.wording import change, listed
from btscore.text import counted, printable

if TYPE_CHECKING:
    from btscore.reports.comparison import Comparison


def common_span(comparison: "Comparison") -> dict[str, str] | None:
    """The first and last date compared; None if the reports share none."""
    dated = [report.data for report in comparison.reports.values() if report.data["bars"]]
    if not dated or (len(dated) > 1 and not comparison.paired):
        return None
    return {"start": max(x["start"] for x in dated), "end": max(x["end"] for x in dated)}


def assumptions(comparison: "Comparison") -> list[str]:
    """All that a reader must know before trusting the verdicts, in sentences."""
    return [
        *_by_strategy(comparison, _data, "Data"),
        *_differences(comparison),
        *_by_strategy(comparison, _costs, "Costs"),
        *_cash(comparison),
        *_tries(comparison),
        # From the whole runs: a wipe-out after the common span must still be told.
        *_by_strategy(comparison, lambda report: report.notes, "Note", comparison.given),
    ]


def bets_apart(comparison: "Comparison") -> list[str]:
    return _by_strategy(comparison, lambda x: [f"{text}." for text in counted_apart(x)], "Bets")


def _data(report: Report) -> list[str]:
    data = report.data
    span = f"{data['start']} to {data['end']}, " if data["bars"] else ""
    return [f"{listed(data['instruments'])}, {span}{counted(data['bars'], 'bar')}."]


def _costs(report: Report) -> list[str]:
    if set(report.costs.values()) == {"none"}:
        return ["none. Real trading would do worse."]
    return [", ".join(f"{kind} {amount}" for kind, amount in report.costs.items()) + "."]


def _cash(comparison: "Comparison") -> Iterable[str]:
    reports = {item.name: item.report for item in comparison.shown if len(item.report.record) > 1}
    if not reports:
        return
    first = next(iter(reports.values()))
    if not first.record.cash_return.any():
        yield "Cash: taken to earn nothing. --risk-free sets a rate."
        return
    rate = first.risk_free.name
    if len(first.risk_free.days) > 1:
        rate += f" ({first.record.cash_return[1:].mean() * (first.bars_per_year or 0):.1%} a year)"
    totals = [f"{name} {change(report.return_with_interest)}" for name, report in reports.items()]
    yield (
        f"Cash: Sharpe ratios and verdicts count the excess over {printable(rate)}. Returns with "
        f"that paid on idle cash: {listed(totals, 120)}."
    )


def _tries(comparison: "Comparison") -> Iterable[str]:
    searched = sum(report.searched for report in comparison.reports.values())
    if searched > len(comparison.reports):
        yield f"Tries: verdicts allow for the {searched:,} settings that these were picked from."
    if earlier := comparison.tries - searched:
        tries = f"{earlier:,} earlier {'tries' if earlier > 1 else 'try'}"
        yield f"Tries: verdicts allow for {tries} on the same prices, in the output folder."


def _differences(comparison: "Comparison") -> Iterable[str]:
    reports, given = comparison.reports, comparison.given
    dated = [report for report in reports.values() if len(report.record)]
    if len(dated) > 1 and not comparison.paired:
        yield (
            "No dates are common to all the reports, so each is shown on its own span and none "
            "is tested against another."
        )
    if cut := [name for name in reports if reports[name] is not given[name]]:
        spans = [
            f"{name} ({given[name].data['start']} to {given[name].data['end']})" for name in cut
        ]
        yield f"Spans differ. Recomputed on the common one: {listed(spans, 120)}."
    if comparison.paired and len({report.data["fingerprint"] for report in dated}) > 1:
        yield "Prices or calendars differ, so a difference may come from the data alone."
    if len({tuple(report.costs.items()) for report in reports.values()}) > 1:
        yield "Costs differ, so a difference may come from the costs alone."
    if len(comparison.shown) < len(reports):
        yield (
            f"Shown: the {len(comparison.shown)} highest Sharpe ratios of {len(reports):,}, which "
            "that choice flatters. Verdicts and corrections count all; intervals are not corrected."
        )


def _by_strategy(
    comparison: "Comparison",
    texts_of: Callable[[Report], Iterable[str]],
    label: str,
    reports: dict[str, Report] | None = None,
) -> list[str]:
    """Each text once, with the strategies that it is true of unless that is all of them."""
    owners = defaultdict(list)
    for name, report in (reports or comparison.reports).items():
        for text in dict.fromkeys(texts_of(report)):
            owners[printable(text)].append(name)
    shown = {standing.name for standing in comparison.shown}
    lines: list[str] = []
    unseen: list[str] = []
    for text, names in owners.items():
        names.sort(key=lambda name: name not in shown)
        whose = "" if len(names) == len(comparison.reports) else f" for {listed(names, 200)}"
        (lines if names[0] in shown else unseen).append(f"{label}{whose}: {text}")
    if len(unseen) > 6:
        unseen[5:] = [f"{label}: {len(unseen) - 5:,} more, of strategies not shown, in the JSON."]
    return lines + unseen
