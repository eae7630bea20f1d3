import numpy as np
import pandas as pd
import pytest
import sklearn
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score

from skstrf.datasets._neuroprobe._fetch import _groups
from skstrf.model_selection import NeuroprobeSplit


def make_groups(*recordings, starts=None):
    starts = np.arange(41) * 50_000 if starts is None else starts
    return _groups(list(recordings), [pd.DataFrame({"start": starts})] * len(recordings))


@pytest.mark.parametrize(
    ("spellings", "recordings"),
    [
        (["within-session", "SS-SM", "ss_sm", "WithinSession"], [(1, 1)]),
        (["cross-session", "SS-DM", "Cross-Session"], [(1, 2), (1, 1)]),
        (["cross-subject", "DS-DM", "cross_subject"], [(2, 4), (1, 1)]),
    ],
)
def test_parts_tile_the_windows_whatever_the_row_order(spellings, recordings):
    groups = make_groups(*recordings)
    shuffled = groups.sample(frac=1, random_state=0)
    for regime in spellings:
        cv = NeuroprobeSplit(regime)
        folds = list(cv.split_with_val(groups, groups=groups))
        assert len(folds) == cv.get_n_splits() == 3 - len(recordings)
        tested = cv.split(shuffled, groups=shuffled)
        tuned = NeuroprobeSplit(regime, part="val").split(groups, groups=groups)
        for (train, val, test), a, b in zip(folds, tested, tuned, strict=True):
            assert sorted([*train, *val, *test]) == list(groups.index)
            assert_array_equal(shuffled.index[a[0]], train)
            assert_array_equal(shuffled.index[a[1]], test)
            assert_array_equal(b[1], val)


@given(st.integers(0, 999), st.sampled_from([0, 1.5, 10]), st.sampled_from([1, 9]))
def test_strict_parts_are_blocks_of_time_a_gap_apart(seed, gap, subject):
    starts = np.random.default_rng(seed).integers(0, 500_000, 400)
    groups = make_groups((subject, 0), starts=starts)
    distance = 2048 + gap * (1024 if subject == 9 else 2048)
    cv = NeuroprobeSplit("SS-SM", strict=True, gap=gap)
    for fold in cv.split_with_val(groups, groups=groups):
        blocks = sorted((starts[rows] for rows in fold), key=min)
        assert blocks[1].min() - blocks[0].max() >= distance
        assert blocks[2].min() - blocks[1].max() >= distance
        assert len(fold[2]) == 100
        dropped = np.delete(starts, np.concatenate(fold))
        held_out = np.r_[starts[fold[1]], starts[fold[2]]]
        assert all(np.abs(held_out - start).min() < distance for start in dropped)


def test_misuse_is_explained():
    within, across = make_groups((1, 1)), make_groups((1, 2), (1, 1))
    for cv, groups, y, message in [
        (NeuroprobeSplit(), within, None, "fetched for the within-session"),
        (NeuroprobeSplit("DS-DM"), across, None, "fetched for the cross-session"),
        (NeuroprobeSplit(), across[:41], None, "no Neuroprobe split"),
        (NeuroprobeSplit("SS-SM"), within[1:], None, "dropped or repeated"),
        (NeuroprobeSplit("SS-SM"), within["subject"], None, "groups=data.groups"),
        (NeuroprobeSplit("SS-SM", strict=True, gap=1e4), within, None, "smaller gap"),
        (NeuroprobeSplit("SS-SM"), within, np.arange(41) // 30, "no window of class 1"),
    ]:
        with pytest.raises(ValueError, match=message):
            next(cv.split(groups, y, groups))
    with pytest.raises(ValueError, match="40 windows but groups has 41"):
        next(NeuroprobeSplit("SS-SM").split(within[1:], groups=within))
    for options in ({"regime": "SS-XX"}, {"part": "train"}, {"strict": True}, {"gap": -1}):
        with pytest.raises(ValueError, match=next(iter(options))):
            NeuroprobeSplit(**options)


def test_metadata_routing_delivers_the_groups():
    groups, y = make_groups((1, 1)), np.arange(41) % 2
    with sklearn.config_context(enable_metadata_routing=True):
        scores = cross_val_score(
            LogisticRegression(),
            5.0 * y[:, None],
            y,
            params={"groups": groups},
            cv=NeuroprobeSplit("SS-SM"),
        )
    assert scores.tolist() == [1, 1]
