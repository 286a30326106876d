from pathlib import Path

import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import scalefx as sfx

NIST = Path(__file__).parents[3] / "shared/data/nist"


def exact_eigenvalues(x):
    """The nonzero eigenvalues of the second-moment matrix with the bias, at 150 digits."""
    with mpmath.workdps(150):
        rows = mpmath.matrix([[*row, 1] for row in np.asarray(x).tolist()])
        gram = rows.T * rows if rows.rows > rows.cols else rows * rows.T
        values = mpmath.eigsy(gram / len(x), eigvals_only=True)
        return sorted(float(value) for value in values if value > max(values) * 1e-120)


def assert_exact(x, tolerance=1e-7):
    found, values = sfx.diagnose(x), exact_eigenvalues(x)
    assert found.rank == len(values)
    np.testing.assert_allclose(found.max_stable_rate, 1 / values[-1], rtol=1e-10)
    condition = values[-1] / values[0]
    np.testing.assert_allclose(found.effective_condition_number, condition, rtol=tolerance)
    full = len(values) == x.shape[1] + 1
    assert found.condition_number == (found.effective_condition_number if full else np.inf)
    return found


def test_the_pontius_design_is_exact_beyond_1e26():
    load = np.tile(np.arange(1, 21) * 150_000.0, 2)
    assert assert_exact(np.c_[load, load**2], 1e-11).condition_number > 1e26


@pytest.mark.skipif(not NIST.exists(), reason="needs NIST's data beside the checkout")
def test_longley():
    x = np.loadtxt(NIST / "Longley.dat", skiprows=60)[:, 1:]
    assert assert_exact(x, 1e-10).advice.scaler == "whiten"


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(0, 999), st.integers(1, 12), st.integers(1, 7), st.sampled_from([0, 2, 6]))
def test_any_units_and_offsets(seed, rows, columns, decades):
    rng = np.random.default_rng(seed)
    offsets = rng.normal(size=columns) * 10 ** rng.uniform(0, decades, columns)
    x = (rng.normal(size=(rows, columns)) + offsets) * 10 ** rng.uniform(-9, 9, columns)
    assert_exact(x, 1e-6)


def test_columns_too_correlated_for_a_gram_matrix():
    t = np.linspace(-9, -3, 60)
    found = assert_exact(t[:, None] ** np.arange(1, 11), 1e-4)
    assert found.condition_number > 1e30 and found.standardized_condition_number > 1e18


def test_nanosecond_integers():
    x = 1_700_000_000 * 10**9 + np.random.default_rng(0).integers(0, 1000, (20, 2))
    assert assert_exact(x).condition_number > 1e65


@pytest.mark.parametrize("rows", [4, 30])
def test_constant_repeated_and_one_hot_columns(rows):
    rng = np.random.default_rng(0)
    income, age = rng.integers(1, 10**6, rows), rng.integers(20, 60, rows)
    x = np.c_[
        income, 2 * income, np.full(rows, 7), np.zeros(rows), age, np.eye(3)[np.arange(rows) % 3]
    ]
    found = assert_exact(np.r_[x, x[:1]])
    if rows > x.shape[1]:
        assert np.flatnonzero(found.flags["dependent"]).tolist() == [0, 1, 5, 6, 7]


def test_all_columns_constant():
    assert assert_exact(np.full((5, 2), 3.0)).steps == 1


def test_dependence_within_float32_rounding_counts():
    x = np.random.default_rng(0).normal(5, 1, (500, 2)).astype(np.float32)
    assert sfx.diagnose(np.c_[x, x.sum(axis=1)]).rank == 3
    assert sfx.diagnose(np.c_[x, x.sum(axis=1)].astype(float)).rank == 4


@pytest.mark.parametrize("shape", [(20_000, 10), (900, 350), (320, 900)])
def test_large_data_matches_the_singular_values(shape):
    rng = np.random.default_rng(0)
    x = (rng.normal(2, 1, shape) * rng.uniform(1, 30, shape[1])).astype(np.float32)
    values = np.linalg.svdvals(np.c_[x, np.ones(len(x))])
    found = sfx.diagnose(x)
    assert found.rank == len(values)
    assert found.effective_condition_number == pytest.approx((values[0] / values[-1]) ** 2, 1e-7)


@pytest.mark.parametrize("unit", [1e-150, 1e150])
def test_many_columns_near_the_ends_of_float64(unit):
    x = np.random.default_rng(0).normal(size=(700, 310))
    values = np.linalg.svdvals(x if unit > 1 else x - x.mean(axis=0)) ** 2 / len(x)
    found = sfx.diagnose(x * unit)
    if unit > 1:
        assert found.max_stable_rate * unit**2 == pytest.approx(1 / values[0], 1e-9)
    else:
        assert found.condition_number * unit**2 == pytest.approx(1 / values[-1], 1e-9)


def test_wide_data_needs_no_features_by_features_matrix():
    x = np.random.default_rng(0).normal(size=(6, 300_000))  # such a matrix would take 720 GB
    found = sfx.diagnose(x, np.arange(6) % 2)
    assert found.rank == 6 and found.separable


@pytest.mark.parametrize("unit", [1e-200, 1e200])
@pytest.mark.parametrize("shape", [(9, 3), (3, 9)])
def test_figures_beyond_float64_are_infinite(unit, shape):
    x = np.random.default_rng(0).normal(size=shape) * unit
    found = sfx.diagnose(x)
    assert found.effective_condition_number == found.steps == np.inf
    assert found.rank == min(shape[0], shape[1] + 1)
    assert "standard()" in str(found)


def test_steps_are_those_of_gradient_descent():
    x = np.random.default_rng(0).normal(2, 1, (40, 2)) * [1, 5]
    rows = np.c_[x, np.ones(40)]
    moments = rows.T @ rows / 40
    values = np.linalg.eigvalsh(moments)
    update = np.eye(3) - 2 / (values[0] + values[-1]) * moments
    steps = int(sfx.diagnose(x).steps)
    before, after = (
        np.linalg.norm(np.linalg.matrix_power(update, n), 2) for n in (steps - 1, steps)
    )
    assert after <= 0.1 < before
