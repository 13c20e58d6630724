"""Tune one model to accuracy and to the weighted scores, then try each choice on later data."""

import pandas as pd
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

import btscore
from btscore.scorers import pwa_scorer, return_weighted_scorer

GAP = 1  # a row's outcome is known two opens later, so one row lies between training and test

market = btscore.load_sample()
opens = market.prices["open"]
returns = (opens.shift(-2) / opens.shift(-1) - 1).dropna()
X = market.features.loc[returns.index].dropna()
y = returns[X.index] > 0
split = len(X) * 2 // 3
earlier, later = slice(split - GAP), slice(split, None)

scorers = {
    "accuracy": lambda model, X, y: model.score(X, y),
    "return-weighted": return_weighted_scorer(returns),
    "pwa": pwa_scorer,
}
rows = {}
for name, scorer in scorers.items():
    search = GridSearchCV(
        Pipeline([("scale", StandardScaler()), ("model", KNeighborsClassifier())]),
        {"model__n_neighbors": [5, 15, 45, 135, 405]},
        scoring=scorer,
        cv=TimeSeriesSplit(5, gap=GAP),
    ).fit(X[earlier], y[earlier])
    model = search.best_estimator_
    scores = {f"later {key}": score(model, X[later], y[later]) for key, score in scorers.items()}
    rows[name] = search.best_params_ | scores

print(pd.DataFrame.from_dict(rows, orient="index").rename_axis("tuned to").round(3).to_string())
print(f"Always long was right {y[later].mean():.3f} of the time on the later data.")
