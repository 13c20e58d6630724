"""Work just under the limits on reports, comparisons and models, with the address space capped.

It needs Linux, 5 GB of disk, 20 GB of memory and some minutes. `bench_data.py --limits` does the
same for files and features.
"""

import tempfile
from pathlib import Path

from bench_data import capped

HERE = str(Path(__file__).parent)
MADE = f"import sys; sys.path.insert(0, {HERE!r}); from bench_page import long_report; "
BARS_OF_THE_LARGEST_REPORT = 7_000_000

with tempfile.TemporaryDirectory() as folder:
    path = str(Path(folder, "large.json"))
    saving = f"{MADE}long_report({BARS_OF_THE_LARGEST_REPORT}).save({path!r})"
    capped("saving a large report", saving, cap=20 * 10**9)
    size = Path(path).stat().st_size / 2**30
    capped(f"opening its {size:.2f} GiB", f"btscore.load_report({path!r}).performance")
many = "btscore.compare([long_report(2500, seed) for seed in range(2000)]).to_dict()"
capped("comparing 2,000 reports of 2,500 bars", MADE + many)
rows = "x = np.random.default_rng(0).normal(size=(20_000, 8)); "
capped("kde on 20,000 rows", rows + "btscore.walk_forward(x, x[:, 0] > 0, model='kde')")
grid = (
    "{'band': np.linspace(0, 0.5, 1000), 'max_exposure': np.linspace(0.1, 0.9, 50), 'warmup': 20}"
)
search = f"btscore.sweep({grid}, end='1999-06', jobs=1).save('{{}}')"
with tempfile.TemporaryDirectory() as folder:  # the limit of a sweep is twenty times this
    capped("a sweep of 50,000 settings", search.replace("{}", f"{folder}/all.csv"))
