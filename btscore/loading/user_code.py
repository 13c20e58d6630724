"""Find a user's code without running it: where its imports start from, and what they reach."""

import ast
import os
import re
import sys
import sysconfig
from collections.abc import Iterable, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from types import CodeType

from btscore.errors import InputError
from btscore.loading.notebooks import compile_cell, read_notebook

_MARKS_OF_A_PROJECT = (".git", "pyproject.toml", "setup.py", "requirements.txt")
_NEVER_THE_USERS = {"btscore", "backtrader", "__main__", "__mp_main__"}
_STANDARD = tuple(sysconfig.get_path(name) + os.sep for name in ("stdlib", "platstdlib"))


@dataclass(frozen=True, eq=False)
class Statement:
    """One at the top level of a file, or of a notebook's cell."""

    node: ast.stmt
    file: Path
    cell: int  # 0 outside a notebook
    futures: list[ast.stmt]  # the file's `from __future__` imports

    @property
    def place(self) -> str:
        line = f"line {self.node.lineno} of "
        return f"{line}cell {self.cell} of {self.file.name}" if self.cell else line + self.file.name

    @property
    def is_main_block(self) -> bool:
        guards = ("__name__ == '__main__'", "'__main__' == __name__")
        return isinstance(self.node, ast.If) and ast.unparse(self.node.test) in guards

    @cached_property
    def asks_if_main(self) -> bool:
        """In any way, such as `PERIOD = 30 if __name__ == "__main__" else 10`."""
        return bool(_tests_of_main(self.node))

    def comes_after(self, other: "Statement") -> bool:
        position, others = ((x.cell, x.node.lineno) for x in (self, other))
        return self.file == other.file and position > others

    def as_main(self) -> list["Statement"]:
        """What it amounts to under `python FILE`, where `__name__` is "__main__"."""
        if self.is_main_block:
            body = self.node.body  # type: ignore[attr-defined]
            return [inner for node in body for inner in replace(self, node=node).as_main()]
        node = deepcopy(self.node) if self.asks_if_main else self.node
        for test in _tests_of_main(node):
            test.left, *test.comparators = (
                ast.copy_location(ast.Constant("__main__"), side)
                if getattr(side, "id", "") == "__name__"
                else side
                for side in (test.left, *test.comparators)
            )
        return [replace(self, node=node)]

    def else_branch(self) -> list["Statement"]:
        return [replace(self, node=node) for node in getattr(self.node, "orelse", ())]

    def compiled(self) -> CodeType:
        module = ast.Module([*self.futures, self.node], [])
        if self.cell:
            return compile_cell(module, self.file, self.cell)
        return compile(module, self.file, "exec", dont_inherit=True)


@dataclass
class Sources:
    """A strategy's file and its helpers. Each is read once, so an edit cannot split a sweep."""

    file: Path
    module: str = ""  # the dotted name under which to import the file
    folders: list[Path] = field(default_factory=list)  # to import from, the first before libraries
    contents: dict[Path, bytes] = field(default_factory=dict)
    _may_be_added: list[Path] = field(default_factory=list)  # to `sys.path`, by the code itself
    _statements: dict[Path, list[Statement]] = field(default_factory=dict)
    _imports: dict[Path, list[str]] = field(default_factory=dict)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Sources, (self.file, self.module, self.folders, self.contents)

    @classmethod
    def of_file(cls, file: Path, root: Path | None = None) -> "Sources":
        """The file is part of a package if it imports as one, and otherwise a loose module."""
        sources = cls(file)
        root = root or _package_root(file, sources.imports(file))
        parts = file.with_suffix("").relative_to(root or file.parent).parts
        sources.module = ".".join(x.replace(".", "_") for x in parts).removesuffix(".__init__")
        sources.folders = list(dict.fromkeys([root or file.parent, *_folders_above(file)]))
        while root is None and sources._is_library(sources.module):
            sources.module += "_"
        return sources

    @classmethod
    def of_module(cls, name: str) -> "Sources | None":
        """Looks in the working folder, in its `src`, and then where Python would."""
        for folder in (Path.cwd(), Path.cwd() / "src", *map(Path, sys.path)):
            if file := _file_of(name, [folder.resolve()]):
                return cls.of_file(file, folder.resolve())
        return None

    def content(self, file: Path) -> bytes:
        if file not in self.contents:
            self.contents[file] = file.read_bytes()
        return self.contents[file]

    def statements(self, file: Path) -> list[Statement]:
        if file not in self._statements:
            cells = self._parsed_cells(file)
            nodes = [(number, node) for number, tree in cells.items() for node in tree.body]
            futures = [x for _, x in nodes if getattr(x, "module", "") == "__future__"]
            self._statements[file] = [Statement(x, file, cell, futures) for cell, x in nodes]
            if b"sys.path" in self.content(file):
                self._may_be_added += _folders_named(file, self.tree(file))
        return self._statements[file]

    def tree(self, file: Path) -> ast.Module:
        """Empty for a file that is not Python: its import will say so, if there is one."""
        try:
            return ast.Module([statement.node for statement in self.statements(file)], [])
        except (SyntaxError, ValueError):
            return ast.Module([], [])

    def imports(self, file: Path) -> list[str]:
        """The dotted origin of each name that it imports anywhere. It may begin with dots."""
        if file not in self._imports:
            self._imports[file] = [x for node in ast.walk(self.tree(file)) for x in _origins(node)]
        return self._imports[file]

    def reachable(self) -> list[Path]:
        """The user's files that the strategy may import, also within a function."""
        found, waiting = {self.file}, [self.file]
        while waiting:
            file = waiting.pop()
            new = {folder / "__init__.py" for folder in _packages_above(file)}
            for origin in self.imports(file):
                steps = [origin[: x.end()] for x in re.finditer(r"\w+", origin)]
                new |= {path for name in steps if (path := self._resolved(file, name))}
            waiting += new - found
            found |= new
        return sorted(found)

    def is_users(self, name: str, file: object) -> bool:
        """Whether a module is the user's own code, and not an installed library."""
        top = name.partition(".")[0]
        if not isinstance(file, str) or not file.endswith((".py", ".ipynb")):
            return False
        if top in _NEVER_THE_USERS:
            return False
        is_installed = "-packages" + os.sep in file or file.startswith(_STANDARD)
        home = self.folders[0] / self.module.partition(".")[0]
        return not is_installed or file == str(self.file) or file.startswith(f"{home}{os.sep}")

    def _is_library(self, name: str) -> bool:
        if name in sys.stdlib_module_names or name in _NEVER_THE_USERS:
            return True
        if name in sys.modules:
            return not self.is_users(name, getattr(sys.modules[name], "__file__", None))
        file = _file_of(name, map(Path, sys.path))
        return file is not None and not self.is_users(name, str(file))

    def _parsed_cells(self, file: Path) -> dict[int, ast.Module]:
        if file.suffix != ".ipynb":
            return {0: ast.parse(self.content(file), str(file))}
        trees = {}
        for number, cell in read_notebook(file, self.content(file)).cells.items():
            try:
                trees[number] = ast.parse(cell)
            except SyntaxError as error:
                raise InputError(f"Cell {number} of {file.name} is not Python: {error}.") from None
        return trees

    def _resolved(self, importer: Path, name: str) -> Path | None:
        if level := len(name) - len(name.lstrip(".")):
            return _file_of(name[level:], importer.parents[level - 1 : level])
        top = name.partition(".")[0]
        if top in sys.stdlib_module_names and top in sys.modules:
            return None
        folders = [self.folders[0], *map(Path, sys.path), *self.folders[1:], *self._may_be_added]
        file = _file_of(name, folders)
        return file.resolve() if file and self.is_users(name, str(file)) else None


def _origins(node: ast.AST) -> list[str]:
    if isinstance(node, ast.ImportFrom):
        module = "." * node.level + (f"{node.module}." if node.module else "")
        return [module + alias.name for alias in node.names]
    return [alias.name for alias in node.names] if isinstance(node, ast.Import) else []


def _tests_of_main(node: ast.AST) -> list[ast.Compare]:
    return [
        test
        for test in ast.walk(node)
        if isinstance(test, ast.Compare)
        and any(getattr(side, "id", "") == "__name__" for side in (test.left, *test.comparators))
        and "__main__" in ast.unparse(test)
    ]


def _file_of(name: str, folders: Iterable[Path]) -> Path | None:
    for folder in folders:
        stem = os.path.join(folder, *filter(None, name.split(".")))
        for path in (os.path.join(stem, "__init__.py"), f"{stem}.py"):
            if os.path.isfile(path):
                return Path(path)
    return None


def _folders_named(file: Path, tree: ast.Module) -> list[Path]:
    """The folders just above a file, and those that a string in it names from there."""
    texts = {x.value for x in ast.walk(tree) if isinstance(x, ast.Constant)}
    names = sorted(x for x in texts if isinstance(x, str) and len(x) < 200)
    paths = (base / name for base in (*file.parents[:3], Path.cwd()) for name in ("", *names))
    return list(dict.fromkeys(filter(os.path.isdir, paths)))


def _packages_above(file: Path) -> list[Path]:
    folders = []
    for folder in file.parents:
        if not (folder / "__init__.py").is_file() or folder.name in _NEVER_THE_USERS:
            break
        folders.append(folder)
    return folders


def _package_root(file: Path, imports: Sequence[str]) -> Path | None:
    """The folder above the outermost package that the file's imports speak of, if they do."""
    depth = max((len(name) - len(name.lstrip(".")) for name in imports), default=0)
    depth = max(depth, file.stem == "__init__")
    for level, folder in enumerate(file.parents, 1):
        for top, _, rest in (name.partition(".") for name in imports):
            if top and top == folder.name and top not in _NEVER_THE_USERS:
                part = rest.partition(".")[0]
                has_part = part and ((folder / part).is_dir() or _file_of(part, [folder]))
                is_package = (folder / "__init__.py").is_file() and not _file_of(top, [file.parent])
                depth = max(depth, level) if has_part or is_package else depth
    if not depth:
        return None
    # A checkout may have an `__init__.py` of its own, under a name that no import could spell.
    packages = [x for x in _packages_above(file) if x.name.isidentifier()]
    return file.parents[min(max(depth, len(packages)), len(file.parents) - 1)]


def _folders_above(file: Path) -> list[Path]:
    """From the file's folder up to its project's, or to the working folder if that is higher."""
    above = list(file.parents)[:-1] or [file.parent]
    marked = (x for x in above if any((x / mark).exists() for mark in _MARKS_OF_A_PROJECT))
    tops = [next(marked, above[0]), Path.cwd(), *(x.parent for x in _packages_above(file))]
    return above[: 1 + max(above.index(top) for top in tops if top in above)]
