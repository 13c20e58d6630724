"""A Jupyter notebook's code as plain Python, with its magics and shell lines translated."""

import ast
import builtins
import json
import linecache
import re
import shlex
import sys
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from btscore.errors import InputError
from btscore.loading.patches import Nothing, patched

_MAGIC = re.compile(r"(\s*)([\w, .]+=\s*)?(%\w+|!)\s*(.*)")
_HELP = re.compile(r"(\s*)(\?+[\w.*]+|[\w.*]+\?+)\s*")
_BARE_MAGIC = re.compile(r"(\s*)(pip|conda|cd|ls|pwd) +(.*)")  # IPython lets these omit the %
_WRAPPERS = ("time", "timeit", "prun", "capture")  # magics that run Python code
_DISPLAY_ONLY = ("matplotlib", "config", "load_ext", "reload_ext", "autoreload", "html", "markdown")
_SETS_VARIABLES = ("run", "store", "reset", "reset_selective", "xdel")


class NotebookError(InputError):
    """A line whose effect on the notebook's variables cannot be had outside Jupyter."""


@dataclass(frozen=True)
class Notebook:
    cells: dict[int, str]  # Python, by the cell's place among all cells, from 1
    skipped: list[str]  # lines that were not translated, and might have mattered


def read_notebook(path: Path, content: bytes) -> Notebook:
    try:
        document = json.loads(content)
        sources = {
            number: "".join(cell["source"])
            for number, cell in enumerate(document["cells"], 1)
            if cell["cell_type"] == "code"
        }
        language = document.get("metadata", {}).get("kernelspec", {}).get("language", "python")
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError(f"{path.name} is no notebook. Save it again from Jupyter.") from None
    if not str(language).lower().startswith("python"):
        raise InputError(f"{path.name} is a notebook in {language}, not Python.")
    skipped: list[str] = []
    cells = {number: _cell(text, skipped) for number, text in sources.items()}
    for number, text in cells.items():  # for tracebacks
        label = _label(path, number)
        linecache.cache[label] = (len(text), None, text.splitlines(keepends=True), label)
    return Notebook(cells, skipped)


def compile_cell(source: str | ast.Module, path: Path, number: int) -> CodeType:
    flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    return compile(source, _label(path, number), "exec", flags, dont_inherit=True)


def execute(code: CodeType, names: dict[str, Any]) -> None:
    """As `exec`, but a cell may use `await`."""
    if (awaitable := eval(code, names)) is not None:
        import asyncio  # slow to import, and every run loads this module

        asyncio.run(awaitable)


def prepare_namespace(
    names: dict[str, Any], run_file: Callable[[Path, dict[str, Any]], None]
) -> None:
    """Add what IPython offers without an import. `run_file` runs a file's code in a namespace."""

    class Shell(Nothing):
        def run_line_magic(self, name: str, line: str) -> None:
            words = shlex.split(line.replace("\\", "/"))
            if name == "run":
                _follow_run(words, names, run_file)
            elif name in _SETS_VARIABLES and (name != "store" or "-r" in words):
                raise NotebookError(f"%{name} {line} works only in Jupyter. Write it as Python.")

    names["__builtins__"] = vars(builtins) | {"display": print, "get_ipython": Shell}


def _follow_run(
    words: list[str], names: dict[str, Any], run_file: Callable[[Path, dict[str, Any]], None]
) -> None:
    """A notebook, or a script after -i, shares the variables. Another script only hands its on."""
    is_shared = words[:1] == ["-i"]
    given, *arguments = (words[1:] if is_shared else words) or [""]
    files = [x for x in map(Path, (given, f"{given}.py")) if x.is_file()]
    if not files or any(sign in word for word in words for sign in "${"):
        raise NotebookError(
            f"Cannot follow %run {' '.join(words)}. Name a script or a notebook that exists, "
            "with no option but -i and no variable."
        )
    with patched(sys, argv=[given, *arguments]):
        if is_shared or files[0].suffix == ".ipynb":
            return run_file(files[0], names)
        module = ModuleType(names["__name__"])
        module.__file__ = str(files[0].resolve())
        run_file(files[0], vars(module))
    names.update({name: x for name, x in vars(module).items() if not name.startswith("__")})
    names[f"%run {given}"] = module  # where a snapshot will find it
    return None


def _label(path: Path, number: int) -> str:
    return f"{path.name}, cell {number}"


def _cell(text: str, skipped: list[str]) -> str:
    if text.lstrip().startswith("%%"):
        first, _, body = text.lstrip().partition("\n")
        name, *words = first[2:].split() or [""]
        if name in _WRAPPERS:
            return "\n" + _cell(body, skipped)
        if name in ("writefile", "file") and words:
            mode, file = "a" if {"-a", "--append"} & {*words} else "w", words[-1].strip("'\"")
            return f"with open({file!r}, {mode!r}, encoding='utf-8') as _: _.write({body!r})"
        if name not in _DISPLAY_ONLY:
            skipped.append(first)
        return ""
    lines = textwrap.dedent(text).split("\n")
    # Only a line that Python rejects is a magic: one in a string or in brackets may look like it.
    while (row := _rejected_row(lines)) is not None:
        while lines[row].endswith("\\") and _MAGIC.match(lines[row]) and row + 1 < len(lines):
            lines[row : row + 2] = [lines[row][:-1] + lines[row + 1]]
        if (python := _line(lines[row], skipped)) is None:
            break  # a real syntax error, raised when the cell is reached
        lines[row] = python
    return "\n".join(lines)


def _rejected_row(lines: list[str]) -> int | None:
    try:
        ast.parse("\n".join(lines))
    except SyntaxError as error:
        row = min(error.lineno or 1, len(lines)) - 1
        while row and lines[row - 1].endswith("\\"):
            row -= 1
        return row
    return None


def _line(line: str, skipped: list[str]) -> str | None:
    if match := _HELP.fullmatch(line):
        return f"{match[1]}pass"
    if match := _BARE_MAGIC.fullmatch(line):
        line = f"{match[1]}%{match[2]} {match[3]}"
    if not (match := _MAGIC.fullmatch(line)):
        return None
    indent, target, name, rest = match[1], match[2] or "", match[3].lstrip("%"), match[4].strip()
    if name in _WRAPPERS:
        return indent + target + (re.sub(r"^(-[nr] ?\d+\s+|-[oq]\s+)*", "", rest) or "pass")
    if name == "cd":
        folder = rest.strip("'\"")
        return f"{indent}import os; os.chdir(os.path.expanduser({folder!r}))"
    if name == "env" and (setting := re.fullmatch(r"(\w+)[= ]\s*(.*)", rest)):
        return f"{indent}import os; os.environ[{setting[1]!r}] = {setting[2]!r}"
    if name in _SETS_VARIABLES:
        return f"{indent}get_ipython().run_line_magic({name!r}, {rest!r})"
    if name not in _DISPLAY_ONLY:
        skipped.append(line.strip())
    return f"{indent}pass"
