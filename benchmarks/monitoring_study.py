"""False alarms of `update` under daily looks, and how soon it notices an edge that has gone."""

import numpy as np
import pandas as pd

from btscore.data.rates import arch_file
from btscore.stats.monitoring import shortfalls

YEAR, TRIES = 252, 2000


def fat_tails(rng, bars):
    return 0.01 * rng.standard_t(3, (TRIES, bars)) / 3**0.5


def volatile_spells(rng, bars):
    """GARCH(1, 1) with Student's shocks."""
    returns, variance = rng.standard_t(5, (bars, TRIES)) * 0.6**0.5, np.ones(TRIES)
    for row in returns:
        row *= variance**0.5
        variance = 0.01 + 0.09 * row**2 + 0.9 * variance
    return 0.01 * returns.T


def streaks(rng, bars):
    shocks = fat_tails(rng, bars + 1)
    return shocks[:, 1:] + 0.2 * shocks[:, :-1]


def rare_losses(rng, bars):
    return 0.002 * rng.normal(size=(TRIES, bars)) - 0.07 * (
        (rng.random((TRIES, bars)) < 0.01) - 0.01
    )


def rare_gains(rng, bars):
    return -rare_losses(rng, bars)


def real_returns():
    """Holding each of three markets, and two rules that are in them part of the time."""
    for name, column in (("sp500", "Adj Close"), ("nasdaq", "Adj Close"), ("wti", "DCOILWTICO")):
        close = pd.read_csv(arch_file(name), na_values=".")[column].dropna()
        moves = close.pct_change()
        for weight in (1.0, close > close.rolling(100).mean(), moves.rolling(3).sum() < -0.02):
            held = pd.Series(weight, close.index, dtype=float).shift()
            yield np.log1p(held * moves).to_numpy()[100:]


def first_alarms(paths, backtest_bars):
    """The years until each path's first alarm, or infinity."""
    years = []
    for path in paths:
        shortfall, margin = shortfalls(path[:backtest_bars], path[backtest_bars:], YEAR)
        below = np.flatnonzero(shortfall > margin)
        years.append((below[0] + 1) / YEAR if len(below) else np.inf)
    return np.array(years)


def main():
    rng, lengths = np.random.default_rng(0), (1, 3, 10)
    print(f"False alarms in two years of daily looks, after a backtest of {lengths} years")
    for simulate in (fat_tails, volatile_spells, streaks, rare_losses, rare_gains):
        alarms = [first_alarms(simulate(rng, (x + 2) * YEAR), x * YEAR) for x in lengths]
        print(f"{simulate.__name__:20}", *(f"{np.mean(x <= 2):7.1%}" for x in alarms))
    real = list(real_returns())
    alarms = []
    for years in lengths:
        windows = (np.lib.stride_tricks.sliding_window_view(x, (years + 2) * YEAR) for x in real)
        alarms.append(first_alarms([path for own in windows for path in own[::21]], years * YEAR))
    print(f"{'real, in order':20}", *(f"{np.mean(x <= 2):7.1%}" for x in alarms))

    print("\nAn edge that ends with a backtest of ten years: noticed within 1, 2 and 5 years")
    for sharpe in (0.5, 1, 2, 3):
        paths = volatile_spells(rng, 15 * YEAR)
        paths[:, : 10 * YEAR] += 0.01 * sharpe / YEAR**0.5
        years = first_alarms(paths, 10 * YEAR)
        shares = (f"{np.mean(years <= x):5.0%}" for x in (1, 2, 5))
        print(f"Sharpe {sharpe:3}", *shares, f"median {np.median(years):.1f} years")


if __name__ == "__main__":
    main()
