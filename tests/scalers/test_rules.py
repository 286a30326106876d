"""The rules that every scaler keeps, each tested over all the scalers that it concerns."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import scalefx as sfx

AFFINE = {
    "identity": sfx.identity(),
    "fixed": sfx.fixed(2, 4),
    "center": sfx.center(),
    "standard": sfx.standard(),
    "minmax": sfx.minmax((-1, 1)),
    "maxabs": sfx.maxabs(),
    "robust": sfx.robust(),
}
INVERTIBLE = {
    **AFFINE,
    "clipped": sfx.minmax(clip=True),
    "squash": sfx.squash(),
    "quantile": sfx.quantile(),
    "normal": sfx.quantile("normal"),
    "yeo-johnson": sfx.power(),
    "box-cox": sfx.power("box-cox"),
    "log1p": sfx.log1p(),
    "pca": sfx.whiten(),
    "zca": sfx.whiten("zca"),
    "impute": sfx.impute(flag=True),
    "chain": sfx.chain(sfx.log1p(), sfx.standard()),
    "per_column": sfx.per_column({(2, 0): sfx.robust()}, default=sfx.minmax()),
}
ALL = {**INVERTIBLE, "unit_norm": sfx.unit_norm(), "one_hot": sfx.one_hot()}
UNITLESS = ["standard", "minmax", "maxabs", "robust", "quantile", "normal", "squash", "pca", "zca"]
SHIFTLESS = ["center", *(name for name in UNITLESS if name != "maxabs")]

apply_traced = jax.jit(sfx.apply)
seeds = st.integers(0, 2**32 - 1)
quick = settings(derandomize=True, max_examples=12, deadline=None, database=None)


def over(names):
    return pytest.mark.parametrize("scaler", [ALL[name] for name in names], ids=list(names))


def sample(seed=0, rows=40):
    rng = np.random.default_rng(seed)
    return rng.lognormal(size=(rows, 3)) @ [[1, 0.5, 0], [0, 10, 2], [0, 0, 100]]


def scaled(scaler, x):
    return sfx.apply(scaler.fit(x), x)


@over(UNITLESS)
@quick
@given(seed=seeds, powers=st.tuples(*[st.sampled_from([-200, -30, -9, 0, 9, 30, 200])] * 3))
def test_units_do_not_matter(scaler, seed, powers):
    x = sample(seed)
    x[:32, 1] = 7  # ties, and no interquartile range
    assert_allclose(scaled(scaler, x * 10.0 ** np.array(powers)), scaled(scaler, x), atol=1e-8)


@over(UNITLESS)
def test_units_do_not_matter_in_float32(scaler):
    x = sample().astype(np.float32)
    for unit in np.float32([2.0**-100, 2.0**-30, 2.0**30, 2.0**118]):
        stats = scaler.fit(x * unit)
        for run in (sfx.apply, apply_traced):
            assert_allclose(run(stats, x * unit), scaled(scaler, x), atol=2e-5)


@over(["standard", "minmax", "robust", "squash", "quantile", "zca"])
def test_a_range_beyond_float32(scaler):
    small = np.float32([[-3.5, 1], [-3.5, 2], [3.25, 0.5], [3.5, 3]])
    x = small * np.float32(2.0**126)
    stats = scaler.fit(x)
    for run in (sfx.apply, lambda stats, x: sfx.apply(stats, jnp.asarray(x))):
        assert_allclose(run(stats, x), scaled(scaler, small), atol=1e-5)


@over(SHIFTLESS)
@quick
@given(seed=seeds, offset=st.sampled_from([1_700_000_000, 1_700_000_000 * 10**9, -(2**63) + 9]))
def test_offsets_do_not_matter(scaler, seed, offset):
    x = np.random.default_rng(seed).integers(0, 50, (40, 3))
    expected = scaled(scaler, x)
    assert_allclose(scaled(scaler, x + offset), expected, atol=1e-8)
    table = {"a": x[:, 0] + offset, "b": x[:, 1] * 1.0, "c": x[:, 2] + 1001.5}
    assert_allclose(scaled(scaler, table), expected, atol=1e-8)
    streamed = scaler.fit(iter(np.array_split(x + offset, 3)))
    assert_allclose(sfx.apply(streamed, x + offset), expected, atol=1e-8)


@over(SHIFTLESS)
def test_tracing_is_right_for_the_rows_as_they_are_held(scaler):
    x = np.random.default_rng(0).integers(0, 50, (40, 3))
    for rows in (x + 1_700_000_000, (x + 2**24 - 64).astype(np.float32)):
        assert_allclose(apply_traced(scaler.fit(rows), rows), scaled(scaler, x), atol=2e-5)


@over([name for name in ALL if name != "per_column"])
@pytest.mark.parametrize(
    "column", [1.7e9 + np.arange(40), 2**40 * np.arange(1, 41), sample()[:, 0] * 1e39]
)
def test_tracing_refuses_what_32_bits_cannot_hold(scaler, column):
    stats = scaler.fit({"fine": sample()[:, 0], "when": column})
    with pytest.raises(ValueError, match=r"column 'when'.*on the host"), np.errstate(over="ignore"):
        jax.eval_shape(sfx.apply, stats, jnp.ones((2, 2)))


@over(["standard", "minmax", "robust"])
def test_the_limit_of_narrowing_is_one_percent_of_the_deviation(scaler):
    noise = np.random.default_rng(0).normal(size=5000)
    # Near 1.7e9, float32 moves a value by up to 64.
    assert scaler.fit(1.7e9 + 6000 * noise).layout.blurred == (0,)
    assert scaler.fit(1.7e9 + 7000 * noise).layout.blurred == ()
    assert scaler.fit(np.array([2.0**24, 2.0**24 + 2])).layout.blurred == ()


@over(ALL)
def test_a_refit_does_not_recompile_and_stats_stack(scaler):
    chex.clear_trace_counter()
    x, run = sample(), jax.jit(chex.assert_max_traces(lambda s, x: sfx.apply(s, x), 1))
    fits = [scaler.fit(sample(1)), scaler.fit(x.astype(np.float32)), scaler.fit(jnp.asarray(x))]
    for stats in fits:
        assert_allclose(run(stats, x), sfx.apply(stats, x.astype(np.float32)), 1e-4, 1e-4)
    stacked = jax.tree.map(lambda *leaves: jnp.stack(leaves), *fits)
    assert_allclose(
        jax.vmap(sfx.apply, (0, None), axis_size=3)(stacked, x)[2], run(fits[2], x), 1e-4, 1e-4
    )


def test_different_stats_have_different_treedefs():
    affine, squashed = sfx.robust().fit(sample()), sfx.squash().fit(sample())
    assert jax.tree.structure(affine) != jax.tree.structure(squashed)
    assert len({jax.tree.structure(scaler.fit(sample())) for scaler in AFFINE.values()}) == 1


@over(ALL)
def test_gradients_are_finite_and_match_differences(scaler):
    stats, x = scaler.fit(sample()), sample(1, rows=4)
    x[1], x[2], x[3, 0] = sample()[0], 1e6, np.nan
    gradient = jax.jit(jax.vmap(jax.grad(lambda row: jnp.nansum(sfx.apply(stats, row)))))(x)
    assert np.isfinite(gradient).all()
    steps = 1e-7 * np.eye(3)
    slopes = (sfx.apply(stats, x[0] + steps) - sfx.apply(stats, x[0] - steps)).sum(1) / 2e-7
    assert_allclose(gradient[0], slopes, 1e-3, 1e-6)


@over(INVERTIBLE)
def test_invert_undoes_apply(scaler):
    x = sample()
    stats = scaler.fit(x)
    z = sfx.apply(stats, x)
    assert_allclose(sfx.invert(stats, z), x, 1e-8)
    assert_allclose(jax.jit(sfx.invert)(stats, z), x, 2e-3, 1e-4)
    assert_allclose(sfx.invert(stats, sfx.apply(stats, x[0])), x[0], 1e-8)


@over(["center", "standard", "minmax", "maxabs", "robust"])
def test_affine_scalers_fit_under_jit_and_vmap(scaler):
    x = np.stack([sample(0), sample(1)]).astype(np.float32)
    x[1, 3, 1], x[1, :, 2] = np.nan, 0.1
    weights = np.arange(40.0) % 3
    both = jax.vmap(lambda x, w: (scaler.fit(x), scaler.fit(x, w)), (0, None))(x, weights)
    for stats, w in zip(both, (None, weights), strict=True):
        assert_allclose(stats.center, [scaler.fit(part, w).center for part in x], 1e-5, 1e-6)
        assert_allclose(stats.scale, [scaler.fit(part, w).scale for part in x], 1e-5)


def test_integers_fit_under_jit_and_vmap():
    x = np.random.default_rng(0).integers(0, 50, (2, 40, 3))
    z = jax.vmap(lambda x: scaled(sfx.standard(), x))(x + 1_700_000_000)
    assert_allclose(z[1], scaled(sfx.standard(), x[1]), atol=1e-5)


@over(["center", "standard", "robust", "squash", "pca"])
@pytest.mark.parametrize("column", [[0.1] * 4, [0.3, 0.1 + 0.2] * 2, [0.0] * 4, [2**62 + 1] * 4])
def test_a_constant_column_keeps_its_centre_and_gets_scale_one(scaler, column):
    stats = scaler.fit(column)
    assert (stats.center, stats.scale) == (pytest.approx(column[0], 1e-15), 1)
    assert_allclose(sfx.apply(stats, column), 0, atol=1e-15)


@pytest.mark.parametrize("column", [[5.0] * 4, [0.3, 0.1 + 0.2] * 2, [-2.0]])
def test_a_constant_column_elsewhere(column):
    assert_allclose(scaled(sfx.minmax(), column), 0, atol=1e-15)
    assert_allclose(scaled(sfx.power(), column), 0, atol=1e-12)
    assert_allclose(scaled(sfx.quantile(), column), 0.5)


@quick
@given(values=st.lists(st.integers(0, 4), min_size=2, max_size=60))
def test_ties_take_their_middle_rank(values):
    from scipy.stats import rankdata

    assert_allclose(scaled(sfx.quantile(), values), (rankdata(values) - 1) / (len(values) - 1))


@over([name for name in ALL if name not in ("pca", "zca", "unit_norm", "impute", "one_hot")])
@quick
@given(seed=seeds)
def test_nan_is_skipped_in_fitting_and_kept_in_output(scaler, seed):
    x = sample(seed)
    gaps = np.random.default_rng(seed).random(x.shape) < 0.3
    z = scaled(scaler, np.where(gaps, np.nan, x))
    assert_array_equal(np.isnan(z), gaps)
    for column in range(3):
        kept = ~gaps[:, column]
        assert_allclose(z[kept, column], scaled(scaler, x[kept])[:, column], atol=1e-6)


def test_nan_in_scalers_that_mix_columns():
    x = np.vstack([sample(), [np.nan, 3, 4]])
    z = scaled(sfx.whiten(), x)
    assert_allclose(z[:-1], scaled(sfx.whiten(), x[:-1]))
    assert np.isnan(z[-1]).all()
    assert_allclose(scaled(sfx.unit_norm(), x)[-1], [np.nan, 0.6, 0.8])
    assert_allclose(scaled(sfx.one_hot(), [1, np.nan, 2])[1], [np.nan, np.nan])


@over(ALL)
def test_bad_values_are_errors_that_name_the_cause(scaler):
    x = sample()
    for fill, message in [
        (np.inf, r"inf.*column 1"),
        (-np.inf, "inf"),
        (np.nan, "observed.*column 1"),
    ]:
        bad = x.copy()
        bad[slice(None) if np.isnan(fill) else 5, 1] = fill
        with pytest.raises(ValueError, match=message):
            scaler.fit(bad)
        with pytest.raises(ValueError, match=f"{message}|one pass"):
            scaler.fit([bad[:20], bad[20:]])
    with pytest.raises(ValueError, match="zero rows"):
        scaler.fit(x[:0])
    with pytest.raises(ValueError, match="zero rows"):
        scaler.fit(x, weights=np.zeros(40))
    with pytest.raises(ValueError, match="expected 3 columns, got 2"):
        sfx.apply(scaler.fit(x), x[:, :2])
    assert len(sfx.apply(scaler.fit(x), x[:0])) == 0
    if scaler != sfx.one_hot():  # to which it is one more unseen value
        with pytest.raises(ValueError, match=r"inf.*column 1"):
            sfx.apply(scaler.fit(x), [1, np.inf, 1])


@over(ALL)
@pytest.mark.parametrize("dtype", ["uint8", "int16", "float16", "bfloat16"])
def test_narrow_types_never_wrap_and_inputs_are_not_modified(scaler, dtype):
    top = 255 if dtype == "uint8" else 32000
    x = np.random.default_rng(0).integers(1, top, (40, 3)).astype(jnp.dtype(dtype))
    x.flags.writeable = False
    z = scaled(scaler, x)
    assert z.dtype == np.float32
    assert_allclose(z, scaled(scaler, x.astype(float)), 1e-4, 1e-3)


@over(ALL)
@quick
@given(seed=seeds)
def test_integer_weights_equal_repeated_rows(scaler, seed):
    x, weights = sample(seed), np.random.default_rng(seed).integers(0, 4, 40)
    masked = np.where(weights[:, None] > 0, x, -np.inf)
    expected = sfx.apply(scaler.fit(np.repeat(x, weights, 0)), x)
    assert_allclose(sfx.apply(scaler.fit(masked, weights), x), expected, 1e-6, 1e-6)


@over(["standard", "robust", "quantile", "yeo-johnson", "zca"])
def test_equal_small_weights_change_nothing(scaler):
    x = sample()
    assert_allclose(sfx.apply(scaler.fit(x, np.full(40, 1 / 40)), x), scaled(scaler, x), atol=1e-6)


@pytest.mark.parametrize(
    "make", [sfx.standard, sfx.minmax, sfx.robust, sfx.quantile, sfx.power, sfx.impute]
)
@pytest.mark.parametrize("axis", [0, (0, 1, 2), (0, -2, 3), None, 1])
def test_axis_equals_reshaping_to_columns(make, axis):
    x = np.random.default_rng(0).lognormal(size=(6, 5, 4, 3))
    axes = np.arange(4) if axis is None else np.atleast_1d(axis) % 4
    moved = np.moveaxis(x, axes, range(len(axes)))
    flat = scaled(make(), moved.reshape(np.prod(moved.shape[: len(axes)]), -1))
    expected = np.moveaxis(flat.reshape(moved.shape), range(len(axes)), axes)
    assert_allclose(scaled(make(axis=axis), x), expected, atol=1e-7)


def test_weights_mask_the_padding_of_sequences():
    x = np.random.default_rng(0).normal(size=(4, 5, 3))
    mask = np.arange(5) < np.array([[5], [2], [3], [1]])
    assert_allclose(sfx.standard(axis=(0, 1)).fit(x, mask).scale, x[mask].std(0))


@over([name for name in ALL if name not in ("one_hot", "per_column")])
@pytest.mark.parametrize("shape", [(50_003, 3), (150, 1001)])
def test_blocks_threads_and_memory_order_change_nothing(scaler, shape, monkeypatch):
    monkeypatch.setattr("scalefx.base.blocks.WORTH_A_THREAD", 1000)
    x = np.random.default_rng(0).lognormal(size=shape)
    stats, by_column = scaler.fit(x), np.asfortranarray(x)
    z = sfx.apply(stats, x)
    assert_allclose(z[-3:], sfx.apply(stats, x[-3:]), 1e-9, 1e-9)
    assert_allclose(scaled(scaler, by_column), z, 1e-6, 1e-6)


@over(ALL)
def test_apply_lowers_for_accelerators(scaler):
    export = jax.export.export(jax.jit(sfx.apply), platforms=("cuda", "tpu"))
    text = export(scaler.fit(sample()), jnp.ones((8, 3))).mlir_module()
    assert "f32" in text
    assert "f64" not in text
    assert "callback" not in text


def test_identity_keeps_every_integer():
    x = 2**62 + np.arange(6).reshape(3, 2)
    assert scaled(sfx.identity(), x).tolist() == x.tolist()
    assert scaled(sfx.identity(), x - 2**62).dtype == np.float64


def test_64_bit_jax_needs_no_refusal():
    x = 1.7e9 + np.arange(5.0)
    with jax.enable_x64():
        for stats in (sfx.standard().fit(x), jax.jit(sfx.standard().fit)(x)):
            assert_allclose(apply_traced(stats, x), (np.arange(5) - 2) / 2**0.5, 1e-12)


def test_traced_weights_do_not_narrow_host_rows_silently():
    for scaler in (sfx.standard(), sfx.robust()):
        with pytest.raises(ValueError, match="on the host"):
            jax.eval_shape(lambda w, s=scaler: s.fit(1.7e9 + np.arange(6.0), w), jnp.ones(6))


@over(["standard", "minmax", "robust", "quantile"])
def test_the_ends_of_float64(scaler):
    x = np.array([-3.0, -3.0, 2.0, 3.0]) * 2**10
    for unit in (2.0**1012, 2.0**-1050):
        assert_allclose(scaled(scaler, x * unit), scaled(scaler, x), atol=1e-6)


@pytest.mark.parametrize("shape", [(5341, 43), (9001, 1), (70_001, 5), (1001, 4, 3)])
@pytest.mark.parametrize("dtype", ["float32", "float64", "int16"])
def test_rows_left_over_from_folding_are_scaled_too(shape, dtype):
    x = np.random.default_rng(0).uniform(0, 999, shape).astype(dtype)
    stats, exact = sfx.standard().fit(x), x.astype(float)
    z = sfx.apply(stats, x)
    assert_allclose(z, (exact - exact.mean(0)) / exact.std(0), atol=1e-6)
    assert_allclose(sfx.invert(stats, z), exact, atol=2e-4)
