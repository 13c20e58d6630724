"""`btscore data`."""

import json

import pandas as pd
import pytest
from click.testing import CliRunner
from data.made_up import bars

from btscore.cli import group
from btscore.cli.commands import data_command

PRICES = bars(80).drop(pd.bdate_range("2021-02-01", "2021-02-12"))


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    PRICES.rename(columns=str.title).to_csv("spy.csv")
    yields = {"10Y": bars(80, 1, level=4)["close"], "[red]3M\x1b": bars(80, 2, level=1)["close"]}
    pd.DataFrame(yields).to_csv("yields.csv")


def run(*arguments):
    return CliRunner().invoke(data_command, arguments, catch_exceptions=False).stdout


def test_prices_with_features_as_json():
    options = ["--features", "yields.csv", "--lag", "yields=2", "--transform", "10Y=change:1,5"]
    summary = json.loads(run("spy.csv", *options, "--json", "--out", "saved"))
    assert (summary["rows"], summary["first"], summary["frequency"]) == (70, "2021-01-04", "1 day")
    assert summary["longest_gaps"] == [{"after": "2021-01-29", "days": 17}]
    assert summary["columns"][3]["read_from"] == "Close"
    assert [feature["name"] for feature in summary["features"][:2]] == [
        "10Y change",
        "10Y change 5",
    ]
    assert summary["features"][0]["lag"] == "2 trading days"
    assert pd.read_csv("saved/spy-data.csv")["close"].tolist() == PRICES["close"].tolist()


def test_series_are_shown_with_their_names_as_text():
    shown = run("yields.csv")
    assert "yields: 80 rows from 2021-01-04 to 2021-04-23, 1 day apart" in shown
    assert "[red]3M\\x1b" in shown


def test_the_sample_is_the_default():
    assert "NASDAQ: 4,589 rows" in run()


def test_names_that_the_terminal_cannot_encode():
    PRICES["close"].rename("Цена").to_csv("index.csv")
    result = CliRunner(charset="cp1252").invoke(
        group, ["data", "index.csv"], catch_exceptions=False
    )
    assert r"\u0426" in result.stdout
