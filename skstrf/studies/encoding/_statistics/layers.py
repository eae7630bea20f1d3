"""Compare the layers of a pretrained model."""

import numpy as np
import pandas as pd

from ...._utils import mean_of_scored
from .._fits import LAYER, Fits
from .._plan import Plan


def choose_in_training(inner: np.ndarray, outer: np.ndarray) -> np.ndarray:
    """Score each channel with the layer that did best within each fold's training data.

    Both are (n_layers, n_folds, n_channels). The largest of the held-out scores would be too high,
    the more so the more layers there are.
    """
    chosen = np.nan_to_num(inner, nan=-np.inf).argmax(axis=0)
    return mean_of_scored(np.take_along_axis(outer, chosen[None], axis=0)[0], axis=0)


def tabulate_layers(plan: Plan, fits: Fits) -> dict[str, pd.DataFrame]:
    """Give each layer's mean score over channels, and each channel's best layer."""
    curves, best = [], []
    for model, predictor in plan.layered:
        layers = np.array(list(predictor.layers))
        for case in fits.cases:
            results = [fits.get(case, LAYER, f"{model} {predictor.name} {n}") for n in layers]
            inner, outer = (np.array([own[k] for own in results]) for k in ("inner", "folds"))
            labels = dict(zip(["subject", *plan.within], case, strict=True))
            labels |= {"model": model, "predictor": predictor.name}
            scores, chosen = mean_of_scored(outer, axis=1), choose_in_training(inner, outer)
            means = mean_of_scored(scores, axis=1)
            curves.append(pd.DataFrame(labels | {"layer": layers, "score": means}))
            top = layers[np.nan_to_num(scores, nan=-np.inf).argmax(axis=0)]
            columns = {"channel": results[0]["channels"], "layer": top, "score": chosen}
            best.append(pd.DataFrame(labels | columns).dropna(subset="score"))
    named = {"layers": curves, "best_layers": best}
    return {name: pd.concat(own, ignore_index=True) for name, own in named.items() if own}
