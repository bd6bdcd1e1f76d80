"""The vector intrinsics against numpy."""

import numba
import numpy as np
import pytest

from graphclust.runtime.intrinsics import approximate_log2
from graphclust.runtime.row_vectors import (
    WIDTH,
    add_scaled,
    compute_squared_distance,
    create_rows,
    load_row,
    scale_vector,
    store_row,
)


def test_row_vectors_match_numpy():
    @numba.njit
    def combine_rows(rows):
        store_row(rows, 2, add_scaled(scale_vector(3.0, load_row(rows, 0)), -0.5, load_row(rows, 1)))
        return compute_squared_distance(load_row(rows, 0), load_row(rows, 1))

    rows = create_rows(3)
    rows[:] = np.random.default_rng(0).normal(size=(3, WIDTH))
    assert rows.ctypes.data % 64 == 0
    assert combine_rows(rows) == pytest.approx(np.square(rows[0] - rows[1]).sum(), rel=1e-5)
    assert rows[2] == pytest.approx(3 * rows[0] - rows[1] / 2, abs=1e-5)


def test_approximate_log2_is_close_and_increasing():
    compute_log = numba.njit(lambda value: approximate_log2(value))
    values = np.sort(10 ** np.random.default_rng(0).uniform(-300, 300, 2000))
    logs = np.array([compute_log(value) for value in values])
    assert logs == pytest.approx(np.log2(values), abs=0.008)
    assert (np.diff(logs) > 0).all()
