"""Large values keep their last digits by every route to a scaler."""

import jax
import numpy as np
import pandas as pd
import pytest

import scalefx as sfx

IDS = [2**62, 2**62 + 1, 2**62 + 4]
WANTED = [0, 0.25, 1]


def scaled(scaler, x):
    return sfx.apply(scaler.fit(x), x)


@pytest.mark.parametrize(
    "x",
    [
        [[value, 0.5 * row] for row, value in enumerate(IDS)],
        [[value] for value in [*IDS, np.nan]],
        {"id": [*IDS, np.nan]},
        np.ma.array([*IDS, 0], mask=[0, 0, 0, 1])[:, None],
        np.ma.array(np.array([*IDS, 0], "M8[ns]"), mask=[0, 0, 0, 1])[:, None],
    ],
    ids=["rows with floats", "rows with NaN", "column with NaN", "masked", "masked times"],
)
def test_beside_floats_and_missing_values(x):
    z = scaled(sfx.minmax(), x)[:, 0]
    np.testing.assert_allclose(z, [*WANTED, np.nan][: len(z)], atol=1e-6)


@pytest.mark.parametrize(
    "first",
    [
        sfx.identity(),
        sfx.per_column({"b": sfx.log1p()}),
        sfx.per_column({("b", "c"): sfx.standard()}),
        sfx.per_column({"id": sfx.impute()}),
        sfx.per_column({"c": sfx.robust()}, default=sfx.chain(sfx.impute(), sfx.identity())),
    ],
)
def test_through_an_earlier_part_of_a_chain(first):
    table = pd.DataFrame({"b": [1.0, 2.0, 3.0], "id": IDS, "c": [5.0, 1.0, 3.0]})
    stats = sfx.chain(first, sfx.minmax()).fit(table)
    assert stats.output_names == ("b", "id", "c")
    np.testing.assert_allclose(sfx.apply(stats, table)[:, 1:], np.c_[WANTED, [1, 0, 0.5]])
    np.testing.assert_allclose(sfx.apply(stats, table[1:2])[0, 1], 0.25)


@pytest.mark.parametrize("first", [sfx.identity(), sfx.impute()])
def test_codes_stay_distinct_on_the_way_to_one_hot(first):
    z = scaled(sfx.chain(first, sfx.one_hot()), {"id": IDS, "b": [0.5, 0.5, 0.5]})
    np.testing.assert_array_equal(z, np.c_[np.eye(3), np.ones(3)])


def test_integers_beyond_64_bits_are_refused_where_rounding_would_merge_them():
    with pytest.raises(ValueError, match="'id' holds integers beyond 64 bits"):
        sfx.standard().fit({"id": [2**70, 2**70 + 1]})
    with pytest.raises(ValueError, match="'id' holds integers beyond float64"):
        sfx.standard().fit({"id": [10**400, 1]})
    assert scaled(sfx.minmax(), {"id": [2**70, 2**71]}).tolist() == [[0], [1]]
    assert scaled(sfx.one_hot(), {"id": [str(2**70), str(2**70 + 1)]}).tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize("shape", [(50, 3), (6, 9)])
def test_whiten_ignores_units_up_to_the_largest_float(shape):
    x = np.random.default_rng(0).uniform(-1, 1, shape)
    z = scaled(sfx.whiten("zca"), x * 1.7e308)
    np.testing.assert_allclose(z, scaled(sfx.whiten("zca"), x), atol=1e-9)


@pytest.mark.parametrize("rows", [65, 4099, 1_000_003])
def test_a_traced_fit_keeps_its_digits_at_any_length(rows):
    rng = np.random.default_rng(rows)
    spiked = np.where(np.arange(rows) % max(rows // 32, 1) == 0, 1e3, rng.random(rows))
    x = np.c_[rng.normal(1e4, 1, rows), np.arange(rows), spiked].astype(np.float32)
    stats = jax.jit(sfx.standard().fit)(x)
    np.testing.assert_allclose(stats.center, x.mean(0, float), 2e-6)
    np.testing.assert_allclose(stats.scale, x.std(0, float), 2e-6)
