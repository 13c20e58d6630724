"""Whether code that did not run might have changed what a strategy sees.

The strategy's side is read from its live objects, and the skipped code from its text. That can
never be exact, so it decides only whether to ask the user, and never what to run.
"""

import ast
import inspect
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import PurePath
from types import FunctionType, ModuleType
from typing import Any

from btscore._backtrader import parameters_of
from btscore.loading.reach import BY_NAME, Reach, file_names
from btscore.loading.snapshot import holds_no_state
from btscore.loading.sources import Statement
from btscore.loading.top_level import ASKS_IF_MAIN, MAIN_BLOCK, Skipped, is_strategy

ANY_PARAMETER, CONTRACT = "*", "<contract>"
_READ_ONLY = {"get", "keys", "values", "items", "copy", "head", "tail", "index", "shape"}
_SHOWS = {"print", "len", "display", "str", "repr"}
# State that libraries keep, by the names that give it away. It matters if both sides have one.
_LIBRARY_STATE = {
    "the random numbers": {"random", "randint", "gauss", "uniform", "choice", "shuffle", "torch"},
    "the environment": {"environ", "getenv", "putenv", "load_dotenv"},
    "the command line": {"argv", "parse_args"},
}
_SHARE_SCHEME = {"mult": 1, "margin": None}
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


@dataclass(frozen=True)
class Ambiguity:
    """Something that a skipped statement would have done to the strategy."""

    skipped: Skipped
    action: str
    option: str | None = None  # that settles it: a parameter, `ANY_PARAMETER` or `CONTRACT`


class _BacktestReached(Exception):
    pass


class SkippedCodeReader:
    """Follows skipped statements, and the user's functions that they call, to the backtest."""

    def __init__(
        self,
        name: str,
        modules: Sequence[ModuleType],
        trees: dict[str, ast.Module],
        reach: Reach,
    ) -> None:
        """`modules` starts with the one that has the strategy, and `trees` are by file stem."""
        self._name, self._main, self._reach = name, vars(modules[0]), reach
        self._strategy, self._modules = self._main[name], modules
        self._definitions: dict[str, list[Any]] = defaultdict(list)
        for node in (node for tree in trees.values() for node in ast.walk(tree)):
            if isinstance(node, (*_FUNCTIONS, ast.ClassDef)):
                self._definitions[node.name].append(node)
        imported = {module.__name__.rpartition(".")[2] for module in modules}
        self._unimported = {stem: tree for stem, tree in trees.items() if stem not in imported}
        self._followed: set[tuple[int, bool]] = set()
        self._has_named_class = self._has_added_class = False
        self._found: list[tuple[str, str | None]] = []
        self.cerebros: set[str] = set()  # variables that it would have given a Cerebro

    def ambiguities(
        self, skipped: Sequence[Skipped], completed: Sequence[Statement]
    ) -> list[Ambiguity]:
        found = []
        for item in skipped:
            self._found, node = [], item.statement.node
            if item.reason == ASKS_IF_MAIN:
                found.append(Ambiguity(item, "tests __name__"))
                continue
            try:
                is_block = item.reason == MAIN_BLOCK and isinstance(node, ast.If)
                self._visit_all([*node.orelse, *node.body] if is_block else [node], None)  # type: ignore[attr-defined]
            except _BacktestReached:
                # Python would have run these only after the backtest.
                later = [x.node for x in completed if x.comes_after(item.statement)]
                if rebound := _stored_names(later) & self._reach.variables[id(self._main)]:
                    self._found.append((f"backtests before a later line sets {min(rebound)}", None))
                break
            finally:
                found += [Ambiguity(item, *each) for each in self._found]
        return found

    def _visit_all(self, nodes: Iterable[ast.AST], local: set[str] | None) -> None:
        """`local` is the function's own variables; None at the top level of the file."""
        for node in nodes:
            if isinstance(node, ast.Name | ast.Attribute | ast.Subscript):
                self._visit_reference(node, local)
            elif isinstance(node, ast.Call):
                self._visit_call(node, local)
            elif isinstance(node, (*_FUNCTIONS, ast.ClassDef)):
                self._visit_all([*node.decorator_list, *getattr(node, "bases", ())], local)
                self._note_binding(node.name, local)
            elif isinstance(node, ast.Import | ast.ImportFrom):
                self._visit_import(node, local)
            elif _makes_cerebro(node):
                self.cerebros |= _stored_names([node]) - (local or set())
            elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                self._note_file(node.value)
            elif isinstance(node, ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp):
                own = _stored_names(item.target for item in node.generators)
                self._visit_all(ast.iter_child_nodes(node), own | (local or set()))
            else:
                self._visit_all(ast.iter_child_nodes(node), local)

    def _visit_import(self, node: ast.Import | ast.ImportFrom, local: set[str] | None) -> None:
        for alias in node.names:
            origin = f"{getattr(node, 'module', None) or ''}.{alias.name}".strip(".")
            for part in origin.split("."):
                if (tree := self._unimported.pop(part, None)) is not None:
                    self._visit_all(tree.body, _stored_names(tree.body))
            name = alias.asname or alias.name.partition(".")[0]
            is_repeat = isinstance(self._main.get(name), ModuleType | type)
            if not is_repeat:
                self._note_binding(name, local)

    def _visit_reference(self, node: Any, local: set[str] | None) -> None:
        """A name, with any attributes and items after it, such as `config.limits["stop"]`."""
        parts = [node]
        while isinstance(parts[0], ast.Attribute | ast.Subscript):
            parts.insert(0, parts[0].value)
        root, is_store = parts[0], not isinstance(node.ctx, ast.Load)
        self._visit_all([x.slice for x in parts if isinstance(x, ast.Subscript)], local)
        if not isinstance(root, ast.Name):
            self._visit_all([root], local)
        elif is_store and root is node:
            return self._note_binding(node.id, local)
        name = getattr(root, "id", "")
        words = [name, *(x.attr for x in parts[1:] if isinstance(x, ast.Attribute))]
        is_global = name not in (local or ())
        values = [vars(x)[name] for x in self._modules if is_global and name in vars(x)]
        self._has_named_class |= self._name in words
        is_attribute = isinstance(node, ast.Attribute) and name != "self"
        is_read = is_store and is_attribute and node.attr in self._reach.names
        if is_read and (values or self._is_users_attribute(node.attr)):
            self._found.append((f"sets {ast.unparse(node)}", None))
        if any(self._may_change(value, parts[1:], is_store) for value in values):
            self._found.append((f"may change {name}", None))
        if name in BY_NAME and name != "vars":
            self._found.append((f"calls {name}", None))
        for state, signs in _LIBRARY_STATE.items():
            if signs & {*words} and signs & self._reach.names:
                self._found.append((f"may change {state}", None))
        if re.search("seed|^chdir$", words[-1]) and len(words) > 1:
            self._found.append((f"calls {ast.unparse(node)}", None))
        for value in values:
            if isinstance(value, str | PurePath):
                self._note_file(str(value))
        for word in words if is_global else words[1:]:
            for definition in self._definitions.get(word, ()):
                self._follow(definition)
        return None

    def _is_users_attribute(self, name: str) -> bool:
        """Whether a module, class or object of the user's that the strategy reaches has it."""
        own = {module.__name__ for module in self._modules}
        return name in parameters_of(self._strategy) or any(
            name in getattr(value, "__dict__", ())
            for value in (*self._modules, *self._reach.objects.values())
            if isinstance(value, ModuleType) or getattr(value, "__module__", None) in own
        )

    def _may_change(self, value: Any, steps: Sequence[Any], is_store: bool) -> bool:
        """Whether the reference leads to a mutable object that the strategy also reaches."""
        for step in steps[:-1] if is_store else steps:
            try:
                if isinstance(step, ast.Subscript) and isinstance(value, dict | list | tuple):
                    inner = value[ast.literal_eval(step.slice)]
                else:
                    inner = inspect.getattr_static(value, step.attr)
            except Exception:  # it cannot be looked up without running code
                break
            if step is steps[-1] and getattr(step, "attr", "") in _READ_ONLY:
                return False
            if inspect.isroutine(inner) and not isinstance(value, type | ModuleType):
                break  # a method, which may change its object
            value = inner
        if id(value) not in self._reach.objects or holds_no_state(value):
            return False
        if isinstance(value, FunctionType):
            return bool(value.__closure__) and id(value.__globals__) in self._reach.variables
        is_immutable = inspect.getattr_static(value, "__hash__") not in (None, object.__hash__)
        is_logger = "Logger" in type(value).__name__
        is_library = inspect.isbuiltin(value) or isinstance(value, type | ModuleType)
        return not (is_immutable or is_logger or is_library)

    def _visit_call(self, node: ast.Call, local: set[str] | None) -> None:
        called = getattr(node.func, "attr", None) or getattr(node.func, "id", "")
        given = [*node.args, *(x.value for x in node.keywords if x.arg != "dataname")]
        if called in _SHOWS:
            given = [call for x in given for call in ast.walk(x) if isinstance(call, ast.Call)]
        self._visit_all([*given, node.func], local)
        if called in ("addstrategy", "optstrategy") and node.args:
            self._visit_addition(node)
        elif called in ("setcommission", "addcommissioninfo") and self._states_contract(node):
            self._found.append(("gives it a multiplier or a margin", CONTRACT))
        elif called == "run" and self._has_added_class:
            raise _BacktestReached

    def _visit_addition(self, call: ast.Call) -> None:
        added = self._main.get(getattr(call.args[0], "id", ""))
        if is_strategy(added) and added is not self._strategy:
            return
        self._has_added_class = self._has_named_class
        defaults = parameters_of(self._strategy)
        for item in call.keywords:
            if item.arg is None:
                self._found.append(("passes it parameters", ANY_PARAMETER))
            elif item.arg not in defaults or not _is_literal(item.value, defaults[item.arg]):
                self._found.append((f"passes it {item.arg}", item.arg))
        if call.args[1:]:
            self._found.append(("passes it parameters", ANY_PARAMETER))

    def _states_contract(self, call: ast.Call) -> bool:
        """Whether it does, or any commission scheme of the user's that it may be given."""
        if getattr(call.func, "attr", "") == "setcommission":
            nodes: list[ast.AST] = [*call.keywords]
            if call.args[1:] or any(item.arg is None for item in call.keywords):
                return True
        else:
            owners = (x for named in self._definitions.values() for x in named)
            schemes = [x for x in owners if "Comm" in " ".join(map(ast.unparse, _bases(x)))]
            nodes = [node for owner in (call, *schemes) for node in ast.walk(owner)]
            if not schemes and not (call.args and isinstance(call.args[0], ast.Call)):
                return True  # the scheme was made elsewhere
        pairs: list[tuple[Any, Any]] = [
            (x.arg, x.value) for x in nodes if isinstance(x, ast.keyword)
        ]
        tuples = (x.elts for x in nodes if isinstance(x, ast.Tuple) and len(x.elts) == 2)
        dicts = (zip(x.keys, x.values, strict=True) for x in nodes if isinstance(x, ast.Dict))
        pairs += [(getattr(key, "value", None), x) for key, x in (*tuples, *chain(*dicts))]
        return any(
            not _is_literal(x, _SHARE_SCHEME[key]) for key, x in pairs if key in ("mult", "margin")
        )

    def _follow(self, definition: Any) -> None:
        if (key := (id(definition), self._has_named_class)) in self._followed:
            return
        self._followed.add(key)
        if not isinstance(definition, ast.ClassDef):
            nodes = list(ast.walk(definition))
            shared = {name for x in nodes if isinstance(x, ast.Global) for name in x.names}
            own = {x.arg for x in nodes if isinstance(x, ast.arg)} | _stored_names(definition.body)
            self._visit_all(definition.body, own - shared)
        elif not is_strategy(self._main.get(definition.name)):
            for method in definition.body:
                if isinstance(method, _FUNCTIONS) and method.name.startswith("__"):
                    self._follow(method)

    def _note_binding(self, name: str, local: set[str] | None) -> None:
        variables = self._reach.variables
        read = variables[id(self._main)] if local is None else set().union(*variables.values())
        if name in read and name not in (local or ()):
            self._found.append((f"sets {name}", None))

    def _note_file(self, text: str) -> None:
        for file in self._reach.files.intersection(file_names(text)):
            self._found.append((f"may write {file}", None))


def _stored_names(nodes: Iterable[ast.AST]) -> set[str]:
    """The variables that those statements assign, outside any function or class."""
    names = set()
    for node in nodes:
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif not isinstance(node, (*_FUNCTIONS, ast.ClassDef)):
            names |= _stored_names(ast.iter_child_nodes(node))
    return names


def _makes_cerebro(node: ast.AST) -> bool:
    is_call = isinstance(node, ast.Assign) and isinstance(node.value, ast.Call)
    return is_call and ast.unparse(node.value.func).rpartition(".")[2] == "Cerebro"  # type: ignore[attr-defined]


def _is_literal(node: ast.expr, value: Any) -> bool:
    with suppress(ValueError, TypeError):
        return bool(ast.literal_eval(node) == value)
    return False


def _bases(definition: ast.AST) -> list[ast.expr]:
    return getattr(definition, "bases", [])
