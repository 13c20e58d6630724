"""Opens that nobody could trade at, splits left in the prices, and the short rate."""

import numpy as np
import pandas as pd
import pytest
from helpers import random_bars

from btscore import Market, read_prices, run
from btscore.data.clock import period
from btscore.data.opens import stale_opens
from btscore.data.rates import arch_file, short_rate
from btscore.errors import DataError, InputError


def gapless(index, real_gaps=False):
    prices = random_bars(0, len(index), index=index)
    prices["open"] = prices["open"].where(
        np.broadcast_to(real_gaps, len(index)), prices["close"].shift().fillna(100)
    )
    ends = prices[["open", "close"]]
    return prices.assign(high=ends.max(axis=1) + 0.3, low=ends.min(axis=1) - 0.3)


def cut(prices, **options):
    bars = Market(prices, **options).prices
    return bars[["open", "high", "low"]].eq(bars["close"], axis=0).all(axis=1)


WEEKDAYS = pd.bdate_range("2020-01-06", periods=300)
SESSIONS = pd.DatetimeIndex([d + pd.Timedelta(hours=h) for d in WEEKDAYS for h in range(10, 16)])


def test_a_stale_or_missing_open_cuts_the_whole_bar():
    assert cut(gapless(WEEKDAYS))[1:].all()
    assert cut(random_bars(0, 300).drop(columns="open")).all()


def test_markets_that_never_pause_keep_their_opens():
    assert not cut(gapless(pd.date_range("2020-01-06", periods=300))).any()
    assert not cut(gapless(pd.date_range("2020-01-06", periods=900, freq="h"))).any()
    assert not cut(gapless(SESSIONS, SESSIONS.hour == 10)).any()
    assert not cut(gapless(WEEKDAYS, WEEKDAYS.day_of_week == 0))[10:].any()


def test_only_the_first_bar_of_a_session_can_be_stale():
    assert list(cut(gapless(SESSIONS))[1:]) == list(SESSIONS.hour[1:] == 10)


def test_the_user_has_the_last_word():
    assert not cut(gapless(WEEKDAYS), opens="real").any()
    assert cut(random_bars(0, 300), opens="stale").all()
    assert "--opens real" in Market(gapless(WEEKDAYS)).notes[0]
    with pytest.raises(InputError, match="real"):
        Market(gapless(WEEKDAYS), opens="rael")


def test_the_lagging_opens_of_a_real_index_are_told_from_sound_ones():
    sp500, nasdaq = (cut(read_prices(arch_file(name))) for name in ("sp500", "nasdaq"))
    assert sp500["2008":"2015"].mean() > 0.9
    assert nasdaq.mean() < 0.01


@pytest.mark.parametrize("share", [0, 0.3, 0.7, 0.9, 1])
def test_no_later_price_changes_a_flag(share):
    rng = np.random.default_rng(1)
    close = 500 + np.cumsum(rng.integers(-4, 5, 300)).astype(float)
    before = np.roll(close, 1)
    open = np.where(rng.random(300) < share, before, before + 0.1 * (close - before) + 0.1)
    time = WEEKDAYS.to_numpy()
    flags = stale_opens(time, open, close)
    assert flags.any()
    for rows in (0, 1, 7, 200):
        assert list(stale_opens(time[:rows], open[:rows], close[:rows])) == list(flags[:rows])


def test_coincidences_in_a_short_feed_keep_their_opens():
    open, close = np.array([[10.0, 11, 12, 14, 13, 16], [11, 12, 13, 12, 15, 17]])
    assert not stale_opens(WEEKDAYS[:6].to_numpy(), open, close, strict=False).any()


def with_split(ratio):
    prices = random_bars(3, 300)
    prices.iloc[:200, :4] *= ratio
    prices.iloc[:200, 4] /= ratio
    return prices


@pytest.mark.parametrize(("ratio", "words"), [(1.5, "3-for-2"), (4, "4-for-1"), (0.1, "1-for-10")])
def test_a_gap_at_a_split_ratio_is_left_to_the_user(ratio, words):
    market = Market(with_split(ratio))
    with pytest.raises(DataError, match=f"2020-10-12 looks like a {words}.*--splits adjust"):
        market.require_settled_splits()
    market.require_settled_splits(first_row=200)
    adjusted, kept = (Market(with_split(ratio), splits=x) for x in ("adjust", "none"))
    np.testing.assert_allclose(adjusted.prices, with_split(1))
    np.testing.assert_allclose(kept.prices, with_split(ratio))
    assert not adjusted.possible_splits
    assert not kept.possible_splits


def test_crashes_and_adjusted_files_raise_no_question(tmp_path):
    assert not Market(with_split(1.7)).possible_splits
    with_split(2).assign(adj_close=lambda x: x["close"]).to_csv(tmp_path / "p.csv")
    assert not Market(read_prices(tmp_path / "p.csv")).possible_splits


@pytest.mark.parametrize("left_in", [1.25, 1])
@pytest.mark.parametrize(
    ("name", "blank", "stated"),
    [("Stock Splits", 0, 1.25), ("splitFactor", 1, 0.8), ("Split", "", "5:4")],
)
def test_a_split_column_adjusts_once(tmp_path, name, blank, stated, left_in):
    column = [stated if row == 200 else blank for row in range(300)]
    with_split(left_in).assign(**{name: column}).to_csv(tmp_path / "p.csv", index_label="date")
    np.testing.assert_allclose(read_prices(tmp_path / "p.csv"), with_split(1))


def test_the_default_rate_is_the_bill_return_and_then_the_target():
    months = np.array(["1981-06-01", "1981-07-01", "2024-01-01", "2024-01-11"], "datetime64[D]")
    earned = short_rate().earned(months)
    table = pd.read_csv(arch_file("frenchdata"), index_col=0)
    assert earned[1] == pytest.approx(table["RF"][198106] / 100)
    assert earned[3] == pytest.approx(0.05375 * 10 / 365)
    assert list(short_rate().over(months).earned(months)) == pytest.approx(list(earned))


def test_a_rate_is_a_number_a_series_or_a_column(tmp_path):
    series = pd.Series(4.0, WEEKDAYS, name="3M")
    series.to_frame().assign(other=9).to_csv(tmp_path / "y.csv")
    for given in (0.04, "0.04", "4%", series, f"{tmp_path / 'y.csv'}:3m"):
        earned = short_rate(given).earned(WEEKDAYS[3:6].to_numpy())
        assert list(earned) == pytest.approx([0, 0.04 / 365, 0.12 / 365])
    for wrong, cure in ((4, "write 0.04"), (tmp_path / "y.csv", "COLUMN"), ("x", "neither")):
        with pytest.raises(InputError, match=cure):
            short_rate(wrong)


@pytest.mark.parametrize(
    ("given", "last"),
    [(2015, "2015-12-31"), ("2016-02", "2016-02-29"), ("2016/2/3", "2016-02-03")],
)
def test_an_end_includes_all_of_its_period(given, last):
    assert period("end", given)[1] == np.datetime64(f"{last}T23:59:59.999999")


def test_a_split_before_the_span_is_not_noted():
    market = Market(with_split(2), splits="adjust")
    notes = [run("buy-and-hold", market, start=start).notes for start in ("2020-06", "2020-11")]
    assert ["split" in " ".join(each) for each in notes] == [True, False]
