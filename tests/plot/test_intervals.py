"""The figure of a study."""

import math
from types import SimpleNamespace

import numpy as np
import pytest

import scalefx as sfx
from scalefx import plot

pytestmark = pytest.mark.filterwarnings("error")


def result(verdict, ratio, low, high, splits=3):
    ratios = np.full(splits, ratio)
    return SimpleNamespace(verdict=verdict, ratio=ratio, interval=(low, high), ratios=ratios)


def test_a_real_study_is_drawn_as_it_reports(legible):
    x = np.random.default_rng(0).normal(size=(80, 2))
    study = sfx.compare(
        x * [1, 3],
        x.sum(axis=1) + np.sin(9 * x[:, 0]),
        scalers={"raw": sfx.identity(), "standard": sfx.standard()},
        model=sfx.linear(),
        learning_rates=[0.03],
        steps=[20, 40],
        splits=5,
    )
    for steps, figure in {40: study.plot(), 20: study.plot(steps=20)}.items():
        assert {f"sgd, {steps} steps", f"adam, {steps} steps"} <= set(legible(figure))
        for ax, results in zip(figure.axes, study.budgets[steps].values(), strict=True):
            ratios = [line.get_xdata()[0] for line in ax.lines if line.get_label() == "ratio"]
            assert ratios == [results["raw"].ratio, 1]
    with pytest.raises(ValueError, match="no steps=30"):
        study.plot(steps=30)


def test_a_failure_does_not_flatten_the_close_results(names, legible):
    results = dict.fromkeys(names, result("better", 0.95, 0.92, 0.98))
    results[names[0]] = result("failed", 1e9, 1e8, 1e10)
    results[names[1]] = result("reference", 1, 1, 1)
    study = SimpleNamespace(budgets={9: {"$a$": results}}, reference=names[1], splits=range(3))
    figure = plot.differences(study)
    assert {"1e9 (1e8 to 1e10) failed", "0.950 (0.920 to 0.980) better"} <= set(legible(figure))
    (ax,) = figure.axes
    assert 0.9 < ax.get_xlim()[0] < 0.92 and 1 < ax.get_xlim()[1] < 1.05
    intervals = [line.get_xdata() for line in ax.lines if line.get_label() == "interval"]
    assert intervals[-1].tolist() == [0.92, 0.98]
    assert [line.get_marker() for line in ax.lines].count(">") == 1


def test_one_split_has_no_interval(legible):
    results = {"a": result("tie", 1.2, 0, math.inf, splits=1)}
    study = SimpleNamespace(budgets={9: {"sgd": results}}, reference="b", splits=range(1))
    assert "1.20 tie" in legible(plot.differences(study))
