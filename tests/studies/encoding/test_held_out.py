"""Test stimuli, noise ceilings, and the maps of source estimates."""

import mne
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skstrf import load_trf
from skstrf.metrics import corrcoef, noise_ceiling
from skstrf.studies.encoding import read_plan, run_study_file
from tests.studies.encoding import designs
from tests.studies.encoding.conftest import edit


def write(folder, stories, sign=1, **tables):
    trials = [{"subject": "S", "story": story, "duration": 12} for story in stories]

    def respond(row):
        kernel = designs.peak(0.1) * (sign if row.story == "t" else 1)
        return designs.evoke(row.story, 12, kernel, designs.FRONT)

    return designs.write(folder, trials, respond, **tables)


def run(path):
    return run_study_file(path, report=False, progress=False)


@pytest.mark.parametrize("stories", ["atbtct", "att", "aatt"])
def test_the_mean_of_the_test_repeats_is_scored(tmp_path, stories):
    path = write(tmp_path, stories, validation={"test": "t"})
    results, plan = run(path), read_plan(path, progress=False)
    X, y = plan.load("S", plan.used)
    repeats = np.array([own for own, story in zip(y, stories, strict=True) if story == "t"])
    predicted = load_trf(results.folder / "models/story/S.trf.npz").predict([X[-1]])[0]
    table = pd.read_csv(results.folder / "scores.csv")
    assert_allclose(table["score"], corrcoef(repeats, np.asarray(predicted)), atol=1e-5)
    assert_allclose(table["ceiling"], noise_ceiling(repeats), atol=1e-5)
    assert table["ceiling"].notna().iloc[[0, -1]].tolist() == [True, False]


def test_nothing_is_trained_on_the_test_stimulus(tmp_path):
    usual, flipped = (
        run(write(tmp_path / str(sign), "abt", sign, validation={"test": "t.npy"}))
        for sign in (1, -1)
    )
    assert_allclose(usual.kernels["story"]["S"].coef_, flipped.kernels["story"]["S"].coef_)
    assert usual.scores["score"][0] > 0.4 > -0.4 > flipped.scores["score"][0]
    assert "ceiling" not in usual.scores


def test_repeats_give_an_ordinary_study_the_ceiling_of_single_trials(tmp_path):
    scores = run(write(tmp_path, "abcabc")).scores[:4]
    assert_allclose(scores["score"], scores["ceiling"], atol=0.05)


def test_each_condition_is_scored_on_its_own_test_trials(tmp_path):
    trials = [
        {"subject": "S", "story": story, "duration": 12, "day": day}
        for day, stories in {"1": "abtt", "2": "abct"}.items()
        for story in stories
    ]

    def respond(row):
        sign = -1 if (row.story, row.day) == ("t", "2") else 1
        return designs.evoke(row.story, 12, sign * designs.peak(0.1), designs.FRONT)

    tables = {"validation": {"test": "t"}, "statistics": {"within": "day"}}
    first, second = run(designs.write(tmp_path, trials, respond, **tables)).scores[::8].itertuples()
    assert first.score > 0.4 > -0.4 > second.score
    assert first.ceiling > 0.4 and np.isnan(second.ceiling)


def test_source_estimates_get_maps(tmp_path):
    path = write(tmp_path, "abc")
    signal = mne.io.read_raw(tmp_path / "S_raw.fif", verbose="error").get_data()
    vertices = [np.array([2, 5, 7]), np.arange(5)]
    mne.SourceEstimate(signal, vertices, 0, 1 / designs.SFREQ).save(tmp_path / "S", verbose="error")
    edit(tmp_path / "trials.csv", "S_raw.fif", "S-lh.stc")
    results = run(path)
    score, kernel = (
        mne.read_source_estimate(results.folder / "maps/story" / name)
        for name in ("S_score", "group_kernel_story")
    )
    assert_allclose(score.data[:, 0], results.scores["score"], atol=1e-6)
    assert kernel.lh_vertno.tolist() == [2, 5, 7]
    assert kernel.get_peak()[1] == pytest.approx(0.1, abs=1e-4)
