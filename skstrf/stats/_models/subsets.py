"""Restrict the data, and an estimator's per-feature parameters, to some of the features."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, clone

from ..._inputs import Selection, find_features, read_bands, read_features
from ...features import TrialScaler
from .held_out import SubjectData


def describe_features(data: SubjectData) -> tuple[np.ndarray | None, int]:
    """Return the names and the number of the columns of ``X``."""
    if isinstance(data.x[0], Mapping):
        raise ValueError(
            "X holds records, which have no columns to select. Give each model its own pipeline, "
            "with a TrialUnion of the features it uses."
        )
    first = read_features(data.x[:1], nan_remedy=None)
    return first.names, first.n_columns


def columns_of(wanted: Selection | slice | None, data: SubjectData) -> list[int]:
    """Return the sorted columns of ``X`` that a selection means; None means all."""
    names, count = describe_features(data)
    return sorted(set(range(count) if wanted is None else find_features(wanted, names, count)))


def _narrow_parameters(
    model: BaseEstimator, kept: list[int], names: np.ndarray | None, count: int
) -> None:
    params = model.get_params(deep=False)
    for key in ("tmin", "tmax"):
        value = params.get(key)
        if isinstance(value, Mapping) and names is not None:
            used = {k: v for k, v in value.items() if any(n.startswith(k) for n in names[kept])}
            model.set_params(**{key: used})
        elif np.shape(value) == (count,):
            model.set_params(**{key: np.asarray(value)[kept]})
    if isinstance(bands := params.get("bands"), Mapping):
        members = read_bands(bands, count, names)
        places = {band: np.flatnonzero(np.isin(kept, own)) for band, own in members.items()}
        model.set_params(bands={band: own.tolist() for band, own in places.items() if own.size})


def restrict(
    estimator: BaseEstimator, wanted: Selection | None, data: SubjectData
) -> tuple[BaseEstimator, SubjectData]:
    """Keep the ``wanted`` columns of ``X``, with their lag windows and bands."""
    if wanted is None:
        return estimator, data
    (names, count), kept = describe_features(data), columns_of(wanted, data)
    if len(kept) == count:
        return estimator, data
    estimator = clone(estimator)
    *before, last = [step for _, step in getattr(estimator, "steps", [("", estimator)])]
    # After any other transformer, the last step's features are not the columns of X.
    if all(isinstance(step, TrialScaler | OneToOneFeatureMixin) for step in before):
        _narrow_parameters(last, kept, names, count)
    trials = [x.iloc[:, kept] if hasattr(x, "iloc") else np.asarray(x)[:, kept] for x in data.x]
    return estimator, replace(data, x=trials)
