"""Walk-forward for any scikit-learn classifier, by really refitting it."""

from typing import Any

import numpy as np
from sklearn.base import clone

from btscore.arrays import Floats
from btscore.bayes.posterior import class_priors
from btscore.bayes.schedule import Schedule
from btscore.bayes.settings import Settings
from btscore.errors import InputError


def refitted_forecasts(model: Any, X: Floats, labels: Floats, schedule: Schedule) -> Floats:
    """P(y=1) for each forecast, from a fresh copy of `model` for each training window.

    A classifier that refuses NaN gets complete rows only. Where it cannot be asked, because the
    row is incomplete or the window lacks a class, the forecast is the window's share of ones.
    """
    forecasts = class_priors(schedule.class_counts(labels), Settings())[1]
    complete = np.isnan(X).sum(axis=1) == 0
    usable = np.ones(len(X), dtype=bool)

    def forecast(part: slice) -> None:
        window = np.arange(schedule.starts[part.start], schedule.stops[part.start])
        train = window[usable[window] & ~np.isnan(labels[window])]
        asked = usable[schedule.rows[part]]
        if asked.any() and 0 < labels[train].sum() < len(train):
            fitted = clone(model, safe=False)
            fitted.fit(X[train], labels[train].astype(np.int64))
            forecasts[part][asked] = fitted.predict_proba(X[schedule.rows[part][asked]])[:, 1]

    firsts = np.flatnonzero(np.diff(schedule.stops, prepend=-1))
    for first, end in zip(firsts, [*firsts[1:], len(forecasts)], strict=True):
        try:
            forecast(slice(first, end))
        except ValueError:  # a pipeline's tags do not tell whether it takes NaN; trying does
            if (usable == complete).all():
                raise
            usable = complete
            forecast(slice(first, end))
    wrong = np.flatnonzero(~((forecasts >= 0) & (forecasts <= 1)))
    if wrong.size:
        raise InputError(
            f"model gave the probability {forecasts[wrong[0]]} for row {schedule.rows[wrong[0]]}."
        )
    return forecasts
