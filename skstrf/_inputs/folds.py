"""Turn an estimator's ``cv`` argument into masks of training and test rows."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import GroupKFold, check_cv

from .._utils import check_count
from .aliases import CV, Groups
from .labels import HOW_TO_PASS_GROUPS, encode_groups
from .repeats import find_repeats
from .trials import Trials


@dataclass(frozen=True)
class Folds:
    """Pairs of index arrays over samples, each of which stands for ``sizes`` rows."""

    pairs: list[tuple[np.ndarray, np.ndarray]]
    sizes: np.ndarray

    def __len__(self) -> int:
        return len(self.pairs)

    def __iter__(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for train, test in self.pairs:
            yield np.repeat(train, self.sizes), np.repeat(test, self.sizes)


def _as_mask(indices: ArrayLike, n_samples: int, unit: str) -> np.ndarray:
    indices = np.asarray(indices)
    if indices.dtype == bool and indices.shape == (n_samples,):
        indices = np.flatnonzero(indices)
    if not indices.size or indices.dtype.kind not in "iu":
        raise ValueError(f"Each side of a fold in cv must be a non-empty array of {unit} indices.")
    if not 0 <= indices.min() <= indices.max() < n_samples:
        raise ValueError(
            f"cv has indices from {indices.min()} to {indices.max()}, but X has {n_samples} "
            f"{unit}s. Inside an outer cross-validation X is only a part: pass a splitter."
        )
    counts = np.bincount(indices.astype(np.intp), minlength=n_samples)
    if counts.max() > 1:
        raise ValueError(f"A fold in cv lists {unit} {counts.argmax()} twice. List each once.")
    return counts > 0


def _is_scattered(mask: np.ndarray) -> bool:
    """Tell whether ``mask`` has over 10 runs, of under 5 samples on average."""
    n_runs = np.count_nonzero(np.diff(mask, prepend=False) & mask)
    return bool(n_runs > max(10, mask.sum() / 5))


def contiguous_blocks(
    n_samples: int, n_splits: int, gap: int = 0
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Hold out each block in turn, and train on what lies more than ``gap`` samples from it."""
    samples = np.arange(n_samples)
    if n_samples < n_splits:
        raise ValueError(
            f"Cannot cut {n_samples} sample(s) into {n_splits} blocks. Use fewer "
            "splits, or cut long trials with as_trials(..., n_blocks=)."
        )
    folds = [
        (samples[(samples < test[0] - gap) | (samples > test[-1] + gap)], test)
        for test in np.array_split(samples, n_splits)
    ]
    if not all(train.size for train, _ in folds):
        raise ValueError(
            f"gap={gap} leaves a fold none of the {n_samples} samples to train on. "
            "With trial input, gap counts whole trials."
        )
    return folds


def _split_by_count(
    count: int, n_samples: int, groups: Groups | None, unit: str
) -> Iterable[tuple[np.ndarray, np.ndarray]]:
    samples = np.arange(n_samples)
    if groups is not None:
        labels = encode_groups(groups)[:, -1]
        if not labels.any():
            raise ValueError(
                "groups has one label only, so no group can be held out. Fit without groups; with "
                "metadata routing on, call model.set_fit_request(groups=False) to keep them to "
                "the outer splitter."
            )
        return GroupKFold(min(count, labels.max() + 1)).split(samples, groups=labels)
    return contiguous_blocks(n_samples, min(count, n_samples) if unit == "trial" else count)


def read_folds(cv: CV, trials: Trials, groups: Groups | None = None) -> Folds:
    """Split trials, or the time points of a single recording.

    A count gives contiguous blocks of samples, or whole groups if there are ``groups``; with
    fewer trials or groups than folds, each is held out once.
    """
    lone = len(trials.arrays) == 1 and isinstance(cv, Integral) and groups is None
    by_time = trials.layout == "single" or lone
    sizes = np.ones(trials.lengths[0], dtype=int) if by_time else trials.lengths
    unit, samples = "time point" if by_time else "trial", np.zeros((len(sizes), 1))
    if groups is not None and len(groups) != len(sizes):
        raise ValueError(
            f"groups has {len(groups)} labels but X has {len(sizes)} {unit}s. Give one for each."
        )
    if isinstance(cv, Integral):
        pairs = _split_by_count(check_count(cv, "cv", minimum=2), len(sizes), groups, unit)
    else:
        pairs = check_cv(cv).split(samples, None, groups)
    try:
        masks = [(_as_mask(a, len(sizes), unit), _as_mask(b, len(sizes), unit)) for a, b in pairs]
    except ValueError as error:
        if groups is None and "'groups' parameter should not be None" in str(error):
            raise ValueError(f"cv={cv!r} needs groups. {HOW_TO_PASS_GROUPS}") from error
        raise
    if not masks:
        raise ValueError("cv gave no folds. A generator can be used only once: pass a list.")
    for index, (train, test) in enumerate(masks):
        if (shared := train & test).any():
            raise ValueError(
                f"Fold {index} of cv both trains and tests on {unit} {shared.argmax()}, so its "
                "score would not be held out. Keep the two sides apart."
            )
    if by_time and any(_is_scattered(test) for _, test in masks):
        raise ValueError(
            "cv holds out scattered time points, as shuffling does. Their neighbours are trained "
            "on and share their noise, so scores would be too high and penalties too small. Hold "
            "out blocks, with a count as cv or with ContiguousBlockSplit."
        )
    return Folds(masks, sizes)


def _teach_each_other(stimuli: list[np.ndarray]) -> bool:
    """Tell whether some column varies in two of the stimuli."""
    varies = [np.fmax.reduce(trial) > np.fmin.reduce(trial) for trial in stimuli]
    return bool((np.sum(varies, axis=0) > 1).any())


def _blocks_of_time(count: int, lengths: np.ndarray, labels: np.ndarray) -> Folds:
    """Hold out the same stretch of every copy of a stimulus, even of one that ends early."""
    longest = np.array([lengths[labels == label].max() for label in range(labels.max() + 1)])
    bounds = np.minimum(np.outer(longest[labels], np.arange(count + 1)) // count, lengths[:, None])
    blocks = np.tile(np.arange(count), len(lengths))
    return Folds([(blocks != b, blocks == b) for b in range(count)], np.diff(bounds).ravel())


def search_folds(cv: CV, x: Trials, y: Trials, groups: Groups | None = None) -> Folds:
    """Split as `read_folds` does, but let a count keep the repeats of a stimulus together.

    Otherwise a model would be rewarded for memorising the response to that stimulus.
    """
    if groups is not None or not isinstance(cv, Integral) or len(x.arrays) == 1:
        return read_folds(cv, x, groups)
    labels, in_x = find_repeats(x.arrays, y.arrays, plain=False)
    firsts = np.unique(labels, return_index=True)[1]
    if len(firsts) == len(labels):
        return read_folds(cv, x)
    if _teach_each_other([(x if in_x else y).arrays[first] for first in firsts]):
        return read_folds(cv, x, labels)
    return _blocks_of_time(check_count(cv, "cv", minimum=2), x.lengths, labels)
