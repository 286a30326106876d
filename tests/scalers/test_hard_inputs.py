"""Inputs that break a naive scaler, against answers computed with mpmath."""

import functools
import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import scalefx as sfx

PATH = Path(__file__).parents[1] / "reference" / "hard_inputs.json"
CASES = {c["id"]: c for c in json.loads(PATH.read_text()) if c["scaler"] not in ("loss", "sweep")}
NAMES = {"np": np, "pd": pd, "nan": np.nan, "inf": np.inf}

ERRORS = {
    "all-nan": "no observed values in column 1",
    "inf-minmax": r"inf.*column 0",
    "zero-rows": "zero rows",
    "boxcox-negative-test": "column 0 has non-positive",
    "width-one-broadcast": "expected 3 columns, got 1",
}
# 32 bits cannot hold these rows, so tracing must refuse.
REFUSED = {
    "unix-nanos", "unix-seconds-f64", "int64-ids", "beyond-f32", "host-fit-jit-apply",
    "whiten-timestamp-f64", "ids-wrap", "ids-float",
}  # fmt: skip
STREAMED = {name for name, case in CASES.items() if "streamed" in case["scaler"]}
DESCRIBED = {
    "yj-inverse-domain", "columns-reordered", "integer-labels-reordered", "grad-constant-std",
    "grad-where-divide", "grad-yj-where", "grad-yj-zero", "yj-small-lambda",
}  # fmt: skip
DIRECT = sorted(CASES.keys() - ERRORS.keys() - STREAMED - DESCRIBED)

MODES = {
    "host": sfx.apply,
    "argument": jax.jit(sfx.apply),
    "closure": lambda stats, x: jax.jit(lambda x: sfx.apply(stats, x))(x),
}


def scaler_of(case):
    text = case["scaler"].removesuffix(", streamed")
    return eval(text if "(" in text else f"{text}()", vars(sfx).copy())


def array(text, case, **names):
    return np.asarray(eval(text, {**NAMES, **names})).astype(jnp.dtype(case["dtype"]))


def data_of(case):
    train = array(case["train"], case)
    return train, array(case["apply_to"].split(";")[0], case, train=train)


def check(got, case, expected=None):
    got = np.asarray(got, float)
    if "eigenvalues" in case["apply_to"]:
        got = np.linalg.eigvalsh(got.T @ got / len(got))[::-1]
    expected = np.array(case["expected"] if expected is None else expected, float)
    tolerance = case["tolerance"] or 0
    np.testing.assert_allclose(got.ravel(), expected.ravel(), tolerance, tolerance)


@pytest.mark.parametrize("name", DIRECT)
def test_case(name):
    case = CASES[name]
    train, x = data_of(case)
    stats = scaler_of(case).fit(train)
    for mode, run in MODES.items():
        expected = np.zeros(6) if name == "unseen-category" else None
        if mode != "host" and name in REFUSED:
            with (
                pytest.raises(ValueError, match=r"column 0.*on the host"),
                np.errstate(all="ignore"),
            ):
                run(stats, x)
            continue
        if mode != "host" and name == "height-f64":
            expected = (x.astype(np.float32).astype(float) - train.mean()) / train.std()
        if mode != "host" and name == "rounding-noise-column":
            assert abs(run(stats, x)).max() < 1e-7
        check(run(stats, x), case, expected)


TRACEABLE = ("standard", "center", "minmax", "maxabs", "robust")


@pytest.mark.parametrize(
    "name", [n for n in DIRECT if CASES[n]["scaler"] in TRACEABLE and "64" not in CASES[n]["dtype"]]
)
def test_case_fitted_under_jit(name):
    case = CASES[name]
    check(jax.jit(lambda a, b: sfx.apply(scaler_of(case).fit(a), b))(*data_of(case)), case)


@pytest.mark.parametrize("name", ERRORS)
def test_error(name):
    train, x = data_of(CASES[name])
    for convert in (np.asarray, jnp.asarray):
        with pytest.raises(ValueError, match=ERRORS[name]):
            sfx.apply(scaler_of(CASES[name]).fit(convert(train)), convert(x))


def test_errors_of_value_are_nan_when_traced():
    train, x = data_of(CASES["boxcox-negative-test"])
    assert np.isnan(MODES["argument"](sfx.power("box-cox").fit(train), x)).all()
    for name in ("all-nan", "inf-minmax"):
        train, x = data_of(CASES[name])
        z = MODES["argument"](jax.jit(scaler_of(CASES[name]).fit)(train), x)
        assert np.isnan(z[..., -1]).all()


def test_inverse_domain():
    stats = sfx.power().fit(array(CASES["yj-inverse-domain"]["train"], {"dtype": "float64"}))
    with pytest.raises(ValueError, match=r"column 0.*invertible range"):
        sfx.invert(stats, [3.0])
    assert np.isnan(jax.jit(sfx.invert)(stats, 3.0))


@pytest.mark.parametrize("name", ["columns-reordered", "integer-labels-reordered"])
def test_reordered(name):
    train = eval(CASES[name]["train"], NAMES)
    z = sfx.apply(sfx.standard().fit(train), eval(CASES[name]["apply_to"], {"train": train}))
    np.testing.assert_array_equal(z, [[-1, -1], [1, 1]])


def test_gradients_of_a_constant_column():
    x = jnp.full(3, 2.0)
    check(jax.grad(lambda x: sfx.apply(sfx.standard().fit(x), x)[0])(x), CASES["grad-constant-std"])
    check(jax.grad(sfx.apply, 1)(sfx.standard().fit(x), 3.0), CASES["grad-where-divide"])


def test_raw_yeo_johnson():
    def raw(exponent, x):
        stats = sfx.power(exponent=exponent).fit([-1.0, 1.0])
        return sfx.apply(stats, x) * float(stats.deviation) + float(stats.mean)

    slope = jax.vmap(jax.grad(functools.partial(raw, 0.5)))
    check(slope(jnp.array([-3.0, 3.0])), CASES["grad-yj-where"])
    check(slope(jnp.zeros(1)), CASES["grad-yj-zero"])
    check(raw(1e-7, jnp.array([0.5, 3])), CASES["yj-small-lambda"])


def figures(summary):
    return [summary.count[0], summary.mean[0], summary.variance[0]]


def scan_rows(summary, rows):
    def step(summary, row):
        return sfx.merge(summary, sfx.standard().summarize(row[None])), None

    return jax.lax.scan(step, summary, rows)[0]


@pytest.mark.parametrize("traced", [False, True])
@pytest.mark.parametrize("name", sorted(STREAMED - {"count-2^31", "count-f32-stall", "mean-stall"}))
def test_stream(name, traced):
    case, wrap = CASES[name], jax.jit if traced else lambda f: f
    scaler = scaler_of(case)
    batches = [np.asarray(batch, case["dtype"]) for batch in eval(case["train"], NAMES)]
    summarize = wrap(lambda batches: functools.reduce(sfx.merge, map(scaler.summarize, batches)))
    if name == "inf-in-stream":
        with pytest.raises(ValueError, match=r"inf.*column 0"):
            scaler.finalize(summarize(batches))
    elif name == "all-nan-batch-minmax":
        check(sfx.apply(scaler.finalize(summarize(batches)), [1.0, 7.0]), case)
    else:
        check(figures(summarize(batches)), case)


@pytest.mark.parametrize(
    ("name", "count", "rows"),
    [("count-2^31", 2**31 - 2, np.ones(4)), ("count-f32-stall", 2**24, np.zeros(1000))],
)
def test_large_counts(name, count, rows):
    start = sfx.standard().summarize([-1.0, 1.0], weights=[count / 2] * 2)
    for summary in (scan_rows(start, rows), sfx.merge(start, sfx.standard().summarize(rows))):
        check(figures(summary), CASES[name])
        assert summary.count[0] == count + len(rows)


def test_mean_does_not_stall():
    rows = np.repeat(np.float32([1000, 1001]), 100_000)
    check(figures(scan_rows(sfx.standard().summarize(rows[:0]), rows)), CASES["mean-stall"])


@pytest.mark.parametrize(
    "name",
    ["Lew", "Lottery", "Mavro", "Michelso", "PiDigits", *(f"NumAcc{k}" for k in range(1, 5))],
)
def test_nist_certified_values(name, shared_data):
    lines = (shared_data / "nist" / f"{name}.dat").read_text().splitlines()
    mean, deviation = (
        float(next(line for line in lines[:60] if key in line).split(key)[1].split()[0])
        for key in ("ybar:", " s:")
    )
    x = np.loadtxt(lines[60:])
    for stats in (
        sfx.standard(ddof=1).fit(x),
        sfx.standard(ddof=1).fit(iter(np.array_split(x, 3))),
    ):
        assert stats.center == pytest.approx(mean, rel=1e-13, abs=0)
        assert stats.scale == pytest.approx(deviation, rel=1e-8, abs=0)
