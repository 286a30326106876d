"""Files: exact on reload, safe to write, clear when wrong, and readable by every later release."""

import pickle
import struct
from pathlib import Path

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import scalefx as sfx
from scalefx.base import archive, pytree

SAVED = Path(__file__).parent / "saved"
TABLE = {
    "when": 1_700_000_000 * 10**9 + np.array([0, 1, 3, 7, 20, 50]),
    "size": np.array([0.5, 2, np.nan, 2, 9, 40]),
}
NUMBERS = {"rooms": np.array([1, 2, 2, 3, 8, 5]), "size": TABLE["size"]}
WORDS = {**NUMBERS, "sea": np.array(["near", "far", "", "near", "île", "far"])}
EXAMPLES = {
    "identity": (sfx.identity(), NUMBERS),
    "fixed": (sfx.fixed([1, 2], 4), NUMBERS),
    "center": (sfx.center(), TABLE),
    "standard": (sfx.standard(ddof=1), TABLE),
    "minmax": (sfx.minmax((-1, 1), clip=True), TABLE),
    "maxabs": (sfx.maxabs(axis=(0, 1)), NUMBERS),
    "robust": (sfx.robust(), TABLE),
    "squash": (sfx.squash(), TABLE),
    "quantile": (sfx.quantile("normal"), TABLE),
    "power": (sfx.power(), NUMBERS),
    "log1p": (sfx.log1p(), NUMBERS),
    "whiten": (sfx.whiten("zca"), TABLE),
    "unit_norm": (sfx.unit_norm("l1"), NUMBERS),
    "impute": (sfx.impute(flag=True), NUMBERS),
    "one_hot": (sfx.one_hot(missing="category"), WORDS),
    "chain": (sfx.chain(sfx.impute(), sfx.standard()), TABLE),
    "per_column": (sfx.per_column({"sea": sfx.one_hot()}, sfx.standard()), WORDS),
}


def everything(name):
    """What the samples in `saved/` hold. Add a sample for a new kind; never rewrite one."""
    scaler, x = EXAMPLES[name]
    stats = scaler.fit(x)
    summary = scaler.summarize(x) if scaler.streams else None
    return {"scaler": scaler, "stats": stats, "summary": summary, "output": sfx.apply(stats, x)}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "value.sfx"


@pytest.mark.parametrize("name", EXAMPLES)
def test_stats_and_summaries_reload_exactly(name, path):
    value = everything(name)
    sfx.save(path, value)
    loaded = sfx.load(path)
    assert loaded["scaler"] == value["scaler"]
    chex.assert_trees_all_equal(loaded["stats"], value["stats"], strict=True)
    assert archive.to_bytes(loaded) == path.read_bytes()


@pytest.mark.parametrize("name", EXAMPLES)
def test_files_of_the_first_format_still_work(name):
    saved, (scaler, x) = sfx.load(SAVED / "scalers-1.sfx")[name], EXAMPLES[name]
    assert saved["scaler"] == scaler
    assert_allclose(sfx.apply(saved["stats"], x), saved["output"], 1e-12, 1e-12)
    if saved["summary"] is not None:
        old, new = saved["summary"], scaler.summarize(x)
        stats, expected = (scaler.finalize(sfx.merge(first, new)) for first in (old, new))
        assert_allclose(sfx.apply(stats, x), sfx.apply(expected, x), 1e-12, 1e-12)


plain = st.none() | st.booleans() | st.integers() | st.floats() | st.text()
nested = st.recursive(
    plain,
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(plain, inner),
    max_leaves=8,
)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(value=nested)
def test_any_nesting_of_plain_values(value):
    assert repr(archive.from_bytes(archive.to_bytes(value))) == repr(value)


@pytest.mark.parametrize(
    "array",
    [
        np.arange(6).reshape(2, 3).T,
        np.array(2**64 - 1, np.uint64),
        np.empty((0, 3)),
        np.array([1.5], ">f8"),
        np.array([1.5, np.inf], jnp.bfloat16),
        np.array(["ok", "diverged"]),
        np.array([["é", None]], object),
        np.array(["a", "bc"], np.dtypes.StringDType()),
        np.array(["2020-01-01"], "M8[D]"),
        np.float32(0.1),
        np.str_(""),
    ],
    ids=repr,
)
def test_arrays(array, path):
    sfx.save(path, [np.uint8(1), array])
    assert type(sfx.load(path)[1]) is type(array)
    assert_array_equal(sfx.load(path)[1], array, strict=True)


def test_jax_arrays_come_back_as_jax_arrays(path):
    sfx.save(path, jnp.arange(3.0))
    assert isinstance(sfx.load(path), jax.Array)


def test_a_cut_or_changed_file_is_refused(path):
    data = archive.to_bytes(sfx.standard().fit([1, 2]))
    for length in range(len(data)):
        with pytest.raises(ValueError, match="truncated"):
            archive.from_bytes(data[:length])
    for index in range(len(data)):
        with pytest.raises(ValueError, match=r"not a scalefx|newer|truncated|damaged"):
            archive.from_bytes(data[:index] + bytes([data[index] ^ 255]) + data[index + 1 :])


def test_foreign_and_newer_files_are_refused(path, monkeypatch):
    path.write_bytes(pickle.dumps([1]))
    with pytest.raises(ValueError, match=r"value\.sfx is not a scalefx file"):
        sfx.load(path)
    data = archive.to_bytes(sfx.standard())
    with pytest.raises(ValueError, match="upgrade"):
        archive.from_bytes(data[:12] + struct.pack("<I", archive.VERSION + 1) + data[16:])
    monkeypatch.delitem(pytree.CLASSES, "Standard")
    with pytest.raises(ValueError, match="'Standard', which is unknown"):
        archive.from_bytes(data)


def test_a_failed_write_leaves_the_old_file_and_nothing_else(path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    sfx.save(path, "old")
    with pytest.raises(ValueError, match="never holds code"):
        sfx.save(path, [1, len])
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(OSError, match="No space"):
        sfx.save(path, "new")
    assert (sfx.load(path), list(path.parent.iterdir())) == ("old", [path])
