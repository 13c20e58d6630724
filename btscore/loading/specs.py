"""Strategies by name: the built-in ones, and users' own."""

import ast
import importlib
import inspect
import re
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import backtrader as bt

from btscore._backtrader import parameters_of
from btscore.errors import InputError, unknown
from btscore.loading.project import Project
from btscore.loading.sources import Sources
from btscore.strategies.baselines import BuyAndHold, SmaCross, TakeProfit
from btscore.strategies.bayes import BayesStrategy
from btscore.text import listed

_NO_STRATEGY = "A strategy subclasses bt.Strategy. For a script that runs one, use btscore attach"
_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


@dataclass(frozen=True)
class StrategySpec:
    """A strategy to run, under a name and with its parameters."""

    name: str
    strategy: Any
    parameters: dict[str, Any] = field(default_factory=dict)
    file: Path | None = None  # that defines the class under `name`
    p_up: str | None = None  # the attribute that holds its P(up)
    project: Project | None = None  # the modules of `file`

    @property
    def parameter_names(self) -> list[str]:
        """Those of the class, and the horizon of `p_up`."""
        return list(dict.fromkeys([*self._defaults, *["horizon"] * bool(self.p_up)]))

    @property
    def keywords(self) -> dict[str, Any]:
        """What to make the strategy with."""
        defaults = self._defaults
        for name, default in defaults.items():
            if default is inspect.Parameter.empty and name not in self.parameters:
                raise InputError(f"{self.name} needs a value for {name}: --param {name}=VALUE.")
        return {name: value for name, value in self.parameters.items() if name in defaults}

    @property
    def scorecard_options(self) -> dict[str, Any]:
        horizon = (self._defaults | self.parameters).get("horizon", 1)
        return {"p_up": self.p_up, "horizon": horizon} if self.p_up else {}

    @property
    def _defaults(self) -> dict[str, Any]:
        _, *arguments = inspect.signature(self.strategy.__init__).parameters.values()
        named = {item.name: item.default for item in arguments if item.kind not in _VARIADIC}
        return parameters_of(self.strategy) | named

    def fresh_class(self) -> Any:
        """The class for one run, with no memory of another if it came from a file."""
        if self.project is None:
            return self.strategy
        return getattr(self.project.unused_module(), self.name)

    def source_files(self) -> list[Path]:
        """All the user's code that the strategy may import, also lazily, in a stable order.

        Raises OSError or TypeError for a class that has no file.
        """
        if self.project is not None:
            return self.project.files
        file = Path(inspect.getfile(self.strategy)).resolve()
        return [] if self.is_built_in else Sources.of_file(file).reachable()

    def __getstate__(self) -> dict[str, Any]:
        """Another process has the class only once it has imported the project."""
        return vars(self) | ({"strategy": None} if self.project else {})

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if self.project is not None:
            vars(self)["strategy"] = getattr(self.project.module, self.name)

    @property
    def is_built_in(self) -> bool:
        return self.strategy.__module__.startswith("btscore.")

    def given(self, parameters: dict[str, Any]) -> "StrategySpec":
        for name in parameters:
            if name not in self.parameter_names:
                raise unknown(f"parameter of {self.name}:", name, self.parameter_names)
        return replace(self, parameters=self.parameters | parameters)


BUILT_IN = {
    spec.name: spec
    for spec in (
        StrategySpec("bayes", BayesStrategy),
        StrategySpec("bayes-calibrated", BayesStrategy, {"calibrate": True}),
        StrategySpec("buy-and-hold", BuyAndHold),
        StrategySpec("sma-cross", SmaCross),
        StrategySpec("take-profit", TakeProfit),
    )
}


def spec_of(strategy: Any, p_up: str | None = None) -> StrategySpec:
    """`strategy` is a class, a built-in name, `file.py:Class`, `package.module:Class` or a spec.

    A file with one strategy needs no class. Each call reads the user's files anew.
    """
    if isinstance(strategy, StrategySpec):
        return strategy
    spec = _look_up(strategy)
    return spec if spec.is_built_in else replace(spec, p_up=p_up)


def _look_up(strategy: Any) -> StrategySpec:
    if _is_strategy(strategy):
        return StrategySpec(strategy.__name__, strategy)
    if not isinstance(strategy, str):
        raise InputError(f"Expected a Backtrader strategy class or its name, not {strategy!r}.")
    if strategy in BUILT_IN:
        return BUILT_IN[strategy]
    place, name = re.fullmatch(r"(.*?)(?::(\w*))?", strategy, re.DOTALL).groups("")  # type: ignore[union-attr]
    if place.endswith((".py", ".ipynb")):
        if not (path := Path(place).expanduser()).is_file():
            raise InputError(f"There is no file {path}.")
        return _load(Sources.of_file(path.resolve()), place, name)
    is_dotted = all(part.isidentifier() for part in place.split("."))
    if is_dotted and (name or "." in place) and (sources := Sources.of_module(place)):
        if place.partition(".")[0] in ("btscore", "backtrader"):
            return _look_up(getattr(importlib.import_module(place), name, f"{place}.{name}"))
        return _load(sources, place, name)
    if is_dotted and name:
        raise InputError(f"There is no module {place} in this folder, or installed.")
    if place.lower().endswith((".csv", ".xlsx", ".parquet")):
        raise InputError(f"{place} is no strategy. For prices, say --prices {place}.")
    raise unknown("strategy", strategy, [*BUILT_IN, "FILE.py:Class", "package.module:Class"])


def _load(sources: Sources, place: str, name: str) -> StrategySpec:
    script = sources.script(sources.file)
    candidates = script.possible_strategies or script.as_main.possible_strategies
    wanted = {name} & script.as_main.names or candidates or script.names
    project = Project(sources, wanted)
    module = project.load()
    found = {key: value for key, value in vars(module).items() if _is_strategy(value)}
    own = [key for key, value in found.items() if value.__module__ == module.__name__]
    name = name or (own[0] if len(own) == 1 else "")
    if not name:
        cure = f"Name one, as in {place}:{own[0]}" if own else _NO_STRATEGY
        raise InputError(f"{place} defines {len(own)} strategies. {cure}.")
    if name not in found:
        raise unknown(f"strategy in {place}:", name, own)
    return StrategySpec(name, found[name], file=sources.file, project=project)


def with_settings(specs: Sequence[StrategySpec], settings: dict[str, Any]) -> list[StrategySpec]:
    """Give `NAME` to every strategy that has such a parameter, and `STRATEGY.NAME` to one."""
    specs = list(specs)
    for key, value in sorted(settings.items(), key=lambda item: "." in item[0]):
        owner, _, name = key.rpartition(".")
        chosen = [i for i, spec in enumerate(specs) if owner in ("", spec.name)]
        if not chosen:
            raise unknown("strategy", owner, (spec.name for spec in specs))
        takers = [i for i in chosen if name in specs[i].parameter_names]
        if not takers:
            names = dict.fromkeys(name for i in chosen for name in specs[i].parameter_names)
            owners = listed(specs[i].name for i in chosen)
            raise unknown(f"parameter of {owners}:", name, names)
        for index in takers:
            specs[index] = specs[index].given({name: value})
    return specs


def parse_values(texts: dict[str, str]) -> dict[str, Any]:
    return {name: parse_value(text) for name, text in texts.items()}


def parse_value(text: str) -> Any:
    """A Python literal, with true, false and none in any case; anything else stays text."""
    text = text.strip()
    try:
        is_word = text.lower() in ("true", "false", "none")
        return ast.literal_eval(text.capitalize() if is_word else text)
    except (ValueError, SyntaxError, TypeError, RecursionError):
        return text


def _is_strategy(value: Any) -> bool:
    return isinstance(value, type) and issubclass(value, bt.Strategy)


@contextmanager
def exit_as_failure() -> Iterator[None]:
    """A strategy's `sys.exit` would end btscore too, in silence and with any exit code."""
    try:
        yield
    except SystemExit as stop:
        frames = traceback.extract_tb(stop.__traceback__)
        own = [x for x in frames if not x.filename.startswith(("<frozen", sys.base_prefix))]
        is_remote = not own or Path(own[-1].filename).is_relative_to(Path(__file__).parents[1])
        where = "" if is_remote else f" at line {own[-1].lineno} of {Path(own[-1].filename).name}"
        raise InputError(
            f"The strategy called sys.exit({'' if stop.code is None else repr(stop.code)}){where}, "
            "so it has no result. To end a run early, call self.env.runstop()."
        ) from None
