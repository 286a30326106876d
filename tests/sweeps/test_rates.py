import numpy as np
import optax
import pytest

import scalefx as sfx
from scalefx.sweeps import rates

EXHAUSTIVE = np.logspace(-12, 1, 27)
SCALERS = {"raw": sfx.identity(), "center": sfx.center(), "standard": sfx.standard()}


@pytest.mark.parametrize("optimizer", [optax.sgd, optax.adam])
def test_the_search_matches_an_exhaustive_one_in_half_the_runs(optimizer):
    rng = np.random.default_rng(0)
    z = rng.standard_normal((400, 3))
    x, y = z * [1, 5, 30] + [0, 10, 50], np.tanh(z).sum(axis=1) + 0.3 * rng.standard_normal(400)
    found, everything = (
        sfx.sweep(
            sfx.mlp([8]),
            sfx.squared_error,
            (x[:300], y[:300]),
            valid=(x[300:], y[300:]),
            scalers=SCALERS,
            optimizer=optimizer,
            learning_rates=chosen,
            batch_size=32,
            steps=300,
        )
        for chosen in ("auto", EXHAUSTIVE)
    )
    assert (found.status != "unrun").sum() <= everything.status.size / 2
    np.testing.assert_allclose(np.diff(np.log10(found.learning_rates)), 0.5)
    for row, name in enumerate(SCALERS):
        best, tried = found.best(name), np.flatnonzero(found.status[row] != "unrun")
        assert best.loss <= 1.02 * everything.best(name).loss
        assert tried[0] <= best.index - 3
        assert tried[-1] >= best.index + 3
    assert np.isnan(found.loss[found.status == "unrun"]).all()


def searched(losses, start, first_loss=5.0, classes=False):
    """The best of the half-decades tried, the lowest and the highest, on a made-up landscape.

    `losses` maps a half-decade to the loss from there up. The constant predictor's is 1.
    """
    points = np.round(2 * np.log10(rates.LATTICE)).astype(int)
    loss = np.array(list(losses.values()), float)[
        np.searchsorted(list(losses), points, "right") - 1
    ]
    loss = loss.reshape(1, -1, 1)
    status = np.select([np.isinf(loss), loss > 0.999], ["diverged", "stalled"], "ok")
    tried = wanted = ((points >= start) & (points < start + 8))[None]
    while wanted.any():
        tried = tried | wanted
        grid = sfx.Grid(
            scalers=("only",),
            learning_rates=rates.LATTICE,
            seeds=np.array([0]),
            checkpoints=np.array([0, 1]),
            stats={},
            status=np.where(tried[..., None], status, "unrun"),
            batch_size=None,
            device="none",
            train_loss=loss,
            train_baseline=1.0,
            train_accuracy=np.ones_like(loss) if classes else None,
            train_curves=np.stack([np.full_like(loss, first_loss), loss], axis=-1),
        )
        wanted = rates.next_wave(grid)
    return points[grid.best().index], *points[tried[0]][[0, -1]]


def test_it_crosses_rates_that_stall_to_reach_those_that_train():
    assert searched({-48: 4, -22: 2, -21: 3, -11: 0.6, -10: np.inf}, start=-26)[0] == -11


def test_it_finds_a_second_dip():
    assert searched({-48: 0.9, -6: 0.3, -5: 0.32, 1: 0.2, 2: np.inf}, start=-8)[0] == 1
    bump = {-48: 0.9, -6: 0.3, -5: 0.8, 1: 0.2, 2: np.inf}
    assert searched(bump, start=-8, classes=True)[0] == 1


def test_it_does_not_follow_a_plateau_of_dead_units():
    assert searched({-48: 3, -16: 0.9, -15: 1.0}, start=-19) == (-16, -19, -12)


def test_it_comes_down_from_divergence():
    best, lowest, _ = searched({-48: 2, -30: 0.4, -29: np.inf}, start=-8)
    assert best == -30
    assert -37 <= lowest <= -33


def test_hopeless_searches_end_at_their_limits():
    assert searched({-48: np.inf}, start=-8)[1:] == (-48, -1)
    # Rates too low to move the loss are not lowered further, nor taken for dead units.
    assert searched({-48: 1.0}, start=-20, first_loss=1.0)[1:] == (-20, 3)


def test_rows_near_the_limit_of_float32_are_searched_without_a_warning(recwarn):
    x = np.linspace(1e30, 2e30, 50)
    grid = sfx.sweep(sfx.linear(), sfx.squared_error, (x, x / 1e30), steps=100)
    assert not grid.best("raw").trained
    assert grid.best("standard").loss < 1e-10
    assert not recwarn
