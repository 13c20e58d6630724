"""Keep users' text as text in a terminal, a file name or a spreadsheet."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import accumulate

# Control characters, and the marks that reverse the direction of writing.
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object) -> str:
    """`text` on one line, with control characters spelled out."""
    return _CONTROL.sub(lambda match: ascii(match.group())[1:-1], str(text))


def file_stem(name: str) -> str:
    """A file name, without extension, that stays inside its folder."""
    return re.sub(r"[^\w=.]+", "-", name)[:50].strip("-.=") or "report"


def spreadsheet_cell(text: str) -> str:
    """`text` with a leading quote if a spreadsheet would run it as a formula."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def counted(count: float, noun: str) -> str:
    return f"{int(count):,} {noun}{'s' * int(count != 1)}"


def listed(names: Iterable[str], room: int = 70) -> str:
    """`a, b and c`, or as many as fit in about `room` characters and a count of the others."""
    names = list(names)
    fitting = max(sum(length <= room for length in accumulate(map(len, names))), 1)
    if fitting < len(names) - 1:
        return f"{', '.join(names[:fitting])} and {len(names) - fitting:,} others"
    return " and ".join([", ".join(names[:-1]), names[-1]] if len(names) > 1 else names)


def numbered(names: Iterable[str]) -> list[str]:
    """`names` made distinct: a repeat of `a` becomes `a (2)`, or the next number that is free."""
    names = list(names)
    taken, counts = set(names), Counter[str]()
    for at, name in enumerate(names):
        counts[name] += 1
        if counts[name] > 1:
            while f"{name} ({counts[name]})" in taken:
                counts[name] += 1
            names[at] = f"{name} ({counts[name]})"
    return names
