"""Check the readers against real downloads, which are vendors' data and kept outside the project.

Usage: python .ci/check_shared.py [FOLDER]. FOLDER (../shared by default) holds formats/, with its
expected.json, and yahoo/, with recorded replies. Nothing is checked if it is absent.
"""

import json
import math
import sys
import tempfile
from pathlib import Path

import pandas as pd
import pytest

import btscore

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "tests"))


def check_file(path: Path, expected: dict) -> None:
    series = btscore.read_series(path)
    label = "Close" if expected["column"].endswith("field") else expected["column"]
    readings = [series[label].dropna()]
    if label.startswith(("Close", "close", "Price", "Último")):
        ticker = "SPY" if label == "Close/SPY" else None
        readings.append(btscore.read_prices(path, ticker=ticker, adjust=False)["close"])
        market = btscore.Market(btscore.read_prices(path, ticker=ticker), opens="real")
        assert len(market.prices) == expected["rows_with_value"]
        assert (market.prices["high"] > market.prices["low"]).mean() > 0.9
    for values in readings:
        assert len(values) == expected["rows_with_value"]
        for end, at in (("first", 0), ("last", -1)):
            assert values.index[at] == pd.Timestamp(expected[f"{end}_date"])
            assert values.iloc[at] == expected[f"{end}_value"]


def check_reply(path: Path) -> None:
    from data.fake_yahoo import install

    reply = json.loads(path.read_text())
    result = reply["chart"]["result"][0]
    symbol, closes = result["meta"]["symbol"], result["indicators"]["adjclose"][0]["adjclose"]
    days = pd.to_datetime(result["timestamp"], unit="s", utc=True)
    days = days.tz_convert(result["meta"]["exchangeTimezoneName"]).date
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        install(patch, Path(folder)).replies[symbol] = reply
        prices = btscore.load_yahoo(symbol, features=[]).prices
    assert list(prices.index.date) == list(days)
    assert all(map(math.isclose, prices["close"], closes))
    assert (prices["high"] == prices["low"]).all() == symbol.endswith("=X")


def main() -> None:
    folder = Path(sys.argv[1]) if sys.argv[1:] else ROOT.parent / "shared"
    if not (folder / "formats").is_dir():
        print("No real downloads to check against: skipped.")
        return
    for name, expected in json.loads((folder / "formats/expected.json").read_bytes()).items():
        print(name)
        check_file(folder / "formats" / name, expected)
    for path in sorted((folder / "yahoo").glob("*.json")):
        print(path.name)
        check_reply(path)
    print("All were read as expected.")


if __name__ == "__main__":
    main()
