"""Each scaler on NumPy arrays beside its scikit-learn counterpart."""

import functools
import warnings
from collections.abc import Iterator

import numpy as np
from sklearn import preprocessing as sk
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

import scalefx as sfx
from experiments.benchmarks.harness import Case, fresh_process

warnings.filterwarnings("ignore", "n_quantiles")

# By default QuantileTransformer looks at 10,000 rows only. It keeps that advantage here.
PAIRS = {
    "center": (sfx.center(), lambda: sk.StandardScaler(with_std=False)),
    "standard": (sfx.standard(), sk.StandardScaler),
    "minmax": (sfx.minmax(), sk.MinMaxScaler),
    "maxabs": (sfx.maxabs(), sk.MaxAbsScaler),
    "robust": (sfx.robust(), sk.RobustScaler),
    "quantile": (sfx.quantile(), sk.QuantileTransformer),
    "normal": (
        sfx.quantile("normal"),
        lambda: sk.QuantileTransformer(output_distribution="normal"),
    ),
    "power": (sfx.power(), sk.PowerTransformer),
    "log1p": (
        sfx.log1p(),
        lambda: sk.FunctionTransformer(np.log1p, np.expm1, validate=True, check_inverse=False),
    ),
    "whiten": (sfx.whiten(), lambda: make_pipeline(sk.StandardScaler(), PCA(whiten=True))),
    "unit_norm": (sfx.unit_norm(), sk.Normalizer),
    "impute": (sfx.impute(), lambda: SimpleImputer(strategy="median")),
    "one_hot": (sfx.one_hot(), lambda: sk.OneHotEncoder(sparse_output=False, dtype=np.float32)),
}
SHAPES = {"tall": (500_000, 32), "wide": (2_000, 10_000), "small": (300, 5)}
# scikit-learn takes from seconds to minutes a call for these at full size, so it gets one call.
SLOW = {"quantile", "normal", "power", "impute", "one_hot"}


def draw(name: str, shape: tuple[int, int], dtype: str, seed: int) -> np.ndarray:
    """Skewed positive columns of unlike scales, or what the scaler needs instead."""
    rng = np.random.default_rng(seed)
    if name == "one_hot":
        return rng.integers(0, 4, shape).astype(dtype)
    x = np.exp(rng.standard_normal(shape, np.float32) / 2).astype(dtype)
    x *= 10 ** rng.uniform(-1, 3, shape[1])
    if name == "impute":
        x[rng.random(shape, np.float32) < 0.05] = np.nan
    return x


def agreement(name: str):
    """A check that two scaled arrays match, as far as the two libraries mean them to."""

    def agree(ours, theirs) -> None:
        ours, theirs = np.asarray(ours)[:200], np.asarray(theirs)[:200]
        if name == "whiten":  # equal up to a rotation among close components, and ddof
            ours, theirs = (np.linalg.norm(z, axis=1) for z in (ours, theirs))
        if name == "normal":  # the tails of a subsample differ
            ours, theirs = np.tanh(ours), np.tanh(theirs)
        tolerance = {"quantile": 0.03, "normal": 0.08, "whiten": 0.02, "power": 0.02}
        np.testing.assert_allclose(ours, theirs, *[tolerance.get(name, 2e-3)] * 2)

    return agree


def array_cases(name: str, label: str, shape: tuple[int, int], dtype: str, seed: int):
    scaler, peer = PAIRS[name]
    data = functools.cache(lambda: draw(name, shape, dtype, seed))
    title = f"{label} {shape[0]:,} x {shape[1]:,} {dtype}"
    yield Case(
        f"{name} fit and apply, {title}",
        lambda: sfx.apply(scaler.fit(data()), data()),
        {"scikit-learn": lambda: peer().fit_transform(data())},
        agreement(name),
        slow_peers=name in SLOW and label in ("tall", "wide"),
    )
    if name in ("standard", "robust"):
        yield Case(
            f"{name} fit, {title}",
            lambda: scaler.fit(data()),
            {"scikit-learn": lambda: peer().fit(data())},
        )


def first_call(name: str) -> Case:
    setup = (
        "import scalefx as sfx\nfrom experiments.benchmarks.scalers import PAIRS, draw\n"
        f"(scaler, peer), x = PAIRS[{name!r}], draw({name!r}, (300, 5), 'float64', 0)"
    )
    return Case(
        f"{name} first call, 300 x 5",
        fresh_process(setup, "sfx.apply(scaler.fit(x), x)"),
        {"scikit-learn": fresh_process(setup, "peer().fit_transform(x)")},
        cold=True,
    )


def cases(rng: np.random.Generator) -> Iterator[Case]:
    for name in PAIRS:
        width = int(2 ** rng.uniform(1, 9))
        drawn = (int(2 ** rng.uniform(18, 23)) // width, width)
        for label, shape in {**SHAPES, "drawn": drawn}.items():
            for dtype in ["float32", "float64"] if label in ("tall", "wide") else ["float64"]:
                yield from array_cases(name, label, shape, dtype, int(rng.integers(2**31)))
    yield from map(first_call, ("standard", "minmax", "normal", "power", "whiten", "one_hot"))
