"""Categories, chains, groups of columns, and a user's own scaler among them."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import scalefx as sfx

TABLE = {"age": [20, None, 40], "sea": ["near", " far", "near"], "rooms": [1, 2, 3]}


@sfx.record("test.ArcsinhStats")
class ArcsinhStats(sfx.Stats):
    width: np.ndarray

    def transform(self, x):
        return x.__array_namespace__().asinh(x / self.width)

    def inverse(self, z):
        return z.__array_namespace__().sinh(z) * self.width


@sfx.record("test.Arcsinh")
class Arcsinh(sfx.Scaler):
    def fit_columns(self, x):
        return ArcsinhStats(x.__array_namespace__().nanmean(abs(x), axis=0))


def test_a_users_scaler_works_everywhere(tmp_path):
    x = np.random.default_rng(0).normal(size=(200_000, 2))
    expected = np.asinh(x / abs(x).mean(0))
    scaler = sfx.per_column({0: Arcsinh()}, default=sfx.chain(sfx.impute(), Arcsinh()))
    sfx.save(tmp_path / "own.sfx", (scaler, scaler.fit(x)))
    loaded, stats = sfx.load(tmp_path / "own.sfx")
    assert (loaded, hash(loaded)) == (scaler, hash(scaler))
    assert_allclose(sfx.apply(stats, x), expected)
    assert_allclose(sfx.invert(stats, expected), x)
    assert_allclose(jax.jit(sfx.apply)(stats, x[:9]), expected[:9], 1e-5)
    assert_allclose(jax.jit(Arcsinh().fit)(x[:9]).width, abs(x[:9]).mean(0), 1e-5)
    assert "width" in repr(stats)
    with pytest.raises(ValueError, match="does not take weights"):
        Arcsinh().fit(x, np.ones(len(x)))


def test_a_users_affine_scaler():
    @sfx.record("test.Range")
    class Range(sfx.Scaler):
        def fit_columns(self, x):
            return sfx.affine_stats(0, np.ptp(x, axis=0))

    assert_array_equal(sfx.apply(Range().fit([[1, 5], [3, 5]]), [4, 4]), [2, 4])


def test_a_tag_belongs_to_one_class():
    with pytest.raises(ValueError, match="belongs to"):
        sfx.record("test.Arcsinh")(type("Other", (), {}))


@pytest.mark.parametrize("make", [dict, pd.DataFrame, pl.DataFrame])
def test_per_column_names_its_outputs_in_the_order_of_the_columns(make):
    numbers = sfx.chain(sfx.impute(), sfx.minmax())
    stats = sfx.per_column({1: sfx.one_hot()}, default=numbers).fit(make(TABLE))
    assert stats.output_names == ("age", "sea=far", "sea=near", "rooms")
    new = make({"rooms": [5], "extra": ["?"], "sea": ["far "], "age": [None]})
    assert_array_equal(sfx.apply(stats, new), [[0.5, 1, 0, 2]])
    assert sfx.invert(stats, [[0.5, 1, 0, 2]]).tolist() == [[30, "far", 5]]


def test_per_column_on_an_array_of_objects():
    x = pd.DataFrame(TABLE).to_numpy()
    stats = sfx.per_column({1: sfx.one_hot(), -1: sfx.maxabs()}, default="drop").fit(x)
    assert_array_equal(sfx.apply(stats, x[2:]), [[0, 1, 1]])
    assert_array_equal(sfx.apply(stats, x[2]), [0, 1, 1])
    with pytest.raises(ValueError, match="no inverse"):
        sfx.invert(stats, [[0, 1, 1]])


def test_integer_labels_come_before_positions():
    table = pd.DataFrame({1: [0.0, 2.0], 0: [0.0, 4.0]})
    assert_array_equal(sfx.apply(sfx.per_column({0: sfx.maxabs()}).fit(table), table)[1], [2, 1])


def test_a_chain_passes_names_along_and_runs_under_jit():
    x = np.array([[0, 10.0], [1, np.nan], [1, 30.0]])
    scaler = sfx.chain(
        sfx.impute(flag=True),
        sfx.per_column({"kind": sfx.one_hot(), "size": sfx.minmax()}),
        sfx.fixed(scale=2),
    )
    stats = scaler.fit(pd.DataFrame(x, columns=["kind", "size"]))
    assert stats.output_names == ("kind=0.0", "kind=1.0", "size", "size_missing")
    z = jax.jit(sfx.apply)(stats, x)
    assert_array_equal(2 * z, [[1, 0, 0, 0], [0, 1, 0.5, 1], [0, 1, 1, 0]])
    assert_array_equal(jax.jit(sfx.invert)(stats, z), x)


def test_too_many_categories_are_refused_unless_the_limit_is_raised():
    table = {"id": [f"row{index}" for index in range(1001)]}
    with pytest.raises(ValueError, match=r"1,001 categories in column 'id'.*max_categories"):
        sfx.one_hot().fit(table)
    with pytest.raises(ValueError, match="max_categories"):
        sfx.one_hot().fit(iter([np.arange(600), np.arange(600, 1200)]))
    assert sfx.one_hot(max_categories=2000).fit(table).output_width == 1001


def test_text_is_encoded_on_the_host():
    stats = sfx.one_hot().fit(["01", "1"])
    assert_array_equal(sfx.apply(stats, ["1", "01", "x"]), [[0, 1], [1, 0], [0, 0]])
    with pytest.raises(ValueError, match="on the host"):
        sfx.apply(stats, jnp.ones(2))


def test_large_ids_are_matched_exactly():
    stats = sfx.one_hot().fit([2**62, 2**62 + 1])
    assert_array_equal(sfx.apply(stats, [2**62 + 1, 2**62 + 2]), [[0, 1], [0, 0]])
    assert sfx.invert(stats, np.eye(2)).tolist() == [2**62, 2**62 + 1]


def test_power_on_columns_far_from_zero():
    steps = np.array([0, 1, 2, 3, 5, 8, 13, 21])
    seconds, nanoseconds = 1_700_000_037 + steps, (1_700_000_037 + steps) * 10**9
    results = [sfx.apply(sfx.power().fit(x), x) for x in (1e6 + steps, seconds, nanoseconds)]
    assert_allclose(results[1:], [results[0]] * 2, atol=1e-4)
    with pytest.raises(ValueError, match=r"column 0.*chain"):
        sfx.power().fit(2**62 + steps)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sfx.chain(), "at least one"),
        (lambda: sfx.chain(sfx.standard), "brackets"),
        (lambda: sfx.per_column({"z": sfx.standard()}).fit(TABLE), "column 'z'"),
        (
            lambda: sfx.per_column({"age": sfx.center(), 0: sfx.center()}).fit(TABLE),
            "more than once",
        ),
        (lambda: sfx.per_column({1: sfx.log1p()}).fit([[1, -3]]), "column 1"),
        (lambda: sfx.apply(sfx.standard(), [1]), "fitted stats"),
        (lambda: sfx.apply(sfx.quantile().fit([1, 2]), [np.inf]), "inf"),
        (lambda: sfx.apply(sfx.log1p().fit([1]), jnp.array([-1.0])), "above -1"),
        (lambda: sfx.invert(sfx.squash().fit([1, 2]), [3.0]), "invertible range"),
        (lambda: sfx.invert(sfx.unit_norm().fit([[1, 2]]), [1, 0]), "no inverse"),
        (lambda: jax.jit(sfx.quantile().fit)(np.ones(3)), "on the host"),
        (lambda: sfx.standard().fit([1, 2], weights=[1, -1]), "not negative"),
        (lambda: sfx.standard().fit([1, 2], weights=[1]), "each row"),
        (lambda: sfx.standard(ddof=1).fit([1, 2], weights=[0.5, 0.5]), "ddof=0"),
        (lambda: sfx.standard(axis=2).fit([[1]]), "axis=2"),
        (lambda: sfx.fixed(scale=[1, 2]).fit([[1, 2, 3]]), "one for each column"),
        (lambda: sfx.fixed(scale=0), "not zero"),
        (lambda: sfx.minmax((1, 0)), "low below high"),
        (lambda: sfx.quantile("gauss"), "'uniform', 'normal'"),
        (lambda: sfx.whiten().fit([[1, np.nan], [np.nan, 2]]), "impute"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
