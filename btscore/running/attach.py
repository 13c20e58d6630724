"""Run a user's whole script, and score every strategy of every Cerebro in it."""

import builtins
import itertools
import os
import pickle
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

import backtrader as bt

from btscore._backtrader import hide_last_analyzer, is_optimising, strategy_number
from btscore.analyzers.scorecard import Scorecard
from btscore.analyzers.strategy_log import Settings, log_of
from btscore.errors import InputError, whole_number
from btscore.reports.comparison import qualified_names
from btscore.reports.report import Report
from btscore.running.patches import patched, plots_off_screen
from btscore.storage import write_atomic
from btscore.text import Note, printable

_PACKAGE = str(Path(__file__).parents[1]) + os.sep
_streams: list[Any] = []


def run_script(
    script: str, args: Sequence[str], *, p_up: str | None = None, horizon: int = 1, **settings: Any
) -> tuple[list[Report], int]:
    """The reports of all runs that finished, and the script's exit code."""
    whole_number("horizon", horizon, 1)
    given = {name: value for name, value in settings.items() if value is not None}
    checked = vars(Settings.of(**given))  # now, before the script can change the working folder
    options = {"p_up": p_up, "horizon": horizon, **{name: checked[name] for name in given}}
    with tempfile.TemporaryDirectory() as folder:
        with _scoring_every_run(folder, options), plots_off_screen():
            exit_code = _execute(script, args)
        # Only this process and its children can write to the folder.
        delivered = [pickle.loads(path.read_bytes()) for path in Path(folder).glob("*.pickle")]
    delivered.sort(key=lambda item: item[0])
    reports = [report for _, report in delivered]
    names = qualified_names(reports)
    reports = [replace(report, name=name) for report, name in zip(reports, names, strict=True)]
    if getattr(sys.modules.get("joblib.externals.loky.reusable_executor"), "_executor", None):
        remark = "The script started joblib workers. Any backtests in them are not counted here."
        reports = [replace(report, remarks=[Note(remark), *report.remarks]) for report in reports]
    return reports, exit_code


def _execute(script: str, args: Sequence[str]) -> int:
    path = Path(script).absolute()
    module = ModuleType("__main__")
    vars(module).update(__file__=str(path), __builtins__=builtins, __cached__=None)
    main = sys.modules["__main__"]
    # A spawned process knows the script, and so pickles its classes, under the second name.
    sys.modules.update(__main__=module, __mp_main__=module)
    search_path = [str(path.resolve().parent), *sys.path[0 if sys.flags.safe_path else 1 :]]
    try:
        with patched(sys, argv=[script, *args], path=search_path), _until_it_ends():
            exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    except SystemExit as stop:
        if stop.code is None or isinstance(stop.code, int):
            return stop.code or 0
        print(stop.code, file=sys.stderr)
        return 1
    except InputError as error:
        print(f"btscore: {printable(error)}", file=sys.stderr)
        return 2
    except Exception as error:
        shown = traceback.TracebackException.from_exception(error)
        shown.stack[:] = [frame for frame in shown.stack if not frame.filename.startswith(_PACKAGE)]
        sys.stderr.writelines(shown.format())
        return 1
    finally:
        sys.modules.update(__main__=main, __mp_main__=main)
    return 0


@contextmanager
def _until_it_ends() -> Iterator[None]:
    """Wait for the script's threads, as Python would, and take standard output back."""
    stdout, threads = sys.stdout, set(threading.enumerate())
    try:
        yield
    finally:
        for thread in set(threading.enumerate()) - threads:
            home = getattr(getattr(thread, "_target", None) or thread, "__module__", None) or ""
            if not thread.daemon and not home.startswith(("concurrent.", "joblib.")):  # idle pools
                thread.join()
        with suppress(ValueError, AttributeError):
            sys.stdout.flush()
        _streams.append(sys.stdout)  # a wrapper, once dropped, would close the stream under it
        sys.stdout = stdout


class _Unseen(Scorecard):
    """A scorecard that the script cannot find among its analyzers, and that its writers omit.

    It leaves its report in `folder`, which also works from the processes of an optimisation.
    """

    params = (("folder", None), ("run", 0))

    def start(self) -> None:
        if self._ledger is None:  # and not started again from its new place
            super().start()
            self._unhook = hide_last_analyzer(self.strategy, self._on_bar)

    def _on_bar(self) -> None:
        if log_of(self.strategy).first_step is None:
            self.nextstart()

    def stop(self) -> None:
        strategy = self.strategy
        self._unhook()
        del self._unhook  # an optimisation could not pickle it
        super().stop()
        report = self.report()
        # Parallel runs end in any order, so an optimisation's are sorted by their parameters.
        values = report.parameters.values() if is_optimising(strategy.cerebro) else ()
        keys = [
            (value, "") if isinstance(value, int | float) else (0, str(value)) for value in values
        ]
        place = (self.p.run, keys, strategy_number(strategy), time.time_ns())
        name = f"{os.urandom(8).hex()}.pickle"
        write_atomic(Path(self.p.folder, name), pickle.dumps((place, report)))
        self._final = None


@contextmanager
def _scoring_every_run(folder: str, options: dict[str, Any]) -> Iterator[None]:
    plain_run, runs = bt.Cerebro.run, itertools.count()

    def run(self: Any, *args: Any, **kwargs: Any) -> Any:
        self.addanalyzer(_Unseen, folder=folder, run=next(runs), **options)
        try:
            return plain_run(self, *args, **kwargs)
        finally:
            self.analyzers[:] = [spec for spec in self.analyzers if spec[0] is not _Unseen]

    with patched(bt.Cerebro, run=run):
        yield
