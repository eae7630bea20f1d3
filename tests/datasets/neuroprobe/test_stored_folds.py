"""A brainsets file's folds are used as they are stored, or refused."""

import h5py
import numpy as np
import pytest

from skstrf.datasets import fetch_neuroprobe

OFFICIAL = {"0$val": (0, 5), "0$test": (5, 11), "0$train": (11, 21)}
OFFICIAL |= {"1$val": (11, 16), "1$test": (16, 21), "1$train": (0, 11)}


def fetch(folder, parts=(), origin="dataset=0.0.0; neuroprobe=0.1.7", **attributes):
    with h5py.File(folder / "sub_1_trial001.h5", "w") as file:
        file["seeg_data/data"] = np.zeros((30 * 2048, 2), "f4")
        file["channels/name"], file["channels/included"] = [b"T1", b"T2"], [True, True]
        file.create_group("brainset").attrs["origin_version"] = origin
        file.attrs.update(attributes)
        for name, span in (OFFICIAL | dict(parts)).items():
            group = file.create_group(f"splits/full$binary$within_session$speech$fold{name}")
            group["start"], group["label"] = np.arange(*span, dtype=float), np.arange(*span) % 2
    options = {"regime": "within-session", "tier": "full", "data_home": folder, "download": False}
    return fetch_neuroprobe("speech", subject=1, session=1, **options)


def test_the_official_parts_come_back(tmp_path):
    data = fetch(tmp_path)
    for fold, parts in enumerate(data.cv.split_with_val(data.X)):
        for name, rows in zip(("train", "val", "test"), parts, strict=True):
            assert list(data.groups["start"][rows] / 2048) == [*range(*OFFICIAL[f"{fold}${name}"])]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"parts": {"0$val": (0, 3), "0$test": (3, 11)}}, r"\[3, 8, 5, 5\] windows"),
        ({"parts": {"1$train": (0, 8)}}, "fold 1 trains on other windows"),
        ({"temporal_splits_json": "{}"}, "temporal splits"),
        ({"origin": "neuroprobe=0.2.0"}, r"neuroprobe 0\.2\.0"),
    ],
)
def test_those_of_another_protocol_are_refused(tmp_path, change, message):
    with pytest.raises(ValueError, match=f"another protocol.*{message}"):
        fetch(tmp_path, **change)
