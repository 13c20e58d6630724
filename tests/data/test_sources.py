"""Several instruments at once, and options that cannot apply."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from data.made_up import bars

from btscore.cli.commands import data_command
from btscore.data.readers import files
from btscore.data.sources import load_market, load_markets
from btscore.errors import InputError

OWN = {
    name: bars(60, seed)[10 * seed :].assign(pe=seed + 0.5)
    for seed, name in enumerate(["SPY", "BRK-B", "C", "^GSPC"])
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "all").mkdir()
    for name, frame in OWN.items():
        frame.to_csv(f"all/{name}.csv")
    bars(60, 9)["close"].rename("gold").to_csv("gold.csv")


def write(shape):
    wide = pd.concat(OWN, axis=1, names=["Ticker", "Price"], sort=True)
    long = pd.concat(OWN, names=["Symbol"])
    {
        "ticker first": wide,
        "price first": wide.swaplevel(axis=1),
        "long": long,
        "long by date": long.swaplevel().sort_index(level=0, sort_remaining=False, kind="stable"),
        "closes": wide.xs("close", axis=1, level=1).rename_axis(columns=None),
    }[shape].to_csv("many.csv")


@pytest.mark.parametrize("shape", ["ticker first", "price first", "long", "long by date", "closes"])
def test_a_file_of_many_tickers_gives_each(shape):
    write(shape)
    markets = load_markets(prices="many.csv")
    assert [market.name for market in markets] == list(OWN)
    for market, own in zip(markets, OWN.values(), strict=True):
        pd.testing.assert_series_equal(market.prices["close"], own["close"])
        if shape != "closes":
            pd.testing.assert_frame_equal(market.prices.join(market.extras), own)
    picked = load_markets(prices="many.csv", ticker=["c", "brk-b"])
    assert [market.name for market in picked] == ["C", "BRK-B"]
    one = load_market(prices="many.csv", ticker="SPY")
    assert list(one.extras) == ["pe"] * (shape != "closes")
    with pytest.raises(InputError, match="--ticker names QQQ"):
        load_markets(prices="many.csv", ticker=["SPY", "QQQ"])


def test_paths_keep_their_order_and_get_distinct_names(monkeypatch):
    read, read_rows = [], files.read_rows
    monkeypatch.setattr(files, "read_rows", lambda x, **k: read.append(x) or read_rows(x, **k))
    OWN["C"].to_csv("SPY.csv")
    markets = load_markets(prices=["SPY.csv", "all"], features=["gold.csv"])
    assert [market.name for market in markets] == ["SPY", "BRK-B", "C", "SPY (2)", "^GSPC"]
    assert all(list(market.features) == ["gold log change"] for market in markets)
    assert len(read) == len(set(read)) == 6
    assert [market.name for market in load_markets(prices="all", ticker="c")] == ["C"]


def test_a_ticker_with_no_prices_is_left_out_with_a_note():
    pd.concat({"A": OWN["SPY"] * np.nan, "B": OWN["SPY"]}, axis=1).to_csv("many.csv")
    (market,) = load_markets(prices="many.csv")
    assert (market.name, market.notes[-1]) == ("B", "many.csv: left out A, which has no prices.")


@pytest.mark.parametrize(
    "arguments",
    [
        "all/C.csv --sheet A",
        "gold.csv --sheet A",
        "all/C.csv --ticker SPY",
        "all/C.csv --refresh",
        "all/C.csv --lag 2",
        "all/C.csv --max-age 0",
        "all/C.csv --transform level",
        "--decimal ,",
        "--month-first",
        "--keep last",
        "--encoding gbk",
        "--no-adjust",
        "--close x",
        "--symbol SPY --sheet A",
    ],
)
def test_an_option_that_cannot_apply_is_refused(arguments):
    flag = [word for word in arguments.split() if word.startswith("--")][-1]
    with pytest.raises(InputError, match=flag):
        CliRunner().invoke(data_command, arguments.split(), catch_exceptions=False)


def test_a_sheet_need_only_be_in_one_of_the_files():
    with pd.ExcelWriter("book.xlsx") as book:
        for name in ("SPY", "C"):
            OWN[name].to_excel(book, sheet_name=name)
    market = load_market(prices="book.xlsx", features=["gold.csv"], sheet="c")
    assert len(market.prices) == len(OWN["C"])


@pytest.mark.parametrize("levels", [(0, 1), (1, 0)])
def test_a_ticker_that_lists_after_the_first_rows(levels):
    wide = pd.concat({"A": bars(400), "B": bars(400, 1)[350:]}, axis=1)
    wide.reorder_levels(levels, axis=1).to_csv("many.csv")
    pd.testing.assert_frame_equal(load_markets(prices="many.csv")[1].prices, bars(400, 1)[350:])
