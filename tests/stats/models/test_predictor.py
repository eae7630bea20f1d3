import pickle
import weakref
from collections.abc import Mapping

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

from skstrf._storage import fingerprint
from skstrf.stats import PredictorTests, predictor_test

WINDOW = {"tmin": 0, "tmax": 0.1, "sfreq": 50}
NAMES = ["envelope", "words", "useless"]


def run(X, y, added="words", **options):
    return predictor_test(X, y, added=added, **(WINDOW | {"random_state": 0} | options))


def noise(rng, *shape):
    return lfilter([0.6], [1, -0.8], rng.normal(size=shape), axis=0)


def stimuli(rng, lengths=(300, 420, 250)):
    return [pd.DataFrame(noise(rng, n, 3), columns=NAMES) for n in lengths]


def listen(rng, X, size=0.5, names=("Fz", "Pz")):
    """Both channels follow the envelope, and the second follows the words too."""
    trials = []
    for x in X:
        first, second = (lfilter([0, 0, 1], 1, x[name]) for name in NAMES[:2])
        signal = np.column_stack([first, first + size * second])
        trials.append(pd.DataFrame(signal + noise(rng, len(x), 2), columns=list(names)))
    return trials


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def study(rng):
    X = stimuli(rng)
    return X, {f"S{i}": listen(rng, X) for i in range(7)}


def test_finds_the_predictor_and_its_channel(study):
    result = run(*study)
    assert result.pvalue == max(result.pvalue_stimuli, result.pvalue_subjects) < 0.05
    assert (result.channels.pvalue < 0.05).to_dict() == {"Fz": False, "Pz": True}
    # The words give 0.25 of Pz's variance of 2.25.
    assert_allclose(result.channels.effect_size, [0, 1 / 9], atol=0.025)
    assert result.confidence_interval[0] < result.effect_size < result.confidence_interval[1]
    assert (result.n_subjects, result.left_out) == (7, {})
    assert run(*study, "useless").pvalue > 0.05


def test_one_subject_and_an_empty_baseline(study):
    result = run(study[0], study[1]["S0"], "envelope", baseline=[])
    assert result.pvalue == result.pvalue_stimuli < 0.01
    assert (result.channels.pvalue < 0.01).all()
    assert np.isnan(result.pvalue_subjects)
    assert result.confidence_interval is None


def test_one_responsive_subject_is_not_a_group_effect(rng):
    X = stimuli(rng)
    for count in (3, 7):
        result = run(X, {i: listen(rng, X, size=3 * (i == 0)) for i in range(count)})
        assert result.pvalue_stimuli < 0.05 < result.pvalue


def test_units_offsets_and_the_order_of_trials_change_nothing(study):
    X, y = study[0], study[1]["S0"]
    first = run(X, y, "useless")
    shifted = [1e-6 * trial * [1, -40] + index for index, trial in enumerate(y)]
    second = run([x * [1e5, -1, 1e-7] + 3 for x in X], shifted, "useless")
    assert_allclose(first.channels, second.channels, rtol=5e-3)
    same = run({"a": X, "b": X}, {"a": y, "b": y}, "useless")
    turned = run({"a": X, "b": X[::-1]}, {"a": y, "b": y[::-1]}, "useless")
    assert_allclose(same.channels.pvalue_stimuli, turned.channels.pvalue_stimuli, atol=0.01)


@pytest.mark.parametrize("column", [lambda x: 1 - 3 * x.envelope, lambda x: 7.0])
def test_a_copy_or_a_constant_adds_nothing(study, column):
    X, y = [x.assign(useless=column) for x in study[0]], study[1]
    result = run(X, y, "useless")
    assert (result.pvalue, result.effect_size) == (1, 0)
    alone, beside = run(X, y), run(X, y, ["words", "useless"])
    assert_allclose(beside.channels.effect_size, alone.channels.effect_size, atol=1e-3)


def test_a_response_without_noise_leaves_nothing_to_find(rng):
    x = rng.normal(size=(900, 2))
    x -= x.mean(axis=0)
    result = run(x, lfilter([0, 1, 2], 1, x[:, 0]), [1])
    assert (result.pvalue, result.effect_size) == (1, 0)


def test_windows_by_name(study):
    assert run(*study, tmin={"words": 0.04, "": 0}, tmax={"words": 0.04, "": 0.1}).pvalue < 0.05
    X, y = study[0], study[1]["S0"]
    late = run(X, y, tmin={"words": 0.6, "": 0}, tmax={"words": 0.7, "": 0.1})
    assert late.pvalue > 0.05


def test_flat_missing_and_gappy_channels(study, rng):
    y = [t.assign(flat=2.0, absent=np.nan, brief=np.nan, gappy=t.Pz) for t in study[1]["S0"]]
    y[0].loc[:20, "brief"] = rng.normal(size=21)
    y[2]["gappy"] = np.nan
    y[1].loc[rng.random(420) < 0.03, "gappy"] = np.nan
    table = run(study[0], y).channels
    assert table.loc[["flat", "absent", "brief"]].isna().all(axis=None)
    assert (table.pvalue[["Pz", "gappy"]] < 0.05).all()


def test_subjects_with_other_stimuli_and_channels(rng):
    X = {i: stimuli(rng, [700]) for i in range(7)}
    y = {i: listen(rng, X[i], names=(f"own{i}", "Pz")) for i in X}
    table = run(X, y).channels
    assert table.pvalue["Pz"] < 0.05
    assert table.pvalue.drop("Pz").isna().all()
    apart = run(X, y, shared_channels=False)
    assert apart.pvalue < 0.05
    found = apart.channels.index[apart.channels.pvalue < 0.05]
    assert found.tolist() == [(i, "Pz") for i in X]


def test_short_trials(rng):
    values = rng.normal(size=(150, 1, 1))
    onset = (np.arange(5) == 1)[:, None]
    X = np.concatenate([np.ones_like(values) * onset, values * onset], axis=2)
    y = values * np.roll(onset, 2) + rng.normal(size=(150, 5, 1))
    assert run(X, y, [1]).pvalue < 0.01


@pytest.mark.parametrize("form", ["trials", "stacked", "subjects", "loop", "groups"])
def test_repeats_are_no_new_evidence(rng, form):
    """A chance fit that comes back in 12 repeats would pass every time if they were independent."""
    pvalues = []
    for _ in range(4):
        x, common = noise(rng, 200, 2), noise(rng, 200, 1)
        X, y, groups = [x] * 12, list(common + 0.1 * rng.normal(size=(12, 200, 1))), None
        if form == "stacked":
            X, y = [x], [np.array(y)]
        if form == "subjects":
            X, y = {i: [x * (i + 1)] for i in range(12)}, {i: [own] for i, own in enumerate(y)}
        if form == "loop":
            X, y = np.vstack(X), np.vstack(y)
        if form == "groups":
            X, groups = [x + 0.4 * rng.normal(size=x.shape) for _ in X], ["story"] * 12
        pvalues.append(run(X, y, [1], groups=groups, n_permutations=99).pvalue)
    assert np.median(pvalues) > 0.1


def test_false_positives_where_all_share_a_stimulus_and_the_baseline_is_large(rng):
    passed = []
    for _ in range(20):
        X = noise(rng, 600, 22)
        X[:, 12:] = X[:, :10] + np.abs(X[:, [10]]) * X[:, 12:]
        common = X[:, :1] + noise(rng, 600, 6)
        contrasts = {column: (range(12), [column]) for column in range(12, 22)}
        tests = PredictorTests(contrasts, **WINDOW, stimuli={"story": 600})
        summaries = {
            i: tests.summarize([X], [common + noise(rng, 600, 6)], ["story"]) for i in "ab"
        }
        for key in contrasts:
            result = tests.combine(summaries, key, n_permutations=99)
            passed.append([result.pvalue_stimuli, result.channels.pvalue_stimuli.min()])
    rates = np.mean(np.array(passed) <= 0.05, axis=0)
    assert ((rates > 0.01) & (rates < 0.09)).all()


def test_two_drifts_do_not_pass(rng):
    pvalues = []
    for _ in range(12):
        x, y = rng.normal(size=(2, 2000, 1)).cumsum(axis=1)
        pvalues.append(run(x, y + 5 * noise(rng, 2000, 1), [0], n_permutations=99).pvalue)
    assert np.median(pvalues) > 0.2


def test_subjects_are_read_one_at_a_time(study):
    X, y = study
    held = []

    class Lazy(Mapping):
        __iter__, __len__ = y.__iter__, y.__len__

        def __getitem__(self, subject):
            assert all(reference() is None for reference in held)
            trials = [trial.to_numpy().copy() for trial in y[subject]]
            held.append(weakref.ref(trials[0]))
            return trials

    assert run(X, Lazy()).pvalue == run(X, y).pvalue
    assert len(held) == len(y)


def test_summaries_stand_alone(study):
    X, y = study
    labels, contrasts = list("abc"), {"words": ([0], [1]), "useless": ([0, 1], [2])}
    lengths = dict(zip(labels, map(len, X), strict=True))
    tests = PredictorTests(contrasts, **WINDOW, stimuli=lengths)
    y["S6"][0].iloc[50:90] = np.nan
    summaries = {name: tests.summarize(X, own, labels) for name, own in y.items()}
    for name in ("S5", "S6"):
        again = pickle.loads(pickle.dumps(tests)).summarize(X, y[name], labels)
        assert_allclose(again["effect_0"], summaries[name]["effect_0"])
    assert not any(array.dtype.hasobject for array in summaries["S0"].values())
    region = tests.combine(summaries, "words", channels=["Fz"])
    assert region.channels.index.tolist() == ["Fz"]
    assert tests.combine(summaries, "words").pvalue < 0.05 < region.pvalue
    with pytest.raises(ValueError, match="none of the chosen channels"):
        tests.combine(summaries, "words", channels=["Oz"])
    other = PredictorTests(contrasts, **WINDOW, stimuli=lengths | {"d": 99})
    assert fingerprint(other.settings) != fingerprint(tests.settings)


def test_a_subject_with_too_little_is_left_out(study):
    X, y = study
    y["S0"] = [
        trial.iloc[:25].reindex(trial.index) * (i == 0 or np.nan) for i, trial in enumerate(y["S0"])
    ]
    y["S1"] = [trial * np.nan for trial in y["S1"]]
    result = run(X, y)
    assert result.n_subjects == 5
    assert "two samples for each" in result.left_out["S0"]
    assert "no channel" in result.left_out["S1"]


@pytest.mark.parametrize(
    ("n_times", "n_columns", "options", "message"),
    [
        (60, 2, {}, "only 5 segment.*Add stimuli"),
        (300, 40, {}, "240 weights .* two samples for each.*fewer columns"),
        (300, 2, {"groups": np.arange(300)}, "one for each of the 1 trial"),
        (300, 2, {"baseline": [0, 1]}, "both added and baseline"),
        (300, 2, {"n_permutations": 0}, "n_permutations"),
    ],
)
def test_refusals(rng, n_times, n_columns, options, message):
    with pytest.raises(ValueError, match=message):
        run(noise(rng, n_times, n_columns), noise(rng, n_times, 2), [1], **options)


def test_other_refusals(study, rng):
    X, y = study
    once = np.c_[np.arange(900) == 400]
    with pytest.raises(ValueError, match=r"only . of 20 segments.*in which they vary"):
        run(once.astype(float), noise(rng, 900), [0])
    with pytest.raises(ValueError, match="same columns in the same order"):
        run({"a": X, "b": [x[NAMES[::-1]] for x in X]}, {"a": y["S0"], "b": y["S1"]})
    with pytest.raises(ValueError, match="cannot be matched"):
        run(X, {"a": y["S0"], "b": [trial.to_numpy() for trial in y["S1"]]})
    with pytest.raises(ValueError, match="same subjects"):
        run({"a": X}, y)


def test_onsets_add_to_the_envelope_in_real_listeners(test_data):
    stored = np.load(test_data / "trf" / "dtu_speech_group_means.npz")
    envelope = stored["envelope"]
    X = np.column_stack([envelope, np.maximum(np.diff(envelope, prepend=envelope[0]), 0)])
    y = dict(enumerate(stored["eeg"][:8, :, 36:48]))
    assert run(X, y, [1], tmax=0.5, sfreq=64).pvalue < 0.05
