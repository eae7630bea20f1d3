"""The real timing of ds002236, with simulated BOLD."""

import json
import shutil
import warnings

import numpy as np
import pandas as pd
import pytest

from skstrf import fmri, rsa
from skstrf._cli import main
from skstrf.studies.alignment import _ds002236, _report, prepare_ds002236, run_study
from tests.datasets.ds002236 import standin

nibabel = pytest.importorskip("nibabel")
pytest.importorskip("nilearn")

QUICK = {"n_permutations": 399, "n_resamples": 20, "n_simulations": 5, "random_state": 0}


def simulate(data, task, estimator, strength, n_subjects, folder, common=0):
    rng = np.random.default_rng(0)
    trials = data.events[data.events["task"] == task]
    stimuli = data.stimuli[data.stimuli["task"] == task]
    features = standin.planted_features(stimuli)
    signals = [
        standin.regressors(words, standin.n_scans(task, run), 0)
        @ features.loc[words["stimulus"]].to_numpy()
        for run, words in trials[trials["is_word"]].groupby("run")
    ]
    # What all words, controls or null trials evoke is briefer and later than the model has it.
    shared = [
        standin.regressors(rows.assign(duration=1.8), standin.n_scans(task, run), -0.5)
        @ rows[["is_word", "is_control", "is_null"]].to_numpy(float)
        for run, rows in trials.groupby("run")
    ]
    options, patterns = _ds002236.glm_options(trials, estimator), {}
    for subject in range(n_subjects):
        weights = strength * rng.standard_normal((10, 100)) / np.sqrt(10)
        offsets = common * rng.standard_normal((3, 100))
        bold = [
            100 + x @ weights + kinds @ offsets + standin.ar1_noise(rng, (len(x), 100))
            for x, kinds in zip(signals, shared, strict=True)
        ]
        patterns[subject] = fmri.estimate_patterns(bold, t_r=2, **options)
    rows = []
    for family, share in [("right", 1), ("half right", 0.5), ("wrong", 0)]:
        mixed = share * features + (1 - share) * rng.standard_normal(features.shape)
        mixed.to_csv(folder / f"{family}.csv")
        rows.append({"family": family, "features": folder / f"{family}.csv"})
    table = stimuli[["stimulus", "text", "condition"]]
    return run_study(patterns, table, pd.DataFrame(rows), estimator=estimator, **QUICK)


@pytest.mark.parametrize("estimator", ["original", "whitened"])
@pytest.mark.parametrize(
    "task, n_subjects, published", [("AudRhyme", 15, 0.275), ("AudSem", 21, 0.388)]
)
def test_pure_noise(one_child, tmp_path, estimator, task, n_subjects, published):
    with pytest.warns(UserWarning, match="The gate failed"):
        result = simulate(one_child, task, estimator, 0, n_subjects, tmp_path)
    ceiling = result.ceilings.iloc[0]
    if estimator == "original":
        assert ceiling["ceiling_lower"] == pytest.approx(published, abs=0.05)
        assert "Pure noise gives" in result.notes[-1]
    else:
        assert abs(ceiling["ceiling_lower"]) < 0.03
    assert ceiling["noise_lower"] == pytest.approx(ceiling["ceiling_lower"], abs=0.025)
    assert not result.gate_passed and not ceiling["beats_noise"]
    assert result.by_checkpoint["frac_of_ceiling"].isna().all()
    dropped = (task, estimator) == ("AudRhyme", "whitened")
    assert ceiling["n_stim"] == {"AudRhyme": 96, "AudSem": 72}[task] - dropped
    assert any("dream|blame" in note for note in result.notes) == dropped


@pytest.mark.parametrize("estimator", ["original", "whitened"])
def test_a_planted_geometry_passes_and_its_model_wins(one_child, tmp_path, estimator):
    result = simulate(one_child, "AudRhyme", estimator, 0.4, 10, tmp_path)
    scores = result.by_family.set_index("family")
    assert result.gate_passed
    assert scores["rsa_mean"].is_monotonic_decreasing
    assert scores["rsa_ci_low"]["right"] > scores["rsa_ci_high"]["wrong"]
    assert scores["rsa_ci_low"]["wrong"] < 0 < scores["rsa_ci_high"]["wrong"]
    if estimator == "whitened":
        assert result.by_checkpoint["frac_of_ceiling"].notna().all()


@pytest.mark.filterwarnings("ignore:The gate failed")
def test_a_misfit_response_that_all_trials_share_gives_no_ceiling(one_child, tmp_path):
    ours, theirs = (
        simulate(one_child, "AudSem", estimator, 0, 8, tmp_path, common=2).ceilings.iloc[0]
        for estimator in ("whitened", "original")
    )
    assert abs(ours["ceiling_lower"]) < 0.03 and not ours["beats_noise"]
    assert theirs["ceiling_lower"] > theirs["noise_lower"] + 0.1


@pytest.fixture(scope="module")
def folder(test_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stand_in")
    subjects = standin.make_stand_in(test_data, folder, per_bin=1, strength=0.3)
    return folder, subjects


def test_the_command_gives_one_row_per_checkpoint_and_cell(folder, tmp_path, capsys, monkeypatch):
    home, subjects = folder
    monkeypatch.setattr(_report, "draw_figures", lambda result: {})
    pd.read_csv(home / "models.csv").iloc[4:8].to_csv(home / "few.csv", index=False)
    options = f"--data-home {home} --models {home / 'few.csv'} --output-dir {tmp_path}"
    options += " --no-download --no-realign --n-permutations 1300 --n-resamples 20 --subjects"
    assert main(["align", *options.split(), *subjects]) == 0
    assert capsys.readouterr().out.startswith("The gate passed")
    table = pd.read_csv(tmp_path / "alignment_by_checkpoint.csv")
    assert len(table) == 4 * 6 and not table.duplicated(["family", "step", "task", "session"]).any()
    assert table.groupby("task")["n_stim"].first().to_dict() == {"Phon": 95, "Sem": 72}
    assert table.groupby("model_ref")["rsa"].mean().idxmax() == "large-1000.csv"
    controls = pd.read_csv(tmp_path / "control" / "control_by_cell.csv")
    not_run = controls[controls["status"] == "not run"].groupby("task")["control"].agg(set)
    assert not_run.to_dict() == {"Phon": {"image", "syllables", "association"}, "Sem": {"image"}}

    monkeypatch.setattr(_ds002236, "_estimate", None)
    options = {"output_dir": tmp_path, "data_home": home, "download": False, "realign": False}
    resumed = prepare_ds002236(subjects[0], "Sem", **options)
    assert fmri.Patterns.load(resumed.patterns["file"][0]).values.shape[0] == 72
    with pytest.raises(TypeError, match="not callable"):
        prepare_ds002236(subjects[0], "Sem", smoothing_fwhm=4, **options)


def prepare(folder, output_dir, **options):
    home, subjects = folder
    result = prepare_ds002236(
        subjects[0], "Sem", output_dir=output_dir, data_home=home, download=False, **options
    )
    return result.patterns.iloc[0], fmri.Patterns.load(result.patterns["file"][0])


def test_the_original_estimator_equals_nilearn_with_smoothing(folder, tmp_path, one_child):
    from nilearn.glm.first_level import FirstLevelModel

    _, patterns = prepare(folder, tmp_path, estimator="original")
    words = one_child.events.query("task == 'AudSem' and run == 1 and is_word")
    model = FirstLevelModel(t_r=2, hrf_model="spm", smoothing_fwhm=6)
    with warnings.catch_warnings(action="ignore"):
        model.fit(
            folder[0] / "sub-01/func/sub-01_task-AudSem_run-01_bold.nii.gz",
            words[["onset", "duration"]].assign(trial_type=words["stimulus"]),
        )
        first = np.eye(model.design_matrices_[0].shape[1])[0]
        image = model.compute_contrast(first, output_type="effect_size")
    effect = image.get_fdata()[model.masker_.mask_img_.get_fdata() > 0]
    ours = patterns.values[0]
    assert np.mean(np.abs(ours - effect[: len(ours)]) < 1e-3) > 0.99


def test_fmriprep_derivatives_and_an_roi(folder, tmp_path):
    func, brain = tmp_path / "derivatives" / "sub-01" / "func", standin.anatomy()[1]
    func.mkdir(parents=True)
    for run, length in [(1, 203), (2, 198)]:
        stem = f"sub-01_task-AudSem_run-0{run}_"
        source = folder[0] / "sub-01" / "func" / f"{stem}bold.nii.gz"
        shutil.copy(source, func / f"{stem}space-T1w_desc-preproc_bold.nii.gz")
        (func / f"{stem}space-T1w_desc-preproc_bold.json").write_text(
            json.dumps({"RepetitionTime": 2})
        )
        mask = nibabel.Nifti1Image(brain.astype("u1"), standin.AFFINE)
        mask.to_filename(func / f"{stem}space-T1w_desc-brain_mask.nii.gz")
        motion = {f"{kind}_{axis}": 0.0 for kind in ("trans", "rot") for axis in "xyz"}
        motion["trans_x"] = 0.1 * (np.arange(length) % 2)
        pd.DataFrame(motion).to_csv(func / f"{stem}desc-confounds_timeseries.tsv", sep="\t")
    region = brain & (np.arange(12) < 6)
    nibabel.Nifti1Image(region.astype("u1"), standin.AFFINE).to_filename(tmp_path / "sub-01.nii")
    options = {"fmriprep": tmp_path / "derivatives", "roi": tmp_path / "{subject}.nii"}
    row, patterns = prepare(folder, tmp_path, **options)
    assert patterns.values.shape == (72, region.sum())
    assert row["mean_fd"] == pytest.approx(0.1, abs=0.001)
    with pytest.raises(ValueError, match="each child's own space"):
        prepare(folder, tmp_path, roi=tmp_path / "sub-01.nii")


def test_raw_runs_with_different_slices_are_realigned():
    pytest.importorskip("SimpleITK")
    events = pd.DataFrame({"onset": [2.0, 16.0], "duration": 4.0, "trial_type": ["a", "b"]})
    rng, (base, brain) = np.random.default_rng(0), standin.anatomy()
    responses = 15 * rng.normal(size=(2, *brain.shape)) * brain
    bold = base[..., None] + np.einsum("tk,kxyz->xyzt", standin.regressors(events, 22), responses)
    runs = [bold, np.pad(bold, [(0, 0), (0, 0), (2, 0), (0, 0)], mode="edge")]
    images = [nibabel.Nifti1Image(x + rng.normal(size=x.shape), standin.AFFINE) for x in runs]
    options = {"t_r": 2, "slice_time_ref": 0.5}
    patterns, mean_fd = _ds002236._estimate("whitened", images, [events] * 2, True, **options)
    similarity = np.corrcoef(patterns.values)
    assert min(similarity[0, 2], similarity[1, 3]) > 0.5 and mean_fd > 0


def test_whitening_holds_for_many_voxels_with_different_autocorrelations(one_child):
    rng, n_voxels = np.random.default_rng(0), 20_000
    trials = one_child.events.query("task == 'AudSem' and run == 1")
    bold = np.hstack([standin.ar1_noise(rng, (203, 2000), c) for c in np.linspace(0, 0.7, 10)])
    options = _ds002236.glm_options(trials, "whitened")
    patterns = fmri.estimate_patterns(bold, t_r=2, percent_change=False, **options)
    rdm = rsa.compute_rdm(patterns.whiten().zscore().values)
    # Independent patterns give 1. Anything beyond it would be shared by all subjects.
    assert rdm.var() * n_voxels < 1.25
