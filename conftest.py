import compileall
import os
import sys
from pathlib import Path

import pytest


def pytest_configure(config):
    """Many tests start the command, which should neither compile itself nor spin up threads."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if not hasattr(config, "workerinput"):
        compileall.compile_dir(Path(__file__).parent / "btscore", quiet=2)


class _OfflineYahoo:
    """An import hook: once yfinance is imported, any real request by its sessions fails the test.

    `pytest.fail` raises no `Exception`, so nothing can take it for a failed download.
    """

    def find_spec(self, name, *_):
        if name == "yfinance":
            import curl_cffi.requests
            import requests

            curl_cffi.requests.Session.request = requests.Session.request = self.refuse

    @staticmethod
    def refuse(*_, **__):
        pytest.fail("A test tried to use the network. Use tests/data/fake_yahoo.py.")


sys.meta_path.insert(0, _OfflineYahoo())


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and os.environ.get("CI") != "true":
        pytest.skip("slow: set CI=true to run it")


@pytest.fixture(autouse=True)
def _own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("BTSCORE_CACHE", str(tmp_path_factory.getbasetemp() / "cache"))


@pytest.fixture(autouse=True)
def _doctests_write_elsewhere(request, monkeypatch):
    if isinstance(request.node, pytest.DoctestItem):
        monkeypatch.chdir(request.getfixturevalue("tmp_path"))
