"""Every combination of some values, numbered so that none needs to be stored."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from btscore.errors import InputError
from btscore.running.loading import StrategySpec, parse_value, spec_of
from btscore.strategies import signals
from btscore.strategies.bayes import BayesStrategy
from btscore.text import json_value

MOST_SETTINGS = 1_000_000
INSTRUMENT = "instrument"
_DEFAULT_GRID: dict[str, list[Any]] = {
    "model": ["gaussian", "joint", "student"],
    "window": [None, 1000, 250],
    "horizon": [1, 5],
    "calibrate": [False, True],
    "sizing": ["linear", "z-score", "kelly"],
    "band": [0.02, 0.1],
}
_FORECAST_KEYS = (INSTRUMENT, *signals.DEFAULTS)
_FEWEST_PER_TASK, _MOST_PER_TASK = 24, 256


class Grid:
    """Settings that share their forecasts have neighbouring numbers."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        keys = sorted(values, key=lambda key: (key != INSTRUMENT, key not in _FORECAST_KEYS))
        self.values = {key: _distinct(key, values[key]) for key in keys}
        self.shape = tuple(map(len, self.values.values()))
        self.size = math.prod(self.shape)
        _check_size(self.size)

    @property
    def varied(self) -> list[str]:
        return [key for key, values in self.values.items() if len(values) > 1]

    def choices(self, number: int) -> dict[str, int]:
        """Where in its list each value of that setting stands."""
        choices = {}
        for key in reversed(self.values):
            number, choices[key] = divmod(number, len(self.values[key]))
        return dict(reversed(choices.items()))

    def setting(self, number: int) -> dict[str, Any]:
        return {key: self.values[key][choice] for key, choice in self.choices(number).items()}

    def describe(self, number: int) -> str:
        setting = self.setting(number)
        return (
            ", ".join(f"{key}={json_value(setting[key])}" for key in self.varied)
            or "the only setting"
        )

    def forecasts_of(self, number: int) -> int:
        """A number that settings have in common if their forecasts are the same."""
        return number // self._sharing

    def tasks(self) -> list[range]:
        """Runs of settings, each short enough to lose and long enough to be worth sending."""
        sharing = self._sharing
        length = min(sharing * math.ceil(_FEWEST_PER_TASK / sharing), _MOST_PER_TASK)
        return [range(at, min(at + length, self.size)) for at in range(0, self.size, length)]

    def codes(self) -> dict[str, Any]:
        """`choices` for every setting, as one array per key."""
        return dict(zip(self.values, np.unravel_index(range(self.size), self.shape), strict=True))

    def frame(self) -> pd.DataFrame:
        columns = {}
        for key, codes in self.codes().items():
            values = pd.Series([json_value(value) for value in self.values[key]], dtype=object)
            columns[key] = (values if values.isna().any() else values.infer_objects()).take(codes)
        return pd.DataFrame({key: column.reset_index(drop=True) for key, column in columns.items()})

    @property
    def _sharing(self) -> int:
        return math.prod(len(v) for key, v in self.values.items() if key not in _FORECAST_KEYS)


def default_grid(spec: StrategySpec) -> dict[str, list[Any]]:
    if spec.strategy is not BayesStrategy:
        names = ", ".join(name for name in spec.parameter_names if name != "start") or "none"
        raise InputError(f"Say which values to try. {spec.name} has the parameters: {names}.")
    return {key: values for key, values in _DEFAULT_GRID.items() if key not in spec.parameters}


def typed_grid(texts: Mapping[str, str], strategy: str) -> dict[str, list[Any]]:
    """Values as typed: `a,b,c` or `first:last:step`. If nothing varies, the default grid does."""
    grid = {
        key: [value for piece in text.split(",") for value in _typed_values(piece)]
        for key, text in texts.items()
    }
    varies = any(len(values) > 1 for values in grid.values())
    return grid if varies else default_grid(spec_of(strategy)) | grid


def _typed_values(text: str) -> list[Any]:
    ends = [parse_value(part) for part in text.split(":")]
    if len(ends) not in (2, 3) or not all(isinstance(end, int | float) for end in ends):
        return [parse_value(text)]
    first, last, step = [*ends, 1][:3]
    if not (0 < step < math.inf and -math.inf < first <= last < math.inf):
        raise InputError(f"A range is FIRST:LAST:STEP, rising, as in 10:50:5, not {text!r}.")
    _check_size(count := math.floor((last - first) / step + 1e-9) + 1)
    return [round(first + index * step, 12) for index in range(count)]


def _distinct(key: str, given: Any) -> list[Any]:
    if isinstance(given, str | Mapping) or not isinstance(given, Iterable):
        return [given]
    if hasattr(given, "fit"):  # an ensemble iterates over its members
        return [given]
    _check_size(len(given) if isinstance(given, range) else 1)
    values = [value.item() if isinstance(value, np.generic) else value for value in given]
    if not values:
        raise InputError(f"The grid has no value for {key}.")
    simple = (bool, int, float, str, type(None))
    return list({repr(v) if isinstance(v, simple) else id(v): v for v in values}.values())


def _check_size(size: int) -> None:
    if size > MOST_SETTINGS:
        raise InputError(f"The grid has {size:,} settings; the limit is {MOST_SETTINGS:,}.")
