"""Read the subjects' values of one or two conditions, and check how they are paired."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._inputs import Selection, are_names, read_values, stack_by_name, subject_labels
from ..._trf import holds_models, is_pooled, read_kernels
from ..._utils import brief, check_choice, mean_of_scored, permutation_pvalue

# Unnamed rows are refused as pairs unless at most this share of other pairings fit as well.
_PAIRING_LEVEL, _N_PAIRINGS = 0.01, 1999


@dataclass(frozen=True)
class Sample:
    """Values of shape (n_subjects,), (n_subjects, n_channels) or that with lags, and labels."""

    values: np.ndarray
    subjects: list[Hashable] | None
    ch_names: list[str] | None = None
    times: np.ndarray | None = None


def read_sample(
    values: Any, feature: Selection | None, times: Any, name: str, *, over_channels: bool
) -> tuple[Sample, tuple[int, ...]]:
    """Return the values, and the shape that one subject's were given in.

    A second axis as long as ``times`` is lags, unless the test is ``over_channels``.
    """
    if is_pooled(values):
        raise ValueError(
            "The kernels of a model of many subjects are shrunk toward each other, so they are "
            "not independent and cannot be tested over subjects. Pass a list with a model fitted "
            "to each subject alone."
        )
    if holds_models(values):
        kernels = read_kernels(values, times, subjects_first=True)
        array = kernels.of_feature(feature)
        return Sample(array, kernels.subjects, kernels.ch_names, kernels.times), array.shape[1:]
    (array, names), subjects = read_values(values, name), subject_labels(values)
    if not 1 <= array.ndim <= 4 or not array.size:
        raise ValueError(
            f"{name} has shape {array.shape}, not (n_subjects,), (n_subjects, n_channels) or "
            "(n_subjects, n_channels, n_lags)."
        )
    if feature is not None and array.ndim < 4:
        raise ValueError(f"{name} has shape {array.shape}, with no feature axis. Omit feature.")
    is_course = array.ndim == 2 and names is None and np.shape(times) == array.shape[1:]
    is_course &= not over_channels
    if array.ndim < 3 and not is_course:
        return Sample(array, subjects, names), array.shape[1:]
    lags = np.arange(array.shape[-1]) if times is None else times
    kernels = read_kernels(array, lags, subjects_first=True, subjects=subjects)
    known = None if times is None else kernels.times
    sample = Sample(kernels.of_feature(feature), subjects, None, known)
    return sample, array.shape[1:] if is_course else sample.values.shape[1:]


def align(first: Sample, second: Sample) -> tuple[Sample, Sample]:
    """Give two samples the same channels, and check that they have the same lags."""
    renamed = first.ch_names and second.ch_names and first.ch_names != second.ch_names
    if renamed and first.values.shape[2:] == second.values.shape[2:]:
        counts = len(first.values), len(second.values)
        stacked, names = stack_by_name(
            [*first.values, *second.values],
            [first.ch_names] * counts[0] + [second.ch_names] * counts[1],
        )
        first = replace(first, values=stacked[: counts[0]], ch_names=names)
        second = replace(second, values=stacked[counts[0] :], ch_names=names)
    moved = not (
        first.times is None or second.times is None or np.array_equal(first.times, second.times)
    )
    if moved or first.values.shape[1:] != second.values.shape[1:]:
        raise ValueError(
            f"baseline (shape {second.values.shape}) must have the channels and lags of values "
            f"(shape {first.values.shape}), in the same order."
        )
    return first, second


def order_like(first: Sample, second: Sample) -> Sample:
    """Put ``second`` in the order of ``first``, if both name the same subjects."""
    wanted, given = first.subjects or [], second.subjects or []
    named = are_names(first.subjects) and are_names(second.subjects) and wanted != given
    if not (named and set(wanted) == set(given) and len(wanted) == len(given) == len(set(given))):
        return second
    return replace(second, values=second.values[list(map(given.index, wanted))], subjects=wanted)


def _rows_match(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether each subject deviates from the others alike in both, or one has no deviations."""
    deviations, is_sorted = [], True
    for values in (first, second):
        flat = values.reshape(len(values), -1)
        if not (np.fmax.reduce(flat) > np.fmin.reduce(flat)).any():
            return True
        steps = np.diff(mean_of_scored(flat, axis=1))
        is_sorted &= bool((steps >= 0).all() or (steps <= 0).all())
        deviations.append(np.nan_to_num(flat - mean_of_scored(flat, axis=0)))
    if is_sorted:  # Any two groups agree once each is sorted.
        return False
    similarity = deviations[0] @ deviations[1].T
    rows = np.arange(len(similarity))
    orders = np.random.default_rng(0).permuted(np.tile(rows, (_N_PAIRINGS, 1)), axis=1)
    null = similarity[rows, np.vstack([rows, orders])].sum(axis=1)
    return bool(permutation_pvalue(null, scale=np.abs(similarity).max()) <= _PAIRING_LEVEL)


def check_paired(first: Sample, second: Sample, paired: bool | None) -> bool:
    """Return whether two samples are to be paired; raise if they cannot be, or in doubt."""
    check_choice(paired, "paired", (None, True, False))
    if paired is not None and not paired:
        return False
    way_out = "For two groups of different subjects, pass paired=False."
    if len(first.values) != len(second.values):
        raise ValueError(
            f"baseline must have the subjects of the first argument, but has {len(second.values)} "
            f"for {len(first.values)}. {way_out}"
        )
    labels = [sample.subjects for sample in (first, second)]
    if None not in labels and labels[0] != labels[1]:
        raise ValueError(
            f"baseline has the subjects {brief(labels[1])}, but they must be "
            f"{brief(labels[0])}, in that order. {way_out}"
        )
    if (
        paired is None
        and not all(map(are_names, labels))
        and first.values.shape == second.values.shape
        and not _rows_match(first.values, second.values)
    ):
        raise ValueError(
            "Nothing in their names or values shows that the rows of the two arguments are the "
            f"same subjects. If they are, pass paired=True. {way_out}"
        )
    return True
