"""Pieces of Plotly figures that several charts use."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from btscore.arrays import Floats, Times
from btscore.reports.page import Figure
from btscore.reports.standing import Standing
from btscore.reports.thinning import extremes

Styled = Sequence[tuple[Standing, dict[str, Any]]]
GREY = "#7a8494"
GUIDE = {"color": GREY, "width": 1, "dash": "dot"}
PERCENT = {"tickformat": ".1~%", "hoverformat": ".1%"}
DATES = {"type": "date"}
_PANEL_HEIGHT = 200


def thinned_line(time: Times, values: Floats, most: int = 1200, **trace: Any) -> Figure:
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
