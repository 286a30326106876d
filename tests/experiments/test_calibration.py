from experiments import calibration


def tally(scenario, studies):
    return calibration.tally([calibration.one_study(scenario, seed) for seed in range(studies)])


def test_equal_scalers_tie_where_a_plain_t_test_is_fooled():
    counts = tally("equal: each hides one of two like columns", 20)
    assert counts["tie"] >= 18
    assert counts["found by a plain t-test"] >= 5


def test_a_planted_difference_is_found():
    assert tally("planted: hides a stronger column", 4)["worse"] == 4
