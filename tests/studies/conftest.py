"""Most tests share one table and one set of options, and so one compilation."""

import numpy as np
import optax
import pandas as pd
import pytest

import scalefx as sfx


@pytest.fixture(scope="session")
def houses():
    """Prices in dollars from columns of very different scales, with gaps and a rare category."""
    rng, rows = np.random.default_rng(0), 300
    area, year = rng.normal(1500, 400, rows).round(), rng.normal(1980, 15, rows).round()
    sea = rng.choice(["far", "near"], rows).astype(object)
    price = 100 * area + 2000 * (year - 1980) + 30_000 * (sea == "near") + rng.normal(0, 1e4, rows)
    area[:10], sea[10] = np.nan, "island"
    return pd.DataFrame({"area": area, "sea": sea, "year": year, "price": price.round()})


@pytest.fixture(scope="session")
def quick():
    return {
        "scalers": {"raw": sfx.identity(), "standard": sfx.standard(), "robust": sfx.robust()},
        "optimizers": {"sgd": optax.sgd},
        "steps": 200,
        "splits": 4,
    }


@pytest.fixture(scope="session")
def study(houses, quick):
    return sfx.compare(houses, "price", **quick)
