from pathlib import Path

import numpy as np
import pytest

import scalefx as sfx

SAVED = Path(__file__).parents[1] / "saved" / "study-1.sfx"


def test_the_text_explains_itself_within_100_columns(study):
    text = repr(study)
    assert max(map(len, text.splitlines())) <= 100
    for words in ("constant", "tie: no difference shown", "numbers, 10 missing: area"):
        assert words in text


def test_the_summary_comes_as_html_markdown_and_latex(study):
    loss = f"{study.results['sgd']['standard'].test_loss:#.4g}"
    for text in (study._repr_html_(), study.to_markdown(), study.to_latex()):
        assert loss in text
        assert "constant" in text


def test_the_frame_has_a_row_for_each_run_and_marks_the_chosen(study):
    frame = study.to_frame()
    for scaler, result in study.results["sgd"].items():
        runs = frame[frame.scaler == scaler]
        assert len(runs) == result.runs
        assert (runs.status == "diverged").sum() == result.diverged
        np.testing.assert_array_equal(runs[runs.chosen].test_rmse, result.test_metrics)
        lowest = runs[runs.status != "diverged"].groupby("split").valid_loss.min()
        np.testing.assert_array_equal(runs[runs.chosen].valid_loss, lowest)


def test_xarray_labels_every_axis(study):
    runs, result = study.to_xarray(), study.results["sgd"]["robust"]
    assert runs.scaler.values.tolist() == ["raw", "standard", "robust"]
    mine = runs.sel(steps=200, optimizer="sgd", scaler="robust")
    cell = mine.sel(split=2, learning_rate=result.learning_rates[2])
    assert (cell.test_loss, cell.chosen) == (result.test_losses[2], True)
    assert (mine.verdict, mine.ratio_high) == (result.verdict, result.interval[1])
    assert (mine.status != "unrun").sum() == result.runs


def test_the_figure_names_every_scaler(study):
    labels = {label.get_text() for label in study.plot().axes[0].get_yticklabels()}
    assert labels >= set(study.results["sgd"])


def test_a_study_saved_by_the_first_release_opens_and_reruns(houses):
    saved = sfx.load(SAVED)
    result = saved.results["sgd"]["standard"]
    assert (saved.rows, saved.results["sgd"]["raw"].verdict) == (300, "failed")
    assert result.test_loss == pytest.approx(0.0387059, rel=1e-4)
    assert len(saved.to_frame()) == 56
    assert "300 rows, 2 random splits" in repr(saved)
    assert saved.rerun(data=houses).test_loss == pytest.approx(result.test_losses[0], rel=1e-3)


@pytest.mark.parametrize(
    "options", [{"scaler": "z"}, {"optimizer": "adam"}, {"split": 4}, {"steps": 7}]
)
def test_rerun_refuses_a_run_that_is_not_in_the_study(study, options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} must be"):
        study.rerun(**options)
