"""The analyzers. All of them read one shared ledger, so four cost about as much as one."""

from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any, ClassVar

import backtrader as bt

from btscore.analyzers.attribute import AttributeWatch
from btscore.analyzers.journal import Settings, journal_of
from btscore.analyzers.ledger import Ledger
from btscore.analyzers.reporting import report_of
from btscore.bets.scores import Scores, check_view
from btscore.errors import InputError, whole_number
from btscore.reports.report import Report

if TYPE_CHECKING:
    import pandas as pd


def _ignore(first: Any = None, second: Any = None, third: Any = None, fourth: Any = None) -> None:
    pass


_SETTINGS = [item.name for item in fields(Settings)]


class _LedgerAnalyzer(bt.Analyzer):
    params: Any = (("p_up", None), ("horizon", 1), *((name, None) for name in _SETTINGS))

    _ledger: Ledger | None = None
    _watch: AttributeWatch | None = None
    _final: Report | None = None

    def start(self) -> None:
        # Analyzers of one strategy share a report, so a setting given to one holds for all.
        given = {name: value for name in _SETTINGS if (value := getattr(self.p, name)) is not None}
        if given:
            journal = journal_of(self.strategy)
            journal.settings = Settings.of(**vars(journal.settings) | given)
        self._ledger = Ledger.of(self.strategy.cerebro)
        # Backtrader's relays to children and handlers are most of an analyzer's cost.
        for notice in ("notify_cashvalue", "notify_fund", "notify_order"):
            if not self._children and getattr(type(self), notice) is getattr(bt.Analyzer, notice):
                setattr(self, f"_{notice}", _ignore)
        if not self._children and type(self).next is bt.Analyzer.next:
            self._next = _ignore
        name, watched = self.p.p_up, journal_of(self.strategy).attribute
        if name is None or name == watched:
            return
        if not isinstance(name, str):
            raise InputError(f"p_up must be the name of an attribute, as a string, not {name!r}.")
        if watched is not None:
            raise InputError(f"Analyzers of one strategy name two p_up: {watched!r} and {name!r}.")
        self._watch = AttributeWatch(
            self.strategy, name, whole_number("horizon", self.p.horizon, 1)
        )

    def nextstart(self) -> None:
        if not (journal := journal_of(self.strategy)).declares_start:
            journal.note_start()
        if self._watch is not None:  # the strategy's own nextstart need not call next
            self._watch.take_forecast()
        self.next()

    def stop(self) -> None:
        # Keep only the report: optimisations pickle each analyzer.
        ledger, watch = self._ledger, self._watch
        assert ledger is not None
        ledger.detach()
        self._ledger = self._watch = None
        if watch is not None:
            watch.close()
        ledger.check_unsent_orders()
        self._final = report_of(ledger, self.strategy)

    def _report(self) -> Report:
        if self._final is not None:
            return self._final
        return report_of(self._ledger or Ledger.of(self.strategy.cerebro), self.strategy)


class Scorecard(_LedgerAnalyzer):
    """Every score of a run, for its trades, its bars and its forecasts.

    `p_up` names an attribute of the strategy that holds its P(up) for `horizon` bars.
    """

    def get_analysis(self) -> dict[str, Scores]:
        """The scores under "trade", "bar" and "forecast". An undefined score is None."""
        return {view: dict(scores) for view, scores in self._report().scores.items()}

    def bets(self, view: str = "trade") -> "pd.DataFrame":
        """One row per bet of that view."""
        return self._report().bets(view)

    def report(self, name: str | None = None) -> Report:
        """The run as a report to save or compare, by default named after the strategy's class."""
        return self._report() if name is None else replace(self._report(), name=str(name))


class _SingleScore(_LedgerAnalyzer):
    params = (("view", "trade"),)
    _keys: ClassVar[tuple[str, ...]]

    def start(self) -> None:
        check_view(self.p.view)
        super().start()

    def get_analysis(self) -> Scores:
        scores = self._report().scores[self.p.view]
        return {key: scores[key] for key in ("count", *self._keys)}


class ReturnWeightedAccuracy(_SingleScore):
    """The share of all absolute return that fell on winning bets, beside plain accuracy."""

    _keys = ("accuracy", "return_weighted_accuracy")


class ProbabilityWeightedAccuracy(_SingleScore):
    """Accuracy weighted by stated confidence, and by size for a strategy that states none."""

    _keys = ("count_with_probability", "pwa", "size_weighted_accuracy")


class LogLoss(_SingleScore):
    """Minus the log loss of the stated probabilities, plain and weighted by return, and Brier."""

    _keys = ("count_with_probability", "neg_log_loss", "weighted_neg_log_loss", "brier")
