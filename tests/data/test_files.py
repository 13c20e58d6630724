"""One made-up table, written in many shapes, must read back the same."""

import gzip
import zipfile

import numpy as np
import pandas as pd
import pytest
from data.made_up import bars

from btscore import Market, read_prices, read_series
from btscore.data.readers import files
from btscore.errors import DataError

PRICES = bars(30)
HEADER = "Date,Open,High,Low,Close,Volume"
GERMAN = str.maketrans(",.", ".,")


def text(header=HEADER, sep=",", day="%Y-%m-%d", number="{:.2f}".format, row="{}", frame=PRICES):
    lines = [header.replace(",", sep)] if header else []
    for time, values in zip(frame.index, frame.to_numpy(), strict=True):
        when = day(time) if callable(day) else time.strftime(day)
        lines.append(row.format(sep.join([when, *map(number, values)])))
    return "\n".join(lines) + "\n"


def with_line(line, at=5, table=None):
    lines = (table or text()).splitlines()
    return "\n".join([*lines[: at - 1], line, *lines[at - 1 :]]) + "\n"


@pytest.fixture
def write(tmp_path):
    def write(content, name="file.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


def assert_prices(read, expected=PRICES):
    np.testing.assert_allclose(read, expected, rtol=1e-12)
    assert list(read.index.date) == list(expected.index.date)


SPANISH = "Fecha,Apertura,Máximo,Mínimo,Último,Vol."
SHAPES = {
    "plain": text(),
    "tabs": text(sep="\t"),
    "pipes": text(sep="|"),
    "aligned with spaces": text(sep="   "),
    "padded and quoted": text(sep=", ", number='"{:,.2f}"'.format),
    "german": text(
        "Datum,Eröffnung,Hoch,Tief,Schlusskurs,Volumen",
        ";",
        "%d.%m.%Y",
        lambda x: f"{x:,.2f} €".translate(GERMAN),
    ),
    "french": text(
        "Date,Ouverture,Plus haut,Plus bas,Clôture,Volume",
        ";",
        lambda t: f"{t.day} {['janv.', 'févr.'][t.month - 1]} {t.year}",
        lambda x: f"{x:,.2f}".replace(",", "\u202f").replace(".", ","),
    ),
    "swiss": text(sep=";", number=lambda x: f"CHF {x:,.2f}".replace(",", "'")),
    "dollars and millions": text(number=lambda x: f"{x / 1e6}M" if x > 1e5 else f"${x}"),
    "windows-1252": text(SPANISH).replace("\n", "\r\n").encode("cp1252"),
    "utf-16": text(SPANISH, "\t").encode("utf-16"),
    "byte-order mark": text(SPANISH).encode("utf-8-sig"),
    "cyrillic": text("Дата,Откр.,Макс.,Мин.,Цена,Объём"),
    "chinese": text("日期,开盘,最高,最低,收盘,成交量", day="%Y年%m月%d日"),
    "american dates": text(day=lambda t: f"{t.month}/{t.day}/{t.year}"),
    "short years": text(day="%d/%m/%y"),
    "short years first": text(day="%y-%m-%d"),
    "month names": text(day='"%A, %B %d, %Y"'),
    "day-month-year": text(day="%d-%b-%y"),
    "twelve-hour clock": text(day="%m/%d/%Y 4:00:00 PM"),
    "packed dates": text(day="%Y%m%d"),
    "packed, day first": text(day="%d%m%Y"),
    "packed, short years": text("<DTYYMMDD>" + HEADER[4:], day="%y%m%d"),
    "dotted times": text(day="%d/%m/%Y 17.30.00"),
    "ctime": text(day="%a %b %d 16:00:00 %Y"),
    "javascript": text(day="%a %b %d %Y 00:00:00 GMT+0530 (India Standard Time)"),
    "eastern time": text(day="%Y-%m-%d 16:00 ET"),
    "mid prices": text("window_start,mid_o,mid_h,mid_l,mid_c,v", day=lambda t: str(t.value)),
    "large numbers before an epoch": PRICES.iloc[:, ::-1]
    .assign(t=PRICES.index.asi8)
    .to_csv(index=False),
    "dividend rows": with_line(
        "2021-01-06,0.22 Dividend", 5, text() + "2021-01-07,4:1 Stock Splits,,,,\n"
    ),
    "remarks on some rows": with_line("2021-01-09,,,,,,a,b", 9, text(HEADER + ",Remark") + "End\n"),
    "units in the names": text("Date,Open (USD),High (USD),Low (USD),Close (USD),Volume"),
    "a percentage first": text("Date,Close %" + HEADER[4:], day="%Y-%m-%d,0.5"),
    "adjusted only": text("date,adj_open,adj_high,adj_low,adj_close,volume"),
    "epoch": text(day=lambda t: str(int(t.timestamp()))),
    "epoch that changes unit": text(day=lambda t: str(t.value // (10**6 if t.month < 2 else 1000))),
    "spreadsheet serials": text(day=lambda t: str((t - pd.Timestamp("1899-12-30")).days)),
    "split dates": text("Year,Month,Day" + HEADER[4:], day="%Y,%m,%d"),
    "zulu": text(day="%Y-%m-%dT00:00:00.000Z"),
    "gmt offset": text(day="%d.%m.%Y 00:00:00.000 GMT+0100"),
    "newest first": text(frame=PRICES[::-1]),
    "no header": text("", day="%Y.%m.%d,00:00"),
    "no header, epoch": text("", day=lambda t: str(t.value // 10**6), row="{},1609804799999,7,0"),
    "brackets": text(
        "<TICKER>,<PER>,<DATE>,<TIME>,<OPEN>,<HIGH>,<LOW>,<CLOSE>,<VOL>,<OPENINT>",
        day="ABC.US,D,%Y%m%d,000000",
        row="{},0",
    ),
    "numbered names": text("timestamp,1. open,2. high,3. low,4. close,5. volume"),
    "terminal names": text("Dates,PX_OPEN,PX_HIGH,PX_LOW,PX_LAST,PX_VOLUME"),
    "exchange names": text(
        "Date,Open Price,High Price,Low Price,Close Price,Shares Traded,Prev Close,Last Price",
        row="{},1,2",
    ),
    "R": text("A.Open,A.High,A.Low,A.Close,A.Volume", " ", '"%Y-%m-%d"'),
    "row numbers": PRICES.reset_index().to_csv(),
    "three headers": "Price" + HEADER[4:] + "\nTicker,A,A,A,A,A\n" + text("Date,,,,,"),
    "units below": with_line(",USD,USD,USD,USD,shares", 2),
    "titles and notes": "Prices of A, daily\nAs of,2021-03-01\n\n" + text() + "\nSource: B, 2021\n",
    "total": text() + "Total,,,,,123456\n",
    "blank rows": with_line(",,,,,", 9, with_line("")),
    "header again": with_line(HEADER),
    "missing markers": with_line("2021-01-09,null,N/A,-,.,#N/A"),
    "exact duplicate": with_line(text().splitlines()[3]),
    "trailing separator": text(row="{},"),
    "remarks": text(HEADER + ",Remark", row='{},"one, two\nthree"'),
    "stray quote": text(HEADER + ",Remark", row="{},x").replace(",x", ',"x', 1),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_each_shape_gives_the_same_prices(write, shape):
    assert_prices(read_prices(write(SHAPES[shape])).iloc[:, :5])


def test_workbooks_parquet_and_archives(tmp_path, write):
    PRICES.to_excel(tmp_path / "a.xlsx", startrow=3, startcol=1)
    PRICES.to_parquet(tmp_path / "a.parquet")
    PRICES.reset_index().to_parquet(tmp_path / "b.parquet")
    write(gzip.compress(text().encode()), "a.csv.gz")
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.csv", text())
    for path in tmp_path.iterdir():
        assert_prices(read_prices(path))


def test_several_sheets_need_a_choice(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "a.xlsx") as book:
        (PRICES / 1000).to_excel(book, sheet_name="A")
        PRICES.to_excel(book, sheet_name="B")
    with pytest.raises(DataError, match="--sheet"):
        read_prices(path)
    assert_prices(read_prices(path, sheet="a"), PRICES / 1000)


@pytest.mark.parametrize("shape", ["price first", "ticker first", "long", "workbook"])
def test_several_tickers_need_a_choice(tmp_path, shape):
    both = {"A": PRICES * 2, "BRK-B": PRICES}
    wide = pd.concat(both, axis=1, names=["Ticker", "Price"])
    frames = {"ticker first": wide, "long": pd.concat(both, names=["Symbol"])}
    frame = frames.get(shape, wide.swaplevel(axis=1).sort_index(axis=1))
    path = tmp_path / ("a.xlsx" if shape == "workbook" else "a.csv")
    (frame.to_excel if shape == "workbook" else frame.to_csv)(path)
    with pytest.raises(DataError, match=r"several tickers.*--ticker"):
        read_prices(path)
    assert_prices(read_prices(path, ticker="brk-b"))
    assert_prices(Market(frame, ticker="BRK-B").prices)
    assert Market(PRICES, read_series(path)).features.shape[1] == 2


REFUSALS = {
    r"row 5: '12x' in Close is not a number": with_line("2021-01-09,1,2,1,12x,5"),
    r"row 7: 'abc'": "Title\n\n" + with_line("2021-01-09,1,2,1,abc,5"),
    r"row 5: '1,5'.*another decimal mark": with_line('2021-01-09,1,2,1,"1,5",5'),
    r"rows 2 and 5: different values for 2021-01-04.*--keep": with_line("2021-01-04,1,2,1,2,5"),
    r"row 5: '2021-02-30' is not a date": with_line("2021-02-30,1,2,1,2,5"),
    r"row 2: '2021-13-01' is not a date": with_line("2021-13-01,1,2,1,2,5", 2),
    r"row 32: '2021-14-01' is not a date": text() + "2021-14-01,1,2,1,2,5",
    r"row 5: '' is not a date": with_line(",1,2,1,2,5"),
    r"row 5: '01/23/2021' is not": with_line("01/23/2021,1,2,1,2,5", 5, text(day="%d/%m/%Y")),
    r"row 5: more cells": with_line("2021-01-09,1,500.1,1501,1499,1500,5"),
    r"row 5: 5 cells": with_line("2021-01-09,1500,1499,1500,90000"),
    r"row 5: a second table": with_line("Date,Close,High,Low,Open,Volume"),
    r"row 2: '04/01/2021'.*--day-first": text(day="%d/%m/%Y", frame=PRICES[:5]),
    r"row 2: '1,234'.*--decimal": 'Date,Close\n2021-01-04,"1,234"\n2021-01-05,"1,250"\n',
    r"row 2: '1.234'.*--decimal": "Date;Close\n2021-01-04;1.234\n2021-01-05;1.250\n",
    r"row 3: '1.002'.*--decimal": "Date,Close\n2021-01-04,998\n2021-01-05,1.002\n",
    r"no column is named as a close.*--close": text("Date,a,b,c1,d,e"),
    r"no column is named as a close among column 2": text("", frame=PRICES.iloc[:, [3, 1, 2, 0]]),
    r"several tickers: USD and EUR": "Date,USD Close,EUR Close\n2021-01-04,1,2\n",
    r"row 2: '1,234'.*another": 'Date,Close\n2021-01-04,"1,234"\n2021-01-05,1.2\n2021-01-06,1.3\n',
    r"row 2.*32nds": text(number=lambda x: f"110'{int(x) % 32:02}5"),
    r"two columns named 'Close'": text("Date,Open,High,Close,Close,Volume"),
    r"several columns of different dates": "Date,a,Date,b\n2021-01-04,1,2021-01-05,2\n",
    r"holds both a date and a number": "<html><body>Not found</body></html>",
}


@pytest.mark.parametrize("message", REFUSALS)
def test_what_would_be_a_guess_is_refused(write, message):
    with pytest.raises(DataError, match=rf"^file\.csv.*{message}"):
        read_prices(write(REFUSALS[message]))


def test_options_settle_what_is_open(write):
    days = write("Date,Close\n01/02/2021,1\n01/03/2021,2\n")
    assert read_prices(days, day_first=True).index[1] == pd.Timestamp("2021-03-01")
    assert read_prices(days, day_first=False).index[1] == pd.Timestamp("2021-01-03")
    marks = write("Date;Close\n2021-01-04;1.234\n")
    assert [read_prices(marks, decimal=mark)["close"].item() for mark in ".,"] == [1.234, 1234]
    twice = write("Date,x,y\n2021-01-04,1,5\n2021-01-04,2,6\n")
    assert read_prices(twice, close="Y", keep="last")["close"].item() == 6


def test_another_column_can_show_the_decimal_mark(write):
    path = write('Date,Price,Change %\n2021-01-04,"4,275","0,5%"\n2021-01-05,"4,310","-1,25%"\n')
    assert read_series(path).to_numpy().tolist() == [[4.275, 0.5], [4.31, -1.25]]


def test_signs_and_stand_ins(write):
    cells = ["-999", "(1.5)", "\u22122.5", "3.5-", "+4", "1.5e-3", "2.5K", '"1,23,456.5"', "inf"]
    path = write("Date,x\n" + "".join(f"2021-01-1{at},{x}\n" for at, x in enumerate(cells)))
    expected = [np.nan, -1.5, -2.5, -3.5, 4, 0.0015, 2500, 123456.5, np.nan]
    np.testing.assert_array_equal(read_series(path)["x"], expected)


@pytest.mark.parametrize("name", ["Adj Close", "Adj. Schluss**", "Cierre ajus.", "調整後終値"])
def test_adjusted_close_scales_all_four_prices(write, name):
    frame = PRICES.assign(adjusted=PRICES["close"] / 2)
    path = write(text(f"{HEADER},{name}", number=str, frame=frame))
    assert_prices(read_prices(path), PRICES * [0.5, 0.5, 0.5, 0.5, 1])
    assert_prices(read_prices(path, adjust=False))


def test_a_rounded_adjustment_does_not_hide_copied_opens(write):
    frame = PRICES.assign(open=PRICES["close"].shift(), adjusted=PRICES["close"] / 70)
    prices = Market(read_prices(write(text(HEADER + ",Adj Close", frame=frame)))).prices
    assert prices["open"].equals(prices["close"])


@pytest.mark.parametrize("freq", ["B", "7h"])
@pytest.mark.parametrize("zone", ["America/New_York", "Europe/London"])
def test_offsets_that_change_keep_the_local_clock(write, zone, freq):
    local = bars(100, freq=freq, start="2021-03-08")
    read = read_prices(write(local.tz_localize(zone).to_csv()))
    assert list(read.index) == list(local.tz_localize(zone).index)
    assert Market(read).prices.index.equals(local.index)


@pytest.mark.parametrize(
    ("header", "day"),
    [
        ("Date,Time", "%Y.%m.%d,%H:%M"),
        ("Date,Time", "%Y%m%d,%H%M"),
        ("Time", "%Y%m%d %H%M%S"),
        ("Time", "%Y%m%d%H%M"),
        ("Time", "%b %d %Y %I:%M %p"),
        ("Date,Time", "%y%m%d,%H%M%S"),
        ("Time", "%Y%m%d %H%M%S000"),
    ],
)
def test_times_of_day(write, header, day):
    frame = bars(30, freq="55min")
    read = read_prices(write(text(header + HEADER[4:], day=day, frame=frame)))
    assert read.index.equals(frame.index)


def test_series_under_rows_of_description(write):
    path = write(
        "Description,Long rate,Short rate\nUnit:,Percent,Percent\nMultiplier:,1,1\n"
        "Time Period,L.B,S.B\n2021-01-04,ND,ND\n2021-01-05,1.5,\n2021-01-06,1.25,0.00\n"
    )
    series = read_series(path)
    assert list(series) == ["L.B", "S.B"]
    np.testing.assert_array_equal(series, [[np.nan] * 2, [1.5, np.nan], [1.25, 0]])


def test_a_row_per_series_becomes_wide(write):
    path = write("Date,Tenor,Value\n2021-01-04,1Y,1\n2021-01-04,2Y,2\n2021-01-05,1Y,3\n")
    series = read_series(path)
    assert list(series) == ["Value/1Y", "Value/2Y"]
    np.testing.assert_array_equal(series, [[1, 2], [3, np.nan]])


@pytest.mark.parametrize(
    "period", ["2021-04", "2021M04", "202104", "Apr 2021", "Apr-21", "2021-Q2"]
)
def test_periods_are_dated_by_their_first_day(write, period):
    assert read_series(write(f"Date,x\n{period},1.5\n")).index[0] == pd.Timestamp("2021-04-01")


def test_what_was_dropped_is_counted(write):
    table = with_line("2021-01-09,,,,,", 9, SHAPES["exact duplicate"]) + "The end\n"
    assert Market(read_prices(write(table))).notes[:3] == [
        "file.csv: skipped 1 row with no date, from row 34.",
        "file.csv: dropped 1 row with no close.",
        "file.csv: dropped 1 duplicate row.",
    ]


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx", "a.parquet", "a.zip", "a.csv.gz", "a.xls"])
@pytest.mark.parametrize("content", [b"", np.random.default_rng(0).bytes(500)], ids=len)
def test_damaged_files_get_a_message(write, name, content):
    with pytest.raises(DataError, match=name):
        read_prices(write(content, name))


def test_limits(write, monkeypatch):
    monkeypatch.setattr(files, "MAX_ROWS", 10)
    with pytest.raises(DataError, match="31 rows; the limit is 10"):
        read_prices(write(text()))
    monkeypatch.setattr(files, "MAX_BYTES", 1000)
    for path in (write(text()), write(gzip.compress(b"0" * 5000), "a.gz")):
        with pytest.raises(DataError, match="GB, the limit"):
            read_prices(path)


def test_hours_without_minutes(write):
    frame = bars(30, freq="h")
    assert read_prices(write(text(day="%Y-%m-%d %I-%p", frame=frame))).index.equals(frame.index)


def test_a_year_and_a_month_in_two_columns(write):
    series = read_series(write("Year,Month,x\n2021,11,1.5\n2021,12,2.5\n2022,1,3.5\n"))
    assert list(series["x"].items())[1] == (pd.Timestamp("2021-12-01"), 2.5)


def test_series_that_two_codes_tell_apart(write):
    keys = ["low,1", "low,5", "top,1", "top,5"]
    rows = [f"2021-01-0{day},{key},{day}.{at}5\n" for day in "45" for at, key in enumerate(keys)]
    series = read_series(write("Date,Kind,Tenor,Value\n" + "".join(rows)))
    assert series.shape == (2, 4)
    assert series["Value/top 1"].tolist() == [4.25, 5.25]


def test_dates_that_a_spreadsheet_half_converted_are_refused(tmp_path):
    days = [
        t.replace(month=t.day, day=t.month) if t.day < 13 else f"{t:%m/%d/%Y}" for t in PRICES.index
    ]
    PRICES.set_axis(pd.Index(days, name="Date")).to_excel(path := tmp_path / "a.xlsx")
    with pytest.raises(DataError, match="swapped days and months"):
        read_prices(path)
