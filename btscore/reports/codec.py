"""Reports as JSON. docs/reports.md describes the format.

`record` is the source of all figures. The scores, bets and equity beside it are for other programs.
"""

from pathlib import Path
from typing import Any

import numpy as np
import orjson

from btscore.arrays import Floats
from btscore.bets.record import FILL, FORECAST, Instrument, Record, Rows
from btscore.bets.table import VIEWS
from btscore.errors import ReportError
from btscore.reports.report import Report, time_labels

FORMAT = 1
MAX_BYTES = 4 * 2**30

_KEPT = {
    "name": str,
    "version": str,
    "parameters": dict,
    "costs": dict,
    "cheat_on_close": bool,
    "cheat_on_open": bool,
    "unreal_fills": bool,
    "accounting": dict,
    "remarks": list,
    "next_call": dict | None,
}
_ACCOUNTING = ("start_value", "paid_in", "unassigned", "refused_orders", "strategies_in_account")
_ACCOUNT_SERIES = ("value", "value_before", "unassigned")
_INSTRUMENT_SERIES = ("open", "close", "interest")


def dumps(content: Any) -> bytes:
    """JSON in which NaN and infinity are null."""
    return orjson.dumps(content, default=np.ndarray.tolist, option=orjson.OPT_SERIALIZE_NUMPY)


def encode(report: Report) -> bytes:
    record, curve = report.record, report.curve
    time = np.array(time_labels(record.time), dtype=object)
    bets = {}
    for view in VIEWS:
        table = report.tables[view]
        dates = {"opened": time[table.opened], "closed": time[table.closed]}
        bets[view] = report.bet_columns(view) | dates
    content = {
        "format": FORMAT,
        **{key: getattr(report, key) for key in _KEPT},
        **{key: getattr(report, key) for key in ("data", "scores", "performance", "skill")},
        "undefined": report.undefined,
        "notes": report.notes,
        "bets": bets,
        "equity": {"time": time, "value": curve.growth * record.value_before[:1]},
        "record": {
            **{key: getattr(record, key) for key in _ACCOUNT_SERIES},
            "instruments": [
                {
                    "name": item.name,
                    "multiplier": item.multiplier,
                    **{key: getattr(item, key) for key in _INSTRUMENT_SERIES},
                    "fills": _columns(item.fills),
                    "forecasts": _columns(item.forecasts),
                }
                for item in record.instruments
            ],
        },
    }
    return dumps(content)


def read_report(path: Path) -> Report:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ReportError(f"{path} is larger than the limit of {MAX_BYTES >> 30} GiB a report.")
        content = orjson.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise ReportError(f"Cannot read {path}: {error.strerror}.") from None
    except (orjson.JSONDecodeError, UnicodeDecodeError):
        raise ReportError(
            f"{path} is damaged or is not a btscore report: not valid JSON."
        ) from None
    if isinstance(content, list) and len(content) == 1:  # as printed by `btscore run --json`
        content = content[0]
    if isinstance(content, list) and content and _is_report(content[0]):
        raise ReportError(f"{path} lists {len(content)} reports. Name the file saved for each.")
    if not _is_report(content):
        raise ReportError(f"{path} is not a btscore report.")
    if content["format"] > FORMAT:
        raise ReportError(
            f"{path} is in report format {content['format']}, newer than format {FORMAT}, "
            "which this btscore reads. Upgrade btscore to open it."
        )
    try:
        return _decode(content)
    except KeyError as error:
        raise ReportError(f"{path} is damaged: {error} is missing.") from None
    except (TypeError, ValueError, OverflowError) as error:
        raise ReportError(f"{path} is damaged: {error}.") from None


def _is_report(content: Any) -> bool:
    return (
        isinstance(content, dict)
        and type(content.get("format")) is int
        and content["format"] >= 1
        and (content["format"] > FORMAT or not {"scores", "record"}.isdisjoint(content))
    )


def _decode(content: dict[str, Any]) -> Report:
    for key, kind in (_KEPT | {"scores": dict, "performance": dict, "bets": dict}).items():
        _expect(isinstance(content[key], kind), f"{key} is of the wrong kind")
    numbers = [content["accounting"][key] for key in _ACCOUNTING]
    _expect(all(isinstance(item, int | float) for item in numbers), "accounting is not numbers")
    costs = [content["costs"][key] for key in ("commission", "slippage", "borrowing")]
    _expect(all(isinstance(item, str) for item in costs + content["remarks"]), "text is missing")

    time = np.array(content["equity"]["time"], dtype="datetime64[ms]")
    _expect(time.ndim == 1 and not np.isnat(time).any(), "a time is missing")
    saved, bars = content["record"], len(time)
    instruments = tuple(
        Instrument(
            name=str(item["name"]),
            multiplier=float(item["multiplier"]),
            fills=_rows(item["fills"], FILL, bars),
            forecasts=_rows(item["forecasts"], FORECAST, bars),
            **{key: _series(item, key, bars) for key in _INSTRUMENT_SERIES},
        )
        for item in saved["instruments"]
    )
    _expect(bool(instruments), "it has no instrument")
    account = {key: _series(saved, key, bars) for key in _ACCOUNT_SERIES}
    record = Record(time=time, instruments=instruments, **account)
    report = Report(record=record, **{key: content[key] for key in _KEPT})
    saved_print = content["data"]["fingerprint"]
    _expect(report.data["fingerprint"] == saved_print, "its prices do not match its fingerprint")
    return report


def _columns(rows: Rows) -> dict[str, Any]:
    return {name: np.ascontiguousarray(rows[name]) for name in rows.dtype.names or ()}


def _rows(columns: dict[str, Any], kind: np.dtype[np.void], bars: int) -> Rows:
    rows = np.empty(len(columns["bar"]), dtype=kind)
    for name in kind.names or ():
        rows[name] = _series(columns, name, len(rows))
    in_order = (np.diff(rows["bar"], prepend=0, append=max(bars - 1, 0)) >= 0).all()
    _expect(bool(in_order) and (bars > 0 or not len(rows)), "a fill or forecast has no bar")
    return rows


def _series(columns: dict[str, Any], key: str, length: int) -> Floats:
    values = np.array(columns[key], dtype=np.float64)
    _expect(values.shape == (length,), f"{key} has {values.size} values instead of {length}")
    _expect(
        key in ("open", "close", "probability") or not np.isnan(values).any(), f"{key} has gaps"
    )
    if key in ("probability", "p_up"):
        _expect(not ((values < 0) | (values > 1)).any(), f"{key} is outside 0 to 1")
    _expect(key != "horizon" or bool((values >= 1).all()), "a horizon is below 1")
    return values


def _expect(holds: bool, fault: str) -> None:
    if not holds:
        raise ValueError(fault)
