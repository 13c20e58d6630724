"""Whether code that did not run might have changed what a strategy sees.

The strategy's side is read from its live objects, and the skipped code from its text. That can
never be exact, so it decides only whether to ask the user, and never what to run.
"""

import ast
import inspect
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from types import FunctionType, ModuleType
from typing import Any

from btscore._backtrader import parameters_of
from btscore.loading.reach import Reach
from btscore.loading.snapshot import ATOMS, holds_no_state
from btscore.loading.top_level import ASKS_IF_MAIN, MAIN_BLOCK, Skipped, is_strategy
from btscore.loading.user_code import Statement

ANY_PARAMETER, CONTRACT = "*", "<contract>"
_ADDS_STRATEGY = {"addstrategy", "optstrategy", "signal_strategy"}
_READ_ONLY = {"get", "getint", "getfloat", "keys", "values", "items", "copy", "head", "index"}
_READ_ONLY |= {"tail", "shape"}
_SHOWS = {"print", "len", "display", "str", "repr", "info", "debug", "warning"}
_RANDOM = r"rand\w*|\w*seed\w*|gauss|normal|uniform|choices?|shuffle|permutation|torch"
_READS_FILE = r"open|read(_\w+|lines?)?|(safe_)?load\w*|genfromtxt|connect|exists|listdir|glob"
_WRITES_FILE = r"write\w*|dump|save\w*|to_(csv|json|pickle|parquet|excel|sql)|shutil|unlink"
# State outside variables: the names by which code changes it, and by which a strategy reads it.
_SHARED_STATE = {
    "the random numbers": (_RANDOM, _RANDOM + "|fit|sample|rvs"),
    "the environment": ("environ|putenv|load_dotenv", "environ|getenv"),
    "the command line": ("argv", "argv|parse_args|parse_known_args"),
    "the working folder": ("chdir", _READS_FILE),
    "a file that the strategy reads": (_WRITES_FILE, _READS_FILE),
}
# In the text of a commission scheme: a multiplier or margin other than a share's, or `**terms`.
_CONTRACT_TERM = re.compile(r"\b(mult|margin)(=| = |', |': )(?!(1|1\.0|None)[,)}])|\*\*\w")
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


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
        self, name: str, modules: Sequence[ModuleType], trees: dict[str, ast.Module], reach: Reach
    ) -> None:
        """`modules` starts with the one that has the strategy, and `trees` are by file stem."""
        self._name, self._main, self._reach = name, vars(modules[0]), reach
        self._defaults, self._modules = parameters_of(self._main[name]), modules
        self._nodes = [node for tree in trees.values() for node in ast.walk(tree)]
        self._definitions = [x for x in self._nodes if isinstance(x, _DEFINITIONS)]
        imported = {module.__name__.rpartition(".")[2] for module in modules}
        self._unimported = {stem: tree for stem, tree in trees.items() if stem not in imported}
        self._followed: set[tuple[int, bool]] = set()
        self._has_named_class = False
        self._holders: set[str] = set()  # the names of a Cerebro to which it has added the class
        # `open` counts as the function, and not as a bar's price.
        names = (reach.names - {"open"}).union(*reach.variables.values())
        self._shared_state = {
            state: changes
            for state, (changes, reads) in _SHARED_STATE.items()
            if any(re.fullmatch(reads, name) for name in names)
        }
        self._found: list[tuple[str, str | None]] = []
        self.cerebros: set[str] = set()  # variables that it would have given a Cerebro

    def ambiguities(
        self, skipped: Sequence[Skipped], completed: Sequence[Statement]
    ) -> list[Ambiguity]:
        found = []
        for item in skipped:
            self._found, node = [], item.statement.node
            try:
                if item.reason == ASKS_IF_MAIN:
                    self._found.append(("tests __name__", None))
                elif item.reason == MAIN_BLOCK:
                    self._visit_main_block(node)
                else:
                    self._visit_all([node], None)
            except _BacktestReached:
                # Python would have run these only after the backtest.
                later = [x.node for x in completed if x.comes_after(item.statement)]
                if rebound := _stored_names(later) & self._reach.variables[id(self._main)]:
                    self._found.append((f"backtests before a later line sets {min(rebound)}", None))
                break
            finally:
                found += [Ambiguity(item, *each) for each in self._found]
        return found

    def _visit_main_block(self, block: Any) -> None:
        self._visit_all([*block.orelse, *block.body], None)
        # If no backtest was found, a library may call it, as a thread or a command line does.
        for function in (x for x in self._definitions if not self._holders):
            if any(_uses(call, *_ADDS_STRATEGY) for call in _calls_in([function])):
                self._follow(function)

    def _visit_all(self, nodes: Iterable[ast.AST], local: set[str] | None) -> None:
        """`local` is the function's own variables; None at the top level of the file."""
        for node in nodes:
            if isinstance(node, ast.Name | ast.Attribute | ast.Subscript):
                self._visit_reference(node, local)
            elif isinstance(node, ast.Call):
                self._visit_call(node, local)
            elif isinstance(node, _DEFINITIONS):
                self._visit_all([*node.decorator_list, *getattr(node, "bases", ())], local)
                self._note_binding(node.name, local)
            elif isinstance(node, ast.Import | ast.ImportFrom):
                self._visit_import(node, local)
            elif isinstance(node, ast.Assign) and _uses(node.value, "Cerebro"):
                self.cerebros |= _stored_names([node]) - (local or set())
            elif isinstance(node, ast.If):
                self._visit_branches(node, local)
            elif isinstance(node, ast.FormattedValue):
                self._visit_all(_calls_in([node]), local)
            elif isinstance(node, ast.For) and self._is_flat_list(node.iter):
                self._visit_all([node.target, *node.body, *node.orelse], local)
            elif isinstance(node, ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp):
                own = _stored_names(item.target for item in node.generators)
                self._visit_all(ast.iter_child_nodes(node), own | (local or set()))
            else:
                self._visit_all(ast.iter_child_nodes(node), local)

    def _visit_branches(self, node: ast.If, local: set[str] | None) -> None:
        """Either may be the one that runs, so the backtest is reached only if both reach it."""
        goes_on = False
        for branch in (node.body, node.orelse):
            with suppress(_BacktestReached):
                self._visit_all([node.test, *branch], local)
                goes_on = True
        if not goes_on:
            raise _BacktestReached

    def _is_flat_list(self, node: ast.expr) -> bool:
        """Whether it names a list of plain values, which a loop over it cannot change."""
        value = self._main.get(getattr(node, "id", ""))
        return isinstance(value, list) and all(type(item) in ATOMS for item in value)

    def _visit_import(self, node: ast.Import | ast.ImportFrom, local: set[str] | None) -> None:
        for alias in node.names:
            origin = f"{getattr(node, 'module', None) or ''}.{alias.name}".strip(".")
            for part in origin.split("."):
                if (tree := self._unimported.pop(part, None)) is not None:
                    self._visit_all(tree.body, _stored_names(tree.body))
            name = alias.asname or alias.name.partition(".")[0]
            if not isinstance(self._main.get(name), ModuleType | type):  # else a repeated import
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
        if name in ("globals", "exec", "setattr"):  # which set variables without naming them
            self._found.append((f"calls {name}", None))
        for state, changes in self._shared_state.items():
            if any(re.fullmatch(changes, word) for word in words):
                self._found.append((f"may change {state}", None))
        words += [x.__name__ for x in values if isinstance(x, FunctionType)]  # under an alias
        for definition in self._definitions:
            if definition.name in (words if is_global else words[1:]):
                self._follow(definition)
        return None

    def _is_users_attribute(self, name: str) -> bool:
        """Whether a module, class or object of the user's that the strategy reaches has it."""
        own = {module.__name__ for module in self._modules}
        return name in self._defaults or any(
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
        called, owner = _last_name(node.func), _last_name(getattr(node.func, "value", None))
        given = [*node.args, *(x.value for x in node.keywords if x.arg != "dataname")]
        self._visit_all([*(_calls_in(given) if called in _SHOWS else given), node.func], local)
        if called in _ADDS_STRATEGY and given:
            self._visit_addition(node, _last_name(given[0]), owner)
        elif self._name in map(_last_name, given):  # to a function that may add it
            self._note_parameters(x for x in node.keywords if x.arg in self._defaults)
        elif self._states_contract(node, called):
            self._found.append(("gives it a multiplier or a margin", CONTRACT))
        elif called == "run" and owner in self._holders:
            raise _BacktestReached

    def _visit_addition(self, call: ast.Call, added: str, cerebro: str) -> None:
        if is_strategy(self._main.get(added)) and self._main[added] is not self._main[self._name]:
            return
        if self._has_named_class:
            self._holders |= {cerebro, "cerebro"}
        self._note_parameters(x for x in call.keywords if x.arg != "strategy" or call.args)
        if call.args[1:]:
            self._found.append(("passes it parameters", ANY_PARAMETER))
        if _last_name(call.func) == "signal_strategy":
            self._found.append(("passes it signals", "signals"))

    def _note_parameters(self, keywords: Iterable[ast.keyword]) -> None:
        for item in keywords:
            name = item.arg or ANY_PARAMETER
            if name not in self._defaults or not _is_literal(item.value, self._defaults[name]):
                self._found.append((f"passes it {item.arg or 'parameters'}", name))

    def _states_contract(self, call: ast.Call, called: str) -> bool:
        """Whether it sets a commission scheme, and that may have a multiplier or a margin."""
        if called == "setcommission":
            return bool(call.args[1:] or _CONTRACT_TERM.search(ast.unparse(call)))
        gives_broker = called.endswith("Broker") and "commission" in (x.arg for x in call.keywords)
        if called != "addcommissioninfo" and not gives_broker:
            return False
        # A scheme is a call or a subclass of one of Backtrader's, or of a subclass of those.
        kinds = {x.name for x in self._nodes if isinstance(x, ast.ClassDef) and _uses(x, "Comm")}
        texts = [ast.unparse(node) for node in self._nodes if _uses(node, "Comm", *kinds)]
        return not texts or any(map(_CONTRACT_TERM.search, texts))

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
                if getattr(method, "name", "").startswith("__"):
                    self._follow(method)

    def _note_binding(self, name: str, local: set[str] | None) -> None:
        variables = self._reach.variables
        read = variables[id(self._main)] if local is None else set().union(*variables.values())
        if name in read and name not in (local or ()):
            self._found.append((f"sets {name}", None))


def _stored_names(nodes: Iterable[ast.AST]) -> set[str]:
    """The variables that those statements assign, outside any function or class."""
    names = set()
    for node in nodes:
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif not isinstance(node, _DEFINITIONS):
            names |= _stored_names(ast.iter_child_nodes(node))
    return names


def _uses(node: ast.AST, *prefixes: str) -> bool:
    """Whether it calls or subclasses something whose name starts with one of those."""
    used = [node.func] if isinstance(node, ast.Call) else getattr(node, "bases", [])
    return any(_last_name(x).startswith(prefixes) for x in used)


def _is_literal(node: ast.expr, value: Any) -> bool:
    with suppress(ValueError, TypeError):
        return bool(ast.literal_eval(node) == value)
    return False


def _last_name(node: ast.AST | None) -> str:
    """`run` of both `run` and `cerebro.run`."""
    return getattr(node, "attr", None) or getattr(node, "id", "")


def _calls_in(nodes: Iterable[ast.AST]) -> list[ast.Call]:
    return [x for node in nodes for x in ast.walk(node) if isinstance(x, ast.Call)]
