"""A grid as a pandas table, an xarray dataset, a summary and a file."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest

import scalefx as sfx

X = np.random.default_rng(0).normal([0, 500], [1, 100], (60, 2))
Y = X[:, 0] + X[:, 1] / 100 > 5


@pytest.fixture(scope="module")
def grid():
    return sfx.sweep(
        sfx.linear(),
        sfx.binary_cross_entropy,
        (X[:30], Y[:30]),
        valid=(X[30:45], Y[30:45]),
        test=(X[45:], Y[45:]),
        scalers={"z": sfx.identity(), "a|b": sfx.standard()},
        learning_rates=[0.3, 1e-9, 1e4],
        seeds=[7, 2],
        steps=20,
        checkpoints=2,
    )


def test_each_run_has_its_row_and_its_labels(grid):
    frame, dataset = grid.to_frame(), grid.to_xarray()
    assert len(frame) == 12 and set(frame.status) == {"ok", "stalled", "diverged"}
    for run, cell in zip(frame.itertuples(), np.ndindex(2, 3, 2), strict=True):
        labels = grid.scalers[cell[0]], [0.3, 1e-9, 1e4][cell[1]], [7, 2][cell[2]]
        assert (run.scaler, run.learning_rate, run.seed) == labels
        found = dataset.sel(scaler=run.scaler, learning_rate=run.learning_rate, seed=run.seed)
        for name in ("status", "train_loss", "valid_accuracy", "test_loss"):
            assert getattr(run, name) == found[name] == getattr(grid, name)[cell]
        assert found.valid_curves.sel(step=10) == grid.valid_curves[cell][1]
    assert "train_rmse" not in frame and dataset.test_baseline == grid.test_baseline


def test_editing_an_export_leaves_the_grid_alone(grid):
    frame = grid.to_frame()
    frame.loc[:, "train_loss"] = -1.0
    with pytest.raises(ValueError, match="read-only"):
        grid.to_xarray().train_loss.values[:] = -1
    assert (grid.train_loss >= 0).all()


def test_the_summary_reports_test_scores_at_the_rate_chosen_on_validation(grid):
    test_loss = np.broadcast_to(np.array([3.0, 2, 1])[:, None], (2, 3, 2))
    valid_loss = np.broadcast_to(np.array([[0.1, 0.3], [0.5, 0.5], [0.6, 0.6]]), (2, 3, 2))
    edited = dataclasses.replace(grid, test_loss=test_loss, valid_loss=valid_loss)
    header, _, _, row = (
        [cell.strip() for cell in line[1:-1].split(" | ")]
        for line in edited.to_markdown().split("\n\n")[1].splitlines()
    )
    cells = dict(zip(header, row, strict=True))
    assert (cells["scaler"], cells["best rate"]) == ("a\\|b", "0.3")
    assert (cells["validation loss"], cells["test loss"]) == ("0.2000", "3.000")


def test_a_grid_reloads_exactly(grid, tmp_path):
    sfx.save(tmp_path / "grid.sfx", grid)
    loaded = sfx.load(tmp_path / "grid.sfx")
    for name in vars(grid).keys() - {"stats"}:
        np.testing.assert_array_equal(getattr(loaded, name), getattr(grid, name), strict=True)
    for name, stats in grid.stats.items():
        np.testing.assert_array_equal(sfx.apply(loaded.stats[name], X), sfx.apply(stats, X))


def test_a_grid_saved_by_the_first_release_opens_whole():
    # Never regenerate the file. It holds least squares on x = 1000, 3000 and y = -1, 3, from zero
    # weights. Standardised, each step multiplies the error by 1 - 2 * rate.
    grid = sfx.load(Path(__file__).parents[1] / "saved" / "grid-1.sfx")
    assert grid.scalers == ("raw", "écart") and grid.learning_rates.tolist() == [0.25, 0.125]
    assert grid.status[..., 0].tolist() == [["diverged", "diverged"], ["ok", "ok"]]
    expected = 5 * np.array([[0.5], [0.75]]) ** (2 * grid.checkpoints)
    np.testing.assert_allclose(grid.valid_curves[1, :, 0], expected, rtol=1e-5)
    np.testing.assert_allclose(grid.test_rmse[1, :, 0], expected[:, -1] ** 0.5, rtol=1e-5)
    assert (grid.baseline_loss, grid.stable_rates[1]) == pytest.approx((4, 1))
    assert sfx.apply(grid.stats["écart"], [[1000.0], [4000.0]]).tolist() == [[-1], [2]]
    assert str(grid.best()).startswith("écart: rate 0.25")
