"""Story fMRI, on simulated folders."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

from skstrf import RidgeTRF
from skstrf.datasets import make_story_fmri
from skstrf.stats import Comparison
from skstrf.studies.encoding import read_plan, run_study_file
from skstrf.studies.encoding._fits.voxels import fit_voxels
from tests.studies.encoding.conftest import command, edit

nib = pytest.importorskip("nibabel")
pytest.importorskip("nilearn")


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fmri")
    make_story_fmri(folder / "data", n_stories=3, voxel_size=20, random_state=0)
    assert command("init", folder / "data", "--output", folder / "study.toml") == 0
    edit(folder / "study.toml", "[statistics]", "[statistics]\nn_permutations = 200")
    return folder


@pytest.fixture
def study(simulated, tmp_path):
    shutil.copytree(simulated, tmp_path, dirs_exist_ok=True)
    return tmp_path / "study.toml"


def volume(study, name):
    return nib.load(study.parent / f"{name}.nii.gz").get_fdata()


def test_from_folder_to_maps(study):
    assert 'test = ["story_3.wav"]' in study.read_text()
    edit(study, "# exclude", "exclude")
    results = run_study_file(study, progress=False)
    atlas = volume(study, "data/atlas")
    score, gain, pvalue = (
        volume(study, f"results/maps/with_words/sub-02_{name}")
        for name in ("score", "gain", "score_pvalue")
    )
    assert (np.isnan(score) == (atlas == 0)).all() and abs(score[atlas == 3].mean()) < 0.04
    assert gain[atlas == 2].mean() > 0.4 and abs(gain[atlas == 1].mean()) < 0.1
    assert (pvalue[(atlas == 1) | (atlas == 2)] <= 0.05).all()
    assert (pvalue[atlas == 3] <= 0.05).sum() <= 3
    ceiling = volume(study, "results/maps/sub-02_ceiling")
    assert np.nanmin(ceiling[atlas < 3]) > 0.6 and np.isfinite(ceiling[atlas == 3]).sum() <= 1
    assert results.scores["n_significant"].iloc[1] == (pvalue <= 0.05).sum()
    assert_allclose(results.scores["score"].iloc[1], np.nanmean(score), atol=1e-6)
    assert results.tests.query("measure == 'added'")["pvalue_corrected"].iloc[0] <= 0.05
    assert not {"kernels", "channels", "peaks"} & {p.stem for p in results.folder.glob("*.csv")}
    assert "Ceiling in sub-02" in (results.folder / "report.html").read_text()
    assert run_study_file(study, report=False, progress=False).n_fitted == 0


def test_the_group_is_mapped_only_in_a_template(study):
    edit(study, "test = ", "# test = ")
    mask = next(study.parent.rglob("sub-01*run-1*brain_mask.nii.gz"))
    image = nib.load(mask)
    nib.Nifti1Image(image.get_fdata() * (np.arange(7) != 3), image.affine).to_filename(mask)
    run_study_file(study, report=False, progress=False)
    first, second, mean = (
        volume(study, f"results/maps/envelope/{name}_score")
        for name in ("sub-01", "sub-02", "group")
    )
    assert np.isnan(first).sum() > np.isnan(second).sum()
    assert_allclose(mean, (first + second) / 2, atol=1e-6)
    for path in study.parent.glob("data/**/*_space-*"):
        path.rename(path.with_name(path.name.replace("MNI152NLin2009cAsym", "T1w")))
    edit(study, "MNI152NLin2009cAsym", "T1w")
    results = run_study_file(study, report=False, progress=False)
    assert not list(results.folder.rglob("group_*"))
    assert results.tests.query("measure == 'score'")["pvalue_channels"].isna().all()


def test_regions_behave_like_channels(study):
    edit(study, '# atlas = "', 'atlas = "data/')
    edit(study, "tmin = 2", "tmin = 0")
    edit(study, "tmax = 8", "tmax = 10")
    results = run_study_file(study, report=False, progress=False)
    scores = results.scores.query("model == 'with_words'").groupby("channel")
    assert list(scores.groups) == ["auditory", "language", "rest"]
    means = scores[["score", "ceiling"]].mean()[:2]
    assert (means["score"] / means["ceiling"]).between(0.85, 1).all()
    kernels = pd.read_csv(results.folder / "kernels.csv")
    kernel = kernels.query("channel == 'language' and predictor == 'words'")["mean"].to_numpy()
    # The simulated response peaks at 5 s, so half a volume either way would make these unequal.
    assert kernel[2] == pytest.approx(kernel[3], rel=0.25) and kernel.argmax() in (2, 3)
    painted = volume(study, "results/maps/with_words/group_score")
    assert_allclose(painted[volume(study, "data/atlas") == 2], means["score"].iloc[1], atol=1e-6)


@pytest.mark.filterwarnings("ignore:.*bad, flat or NaN")
def test_surfaces_give_gifti_maps(study):
    for path in study.parent.glob("data/**/*preproc_bold.nii.gz"):
        series = nib.load(path).get_fdata(dtype=np.float32).reshape(-1, 72)
        for side, half in zip("LR", np.split(series, [200]), strict=True):
            stem = f"{str(path).partition('_space')[0]}_hemi-{side}_space-fsnative_bold"
            arrays = [nib.gifti.GiftiDataArray(row.copy()) for row in half.T]
            nib.GiftiImage(darrays=arrays).to_filename(f"{stem}.func.gii")
            timing = {"RepetitionTime": 2, "SliceTimingCorrected": True, "StartTime": 0.9}
            (path.parent / f"{stem}.json").write_text(json.dumps(timing))
    edit(study, "# exclude", "exclude")
    run_study_file(study, report=False, progress=False)
    in_volume = volume(study, "results/maps/with_words/sub-02_score").ravel()
    edit(study, "MNI152NLin2009cAsym", "fsnative")
    folder = run_study_file(study, report=False, progress=False).folder / "maps/with_words"
    halves = [nib.load(folder / f"sub-02_score_hemi-{side}.func.gii").agg_data() for side in "LR"]
    assert_allclose(np.concatenate(halves), in_volume, atol=0.05)


def test_predictors_are_filtered_aligned_and_followed_by_silence(study):
    stimuli, times = study.parent / "data/stimuli", np.arange(2400) / 20
    for story in (1, 2, 3):
        pd.DataFrame({"onset": [0, 21, 42]}).to_csv(stimuli / f"story_{story}.csv", index=False)
        waves = np.sin(2 * np.pi * times[:, None] * [1 / 24, 0.45])
        np.save(study.parent / f"story_{story}.npy", waves)
    edit(
        study,
        "[models]",
        'waves = { kind = "array", file = "{stimulus}.npy", sfreq = 20 }\n[models]',
    )
    edit(study, '"words"]', '"words", "waves"]')
    plan = read_plan(study, progress=False)
    x = plan.load("sub-01", plan.used)[0][0].to_numpy()
    assert len(x) == 65 and not x[63:, 1:].any() and x[63:, 0].max() < 0.03 * x[:, 0].max()
    assert_allclose(x[9:12, 1], [0, 1, 0], atol=0.01)
    assert_allclose(x[[0, 20], 1], x[21, 1], atol=0.01)
    assert_allclose(x[3:57, 2], np.sin(2 * np.pi * (2 * np.arange(3, 57) + 1) / 24), atol=0.02)
    assert np.abs(x[3:57, 3]).max() < 0.02


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"story_3.wav"', '"story_9"', "no trial has the stimulus.*story_1.wav"),
        ('"story_3.wav"', '"story_1", "story_2", "story_3"', "a test stimulus and another"),
        ("[validation]", '[regions]\nr = ["3_3_3"]\n[validation]', "give an atlas"),
        ("# exclude", "band = [1, 2]\n#", "belongs in"),
        ("MNI152NLin2009cAsym", "T1w", "one of.*MNI152NLin2009cAsym"),
    ],
)
def test_problems(study, old, new, message):
    edit(study, old, new)
    with pytest.raises(ValueError, match=message):
        read_plan(study, progress=False)


@pytest.mark.parametrize("cv", [4, [([0, 1], [2, 3, 4, 5])]], ids=["folds", "test"])
def test_slow_noise_and_shared_responses_pass_no_more_than_chance(cv):
    rng, heard = np.random.default_rng(0), [0, 1, 2, 3, 3, 3]
    X, y = (lfilter([1], [1, -0.8], rng.standard_normal((4, 80, n)), axis=1) for n in (10, 2000))
    y = y[heard] + 0.1 * rng.standard_normal((6, 80, 2000))
    models = {"trf": RidgeTRF(2, 8, 0.5, alpha=100)}
    unit = Comparison(models, list(X[heard]), {"S": list(y)}, cv=cv, groups=heard).units("S")["trf"]
    result = fit_voxels(unit)
    assert 0.02 < (result["pvalues"] <= 0.05).mean() < 0.07
    assert_allclose(result["map"], unit.score()["scores"], atol=1e-6)
