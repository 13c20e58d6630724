"""What a result shows, as a tree of sections. `terminal` and `html` each render that tree."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import Any

from btscore.stats.timing import FEW_BETS, TOO_FEW

Figure = dict[str, Any]  # Plotly's `data` and `layout`, as lists, dicts and arrays
PAGE_WIDTH = 160  # characters that a table may take on a page or in a notebook


class Medium(Enum):
    """Where a document is shown, which decides how much it holds."""

    SCREEN = auto()
    DETAILS = auto()  # the terminal, with --details
    NOTEBOOK = auto()
    PAGE = auto()


@dataclass(slots=True)
class Cell:
    """A figure in a table. The table explains its marks in a note.

    Attributes:
        value: shown as a dash if it is None or not finite.
        show: turns the value into text.
        in_doubt: adds a question mark.
        reason: why there is no value. With `TOO_FEW`, any value gives way to the words "too few".
        after: text that follows the value, such as its margin, or further lines.
    """

    value: Any
    show: Callable[[Any], str] = str
    in_doubt: bool = False
    reason: str | None = None
    after: str = ""

    @property
    def has_value(self) -> bool:
        return self.reason != TOO_FEW and self.value is not None and math.isfinite(self.value)

    def __str__(self) -> str:
        if not self.has_value:
            return "too few" if self.reason == TOO_FEW else "-"
        return self.show(self.value) + ("?" if self.in_doubt else "") + self.after


Row = Sequence[Cell | str]


@dataclass(frozen=True)
class Table:
    """The first column names the row, and the others are aligned right.

    A header may have several lines. On a page, what follows a line break in a cell is set small
    beneath it.
    """

    title: str
    headers: Sequence[str]
    rows: Sequence[Row]
    notes: Sequence[str] = ()
    shaded: bool = False  # on a page, gains and losses are tinted
    lists_trades: bool = False  # on a page it can be sorted. Its first two columns are dates

    @cached_property
    def texts(self) -> list[list[str]]:
        return [list(map(str, row)) for row in self.rows]

    @property
    def captions(self) -> list[str]:
        """The notes, of which the last goes on to explain the marks in the cells."""
        cells = [cell for row in self.rows for cell in row if isinstance(cell, Cell)]
        reasons = dict.fromkeys(x.reason for x in cells if x.reason and not x.has_value)
        last = list(self.notes[-1:])
        if TOO_FEW in reasons:
            last.append(f"Under {FEW_BETS} bets are {TOO_FEW}.")
        if dashes := [reason for reason in reasons if reason != TOO_FEW]:
            last.append(f"A dash: {'; '.join(dashes)}.")
        if any(cell.in_doubt and cell.has_value for cell in cells):
            last.append("A question mark: in doubt, as said above.")
        return [*self.notes[:-1], " ".join(last)] if last else []


@dataclass(frozen=True)
class Chart:
    """A figure, or small figures by their titles, with a sentence on how to read it.

    Named lines get a legend that hides and shows them. Every string in a figure is shown as
    typed, except a `hovertemplate`: never put users' text in one. Figures whose x axis is
    `figures.DATES` show one period, which the reader picks. A terminal leaves charts out.
    """

    title: str
    caption: str
    figure: Figure | None = None
    panels: dict[str, Figure] = field(default_factory=dict)
    wide: bool = False  # one panel to a row


@dataclass(frozen=True)
class Section:
    """Blocks under a title. On a page, one inside another can be folded away."""

    title: str
    blocks: Sequence["Block"]
    folded: bool = False


Block = str | Table | Chart | Section


@dataclass(frozen=True)
class Verdict:
    """A question and its answer, in words."""

    question: str
    answer: str
    details: list[str]
    gist: str | None = None  # one sentence, for where the details have no room


@dataclass(frozen=True)
class Document:
    """All that is shown of one result. Whatever is empty is left out.

    Attributes:
        title: of the page.
        bottom_line: the whole answer, which comes first.
        lead: any doubts, and the main table.
        verdicts: they follow the lead.
        body: the sections, tables and charts.
        notes: what the verdicts rest on. A page has them before the body, and a terminal after.
    """

    title: str = ""
    bottom_line: str = ""
    lead: Sequence[Block] = ()
    verdicts: Sequence[Verdict] = ()
    body: Sequence[Block] = ()
    notes: Sequence[str] = ()


def is_empty(block: Block) -> bool:
    if isinstance(block, Section):
        return all(map(is_empty, block.blocks))
    if isinstance(block, Chart):
        return not block.panels and not (block.figure and block.figure["data"])
    return not (block.rows if isinstance(block, Table) else block)
