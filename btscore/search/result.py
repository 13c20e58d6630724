"""The result of a sweep: its table, its winner, and how much of the winner is luck."""

import math
from dataclasses import asdict, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from btscore.bets.doubts import Doubt, Kind
from btscore.bets.record import Rows
from btscore.data.clock import time_labels
from btscore.errors import InputError
from btscore.reports.result import Result
from btscore.running.vetting import checked, vetted
from btscore.search.evaluation import MEASURES, RANKINGS, ranking_key, ranking_named
from btscore.search.job import Job
from btscore.stats.overfitting import (
    best_by_luck,
    deflated_sharpe,
    overfitting_probability,
)
from btscore.stats.timing import FEW_BETS, LEVEL
from btscore.strategies.account import ACCOUNT_KEYS
from btscore.text import Note, json_value

_MOST_ROWS_IN_JSON = 10_000


class Sweep(Result):
    """The result of a sweep. Print it for its verdicts.

    Attributes:
        winner: the best setting by `rank`.
        report: the winner's full report, from Backtrader.
        table: every setting with its scores, best first.
        luck: the winner's figures, corrected for the search.
        choices: for each score, what the best setting of the earlier half did in the later.
        errors: the message of each setting that failed, by its number, which is `table`'s index.
    """

    def __init__(
        self, job: Job, rows: Rows, rank: str, errors: dict[int, str], resumed: int
    ) -> None:
        self.job, self.rows, self.resumed = job, rows, resumed
        self.errors = dict(sorted(errors.items()))
        self.rank = ranking_named(rank, bool((rows["whole"]["forecast_count"] > 0).any()))
        keys = ranking_key(rows, self.rank)
        if np.isinf(keys).all():
            raise InputError(
                f"No setting has a {self.rank} from {FEW_BETS} bets or more. Rank by another score."
            )
        self.order = np.lexsort((np.isnan(rows["final_value"]), -keys))
        self.best = int(self.order[0])
        self.winner = job.grid.setting(self.best)
        report = job.report(self.best)
        swept, rerun = rows["final_value"][self.best], report.performance["final_value"]
        # Costs and cash do not change timing, so they are no further tries at it.
        tries = math.prod(len(v) for key, v in job.grid.values.items() if key not in ACCOUNT_KEYS)
        report = replace(report, searched=tries, tries=tries)
        if not math.isclose(swept, rerun or 0.0, rel_tol=1e-6):
            doubts = [*report.fatal_doubts, Doubt(Kind.UNCHECKED, report.data["start"], 1)]
            remark = (
                f"The winner ended at {swept:,.2f} in the sweep and {rerun:,.2f} when rerun. It is "
                "random, or remembers earlier runs and so their future. Do not trust this table."
            )
            report = replace(report, fatal_doubts=doubts, remarks=[Note(remark), *report.remarks])
        [self.report] = vetted([report], check=lambda _, x: checked(x, *job.parts(self.best)))

    @cached_property
    def table(self) -> pd.DataFrame:
        rows = self.rows
        columns: dict[str, Any] = {name: rows["whole"][name] for name in MEASURES}
        columns |= {name: rows[name] for name in ("final_value", "refused_orders", "skill_p_value")}
        for period in ("earlier", "later"):
            columns |= {f"{period}_{n}": rows[period][n] for n in (self.rank, "sharpe")}
        leaks = bool(self.report.fatal_doubts)  # what the winner does, its neighbours may
        columns["in_doubt"] = (rows["in_doubt"] == 1) | leaks
        columns["error"] = pd.Series(self.errors, range(self.job.grid.size), dtype="str")
        settings = self.job.grid.frame()
        settings.columns = [f"param_{key}" if key in columns else key for key in settings]
        return pd.concat([settings, pd.DataFrame(columns)], axis=1).iloc[self.order]

    @property
    def luck(self) -> dict[str, Any]:
        """`skill_found` is the verdict: the test for timing, times the number of settings tried."""
        grid, rows, best = self.job.grid, self.rows, self.best
        skill = self.report.skill
        corrected = (
            None if skill["reason"] else min((skill["p_value"] or 0) * self.report.tries, 1.0)
        )
        rated = ~np.isnan(rows["whole"]["sharpe"])
        deflated = by_luck = None
        if rated[best] and not self.report.fatal_doubts:
            sharpe, periods, skew, kurtosis = rows["moments"][best]
            variance = rows["moments"][rated, 0].var(ddof=1) if rated.sum() > 1 else 0.0
            deflated = deflated_sharpe(
                sharpe, int(periods), skew, kurtosis, trials=grid.size, variance=variance
            )
            by_luck = best_by_luck(grid.size, variance) * math.sqrt(self.report.bars_per_year or 0)
        return {
            "settings": grid.size,
            "skill_found": corrected is not None and corrected < LEVEL,
            "skill_p_value": corrected,
            "skill_p_value_before_search": skill["p_value"],
            "deflated_sharpe": deflated,
            "sharpe_of_best_by_luck": by_luck,
            "overfitting_probability": self._overfitting,
        }

    @cached_property
    def _overfitting(self) -> float | None:
        return overfitting_probability(self.rows["blocks"][~np.isnan(self.rows["whole"]["sharpe"])])

    @cached_property
    def choices(self) -> pd.DataFrame:
        rows, found = self.rows, {}
        later_sharpe = rows["later"]["sharpe"]
        others = later_sharpe[~np.isnan(later_sharpe)]
        for ranking in RANKINGS:
            keys = ranking_key(rows, ranking, "earlier")
            if np.isinf(keys).all():
                continue
            # Forecast scores cannot tell sizings apart: take the mean of the settings that tie.
            tied = np.flatnonzero(keys == keys.max())
            sharpe = _mean(later_sharpe[tied])
            found[ranking] = {
                "setting": int(tied[0]),
                "tied": len(tied),
                "earlier": rows["earlier"][ranking][tied[0]],
                "later": _mean(rows["later"][ranking][tied]),
                "later_sharpe": sharpe,
                "later_return": _mean(rows["later"]["total_return"][tied]),
                "later_beat": _mean(np.heaviside(np.round(sharpe - others, 12), 0.5)),
            }
        return pd.DataFrame.from_dict(found, orient="index").rename_axis("chosen_by")

    @property
    def split_date(self) -> str:
        return time_labels(np.array([self.job.split]))[0]

    def to_dict(self) -> dict[str, Any]:
        """Everything but the winner's bets. `table` holds the best 10,000 settings."""
        report, grid = self.report, self.job.grid
        return {
            "sweep_format": 1,
            "strategy": self.job.spec.name,
            "rank": self.rank,
            "grid": {key: [json_value(value) for value in v] for key, v in grid.values.items()},
            "data": {**report.data, "split": self.split_date},
            "resumed": self.resumed,
            "winner": {
                "setting": {key: json_value(value) for key, value in self.winner.items()},
                **{key: getattr(report, key) for key in ("performance", "scores", "costs")},
                "doubts": [asdict(doubt) for doubt in report.doubts],
                "notes": report.notes,
            },
            "luck": self.luck,
            "choices": _records(self.choices.reset_index()),
            "failed": [{"setting": grid.describe(n), "error": x} for n, x in self.errors.items()],
            "table": _records(self.table[:_MOST_ROWS_IN_JSON].reset_index(names="number")),
        }

    def __repr__(self) -> str:
        return f"<Sweep of {self.job.grid.size:,} settings by {self.rank}>"


def _mean(values: Any) -> float:
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else math.nan


def _records(table: pd.DataFrame) -> list[dict[str, Any]]:
    return table.astype(object).where(table.notna(), None).to_dict("records")
