"""A simulated study of story listening, as BIDS and fMRIPrep would leave it."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import signal, stats
from scipy.io import wavfile

from .._inputs import FilePath
from .._utils import RandomState, as_generator, check_count, check_positive, import_optional

_T_R, _START_TIME, _N_UNSTEADY, _SPACE = 2.0, 0.9, 2, "MNI152NLin2009cAsym"
# In Hz: of the sounds, and of the time courses behind the signal.
_SOUND_RATE, _RATE = 2000, 20
# In millimetres: the half axes of the brain, its centre, and the centres of what responds.
_AXES, _CENTRE = np.array([68, 86, 62]), np.array([0, -18, 12])
_AUDITORY, _LANGUAGE, _RADIUS = [(-52, -20, 8), (52, -20, 8)], [(-44, 22, 10)], 20
_MOTION = [f"{kind}_{axis}" for kind in ("trans", "rot") for axis in "xyz"]


def _write_story(path: Path, seconds: float, rng: np.random.Generator) -> np.ndarray:
    """Write a sound and its words. Return (2, n_times): its loudness, and the rate of words."""
    times = np.arange(round(seconds * _RATE)) / _RATE
    knots = np.arange(0, seconds + 3, 3)
    level, pace = (np.interp(times, knots, rng.uniform(0, 1, len(knots)) ** 2) for _ in range(2))
    words = rng.uniform(size=len(times)) < 7 * pace / _RATE
    sound = np.repeat(level, _SOUND_RATE // _RATE)
    sound *= rng.uniform(-1, 1, len(sound))
    wavfile.write(path.with_suffix(".wav"), _SOUND_RATE, (30_000 * sound).astype(np.int16))
    pd.DataFrame({"onset": times[words]}).to_csv(path.with_suffix(".csv"), index=False)
    return np.array([level, words])


def _responses(story: np.ndarray, onset: float, n_volumes: int) -> np.ndarray:
    """Return (2, n_volumes), each with a variance of 1."""
    lags = np.arange(30 * _RATE) / _RATE
    hrf = stats.gamma.pdf(lags, 6) - stats.gamma.pdf(lags, 16) / 6
    bold = signal.fftconvolve(story, hrf[None], axes=1)
    times = (np.arange(n_volumes) * _T_R + _START_TIME - onset) * _RATE
    return stats.zscore([np.interp(times, np.arange(len(b)), b, 0, 0) for b in bold], axis=1)


def make_story_fmri(
    folder: FilePath,
    *,
    n_subjects: int = 2,
    n_stories: int = 4,
    seconds: float = 120,
    voxel_size: float = 12,
    random_state: RandomState = None,
) -> Path:
    """Write a **simulated** BIDS folder of story listening, with fMRIPrep's derivatives.

    Each run has one story, ``story_1.wav`` and so on, and the last story is heard twice. The sounds
    are noise, whose loudness drives a ball of voxels in each temporal lobe. A table of word onsets
    lies beside each, and their rate drives a ball in the left frontal lobe. All voxels have slow
    noise and an effect of head motion. ``atlas.nii.gz`` marks the balls and the rest of the brain.

    Parameters
    ----------
    folder : path
        It must not exist yet, or be empty.
    n_subjects, n_stories : int, default=2 and 4
        How many there are.
    seconds : float, default=120
        The length of each story. Volumes are 2 s apart.
    voxel_size : float, default=12
        In millimetres.
    random_state : int, Generator or None
        Seeds the stories and the noise.

    Returns
    -------
    Path
        The folder, for :func:`skstrf.io.read_fmriprep` or ``skstrf init``.
    """
    nibabel = import_optional("nibabel", extra="fmri")
    root, rng, size = Path(folder), as_generator(random_state), check_positive(voxel_size, "size")
    subjects = [f"sub-{n + 1:02}" for n in range(check_count(n_subjects, "n_subjects"))]
    names = [f"story_{n + 1}" for n in range(check_count(n_stories, "n_stories"))]
    n_volumes = round(check_positive(seconds, "seconds") / _T_R) + 12
    if root.exists() and any(root.iterdir()):
        raise FileExistsError(f"{root} is not empty. Name a new folder.")
    (root / "stimuli").mkdir(parents=True)
    stories = {name: _write_story(root / "stimuli" / name, seconds, rng) for name in names}
    affine = nibabel.affines.from_matvec(size * np.eye(3), _CENTRE - _AXES)
    grid = np.moveaxis(np.indices((2 * _AXES // size + 1).astype(int)), 0, -1)
    places = nibabel.affines.apply_affine(affine, grid)
    inside = np.linalg.norm((places - _CENTRE) / _AXES, axis=-1) < 1
    atlas = 3 * inside.astype(np.uint8)
    for number, centres in enumerate([_AUDITORY, _LANGUAGE], 1):
        for centre in centres:
            atlas[inside & (np.linalg.norm(places - centre, axis=-1) < _RADIUS)] = number
    nibabel.Nifti1Image(atlas, affine).to_filename(root / "atlas.nii.gz")
    (root / "atlas.tsv").write_text("index\tname\n1\tauditory\n2\tlanguage\n3\trest\n")
    for subject in subjects:
        raw, made = (own / subject / "func" for own in (root, root / "derivatives" / "fmriprep"))
        raw.mkdir(parents=True)
        made.mkdir(parents=True)
        for run, name in enumerate([*names, names[-1]], 1):
            stem, onset = f"{subject}_task-stories_run-{run}", round(rng.uniform(6, 10), 2)
            row = f"{onset}\t{seconds}\tstory\t{name}.wav\n"
            (raw / f"{stem}_events.tsv").write_text(
                f"onset\tduration\ttrial_type\tstim_file\n{row}"
            )
            motion = 0.05 * rng.standard_normal((n_volumes, len(_MOTION)))
            table = pd.DataFrame(motion, columns=_MOTION)
            for volume in range(_N_UNSTEADY):
                table[f"non_steady_state_outlier{volume:02}"] = (table.index == volume).astype(int)
            table.to_csv(made / f"{stem}_desc-confounds_timeseries.tsv", sep="\t", index=False)
            series = signal.lfilter([1], [1, -0.3], rng.standard_normal((inside.sum(), n_volumes)))
            series += rng.normal(0, 10, (len(series), len(_MOTION))) @ motion.T
            for number, response in enumerate(_responses(stories[name], onset, n_volumes), 1):
                series[atlas[inside] == number] += response
            series[:, :_N_UNSTEADY] += 30
            bold = np.zeros((*inside.shape, n_volumes), np.int16)
            bold[inside] = np.rint(1000 + 10 * series)
            stem += f"_space-{_SPACE}_desc"
            nibabel.Nifti1Image(bold, affine).to_filename(made / f"{stem}-preproc_bold.nii.gz")
            brain = nibabel.Nifti1Image(inside.astype(np.uint8), affine)
            brain.to_filename(made / f"{stem}-brain_mask.nii.gz")
            timing = {
                "RepetitionTime": _T_R,
                "SliceTimingCorrected": True,
                "StartTime": _START_TIME,
            }
            (made / f"{stem}-preproc_bold.json").write_text(json.dumps(timing))
    return root
