"""Every option, declared once for the command line and for Python. Light to import."""

import ast
import inspect
import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from btscore.errors import InputError, unknown
from btscore.strategies.account import Account, without_thousands

Function = TypeVar("Function", bound=Callable[..., Any])


def parse_value(text: str) -> Any:
    """A Python literal, with true, false and none in any case; anything else stays text."""
    text = text.strip()
    try:
        is_word = text.lower() in ("true", "false", "none")
        return ast.literal_eval(text.capitalize() if is_word else text)
    except (ValueError, SyntaxError, TypeError, RecursionError):
        return text


def _by_name(settings: Sequence[str]) -> dict[str, list[str]]:
    """NAME=VALUE pairs, with "*" for a bare value. A name may hold "=", as EURUSD=X does."""
    named: dict[str, list[str]] = {}
    for setting in settings:
        name, _, value = setting.rpartition("=")
        named.setdefault(name.strip() or "*", []).append(value)
    return named


def _by_role(settings: Sequence[str]) -> dict[str, list[str]]:
    roles: dict[str, list[str]] = {}
    for role, equals, column in (setting.partition("=") for setting in settings):
        if not equals:
            raise InputError(f"--column takes ROLE=COLUMN, such as side=B/S, not {role!r}.")
        roles.setdefault(role.strip(), []).append(column)
    return roles


def _lags(settings: Sequence[str]) -> dict[str, str]:
    lags = _by_name(settings)
    if twice := [name for name, days in lags.items() if len(set(days)) > 1]:
        raise InputError(f"--lag gives {twice[0]!r} two values. Keep one.")
    return {name: days[0] for name, days in lags.items()}


def _exchange_rates(settings: Sequence[str]) -> dict[str, str]:
    rates = {code: rate for code, _, rate in (setting.partition("=") for setting in settings)}
    if len(rates) < len(settings) or not all(rates.values()):
        raise InputError("Give each exchange rate once, as in --exchange-rates JPY=yen.csv.")
    return rates


@dataclass(frozen=True)
class Option:
    """The keyword `name` in Python is `--name` on the command line, with hyphens.

    Attributes:
        commands: that take it. `fills` and `forecasts` are the two kinds of `score`.
        kind: what is typed: a word for the help, a tuple of choices, or `bool` for a switch.
        parse: turns what was typed into the value that Python takes.
        flags: further spellings, or a switch's two forms.
    """

    name: str
    commands: str
    kind: str | tuple[str, ...] | type[bool]
    help: str
    default: Any = None
    parse: Callable[[Any], Any] | None = None
    repeats: bool = False
    flags: tuple[str, ...] = ()

    @property
    def flag(self) -> str:
        return self.flags[0] if self.flags else f"--{self.name.replace('_', '-')}"


_STRATEGY = "run check sweep learn"  # the commands that run a strategy
_TRADING = f"{_STRATEGY} forecasts"
_SCORING = "run sweep learn forecasts fills"
_ACCOUNT = f"{_TRADING} fills"
_PRICES = f"{_ACCOUNT} data"
_FEATURES = f"{_STRATEGY} data"

# fmt: off
# Each stands for `--param NAME=VALUE`.
SHORTCUTS = (
    Option("model", _STRATEGY, "NAME",
           "gaussian (the default), selective, joint, kde, discrete or student."),
    Option("horizon", _TRADING, "BARS", "How far ahead to forecast: 1."),
    Option("window", _STRATEGY, "BARS", "Train on only this many rows. By default, on all."),
    Option("warmup", "run check sweep", "BARS", "Rows before the first forecast: 504."),
    Option("sizing", _TRADING, "RULE", "linear (the default), z-score or kelly."),
    Option("band", _TRADING, "SHARE",
           "Skip changes of position under this share of the account: 0.02."),
)
# The fields of `Account`, which checks them.
ACCOUNT = (
    Option("cash", _ACCOUNT, "AMOUNT", f"To start with: {Account.cash:,.0f}.",
           parse=lambda text: parse_value(without_thousands(text))),
    Option("commission", _TRADING, "COST",
           "Such as 0.1%, 1bp (the default), 0.005/unit or '0.005/unit min 1'."),
    Option("slippage", _TRADING, "COST", "Such as 0.05%, 1bp (the default), 0.01/unit or 1tick."),
    Option("borrowing", _TRADING, "RATE", f"Yearly interest on shorts: {Account.borrowing:.0%}."),
    Option("leverage", _TRADING, "TIMES", "The most that longs plus shorts may be, in accounts."),
    Option("loan_rate", _TRADING, "RATE",
           "Yearly interest on borrowed cash: --risk-free plus --borrowing."),
    Option("fill_at", _TRADING, ("open", "close"),
           "Market orders fill at the next open, or in doubt at the close that they were made on."),
    Option("sizer", _STRATEGY, "PERCENT%|UNITS|probability",
           "For your strategy's orders with no size: 95% of the account, shared between feeds."),
)
# The arguments of `load_markets`. In Python, a `market` stands in place of them.
DATA = (
    Option("prices", _PRICES, "FILE", "Prices in CSV, xlsx or Parquet, or a folder of them.",
           repeats=True),
    Option("symbol", _PRICES, "TICKER", "Prices from Yahoo, such as SPY.", repeats=True),
    Option("ticker", _PRICES, "NAME", "One to take from a file of several. By default, all.",
           repeats=True),
    Option("features", _FEATURES, "FILE|TICKER",
           "Series to predict from: a file, or a Yahoo ticker in capitals.", repeats=True),
    Option("lag", _FEATURES, "[NAME=]DAYS",
           "Days until a source or column is public: 1 unless known.", parse=_lags, repeats=True),
    Option("transforms", _FEATURES, "[NAME=]KIND",
           "change, log-change, level, as-is or drop, for a column or an expression: "
           "'2*5Y-2Y-10Y=level', 'trend(63)=level', 'EUR=log-change:1,5,20'.",
           parse=_by_name, repeats=True, flags=("--transform", "--transforms")),
    Option("max_age", _FEATURES, "DAYS", "How long a feature's value is usable: 7 days.",
           parse=parse_value),
    Option("refresh", f"{_PRICES} update", bool, "Download again instead of using the cache."),
    Option("close", _PRICES, "COLUMN", "The column that holds the close."),
    Option("adjust", _PRICES, bool, "Scale prices to Adj Close where a file has it (the default).",
           flags=("--adjust/--no-adjust",)),
    Option("opens", _PRICES, ("real", "stale"),
           "Keep every open, or cut every bar to its close. By default, judged by bar."),
    Option("splits", _PRICES, ("adjust", "none"),
           "Whether a gap that looks like a split is one, where a file leaves it open."),
    Option("day_first", f"{_PRICES} update", bool,
           "How to read 01/02/2024 where a file leaves it open.",
           flags=("--day-first/--month-first",)),
    Option("decimal", f"{_PRICES} update", (".", ","),
           "The decimal mark, where a file leaves it open."),
    Option("sheet", _PRICES, "NAME", "The sheet, in a workbook of several."),
    Option("encoding", _PRICES, "NAME",
           "Of text files not in UTF-8 or Windows-1252: gbk, cp1250..."),
    Option("keep", _PRICES, ("first", "last"), "Which of two rows for a date to keep."),
)
_OF_ONE_COMMAND = (
    Option("dates", "check", "COUNT", "How many dates to try: 6.", 6, parse_value),
    Option("rank", "sweep", "SCORE", "To choose by: sharpe, or such as pwa or trade_accuracy.",
           "sharpe"),
    Option("where", "sweep", "CONDITION", "That a setting must meet, such as 'fast < slow'.",
           repeats=True),
    Option("sample", "sweep", "COUNT", "Try only so many settings, at random.", parse=parse_value),
    Option("seed", "sweep", "NUMBER", "For the sample: 0.", parse=parse_value),
    Option("train", "sweep", "PERIOD", "Walk forward, choosing on so long: 5y, 18m..."),
    Option("test", "sweep", "PERIOD", "How long each choice is then traded: 1y, 6w..."),
    Option("expanding", "sweep", bool, "Choose on all earlier dates, train at least.", False),
    Option("instruments", "sweep", "FILE|TICKER",
           "Prices to try one by one, where those of prices and symbol share one account.",
           repeats=True, flags=("--instrument", "--instruments")),
    Option("jobs", "sweep", "COUNT", "Local processes: one for each core.", parse=parse_value),
    Option("scheduler", "sweep", "ADDRESS", "Run on this Dask cluster."),
    Option("checkpoints", "sweep", "DIR",
           "Where finished settings wait until the sweep is over: in out, or else in the cache."),
    Option("warmup", "learn", "TRADES", "That must close before one gets a probability: 50.", 50,
           parse_value),
    Option("calibrate", "learn", bool,
           "Shrink probabilities towards the win rate, as their record calls for.",
           False, flags=("--calibrate/--no-calibrate",)),
    Option("trust_dates", "forecasts", bool,
           "The forecasts' dates are right, even if they look late.", False),
    Option("lag", "forecasts", "DAYS",
           "From a row's date until it was known. Weekly and slower rows must state it."),
    Option("columns", "forecasts fills update", "ROLE=COLUMN",
           "What a column of the table holds, such as side=B/S, fee=Charges or ignore=Score.",
           parse=_by_role, repeats=True, flags=("--column", "--columns")),
    Option("multiplier", "fills", "AMOUNT", "A future's point value, for fills.", 1.0, parse_value),
    Option("market_on_close", "fills", bool, "Fills at a close were ordered before it.", False),
    Option("benchmark", "compare", "FILE|TICKER|REPORT|cash",
           "Compare with the first instead of holding, and give alpha and exposures to all.",
           repeats=True),
    Option("factors", "compare", "FILE",
           "Returns over cash to give alpha and exposures to, such as Kenneth French's."),
    Option("fills", "update", "FILE", "Your real fills, to set against the backtest's."),
    Option("rerun", "update", "REPORT",
           "The same run on longer data, for a report that update cannot run itself."),
    Option("out", "update", "DIR", "Where to save. Nothing there is replaced."),
    Option("horizon", "attach", "BARS", "That the P(up) looks ahead: 1.", parse=parse_value),
    Option("opens", "attach", ("real", "stale"),
           "Whether the feeds' opens are prices to trade at. By default, judged by bar."),
    Option("splits", "attach", ("none",), "Gaps that look like splits were real moves."),
    Option("cash_flows", "attach", ("deposits", "income"),
           "What the script's add_cash means: money paid in or out, or dividends and fees."),
)
OPTIONS = (
    *_OF_ONE_COMMAND,
    Option("name", f"{_SCORING} attach", "TEXT",
           "Of the report. By default the strategy's, or the table's."),
    Option("note", f"{_SCORING} attach", "TEXT", "To keep in the report, such as what you tried."),
    Option("start", _SCORING, "DATE", "First trading date. Earlier rows still train."),
    Option("end", f"{_ACCOUNT} update", "DATE", "Last date, included."),
    Option("params", _TRADING, "NAME=VALUE",
           "A parameter of the strategy or its sizing; STRATEGY.NAME for one strategy alone.",
           repeats=True, flags=("--param", "--params", "-p")),
    *SHORTCUTS,
    Option("script", _STRATEGY, bool,
           "Whether to run the main block of your strategy's file, up to its own backtest.",
           flags=("--script/--no-script",)),
    Option("p_up", f"{_STRATEGY} attach", "ATTRIBUTE", "In which your strategy keeps its P(up)."),
    *ACCOUNT,
    Option("contract", _ACCOUNT, "TERMS",
           "Of every instrument, such as kind=future,multiplier=50,margin=12000."),
    Option("contracts", _ACCOUNT, "FILE",
           "A table with a name and terms for each instrument. In Python, also a dict by name."),
    Option("currency", _ACCOUNT, "CODE", "The account's: that of the instruments, or else USD."),
    Option("exchange_rates", _ACCOUNT, "CODE=FILE[:COLUMN]",
           "What one of a currency is worth in the account's. As CODE, a pair such as USDJPY "
           "states the direction. In Python, a dict of Series or numbers.",
           parse=_exchange_rates, repeats=True, flags=("--exchange-rates", "--exchange-rate")),
    Option("risk_free", f"{_SCORING} attach compare", "RATE|FILE:COLUMN",
           "What cash earns: a yearly share such as 0.04 or 0, or a column in percent. By default, "
           "the US short rate."),
    Option("benchmark", f"{_SCORING} attach", "FILE|TICKER|REPORT|cash",
           "Compare with this instead of holding, and give alpha and beta."),
    Option("trust", f"{_SCORING} attach", "too-good|calendar-gaps",
           "A doubt to overrule, once you have ruled out its causes.", repeats=True),
    *DATA,
    Option("out", f"{_PRICES} attach compare", "DIR",
           "Where to save. Nothing there is replaced, and earlier tries there count."),
)
# fmt: on


def options_of(*commands: str) -> dict[str, Option]:
    return {x.name: x for x in OPTIONS if not set(commands).isdisjoint(x.commands.split())}


def given_options(command: str, values: Mapping[str, Any]) -> dict[str, Any]:
    """The values other than None. One that the command does not take is refused."""
    for name in values.keys() - (known := options_of(command)).keys():
        raise unknown("option", name, known)
    return {name: value for name, value in values.items() if value is not None}


def takes_options(command: str) -> Callable[[Function], Function]:
    """List a command's options in the signature and docstring of its function, for `help`."""

    def describe(function: Any) -> Any:
        signature, options = inspect.signature(function), options_of(command).values()
        own = [x for x in signature.parameters.values() if x.kind is not x.VAR_KEYWORD]
        keyword = inspect.Parameter.KEYWORD_ONLY
        own += [inspect.Parameter(x.name, keyword, default=x.default) for x in options]
        function.__signature__ = signature.replace(parameters=own)
        lines = textwrap.indent("\n".join(f"{x.name}: {x.help}" for x in options), "    ")
        function.__doc__ = f"{inspect.getdoc(function)}\n\nOptions:\n{lines}"
        return function

    return describe
