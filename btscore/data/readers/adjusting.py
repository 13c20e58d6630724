"""Adjust bars for the splits and dividends that their file shows, each exactly once."""

import numpy as np
import pandas as pd

from btscore.arrays import Floats, previous
from btscore.data.readers.columns import SPLIT_NAMES, words
from btscore.data.readers.rows import DatedRows
from btscore.data.splits import Action, is_split_ratio, shares_today, splits_left_in
from btscore.text import counted

Ratios = dict[int, float]  # by bar, as in `Action`
_DIVIDEND_NAMES = {"dividend", "dividends", "div", "divs", "div cash", "dividend amount", "divamt"}
_DIVIDEND_NAMES |= {"cash dividend", "cash dividends", "ex dividend", "dividend per share"}
_PRICES = ("open", "high", "low", "close")


def action_columns(rows: DatedRows, close: str) -> dict[str, Floats]:
    """The "split" and "dividend" columns that belong with `close`, where there are any."""
    found = {}
    if label := _label_beside(close, list(rows.cells), SPLIT_NAMES):
        found["split"] = _split_ratios(rows, label)
    label = _label_beside(close, list(rows.cells), _DIVIDEND_NAMES)
    # A frame that btscore has read before keeps the column, but has had its dividends settled.
    if label and rows.actions is None and rows.holds_numbers(label):
        found["dividend"] = np.nan_to_num(rows.numbers([label])[label])
    return found


def _label_beside(close: str, labels: list[str], names: set[str]) -> str | None:
    """The column of that kind that belongs with `close`: "Stock Splits/SPY" to "Close/SPY"."""
    for label in labels:
        name, _, ticker = label.partition("/")
        if " ".join(words(name)) in names and close.endswith(ticker):
            return label
        ticker, _, name = label.rpartition("/")
        if " ".join(words(name)) in names and close.startswith(ticker + "/"):
            return label
    return None


def _split_ratios(rows: DatedRows, label: str) -> Floats:
    """A column of numbers, or of ratios written as 3:2, 3/2 or 3-for-2."""
    sides = rows.cells[label].astype("str").str.extract(r"^\s*(\d+)\s*(?:[:/]|\W?for\W?)\s*(\d+)")
    if sides[0].isna().all():
        return rows.numbers([label])[label]
    return (sides[0].astype(float) / sides[1].astype(float)).to_numpy()


def adjusted_bars(
    bars: pd.DataFrame, rows: DatedRows, roles: dict[str, str], *, adjust: bool
) -> tuple[pd.DataFrame, tuple[Action, ...]]:
    """`bars` as total-return prices if `adjust`, and the splits and dividends that they show.

    They may have the columns "adjusted", "split" and "dividend". `rows` takes the notes.
    """
    close = bars["close"].to_numpy()
    stated = bars["split"].to_numpy() if "split" in bars else np.zeros(len(bars))
    splits = {int(bar): float(stated[bar]) for bar in np.flatnonzero((stated > 0) & (stated != 1))}
    splits_left, dividends, are_left = splits_left_in(close, stated), Ratios(), True
    scaled, to_apply = bars, splits_left
    if "adjusted" in bars:
        for bar, step in _steps(close, bars["adjusted"].to_numpy()).items():
            if bar not in splits and (ratio := is_split_ratio(step)):
                splits_left[bar] = ratio
            if (rest := step / splits_left.get(bar, 1.0)) > 1.0001:
                dividends[bar] = rest
        if adjust and (changed := (bars["adjusted"] != close).sum()):
            scaled = bars.assign(
                **_scale_to_adjusted({role: bars[role].to_numpy() for role in bars})
            )
            rows.note(f"scaled the prices of {counted(changed, 'row')} to {roles['adjusted']}")
        # An adjusted close can miss a split too. A small one is not told from an ordinary move.
        large = np.where((stated >= 1.2) | (stated <= 1 / 1.2), stated, 0.0)
        to_apply = splits_left_in(bars["adjusted"].to_numpy(), large)
    elif "dividend" in bars:
        dividends, are_left = _dividends(bars, splits_left, rows, roles["close"])
        if adjust and are_left and dividends:
            paid = shares_today(dividends, len(bars))
            scaled = bars.assign(**{x: bars[x] / paid for x in _PRICES if x in bars})
            rows.note(f"adjusted for {counted(len(dividends), 'dividend')} in its own column")
    if adjust and to_apply:
        scaled = split_adjusted(scaled, to_apply)
        rows.note(f"adjusted for {counted(len(to_apply), 'split')} in its own column")

    def day(bar: int) -> str:
        return str(bars.index[bar])[:10]

    actions = [
        Action(day(bar), "split", ratio, not adjust and bar in splits_left)
        for bar, ratio in (splits | splits_left).items()
    ]
    actions += [
        Action(day(x), "dividend", y, not adjust and are_left) for x, y in dividends.items()
    ]
    last = bars.get("adjusted", bars["close"]).iloc[-1]
    if min(last, close[-1]) > 0 and last != close[-1]:
        # A download that stops early is adjusted for what came after it too.
        after = str(bars.index[-1] + pd.Timedelta(days=1))[:10]
        actions.append(Action(after, "dividend", float(close[-1] / last), not adjust))
    return scaled, (*(rows.actions or ()), *actions)


def split_adjusted(bars: pd.DataFrame, splits: Ratios) -> pd.DataFrame:
    """`bars` in the shares of the last row, given the ratio of the split on some rows."""
    shares = shares_today(splits, len(bars))
    scaled = {name: bars[name] / shares for name in _PRICES if name in bars}
    return bars.assign(**scaled, **{name: bars[name] * shares for name in {"volume"} & {*bars}})


def _scale_to_adjusted(raw: dict[str, Floats]) -> dict[str, Floats]:
    close, adjusted = raw["close"], raw["adjusted"]
    factor = np.divide(adjusted, close, out=np.ones_like(close), where=close != 0)
    scaled = {role: raw[role] * factor for role in ("open", "high", "low") if role in raw}
    if "open" in raw:
        # Rounding in the adjusted close must not disguise an open copied from the last close.
        copied = (raw["open"][1:] == close[:-1]) & np.isclose(factor[1:], factor[:-1], rtol=2e-3)
        scaled["open"][1:][copied] = adjusted[:-1][copied]
    return scaled | {"close": adjusted}


def _steps(close: Floats, adjusted: Floats) -> Ratios:
    """Where the adjusted close changes its ratio to the close by more than rounding would."""
    if len(close) < 2 or not ((close > 0) & (adjusted > 0)).all():
        return {}
    factor = adjusted / close
    jumps = np.abs(np.diff(factor)) * close[1:]
    rounded = jumps[factor[1:] != 1]
    noise = np.quantile(rounded, 0.8, method="lower") if len(rounded) > 4 else 0.0
    bars = np.flatnonzero(jumps > np.maximum(3 * noise, 1e-5 * adjusted[1:])) + 1
    levels = np.array([np.median(part) for part in np.split(factor, bars)])
    return dict(zip(bars.tolist(), (levels[1:] / levels[:-1]).tolist(), strict=True))


def _dividends(
    bars: pd.DataFrame, splits_left: Ratios, rows: DatedRows, close_label: str
) -> tuple[Ratios, bool]:
    """The ratio of each cash dividend, and whether the prices still fall by it on its ex-date."""
    close, paid = bars["close"].to_numpy(), bars["dividend"].to_numpy()
    before = previous(close, np.nan)
    before[list(splits_left)] /= list(splits_left.values())
    days = np.flatnonzero(paid[1:]) + 1
    if not len(days):
        return {}, False
    if 2 * len(days) > len(close) or not ((paid > 0) & (2 * paid < before))[days].all():
        rows.note("its dividends are not cash for each share on its ex-date, and are not counted")
        return {}, False
    ratios = before[days] / (before[days] - paid[days])
    if "adj" not in close_label.lower() and _falls_on_ex_dates(bars, before, days, ratios, rows):
        return dict(zip(days.tolist(), ratios.tolist(), strict=True)), True
    rows.note("its prices seem to be adjusted for its dividends already, so none is added")
    found, later = Ratios(), 1.0
    for bar in days[::-1].tolist():
        found[bar] = float(1 + paid[bar] / (before[bar] * later))
        later *= found[bar]
    return found, False


def _falls_on_ex_dates(
    bars: pd.DataFrame, before: Floats, days: np.ndarray, ratios: Floats, rows: DatedRows
) -> bool:
    """Whether the prices are unadjusted: by their gaps on ex-dates, or else by the file's look.

    yfinance lists dividends beside adjusted prices, and only unadjusted prices are round.
    """
    close = bars["close"].to_numpy()
    with np.errstate(all="ignore"):
        gaps = np.log(bars.get("open", bars["close"]).to_numpy() / before)
        if not np.median(np.nan_to_num(np.abs(gaps[1:]))) > 0:  # opens that repeat the last close
            gaps = np.log(close / before)
    deviation = max(1.5 * float(np.median(np.nan_to_num(np.abs(gaps[1:])))), 1e-6)
    log_odds = (gaps[days] ** 2 - (gaps[days] + np.log(ratios)) ** 2) / (2 * deviation**2)
    recent = close[: days[-1]][-20:]
    is_round = np.allclose(recent, np.round(recent, 3), rtol=2e-7, atol=0)
    names = {part for label in rows.cells for part in label.split("/")}
    is_yfinance = "Dividends" in names and ("Stock Splits" in names or not is_round)
    prior = -2.0 if is_yfinance else 2.0 if is_round else 0.0
    return bool(prior + np.nansum(log_odds.clip(-4, 4)) > 0)
