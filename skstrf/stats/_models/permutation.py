"""Test one subject's held-out scores against wrong pairings of stimulus and response."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone

from ..._inputs import (
    CV,
    LENGTH_TOLERANCE,
    Groups,
    Labels,
    Stimuli,
    TrialsLike,
    TrialsOut,
    encode_groups,
    same_stimulus,
    split_trials,
)
from ..._utils import (
    RandomState,
    as_generator,
    check_choice,
    check_count,
    check_positive,
    mean_of_scored,
    permutation_pvalue,
    run_tasks,
)
from ...exceptions import AlphaEdgeWarning, InferenceWarning
from .blocks import cut_into_blocks
from .drift import join_ends, remove_drift
from .held_out import Metric, Splits, SubjectData, held_out_scores, make_splits, read_metric
from .pairings import FEW_PAIRS, draw_derangements, draw_orders, draw_shifts
from .windows import lag_range, read_sfreq, read_stimulus_side


@dataclass(frozen=True, eq=False)
class TRFPermutationResult:
    """The result of :func:`permutation_test`. A flat or unmeasured channel is NaN throughout.

    Attributes
    ----------
    statistic : ndarray of shape (n_channels,)
        The held-out score, averaged over folds.
    pvalue : ndarray of shape (n_channels,)
        **Not corrected**, unlike the ``pvalue`` of :class:`GroupResult`: for each channel on its
        own, and at least ``(1 + n_as_large) / (1 + n_permutations)``.
    corrected_pvalue : ndarray of shape (n_channels,)
        Corrected for all channels, by the largest standardised score of each permutation.
    mean_pvalue : float
        The p-value of the mean score over channels.
    null_distribution : ndarray of shape (n_permutations, n_channels)
        The score under each wrong pairing.
    pairings : ndarray of shape (n_permutations, n_trials)
        The samples by which each trial of ``y`` was delayed, or the trial whose stimulus each
        response was given.
    ch_names : list of str or None
        The channels, if ``y`` named them.
    """

    statistic: np.ndarray
    pvalue: np.ndarray
    corrected_pvalue: np.ndarray
    mean_pvalue: float
    null_distribution: np.ndarray = field(repr=False)
    pairings: np.ndarray = field(repr=False)
    ch_names: list[str] | None = field(repr=False)

    @property
    def significant(self) -> np.ndarray:
        """Where ``corrected_pvalue`` is at most 0.05."""
        return self.corrected_pvalue <= 0.05


def features_of(estimator: BaseEstimator, data: SubjectData) -> list[Any]:
    """Return ``X`` at the rate of ``y``, running a pipeline's transformers if it is not."""
    trials, pipeline = data.x, getattr(estimator, "estimator", estimator)
    if not data.at_rate_of_y(trials) and len(getattr(pipeline, "steps", ())) > 1:
        trials = split_trials(clone(pipeline[:-1]).fit_transform(data.x))[0]
    if not data.at_rate_of_y(trials):
        raise ValueError(
            "The trials of X and y differ in length. Resample and crop them alike, or pass a "
            "pipeline whose transformers bring X to the rate of y."
        )
    return trials


def _crop(data: SubjectData) -> SubjectData:
    """Cut every trial to the shortest, so that any two can be paired."""
    lengths = data.y.lengths
    shortest = lengths.min()
    if shortest == lengths.max():
        return data
    if isinstance(data.x[0], Mapping):
        raise ValueError(
            "Records of different lengths cannot be cut to be paired with other trials. Use "
            'method="shift", or extract the features first.'
        )
    if data.at_rate_of_y(data.x):
        stops = [shortest] * len(lengths)
    else:
        stops = [round(len(x) * shortest / n) for x, n in zip(data.x, lengths, strict=True)]
    trials = [x[:stop] for x, stop in zip(data.x, stops, strict=True)]
    return replace(data, x=trials).with_y([y[..., :shortest, :] for y in data.y.arrays])


def _donors(orders: np.ndarray, stimuli: np.ndarray) -> np.ndarray:
    """Turn orders of stimuli into the trial that each trial takes its stimulus from."""
    members = [np.flatnonzero(stimuli == stimulus) for stimulus in range(orders.shape[1])]
    donors = np.empty((len(orders), len(stimuli)), dtype=int)
    for row, order in zip(donors, orders, strict=True):
        for own, other in zip(members, order, strict=True):
            row[own] = np.resize(members[other], len(own))
    return donors


def _mismatches(
    stimuli: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return wrong pairings of trials, and unrestricted ones if those are needed too."""
    n_stimuli = int(stimuli.max()) + 1
    wrong = _donors(draw_derangements(n_stimuli, count, rng), stimuli)
    if n_stimuli * (n_stimuli - 1) >= FEW_PAIRS:
        return wrong, wrong[:0]
    return wrong, _donors(draw_orders(n_stimuli, len(wrong), rng), stimuli)


def shift_margin(min_shift: float | None, estimator: BaseEstimator, sfreq: float | None) -> int:
    """Return the least distance in samples between a shift and a true alignment."""
    if min_shift is None:
        lags = lag_range(estimator)
        if lags is None or lags[0] == lags[1]:
            raise ValueError(
                "The estimator has no lag window to go by. Pass min_shift=, in seconds: longer "
                "than the response to the stimulus lasts."
            )
        min_shift = 2 * (lags[1] - lags[0])
    return max(1, round(check_positive(min_shift, "min_shift") * read_sfreq(estimator, sfreq)))


def shift_pairings(
    signals: list[TrialsOut],
    lengths: np.ndarray,
    stimuli: np.ndarray,
    margin: int,
    count: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Return wrong shifts of trials, and unrestricted ones if those are needed too."""
    wrong, n_pairs = draw_shifts(signals, lengths, stimuli, margin=margin, count=count, rng=rng)
    # The shifts of a single stimulus are as far from each other as from the true alignment.
    if n_pairs >= FEW_PAIRS or not stimuli.any():
        return wrong, wrong[:0]
    shortest = [lengths[stimuli == stimulus].min() for stimulus in range(stimuli.max() + 1)]
    return wrong, rng.integers(shortest, size=(len(wrong), len(shortest)))[:, stimuli]


def warn_if_few(n_pairings: int, wanted: int) -> None:
    """Warn if the data allow too few pairings for a p-value of 0.05."""
    if n_pairings < min(wanted, 19):
        warnings.warn(
            f"The data allow only {n_pairings} distinct wrong pairing(s), so no p-value can be "
            f"below {1 / (n_pairings + 1):.2g}. It takes more stimuli, or longer ones.",
            InferenceWarning,
            stacklevel=3,
        )


def _score_pairing(
    estimator: BaseEstimator,
    data: SubjectData,
    splits: Splits,
    metric: Metric,
    move: str,
    row: np.ndarray,
) -> np.ndarray:
    if move == "shift":
        data = data.shifted(row)
    elif move == "y":
        data = data.with_y([data.y.arrays[i] for i in row])
    else:
        data = replace(data, x=[data.x[i] for i in row])
    with warnings.catch_warnings():
        # With nothing to predict, the largest penalty rightly wins.
        warnings.simplefilter("ignore", AlphaEdgeWarning)
        return held_out_scores(estimator, data, splits, metric)


def _pvalues(scores: np.ndarray) -> tuple[Any, ...]:
    """Rank the first row of (1 + n_permutations, n_channels) among all rows."""
    scored = ~np.isnan(scores[0])
    scores = scores[:, scored]
    pvalue, corrected = np.full((2, len(scored)), np.nan)
    size = np.abs(np.nan_to_num(scores)).max(initial=0)  # A user's score may have a unit.
    pvalue[scored] = permutation_pvalue(scores, scale=size)
    # The scale treats all rows alike, as validity needs, yet ignores one row far from the rest.
    centre = np.nanmedian(scores, axis=0)
    spread = np.nanquantile(np.abs(scores - centre), 0.75, axis=0)
    standard = np.nan_to_num((scores - centre) / np.where(spread > 0, spread, 1))
    corrected[scored] = permutation_pvalue(standard.max(axis=1), standard[0])
    means = mean_of_scored(scores, axis=1)
    return pvalue, np.maximum(corrected, pvalue), float(permutation_pvalue(means, scale=size))


def permutation_test(
    estimator: BaseEstimator,
    X: Stimuli,
    y: TrialsLike,
    *,
    method: str = "shift",
    n_permutations: int = 199,
    cv: CV = 5,
    groups: Groups | None = None,
    n_blocks: int | None = None,
    scoring: str | Metric = "corrcoef",
    min_shift: float | None = None,
    sfreq: float | None = None,
    stimulus_in: str | None = None,
    stimuli: Labels | None = None,
    n_jobs: int | None = None,
    random_state: RandomState = None,
    progress: bool = True,
) -> TRFPermutationResult:
    """Test whether each channel of one subject is predicted better than under wrong pairings.

    The whole cross-validation, with any inner search, is repeated for each pairing. Shifting
    finished predictions instead would give too narrow a null, because folds train on each
    other's test data. No pairing leaves a trial with its own stimulus, a copy of it, or a
    repetition of a periodic one.

    With few, short or periodic stimuli, such pairings alone give p-values that are too small. As
    many unrestricted ones are then scored too, for an exact test, and the larger p-value is
    reported. See :doc:`/topics/comparing`.

    Parameters
    ----------
    estimator : estimator or pipeline
        The model.
    X, y : array or trials
        One subject's data. They are not modified.
    method : {"shift", "mismatch"}, default="shift"
        ``"shift"`` rotates each trial of ``y`` in time. ``"mismatch"`` gives each response
        another trial's stimulus. That keeps what all trials share, such as the response to their
        onset, in the null, but needs 5 or more stimuli and cuts all trials to the shortest.
        If both ``X`` and ``y`` drift, either method takes a trend out of each trial, and warns.
    n_permutations : int, default=199
        The number of wrong pairings, or fewer if the data have no more distinct ones.
    cv, groups, n_blocks, scoring
        As for :func:`compare_models`.
    min_shift : float, optional
        The least distance in seconds from a true alignment; by default twice the length of the
        lag window. Raise it if the stimulus or the response changes more slowly than that.
    sfreq : float, optional
        The rate of ``y`` in Hz, if the estimator has none.
    stimulus_in : {"X", "y"}, optional
        Where to look for copies and repetitions. By default in ``y`` if the lag window lies
        mostly before 0, as a decoder's does, and otherwise in ``X``.
    stimuli : array of shape (n_trials,), optional
        A label for each trial's stimulus. By default, copies of a feature are searched for; for
        mismatches, at any delay up to the lag window's length.
    n_jobs : int, optional
        Parallel jobs, each being one pairing.
    random_state : int, Generator or RandomState, optional
        Seeds the pairings.
    progress : bool, default=True
        Whether long work shows a progress bar.

    Returns
    -------
    TRFPermutationResult
        With ``statistic``, ``pvalue`` (not corrected), ``corrected_pvalue`` (for all channels)
        and ``null_distribution``.

    Examples
    --------
    >>> from skstrf import RidgeTRF
    >>> from skstrf.datasets import make_trf
    >>> data = make_trf(n_trials=4, n_times=400, n_outputs=2, random_state=0)
    >>> trf = RidgeTRF(0, 0.4, data.sfreq, alpha=100)
    >>> permutation_test(trf, data.X, data.y, cv=2, n_permutations=19, random_state=0).pvalue
    array([0.05, 0.05])
    """
    check_choice(method, "method", ("shift", "mismatch"))
    count, metric = check_count(n_permutations, "n_permutations"), read_metric(scoring)
    data = SubjectData.read(X, y, keep_repeats=callable(scoring))
    rng, lags = as_generator(random_state), lag_range(estimator)
    side = read_stimulus_side(estimator, stimulus_in)
    labels = None if stimuli is None else encode_groups(stimuli)[:, -1]
    if labels is not None and len(labels) != len(data.x):
        raise ValueError(f"stimuli has {len(labels)} labels, but X has {len(data.x)} trials.")
    if n_blocks is not None:
        data, groups, labels = cut_into_blocks(data, n_blocks, groups, labels)
    features, told = features_of(estimator, data), labels is not None
    signals = data.y.arrays if side == "y" else features
    if labels is None:
        # The kernel can absorb a delay, so a slightly delayed copy would be a true pairing too.
        reach = LENGTH_TOLERANCE
        if method == "mismatch" and lags is not None:
            reach = max(reach, round((lags[1] - lags[0]) * read_sfreq(estimator, sfreq)))
        labels = same_stimulus(signals, max_delay=reach)
    if method == "shift":
        margin = shift_margin(min_shift, estimator, sfreq)
        pairings, free = shift_pairings(signals, data.y.lengths, labels, margin, count, rng)
        data, move, unchanged = join_ends(data, features), "shift", np.zeros(len(labels), dtype=int)
    else:
        pairings, free = _mismatches(labels, count, rng)
        data = remove_drift(_crop(data), features, labels)
        move, unchanged = side, np.arange(len(labels))
    warn_if_few(len(pairings), count)
    splits = make_splits(data, cv, groups, labels, told=told)
    setting = (estimator, data, splits, metric, move)
    tasks = [(*setting, row) for row in [unchanged, *pairings, *free]]
    results = run_tasks(_score_pairing, tasks, desc="Null", n_jobs=n_jobs, progress=progress)
    scores = np.array(list(results))
    wrong = scores[: 1 + len(pairings)]
    pvalues = _pvalues(wrong)
    if len(free):
        exact = _pvalues(np.vstack([scores[:1], scores[len(wrong) :]]))
        pvalues = tuple(map(np.maximum, pvalues, exact))
    pvalue, corrected, mean = pvalues
    names = None if data.y.names is None else list(data.y.names)
    return TRFPermutationResult(
        wrong[0], pvalue, corrected, float(mean), wrong[1:], pairings, names
    )
