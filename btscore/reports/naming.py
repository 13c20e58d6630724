"""Tell runs of one strategy apart."""

from collections import defaultdict
from collections.abc import Sequence

from btscore.reports.report import Report


def qualified_names(reports: Sequence[Report]) -> list[str]:
    """Namesakes get the instruments and parameters in which they differ."""
    traits = [
        {"data": "+".join(item.name for item in report.record.instruments), **report.parameters}
        for report in reports
    ]
    seen: dict[tuple[str, str], set[str]] = defaultdict(set)
    for report, own in zip(reports, traits, strict=True):
        for key, value in own.items():
            seen[report.name, key].add(str(value))
    names = []
    for report, own in zip(reports, traits, strict=True):
        differing = [
            f"{key}={value}" for key, value in own.items() if len(seen[report.name, key]) > 1
        ]
        names.append(f"{report.name}({', '.join(differing)})" if differing else report.name)
    return names
