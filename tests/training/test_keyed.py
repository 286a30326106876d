import dataclasses
import weakref
from functools import partial

import numpy as np
import optax
import pytest

import scalefx as sfx
from scalefx.training.keyed import Keyed, pinned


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
    @dataclasses.dataclass
    class Model:
        widths: list

    model = Model([4])
    before = Keyed(model)
    assert Keyed(model) == before
    model.widths.append(4)
    assert Keyed(model) != before


def test_every_schedule_is_a_key_even_with_unassigned_variables():
    assert len({Keyed(optax.exponential_decay(0.1, 10, rate)) for rate in (0.5, 0.5, 0.9)}) == 2


def test_models_that_change_while_traced_are_not_kept_for_ever():
    class Counter:
        traces = 0

    def traced():
        model = Counter()
        with pinned(model):
            model.traces += 1
        return weakref.ref(model)

    oldest, *_, newest = (traced() for _ in range(1000))
    assert oldest() is None and newest() is not None


DECAY = 0.0


def test_a_changed_global_or_attribute_never_runs_stale_code(monkeypatch):
    class Shift:
        def __init__(self):
            self.traces, self.by = [], 0.0

        def init(self, key, x):
            return np.float32(1)

        def apply(self, w, x):
            self.traces.append(x.shape)
            return 0 * w * x[:, 0] + w + self.by

    def optimizer(rate):
        return optax.chain(optax.add_decayed_weights(DECAY), optax.sgd(rate))

    def loss_after_a_step():
        options = {"scalers": {"raw": sfx.identity()}, "learning_rates": [0.25], "steps": 1}
        data = np.ones(4), np.zeros(4)
        return sfx.sweep(model, sfx.squared_error, data, optimizer=optimizer, **options).loss.item()

    model = Shift()
    assert loss_after_a_step() == 0.5**2
    traces = len(model.traces)
    assert loss_after_a_step() == 0.5**2 and len(model.traces) == traces
    monkeypatch.setitem(globals(), "DECAY", 1.0)
    assert loss_after_a_step() == 0.25**2
    model.by = 1.0
    assert loss_after_a_step() == 0.75**2
