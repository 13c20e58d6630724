"""What the models learn to forecast."""

import numpy as np
from numpy.typing import ArrayLike

from btscore.arrays import Floats
from btscore.bayes.inputs import numbers
from btscore.errors import InputError, whole_number


def direction_labels(opens: ArrayLike, horizon: int) -> Floats:
    """Label row t with the direction of the move from open t+1 to open t+1+horizon.

    Args:
        opens: each bar's opening price, oldest first.
        horizon: the number of bars held. Give `walk_forward` the same.

    Returns:
        1.0 for a rise, 0.0 for a fall, and NaN if the move is zero or runs past the data.

    Example:
        >>> direction_labels([10, 11, 12, 9], horizon=1).tolist()
        [1.0, 0.0, nan, nan]
    """
    horizon = whole_number("horizon", horizon, 1)
    opens = numbers("opens", opens)
    if opens.ndim != 1:
        raise InputError(f"opens must hold one price per row, got shape {opens.shape}.")
    moves = opens[1 + horizon :] - opens[1:-horizon]
    labels = np.full(len(opens), np.nan)
    labels[: len(moves)] = np.heaviside(moves, np.nan)
    return labels
