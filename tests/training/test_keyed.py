import dataclasses
from functools import partial

import numpy as np
import optax
import pytest

from scalefx.training.keyed import Keyed


@pytest.mark.parametrize(
    "make",
    [
        optax.sgd,
        lambda value: optax.adamw(0.1, weight_decay=value),
        lambda value: optax.adam(optax.cosine_decay_schedule(value, 100)),
        lambda value: optax.chain(optax.clip(value), optax.sgd(0.1)),
        lambda value: optax.sgd(np.array(value)),
        lambda value: partial(optax.sgd, momentum=value),
    ],
)
def test_optimisers_are_equal_exactly_when_their_settings_are(make):
    assert len({Keyed(make(0.5)), Keyed(make(0.5)), Keyed(make(0.25))}) == 2


def test_two_functions_of_a_user_are_never_confused():
    first, second = (lambda: np.pi for _ in range(2))
    assert Keyed(first) != Keyed(second)


def test_a_mutable_dataclass_is_keyed_by_its_present_fields():
    model = dataclasses.make_dataclass("Model", ["widths"])([4])
    before = Keyed(model)
    assert Keyed(model) == before
    model.widths.append(4)
    assert Keyed(model) != before
