"""From a study file to its results, on simulated listeners whose responses are known."""

import re

import mne
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline

from skstrf import RidgeTRFCV, as_trials, features
from skstrf.exceptions import DataWarning
from skstrf.stats import compare_models
from skstrf.studies.encoding import read_plan, run_study_file
from skstrf.studies.encoding._fits import store_predictors
from skstrf.studies.encoding._predictors import join_frames
from skstrf.studies.encoding._predictors.sounds import FromSound
from skstrf.studies.encoding._words import toml
from tests.studies.encoding import folders
from tests.studies.encoding.conftest import command, edit, write_study
from tests.studies.encoding.folders import N1

pytestmark = pytest.mark.filterwarnings("error::skstrf.exceptions.SkstrfWarning")

ONE, TWO = 'subjects = ["S01"]', 'subjects = ["S01", "S02"]'
LADDER = 'acoustic = ["envelope"]\nwords = ["envelope", "words"]'
RIDGE = make_pipeline(features.TrialScaler(), RidgeTRFCV(0, 0.35, 64, search="fast"))


def run(folder, **parts):
    return run_study_file(write_study(folder, **parts), report=False)


def read_raw(lab, subject):
    return mne.io.read_raw_fif(lab / f"data/eeg/{subject}_raw.fif", preload=True, verbose="error")


def save(raw, lab, subject):
    raw.save(lab / f"data/eeg/{subject}_raw.fif", overwrite=True, verbose="error")


def by_hand(lab):
    sounds = sorted(lab.glob("data/stimuli/*.wav"))
    envelope = features.Envelope(8000, 64, compression="power").fit_transform(sounds)
    records = [{"events": sound.with_suffix(".TextGrid"), "duration": 8} for sound in sounds]
    words = features.EventImpulses(64, tier="words").fit_transform(records)
    X = [np.hstack(pair) for pair in zip(envelope, words, strict=True)]
    return X, as_trials(read_raw(lab, "S01"), durations=8)


def predictors_of(path):
    plan = read_plan(path)
    store_predictors(plan, None, False)
    trials = plan.recordings.trials("S01")
    return [join_frames(plan.used, trial, round(64 * trial.duration)) for trial in trials]


def test_scores_and_gains_are_those_of_compare_models(lab):
    # Version 1 of the file had the key control.
    results = run(lab, data=ONE, models=LADDER, statistics='[validation]\ncontrol = "conditional"')
    expected = compare_models({"acoustic": (RIDGE, [0]), "words": RIDGE}, *by_hand(lab))
    assert list(results.scores) == list(expected)
    assert_allclose(results.scores[["score", "gain"]], expected[["score", "gain"]], atol=1e-6)
    assert results.tests.query("measure == 'added'")["pvalue_corrected"].max() < 0.05


def test_a_backward_model_decodes_and_gives_forward_patterns(lab):
    read = read_raw(lab, "S02")
    read.info["bads"] = ["Pz"]
    save(read, lab, "S02")
    results = run(lab, data=TWO, estimator='direction = "backward"')
    X, y = by_hand(lab)
    decoder = make_pipeline(features.TrialScaler(), RidgeTRFCV(-0.35, 0, 64, search="fast"))
    expected = compare_models({"m": decoder}, y, [x[:, :1] for x in X])
    assert results.scores["channel"].tolist() == ["envelope"] * 2
    assert results.scores["score"][0] == pytest.approx(expected["score"][0], abs=1e-6)
    kernels = pd.read_csv(lab / "results/kernels.csv").set_index("time")
    assert kernels.query("channel == 'Cz'")["mean"].idxmin() == pytest.approx(N1, abs=0.016)
    assert kernels.query("channel == 'Pz'")["sem"].isna().all()


@pytest.mark.parametrize("kind", ["banded", "boosting", "bayesian"])
def test_every_estimator_finds_the_planted_peaks(lab, kind):
    predictors = 'late = { kind = "events", tier = "words", tmin = 0.2, tmax = 0.4 }'
    options = f'kind = "{kind}"' + "\nmax_candidates = 3" * (kind == "banded")
    results = run(
        lab, data=ONE, predictors=predictors, models='m = ["envelope", "late"]', estimator=options
    )
    kernel = results.kernels["m"]["S01"]
    assert kernel.times_[kernel.coef_[1, 0].argmin()] == pytest.approx(N1, abs=0.016)
    assert kernel.times_[kernel.coef_[1, 1].argmax()] == pytest.approx(0.3, abs=0.04)
    assert not kernel.coef_[:, 1, kernel.times_ < 0.19].any()


def test_each_sound_is_computed_once_and_a_change_refits_only_its_models(lab, monkeypatch):
    compute, calls = FromSound.compute, []
    counted = staticmethod(lambda *args: calls.append(1) or compute(*args))
    monkeypatch.setattr(FromSound, "compute", counted)
    parts = {"data": TWO, "models": 'a = ["envelope"]\nb = ["words"]'}
    assert (run(lab, **parts).n_fitted, len(calls)) == (4, 3)
    folders.write_textgrid(lab / "data/stimuli/story0.TextGrid", 8, {"words": [(1, 2, "a")]})
    again = run(lab, **parts)
    assert (again.n_fitted, again.n_reused, len(calls)) == (2, 2, 3)


def test_a_predictor_without_events_is_flagged(lab):
    for path in lab.glob("data/stimuli/*.TextGrid"):
        folders.write_textgrid(path, 8, {"words": [(0, 8, "")]})
    with pytest.warns(DataWarning, match="S01: The predictor words never changes"):
        run(lab, data=ONE, models='m = ["envelope", "words"]')


def test_cnd_takes_sounds_and_holds_out_repeats_together(lab):
    X, y = by_hand(lab)
    order = [0, 1, 2, 0, 1, 2]
    noisy = [
        y[i] + np.random.default_rng(n).normal(0, 1e-6, y[i].shape) for n, i in enumerate(order)
    ]
    sets = {"Word onsets": [X[i][:, 1:] for i in order]}
    folders.write_cnd(lab / "cnd", sets, {1: noisy}, folders.CHANNELS)
    sounds = toml({str(n + 1): f"story{i}.wav" for n, i in enumerate(order)})
    data = f'stimuli = "data/stimuli"\nsounds = {sounds}'
    path = write_study(lab, data=data, models='m = ["envelope", "Word onsets"]')
    edit(
        path, '"files"\npath = "data"\nrecordings = "eeg/{subject}_raw.fif"', '"cnd"\npath = "cnd"'
    )
    expected = compare_models({"m": RIDGE}, [X[i] for i in order], noisy, groups=order)
    assert_allclose(
        run_study_file(path, report=False).scores["score"], expected["score"], atol=1e-6
    )


def test_every_kind_of_predictor_can_be_named(lab):
    for number in range(3):
        np.save(lab / f"story{number}.npy", np.sin(np.arange(1024) / 128 * 2 * np.pi))
        (lab / f"story{number}.csv").write_text("a,b\n" + "0.5,2\n" * 512)
    kinds = {
        "spectrogram": 'kind = "spectrogram", n_bands = 2, n_filters = 4',
        "onsets": 'kind = "onsets", n_filters = 4',
        "erb": 'kind = "erb", n_bands = 2',
        "phones": 'kind = "phonetic"',
        "labels": 'kind = "events", tier = "words", columns = ["label"]',
        "edges": 'kind = "edges", of = "spectrogram"',
        "adapted": 'kind = "adaptrans", of = "envelope"',
        "sine": 'kind = "array", file = "{stimulus}.npy", sfreq = 128',
        "table": 'kind = "array", file = "{stimulus}.csv", sfreq = 64',
    }
    lines = "\n".join(f"{name} = {{ {keys} }}" for name, keys in kinds.items())
    path = write_study(lab, data=ONE, predictors=lines, models=f"m = {list(kinds)}")
    X = predictors_of(path)[1]
    widths = pd.Series([column.partition("[")[0] for column in X]).value_counts(sort=False)
    assert widths.drop("phones").tolist() == [2, 1, 2, 4, 2, 2, 1, 2]
    sound = lab / "data/stimuli/story1.wav"
    bands = features.GammatoneSpectrogram(8000, 64, n_bands=2, n_filters=4).fit_transform([sound])
    assert_allclose(X.filter(regex="^spectrogram"), bands[0])
    assert_allclose(X.filter(regex="^edges"), features.OnsetDetector(64).fit_transform(bands)[0])
    assert_allclose(X["sine"][20:-20], np.sin(np.arange(20, 492) / 64 * 2 * np.pi), atol=0.01)
    assert X.filter(like="labels").sum().sum() == 24 and (X["table[a]"] == 0.5).all()


def test_a_language_models_predictors(lab):
    pytest.importorskip("transformers")
    lines = 's = { kind = "surprisal" }\ne = { kind = "embedding", n_components = 3 }'
    X = predictors_of(write_study(lab, data=ONE, predictors=lines, models='m = ["s", "e"]'))
    steps = features.LanguageModelAnnotator(), features.EventImpulses(64, predictors="lm_surprisal")
    record = {"events": lab / "data/stimuli/story2.TextGrid", "duration": 8}
    assert_allclose(X[2][["s"]], make_pipeline(*steps).fit_transform([record])[0], rtol=1e-5)
    components = pd.concat(X).query("s > 0").filter(like="e[")
    assert_allclose(components.corr(), np.eye(3), atol=1e-4)


def test_reference_bad_channels_and_delay(lab):
    data = ONE + '\nreference = "average"\nbad_channels = { S01 = "Oz" }\ntrigger_delay = 0.125'
    loaded = read_plan(write_study(lab, data=data)).recordings.load("S01")[1].to_numpy()
    good = by_hand(lab)[1][1][:-8, :-1]
    assert_allclose(loaded[8:, :-1], good - good.mean(axis=1, keepdims=True), atol=1e-12)
    assert np.isnan(loaded[:8]).all() and np.isnan(loaded[:, -1]).all()


def test_trigger_codes_start_sounds(lab):
    expected, raw = by_hand(lab)[1], read_raw(lab, "S01")
    codes = np.zeros((1, raw.n_times))
    codes[0, raw.time_as_index(raw.annotations.onset)] = [11, 12, 13]
    channel = mne.io.RawArray(codes, mne.create_info(["STI"], 64, "stim"), verbose="error")
    save(raw.set_annotations(None).add_channels([channel], force_update_info=True), lab, "S01")
    sounds = toml({str(11 + n): f"story{n}.wav" for n in range(3)})
    loaded = read_plan(write_study(lab, data=f"{ONE}\nsounds = {sounds}")).recordings.load("S01")
    assert_allclose(np.array(loaded), np.stack(expected))


def test_intracranial_channels_are_not_matched_by_name(lab):
    for subject, kept in {"S01": 8, "S02": 5}.items():
        raw = read_raw(lab, subject).pick(range(kept))
        save(
            raw.set_channel_types(dict.fromkeys(raw.ch_names, "seeg"), verbose="error"),
            lab,
            subject,
        )
    results = run_study_file(write_study(lab, data=TWO))
    assert results.electrodes.query("measure == 'response'").groupby("subject").size().tolist() == [
        8,
        5,
    ]
    assert results.tests.query("measure == 'score'")["pvalue_channels"].isna().all()
    assert_allclose(results.peaks["latency"], N1, atol=0.016)


def test_a_damaged_subject_is_named_everywhere_and_names_stay_text(lab, capsys):
    damaged, name = lab / "data/eeg/S03_raw.fif", "=<b>$x^$"
    whole = damaged.read_bytes()
    damaged.write_bytes(whole[: len(whole) // 2])
    table = pd.read_csv(lab / "data/participants.tsv", sep="\t")
    table.replace({"patient": "<b>$y^$"}).to_csv(
        lab / "data/participants.tsv", sep="\t", index=False
    )
    predictors = f'"{name}" = {{ kind = "envelope" }}'
    parts = {"predictors": predictors, "models": f'"{name}" = ["{name}"]'}
    path = write_study(lab, statistics='groups = ["group"]', **parts)
    assert command("run", path, "--check") == 3
    assert command("run", path) == 3
    assert "S03 is left out of all results: " in capsys.readouterr().err
    tests = pd.read_csv(lab / "results/tests.csv")
    assert (tests["left_out"] == "S03").all() and (tests["n_subjects"] == 5).all()
    assert (tests["model"] == f"'{name}").all()
    page = (lab / "results/report.html").read_text("utf-8")
    assert re.search('<header class="failed">.*1 of 6 subjects.*S03.*</header>', page)
    assert "<b>" not in page and "=&lt;b&gt;$x^$" in page and "S03_raw.fif" in page
    assert re.findall("<h2>(.*?)</h2>", page) == [
        *("Findings", "Participants", "Data quality", "Predictors", "Scores", "Effect of group"),
        *("Kernels", "Peaks", "Methods", "Study file"),
    ]
    assert len(list(lab.glob("results/figures/*.svg"))) == page.count("<img") == 7

    damaged.write_bytes(whole)
    results = run_study_file(path, report=False)
    assert (results.n_fitted, results.n_reused, results.failed) == (1, 5, {})
    assert not list(lab.glob("results/figures/*")) and not (lab / "results/report.html").exists()


def test_recordings_that_stand_out_are_flagged(lab):
    save(read_raw(lab, "S02").apply_function(lambda x: 1e6 * x), lab, "S02")
    save(read_raw(lab, "S03").apply_function(lambda x: 40 * x, picks="C4"), lab, "S03")
    raw = read_raw(lab, "S04")
    raw.annotations.append(2, 8, "BAD_noise")
    save(raw, lab, "S04")
    with pytest.warns(DataWarning):
        quality = run(lab).quality.set_index("subject")
    assert "Check its unit" in quality.loc["S02", "flags"]
    assert 'bad_channels.S03 = ["C4"]' in quality.loc["S03", "flags"]
    assert quality.loc["S04", "nan_percent"] == pytest.approx(100 / 3)
    assert quality.loc["S04", "minutes"] == pytest.approx(16 / 60)
    assert quality.index[quality["flags"] != ""].tolist() == ["S02", "S03", "S04"]


@pytest.mark.parametrize(("data", "who"), [(ONE, "S01: The response"), ("", "All subjects")])
def test_triggers_that_are_all_late_are_flagged(lab, data, who):
    with pytest.warns(DataWarning, match=f"{who}.* peaks at -"):
        run(lab, data=f"{data}\ntrigger_delay = -0.5")


@pytest.mark.parametrize("channels", ["", 'channels = "eeg"', 'channels = ["Fz", "Cz"]'])
def test_a_reference_need_not_be_analysed(lab, channels):
    y, raw = by_hand(lab)[1][0], read_raw(lab, "S01")
    save(raw.set_channel_types({"Oz": "misc"}, verbose="error"), lab, "S01")
    path = write_study(lab, data=f'{ONE}\nreference = ["Oz"]\n{channels}')
    loaded = read_plan(path).recordings.load("S01")[0]
    assert "Oz" not in loaded
    assert_allclose(loaded["Cz"], y[:, raw.ch_names.index("Cz")] - y[:, -1], atol=1e-12)
