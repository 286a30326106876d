import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scalefx.studies import units
from scalefx.studies.dataset import Roles, read_dataset
from scalefx.studies.splits import given_splits, ordered_splits, random_splits


def dataset_of(table):
    return read_dataset(table, "y", Roles("y", None, (), (), None))


def are_apart(labels, split):
    pairs = itertools.combinations(split.sides, 2)
    return not any(np.intersect1d(labels[a], labels[b]).size for a, b in pairs)


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.integers(200, 900), st.integers(1, 5), st.integers(0, 99))
def test_random_splits_are_whole_stratified_and_of_one_size(rows, classes, seed):
    rng = np.random.default_rng(seed)
    twins = np.unique(rng.integers(2 * rows, size=rows), return_inverse=True)[1]
    strata = rng.integers(classes, size=rows)[twins]
    splits = random_splits(twins, strata, 4, seed)
    assert len({split.test.tobytes() for split in splits}) == 4
    for split in splits:
        assert sorted(np.concatenate(split.sides)) == list(range(rows))
        assert len(split.valid) == len(split.test) == round(rows / 5)
        assert are_apart(twins, split)
        assert abs(np.bincount(strata[split.test]) - np.bincount(strata) / 5).max() <= 2


def test_a_rare_class_and_a_dominant_group_always_train():
    groups = np.array([0] * 50 + list(range(1, 51)))
    strata = np.array([0] * 99 + [1])
    for split in random_splits(groups, strata, 20, 0):
        assert {0, 99} <= set(split.train)


def test_a_few_uneven_groups_all_take_turns():
    groups = np.repeat(np.arange(5), [10, 25, 30, 15, 20])
    splits = random_splits(groups, np.zeros(100, int), 40, 0)
    assert all(are_apart(groups, split) for split in splits)
    assert {groups[split.test[0]] for split in splits} == set(range(5))


def test_two_groups_cannot_fill_three_sides():
    with pytest.raises(ValueError, match="count as 2"):
        random_splits(np.arange(50) % 2, np.zeros(50, int), 1, 0)


def test_twins_share_their_features_and_link_groups():
    table = {
        "a": [0.0, -0.0, np.nan, -np.nan, 1, 1, 2],
        "b": ["u", "u", None, None, "u", "v", "u"],
        "y": [0.5, 1, 2, 3, 4, 5, 6],
    }
    twins = units.twin_labels(dataset_of(table))
    assert twins.tolist() == [0, 0, 1, 1, 2, 3, 4]
    assert units.joined(twins, np.array([0, 1, 1, 2, 3, 3, 4])).tolist() == [0, 0, 0, 0, 1, 1, 2]


@pytest.mark.parametrize("days", [None, np.arange(700) // 7])
def test_ordered_splits_test_each_later_row_once(days):
    splits = ordered_splits(np.arange(700), days, 10)
    for split in splits:
        assert (np.diff(np.concatenate(split.sides)) == 1).all()
        assert days is None or are_apart(days, split)
    assert np.concatenate([split.test for split in splits]).tolist() == list(range(420, 700))


def test_ordered_splits_refuse_groups_that_interleave_and_too_few_rows():
    with pytest.raises(ValueError, match="next to each other"):
        ordered_splits(np.arange(100), np.arange(100) % 10, 2)
    with pytest.raises(ValueError, match="lower splits="):
        ordered_splits(np.arange(20), None, 10)


def given_to_twenty_rows(splits, ordered=False):
    dataset = dataset_of({"x": np.arange(21.0), "y": [None, *np.arange(20) / 3]})
    return given_splits(splits, dataset, np.arange(20), np.zeros(20, int), ordered, 0)


def test_given_splits_count_rows_of_the_table_and_pairs_give_up_training_rows():
    triple, pair = given_to_twenty_rows(
        [([0, 1, 2], [3], np.arange(21) > 18), (range(17), range(17, 21))], ordered=True
    )
    assert [side.tolist() for side in triple.sides] == [[0, 1], [2], [18, 19]]
    assert [side.tolist() for side in pair.sides] == [
        [*range(12)],
        [*range(12, 16)],
        [*range(16, 20)],
    ]
    (shuffled,) = given_to_twenty_rows([(range(17), range(17, 21))])
    assert list(map(len, shuffled.sides)) == [12, 4, 4]


@pytest.mark.parametrize(
    ("splits", "message"),
    [
        ([([1, 2], [3], [2, 4])], "more than one side, first row 2"),
        ([([1, 2], [3], [21])], "row positions from 0 to 20"),
        (([1, 2], [3], [4]), "Put a single split in a list"),
        ([([1, 2], [0], [4])], "rows that have a target on every side"),
        ([], "a count or a list"),
    ],
)
def test_faulty_splits_are_refused(splits, message):
    with pytest.raises(ValueError, match=message):
        given_to_twenty_rows(splits)
