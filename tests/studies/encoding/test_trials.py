"""Predictors and folds read the table of trials, whatever made it."""

import sys

import numpy as np
import pandas as pd
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import savemat

from skstrf import features
from skstrf.io import read_audio
from skstrf.studies.encoding import read_plan
from skstrf.studies.encoding._plan.checks import _label_stimuli
from tests.studies.encoding.conftest import edit, write_study
from tests.studies.encoding.test_study_file import ONE, by_hand, predictors_of, run

pytestmark = pytest.mark.filterwarnings("error::skstrf.exceptions.SkstrfWarning")

OWN = """
import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from skstrf.features import Envelope

class Level(TransformerMixin, BaseEstimator):
    def __init__(self, sfreq, sfreq_out, gain=1):
        self.sfreq, self.sfreq_out, self.gain = sfreq, sfreq_out, gain
    def fit(self, X, y=None):
        return self
    def transform(self, X):
        from mytools import POWER
        levels = Envelope(self.sfreq, self.sfreq_out, compression="power").fit_transform(X)
        return [self.gain * level**POWER for level in levels]
"""


def with_table(lab, **columns):
    """Write S01's table of trials with further or other columns, and return the key for it."""
    table = read_plan(write_study(lab, data=ONE)).table.assign(**columns)
    table.to_csv(lab / "mine.csv", index=False)
    return 'trials = "mine.csv"'


def envelope(sound, **options):
    return features.Envelope(8000, 64, **options).fit_transform([sound])[0][:, 0]


def test_the_table_of_a_run_gives_the_same_results_in_any_order(lab):
    first = run(lab, data='subjects = ["S01", "S02"]')
    table = pd.read_csv(lab / "results/trials.csv")
    assert table["sound"].tolist() == ["story0.wav", "story1.wav", "story2.wav"] * 2
    table[::-1].to_csv(lab / "mine.csv", index=False)
    again = run(lab, data='trials = "mine.csv"')
    assert (again.n_fitted, again.n_reused) == (0, 2)
    pd.testing.assert_frame_equal(again.scores, first.scores)


def test_a_predictor_has_its_own_sound_and_words_and_shared_sounds_share_a_fold(lab):
    data = with_table(lab, other=["story1", "story0", "story2"])
    lines = 'e = { kind = "envelope", compression = "power", sound = "{other}.wav" }\n'
    lines += 'w = { kind = "events", tier = "words", sound = "{other}.wav" }'
    path = write_study(lab, data=data, predictors=lines, models='m = ["e", "w"]')
    expected = by_hand(lab)[0]
    assert_allclose(predictors_of(path), [expected[1], expected[0], expected[2]])
    assert read_plan(path).stimuli["S01"].tolist() == [0, 0, 1]


def test_a_column_chooses_the_channel(lab):
    sounds = [read_audio(lab / f"data/stimuli/story{n}.wav")[0] for n in range(2)]
    soundfile.write(stereo := lab / "data/stimuli/both.wav", np.transpose(sounds), 8000)
    data = with_table(lab, sound="both.wav", ear=["left", "right", "left"])
    data += '\ncolumns.side = { from = "ear", values = { left = 0, right = 1 } }'
    line = 'e = { kind = "envelope", channel = "{side}" }'
    X = predictors_of(write_study(lab, data=data, predictors=line, models='m = ["e"]'))
    assert_allclose([x["e"] for x in X], [envelope(stereo, channel=c) for c in (0, 1, 0)])


def test_a_trial_may_end_before_or_after_its_sound(lab):
    data = with_table(lab, duration=[4, 8.5, 8])
    X = predictors_of(write_study(lab, data=data, models='m = ["envelope", "words"]'))
    expected = by_hand(lab)[0]
    assert_allclose(X[0], expected[0][:256])
    assert_allclose(X[1][:500], expected[1][:500], atol=0.02 * expected[1].max())
    assert len(X[1]) == 544 and X[1]["envelope"][520:].max() < 0.05 * X[1]["envelope"].max()


def test_a_sound_may_be_an_array_of_features(lab):
    values = np.random.default_rng(0).normal(size=(3, 512, 2))
    for number, own in enumerate(values):
        savemat(lab / f"data/stimuli/{number + 1}.mat", {"bands": own.T, "other": own})
    data = with_table(lab, sound=None) + '\nsound = "{trial}.mat"\nsound_variable = "bands"'
    line = 'a = { kind = "array", sfreq = 64 }'
    X = predictors_of(write_study(lab, data=data, predictors=line, models='m = ["a"]'))
    assert_allclose(X, values)


@given(st.lists(st.sets(st.sampled_from("abcdef"), max_size=2), min_size=1, max_size=8))
def test_trials_share_a_label_exactly_if_sounds_link_them(heard):
    linked = np.array(
        [[i == j or bool(a & b) for j, b in enumerate(heard)] for i, a in enumerate(heard)]
    )
    labels = _label_stimuli(heard)
    assert_array_equal(labels[:, None] == labels, np.linalg.matrix_power(linked, len(heard)))


def test_an_edit_to_the_users_own_predictor_changes_the_result(lab):
    (lab / "mylab.py").write_text(OWN)
    (lab / "mytools.py").write_text("POWER = 1")
    parts = {
        "data": ONE,
        "predictors": 'p = { kind = "mylab:Level", gain = 2 }',
        "models": 'm = ["p"]',
    }
    assert_allclose(predictors_of(write_study(lab, **parts))[0], 2 * by_hand(lab)[0][0][:, :1])
    first = run(lab, **parts)
    assert "mylab:Level" in first.methods and run(lab, **parts).n_reused == 1
    edit(lab / "mytools.py", "1", "4")
    changed = run(lab, **parts)
    assert changed.n_fitted == 1 and changed.scores["score"].mean() < first.scores["score"].mean()
    assert not {"mylab", "mytools"} & set(sys.modules)


def test_any_transformer_can_follow_another_predictor(lab):
    line = 'p = { kind = "sklearn.preprocessing:StandardScaler", of = "envelope" }'
    X = pd.concat(predictors_of(write_study(lab, data=ONE, predictors=line, models='m = ["p"]')))
    level = np.concatenate(by_hand(lab)[0])[:, 0]
    assert_allclose(X["p"], (level - level.mean()) / level.std())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("class Level", "class Levels", "Did you mean 'Levels'"),
        ("level**POWER", "level[::2]", r"shape \(256, 1\) for 8.00 s, which are 512 rows"),
        ("level**POWER", "level * np.nan", "NaN"),
        ("level**POWER", "lvl", "mylab.py, line 14: NameError"),
        ("in levels]", "in levels[1:]]", "2 results for 3 records"),
    ],
)
def test_a_fault_of_the_users_own_predictor_is_named(lab, old, new, message):
    (lab / "mylab.py").write_text(OWN.replace(old, new))
    (lab / "mytools.py").write_text("POWER = 1")
    path = write_study(lab, data=ONE, predictors='p = { kind = "mylab:Level" }', models='m = ["p"]')
    with pytest.raises(ValueError, match=message):
        read_plan(path)
