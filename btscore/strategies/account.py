"""The account that the commands trade with. Light to import, so that `--help` can show it."""

from dataclasses import dataclass, fields

from btscore.errors import check_range


@dataclass(frozen=True)
class Account:
    cash: float = 100_000.0
    commission: float = 0.0001
    slippage: float = 0.0001
    borrowing: float = 0.01

    def __post_init__(self) -> None:
        check_range("cash", self.cash, 0.01, 1e15)
        check_range("commission (a share: 0.0001 is 1 bp)", self.commission, 0, 0.1)
        check_range("slippage (a share: 0.0001 is 1 bp)", self.slippage, 0, 0.1)
        check_range("borrowing (a share a year: 0.01 is 1%)", self.borrowing, 0, 1)


ACCOUNT_KEYS = tuple(field.name for field in fields(Account))
