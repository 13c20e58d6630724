"""Watch a run's lines for reads of what was not yet known. Each read gets its usual answer."""

import sys
from collections.abc import Iterator
from functools import cache
from typing import Any

import backtrader as bt

from btscore.bets.doubts import Kind

_UNKNOWN_AT_THE_OPEN = ("high", "low", "close", "volume")
_ACCESSORS = ("backtrader.lineroot", "backtrader.lineseries", "backtrader.linebuffer", __name__)


class LookAheadWatch:
    """Gives each line of the feeds and indicators a subclass that notes such reads, until `close`.

    A line's `_known` is the latest bar, relative to the present one, that may be read from it.
    """

    def __init__(self, cerebro: Any) -> None:
        self.reads: dict[Kind, dict[float, None]] = {Kind.LATER_BAR: {}, Kind.BAR_AT_OPEN: {}}
        self.wrapped = False  # something read from before the first bar, and so got the last
        self.clamps = False  # whether to answer such a read with the first bar instead
        self._cerebro, self._feeds = cerebro, list(cerebro.datas)
        self._lengths, self._hidden = [0] * len(self._feeds), list[Any]()
        leads: dict[int, int] = {}
        lines = [x for feed in self._feeds for x in feed.lines if x is not feed.lines.datetime]
        for strategy in cerebro.runningstrats:
            lines += _indicator_lines(strategy, leads)
        self._lines = list({id(line): line for line in lines}.values())
        for line in self._lines:
            # Only when indicators are computed ahead does a line such as close(1) hold the future.
            line._known = -max(leads.get(id(line), 0), 0) * bool(cerebro._dorunonce)
            line._watch, line.__class__ = self, _watched(line.__class__)
        early_timers = any(timer.p.cheat for timer in cerebro._pretimers)
        if cerebro.p.cheat_on_open or cerebro.broker.p.coo or early_timers:
            self._check_timers, cerebro._check_timers = cerebro._check_timers, self._open_bar

    def close(self) -> None:
        for line in self._lines:
            line.__class__ = type(line).__base__
            del line._known, line._watch
        self._lines = []
        vars(self._cerebro).pop("_check_timers", None)

    def _open_bar(self, strategies: Any, time: float, cheat: bool = False) -> None:
        """Cerebro calls this with `cheat` before the strategies see a bar's open."""
        if cheat:
            for index, feed in enumerate(self._feeds):
                if len(feed) != self._lengths[index] or feed.replaying:
                    self._hidden += [getattr(feed.lines, name) for name in _UNKNOWN_AT_THE_OPEN]
                self._lengths[index] = len(feed)
            for line in self._hidden:
                line._known = -1
        self._check_timers(strategies, time, cheat=cheat)

    def reveal_bar(self) -> None:
        """The broker is about to fill orders, after which the whole bar is known."""
        while self._hidden:
            self._hidden.pop()._known = 0

    def note(self, line: Any, ago: int) -> None:
        frame: Any = sys._getframe()
        while frame.f_globals.get("__name__") in _ACCESSORS:
            frame = frame.f_back
        reader = str(frame.f_globals.get("__name__")).partition(".")[0]
        if line._idx < 0 or reader in ("backtrader", "btscore"):
            return  # the bars were counted before the run, or the reader decides nothing
        if isinstance(frame.f_locals.get("self"), bt.Analyzer | bt.Observer):
            return
        at_open = ago == 0 and any(line is hidden for hidden in self._hidden)
        times = self._feeds[0].datetime.array
        now = [feed.datetime[0] for feed in self._feeds if len(feed)]
        time = max(now) if now else times[min(line._idx, len(times) - 1)]
        self.reads[Kind.BAR_AT_OPEN if at_open else Kind.LATER_BAR][time] = None


@cache
def _watched(kind: Any) -> Any:
    """A subclass of a class of lines. It skips a property, and so is quicker than its parent."""

    def __getitem__(self: Any, ago: int) -> float:
        row = self._idx + ago
        value = self.array[row]
        if ago > self._known:
            self._watch.note(self, ago)
        elif row < 0 and ago < 0 <= self._idx:
            self._watch.wrapped = True
            return self.array[0] if self._watch.clamps else value
        return value

    def get(self: Any, ago: int = 0, size: int = 1) -> Any:
        if ago > self._known:
            self._watch.note(self, ago)
        return kind.get(self, ago, size)

    members = {"__getitem__": __getitem__, "get": get, "__module__": __name__}
    return type(kind)(kind.__name__, (kind,), members)


def _indicator_lines(owner: Any, leads: dict[int, int]) -> Iterator[Any]:
    """The lines of all indicators under `owner`. `leads` gets how many bars ahead each one runs."""
    for item in owner._lineiterators[bt.LineIterator.IndType]:
        is_line = isinstance(item, bt.LineBuffer)
        inputs = [x.lines[0] for x in (item._datas if is_line else item.datas)]
        lead = max((leads.get(id(line), 0) for line in inputs), default=0)
        if is_line:
            lead += item.ago if hasattr(item, "ago") else 0
        else:
            yield from _indicator_lines(item, leads)
        for line in item.lines:
            own = leads.setdefault(id(line), lead)  # unless it is bound to one of those within
            leads.update(dict.fromkeys(map(id, line.bindings), own))
            if type(line).__getitem__ is bt.LineBuffer.__getitem__:
                yield line
