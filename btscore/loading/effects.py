"""What each top-level statement of a user's module reads, binds and may change, from its text.

In doubt, a statement is taken to change a thing.
"""

import ast
import builtins
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeGuard

# These stand among names, for what has none.
LIBRARIES, HELPERS, _ARGUMENTS = "<libraries>", "<helpers>", "<arguments>"
_FILE = re.compile(r"[^\n]*\.[A-Za-z]\w{1,6}")  # and so does a string such as "signals.csv"

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
BY_NAME = {"globals", "eval", "exec"}  # reach variables without naming them
_CHANGES_NOTHING = re.compile(
    r"p?print|display|show|\w*plot\w*|sleep|exit|quit|get|keys|values|items|copy|format|strftime"
    r"|head|tail|describe|info|debug|warning|error|download|urlopen|upper|lower|split"
)
_SETS_UP = re.compile(
    r"\w*(seed|config|filter|env|patch|option)\w*|(set|use|register|enable|disable|init|add)\w*"
    r"|chdir|makedirs|mkdir|insert|append|extend|update|pop|remove",
    re.IGNORECASE,
)
_FILLS = {"append", "extend", "insert", "update", "add", "setdefault"}
_ONLY_SHOWS = re.compile(r"matplotlib(?!$)|pylab|seaborn|plotly|mplfinance|quantstats|pyfolio")
_SETS_UP_CEREBRO = re.compile(r"(add|opt)(strategy|data|analyzer|observer|sizer|indicator|_signal)")


@dataclass
class Effects:
    """What a piece of code does with the names of its module."""

    reads: set[str] = field(default_factory=set)
    reads_later: set[str] = field(default_factory=set)  # in the functions that it defines
    binds: set[str] = field(default_factory=set)
    fills: set[str] = field(default_factory=set)  # surely changes, as by `x[0] = 1`
    changes: set[str] = field(default_factory=set)  # may change, as by `x.fit()`
    calls: set[str] = field(default_factory=set)  # names whose code it may run
    backtests: bool = False

    def add(self, other: "Effects", without: Iterable[str] = ()) -> None:
        for name in ("reads", "reads_later", "binds", "fills", "changes", "calls"):
            getattr(self, name).update(getattr(other, name).difference(without))
        self.backtests |= other.backtests


class Script:
    """A user's module. `helper` gives the user's module of a dotted name, or None for a library."""

    def __init__(self, tree: ast.Module, helper: Callable[[str], "Script | None"]) -> None:
        self.tree, self._helper = tree, helper
        self.statements = [x for y in tree.body for x in (y.orelse if _is_guard(y) else [y])]

    @cached_property
    def as_main(self) -> "Script":
        """The module with the code under its `if __name__ == "__main__":`."""
        body = [x for item in self.tree.body for x in (item.body if _is_guard(item) else [item])]
        has_guard = any(map(_is_guard, self.tree.body))
        return Script(ast.Module(body, []), self._helper) if has_guard else self

    @cached_property
    def imports(self) -> list[tuple[str, str]]:
        """Each name imported anywhere, with its dotted origin, which may begin with dots."""
        return [x for node in ast.walk(self.tree) for x in imported_by(node)]

    @cached_property
    def names_taken(self) -> set[str]:
        """The names that it may take from other modules."""
        imported = dict(self.imports)
        nodes = list(ast.walk(self.tree))
        taken = {x.attr for x in nodes if isinstance(x, ast.Attribute) and _root(x) in imported}
        if "*" in imported:
            taken |= {x for effects in self._bodies.values() for x in effects.reads}
            taken |= {x for effects in self.effects for x in effects.reads} - self.names
        return taken | {origin.rpartition(".")[2] for _, origin in self.imports}

    @cached_property
    def names(self) -> set[str]:
        return {name for effects in self.effects for name in effects.binds}

    @cached_property
    def cerebros(self) -> set[str]:
        """The variables that are given a Cerebro."""
        return {
            target.id
            for node in _in_scope(self.tree.body)
            if isinstance(node, ast.Assign) and _callee(node.value).endswith("Cerebro")
            for target in node.targets
            if isinstance(target, ast.Name)
        }

    @cached_property
    def possible_strategies(self) -> set[str]:
        found: set[str] = set()
        for node in _in_scope(self.statements):
            for base in node.bases if isinstance(node, ast.ClassDef) else ():
                name = _root(base)
                is_foreign = name not in (*self._classes, *self._libraries, *dir(builtins))
                if "Strategy" in ast.unparse(base) or name in found or is_foreign:
                    found.add(node.name)  # type: ignore[attr-defined]
        return found

    @property
    def backtests(self) -> bool:
        """Whether importing it would run a backtest."""
        commands = (x for x in self.statements if not isinstance(x, _DEFINITIONS))
        has_call = any(isinstance(x, ast.Call) for x in _in_scope(commands))
        return has_call and any(item.backtests for item in self.effects)

    def helper_of(self, origin: str) -> "Script | None":
        package = re.sub(r"(?<=\w)\.[\w*]+$|(?<=\.)[\w*]+$", "", origin)
        return self._helper(origin) or self._helper(package)

    @cached_property
    def helpers(self) -> dict[str, tuple["Script", str]]:
        """By each name imported from the user's modules: the module, and its name there."""
        found: dict[str, tuple[Script, str]] = {}
        for name, origin in self.imports:
            if helper := self.helper_of(origin):
                names = [name] if name != "*" else helper._top_names
                there = origin.rpartition(".")[2]
                found |= {x: (helper, x if name == "*" else there) for x in names}
        return found

    @cached_property
    def _libraries(self) -> dict[str, str]:
        return {name: origin for name, origin in self.imports if name not in self.helpers}

    @cached_property
    def _constants(self) -> set[str]:
        """The names that only ever hold a function, or a value that cannot change."""
        fixed, other = set[str](), set[str]()
        for node in self.statements:
            value = getattr(node, "value", None)
            parts = list(ast.walk(value)) if isinstance(node, ast.Assign) and value else [node]
            is_fixed = all(
                isinstance(x, ast.Constant | ast.Tuple | ast.UnaryOp | ast.unaryop | ast.Load)
                and not _is_file(x)
                for x in parts
            )
            is_fixed |= isinstance(node, ast.FunctionDef) and not node.decorator_list
            (fixed if is_fixed else other).update(_bound([node]))
        return fixed - other

    def variables(self, names: set[str]) -> set[str]:
        """Those of `names` under which something could be changed."""
        used = {self._package(name) for name in names & self._libraries.keys()}
        names = names - self._constants - self._libraries.keys() | used
        return names | {HELPERS} if names & self.helpers.keys() else names

    @cached_property
    def _bodies(self) -> dict[str, Effects]:
        """What each function does, each class in any method, each `Class()` and each `.method`."""
        bodies: dict[str, Effects] = defaultdict(Effects)
        for node in _in_scope(self.statements):
            if isinstance(node, _DEFINITIONS):
                for inner in _in_scope(node.body) if isinstance(node, ast.ClassDef) else [node]:
                    if isinstance(inner, _FUNCTIONS):
                        call, name = self._call_of(inner), getattr(inner, "name", "")
                        bodies[node.name].add(call)
                        bodies[f".{name}"].add(Effects(calls=call.calls, backtests=call.backtests))
                        if name == "__init__":
                            bodies[f"{node.name}()"] = call
                bodies[node.name].calls.update(map(_root, getattr(node, "bases", ())))
        return dict(bodies)

    @cached_property
    def effects(self) -> list[Effects]:
        """Those of each statement, and of all that it calls."""
        self.effects = found = []  # a helper may import this module in turn
        holds: dict[str, set[str]] = defaultdict(set)
        for statement in self.statements:
            for name in surely_bound(statement) - self._scan([statement], {}).reads:
                holds.pop(name, None)
            effects = self._scan([statement], holds)
            effects.add(self._called(effects.calls | _closure(effects.changes, holds)))
            effects.changes |= {HELPERS} if effects.changes & self.helpers.keys() else set()
            found.append(effects)
        return found

    def _called(self, names: set[str], seen: frozenset["Script"] = frozenset()) -> Effects:
        effects = Effects()
        links = {key: body.calls for key, body in self._bodies.items()}
        reached = _closure(names, links)
        for name in reached:
            effects.add(self._bodies.get(name, Effects()), without=[_ARGUMENTS])
            helper, there = self.helpers.get(name, (self, ""))
            if helper not in (self, *seen):
                theirs = helper._called(helper._meant_by(there, reached), seen | {self})
                state = helper.variables(theirs.changes) | theirs.binds
                effects.changes |= {HELPERS if x.isidentifier() else x for x in state}
        effects.backtests = self._backtests_in(names)
        return effects

    def _meant_by(self, name: str, calls: set[str]) -> set[str]:
        """Its `name`, or if that is the module itself, those called as its attributes."""
        if name in self._top_names or name in self.helpers:
            return {name}
        return {x for x in self._top_names if f".{x}" in calls}

    def _backtests_in(self, names: set[str], seen: frozenset["Script"] = frozenset()) -> bool:
        """Whether those calls lead to a backtest. Making an object runs only its `__init__`."""
        links = {key: body.calls for key, body in self._bodies.items()}
        reached = _closure(names, links | {name: {f"{name}()"} for name in self._classes})
        if any(self._bodies[x].backtests for x in reached & links.keys() - self._classes):
            return True
        methods = {name for name in reached if name.startswith(".")}
        return any(
            helper._backtests_in(helper._meant_by(there, methods) | methods, seen | {self})
            for helper, there in (self.helpers[name] for name in reached & self.helpers.keys())
            if helper not in (self, *seen)
        )

    @cached_property
    def _top_names(self) -> set[str]:
        return _bound(self.statements)

    @cached_property
    def _classes(self) -> set[str]:
        return {x.name for x in _in_scope(self.statements) if isinstance(x, ast.ClassDef)}

    def _call_of(self, function: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda) -> Effects:
        body = function.body if isinstance(function.body, list) else [function.body]
        shared = {x for node in _in_scope(body) if isinstance(node, ast.Global) for x in node.names}
        parameters = {x.arg for x in ast.walk(function.args) if isinstance(x, ast.arg)}
        inside, effects = self._scan(body, defaultdict(set)), Effects()
        inside.reads |= inside.reads_later
        inside.reads_later = set()
        inside.changes |= {_ARGUMENTS} if inside.changes & parameters else set()
        # A name imported here stays, since it stands for its module's state.
        local = (inside.binds | parameters) - shared
        effects.add(inside, without=local - self.helpers.keys())
        effects.binds &= shared
        return effects

    def _scan(self, nodes: Iterable[ast.AST], holds: dict[str, set[str]]) -> Effects:
        """The direct effects. `holds` gains the names whose objects each variable may contain."""
        nodes = list(nodes)
        effects = Effects(binds=_bound(nodes))
        for node in _in_scope(nodes):
            if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Store):
                effects.reads.add(node.id)
            elif isinstance(node, ast.Constant) and _is_file(node):
                effects.reads.add(str(node.value))
            elif isinstance(node, ast.Attribute | ast.Subscript):
                effects.fills |= set() if isinstance(node.ctx, ast.Load) else {_root(node)}
            elif isinstance(node, ast.AugAssign):
                effects.reads.add(_root(node.target))
                effects.fills.add(_root(node.target))
            elif isinstance(node, ast.Call):
                self._scan_call(node, effects)
            elif isinstance(node, ast.Expr | ast.withitem):
                self._scan_command(node, effects)
            elif isinstance(node, _COMPREHENSIONS):
                parts = [*ast.iter_child_nodes(node)]
                own = {x for part in node.generators for x in _names(part.target)}
                effects.add(self._scan(parts, defaultdict(set)), without=own)
            elif isinstance(node, ast.ClassDef):
                inside = self._scan(node.body, defaultdict(set))
                inside.binds = set()
                effects.add(inside)
                if "__init_subclass__" in self._methods:
                    effects.changes |= set(map(_root, node.bases))
                    effects.calls |= set(map(_root, node.bases))
            if isinstance(node, _FUNCTIONS):
                effects.reads_later |= self._call_of(node).reads
            effects.calls |= set(map(_root, getattr(node, "decorator_list", ())))
            if isinstance(node, ast.Assign | ast.AnnAssign | ast.For | ast.comprehension):
                value = getattr(node, "value", None) or getattr(node, "iter", None)
                for target in getattr(node, "targets", None) or [node.target]:  # type: ignore[union-attr]
                    for name in _names(target) if value else ():
                        holds.setdefault(name, set()).update(self._contents(value))
        for name in effects.fills & self._libraries.keys():
            effects.changes |= set() if _ONLY_SHOWS.match(self._libraries[name]) else {LIBRARIES}
        effects.changes = _closure(effects.changes | effects.fills, holds)
        effects.changes -= self._libraries.keys() | {"", *dir(builtins)} - self._top_names
        return effects

    @cached_property
    def _methods(self) -> set[str]:
        return {x.name for x in ast.walk(self.tree) if isinstance(x, ast.FunctionDef)}

    def _scan_call(self, call: ast.Call, effects: Effects) -> None:
        name, owner = _callee(call), _root(call.func)
        is_method = isinstance(call.func, ast.Attribute)
        if name == "run" and is_method:
            effects.backtests |= owner in self.cerebros or "cerebro" in owner.lower()
        effects.backtests |= name == "run" and owner in self._set_up
        if _SETS_UP_CEREBRO.match(name):
            effects.changes.add(owner)
            return
        given = {x for item in (*call.args, *call.keywords) for x in self._contents(item)}
        effects.calls |= {owner} | given - self._classes - self.helpers.keys()
        effects.calls |= {f".{name}"} if is_method else set()
        if name in _FILLS:
            effects.fills |= {owner} - self._libraries.keys()
        is_own = name in self._methods
        if is_method and owner not in self.helpers and (is_own or not _is_harmless(name)):
            effects.changes.add(owner)
        if is_method and isinstance(getattr(call.func, "value", None), ast.Attribute):
            effects.changes |= set() if _is_harmless(name) else {owner}
        if (is_own or owner in self.helpers or name == "next") and self._may_change_given(call):
            effects.changes |= given
        if name in BY_NAME:
            effects.changes.add(LIBRARIES)  # so that it is kept

    @cached_property
    def _set_up(self) -> set[str]:
        """The names, in any scope, to which a strategy or data is added."""
        calls = (x for x in ast.walk(self.tree) if isinstance(x, ast.Call))
        return {_root(x.func) for x in calls if _SETS_UP_CEREBRO.match(_callee(x))}

    def _may_change_given(self, call: ast.Call) -> bool:
        """False only for a function of the user's that plainly leaves its arguments alone."""
        script, name = self.helpers.get(_root(call.func), (self, ""))
        name = name if script is not self and isinstance(call.func, ast.Name) else _callee(call)
        if name not in script._careful:
            script._careful[name] = False  # while it is being read, if it calls itself
            found = [x for x in script.statements if getattr(x, "name", None) == name]
            script._careful[name] = bool(found) and all(
                isinstance(x, ast.FunctionDef) and _ARGUMENTS not in script._call_of(x).changes
                for x in found
            )
        return not script._careful[name]

    @cached_property
    def _careful(self) -> dict[str, bool]:
        return {}

    def _scan_command(self, node: ast.Expr | ast.withitem, effects: Effects) -> None:
        """A call whose result is not kept is made for what it changes."""
        call = node.value if isinstance(node, ast.Expr) else node.context_expr
        name = _callee(call)
        if not isinstance(call, ast.Call) or _is_harmless(name) or _SETS_UP_CEREBRO.match(name):
            return
        owner = _root(call.func)
        if _ONLY_SHOWS.match(self._libraries.get(owner, "")):
            return
        effects.changes |= {str(x.value) for x in ast.walk(call) if _is_file(x)}  # type: ignore[attr-defined]
        if name not in self._methods and owner not in self.helpers:
            effects.changes |= {x for y in (*call.args, *call.keywords) for x in self._contents(y)}
        if owner in self._libraries and isinstance(node, ast.Expr) and not _writes(name):
            effects.changes.add(LIBRARIES if _SETS_UP.fullmatch(name) else self._package(owner))

    def _package(self, name: str) -> str:
        """What stands for the state of one library, which matters only to code that uses it."""
        return f"<{self._libraries[name].partition('.')[0]}>"

    def _contents(self, node: ast.AST | None) -> set[str]:
        """The names whose objects a value may be, contain or be part of."""
        if node is None or isinstance(node, ast.BinOp | ast.Compare | ast.JoinedStr):
            return set()
        if isinstance(node, ast.Name):
            return {node.id} - self._libraries.keys()
        if isinstance(node, ast.Attribute | ast.Subscript):
            return self._contents(node.value)
        if isinstance(node, ast.Call):
            if _root(node.func) in self._libraries and not _callee(node)[:1].isupper():
                return set()
            given = [getattr(x, "value", x) for x in node.keywords] + node.args
            whole = [x for x in given if not isinstance(x, ast.Attribute | ast.Subscript)]
            return {x for part in (node.func, *whole) for x in self._contents(part)}
        return {x for part in ast.iter_child_nodes(node) for x in self._contents(part)}


def _is_guard(node: ast.stmt) -> TypeGuard[ast.If]:
    guards = ("__name__ == '__main__'", "'__main__' == __name__")
    return isinstance(node, ast.If) and ast.unparse(node.test) in guards


def _in_scope(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The nodes and their parts in order, but not the insides of those with their own scope."""
    for node in nodes:
        yield node
        if not isinstance(node, _COMPREHENSIONS):
            has_scope = isinstance(node, (*_FUNCTIONS, ast.ClassDef))
            for name, value in ast.iter_fields(node):
                if not (has_scope and name == "body"):
                    parts = value if isinstance(value, list) else [value]
                    yield from _in_scope(x for x in parts if isinstance(x, ast.AST))


def _bound(nodes: Iterable[ast.AST]) -> set[str]:
    found = set()
    for node in _in_scope(nodes):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            found.add(node.id)
        elif isinstance(node, (*_DEFINITIONS, ast.MatchAs, ast.MatchStar)) and node.name:
            found.add(node.name)
        elif isinstance(node, _COMPREHENSIONS):
            found |= {x.target.id for x in ast.walk(node) if isinstance(x, ast.NamedExpr)}
        found |= {name for name, _ in imported_by(node)}
    return found


def surely_bound(node: ast.stmt) -> set[str]:
    return _bound([node]) if isinstance(node, (ast.Assign, *_DEFINITIONS)) else set()


def imported_by(node: ast.AST) -> list[tuple[str, str]]:
    if isinstance(node, ast.Import):
        return [(x.asname or x.name.partition(".")[0], x.name) for x in node.names]
    if isinstance(node, ast.ImportFrom):
        module = "." * node.level + (f"{node.module}." if node.module else "")
        return [(x.asname or x.name, module + x.name) for x in node.names]
    return []


def _names(node: ast.AST) -> set[str]:
    """The variables that an assignment to `node` binds or fills."""
    if isinstance(node, ast.Tuple | ast.List):
        return {name for part in node.elts for name in _names(part)}
    return {_root(node)}


def _root(node: ast.AST) -> str:
    """The `a` of `a.b[0].c()`, or "" if there is none."""
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call | ast.Starred):
        node = node.func if isinstance(node, ast.Call) else node.value
    return getattr(node, "id", "")


def _callee(node: ast.AST) -> str:
    """The `c` of `a.b.c()`, or "" for anything but a call."""
    function = getattr(node, "func", None)
    return getattr(function, "attr", None) or getattr(function, "id", "")


def _is_file(node: ast.AST) -> bool:
    value = getattr(node, "value", None)
    return isinstance(value, str) and bool(_FILE.fullmatch(value))


def _is_harmless(name: str) -> bool:
    return bool(_CHANGES_NOTHING.fullmatch(name))


def _writes(name: str) -> bool:
    """Whether a library's function makes a file, which matters only to code that names it."""
    return name.startswith(("write", "save", "dump", "to_", "urlretrieve"))


def _closure(names: set[str], links: dict[str, set[str]]) -> set[str]:
    found, waiting = set(names), list(names)
    while waiting:
        new = links.get(waiting.pop(), set()) - found
        found |= new
        waiting += new
    return found
