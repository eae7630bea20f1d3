"""Activity patterns from BOLD time series, by one GLM per run."""

from collections.abc import Collection, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import linalg

from .._formats import read_table
from .._inputs import FilePath
from .._utils import check_choice
from ._glm import RunDesign, make_design
from ._images import Image, as_runs, masked_series
from ._labels import warn_if_alike
from ._patterns import Patterns

#: One run's table of events, or its file.
Events: TypeAlias = pd.DataFrame | FilePath

_NOISE_MODELS = ("pooled", "ar1", "ols")


def estimate_patterns(
    images: Image | np.ndarray | Sequence[Image | np.ndarray],
    events: Events | Sequence[Events],
    *,
    t_r: float,
    nuisance: Collection[str] = (),
    flexible_hrf: bool = False,
    confounds: ArrayLike | Sequence[ArrayLike] | None = None,
    mask: Image | Sequence[Image] | None = None,
    roi: Image | None = None,
    smoothing_fwhm: float | None = None,
    slice_time_ref: float = 0.0,
    high_pass: float = 0.01,
    noise_model: str = "pooled",
    percent_change: bool = True,
) -> Patterns:
    """Estimate one subject's response to each stimulus in each run.

    Each run gets its own GLM, with nilearn's SPM response function and cosine drift, and all
    runs share one mask. Needs the ``fmri`` extra.

    Parameters
    ----------
    images : list of 4-D NIfTI files or images, or of arrays of shape (n_scans, n_voxels)
        The runs, registered to each other (see :func:`realign` and :func:`load_fmriprep`).
    events : list of DataFrames or table files
        Per run, ``onset`` and ``duration`` in seconds and ``trial_type``. Each trial type is one
        regressor and one stimulus. Rows without a trial type are left in the baseline.
    t_r : float
        Seconds between scans.
    nuisance : collection of str, default=()
        Trial types to model but not to return, such as control trials.
    flexible_hrf : bool, default=False
        Whether to add copies, 1.5 s earlier and later, of the response to all stimuli together
        and to each nuisance type. A response that all trials share never has quite the modelled
        shape, and the misfit lands in the estimates according to the trial order. Use this for
        single trials in a fixed order, with every kind of trial in the events, and then whiten:
        it adds much noise in a few directions, which :meth:`Patterns.whiten` removes.
    confounds : list of array-like of shape (n_scans, n_confounds), default=None
        Per run, more regressors of no interest, such as head motion.
    mask : NIfTI file or image, or a list of them, default=None
        The brain. Of several, the intersection is used; by default, that of the runs' EPI masks.
        Voxels that are constant or not finite in any run are left out.
    roi : NIfTI file or image, default=None
        A binary region in the space of the images, on any grid, that narrows the mask.
    smoothing_fwhm : float, default=None
        Width of a Gaussian smoothing kernel in mm.
    slice_time_ref : float, default=0.0
        When a scan counts as taken, as a fraction of ``t_r``. Use 0.5 for uncorrected slices.
    high_pass : float, default=0.01
        Drift slower than this, in Hz, is modelled. 0 models only a constant.
    noise_model : {"pooled", "ar1", "ols"}, default="pooled"
        ``"pooled"`` fits one autocorrelation to all of a run's voxels by restricted maximum
        likelihood, so that one covariance holds for the run. ``"ar1"`` (one coefficient per
        voxel) and ``"ols"`` give the effect sizes of nilearn's ``FirstLevelModel``.
    percent_change : bool, default=True
        Whether to express each voxel in percent of its mean over the run. Turn it off for
        data that have been centred.

    Returns
    -------
    Patterns
        Rows go run by run (labelled "1", "2", ...), with the stimuli of a run sorted.
        Call ``.whiten().zscore()`` on it before comparing single trials.

    See Also
    --------
    design_covariance : The covariance alone, for patterns estimated elsewhere.
    """
    check_choice(noise_model, "noise_model", _NOISE_MODELS)
    _check_timing(t_r, slice_time_ref, high_pass)
    images = as_runs(images)
    tables = _read_events(_per_run(events, "events", len(images)), nuisance)
    confounds = _per_run(confounds, "confounds", len(images))
    if all(isinstance(image, np.ndarray) for image in images):
        if mask is not None or roi is not None or smoothing_fwhm:
            raise ValueError("mask, roi and smoothing_fwhm need images. Index arrays yourself.")
        series = _check_arrays(images)
    else:
        series, mask = masked_series(images, mask, roi, smoothing_fwhm)

    fits, stimuli, runs = [], [], []
    for run, (data, table, extra) in enumerate(zip(series, tables, confounds, strict=True), 1):
        items, design = _run_design(
            run, table, nuisance, extra, len(data), t_r, slice_time_ref, high_pass, flexible_hrf
        )
        data = data.astype(np.float64)
        if percent_change:
            data = _percent_change(data, run)
        fits.append(design.fit(data, noise_model))
        stimuli += items
        runs += [run] * len(items)
    return Patterns(
        np.vstack([fit.estimates for fit in fits]).astype(np.result_type(*series, np.float32)),
        stimuli,
        runs=runs,
        covariance=linalg.block_diag(*(fit.covariance for fit in fits)),
        n_effective_voxels=float(1 / np.mean([1 / fit.n_effective_voxels for fit in fits])),
        mask=mask,
    )


def design_covariance(
    events: Events | Sequence[Events],
    n_scans: int | Sequence[int],
    *,
    t_r: float,
    autocorrelation: float = 0.3,
    nuisance: Collection[str] = (),
    flexible_hrf: bool = False,
    slice_time_ref: float = 0.0,
    high_pass: float = 0.01,
) -> pd.DataFrame:
    """Compute how the noise of a GLM's estimates covaries, from the timing alone.

    This is ``inv(X' inv(S) X)`` for the design ``X`` of each run and AR(1) noise ``S`` of unit
    variance. It holds for estimates from one model with all of a run's trials in it.
    Needs the ``fmri`` extra.

    Parameters
    ----------
    events : list of DataFrames or table files
        As for :func:`estimate_patterns`.
    n_scans : int or list of int
        The length of each run.
    t_r : float
        Seconds between scans.
    autocorrelation : float, default=0.3
        The correlation of the noise between one scan and the next.
    nuisance : collection of str, default=()
        Trial types to model but not to return.
    flexible_hrf : bool, default=False
        As for :func:`estimate_patterns`.
    slice_time_ref : float, default=0.0
        When a scan counts as taken, as a fraction of ``t_r``.
    high_pass : float, default=0.01
        Drift slower than this, in Hz, is modelled.

    Returns
    -------
    DataFrame of shape (n_estimates, n_estimates)
        Indexed on both axes by ``(run, stimulus)``, in the order of :func:`estimate_patterns`.
    """
    _check_timing(t_r, slice_time_ref, high_pass)
    if not -1 < autocorrelation < 1:
        raise ValueError(f"autocorrelation must lie between -1 and 1, not {autocorrelation}.")
    tables = _read_events(as_runs(events), nuisance)
    lengths = np.full(len(tables), n_scans) if np.ndim(n_scans) == 0 else np.asarray(n_scans)
    if len(lengths) != len(tables):
        raise ValueError(f"n_scans has {len(lengths)} entries for {len(tables)} runs.")
    blocks, labels = [], []
    for run, (table, length) in enumerate(zip(tables, lengths, strict=True), 1):
        items, design = _run_design(
            run, table, nuisance, None, int(length), t_r, slice_time_ref, high_pass, flexible_hrf
        )
        noise = linalg.toeplitz(autocorrelation ** np.arange(length))
        operator = design.gls_operator(noise)
        blocks.append(operator @ noise @ operator.T)
        labels += [(str(run), item) for item in items]
    index = pd.MultiIndex.from_tuples(labels, names=["run", "stimulus"])
    return pd.DataFrame(linalg.block_diag(*blocks), index=index, columns=index)


def _check_timing(t_r: float, slice_time_ref: float, high_pass: float) -> None:
    if not 0 < t_r < 100:
        raise ValueError(f"t_r is the time between scans in seconds, so it cannot be {t_r}.")
    if not 0 <= slice_time_ref <= 1:
        raise ValueError(f"slice_time_ref is a fraction of t_r, so it cannot be {slice_time_ref}.")
    if not 0 <= high_pass < 0.5 / t_r:
        raise ValueError(
            f"high_pass must lie from 0 to {0.5 / t_r:g} Hz, not {high_pass}. "
            "A cut-off period of 128 s is high_pass=1 / 128."
        )


def _per_run(value: Any, name: str, n_runs: int) -> list[Any]:
    values = [None] * n_runs if value is None else as_runs(value)
    if len(values) != n_runs or not n_runs:
        raise ValueError(f"{name} has {len(values)} entries for {n_runs} runs. Give one per run.")
    return values


def _read_events(events: list[Events], nuisance: Collection[str]) -> list[pd.DataFrame]:
    tables = []
    for run, source in enumerate(events, 1):
        table = read_table(
            source,
            required=("onset", "duration", "trial_type"),
            numeric=("onset", "duration"),
            text=("trial_type",),
        ).dropna(subset="trial_type")
        timing = table[["onset", "duration"]].to_numpy(float)
        if len(wrong := np.flatnonzero(~np.isfinite(timing).all(axis=1) | (timing[:, 1] < 0))):
            raise ValueError(
                f"A trial of run {run} has onset {timing[wrong[0], 0]} and duration "
                f"{timing[wrong[0], 1]}. Both must be numbers, and an impulse has duration 0."
            )
        warn_if_alike(table["trial_type"], f"Run {run}")
        tables.append(table.assign(trial_type=table["trial_type"].astype(str)))
    present = set().union(*(table["trial_type"] for table in tables))
    if isinstance(nuisance, str) or set(nuisance) - present:
        raise ValueError(
            f"nuisance must list trial types of the events, such as {sorted(present)[:3]}, "
            f"but it is {nuisance!r}."
        )
    return tables


def _check_arrays(arrays: list[np.ndarray]) -> list[np.ndarray]:
    for run, array in enumerate(arrays, 1):
        if array.ndim != 2 or array.shape[1] != arrays[0].shape[1]:
            raise ValueError(
                f"Run {run} has the shape {array.shape}. Arrays must be (n_scans, n_voxels), "
                "with the same voxels in every run."
            )
        if not np.isfinite(array).all():
            raise ValueError(f"Run {run} holds NaN or infinity. Leave out those voxels.")
    return arrays


def _percent_change(data: NDArray[np.float64], run: int) -> NDArray[np.float64]:
    mean = data.mean(axis=0)
    varying = np.ptp(data, axis=0) > 0
    if n_bad := np.count_nonzero(varying & (mean <= 0.1 * data.std(axis=0))):
        raise ValueError(
            f"{n_bad} voxels of run {run} have a mean near or below 0, so percent change has no "
            "meaning. Pass percent_change=False for centred data, or a tighter mask."
        )
    return 100 * (data - mean) / np.where(varying, mean, np.inf)


def _run_design(
    run: int,
    events: pd.DataFrame,
    nuisance: Collection[str],
    confounds: ArrayLike | None,
    n_scans: int,
    t_r: float,
    slice_time_ref: float,
    high_pass: float,
    flexible_hrf: bool,
) -> tuple[list[str], RunDesign]:
    """Give a run's sorted stimuli and its design, in which they come first."""
    last_scan = (n_scans - 1 + slice_time_ref) * t_r
    # nilearn ignores what happened more than 24 s before the first scan.
    seen = events["onset"].between(slice_time_ref * t_r - 24, last_scan - t_r / 10)
    items = sorted(set(events["trial_type"]) - set(nuisance))
    if not items:
        raise ValueError(f"Run {run} has no trial to estimate.")
    if unseen := sorted(set(items) - set(events["trial_type"][seen])):
        raise ValueError(
            f"{len(unseen)} trial types of run {run}, such as {unseen[0]!r}, fall outside its "
            f"{n_scans} scans (the last is at {last_scan:g} s). Check that onsets and t_r are in "
            "seconds, or drop those trials."
        )
    events = events[seen]
    names = items + sorted(set(events["trial_type"]) - set(items))
    columns = events["trial_type"].map({name: index for index, name in enumerate(names)})
    timing = tuple(zip(events["onset"], events["duration"], columns, strict=True))
    try:
        design = make_design(
            timing, len(items), n_scans, t_r, slice_time_ref, high_pass, flexible_hrf
        )
        if confounds is not None:
            design = design.with_confounds(_check_confounds(confounds, n_scans))
    except ValueError as error:
        raise ValueError(f"Run {run}: {error}") from error
    return items, design


def _check_confounds(confounds: ArrayLike | None, n_scans: int) -> NDArray[np.float64]:
    values = np.asarray(confounds, dtype=np.float64)
    if values.ndim not in (1, 2) or len(values) != n_scans:
        raise ValueError(f"confounds has the shape {values.shape}, but there are {n_scans} scans.")
    values = values.reshape(n_scans, -1)
    if not np.isfinite(values).all():
        scan, column = np.argwhere(~np.isfinite(values))[0]
        raise ValueError(f"Confound {column} has no value at scan {scan}. Fill it, often with 0.")
    return values
