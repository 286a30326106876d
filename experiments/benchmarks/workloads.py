"""The sweeps that the benchmarks time, and how scalefx is called on them."""

import dataclasses
import functools

import jax
import numpy as np
import optax

import scalefx as sfx

SCALERS = ("standard", "identity", "center", "minmax")
LOSSES = {
    "binary": sfx.binary_cross_entropy,
    "classes": sfx.cross_entropy,
    "regression": sfx.squared_error,
}
CHECKPOINTS = 10


@dataclasses.dataclass(frozen=True)
class Workload:
    """A sweep on generated rows, with a quarter as many again for validation."""

    rows: int
    features: int
    batch_size: int | None
    hidden: tuple[int, ...]
    task: str
    optimizer: str
    grid: tuple[int, int, int]  # scalers, rates, seeds
    steps: int
    own_model: bool = False
    seed: int = 0

    @property
    def outputs(self):
        return 10 if self.task == "classes" else 1

    @property
    def rates(self):
        """Rates that all train, so that neither side has work to skip."""
        top = 3e-3 if self.optimizer == "adam" else min(0.05, 2 / self.features)
        return np.geomspace(top, top / 10, self.grid[1])[::-1]

    @property
    def model(self):
        """The built-in model, or its initial weights with the forward pass that users write."""
        built_in = sfx.mlp(self.hidden, self.outputs)
        return sfx.Model(built_in.init, forward) if self.own_model else built_in

    @functools.cached_property
    def splits(self):
        rng = np.random.default_rng(self.seed)
        x = rng.standard_normal((self.rows + self.rows // 4, self.features), np.float32)
        signal = x @ rng.standard_normal((self.features, self.outputs)) / self.features**0.5
        signal += 0.3 * rng.standard_normal(signal.shape)
        y = {"binary": signal[:, 0] > 0, "regression": signal[:, 0]}.get(self.task)
        y = signal.argmax(axis=1).astype(np.int32) if y is None else y.astype(np.float32)
        return (x[: self.rows], y[: self.rows]), (x[self.rows :], y[self.rows :])

    def __str__(self):
        layers = "-".join(map(str, (self.features, *self.hidden, self.outputs)))
        return (
            f"{self.rows:,} rows, {'own ' * self.own_model}{layers}, "
            f"batch {self.batch_size or 'full'}, {self.optimizer}, "
            f"{' x '.join(map(str, self.grid))}, {self.steps:,} steps"
        )


def forward(params, x):
    for layer in params[:-1]:
        x = jax.nn.relu(x @ layer["w"] + layer["b"])
    return x @ params[-1]["w"] + params[-1]["b"]


NAMED = {
    "tiny": Workload(300, 2, None, (8,), "binary", "sgd", (4, 32, 8), 1000),
    "linear": Workload(569, 30, None, (), "binary", "sgd", (4, 32, 8), 1000),
    "tabular": Workload(16_000, 8, 256, (64, 64), "regression", "adam", (4, 16, 2), 1000),
    "image": Workload(4_000, 784, 128, (128,), "classes", "sgd", (3, 12, 2), 1000),
}


def draw_workload(rng):
    """A random sweep, with as many steps as take its peer about a second."""

    def between(low, high):
        return round(np.exp(rng.uniform(np.log(low), np.log(high))))

    rows, features = between(200, 20_000), between(2, 200)
    batch_size = None if rows < 1500 else between(32, 512)
    hidden = (between(4, 128),) * int(rng.integers(0, 3))
    grid = int(rng.integers(2, 5)), between(5, 32), between(1, 8)
    task, optimizer = str(rng.choice(list(LOSSES))), str(rng.choice(["sgd", "adam"]))
    draft = Workload(rows, features, batch_size, hidden, task, optimizer, grid, 0)
    widths = np.array([features, *hidden, draft.outputs])
    per_row = widths[:-1] @ widths[1:] + 20 * widths[1:].sum()
    steps = 3e10 / (np.prod(grid) * (batch_size or rows) * per_row)
    steps = int(np.clip(round(steps, -2), 100, 3000))
    return dataclasses.replace(draft, steps=steps, seed=int(rng.integers(2**31)))


def with_scalefx(work, **options):
    """Validation curves, final training loss and, for classifiers, validation accuracy."""
    train, valid = work.splits
    settings = {
        "scalers": {name: getattr(sfx, name)() for name in SCALERS[: work.grid[0]]},
        "learning_rates": work.rates,
        "optimizer": getattr(optax, work.optimizer),
        "steps": work.steps,
        "batch_size": work.batch_size,
        "seeds": work.grid[2],
        "checkpoints": CHECKPOINTS,
        "progress": False,
    }
    grid = sfx.sweep(work.model, LOSSES[work.task], train, valid=valid, **settings | options)
    return grid.valid_curves, grid.train_loss, grid.valid_accuracy


def scaled_by_hand(work):
    """The training and the validation rows under each scaler, stacked."""
    (x, _), (x_valid, _) = work.splits
    fits = {
        "standard": lambda: (x.mean(axis=0), x.std(axis=0)),
        "identity": lambda: (0, 1),
        "center": lambda: (x.mean(axis=0), 1),
        "minmax": lambda: (x.min(axis=0), np.ptp(x, axis=0)),
    }
    stats = [fits[name]() for name in SCALERS[: work.grid[0]]]
    return [np.stack([(rows - center) / scale for center, scale in stats]) for rows in (x, x_valid)]


def batch_order(work, seed):
    """Shuffled epochs as checkpoints by steps by rows. NumPy shuffles far faster than XLA."""
    if work.batch_size is None:
        return None
    rng, needed = np.random.default_rng(seed), work.steps * work.batch_size
    epochs = [rng.permutation(work.rows) for _ in range(-(-needed // work.rows))]
    return (
        np.concatenate(epochs)[:needed].astype(np.int32).reshape(CHECKPOINTS, -1, work.batch_size)
    )


def check_agreement(work, ours, theirs):
    """The starts are equal. So are the ends, but for the noise of another batch order."""
    np.testing.assert_allclose(ours[0][..., 0], theirs[0][..., 0], rtol=1e-4)
    tolerance = 1e-3 if work.batch_size is None else 0.1
    for mine, other in zip(
        (ours[0][..., -1], ours[1]), (theirs[0][..., -1], theirs[1]), strict=True
    ):
        assert np.isfinite(mine).all()
        assert np.median(abs(mine / other - 1)) < tolerance
