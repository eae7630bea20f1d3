"""Masks, pandas labels and metadata routing give the result of plain arrays."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

from skstrf import BandedRidgeTRFCV, RidgeTRF, RidgeTRFCV
from skstrf.features import TrialScaler
from skstrf.metrics import signal_power
from skstrf.model_selection import CrossSessionSplit
from tests.trf import plain

pytestmark = pytest.mark.filterwarnings("ignore:The best alpha")
X, y = plain.random_trials([60] * 4, 3, 2)
FRAME = pd.DataFrame(X[0], columns=["a", "b", "c"])
GAPPY = plain.punch_holes(y[:1], 2, 5)[0]


def coef(x, target):
    return RidgeTRF(0, 3, 1).fit(x, target).coef_


def test_a_pipeline_scores_with_metadata_routing_on():
    pipeline = make_pipeline(TrialScaler(), RidgeTRF(0, 3, 1))
    expected = cross_val_score(pipeline, X, y, cv=2)
    with config_context(enable_metadata_routing=True):
        assert_allclose(
            cross_val_score(pipeline, X, y, cv=2, error_score="raise"), expected, atol=1e-12
        )


def test_routed_groups_that_leave_one_session_name_a_remedy_that_works():
    options = {
        "cv": CrossSessionSplit(),
        "params": {"groups": [0, 0, 1, 1]},
        "error_score": "raise",
    }
    model = RidgeTRFCV(0, 3, 1)
    with config_context(enable_metadata_routing=True):
        with pytest.raises(ValueError, match=r"set_fit_request\(groups=False\)"):
            cross_val_score(model, X, y, **options)
        assert cross_val_score(model.set_fit_request(groups=False), X, y, **options).min() > 0


@pytest.mark.parametrize("column", [0, slice(None)])
def test_masks_survive_in_a_list_of_repeats(column):
    masked = np.ma.masked_equal(np.nan_to_num(GAPPY, nan=1e6), 1e6)[:, column]
    masked, gappy = masked.reshape(60, -1), GAPPY[:, column].reshape(60, -1)
    assert_allclose(coef(X[:1], [[masked, masked]]), coef(X[0], gappy))
    assert_allclose(signal_power([[masked, masked]]), signal_power([[gappy, gappy]]))
    assert TrialScaler().fit_transform(masked.astype(np.float32)).dtype == np.float32


def test_repeats_as_dataframes_keep_their_columns():
    frame = pd.DataFrame(y[0], columns=["Cz", "Pz"])
    assert RidgeTRF(0, 3, 1).fit(X[:1], [[frame, frame]]).output_names_.tolist() == ["Cz", "Pz"]
    with pytest.raises(ValueError, match="repeats with different columns"):
        coef(X[:1], [[frame, frame[["Pz", "Cz"]]]])


def test_pandas_na_is_nan_in_any_container():
    nullable = pd.DataFrame(GAPPY).convert_dtypes()
    for target in (nullable, nullable.astype(object), nullable.to_numpy()):
        assert_allclose(coef(X[0], target), coef(X[0], GAPPY))
    assert_allclose(coef(X[:1], [[nullable, nullable]]), coef(X[0], GAPPY))


def test_a_series_of_windows_is_read_by_its_labels():
    model = RidgeTRF(0, pd.Series({"c": 1, "b": 2, "a": 3}), 1).fit(FRAME, y[0])
    assert model.support_.sum(axis=1).tolist() == [4, 3, 2]


def test_the_empty_prefix_makes_a_band_of_the_other_features():
    model = BandedRidgeTRFCV(0, 1, 1, bands={"one": "b", "rest": ""}, cv=2).fit(FRAME, y[0])
    assert model.bands_["rest"].tolist() == [0, 2]
