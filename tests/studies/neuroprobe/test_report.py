import json
import re

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skstrf._cli import main
from skstrf.model_selection import neuroprobe_protocol as protocol
from skstrf.studies import neuroprobe
from skstrf.studies.neuroprobe import plot_scores, published_scores, summarize, write_leaderboard

DETAILS = {
    "model_name": "My model (v2)/..",
    "description": "A test",
    "author": "Émile First Last",
    "organization": "Nowhere",
    "organization_url": "https://example.org",
}
KEYS = ["regime", "task", "subject", "session", "fold"]
SETTINGS = {"protocol": protocol.PROTOCOL, "tier": "lite", "label_mode": "binary"}


@pytest.fixture
def scores():
    rows = [
        (regime, task, *pair, fold)
        for regime in protocol.REGIMES
        for task in protocol.TASKS
        for pair in protocol.scored_sessions(regime, "lite")
        for fold in range(2 if regime == "within-session" else 1)
    ]
    values = np.random.default_rng(0).uniform(0.5, 0.8, (2, len(rows)))
    table = pd.DataFrame(rows, columns=KEYS)
    return table.assign(test_roc_auc=values[0], test_accuracy=values[1], **SETTINGS)


def read_submission(folder):
    rows = []
    for path in folder.glob("*/population_*.json"):
        for name, result in json.loads(path.read_text())["evaluation_results"].items():
            key = (path.parent.name.lower(), path.stem[11:], *map(int, name[6:].split("_")))
            (window,) = result["population"].values()
            rows += [(*key, k, fold["test_roc_auc"]) for k, fold in enumerate(window["folds"])]
    return pd.DataFrame(rows, columns=[*KEYS, "test_roc_auc"]).assign(**SETTINGS)


def outline(value):
    if isinstance(value, dict):
        return {key: outline(item) for key, item in value.items() if not key.startswith("train_")}
    return [outline(item) for item in value] if isinstance(value, list) else type(value)


def test_a_real_submission_is_averaged_and_rewritten_faithfully(test_data, tmp_path):
    (real,) = (test_data / "neuroprobe" / "leaderboard").iterdir()
    table = read_submission(real)
    assert summarize(table)["roc_auc"].iloc[-1] == pytest.approx(0.6484066421, abs=1e-9)
    folder = write_leaderboard(table.assign(test_accuracy=0.5), tmp_path, **DETAILS)
    names = {path.relative_to(real) for path in real.rglob("*")}
    assert {path.relative_to(folder) for path in folder.rglob("*")} == names
    for name in (name for name in names if name.suffix == ".json"):
        ours, theirs = (json.loads((root / name).read_text()) for root in (folder, real))
        assert outline(ours) == outline(theirs)
    attestation = (folder / "ATTESTATION.txt").read_text()
    statements = re.findall("I attest.*", (real / "ATTESTATION.txt").read_text())
    assert re.findall("I attest.*", attestation) == statements
    assert "SIGN" not in attestation


def test_a_submission_holds_every_score_and_is_never_overwritten(scores, tmp_path):
    scores[::-1].to_csv(tmp_path / "scores.csv", sep=";", decimal=",", index=False)
    folder = write_leaderboard(tmp_path / "scores.csv", tmp_path / "out", **DETAILS)
    assert re.fullmatch(r"My_model_v2_Emile_Last_\d\d_\d\d_\d{4}", folder.name)
    merged = read_submission(folder).merge(scores, on=KEYS)
    assert len(merged) == len(scores) == 15 * (24 + 12 + 10)
    assert_allclose(merged["test_roc_auc_x"], merged["test_roc_auc_y"])
    with pytest.raises(FileExistsError, match="may be signed"):
        write_leaderboard(scores, tmp_path / "out", **DETAILS)


@pytest.mark.parametrize(
    ("change", "details", "message"),
    [
        (lambda t: t.assign(tier="nano"), {}, "tier is 'nano'"),
        (lambda t: t.assign(label_mode="multiclass"), {}, "label_mode is 'multiclass'"),
        (lambda t: t.assign(protocol=t["protocol"] + "+strict-gap-10s"), {}, "protocol is"),
        (lambda t: t[1:], {}, "lacks 1 of its 360 folds.*'onset', subject 1, session 1, fold 0"),
        (lambda t: t.query("task != 'pitch'"), {}, "lacks 12 of its 180"),
        (lambda t: pd.concat([t, t[-1:].assign(subject=2)]), {}, "that the benchmark lacks"),
        (lambda t: pd.concat([t, t]), {}, "more than once"),
        (lambda t: pd.concat([t, t.assign(tier="full")]), {}, "mix the tier"),
        (lambda t: t.assign(test_roc_auc=np.nan), {}, "has no value"),
        (lambda t: t.assign(test_roc_auc=65.0), {}, "between 0 and 1"),
        (lambda t: t, {"author": "Last"}, "first and last"),
        (lambda t: t, {"description": ""}, "text for description"),
        (lambda t: t, {"publication": "see the paper"}, "BibTeX"),
    ],
)
def test_other_runs_are_refused(scores, tmp_path, change, details, message):
    with pytest.raises(ValueError, match=message):
        write_leaderboard(change(scores), tmp_path, **(DETAILS | details))
    assert not list(tmp_path.iterdir())


def test_the_command_writes_a_submission(scores, tmp_path, monkeypatch):
    monkeypatch.setattr(neuroprobe, "run_study", lambda *args, **options: scores)
    (tmp_path / "model.bib").write_text("@misc{key}")
    command = ["neuroprobe", "--leaderboard", "--output-dir", str(tmp_path)]
    command += ["--publication", str(tmp_path / "model.bib")]
    assert main(command) == 1
    assert main(command + [f"--{k.replace('_', '-')}={v}" for k, v in DETAILS.items()]) == 0
    assert next(tmp_path.glob("*/PUBLICATION.bib")).read_text() == "@misc{key}"


def test_means_weigh_sessions_and_tasks_equally(scores):
    table = scores[:6].assign(task=["onset"] * 3 + ["pitch"] * 3).drop(index=[3, 4])
    table["test_roc_auc"] = [0.5, 0.7, 0.8, 0.9]
    summary = summarize(table).set_index("task")
    assert summary["roc_auc"].to_dict() == pytest.approx(
        {"onset": 0.7, "pitch": 0.9, "overall": 0.8}
    )
    assert summary.loc["onset", "sem"] == pytest.approx(0.1)
    assert summary["n_sessions"].tolist() == [2, 1, 3]


def test_published_tasks_average_to_the_published_overall():
    table = published_scores().pivot(index="task", columns=["baseline", "regime"], values="roc_auc")
    assert set(table.index) == {*protocol.TASKS, "overall"}
    assert_allclose(table.drop("overall").mean(), table.loc["overall"], atol=0.001)


def test_the_figure_shows_the_means_beside_the_published_ones(scores):
    with pytest.raises(ValueError, match="Pass as regime"):
        plot_scores(scores)
    ax = plot_scores(scores, regime="SS-DM")
    means = summarize(scores).query("regime == 'cross-session'")["roc_auc"]
    assert_allclose([bar.get_x() + bar.get_width() for bar in ax.patches], means)
    (line,) = [line for line in ax.lines if "laplacian" in line.get_label()]
    assert line.get_xdata()[[0, -1]].tolist() == [0.913, 0.651]
    assert "not the leaderboard" not in ax.get_title()
    (line,) = [line for line in ax.lines if "leading" in line.get_label()]
    assert line.get_xdata().tolist() == [0.691, 0.67, 0.663, 0.655]
    assert ax.get_yticklabels()[16].get_text() == "MAPA (pretrained): 0.691"
    ax = plot_scores(scores[:2])
    assert "DIVER-1 tiny (pretrained): 0.678" in [tick.get_text() for tick in ax.get_yticklabels()]
    assert "not the leaderboard" in ax.get_title()
    (line,) = [line for line in ax.lines if "laplacian" in line.get_label()]
    assert np.isnan(line.get_xdata()[-1])
    plt.close("all")
