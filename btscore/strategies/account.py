"""The account that the commands trade with. Light to import, so that `--help` can show it."""

import re
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any

from btscore.errors import InputError, check_range


@dataclass(frozen=True)
class Account:
    cash: float = 100_000.0
    commission: float = 0.0001
    slippage: float = 0.0001
    borrowing: float = 0.01
    sizer: Any = None  # for orders that state no size; see `sizer_rule`

    def __post_init__(self) -> None:
        check_range("cash", self.cash, 0.01, 1e15)
        check_range("commission (a share: 0.0001 is 1 bp)", self.commission, 0, 0.1)
        check_range("slippage (a share: 0.0001 is 1 bp)", self.slippage, 0, 0.1)
        check_range("borrowing (a share a year: 0.01 is 1%)", self.borrowing, 0, 1)
        sizer_rule(self.sizer)


ACCOUNT_KEYS = tuple(field.name for field in fields(Account))


def sizer_rule(sizer: Any) -> tuple[str, Any]:
    """What a user's `sizer` means: its kind, and the share or the units.

    >>> sizer_rule("20%"), sizer_rule(100), sizer_rule("probability")
    (('share', 0.2), ('units', 100), ('probability', None))
    """
    if sizer is None:
        return "share", None
    if hasattr(sizer, "getsizing"):
        return "own", None
    if sizer == "probability":
        return "probability", None
    if isinstance(sizer, str) and (percent := re.fullmatch(r"(\d*\.?\d+) ?%", sizer)):
        check_range("sizer's percentage", float(percent[1]), 0.0001, 100)
        return "share", float(percent[1]) / 100
    if isinstance(sizer, str) and (units := re.fullmatch(r"(\d*\.?\d+) ?units?", sizer)):
        check_range("sizer's units", float(units[1]), 1e-12, 1e15)
        return "units", float(units[1])
    if isinstance(sizer, float) and 0 < sizer < 1:
        raise InputError(
            f"sizer {sizer:g} can be read two ways. Write {sizer * 100:g}% for a share of the "
            f"account, or {sizer:g}units."
        )
    if isinstance(sizer, Real) and not isinstance(sizer, bool) and 0 < float(sizer) < 1e15:
        return "units", sizer
    raise InputError(
        "sizer must be a share of the account such as 20%, a number of units, or probability, "
        f"not {sizer!r}."
    )


def without_thousands(cash: str) -> str:
    """An amount as typed, less its separators of thousands.

    >>> without_thousands("1,250,000.50")
    '1250000.50'
    """
    cash = cash.strip()
    if re.fullmatch(r"[1-9]\d{0,2}(\.\d{3})+", cash):
        raise InputError(f"--cash {cash} can be read two ways. Write {cash.replace('.', '')}.")
    is_grouped = re.fullmatch(r"[1-9]\d{0,2}([, ']\d{3})+(\.\d+)?", cash)
    return re.sub("[, ']", "", cash) if is_grouped else cash
