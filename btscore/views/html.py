"""One HTML page that needs no other file, makes no request, and keeps users' text as text."""

import html
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

import btscore
from btscore.reports.comparison import Comparison
from btscore.reports.serialization import dumps
from btscore.text import listed, printable
from btscore.views import tables
from btscore.views.charts import charts_of
from btscore.views.figures import Chart
from btscore.views.notes import assumptions, bets_apart
from btscore.views.tables import Table
from btscore.views.verdicts import Verdict, reversal_sentence, verdicts


def render_page(
    title: str,
    paragraphs: Sequence[str],
    tables: Sequence[Table],
    charts: Sequence[Chart],
    *,
    verdicts: Sequence[Verdict] = (),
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
    paragraphs: Sequence[str], tables: Sequence[Table], verdicts: Sequence[Verdict] = ()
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
        loader=jinja2.PackageLoader("btscore.views"),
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


def comparison_page(comparison: Comparison) -> str:
    names = list(comparison.reports)
    appendix = _score_tables(comparison)
    if appendix:
        appendix[-1] = replace(appendix[-1], notes=[*appendix[-1].notes, *bets_apart(comparison)])
    if comparison.pairs:
        pairs = tables.pair_table(comparison)
        reversals = map(reversal_sentence, comparison.rank_reversals)
        appendix.append(replace(pairs, notes=[*pairs.notes, *reversals]))
    return render_page(
        listed(names) if len(names) < 3 else f"{len(names):,} strategies compared",
        assumptions(comparison),
        [tables.performance_table(comparison)],
        charts_of(comparison.shown),
        verdicts=verdicts(comparison),
        appendix=appendix,
    )


def notebook_view(comparison: Comparison) -> str:
    """Verdicts and tables. Charts would add Plotly's five megabytes to every cell."""
    shown = [tables.performance_table(comparison), *_score_tables(comparison)]
    return render_fragment(assumptions(comparison), shown, verdicts(comparison))


def _score_tables(comparison: Comparison) -> list[Table]:
    every = (tables.score_table(comparison.shown, view) for view in ("forecast", "trade", "bar"))
    return [table for table in every if table.rows]
