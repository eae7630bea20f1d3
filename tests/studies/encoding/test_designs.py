"""Conditions, regions, talkers, electrodes and MEG, on simulated responses that are known."""

import re

import mne
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from skstrf.exceptions import DataWarning
from skstrf.studies.encoding import read_plan, run_study_file
from skstrf.studies.encoding._fits.cases import Trials, _first_samples
from skstrf.studies.encoding._statistics.tests import holm
from tests.studies.encoding.conftest import edit
from tests.studies.encoding.designs import BACK, FRONT, SFREQ, evoke, peak, stream, subjects, write

OTHER = {"other": {"kind": "array", "sound": "{other}.npy"}}
N1 = {"N1": [0.06, 0.18, "negative"]}


def listening(count, stories="abc", seconds=12, **columns):
    return [
        {"subject": subject, "story": story, "other": story * 2, "duration": seconds, **columns}
        for subject in subjects(count)
        for story in stories
    ]


def frontal(row, latency=0.1):
    return evoke(row.story, row.duration, peak(latency), FRONT)


def rows(results, **labels):
    """Select rows of the tests, by default against zero and in all channels."""
    table, labels = results.tests, {"effect": "", "region": ""} | labels
    return table[(table[list(labels)] == pd.Series(labels)).all(axis=1)]


def corrected(results, **labels):
    return rows(results, **labels)["pvalue_corrected"].item()


def headings(results):
    return re.findall("<h2>(.*?)</h2>", (results.folder / "report.html").read_text("utf-8"))


def test_a_useless_predictor_is_no_finding_anywhere(tmp_path):
    models = {"story": ["story"], "both": ["story", "other"]}
    path = write(tmp_path, listening(8), frontal, predictors=OTHER, models=models)
    results = run_study_file(path, report=False)
    for measure in ("added", "unique", "kernel"):
        assert rows(results, measure=measure, predictor="story")["pvalue_corrected"].max() < 0.05
        assert corrected(results, measure=measure, predictor="other") > 0.05
    assert results.clusters.query("predictor == 'other'")["pvalue"].gt(0.05).all()
    assert corrected(results, measure="gain") >= corrected(results, measure="added", model="both")
    assert "follows story beyond other" in results.findings[0]
    assert results.findings[1:] == ["No contribution was shown for other beyond story."]
    channels = results.channels.query("measure == 'unique' and predictor == 'story'")
    assert channels.set_index("channel")["pvalue"].pipe(lambda p: p["Fz"] < 0.05 < p["Oz"])


def test_reduced_models_are_not_tested_backwards(tmp_path):
    models = {"full": ["story", "other"], "reduced": ["story"]}
    path = write(tmp_path, listening(6), frontal, predictors=OTHER, models=models)
    assert rows(run_study_file(path, report=False), measure="gain").empty
    edit(path, "models =", 'validation.baseline = "full"\nmodels =')
    with pytest.raises(ValueError, match=r"reduced is a part of full.*unique"):
        read_plan(path)


def test_sessions_keep_their_own_latencies_and_a_subject_may_lack_one(tmp_path):
    trials = listening(13, session="early") + listening(12, "abcabc", session="late")
    path = write(
        tmp_path,
        trials,
        lambda row: frontal(row, {"early": 0.1, "late": 0.13}[row.session]),
        statistics={"within": "session", "n_permutations": 4096},
        kernels={"peaks": N1},
    )
    results = run_study_file(path)
    assert_allclose(results.peaks.groupby("session")["latency"].mean(), [0.1, 0.13], atol=0.005)
    test = rows(results, measure="N1 latency", effect="session").iloc[0]
    assert (test["contrast"], test["n_subjects"], test["left_out"]) == ("late - early", 12, "S12")
    assert test["ci_low"] < 0.03 < test["ci_high"] and test["pvalue_corrected"] < 0.05
    # The late session has twice the data, and no better score for that.
    assert corrected(results, measure="score", effect="session") > 0.05
    assert_allclose(results.quality["minutes_in_conditions"], [1.2] * 12 + [0.6])
    assert any("N1 latency of story depends on session" in text for text in results.findings)
    kernels = pd.read_csv(results.folder / "kernels.csv").query("channel == 'Cz'")
    lowest = kernels.loc[kernels.groupby("session")["mean"].idxmin(), "time"]
    assert_allclose(lowest, [0.1, 0.13], atol=0.011)
    assert (results.folder / "models/story/S00,late.trf.npz").exists()
    assert "Effect of session" in headings(results) and "[" not in results.methods


def test_two_factors_and_their_interaction_with_a_group(tmp_path):
    trials = [t for a in "xy" for b in (1, 2, 3) for t in listening(12, seconds=6, a=a, b=b)]
    people = pd.DataFrame({"participant_id": subjects(12), "group": ["p", "q"] * 6})
    people.to_csv(tmp_path / "participants.tsv", sep="\t", index=False)

    def respond(row):
        return frontal(row) * (2.5 if row.a == "y" and int(row.subject[1:]) % 2 else 1)

    statistics = {"within": ["a", "b"], "groups": "group", "n_permutations": 999}
    results = run_study_file(write(tmp_path, trials, respond, statistics=statistics), report=False)
    tests = results.tests.query("measure == 'score'").set_index("effect")
    assert list(tests.index) == ["", "group", "a", "b", "a:b", "a:group", "b:group", "a:b:group"]
    assert tests["pvalue"].le(0.05)[["a:group", "b", "a:b", "b:group"]].tolist() == [1, 0, 0, 0]
    assert tests.loc["b", "dof_numerator"] == 2 and len(results.scores) == 12 * 6 * 8


def test_a_difference_between_stimuli_is_no_effect_of_their_condition(tmp_path):
    """Everyone shares a response to each story that no predictor explains."""

    def respond(row):
        return frontal(row) + evoke(f"{row.story}?", row.duration, peak(0, 4), FRONT)

    trials = listening(12, "abcde", 6, level="one") + listening(12, "fghij", 6, level="two")
    path = write(tmp_path, trials, respond, noise=0.5, statistics={"within": "level"})
    tests = run_study_file(path, report=False).tests.query("effect == 'level'")
    assert tests["pvalue_subjects"].min() < 0.01 and tests["pvalue_corrected"].min() > 0.05


def test_a_parietal_effect_is_drawn_and_measured_where_it_is(tmp_path):
    def respond(row):
        return frontal(row) + evoke(row.other, row.duration, peak(0.38), BACK)

    path = write(
        tmp_path,
        listening(8),
        respond,
        predictors=OTHER,
        models={"both": ["story", "other"]},
        regions={"parietal": ["P3", "Pz", "P4"], "frontal": "Fz"},
        kernels={"peaks": {"story": N1}},
    )
    results = run_study_file(path)
    passed = results.tests.query("measure == 'unique' and pvalue_corrected <= 0.05")
    assert passed.query("predictor == 'other'")["region"].tolist() == ["", "parietal"]
    peaks = results.peaks.query("predictor == 'other'")
    assert set(peaks["peak"]) == {"largest"}
    assert peaks.query("region == 'parietal'")["latency"].mean() == pytest.approx(0.38, abs=0.01)
    assert peaks.query("region == 'parietal'")["amplitude"].max() < 0
    scores = results.scores.query("channel in ['P3', 'Pz', 'P4']")["score"].mean()
    assert results.summary.set_index("region").loc["parietal", "score"] == pytest.approx(scores)
    figure = next(results.folder.glob("figures/*response-to-other*")).read_text("utf-8")
    assert re.search("other at P[3z4] ", figure)


def test_two_talkers_are_contrasted_and_attention_is_decoded(tmp_path):
    def respond(row):
        return frontal(row) + 0.3 * evoke(row.other, row.duration, peak(0.1), FRONT)

    decoding = {"attention": ["story", "other"], "windows": [1, 6]}
    tables = {"predictors": OTHER, "models": {"both": ["story", "other"]}, "decoding": decoding}
    results = run_study_file(write(tmp_path, listening(7, "abcdef", 6), respond, **tables))
    assert corrected(results, measure="kernel", predictor="story - other") < 0.05
    accuracy = results.decoding.groupby("window")["accuracy"].mean()
    assert 0.7 < accuracy[1] < accuracy[6] and len(results.decoding) == 7 * 2
    assert results.decoding.query("window == 1")["pvalue"].max() < 0.05
    assert "Decoding attention" in headings(results)


@pytest.mark.parametrize("count", [1, 3])
def test_silent_contacts_do_not_dilute_a_patient_and_a_suppression_keeps_its_sign(tmp_path, count):
    info = mne.create_info([f"A{number}" for number in range(20)], SFREQ, "seeg")
    for number, channel in enumerate(info["chs"]):
        channel["loc"][:3] = 0.06, -0.04 + 0.003 * number, 0.002 * number

    def respond(row):
        return evoke(row.story, row.duration, peak(0.1), np.arange(20) < 2)

    results = run_study_file(write(tmp_path, listening(count, seconds=20), respond, info=info))
    found = results.electrodes.query("measure == 'response' and pvalue <= 0.05")
    assert found["channel"].isin(["A0", "A1"]).sum() == 2 * count >= len(found) - 1
    responsive = results.scores.query("channel in ['A0', 'A1']")["score"].mean()
    assert results.summary["score"].item() == pytest.approx(responsive, rel=0.15)
    kernel = pd.read_csv(results.folder / "kernels.csv").query("channel == 'responsive electrodes'")
    assert kernel.set_index("time")["mean"].idxmin() == 0.1 and kernel["mean"].min() < -0.6
    assert (results.peaks["amplitude"] < -0.5).all()
    assert len(list(results.folder.glob("figures/*electrodes-of*"))) == count


def test_magnetometers_and_gradiometers_count_alike(tmp_path):
    info = mne.create_info(8, SFREQ, ["mag"] * 4 + ["grad"] * 4)
    path = write(
        tmp_path,
        listening(3),
        lambda row: evoke(row.story, row.duration, peak(0.1), np.ones(8)),
        info=info,
        scale=np.repeat([1e-15, 1e-13], 4),
    )
    results = run_study_file(path)
    scores = results.scores["score"].to_numpy().reshape(3, 2, 4).mean(axis=(0, 2))
    assert scores[0] == pytest.approx(scores[1], rel=0.1) and not results.flags
    troughs = pd.read_csv(results.folder / "kernels.csv").groupby("unit")["mean"].min()
    assert troughs.to_dict() == pytest.approx({"fT": -1, "fT/cm": -1}, abs=0.25)


def test_one_subjects_few_stimuli_do_not_change_anothers_folds(tmp_path):
    trials = listening(1) + [own | {"subject": "S01"} for own in listening(1, "ab")]
    path = write(tmp_path, trials, frontal)
    both = run_study_file(path, report=False)
    assert "for S01, who heard few, blocks of time" in both.methods
    edit(path, 'format = "files"', 'format = "files", exclude = "S01"')
    alone = run_study_file(path, report=False)
    assert_allclose(alone.scores["score"], both.scores["score"][:8])


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"statistics": {"within": "sesion"}}, "Did you mean 'session'?"),
        ({"statistics": {"within": {"session": [1, 3]}}}, "nobody has session = '3'"),
        ({"statistics": {"within": "time"}}, "the results have a column 'time'"),
        ({"statistics": {"within": "constant"}}, "only the level"),
        ({"statistics": {"within": "arm"}}, "no subject has every level"),
        (
            {"statistics": {"within": ["session", "copy"]}},
            "nobody has session = '1' and copy = '2'",
        ),
        ({"regions": {"back": ["P7"]}}, "[regions] back: no subject has 'P7'"),
        ({"regions": {"back": []}}, "[regions] back must list channels"),
        ({"kernels": {"channels": {"stry": "Cz"}}}, "Did you mean 'story'?"),
        ({"decoding": {"attention": ["story"]}}, "and then each ignored one"),
        ({"decoding": {"attention": ["story", "other"], "windows": 30}}, "lasts 4 s"),
        ({"data": {"trigger_delay": 20}}, "For 20 milliseconds, write 0.02"),
        ({"models": {"м" * 120: ["story"]}}, "too long"),
    ],
)
def test_a_fault_in_the_design_is_named_by_the_check(tmp_path, tables, message):
    trials = [
        t for s in (1, 2) for t in listening(2, seconds=4, session=s, copy=s, constant="c", time=s)
    ]
    trials = [trial | {"arm": trial["subject"]} for trial in trials]
    with pytest.raises(ValueError, match=re.escape(message)):
        read_plan(write(tmp_path, trials, frontal, predictors=OTHER, **tables))


def test_the_check_refuses_a_model_that_cannot_fit_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr("skstrf._utils.memory.memory_limit", lambda: 1e8)
    estimator = {"direction": "backward", "tmax": 5}
    path = write(tmp_path, listening(1, seconds=20), frontal, estimator=estimator)
    with pytest.raises(ValueError, match=r"The model story would need about 0\.2 GB"):
        read_plan(path)


@given(st.lists(st.floats(0, 1), min_size=1, max_size=8))
def test_holm_is_the_closure_of_bonferroni(pvalues):
    p = np.array(pvalues)
    subsets = [np.flatnonzero([n >> i & 1 for i in range(len(p))]) for n in range(1, 2 ** len(p))]
    closed = [max(min(1, len(s) * p[s].min()) for s in subsets if i in s) for i in range(len(p))]
    assert_allclose(holm(p), closed)


@given(st.lists(st.lists(st.booleans(), min_size=1).filter(any), min_size=1), st.floats(0, 1))
def test_a_condition_keeps_exactly_its_share_of_measured_samples(masks, share):
    y = [pd.DataFrame(np.where(mask, 1.0, np.nan)) for mask in masks]
    numbers, count = np.arange(len(y)), max(1, round(share * sum(map(sum, masks))))
    kept = _first_samples(Trials(y, y, [f"s{n % 3}" for n in numbers], numbers, numbers), count, 0)
    assert sum(map(np.count_nonzero, kept.measured())) == count


def shared_noise(row):
    return frontal(row) + evoke(f"{row.story}?", row.duration, peak(0, 4), FRONT)


def test_each_column_of_a_predictor_must_pass_by_itself(tmp_path):
    predictors = {"story": {"kind": "array", "file": "{story}.npy", "sfreq": SFREQ}}
    path = write(tmp_path, listening(7), shared_noise, noise=0.5, predictors=predictors)
    for story in "abc":
        np.save(tmp_path / story, np.c_[stream(story, 12), stream(f"{story}!", 12)])
    tests = rows(run_study_file(path, report=False), measure="kernel")
    assert (tests["pvalue_subjects"] < 0.05).all()
    assert (tests["pvalue_corrected"] < 0.05).tolist() == [True, False]


def test_a_column_that_never_changes_has_no_kernel(tmp_path):
    predictors = {"story": {"kind": "array", "file": "{subject}{story}.npy", "sfreq": SFREQ}}
    path = write(tmp_path, listening(2), frontal, noise=0.5, predictors=predictors)
    for story in "abc":
        np.save(tmp_path / f"S00{story}", stream(story, 12))
        np.save(tmp_path / f"S01{story}", np.zeros(12 * SFREQ))
    with pytest.warns(DataWarning, match="S01: The predictor story never changes"):
        results = run_study_file(path, report=False)
    assert pd.read_csv(results.folder / "kernels.csv")["mean"].min() < -0.9
    assert results.peaks["mean_amplitude"].isna().tolist() == [False, True]


def test_the_average_reference_does_not_depend_on_the_channels_analysed(tmp_path):
    data = {"reference": "average", "bad_channels": {"S00": "Oz"}}
    whole, few = (
        read_plan(write(tmp_path, listening(1), frontal, data=data | own)).recordings.load("S00")[0]
        for own in ({}, {"channels": ["Fz", "Cz"]})
    )
    assert_allclose(few, whole[["Fz", "Cz"]], atol=1e-12)


def test_a_condition_without_a_response_keeps_its_patient_and_its_folds(tmp_path):
    trials = listening(2, level="on") + listening(2, "def", 48, level="off")

    def respond(row):
        return evoke(row.story, row.duration, peak(0.1) * (row.level == "on"), [1, 0, 0, 0])

    info, tables = mne.create_info(4, SFREQ, "seeg"), {"statistics": {"within": "level"}}
    tables |= {"validation": {"hold_out": "stimuli"}}
    results = run_study_file(write(tmp_path, trials, respond, info=info, **tables), report=False)
    assert results.summary["n_subjects"].tolist() == [2, 2]
    assert_allclose(results.quality["minutes_in_conditions"], 1.2)
    assert any("too few subjects to show an effect of level" in text for text in results.findings)


def test_a_masker_in_every_trial_does_not_hide_that_the_stories_differ(tmp_path):
    trials = listening(1, level="x", other="babble") + listening(
        1, "def", level="y", other="babble"
    )
    tables = {"predictors": OTHER, "models": {"m": ["story", "other"]}}
    path = write(tmp_path, trials, frontal, statistics={"within": "level"}, **tables)
    assert read_plan(path).conditions_differ


def test_few_permutations_do_not_hide_a_strong_predictor(tmp_path):
    tables = {"regions": {"front": "Fz", "back": "Pz"}, "statistics": {"n_permutations": 20}}
    results = run_study_file(write(tmp_path, listening(1), frontal, **tables), report=False)
    assert corrected(results, measure="added") < 0.05


def test_the_findings_say_that_three_subjects_are_few(tmp_path):
    models = {"story": ["story"], "both": ["story", "other"]}
    path = write(tmp_path, listening(3), frontal, predictors=OTHER, models=models)
    assert run_study_file(path, report=False).findings[-1].startswith("With 3 subjects, even")
