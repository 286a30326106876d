"""Least squares on two columns of unlike scale: the large one limits the rate for both."""

import numpy as np
import optax

import scalefx as sfx
from experiments.common import as_params, load, print_device, print_grid, print_table, save_figure
from scalefx import plot

EXAMPLE = load("two_scales_regression")
X, Y = np.array(EXAMPLE["x"], np.float32), np.array(EXAMPLE["y"], np.float32)
START = as_params([EXAMPLE["init"]])
SCALERS = {"raw": sfx.identity(), "standard": sfx.standard(ddof=1)}
RATES = {"raw": 1e-4, "standard": 0.1}
MODEL, LOSS, STEPS = sfx.linear(), sfx.squared_error, 80
RATIOS = (1, 3, 10, 30, 100, 300, 1000)


def scaled(scaler):
    return sfx.apply(SCALERS[scaler].fit(X), X)


def diagnosis(scaler):
    return sfx.diagnose(scaled(scaler), Y, model=MODEL, loss=LOSS, params=START)


def one_run(scaler):
    optimizer = optax.sgd(RATES[scaler])
    return sfx.train(
        MODEL, LOSS, (scaled(scaler), Y), optimizer=optimizer, steps=STEPS, params=START
    )


def rate_sweep(x=X):
    rates = np.logspace(-8, 0, 33)
    return sfx.sweep(
        MODEL, LOSS, (x, Y), scalers=SCALERS, learning_rates=rates, steps=STEPS, params=START
    )


def control(ratio):
    """Each side at its best rate, with the columns' spreads set to 1 and `ratio`."""
    x = np.float32(X / X.std(axis=0) * [1, ratio])
    grid = rate_sweep(x)
    raw, standard = grid.best("raw"), grid.best("standard")
    return {
        "condition number": sfx.diagnose(x).condition_number,
        "best raw rate": raw.learning_rate,
        "raw loss": raw.loss,
        "standardised loss": standard.loss,
        "gain": raw.loss / standard.loss,
    }


def standardized_column(column=(10, 20, 30, 40)):
    return sfx.apply(sfx.standard().fit(np.array(column)), np.array(column))


def main():
    print_device()
    table = {}
    for scaler, rate in RATES.items():
        found = diagnosis(scaler)
        table[scaler] = {
            "gradient 1": found.gradient[0],
            "gradient 2": found.gradient[1],
            "max stable rate": found.max_stable_rate,
            "rate": rate,
            "last loss": one_run(scaler).losses[-1],
        }
    print_table(f"{STEPS} steps of gradient descent", table)
    grid = rate_sweep()
    print_grid("At every rate", grid)
    z = standardized_column()
    print(f"\n(10, 20, 30, 40) becomes {z.round(4).tolist()}: mean {z.mean():g}, std {z.std():g}")
    print_table(
        "Control: the ratio of the scales", {ratio: control(ratio) for ratio in RATIOS}, ".4g"
    )
    save_figure("two_scales", plot.descent((X, Y), scalers=SCALERS, steps=STEPS))
    save_figure("two_scales_rates", grid.plot().figure)


if __name__ == "__main__":
    main()
