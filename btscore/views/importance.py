"""Which features predicted, in words and as a table."""

from typing import Any

from btscore.reports.feature_gains import corrected_gains
from btscore.reports.report import Report
from btscore.text import counted, listed
from btscore.views.format import or_dash, p_value
from btscore.views.tables import Table

_MOST_ROWS = 30


def importance_sentence(report: Report, tries: int) -> str | None:
    if not (rows := corrected_gains(report.feature_gains, tries)):
        return None
    several = len({row["instrument"] for row in rows}) > 1
    spans: dict[str, set[str]] = {}
    for row in rows:
        if row["predicts"]:
            name = row["feature"] + f" for {row['instrument']}" * several
            spans.setdefault(name, set()).add(row["span"])
    if not spans:
        count = counted(len({row["feature"] for row in rows}), "feature")
        return f"None. Of {count}, none beat the base rate by more than luck explains."
    named = [x + " (only in the last five years)" * (spans[x] == {"recent"}) for x in spans]
    return f"Better than the base rate, by more than luck explains: {listed(named, 200)}."


def importance_table(report: Report, tries: int) -> Table:
    """A row for each instrument and feature, with the last five years under the whole span."""
    pairs: dict[tuple[str, str], list[dict[str, Any]]] = {}
    for row in (every := corrected_gains(report.feature_gains, tries)):
        pairs.setdefault((row["instrument"], row["feature"]), []).append(row)
    several = len({instrument for instrument, _ in pairs}) > 1

    def rank(spans: list[dict[str, Any]]) -> tuple[float, float]:
        return min(row["p_value"] for row in spans), -(spans[0]["gain_alone"] or 0)

    def cells(row: dict[str, Any]) -> list[str]:
        gains = [or_dash(row[key], "{:+z.4f}".format) for key in ("gain_alone", "loss_left_out")]
        return [*gains, p_value(row["p_value"]), "yes" if row["predicts"] else "no"]

    rows = [
        [
            spans[0]["feature"] + f" for {spans[0]['instrument']}" * several,
            *map("\n".join, zip(*map(cells, spans), strict=True)),
        ]
        for spans in sorted(pairs.values(), key=rank)[:_MOST_ROWS]
    ]
    start, end = min(row["start"] for row in every), max(row["end"] for row in every)
    notes = [
        f"From the model's forecasts of {start} to {end}, each made before its outcome. "
        + "The small figures are of the last five years. " * (len(every) > len(pairs))
        + "Each p-value allows for the number of features, instruments and tries."
    ]
    if len(pairs) > len(rows):
        notes.append(f"These are the {len(rows)} best of {len(pairs):,}.")
    headers = ("Feature", "Gain alone", "Gain beside the others", "p", "Predicts")
    return Table("", headers, rows, notes)
