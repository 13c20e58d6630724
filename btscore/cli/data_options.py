"""The options that choose prices and features, shared by every command."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    pass

Command = TypeVar("Command", bound=Callable[..., Any])

_OPTIONS: dict[str, tuple[str, dict[str, Any]]] = {
    "prices": ("--prices", {"metavar": "FILE", "help": "Prices in CSV, xlsx or Parquet."}),
    "symbol": ("--symbol", {"metavar": "TICKER", "help": "Prices from Yahoo, such as SPY."}),
    "features": (
        "--features",
        {
            "metavar": "FILE|TICKER",
            "multiple": True,
            "help": "Series to predict from: a file, or a Yahoo ticker in capitals. Repeatable.",
        },
    ),
    "lag": (
        "--lag",
        {
            "metavar": "[NAME=]DAYS",
            "multiple": True,
            "help": "Days until a source or column is public: 1 unless known. Repeatable.",
        },
    ),
    "transforms": (
        "--transform",
        {
            "metavar": "[NAME=]KIND",
            "multiple": True,
            "help": "change, log-change, level, as-is or drop, for a column or a spread: "
            "'10Y-3M=level', 'EUR=log-change:1,5,20'. Repeatable.",
        },
    ),
    "max_age": (
        "--max-age",
        {"metavar": "DAYS", "type": int, "help": "How long a feature's value is usable: 7 days."},
    ),
    "refresh": (
        "--refresh",
        {"is_flag": True, "help": "Download again instead of using the cache."},
    ),
    "ticker": ("--ticker", {"metavar": "NAME", "help": "The one to trade, in a file of several."}),
    "close": ("--close", {"metavar": "COLUMN", "help": "The column that holds the close."}),
    "adjust": (
        "--adjust/--no-adjust",
        {"default": True, "help": "Scale prices to Adj Close where a file has it (the default)."},
    ),
    "opens": (
        "--opens",
        {
            "type": click.Choice(["real", "stale"]),
            "help": "Keep every open, or cut every bar to its close. By default, judged by bar.",
        },
    ),
    "splits": (
        "--splits",
        {
            "type": click.Choice(["adjust", "none"]),
            "help": "Whether a gap that looks like a split is one, where a file leaves it open.",
        },
    ),
    "day_first": (
        "--day-first/--month-first",
        {"default": None, "help": "How to read 01/02/2024 where a file leaves it open."},
    ),
    "decimal": (
        "--decimal",
        {
            "type": click.Choice([".", ","]),
            "help": "The decimal mark, where a file leaves it open.",
        },
    ),
    "sheet": ("--sheet", {"metavar": "NAME", "help": "The sheet, in a workbook of several."}),
    "encoding": (
        "--encoding",
        {"metavar": "NAME", "help": "Of text files not in UTF-8 or Windows-1252: gbk, cp1250..."},
    ),
    "keep": (
        "--keep",
        {"type": click.Choice(["first", "last"]), "help": "Which of two rows for a date to keep."},
    ),
}


_OF_SEVERAL = {
    "prices": "Prices in CSV, xlsx or Parquet, or a folder of them. Repeatable.",
    "symbol": "Prices from Yahoo, such as SPY. Repeatable.",
    "ticker": "One to trade, in a file of several. By default, all. Repeatable.",
}


def market_options(command: Command, *, several: bool = False) -> Command:
    """Add the data options to a click command."""
    for key, (flag, settings) in reversed(_OPTIONS.items()):
        more: dict[str, Any] = (
            {"multiple": True, "help": _OF_SEVERAL[key]} if several and key in _OF_SEVERAL else {}
        )
        command = click.option(flag, key, **settings | more)(command)
    return command


def portfolio_options(command: Command) -> Command:
    """Add the data options, for any number of instruments in one account."""
    return market_options(command, several=True)


def market_settings(options: dict[str, Any]) -> dict[str, Any]:
    """The data options, removed from `options`, as arguments for `load_markets`."""
    own = {key: options.pop(key) for key in _OPTIONS if key in options}
    lags = _by_name(own.get("lag", ()))
    if twice := [name for name, days in lags.items() if len(set(days)) > 1]:
        raise click.UsageError(f"--lag gives {twice[0]!r} two values. Keep one.")
    own["lag"] = {name: days[0] for name, days in lags.items()}
    own["transforms"] = _by_name(own.get("transforms", ()))
    return own


def _by_name(settings: tuple[str, ...]) -> dict[str, list[str]]:
    """NAME=VALUE pairs, with "*" for a bare value. A name may hold "=", as EURUSD=X does."""
    named: dict[str, list[str]] = {}
    for setting in settings:
        name, _, value = setting.rpartition("=")
        named.setdefault(name.strip() or "*", []).append(value)
    return named
