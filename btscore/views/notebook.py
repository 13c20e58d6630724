"""A comparison in a notebook: the top of its page, and one Plotly figure."""

from typing import Any

from btscore.reports.comparison import Comparison
from btscore.reports.stress import Stress
from btscore.views import history, money
from btscore.views.answers import verdicts
from btscore.views.figures import PERCENT, styled, titled
from btscore.views.html import as_text, render_fragment
from btscore.views.notes import assumptions
from btscore.views.page import lead_of
from btscore.views.stress import scenario_table, stress_sentences

_MOST_TRADES = 2000


def notebook_view(comparison: Comparison) -> str:
    return render_fragment(
        assumptions(comparison, doubts=False),
        [money.statistics_table(comparison._shown)],
        verdicts(comparison),
        lead=lead_of(comparison),
    )


def stress_view(stress: Stress) -> str:
    return render_fragment(stress_sentences(stress), [scenario_table(stress)])


def plotly_figure(comparison: Comparison) -> Any:
    """Equity, drawdown and position, and for one strategy in one instrument its trades."""
    from plotly.graph_objects import Figure

    lines = styled(comparison._shown)
    equity = history.equity_chart(lines).figure or {}
    traces, layout = equity["data"], equity["layout"]
    names = [trace["name"] for trace in traces[::2]][-len(lines) :]
    for name, panel in zip(names, history.position_chart(lines).panels.values(), strict=True):
        hidden = {"name": name, "legendgroup": name, "showlegend": False}
        traces.append(panel["data"][-1] | hidden | {"yaxis": "y3"})
    layout["yaxis3"], heights = titled("Position") | PERCENT, [3, 1.3, 1.3]
    if len(lines) == 1 and len((report := lines[0][0].report).record.instruments) == 1:
        rows = money.listed_trades(report, _MOST_TRADES)
        [panel] = history.price_chart(report, rows).panels.values()
        traces += [trace | {"yaxis": "y4"} for trace in panel["data"]]
        layout["yaxis4"], heights = titled("Price and trades"), [*heights, 3]
    top = 1.0
    for key, height in zip(("yaxis", "yaxis2", "yaxis3", "yaxis4"), heights, strict=False):
        bottom = max(top - height / sum(heights), 0.0)
        layout[key]["domain"], top = [bottom, top - 0.03], bottom
    layout["xaxis"] = layout["xaxis"] | {"anchor": f"y{len(heights)}"}
    layout |= {"height": round(90 * sum(heights)), "template": "plotly_white"}
    layout |= {"margin": {"t": 30, "b": 30}, "legend": {"orientation": "h", "y": 1.04}}
    return Figure(as_text({"data": traces, "layout": layout}))


def display(comparison: Comparison, text: str) -> None:
    """Show the verdicts, then the figure. A console, which shows neither, gets the text."""
    from IPython import get_ipython
    from IPython.display import display as show

    show({"text/plain": text, "text/html": notebook_view(comparison)}, raw=True)
    if hasattr(get_ipython(), "kernel"):
        show(plotly_figure(comparison))
