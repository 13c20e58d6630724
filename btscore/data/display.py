"""A summary of data, for the terminal."""

from typing import Any

from rich.console import Console
from rich.table import Table

from btscore.text import counted, printable

_HEADINGS = {"first": "from", "last": "to", "first_value": "first", "last_value": "last"}


def show(summary: dict[str, Any]) -> None:
    console = Console(markup=False, emoji=False, highlight=False)
    with console.capture() as captured:
        _print(summary, console)
    # Redirected output on Windows has a narrow encoding.
    console.file.write(captured.get().encode(console.encoding, "replace").decode(console.encoding))


def _print(summary: dict[str, Any], console: Console) -> None:
    def say(line: str) -> None:
        console.print(printable(line), soft_wrap=True)

    say(
        f"{summary['name']}: {counted(summary['rows'], 'row')} from {summary['first']} to "
        f"{summary['last']}, {summary['frequency']} apart"
    )
    longest = [f"{gap['days']} days after {gap['after']}" for gap in summary["longest_gaps"]]
    say(f"Gaps: {summary['gaps']:,}; longest {', '.join(longest)}" if longest else "Gaps: none")
    if summary["kind"] == "prices":
        keys = ["read_from", "first_value", "last_value"]
    else:
        keys = ["transform", "lag", "missing", "first", "last", "last_value"]
    console.print("", _table("column", summary["columns"], keys))
    if summary["features"]:
        keys = ["lag", "missing", "first", "last"]
        console.print("", _table("feature", summary["features"], keys))
    if summary["notes"]:
        console.print()
    for note in summary["notes"]:
        say(note)


def _table(title: str, entries: list[dict[str, Any]], keys: list[str]) -> Table:
    table = Table(box=None, pad_edge=False)
    for key in (title, *keys):
        justify: Any = "right" if key.endswith(("value", "missing")) else "left"
        table.add_column(
            _HEADINGS.get(key, key.replace("_", " ")), justify=justify, overflow="fold"
        )
    for entry in entries:
        table.add_row(*(_cell(entry[key]) for key in ("name", *keys)))
    return table


def _cell(value: object) -> str:
    if isinstance(value, int | float):
        return f"{value:,.0f}" if abs(value) >= 1e7 else f"{value:,.7g}"
    return "-" if value is None else printable(value)
