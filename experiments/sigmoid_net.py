"""A 2-1-1 sigmoid network stalls on raw inputs, because its hidden unit starts saturated."""

import jax
import numpy as np
import optax

import scalefx as sfx
from experiments.common import as_params, load, print_device, print_grid, print_table, save_figure
from scalefx import plot

EXAMPLE = load("sigmoid_net")
SCALERS = {"raw": sfx.identity(), "standard": sfx.standard()}
MODEL = sfx.mlp([1], activation=jax.nn.sigmoid)
EPOCHS, ROWS = 1000, 5


def loss(logits, targets):
    return sfx.squared_error(jax.nn.sigmoid(logits), targets)


def start():
    given = EXAMPLE["init"]
    first = {"w": np.transpose([given["w1"]]), "b": [given["b1"]]}
    return as_params([first, {"w": [[given["w2"]]], "b": [given["b2"]]}])


def rows(name, scaler="raw"):
    x, y = (np.array(EXAMPLE["data"][name][part], float) for part in "xy")
    return sfx.apply(SCALERS[scaler].fit(x), x), y


def one_run(name, scaler):
    """The final params, and each epoch's summed loss."""
    run = sfx.train(
        MODEL,
        loss,
        rows(name, scaler),
        optimizer=optax.sgd(0.1),
        steps=EPOCHS * ROWS,
        batch_size=1,
        shuffle=False,
        params=start(),
    )
    return run.params, run.losses.reshape(EPOCHS, ROWS).sum(axis=1)


def saturated_share(name, scaler):
    return sfx.diagnose(*rows(name, scaler), model=MODEL, loss=loss, params=start()).saturated


def rate_sweep(name):
    return sfx.sweep(
        MODEL,
        loss,
        rows(name),
        scalers=SCALERS,
        learning_rates=np.logspace(-5, 3, 17),
        steps=EPOCHS * ROWS,
        batch_size=1,
        shuffle=False,
        params=start(),
    )


def main():
    print_device()
    for name in EXAMPLE["data"]:
        table = {}
        for scaler in SCALERS:
            _, losses = one_run(name, scaler)
            table[scaler] = {f"epoch {epoch}": losses[epoch] for epoch in range(0, EPOCHS, 200)}
            table[scaler]["saturated at start"] = f"{saturated_share(name, scaler):.0%}"
        print_table(f"{name}: summed loss at rate 0.1", table, ".4f")
        grid = rate_sweep(name)
        print_grid(f"{name}: mean loss at every rate", grid)
        save_figure(f"sigmoid_net_{name}", plot.loss_by_rate(grid).figure)


if __name__ == "__main__":
    main()
