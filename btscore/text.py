"""Keep users' text as text in a terminal, a file name or a spreadsheet."""

import re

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
