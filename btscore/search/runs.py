"""Run a sweep."""

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import joblib

from btscore.analyzers.strategy_log import Settings
from btscore.data.market import Market
from btscore.data.sample import load_sample
from btscore.errors import InputError, unknown, whole_number
from btscore.running.loading import spec_of
from btscore.running.parallel import completed
from btscore.running.setup import first_row, time_of, until
from btscore.search.checkpoints import Checkpoints
from btscore.search.evaluation import BLOCKS, empty_rows, ranking_named
from btscore.search.grid import INSTRUMENT, Grid, default_grid
from btscore.search.job import Job, measure, ready_times, span_starts
from btscore.search.result import Sweep
from btscore.storage import cache_folder
from btscore.strategies import signals
from btscore.strategies.account import ACCOUNT_KEYS
from btscore.text import numbered

_FEWEST_BARS = 5 * BLOCKS
_PROBES_PER_TASK = 16


def sweep(
    grid: Mapping[str, Any] | None = None,
    market: Market | Sequence[Market] | None = None,
    *,
    strategy: Any = "bayes",
    rank: str = "sharpe",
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
            `commission`, `slippage` and `borrowing`. The Bayesian strategy has a default grid.
        market: one `Market` or several; by default the sample.
        strategy: a class, a built-in name or "file.py:Class".
        rank: the score to choose by, such as "sharpe", "pwa" or "trade_accuracy".
        start, end: the first and last trading dates. Earlier rows still train.
        p_up: the attribute in which the strategy keeps its P(up).
        risk_free, benchmark: as for `Scorecard`.
        jobs: how many local processes to use; by default one for each core.
        scheduler: the address of a Dask scheduler, to run there instead.
        checkpoints: where finished work waits until the sweep is over; by default in the cache.

    Returns:
        A `Sweep`, with the `table` of all settings, the `winner`, its `report` and its `luck`.

    Example:
        >>> result = sweep({"window": [250, None], "horizon": [1, 5]}, start="2015", jobs=1)
        >>> len(result.table), result.luck["skill_found"]
        (4, False)
    """
    ranking_named(rank, True)
    jobs = joblib.cpu_count() if jobs is None else whole_number("jobs", jobs, 1)
    run = partial(completed, jobs=jobs, scheduler=scheduler)
    job = _job(grid, market, strategy, end, p_up)
    job = _on_common_dates(replace(job, settings=Settings.of(risk_free, benchmark)), start, run)
    saved = Checkpoints(
        job, cache_folder() / "sweeps" if checkpoints is None else Path(checkpoints)
    )

    values, errors, tasks = empty_rows(job.grid.size), dict[int, str](), []
    for task in job.tasks():
        if (rows := saved.load(task)) is None:
            tasks.append(task)
        else:
            values[task.start : task.stop] = rows
    resumed = job.grid.size - sum(map(len, tasks))
    if tasks and job.is_simulated and scheduler is None:
        measure(job, tasks[0][:1])  # loads the compiled code once, before the workers fork
    with (
        _progress_bar(job.grid.size, resumed) as advance,
        closing(run(job, measure, tasks)) as done,
    ):
        for task, (rows, failed) in done:
            values[task.start : task.stop] = rows
            errors |= failed
            if not failed:  # an error may not come again, so it is not kept
                saved.save(task, rows)
            advance(len(task))
    if len(errors) == job.grid.size:
        raise InputError(f"Every setting failed. The first: {errors[0]}")
    result = Sweep(job, values, rank, errors, resumed)
    saved.clear()
    return result


def _job(grid: Any, market: Any, strategy: Any, end: Any, p_up: str | None) -> Job:
    spec = spec_of(strategy, p_up)
    grid = default_grid(spec) if grid is None else grid
    if not isinstance(grid, Mapping):
        raise InputError(f"grid must map parameters to lists of values, not {grid!r:.60}.")
    known = [name for name in spec.parameter_names if name != "start" or not spec.is_built_in]
    for key in grid:
        if key not in (*known, *ACCOUNT_KEYS):
            raise unknown("parameter", key, [*known, *ACCOUNT_KEYS])
    given = market if isinstance(market, list | tuple) else [market or load_sample()]
    if not given or not all(isinstance(item, Market) for item in given):
        raise InputError("market must be a btscore.Market, or a list of them.")
    names = numbered([item.name for item in given])
    markets = {name: until(item, end) for name, item in zip(names, given, strict=True)}
    if spec.file is not None:  # so that it is imported once, and in workers from the same text
        strategy = spec
    return Job(strategy, Grid({INSTRUMENT: names, **grid}), markets, p_up)


def _on_common_dates(job: Job, start: Any, run: Any) -> Job:
    """From when the slowest setting has warmed up, to when the first instrument ends."""
    last = min(market.prices.index[-1] for market in job.markets.values())
    markets = {name: until(market, last) for name, market in job.markets.items()}
    job = replace(job, markets=markets)
    times = [time_of(market, first_row(market, start)) for market in markets.values()]
    for market in markets.values():
        market.require_settled_splits(first_row(market, start))
    if job.is_simulated:
        warmups = job.grid.values.get("warmup", [signals.DEFAULTS["warmup"]])
        for market, warmup in product(markets.values(), warmups):
            with suppress(InputError):  # those settings fail when they are measured
                times.append(time_of(market, signals.Model(warmup=warmup).first_row(market)))
    else:
        numbers = range(job.grid.size)
        probes = [numbers[at : at + _PROBES_PER_TASK] for at in numbers[::_PROBES_PER_TASK]]
        times += [time for _, found in run(job, ready_times, probes) for time in found]
        if start is None and not job.spec.is_built_in:  # the longest warm-up is at a corner
            corners = list(dict.fromkeys([numbers[:1], numbers[-1:]]))
            times += [time for _, found in run(job, span_starts, corners) for time in found]
    first = max(times)
    spans = [market.prices.loc[first:].index for market in markets.values()]
    if (shortest := min(map(len, spans))) < _FEWEST_BARS:
        raise InputError(
            f"A sweep needs {_FEWEST_BARS} bars after warm-up on the dates that its instruments "
            f"share, and there are {shortest}."
        )
    return replace(job, start=first, split=spans[0][len(spans[0]) // 2].to_datetime64())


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
