"""Fewer points for a long curve, without losing a peak or a trough."""

import numpy as np

from btscore.arrays import Floats, Ints


def extremes(values: Floats, most: int = 1200) -> Ints:
    """The rows to draw: both ends, and the lowest and highest of each of many equal stretches."""
    if len(values) <= most:
        return np.arange(len(values))
    width = -(-len(values) // (most // 2 - 1))
    stretches = np.pad(values, (0, -len(values) % width), constant_values=np.nan).reshape(-1, width)
    missing, starts = np.isnan(stretches), np.arange(0, len(values), width)
    lowest = np.where(missing, np.inf, stretches).argmin(axis=1)
    highest = np.where(missing, -np.inf, stretches).argmax(axis=1)
    return np.unique(np.concatenate([[0, len(values) - 1], starts + lowest, starts + highest]))
