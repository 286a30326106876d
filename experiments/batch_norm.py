"""Does batch norm make input scaling unnecessary? On the Wisconsin breast cancer measurements."""

import matplotlib.pyplot as plt
import optax
from flax import linen as nn
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

import scalefx as sfx
from experiments.common import print_device, print_table, save_figure
from scalefx import plot

PLACES = ("nowhere", "after the first layer", "on the inputs")
OPTIMIZERS = {"SGD": optax.sgd, "Adam": optax.adam}


class Network(nn.Module):
    place: str

    @nn.compact
    def __call__(self, x, training):
        def normalised(h, place):
            # Flax's default epsilon of 1e-5 exceeds the variance of the finest column.
            norm = nn.BatchNorm(use_running_average=not training, momentum=0.9, epsilon=1e-12)
            return norm(h) if place == self.place else h

        hidden = nn.Dense(32)(normalised(x, "on the inputs"))
        return nn.Dense(1)(nn.relu(normalised(hidden, "after the first layer")))


def network(place):
    def init(key, x):
        state = Network(place).init(key, x, training=False)
        return state.pop("params"), state

    def apply(params, state, x, key, training):
        return Network(place).apply({"params": params, **state}, x, training, mutable="batch_stats")

    return sfx.StatefulModel(init, apply)


def sweep(place, optimizer, learning_rates="auto", seeds=5):
    x, y = load_breast_cancer(return_X_y=True)
    x, x_valid, y, y_valid = train_test_split(x, y, test_size=0.4, stratify=y, random_state=0)
    return sfx.sweep(
        network(place),
        sfx.binary_cross_entropy,
        (x, y),
        valid=(x_valid, y_valid),
        learning_rates=learning_rates,
        optimizer=optimizer,
        steps=500,
        batch_size=64,
        seeds=seeds,
    )


def main():
    print_device()
    figure = plt.figure(figsize=(12, 8), layout="constrained")
    panels = figure.subplots(len(PLACES), len(OPTIMIZERS))
    table = {}
    for column, (name, optimizer) in zip(panels.T, OPTIMIZERS.items(), strict=True):
        for ax, place in zip(column, PLACES, strict=True):
            grid, title = sweep(place, optimizer), f"{name}, batch norm {place}"
            table[title] = {
                f"{scaler} {measure}": getattr(grid.best(scaler), measure)
                for measure in ("loss", "accuracy")
                for scaler in grid.scalers
            }
            plot.loss_by_rate(grid, ax=ax).set_title(title, loc="left")
    print_table("Validation scores at the best rate, mean of 5 seeds", table, ".3f")
    save_figure("batch_norm", figure)


if __name__ == "__main__":
    main()
