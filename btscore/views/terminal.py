"""Text and tables for a terminal. Nothing that is printed is read as markup."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table as Grid
from rich.text import Text

from btscore.reports.comparison import Comparison
from btscore.reports.report import Report
from btscore.reports.stress import Stress
from btscore.text import NoteKind, counted, listed, printable
from btscore.views import tables
from btscore.views.answers import Verdict
from btscore.views.bottom_line import bottom_line
from btscore.views.importance import importance_sentence
from btscore.views.money import statistics_table, worst_and_best
from btscore.views.next_call import call_sentence
from btscore.views.notes import assumptions, basis, bets_apart, doubt_sentences, notes_of
from btscore.views.stress import scenario_table, stress_sentences, stress_table

WIDTH = 80
_NARROWEST, _WIDEST = 30, 100
_MOST_LINES = 37  # of the default view, so that it fits 40 with the names of the saved files
_RULE_UNDER_HEAD = box.Box("    \n    \n -- \n" + "    \n" * 5, ascii=True)


class Screen:
    """Collects lines, then prints them or gives them as plain text."""

    def __init__(self, width: int | None = WIDTH) -> None:
        """With a `width` of None it fits the terminal, if there is one."""
        self._console = console = Console()
        fitted = min(console.width, _WIDEST) if console.is_terminal else WIDTH
        self.width = max(width or fitted, _NARROWEST)
        self._lines: list[Text] = []

    def __len__(self) -> int:
        return len(self._lines)

    def gap(self) -> None:
        if self._lines and self._lines[-1].plain:
            self._lines.append(Text())

    def say(self, text: str, *, bold: str = "", indent: int = 0, hang: int = 2) -> None:
        """A wrapped paragraph that starts with `bold`. Later lines are indented by `hang` more."""
        whole = Text.assemble((printable(bold), "bold"), " " * bool(bold and text), printable(text))
        for number, line in enumerate(whole.wrap(self._console, self.width - indent - hang)):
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
            grid.add_row(*(Text("\n".join(map(printable, cell.split("\n")))) for cell in row))
        columns = list(zip(table.headers, *table.rows, strict=True))[1:]
        figures = sum(1 + max(map(len, "\n".join(cells).splitlines())) for cells in columns)
        self.gap()
        if table.title:
            self.say("", bold=table.title)
        options = self._console.options.update_width(max(self.width, figures + 8))
        for segments in self._console.render_lines(grid, options, pad=False):
            self._lines.append(Text("".join(segment.text for segment in segments).rstrip()))
        for note in table.notes:
            self.say(note, hang=0)

    def table_in_parts(self, table: tables.Table) -> None:
        """A wide table as two, each with the names."""
        half = (len(table.headers) + 1) // 2
        for first, stop in ((1, half), (half, len(table.headers))):
            headers, *rows = ([row[0], *row[first:stop]] for row in (table.headers, *table.rows))
            title, notes = (table.title, []) if first == 1 else ("", table.notes)
            self.table(tables.Table(title, headers, rows, notes))

    def text(self) -> str:
        return "\n".join(line.plain for line in self._lines)

    def print(self) -> None:
        self._console.print(Text("\n").join(self._lines), soft_wrap=True)


def comparison_screen(
    comparison: Comparison, width: int | None = WIDTH, *, details: bool = False
) -> Screen:
    """The bottom line, one table and a sentence for each verdict, or with `details` everything."""
    if details:
        return _in_full(comparison, width)
    shown = comparison._shown
    calls = [f"Next call of {x.name}: {call}" for x in shown if (call := call_sentence(x.report))]
    data_notes, run_notes = notes_of(comparison, NoteKind.DATA), notes_of(comparison, NoteKind.RUN)
    rows = sorted(shown, key=lambda x: (not x.praised, x.withheld, -(x.sharpe.value or 0)))
    routine = notes_of(comparison, NoteKind.ROUTINE)
    counts = len(routine) + len(data_notes) + len(run_notes), len(calls), len(rows)
    # What gives way, until all fits: the least that may be left of each, in this order.
    floors: list[tuple[list[Any], int]] = [(data_notes, 0), (calls, 2), (rows, 5), (run_notes, 2)]
    floors += [(calls, 1), (rows, 3), (calls, 0), (run_notes, 0), (rows, 1)]
    lead, doubts = bottom_line(comparison), doubt_sentences(comparison)
    answers, grounds = comparison._verdicts, basis(comparison)
    if len({str((x.report.costs, x.report.data["instruments"])) for x in shown}) > 1:
        # Saying how unlike reports differ takes many lines, which must not crowd them out.
        floors = [(data_notes, 0), (calls, 1), (run_notes, 2), (rows, 10)]
    while True:
        screen = Screen(width)
        screen.say("", bold=lead, hang=0)
        for doubt in doubts:
            screen.say(doubt)
        screen.table(with_key(tables.summary_table([x for x in shown if x in rows], screen.width)))
        screen.gap()
        for verdict in answers:
            gist = " ".join(verdict.details) if verdict.gist is None else verdict.gist
            screen.say(f"{verdict.answer} {gist}", bold=verdict.question)
        screen.paragraphs(calls)
        screen.paragraphs([*grounds, *run_notes, *data_notes])
        kept = len(data_notes) + len(run_notes), len(calls), len(rows)
        cut = zip(counts, kept, ("note", "call", "row"), strict=True)
        if more := [
            counted(whole - part, f"more {noun}") for whole, part, noun in cut if whole > part
        ]:
            screen.say(f"--details has {listed(more)}.")
        spare = next((items for items, floor in floors if len(items) > floor), None)
        if len(screen) <= _MOST_LINES or spare is None:
            return screen
        del spare[min(len(spare) - 1, _MOST_LINES) :]


def with_key(table: tables.Table) -> tables.Table:
    """A terminal has no terms to click on."""
    key = "Return-weighted: the win rate, with trades weighted by what they won or lost."
    if any("PWA" in header for header in table.headers):
        key += " PWA: the share right, weighted by stated confidence."
    return replace(table, notes=[" ".join([key, *table.notes])])


def _in_full(comparison: Comparison, width: int | None) -> Screen:
    screen, shown = Screen(width), comparison._shown
    screen.say("", bold=bottom_line(comparison), hang=0)
    for doubt in doubt_sentences(comparison):
        screen.say(doubt)
    screen.table(with_key(tables.summary_table(shown, screen.width)))
    screen.verdicts(comparison._verdicts)
    for table in (tables.forecast_table(shown), tables.trade_table(shown)):
        if table.rows:
            screen.table(table)
    for table in (
        statistics_table(shown),
        stress_table({x.name: x.report.stress() for x in shown}),
    ):
        screen.table_in_parts(table)
    sentences: dict[str, Callable[[Report], str | None]] = {
        "The worst and the best trade": lambda x: " ".join(worst_and_best(x)),
        "The next call": call_sentence,
        "Which features predict?": lambda x: importance_sentence(x, comparison.tries),
    }
    for title, sentence in sentences.items():
        if lines := [f"{x.name}: {text}" for x in shown if (text := sentence(x.report))]:
            screen.verdicts([Verdict(title, "", lines)])
    screen.paragraphs([*assumptions(comparison, doubts=False), *bets_apart(comparison)])
    return screen


def stress_screen(stress: Stress) -> Screen:
    screen = Screen()
    screen.paragraphs(stress_sentences(stress))
    screen.table(scenario_table(stress))
    return screen


def print_run(comparison: Comparison, *, details: bool = False) -> None:
    comparison_screen(comparison, None, details=details).print()
