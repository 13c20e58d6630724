"""Send a strategy from a script or a notebook to a process that cannot import it."""

import importlib
import io
import sys
from types import ModuleType
from typing import Any

import backtrader as bt
import cloudpickle

_DERIVED = ("params", "lines", "plotinfo", "plotlines")  # the metaclass makes a class of each


def pickled(value: Any) -> bytes:
    """As `cloudpickle.dumps`, which by itself would give such a class the wrong parameters."""
    with io.BytesIO() as file:
        _Pickler(file).dump(value)
        return file.getvalue()


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        reduced = super().reducer_override(value)
        if reduced is NotImplemented or not isinstance(value, bt.metabase.MetaParams):
            return reduced
        declared = {"__module__": value.__module__, "params": tuple(value.params._getitems())}
        if hasattr(value, "lines"):
            inherited = {x for base in value.__bases__ for x in _line_names(base)}
            declared["lines"] = tuple(x for x in _line_names(value) if x not in inherited)
            declared["plotinfo"] = dict(value.plotinfo._getitems())
        left_out = (*_DERIVED, "__dict__", "__weakref__")
        rest = {name: x for name, x in vars(value).items() if name not in left_out}
        made = (type(value), value.__name__, value.__bases__, declared, _line_names(value))
        return _declare, made, rest, None, None, _complete


def _line_names(owner: Any) -> tuple[str, ...]:
    return tuple(owner.lines.getlinealiases()) if hasattr(owner, "lines") else ()


def _declare(meta: Any, name: str, bases: Any, declared: Any, lines: tuple[str, ...]) -> Any:
    # Backtrader looks a class's module up whenever it makes an instance.
    module = declared["__module__"]
    try:
        importlib.import_module(module)
    except ImportError:
        sys.modules[module] = ModuleType(module)
    made = meta(name, bases, declared)
    if _line_names(made) != lines:
        raise TypeError(f"{name} has other lines in this process.")
    return made


def _complete(made: Any, attributes: dict[str, Any]) -> None:
    for name, value in attributes.items():
        setattr(made, name, value)
