import numpy as np
import pytest

from experiments import age_income

EXPECTED = age_income.EXAMPLE["expected"]


def test_accuracies():
    raw, standard = age_income.one_run("raw"), age_income.one_run("standard")
    assert raw["accuracy"] == pytest.approx(
        EXPECTED["raw"]["final_accuracy"]
    )  # its loss is chaotic
    assert standard["accuracy"] == pytest.approx(EXPECTED["standard"]["final_accuracy"])
    assert standard["loss"] == pytest.approx(EXPECTED["standard"]["final_loss"], rel=1e-4)


def test_raw_data_loses_at_its_own_best_rate():
    grid = age_income.rate_sweep()
    raw, standard = grid.best("raw"), grid.best("standard")
    assert not raw.at_edge and standard.loss < raw.loss / 10


def test_one_hot_beats_codes_scaled_or_not():
    grid = age_income.encoding_sweep(seeds=1)
    assert grid.best("one-hot").accuracy > 0.85
    assert all(
        grid.best(codes).loss > 1.3 * grid.best("one-hot").loss for codes in grid.scalers[:2]
    )


def test_fitting_on_all_rows_moves_the_validation_loss_a_little():
    losses = age_income.leakage(splits=8)["loss"]
    change = losses["all rows"] - losses["training rows"]
    assert change.all() and abs(change.mean()) < 0.02 * np.mean(losses["training rows"])
