"""Join the outputs of several transformers, trial by trial."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.utils import Bunch, Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from .._inputs import (
    LENGTH_TOLERANCE,
    Names,
    Stimuli,
    TrialsLike,
    TrialsOut,
    check_features,
    forget_features,
    object_array,
    read_features,
    remember_features,
    split_trials,
)
from ._base import TrialTransformer
from ._records import has_rate, is_path, list_sounds
from ._scaler import TrialScaler


def _field(trial: Any, index: int, field: Any) -> Any:
    try:
        if isinstance(trial, Mapping) and field == "audio" and "excerpt" in trial:
            return {name: trial[name] for name in ("audio", "excerpt")}  # else all would be heard
        if isinstance(trial, Mapping) or hasattr(trial, "columns"):
            return trial[field]
        return np.asarray(trial)[:, field]
    except (KeyError, IndexError, TypeError) as error:
        known = f"It has {list(trial.keys())}." if hasattr(trial, "keys") else "It is an array."
        raise ValueError(f"Trial {index} has no field {field!r}. {known}") from error


def _select(X: Stimuli, field: str | None) -> Any:
    if field is None:
        return X
    trials, layout = split_trials(X)
    parts = [_field(trial, index, field) for index, trial in enumerate(trials)]
    parts = [part.to_frame() if hasattr(part, "to_frame") else part for part in parts]
    if layout == "single":
        return parts[0] if np.ndim(parts[0]) == 2 else parts[0][:, None]
    return object_array(parts)


class TrialUnion(TrialTransformer):
    """Apply several transformers and put their features side by side.

    Parameters
    ----------
    transformer_list : list of (name, transformer) or (name, transformer, field)
        The branches. ``field`` is the key to read from each record, or the columns to read from
        each DataFrame or array; without it a branch gets whole trials. A transformer may be a
        Pipeline, ``"passthrough"`` or ``"drop"``. Branches must give the same rate; outputs that
        differ by up to 2 samples are cropped at the end. Features are named ``name__feature``,
        and parameters ``name__parameter``.

    Attributes
    ----------
    named_transformers_ : Bunch
        The fitted copy of each branch that is not dropped.

    Examples
    --------
    >>> records = [{"envelope": np.arange(4.0), "pitch": np.ones((4, 2))}]
    >>> union = TrialUnion(
    ...     [("loud", TrialScaler(), "envelope"), ("pitch", "passthrough", "pitch")]
    ... )
    >>> union.fit_transform(records)[0].shape
    (4, 3)
    >>> union.get_feature_names_out().tolist()
    ['loud__x0', 'pitch__x0', 'pitch__x1']
    """

    def __init__(self, transformer_list: Sequence[tuple[Any, ...]]) -> None:
        self.transformer_list = transformer_list

    def _named(self) -> dict[str, BaseEstimator | str]:
        """Map names to transformers; nothing if the list is malformed, which ``fit`` reports."""
        try:
            return {name: transformer for name, transformer, *_ in self.transformer_list}
        except (TypeError, ValueError):
            return {}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters; if ``deep``, also each branch and its own."""
        params = super().get_params(deep=False)
        for name, transformer in self._named().items() if deep else ():
            params[name] = transformer
            if hasattr(transformer, "get_params"):
                params |= {f"{name}__{k}": v for k, v in transformer.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters, replace a branch by its name, or set ``name__parameter``."""
        self.transformer_list = params.pop("transformer_list", self.transformer_list)
        if params.keys() & self._named().keys():
            self.transformer_list = [
                (name, params.pop(name, old), *field) for name, old, *field in self.transformer_list
            ]
        return super().set_params(**params)

    def _branches(self) -> list[tuple[Any, ...]]:
        names = list(self._named())
        if not names or any(len(branch) > 3 for branch in self.transformer_list):
            raise ValueError(
                "transformer_list must be a list of (name, transformer) or (name, transformer, "
                f"field); got {self.transformer_list!r}."
            )
        if len(names) < len(self.transformer_list) or any("__" in name for name in names):
            raise ValueError("The names of the branches must differ, and must not contain '__'.")
        branches = [(*branch, None)[:3] for branch in self.transformer_list if branch[1] != "drop"]
        if not branches:
            raise ValueError("Every branch is dropped. Keep at least one.")
        return branches

    def _check_input(self, X: Stimuli, *, reset: bool) -> None:
        """Treat arrays as any transformer does; records and sounds are left to the branches."""
        items = list_sounds(X)[0]
        if any(field is not None for *_, field in self._branches()):
            is_plain = not hasattr(items[0], "columns")
        else:  # mono may stand beside stereo
            is_plain = len({item.shape[1:] or (1,) for item in items if hasattr(item, "shape")}) < 2
        if not is_plain or any(isinstance(i, Mapping) or is_path(i) or has_rate(i) for i in items):
            if reset:
                forget_features(self)
        elif reset or hasattr(self, "n_features_in_"):
            trials = read_features(X, nan_remedy=None, keep_integers=True)
            (remember_features if reset else check_features)(self, trials)

    def _fit_branches(self, X: Stimuli, y: TrialsLike | None, method: str) -> list[Any]:
        self._check_input(X, reset=True)
        fitted, outputs = Bunch(), []
        for name, transformer, field in self._branches():
            if transformer == "passthrough":
                transformer = TrialScaler(with_mean=False, with_std=False)
            fitted[name] = clone(transformer)
            outputs.append(getattr(fitted[name], method)(_select(X, field), y))
        self.named_transformers_ = fitted
        return outputs

    def _join(self, outputs: list[Any], X: Stimuli) -> TrialsOut:
        branches = [read_features(output, nan_remedy=None).arrays for output in outputs]
        joined, (items, layout) = [], list_sounds(X)
        for index, parts in enumerate(zip(*branches, strict=True)):
            lengths = dict(zip(self.named_transformers_, map(len, parts), strict=True))
            n_times = min(lengths.values())
            if max(lengths.values()) - n_times > LENGTH_TOLERANCE:
                trial = items[index]
                sound = trial.get("audio") if isinstance(trial, Mapping) else None
                also = f", and the trial the duration of {sound}" if is_path(sound) else ""
                raise ValueError(
                    f"For trial {index} the branches give different numbers of samples: {lengths}. "
                    f"Give every branch the same output rate (sfreq_out){also}."
                )
            joined.append(np.hstack([part[:n_times] for part in parts]))
        return self._pack(joined, layout, X)

    def fit(self, X: Stimuli, y: TrialsLike | None = None) -> Self:
        """Fit a copy of each branch on ``X``: an array, trials or records."""
        self._fit_branches(X, y, "fit")
        return self

    def fit_transform(self, X: Stimuli, y: TrialsLike | None = None) -> TrialsOut:
        """Fit and transform, computing each branch once."""
        return self._join(self._fit_branches(X, y, "fit_transform"), X)

    def transform(self, X: Stimuli) -> TrialsOut:
        """Return the branches' features side by side, in the layout of ``X``."""
        check_is_fitted(self, "named_transformers_")
        self._check_input(X, reset=False)
        fitted = self.named_transformers_
        return self._join([fitted[n].transform(_select(X, f)) for n, _, f in self._branches()], X)

    def get_feature_names_out(self, input_features: Names | None = None) -> np.ndarray:
        """Name each output feature ``branch__feature``."""
        check_is_fitted(self, "named_transformers_")
        names = []
        for name, _, field in self._branches():
            given = input_features if field is None and hasattr(self, "n_features_in_") else None
            own = self.named_transformers_[name].get_feature_names_out(given)
            names += [f"{name}__{feature}" for feature in own]
        return np.array(names, dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        steps = [step for step in self._named().values() if hasattr(step, "__sklearn_tags__")]
        tags.input_tags.allow_nan = all(get_tags(step).input_tags.allow_nan for step in steps)
        return tags
