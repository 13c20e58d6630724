"""What the analyses of a report read from it, so that they need not import it."""

from collections.abc import Iterable
from typing import Protocol

from btscore.bets.bet_tables import Bets, Legs
from btscore.bets.doubts import Doubt
from btscore.bets.performance import Curve
from btscore.bets.record import Record


class ReportLike(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def record(self) -> Record: ...
    @property
    def carried_over(self) -> bool: ...
    @property
    def _curve(self) -> Curve: ...
    @property
    def _tables(self) -> dict[str, Bets]: ...
    @property
    def _legs(self) -> list[Legs]: ...
    @property
    def bars_per_year(self) -> float | None: ...
    @property
    def performance(self) -> dict[str, float | None]: ...
    @property
    def doubts(self) -> list[Doubt]: ...


def doubt_kinds(doubts: Iterable[Doubt]) -> str:
    """The `doubts` column of a frame: their kinds, or nothing."""
    return ", ".join(doubt.kind for doubt in doubts)
