import numpy as np
import optax
import pandas as pd
import pytest

import scalefx as sfx

TABLE = pd.DataFrame({"a": np.arange(8.0), "b": np.arange(8.0) % 3}, list("abcdefgh"))
LABELS = (TABLE["a"] > 2).astype(int)
LEARNER = sfx.linear(), sfx.binary_cross_entropy
PAIRING = {
    "train": lambda y: sfx.train(*LEARNER, (TABLE, y), optimizer=optax.sgd(0.1), steps=3).losses,
    "sweep": lambda y: sfx.sweep(*LEARNER, (TABLE, y), learning_rates=[0.1], steps=3).train_loss,
    "perceptron": lambda y: sfx.train_perceptron((TABLE, y)).params[0]["w"],
    "diagnose": lambda y: sfx.diagnose(TABLE, y).margin,
    "fit": lambda w: sfx.standard().fit(TABLE, w).center,
    "batches": lambda w: sfx.standard().fit([TABLE], [w]).center,
    "parts": lambda w: sfx.per_column({"a": sfx.center()}).fit([TABLE], [w]).parts[0].center,
    "dict": lambda y: sfx.apply(sfx.identity().fit(TABLE), {"a": TABLE["a"], "b": y}),
    "beside a dict": lambda y: sfx.diagnose(dict(TABLE), y).margin,
    "in a dict": lambda y: sfx.train_perceptron((TABLE, {"y": y})).params[0]["w"],
    "summarize": lambda w: sfx.one_hot().summarize(TABLE, w).levels[0],
    "chain": lambda w: sfx.apply(sfx.chain(sfx.impute(), sfx.minmax()).fit(TABLE, w), TABLE),
}


@pytest.mark.parametrize("call", PAIRING.values(), ids=PAIRING)
def test_a_series_in_another_order_is_refused_and_the_remedy_works(call):
    shuffled = LABELS.iloc[::-1]
    with pytest.raises(ValueError, match=r"different order.*\.loc\[table\.index\]"):
        call(shuffled)
    np.testing.assert_array_equal(call(shuffled.loc[TABLE.index]), call(LABELS.to_numpy()))


def test_a_study_refuses_a_mask_or_a_dict_s_target_in_another_order():
    table = pd.DataFrame({"t": np.random.default_rng(0).permutation(40), "y": np.arange(40.0)})
    times = table["t"].sort_values()
    with pytest.raises(ValueError, match=r"a mask in splits\[0\].*different order"):
        sfx.compare(table, "y", splits=[(times < 30, times >= 30)])
    with pytest.raises(ValueError, match=r"column 'y'.*different order"):
        sfx.compare({"t": times, "y": table["y"]}, "y")


def test_fixed_matches_a_series_by_its_labels(tmp_path):
    center, scale = TABLE.mean(), TABLE.std()
    sfx.save(tmp_path / "fixed.sfx", sfx.fixed(center, scale.iloc[::-1]))
    scaler, wanted = sfx.load(tmp_path / "fixed.sfx"), (TABLE - center) / scale
    for names in (["a", "b"], ["b", "a"], ["b"]):
        np.testing.assert_allclose(sfx.apply(scaler.fit(TABLE[names]), TABLE), wanted[names])
    for unnamed in (TABLE.to_numpy(), TABLE.set_axis(["c", "d"], axis=1)):
        np.testing.assert_allclose(sfx.apply(scaler.fit(unnamed), unnamed), wanted)
    assert sfx.fixed(scale=scale).fit(TABLE[["b", "a"]]).scale.tolist() == [*scale.iloc[::-1]]
    with pytest.raises(ValueError, match="no figures for 'c'"):
        scaler.fit(TABLE.set_axis(["a", "c"], axis=1))
    with pytest.raises(ValueError, match="need the same labels"):
        sfx.fixed(center, scale.set_axis(["b", "c"]))
