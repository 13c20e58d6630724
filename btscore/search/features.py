"""Which features predict each instrument of a sweep, at each of its horizons."""

from contextlib import suppress
from dataclasses import asdict, fields
from itertools import product

import pandas as pd

from btscore.bayes.importance import SIGNIFICANCE, Importance
from btscore.data.portfolio import Portfolio
from btscore.errors import InputError
from btscore.search.grid import INSTRUMENT
from btscore.search.job import Job
from btscore.strategies.bayes import BayesStrategy
from btscore.strategies.signals import Model
from btscore.text import numbered

_COLUMNS = [INSTRUMENT, "horizon", *(field.name for field in fields(Importance))]


def importance_table(job: Job) -> pd.DataFrame:
    """A row for each instrument, horizon, span and feature; none unless the strategy is Bayesian.

    What the grid varies is left at its default, since a model picked for its result would flatter
    its features.
    """
    rows, values = [], job.grid.values
    if job.spec.strategy is BayesStrategy:
        fixed = job.spec.parameters | {key: x[0] for key, x in values.items() if len(x) == 1}
        if warmups := [x for x in values.get("warmup", ()) if isinstance(x, int) and x >= 0]:
            fixed["warmup"] = min(warmups)
        horizons = values.get("horizon", [Model.horizon])
        markets = [item for market in job.markets.values() for item in Portfolio.of(market)]
        named = zip(numbered(market.name for market in markets), markets, strict=True)
        for (name, market), horizon in product(named, horizons):
            with suppress(InputError):  # its settings have failed, and say why
                found = Model.of(fixed | {"horizon": horizon}).importance(market) or ()
                rows += [{INSTRUMENT: name, "horizon": horizon, **asdict(row)} for row in found]
    table = pd.DataFrame(rows, columns=_COLUMNS)
    tests = len({(row[INSTRUMENT], row["horizon"]) for row in rows})
    table["p_value"] = (table["p_value"].astype(float) * tests).clip(upper=1.0)
    table["predicts"] = table["predicts"].astype(bool) & (table["p_value"] <= SIGNIFICANCE)
    return table
