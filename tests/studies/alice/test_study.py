"""The study on simulated EEG, whose true kernels are known."""

import json
import re
import shutil

import mne
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline

from skstrf import RidgeTRF
from skstrf._cli import main
from skstrf.datasets import fetch_alice
from skstrf.features import GammatoneSpectrogram, TrialScaler
from skstrf.model_selection import ContiguousBlockSplit
from skstrf.studies import alice
from skstrf.studies.alice._ladder import STUDY
from skstrf.studies.alice._measures import event_related_average
from skstrf.studies.encoding import read_plan, run_study_file
from tests.datasets.alice import standin
from tests.datasets.alice.standin import ENVELOPE_LATENCY, WORD_LATENCY

SUBJECTS = ["S01", "S03", "S15", "S26", "S35", "S48"]
SEGMENTS = [1, 2, 3, 4, 5, 6]
RIDGE = RidgeTRF(0, 0.25, 100, alpha=300.0)
WORD_MODELS = ["acoustic", "acoustic+words", "acoustic+words+classes"]
WORD_EFFECT, CLASS_EFFECT = "acoustic+words > acoustic", "acoustic+words+classes > acoustic+words"


def run(folder, output_dir, subjects=SUBJECTS, **options):
    options = {"estimator": RIDGE, "cv": 3, "report": False, "download": False} | options
    options.setdefault("segments", SEGMENTS)
    return alice.run_study(subjects, data_home=folder, output_dir=output_dir, **options)


def latency(results, model, predictor):
    return results.peaks.set_index(["model", "predictor"]).loc[(model, predictor), "latency"]


def pvalue(results, test):
    return results.comparisons.set_index("test").loc[test, "pvalue"]


@pytest.fixture(scope="module")
def group(metadata, tmp_path_factory):
    """Six subjects who respond to the envelope and to words, but not to word class."""
    folder = tmp_path_factory.mktemp("group")
    return standin.build(folder, metadata, SUBJECTS, seconds=2.5, word_gain=1)


@pytest.fixture(scope="module")
def output(tmp_path_factory):
    return tmp_path_factory.mktemp("results")


@pytest.fixture(scope="module")
def results(group, output):
    return run(group, output)


@pytest.fixture
def resumed(results, output, tmp_path):
    """An output folder that already holds the predictors and the fits of ``results``."""
    return shutil.copytree(output, tmp_path / "results")


def test_the_planted_kernels_are_recovered_to_one_sample(results):
    for model, predictor, planted in [
        ("envelope", "envelope", ENVELOPE_LATENCY),
        ("acoustic+words", "spectrogram", ENVELOPE_LATENCY),
        ("acoustic+words", "word", WORD_LATENCY),
    ]:
        assert latency(results, model, predictor) == pytest.approx(planted, abs=0.01)
    kernel = results.kernels.query("model == 'envelope' and time == 0.1")["weight"]
    positions = np.array([channel["loc"][:3] for channel in results.info["chs"]])
    assert np.corrcoef(kernel, standin.topography(positions))[0, 1] > 0.95
    erp = results.word_erp.query("channel == '1'").set_index("time")
    assert erp[["erp", "kernel"]].idxmax().tolist() == pytest.approx([WORD_LATENCY] * 2, abs=0.011)


def test_the_planted_word_effect_is_found_and_no_class_effect(results):
    assert pvalue(results, "envelope > 0") < 0.05
    assert pvalue(results, WORD_EFFECT) < 0.05
    cluster = results.clusters.query("test == @WORD_EFFECT").iloc[0]
    assert "1" in cluster["channels"].split()
    assert pvalue(results, CLASS_EFFECT) > 0.1


@pytest.mark.parametrize(
    ("class_gain", "models", "test"),
    [(0, WORD_MODELS[:2], WORD_EFFECT), (1, WORD_MODELS[1:], CLASS_EFFECT)],
    ids=["no words", "word class"],
)
def test_other_eeg_gives_other_findings(metadata, resumed, tmp_path, class_gain, models, test):
    folder = standin.build(
        tmp_path / "data", metadata, SUBJECTS, seconds=2.5, class_gain=class_gain
    )
    other = run(folder, resumed, models=models)
    assert other.n_reused == 0
    assert pvalue(other, test) < 0.05 if class_gain else pvalue(other, test) > 0.1


def test_scores_equal_a_plain_cross_validation(results, group, output):
    data = fetch_alice(
        "S26", segments=SEGMENTS, bad_channels="interpolate", data_home=group, download=False
    )
    plan = read_plan(output / "alice_study" / "study.toml")
    eeg = [trial[data.info.ch_names].to_numpy() for trial in plan.recordings.load("S26")]
    # The fetcher filters before it resamples, which shows only at a recording's ends.
    assert (eeg[2] - data.y[2]).std() < 0.005 * eeg[2].std()
    tables = alice.make_predictors(data.records, data.audio_sfreq)
    X = [table[["envelope", "onset_envelope"]].to_numpy() for table in tables]
    model = make_pipeline(TrialScaler(), RIDGE)
    predicted = np.vstack(cross_val_predict(model, X, eeg, cv=ContiguousBlockSplit(3)))
    y = np.vstack(eeg).astype(float)
    scores = results.scores.query("subject == 'S26' and model == 'envelope+onsets'")
    r = [np.corrcoef(a, b)[0, 1] for a, b in zip(y.T, predicted.T, strict=True)]
    explained = 1 - np.abs(y - predicted).sum(axis=0) / np.abs(y - y.mean(axis=0)).sum(axis=0)
    assert_allclose(scores["r"], r, atol=1e-5)
    assert_allclose(scores["percent_explained_l1"], 100 * explained, atol=1e-3)


def test_the_files_hold_the_results(results, output):
    for name in ("scores", "summary", "peaks", "kernels"):
        assert_frame_equal(
            pd.read_csv(output / f"{name}.csv", dtype={"channel": str}),
            results[name],
            check_dtype=False,
        )
    assert len(results.scores) == 6 * 7 * 61
    assert results.coef["acoustic+words+classes"].shape == (6, 61, 19, 26)
    assert json.loads((output / "settings.json").read_text())["parameters"]["alpha"] == "300.0"


def test_the_report_is_complete_and_never_stale(group, resumed):
    run(group, resumed, models=["words", "acoustic+words"], report=True)
    page = (resumed / "report.html").read_text(encoding="utf-8")
    assert "acoustic+words &gt; words" in page
    figures = re.findall('<img class="img-fluid" alt="(.*?)"', page)
    assert figures[:2] == ["Gains on the scalp", "word ERP vs word kernel of acoustic+words"]
    assert {"Held-out scores", "Response to word in the model acoustic+words"} <= set(figures)
    run(group, resumed, "S01", models="words")
    assert not (resumed / "report.html").exists()


def test_the_written_study_file_runs_by_itself(group, resumed):
    old = resumed / "store" / "alice-S01-envelope.npz"
    old.parent.mkdir()
    old.write_bytes(b"an earlier fit")
    paper = run(group, resumed, "S01", estimator="ridge", models="words+classes", tmin=0, tmax=0.25)
    plain = run_study_file(resumed / "alice_study" / "study.toml", report=False)
    assert (plain.n_reused, plain.n_fitted) == (1, 0)
    assert plain.scores["pooled_r"].mean() == pytest.approx(paper.scores["r"].mean())
    assert old.read_bytes() == b"an earlier fit"


def test_the_shipped_study_file_fits_the_data_folder(copy):
    (copy / "study.toml").write_text(STUDY, encoding="utf-8")
    assert len(read_plan(copy / "study.toml").owners()) == 21


@pytest.mark.parametrize(
    ("change", "n_reused"),
    [
        ({"n_permutations": 10, "random_state": 1, "progress": False}, 1),
        ({"estimator": RidgeTRF(0, 0.25, 100, alpha=301.0)}, 0),
        ({"cv": 4}, 0),
        ({"segments": [1, 2, 3]}, 0),
    ],
)
def test_changed_settings_never_reuse_a_fit(group, resumed, change, n_reused):
    assert run(group, resumed, "S01", models="envelope", **change).n_reused == n_reused


def test_a_changed_word_table_is_noticed(small, copy, tmp_path):
    options = {"models": ["envelope", "words"], "segments": [1, 2, 3]}
    run(small, tmp_path, "S01", **options)
    table = copy / "stimuli" / standin.WORD_TABLE
    table.write_bytes(table.read_bytes().replace(b"Alice,1,1,0.046", b"Alice,1,1,0.146"))
    changed = run(copy, tmp_path, "S01", **options)
    assert (changed.n_reused, changed.n_fitted) == (1, 1)


def test_parallel_jobs_give_the_same_results(results, group, resumed):
    for path in (resumed / "alice_study" / "store").glob("encoding-S*"):
        path.unlink()
    with pytest.warns(UserWarning, match="With 2 subjects"):
        parallel = run(group, resumed, SUBJECTS[:2], models="words", n_jobs=2)
    assert_allclose(parallel.coef["words"], results.coef["words"][:2], rtol=1e-5, atol=1e-13)


def command(folder, output_dir, options):
    words = f"alice --subjects S15 --models envelope --tmin 0 --tmax 0.2 --cv 3 {options}".split()
    return main([*words, "--data-home", str(folder), "--output-dir", str(output_dir)])


@pytest.mark.parametrize("options", ["--no-report", "--estimator ridge"])
def test_the_command_recovers_the_kernel(group, resumed, capsys, options):
    assert command(group, resumed, f"--no-download {options}") == 0
    assert "percent_explained_l1" in capsys.readouterr().out
    assert pd.read_csv(resumed / "scores.csv")["r"][0] > 0.3
    (found,) = pd.read_csv(resumed / "peaks.csv")["latency"]
    assert found == pytest.approx(ENVELOPE_LATENCY, abs=0.01)
    assert (resumed / "report.html").exists() == (options != "--no-report")


def test_the_command_offers_statenet(group, resumed):
    pytest.importorskip("torch")
    assert command(group, resumed, "--no-download --no-report --estimator statenet") == 0
    assert pd.read_csv(resumed / "scores.csv")["r"][0] > 0.3
    assert pd.read_csv(resumed / "kernels.csv").query("channel == 1")["weight"].sum() > 0


def test_the_command_offers_the_bayesian_estimator(group, resumed):
    options = "--no-download --no-report --estimator bayesian --models words+classes"
    assert command(group, resumed, options) == 0
    peaks = pd.read_csv(resumed / "peaks.csv", index_col="predictor")["latency"]
    assert peaks["word"] == pytest.approx(WORD_LATENCY, abs=0.02)


def test_gains_in_r_come_from_each_folds_own_r(results):
    r = results.scores.groupby("model")["r_by_fold"].mean()
    gain = results.comparisons.set_index("test").loc[WORD_EFFECT, "gain_r"]
    assert gain == pytest.approx(r["acoustic+words"] - r["acoustic"])


def test_word_classes_do_not_lighten_the_penalty_on_all_words(results):
    alone, split = (results.coef[model][:, :, 0] for model in ("words", "words+classes"))
    assert (alone * split).sum() / (alone**2).sum() == pytest.approx(1, abs=0.05)


def test_the_erp_equals_mnes():
    rng = np.random.default_rng(0)
    eeg, onsets = rng.normal(size=(400, 2)), np.array([30, 50, 300])
    raw = mne.io.RawArray(eeg.T, mne.create_info(2, 100, "eeg"), verbose="error")
    events = np.column_stack([onsets, [0] * 3, [1] * 3])
    epochs = mne.Epochs(raw, events, tmin=-0.1, tmax=0.3, baseline=None, verbose="error")
    erp = event_related_average([np.bincount(onsets, minlength=400)], [eeg], np.arange(-10, 31))
    assert_allclose(erp, epochs.average().data)


def test_only_acoustic_predictors_are_filtered(small):
    data = fetch_alice("S01", segments=[12], data_home=small, download=False)
    (table,) = alice.make_predictors(data.records, data.audio_sfreq)
    (envelope,) = GammatoneSpectrogram(44100, n_bands=1).fit_transform(data.X)
    padded = np.pad(envelope[:, 0].astype(float), (10, 100))
    expected = mne.filter.filter_data(padded, 100, 0.5, 20, verbose="error")[10:-100]
    assert_allclose(table["envelope"], expected, atol=1e-3)
    assert_allclose(table["onset_envelope"], table.filter(like="onsets").sum(axis=1))
    assert_array_equal(np.flatnonzero(table["word"]), np.rint(100 * data.words["onset"]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"models": ["phonemes"]}, "models must be among"),
        ({"estimator": "lasso"}, "estimator must be"),
        ({"estimator": "ridge", "cv": 2}, "cv must be"),
        ({"estimator": "ridge", "tmax": 1000}, "milliseconds"),
        ({"sfreq": 64}, "sfreq=100, but the study has 64"),
        ({"sfreq": 32}, "above 40 Hz"),
    ],
)
def test_bad_settings_are_refused_before_any_work(tmp_path, options, message):
    with pytest.raises(ValueError, match=message):
        run(tmp_path / "data", tmp_path / "results", **options)
    assert not list(tmp_path.iterdir())


def test_too_few_segments_for_the_folds(small, tmp_path):
    with pytest.raises(ValueError, match="S26 has 2 of the chosen segments"):
        run(small, tmp_path, ["S01", "S26"], segments=[1, 2, 3])
