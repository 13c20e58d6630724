"""Strategies by name: the built-in ones, and `file.py:Class`."""

import ast
import importlib.util
import inspect
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import backtrader as bt

from btscore.errors import InputError, unknown
from btscore.strategies.baselines import BuyAndHold, SmaCross, TakeProfit
from btscore.strategies.bayes import BayesStrategy

_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


@dataclass(frozen=True)
class Entry:
    """A strategy to run, under a name and with its parameters."""

    name: str
    strategy: Any
    parameters: dict[str, Any] = field(default_factory=dict)

    @property
    def parameter_names(self) -> list[str]:
        _, *arguments = inspect.signature(self.strategy.__init__).parameters.values()
        named = (item.name for item in arguments if item.kind not in _VARIADIC)
        return [*self.strategy.params._getkeys(), *named]

    @property
    def is_built_in(self) -> bool:
        return self.strategy.__module__.startswith("btscore.")

    def given(self, parameters: dict[str, Any]) -> "Entry":
        for name in parameters:
            if name not in self.parameter_names:
                raise unknown(f"parameter of {self.name}:", name, self.parameter_names)
        return replace(self, parameters=self.parameters | parameters)


BUILT_IN = {
    entry.name: entry
    for entry in (
        Entry("bayes", BayesStrategy),
        Entry("bayes-calibrated", BayesStrategy, {"calibrate": True}),
        Entry("buy-and-hold", BuyAndHold),
        Entry("sma-cross", SmaCross),
        Entry("take-profit", TakeProfit),
    )
}


def entry_of(strategy: Any) -> Entry:
    """`strategy` is a class, a built-in name, `file.py:Class`, or a file with one strategy."""
    if _is_strategy(strategy):
        return Entry(strategy.__name__, strategy)
    if not isinstance(strategy, str):
        raise InputError(f"Expected a Backtrader strategy class or its name, not {strategy!r}.")
    if strategy in BUILT_IN:
        return BUILT_IN[strategy]
    file, suffix, name = strategy.rpartition(".py")
    if not suffix or name[:1] not in ("", ":"):
        raise unknown("strategy", strategy, [*BUILT_IN, "FILE.py:Class"])
    path = Path(file + suffix).expanduser()
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    module = _import_file(path.resolve())
    found = {key: value for key, value in vars(module).items() if _is_strategy(value)}
    own = [key for key, value in found.items() if value.__module__ == module.__name__]
    name = name[1:] or (own[0] if len(own) == 1 else "")
    if not name:
        listed = f"Name one, as in {path}:{own[0]}" if own else "It must subclass bt.Strategy"
        raise InputError(f"{path} defines {len(own)} strategies. {listed}.")
    if name not in found:
        raise unknown(f"strategy in {path}:", name, own)
    return Entry(name, found[name])


def with_settings(entries: Sequence[Entry], settings: dict[str, Any]) -> list[Entry]:
    """Give `NAME` to every entry that has such a parameter, and `STRATEGY.NAME` to one."""
    entries = list(entries)
    for key, value in sorted(settings.items(), key=lambda item: "." in item[0]):
        owner, _, name = key.rpartition(".")
        chosen = [i for i, entry in enumerate(entries) if owner in ("", entry.name)]
        if not chosen:
            raise unknown("strategy", owner, (entry.name for entry in entries))
        takers = [i for i in chosen if name in entries[i].parameter_names]
        if not takers:
            names = dict.fromkeys(name for i in chosen for name in entries[i].parameter_names)
            raise unknown("parameter", name, names)
        for index in takers:
            entries[index] = entries[index].given({name: value})
    return entries


def parse_values(texts: dict[str, str]) -> dict[str, Any]:
    return {name: parse_value(text) for name, text in texts.items()}


def parse_value(text: str) -> Any:
    """A Python literal, with true, false and none in any case; anything else stays text."""
    text = text.strip()
    try:
        is_word = text.lower() in ("true", "false", "none")
        return ast.literal_eval(text.capitalize() if is_word else text)
    except (ValueError, SyntaxError):
        return text


def _is_strategy(value: Any) -> bool:
    return isinstance(value, type) and issubclass(value, bt.Strategy)


@cache
def _import_file(path: Path) -> ModuleType:
    # Backtrader looks a strategy's module up in sys.modules, where its name must not displace one.
    name = path.stem.replace(".", "_")
    while name in sys.modules or name in sys.stdlib_module_names:
        name += "_"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None
    assert spec.loader is not None
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    folder = str(path.parent)
    sys.path.insert(0, folder)
    try:
        spec.loader.exec_module(module)
    finally:  # move it last, where its files cannot shadow what btscore imports later
        sys.path.remove(folder)
        sys.path.append(folder)
    return module
