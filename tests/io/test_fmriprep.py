import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.io import wavfile
from scipy.signal import detrend

from skstrf.exceptions import DataWarning
from skstrf.io import read_fmriprep

nib = pytest.importorskip("nibabel")
pytest.importorskip("nilearn")

N = 80
MOTION = [f"{kind}_{axis}" for kind in ("trans", "rot") for axis in "xyz"]


def wave(seconds):
    return np.sin(2 * np.pi * seconds / 16)


def write_run(root, stem="sub-01_task-a", onsets=(9.3,), start=0.4, t_r=2.0, space="T1w"):
    """Every voxel holds wave(time), and voxel 1 some head motion too. Voxel 5 is flat."""
    place = "/".join(part for part in stem.split("_") if part[:4] in ("sub-", "ses-")) + "/func"
    raw, made = root / place, root / "derivatives/fmriprep" / place
    for folder in (raw, made, root / "stimuli"):
        folder.mkdir(parents=True, exist_ok=True)
    wavfile.write(root / "stimuli/story.wav", 100, np.ones(6000, np.int16))
    rows = "".join(f"{onset}\t60\tstory.wav\n" for onset in onsets)
    (raw / f"{stem}_events.tsv").write_text("onset\tduration\tstim_file\n" + rows)
    table = pd.DataFrame(np.random.default_rng(0).standard_normal((N, 6)), columns=MOTION)
    table["framewise_displacement"] = table["rot_x"].diff()
    for volume in range(3):
        table[f"non_steady_state_outlier0{volume}"] = (table.index == volume) * 1
    table.to_csv(
        made / f"{stem}_desc-confounds_timeseries.tsv", sep="\t", index=False, na_rep="n/a"
    )
    series = np.tile(100 + wave(np.arange(N) * t_r + start), (6, 1)).astype(np.float32)
    series[1] += 5 * table["trans_x"].to_numpy(np.float32)
    series[:, :3], series[5] = 900, 7
    timing = json.dumps({"RepetitionTime": t_r, "SliceTimingCorrected": True, "StartTime": start})
    if space.startswith("fs"):
        for side, half in zip("LR", np.split(series, [2]), strict=True):
            name = f"{stem}_hemi-{side}_space-{space}_bold"
            arrays = [nib.gifti.GiftiDataArray(volume.copy()) for volume in half.T]
            nib.GiftiImage(darrays=arrays).to_filename(made / f"{name}.func.gii")
            (made / f"{name}.json").write_text(timing)
        return made
    name = f"{stem}_space-{space}_desc"
    save(series.reshape(1, 2, 3, N), made / f"{name}-preproc_bold.nii.gz")
    save(np.ones((1, 2, 3)), made / f"{name}-brain_mask.nii.gz")
    (made / f"{name}-preproc_bold.json").write_text(timing)
    return made


def save(values, path):
    nib.Nifti1Image(np.asarray(values, np.float32), np.eye(4)).to_filename(path)
    return path


@pytest.mark.parametrize("space", ["T1w", "fsaverage5"])
@pytest.mark.parametrize(("onset", "start"), [(9.3, 0.4), (10, 1.0), (11.9, 0), (1, 1.9)])
def test_rows_stand_for_the_middle_of_the_storys_frames(tmp_path, onset, start, space):
    write_run(tmp_path, onsets=[onset], start=start, space=space)
    (y,) = read_fmriprep(tmp_path, confounds=[]).y["sub-01"]
    times = onset + 2 * np.arange(35) + 1
    steady = np.arange(3, N) * 2 + start
    trend = np.polyval(np.polyfit(steady, wave(steady), 1), times)
    expected = (wave(times) - trend) / detrend(wave(steady)).std(ddof=1)
    is_steady, is_inner = times >= steady[0] - 1, times > steady[2]
    assert y.shape == (35, 6) and (y.iloc[:, 0].notna() == is_steady).all()
    assert_allclose(y.iloc[is_inner, 0], expected[is_inner], atol=0.02)
    assert y.iloc[:, 5].isna().all()


def test_confounds_are_removed_and_a_missing_one_lists_the_others(tmp_path):
    write_run(tmp_path)
    for confounds in (None, ["trans_*", "framewise_displacement"]):
        (y,) = read_fmriprep(tmp_path, confounds=confounds).y["sub-01"]
        assert_allclose(y["0_0_1"], y["0_0_0"], atol=1e-3)
    with pytest.raises(ValueError, match=r"no confound \['csf'\]. It has trans_x.*outlier\*"):
        read_fmriprep(tmp_path, confounds=["csf"])


def test_the_table_spans_sessions_and_tasks_and_can_be_given_back(tmp_path):
    write_run(tmp_path, "sub-01_ses-1_task-a", onsets=[8, 72.5])
    write_run(tmp_path, "sub-01_ses-2_task-b", onsets=[97])
    data = read_fmriprep(tmp_path, task=["a", "b"])
    assert data.table["tail"].tolist() == [4.5, 10, 3]
    assert data.table["task"].tolist() == ["a", "a", "b"]
    assert [len(y) for y in data.y["sub-01"]] == [33, 35, 32]
    assert [x["duration"] for x in data.X["sub-01"]] == [64.5, 70, 63]
    data.table.to_csv(tmp_path / "trials.csv", index=False)
    again = read_fmriprep(tmp_path, trials=tmp_path / "trials.csv")
    pd.testing.assert_frame_equal(again.table[data.table.columns], data.table)
    assert_allclose(data.query("task == 'b'").y["sub-01"][0], again.y["sub-01"][2])


def test_runs_at_two_rates_need_sfreq(tmp_path):
    write_run(tmp_path, "sub-01_task-a_run-1", onsets=[16])
    write_run(tmp_path, "sub-01_task-a_run-2", onsets=[16], t_r=1.2)
    with pytest.raises(ValueError, match="Give sfreq"):
        read_fmriprep(tmp_path)
    first, second = read_fmriprep(tmp_path, sfreq=0.5, confounds=[]).y["sub-01"]
    assert np.corrcoef(first["0_0_0"], second["0_0_0"])[0, 1] > 0.98


def test_masks_and_atlases_and_the_way_back(tmp_path):
    write_run(tmp_path)
    save([[[1, 0, 1], [0, 1, 0]]], tmp_path / "sub-01_mask.nii")
    info = read_fmriprep(tmp_path, mask=tmp_path / "{subject}_mask.nii").info
    assert info.ch_names == ["0_0_0", "0_0_2", "0_1_1"] and not info.is_template
    image = info.to_images([1, 2, 3])[".nii.gz"]
    assert_allclose(image.get_fdata(), [[[1, np.nan, 2], [np.nan, 3, np.nan]]])
    atlas = save([[[7, 2, 7], [0, 7, 0]]], tmp_path / "atlas.nii.gz")
    (tmp_path / "atlas.tsv").write_text("index\tname\n7\tSTG\n")
    (y,) = read_fmriprep(tmp_path, atlas=atlas, confounds=[]).y["sub-01"]
    (voxels,) = read_fmriprep(tmp_path, confounds=[]).y["sub-01"]
    assert list(y) == ["region2", "STG"]
    assert_allclose(y, voxels[["0_0_1", "0_0_0"]], atol=1e-3)


def test_an_atlas_on_the_surface_keeps_the_hemispheres_apart(tmp_path):
    write_run(tmp_path, space="fsaverage5")
    for side, labels in {"L": [1, 0], "R": [1, 1, 2, 0]}.items():
        image = nib.GiftiImage(darrays=[nib.gifti.GiftiDataArray(np.int32(labels))])
        image.labeltable.labels.append(label := nib.gifti.GiftiLabel(1))
        label.label = "STG"
        image.to_filename(tmp_path / f"{side}.label.gii")
    data = read_fmriprep(tmp_path, atlas=tmp_path / "{hemi}.label.gii")
    assert list(data.y["sub-01"][0]) == ["lh_STG", "rh_STG", "rh_region2"]
    right = data.info.to_images([1, 2, 3])["_hemi-R.func.gii"]
    assert_allclose(right.agg_data(), [2, 2, 3, np.nan])


def test_what_is_missing_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="as derivatives"):
        read_fmriprep(tmp_path)
    made = write_run(tmp_path, "sub-01_task-a_run-1", space="MNI152NLin6Asym_res-2")
    write_run(tmp_path, "sub-01_task-a_run-1")
    for space in (None, "fsaverage"):
        with pytest.raises(ValueError, match=r"\['MNI152NLin6Asym_res-2', 'T1w'\]"):
            read_fmriprep(tmp_path, space=space)
    assert read_fmriprep(tmp_path, space="MNI152NLin6Asym").info.is_template
    (tmp_path / "sub-01/func/sub-01_task-a_run-2_bold.nii.gz").touch()
    with pytest.warns(DataWarning, match="run-2_bold.*made no run"):
        read_fmriprep(tmp_path, space="T1w")
    write_run(tmp_path, "sub-01_task-a_run-2")
    with pytest.raises(FileNotFoundError, match=r"only in \['T1w'\]"):
        read_fmriprep(tmp_path, space="MNI152NLin6Asym")
    table = made / "sub-01_task-a_run-2_desc-confounds_timeseries.tsv"
    table.write_text("\n".join(table.read_text().splitlines()[:-1]))
    with pytest.raises(ValueError, match="80 volumes, but its table of confounds has 79"):
        read_fmriprep(tmp_path, space="T1w").y["sub-01"]
    (tmp_path / "sub-01/func/sub-01_task-a_run-2_events.tsv").unlink()
    with pytest.raises(FileNotFoundError, match=r"no events\.tsv"):
        read_fmriprep(tmp_path, space="T1w")
