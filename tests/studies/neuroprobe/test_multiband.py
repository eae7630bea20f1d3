"""The multiband pipeline, val windows and other windows, on short simulated sessions."""

import json
import os
import tracemalloc

import h5py
import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.utils.validation import has_fit_parameter

from skstrf._cli import main
from skstrf.datasets import fetch_neuroprobe
from skstrf.features import BandPower, MultibandSpectrogram, RecordingScaler, cut_windows
from skstrf.features.epochs import _continuous, _multiband
from skstrf.model_selection import NeuroprobeSplit
from skstrf.studies.neuroprobe import make_baseline, run_study, write_leaderboard
from tests.datasets.neuroprobe import troubled
from tests.features.epochs import plain

from .test_decoding import flatten
from .test_report import DETAILS

OPTIONS = {"tier": "full", "download": False}


@pytest.fixture(scope="module")
def short(tmp_path_factory):
    sessions = [*troubled.SESSIONS, (2, 4)]
    return troubled.write_sessions(
        tmp_path_factory.mktemp("short"), sessions=sessions, n_windows=48, amplitude=100
    )


def fetch(folder, **options):
    return fetch_neuroprobe("speech", subject=1, session=1, data_home=folder, **OPTIONS, **options)


def run(estimator, folder, **options):
    options |= {"tasks": "speech", "sessions": [(1, 1)], "data_home": folder}
    return run_study(estimator, **OPTIONS, **options)


def read(source):
    with h5py.File(source.path) as file:
        return file["seeg_data/data"][:].T.astype(float)


@pytest.mark.parametrize("regime", ["cross-session", "cross-subject"])
def test_the_study_equals_a_plain_computation(short, regime, monkeypatch, tmp_path):
    data, parts = fetch(short, regime=regime), []
    for index, source in enumerate(data.X.sources):
        signal = plain.filtered(plain.shaft_mean(read(source), troubled.NAMES))
        parts.append(plain.multiband(signal, data.X.starts[data.X.source_index == index]))
    wanted = np.concatenate(parts)
    if regime == "cross-subject":
        wanted = wanted.reshape(96, 4, 3, -1).mean(axis=1)[:, [1, 0, 2]]
    assert_allclose(make_baseline("multiband", data)[:-2].fit_transform(data.X), wanted, atol=3e-4)

    seen = []

    def build(data):
        pipeline = make_baseline("multiband", data)
        pipeline.steps.insert(
            -2, ("spy", FunctionTransformer(lambda X: seen.append(X.copy()) or X))
        )
        return pipeline

    monkeypatch.setattr(_continuous, "GROUP_BYTES", 1_000_000)
    row = run(build, short, regime=regime, temp_folder=tmp_path).iloc[0]
    assert_allclose(np.concatenate(seen), wanted, atol=3e-4)
    assert not os.listdir(tmp_path)
    ((train, val, test),) = data.cv.split_with_val(data.X)
    ridge = RidgeClassifier(json.loads(row["params"])["alpha_"])
    model = make_pipeline(StandardScaler(), ridge).fit(flatten(wanted[train]), data.y[train])
    for rows, column in [(val, "val_roc_auc"), (test, "test_roc_auc")]:
        evidence = model.decision_function(flatten(wanted[rows]))
        assert row[column] == pytest.approx(roc_auc_score(data.y[rows], evidence), abs=0.01)


def test_it_runs_in_parallel_and_under_cross_val_score(short):
    alone, parallel = (run("multiband", short, regime="SS-SM", n_jobs=n) for n in (1, 2))
    assert_frame_equal(alone, parallel, rtol=1e-9)
    data = fetch(short, regime="SS-SM")
    pipeline = make_baseline("multiband", data)
    assert cross_val_score(pipeline, data.X, data.y, cv=data.cv, scoring="roc_auc").min() > 0.9


def test_it_beats_the_official_baseline_on_troubled_sessions(tmp_path):
    troubled.write_sessions(tmp_path, n_windows=320)
    ours, official = (run(name, tmp_path) for name in ("multiband", "laplacian-spectrogram"))
    assert ours["test_roc_auc"][0] > official["test_roc_auc"][0] + 0.05


def test_noise_gives_chance(tmp_path):
    troubled.write_sessions(tmp_path, n_windows=320, amplitude=0)
    # The standard error of this AUROC is 0.046.
    assert run("multiband", tmp_path)["test_roc_auc"][0] == pytest.approx(0.5, abs=0.12)


def test_memory_does_not_grow_with_the_channels(monkeypatch):
    monkeypatch.setattr(_continuous, "GROUP_BYTES", 3_000_000)
    monkeypatch.setattr(_multiband, "BLOCK_SAMPLES", 20_000)
    signal = np.broadcast_to(np.random.default_rng(0).random(2**20, np.float32), (32, 2**20))
    tracemalloc.start()
    MultibandSpectrogram(2048).transform(cut_windows(signal, [1, 2], 1, sfreq=2048))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    # The signal stands for 134 MB, and its spectra for 42 MB.
    assert peak < 8e6


def test_a_recording_is_read_once_for_all_folds_and_jobs(short, monkeypatch):
    measured, transform = [], RecordingScaler.transform
    monkeypatch.setattr(
        RecordingScaler, "transform", lambda *args: measured.append(1) or transform(*args)
    )
    steps = [RecordingScaler(), BandPower(2048), FunctionTransformer(flatten), RidgeClassifier()]
    assert run(make_pipeline(*steps), short, regime="SS-SM")["test_roc_auc"].min() > 0.7
    assert measured == [1]
    with pytest.raises(ValueError, match="BandPower loads the windows"):
        run(make_pipeline(steps[1], steps[0], steps[3]), short)


@pytest.mark.parametrize("nested", [False, True])
def test_an_estimator_that_asks_gets_val_through_the_fitted_steps(short, nested, tmp_path):
    seen = []

    class Stopping(RidgeClassifier):
        def fit(self, X, y, X_val=None, y_val=None):
            seen.append((X, X_val, y_val))
            return super().fit(X, y)

    features = [BandPower(2048), FunctionTransformer(flatten)]
    rest = [StandardScaler(), Stopping()]
    rest = [make_pipeline(*rest, memory=str(tmp_path))] if nested else rest
    scores = run(make_pipeline(*features, *rest), short, regime="SS-SM")
    data = fetch(short, regime="SS-SM")
    table = make_pipeline(*features).fit_transform(data.X)
    for (train, val, _), (X, X_val, y_val) in zip(
        data.cv.split_with_val(data.X), seen, strict=True
    ):
        scaler = StandardScaler().fit(table[train])
        assert_allclose(X, scaler.transform(table[train]), atol=1e-4)
        assert_allclose(X_val, scaler.transform(table[val]), atol=1e-4)
        assert_array_equal(y_val, data.y[val])
    assert scores["val_roc_auc"].notna().all()


def test_scikit_learns_boosting_gets_val_only_on_request(short):
    boosting = HistGradientBoostingClassifier(max_iter=2)
    pipeline = make_pipeline(BandPower(2048, n_bins=1), FunctionTransformer(flatten), boosting)
    assert run(pipeline, short)["val_roc_auc"].isna().all()
    if has_fit_parameter(boosting, "X_val"):  # From scikit-learn 1.7 on.
        with sklearn.config_context(enable_metadata_routing=True):
            boosting.set_params(early_stopping=True).set_fit_request(X_val=True, y_val=True)
        assert run(pipeline, short)["val_roc_auc"].notna().all()


def test_a_window_is_shifted_and_lengthened_with_the_same_labels_and_folds(short):
    official, other = fetch(short), fetch(short, window=(-0.5, 1.5))
    assert other.X.shape == (96, 12, 4096)
    assert_array_equal(other.X[:, :, 1024:3072], official.X)
    start = official.groups["start"].iloc[-1]
    assert_array_equal(other.X[-1], read(other.X.sources[1])[:, start - 1024 : start + 3072])
    assert_array_equal(other.y, official.y)
    assert_array_equal(*(np.concatenate(next(d.cv.split(d.X))) for d in (official, other)))


def test_strict_folds_keep_long_windows_apart(short):
    data = fetch(short, regime="SS-SM", window=(-1, 3))
    starts = data.X.starts
    for train, test in NeuroprobeSplit("SS-SM", strict=True, gap=0).split(data.X):
        assert np.abs(starts[train, None] - starts[test]).min() >= 4 * 2048


@pytest.mark.parametrize(
    ("window", "message"),
    [((-9, 0), "must lie between -5"), ((0, 9), "and 5.0000 s")]
    + [(window, "such as") for window in [(1, 0), (0, 1000), 0.5, (0, np.nan), "01"]],
)
def test_an_impossible_window_is_refused(short, window, message):
    with pytest.raises(ValueError, match=message):
        fetch(short, window=window)


def test_decoding_over_time_finds_the_response_and_is_kept_off_the_leaderboard(
    short, tmp_path, capsys
):
    during = run("band-power", short, window=(0, 0.5), output_dir=tmp_path)
    command = ["neuroprobe", "--model", "band-power", "--tier", "full", "--tasks", "speech"]
    command += ["--sessions", "1:1", "--data-home", str(short), "--output-dir", str(tmp_path)]
    assert main([*command, "--window", "-0.5", "0"]) == 0
    before = np.genfromtxt(tmp_path / "scores.csv", delimiter=",", names=True)["test_roc_auc"]
    assert before < 0.75 < 0.95 < during["test_roc_auc"][0]
    assert during["protocol"][0] == "neuroprobe-0.1.8+window=0..0.5s"
    with pytest.raises(ValueError, match=r"cannot go on the leaderboard.*window=0\.\.0\.5s"):
        write_leaderboard(during, tmp_path, **DETAILS)
    assert main(["neuroprobe", "--leaderboard", "--window", "0", "2"]) == 1
    assert "Leave out --tier, --label-mode, --window" in capsys.readouterr().err
