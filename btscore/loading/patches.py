"""Passing changes to the libraries that a user's script calls, such as keeping plots off screen."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import backtrader as bt

from btscore.text import printable


@contextmanager
def plots_off_screen() -> Iterator[None]:
    """Draw plots with no window, so that a script can still save them."""
    plain_plot = bt.Cerebro.plot

    def plot(self: Any, plotter: Any = None, *args: Any, **kwargs: Any) -> Any:
        reason = "another plotter may open a window"
        if plotter is None:
            try:
                import matplotlib

                with patched(matplotlib, use=lambda *_, **__: None):  # Backtrader asks for Tk
                    import backtrader.plot  # noqa: F401
                    import matplotlib.pyplot as plt

                    plt.switch_backend("Agg")
                    with patched(plt, show=lambda *_, **__: None):
                        return plain_plot(self, None, *args, **kwargs)
            except Exception as error:
                reason = f"{type(error).__name__}: {error}"
        print(printable(f"btscore: skipped cerebro.plot() ({reason})."), file=sys.stderr)
        return [[_Nothing()]]

    with patched(bt.Cerebro, plot=plot), environment(MPLBACKEND="Agg"):
        yield


class _Nothing:
    """Stands for a figure that was not drawn, so that a script that saves it can go on."""

    def __call__(self, *args: Any, **kwargs: Any) -> "_Nothing":
        return self

    def __iter__(self) -> Iterator[Any]:
        return iter(())

    __getattr__ = __getitem__ = __call__


@contextmanager
def patched(owner: Any, **values: Any) -> Iterator[None]:
    with ExitStack() as undo:
        for name, value in values.items():
            undo.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)
        yield


@contextmanager
def environment(**values: str) -> Iterator[None]:
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            os.environ.pop(name, None)
        os.environ.update(before)
