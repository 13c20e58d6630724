"""Trade long and short from a Bayesian model of the market's features."""

from typing import Any

from btscore._backtrader import parameters_of
from btscore.data.clock import time_labels, to_numbers
from btscore.data.market import Market
from btscore.errors import InputError
from btscore.strategies import signals, sizing
from btscore.strategies.base import WeightStrategy


class BayesStrategy(WeightStrategy):
    """Long when P(up) is above 0.5 and short below, sized by the probability.

    It decides after the close and fills at the next open. Its first feed must come from a
    `Market`, which carries the features. Each forecast is trained on earlier bars only.

    Args:
        model: "gaussian", "joint", "kde", "discrete", "student", a `BayesClassifier`, or any
            scikit-learn classifier with `predict_proba`.
        features: names of the market's features or of their sources, as a list or joined by
            "+". By default all.
        warmup: how many bars with features to learn from before the first forecast.
        horizon: how many bars each forecast spans. The bets still running are averaged.
        window: train on only this many of the latest bars. By default on all.
        refit_every: fit the model once in this many bars.
        calibrate: shrink forecasts towards the base rate, as far as their record calls for.
        start: the first trading date. By default the end of the warm-up.
        sizing: the rule from probability to size: "linear" (2p - 1), "z-score" or "kelly".
        kelly_fraction: the share of Kelly's size to take, under that rule.
        min_confidence: stay out unless the likelier side has this probability.
        step: round sizes to this share of the full size; 0 for no rounding.
        volatility_target: scale a full-size position to this yearly volatility, such as 0.1.
        long_only: take no short positions.
        max_exposure: the full size and the cap, as a share of the account's value.
        band: make no order for a change under this share of the account, unless the side changes.
        whole_units: round units towards zero.

    Example:
        >>> import backtrader as bt, btscore
        >>> cerebro = bt.Cerebro(stdstats=False)
        >>> _ = cerebro.adddata(btscore.load_sample().feed())
        >>> _ = cerebro.addstrategy(btscore.BayesStrategy, start="2018", long_only=True)
        >>> cerebro.run()[0].position.size >= 0
        True
    """

    params: Any = (*signals.DEFAULTS.items(), *sizing.DEFAULTS.items())

    def __init__(self) -> None:
        super().__init__()
        self._market = market = _market_of(self.data)
        given = parameters_of(self)
        self._model, self._sizing = signals.Model.of(given), sizing.Sizing.of(given)
        # Each row depends on earlier rows only, so computing all at once sees no future.
        p_up = self._model.forecasts(market)
        self._weights = self._model.weights(market, p_up, self._sizing).tolist()
        self._p_ups, self.first_row = p_up.tolist(), self._model.first_row(market)
        times = to_numbers(market.prices.index.to_numpy()).tolist()
        self._rows = {time: row for row, time in enumerate(times)}
        self._row: int | None = None
        self._log.features = set(self._model.feature_names(market))

    def note_start(self) -> None:
        """Its report starts with its first forecast instead."""

    def prenext(self) -> None:
        if len(self.data):  # other feeds need not have started
            self.next()

    def decide(self, now: float) -> None:
        row = self._rows.get(now)
        if row is None or row < self.first_row:
            return
        self._row, p_up = row, self._p_ups[row]
        if p_up == p_up:
            self._log.state(0, p_up, self._model.horizon)
        else:
            self._log.notes["Stood aside on {count} bars: every feature was too old."] += 1
        self.move_to(self._weights[row], self._sizing.band, self._sizing.whole_units)

    def stop(self) -> None:
        row = self._row
        if row is not None and self._log.step >= 0:  # a report is being recorded
            self._log.feature_gains = self._model.feature_gains(self._market, row)
        if self.wiped_out:
            self._log.note_wipe_out()
        elif row is not None and self._p_ups[row] == self._p_ups[row]:
            order = self.units_to(self._weights[row], self._sizing.band, self._sizing.whole_units)
            self._log.next_call = {
                "after": time_labels(self._market.prices.index.to_numpy(), [row])[0],
                "horizon": int(self._model.horizon),
                "p_up": self._p_ups[row],
                "target_weight": self._weights[row],
                "target_units": self.units + order,
                "log_odds": self._model.explain(self._market, row),
            }


def _market_of(feed: Any) -> Any:
    market = feed.__dict__.get("market")
    if not isinstance(market, Market):
        raise InputError(
            "BayesStrategy needs features, and its first feed has none. "
            "Use btscore.Market(prices, features).feed()."
        )
    if feed.resampling or feed.replaying or feed.p.tzinput:
        raise InputError(
            "BayesStrategy needs its Market's own bars. Resample or convert the prices before "
            "making the Market, not the feed."
        )
    return market
