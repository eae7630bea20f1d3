"""Cross-validation over contiguous blocks."""

from collections.abc import Iterator

import numpy as np
from sklearn.model_selection import BaseCrossValidator

from .._inputs import Groups, Stimuli, TrialsLike, contiguous_blocks
from .._utils import check_count


class ContiguousBlockSplit(BaseCrossValidator):
    """Hold out each of several contiguous blocks, with a gap around it.

    Neighbouring time points of a recording are correlated, so shuffled folds leak. The test
    blocks cover every sample once; the gap comes out of the training side.

    Parameters
    ----------
    n_splits : int, default=5
        Number of blocks.
    gap : int, default=0
        Samples left out of training on each side of the test block. These are scikit-learn's
        samples: time points for 2-D input, but whole trials for trial input.

    Examples
    --------
    >>> for train, test in ContiguousBlockSplit(3, gap=1).split(np.zeros((6, 1))):
    ...     print(train, test)
    [3 4 5] [0 1]
    [0 5] [2 3]
    [0 1 2] [4 5]
    """

    def __init__(self, n_splits: int = 5, *, gap: int = 0) -> None:
        self.n_splits = check_count(n_splits, "n_splits", minimum=2)
        self.gap = check_count(gap, "gap (in samples, not seconds)", minimum=0)

    def split(
        self, X: Stimuli, y: TrialsLike | None = None, groups: Groups | None = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the training and test indices of each fold. ``y`` and ``groups`` are ignored."""
        n_samples = X.shape[0] if hasattr(X, "shape") else len(X)
        yield from contiguous_blocks(n_samples, self.n_splits, self.gap)

    def get_n_splits(
        self, X: Stimuli | None = None, y: TrialsLike | None = None, groups: Groups | None = None
    ) -> int:
        """Return the number of folds."""
        return self.n_splits
