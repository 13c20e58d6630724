"""Out-of-sample forecasts for every row, each from the past alone."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from btscore.arrays import Floats
from btscore.bayes.calibration import calibrated_log_odds
from btscore.bayes.evidence import log_odds
from btscore.bayes.inputs import labelled_columns
from btscore.bayes.posterior import logistic, logit
from btscore.bayes.schedule import plan
from btscore.bayes.settings import MODELS as MODELS
from btscore.bayes.settings import Settings
from btscore.errors import InputError, unknown


def walk_forward(
    X: ArrayLike,
    y: ArrayLike,
    *,
    model: Any = "gaussian",
    warmup: int = 504,
    horizon: int = 1,
    window: int | None = None,
    refit_every: int = 1,
    calibrate: bool = False,
) -> Floats:
    """P(y=1) for each row, from a model fitted only to outcomes known by then.

    Parameters
    ----------
    X : (rows, features), oldest first. NaN marks a missing value.
    y : 0 or 1 for each row. Rows labelled NaN are forecast but not trained on.
    model : "gaussian", "joint", "kde", "discrete", "student", a `BayesClassifier`, or any
        scikit-learn classifier with `predict_proba`, which is cloned for each fit.
    warmup : The first row to forecast. Earlier rows get NaN.
    horizon : Row i is forecast from rows 0 to i - horizon - 1.
    window : Train on only this many of those rows, the latest, labelled or not.
    refit_every : Fit at row `warmup` and then once in this many rows.
    calibrate : Shrink each forecast towards the base rate, as far as the record of earlier
        forecasts calls for.
    """
    settings = settings_of(model)
    columns, labels = labelled_columns(X, y)
    schedule = plan(
        len(labels), warmup=warmup, horizon=horizon, window=window, refit_every=refit_every
    )
    if calibrate not in (True, False):
        raise InputError(f"calibrate must be True or False, got {calibrate!r}.")
    forecasts = np.full(len(labels), np.nan)
    if not schedule.rows.size:
        return forecasts
    if settings is None:
        from btscore.bayes.refit import refitted_forecasts

        forecasts[warmup:] = refitted_forecasts(model, columns.T, labels, schedule)
        if not calibrate:
            return forecasts
        odds = logit(forecasts[warmup:])
    else:
        odds = log_odds(columns, labels, schedule, settings)
    if calibrate:
        odds, _ = calibrated_log_odds(odds, labels, horizon)
    forecasts[warmup:] = logistic(odds)
    return forecasts


def settings_of(model: Any) -> Settings | None:
    """The settings of one of our own models, or None for a classifier that must be refitted."""
    if isinstance(model, str):
        if model not in MODELS:
            raise unknown("model", model, MODELS)
        return Settings(model)
    if isinstance(model, type) or not (hasattr(model, "fit") and hasattr(model, "predict_proba")):
        raise InputError(
            f"model must be one of {', '.join(MODELS)}, or an instance of a classifier with "
            f"fit and predict_proba, got {model!r}."
        )
    from btscore.bayes.estimator import BayesClassifier

    # A subclass may fit in its own way.
    return Settings(**model.get_params()) if type(model) is BayesClassifier else None
