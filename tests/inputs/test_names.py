import warnings

import numpy as np
import pandas as pd
import pytest

from skstrf import RidgeTRF
from skstrf._inputs import encode_labels, find_features, read_bands
from skstrf.features import TrialScaler
from skstrf.stats import peak_latency

NAMES = np.array(["band1", "band10", "word_onset"], dtype=object)


@pytest.mark.parametrize(
    ("wanted", "columns"),
    [
        ("word", [2]),
        ("band", [0, 1]),
        ("band10", [1]),
        (["word", 0], [2, 0]),
        (["band1", "band10"], [0, 1]),
        (slice(1, None), [1, 2]),
        ([True, False, True], [0, 2]),
    ],
)
def test_plain_selections_give_no_warning(wanted, columns):
    with warnings.catch_warnings(action="error"):
        assert find_features(wanted, NAMES, 3) == columns


def test_a_whole_name_means_one_feature_and_no_key_splits_a_number():
    assert find_features("band1", NAMES, 3) == [0]
    assert read_bands({"a": "band1", "b": ""}, 3, NAMES)["a"].tolist() == [0]
    with pytest.raises(ValueError, match="'band10' is in 0 bands"):
        read_bands({"a": "band1", "b": "word"}, 3, NAMES)
    assert find_features("band1", ["band1_x", "band10_x", "band1_y"], 3) == [0, 2]


@pytest.mark.parametrize("index", [np.arange(200) / 100, pd.to_timedelta(range(200), unit="ms")])
def test_shuffled_rows_are_refused_whatever_their_index_and_step(index):
    X = pd.DataFrame({"a": np.random.default_rng(0).normal(size=200)}, index)
    shuffled, y = X.sample(frac=1, random_state=0), X.to_numpy()
    for model in (RidgeTRF(0, 0.1, 100), TrialScaler()):
        model.fit(X, y)
        with pytest.raises(ValueError, match="index of X jumps"):
            model.fit([X, shuffled], [y, y])
    assert RidgeTRF(0, 0, 100).fit(shuffled, shuffled).score(X, y) == pytest.approx(1)


def test_kernel_statistics_take_the_start_of_a_name():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(500, 3)), columns=NAMES)
    y = np.roll(X["word_onset"], 4)
    models = [RidgeTRF(0, 0.1, 100).fit(X, y * gain) for gain in range(1, 13)]
    peak = peak_latency(models, feature="word", mode="positive", random_state=0)
    assert peak.latency == pytest.approx(0.04, abs=0.002)


def test_labels_are_encoded_in_either_order_and_faults_are_named():
    assert encode_labels(list("bab"), 3, "x")[1].tolist() == [1, 0, 1]
    assert encode_labels(list("bab"), 3, "x", sort=False)[1].tolist() == [0, 1, 0]
    with pytest.raises(ValueError, match="no label for row 1"):
        encode_labels(["a", np.nan], 2, "x")
    with pytest.raises(ValueError, match="mixes types"):
        encode_labels([1, "1"], 2, "x")
