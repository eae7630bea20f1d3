import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import cross_val_score

from skstrf import RidgeTRF
from skstrf.model_selection import CrossSubjectSplit
from skstrf.model_selection._grouped import SubjectStimulusSplit


def crossed(n_subjects, n_stimuli):
    return np.indices((n_subjects, n_stimuli)).reshape(2, -1).T


@given(st.integers(2, 9), st.integers(2, 9), st.integers(2, 6), st.booleans())
def test_neither_subject_nor_stimulus_is_trained_on(n_subjects, n_stimuli, n_splits, all_pairs):
    groups = np.random.default_rng(0).permutation(np.tile(crossed(n_subjects, n_stimuli), (2, 1)))
    splitter = SubjectStimulusSplit(n_splits, all_pairs=all_pairs)
    folds = list(splitter.split(groups, groups=groups))
    sizes = np.minimum([n_subjects, n_stimuli], n_splits)
    assert len(folds) == splitter.get_n_splits(groups=groups) <= splitter.get_n_splits()
    assert len(folds) == (sizes.prod() if all_pairs else sizes.max())
    for train, test in folds:
        seen = np.isin(groups[:, 0], groups[test, 0]) | np.isin(groups[:, 1], groups[test, 1])
        assert train.tolist() == np.flatnonzero(~seen).tolist()
    tested = np.concatenate([test for _, test in folds])
    assert len(set(tested)) == len(tested) and (len(tested) == len(groups) or not all_pairs)
    assert [len(set(column)) for column in groups[tested].T] == [n_subjects, n_stimuli]


def test_subjects_need_not_have_heard_everything():
    table = pd.DataFrame([(b, 1, a) for a, b in crossed(3, 3) if a != b])
    table.columns = ["stimulus", "session", "subject"]
    tests = [test for _, test in SubjectStimulusSplit(3).split(table, groups=table)]
    assert table.subject[np.concatenate(tests)].tolist() == [0, 1, 2]


def test_groups_that_cannot_be_split_are_explained():
    for groups, message in [
        (None, "needs groups"),
        (list("aabb"), r"two columns, \(subject, stimulus\)"),
        (crossed(4, 1), "only one stimulus.*n_blocks"),
        (crossed(1, 4), "only one subject"),
        ([(0, 0), (0, 1), (1, 0), (1, 0)], "nothing to train on"),
    ]:
        with pytest.raises(ValueError, match=message):
            list(SubjectStimulusSplit(all_pairs=True).split(np.zeros(4), groups=groups))


def test_noise_predicts_real_listeners_only_if_their_stimulus_was_trained_on(test_data):
    with np.load(test_data / "trf" / "dtu_speech_group_means.npz") as data:
        eeg = data["eeg"][..., 46:49]
    y = (eeg / eeg.std(axis=1, keepdims=True)).reshape(85, 640, 3)
    X = np.tile(np.random.default_rng(0).standard_normal((5, 640, 16)), (17, 1, 1))
    model, groups = RidgeTRF(0, 0.25, 64, alpha=1e3), crossed(17, 5)
    leaky, held_out = (
        cross_val_score(model, X, y, groups=groups, cv=cv).mean()
        for cv in (CrossSubjectSplit(), SubjectStimulusSplit(all_pairs=True))
    )
    assert held_out < 0.01 and leaky > 0.02
