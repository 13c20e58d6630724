"""The lean loop gives what Backtrader's own does."""

import backtrader as bt
import pytest
from random_strategies import random_run

from btscore._backtrader.fallback import on_lean_loop
from btscore._backtrader.loop import LeanCerebro


@pytest.mark.parametrize("seed", range(60))
def test_a_random_strategy_sees_and_does_the_same(seed):
    stock, _ = random_run(seed, bt.Cerebro)
    for _ in ("computed", "reused"):
        lean, cerebro = on_lean_loop(random_run)(seed, LeanCerebro)
        assert cerebro.ran_lean
        for ours, theirs in zip(lean.diary, stock.diary, strict=True):
            assert ours == theirs
        assert lean.reads == stock.reads
        assert lean.doubts == stock.doubts
        assert lean.report == stock.report
