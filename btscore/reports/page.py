"""One HTML page that needs no other file, makes no request, and keeps users' text as text."""

import html
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2
import numpy as np

import btscore
from btscore.reports.codec import dumps
from btscore.reports.console import Table
from btscore.text import printable

if TYPE_CHECKING:
    from btscore.reports.verdicts import Verdict

Figure = dict[str, Any]  # Plotly's `data` and `layout`, as lists, dicts and arrays

# Okabe and Ito's colours, then Paul Tol's. Nobody can tell twenty apart, so dashes help.
_COLOURS = (
    *("#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9", "#332288"),
    *("#882255", "#117733", "#999933", "#AA4499", "#44AA99", "#CC6677", "#004488"),
    *("#997700", "#6699CC", "#663333", "#EE7733", "#225555", "#EE3377"),
)
_DASHES = ("solid", "dash", "dot")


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


def render_page(
    title: str,
    paragraphs: Sequence[str],
    tables: Sequence[Table],
    charts: Sequence[Chart],
    *,
    verdicts: Sequence["Verdict"] = (),
    appendix: Sequence[Table] = (),
) -> str:
    """The page, in the order verdicts, paragraphs, tables, charts, appendix."""
    figures = [figure for chart in charts for figure in (chart.figure, *chart.panels.values())]
    content = dumps([_as_text(figure) for figure in figures if figure]).decode()
    return (
        _templates()
        .get_template("page.html")
        .render(
            title=title,
            verdicts=verdicts,
            paragraphs=paragraphs,
            tables=tables,
            charts=charts,
            appendix=appendix,
            figures=content.replace("<", "\\u003c"),
            plotly=_plotly_script() if charts else "",
            version=btscore.__version__,
        )
    )


def render_fragment(
    paragraphs: Sequence[str], tables: Sequence[Table], verdicts: Sequence["Verdict"] = ()
) -> str:
    """The top of the page with no script, for a notebook's cell."""
    template = _templates().get_template("fragment.html")
    return template.render(verdicts=verdicts, paragraphs=paragraphs, tables=tables)


def _as_text(value: Any) -> Any:
    """Plotly reads tags and entities in any label, so escape them all."""
    if isinstance(value, dict):
        return {key: x if key == "hovertemplate" else _as_text(x) for key, x in value.items()}
    if isinstance(value, np.ndarray) and value.dtype.kind == "M":
        return np.datetime_as_string(value, unit="auto").tolist()
    if isinstance(value, np.ndarray) and value.dtype.kind in "OUT":
        return _as_text(value.tolist())
    if isinstance(value, list | tuple):
        return [_as_text(item) for item in value]
    return html.escape(printable(value), quote=False) if isinstance(value, str) else value


def _legend(chart: Chart) -> dict[str, dict[str, Any]]:
    traces = (chart.figure or {}).get("data", [])
    return {trace["name"]: trace["line"] for trace in traces if "name" in trace and "line" in trace}


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("btscore.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(printable=printable, legend=_legend)
    return environment


def _plotly_script() -> str:
    """Plotly's bundle, found without the cost of importing Plotly."""
    spec = find_spec("plotly")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError("Charts need plotly: pip install plotly")
    return (Path(spec.origin).parent / "package_data" / "plotly.min.js").read_text("utf-8")
