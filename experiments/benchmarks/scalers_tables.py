"""Fit, apply, invert and streaming from each kind of input, beside scikit-learn."""

import functools
from collections.abc import Iterator

import numpy as np
import pandas as pd
import polars as pl
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import scalefx as sfx
from experiments.benchmarks.harness import Case
from experiments.benchmarks.scalers import PAIRS, SLOW, agreement, draw


def names_of(x: np.ndarray) -> list[str]:
    return [f"c{index}" for index in range(x.shape[1])]


SOURCES = {
    "NumPy": lambda x: x,
    "pandas": lambda x: pd.DataFrame(x, columns=names_of(x)),
    "polars": lambda x: pl.DataFrame(x, names_of(x), orient="row"),
}
NO_INVERSE = {"unit_norm", "impute"}
SKETCHED = {"robust", "quantile"}


def partial_fit(peer, batches):
    for batch in batches:
        peer.partial_fit(batch)
    return peer


def scaler_cases(name: str, source: str, shape: tuple[int, int], seed: int) -> Iterator[Case]:
    scaler, make_peer = PAIRS[name]
    array = functools.cache(lambda: draw(name, shape, "float64", seed))
    x = functools.cache(lambda: SOURCES[source](array()))
    stats = functools.cache(lambda: scaler.fit(x()))
    peer = functools.cache(lambda: make_peer().fit(x()))
    title = f"{source} {shape[0]:,} x {shape[1]:,}"
    yield Case(
        f"{name} fit, {title}",
        lambda: scaler.fit(x()),
        {"scikit-learn": lambda: make_peer().fit(x())},
    )
    yield Case(
        f"{name} apply, {title}",
        lambda: sfx.apply(stats(), x()),
        {"scikit-learn": lambda: peer().transform(x())},
        agreement(name),
    )
    if source == "NumPy" and name not in NO_INVERSE:
        z = functools.cache(lambda: sfx.apply(stats(), x()))
        yield Case(
            f"{name} invert, {title}",
            lambda: sfx.invert(stats(), z()),
            {"scikit-learn": lambda: peer().inverse_transform(z())},
        )
    batches = functools.cache(lambda: list(map(SOURCES[source], np.array_split(array(), 20))))
    if hasattr(make_peer(), "partial_fit"):
        peers = {"partial_fit": lambda: partial_fit(make_peer(), batches())}
    elif name in SKETCHED:  # scikit-learn cannot stream these, so it holds every row
        peers = {"scikit-learn, joined": lambda: make_peer().fit(np.concatenate(batches()))}
    else:
        return
    yield Case(f"{name} stream of 20, {title}", lambda: scaler.fit(iter(batches())), peers)


def mixed_case(source: str, rows: int, rng: np.random.Generator) -> Case:
    cells = {f"x{k}": np.where(rng.random(rows) < 0.02, np.nan, rng.random(rows)) for k in range(6)}
    cells |= {f"n{k}": rng.integers(0, 1000, rows) for k in range(3)}
    numbers, words = list(cells), ("city", "job")
    cells |= {name: rng.choice(list("abcdefgh"), rows) for name in words}
    table = {"pandas": pd.DataFrame, "polars": pl.DataFrame}[source](cells)
    scaler = sfx.per_column({words: sfx.one_hot()}, sfx.chain(sfx.impute(), sfx.standard()))
    steps = [
        ("numbers", make_pipeline(SimpleImputer(strategy="median"), StandardScaler()), numbers),
        ("words", OneHotEncoder(sparse_output=False), list(words)),
    ]
    return Case(
        f"per_column fit and apply, {source} {rows:,} x 11 with text",
        lambda: sfx.apply(scaler.fit(table), table),
        {"scikit-learn": lambda: ColumnTransformer(steps).fit_transform(table)},
        agreement("per_column"),
    )


def cases(rng: np.random.Generator) -> Iterator[Case]:
    for source in SOURCES:
        for name in PAIRS:
            width = int(2 ** rng.uniform(1, 7))
            large = (2 ** (18 if name in SLOW | {"whiten"} else 22) // width, width)
            wide = [(500, 4000)] if name == "standard" else []
            for shape in [(300, 5), large, *wide]:
                yield from scaler_cases(name, source, shape, int(rng.integers(2**31)))
    for source in ("pandas", "polars"):
        for rows in (300, int(rng.integers(100_000, 300_000))):
            yield mixed_case(source, rows, rng)
