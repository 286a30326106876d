"""What the experiment scripts share: their worked examples and their printing."""

import json
from pathlib import Path

import jax
import numpy as np
from tabulate import tabulate


def load(name):
    """The inputs and right answers of a worked example."""
    return json.loads((Path(__file__).parent / "data" / f"{name}.json").read_text())


def as_params(layers):
    """Layers of nested lists as a built-in model's params."""
    return [
        {name: np.array(value, np.float32) for name, value in layer.items()} for layer in layers
    ]


def print_device():
    print(f"jax {jax.__version__} on {jax.devices()[0].device_kind}")


def print_table(title, rows, digits=".5g"):
    """`rows` maps each row's name to its cells, by heading."""
    cells = [{"": name, **row} for name, row in rows.items()]
    print(f"\n{title}\n\n{tabulate(cells, headers='keys', floatfmt=digits, intfmt=',')}")


def print_grid(title, grid):
    print(f"\n{title}\n\n{grid}")


def save_figure(name, figure):
    """Writes `figures/NAME.png` under the current folder."""
    path = Path("figures", f"{name}.png")
    path.parent.mkdir(exist_ok=True)
    figure.savefig(path, dpi=150)
    print(f"\nSaved {path}")
