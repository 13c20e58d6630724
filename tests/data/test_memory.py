"""Memory follows the size of a file. `benchmarks/bench_data.py --limits` tries the limits."""

import tracemalloc

import pytest
from data.made_up import bars

from btscore import read_prices
from btscore.data.readers import files
from btscore.errors import DataError


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz", "a.zip"])
def test_a_small_file_takes_little(tmp_path, name):
    bars(260).to_csv(path := tmp_path / name)
    read_prices(path)
    tracemalloc.start()
    try:
        read_prices(path)
        assert tracemalloc.get_traced_memory()[1] < 5e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
def test_the_limit_on_cells(tmp_path, monkeypatch, name):
    (bars(50).to_csv if name == "a.csv" else bars(50).to_parquet)(tmp_path / name)
    monkeypatch.setattr(files, "MAX_CELLS", 306)
    assert len(read_prices(tmp_path / name)) == 50
    monkeypatch.setattr(files, "MAX_CELLS", 299)
    with pytest.raises(DataError, match="cells; the limit is 299"):
        read_prices(tmp_path / name)
