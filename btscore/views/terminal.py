"""Text and tables for a terminal. Nothing that is printed is read as markup."""

import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from btscore.text import printable
from btscore.views import tables
from btscore.views.notes import assumptions, call_sentence, drivers_sentence
from btscore.views.tables import Table

WIDTH = 80
_WIDEST = 100


class Screen:
    """Collects lines, then prints them or gives them as plain text."""

    def __init__(self, width: int | None = None) -> None:
        self._console = Console()
        fitted = min(self._console.width, _WIDEST) if self._console.is_terminal else WIDTH
        self._width = max(width or fitted, 30)
        self._lines: list[Text] = []

    def gap(self) -> None:
        if self._lines and self._lines[-1].plain:
            self._lines.append(Text())

    def say(self, text: str, *, bold: str = "", indent: int = 0, hang: int = 2) -> None:
        """A wrapped paragraph that starts with `bold`. Later lines are indented by `hang` more."""
        whole = Text.assemble((printable(bold), "bold"), " " * bool(bold and text), printable(text))
        for number, line in enumerate(whole.wrap(self._console, self._width - indent - hang)):
            line.rstrip()
            self._lines.append(Text(" " * (indent + hang * (number > 0))) + line)

    def table(self, table: Table) -> None:
        """A name too long for its column gets a line of its own. Figures are never cut."""
        headers = [list(map(printable, header.split("\n"))) for header in table.headers]
        rows = [[(printable(text), a, n) for text, a, n in row] for row in table.spans()]
        widths = [max(map(cell_len, header)) for header in headers]
        for text, first, count in sorted((c for row in rows for c in row), key=lambda c: c[2]):
            room = sum(widths[first : first + count]) + count - 1
            widths[first + count - 1] += max(cell_len(text) - room, 0)
        gap = 2 if sum(widths) + 2 * (len(widths) - 1) <= self._width else 1
        spare = self._width - sum(widths[1:]) - gap * (len(widths) - 1)
        if widths[0] > spare:
            widths[0] = max(spare, *map(cell_len, headers[0]))

        def line(cells: Iterable[tuple[str, int, int]]) -> str:
            parts = []
            for text, first, count in cells:
                pad = sum(widths[first : first + count]) + gap * (count - 1) - cell_len(text)
                left = 0 if first == 0 else pad if count == 1 else pad // 2
                parts.append(" " * left + text + " " * (pad - left))
            return (" " * gap).join(parts).rstrip()

        self.gap()
        if table.title:
            self.say("", bold=table.title)
        for level in range(-max(map(len, headers)), 0):
            texts = [header[level] if len(header) >= -level else "" for header in headers]
            self._lines.append(Text(line((text, a, 1) for a, text in enumerate(texts))))
        self._lines.append(Text("-" * (sum(widths) + gap * (len(widths) - 1)), "dim"))
        for (name, first, count), *cells in rows:
            if count == 1 and cell_len(name) > widths[0]:
                self.say(name)
                name = ""
            self._lines.append(Text(line([(name, first, count), *cells])))
        for note in table.notes:
            self.say(note, hang=0)

    def text(self) -> str:
        return "\n".join(line.plain for line in self._lines)

    def print(self) -> None:
        encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
        for line in self._lines:
            line.plain = line.plain.encode(encoding, "backslashreplace").decode(encoding)
        self._console.print(Text("\n").join(self._lines), soft_wrap=True)


if TYPE_CHECKING:
    from btscore.reports.comparison import Comparison


def comparison_text(comparison: "Comparison") -> str:
    return _comparison_screen(comparison, Screen(WIDTH)).text()


def print_comparison(comparison: "Comparison") -> None:
    """The verdicts, one table, and what they rest on."""
    _comparison_screen(comparison, Screen()).print()


def print_run(comparison: "Comparison") -> None:
    """What was run, its forecasts and trades, the verdicts, and each model's next call."""
    screen = Screen()
    _add_assumptions(screen, comparison)
    for table in (tables.forecast_table(comparison.shown), tables.trade_table(comparison.shown)):
        if table.rows:
            screen.table(table)
    _add_verdicts(screen, comparison)
    calls = [(item, call) for item in comparison.shown if (call := call_sentence(item.report))]
    if calls:
        screen.gap()
        screen.say("", bold="The call for the next bar")
    for evaluation, call in calls:
        screen.say(
            f"{evaluation.name}: {call} {drivers_sentence(evaluation.report) or ''}", indent=2
        )
    screen.print()


def _comparison_screen(comparison: "Comparison", screen: Screen) -> Screen:
    _add_verdicts(screen, comparison)
    _add_assumptions(screen, comparison)
    return screen


def _add_assumptions(screen: Screen, comparison: "Comparison") -> None:
    screen.gap()
    for sentence in assumptions(comparison):
        screen.say(sentence)


def _add_verdicts(screen: Screen, comparison: "Comparison") -> None:
    screen.gap()
    for verdict in comparison.verdicts:
        screen.say(verdict.answer, bold=verdict.question)
        for detail in verdict.details:
            screen.say(detail, indent=2)
    screen.table(tables.summary_table(comparison))
