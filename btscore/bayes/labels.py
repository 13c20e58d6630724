"""What the models learn to forecast."""

import numpy as np

from btscore.arrays import Floats
from btscore.bayes.inputs import numbers
from btscore.errors import InputError, whole_number


def direction_labels(opens: Floats, horizon: int) -> Floats:
    """1.0 where the price rose from open t+1 to open t+1+horizon, 0.0 where it fell.

    Row t is NaN if the move is zero or runs past the data.
    """
    horizon = whole_number("horizon", horizon, 1)
    opens = numbers("opens", opens)
    if opens.ndim != 1:
        raise InputError(f"opens must hold one price per row, got shape {opens.shape}.")
    moves = opens[1 + horizon :] - opens[1:-horizon]
    labels = np.full(len(opens), np.nan)
    labels[: len(moves)] = np.heaviside(moves, np.nan)
    return labels
