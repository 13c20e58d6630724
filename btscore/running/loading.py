"""Strategies by name: the built-in ones, and `file.py:Class`."""

import ast
import importlib.util
import inspect
import io
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import ModuleType
from typing import Any

import backtrader as bt

from btscore._backtrader import parameters_of
from btscore.errors import InputError, unknown
from btscore.strategies.baselines import BuyAndHold, SmaCross, TakeProfit
from btscore.strategies.bayes import BayesStrategy

_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


@dataclass(frozen=True)
class StrategySpec:
    """A strategy to run, under a name and with its parameters."""

    name: str
    strategy: Any
    parameters: dict[str, Any] = field(default_factory=dict)
    file: Path | None = None  # that defines the class under `name`
    p_up: str | None = None  # the attribute that holds its P(up)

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
        if self.file is None:
            return self.strategy
        return getattr(unused_module(self.file, use=True), self.name)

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
    """`strategy` is a class, a built-in name, `file.py:Class`, or a file with one strategy."""
    spec = _look_up(strategy)
    return spec if spec.is_built_in else replace(spec, p_up=p_up)


def _look_up(strategy: Any) -> StrategySpec:
    if _is_strategy(strategy):
        return StrategySpec(strategy.__name__, strategy)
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
    module = unused_module(path.resolve())
    found = {key: value for key, value in vars(module).items() if _is_strategy(value)}
    own = [key for key, value in found.items() if value.__module__ == module.__name__]
    name = name[1:] or (own[0] if len(own) == 1 else "")
    if not name:
        listed = f"Name one, as in {path}:{own[0]}" if own else "It must subclass bt.Strategy"
        raise InputError(f"{path} defines {len(own)} strategies. {listed}.")
    if name not in found:
        raise unknown(f"strategy in {path}:", name, own)
    return StrategySpec(name, found[name], file=path.resolve())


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
            raise unknown("parameter", name, names)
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
    except (ValueError, SyntaxError):
        return text


def _is_strategy(value: Any) -> bool:
    return isinstance(value, type) and issubclass(value, bt.Strategy)


_unused: dict[Path, ModuleType] = {}
_loaded_before: dict[Path, set[str]] = {}  # the names in sys.modules before a file's first import
_names: dict[Path, str] = {}


def unused_module(path: Path, *, use: bool = False) -> ModuleType:
    """The file as a module in which no strategy has run. `use` says that one is about to."""
    if path not in _unused:
        if path in _names:
            for name in modules_beside(path).keys() - _loaded_before[path]:
                del sys.modules[name]
            with redirect_stdout(io.StringIO()):  # it has had its say
                _unused[path] = _import(path)
        else:
            _loaded_before[path] = set(sys.modules)
            _unused[path] = _import(path)
    return _unused.pop(path) if use else _unused[path]


def modules_beside(path: Path) -> dict[str, Path]:
    """The files of the modules that were imported from the folder of `path`, by name."""
    found, folder = {}, str(path.parent)
    for name, module in list(sys.modules.items()):
        file, top = getattr(module, "__dict__", {}).get("__file__"), name.partition(".")[0]
        is_near = isinstance(file, str) and file.startswith(folder) and top != "btscore"
        if is_near and any(
            Path(str(file)).is_relative_to(Path(folder, x)) for x in (top, f"{top}.py")
        ):
            found[name] = Path(str(file))
    return found


def _import(path: Path) -> ModuleType:
    # Backtrader looks a strategy's module up in sys.modules, where its name must not displace one.
    name = _names.get(path, path.stem.replace(".", "_"))
    while path not in _names and (name in sys.modules or name in sys.stdlib_module_names):
        name += "_"
    spec = importlib.util.spec_from_file_location(_names.setdefault(path, name), path)
    assert spec is not None
    assert spec.loader is not None
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    folder, arguments = str(path.parent), sys.argv
    sys.path.insert(0, folder)
    sys.argv = [str(path)]
    try:
        spec.loader.exec_module(module)
    except SystemExit:
        raise InputError(f"{path.name} exits when imported. Run it with btscore attach.") from None
    finally:
        sys.argv = arguments
        sys.path.remove(folder)
        if folder not in sys.path:  # last, where its files cannot shadow what btscore imports
            sys.path.append(folder)
    return module
