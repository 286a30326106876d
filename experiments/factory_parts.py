"""Centring takes a perceptron from 13,128 passes to 2, and changes no difference between rows."""

import numpy as np

import scalefx as sfx
from experiments.common import load, print_device, print_table, save_figure
from scalefx import plot

EXAMPLE = load("factory_parts")
SCALERS = {"raw": sfx.identity(), "center": sfx.center()}
BUDGET = 200  # passes
HEIGHTS = np.array([1001.60, 1001.74])  # metres


def rows(scaler):
    x = np.array(EXAMPLE["x"])
    return sfx.apply(SCALERS[scaler].fit(x), x), np.array(EXAMPLE["y"])


def one_run(scaler, max_passes=20_000):
    return sfx.train_perceptron(rows(scaler), max_passes)


def figures(scaler):
    geometry, run = sfx.diagnose(*rows(scaler)), one_run(scaler)
    return {
        "radius": geometry.radius,
        "margin": geometry.margin,
        "mistake_bound": round(geometry.mistake_bound),
        "corrections": int(run.corrections),
        "passes": int(run.passes),
        f"done in {BUDGET}": bool(one_run(scaler, BUDGET).converged),
    }


def centered_heights():
    """In centimetres."""
    return 100 * sfx.apply(sfx.center().fit(HEIGHTS), HEIGHTS)


def boundaries():
    """Where each perceptron stands when the budget runs out."""
    x, y = rows("raw")
    table = {"width, mm": x[:, 0], "weight, g": x[:, 1]}
    runs = {
        f"{name}, within {BUDGET} passes": (scaler.fit(table), one_run(name, BUDGET))
        for name, scaler in SCALERS.items()
    }
    return plot.boundaries(sfx.linear(), (table, y), runs)


def main():
    print_device()
    table = {}
    for scaler in SCALERS:
        table[scaler] = figures(scaler)
        table[f"{scaler}, published for other points"] = EXAMPLE["published_for_other_points"][
            scaler
        ]
    print_table("A perceptron on eight factory parts", table, ".4g")
    heights = zip(HEIGHTS, centered_heights(), strict=True)
    print_table(
        "Centring keeps the 14 cm between two heights",
        {f"{raw:,.2f} m": {"centred, cm": centered} for raw, centered in heights},
    )
    save_figure("factory_parts", boundaries())


if __name__ == "__main__":
    main()
