"""Why a naive model made a call."""

from typing import Any

from numpy.typing import ArrayLike

from btscore.arrays import Floats
from btscore.bayes.calibration import calibrated_log_odds
from btscore.bayes.evidence import feature_terms, log_odds, prior_terms
from btscore.bayes.inputs import labelled_columns
from btscore.bayes.schedule import plan
from btscore.bayes.walk import settings_of
from btscore.errors import InputError, whole_number


def log_odds_terms(
    X: ArrayLike,
    y: ArrayLike,
    row: int = -1,
    *,
    model: Any = "gaussian",
    warmup: int = 504,
    horizon: int = 1,
    window: int | None = None,
    refit_every: int = 1,
    calibrate: bool = False,
) -> tuple[float, Floats] | None:
    """Split the log-odds of `walk_forward`'s forecast for `row` into a prior and feature terms.

    Gives the prior's term and one term per feature, zero for a missing one, or None for a model
    that is not naive. Calibration scales all feature terms alike and moves the prior towards the
    base rate. Without it, the prior is infinite while the training rows hold a single class.
    """
    settings = settings_of(model)
    if settings is None or not settings.is_naive:
        return None
    columns, labels = labelled_columns(X, y)
    count = len(labels)
    schedule = plan(count, warmup=warmup, horizon=horizon, window=window, refit_every=refit_every)
    position = whole_number("row", row, -count) + (count if row < 0 else 0)
    if not warmup <= position < count:
        raise InputError(f"row {row} has no forecast: there are {count} rows and warmup={warmup}.")
    history = schedule.select(slice(position - warmup + 1))
    call = history.select(slice(-1, None))
    [(_, ratios)] = feature_terms(columns, labels, call, settings)
    terms = ratios[:, 0]
    if not calibrate:
        return float(prior_terms(labels, call, settings)[0]), terms
    raw = log_odds(columns, labels, history, settings)
    odds, factors = calibrated_log_odds(raw, labels[: position + 1], horizon)
    terms = terms * factors[-1] + 0.0  # adding zero turns -0.0 into 0.0
    return float(odds[-1] - terms.sum()), terms
