"""A command's options, checked and turned into strategies, markets and an account."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from btscore.analyzers.strategy_log import Settings
from btscore.data.currencies import converted_benchmark, in_one_currency
from btscore.data.portfolio import Portfolio
from btscore.data.rates import Rate, short_rate
from btscore.data.readers.contracts import contracts_by_name
from btscore.errors import InputError
from btscore.loading.specs import StrategySpec, spec_of, with_settings
from btscore.options import DATA, SHORTCUTS, given_options, options_of
from btscore.reports.factors import rival_from
from btscore.reports.report import Report
from btscore.reports.serialization import encode
from btscore.running.setup import until
from btscore.storage import writable_folder, write_new
from btscore.strategies.account import ACCOUNT_KEYS, Account
from btscore.text import file_stem, listed


class Request:
    """What a user asked of a command, from Python or the command line alike.

    `request[name]` is an option's value or default, and `given` holds those that were stated.
    """

    def __init__(self, command: str, options: Mapping[str, Any]) -> None:
        self.given, self._declared = given_options(command, options), options_of(command)
        self.command = command
        self.has_market = False  # given as an object, in place of the options for data
        self._shortcuts = [name for name, x in self._declared.items() if x in SHORTCUTS]
        for name, kind, words in (
            ("params", Mapping, "map names to values"),
            ("name", str, "be text"),
            ("note", str, "be text"),
            ("p_up", str, "be the name of an attribute, as a string"),
            *(
                (x.name, bool, "be True or False")
                for x in self._declared.values()
                if x.kind is bool
            ),
        ):
            if name in self.given and not isinstance(self.given[name], kind):
                raise InputError(f"{name} must {words}, not {self.given[name]!r:.60}.")

    def __getitem__(self, name: str) -> Any:
        option = self._declared.get(name)
        return self.given.get(name, option and option.default)

    def among(self, names: Iterable[str]) -> dict[str, Any]:
        return {name: self.given[name] for name in names if name in self.given}

    def refuse(self, names: Iterable[str], why: str) -> None:
        """Refuse any of these options that is given."""
        for name in self.among(names):
            raise InputError(f"{self._declared[name].flag} does not apply: {why}.")

    @cached_property
    def _risk_free(self) -> Rate:
        return short_rate(self["risk_free"])

    @cached_property
    def account(self) -> Account:
        return Account(**self.among(ACCOUNT_KEYS), risk_free=self._risk_free)

    @cached_property
    def settings(self) -> Settings:
        if (rival := rival_from(self["benchmark"])) and self["exchange_rates"]:
            rival = converted_benchmark(rival, self["currency"], self["exchange_rates"])
        return Settings.of(self._risk_free, rival, **self.among(["start", "trust"]))

    @cached_property
    def folder(self) -> Path | None:
        """`out`, made now so that a bad one is known before the work and not after."""
        return None if self["out"] is None else writable_folder(self["out"])

    @cached_property
    def parameters(self) -> dict[str, Any]:
        """`params` and its shortcuts."""
        parameters, shortcuts = dict(self["params"] or {}), self.among(self._shortcuts)
        for name in shortcuts.keys() & parameters.keys():
            raise InputError(f"Give the parameter {name} once.")
        return parameters | shortcuts

    def load(self, strategies: Iterable[Any]) -> list[StrategySpec]:
        """The strategies, as yet without parameters. An option that none can use is refused."""
        specs = [spec_of(strategy, self["p_up"], self["script"]) for strategy in strategies]
        names = listed(spec.name for spec in specs)
        for flag, value in (("--p-up", self["p_up"]), ("--sizer", self["sizer"])):
            if value is not None and all(spec.is_built_in for spec in specs):
                raise InputError(f"{flag} applies only to a strategy of your own, not to {names}.")
        if all(spec.project is None for spec in specs):
            self.refuse(["script"], f"it is for a strategy that is named by its file, not {names}")
        return specs

    def specs(self, strategies: Iterable[Any]) -> list[StrategySpec]:
        """The strategies with their parameters."""
        specs = self.load(strategies)
        for name in self.parameters.keys() & ACCOUNT_KEYS:
            _refuse_as_parameter(name, specs)
        return with_settings(specs, self.parameters)

    def data(self, *left_out: str) -> dict[str, Any]:
        """The options that are for `load_markets`."""
        data = self.among(option.name for option in DATA if option.name not in left_out)
        if isinstance(features := data.get("features", ()), str | os.PathLike):
            features = [features]
        if not all(isinstance(source, str | os.PathLike) for source in features):
            raise InputError("features names files or tickers. Give a frame to btscore.Market.")
        lag = data.get("lag")
        lag = lag if isinstance(lag, Mapping | None) else {"*": lag}
        return data | {"features": list(map(str, features)), "lag": lag}

    def markets(self, market: Any, *left_out: str) -> Any:
        """`market`, or else what the options for data name, or else the sample."""
        stated = self.among(option.name for option in DATA if option.name not in left_out)
        self.has_market = market is not None
        if market is not None or not stated:
            self.refuse(stated, "a market is given, so give it to that")
            return market
        from btscore.data.sources import load_markets

        return load_markets(**self.data(*left_out))

    def with_contracts(
        self, market: Any, specs: Sequence[StrategySpec] = (), swept: Collection[str] = ()
    ) -> Portfolio:
        """The markets on their contracts: a script's own, unless they or the options state one.

        Those in another currency than the account's get their exchange rates.
        Refuses a strategy whose file leaves open what it is to run with, but for `swept` names.
        """
        portfolio, contracts = Portfolio.of(market), contracts_by_name(self["contracts"])
        stated = portfolio.with_contracts(self["contract"], contracts)
        has_contract = self["contract"] is not None or all(x.contract.has_size for x in stated)
        from_scripts: dict[str, Any] = {}
        for spec in specs:
            spec.require_unambiguous(swept, has_contract=has_contract)
            for name, terms in spec.contract_terms(stated).items():
                if from_scripts.setdefault(name, terms) != terms:
                    raise InputError(f"The scripts give {name} two contracts. Say --contract.")
        portfolio = portfolio.with_contracts(None, from_scripts)
        portfolio = portfolio.with_contracts(self["contract"], contracts)
        if rates := self["exchange_rates"]:  # which need not go on past the end
            portfolio = until(portfolio, self["end"])
        return in_one_currency(portfolio, self["currency"], rates)

    def portfolio(self, market: Any, specs: Sequence[StrategySpec]) -> Portfolio:
        """What the strategies are to trade, up to `end`."""
        return until(self.with_contracts(self.markets(market), specs), self["end"])


def within_dates(report: Report, request: Request) -> Report:
    """The part of a finished run between `start` and `end`."""
    if not request.among(["start", "end"]):
        return report
    part = report.between(request["start"], request["end"])
    if len(part.record) < 2 <= len(report.record):
        span = f"{report.data['start']} to {report.data['end']}"
        raise InputError(f"--start and --end leave nothing of {report.name}, which spans {span}.")
    return part


def saved_in(folder: Path | None, report: Report) -> Report:
    """The report, after saving it under a free name if there is a folder."""
    if folder is not None:
        write_new(folder / f"{file_stem(report.name)}.json", encode(report))
    return report


def _refuse_as_parameter(name: str, specs: Sequence[StrategySpec]) -> None:
    for spec in specs:
        if name in spec.parameter_names:
            raise InputError(
                f"{name} is both the account's and a parameter of {spec.name}. Say --{name} "
                f"for the account, or --param {spec.name}.{name}=VALUE for the strategy."
            )
    raise InputError(f"{name} is the account's, and no strategy's parameter. Say --{name}.")
