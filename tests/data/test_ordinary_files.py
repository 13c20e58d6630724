"""Files with a second table, an odd header, another encoding or another calendar."""

import tarfile

import numpy as np
import pandas as pd
import pytest
from data.made_up import bars

from btscore import Market, read_prices, read_series
from btscore.errors import DataError

PRICES = bars(30)
MONTHS = "".join(f"{2015 + at // 12}{at % 12 + 1:02},{at}.5,1.25\n" for at in range(24))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "file.csv"


@pytest.mark.parametrize(
    "second",
    [
        "\n By year\n,Alpha,Beta\n  2015,1.5,2.5\n  2016,1.5,2.5\n\nThe end\n",
        "\nTop 10, equally weighted\n,Alpha,Beta\n" + MONTHS.replace("1.25", "7.5"),
        "\nBy year\n2015,1.5,2.5\n",
        ",,\nPaid,Amount,Tax,Net\n201503,0.5,0.1,0.4\n201603,0.5,0.1,0.4\n",
    ],
    ids=["years", "same months", "no header", "wider"],
)
def test_a_second_table_is_left_out_with_a_note(path, second):
    path.write_text("Factors\n\n,Alpha,Beta\n" + MONTHS + second.replace("10, e", "10 e"))
    series = read_series(path)
    assert series.to_dict("list") == {"Alpha": [at + 0.5 for at in range(24)], "Beta": [1.25] * 24}
    assert "first table only, and left out another from row 28" in Market(series["Alpha"]).notes[0]


def test_a_table_that_goes_on_after_a_title_is_read_whole(path):
    path.write_text(PRICES[:20].to_csv() + "\nNext page\n" + PRICES[15:].to_csv())
    np.testing.assert_array_equal(read_prices(path), PRICES)
    for remark in ("\nHalted,see below\n", "\nNew year\n"):
        path.write_text(PRICES[:20].to_csv() + remark + PRICES[20:].to_csv(header=False))
        np.testing.assert_array_equal(read_prices(path), PRICES)
    path.write_text(PRICES[:20].to_csv() + "\n" + PRICES.iloc[20:, ::-1].to_csv())
    with pytest.raises(DataError, match="second table"):
        read_prices(path)


@pytest.mark.parametrize("separator", [",", " ", "\t"])
@pytest.mark.parametrize("names", [["gold"], ["gold", "oil"], ["3 Month", "10 Year"]])
def test_a_header_with_no_cell_over_the_dates(path, names, separator):
    frame = PRICES.iloc[:, : len(names)].set_axis(names, axis=1)
    frame.to_csv(path, sep=separator, index_label=False)
    assert read_series(path).to_dict("list") == frame.to_dict("list")


@pytest.mark.parametrize("name", ['Pipe 2"\nwide', '"a"', "Yield\n2024", "a\r\n100 b", 'a,"\n'])
def test_quotes_and_line_breaks_in_a_header(path, name):
    PRICES[["open", "close"]].rename(columns={"open": name}).to_csv(path)
    series = read_series(path)
    assert list(series) == [" ".join(name.split()), "close"]
    np.testing.assert_array_equal(series, PRICES[["open", "close"]])


@pytest.mark.parametrize(
    ("encoding", "header"),
    [
        ("gbk", "日期 开盘 最高 最低 收盘 成交量"),
        ("shift_jis", "日付 始値 高値 安値 終値 出来高"),
        ("euc_kr", "날짜 시가 고가 저가 종가 거래량"),
        ("cp1250", "Data Otwarcie Najwyższy Najniższy Zamknięcie Wolumen"),
        ("cp1251", "Дата Открытие Макс Мин Закрытие Объем"),
        ("utf-16-le", "Date Open High Low Close Volume"),
    ],
)
def test_other_encodings_are_asked_for_and_then_read(path, encoding, header):
    date, *names = header.split()
    PRICES.set_axis(names, axis=1).to_csv(path, index_label=date, encoding=encoding)
    for read in (read_prices, read_series):
        with pytest.raises(DataError, match="--encoding"):
            read(path)
        np.testing.assert_array_equal(read(path, encoding=encoding), PRICES)


def test_western_names_need_no_encoding(path):
    names = ["Variação", "Größe (m³)", "Prix €/t", "Año", "Nº"]
    PRICES.set_axis(names, axis=1).to_csv(path, encoding="cp1252")
    assert list(read_series(path)) == names
    for encoding in ("nonsense", "utf-8", "base64"):
        with pytest.raises(DataError, match=f"--encoding {encoding}"):
            read_series(path, encoding=encoding)


@pytest.mark.parametrize(
    "form",
    [
        "1402/01/{}",
        "{}/01/2567",
        "113/01/{}",
        "R6.1.{}",
        "令和6年1月{}日",
        "140201{}",
        "2567-01-{}",
    ],
)
def test_dates_of_another_calendar_are_named(path, form):
    frame = pd.DataFrame({"Date": [form.format(day) for day in range(10, 28)], "Close": 1850.5})
    frame.to_csv(path, index=False)
    for read in (lambda: read_prices(path), lambda: Market(frame)):
        with pytest.raises(DataError, match="another calendar"):
            read()


def test_other_archives(path):
    for suffix in (".csv.bz2", ".csv.xz", ".tar.gz"):
        PRICES.to_csv(packed := path.with_suffix(suffix))
        np.testing.assert_array_equal(read_prices(packed), PRICES)
    tarfile.open(packed, "w:gz").close()
    with pytest.raises(DataError, match="0 files"):
        read_prices(packed)


def test_a_sheet_or_an_encoding_that_cannot_apply_is_refused(path):
    PRICES.to_csv(path)
    PRICES.to_excel(book := path.with_suffix(".xlsx"), sheet_name="A")
    assert len(read_prices(book, sheet="a")) == 30
    for file, option in ((path, "sheet"), (book, "sheet"), (book, "encoding")):
        with pytest.raises(DataError, match=f"--{option}"):
            read_prices(file, **{option: "gbk"})
