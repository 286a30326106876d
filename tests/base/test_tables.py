"""Tables as people have them."""

import datetime
import decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import scalefx as sfx
from scalefx.base.tables import read_columns, read_matrix

NAN = np.nan
LIBRARIES = {
    "dict": dict,
    "pandas": pd.DataFrame,
    "pandas objects": lambda cells: pd.DataFrame(cells, dtype=object),
    "pandas nullable": lambda cells: pd.DataFrame(cells, dtype=object).convert_dtypes(),
    "pandas arrow": lambda cells: pa.table(cells).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame,
    "arrow": pa.table,
    "record batch": pa.record_batch,
}
DAY = datetime.datetime(2020, 1, 1)
SECONDS = 1_577_836_800


@pytest.fixture(params=LIBRARIES)
def table(request):
    return LIBRARIES[request.param]


@pytest.mark.parametrize(
    ("cells", "kind", "values"),
    [
        ([1, None, 3], "number", [1, NAN, 3]),
        ([1.5, None, NAN], "number", [1.5, NAN, NAN]),
        ([True, None, False], "boolean", [1, NAN, 0]),
        ([decimal.Decimal("1.25"), None, decimal.Decimal(3)], "number", [1.25, NAN, 3]),
        ([" 1", "", "-2.5e1 "], "number", [1, NAN, -25]),
        (["1", "NaN", None], "number", [1, NAN, NAN]),
        ([" Private", "  ", "Private"], "text", ["Private", None, "Private"]),
        (["b", None, "a"], "text", ["b", None, "a"]),
        ([DAY, None, DAY.replace(microsecond=500_000)], "time", [SECONDS, NAN, SECONDS + 0.5]),
        ([DAY.date(), None, datetime.date(1970, 1, 2)], "time", [SECONDS, NAN, 86400]),
        ([datetime.timedelta(1), None, datetime.timedelta(0, -1.5)], "time", [86400, NAN, -1.5]),
    ],
)
def test_kinds_and_values(table, cells, kind, values):
    column = read_columns(table({"x": cells}))["x"]
    assert column.kind == kind
    assert_array_equal(column.values, values)
    assert_array_equal(column.missing, pd.isna(values))


@pytest.mark.parametrize(
    ("cells", "fault"),
    [
        (["1", "2", "?"], r"'\?'"),
        (["1,5", "2,5"], "'1,5'"),
        (["$3", "4"], r"'\$3'"),
        (["?"] * 9 + ["7"], r"'\?'"),
    ],
)
def test_numbers_spoilt_by_text_are_an_error_unless_categories_are_asked_for(table, cells, fault):
    frame = table({"hp": cells})
    with pytest.raises(ValueError, match=f"'hp' holds numbers spoilt by text.*{fault}"):
        sfx.standard().fit(frame)
    with pytest.raises(ValueError, match="spoilt"):
        _ = read_columns(frame)["hp"].kind
    assert sfx.one_hot().fit(frame).categories == {"hp": sorted(set(cells))}


def test_text_is_not_numbers(table):
    with pytest.raises(ValueError, match=r"'sea' holds text.*one_hot"):
        sfx.standard().fit(table({"sea": ["near", "far"]}))


def test_columns_are_matched_by_name(table):
    stats = sfx.standard().fit(table({"a": [0, 2], "b": [10.0, 30.0]}))
    assert_array_equal(sfx.apply(stats, table({"id": ["x"], "b": [40.0], "a": [0.0]})), [[-1, 2]])
    assert_array_equal(sfx.invert(stats, table({"b": [2.0], "a": [-1.0]})), [[0, 40]])
    with pytest.raises(ValueError, match="missing column 'b'"):
        sfx.apply(stats, table({"a": [1]}))


@pytest.mark.parametrize("library", ["dict", "pandas objects", "pandas", "polars", "arrow"])
def test_large_nullable_integers_keep_their_digits(library):
    ids = [2**62, None, 2**62 + 2]
    ids = pd.array(ids, "Int64") if library == "pandas" else ids
    frame = LIBRARIES[library]({"id": ids, "x": [0.5, 1.5, 1.0]})
    scaler = sfx.chain(sfx.impute(), sfx.minmax())
    assert_array_equal(sfx.apply(scaler.fit(frame), frame), [[0, 0], [0.5, 1], [1, 0.5]])


def test_time_zones_and_units_may_differ_between_fit_and_apply():
    times = pd.Series(pd.date_range("2024-03-31", periods=5, freq="h", tz="UTC"), name="t")
    stats = sfx.minmax().fit(times.dt.as_unit("ns").to_frame())
    local = times.dt.tz_convert("Europe/Paris").dt.as_unit("ms").to_frame()
    for frame in (local, pl.from_pandas(local), pa.table(local), local.astype(object)):
        assert_array_equal(sfx.apply(stats, frame)[:, 0], np.linspace(0, 1, 5))
    with pytest.raises(ValueError, match=r"'t' held times with a zone.*without a zone"):
        sfx.apply(stats, times.dt.tz_localize(None).to_frame())


def test_times_keep_their_nanoseconds_and_their_range():
    close = np.datetime64("2024-01-01", "ns") + np.arange(3).astype("m8[ns]")
    far = np.array(["1000-01-01", "9999-12-31"], "M8[us]")
    assert_allclose(sfx.apply(sfx.minmax().fit(close), close), [0, 0.5, 1])
    assert_allclose(sfx.apply(sfx.minmax().fit(far), far), [0, 1])


def test_categoricals():
    frames = [
        pd.DataFrame({"c": pd.Categorical(["2", None, "10"], ["10", "2", "unused"])}),
        pl.DataFrame({"c": ["2", None, "10"]}, {"c": pl.Categorical}),
        pa.table({"c": pa.array(["2", None, "10"]).dictionary_encode()}),
    ]
    for frame in frames:
        assert read_columns(frame)["c"].kind == "text"
        stats = sfx.one_hot(missing="category").fit(frame)
        assert stats.output_names == ("c=10", "c=2", "c_missing")
        assert_array_equal(sfx.apply(stats, frame), np.eye(3)[[1, 2, 0]])
        assert_array_equal(
            sfx.apply(stats, {"c": [2.0, 7, NAN]}), [[0, 1, 0], [0, 0, 0], [0, 0, 1]]
        )
        assert sfx.invert(stats, np.eye(3)).tolist() == [["10"], ["2"], [None]]
        assert sfx.center().fit(frame).center == 6


def test_mixed_objects():
    frame = pd.DataFrame({"x": [1, "2", 3.5, None, pd.NA, decimal.Decimal(6)]}, dtype=object)
    assert_array_equal(read_matrix(frame).dense()[:, 0], [1, 2, 3.5, NAN, NAN, 6])
    late = pd.DataFrame({"x": ["1"] * 200 + [2]}, dtype=object)
    assert read_matrix(late).dense().sum() == 202


def test_a_single_named_row_is_matched_by_name():
    stats = sfx.standard().fit({"a": [0, 2], "b": [0, 20]})
    for row in (dict, pd.Series):
        assert sfx.apply(stats, row({"b": 0, "a": 2})).tolist() == [1, -1]
        assert sfx.invert(stats, row({"b": -1, "a": 1})).tolist() == [2, 0]
        with pytest.raises(ValueError, match="missing column 'b'"):
            sfx.apply(stats, row({"c": 0, "a": 2}))


def test_repeated_names_are_refused():
    for frame in (pd.DataFrame([[1, 2]], columns=["a", "a"]), pa.table([[1], [2]], ["a", "a"])):
        with pytest.raises(ValueError, match="more than once: 'a'"):
            sfx.standard().fit(frame)


def test_a_series_is_one_column():
    for series in (
        pd.Series([1, None, 3], dtype="Int8"),
        pl.Series([1, None, 3]),
        pa.chunked_array([[1, None, 3]]),
    ):
        assert_array_equal(sfx.apply(sfx.standard().fit(series), series), [-1, NAN, 1])


def test_masked_values_are_missing():
    assert sfx.center().fit(np.ma.masked_equal([1, -999, 3], -999)).center == 2


def test_unusable_input_is_refused():
    for x, message in [
        (np.ones(3, complex), "real numbers"),
        (pl.LazyFrame({"a": [1]}), "collect"),
        ({"a": [1], "b": [1, 2]}, "same number of rows"),
        (pl.DataFrame({"a": [[1], [2]]}), "nested"),
        (pd.DataFrame(), "no columns"),
        (3.0, "single value"),
        (iter([(np.ones((3, 2)), np.ones(3))]), "pass x alone"),
    ]:
        with pytest.raises(ValueError, match=message):
            sfx.standard().fit(x)


@pytest.mark.parametrize(
    "scaler", [sfx.standard(), sfx.squash(), sfx.unit_norm(), sfx.whiten()], ids=repr
)
@pytest.mark.parametrize("width", [1, 7])
@pytest.mark.parametrize(
    "wrap",
    [
        lambda x: dict(enumerate(x.T)),
        lambda x: read_matrix(dict(enumerate(x.T))),
        lambda x: pd.DataFrame(x, copy=False),
        pl.DataFrame,
        lambda x: pl.DataFrame(x.copy("C")),
    ],
    ids=["dict", "matrix", "pandas view", "polars view", "polars"],
)
def test_scaling_overwrites_only_its_own_copy_of_a_table(scaler, width, wrap):
    x = np.random.default_rng(0).lognormal(size=(width, 700_000 // width)).T
    original, cells = x.copy(), wrap(x)
    stats = scaler.fit(cells)
    expected = sfx.apply(stats, original)
    for _ in range(2):
        assert_allclose(sfx.apply(stats, cells), expected, 1e-12, 1e-12)
    assert_array_equal(x, original)


def test_infinity_in_a_large_table_is_not_confused_with_an_overflowing_result():
    stats = sfx.fixed(scale=1e-10).fit({"a": [1.0], "b": [1.0]})
    cells = {"a": np.full(600_000, 1e300), "b": np.ones(600_000)}
    cells["b"][-1] = np.inf
    with pytest.raises(ValueError, match=r"inf\) in column 'b'\."), np.errstate(over="ignore"):
        sfx.apply(stats, cells)


@pytest.mark.parametrize("repeats", [1, 1000])
@pytest.mark.parametrize(
    "wrap",
    [
        pl.Series,
        lambda cells: pl.Series(cells, dtype=pl.Categorical),
        lambda cells: pa.array(cells).dictionary_encode(),
    ],
)
def test_short_and_long_text_read_alike(wrap, repeats):
    series = wrap(["b", None, " a", "", "a"] * repeats)
    frame = (
        pl.DataFrame({"c": series}) if isinstance(series, pl.Series) else pa.table({"c": series})
    )
    column = read_columns(frame)["c"]
    assert column.levels == ("a", "b")
    assert column.data.tolist() == [1, -1, 0, -1, 0] * repeats
