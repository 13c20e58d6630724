from itertools import combinations

import numpy as np
import pytest
from helpers import random_market

import btscore
from btscore.stats.overfitting import best_by_luck, deflated_sharpe, overfitting_probability


def test_the_published_deflated_sharpe_ratio():
    value = deflated_sharpe(2.5 / 250**0.5, 1250, -3, 10, trials=100, variance=0.5 / 250)
    assert value == pytest.approx(0.9004, abs=1e-4)


def test_the_best_by_luck_against_simulation():
    best = np.random.default_rng(0).normal(0, 2, (2000, 500)).max(axis=1).mean()
    assert best_by_luck(500, 4) == pytest.approx(best, rel=0.02)


@pytest.mark.parametrize("edge", [0, 0.1, 1])
def test_overfitting_probability_against_a_loop(edge):
    returns = np.random.default_rng(1).normal(size=(20, 8, 30))
    returns[0] += edge
    below = []
    for half in combinations(range(8), 4):
        parts = [returns[:, list(half)], np.delete(returns, half, axis=1)]
        inside, outside = (part.mean(axis=(1, 2)) / part.std(axis=(1, 2)) for part in parts)
        below.append(outside[inside.argmax()] < np.median(outside))
    sums = np.stack([(returns**power).sum(axis=2) for power in range(3)], axis=1)
    assert overfitting_probability(sums) == pytest.approx(np.mean(below))
    assert edge < 1 or not any(below)


GRID = {"features": ["a", "b", "c"], "window": [40, 80, 160], "horizon": [1, 3], "warmup": 50}


def test_the_winner_on_noise_is_not_called_skilful():
    results = [btscore.sweep(GRID, random_market(seed), jobs=1).luck for seed in range(25)]
    assert sum(luck["skill_found"] for luck in results) <= 2
    assert sum(luck["skill_p_value_before_search"] < 0.05 for luck in results) >= 7


def test_a_planted_edge_is_found():
    result = btscore.sweep(GRID, random_market(0, 1000, edge=0.3), jobs=1)
    assert result.winner["features"] == "a"
    assert result.luck["skill_found"]
    assert result.luck["overfitting_probability"] < 0.1
    assert result.choices.loc["sharpe", "later_beat"] > 0.7
