"""`save` and `load` of fitted scalers beside joblib, which scikit-learn's users rely on.

joblib keeps no checksum, and scikit-learn's scalers hold fewer bytes.
"""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import joblib
import numpy as np

import scalefx as sfx
from experiments.benchmarks.harness import Case
from experiments.benchmarks.scalers import PAIRS, draw


def dump_atomically(path: Path, value: object) -> None:
    """The same promise as `save`: the old file or the new one, even after a crash."""
    with open(partial := path.with_suffix(".partial"), "wb") as file:
        joblib.dump(value, file)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)


def file_cases(folder: Path, name: str, shape: tuple[int, int]) -> Iterator[Case]:
    x, (scaler, make_peer) = draw(name, shape, "float64", 0), PAIRS[name]
    stats, peer = scaler.fit(x), make_peer().fit(x)
    ours, theirs = folder / "stats.sfx", folder / "stats.joblib"
    sfx.save(ours, stats)
    dump_atomically(theirs, peer)
    title = f"{name} stats of {shape[1]:,} columns"
    yield Case(
        f"save {title}",
        lambda: sfx.save(ours, stats),
        {"joblib": lambda: dump_atomically(theirs, peer)},
    )
    yield Case(f"load {title}", lambda: sfx.load(ours), {"joblib": lambda: joblib.load(theirs)})


def cases(rng: np.random.Generator) -> Iterator[Case]:
    with tempfile.TemporaryDirectory() as folder:
        for name, widest in [("standard", 20_000), ("quantile", 1000), ("one_hot", 200)]:
            for width in (5, int(rng.integers(widest // 2, widest))):
                yield from file_cases(Path(folder), name, (1000, width))
