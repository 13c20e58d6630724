"""The cache for functions of arrays."""

import numpy as np

from btscore.arrays import merged, remembered, rows_where


def test_a_result_is_reused_only_for_equal_contents_and_cannot_be_spoilt():
    calls = []

    @remembered
    def doubled(first, others):
        calls.append(first)
        return [2 * x for x in (first, *others)]

    values, other = np.array([1.0, np.nan]), np.zeros(2)
    for _ in range(3):
        result = doubled(values.copy(), [other])
        assert result[0][0] == 2
        result[0][0] = 7
    assert len(calls) == 1

    other[1] = 4
    assert doubled(values, [other])[1][1] == 8
    assert doubled(values, [other.reshape(1, 2)])[1].shape == (1, 2)
    assert doubled(values, [other.view(np.int64)])[1].dtype == np.int64


def test_plain_arguments_count_as_they_were_at_the_call():
    scaled, options = remembered(lambda x, options: x * options["by"]), {"by": 2}
    assert scaled(np.ones(1), options) == 2
    options["by"] = 3
    assert scaled(np.ones(1), options) == 3


def test_long_arrays_are_not_kept():
    calls, values = [], np.zeros(200_000)
    count = remembered(lambda x: calls.append(len(x)))
    count(values), count(values)
    assert len(calls) == 2


def test_shortcuts_give_what_the_plain_operations_do():
    rng = np.random.default_rng(0)
    for size in rng.integers(0, 6, 200):
        flags, first = rng.random(size) < 0.7, np.sort(rng.integers(0, 9, size)) * 1.0
        assert np.array_equal(first[rows_where(flags)], first[flags])
        for calendars in ([first], [first, first], [first, first[flags]]):
            assert np.array_equal(merged(calendars), np.unique(np.concatenate(calendars)))
