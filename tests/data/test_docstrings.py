"""The examples in the reference docstrings run."""

import doctest
import inspect

import pytest

import btscore


@pytest.mark.parametrize(
    "name", ["Market", "read_prices", "read_series", "load_sample", "load_yahoo"]
)
def test_example(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    item = getattr(btscore, name)
    scope = dict(vars(inspect.getmodule(item)))
    example = doctest.DocTestParser().get_doctest(inspect.getdoc(item), scope, name, None, 0)
    assert example.examples
    assert not doctest.DocTestRunner().run(example).failed
