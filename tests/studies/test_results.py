"""The statistics, on grids whose right answers can be worked out by hand."""

import math

import numpy as np
import pytest
from scipy import stats

import scalefx as sfx
from scalefx.studies.results import judge
from scalefx.studies.splits import Split
from scalefx.studies.verdicts import ratio_interval, verdict_of

INF, UNRUN = math.inf, math.nan
SPLIT = Split(np.arange(300), np.arange(100), np.arange(100))


def grid_of(valid, test=None):
    """Rates half a decade apart from 1e-4. Every run starts at 2; the constant predictor has 1."""
    scalers, valid = tuple(valid), np.array(list(valid.values()))[..., None]
    test = valid if test is None else np.array(test)[..., None]
    kinds = [np.isnan(valid), np.isinf(valid), valid >= 1]
    return sfx.Grid(
        scalers=scalers,
        learning_rates=1e-4 * 10 ** (np.arange(valid.shape[1]) / 2),
        seeds=np.array([0]),
        checkpoints=np.array([0, 10, 100]),
        stats={},
        status=np.select(kinds, ["unrun", "diverged", "stalled"], "ok"),
        batch_size=None,
        device="none",
        train_loss=valid,
        train_baseline=1.0,
        valid_loss=valid,
        valid_baseline=1.0,
        valid_curves=np.stack([np.full_like(valid, 2), valid * 1.25, valid], axis=-1),
        test_loss=test,
        test_baseline=1.0,
        test_rmse=np.sqrt(test),
    )


def judged(*grids, units=1.0):
    return judge(grids, [SPLIT] * len(grids), units and [units] * len(grids), "a", 1)


def test_the_interval_is_the_corrected_t_interval_at_a_divided_level():
    logs = np.random.default_rng(0).normal(0.1, 0.05, 10)
    scale = math.sqrt((1 / 10 + 1 / 3) * logs.var(ddof=1))
    expected = np.exp(stats.t.interval(1 - 0.05 / 12, 9, logs.mean(), scale))
    ratio, interval = ratio_interval(np.exp(logs), 1 / 3, 12)
    np.testing.assert_allclose([ratio, *interval], [stats.gmean(np.exp(logs)), *expected])


@pytest.mark.parametrize(
    ("ratios", "verdict"),
    [
        ([1.10, 1.11, 1.12, 1.11], "worse"),
        ([0.90, 0.91, 0.92, 0.91], "better"),
        ([0.9, 1.0, 1.1, 1.3], "tie"),
        ([1.0, 1.0, 1.0], "tie"),
        ([1.5, 900, 2], "worse"),
        ([1.4, 900, 2], "tie"),
        ([0.6, 0.001, 0.5], "better"),
        ([1.3], "tie"),
    ],
)
def test_verdicts(ratios, verdict):
    ratios = np.array(ratios)
    assert verdict_of(ratios, ratio_interval(ratios, 1 / 3, 1)[1]) == verdict


def test_every_measure_of_one_grid():
    valid = {
        "a": [0.9, 0.6, 0.4, 0.25, 0.2, 0.27, 3, INF, INF],
        "b": [UNRUN, 0.27, 0.26, 0.25, 0.24, 0.9, 0.25, 0.9, UNRUN],
    }
    a, b = judged(grid_of(valid, [[0.01] * 4 + [0.25] * 5, [0.36] * 9]), units=1000.0).values()
    assert (a.learning_rate, a.test_loss, a.test_metric) == pytest.approx((0.01, 0.25, 500))
    assert (a.verdict, a.ratio, b.ratio) == ("reference", 1, pytest.approx(1.44))
    assert (a.usable_decades, a.usable_is_lower_bound) == (1, False)  # at or below 0.28
    assert (b.usable_decades, b.usable_is_lower_bound) == (1.5, True)
    assert (a.steps_to_common_loss, b.steps_to_common_loss) == (10, 100)
    assert a.rate_sensitivity == pytest.approx((0.6 + 0.4 + 0.25 + 0.2 + 0.27 + 2 + 2) / 7 - 0.2)
    assert (a.runs, a.diverged, a.stalled, b.runs) == (9, 2, 1, 7)


def test_dead_and_diverged_scalers_fail():
    grid = grid_of({"a": [0.5, 0.4, INF], "dead": [5, 1.0, 1.0], "wild": [INF] * 3})
    _, dead, wild = judged(grid, grid).values()
    assert (dead.verdict, dead.test_loss, dead.splits_trained) == ("failed", 1, 0)
    assert (wild.verdict, wild.test_loss, wild.ratio) == ("failed", INF, 2.5)
    assert math.isnan(wild.learning_rate)


def test_separable_classes_take_the_cautious_rate_and_tiny_losses_tie():
    grid = grid_of({"a": [0.3, 1e-3, 1e-9], "b": [0.3, 1e-5, 0]}, [[0.3, 1e-3, 50], [0.3, 0, 50]])
    a, b = judged(grid, grid, units=None).values()
    assert (a.test_loss, b.ratio, b.verdict) == (1e-3, 1, "tie")


def test_a_classifier_stops_short_of_the_first_rate_that_blew_up_on_the_way():
    grid = grid_of({"a": [0.3, 0.2, 0.0, 0.0]}, [[0.3, 0.25, 5000, 9000]])
    grid.valid_curves[0, 2, 0, 1] = 1e4
    assert judged(grid, units=None)["a"].test_loss == 0.25
