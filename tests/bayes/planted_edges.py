"""Real features beside real returns that were moved to other dates, with a known edge added."""

import numpy as np

from btscore.bayes.calibration import running_base_rate
from btscore.bayes.labels import direction_labels


def _volatility(changes):
    return np.sqrt((changes**2).ewm(halflife=60, min_periods=20).mean())


def plant(market, prices, rng, look_backs, edges=1, size=0.1):
    """`market` with other prices, and the true P(up) after each bar.

    Each edge adds `size` deviations of the return for each deviation of one series' scaled move.
    """
    series = market.features.loc[:, market.features.count() > len(market.features) / 2].fillna(0)
    if "2Y change" in series:
        series = series.assign(slope=series["10Y change"] - series["2Y change"])
    edge = np.zeros(len(series))
    for name in rng.choice(series.columns, edges, replace=False):
        bars = rng.choice(look_backs)
        move = series[name].rolling(bars).sum() / np.sqrt(bars) / _volatility(series[name])
        move = move.clip(-3, 3).fillna(0).to_numpy()
        edge += size * rng.choice([-1, 1]) * move / move.std()

    returns = np.log(prices).diff()
    usual = _volatility(returns).shift()
    known = usual.notna() & (returns != 0)
    shift = rng.integers(300, known.sum() - 300)
    luck, usual = (
        np.resize(np.roll(x[known].to_numpy(), shift), len(edge)) for x in (returns / usual, usual)
    )
    luck = luck / luck.std()
    opens = 100 * np.exp(np.cumsum([0, 0, *((luck + edge) * usual)[:-2]]))
    bars = market.prices.assign(open=opens, high=opens, low=opens, close=opens)
    truth = 1 - np.searchsorted(np.sort(luck), -edge) / len(luck)
    return market.with_rows(bars, market.features, market.stale), truth


def log_likelihood(p_up, y):
    return np.log(np.where(y, p_up, 1 - p_up).clip(1e-15)).mean()


def gains(market, p_up, truth):
    """The mean log-loss gain over the running base rate: of `p_up`, and of the truth."""
    y = direction_labels(market.prices["open"].to_numpy(), 1)
    scored = ~np.isnan(p_up + y)
    own, best, base = (
        log_likelihood(p[scored], y[scored]) for p in (p_up, truth, running_base_rate(y))
    )
    return own - base, best - base
