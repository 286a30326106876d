"""On ordinary data, each scaler agrees with its scikit-learn counterpart."""

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import ndtri
from sklearn import preprocessing as sk
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer

import scalefx as sfx

PAIRS = [
    (sfx.center(), sk.StandardScaler(with_std=False)),
    (sfx.standard(), sk.StandardScaler()),
    (sfx.minmax(), sk.MinMaxScaler()),
    (sfx.minmax((-2, 5), clip=True), sk.MinMaxScaler((-2, 5), clip=True)),
    (sfx.maxabs(), sk.MaxAbsScaler()),
    (sfx.robust(), sk.RobustScaler()),
    (sfx.power(), sk.PowerTransformer()),
    (sfx.impute(flag=True), SimpleImputer(strategy="median", add_indicator=True)),
    (sfx.impute("mean"), SimpleImputer()),
    (sfx.impute(-1), SimpleImputer(strategy="constant", fill_value=-1)),
]


def sample(seed, rows=500):
    rng = np.random.default_rng(seed)
    skewed = rng.lognormal(size=(3, rows))
    return np.column_stack([skewed[0], -skewed[1], skewed[2] - 2, rng.normal(50, 9, rows)])


@pytest.mark.parametrize("rows", [500, 40_000])
@pytest.mark.parametrize(("scaler", "peer"), PAIRS, ids=[repr(pair[0]) for pair in PAIRS])
def test_columns_with_gaps(scaler, peer, rows):
    train, test = sample(0, rows), 1.5 * sample(1) - 1
    train[::9, 1], test[::7, 2] = np.nan, np.nan
    assert_allclose(sfx.apply(scaler.fit(train), test), peer.fit(train).transform(test), 1e-5, 1e-5)


@pytest.mark.parametrize("rows", [500, 40_000])
def test_quantile(rows):
    train, test = sample(0, rows), 1.5 * sample(1) - 1
    train[::9, 1], test[::7, 2] = np.nan, np.nan
    ranks = np.linspace(0, 1, 100)
    knots = np.nanquantile(train, ranks, axis=0)
    expected = np.column_stack(
        [np.interp(x, k, ranks) for x, k in zip(test.T, knots.T, strict=True)]
    )
    assert_allclose(sfx.apply(sfx.quantile(knots=100).fit(train), test), expected, atol=1e-12)
    z = sfx.apply(sfx.quantile("normal", knots=100).fit(train), test)
    assert_allclose(z, ndtri(np.clip(expected, 1e-7, 1 - 1e-7)), atol=1e-7)
    # From 1.10, scikit-learn's knots are training values, so ranks agree to one knot.
    peer = sk.QuantileTransformer(n_quantiles=100, subsample=None).fit(train)
    assert_allclose(peer.transform(test), expected, atol=ranks[1])


def test_box_cox():
    x = abs(sample(0))
    z = sk.PowerTransformer("box-cox").fit_transform(x)
    assert_allclose(sfx.apply(sfx.power("box-cox").fit(x), x), z, atol=1e-5)


@pytest.mark.parametrize("norm", ["l1", "l2", "max"])
def test_unit_norm(norm):
    x = sample(0)
    expected = sk.normalize(np.vstack([x, 0 * x[0]]), norm)
    for unit in (1, 1e-300, 1e300):
        z = sfx.apply(sfx.unit_norm(norm).fit(x), np.vstack([x, 0 * x[0]]) * unit)
        assert_allclose(z, expected)
    for rows in (x, np.vstack([x * 1e30, 0 * x[0]]), np.vstack([x, [np.nan, 1, 2, 3]])):
        stats = sfx.unit_norm(norm).fit(x)
        assert_allclose(sfx.apply(stats, jnp.asarray(rows)), sfx.apply(stats, rows), 1e-5)


@pytest.mark.parametrize("shape", [(500, 4), (6, 20)])
def test_whiten(shape):
    rng = np.random.default_rng(0)
    x, rank = rng.normal(size=shape) @ rng.normal(size=(shape[1],) * 2), min(shape[0] - 1, shape[1])
    theirs = PCA(rank, whiten=True).fit_transform(sk.scale(x)) / np.sqrt(1 - 1 / len(x))
    for method in ("zca", "pca"):
        stats = sfx.whiten(method).fit(x)
        z = sfx.apply(stats, x)
        assert_allclose(z @ z.T, theirs @ theirs.T, atol=1e-9)
        assert_allclose((x - stats.center) / stats.scale @ stats.matrix, z, atol=1e-9)
        assert_allclose(sfx.apply(sfx.whiten(method).fit([x[:2], x[2:]]), x), z, atol=1e-9)
    assert_allclose(z[:, :rank], theirs, atol=1e-9)
    assert not z[:, rank:].any()


@pytest.mark.parametrize("levels", [5, 200])
def test_one_hot(levels):
    rng = np.random.default_rng(0)
    train, test = rng.integers(0, levels, (5000, 3)) * 2, rng.integers(-1, levels * 2, (5000, 3))
    peer = sk.OneHotEncoder(sparse_output=False, handle_unknown="ignore").fit(train)
    assert (sfx.apply(sfx.one_hot().fit(train), test) == peer.transform(test)).all()


def test_squash_follows_its_formula():
    x = sample(0)
    z = sk.robust_scale(x)
    assert_allclose(sfx.apply(sfx.squash().fit(x), x), z / np.sqrt(1 + (z / 3) ** 2))
