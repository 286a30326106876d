"""Public tables that the project does not ship; these tests skip without them."""

from pathlib import Path

import optax
import pandas as pd
import polars as pl
import pytest

import scalefx as sfx
from scalefx.studies.dataset import Roles, read_dataset

DATA = Path(__file__).parents[3] / "shared" / "data"
pytestmark = pytest.mark.skipif(not DATA.is_dir(), reason="the public tables are not here")


@pytest.mark.parametrize(
    ("name", "reading", "roles", "rows"),
    [
        ("california_housing", {}, {"target": "median_house_value"}, 20_640),
        ("winequality-white", {"sep": ";"}, {"target": "quality", "task": "regression"}, 4898),
        ("adult-test", {"header": None, "na_values": " ?"}, {"target": 14}, 16_281),
        ("auto_mpg", {"na_values": "?"}, {"target": "mpg", "drop": ("name",)}, 398),
        ("penguins", {}, {"target": "species"}, 344),
    ],
)
def test_pandas_and_polars_give_the_same_data(name, reading, roles, rows):
    first = pd.read_csv(DATA / f"{name}.csv", **reading)
    second = pl.read_csv(
        DATA / f"{name}.csv",
        separator=reading.get("sep", ","),
        has_header="header" not in reading,
        null_values=reading.get("na_values"),
        infer_schema_length=None,
    )
    second = dict(zip(first.columns, second, strict=True))
    roles = Roles(**{"task": None, "drop": (), "categorical": (), "groups": None} | roles)
    first, second = (read_dataset(table, None, roles) for table in (first, second))
    assert len(first.positions) == rows
    assert (first.digest(), first.readings) == (second.digest(), second.readings)


def test_california_housing_under_adam():
    scalers = {"raw": sfx.identity(), "standard": sfx.standard(), "normal": sfx.quantile("normal")}
    table = pd.read_csv(DATA / "california_housing.csv")
    study = sfx.compare(
        table, "median_house_value", scalers=scalers, optimizers={"adam": optax.adam}, splits=3
    )
    raw, standard, normal = (result.test_loss for result in study.results["adam"].values())
    assert (standard, normal) == pytest.approx((0.28, 0.26), abs=0.02)
    assert raw > 2 * standard
