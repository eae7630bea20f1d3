"""Cross-validate as Eelbrain does: join the folds' predictions, and average their kernels."""

import numpy as np

from ...._trf import get_kernel
from ...._utils import mean_of_scored
from ....metrics import corrcoef, proportion_explained
from ....stats import Unit
from ..._work import Result
from .repeats import only


def fit_pooled(unit: Unit) -> Result:
    """Return the folds' mean ``scores`` and ``kernel``, and the ``pooled`` scores by column."""
    inputs, measured, predicted, scores, kernels = unit.inputs(), [], [], [], []
    X, y = inputs["X"], inputs["y"]
    for train, test in inputs["folds"]:
        model = only(unit, train).fit()
        if not (hasattr(model[-1], "coef_") and hasattr(model[-1], "times_")):
            raise ValueError(
                f"The study needs kernels, but {type(model[-1]).__name__} has no coef_ and times_. "
                "Pass a TRF estimator by itself: the study scales the predictors."
            )
        kernels.append(get_kernel(model))
        truth = [y[i] for i in test]
        guess = [np.asarray(p, np.float32) for p in model.predict([X[i] for i in test])]
        is_empty = all(np.isnan(trial).all() for trial in truth)
        scores.append(
            np.full(truth[0].shape[1], np.nan) if is_empty else inputs["scoring"](truth, guess)
        )
        measured += truth
        predicted += guess
    kernel = dict(kernels[0], coef_std_=None, output_names_=unit.data.y.names)
    return {
        "channels": np.array(unit.data.channels),
        "scores": mean_of_scored(np.array(scores), axis=0),
        "folds": np.array(scores),
        "pooled": {
            "pooled_r": corrcoef(measured, predicted),
            "percent_explained_l1": 100 * proportion_explained(measured, predicted, error="l1"),
        },
        "kernel": kernel | {"coef_": np.mean([k.coef_ for k in kernels], axis=0)},
    }
