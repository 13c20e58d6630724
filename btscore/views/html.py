"""A document as HTML that needs no other file, makes no request, and keeps users' text as text."""

import html
import re
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from markupsafe import Markup, escape

import btscore
from btscore.data.clock import time_labels
from btscore.reports.serialization import dumps
from btscore.text import printable
from btscore.views.document import Chart, Document, Figure, Table, is_empty
from btscore.views.glossary import MEANINGS, terms_in

_TERM = Markup('<button type="button" class="term" popovertarget="{}" title="{}">{}</button>')
_SHADES = {"+": ' class="gain"', "-": ' class="loss"'}
_SHARED_FROM = 500  # values, from which an array that several charts use is stored once


def render_html(document: Document, *, whole_page: bool) -> str:
    """A page with its scripts, or a fragment with none, for a notebook's cell."""
    template = _templates().get_template("page.html" if whole_page else "fragment.html")
    return template.render(
        document=document, page=_Contents(), plotly=_plotly_script, version=btscore.__version__
    )


class _Contents:
    """The terms and figures that a page has used so far, which it gives at its end."""

    def __init__(self) -> None:
        self.terms: dict[str, str] = {}
        self.figures: list[Figure] = []
        self._series: dict[tuple[str, bytes], tuple[int, Any]] = {}

    def explained(self, text: str, label: str | None = None) -> Markup:
        """`text` with each term as a button that opens its meaning, or those buttons alone."""
        pieces = []
        for piece, term in terms_in(printable(text)):
            if term is not None:
                self.terms[term] = MEANINGS[term]
                pieces.append(_TERM.format(_term_id(term), MEANINGS[term], label or piece))
            elif label is None:
                pieces.append(escape(piece))
        return Markup().join(pieces)

    def place(self, figure: Figure) -> int:
        self.figures.append(as_text(figure, self._array))
        return len(self.figures) - 1

    def json(self, part: str) -> Markup:
        content = self.figures if part == "figures" else [x for _, x in self._series.values()]
        return Markup(dumps(content).decode().replace("<", "\\u003c"))

    def _array(self, values: Any) -> Any:
        key = values.dtype.str, values.tobytes()
        if key not in self._series:
            plain = time_labels(values) if values.dtype.kind == "M" else values
            if values.ndim > 1 or len(values) < _SHARED_FROM:
                return plain
            self._series[key] = len(self._series), plain
        return {"series": self._series[key][0]}


def as_text(value: Any, array: Callable[[Any], Any] = np.asarray) -> Any:
    """Plotly reads tags and entities in any label, so escape them all. Arrays go to `array`."""
    if isinstance(value, dict):
        return {k: x if k == "hovertemplate" else as_text(x, array) for k, x in value.items()}
    if isinstance(value, np.ndarray):
        return as_text(value.tolist()) if value.dtype.kind in "OUT" else array(value)
    if isinstance(value, list | tuple):
        return [as_text(item, array) for item in value]
    return html.escape(printable(value), quote=False) if isinstance(value, str) else value


def _term_id(term: str) -> str:
    return f"btscore-term-{list(MEANINGS).index(term)}"


def _rows(table: Table) -> Markup:
    """The table's body. A template would take several times as long over a list of trades."""

    def cell(tag: str, text: str) -> str:
        first, *rest = (html.escape(printable(line), quote=False) for line in text.split("\n"))
        is_shaded = table.shaded and first.strip("+-0.%?") != ""
        shade = _SHADES.get(first[:1], "") if is_shaded else ""
        return f"<{tag}{shade}>{first}{''.join(f'<small>{line}</small>' for line in rest)}</{tag}>"

    rows = (cell("th", row[0]) + "".join(cell("td", x) for x in row[1:]) for row in table.texts)
    return Markup("".join(f"<tr>{row}</tr>\n" for row in rows))


def _is_dated(chart: Chart) -> bool:
    figures = [figure for figure in (chart.figure, *chart.panels.values()) if figure]
    return any(x.get("layout", {}).get("xaxis", {}).get("type") == "date" for x in figures)


def _legend(chart: Chart) -> dict[str, dict[str, Any]]:
    traces = (chart.figure or {}).get("data", [])
    return {trace["name"]: trace["line"] for trace in traces if "name" in trace and "line" in trace}


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("btscore.views"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(printable=printable, legend=_legend, rows=_rows, term_id=_term_id)
    environment.tests.update(empty=is_empty, dated=_is_dated)
    environment.tests.update(
        table=lambda x: isinstance(x, Table), chart=lambda x: isinstance(x, Chart)
    )
    return environment


def _plotly_script() -> str:
    """Plotly's bundle, found without the cost of importing Plotly."""
    spec = find_spec("plotly")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError("Charts need plotly: pip install plotly")
    script = (Path(spec.origin).parent / "package_data" / "plotly.min.js").read_text("utf-8")
    # Plotly 5 links its maps' style sheet from the web as it loads. No page has a map.
    return re.sub(r'\.rel="stylesheet",\w+\.href="https:[^"]*"', '.rel=""', script)
