"""Real listeners, and planted effects on real speech."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline

from skstrf import RidgeTRFCV
from skstrf.exceptions import DataWarning
from skstrf.features import Envelope, TrialScaler
from skstrf.stats import compare_models
from skstrf.studies.encoding import run_study_file
from tests.studies.encoding import folders
from tests.studies.encoding.conftest import command, edit

pytestmark = pytest.mark.filterwarnings("ignore::skstrf.exceptions.AlphaEdgeWarning")

ALICE = """
[data]
format = "bids"
path = "data"
task = "listen"

[predictors]
envelope = { kind = "envelope", compression = "power" }
words = { kind = "events", file = "data/words.csv", stimulus_column = "Segment" }

[predictors.surprisal]
kind = "events"
file = "data/words.csv"
stimulus_column = "Segment"
columns = "NGRAM"

[models]
words = ["envelope", "words"]
surprisal = ["envelope", "words", "surprisal"]

[estimator]
tmin = 0.05
tmax = 0.45
cv = 2

[validation]
cv = 2

[statistics]
groups = ["group"]
n_permutations = 200
correction = "max"
"""


@pytest.mark.parametrize("form", ["cnd", "bids"])
def test_real_listeners_go_from_init_to_a_report(test_data, tmp_path, form):
    data = dict(np.load(test_data / "trf/dtu_speech_group_means.npz"))
    root = folders.write_listeners(tmp_path / "data", data, form, slice(6))
    path = tmp_path / "study.toml"
    assert command("init", root, "--output", path) == 0
    edit(path, "[statistics]", "[statistics]\nn_permutations = 50")
    envelope = data["envelope"][:, None]
    if form == "bids":
        edit(path, '\nwith_onsets = ["envelope", "onsets"]', "")
        sound = [root / "stimuli/speech.wav"]
        (envelope,) = Envelope(8000, 64, compression="power").fit_transform(sound)
    assert command("run", path) == 0

    model = make_pipeline(TrialScaler(), RidgeTRFCV(-0.1, 0.5, 64, search="fast"))
    expected = compare_models({"envelope": model}, [envelope], [data["eeg"][3]], n_blocks=5)
    scores = pd.read_csv(tmp_path / "results/scores.csv")
    assert_allclose(scores["score"][3 * 64 : 4 * 64], expected["score"], atol=1e-5)
    kernel = pd.read_csv(tmp_path / "results/kernels.csv").query("channel == 'FCz'")
    n1 = kernel.set_index("time")["mean"].loc[0.04:0.17]
    assert n1.min() < 0 and 0.07 < n1.idxmin() < 0.13
    assert "shifted" not in set(pd.read_csv(tmp_path / "results/quality.csv")["alignment"])
    assert "blocks of time" in (tmp_path / "results/report.html").read_text("utf-8")


def run_alice(test_data, tmp_path, **options):
    folders.write_alice(tmp_path / "data", test_data / "trf/alice", **options)
    (tmp_path / "study.toml").write_text(ALICE)
    results = run_study_file(tmp_path / "study.toml", report=False)
    return results, results.tests.set_index(["measure", "model", "effect"])["pvalue"].to_dict()


def test_planted_effects_and_late_triggers_are_found(test_data, tmp_path):
    with pytest.warns(DataWarning, match=r"sub-03: .*trigger_delay\.sub-03 = 0\.20"):
        results, p = run_alice(test_data, tmp_path, surprisal=0.5, difference=0.6, late=["sub-03"])
    assert p["added", "surprisal", ""] < 0.01 and p["gain", "surprisal", ""] < 0.05
    assert p["score", "words", "group"] < 0.05
    assert results.quality["alignment"].tolist() == ["ok", "ok", "shifted", *["ok"] * 9]


def test_absent_effects_are_not_found(test_data, tmp_path):
    results, p = run_alice(test_data, tmp_path, surprisal=0, difference=0)
    assert p["added", "words", ""] < 0.01 and not results.flags
    assert p["added", "surprisal", ""] > 0.05 and p["gain", "surprisal", ""] > 0.05
    assert p["score", "words", ""] < 0.05 and p["score", "words", "group"] > 0.05
