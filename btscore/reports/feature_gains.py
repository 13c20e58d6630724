"""Which features predicted which instrument, as a report holds it."""

from collections.abc import Sequence
from typing import Any

from btscore.stats.timing import LEVEL

# The fields of `bayes.importance.Importance`, with the instrument and the dates of all forecasts.
GAIN_COLUMNS: dict[str, Any] = {
    "instrument": str,
    "feature": str,
    "span": str,
    "start": str,
    "end": str,
    "forecasts": int,
    "gain_alone": float | None,
    "loss_left_out": float | None,
    "p_value": float,
    "predicts": bool,
}


def corrected_gains(rows: Sequence[dict[str, Any]], tries: int = 1) -> list[dict[str, Any]]:
    """The rows, with p-values that also allow for the number of instruments and of `tries`."""
    tests = len({row["instrument"] for row in rows}) * tries
    p_values = (min(row["p_value"] * tests, 1.0) for row in rows)
    return [
        row | {"p_value": p, "predicts": row["predicts"] and p <= LEVEL}
        for row, p in zip(rows, p_values, strict=True)
    ]
