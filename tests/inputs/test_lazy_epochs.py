import pickle

import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import train_test_split

from skstrf._inputs.lazy_epochs import LazyEpochs
from skstrf.datasets._neuroprobe._recording import RecordingWindows
from skstrf.features import BandPower, LaplacianReference

SIGNAL = np.random.default_rng(0).integers(-999, 999, (4, 150_000)).astype(np.int16)
COLUMNS = (3, 0, 2)
STARTS = np.array([5000, 0, 147_952, 100, 5000, 70_001])


@pytest.fixture(scope="module", params=["braintreebank", "brainsets"])
def source(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("lazy") / "recording.h5"
    with h5py.File(path, "w") as file:
        if request.param == "brainsets":
            file["seeg_data/data"] = SIGNAL.T.astype(np.float32)
        else:
            for column, values in enumerate(SIGNAL):
                file.create_dataset(f"data/electrode_{column}", data=values, compression="gzip")
    return RecordingWindows(path, COLUMNS, ("A1", "A2", "A3"), 0, 3, 2048)


def both(source, starts=STARTS):
    starts = np.asarray(starts)
    metadata = pd.DataFrame({"start": starts})
    lazy = LazyEpochs([source], np.zeros(len(starts), int), starts, (3, 2048), metadata)
    return lazy, np.stack([SIGNAL[COLUMNS, t : t + 2048] for t in starts]).astype(np.float32)


@given(st.lists(st.integers(0, 150_000 - 2048), min_size=1, max_size=60))
def test_any_windows_equal_plain_slices(source, starts):
    lazy, plain = both(source, starts)
    assert_array_equal(np.asarray(lazy), plain, strict=True)


def test_a_run_of_windows_longer_than_one_read(source):
    assert_array_equal(*both(source, np.arange(0, 147_000, 1500)))


@pytest.mark.parametrize(
    "key",
    [
        2,
        -1,
        np.s_[1:4],
        np.s_[::-2],
        np.s_[:0],
        [4, 0, 0],
        np.s_[[4, 0], ...],
        STARTS > 100,
        np.s_[:, 1],
        np.s_[1:, :2, ::3],
        np.s_[..., :5],
        np.s_[3, 1, 7],
        np.s_[[0, 1], [2, 0]],
        np.s_[:, [2, 0]],
        np.s_[2, :, [1, 5]],
        np.s_[:, None],
        np.array([[0, 1], [2, 3]]),
    ],
    ids=str,
)
def test_indexing_follows_numpy(source, key):
    lazy, plain = both(source)
    assert_array_equal(np.asarray(lazy[key]), plain[key], strict=True)


def test_selection_stays_lazy_and_small(source):
    lazy, _ = both(source)
    train, _ = train_test_split(lazy, random_state=0)
    referenced = LaplacianReference(source.names).fit_transform(train)
    assert isinstance(referenced, LazyEpochs)
    assert_array_equal(referenced.metadata["start"], train.starts)
    assert len(pickle.dumps(referenced)) < 3000 < referenced.nbytes
    assert_array_equal(pickle.loads(pickle.dumps(referenced)), referenced)


def test_transformers_give_the_same_as_on_an_array(source):
    lazy, plain = both(source)
    for transformer in (LaplacianReference(source.names), BandPower(2048)):
        np.testing.assert_allclose(transformer.transform(lazy), transformer.transform(plain), 1e-5)


def test_array_habits_load_the_values(source):
    lazy, plain = both(source)
    assert_array_equal(lazy.reshape(len(lazy), -1), plain.reshape(len(plain), -1))
    assert_allclose(np.abs(2 * lazy).mean(axis=2), np.abs(2 * plain).mean(axis=2), atol=1e-12)
    assert_allclose(np.std(lazy, axis=2), plain.std(axis=2), atol=1e-12)
    assert_array_equal(list(lazy), plain)
    with pytest.raises(TypeError, match="read-only"):
        lazy *= 2
    with pytest.raises(IndexError):
        lazy[6]
    with pytest.raises(ValueError, match="past the end"):
        np.asarray(LazyEpochs([source], np.array([0]), np.array([147_953]), (3, 2048)))
