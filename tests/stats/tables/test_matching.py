"""Subjects and channels that have names are never matched by position."""

import mne
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skstrf import RidgeTRF, get_kernel, rsa, viz
from skstrf.stats import group_test, measure_peaks, peak_latency, prediction_test

from .test_design import noise, run

pytestmark = pytest.mark.filterwarnings("error::skstrf.exceptions.SkstrfWarning")
SCORE = np.repeat([0.0, 1.0], 6) + 0.01 * noise(12)
TABLE = pd.DataFrame({"subject": range(1, 13), "group": np.repeat(["a", "b"], 6), "score": SCORE})
DESIGN, SHUFFLED = TABLE[["subject", "group"]], TABLE.sample(frac=1, random_state=0)
CHANNELS = ["F3", "Fz", "Cz", "Pz", "Oz"]


def fit(channels, seed=0):
    x = noise(60, 1, seed=seed)
    y = pd.DataFrame(x * [1, 2, 3, 4, 5] + 0.01 * noise(60, 5, seed=seed + 99), columns=CHANNELS)
    return RidgeTRF(0, 0.3, 10, alpha=1e-6).fit(x, y[channels])


@pytest.mark.parametrize(
    ("values", "design"),
    [
        (SHUFFLED[["subject", "score"]].reset_index(drop=True), DESIGN),
        (SHUFFLED.score, SHUFFLED[["subject", "group"]]),
        (SHUFFLED.score, SHUFFLED.group.tolist()),
        ({f"sub-{row.subject:02}": row.score for row in SHUFFLED.itertuples()}, DESIGN),
    ],
)
def test_shuffled_subjects_meet_their_own_rows(values, design):
    assert_allclose(run(values, design=design).estimate, SCORE[6:].mean() - SCORE[:6].mean())


@pytest.mark.parametrize(
    ("values", "design"), [(SHUFFLED.score, TABLE[["group"]]), (TABLE.score[1:], DESIGN)]
)
def test_leftover_row_numbers_are_not_taken_for_subjects(values, design):
    with pytest.raises(ValueError, match="by row number, by subject or in order"):
        run(values, design=design)


def test_a_column_of_subject_numbers_is_not_taken_for_a_covariate():
    values = dict(zip(SHUFFLED.subject, SHUFFLED.score, strict=True))
    with pytest.raises(ValueError, match="rename it to 'subject'"):
        run(values, design=DESIGN.rename(columns={"subject": "ID"}), effect="group")


def test_conditions_are_paired_by_name():
    first, second = (
        {f"S{k}": noise(5, seed=k + shift) / 5 + [0, 1, 3, 1, 0] for k in range(8)}
        for shift in (0, 8)
    )
    backwards, times = dict(reversed(second.items())), np.arange(5) / 10
    assert_allclose(run(first, backwards).statistic, run(first, second).statistic, atol=1e-12)
    options = {"times": times, "mode": "positive", "n_resamples": 50, "random_state": 0}
    a, b = (peak_latency(first, other, **options) for other in (second, backwards))
    assert_allclose(a.bootstrap_distribution, b.bootstrap_distribution, atol=1e-12)


@pytest.mark.parametrize("lacking", [["Fz", "", ""], ["F3", "Cz", "Oz"]])
def test_channels_keep_the_order_of_the_recording_when_the_first_subject_lacks_one(lacking):
    kept = [[name for name in CHANNELS if name != lost] for lost in lacking * 2]
    result = run([fit(channels, seed) for seed, channels in enumerate(kept)])
    assert result.ch_names == CHANNELS
    assert_allclose(result.estimate[:, 0], [1, 2, 3, 4, 5], atol=0.01)
    assert run([pd.Series(noise(len(own)), own) for own in kept]).ch_names == CHANNELS


def test_positions_are_matched_by_any_column_that_names_the_channels():
    values = pd.DataFrame(noise(8, 5) / 10 + [1, 1, np.nan, 1, 1], columns=CHANNELS)
    places = pd.DataFrame({"electrode": CHANNELS, "x": range(5), "y": 0}).iloc[[0, 3, 2, 1, 4]]
    result = group_test(values, alternative="greater", adjacency=places.reset_index(drop=True))
    assert sorted(result.clusters.channels) == [["F3", "Fz"], ["Pz", "Oz"]]


def test_ch_names_cannot_move_a_named_channel():
    with pytest.raises(ValueError, match="neither find nor rename"):
        measure_peaks(fit(["Fz", "Cz", "Oz"]), {"P": (0, 0.3)}, ch_names=["Cz", "Fz", "O1"])


def test_columns_that_are_passed_through_keep_their_names():
    X = pd.DataFrame(noise(50, 2) * 10, columns=["a", "b"])
    scaler = make_column_transformer((StandardScaler(), ["b"]), remainder="passthrough")
    model = make_pipeline(scaler, RidgeTRF(0, 0, 1, alpha=1e-9)).fit(X, X.a + 2 * X.b)
    assert list(get_kernel(model).feature_names_in_) == ["standardscaler__b", "remainder__a"]
    assert_allclose(get_kernel(model).coef_.ravel(), [2, 1])


def test_residuals_in_a_table_are_matched_to_the_epochs():
    epochs = mne.EpochsArray(noise(4, 5, 3), mne.create_info(CHANNELS, 100, "eeg"), verbose=False)
    table = pd.DataFrame(noise(40, 5) * [1, 2, 3, 4, 5], columns=CHANNELS)
    options = {"metric": "mahalanobis", "labels": np.arange(4)}
    assert_allclose(
        rsa.time_resolved(epochs, None, residuals=table[CHANNELS[::-1]], **options),
        rsa.time_resolved(epochs, None, residuals=table.to_numpy(), **options),
    )


def test_a_comparison_joins_each_subjects_own_scores():
    scores = pd.Series({"S1": 1.0, "S2": 2.0, "S3": 3.0})
    ax = viz.plot_comparison({"a": scores, "b": scores[::-1] + 10}).lines[0].axes
    assert [list(line.get_ydata()) for line in ax.lines[:3]] == [[1, 11], [2, 12], [3, 13]]


def test_flat_voxels_do_not_make_test_runs_look_like_repeats():
    true, pred = noise(2, 2, 60, 20)
    true[..., :10] = pred[..., :10] = 0
    result = prediction_test(true, pred, sfreq=0.5, block=20, n_permutations=19)
    assert np.isnan(result.pvalue).tolist() == [True] * 10 + [False] * 10


def test_as_many_channels_as_times_stay_channels_if_they_have_neighbours():
    values, options = noise(8, 5) + 1, {"adjacency": CHANNELS, "correction": "cluster"}
    result = run(values, times=np.arange(5) / 10, **options)
    assert_array_equal(result.pvalue, run(values, **options).pvalue)


def test_a_test_of_other_lags_is_not_drawn():
    kernels, times = noise(8, 5, 4) + 2, np.arange(4) / 10
    options = {"times": times - 0.1, "significant": run(kernels, times=times)}
    with pytest.raises(ValueError, match="other times"):
        viz.plot_kernel(kernels[0], **options)
    with pytest.raises(ValueError, match="other times"):
        viz.plot_kernel_topomap(kernels[0], CHANNELS, **options)
