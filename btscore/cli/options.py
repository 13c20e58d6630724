"""Options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from btscore.cli.data_options import Command, market_settings, portfolio_options
from btscore.errors import InputError
from btscore.strategies.account import ACCOUNT_KEYS, Account, without_thousands

# Options that stand for `--param NAME=VALUE`.
SHORTCUTS = {
    "model": ("NAME", "gaussian (the default), joint, kde, discrete or student."),
    "horizon": ("BARS", "How far ahead to forecast: 1."),
    "window": ("BARS", "Train on only this many rows. By default, on all."),
    "warmup": ("BARS", "Rows before the first forecast: 504."),
    "sizing": ("RULE", "linear (the default), z-score or kelly."),
    "band": ("SHARE", "Skip changes of position under this share of the account: 0.02."),
}
ACCOUNT = {
    "cash": ("AMOUNT", f"To start with: {Account.cash:,.0f}."),
    "commission": ("SHARE", f"Of each fill: {Account.commission:g}, which is 1 bp."),
    "slippage": ("SHARE", f"Of each fill's price: {Account.slippage:g}."),
    "borrowing": ("SHARE", f"Yearly interest on short positions: {Account.borrowing:g}."),
    "sizer": (
        "PERCENT%|UNITS|probability",
        "For your strategy's orders that state no size: 95% of the account, shared between feeds.",
    ),
}
# Parameters of the Bayesian strategy that do nothing unless another has this value.
_NEEDS = {"barrier": ("labels", "triple-barrier"), "kelly_fraction": ("sizing", "kelly")}


def _all(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def add(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return add


FOLDER = click.Path(file_okay=False, path_type=Path)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON alone.")
output_options = _all(
    click.option(
        "--out",
        metavar="DIR",
        type=FOLDER,
        default="btscore-reports",
        help="Where to save: btscore-reports. Nothing there is replaced.",
    ),
    json_option,
)
details_option = click.option(
    "--details", is_flag=True, help="Print every table, verdict and note, and not only 40 lines."
)
end_option = click.option("--end", metavar="DATE", help="Last date, included.")
date_options = _all(
    click.option("--start", metavar="DATE", help="First trading date. Earlier rows still train."),
    end_option,
)
judging_options = _all(
    click.option(
        "--risk-free",
        metavar="RATE|FILE:COLUMN",
        help="What cash earns: a yearly share such as 0.04 or 0, or a column in percent. "
        "By default, the US short rate.",
    ),
    click.option(
        "--benchmark",
        metavar="FILE|TICKER|cash",
        help="Compare with this instead of holding, and give alpha and beta.",
    ),
)
p_up_option = click.option(
    "--p-up", metavar="ATTRIBUTE", help="The attribute in which your strategy keeps its P(up)."
)


def _parameter_options(about: str, *left_out: str) -> Callable[[Command], Command]:
    return _all(
        click.option("--param", "-p", metavar="NAME=VALUE", multiple=True, help=about),
        *(
            click.option(f"--{name}", metavar=metavar, help=text)
            for name, (metavar, text) in (SHORTCUTS | ACCOUNT).items()
            if name not in left_out
        ),
    )


strategy_options = _parameter_options(
    "A strategy parameter; STRATEGY.NAME for one strategy alone. Repeatable."
)
backtest_options = _all(
    date_options, strategy_options, p_up_option, judging_options, portfolio_options, output_options
)
trading_options = _parameter_options(
    "A parameter of sizing, such as long_only=true. Repeatable.",
    "model",
    "window",
    "warmup",
    "sizer",
)


def take_details(options: dict[str, Any], as_json: bool) -> bool:
    if (details := options.pop("details")) and as_json:
        raise click.UsageError("--json prints everything already, so --details cannot apply.")
    return bool(details)


def take(options: dict[str, Any], names: Any) -> dict[str, str]:
    """Remove those options, and return the ones that were given."""
    return {name: value for name in names if (value := options.pop(name)) is not None}


def take_parameters(options: dict[str, Any]) -> dict[str, str]:
    """`--param` and its shortcuts, as text by name."""
    parameters = take(options, [name for name in SHORTCUTS if name in options])
    for setting in options.pop("param"):
        name, equals, value = setting.partition("=")
        if not equals:
            raise click.UsageError(f"--param takes NAME=VALUE, as in window=500, not {setting!r}.")
        name = name.strip().replace("-", "_") if "." not in name else name.strip()
        if name in parameters:
            raise click.UsageError(f"Give the parameter {name} once.")
        parameters[name] = value
    return parameters


def take_account(options: dict[str, Any]) -> dict[str, str]:
    """The account's options, as text by name."""
    texts = take(options, [name for name in ACCOUNT if name in options])
    return texts | ({"cash": without_thousands(texts["cash"])} if "cash" in texts else {})


def parts_of_a_run(strategies: list[str], given: dict[str, Any]) -> tuple[Any, Any, Any]:
    """The strategies' specs, the portfolio and the account that the options describe."""
    from btscore.data.portfolio import Portfolio
    from btscore.data.sources import load_markets
    from btscore.loading.specs import parse_values
    from btscore.running.setup import specs_of, until

    account = Account(**parse_values(take_account(given)))
    parameters = parse_values(take_parameters(given))
    costs = {name: parameters.pop(name) for name in ACCOUNT_KEYS if name in parameters}
    specs = specs_of(strategies, parameters, given["p_up"], account)
    for name, (key, value) in _NEEDS.items():
        takers = [spec for spec in specs if spec.is_built_in and name in spec.parameters]
        if takers and all(spec.parameters.get(key) != value for spec in takers):
            raise InputError(f"{name} applies only with --param {key}={value}.")
    for name in costs:
        for spec in specs:
            if name in spec.parameter_names:
                raise InputError(
                    f"{name} is both the account's and a parameter of {spec.name}. Say --{name} "
                    f"for the account, or --param {spec.name}.{name}=VALUE for the strategy."
                )
        raise InputError(f"{name} is the account's, and no strategy's parameter. Say --{name}.")
    return specs, until(Portfolio(load_markets(**market_settings(given))), given["end"]), account
