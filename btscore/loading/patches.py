"""Temporary changes around a user's script, such as keeping its plots off screen."""

import io
import os
import sys
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from importlib import import_module
from typing import Any

import backtrader as bt

from btscore.text import printable

# The module that has each plotting library's `show`, which would open a window or a browser.
_SHOW = {"matplotlib": "matplotlib.pyplot", "plotly": "plotly.io", "bokeh": "bokeh.io"}
replaced_streams: list[Any] = []  # a wrapper, once dropped, would close the stream under it


@contextmanager
def quiet(libraries: Collection[str]) -> Iterator[None]:
    """No prints, input or windows, from code that imports those `libraries`."""
    out, err = _MutedStream(sys.stdout), _MutedStream(sys.stderr)
    with ExitStack() as undo:
        undo.enter_context(patched(sys, stdout=out, stderr=err, stdin=io.StringIO()))
        undo.enter_context(plots_off_screen())
        for library in _SHOW.keys() & libraries:
            with suppress(ImportError):
                undo.enter_context(patched(import_module(_SHOW[library]), show=Nothing()))
        try:
            yield
        finally:
            replaced_streams.extend([sys.stdout, sys.stderr])
            out.is_muted = err.is_muted = False


class _MutedStream:
    """A logging handler that keeps this stream is heard again once the import is over."""

    def __init__(self, stream: Any) -> None:
        self._stream, self.is_muted = stream, True

    def __getattr__(self, name: str) -> Any:
        return getattr(_null_stream() if self.is_muted else self._stream, name)


io.TextIOBase.register(_MutedStream)


@cache
def _null_stream() -> Any:
    return open(os.devnull, "w", encoding="utf-8")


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
        return [[Nothing()]]

    with patched(bt.Cerebro, plot=plot), environment(MPLBACKEND="Agg"):
        yield


class Nothing:
    """Accepts any call. It stands for a figure that was not drawn, or for Jupyter."""

    def __call__(self, *args: Any, **kwargs: Any) -> "Nothing":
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
    """Set those variables, and then undo every change to the environment."""
    before = dict(os.environ)
    os.environ.update(values)
    try:
        yield
    finally:
        after = dict(os.environ)
        for name in after.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before.items() - after.items())
