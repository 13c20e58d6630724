"""A Jupyter notebook's code as plain Python, with its magics and shell lines translated."""

import ast
import json
import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

from btscore.errors import InputError

_MAGIC = re.compile(r"(\s*)([\w, .]+=\s*)?(%\w+|!)\s*(.*)")
_HELP = re.compile(r"(\s*)(\?+[\w.*]+|[\w.*]+\?+)\s*")
_BARE_MAGIC = re.compile(r"(\s*)(pip|conda|cd|ls|pwd) +(.*)")  # IPython lets these omit the %
_WRAPPERS = ("time", "timeit", "prun", "capture")  # magics that run Python code
_FOR_THE_EYE = ("matplotlib", "config", "load_ext", "reload_ext", "autoreload", "html", "markdown")
# What IPython offers without an import. Exported magics call `get_ipython()`.
PRELUDE = "display = print\ndef get_ipython(): return __import__('unittest.mock').mock.Mock()\n"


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
    return Notebook({number: _cell(text, skipped) for number, text in sources.items()}, skipped)


def _cell(text: str, skipped: list[str]) -> str:
    if text.lstrip().startswith("%%"):
        first, _, body = text.lstrip().partition("\n")
        name, *words = first[2:].split() or [""]
        if name in _WRAPPERS:
            return "\n" + _cell(body, skipped)
        if name in ("writefile", "file") and words:
            mode, file = "a" if {"-a", "--append"} & {*words} else "w", words[-1].strip("'\"")
            return f"with open({file!r}, {mode!r}, encoding='utf-8') as _: _.write({body!r})"
        skipped += [first] * (name not in _FOR_THE_EYE)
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
    if name == "run" and (file := re.fullmatch(r"(?:-i +)?['\"]?([^'\"]+\.py)['\"]?", rest)):
        run = f"runpy.run_path({file[1]!r}, globals(), __name__)"
        return f"{indent}import runpy; globals().update({run})"
    skipped += [line.strip()] * (name not in _FOR_THE_EYE)
    return f"{indent}pass"
