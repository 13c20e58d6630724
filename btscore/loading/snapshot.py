"""Put users' modules back as they were just after their import, without running them again."""

import csv
import gc
import io
import logging
import pickle
import re
import sys
import threading
import weakref
from collections.abc import Callable, Iterable
from enum import Enum
from functools import cached_property, partial
from types import BuiltinFunctionType, CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import backtrader as bt

_ATOMS = {type(None), bool, int, float, complex, str, bytes}
_PLAIN = {*_ATOMS, list, tuple, dict, set, frozenset}
# What holds nothing that a strategy could learn, and mostly cannot be pickled.
_SHARED = (
    *(Enum, CodeType, re.Pattern, weakref.ref, logging.Logger, logging.Handler),
    *map(type, (threading.Lock(), threading.RLock(), csv.writer(io.StringIO()))),
)
_CLASS_MACHINERY = re.compile(r"__\w+__|_abc_impl")


class UncopyableError(Exception):
    """The modules hold something whose state cannot be saved, such as a generator."""


class Snapshot:
    """The variables of the modules, and of the classes, functions and objects that they define.

    Those holders stay the same objects, and are refilled. All other data that they hold is pickled
    in one piece, so that two names for one list are still that after `restore`.
    """

    def __init__(self, modules: Iterable[ModuleType], is_own: Callable[[Any], bool]) -> None:
        self._is_own = is_own
        self._kept: dict[int, Any] = {}  # objects that are referred to and not copied, by id
        self._holders: list[Any] = []
        self._caches: list[Callable[[], None]] = []
        self._files: list[io.IOBase] = []
        self._own_names = {module.__name__ for module in modules}
        file = io.BytesIO()
        pickler = pickle.Pickler(file, pickle.HIGHEST_PROTOCOL)
        pickler.persistent_id = self._reference  # type: ignore[method-assign]
        self._fixed: list[dict[str, Any]] = []  # for each holder, what needs no copy
        self._batches = 0
        try:
            for module in modules:
                self._reference(module)
            while waiting := self._holders[len(self._fixed) :]:  # pickling finds more of them
                pickler.dump([self._split(holder) for holder in waiting])
                self._batches += 1
            self._pickled = file.getvalue()
            vars(self).pop("_in_libraries", None)
            self._copies()
        except Exception as error:  # pickling runs the code of any library
            raise UncopyableError from error

    @property
    def can_restore(self) -> bool:
        """False once a run has closed a file that the modules opened."""
        return not any(file.closed for file in self._files)

    def restore(self) -> None:
        for holder, fixed, copied in zip(self._holders, self._fixed, self._copies(), strict=True):
            _refill(holder, fixed | copied)
        for clear in self._caches:
            clear()

    def _copies(self) -> list[dict[str, Any]]:
        unpickler = pickle.Unpickler(io.BytesIO(self._pickled))
        unpickler.persistent_load = self._kept.__getitem__  # type: ignore[method-assign]
        return [state for _ in range(self._batches) for state in unpickler.load()]

    def _split(self, holder: Any) -> dict[str, Any]:
        """Note the holder's variables that need no copy, and return the others."""
        fixed, copied = {}, {}
        is_namespace = isinstance(holder, type | ModuleType)
        for name, value in _variables(holder).items():
            is_machinery = is_namespace and _CLASS_MACHINERY.fullmatch(name) and not callable(value)
            if is_machinery or type(value) in _ATOMS or self._reference(value) is not None:
                fixed[name] = value
            else:
                copied[name] = value
        if isinstance(holder, bt.MetaParams):  # Backtrader files the defaults under its own module
            self._kept[id(holder.params)] = holder.params
            self._holders.append(holder.params)
        self._fixed.append(fixed)
        return copied

    def _reference(self, value: Any) -> int | None:
        """The key under which `value` is kept as it is, or None if it is to be copied."""
        if type(value) in _PLAIN:
            return None
        if id(value) not in self._kept:
            if (parts := self._holders_in(value)) is None:
                return None
            self._kept[id(value)] = value
            self._holders += parts
        return id(value)

    def _holders_in(self, value: Any) -> list[Any] | None:
        kind = type(value)
        if issubclass(kind, ModuleType):
            is_own = self._is_own(value)
            self._own_names |= {value.__name__} if is_own else set()
            return [value] * is_own
        if issubclass(kind, type):
            is_own = value.__module__ in self._own_names or value.__module__ not in sys.modules
            for base in value.__bases__ * is_own:
                self._reference(base)
            return [value] * is_own
        if issubclass(kind, io.IOBase) and kind not in (io.StringIO, io.BytesIO):
            self._files += [] if value.closed else [value]
            return []
        if issubclass(kind, _SHARED):
            return []
        if kind is threading.local:
            return [value]
        if kind is FunctionType:  # a library's decorator may keep a cache in its closure
            is_own = value.__globals__.get("__name__") in self._own_names
            is_made = value.__closure__ and id(value) not in self._in_libraries
            return [value, *(value.__closure__ or ())] if is_own or is_made else []
        if kind is BuiltinFunctionType:
            owner = value.__self__
            return [] if owner is None or id(owner) in self._in_libraries else None
        if kind.__module__ in self._own_names:
            self._reference(kind)
            is_plain = kind.__basicsize__ == Snapshot.__basicsize__ and hasattr(value, "__dict__")
            return [value] if is_plain and not issubclass(kind, tuple) else None
        if hasattr(kind, "__get__") and kind not in (MethodType, partial):  # a property or a cache
            self._caches += [value.cache_clear] if hasattr(kind, "cache_clear") else []
            for part in (*gc.get_referents(value), *getattr(value, "__dict__", {}).values()):
                if callable(part):
                    self._reference(part)
            return []
        return [] if id(value) in self._in_libraries else None

    @cached_property
    def _in_libraries(self) -> set[int]:
        """The ids of all that other modules hold by name, which is not the user's to reset."""
        found = set()
        for name, module in list(sys.modules.items()):
            if name not in self._own_names and issubclass(type(module), ModuleType):  # not cffi
                found.add(id(module))
                found.update(map(id, list(object.__getattribute__(module, "__dict__").values())))
        return found


def _variables(holder: Any) -> dict[str, Any]:
    if type(holder) is CellType:
        return dict(zip(["cell_contents"], gc.get_referents(holder), strict=False))  # or empty
    if type(holder) is FunctionType:
        return {name: getattr(holder, name) for name in ("__defaults__", "__kwdefaults__")} | {
            "__dict__": vars(holder)
        }
    return dict(vars(holder))


def _refill(holder: Any, state: dict[str, Any]) -> None:
    if type(holder) in (CellType, FunctionType):
        for name, value in state.items():
            setattr(holder, name, value)
        return
    now = vars(holder)
    if isinstance(now, dict):
        now.clear()
        now.update(state)
        return
    for name in now.keys() - state.keys():
        type.__delattr__(holder, name)
    for name, value in state.items():
        if name not in now or now[name] is not value:
            type.__setattr__(holder, name, value)
