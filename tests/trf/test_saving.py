import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline

from skstrf import RidgeTRF, RidgeTRFCV, load_trf, save_trf
from skstrf.model_selection import ContiguousBlockSplit

from . import plain

pytestmark = pytest.mark.filterwarnings("ignore:The best alpha")
X, y = plain.random_trials([40] * 4)


@pytest.fixture
def path(tmp_path):
    save_trf(RidgeTRF(0, 2, 1).fit(X, y), tmp_path / "model.npz")
    return tmp_path / "model.npz"


def rewrite(path, **changes):
    with np.load(path) as stored:
        arrays = dict(stored)
    header = json.loads(arrays["header"].tobytes()) | changes
    np.savez(path, **arrays | {"header": np.frombuffer(json.dumps(header).encode(), "u1")})


def test_a_file_of_format_1_still_loads():
    """The file holds a noiseless fit of y[t] = 2 x[t - 1] + 3. It must never be regenerated."""
    model = load_trf(Path(__file__).with_name("trf_format_1.npz"))
    assert repr(model.cv) == "ContiguousBlockSplit(gap=2, n_splits=3)"
    assert_allclose(model.predict([[1], [5], [-2]]), [3, 5, 13], atol=1e-6)


@pytest.mark.parametrize(
    "cv", [KFold(2, shuffle=True, random_state=1), ContiguousBlockSplit(4, gap=1), [([0], [1])]]
)
def test_splitters_are_kept(cv, path):
    save_trf(RidgeTRFCV(0, 2, 1, cv=cv).fit(X, y), path)
    assert repr(load_trf(path).cv) == repr(cv)


def test_a_splitter_that_needs_pickle_is_left_out_with_a_warning(path):
    class Mine(KFold):
        pass

    model = RidgeTRFCV(0, 2, 1, cv=Mine(2)).fit(X, y)
    with pytest.warns(UserWarning, match="cv cannot be saved"):
        save_trf(model, path)
    assert_allclose(load_trf(path).predict(X[0]), model.predict(X[0]), atol=1e-12)
    with pytest.raises(ValueError, match="NotSaved"):
        load_trf(path).fit(X, y)


def test_damage_anywhere_is_refused_or_harmless(path):
    whole, expected = path.read_bytes(), load_trf(path).predict(X[0])
    refused = 0
    for place in range(0, len(whole), 7):
        for damaged in (
            whole[:place],
            whole[:place] + bytes([whole[place] ^ 5]) + whole[place + 1 :],
        ):
            path.write_bytes(damaged)
            try:
                assert_allclose(load_trf(path).predict(X[0]), expected, atol=1e-12)
            except ValueError as error:
                assert "is damaged" in str(error)
                refused += 1
    assert refused > len(whole) / 5


def test_newer_foreign_and_missing_files(path):
    rewrite(path, estimator="save_trf")
    with pytest.raises(ValueError, match="unknown estimator"):
        load_trf(path)
    rewrite(path, format_version=2)
    with pytest.raises(ValueError, match=r"format version 2.*Upgrade"):
        load_trf(path)
    np.savez(path, header=np.array([{}], dtype=object))
    with pytest.raises(ValueError, match="not written by save_trf"):
        load_trf(path)
    with pytest.raises(FileNotFoundError):
        load_trf(path.with_name("absent"))


def test_a_failed_save_keeps_the_old_file(path, monkeypatch):
    def fill_disk(file, **arrays):
        file.write(b"half")
        raise OSError("No space left")

    before, model = path.read_bytes(), load_trf(path)
    with pytest.raises(NotFittedError):
        save_trf(RidgeTRF(0, 2, 1), path)
    with pytest.raises(TypeError, match=r"pipeline\[-1\]"):
        save_trf(make_pipeline(model), path)
    monkeypatch.setattr(np, "savez", fill_disk)
    with pytest.raises(OSError, match="No space"):
        save_trf(model, path)
    assert list(path.parent.iterdir()) == [path] and path.read_bytes() == before
