"""What a sweep computes, against NumPy in float64 and against `train`."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import polars as pl
import pytest
from scipy.special import expit

import scalefx as sfx

RNG = np.random.default_rng(0)
X = RNG.normal(size=(2500, 3)) * [1, 2, 0.5] + [0, 1, -1]
SIGNAL = X @ [1.0, -0.5, 2.0] + 2.5 + 0.3 * RNG.normal(size=len(X))
LABELS = np.digitize(SIGNAL, [-1, 1])
RATES = [0.003, 0.01, 0.03]


def sweep(y=SIGNAL, model=None, loss=sfx.squared_error, rows=50, x=X, **options):
    valid = (x[rows : rows + 30], y[rows : rows + 30])
    settings = {"learning_rates": RATES, "steps": 40, "seeds": 2, "valid": valid} | options
    return sfx.sweep(model or sfx.linear(), loss, (x[:rows], y[:rows]), **settings)


@pytest.mark.parametrize(("logistic", "rows"), [(False, 50), (True, 1100)])
def test_linear_sweeps_match_float64_gradient_descent(logistic, rows):
    y, loss = (SIGNAL > 0, sfx.binary_cross_entropy) if logistic else (SIGNAL, sfx.squared_error)
    held = slice(rows, 2 * rows + 17)
    grid = sweep(y, loss=loss, rows=rows, valid=(X[held], y[held]), train_curves=True)
    chex.assert_shape(grid.valid_curves, (2, 3, 2, 11))

    def mean_loss(z, y):
        return np.mean(np.logaddexp(0, z) - y * z if logistic else (z - y) ** 2)

    for cell in np.ndindex(2, 3, 2):
        z = (X - X[:rows].mean(axis=0)) / X[:rows].std(axis=0) if cell[0] else X
        design = np.column_stack([z, np.ones(len(z))])
        (layer,) = sfx.linear().init(jax.random.key(cell[2]), X)
        weights, curves = np.append(layer["w"], layer["b"]).astype(float), []
        for _ in range(41):
            out = design @ weights
            curves.append([mean_loss(out[:rows], y[:rows]), mean_loss(out[held], y[held])])
            slope = expit(out) - y if logistic else 2 * (out - y)
            weights -= RATES[cell[1]] * design[:rows].T @ slope[:rows] / rows
        expected = np.array(curves)[grid.checkpoints].T
        np.testing.assert_allclose(grid.train_curves[cell], expected[0], rtol=2e-5)
        np.testing.assert_allclose(grid.valid_curves[cell], expected[1], rtol=2e-5)
        if logistic:
            assert grid.valid_accuracy[cell] == np.mean((out[held] > 0) == y[held])
        else:
            assert grid.valid_rmse[cell] == pytest.approx(expected[1, -1] ** 0.5, rel=2e-5)


def test_any_cell_matches_train_with_its_seed():
    model, options = sfx.mlp([5], outputs=3), {"batch_size": 16, "steps": 40}
    test = X[100:140], LABELS[100:140]
    grid = sweep(
        LABELS, model, sfx.cross_entropy, optimizer=optax.adam, seeds=[4, 9], test=test, **options
    )
    for scaler, seed in np.ndindex(2, 2):
        z = sfx.apply(grid.stats[grid.scalers[scaler]], X)
        run = sfx.train(
            model,
            sfx.cross_entropy,
            (z[:50], LABELS[:50]),
            optimizer=optax.adam(RATES[1]),
            seed=[4, 9][seed],
            **options,
        )
        with jax.default_matmul_precision("highest"):
            outputs = np.asarray(model.apply(run.params, z))
        losses, cell = np.asarray(sfx.cross_entropy(outputs, LABELS)), (scaler, 1, seed)
        assert grid.train_loss[cell] == pytest.approx(losses[:50].mean(), rel=1e-5)
        assert grid.test_loss[cell] == pytest.approx(losses[100:140].mean(), rel=1e-5)
        assert grid.test_accuracy[cell] == np.mean(np.argmax(outputs, axis=1)[100:140] == test[1])


def test_a_users_own_model_loss_and_optimiser_match_the_built_in_ones():
    model = sfx.Model(sfx.linear().init, lambda p, x: (x @ p[0]["w"] + p[0]["b"])[:, 0])
    own = sweep(
        SIGNAL > 0,
        model,
        lambda z, y: jnp.logaddexp(0, z) - y * z,
        optimizer=lambda rate: optax.scale(-rate),
    )
    built_in = sweep(SIGNAL > 0, loss=sfx.binary_cross_entropy)
    np.testing.assert_allclose(own.curves, built_in.curves, rtol=1e-5)
    assert own.baseline_loss == pytest.approx(built_in.baseline_loss, rel=1e-4)
    assert (own.accuracy == built_in.accuracy).all()


def test_outputs_that_are_probabilities_are_cut_at_a_half():
    model = sfx.Model(lambda key, x: jnp.zeros(()), lambda w, x: w + 0.5 + 0.1 * jnp.sign(x[:, 0]))
    grid = sweep(X[:, 0] > 0, model, scalers={"raw": sfx.identity()}, steps=1)
    assert (grid.valid_accuracy == 1).all()


def test_validation_rows_change_no_stats_and_no_training_result():
    first, second = sweep(), sweep(valid=(X[200:230] * 100 + 7, SIGNAL[200:230]))
    chex.assert_trees_all_equal(first.stats, second.stats)
    np.testing.assert_allclose(first.stats["standard"].center, X[:50].mean(axis=0))
    assert (first.train_loss == second.train_loss).all() and (first.status == second.status).all()
    assert (first.valid_loss != second.valid_loss).all()


def test_checkpoints_change_no_result():
    few, every = sweep(checkpoints=[13]), sweep(checkpoints=1000)
    assert few.checkpoints.tolist() == [0, 13, 40] and len(every.checkpoints) == 41
    assert (few.curves == every.curves[..., few.checkpoints]).all()


def test_other_data_rates_steps_and_seeds_compile_nothing(compilations):
    chex.clear_trace_counter()
    model = sfx.Model(sfx.linear().init, chex.assert_max_traces(sfx.linear().apply, n=4))
    with compilations() as first:
        sweep(model=model)
    with compilations() as later:
        sweep(-SIGNAL, model, x=X + 1, learning_rates=np.logspace(-4, -2, 7), steps=25, seeds=5)
    assert first and not later


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_tables_are_matched_by_name_and_named_in_errors(frame):
    train = frame(dict(zip("abc", X[:50].T, strict=True)))
    valid = frame(dict(zip("cab", X[50:80, [2, 0, 1]].T, strict=True)))
    options = {"learning_rates": RATES, "steps": 40, "seeds": 2, "valid": (valid, SIGNAL[50:80])}
    grid = sfx.sweep(sfx.linear(), sfx.squared_error, (train, SIGNAL[:50]), **options)
    np.testing.assert_allclose(grid.curves, sweep().curves, rtol=1e-6)
    spoilt = frame({"a": [1.0, 2.0], "b": [1.0, np.nan]})
    with pytest.raises(ValueError, match="NaN in column 'b', first in row 1"):
        sfx.sweep(sfx.linear(), sfx.squared_error, (spoilt, [1.0, 2.0]))


def test_target_columns_are_matched_by_name_too():
    y = pd.DataFrame({"p": SIGNAL, "q": -SIGNAL})
    swapped = sweep(y, sfx.linear(2), valid=(X[50:80], y[50:80][["q", "p"]]))
    assert (swapped.valid_loss == sweep(y, sfx.linear(2)).valid_loss).all()


def test_seeds_stay_paired_under_another_default_generator():
    with jax.default_prng_impl("rbg"):
        starts = sweep(optimizer=lambda rate: optax.sgd(rate)).curves[..., 0]
    assert (starts == sweep().curves[..., 0]).all()


def test_a_users_loss_sees_no_padding():
    grid = sweep(loss=lambda z, y: 0 * z + y.mean(), steps=1)
    np.testing.assert_allclose(grid.valid_loss, SIGNAL[50:80].mean(), rtol=1e-5)


def test_a_validation_row_that_overflows_is_not_called_divergence():
    with pytest.raises(ValueError, match=r"valid.*1e\+20, in row 10, column 2"):
        sweep(x=with_value(X, (60, 2), 1e20))


def test_large_integers_reach_the_raw_arm_unwrapped_and_the_scaled_arm_whole():
    x, y = 2**60 + np.arange(240).reshape(80, 3) % 50, np.arange(80) * 3 % 50.0
    params = [{"w": np.full((3, 1), 2.0**-60, np.float32), "b": np.zeros(1, np.float32)}]
    grid = sweep(y, x=x, params=params, steps=1000)
    assert grid.curves[0, 0, 0, 0] == pytest.approx(np.mean((3 - y[50:]) ** 2))
    assert grid.best("standard").loss < 1e-3


def test_products_are_in_full_precision_unless_the_user_chooses():
    seen = set()

    def apply(w, x):
        seen.add(jax.config.jax_default_matmul_precision)
        return x @ w

    model = sfx.Model(lambda key, x: jnp.zeros(3), apply)
    sweep(model=model, valid=None)
    assert "highest" in seen and "bfloat16" not in seen
    with jax.default_matmul_precision("bfloat16"):
        sweep(model=model, valid=None)
    assert "bfloat16" in seen


def test_float64_is_used_where_jax_has_it_enabled():
    with jax.enable_x64():
        grid = sweep(X @ [1.0, 2.0, 3.0], learning_rates=[0.3], steps=400, valid=None)
    assert grid.best("standard").loss < 1e-25


def with_value(array, index, value):
    changed = np.array(array, float)
    changed[index] = value
    return changed


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"valid": (X[:5], SIGNAL[:4])}, "valid has 5 rows in x"),
        ({"rows": 0}, "data has zero rows"),
        ({"valid": (X[:5, :2], SIGNAL[:5])}, "x in valid.*3 columns, got 2"),
        ({"valid": (X[:5], X[:5])}, "y in valid has shape"),
        ({"x": with_value(X, (3, 1), np.nan)}, "x in data.*'raw'.*NaN in column 1.*impute"),
        ({"x": with_value(X, (60, 2), np.inf)}, "x in valid.*infinity.* in column 2"),
        ({"y": with_value(SIGNAL, 4, np.nan)}, "y in data has NaN.*row 4"),
        ({"y": LABELS, "loss": sfx.binary_cross_entropy}, "labels 2, outside"),
        ({"y": LABELS - 1, "loss": sfx.cross_entropy, "model": sfx.linear(3)}, "labels -1"),
        ({"y": LABELS + 2**32, "loss": sfx.cross_entropy, "model": sfx.linear(3)}, "3 classes"),
        ({"y": LABELS / 2, "loss": sfx.cross_entropy, "model": sfx.linear(3)}, "labels 0.5"),
        ({"y": LABELS, "loss": sfx.cross_entropy}, "one output a class"),
        ({"y": SIGNAL > 0, "loss": optax.hinge_loss}, r"needs -1 and \+1"),
        ({"resume": True}, "resume must name a folder"),
        ({"model": sfx.linear(2)}, "outputs= to the number of columns"),
        ({"model": sfx.Model(lambda key, x: jnp.ones(4), lambda w, x: x @ w)}, "width of x"),
        ({"loss": lambda z, y: ((z - y) ** 2).mean()}, "one value for each"),
        ({"learning_rates": []}, "learning_rates"),
        ({"learning_rates": [0.1, 0]}, "learning_rates must be positive"),
        ({"learning_rates": [np.nan]}, "learning_rates must be positive"),
        ({"optimizer": optax.sgd(0.1)}, "function of the learning rate"),
        (
            {"optimizer": lambda r: optax.sgd(optax.warmup_cosine_decay_schedule(0, r, 5, 40))},
            r"rate \* schedule",
        ),
        ({"scalers": {"fitted": sfx.standard().fit(X)}}, "unfitted scaler"),
        ({"scalers": {}}, "scalers must be"),
        ({"seeds": [1, 2**32 + 1]}, "seeds"),
        ({"seeds": [1, 1]}, "different seeds"),
        ({"seeds": 10**9}, r"6,000,000,000 runs.*need [\d.]+ TB.*Lower the number of seeds"),
        ({"model": sfx.mlp([10**5, 10**6])}, r"need [\d.]+ TB.*the model's size"),
        ({"checkpoints": [41]}, "checkpoints"),
        ({"devices": []}, "devices"),
    ],
)
def test_bad_input_is_refused_before_compiling(options, message, compilations):
    jnp.ones(4)
    with compilations() as seen, pytest.raises(ValueError, match=message):
        sweep(**options)
    assert not seen


@pytest.mark.parametrize("own", [False, True])
@pytest.mark.parametrize(
    "sizes, batch_size",
    [((7, 3, 1), None), ((300, 1500, 129), 16), ((1100, 5, 1025), None), ((1537, 512, 40), 64)],
)
def test_each_split_is_scored_on_its_own_rows_alone(sizes, batch_size, own):
    rng = np.random.default_rng(0)
    # Each split has its own scale, so a row borrowed from a neighbour would show.
    splits = [(rng.normal(size=(n, 2)), rng.normal(size=n) * 5**k) for k, n in enumerate(sizes)]
    model = sfx.Model(sfx.linear().init, sfx.linear().apply) if own else sfx.linear()
    options = {"batch_size": batch_size, "steps": 40}
    grid = sfx.sweep(
        model,
        sfx.squared_error,
        splits[0],
        valid=splits[1],
        test=splits[2],
        scalers={"raw": sfx.identity()},
        learning_rates=[0.01, 0.03],
        checkpoints=40,
        train_curves=True,
        **options,
    )
    for step in (0, 15, 16, 40):
        run = sfx.train(
            model,
            sfx.squared_error,
            splits[0],
            optimizer=optax.sgd(0.03),
            **options | {"steps": step},
        )
        w, b = (np.asarray(run.params[0][name], np.float64) for name in "wb")
        wanted = [np.mean(((x @ w + b)[:, 0] - y) ** 2) for x, y in splits]
        found = [curves[0, 1, 0, step] for curves in (grid.train_curves, grid.valid_curves)]
        np.testing.assert_allclose(found, wanted[:2], rtol=1e-5)
    np.testing.assert_allclose(grid.test_loss[0, 1, 0], wanted[2], rtol=1e-5)
