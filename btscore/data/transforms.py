"""What is made of a raw series: its change, log change or level."""

import re
from typing import NamedTuple

import numpy as np

from btscore.arrays import Floats
from btscore.data.columns import words
from btscore.data.spacing import EARLIEST
from btscore.errors import InputError, unknown

KINDS = ["change", "log-change", "level", "as-is", "drop"]
MAX_HORIZON = 100_000

_DERIVED = {"change", "chg", "diff", "return", "returns", "ret", "signal", "level", "zscore"}
_RATE = re.compile(
    r"\b(\d+ ?(y|yr|year|m|mo|month|wk|week)s?|yields?|spread|dgs\w+|dtb\w+|rifl\w+|t10y\w+"
    r"|irx|fvx|tnx|tyx|sofr|libor|euribor|dff|fedfunds|unrate|(us|de|gb|jp)\d+y)\b"
)


class Transform(NamedTuple):
    kind: str
    horizon: int = 1

    def label(self, series: str) -> str:
        """The feature's name, such as "10Y change 5"."""
        if self.kind == "as-is":
            return series
        return f"{series} {self.kind.replace('-', ' ')}" + f" {self.horizon}" * (self.horizon > 1)

    def apply(self, levels: Floats) -> Floats:
        """NaN where it is undefined, as the log of zero is."""
        if self.kind in ("level", "as-is"):
            return levels
        if self.kind == "log-change":
            levels = np.log(np.where(levels > 0, levels, np.nan))
        changes = np.full(len(levels), np.nan)
        with np.errstate(over="ignore"):
            changes[self.horizon :] = levels[self.horizon :] - levels[: -self.horizon]
        return np.where(np.isinf(changes), np.nan, changes)


def parse_transform(text: str) -> list[Transform]:
    """Transforms from text such as "level" or "log-change:1,5,20"."""
    name, _, horizons = str(text).partition(":")
    kind = "-".join(words(name))
    if kind not in KINDS:
        raise unknown("transform", name, KINDS)
    if not horizons:
        return [Transform(kind)]
    counts = [int(part) if part.strip().isdecimal() else 0 for part in horizons.split(",")]
    if not kind.endswith("change") or not all(1 <= count <= MAX_HORIZON for count in counts):
        raise InputError(
            f"Cannot read the transform {text!r}. Horizons follow change or log-change and are "
            f"whole numbers from 1 to {MAX_HORIZON:,}, as in change:1,5,20."
        )
    return [Transform(kind, count) for count in counts]


def default_transform(name: str, values: Floats) -> Transform:
    """A choice made from the name and the earliest values alone."""
    early = values[~np.isnan(values)][:EARLIEST]
    named = set(words(name))
    is_index = early.min() > 0 and named & {"index", "price", "total"}  # "Total Return Index"
    if (named & _DERIVED and not is_index) or _is_signal(early):
        return Transform("as-is")
    # Rates can reach zero. They go by their names, or by being small and quoted to 0.01.
    quoted_as_rate = early.max() < 20 and np.allclose(early, early.round(2), rtol=0, atol=1e-6)
    if early.min() <= 0 or quoted_as_rate or _RATE.search(" ".join(words(name))):
        return Transform("change")
    return Transform("log-change")


def _is_signal(early: Floats) -> bool:
    """Flags, or values that scatter instead of wandering."""
    if np.isin(early, (-1, 0, 1)).all():
        return True
    scaled = early / np.abs(early).max()
    if len(early) < 3 or scaled.std() < 0.1 * abs(scaled.mean()):
        return False
    # Von Neumann's ratio is about 2 for independent values, and near 0 for a random walk.
    return bool(np.mean(np.diff(scaled) ** 2) > 0.9 * scaled.var())
