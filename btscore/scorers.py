"""The weighted scores as `scoring=` for scikit-learn's model selection."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from btscore import metrics
from btscore.errors import InputError

__all__ = ["pwa_scorer", "return_weighted_scorer"]


def pwa_scorer(estimator: Any, X: Any, y: Any) -> float:
    """Score a classifier by `metrics.probability_weighted_accuracy`, as `scoring=pwa_scorer`.

    Args:
        estimator: a fitted classifier with `predict_proba`.
        X, y: the test rows and their labels.

    Returns:
        The score, or NaN if the classifier favours no class on any row.

    Example:
        >>> from btscore import BayesClassifier
        >>> X, y = [[1], [2], [8], [9]], [0, 0, 1, 1]
        >>> pwa_scorer(BayesClassifier().fit(X, y), X, y)
        1.0
    """
    proba = estimator.predict_proba(X)
    return _number(metrics.probability_weighted_accuracy(y, proba, labels=estimator.classes_))


def return_weighted_scorer(returns: pd.Series | None = None) -> Any:
    """Make a scorer for `metrics.return_weighted_accuracy`.

    Args:
        returns: each row's return, which a fold looks up by the index of `X` or `y`. With None
            they arrive by metadata routing, which must be enabled: `search.fit(X, y, returns=r)`.

    Returns:
        A callable `(estimator, X, y)` to pass as `scoring=`.

    Example:
        >>> from btscore import BayesClassifier
        >>> model = BayesClassifier().fit([[1], [2], [8], [9]], [0, 0, 1, 1])
        >>> return_weighted_scorer(pd.Series([3.0, -1.0]))(model, [[9], [9]], pd.Series([1, 0]))
        0.75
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
