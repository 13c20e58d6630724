"""Run a sweep."""

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import reduce
from itertools import product
from pathlib import Path
from typing import Any

import joblib
import numpy as np

from btscore.analyzers.strategy_log import Settings
from btscore.data.market import Market
from btscore.data.portfolio import Portfolio
from btscore.errors import InputError, whole_number
from btscore.running.parallel import Task, Workers, workers_for
from btscore.running.setup import first_row, specs_of, time_of, until
from btscore.search.checkpoints import Checkpoints
from btscore.search.constraints import constraint_of
from btscore.search.evaluation import ranking_named
from btscore.search.folds import Walk
from btscore.search.grid import INSTRUMENT, Grid, default_grid, key_of, settled_names
from btscore.search.job import FailedShortcutError, Job, Measured, measure, ready_times, span_starts
from btscore.search.result import Sweep, conclude
from btscore.stats.multiple_testing import luck_maxima
from btscore.stats.overfitting import BLOCKS
from btscore.storage import cache_folder
from btscore.strategies import signals
from btscore.strategies.account import Account
from btscore.text import numbered

_FEWEST_BARS = 5 * BLOCKS
_MOST_FOLD_SCORES = 50_000_000
_DIED = "It killed its worker process, as a crash or a lack of memory does."


def sweep(
    grid: Mapping[str, Any] | None = None,
    market: Market | Portfolio | Sequence[Market | Portfolio] | None = None,
    *,
    strategy: Any = "bayes",
    rank: str = "sharpe",
    where: Any = None,
    sample: int | None = None,
    seed: int | None = None,
    train: str | None = None,
    test: str | None = None,
    expanding: bool = False,
    start: Any = None,
    end: Any = None,
    p_up: str | None = None,
    risk_free: Any = None,
    benchmark: Any = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    checkpoints: str | os.PathLike[str] | None = None,
) -> Sweep:
    """Try every combination in `grid` over the same dates, and discount the best for the search.

    Args:
        grid: lists of values, or one value, for the strategy's parameters and for `cash`,
            `commission`, `slippage`, `borrowing` and `sizer`. The Bayesian strategy has a default.
        market: a `Market`, a `Portfolio` to trade in one account, or a list of either to try one
            by one. By default the sample.
        strategy: a class, a built-in name or "file.py:Class".
        rank: the score to choose by, such as "sharpe", "pwa" or "trade_accuracy".
        where: what a setting must meet: text such as "fast < slow", a function that is given the
            setting as a dict, or a list of those.
        sample, seed: try only so many settings, drawn at random with that seed (0).
        train, test: periods such as "5y" and "6m", to walk forward. Each test period trades the
            setting that was best in the training period before it.
        expanding: train on all the earlier dates, `train` being the least.
        start, end: the first and last trading dates. Earlier rows still train.
        p_up: the attribute in which the strategy keeps its P(up).
        risk_free, benchmark: as for `Scorecard`.
        jobs: how many local processes to use; by default one for each core. 1 runs in this one.
        scheduler: the address of a Dask scheduler, to run there instead.
        checkpoints: where finished work waits until the sweep is over; by default in the cache.

    Returns:
        A `Sweep`, with the `table` of all settings, the `winner`, its `report` and its `luck`.

    Example:
        >>> result = sweep({"window": [250, None], "horizon": [1, 5]}, start="2015", jobs=1)
        >>> len(result.table), result.luck["skill_found"]
        (4, False)
    """
    job = job_for(
        grid,
        market,
        strategy=strategy,
        rank=rank,
        where=where,
        sample=sample,
        seed=seed,
        walk=Walk.of(train, test, expanding),
        end=end,
        p_up=p_up,
        settings=Settings.of(risk_free, benchmark),
    )
    folder = cache_folder() / "sweeps" if checkpoints is None else Path(checkpoints)
    with finished(job, start, jobs, scheduler, folder) as result:
        return result


def job_for(
    grid: Any,
    market: Any,
    *,
    strategy: Any,
    rank: str,
    where: Any,
    sample: int | None,
    seed: int | None,
    walk: Walk | None,
    end: Any,
    p_up: str | None,
    settings: Settings,
) -> Job:
    """The job for `sweep`'s arguments, once they are checked. Its dates are yet to be found."""
    ranking_named(rank, True)
    [spec] = specs_of([strategy], {}, p_up, Account())
    if seed is not None and sample is None:
        raise InputError("A seed is for a random sample. Give its size too, as in --sample 500.")
    grid = default_grid(spec) if grid is None else grid
    if not isinstance(grid, Mapping):
        raise InputError(f"grid must map parameters to lists of values, not {grid!r:.60}.")
    markets = _markets(market, end)
    values = {INSTRUMENT: list(markets), **settled_names(grid, spec)}
    for sizer in values.get("sizer", ()):
        specs_of([spec], {}, None, Account(sizer=sizer))  # refuses it for a built-in
    defaults = {key_of(spec, name): x for name, x in (spec._defaults | spec.parameters).items()}
    allows = constraint_of(where, vars(Account()) | defaults | dict.fromkeys(values))
    sample = None if sample is None else whole_number("sample", sample, 1)
    tried = Grid(values, allows, sample, whole_number("seed", seed or 0, 0))
    if spec.file is not None:  # so that it is imported once, and in workers from the same text
        strategy = spec
    return Job(strategy, tried, markets, rank, p_up, settings, walk)


def _markets(market: Any, end: Any) -> dict[str, Market | Portfolio]:
    """By distinct names, and up to `end` or to when the first of them ends."""
    given = market if isinstance(market, list | tuple) else [market]
    if not given:
        raise InputError("The list of markets is empty.")
    cut = [until(Portfolio.of(item), end) for item in given]
    last = min(item.index[-1] for item in cut)
    cut = [item if item.index[-1] == last else until(item, last) for item in cut]
    named = zip(numbered(item.name for item in cut), cut, strict=True)
    return {name: item if len(item) > 1 else item.markets[0] for name, item in named}


@contextmanager
def finished(
    job: Job,
    start: Any,
    jobs: int | None,
    scheduler: str | None,
    checkpoints: Path,
    earlier_tries: Path | None = None,
) -> Iterator[Sweep]:
    """The job's result. Its checkpoints are kept unless the block, which may save it, succeeds."""
    if jobs is not None and scheduler is not None:
        raise InputError("--jobs counts local processes, and --scheduler uses none. Give one.")
    jobs = joblib.cpu_count() if jobs is None else whole_number("jobs", jobs, 1)
    jobs = min(jobs, len(job.tasks(range(job.grid.size))))
    while True:
        job = _with_dates(job, start, jobs, scheduler)
        saved = Checkpoints(job, checkpoints)
        try:
            result = _swept(job, jobs, scheduler, saved, earlier_tries)
            break
        except FailedShortcutError as error:
            saved.clear()
            shortcut: dict[str, Any] = {error.args[0]: False}
            job = replace(job, **shortcut)
    yield result
    saved.clear()


def _swept(
    job: Job, jobs: int, scheduler: str | None, saved: Checkpoints, earlier_tries: Path | None
) -> Sweep:
    size = job.grid.size
    rows, maxima, errors = job.empty_rows(size), luck_maxima([]), dict[int, str]()

    def take(task: Task, measured: Measured) -> None:
        rows[task] = measured.rows
        np.maximum(maxima, measured.maxima, out=maxima)
        errors.update(measured.errors)

    for task, measured in saved.load():
        take(task, measured)
    waiting = np.flatnonzero(np.isnan(rows["final_value"])).tolist()
    if waiting:
        if job.is_simulated and scheduler is None:
            import btscore.search.simulator  # noqa: F401  compiled once, before the workers start
        with (
            workers_for(job, jobs, scheduler) as workers,
            _progress_bar(size, size - len(waiting)) as advance,
        ):
            for task, measured in workers.completed(measure, job.tasks(waiting)):
                if measured is None:
                    errors[task[0]] = _DIED
                else:
                    take(task, measured)
                    saved.save(task, measured)
                advance(len(task))
    if len(errors) == size:
        saved.clear()
        cure = "" if job.spec.is_built_in else "\nTo see where, try that one with btscore run."
        raise InputError(f"Every setting failed. The first: {errors[0]}{cure}")
    return conclude(job, Measured(rows, maxima, errors), size - len(waiting), earlier_tries)


def _with_dates(job: Job, start: Any, jobs: int, scheduler: str | None) -> Job:
    """The job from when the slowest setting has warmed up, with its halves and folds."""
    markets = [Portfolio.of(market) for market in job.markets.values()]
    times = [time_of(market, first_row(market, start)) for market in markets]
    for portfolio in markets:
        portfolio.require_settled_splits(first_row(portfolio, start))
    if job.is_simulated:
        warmups = job.grid.values.get("warmup", [signals.DEFAULTS["warmup"]])
        for [market], warmup in product(markets, warmups):
            with suppress(InputError):  # those settings fail when they are measured
                times.append(time_of(market, signals.Model(warmup=warmup).first_row(market)))
    else:
        with workers_for(job, jobs, scheduler) as workers:
            times += _warm_ups(job, workers, by_hand=start is None)
    first = max(times)
    spans = [portfolio.index[portfolio.index >= first].to_numpy() for portfolio in markets]
    if (shortest := min(map(len, spans))) < _FEWEST_BARS:
        raise InputError(
            f"A sweep needs {_FEWEST_BARS} bars after warm-up on the dates that its instruments "
            f"share, and there are {shortest}."
        )
    folds = job.walk.folds(reduce(np.union1d, spans)) if job.walk else ()
    if len(folds) * job.grid.size > _MOST_FOLD_SCORES:
        raise InputError(
            f"{job.grid.size:,} settings in {len(folds):,} folds are over the limit of "
            f"{_MOST_FOLD_SCORES:,} scores. Lengthen the test period, or try a sample."
        )
    return replace(job, start=first, split=spans[0][len(spans[0]) // 2], folds=folds)


def _warm_ups(job: Job, workers: Workers, *, by_hand: bool) -> list[np.datetime64]:
    asked = job.grid.extremes() if job.guesses_start else range(job.grid.size)
    found = list(workers.completed(ready_times, job.tasks(asked)))
    # It takes the later bars to tell an idle beginning from a warm-up, and no fold may know them.
    if by_hand and not job.spec.is_built_in and job.walk is None:
        found += workers.completed(span_starts, [[number] for number in job.grid.extremes()])
    return [time for _, times in found for time in times or ()]


@contextmanager
def _progress_bar(total: int, done: int) -> Iterator[Any]:
    """Gives a function that advances a bar on standard error, if that is a terminal."""
    if not sys.stderr.isatty():
        yield lambda count: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    # Refreshed by hand: a drawing thread could hold a lock at the moment that a worker forks.
    options = {"auto_refresh": False, "redirect_stdout": False, "redirect_stderr": False}
    with Progress(*columns, console=Console(stderr=True), transient=True, **options) as bar:  # type: ignore[arg-type]
        task = bar.add_task("Settings", total=total, completed=done)
        yield lambda count: bar.update(task, advance=count, refresh=True)
