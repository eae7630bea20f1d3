"""Every fault of a study file gets a message with the file and the fix, before any fit."""

from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from skstrf.studies.encoding import read_plan
from skstrf.studies.encoding._study_file import PredictorKeys, Problems, read_study_file
from skstrf.studies.encoding._study_file.keys import TABLES
from skstrf.studies.encoding._words import toml
from tests.studies.encoding import folders
from tests.studies.encoding.conftest import command, edit, write_study

ONE = 'subjects = ["S01"]'


def problems(path):
    with pytest.raises(ValueError, match=r"study\.toml") as error:
        read_plan(path)
    return str(error.value)


def test_check_states_the_work_and_fits_nothing(lab, capsys):
    path = write_study(lab, models='a = ["envelope"]\nb = ["envelope", "words"]')
    assert command("run", path, "--check") == 0
    out = capsys.readouterr().out
    assert "6, each with 0.4 minutes, 3 trials, 3 different stimuli and 8 channels at 64 Hz" in out
    assert "envelope: 1 column, made 3 times" in out and "b: 46 weights" in out
    assert "whole stimuli, in 3 folds" in out and "12 forward ridge models" in out
    assert (
        "data/eeg" not in out and "eeg/S01_raw.fif, 8 s from" in out and "plays story0.wav" in out
    )
    assert out.split("\n\n")[1].split()[:10] == [
        *("subject", "recordings", "trials", "sounds", "minutes", "S01", "1", "3", "3", "0.4")
    ]
    assert not (lab / "results").exists()


def test_the_manual_has_every_key():
    page = (Path(__file__).parents[3] / "doc/reference/study_file.rst").read_text("utf-8")
    names = {key.name for keys in (*TABLES.values(), PredictorKeys) for key in fields(keys)}
    assert {name for name in names if f"``{name}``" not in page} == {"options"}


def test_all_problems_come_at_once(lab, capsys):
    path = write_study(
        lab,
        data="sfeq = 32",
        predictors='pitch = { kind = "pich" }\n'
        'own = { kind = "array", file = "{stimulus}.npy", sfreq = 100 }',
        models='a = ["envelop", "words", "own"]',
        statistics='groups = ["grup"]',
    )
    (lab / "data/stimuli/story1.TextGrid").unlink()
    for number in range(3):
        np.save(lab / f"story{number}.npy", np.full(8 * 64, number))
    assert command("run", path) == 1
    message = capsys.readouterr().err
    for expected in [
        f"{path} has 8 problems",
        "[data] has no key 'sfeq'. Did you mean 'sfreq'?",
        "Did you mean 'pitch'?",
        "[models] a names 'envelop', which is not in [predictors]. Did you mean 'envelope'?",
        "story1.TextGrid",
        "story2.npy lasts 5.12 s, but its trial lasts 8.00 s",
        "would fit at 64 Hz. Correct sfreq",
        "Did you mean 'group'?",
    ]:
        assert expected in message
    assert not (lab / "results").exists()


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"data": "band = [0.5, 40]"}, "Lower the band, or raise sfreq"),
        ({"data": 'sfreq = "64"'}, "sfreq must be a number above 0"),
        ({"data": "tmin = 0"}, "It belongs in [estimator]"),
        ({"data": 'exclude = ["S9"]'}, "no recording of the subject(s) ['S9']"),
        ({"data": 'bad_channels = { S01 = ["cz"] }\n' + ONE}, "has no channel 'cz'"),
        ({"data": 'stimuli = "data"\n' + ONE}, "the marks are ['story0', 'story1', 'story2']"),
        ({"data": "path2 = C:\\data"}, "is not valid TOML"),
        ({"estimator": "alpha = 1"}, "Did you mean 'alphas'?"),
        ({"estimator": 'penalty = "lasso"'}, "[estimator] penalty must be one of"),
        ({"estimator": 'direction = "backward"\nkind = "banded"'}, "has no bands"),
        ({"statistics": 'covariates = ["group"]'}, "covariates: "),
        ({"statistics": 'groups = ["age"]', "data": ""}, "age cannot be tested"),
        ({"statistics": "[kernels.peaks]\nN1 = [80, 150]"}, "N1 must lie within the lags"),
        ({"statistics": '[validation]\nbaseline = "acustic"'}, "Did you mean 'acoustic'?"),
        ({"statistics": "[estimater]"}, "Did you mean 'estimator'?"),
        ({"statistics": '[validation]\nhold_out = "time"\ncv = 30'}, "or lower cv"),
        ({"models": ""}, "[models] needs a model"),
    ],
)
def test_a_bad_setting_is_named(lab, parts, message):
    assert message in problems(write_study(lab, **({"data": ONE} | parts)))


@pytest.mark.parametrize(
    ("predictor", "message"),
    [
        ('{ kind = "envelope", compresion = "log" }', "Did you mean 'compression'?"),
        ('{ kind = "envelope", compression = "cube" }', "compression must be one of"),
        ('{ kind = "events", tier = "syllables" }', "no tier 'syllables'"),
        ('{ kind = "events", file = "data/stimuli/story0.TextGrid" }', "serve every stimulus"),
        ('{ kind = "events", file = "{stimuli}.csv" }', "Did you mean 'stimulus'?"),
        ('{ kind = "envelope", sound = "{talker}.wav" }', "talker"),
        ('{ kind = "envelope", channel = "{subject}" }', "counted from 0"),
        ('{ kind = "envelope", channel = "{trial}" }', "the channels 0 to 0, and no 1"),
        ('{ kind = "nolab:Prosody" }', "nolab.py"),
        ('{ kind = "edges", of = "p" }', "made from itself"),
        ('{ kind = "array", file = "values.npy" }', "needs the key sfreq"),
        ('{ kind = "envelope", tmax = 600 }', "milliseconds"),
        ('"envelope"', 'Write it as { kind = "envelope" }'),
    ],
)
def test_a_bad_predictor_is_named(lab, predictor, message):
    np.save(lab / "values.npy", np.zeros(512))
    path = write_study(lab, data=ONE, predictors=f"p = {predictor}", models='m = ["p"]')
    assert message in problems(path)


def test_a_decoders_negative_lags_are_not_taken_for_forward_ones(lab):
    path = write_study(lab, data=ONE, estimator='direction = "backward"')
    edit(path, "tmin = 0\ntmax = 0.35", "tmin = -0.25\ntmax = 0")
    assert "Did you mean tmin = 0 and tmax = 0.25?" in problems(path)


def test_a_missing_sound_is_named(tmp_path):
    root = folders.write_lab(tmp_path / "data", n_subjects=2, form="bids")
    assert command("init", root, "--output", tmp_path / "study.toml") == 0
    (root / "stimuli/story1.wav").unlink()
    message = problems(tmp_path / "study.toml")
    assert "events.tsv" in message and "story1.wav" in message and "Put" in message


def test_a_mark_whose_sound_is_gone_is_not_passed_over(lab):
    (lab / "data/stimuli/story1.wav").unlink()
    assert "story1" in problems(write_study(lab, data='sounds = { story1 = "story1.wav" }'))
    assert 'ignore_marks = ["story1"]' in problems(write_study(lab))
    plan = read_plan(write_study(lab, data='ignore_marks = ["story1"]'))
    assert "2 trials" in plan.describe() and "['story1'], which start no" in plan.describe()


def test_a_wrong_rate_in_cnd_is_named(tmp_path):
    trials = [np.random.default_rng(0).normal(size=(1280, 2))]
    features = {"envelope": [trials[0][:, :1]]}
    folders.write_cnd(tmp_path / "data", features, {1: trials}, ["a", "b"])
    assert command("init", tmp_path / "data", "--output", tmp_path / "study.toml") == 0
    folders.write_cnd(tmp_path / "data", features, {1: trials}, ["a", "b"], sfreq=128)
    message = problems(tmp_path / "study.toml")
    assert "dataSub1.mat is sampled at 128 Hz" in message and "Correct fs" in message


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_notepad_is_read(lab, encoding):
    path = write_study(lab, data=ONE, models='"Hüllkurve" = ["envelope"]')
    path.write_text(path.read_text("utf-8"), encoding=encoding, newline="\r\n")
    assert list(read_plan(path).study.models) == ["Hüllkurve"]


KEYS = [(table, key.name) for table, keys in TABLES.items() for key in fields(keys)]
KEYS += [("predictors", "p"), ("models", "m")]
VALUES = st.recursive(
    st.one_of(st.booleans(), st.integers(-9, 99), st.sampled_from(["", "a", "bids", 0.5])),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["kind", "a"]), inner)
    ),
    max_leaves=4,
)


@given(st.dictionaries(st.sampled_from(KEYS), VALUES, min_size=3))
def test_no_value_crashes_the_reader(tmp_path, entries):
    lines = [f"{table}.{key} = {toml(value)}" for (table, key), value in entries.items()]
    (tmp_path / "study.toml").write_text("\n".join(lines))
    found = Problems()
    read_study_file(tmp_path / "study.toml", found)
    assert found
    problems(tmp_path / "study.toml")
