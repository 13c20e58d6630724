"""Plotly figures as plain data, and the pieces that several charts use."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from btscore.arrays import Floats, Ints, Times
from btscore.reports.evaluation import Evaluation

Figure = dict[str, Any]  # Plotly's `data` and `layout`, as lists, dicts and arrays

# Okabe and Ito's colours, then Paul Tol's. Nobody can tell twenty apart, so dashes help.
_COLOURS = (
    *("#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9", "#332288"),
    *("#882255", "#117733", "#999933", "#AA4499", "#44AA99", "#CC6677", "#004488"),
    *("#997700", "#6699CC", "#663333", "#EE7733", "#225555", "#EE3377"),
)
_DASHES = ("solid", "dash", "dot")


Styled = Sequence[tuple[Evaluation, dict[str, Any]]]
GREY = "#7a8494"
GUIDE = {"color": GREY, "width": 1, "dash": "dot"}
PERCENT = {"tickformat": ".1~%", "hoverformat": ".1%"}
DATES = {"type": "date"}
_PANEL_HEIGHT = 200


@dataclass(frozen=True)
class Chart:
    """A figure, or small figures by their titles, with a sentence on how to read it.

    Named lines get a legend that hides and shows them. Every string in a figure is shown as
    typed, except a `hovertemplate`: never put users' text in one.
    """

    title: str
    caption: str
    figure: Figure | None = None
    panels: dict[str, Figure] = field(default_factory=dict)


def line_style(index: int) -> dict[str, Any]:
    """The colour and dash of the strategy at that position."""
    return {"color": _COLOURS[index % len(_COLOURS)], "dash": _DASHES[index // 7 % 3], "width": 1.6}


def downsampled_line(time: Times, values: Floats, most: int = 1200, **trace: Any) -> Figure:
    rows = extremes(values, most)
    return {"x": time[rows], "y": values[rows].astype(np.float32), "mode": "lines", **trace}


def panel(traces: list[Figure], layout: dict[str, Any]) -> Figure:
    return {"data": traces, "layout": {"height": _PANEL_HEIGHT} | layout}


def labelled(names: Sequence[str]) -> dict[str, Any]:
    """An axis with one row for each name, from the top."""
    short = [name if len(name) <= 22 else f"{name[:7]}…{name[-14:]}" for name in names]
    rows = list(range(len(names)))
    return {
        "tickvals": rows,
        "ticktext": short,
        "range": [len(rows) - 0.5, -0.5],
        "zeroline": False,
        "ticklabelstandoff": 4,
    }


def titled(text: str) -> dict[str, Any]:
    return {"title": {"text": text, "font": {"size": 12}, "standoff": 6}}


def level(y: float) -> dict[str, Any]:
    line = {"color": GREY, "width": 1}
    return {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "y0": y, "y1": y, "line": line}


def extremes(values: Floats, most: int = 1200) -> Ints:
    """The rows to draw: both ends, and the lowest and highest of each of many equal stretches."""
    if len(values) <= most:
        return np.arange(len(values))
    width = -(-len(values) // (most // 2 - 1))
    stretches = np.pad(values, (0, -len(values) % width), constant_values=np.nan).reshape(-1, width)
    missing, starts = np.isnan(stretches), np.arange(0, len(values), width)
    lowest = np.where(missing, np.inf, stretches).argmin(axis=1)
    highest = np.where(missing, -np.inf, stretches).argmax(axis=1)
    return np.unique(np.concatenate([[0, len(values) - 1], starts + lowest, starts + highest]))
