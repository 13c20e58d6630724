"""Which of a market's notes concern a strategy."""

import inspect
import re
import sys
from collections.abc import Collection
from functools import lru_cache
from typing import Any

from btscore._backtrader import parameters_of
from btscore.text import Note, data_note


def notes_in_use(market: Any, strategy: Any, features: Collection[str] | None) -> list[Note]:
    """The notes on the prices, and on the `features` used; if None, on any that may be."""
    from btscore.data.feed import line_names

    if features is None:
        labels = [*market.extras, *market.features]
        words = _words_of(frozenset(map(type, [strategy, *strategy.getindicators()])))
        if words is not None:
            words |= {x for x in parameters_of(strategy).values() if isinstance(x, str)}
        lines = dict(zip(labels, line_names(labels), strict=True))
        takes_any = words is None or not words.isdisjoint({"features", "getlinealiases"})
        features = [x for x in market.features if takes_any or lines[x] in (words or ())]
    notes, used = map(data_note, market.notes), set(features)
    return [note for note in notes if not note.features or not used.isdisjoint(note.features)]


@lru_cache(maxsize=64)
def _words_of(classes: frozenset[type]) -> frozenset[str] | None:
    """The words in the files that define these classes; None if one cannot be read."""
    homes = {owner.__module__ for item in classes for owner in item.__mro__}
    own = [name for name in homes if name.partition(".")[0] not in ("backtrader", "builtins")]
    try:
        source = " ".join(inspect.getsource(sys.modules[name]) for name in own)
    except (OSError, TypeError, KeyError):
        return None
    return frozenset(re.findall(r"\w+", source))
