import itertools

import mpmath
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog, nnls

import scalefx as sfx


def exact_margin(x, y):
    """Tries every set of support rows at 120 digits. None if no set gives a separator."""
    with mpmath.workdps(120):
        signed = [
            [(2 * int(t) - 1) * mpmath.mpf(v) for v in (*row, 1)]
            for row, t in zip(x.tolist(), y, strict=True)
        ]
        for size in range(1, min(len(x), x.shape[1] + 1) + 1):
            for support in map(mpmath.matrix, itertools.combinations(signed, size)):
                try:
                    dual = mpmath.lu_solve(support * support.T, mpmath.ones(size, 1))
                except ZeroDivisionError:
                    continue
                w = support.T * dual
                if min(dual) >= 0 and min(mpmath.matrix(signed) * w) >= 1 - mpmath.mpf("1e-30"):
                    return float(1 / mpmath.norm(w))
    return None


def assert_exact(x, y, tolerance=1e-6):
    found, margin = sfx.diagnose(x, y), exact_margin(x, y)
    assert found.separable == (margin is not None)
    radius = np.linalg.norm(np.c_[x, np.ones(len(x))], axis=1).max()
    assert found.radius == pytest.approx(radius, rel=1e-12)
    if margin is None:
        assert found.margin is found.mistake_bound is None
        assert "not separable" in str(found)
    else:
        np.testing.assert_allclose(found.margin, margin, rtol=tolerance)
        np.testing.assert_allclose(found.mistake_bound, (radius / margin) ** 2, rtol=3 * tolerance)
    return found


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(0, 999), st.integers(2, 6), st.integers(1, 4), st.sampled_from([0, 3, 9]))
@example(998, 3, 3, 9)
def test_any_units_and_offsets(seed, rows, columns, decades):
    rng = np.random.default_rng(seed)
    offsets = 10 ** rng.uniform(0, min(decades, 6), columns)
    x = (rng.normal(size=(rows, columns)) + offsets) * 10 ** rng.uniform(-decades, decades, columns)
    assert_exact(x, np.arange(rows) % 2)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(0, 999), st.integers(2, 6), st.integers(1, 4))
def test_ties_and_repeated_rows(seed, rows, columns):
    x = np.random.default_rng(seed).integers(0, 3, (rows, columns))
    assert_exact(x, np.arange(rows) % 2)


@pytest.mark.parametrize("origin", [1001.6, 1.7e9, 1_700_000_000 * 10**9])
def test_a_threshold_far_from_zero(origin):
    assert assert_exact(origin + np.arange(6)[:, None], np.arange(6) >= 3).separable


@pytest.mark.parametrize("unit", [1e-200, 1e200])
@pytest.mark.parametrize("columns", [1, 5])
def test_units_whose_squares_leave_float64(unit, columns):
    x = unit * np.outer([-2, -1, 1, 3], np.ones(columns))
    found = sfx.diagnose(x, [0, 0, 1, 1])
    length = unit * columns**0.5
    np.testing.assert_allclose([found.margin, found.radius], [length, max(1, 3 * length)])


def test_wide_rows_with_one_repeated_under_the_other_label():
    x = np.random.default_rng(0).normal(100, 1, (4, 30))
    assert assert_exact(np.r_[x, x[:1]], [0, 1, 0, 1, 0]).separable
    assert not assert_exact(np.r_[x, x[:1]], [0, 1, 0, 1, 1]).separable


@pytest.mark.parametrize("shape", [(30_000, 4), (600, 40), (60, 200)])
def test_large_data_matches_one_whole_solve(shape):
    rng = np.random.default_rng(0)
    x = rng.normal(size=shape)
    y = x.sum(axis=1) > 0.5
    signed = np.c_[x, np.ones(len(x))] * (2 * y - 1)[:, None]
    _, residual = nnls(np.r_[signed.T, [np.ones(len(x))]], np.eye(shape[1] + 2)[-1])
    assert sfx.diagnose(x, y).margin == pytest.approx(residual / np.sqrt(1 - residual**2), 1e-6)


def test_one_wrong_label_among_many_is_found():
    x = np.random.default_rng(0).normal(size=(3_000, 3))
    y = x[:, 0] > 0
    y[1234] ^= True
    signed = np.c_[x, np.ones(len(x))] * (2 * y - 1)[:, None]
    assert linprog(np.zeros(4), -signed, -np.ones(len(x)), bounds=(None, None)).status == 2
    assert sfx.diagnose(x, y).separable is False


@pytest.mark.parametrize(
    "y", [[-1, -1, 1], [False, False, True], ["b", "b", "a"], [[2.5], [2.5], [7]]]
)
def test_any_two_labels(y):
    x = np.array([[-2.0], [-1.0], [1.0]])
    assert sfx.diagnose(x, y).margin == pytest.approx(1)


@pytest.mark.parametrize("y", [None, [1, 1, 1], [0, 1, 2], [0.1, 0.7, 0.3]])
def test_other_targets_have_no_margin(y):
    found = sfx.diagnose([[0.0], [1.0], [3.0]], y)
    assert found.radius is found.margin is found.mistake_bound is found.separable is None
