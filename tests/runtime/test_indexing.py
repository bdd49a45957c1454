"""Subscripts in compiled kernels mean what they do in NumPy."""

from itertools import product

import numpy as np
import pytest

from sepset.runtime.kernels import forced_mode, kernel

BLOCK = np.arange(60.0).reshape(3, 4, 5) ** 2
BOUNDS = [-9, -4, -1, 0, 2, 3, 4, 9]


@pytest.fixture(autouse=True)
def compiled():
    with forced_mode(compiled=True):
        yield


@kernel
def fingerprint(view):
    total = 0.0
    for row in range(view.shape[0]):
        for column in range(view.shape[1]):
            total += view[row, column] * (1 + 7 * row + column)
    return total, view.shape[0], view.shape[1], view.size


@kernel
def views(block, at, start, stop):
    return (
        fingerprint(block[at]),
        fingerprint(block[at, start:stop]),
        fingerprint(block[start:, at]),
        fingerprint(block[:stop, start:, at]),
        fingerprint(block[start:stop][:, :, at]),
        fingerprint(block[at][start:stop:2]),
    )


@kernel
def swap(table, row, column, value):
    old = table[row, column]
    table[row][column] = value
    return old


@kernel
def fill(table, row, start, stop):
    table[row, start:stop] = -1


def test_views_hold_numpys_cells_whatever_their_bounds():
    for at, start, stop in product([-3, -1, 0, 2], BOUNDS, BOUNDS):
        expected = [
            BLOCK[at],
            BLOCK[at, start:stop],
            BLOCK[start:, at],
            BLOCK[:stop, start:, at],
            BLOCK[start:stop][:, :, at],
            BLOCK[at][start:stop:2],
        ]
        assert list(views(BLOCK, at, start, stop)) == list(map(fingerprint.interpreted, expected))


@pytest.mark.parametrize(
    ("cell", "row", "column"),
    [(float, -1, -200), (bool, np.int8(-2), np.uint8(200)), (np.uint8, np.uint64(1), np.int32(-1))],
)
def test_one_cell_is_read_and_written_in_its_own_type(cell, row, column):
    table = (np.arange(900).reshape(3, 300) % 251).astype(cell)
    expected = table.copy()
    for value in 0, 3:
        assert swap(table, row, column, value) == expected[row, column]
        expected[row, column] = value
        assert np.array_equal(table, expected)


def test_a_number_fills_a_slice():
    for start, stop in product(BOUNDS, BOUNDS):
        table, expected = BLOCK[0].copy(), BLOCK[0].copy()
        fill(table, -2, start, stop)
        expected[-2, start:stop] = -1
        assert np.array_equal(table, expected)
