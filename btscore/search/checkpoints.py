"""Keep finished tasks on disk until their sweep is over, so that an interrupted one resumes."""

import inspect
import pickle
import shutil
from contextlib import suppress
from pathlib import Path

import joblib
import numpy as np

import btscore
from btscore.bets.record import Rows
from btscore.running.loading import modules_beside
from btscore.search.evaluation import ROW
from btscore.search.job import Job
from btscore.storage import write_atomic


class Checkpoints:
    """They are filed under a hash of the data, settings and code, so a change starts afresh."""

    def __init__(self, job: Job, folder: Path) -> None:
        fingerprint = _fingerprint(job)
        self._folder = None if fingerprint is None else folder / fingerprint

    def load(self, task: range) -> Rows | None:
        if self._folder is not None:
            with suppress(OSError, ValueError):  # absent or damaged
                return np.fromfile(self._folder / str(task.start), ROW).reshape(len(task))
        return None

    def save(self, task: range, rows: Rows) -> None:
        if self._folder is not None:
            write_atomic(self._folder / str(task.start), rows.tobytes())

    def clear(self) -> None:
        if self._folder is not None:
            shutil.rmtree(self._folder, ignore_errors=True)
            with suppress(OSError):  # unless another sweep is using it
                self._folder.parent.rmdir()


def _fingerprint(job: Job) -> str | None:
    """None if a change could go unnoticed, as for a strategy typed into a notebook."""
    code = []
    if not job.spec.is_built_in:
        try:
            file = Path(inspect.getfile(job.spec.strategy)).resolve()
            code = [path.read_bytes() for path in sorted({file, *modules_beside(file).values()})]
        except (OSError, TypeError):
            return None
    data = [
        (
            [*m.features, *m.extras],
            *(x.to_numpy() for x in (m.prices.index, m.prices, m.features, m.extras)),
            m.stale,
        )
        for m in job.markets.values()
    ]
    strategy = (job.spec.name, job.spec.parameters, job.p_up, code)
    settings = (list(job.grid.values.items()), job.start, job.split, job.settings.risk_free)
    try:
        return joblib.hash((btscore.__version__, strategy, settings, data))
    except (pickle.PicklingError, TypeError):
        return None
