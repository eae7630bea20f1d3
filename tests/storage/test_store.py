import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from sklearn.linear_model import LinearRegression, Ridge, RidgeCV
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from skstrf._storage import store as _store
from skstrf._storage.code import code_digest
from skstrf._storage.store import ResultStore, fingerprint

TABLE = pd.DataFrame(
    {
        "name": ["a", None, "01"],
        "r": np.array([0.1, np.nan, 0.3], dtype=np.float32),
        "n": pd.array([1, None, 3], dtype="Int64"),
        "kind": pd.Categorical(["x", "y", "x"], categories=["y", "x"], ordered=True),
        "ok": [True, False, True],
    }
)


@pytest.fixture
def store(tmp_path):
    return ResultStore(tmp_path, "study")


@pytest.mark.parametrize(
    "table",
    [TABLE, TABLE.iloc[:0], TABLE.iloc[::-1], TABLE.set_index(["kind", "ok"])],
    ids=["plain", "empty", "reordered", "two levels"],
)
def test_tables_come_back_unchanged(store, table):
    store.save("a", {}, {"table": table})
    assert_frame_equal(store.load("a", {})["table"], table)


def test_arrays_come_back_unchanged_without_pickle(store):
    result = {
        "coef": np.arange(6, dtype=np.float32).reshape(2, 3),
        "names": np.array(["a", "b"], dtype=object),
        "nested": {1: (np.nan, [np.array(["x"])])},
    }
    path = store.save("S01/a b", {}, result)
    loaded = store.load("S01/a b", {})
    np.testing.assert_equal(loaded, result)
    assert loaded["coef"].dtype == np.float32
    with np.load(path, allow_pickle=False) as arrays:
        assert all(arrays[name].dtype.kind != "O" for name in arrays)


@given(
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
        lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner) | st.tuples(inner),
        max_leaves=8,
    )
)
def test_json_values_come_back_unchanged(store, value):
    store.save("a", value, {"value": value})
    assert store.load("a", value) == {"value": value}


def test_only_the_same_study_name_and_settings_match(store):
    store.save("a/b", {"tmax": 1}, {"r": 1})
    store.save("a/b", {"tmax": 2}, {"r": 2})
    assert [store.load("a/b", {"tmax": tmax}) for tmax in (1, 2, 3)] == [{"r": 1}, {"r": 2}, None]
    assert store.load("a_b", {"tmax": 1}) is None
    assert ResultStore(store.folder, "other").load("a/b", {"tmax": 1}) is None


def test_a_result_is_not_reused_after_any_edit_to_the_package(store, tmp_path, monkeypatch):
    def load_after(edit):
        package = tmp_path / str(len(edit))
        (package / "_trf").mkdir(parents=True)
        (package / "_trf/ridge.py").write_text(f"scoring = {edit!r}")
        monkeypatch.setattr(_store, "code_digest", lambda: code_digest(package))
        return store.load("a", {})

    load_after("corrcoef")
    store.save("a", {}, {"r": 1})
    assert store.load("a", {}) == {"r": 1} and load_after("fve") is None


def test_another_version_of_a_library_is_other_code(monkeypatch):
    installed = code_digest.__wrapped__()
    monkeypatch.setattr("importlib.metadata.version", lambda name: "0")
    assert code_digest.__wrapped__() != installed


def test_a_failed_save_keeps_the_earlier_result(store, monkeypatch):
    path = store.save("a", {}, {"r": 1})
    with pytest.raises(TypeError, match="A Ridge cannot be stored"):
        store.save("a", {}, {"model": Ridge()})

    def interrupted(file, **arrays):
        file.write(b"PK")
        raise KeyboardInterrupt

    monkeypatch.setattr(np, "savez", interrupted)
    with pytest.raises(KeyboardInterrupt):
        store.save("a", {}, {"r": 2})
    assert store.load("a", {}) == {"r": 1}
    assert os.listdir(store.folder) == [path.name]


@pytest.mark.parametrize("n_bytes", [0, 1, 100])
def test_a_damaged_file_counts_as_missing(store, n_bytes):
    path = store.save("a", {}, {"r": 1})
    path.write_bytes(path.read_bytes()[:n_bytes])
    with pytest.warns(UserWarning, match="damaged"):
        assert store.load("a", {}) is None


def test_another_format_version_is_refused(store, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(_store, "FORMAT_VERSION", 2)
        store.save("a", {}, {})
    with pytest.raises(ValueError, match="format version 2"):
        store.load("a", {})


def scale_by(factor):
    return FunctionTransformer(lambda x: x * factor)


def test_different_settings_have_different_fingerprints():
    long = np.zeros(5000)
    settings = [
        *(None, "None", 0, False, "0", 0.1, 0.1 + 1e-16, [], {}, ["a", "b"], ["ab"], [["a"], "b"]),
        *(long, long.reshape(2, -1), long.astype(np.int64), np.eye(1, 5000, 2500)[0]),
        *(TABLE, TABLE.iloc[::-1], TABLE.rename(columns={"r": "R"}), np.log, np.exp),
        *(Ridge(), Ridge(2.0), Ridge().fit([[0], [1]], [0, 1]), make_pipeline(Ridge(2.0))),
        *(RidgeCV(cv=KFold(3)), RidgeCV(cv=KFold(4)), scale_by(2), scale_by(3)),
        *(FunctionTransformer(lambda x: x + 1), FunctionTransformer(lambda x: x + 2)),
        *(np.random.RandomState(0), np.random.RandomState(1)),
    ]
    assert len(set(map(fingerprint, settings))) == len(settings)


def test_editing_an_estimators_own_class_changes_its_fingerprint():
    versions = [lambda self, X: 1, lambda self, X: 2]
    first, second = (type("Mine", (Ridge,), {"predict": f})() for f in versions)
    assert fingerprint(first) != fingerprint(second)


def test_how_a_job_runs_does_not_count():
    assert fingerprint(LinearRegression(n_jobs=2)) == fingerprint(LinearRegression())
    assert fingerprint(np.eye(3)[:, :2]) == fingerprint(np.asfortranarray(np.eye(3, 2)))


def test_files_count_by_content(tmp_path):
    a, b = tmp_path / "a", tmp_path / "b"
    a.write_text("1")
    b.write_text("1")
    folder = fingerprint(tmp_path)
    assert fingerprint(a) == fingerprint(b)
    b.write_text("2")
    assert fingerprint(a) != fingerprint(b)
    assert fingerprint(tmp_path) != folder


def test_fingerprints_are_the_same_in_another_process():
    settings = "{'names': {'a', 'b', 'c'}, 'f': lambda x: x in {'d', 'e'}, 'x': np.arange(3)}"
    code = (
        "import numpy as np; from skstrf._storage.store import fingerprint; "
        f"print(fingerprint({settings}))"
    )
    outputs = {
        subprocess.check_output(
            [sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "12"
    }
    assert len(outputs) == 1
