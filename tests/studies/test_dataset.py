import io

import numpy as np
import pandas as pd
import polars as pl
import pytest

import scalefx as sfx
from scalefx.studies.dataset import Roles, read_dataset

X = np.arange(24) * 1.5


def read(table, target="y", task=None, drop=(), categorical=()):
    return read_dataset(table, target, Roles(target, task, drop, categorical, None))


@pytest.mark.parametrize(
    ("y", "task", "classes"),
    [
        (["b", "a", " c"] * 8, None, ("a", "b", "c")),
        ([True, False] * 12, None, (False, True)),
        ([2.5, 7] * 12, None, (2.5, 7)),
        (pd.Series([1, 2, 3] * 8, dtype="category"), None, ("1", "2", "3")),
        ([1, 2, 3] * 8, "classification", (1, 2, 3)),
        ([1, 2, 3] * 8, "regression", None),
        ([0.5, 2, 3] * 8, None, None),
        ([*range(21), 0, 0, 0], None, None),
        ([str(value) for value in X], None, None),
    ],
)
def test_the_target_decides_the_task(y, task, classes):
    assert read({"x": X, "y": y}, task=task).target.classes == classes


def test_rows_without_a_target_are_left_out_before_columns_are_judged():
    table = {"x": [*X, "source: a survey"], "y": [None, *X[1:], np.nan]}
    dataset = read(table)
    assert dataset.positions.tolist() == list(range(1, 24))
    np.testing.assert_array_equal(dataset.numbers["x"].values, X[1:])


def test_pandas_and_polars_read_a_file_alike():
    lines = [
        f"{i}, {i % 5},{'' if i == 3 else i / 7},{'ab'[i % 2]},{i % 3 == 0}," for i in range(30)
    ]
    text = "\n".join(["y,code,size,kind,flag,blank", *lines])
    frames = pd.read_csv(io.StringIO(text)), pl.read_csv(text.encode())
    first, second = (read(frame, categorical=("code",)) for frame in frames)
    assert first.digest() == second.digest()
    assert first.readings == second.readings
    assert first.readings == {
        "y": "target",
        "code": "5 categories",
        "size": "numbers, 1 missing",
        "kind": "2 categories",
        "flag": "2 categories",
        "blank": "empty",
    }


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"y": [1, 2, 3] * 8}, "3 whole-number values.*task="),
        ({"y": [*range(20), 0, 0, 0, None]}, "20 whole-number values"),
        ({"y": [1.0] * 24}, "at least two different values"),
        ({"y": [np.inf, *X[1:]]}, "infinite"),
        ({"y": ["a", "b", "?"] * 8}, r"'\?', which may mean missing"),
        ({"y": ["yes", "no", "yes."] * 8}, "spelt in different ways"),
        ({"y": [f"id{i}" for i in range(24)]}, "too many to be classes"),
        ({"power": ["?", *map(str, X[1:])]}, r"'power'.*'\?'"),
        (
            {"name": [f"car {i}" for i in range(24)]},
            r"'name' looks like identifiers.*drop=\['name'",
        ),
        ({"sex": ["male", "Male", "female"] * 8}, "'Male', 'male', which look like one value"),
        ({"town": ["Zo\u00eb", "Zoe\u0308"] * 12}, "look like one value"),
        ({"mass": [f"{i % 12} kg" for i in range(24)]}, "numbers with a unit"),
        ({"Unnamed: 0": np.arange(24)}, "saved row numbers"),
        ({"x": [np.inf, *X[1:]]}, "'x' has infinite values"),
        ({"x": ["a", "b"] * 12}, "No column holds numbers"),
        (
            {"x": [*X[:-1], X[:-1].sum()], "y": [*"ab" * 11, "a", "Total"]},
            "Row 23 holds the totals",
        ),
    ],
)
def test_doubtful_tables_are_refused_with_the_cause(columns, message):
    with pytest.raises(ValueError, match=message):
        sfx.compare({"x": X, "y": X**2} | columns, target="y")


def test_every_faulty_column_is_named_at_once_and_the_remedies_work():
    table = {"x": X, "y": X, "hp": ["?", *"123" * 7, "1", "2"], "id": [f"n{i}" for i in range(24)]}
    with pytest.raises(ValueError, match=r"(?s)'hp'.*'id'"):
        read(table)
    readings = read(table, drop=("id",), categorical=("hp",)).readings
    assert (readings["id"], readings["hp"]) == ("dropped", "4 categories")


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(24),
        pd.Index([np.nan, "a", *range(22)]),
        pd.date_range("2024-01-01", periods=24),
        pd.MultiIndex.from_product([range(12), range(2)]),
        pd.Index([0, 1, 2] * 8),
    ],
)
def test_a_target_or_groups_indexed_in_another_order_is_refused(index):
    table, y = pd.DataFrame({"x": X}, index), pd.Series(X**2, index).iloc[::-1]
    for data, target in [(table, y), (table, y.to_frame()), (table["x"], y), ((table, y), None)]:
        with pytest.raises(ValueError, match=r"different order.*Put target in the table"):
            sfx.compare(data, target)
    with pytest.raises(ValueError, match="indexes of groups and the table"):
        sfx.compare(table, X**2, groups=y)


def test_a_target_is_otherwise_paired_by_position():
    table = pd.DataFrame({"x": X}, np.arange(24)[::-1] * 2)
    y, roles = pd.Series(X**2, table.index), Roles(None, None, (), (), None)
    others = [y.index.astype(float), range(24), pd.MultiIndex.from_product([range(12), range(2)])]
    for target in (y, y.to_numpy(), y.sort_index().loc[table.index], *map(y.set_axis, others)):
        np.testing.assert_array_equal(read_dataset(table, target, roles).target.values, X**2)


@pytest.mark.parametrize("header", [0, None])
@pytest.mark.parametrize("mark", [";", "\t"])
def test_a_file_read_as_one_column_suggests_its_separator(mark, header):
    table = pd.read_csv(io.StringIO(f"x{mark}y\n1{mark}2\n3{mark}4\n"), header=header)
    with pytest.raises(ValueError, match="separator") as error:
        sfx.compare(table, target="y")
    assert f"sep={mark!r}" in str(error.value)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "Price"}, "Did you mean 'price'"),
        ({"target": None}, "Say what to predict"),
        ({"target": np.zeros(5)}, "one value for each of 300 rows"),
        ({"drop": "price"}, "cannot also be in drop="),
        ({"categorical": ["see"]}, "categorical= names 'see'"),
        ({"task": "ranking"}, "task must be one of"),
        ({"reference": "zscore"}, "reference must be one of"),
        ({"optimizers": ["adam"]}, "optimizers must be a dict"),
        ({"steps": []}, "steps must be a whole number"),
        ({"steps": [100, 0.5]}, "steps must be a whole number"),
        ({"splits": 0}, "splits must be a whole number"),
        ({"groups": [None] * 300}, "groups has no value in 300 rows"),
        ({"splits": 10**9}, r"1,000,000,000 splits .* need .* Lower splits="),
        ({"max_memory": 1000}, "raise max_memory"),
    ],
)
def test_bad_arguments_are_refused_before_any_training(houses, options, message):
    with pytest.raises(ValueError, match=message):
        sfx.compare(houses, **{"target": "price"} | options)
