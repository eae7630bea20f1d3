import json

import numpy as np
import pandas as pd
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

from skstrf import fmri

nibabel = pytest.importorskip("nibabel")
pytest.importorskip("SimpleITK")

MOTION = ["trans_x", "trans_y", "trans_z", "rot_x", "rot_y", "rot_z"]
BLOBS = np.random.default_rng(0).uniform(-35, 35, (25, 3))


def grid(n_slices):
    affine = np.diag([-5.0, 5.0, 6.0, 1.0])
    affine[:3, 3] = 67.5, -67.5, -3 * (n_slices - 1)
    return (28, 28, n_slices), affine


def head(n_slices, motion):
    """A simulated head, moved about its centre, sampled exactly."""
    shape, affine = grid(n_slices)
    points = nibabel.affines.apply_affine(affine, np.indices(shape).reshape(3, -1).T)
    points = Rotation.from_rotvec(motion[3:]).inv().apply(points - motion[:3])
    outline = 1 / (1 + np.exp(15 * (np.linalg.norm(points / [48, 55, 42], axis=1) - 1)))
    texture = np.exp(-np.square(points[:, None] - BLOBS).sum(axis=2) / 150).sum(axis=1)
    return (1000 * outline * (1 + 0.5 * texture)).reshape(shape)


def run(n_slices, motions):
    volumes = np.stack([head(n_slices, np.array(motion, float)) for motion in motions], axis=-1)
    return nibabel.Nifti1Image(volumes, grid(n_slices)[1])


def test_motion_and_another_days_position_are_undone():
    still, moved = np.zeros(6), np.array([1.5, -1, 2, 0.03, -0.02, 0.04])
    other_day = np.array([6, -8, 5, -0.1, 0.06, 0.1])
    first = run(20, [still, moved, still])
    second = run(22, [other_day, other_day, other_day + moved])
    result = fmri.realign([first, second])

    np.testing.assert_allclose(result.motion[0].iloc[1, :3], moved[:3], atol=0.2)
    np.testing.assert_allclose(result.motion[0].iloc[1, 3:], moved[3:], atol=0.002)
    np.testing.assert_allclose(result.framewise_displacement[0], [0, 9, 9], atol=0.6)
    truth = head(20, still)
    brain = truth > 300
    assert np.abs(first.get_fdata()[..., 1] - truth)[brain].mean() > 50
    for image in result.images:
        np.testing.assert_array_equal(image.affine, first.affine)
        assert np.abs(image.get_fdata()[brain] - truth[brain, None]).mean(axis=0).max() < 8
        # The second run saw nothing of this corner.
        assert not image.get_fdata()[0, 0, 0].any()


def test_unrelated_or_blank_images_are_refused():
    first = run(20, [np.zeros(6)])
    noise = ndimage.gaussian_filter(np.random.default_rng(0).random((28, 28, 20, 1)), 0.5)
    with pytest.raises(ValueError, match="could not be registered"):
        fmri.realign([first, nibabel.Nifti1Image(noise, first.affine)])
    with pytest.raises(ValueError, match="blank"):
        fmri.realign(nibabel.Nifti1Image(0 * noise, first.affine))
    with pytest.raises(ValueError, match="at least 4"):
        fmri.realign(nibabel.Nifti1Image(noise[:, :, :1], first.affine))


@pytest.fixture
def derivatives(tmp_path):
    folder = tmp_path / "sub-01" / "ses-a" / "func"
    folder.mkdir(parents=True)
    sidecar = {"RepetitionTime": 2, "SliceTimingCorrected": True, "StartTime": 0.96}
    for number in (10, 2):
        stem = f"sub-01_ses-a_task-words_run-{number}_"
        table = pd.DataFrame(number, range(3), MOTION).assign(dvars=[np.nan, 1, 2])
        table.to_csv(folder / f"{stem}desc-confounds_timeseries.tsv", sep="\t", na_rep="n/a")
        for space in ("", "space-T1w_", "space-MNI152NLin2009cAsym_res-2_"):
            (folder / f"{stem}{space}desc-preproc_bold.json").write_text(json.dumps(sidecar))
            (folder / f"{stem}{space}desc-preproc_bold.nii.gz").touch()
            (folder / f"{stem}{space}desc-brain_mask.nii.gz").touch()
    return tmp_path


def test_fmriprep_runs_come_in_order_with_their_own_files(derivatives):
    found = fmri.load_fmriprep(
        derivatives, "01", "words", space="MNI152NLin2009cAsym", confounds=["rot_x", "dvars"]
    )
    assert found.runs == [2, 10] and (found.t_r, found.slice_time_ref) == (2, 0.48)
    assert "run-10_space-MNI152NLin2009cAsym_res-2_desc-brain" in found.masks[1].name
    assert found.confounds[1].to_dict("list") == {"rot_x": [10] * 3, "dvars": [0, 1, 2]}


def test_fmriprep_ambiguities_are_named(derivatives):
    with pytest.raises(ValueError, match=r"space must be one of .*T1w"):
        fmri.load_fmriprep(derivatives, "01", "words")
    with pytest.raises(ValueError, match="session must be one of"):
        fmri.load_fmriprep(derivatives, "01", "words", space="T1w", session="b")
    with pytest.raises(FileNotFoundError, match="task-word_"):
        fmri.load_fmriprep(derivatives, "01", "word")
    next(derivatives.rglob("*run-2_space-T1w_desc-brain_mask*")).unlink()
    with pytest.raises(FileNotFoundError, match="brain_mask"):
        fmri.load_fmriprep(derivatives, "sub-01", "words", space="T1w")


def load_with_timing(derivatives, timing):
    for path in derivatives.rglob("*.json"):
        path.write_text(json.dumps({"RepetitionTime": 10} | timing))
    return fmri.load_fmriprep(derivatives, "01", "words", space="T1w")


@pytest.mark.parametrize(
    ("timing", "seconds"),
    [
        ({}, 5),
        ({"DelayTime": 8}, 1),
        ({"DelayTime": 8, "SliceTimingCorrected": False, "StartTime": 3}, 1),
        ({"DelayTime": 8, "SliceTimingCorrected": True}, 1),
        ({"DelayTime": 8, "SliceTimingCorrected": True, "StartTime": 0.25}, 0.25),
        ({"AcquisitionDuration": 3}, 1.5),
        ({"AcquisitionDuration": 400}, 5),
    ],
)
def test_a_sparse_volume_stands_where_it_was_acquired(derivatives, timing, seconds):
    found = load_with_timing(derivatives, timing)
    assert found.slice_time_ref * found.t_r == pytest.approx(seconds)


@pytest.mark.parametrize(
    "timing",
    [{"DelayTime": 8000}, {"DelayTime": "8 s"}, {"SliceTimingCorrected": True, "StartTime": 960}],
)
def test_impossible_timing_names_its_file(derivatives, timing):
    with pytest.raises(ValueError, match=r"preproc_bold\.json.*in seconds"):
        load_with_timing(derivatives, timing)
