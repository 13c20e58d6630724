"""The weighted scores as `scoring=` for scikit-learn's model selection."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from btscore import metrics
from btscore.errors import InputError

__all__ = ["pwa_scorer", "return_weighted_scorer"]


def pwa_scorer(estimator: Any, X: Any, y: Any) -> float:
    """Probability-weighted accuracy of a fitted classifier. Pass it as `scoring=pwa_scorer`."""
    proba = estimator.predict_proba(X)
    return _number(metrics.probability_weighted_accuracy(y, proba, labels=estimator.classes_))


def return_weighted_scorer(returns: pd.Series | None = None) -> Any:
    """A scorer for return-weighted accuracy.

    Given `returns`, each fold looks its own up by the index of `X` or `y`. Without, they arrive
    by scikit-learn's metadata routing, which must be enabled: `search.fit(X, y, returns=r)`.
    """
    if returns is None:
        from sklearn import get_config
        from sklearn.metrics import make_scorer

        if not get_config()["enable_metadata_routing"]:
            raise InputError(
                "Pass returns as a pandas Series, or route them after calling "
                "sklearn.set_config(enable_metadata_routing=True)."
            )
        return make_scorer(_return_weighted).set_score_request(returns=True)
    if not isinstance(returns, pd.Series) or not returns.index.is_unique:
        raise InputError("returns must be a pandas Series with a unique index, shared with X or y.")
    return _ByIndex(returns)


@dataclass(frozen=True, eq=False)
class _ByIndex:
    returns: pd.Series

    def __call__(self, estimator: Any, X: Any, y: Any) -> float:
        indexed = [rows for rows in (y, X) if isinstance(rows, pd.Series | pd.DataFrame)]
        if not indexed or not indexed[0].index.isin(self.returns.index).all():
            raise InputError("X or y must be a pandas object with the same index as returns.")
        return _return_weighted(y, estimator.predict(X), self.returns.loc[indexed[0].index])


def _return_weighted(y_true: Any, y_pred: Any, returns: Any) -> float:
    return _number(metrics.return_weighted_accuracy(y_true, y_pred, returns))


def _number(score: float | None) -> float:
    return float("nan") if score is None else score  # scikit-learn ranks NaN last
