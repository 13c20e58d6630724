import json
import textwrap

import pytest
from helpers import command, random_bars

PREAMBLE = """
import sys
import backtrader as bt
import pandas as pd

class Cross(bt.Strategy):
    params = dict(period=10, size=1)

    def __init__(self):
        self.average = bt.ind.SMA(period=self.p.period)

    def next(self):
        self.belief = 0.6 if self.data.close[0] > self.average[0] else 0.4
        self.order_target_size(target=self.p.size * (self.belief > 0.5))

def make():
    cerebro = bt.Cerebro(maxcpus=2)
    frame = pd.read_csv("prices.csv", index_col=0, parse_dates=True)
    cerebro.adddata(bt.feeds.PandasData(dataname=frame))
    return cerebro

if __name__ == "__main__":
"""


@pytest.fixture
def attach(tmp_path):
    def run(body, *args, options=("--json",)):
        (tmp_path / "code").mkdir()
        (tmp_path / "code/neighbour.py").write_text("SIZE = 7")
        script = PREAMBLE + textwrap.indent(textwrap.dedent(body), "    ")
        (tmp_path / "code/script.py").write_text(script)
        random_bars(0, 150).to_csv(tmp_path / "prices.csv")
        return command("attach", *options, "code/script.py", *args, cwd=tmp_path)

    return run


def test_a_script_runs_as_under_python_and_cannot_tell(attach, tmp_path):
    done = attach(
        """
        import os, neighbour
        cerebro = make()
        cerebro.addstrategy(Cross, period=int(sys.argv[2]), size=neighbour.SIZE)
        cerebro.addanalyzer(bt.analyzers.SQN)
        cerebro.addwriter(bt.WriterFile)
        [strategy] = cerebro.run()
        print("analyzers", strategy.analyzers.getnames(), "value", cerebro.broker.getvalue())
        os.system("echo from a child")
        cerebro.plot()[0][0].savefig("chart.png")
        os.chdir("code")
        sys.exit()
        """,
        "--out",
        "20",
        options=("--json", "--p-up", "belief"),
    )
    [report] = json.loads(done.stdout)
    assert done.returncode == 0
    assert report["parameters"] == {"period": 20, "size": 7}
    assert report["scores"]["forecast"]["count"] == 129
    assert f"analyzers ['sqn'] value {report['performance']['final_value']}" in done.stderr
    assert "from a child" in done.stderr
    assert "pwa" not in done.stderr
    assert (tmp_path / "chart.png").stat().st_size > 10_000
    assert (tmp_path / "btscore-reports/Cross.json").exists()


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_every_strategy_of_every_cerebro_and_optimisation(attach, method):
    done = attach(
        f"""
        import multiprocessing
        multiprocessing.set_start_method("{method}")
        first, second = make(), make()
        first.optstrategy(Cross, period=[5, 10, 20])
        first.run()
        second.addstrategy(Cross, period=30)
        second.addstrategy(Cross, period=10)
        second.run()
        """
    )
    reports = json.loads(done.stdout)
    assert [report["name"] for report in reports] == [
        f"Cross(period={period})" for period in (5, 10, 20, 30, 10)
    ]
    assert [report["accounting"]["strategies_in_account"] for report in reports] == [1, 1, 1, 2, 2]
    assert all(report["scores"]["trade"]["count"] for report in reports)


def test_an_error_shows_the_scripts_traceback_and_keeps_finished_runs(attach, tmp_path):
    done = attach("cerebro = make()\ncerebro.addstrategy(Cross)\ncerebro.run()\n1 / 0", options=())
    assert done.returncode == 1
    assert done.stderr.splitlines()[1].startswith(f'  File "{tmp_path}/code/script.py"')
    assert "ZeroDivisionError" in done.stderr
    assert (tmp_path / "btscore-reports/comparison.html").exists()


def test_a_script_that_runs_nothing(attach):
    done = attach("make()")
    assert (done.returncode, done.stdout) == (2, "")
    assert "ran no Backtrader strategy" in done.stderr


def test_threads_exit_handlers_and_a_rewrapped_stream(attach):
    done = attach(
        """
        import atexit, io, threading, time
        sys.stdout = io.TextIOWrapper(sys.stdout.buffer, encoding="utf-8")
        atexit.register(print, "goodbye")
        cerebro = make()
        cerebro.addstrategy(Cross)
        threading.Thread(target=lambda: (time.sleep(0.3), cerebro.run())).start()
        """
    )
    assert (done.returncode, len(json.loads(done.stdout))) == (0, 1)
    assert "goodbye" in done.stderr


def test_a_script_goes_on_after_a_plot_that_was_skipped(attach):
    done = attach(
        """
        cerebro = make()
        cerebro.addstrategy(Cross)
        cerebro.run()
        figure = cerebro.plot(object())[0][0]
        figure.axes[0].set_title("Cross")
        figure.savefig("chart.png", dpi=len(list(figure.axes)))
        """
    )
    assert (done.returncode, len(json.loads(done.stdout))) == (0, 1)
    assert "skipped cerebro.plot()" in done.stderr
