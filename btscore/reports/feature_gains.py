"""Which features predicted which instrument, as a report holds it."""

from typing import Any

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
