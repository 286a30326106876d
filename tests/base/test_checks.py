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
    "summarize": lambda w: sfx.one_hot().summarize(TABLE, w).levels[0],
    "chain": lambda w: sfx.apply(sfx.chain(sfx.impute(), sfx.minmax()).fit(TABLE, w), TABLE),
}


@pytest.mark.parametrize("call", PAIRING.values(), ids=PAIRING)
def test_a_series_in_another_order_is_refused_and_the_remedy_works(call):
    shuffled = LABELS.iloc[::-1]
    with pytest.raises(ValueError, match=r"different order.*\.loc\[table\.index\]"):
        call(shuffled)
    np.testing.assert_array_equal(call(shuffled.loc[TABLE.index]), call(LABELS.to_numpy()))
