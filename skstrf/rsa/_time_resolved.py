"""RSA at each time of an epoch, over all channels or within neighbourhoods."""

import math
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .._inputs import Adjacency, Selection, encode_labels
from .._utils import check_flag, check_positive, require_memory
from ._distances import WEIGHTED, ConditionDesign, check_metric, check_precision
from ._item_epochs import ItemEpochs, read_item_epochs, read_neighbourhoods
from ._noise import NoisePrecision
from ._patches import Noise, PatchAnalysis, invert, prepare_scores
from ._rdm_labels import read_rdms
from ._rdms import RDMs, as_floats

if TYPE_CHECKING:
    from mne import BaseEpochs


def time_resolved(
    epochs: "BaseEpochs | np.ndarray | Sequence[np.ndarray]",
    models: RDMs,
    *,
    window: float | None = None,
    neighbours: Adjacency | float | Mapping[str, Selection] | None = None,
    max_distance: float | None = None,
    sfreq: float | None = None,
    average_window: bool = False,
    metric: str = "correlation",
    labels: ArrayLike | str | None = None,
    folds: ArrayLike | str | None = None,
    precision: ArrayLike | NoisePrecision | None = None,
    residuals: "BaseEpochs | np.ndarray | Sequence[np.ndarray] | None" = None,
    noise_method: str = "shrinkage_diag",
    dof: float | None = None,
    method: str = "spearman",
    covariates: ArrayLike | None = None,
    nan_policy: str = "raise",
    n_jobs: int | None = None,
    progress: bool = True,
) -> np.ndarray:
    """Measure how well model RDMs fit the RDM at each time, optionally around each channel.

    Only a few RDMs are held at once. Stack the subjects' results for
    :func:`skstrf.stats.group_test` and :func:`skstrf.viz.plot_rsa_time_course`.

    Parameters
    ----------
    epochs : mne.Epochs, array of shape (n_epochs, n_channels, n_times), or list
        A list or generator holds an array, ``mne.Evoked`` or source estimate for each epoch. Of
        MNE's objects the data channels are used, without those marked as bad. Several types of
        channel are each scaled to a variance of 1 over the items, so that all count.
    models : array-like of shape (n_pairs,) or (n_models, n_pairs), dict, or None
        The model RDMs, with **items in the sorted order of the labels**. Labelled RDMs are matched
        to the labels, or to the names in ``epochs.event_id``. None returns the RDMs of the data.
    window : float, default=None
        A length in seconds. The pattern at a time then holds all samples within half of it on
        either side, and fewer at the ends of the epoch. By default it is one sample.
    neighbours : True, float, mne.Info, mne.SourceSpaces, matrix or dict, default=None
        Analyse each channel together with its neighbours. ``True`` takes those that MNE finds for
        the epochs' sensors, and a number is a radius in metres. Arrays and source estimates need
        an ``Info``, a source space, an array or table of positions, or a matrix of 0 and 1, like
        ``adjacency`` in :func:`skstrf.stats.group_test`. A dictionary lists the channels of
        regions instead, by name or index. By default all channels form one pattern.
    max_distance : float, default=None
        With positions or a source space: the neighbourhood's radius, as the crow flies, in the
        unit of the positions.
    sfreq : float, default=None
        The sampling rate of an array in Hz, which ``window`` needs.
    average_window : bool, default=False
        Average a window's samples, as rsatoolbox's ``bins`` do. By default they stand side by
        side, as in mne-rsa.
    metric : str, default="correlation"
        A metric of :func:`compute_rdm`.
    labels : array-like of shape (n_epochs,) or str, default=None
        The item that each epoch measures, or a column of ``epochs.metadata``. By default the event
        codes of ``mne.Epochs``; otherwise each epoch is an item.
    folds : array-like of shape (n_epochs,) or str, default=None
        For crossnobis: each epoch's run, or a column of the metadata. By default each item's
        epochs are dealt in turn into as many folds as the rarest item has epochs.
    precision : NoisePrecision, or array-like of shape (n_channels,) or (n_channels, n_channels)
        For Mahalanobis and crossnobis: the inverse noise covariance of the good channels. A
        neighbourhood uses the inverse of its own part of that covariance.
    residuals : mne.Epochs, or array of shape (n_samples, n_channels) or like ``epochs``
        Instead of ``precision``: noise samples, such as ``epochs.copy().crop(tmax=0)``, from which
        each neighbourhood's precision is estimated. Named channels are matched by name.
    noise_method, dof
        ``method`` and ``dof`` of :func:`noise_precision`.
    method, covariates
        As in :func:`compare_rdms`.
    nan_policy : {"raise", "omit"}, default="raise"
        If models or data lack pairs, ``"omit"`` uses the cells that all of them have.
    n_jobs : int, default=None
        The number of joblib workers.
    progress : bool, default=True
        Show a progress bar if the work takes long.

    Returns
    -------
    ndarray of shape (n_models, n_times) or (n_models, n_channels, n_times)
        The scores, at the epochs' own times; with ``neighbours``, for each channel or region. One
        model, not in a stack, has no model axis. Bad channels are NaN. With ``models=None``, the
        RDMs, of shape (n_times, n_pairs) or (n_channels, n_times, n_pairs).

    Examples
    --------
    >>> from skstrf.rsa import categorical_rdm
    >>> rng = np.random.default_rng(0)
    >>> kinds = np.arange(20) % 2
    >>> epochs = rng.normal(size=(20, 16, 50))
    >>> epochs[..., 30:33] += 2 * rng.normal(size=(2, 16, 1))[kinds]
    >>> scores = time_resolved(epochs, categorical_rdm(kinds))
    >>> np.flatnonzero(scores > 0.5)
    array([30, 31, 32])
    """
    check_metric(metric)
    check_flag(average_window, "average_window")
    data = read_item_epochs(epochs)
    reach = _reach(window, sfreq, data)
    by_event = labels is None and data.codes is not None
    labels = data.codes if by_event else data.column(labels, "labels")
    design = _design(data, metric, labels, data.column(folds, "folds"))
    analysis = PatchAnalysis(design, reach=reach, average=average_window)
    if models is not None:
        given = read_rdms(
            {"models": models, "covariates": covariates},
            items=design.names,
            data=epochs,
            aliases=data.event_id if by_event else None,
        )
        predicted, nuisance = given.stacks
        score = prepare_scores(design, predicted, nuisance, method, nan_policy)
        analysis = PatchAnalysis(design, score, len(predicted), reach, average_window)
    elif covariates is not None:
        raise ValueError("covariates are partialled out of models' scores, so pass models too.")

    local = neighbours is not None and neighbours is not False
    if max_distance is not None and (not local or type(neighbours) is dict):
        raise ValueError("max_distance needs neighbours=True, or positions as neighbours.")
    members = [np.arange(len(data.good))]
    if local:
        members = read_neighbourhoods(neighbours, max_distance, data)
    columns = np.cumsum(data.good) - 1
    members = [columns[channels[data.good[channels]]] for channels in members]
    used = [index for index, channels in enumerate(members) if len(channels)]
    require_memory(
        8 * data.n_times * (design.counts.size * data.good.sum() + len(members) * analysis.width),
        what="The mean epochs and the result",
        remedy="Crop or decimate the epochs, use fewer folds, or pass models instead of None.",
    )
    samples, means = _noise_samples(residuals, data), _cell_means(data, design)
    if precision is None and (gains := _type_gains(data, means, design, samples)) is not None:
        means *= gains
        samples = None if samples is None else samples * gains
    noise = _noise(data, local, metric, precision, samples, noise_method, dof)
    output = analysis.run(
        means,
        [members[index] for index in used],
        len(used),
        noise,
        unit="patches",
        n_jobs=n_jobs,
        progress=progress,
    )
    if len(used) < len(members):
        values, output = output, np.full((len(members), *output.shape[1:]), np.nan)
        output[used] = values
    output = output if local else output[0]
    if models is None:
        return output
    return np.moveaxis(output, -1, 0).reshape(*given.shapes["models"], *output.shape[:-1])


def _reach(window: float | None, sfreq: float | None, data: ItemEpochs) -> int:
    """Count the samples on either side of a time that its window holds."""
    if sfreq is None:
        sfreq = data.sfreq
    elif not math.isclose(check_positive(sfreq, "sfreq"), data.sfreq or sfreq, rel_tol=1e-6):
        raise ValueError(f"sfreq is {sfreq:g}, but the epochs have {data.sfreq:g} Hz. Omit sfreq.")
    if window is None:
        return 0
    if sfreq is None:
        raise ValueError("window is in seconds, so an array needs its sfreq too.")
    n_samples = check_positive(window, "window", allow_zero=True) * sfreq
    if n_samples > data.n_times + 1e-6:
        raise ValueError(
            f"window is in seconds, and {window:g} is longer than the epochs' "
            f"{data.n_times / sfreq:g} s."
        )
    return math.floor(n_samples / 2 + 1e-6)


def _design(data: ItemEpochs, metric: str, labels: Any, folds: Any) -> ConditionDesign:
    if data.n_epochs is None and labels is None:
        raise ValueError("The length of a generator of epochs is unknown. Pass labels, or a list.")
    n_epochs = len(labels) if data.n_epochs is None else data.n_epochs
    if n_epochs < 2:
        raise ValueError("An RDM needs at least 2 epochs; got 1.")
    if metric == "crossnobis" and labels is not None and folds is None:
        # Rejecting artifacts leaves items with unequal numbers of epochs.
        items = pd.Series(encode_labels(labels, n_epochs, "labels")[1])
        folds = items.groupby(items).cumcount() % max(items.value_counts().min(), 2)
    return ConditionDesign.from_labels(n_epochs, metric, labels, folds)


def _cell_means(data: ItemEpochs, design: ConditionDesign) -> np.ndarray:
    """Average one epoch after another into shape (n_times, n_folds, n_items, n_channels)."""
    means = np.zeros((design.counts.size, data.good.sum(), data.n_times))
    for cell, epoch in zip_longest(design.cells, data.epochs):
        if cell is None or epoch is None:
            raise ValueError(f"There are {len(design.cells)} labels, but not as many epochs.")
        means[cell] += epoch
    if design.counts.max() > 1:
        means /= np.maximum(design.counts, 1).reshape(-1, 1, 1)
    return np.moveaxis(means.reshape(*design.counts.shape, -1, data.n_times), -1, 0)


def _type_gains(
    data: ItemEpochs, means: np.ndarray, design: ConditionDesign, samples: np.ndarray | None
) -> np.ndarray | None:
    """Return the factors that give each type of channel one size, or None for a single type."""
    kinds = np.array([] if data.info is None else data.info.get_channel_types())
    if not len(kinds) or len(set(kinds := kinds[data.good])) < 2:
        return None
    if samples is None:
        variances = np.mean([one[design.counts > 0].var(axis=0) for one in means], axis=0)
    else:
        variances = samples.var(axis=0)
    pooled = pd.Series(variances).groupby(kinds).transform("mean").to_numpy()
    return np.where(pooled > 0, pooled, 1) ** -0.5


def _noise(
    data: ItemEpochs,
    local: bool,
    metric: str,
    precision: Any,
    residuals: np.ndarray | None,
    method: str,
    dof: float | None,
) -> Noise:
    if precision is not None and residuals is not None:
        raise ValueError("Pass precision or residuals, not both.")
    noise = Noise.from_residuals(residuals, metric, method, dof)
    if residuals is not None:
        return noise if local else Noise(known=noise.precision())
    if precision is None:
        return noise
    if metric not in WEIGHTED:
        raise ValueError(f"metric={metric!r} uses no precision. Use 'mahalanobis' or 'crossnobis'.")
    known: Any = check_precision(precision, int(data.good.sum()))
    if not local or len(known.shape) == 1:
        return Noise(known=known)
    return Noise(covariance=invert(known.toarray() if isinstance(known, NoisePrecision) else known))


def _noise_samples(
    residuals: "BaseEpochs | np.ndarray | Sequence[np.ndarray] | None", data: ItemEpochs
) -> np.ndarray | None:
    """Bring noise to shape (n_samples, n_channels), for the good channels of the data."""
    if residuals is None:
        return None
    if isinstance(residuals, np.ndarray | pd.DataFrame) and residuals.ndim == 2:
        samples = as_floats(residuals, "residuals")
        names = [name for name in getattr(residuals, "columns", ()) if isinstance(name, str)]
        have = names if len(names) == samples.shape[1] else None
    else:
        noise = read_item_epochs(residuals, "residuals")
        samples = np.concatenate([epoch.T for epoch in noise.epochs])
        have = None if noise.info is None else list(np.array(noise.info.ch_names)[noise.good])
    if have is not None and data.info is not None:
        wanted = pd.Index(data.info.ch_names)[data.good]
        if len(lacking := wanted.difference(have)):
            raise ValueError(f"residuals lacks the channel {lacking[0]!r}, or marks it as bad.")
        samples = samples[:, pd.Index(have).get_indexer(wanted)]
    if samples.shape[1] == len(data.good):
        samples = samples[:, data.good]
    if samples.shape[1] != data.good.sum():
        raise ValueError(
            f"residuals has {samples.shape[1]} channels, but the epochs have {data.good.sum()}. A "
            "2-D array is (n_samples, n_channels)."
        )
    return samples
