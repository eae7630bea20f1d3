import shutil

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.spatial.distance import pdist

from skstrf._cli import main
from skstrf.fmri import Patterns
from skstrf.studies.alignment import _report, run_study
from skstrf.studies.alignment._gate import holm
from skstrf.studies.alignment._inputs import read_models, read_stimuli
from tests.datasets.ds002236 import standin

QUICK = {"n_permutations": 499, "n_resamples": 50, "n_simulations": 10, "random_state": 0}
TABLES = ("by_checkpoint", "by_cell", "by_family", "scale_ladder")
STUDY_COLUMNS = {
    "alignment_by_checkpoint": "dataset family model_ref step tokens task session n_stim rsa "
    "rsa_pearson rsa_kendall repo ceiling_lower ceiling_upper ceiling_n_stim ceiling_n_subjects "
    "frac_of_ceiling seed_null_sd params",
    "alignment_by_cell": "family task session n_checkpoints rsa_mean rsa_sd rsa_min rsa_max "
    "ceiling seed_null_sd frac_of_ceiling_max mean_in_seed_sd",
    "alignment_by_family": "family params n_checkpoints n_rows n_cells rsa_mean rsa_sd "
    "rsa_sd_all_rows rsa_abs_max best_rsa best_cell best_step frac_of_ceiling_mean "
    "frac_of_ceiling_abs_max seed_null_sd null_max_p50 null_max_p95 best_percentile_vs_null "
    "beats_null_max p_equivalence_tost equivalent_to_zero mean_in_seed_sd",
    "ceilings_data": "task session file within_run_normalized n_stim n_subjects_rdm ceiling_lower "
    "ceiling_upper ceiling_lower_sem ceiling_n",
    "control/control_by_cell": "variant task session control n_stim ceiling frac_of_ceiling "
    "within_run_normalized rsa p_perm null_mean null_sd z kind p_holm significant",
    "control/rdm_dimensionality": "task session n_stim group_rdm_effective_rank "
    "subject_rdm_rank_median subject_rdm_rank_min subject_rdm_rank_max ceiling",
}


@pytest.fixture(scope="module")
def models(toy, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    standin.write_models(folder, toy["features"])
    return folder / "models.csv"


@pytest.fixture(scope="module")
def passed(toy, models, tmp_path_factory):
    folder = tmp_path_factory.mktemp("results")
    return run_study(toy["signal"], toy["stimuli"], models, output_dir=folder, **QUICK), folder


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr(_report, "draw_figures", lambda result: {})


def test_files_have_the_studys_columns(passed):
    _, folder = passed
    for name, columns in STUDY_COLUMNS.items():
        found = pd.read_csv(folder / f"{name}.csv").columns.tolist()
        assert found[: len(columns.split())] == columns.split()
    assert len(list(folder.glob("figures/*.png"))) == 5
    assert (folder / "report.html").read_text().count("data:image/png") == 5


def test_the_original_estimator_equals_a_plain_version(toy, models):
    result = run_study(toy["signal"], toy["stimuli"], models, estimator="original", **QUICK)
    order, rdms = np.argsort(toy["stimuli"]["stimulus"].to_numpy()), []
    for patterns in toy["signal"]["words", "b"].values():
        scored = np.vstack([stats.zscore(run) for run in np.split(patterns.values, 2)])
        rdms.append(pdist(scored[order], "correlation"))
    features = pd.read_csv(models.parent / "models" / "large-1000.csv", index_col=0).sort_index()
    group, model = np.mean(rdms, axis=0), pdist(features, "correlation")
    lower = np.mean(
        [stats.spearmanr(rdms[i], np.delete(rdms, i, axis=0).mean(axis=0))[0] for i in range(4)]
    )
    row = result.by_checkpoint.query("family == 'large' and step == 1000 and session == 'b'").iloc[
        0
    ]
    assert row["rsa"] == pytest.approx(stats.spearmanr(group, model)[0])
    assert row["rsa_pearson"] == pytest.approx(stats.pearsonr(group, model)[0])
    assert row["rsa_kendall"] == pytest.approx(stats.kendalltau(group, model)[0])
    assert row["ceiling_lower"] == pytest.approx(lower)
    assert row["frac_of_ceiling"] == pytest.approx(row["rsa"] / lower)


def test_summaries_follow_from_the_rows(passed):
    result, _ = passed
    rows, families = result.by_checkpoint, result.by_family.set_index("family")
    means = rows.groupby(["family", "session"])["rsa"].mean()
    tost = max(
        stats.ttest_1samp(means["seed1"], -0.05, alternative="greater").pvalue,
        stats.ttest_1samp(means["seed1"], 0.05, alternative="less").pvalue,
    )
    assert families["p_equivalence_tost"]["seed1"] == pytest.approx(tost)
    assert families["rsa_sd"]["large"] == pytest.approx(means["large"].std())
    seeds = rows[rows["family"].str.startswith("seed") & (rows["session"] == "a")]
    assert seeds["seed_null_sd"].iloc[0] == pytest.approx(
        seeds.groupby("step")["rsa"].std().median()
    )
    assert families["beats_null_max"]["large"] and not families["beats_null_max"]["seed1"]
    assert not families["equivalent_by_bootstrap"]["large"]
    trend = stats.spearmanr(np.repeat([1, 2, 3], 2), means[["small", "medium", "large"]])
    ladder = result.scale_ladder.iloc[0]
    assert ladder[["scale_trend_rho", "scale_trend_p"]].tolist() == pytest.approx(list(trend))
    assert ladder["scale_trend_n"] == 6 and 0 < ladder["scale_trend_ci_low"] < trend[0]
    assert "dependent cells" in ladder["scale_trend_method"]


def test_repeating_a_cell_does_not_narrow_the_bootstrap(toy, models):
    subjects = toy["signal"]["words", "a"]
    copies = {
        ("words", age): {s: p.select(p.stimuli) for s, p in subjects.items()} for age in "abc"
    }
    few = read_models(models).iloc[[5]]
    one, three = (run_study(x, toy["stimuli"], few, **QUICK) for x in (subjects, copies))
    widths = [(r.by_family["rsa_ci_high"] - r.by_family["rsa_ci_low"]).item() for r in (one, three)]
    assert widths[1] == pytest.approx(widths[0])
    assert pd.isna(one.by_family["equivalent_to_zero"].item())


def test_a_failed_gate_heads_the_report_and_marks_every_table(
    toy, models, passed, tmp_path, no_figures
):
    shutil.copytree(passed[1], tmp_path, dirs_exist_ok=True)
    listed = read_models(models).replace({"family": {"seed1": "=<b>$x"}})
    with pytest.warns(UserWarning, match="The gate failed"):
        result = run_study(toy["noise"], toy["stimuli"], listed, output_dir=tmp_path, **QUICK)
    for name in TABLES:
        assert len(result[name]) and not result[name]["gate_passed"].any()
        assert passed[0][name]["gate_passed"].all()
    page = (tmp_path / "report.html").read_text()
    assert page.index("<h1>Gate failed") < page.index("<p>")
    assert "<b>" not in page and "=&lt;b&gt;$x" in page
    assert "'=<b>$x" in (tmp_path / "alignment_by_family.csv").read_text()
    assert not list(tmp_path.glob("figures/*"))


def test_the_gate_does_not_depend_on_models_or_row_order(toy, passed):
    alone = run_study(toy["signal"], toy["stimuli"].iloc[::-1], **QUICK)
    pd.testing.assert_frame_equal(alone.controls, passed[0].controls)
    assert all(alone[name].empty for name in TABLES)
    assert alone.by_family.columns.equals(passed[0].by_family.columns)


def test_no_control_at_all_fails_the_gate(toy, tmp_path):
    with pytest.warns(UserWarning, match="no positive control could be run"):
        result = run_study(toy["signal"], toy["stimuli"][["stimulus"]], **QUICK)
    assert (result.controls["status"] == "not run").all() and result.controls["reason"].all()


def test_an_unknown_design_gives_no_fraction_of_ceiling(toy, models):
    subjects = toy["signal"]["words", "a"]
    bare = {name: Patterns(p.values, p.stimuli, runs=p.runs) for name, p in subjects.items()}
    result = run_study(bare, toy["stimuli"], read_models(models).iloc[[5]], **QUICK)
    assert result.gate_passed and result.ceilings["ceiling_lower"].item() > 0.2
    assert result.by_checkpoint["frac_of_ceiling"].isna().all()
    assert "without a covariance" in result.notes[0]


def test_repeats_in_other_runs_and_missing_stimuli(toy):
    rng, words = np.random.default_rng(0), toy["stimuli"]["stimulus"].to_numpy()
    patterns = {}
    for subject in range(4):
        order = np.r_[rng.permutation(24), rng.permutation(24)]
        values = toy["features"].to_numpy()[order] @ rng.normal(size=(7, 30))
        values += rng.normal(size=values.shape)
        runs = np.repeat(np.arange(4), 12)
        patterns[subject] = Patterns(values, words[order], runs=runs, covariance=np.eye(48))
    patterns[0] = patterns[0].select(words[1:])
    result = run_study(patterns, toy["stimuli"], **QUICK)
    assert result.gate_passed and result.ceilings[["n_stim", "beats_noise"]].iloc[0].tolist() == [
        23,
        True,
    ]
    assert "'cat'" in result.notes[0]


def test_the_command_reads_ones_own_files(toy, models, passed, tmp_path, capsys, no_figures):
    lines = ["Subject;Task;Session;File"]
    for (task, session), subjects in toy["signal"].items():
        for subject, patterns in subjects.items():
            patterns.save(tmp_path / "in" / f"{subject}.npz")
            lines.append(f"{subject};{task};{session};in\\{subject}.npz")
    (tmp_path / "patterns.csv").write_text("\r\n".join(lines), encoding="utf-8-sig")
    toy["stimuli"].to_csv(tmp_path / "stimuli.tsv", sep="\t")
    command = f"align --patterns {tmp_path}/patterns.csv --output-dir {tmp_path}/out"
    assert main(command.split()) == 1 and "go together" in capsys.readouterr().err
    command += f" --stimuli {tmp_path}/stimuli.tsv --models {models}"
    assert main([*command.split(), "--roi", "a.nii"]) == 1 and "roi" in capsys.readouterr().err
    command += " --n-permutations 499 --n-resamples 50 --n-simulations 10"
    assert main(command.split()) == 0
    name = "alignment_by_family.csv"
    assert (tmp_path / "out" / name).read_text() == (passed[1] / name).read_text()


def test_a_real_language_model(toy, tmp_path):
    pytest.importorskip("transformers")
    from skstrf.features import LanguageModelEmbedder

    stimuli = toy["stimuli"]
    states = LanguageModelEmbedder(recipe="original").fit_transform(stimuli["text"])
    pd.DataFrame(states, stimuli["stimulus"]).to_csv(tmp_path / "states.csv")
    listed = pd.DataFrame(
        [
            {"family": "by name", "model": "distilbert/distilgpt2"},
            {"family": "embedding", "model": "distilbert/distilgpt2", "layer": 0},
            {"family": "by table", "features": tmp_path / "states.csv"},
        ]
    )
    listed["recipe"] = "original"
    with pytest.warns(UserWarning, match="token count"):
        rows = run_study(toy["signal"]["words", "a"], stimuli, listed, **QUICK).by_checkpoint
    assert rows["rsa"][0] == pytest.approx(rows["rsa"][2], abs=1e-4)
    assert abs(rows["rsa"][0] - rows["rsa"][1]) > 1e-3
    assert rows["layer"][:2].tolist() == [6, 0] and rows["params"][0] == 81_912_576
    listed = listed[:1].assign(revision="step3")
    with pytest.raises(OSError, match="downloading is off"):
        run_study(toy["signal"]["words", "a"], stimuli, listed, download=False, **QUICK)


@given(st.lists(st.floats(0, 1), min_size=1, max_size=8))
def test_holm_rejects_what_the_stepwise_rule_rejects(pvalues):
    rejected = []
    for rank, index in enumerate(np.argsort(pvalues)):
        if pvalues[index] * (len(pvalues) - rank) >= 0.3:
            break
        rejected.append(index)
    assert np.flatnonzero(holm(np.array([*pvalues, np.nan])) < 0.3).tolist() == sorted(rejected)


@pytest.mark.parametrize(
    "options, message",
    [
        ({"n_permutations": 99}, "could never pass"),
        ({"estimator": "ours"}, "whitened"),
        ({"dataset": "../up"}, "file name"),
        ({"equivalence_bound": 5}, "between 0 and 1"),
        ({"stimuli": pd.DataFrame({"stimulus": ["cat"]})}, "lacks 23 stimuli"),
        ({"stimuli": pd.DataFrame({"stimulus": ["cat", "cat"]})}, "twice"),
        ({"patterns": {"s1": np.eye(3)}}, "Wrap an array"),
        ({"patterns": dict.fromkeys("ab", Patterns(np.eye(3), [1, 2, 3]))}, "agree with itself"),
        ({"patterns": {"s1": Patterns(np.eye(3), [1, 2, 3])}}, "at least 8"),
    ],
)
def test_bad_input(toy, options, message):
    with pytest.raises(ValueError, match=message):
        run_study(**({"patterns": toy["signal"], "stimuli": toy["stimuli"]} | QUICK | options))


@pytest.mark.parametrize(
    "text, message",
    [
        ("family,model\na,\n", "either a 'model'"),
        ("family,model\na,x\na,y\n", "same 'step'"),
        ("family,model,step\na,x,1\na,x,2\n", "same weights"),
        ("family,model,step,params\na,x,1,5\na,y,2,6\n", "different values of 'params'"),
        ("family,model,layer\na,x,1.5\n", "whole number"),
        ("family,model,step\na,x,1k\n", "line 2"),
    ],
)
def test_bad_model_lists(tmp_path, text, message):
    (tmp_path / "models.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        read_models(tmp_path / "models.csv")


def test_the_example_list(pytestconfig):
    table = read_models(pytestconfig.rootpath / "examples" / "pythia_ladder.csv")
    assert table.dropna(subset="ladder")["params"].nunique() == 5
    assert table.dropna(subset="seed_group")["family"].nunique() == 3
    assert (table["revision"] == "step" + table["step"].astype(int).astype(str)).all()


def test_labels_spelled_two_ways_are_pointed_out(toy):
    stimuli = toy["stimuli"].assign(condition=["X", *toy["stimuli"]["condition"][1:]])
    with pytest.warns(UserWarning, match="'X' and 'x' count as two values of 'condition'"):
        read_stimuli(stimuli)
