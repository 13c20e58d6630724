"""Each kind of result as text, as a notebook's cell and as a file."""

from importlib import import_module
from pathlib import Path
from typing import Any

import orjson

import btscore
from btscore.errors import InputError, ReportError
from btscore.reports.comparison import Comparison
from btscore.reports.evaluation import Evaluation
from btscore.reports.report import Report
from btscore.reports.serialization import dumps, encode
from btscore.storage import write_unless_other
from btscore.views.notes import assumptions, common_span, counted_apart
from btscore.views.verdicts import verdicts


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


def text(result: Any) -> str:
    from btscore.views import terminal

    if isinstance(result, Report | Comparison):
        return terminal.comparison_screen(_as_comparison(result)).text()
    return _own_view(result).screen(result).text()


def notebook_view(result: Any) -> str:
    from btscore.views import html

    if isinstance(result, Report | Comparison):
        return html.notebook_view(_as_comparison(result))
    return _own_view(result).notebook_view(result)


def _own_view(result: Any) -> Any:
    """The module that shows a sweep, or what was learnt. Each is slow to import."""
    return import_module(f"btscore.views.{result._view}")


def comparison_json(comparison: Comparison) -> dict[str, Any]:
    whole = {
        "comparison_format": 1,
        "version": btscore.__version__,
        "span": common_span(comparison),
        "tries": comparison.tries,
        "assumptions": assumptions(comparison),
        "verdicts": verdicts(comparison),
        "strategies": list(map(_strategy_json, comparison.evaluations)),
        "pairs": comparison.pairs,
        "confidence_set": comparison.p_best,
        "rank_reversals": comparison.rank_reversals,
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
