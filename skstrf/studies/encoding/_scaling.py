"""Scale predictors so that one penalty treats them alike."""

from collections.abc import Sequence

import numpy as np

from ...features import TrialScaler


class BalancedScaler(TrialScaler):
    """Give each predictor a total variance of 1, since more columns would lighten its penalty.

    ``owners`` numbers, for each column, the predictor that it belongs to. A column that never
    changes does not count, since it may be there only for another subject's stimuli.
    """

    def __init__(self, owners: Sequence[int]) -> None:
        super().__init__()
        self.owners = owners

    def _fit(self, trials: list[np.ndarray]) -> None:
        plain, owners = TrialScaler().fit(trials), np.asarray(self.owners)
        varies = (
            np.ptp([bound(x, axis=0) for x in trials for bound in (np.min, np.max)], axis=0) > 0
        )
        widths = np.bincount(owners, varies)[owners].clip(1)
        self.mean_, self.scale_ = plain.mean_, plain.scale_ * np.sqrt(widths)
