"""Scale predictors so that one penalty treats them alike."""

from collections.abc import Sequence

import numpy as np

from ...features import TrialScaler


class BalancedScaler(TrialScaler):
    """Give each predictor a total variance of 1, since more columns would lighten its penalty.

    ``widths`` has, for each column, the number of columns of the predictor that it belongs to.
    """

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        self.widths = widths

    def _fit(self, trials: list[np.ndarray]) -> None:
        plain = TrialScaler().fit(trials)
        self.mean_, self.scale_ = plain.mean_, plain.scale_ * np.sqrt(self.widths)
