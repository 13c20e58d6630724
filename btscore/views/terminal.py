"""Text and tables for a terminal. Nothing that is printed is read as markup."""

from rich import box
from rich.console import Console
from rich.table import Table as Grid
from rich.text import Text

from btscore.reports.comparison import Comparison
from btscore.text import printable
from btscore.views import tables
from btscore.views.notes import assumptions, drivers_sentence, forecast_sentence
from btscore.views.verdicts import Verdict, verdicts

WIDTH = 80
_NARROWEST, _WIDEST = 30, 100
_RULE_UNDER_HEAD = box.Box("    \n    \n -- \n" + "    \n" * 5, ascii=True)


class Screen:
    """Collects lines, then prints them or gives them as plain text."""

    def __init__(self, width: int | None = WIDTH) -> None:
        """With a `width` of None it fits the terminal, if there is one."""
        self._console = console = Console()
        fitted = min(console.width, _WIDEST) if console.is_terminal else WIDTH
        self._width = max(width or fitted, _NARROWEST)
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

    def verdicts(self, answers: list[Verdict]) -> None:
        self.gap()
        for verdict in answers:
            self.say(verdict.answer, bold=verdict.question)
            for detail in verdict.details:
                self.say(detail, indent=2)

    def paragraphs(self, sentences: list[str]) -> None:
        self.gap()
        for sentence in sentences:
            self.say(sentence)

    def table(self, table: tables.Table) -> None:
        """Names fold to make room. Figures are never cut, so a narrow terminal is overrun."""
        grid = Grid(box=_RULE_UNDER_HEAD, show_edge=False, padding=0)
        for number, header in enumerate(table.headers):
            title = Text("\n".join(map(printable, header.split("\n"))))
            side = "right" if number else "left"
            grid.add_column(title, justify=side, overflow="fold", no_wrap=number > 0)  # type: ignore[arg-type]
        for row in table.rows:
            grid.add_row(*(Text(printable(cell)) for cell in row))
        columns = list(zip(table.headers, *table.rows, strict=True))[1:]
        figures = sum(1 + max(map(len, "\n".join(cells).splitlines())) for cells in columns)
        self.gap()
        if table.title:
            self.say("", bold=table.title)
        options = self._console.options.update_width(max(self._width, figures + 8))
        for segments in self._console.render_lines(grid, options, pad=False):
            self._lines.append(Text("".join(segment.text for segment in segments).rstrip()))
        for note in table.notes:
            self.say(note, hang=0)

    def text(self) -> str:
        return "\n".join(line.plain for line in self._lines)

    def print(self) -> None:
        self._console.print(Text("\n").join(self._lines), soft_wrap=True)


def comparison_screen(comparison: Comparison, width: int | None = WIDTH) -> Screen:
    """The verdicts, one table, and what they rest on."""
    screen = Screen(width)
    screen.verdicts(verdicts(comparison))
    screen.table(tables.summary_table(comparison))
    screen.paragraphs(assumptions(comparison))
    return screen


def print_run(comparison: Comparison) -> None:
    """What was run, its forecasts and trades, the verdicts, and each model's latest forecast."""
    screen, shown = Screen(None), comparison.shown
    screen.paragraphs(assumptions(comparison))
    for table in (tables.forecast_table(shown), tables.trade_table(shown)):
        if table.rows:
            screen.table(table)
    screen.verdicts(verdicts(comparison))
    screen.table(tables.summary_table(comparison))
    calls = [
        f"{item.name}: {call} {drivers_sentence(item.report) or ''}"
        for item in shown
        if (call := forecast_sentence(item.report))
    ]
    screen.verdicts([Verdict("The call for the next bar", "", calls)] * bool(calls))
    screen.print()
