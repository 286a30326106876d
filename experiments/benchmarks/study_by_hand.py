"""A study as a skilled user writes it: scikit-learn's scalers, nested vmap and 13 fixed rates."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
from sklearn import decomposition, impute, pipeline, preprocessing

from experiments.benchmarks.workloads import forward

RATES = np.logspace(-6, 0, 13, dtype=np.float32)
STEPS, BATCH, HIDDEN = 1000, 64, 32
SCALERS = {
    "raw": preprocessing.FunctionTransformer,
    "center": lambda: preprocessing.StandardScaler(with_std=False),
    "standard": preprocessing.StandardScaler,
    "minmax": preprocessing.MinMaxScaler,
    "robust": preprocessing.RobustScaler,
    "quantile": lambda: preprocessing.QuantileTransformer(output_distribution="normal"),
    "whiten": lambda: pipeline.make_pipeline(
        preprocessing.StandardScaler(), decomposition.PCA(whiten=True)
    ),
}


def _mean_loss(params, x, y):
    return jnp.square(forward(params, x)[:, 0] - y).mean()


def _run(make_optimizer, rate, x, y, order, seed):
    keys, optimizer = jax.random.split(jax.random.key(seed)), make_optimizer(rate)
    params = [
        {"w": jax.random.uniform(key, shape, minval=-1) / shape[0] ** 0.5, "b": jnp.zeros(shape[1])}
        for key, shape in zip(keys, [(x[0].shape[1], HIDDEN), (HIDDEN, 1)], strict=True)
    ]

    def step(carry, rows):
        params, state = carry
        updates, state = optimizer.update(
            jax.grad(_mean_loss)(params, x[0][rows], y[0][rows]), state
        )
        return (optax.apply_updates(params, updates), state), None

    (params, _), _ = jax.lax.scan(step, (params, optimizer.init(params)), order)
    return _mean_loss(params, x[1], y[1]), _mean_loss(params, x[2], y[2])


@functools.cache
def _over_scalers_and_rates(make_optimizer):
    rates = jax.vmap(functools.partial(_run, make_optimizer), (0, None, None, None, None))
    return jax.jit(jax.vmap(rates, (None, 0, None, None, None)))


def _prepared(numbers, indicators, y, sides):
    train = sides[0]
    filled = impute.SimpleImputer(strategy="median").fit(numbers[train]).transform(numbers)
    scaled = [make().fit(filled[train]).transform(filled) for make in SCALERS.values()]
    x = np.stack([np.hstack([z, indicators]) for z in scaled], dtype=np.float32)
    y = ((y - y[train].mean()) / y[train].std()).astype(np.float32)
    return [x[:, side] for side in sides], [y[side] for side in sides]


@jax.default_matmul_precision("highest")
def by_hand(numbers, text, y, splits):
    """By optimiser and scaler, the mean test loss at the rates that validation chose."""
    indicators = np.zeros((len(y), 0))
    if text is not None:
        indicators = preprocessing.OneHotEncoder(sparse_output=False).fit_transform(text[:, None])
    losses = {"sgd": [], "adam": []}
    for seed, sides in enumerate(splits):
        rows = _prepared(numbers, indicators, y, sides)
        rng, count = np.random.default_rng(seed), len(sides[0])
        epochs = [rng.permutation(count) for _ in range(-(-STEPS * BATCH // count))]
        order = np.concatenate(epochs)[: STEPS * BATCH].reshape(STEPS, BATCH).astype(np.int32)
        for name, found in losses.items():
            found.append(_over_scalers_and_rates(getattr(optax, name))(RATES, *rows, order, seed))
    means = {}
    for name, found in losses.items():
        valid, test = np.nan_to_num(np.array(found), nan=np.inf).swapaxes(0, 1)
        chosen = np.take_along_axis(test, valid.argmin(axis=-1, keepdims=True), axis=-1)
        means[name] = dict(zip(SCALERS, chosen.mean(axis=(0, 2)), strict=True))
    return means
