"""Trade long and short from a Bayesian model of the market's features."""

from typing import Any

from btscore.data.clock import time_labels, to_numbers
from btscore.data.market import Market
from btscore.errors import InputError
from btscore.strategies import signals, sizing
from btscore.strategies.base import WeightStrategy


class BayesStrategy(WeightStrategy):
    """Long when P(up) is above 0.5 and short below, sized by the probability.

    It decides after the close and fills at the next open. Its parameters are the fields of
    `signals.Model` and `sizing.Sizing`, and `start`, the first trading date.
    """

    params: Any = (*signals.DEFAULTS.items(), *sizing.DEFAULTS.items())

    def __init__(self) -> None:
        super().__init__()
        self._market = market = _market_of(self.data)
        given = self.p._getkwargs()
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
