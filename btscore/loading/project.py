"""Import a user's strategy once, without its script's own work, and reset it before each run."""

import ast
import importlib
import inspect
import io
import linecache
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager, nullcontext, redirect_stdout, suppress
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, ClassVar

import __future__  # isort: skip

import backtrader as bt

from btscore.errors import InputError
from btscore.loading.patches import environment, patched
from btscore.loading.slicing import Step, steps_for
from btscore.loading.snapshot import Snapshot, UncopyableError
from btscore.loading.sources import Sources

# How to read and set each library's shared random generator, which a file may have seeded.
_GENERATORS = {
    "random": ("getstate", "setstate"),
    "numpy.random": ("get_state", "set_state"),
    "torch": ("get_rng_state", "set_rng_state"),
}


class Project(MetaPathFinder, Loader):
    """The modules of one strategy. Those of one project at a time are in `sys.modules`.

    Sent to another process, it is imported there once, from the same text.
    """

    _installed: ClassVar["Project | None"] = None

    def __init__(self, sources: Sources, wanted: set[str]) -> None:
        self.sources, self._wanted, self._key = sources, wanted, os.urandom(8).hex()
        self._modules: dict[str, ModuleType] = {}
        self._settled: set[str] = set()  # the modules that the snapshot holds
        self._code: dict[Path, list[tuple[Step | None, CodeType]]] = {}
        self._folders = [str(folder) for folder in sources.folders]
        self._added: list[str] = []  # to `sys.path`
        self._snapshot: Snapshot | None = None
        self._random_states: list[tuple[Any, Any]] = []
        self._may_backtest = False

    def __reduce__(self) -> tuple[Any, ...]:
        return _received, (self._key, self.sources, self._wanted)

    def load(self) -> ModuleType:
        """Run what the strategy needs of its file, and save the state that this leaves."""
        importlib.invalidate_caches()
        self._activate()
        self._forget(list(self._modules))
        with self._importing():
            importlib.import_module(self.sources.module)
            self._save()
        return self.module

    @property
    def files(self) -> list[Path]:
        """Those that its import statements name, and any others that it has imported so far."""
        return sorted({*self.sources.reachable(), *self._code})

    @property
    def module(self) -> ModuleType:
        return self._modules[self.sources.module]

    def unused_module(self) -> ModuleType:
        """The strategy's module, as if no strategy had run in it."""
        if self._snapshot is None or not self._snapshot.can_restore:
            with redirect_stdout(io.StringIO()):  # it has had its say
                return self.load()
        self._activate()
        self._snapshot.restore()
        for set_state, state in self._random_states:
            set_state(state)
        if late := [name for name in self._modules if name not in self._settled]:
            # A run imported these, and may have taught them. Import them once more, for good.
            self._forget(late)
            with self._importing(), redirect_stdout(io.StringIO()):
                for name in late:
                    with suppress(Exception):  # then a run will import it again
                        importlib.import_module(name)
                self._save()
        return self.module

    def _save(self) -> None:
        self._settled, self._snapshot = set(self._modules), None
        with suppress(UncopyableError):  # then every run has its own import
            self._snapshot = Snapshot(list(self._modules.values()), self._is_own)
        if any(b"seed" in self.sources.content(file) for file in self._code):
            self._random_states = [
                (getattr(module, write), getattr(module, read)())
                for name, (read, write) in _GENERATORS.items()
                if (module := sys.modules.get(name))
            ]

    def _is_own(self, module: ModuleType) -> bool:
        """Those that it imported, and any that its code made from a file by hand."""
        names = object.__getattribute__(module, "__dict__")
        name = names.get("__name__", "")
        is_made = sys.modules.get(name) is not module or name not in self._others
        return name in self._modules or (
            is_made and self.sources.is_users(name, names.get("__file__"))
        )

    def _forget(self, names: Sequence[str]) -> None:
        for name in names:
            module = self._modules.pop(name)
            if sys.modules.get(name) is module:
                del sys.modules[name]

    def _activate(self) -> None:
        if (other := Project._installed) is self:
            return
        if other is not None:
            for name, module in other._modules.items():
                if sys.modules.get(name) is module:
                    del sys.modules[name]
            sys.path[:] = [folder for folder in sys.path if folder not in other._added]
            sys.meta_path[:] = [finder for finder in sys.meta_path if finder is not other]
        for name, module in self._modules.items():
            sys.modules.setdefault(name, module)
        self._added = [folder for folder in self._folders if folder not in sys.path]
        sys.path += self._added  # last, where its files cannot shadow what btscore imports
        sys.meta_path.insert(0, self)
        Project._installed = self

    @contextmanager
    def _importing(self) -> Iterator[None]:
        """As for a script, but with no window or backtest, and none of the caller's modules."""
        callers = {name: sys.modules.pop(name) for name in self._imported_by_caller()}
        sys.modules.update(self._modules)
        self._others = sys.modules.keys() - self._modules.keys()
        path, plain_run, file = list(sys.path), bt.Cerebro.run, self.sources.file

        def run(cerebro: Any, **options: Any) -> Any:
            if not self._may_backtest:
                raise _OwnBacktest
            return plain_run(cerebro, **options)

        sys.path.insert(0, self._folders[0])
        try:
            with (
                patched(sys, argv=[str(file)]),
                patched(bt.Cerebro, run=run),
                environment(MPLBACKEND=os.environ.get("MPLBACKEND", "Agg")),
                chdir(file.parent) if file.suffix == ".ipynb" else nullcontext(),
            ):
                yield
        except SystemExit:
            raise InputError(
                f"{file.name} exits when imported. Run it with btscore attach."
            ) from None
        finally:
            new = [x for x in dict.fromkeys(sys.path) if x not in path]
            self._folders, self._added = self._folders + new, self._added + new
            sys.path[:] = path + new
            sys.modules.update(callers)

    def _imported_by_caller(self) -> list[str]:
        """Modules of the user's that are not this project's, but have names that it may import."""
        tops = {self.sources.module.partition(".")[0]}
        for file in self.sources.reachable():
            with suppress(SyntaxError, ValueError):
                tops |= {x.partition(".")[0] for _, x in self.sources.script(file).imports}
        return [
            name
            for name, module in list(sys.modules.items())
            if name.partition(".")[0] in tops
            and self._modules.get(name) is not module
            and self.sources.is_users(name, getattr(module, "__file__", None))
        ]

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name == self.sources.module:
            package: Any = [str(self.sources.file.parent)]
            is_package = self.sources.file.stem == "__init__"
            return spec_from_file_location(
                name,
                self.sources.file,
                loader=self,
                submodule_search_locations=package if is_package else None,
            )
        if not self._is_asking():
            return None
        finders = (x for x in sys.meta_path if x is not self and hasattr(x, "find_spec"))
        spec = next(filter(None, (x.find_spec(name, path, target) for x in finders)), None)
        if spec is not None and self.sources.is_users(name, spec.origin):
            spec.loader = self
        elif spec is not None and spec.origin is None and self._has_folder(spec):
            spec.loader = self  # a package without an `__init__.py`
        return spec

    def _is_asking(self) -> bool:
        """Whether its code is on the stack: what the caller imports later is not its own."""
        frame: Any = inspect.currentframe().f_back.f_back  # type: ignore[union-attr]
        while frame and frame.f_globals.get("__loader__") is not self:
            if frame.f_globals is globals():
                return True
            frame = frame.f_back
        return frame is not None

    def _has_folder(self, spec: ModuleSpec) -> bool:
        folders = spec.submodule_search_locations or ()
        return any(self.sources.is_users(spec.name, os.path.join(x, "_.py")) for x in folders)

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__
        self._modules[name] = module
        try:
            if file := getattr(module, "__file__", None):
                self._run_top_level(Path(file).resolve(), vars(module))
        except BaseException:
            self._modules.pop(name, None)
            raise

    def _run_top_level(self, file: Path, names: dict[str, Any]) -> None:
        if file not in self._code:
            self._code[file] = self._compiled(file)
        may_backtest = self._may_backtest
        for step, code in self._code[file]:
            self._may_backtest = step is not None and step.may_backtest
            try:
                exec(code, names)
            except _OwnBacktest:
                if step is None:
                    raise InputError(
                        f"{file.name} runs a backtest when imported. Put that under "
                        '`if __name__ == "__main__":`, or use btscore attach.'
                    ) from None
            except ImportError:
                if step is None or not step.is_spare_import:
                    raise
            finally:
                self._may_backtest = may_backtest
        if self._code[file][0][0] is not None:
            names.update(dict.fromkeys(self.sources.script(file).cerebros, _RunningCerebro()))

    def _compiled(self, file: Path) -> list[tuple[Step | None, CodeType]]:
        """A helper whole, unless it too is a script; a script by the statements that are needed."""
        linecache.checkcache(str(file))
        script, sources = self.sources.script(file), self.sources
        if file != sources.file and not script.backtests:
            return [(None, compile(script.tree, file, "exec", dont_inherit=True))]
        wanted = sources.names_taken(file) & script.names
        wanted |= self._wanted if file == sources.file else set()
        if file not in sources.reachable():  # imported by a computed name
            wanted |= script.possible_strategies
        flags = __future__.annotations.compiler_flag
        flags *= ("annotations", "__future__.annotations") in script.imports
        # A notebook's lines are not those of its file.
        label = f"<{file}>" if file.suffix == ".ipynb" else file
        return [
            (step, compile(ast.Module([step.statement], []), label, "exec", flags, True))
            for step in steps_for(script, wanted) or [Step(ast.parse("pass").body[0])]
        ]


class _OwnBacktest(BaseException):
    """Ends a top-level statement at the moment that it starts a backtest."""


class _RunningCerebro:
    """Stands for a script's global Cerebro, which to its strategy meant the one that runs it."""

    def __getattr__(self, name: str) -> Any:
        strategy = bt.metabase.findowner(None, bt.Strategy)
        if strategy is None:
            raise AttributeError(name)
        return getattr(strategy.env, name)


_arrived: dict[str, Project] = {}  # the last that was sent to this process, by its key


def _received(key: str, sources: Sources, wanted: set[str]) -> Project:
    if key not in _arrived:
        project = Project(sources, wanted)
        with redirect_stdout(io.StringIO()):
            project.load()
        _arrived.clear()
        _arrived[key], project._key = project, key
    return _arrived[key]
