"""The benchmark through scikit-learn, the runner and the command line, on stand-in recordings."""

import json
import os
import shutil
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import LeaveOneGroupOut, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from skstrf._cli import main
from skstrf.datasets import fetch_neuroprobe, neuroprobe_windows
from skstrf.features import BandPower, STFTSpectrogram
from skstrf.model_selection import NeuroprobeSplit
from skstrf.studies.neuroprobe import _run, make_baseline, run_study
from tests.datasets.neuroprobe import standin
from tests.datasets.neuroprobe.conftest import PLANTED, shrunken

REGIMES = ["within-session", "cross-session", "cross-subject"]


def fetch(folder, regime, task="speech", **options):
    return fetch_neuroprobe(
        task, subject=1, session=1, regime=regime, data_home=folder, download=False, **options
    )


def run(estimator, folder, **options):
    defaults = {"regime": "within-session", "tasks": "speech", "sessions": [(1, 1)]}
    return run_study(estimator, data_home=folder, download=False, **(defaults | options))


def flatten(X):
    return X.reshape(len(X), -1)


def plain(*steps, classifier=None):
    classifier = classifier or LogisticRegression(max_iter=10000, tol=1e-3)
    return make_pipeline(*steps, FunctionTransformer(flatten), StandardScaler(), classifier)


@pytest.mark.parametrize("regime", REGIMES)
def test_cross_val_score_decodes_a_planted_response_and_the_runner_agrees(planted, regime):
    data = fetch(planted, regime)
    pipeline = make_baseline("laplacian-spectrogram", data)
    options = {"groups": data.groups, "cv": NeuroprobeSplit(regime), "scoring": "roc_auc"}
    scores = cross_val_score(pipeline, data.X, data.y, n_jobs=2, error_score="raise", **options)
    assert scores.min() > 0.9
    ordinary = plain(*(step for _, step in pipeline.steps[:-2]))
    assert_allclose(cross_val_score(ordinary, data.X, data.y, **options), scores, atol=0.005)
    table = run("laplacian-spectrogram", planted, regime=regime, tasks=PLANTED, n_jobs=2)
    assert_allclose(table.query("task == 'speech'")["test_roc_auc"], scores, atol=0.002)
    assert table["n_test"].tolist() == ([40] * 4 if regime == "within-session" else [80] * 2)


@pytest.mark.parametrize("name", ["spectrogram", "voltage", "band-power"])
def test_the_other_baselines_decode_it_too(planted, name):
    scores = run(name, planted, regime=REGIMES)
    assert len(scores) == 4
    assert scores["test_roc_auc"].min() > 0.8


def test_noise_gives_chance(test_data, tmp_path):
    with shrunken(600, 10):
        standin.build_standin(test_data, tmp_path, tier="lite", amplitude=0)
        scores = run("laplacian-spectrogram", tmp_path, regime=REGIMES)
    # The standard error of one fold's AUROC is 0.047 at most.
    assert_allclose(scores["test_roc_auc"], 0.5, atol=0.13)
    assert scores["test_roc_auc"].mean() == pytest.approx(0.5, abs=0.05)


def test_multiclass_uses_one_against_rest(test_data, tmp_path):
    options = {"label_mode": "multiclass"}
    with shrunken(180, 6):
        standin.build_standin(
            test_data, tmp_path, tier="lite", tasks=["volume"], sessions=[(1, 1)], **options
        )
        data = fetch(tmp_path, "SS-SM", "volume", **options)
        table = run("spectrogram", tmp_path, tasks="volume", **options)
    pipeline = make_baseline("spectrogram", data)
    scores = cross_val_score(pipeline, data.X, data.y, cv=data.cv, scoring="roc_auc_ovr")
    assert set(data.y) == {0, 1, 2}
    assert np.all((scores > 0.6) & (scores < 1))
    assert_allclose(table["test_roc_auc"], scores, atol=1e-3)


def test_recording_labels_serve_scikit_learns_group_splitters(planted):
    data = fetch(planted, "cross-session")
    assert data.recording[[0, -1]].tolist() == ["sub_1_trial002", "sub_1_trial001"]
    scores = cross_val_score(plain(), data.X, data.y, groups=data.recording, cv=LeaveOneGroupOut())
    assert len(scores) == 2
    assert scores.min() > 0.7


def test_strict_folds_keep_training_windows_from_between_test_windows(tables):
    windows = neuroprobe_windows("speech", subject=1, session=1, data_home=tables)
    groups = windows.assign(subject=1, session=1, role="both", position=windows.index)
    starts, between = windows["start"].to_numpy(), {}
    for strict in (False, True):
        folds = NeuroprobeSplit("SS-SM", strict=strict).split(windows, windows["label"], groups)
        between[strict] = sum(
            np.sum((starts[train] > starts[test].min()) & (starts[train] < starts[test].max()))
            for train, test in folds
        )
    assert between[False] > 0 == between[True]


def test_features_are_computed_once_and_nothing_fitted_is_shared(planted):
    transformed, fitted = [], []

    class Counting(STFTSpectrogram):
        def transform(self, X):
            if len(X) > 2:
                transformed.extend((X.sources[0].path.name, start) for start in X.starts)
            return super().transform(X)

    class Watching(StandardScaler):
        def fit(self, X, y=None):
            fitted.append((len(X), hasattr(self, "mean_")))
            return super().fit(X)

    steps = [Counting(2048), FunctionTransformer(flatten), Watching(), RidgeClassifier()]

    run(make_pipeline(*steps), planted, regime="SS-DM", tasks=PLANTED, sessions=[(1, 2), (1, 1)])
    assert 2 * 160 < len(transformed) == len(set(transformed)) <= 4 * 160
    assert fitted == [(160, False)] * 4
    assert not hasattr(steps[2], "mean_")


def test_tuning_chooses_on_val_and_scores_on_test(planted):
    data = fetch(planted, "cross-session", "word_index")
    pipeline = plain(BandPower(2048), classifier=RidgeClassifier())
    grid = [[(4, 8)], [(90, 110)], [(200, 300)]]
    ((train, val, test),) = data.cv.split_with_val(data.X)
    by_hand = []
    for bands in grid:
        model = clone(pipeline).set_params(bandpower__bands=bands).fit(data.X[train], data.y[train])
        by_hand.append(
            [roc_auc_score(data.y[r], model.decision_function(data.X[r])) for r in (val, test)]
        )
    options = {"regime": "SS-DM", "tasks": "word_index", "param_grid": {"bandpower__bands": grid}}
    row = run(pipeline, planted, **options).iloc[0]
    assert json.loads(row["params"]) == {"bandpower__bands": [[90, 110]]}
    assert_allclose([row["val_roc_auc"], row["test_roc_auc"]], max(by_hand))
    with pytest.raises(ValueError, match="n_stateless must stop before"):
        run(pipeline, planted, n_stateless=1, **options)


def test_a_misnamed_parameter_gets_its_full_name(planted):
    with pytest.raises(ValueError, match=r"names \['C'\].*Did you mean \['classifier__C'\]"):
        run("band-power", planted, regime="SS-DM", tasks="word_index", param_grid={"C": [1]})


def test_declared_stateless_steps_are_checked(planted):
    pipeline = plain(FunctionTransformer(lambda X: X[:, :, ::4]))
    pd.testing.assert_frame_equal(run(pipeline, planted, n_stateless=2), run(pipeline, planted))
    with pytest.raises(ValueError, match="not fitted"):
        run(pipeline, planted, n_stateless=3)
    with pytest.raises(ValueError, match="each window by itself"):
        run(plain(FunctionTransformer(lambda X: X - X.mean(axis=0))), planted, n_stateless=1)


def test_an_interrupted_run_resumes_and_a_changed_one_does_not(planted, tmp_path, monkeypatch):
    home, out, calls = shutil.copytree(planted, tmp_path / "data"), tmp_path / "out", []
    score_fold = _run.score_fold

    def counting(*args):
        calls.append(1)
        if len(calls) == 4:
            raise KeyboardInterrupt
        return score_fold(*args)

    def new_folds(estimator="spectrogram", **options):
        before = len(calls)
        table = run(estimator, home, **({"tasks": PLANTED, "output_dir": out} | options))
        return len(calls) - before, table

    wanted = run("spectrogram", home, tasks=PLANTED)
    monkeypatch.setattr(_run, "score_fold", counting)
    with pytest.raises(KeyboardInterrupt):
        new_folds()
    assert [path.name for path in out.iterdir()] == ["folds"]
    count, table = new_folds()
    assert count == 1
    pd.testing.assert_frame_equal(table, wanted)
    assert sorted(os.listdir(out))[1:] == ["folds", "scores.csv", "scores.png", "summary.csv"]
    monkeypatch.setattr(_run, "write_report", lambda *args: None)
    assert new_folds()[0] == 0
    assert new_folds("voltage", tasks="speech")[0] == 2
    assert new_folds(strict=True, gap=0, tasks="speech")[0] == 2
    os.utime(home / "sub_1_trial001.h5", (0, 0))
    assert new_folds(tasks="speech")[0] == 2


def test_an_edited_estimator_is_scored_again(planted, tmp_path, monkeypatch):
    class Mine(RidgeClassifier):
        def decision_function(self, X):
            return super().decision_function(X)

    monkeypatch.setattr(_run, "write_report", lambda *args: None)
    pipeline = plain(BandPower(2048), classifier=Mine())
    before = run(pipeline, planted, output_dir=tmp_path)["test_roc_auc"]
    Mine.decision_function = lambda self, X: -RidgeClassifier.decision_function(self, X)
    assert_allclose(run(pipeline, planted, output_dir=tmp_path)["test_roc_auc"], 1 - before)


def test_too_little_disk_space_is_refused(planted, monkeypatch):
    usage = shutil.disk_usage(planted)._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    with pytest.raises(OSError, match="another temp_folder"):
        run("spectrogram", planted)


@pytest.mark.parametrize(
    ("estimator", "options", "message"),
    [
        ("bandpower", {}, "Did you mean 'band-power'"),
        (Ridge(), {}, "predict_proba or decision_function"),
        (LogisticRegression, {}, "an instance"),
        ("voltage", {"tasks": ["speech", "ptich"]}, "Did you mean 'pitch'"),
        ("voltage", {"tasks": []}, "nothing to run"),
        ("voltage", {"sessions": (1, 1)}, "pairs"),
        ("voltage", {"sessions": [(1, 1), (2, 0)], "regime": "DS-DM"}, "training subject"),
    ],
)
def test_a_bad_run_is_refused_before_it_starts(tmp_path, estimator, options, message):
    with pytest.raises(ValueError, match=message):
        run(estimator, tmp_path, output_dir=tmp_path / "out", **options)
    assert not list(tmp_path.iterdir())


def test_offline_a_missing_recording_is_found_before_the_first_fit(planted, tmp_path):
    with pytest.raises(FileNotFoundError, match="sub_3_trial000"):
        run("voltage", planted, sessions=[(1, 1), (3, 0)], output_dir=tmp_path)
    assert not list(tmp_path.iterdir())


def test_command_line_with_a_users_model(planted, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "my_decoder.py").write_text(
        "from skstrf.studies.neuroprobe import make_baseline\n"
        "def build(data):\n"
        "    return make_baseline('band-power', data)\n"
    )
    command = ["neuroprobe", "--tasks", "speech", "--sessions", "1:1", "--no-download"]
    command += ["--data-home", str(planted), "--output-dir", str(tmp_path / "out")]
    grid = ["--param-grid", '{"classifier__C": [0.1, 1]}']
    assert main([*command, *grid, "--model", f"{tmp_path / 'my_decoder.py'}:build"]) == 0
    scores = pd.read_csv(tmp_path / "out" / "scores.csv")
    assert scores["val_roc_auc"][0] > 0.9
    assert f"overall    {scores['test_roc_auc'][0]:.3f}" in capsys.readouterr().out
    for options, message in [
        (["--leaderboard"], "only complete runs"),
        (["--author", "A B"], "Add --leaderboard"),
        (["--gap", "3"], "Add --strict"),
        (["--model", f"{tmp_path / 'my_decoder.py'}:other"], "defines no 'other'"),
        (["--tasks", "speach"], "Did you mean 'speech'"),
    ]:
        assert main(command + options) == 1
        assert message in capsys.readouterr().err
