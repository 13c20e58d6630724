"""Tell from their names which columns hold prices, and whose."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

from btscore.errors import DataError
from btscore.text import listed

# For each role, its names from the most to the least telling.
_NAMES = {
    "close": "close, closing, close last, schluss, schlusskurs, cloture, cierre, fechamento, "
    "chiusura, slot, slotkoers, zamkniecie, kapanis, stangning, stangningskurs, закрытие, 收盘, "
    "收盘价, 收盤, 收盤價, 終値, 종가, settle, settlement, last, ultimo, dernier, zuletzt, "
    "letzter, laatste, ostatnio, senaste, simdi, terakhir, ltp, c, price, kurs, cours, precio, "
    "clot, lan cuoi, latest, prc, preco, prezzo, цена, nav",
    "adjusted": "adjclose, closeadj, adjusted, 調整後終値, 수정종가",
    "open": "open, opening, first, eroffnung, eroffnungskurs, eroffn, erster, ouverture, ouv, "
    "apertura, abertura, otwarcie, acilis, откр, открытие, 开盘, 开盘价, 開盤, "
    "開盤價, 始値, 시가, abrir, offnen, oppen, pembukaan, openprc, o",
    "high": "high, highest, max, hoch, tageshoch, haut, plus haut, maximo, maxima, massimo, hoog, "
    "najwyzszy, yuksek, макс, 最高, 最高价, 最高價, 高, 高値, 고가, hogst, tertinggi, askhi, h",
    "low": "low, lowest, min, tief, tagestief, bas, plus bas, minimo, minima, laag, najnizszy, "
    "dusuk, мин, 最低, 最低价, 最低價, 低, 安値, 저가, lagst, terendah, bidlo, l",
    "volume": "volume, tickvol, tick volume, vol, volumen, wolumen, stuecke, stucke, shares, "
    "total volume, number of shares, hac, wol, "
    "объем, 成交量, 交易量, 出来高, 거래량, v",
}
_ADJUSTED = "adj adjusted ajus ajuste ajustee ajustado bereinigter aggiustata"
_FILLER = {"price", "px", "index", "value", "traded", "daily", "mid"}
_NOT_A_PRICE = {"prev", "previous", "prior", "time", "date", "change", "chg", "interest", "int"}
_NOT_A_PRICE |= {"return", "returns", "ret", "pct", "diff", "lag", "next", "ma", "sma", "ema"}
SPLIT_NAMES = {"split", "splits", "stock split", "stock splits"}
SPLIT_NAMES |= {f"split {word}" for word in ("ratio", "factor", "coefficient")}
_TICKER_NAMES = {"ticker", "symbol", "sym", "instrument", "code", "name", "series id", "ts code"}
ENCODING_HINT = " If the names look garbled, give the file's encoding: --encoding gbk (encoding=)."


class NoCloseError(DataError):
    """A table in which no column stands out as the close."""


def words(label: object) -> list[str]:
    """The words of a label in lower case, without accents: "adjClose" gives adj, close."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", str(label))
    letters = unicodedata.normalize("NFKD", spaced.casefold().replace("\u0131", "i"))
    return re.findall(r"[^\W_]+", "".join(c for c in letters if not unicodedata.combining(c)))


_ROLES = {
    tuple(words(name)): (role, rank)
    for role, names in _NAMES.items()
    for rank, name in enumerate(names.split(", "))
}
_ROLES |= {
    marked: (f"adjusted {role}".removesuffix(" close"), rank)
    for name, (role, rank) in _ROLES.items()
    if role in ("open", "high", "low", "close")
    for mark in _ADJUSTED.split()
    for marked in ((mark, *name), (*name, mark))
}


@lru_cache(1024)  # each reader asks again, and the files of a portfolio share their labels
def role_of(label: str) -> tuple[str, int, str] | None:
    """A label's role, its rank in that role and its ticker: ("close", 0, "SPY") for "SPY.Close"."""
    if "%" in label:
        return None
    parts = words(re.sub(r"^\d+[a-z]?\. ", "", label))
    plain = [part for part in parts if part not in _FILLER] or parts[:1]
    if tuple(plain) in _ROLES and "/" not in label.casefold().replace("close/last", ""):
        return *_ROLES[tuple(plain)], ""
    for size in (2, 1):
        for name, rest in ((parts[:size], parts[size:]), (parts[-size:], parts[:-size])):
            if tuple(name) in _ROLES and len(name[0]) > 1 and not _NOT_A_PRICE.intersection(rest):
                owner = [part for part in rest if part != "price"]
                return *_ROLES[tuple(name)], " ".join(owner).upper()
    return None


def names_tickers(labels: Iterable[str]) -> list[str]:
    """The labels that are a usual name for a column of tickers."""
    return [label for label in labels if " ".join(words(label)) in _TICKER_NAMES]


def instruments(labels: Iterable[str]) -> dict[str, dict[str, str]]:
    """For each ticker that has a close, the label in each role. The ticker is "" if unnamed."""
    found: dict[str, dict[str, str]] = {}
    roles = [(known, label) for label in labels if (known := role_of(label))]
    for (role, _, ticker), label in sorted(roles, key=lambda pair: pair[0][1]):
        found.setdefault(ticker, {}).setdefault(role, label)
    priced = {name: own for name, own in found.items() if {"close", "adjusted"} & own.keys()}
    if "" in priced:
        priced = {"": priced[""]}
    if len(priced) != 1:
        return priced
    # Beside a lone "Close (USD)", a bare "Open" and a "Volume BTC" are of the same instrument.
    volume = [("volume", label) for (role, _, _), label in roles if role == "volume"][:1]
    return {name: dict(volume) | found.get("", {}) | own for name, own in priced.items()}


def price_columns(
    labels: list[str], source: str, ticker: str | None, close: str | None
) -> dict[str, str]:
    """The label in each role for one instrument."""
    found = instruments(labels)
    if close is not None:
        label = find(close, labels, f"{source} has no column")
        own = next((own for own in found.values() if own.get("close") == label), None)
        return own or {"close": label}
    if ticker is not None and "" not in found:
        if own := found.get(" ".join(words(ticker)).upper()):
            return own
        return {"close": find(ticker, list(found) or labels, f"{source} has no ticker")}
    if len(found) > 1:
        raise DataError(
            f"{source} holds several tickers: {listed(found)}. Choose one with --ticker (ticker=)."
        )
    if found:
        return next(iter(found.values()))
    if len(labels) == 1 and not role_of(labels[0]):
        return {"close": labels[0]}
    hint = "" if "".join(labels).isascii() else ENCODING_HINT
    raise NoCloseError(
        f"{source}: no column is named as a close among {listed(labels)}. "
        f"Name it with --close (close=).{hint}"
    )


def find(name: str, labels: list[str], complaint: str) -> str:
    """The label called `name`, in any letter case."""
    if (label := match(name, labels)) is None:
        raise DataError(f"{complaint} {name!r}. It has: {listed(labels) or 'none'}.")
    return label


def match(name: str, labels: Iterable[str]) -> str | None:
    same = [label for label in labels if label.casefold() == name.strip().casefold()]
    return name if name in same else next(iter(same), None)
