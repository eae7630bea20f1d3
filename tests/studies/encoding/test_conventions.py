"""The keys that published analyses need: interpolation, sums, balance and pooled folds."""

import mne
import numpy as np
import pytest
from numpy.testing import assert_allclose

from skstrf import RidgeTRF, get_kernel
from skstrf.studies.encoding import read_plan, run_plan
from tests.studies.encoding.conftest import write_study

ONE = 'subjects = ["S01"]\n'
BANDS = 'bands = { kind = "erb", n_bands = 2 }\n'
POOL = "[validation]\npool = true\n"


def test_bad_channels_are_interpolated_as_mne_does(lab):
    data = ONE + 'montage = "standard_1020"\n'
    whole = read_plan(write_study(lab, data=data)).recordings
    info, trial = whole.info("S01"), whole.load("S01")[0]
    raw = mne.io.RawArray(trial.to_numpy(copy=True).T, info, verbose="error")
    raw.info["bads"] = [bad := info.ch_names[1]]
    data += f'interpolate = true\nbad_channels.S01 = "{bad}"'
    filled = read_plan(write_study(lab, data=data)).recordings.load("S01")[0]
    assert_allclose(filled.T, raw.interpolate_bads(verbose="error").get_data(), atol=1e-11)


def test_pooled_folds_equal_a_plain_loop(lab):
    predictors = BANDS + 'tilt = { kind = "sum", of = "bands", weights = [1, -2] }'
    models = 'a = ["bands"]\nb = ["tilt"]\nc = ["bands", "words"]'
    estimator = f'balance = true\n{POOL}baseline = {{ c = "a" }}'
    plan = read_plan(
        write_study(lab, data=ONE, predictors=predictors, models=models, estimator=estimator)
    )
    plan.trf, plan.study.kernels.alpha = RidgeTRF(0, 0.35, 64, alpha=500.0), "own"
    results = run_plan(plan, report=False, n_jobs=None, progress=False)
    X, y = (np.array(part) for part in plan.load("S01", plan.used))
    assert_allclose(X[..., 2], X[..., :2] @ [1, -2])
    X, predicted, kernels = X[..., [0, 1, 3]], [], []
    for test, train in enumerate([[1, 2], [0, 2], [0, 1]]):
        scale = X[train].std(axis=(0, 1)) * np.sqrt([2, 2, 1])
        predicted.append(plan.trf.fit(X[train] / scale, y[train]).predict(X[test] / scale))
        kernels.append(get_kernel(plan.trf).coef_ / scale[:, None])
    r = np.corrcoef(np.vstack(y)[:, 0], np.vstack(predicted)[:, 0])[0, 1]
    scores = results.scores.groupby("model").first()
    assert scores.loc["c", "pooled_r"] == pytest.approx(r, abs=1e-4)
    assert scores["baseline"].dropna().to_dict() == {"c": "a"}
    mean = np.mean(kernels, axis=0)
    assert_allclose(results.kernels["c"]["S01"].coef_, mean, atol=1e-3 * np.abs(mean).max())


def test_pooling_leaves_the_score_of_blocks_of_time_as_it_is(lab):
    scores = []
    for pool in ("true", "false"):
        lines = POOL.replace("true", pool) + 'hold_out = "time"\ncv = 3'
        plan = read_plan(write_study(lab, data=ONE, estimator=lines))
        scores.append(run_plan(plan, report=False, n_jobs=None, progress=False).scores["score"])
    assert_allclose(*scores, atol=1e-5)


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"predictors": BANDS + 'x = { kind = "sum", of = "bands", weights = [1] }'}, "a number"),
        ({"predictors": 'x = { kind = "envelope", band = [1, 40] }'}, "band reaches 40"),
        ({"estimator": '[validation]\nbaseline = { b = "a" }'}, "names no model 'b'"),
        ({"data": "interpolate = true"}, "lacks positions"),
    ],
)
def test_impossible_settings_are_refused(lab, parts, message):
    parts = {"predictors": 'x = { kind = "envelope" }', "models": 'a = ["x"]'} | parts
    with pytest.raises(ValueError, match=message):
        read_plan(write_study(lab, **parts))
