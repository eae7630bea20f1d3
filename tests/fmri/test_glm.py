import numpy as np
import pandas as pd
import pytest
from scipy import linalg
from scipy.spatial.distance import squareform

from skstrf import fmri, rsa
from tests.datasets.ds002236 import standin

nibabel = pytest.importorskip("nibabel")
first_level = pytest.importorskip("nilearn.glm.first_level")

EVENTS = pd.DataFrame(
    {"onset": 4.4 * np.arange(30), "duration": 4.4, "trial_type": [f"w{i:02d}" for i in range(30)]}
).drop(range(2, 30, 3))
N_SCANS = 80


def estimate(series, events=EVENTS, **options):
    return fmri.estimate_patterns(series, events, **({"t_r": 2, "percent_change": False} | options))


def image(seed=0, shape=standin.SHAPE, affine=standin.AFFINE):
    noise = standin.ar1_noise(np.random.default_rng(seed), (N_SCANS, *standin.SHAPE))
    data = np.moveaxis(standin.anatomy()[0] + 10 * noise, 0, -1)
    return nibabel.Nifti1Image(data[: shape[0], : shape[1], : shape[2]], affine)


@pytest.fixture(scope="module")
def haxby(test_data):
    with np.load(test_data / "rsa" / "haxby_slice.npz") as file:
        data = dict(file)
    table = pd.DataFrame(
        {name: data[f"event_{name}"] for name in ("run", "onset", "duration", "type")}
    ).rename(columns={"type": "trial_type"})
    patterns = fmri.estimate_patterns(
        [nibabel.Nifti1Image(run, data["affine"]) for run in data["bold"]],
        [events for _, events in table.groupby("run")],
        t_r=float(data["tr"]),
        mask=nibabel.Nifti1Image(data["mask"].astype("u1"), data["affine"]),
        noise_model="ols",
        percent_change=False,
    )
    return data, table, patterns


def test_haxby_least_squares_matches_the_reference(haxby):
    data, _, patterns = haxby
    order = np.lexsort([data["beta_condition"], data["beta_run"]])
    np.testing.assert_array_equal(patterns.stimuli, data["beta_condition"][order])
    np.testing.assert_allclose(patterns.values, data["betas"][order], atol=1e-3, rtol=1e-5)


def test_haxby_faces_differ_from_houses(haxby):
    data, table, _ = haxby
    patterns = fmri.estimate_patterns(
        [run[data["mask"] > 0].T for run in data["bold"]],
        [events for _, events in table.groupby("run")],
        t_r=float(data["tr"]),
        confounds=list(data["motion"]),
    )
    pair = patterns.select(["face", "house"])
    precision = rsa.noise_precision(patterns.values, labels=patterns.stimuli)

    def distance(labels):
        options = {"labels": labels, "folds": pair.runs, "precision": precision}
        return rsa.compute_rdm(pair.values, metric="crossnobis", **options).item()

    rng = np.random.default_rng(0)
    null = [distance(rng.permuted(pair.stimuli.reshape(12, 2), axis=1).ravel()) for _ in range(99)]
    # Swapping the labels in no run, or in all, gives the observed distance again.
    assert np.mean(np.array(null) >= distance(pair.stimuli)) < 0.02
    assert distance(pair.stimuli) > 0.2 > 10 * abs(np.median(null))
    options = {"labels": patterns.stimuli, "folds": patterns.runs, "precision": precision}
    rdm = rsa.compute_rdm(patterns.values, metric="crossnobis", allow_bias=True, **options)
    face, house = np.searchsorted(np.unique(patterns.stimuli), ["face", "house"])
    assert squareform(rdm)[face, house] == rdm.max()


@pytest.mark.filterwarnings("ignore:.*mask")
def test_voxelwise_ar1_equals_first_level_model():
    run = image()
    ours = fmri.estimate_patterns(run, EVENTS, t_r=2, noise_model="ar1", smoothing_fwhm=6)
    model = first_level.FirstLevelModel(t_r=2, hrf_model="spm", smoothing_fwhm=6).fit(run, EVENTS)
    np.testing.assert_array_equal(ours.mask.get_fdata(), model.masker_.mask_img_.get_fdata())
    for row in (0, 19):
        effect = model.compute_contrast(str(ours.stimuli[row]), output_type="effect_size")
        theirs = effect.get_fdata()[ours.mask.get_fdata() > 0]
        # Rounding can move a voxel to the next bin of AR coefficients.
        assert np.mean(np.abs(ours.values[row] - theirs) < 1e-3) > 0.99


def test_planted_responses_come_back_past_confounds_and_nuisance_trials():
    rng = np.random.default_rng(0)
    responses, motion = rng.normal(size=(20, 6)), rng.normal(size=(N_SCANS, 2))
    series = standin.regressors(EVENTS, N_SCANS) @ responses + motion @ rng.normal(size=(2, 6))
    series += 0.001 * rng.normal(size=series.shape)
    confounds = np.column_stack([motion, motion[:, 0], np.ones(N_SCANS)])
    patterns = estimate(series, confounds=confounds, nuisance=["w00"], slice_time_ref=0.5)
    assert patterns.stimuli.tolist() == EVENTS["trial_type"].tolist()[1:]
    np.testing.assert_allclose(patterns.values, responses[1:], atol=0.1)


@pytest.mark.parametrize("noise_model", ["pooled", "ar1", "ols"])
def test_covariance_is_that_of_the_estimates(noise_model):
    rng = np.random.default_rng(0)
    series = np.hstack([standin.ar1_noise(rng, (N_SCANS, 2000), c) for c in (0.1, 0.6)])
    patterns = estimate(series, noise_model=noise_model)
    measured = np.corrcoef(patterns.values)
    scale = np.sqrt(np.diag(patterns.covariance))
    assert np.abs(measured - np.eye(20)).max() > 0.3
    np.testing.assert_allclose(patterns.covariance / np.outer(scale, scale), measured, atol=0.08)


def test_design_covariance_equals_the_formula():
    design = first_level.make_first_level_design_matrix(2.0 * np.arange(N_SCANS), EVENTS, "spm")
    X, noise = design.to_numpy(), linalg.toeplitz(0.3 ** np.arange(N_SCANS))
    expected = np.linalg.inv(X.T @ np.linalg.solve(noise, X))[:20, :20]
    covariance = fmri.design_covariance([EVENTS, EVENTS], N_SCANS, t_r=2)
    assert covariance.index[20] == ("2", "w00")
    np.testing.assert_allclose(covariance, linalg.block_diag(expected, expected), atol=1e-8)


def test_copies_of_voxels_do_not_count_as_more():
    series = standin.ar1_noise(np.random.default_rng(0), (N_SCANS, 60))
    assert estimate(np.tile(series, 5)).n_effective_voxels == pytest.approx(60, rel=0.1)


def test_one_mask_serves_all_runs_and_an_roi_narrows_it(tmp_path):
    runs, brain = [image(0), image(1)], standin.anatomy()[1]
    runs[1].dataobj[7, 7, 6, 3] = np.nan
    runs[0].dataobj[6, 7, 6] = 1000
    mask = nibabel.Nifti1Image(brain.astype("u1"), standin.AFFINE)
    whole = fmri.estimate_patterns(runs, [EVENTS] * 2, t_r=2, mask=mask)
    assert whole.values.shape == (40, brain.sum() - 2)
    half = np.zeros((53, 53, 60), "u1")
    half[:20] = 1  # 1 mm voxels up to x = 19 mm, which holds the runs' columns 0 to 5
    roi = nibabel.Nifti1Image(half, np.eye(4))
    part = fmri.estimate_patterns(runs, [EVENTS] * 2, t_r=2, mask=mask, roi=roi)
    part.save(tmp_path / "part.npz")
    kept = fmri.Patterns.load(tmp_path / "part.npz").mask.get_fdata() > 0
    np.testing.assert_array_equal(kept, brain & (np.arange(14) <= 5)[:, None, None])


def test_images_that_do_not_fit_are_refused(tmp_path):
    def run(images, **options):
        fmri.estimate_patterns(images, [EVENTS] * len(images), t_r=2, **options)

    with pytest.raises(ValueError, match="realign"):
        run([image(), image(shape=(14, 14, 11))])
    with pytest.raises(ValueError, match="atlas"):
        run([image()], roi=nibabel.Nifti1Image(np.arange(8.0).reshape(2, 2, 2), np.eye(4)))
    with pytest.raises(ValueError, match="no voxel inside"):
        run([image()], roi=nibabel.Nifti1Image(np.ones((2, 2, 2)), np.eye(4)))
    image().to_filename(path := tmp_path / "cut.nii.gz")
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(ValueError, match="not a whole NIfTI"):
        run([path])


@pytest.mark.parametrize(
    "options, message",
    [
        ({"events": EVENTS.assign(onset=1000 * EVENTS["onset"])}, "in seconds"),
        ({"events": EVENTS.assign(onset=10.0)}, "singular"),
        ({"events": EVENTS.assign(duration=np.nan)}, "impulse"),
        ({"events": [EVENTS] * 2}, "one per run"),
        ({"t_r": 2000}, "seconds"),
        ({"high_pass": 128}, "1 / 128"),
        ({"nuisance": ["tone"]}, "nuisance"),
        ({"confounds": np.ones((5, 2))}, "80 scans"),
        ({"confounds": np.full(N_SCANS, np.nan)}, "scan 0"),
        ({"confounds": np.eye(N_SCANS)[:, 25:]}, "fewer than 10"),
        ({"percent_change": True}, "centred"),
        ({"smoothing_fwhm": 6}, "need images"),
        ({"noise_model": "ar2"}, "pooled"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(ValueError, match=message):
        estimate(np.random.default_rng(0).normal(size=(N_SCANS, 4)), **options)
