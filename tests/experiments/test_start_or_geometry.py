import pytest

from experiments import start_or_geometry


@pytest.mark.parametrize("problem", start_or_geometry.PROBLEMS)
def test_a_good_start_does_not_rescue_raw_data(problem):
    grids = start_or_geometry.sweeps(start_or_geometry.PROBLEMS[problem])
    raw, folded, standard = map(start_or_geometry.figures, grids.values())
    assert folded["first loss"] == pytest.approx(standard["first loss"], rel=1e-5)
    assert raw["first loss"] > 10 * folded["first loss"]
    assert folded["last loss"] > 10 * standard["last loss"]
    assert not grids["raw, folded start"].best().at_edge
