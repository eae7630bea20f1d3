"""Windows, splits, electrodes and features against the output of neuroprobe 0.1.8."""

import hashlib
from functools import cache

import h5py
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skstrf.datasets import fetch_neuroprobe, neuroprobe_windows
from skstrf.datasets._neuroprobe import _fetch, _labels
from skstrf.features import LaplacianReference, STFTSpectrogram
from skstrf.model_selection import NeuroprobeSplit
from skstrf.model_selection import neuroprobe_protocol as protocol
from skstrf.studies.neuroprobe import make_baseline

from . import standin


def digest(values):
    return hashlib.sha256(np.asarray(values, "<i8").tobytes()).hexdigest()


def pair(name):
    return tuple(map(int, name.removeprefix("btbank").split("_")))


@pytest.fixture(scope="module")
def reference(test_data):
    with np.load(test_data / "neuroprobe" / "expected_features.npz") as arrays:
        return dict(arrays)


@pytest.fixture(scope="module")
def formula(test_data, reference, tmp_path_factory):
    folder = standin.copy_tables(test_data, tmp_path_factory.mktemp("formula"))
    standin.write_formula(folder, 1, 1, [reference["window_start"]])
    standin.write_formula(folder, 1, 2, [0])
    standin.write_formula(folder, 2, 4, [reference["anchor_window_start"]], n_times=40_000_000)
    return folder


@pytest.mark.parametrize("session", ["btbank1_1", "btbank1_2", "btbank2_4"])
def test_every_case_has_the_reference_windows_and_splits(expected, tables, session, monkeypatch):
    monkeypatch.setattr(_labels, "read_json", cache(_labels.read_json))

    @cache
    def windows(recording, tier, mode, task):
        subject, number = recording
        return neuroprobe_windows(
            task, subject=subject, session=number, tier=tier, label_mode=mode, data_home=tables
        )

    cases = [case for case in expected["samples"] if case.startswith(session)]
    assert len(cases) == (60 if session == "btbank1_2" else 90)
    for case in cases:
        _, tier, mode, task = case.split("/")
        table, wanted = windows(pair(session), tier, mode, task), expected["samples"][case]
        assert digest(table["start"]) == wanted["starts_sha256"], case
        assert digest(table["label"]) == wanted["labels_sha256"], case
        for regime, folds in expected["splits"][case].items():
            train = protocol.training_session(pair(session), protocol.check_regime(regime), tier)
            recordings = list(dict.fromkeys([train, pair(session)]))
            parts = [windows(recording, tier, mode, task) for recording in recordings]
            groups, y = _fetch._groups(recordings, parts), pd.concat(parts)["label"].to_numpy()
            found = list(NeuroprobeSplit(regime).split_with_val(y, y, groups))
            for fold, wanted in zip(found, folds, strict=True):
                for rows, name in zip(fold, ["train", "val", "test"], strict=True):
                    assert digest(groups["start"].to_numpy()[rows]) == wanted[name]["starts_sha256"]
                    assert digest(y[rows]) == wanted[name]["labels_sha256"], (case, regime, name)
                    assert groups["session"][rows[0]] == pair(wanted[name]["session"])[1]


def test_cross_session_training_sessions(expected):
    for case, name in expected["cross_session_train"].items():
        session, tier = case.split("/")
        if name is None or pair(name) not in protocol.SESSIONS["full"]:
            with pytest.raises(ValueError, match=r"no training session.*\(1, 1\)"):
                protocol.training_session(pair(session), "cross-session", tier)
        else:
            assert protocol.training_session(pair(session), "cross-session", tier) == pair(name)


def test_electrodes_and_their_order(expected, formula):
    for case, wanted in expected["electrodes"].items():
        subject, tier = int(case[6]), case.split("/")[1]
        data = fetch_neuroprobe(
            "speech",
            subject=subject,
            session={1: 1, 2: 4}[subject],
            regime="SS-SM",
            tier=tier,
            data_home=formula,
            download=False,
        )
        assert data.channels["name"].tolist() == wanted["labels"]
        assert [f"electrode_{k}" for k in data.channels["column"]] == wanted["h5_keys"]
        assert set(data.all_channels.query("included")["name"]) == set(wanted["labels"])
        assert data.channels[["region", *"LIP"]].notna().all(axis=None)


def test_channel_metadata_comes_from_the_localization_tables(formula):
    data = fetch_neuroprobe("speech", subject=1, session=1, data_home=formula, download=False)
    channels = data.all_channels.set_index("name")
    assert channels.loc["T2aA9", ["region", *"LIP"]].tolist() == [
        "ctx-rh-supramarginal",
        83,
        144,
        116,
    ]
    assert channels.loc["T1bIc1", [*"XYZ"]].tolist() == [43.65, 2.17, -2.83]


def test_features_match_the_official_baseline(formula, reference):
    data = fetch_neuroprobe("speech", subject=1, session=1, regime="SS-SM", data_home=formula)
    X = data.X[:1]
    assert data.groups["start"][0] == reference["window_start"]
    assert_array_equal(np.asarray(X)[0, :, :16], reference["voltage_first16"])
    laplacian = LaplacianReference(data.channels["name"]).fit_transform(X)
    assert_allclose(laplacian[0, :, :16], reference["laplacian_first16"], atol=1e-4)
    plain = STFTSpectrogram(2048).fit_transform(X)
    assert_allclose(plain[0, :4], reference["stft_first4_electrodes"], rtol=0, atol=0.02)
    headline = make_baseline("laplacian-spectrogram", data)[:-2].fit_transform(X)
    assert_allclose(headline[0], reference["laplacian_stft"], rtol=0, atol=0.02)


def test_cross_subject_features_match_the_official_baseline(formula, reference):
    data = fetch_neuroprobe("speech", subject=1, session=1, regime="DS-DM", data_home=formula)
    assert data.X.shape == (7000, 119 + 120, 2048)
    assert data.shared_regions == reference["pooled_regions"].tolist()
    pooled = make_baseline("laplacian-spectrogram", data)[:-2].fit_transform(data.X[[0, 3500]])
    assert_allclose(pooled[0], reference["pooled_anchor"], rtol=0, atol=0.02)
    assert_allclose(pooled[1], reference["pooled_test"], rtol=0, atol=0.02)


@pytest.fixture(scope="module")
def prepared(test_data, tmp_path_factory):
    root = tmp_path_factory.mktemp("processed")
    standin.unpack(test_data / "neuroprobe" / "standin_brainsets", root / "neuroprobe_2025")
    for path in root.rglob("*.h5"):
        with h5py.File(path, "r+") as file:
            width = file["seeg_data/data"].shape[1]
            del file["seeg_data/data"]
            signal = file.create_dataset(
                "seeg_data/data", (40_000_000, width), "float32", chunks=(1024, width)
            )
            times = np.arange(415356, 415356 + 2048)
            signal[times[0] : times[-1] + 1] = standin.formula(np.arange(width), times[:, None])
    return root


@pytest.mark.parametrize("mode", ["binary", "multiclass"])
@pytest.mark.parametrize(
    ("tier", "regime"),
    [("lite", "SS-SM"), ("lite", "SS-DM"), ("lite", "DS-DM"), ("nano", "DS-DM"), ("full", "SS-SM")],
)
def test_a_brainsets_folder_gives_the_same_data(prepared, formula, reference, tier, regime, mode):
    options = {"subject": 1, "session": 1, "tier": tier, "label_mode": mode, "download": False}
    data = fetch_neuroprobe("word_index", regime=regime, data_home=prepared, **options)
    wanted = fetch_neuroprobe("word_index", regime=regime, data_home=formula, **options)
    pd.testing.assert_frame_equal(data.groups, wanted.groups)
    pd.testing.assert_frame_equal(data.channels.iloc[:, :-3], wanted.channels.iloc[:, :-3])
    assert_array_equal(data.y, wanted.y)
    if mode == "binary" and tier != "nano":
        (row,) = data.groups.query("start == 415356 and session == 1").index
        assert_array_equal(data.X[row], wanted.X[row])
        assert np.nanstd(data.X[row]) > 100
    pd.testing.assert_frame_equal(
        neuroprobe_windows("word_index", data_home=prepared / "neuroprobe_2025", **options),
        neuroprobe_windows("word_index", data_home=formula, **options),
    )
