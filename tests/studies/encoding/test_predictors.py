"""Arrays as people save them, and predictors that no other subject changes."""

import mne
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skstrf.studies.encoding import read_plan
from skstrf.studies.encoding._predictors import join_frames
from skstrf.studies.encoding._predictors.pretrained import FromWords

HEARD = {"ann": ["owl", "hen", "elk"], "bob": ["owl", "hen", "yak"]}
ARRAY = 'x = { kind = "array", file = "{stimulus}.csv", sfreq = 10 }'


def values(name, scale=(3, 1)):
    return np.random.default_rng(list(name.encode())).normal(size=(40, 2)) * scale


@pytest.fixture
def root(tmp_path):
    for subject, names in HEARD.items():
        for name in names:
            pd.DataFrame(values(name), columns=["a", "b"]).to_csv(tmp_path / f"{name}.csv")
            raw = mne.io.RawArray(values(subject + name).T, mne.create_info(2, 10, "eeg"))
            raw.save(tmp_path / f"{subject}_{name}_raw.fif")
    return tmp_path


def predictor(root, lines=ARRAY, data=""):
    (root / "study.toml").write_text(
        '[data]\nformat = "files"\nrecordings = "{subject}_{stimulus}_raw.fif"\n'
        f'{data}\n[predictors]\n{lines}\n[models]\nm = ["x"]\n[estimator]\ntmin = 0\ntmax = 0.2\n'
    )
    plan = read_plan(root / "study.toml", progress=False)
    (made := plan.predictors["x"]).prepare()
    return made, np.vstack([join_frames([made], t, 40) for t in plan.recordings.trials("ann")])


def test_row_numbers_are_no_predictor(root):
    made, frames = predictor(root)
    assert made.columns == ["x[a]", "x[b]"]
    assert_allclose(frames, np.vstack([values(name) for name in sorted(HEARD["ann"])]))


@pytest.mark.parametrize(
    ("header", "usual", "odd", "message"),
    [
        ("a", "1", "", "line 7: 'a' has no value"),
        ("a,b", "1,2", "", "line 7: 'a' has no value"),
        ("a,b", "1,2", ",", "line 7: 'a' has no value"),
        ("a,b", "1,2", "1,#N/A", "line 7: 'b' has no value"),
        ("a,b", "1,2", "1,2?", "line 7: '2\\?' in column 'b'"),
        ("time (s),b", "{},2", "5,2", "only counts time"),
    ],
)
def test_a_bad_cell_is_named(root, header, usual, odd, message):
    rows = [odd if row == 5 else usual.format(row) for row in range(40)]
    (root / "hen.csv").write_text("\n".join([header, *rows, ""]))
    with pytest.raises(ValueError, match=f"hen.csv.*{message}"):
        predictor(root)


@pytest.mark.parametrize(("scale", "is_alike"), [((3, 1), True), ((1, 30), False)])
@pytest.mark.parametrize("kind", ["own", "embedding"])
def test_components_come_from_the_subjects_own_stimuli(root, monkeypatch, kind, scale, is_alike):
    def embed(self, record):
        name = record["events"].stem
        vectors = values(name, scale if name == "yak" else (3, 1))
        return {"onsets": np.arange(40) / 10, "values": vectors}

    lines = ARRAY.replace("x =", "v =") + '\nx = { kind = "sklearn.decomposition:PCA", of = "v", '
    pd.DataFrame(values("yak", scale), columns=["a", "b"]).to_csv(root / "yak.csv")
    if kind == "embedding":
        for name in ("owl", "hen", "elk", "yak"):
            (root / f"{name}.tsv").write_text(f"onset\tword\n0.1\t{name}\n")
        monkeypatch.setattr(FromWords, "load", embed)
        monkeypatch.setattr("skstrf.studies.encoding._predictors.pretrained.find_spec", bool)
        lines = 'x = { kind = "embedding", file = "{stimulus}.tsv", '
    made, together = predictor(root, lines + "n_components = 1 }")
    alone = predictor(root, lines + "n_components = 1 }", 'exclude = "bob"')[1]
    assert_allclose(together * np.sign((together * alone).sum()), alone, atol=1e-6)
    assert made.is_comparable is is_alike
