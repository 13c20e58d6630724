"""One sweep as a value that can be sent to a worker, and the work done there."""

import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby, tee
from typing import Any

import numpy as np

from btscore.analyzers.strategy_log import Settings
from btscore.arrays import Floats
from btscore.bets.record import Record, Rows
from btscore.data.market import Market
from btscore.errors import InputError
from btscore.reports.report import Report
from btscore.running.backtest import backtest, ready_row
from btscore.running.loading import StrategySpec, spec_of
from btscore.running.setup import time_of
from btscore.search.evaluation import Measurer, empty_rows
from btscore.search.grid import INSTRUMENT, Grid
from btscore.strategies.account import ACCOUNT_KEYS, Account
from btscore.strategies.bayes import BayesStrategy
from btscore.strategies.signals import Model
from btscore.strategies.sizing import Sizing

Measured = tuple[Rows, dict[int, str]]  # a row for each setting, and the errors by number
_Run = tuple[
    int, Record, int, bool, object
]  # a setting's number, then the arguments of `Measurer.row`


@dataclass(frozen=True, eq=False)
class Job:
    strategy: Any  # a class, or a name that each worker looks up for itself
    grid: Grid
    markets: dict[str, Market]
    p_up: str | None = None
    settings: Settings = field(default_factory=Settings)
    start: Any = None  # of every setting; `split` is where the later period starts
    split: Any = None
    _forecasts: dict[int, Floats | Exception] = field(default_factory=dict, init=False)

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "spec"}

    @cached_property
    def spec(self) -> StrategySpec:
        return spec_of(self.strategy, self.p_up)

    @property
    def is_simulated(self) -> bool:
        return self.spec.strategy is BayesStrategy

    def tasks(self) -> list[range]:
        if self.is_simulated:
            return self.grid.tasks()
        return [range(number, number + 1) for number in range(self.grid.size)]

    def parts(self, number: int) -> tuple[StrategySpec, Market, Account]:
        setting = self.grid.setting(number)
        market = self.markets[setting.pop(INSTRUMENT)]
        account = Account(**{key: setting.pop(key) for key in ACCOUNT_KEYS if key in setting})
        return replace(self.spec, parameters=self.spec.parameters | setting), market, account

    def report(self, number: int) -> Report:
        """That setting, run in Backtrader."""
        settings = replace(self.settings, start=self.start)
        return backtest(*self.parts(number), settings, start=self.start)

    def forecasts(self, number: int, model: Model, market: Market) -> Floats:
        """Computed once for all the neighbours that share them."""
        key = self.grid.forecasts_of(number)
        found = self._forecasts.get(key)
        if found is None:
            try:
                found = model.forecasts(market)
            except Exception as error:
                found = error
            self._forecasts.clear()
            self._forecasts[key] = found
        if isinstance(found, Exception):
            raise found.with_traceback(None)
        return found


def measure(job: Job, numbers: range) -> Measured:
    """Run those settings. One that fails gets its error, and the others go on."""
    rows, errors = empty_rows(len(numbers)), dict[int, str]()
    run = _simulated if job.is_simulated else _backtested
    for _, on_one_market in groupby(numbers, lambda number: job.grid.choices(number)[INSTRUMENT]):
        measurer = None
        for number, record, refused, doubted, forecasts_key in run(job, on_one_market, errors):
            with _noting_failure(errors, number):
                measurer = measurer or Measurer(record, job.split)
                [rows[number - numbers.start]] = measurer.row(
                    record, refused, doubted, forecasts_key
                )
    return rows, errors


def ready_times(job: Job, numbers: range) -> list[np.datetime64]:
    """When each of those settings of a Backtrader strategy has warmed up."""
    times = []
    for number in numbers:
        with _noting_failure({}, number):  # it fails again, and is reported, when it is measured
            spec, market, account = job.parts(number)
            times.append(time_of(market, ready_row(spec, market, account)))
    return times


def span_starts(job: Job, numbers: range) -> list[np.datetime64]:
    """Where the spans of those settings begin on their own, after any warm-up written by hand."""
    times = []
    for number in numbers:
        with _noting_failure({}, number), redirect_stdout(io.StringIO()):
            times += list(backtest(*job.parts(number), job.settings).record.time[:1])
    return times


def _simulated(job: Job, numbers: Iterable[int], errors: dict[int, str]) -> Iterator[_Run]:
    from btscore.search.simulator import Plan, Simulator

    def plans() -> Iterator[tuple[int, Floats, int, Plan]]:
        for number in numbers:
            with _noting_failure(errors, number):
                spec, _, account = job.parts(number)
                model, rule = Model.of(spec.parameters), Sizing.of(spec.parameters)
                p_up = job.forecasts(number, model, market)
                yield (
                    number,
                    p_up,
                    model.horizon,
                    (model.weights(market, p_up, rule), rule, account),
                )

    numbers = list(numbers)
    market = job.markets[job.grid.setting(numbers[0])[INSTRUMENT]]
    simulator = Simulator(
        market, market.prices.index.searchsorted(job.start), job.settings.risk_free
    )
    ours, theirs = tee(plans())
    paths = simulator.run(plan for *_, plan in theirs)
    for (number, p_up, horizon, _), path in zip(ours, paths, strict=True):
        forecasts_key = (job.grid.forecasts_of(number), path.decisions)
        yield number, simulator.record(path, p_up, horizon), path.refused, False, forecasts_key


def _backtested(job: Job, numbers: Iterable[int], errors: dict[int, str]) -> Iterator[_Run]:
    for number in numbers:
        with _noting_failure(errors, number):
            report = job.report(number)
            if len(report.record) < 3:
                raise InputError("It never finished warming up.")
            refused = report.accounting["refused_orders"]
            yield number, report.record, refused, bool(report.fatal_doubts), None


@contextmanager
def _noting_failure(errors: dict[int, str], number: int) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        errors[number] = str(error)
    except (Exception, SystemExit) as error:
        errors[number] = f"{type(error).__name__}: {error}"
