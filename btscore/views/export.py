"""Each kind of result as text, as a notebook's cell and as a file."""

from importlib import import_module
from pathlib import Path
from typing import Any

import orjson

import btscore
from btscore.bets.scores import SCORES
from btscore.errors import InputError, ReportError
from btscore.reports.comparison import Comparison
from btscore.reports.presentation import doubt_kinds
from btscore.reports.report import Report
from btscore.reports.serialization import dumps, encode
from btscore.reports.verdicts import Evaluation
from btscore.storage import write_unless_other
from btscore.views.answers import verdicts
from btscore.views.bottom_line import bottom_line
from btscore.views.notes import assumptions, common_span, counted_apart


def save(result: Any, path: Path, overwrite: bool) -> Path:
    data = content(result, path.suffix.lower())
    if isinstance(result, Comparison):
        if not overwrite and _holds_other_json(path):
            raise ReportError(f"{path} holds a report or other data. Choose another name.")
        overwrite = True
    return write_unless_other(path, data, overwrite)


def content(result: Any, suffix: str) -> bytes:
    """The file for a result, by its suffix."""
    if isinstance(result, Report):
        return encode(result)
    if suffix == ".json":
        return dumps(result.to_dict())
    if not isinstance(result, Comparison):
        return _own_view(result).content(result, suffix)
    if suffix not in (".html", ".htm"):
        raise InputError(f"A comparison is saved as .html or .json, not as {suffix!r}.")
    return result.html().encode()


def text(result: Any, *, details: bool = False) -> str:
    from btscore.views import terminal

    if isinstance(result, Report | Comparison):
        return terminal.comparison_screen(_as_comparison(result), details=details).text()
    return _own_view(result).screen(result).text()


def notebook_view(result: Any) -> str:
    from btscore.views import notebook

    if isinstance(result, Report | Comparison):
        return notebook.notebook_view(_as_comparison(result))
    return _own_view(result).notebook_view(result)


def _own_view(result: Any) -> Any:
    """The module that shows a sweep, or what was learnt. Each is slow to import."""
    return import_module(f"btscore.views.{result._view}")


def plot(result: Any) -> Any:
    from btscore.views import notebook

    return notebook.plotly_figure(_as_comparison(result))


def display(result: Any) -> None:
    from btscore.views import notebook

    comparison = _as_comparison(result)
    notebook.display(comparison, text(comparison))


def comparison_frame(comparison: Comparison) -> Any:
    import pandas as pd

    rows = {item.name: _strategy_row(item) for item in comparison._evaluations}
    frame = pd.DataFrame.from_dict(rows, orient="index").rename_axis("strategy")
    blank = frame.columns[frame.isna().all()].difference(["start", "end", "peak_exposure_date"])
    return frame.astype(dict.fromkeys(blank, float))


def _strategy_row(item: Evaluation) -> dict[str, Any]:
    report, gap = item.report, item.holding.difference
    questions = ("skill", "selection", "probabilities", "holding")
    return {
        "start": report.data["start"],
        "end": report.data["end"],
        **report.performance,
        "doubts": doubt_kinds(report.doubts),
        "sharpe_low": item.sharpe.low,
        "sharpe_high": item.sharpe.high,
        "sharpe_minus_holding": gap.value,
        "sharpe_minus_holding_low": gap.low,
        "sharpe_minus_holding_high": gap.high,
        **{question: str(getattr(item, question).verdict) for question in questions},
        **{key: value for key, value in vars(report.statistics).items() if key != "doubts"},
        **{
            f"{view}_{key}": scores[key]
            for view, scores in report.scores.items()
            for key in ("count", *(key for key in SCORES if view in SCORES[key].views))
        },
    }


def comparison_json(comparison: Comparison) -> dict[str, Any]:
    whole = {
        "comparison_format": 1,
        "version": btscore.__version__,
        "span": common_span(comparison),
        "tries": comparison.tries,
        "assumptions": assumptions(comparison),
        "bottom_line": bottom_line(comparison),
        "verdicts": verdicts(comparison),
        "strategies": list(map(_strategy_json, comparison._evaluations)),
        "pairs": comparison._pairs,
        "confidence_set": comparison._p_best,
        "rank_reversals": comparison._rank_reversals,
    }
    return orjson.loads(dumps(whole))


def _strategy_json(evaluation: Evaluation) -> dict[str, Any]:
    report = evaluation.report
    kept = ("parameters", "costs", "data", "performance", "doubts", "notes", "next_call")
    return {
        "name": evaluation.name,
        **{key: getattr(report, key) for key in (*kept, "return_with_interest")},
        "scores": {view: {**report.scores[view], **own} for view, own in evaluation.scores.items()},
        **{
            key: getattr(evaluation, key)
            for key in ("sharpe", "skill", "probabilities", "holding", "selection")
        },
        "statistics": report.statistics,
        "counted_apart": list(counted_apart(report)),
    }


def _as_comparison(result: Report | Comparison) -> Comparison:
    return Comparison([result]) if isinstance(result, Report) else result


def _holds_other_json(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(1024).lstrip(b"\xef\xbb\xbf \t\r\n")
    return start.startswith((b"{", b"[")) and not start.startswith(b'{"comparison_format"')
