"""From a market's features to a model's inputs: free of units, and each from the past alone.

Raw changes of yields and currencies have fat tails and changing volatility, and move together. A
naive model of them mostly detects turbulence, and counts it once for every yield.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from btscore.arrays import Floats, previous, remembered, trailing_sum

HALF_LIFE = 60  # bars, of the volatility that a move is measured against
MAX_SCORE = 3.0  # standard deviations
LOOK_BACKS = (1, 2, 3, 5, 10, 15, 21, 42, 63, 126, 189, 252)  # bars
SLOPE_YEARS = (2, 10)

_YEARS = {"w": 1 / 52, "m": 1 / 12, "y": 1}
_MATURITY = re.compile(r"(\d+(?:\.\d+)?)[ _-]?(w|wk|week|m|mo|month|y|yr|year)s?(?![a-z])")
# FRED's, the Federal Reserve Board's and Yahoo's codes for Treasury yields, as maturities.
_CODES = {
    r"\b(dgs|dfii)(\d+)\b": r"\1 \2y",
    r"\briflgfc([my])(\d+)": r"rifl \2\1",
    r"\^irx": "treasury 3m",
    r"\^fvx": "treasury 5y",
    r"\^tnx": "treasury 10y",
    r"\^tyx": "treasury 30y",
}
Recipes = Mapping[str, Mapping[str, Any]]


class Inputs(NamedTuple):
    """A column for each input, and the name of the series that each is a look-back of."""

    table: pd.DataFrame
    series: list[str]


class _Feature(NamedTuple):
    name: str
    values: Floats
    bars: int  # that a move spans; 0 for a level, a signal, or a series slower than the bars


def model_inputs(features: pd.DataFrame, recipes: Recipes, likelihood: str | None) -> Inputs:
    """Scale the features, and put each yield curve's level and slope in place of its yields.

    The selective model keeps the yields too, and gets every series over all `LOOK_BACKS`. The
    discrete model gets levels and signals as they are, since they may be categories.
    """
    return _inputs(features.to_numpy(np.float64).T, tuple(features), recipes, likelihood)


@remembered  # the instruments of a portfolio, and the settings of a sweep, share their features
def _inputs(
    values: Floats, labels: Sequence[str], recipes: Recipes, likelihood: str | None
) -> Inputs:
    is_selective = likelihood == "selective"
    own = {x: _feature(x, column, recipes) for x, column in zip(labels, values, strict=True)}
    found = list(own.values())
    for title, years in _curves(found, recipes).items():
        found = [x for x in found if is_selective or x.name not in years]
        found += _level_and_slope(title, {own[x].name: own[x] for x in years}, years)
    names, columns, series = [], list[Floats](), []
    for feature in found:
        look_backs = LOOK_BACKS if is_selective and feature.bars <= 1 else (1,)
        is_kept = likelihood == "discrete" and not feature.bars
        columns += [feature.values] if is_kept else _scores(feature, look_backs)
        names += [f"{feature.name} over {n} bars" if n > 1 else feature.name for n in look_backs]
        series += [feature.name] * len(look_backs)
    return Inputs(pd.DataFrame(np.array(columns).T, columns=names, copy=False), series)


def scaled_features(features: pd.DataFrame, recipes: Recipes) -> pd.DataFrame:
    """Each feature scaled as for a model, under its own name."""
    scores = {x: next(_scores(_feature(x, features[x], recipes), [1])) for x in features}
    return pd.DataFrame(scores, index=features.index)


def _feature(name: str, values: ArrayLike, recipes: Recipes) -> _Feature:
    return _Feature(name, np.asarray(values, np.float64), recipes.get(name, {}).get("bars", 0))


def _scores(feature: _Feature, look_backs: Sequence[int]) -> Iterator[Floats]:
    """A move over each look-back against recent volatility; else its mean, against all so far."""
    values, present = feature.values, ~np.isnan(feature.values)
    if feature.bars:
        # From one bar to the next, a longer move gains one bar's change and loses another.
        steps = values if feature.bars == 1 else (values - previous(values, np.nan)) / np.sqrt(2)
        variance = pd.Series(steps**2).ewm(halflife=HALF_LIFE, ignore_na=True).mean().to_numpy()
    else:
        values = values - values[present.argmax()]
    for bars in look_backs:
        total = values if bars == 1 else trailing_sum(np.where(present, values, 0.0), bars)
        count = np.where(present, trailing_sum(present, bars), np.nan)
        if feature.bars:
            score = _in_deviations(total, variance * count * feature.bars)
        else:
            mean = total / count
            centre = _mean_so_far(mean)
            score = _in_deviations(mean - centre, _mean_so_far(mean**2) - centre**2)
        yield np.clip(score, -MAX_SCORE, MAX_SCORE)


def _in_deviations(values: Floats, variance: Floats) -> Floats:
    """Zero while nothing has varied."""
    return values / np.sqrt(np.where(variance <= 0, np.inf, variance))


def _mean_so_far(values: Floats) -> Floats:
    return np.nancumsum(values) / np.maximum(np.cumsum(~np.isnan(values)), 1)


def _curves(features: Sequence[_Feature], recipes: Recipes) -> dict[str, dict[str, float]]:
    """The maturity in years of each yield, by curve: changes named alike but for a maturity."""
    groups: dict[tuple[str, int, str], dict[str, float]] = {}
    for name, _, bars in features:
        if not bars or recipes[name]["transform"] != "change" or recipes[name]["is_expression"]:
            continue
        text = recipes[name]["series"].casefold()
        for code, maturity in _CODES.items():
            text = re.sub(code, maturity, text)
        if len(found := _MATURITY.findall(text)) == 1 and float(found[0][0]) > 0:
            stem = " ".join(re.findall(r"[^\W_]+", _MATURITY.sub(" ", text)))
            years = float(found[0][0]) * _YEARS[found[0][1][0]]
            groups.setdefault((stem, bars, recipes[name]["lag"]), {})[name] = years
    curves = [years for years in groups.values() if len(set(years.values())) > 1]
    if len(curves) == 1:
        return {"curve": curves[0]}
    return {f"{recipes[max(x, key=x.__getitem__)]['series']} curve": x for x in curves}


def _level_and_slope(
    title: str, yields: Mapping[str, _Feature], years: Mapping[str, float]
) -> list[_Feature]:
    """The mean move of the yields, and that of the 10-year less the 2-year, or their nearest.

    Each is first divided by its root mean square so far, so that their units may differ.
    """
    moves = {x: _in_deviations(y.values, _mean_so_far(y.values**2)) for x, y in yields.items()}
    ordered = sorted(years, key=years.__getitem__)
    shorter = [x for x in ordered if years[x] <= SLOPE_YEARS[0] and years[x] < years[ordered[-1]]]
    short = shorter[-1] if shorter else ordered[0]
    longer = (x for x in ordered if years[x] > years[short])
    long = min(longer, key=lambda x: abs(years[x] - SLOPE_YEARS[1]))
    count = sum(~np.isnan(move) for move in moves.values())
    level = sum(map(np.nan_to_num, moves.values())) / np.where(count, count, np.nan)
    bars = yields[long].bars
    change = f"change {bars}" if bars > 1 else "change"
    return [
        _Feature(f"{title} level {change}", level, bars),
        _Feature(f"{title} slope {change}", moves[long] - moves[short], bars),
    ]
