"""Fit ridge models, alone or after a scaler, to subsets of a subject's trials and features."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline

from ..._engine import (
    STIMULI,
    Agreement,
    CellSums,
    LagWindows,
    Models,
    ModelSums,
    PrimalProblem,
    Recording,
    SharedProblem,
    agreement,
    choose_form,
    convolve,
)
from ..._inputs import (
    Folds,
    Stimuli,
    Trials,
    match_lengths,
    read_features,
    read_folds,
    search_folds,
)
from ..._storage import fingerprint
from ..._utils import require_memory
from ...features import TrialScaler
from ..linear import check_lengths
from .banded import BandedRidgeTRFCV
from .base import BaseRidgeSearch, BaseRidgeTRF, Task
from .estimators import RidgeTRF, RidgeTRFCV

Pair = tuple[np.ndarray, np.ndarray]

# Up to this many trials each is a cell, and then every model and fit can use the same sums.
_MAX_SINGLE = 32
_MAX_VALUES = 2**25  # 256 MB


def _split_steps(estimator: BaseEstimator) -> tuple[TrialScaler | None, BaseRidgeTRF] | None:
    """Return the scaler, if any, and the TRF, provided that shared sums give their result."""
    steps = [step for _, step in estimator.steps] if type(estimator) is Pipeline else [estimator]
    *before, trf = steps
    if len(before) > 1 or type(trf) not in (RidgeTRF, RidgeTRFCV, BandedRidgeTRFCV):
        return None
    if trf.fit_intercept is not True or trf.device is not None:
        return None
    if not before:
        return None, trf
    # A subclass may find other scales, as long as it applies them in the same way.
    scaler, methods = before[0], ("transform", "fit_transform", "_transform_trial")
    same = all(getattr(type(scaler), m, None) is getattr(TrialScaler, m) for m in methods)
    # Padding with the mean makes the scaler's shift irrelevant.
    return (scaler, trf) if same and not scaler.per_trial and trf.padding == "mean" else None


class _Model:
    """An estimator's steps, with its features. ``X`` has them as the estimator would get them."""

    def __init__(
        self, scaler: TrialScaler | None, trf: BaseRidgeTRF, X: Stimuli, x: Trials, digest: object
    ) -> None:
        self.scaler, self.trf, self.X, self.x, self.digest = scaler, trf, X, x, digest

    def factors(self, trials: np.ndarray) -> np.ndarray | None:
        """Return what the scaler multiplies each feature by, if it is fitted on ``trials``."""
        if self.scaler is None:
            return None
        key = self.digest, self._settings, trials.tobytes()
        X = [self.X[trial] for trial in trials]
        return STIMULI.get(key, lambda: 1 / clone(self.scaler).fit(X).scale_.astype(float))

    def compare(self, models: Models, pad: np.ndarray, trials: np.ndarray, y: Trials) -> Agreement:
        """Predict ``trials``, and compare that with the response."""
        x, windows = read_features([self.X[trial] for trial in trials]).arrays, self.windows
        kernels = models.kernels.reshape(-1, *windows.support.shape)
        predicted = convolve(x, windows.lags, kernels, models.intercepts, pad, windows.support)
        true = [y.arrays[trial] for trial in trials]
        return agreement(true, [p[: len(t)] for p, t in zip(predicted, true, strict=True)])

    @cached_property
    def _settings(self) -> str:
        return fingerprint(self.scaler)

    @cached_property
    def names(self) -> np.ndarray | None:
        """The names of the features, if they reach the TRF."""
        if self.scaler is None or self.x.names is None:
            return self.x.names
        return read_features(clone(self.scaler).fit_transform([self.X[0]])).names

    @cached_property
    def windows(self) -> LagWindows:
        return self.trf._read_windows(replace(self.x, names=self.names))


class SharedFits:
    """One subject's trials, whose sums are taken once for all ridge models and folds.

    `scores` and `fit` return None where the sums do not serve, or would save no work. An estimator
    sees only the ``columns`` of ``X``, which it is also given as ``subset``.
    """

    def __init__(self, X: Stimuli, y: Trials) -> None:
        self._X, self._y, self._sums = X, y, dict[bytes, CellSums]()

    @cached_property
    def _data(self) -> tuple[Trials, Trials, Recording] | None:
        if any(trial.ndim > 2 for trial in self._y.arrays):
            return None
        try:
            x, y = match_lengths(read_features(self._X), self._y)
        except (TypeError, ValueError):
            return None  # The estimator may accept this, or else it says what is wrong.
        return x, y, Recording(x.arrays, y.arrays)

    def serves(self, estimator: BaseEstimator) -> bool:
        """Tell whether ``estimator`` and the data are of the kinds that can share sums."""
        return _split_steps(estimator) is not None and self._data is not None

    def _read(
        self, estimator: BaseEstimator, columns: np.ndarray, subset: Stimuli
    ) -> tuple[_Model, Trials, Recording] | None:
        if (steps := _split_steps(estimator)) is None or self._data is None:
            return None
        x, y, recording = self._data
        own = x if len(columns) == x.n_columns else match_lengths(read_features(subset), y)[0]
        # The scaler also sees the samples that are cropped.
        cropped = [
            np.asarray(trial)[n:].tobytes() for trial, n in zip(subset, x.lengths, strict=True)
        ]
        model = _Model(*steps, subset, own, (recording.digest, columns.tobytes(), *cropped))
        model.trf._read_scoring()
        check_lengths(own, model.windows, model.trf.sfreq)
        return None if x.lengths.min() <= len(model.windows.lags) else (model, y, recording)

    def _inner_folds(
        self, model: _Model, y: Trials, trials: np.ndarray, groups: np.ndarray | None, repeats: bool
    ) -> Folds | None:
        if not isinstance(model.trf, BaseRidgeSearch):
            return None
        x, y = (replace(side, arrays=[side.arrays[t] for t in trials]) for side in (model.x, y))
        return (
            search_folds(model.trf.cv, x, y, groups)
            if repeats
            else read_folds(model.trf.cv, x, groups)
        )

    def _model_sums(
        self,
        model: _Model,
        recording: Recording,
        columns: np.ndarray,
        fits: Sequence[tuple[np.ndarray, Folds | None]],
        tests: Sequence[np.ndarray] = (),
    ) -> ModelSums | None:
        """Return sums over cells that these training trials and folds leave whole."""
        trf, lags, n_trials = model.trf, model.windows.lags, len(recording.x)
        n_weights, n_channels = trf._design(model.windows).n_weights, len(recording.y_centre)
        sets, backend = list(tests), trf._backend(model.x.dtype)
        for trials, folds in fits:
            n_rows, groups = recording.lengths[trials].sum(), recording.groups_in(trials)
            form = choose_form(
                n_rows, n_weights, n_channels, len(groups), trf._count_alphas(), backend
            )
            if form is not PrimalProblem or not groups:
                return None
            sets.append(trials)
            if folds is not None and len(folds.sizes) == len(trials) > _MAX_SINGLE / 2:
                sets += [trials[side] for pair in folds.pairs for side in pair]
        cells = np.arange(n_trials)
        if n_trials > _MAX_SINGLE:
            members = np.array([np.isin(cells, own) for own in sets])
            cells = np.unique(members, axis=1, return_inverse=True)[1].ravel()
        width, n_columns = len(recording.centre) + 2, len(columns) * len(lags)
        if (cells.max() + 1) * (n_channels + 2 * width) * width * len(lags) > _MAX_VALUES:
            return None
        require_memory(
            8 * n_columns * (5 * n_columns + 6 * n_channels),
            what=f"Fitting {len(columns):,} features x {len(lags):,} lags",
            remedy="Use a shorter lag window, a lower sampling rate or fewer features.",
        )
        if (key := lags[[0, -1]].tobytes() + cells.tobytes()) not in self._sums:
            self._sums[key] = CellSums(recording, lags, cells)
        return ModelSums(self._sums[key], columns)

    def scores(
        self,
        estimator: BaseEstimator,
        columns: np.ndarray,
        subset: Stimuli,
        pairs: Sequence[Pair],
        groups: Sequence[np.ndarray | None],
        scoring: str,
        *,
        repeats: bool,
    ) -> np.ndarray | None:
        """Return held-out scores, (n_folds, n_channels), for (train, test) ``pairs`` of trials.

        ``groups`` has each fold's labels for the inner search. ``repeats`` tells whether any
        stimulus may be repeated.
        """
        if (found := self._read(estimator, columns, subset)) is None:
            return None
        model, y, recording = found
        fits = [
            (train, self._inner_folds(model, y, train, own, repeats))
            for (train, _), own in zip(pairs, groups, strict=True)
        ]
        sums = self._model_sums(model, recording, columns, fits, [test for _, test in pairs])
        if sums is None:
            return None
        trf, channels = clone(model.trf), np.arange(y.n_columns)
        scores, padded = np.full((len(pairs), len(channels)), np.nan), trf.padding == "mean"
        plain = trf._design(model.windows)
        for row, (train, folds), (_, test) in zip(scores, fits, pairs, strict=True):
            if not recording.rows[recording.rows_of(test)].any():
                continue
            design = trf._design(model.windows, model.factors(train))
            problem = SharedProblem(sums, train, design, pad_with_mean=padded, mean_only=True)
            models = trf._solve(Task(problem, model.names, folds))
            trf._warn_if_singular(models)
            pad = problem.pad(problem.signal.all_rows())
            if model.windows.lags[0] < 0 and any(len(subset[t]) > len(y.arrays[t]) for t in test):
                # A prediction looks ahead into the samples of X that the sums have cropped.
                sums_of_test = model.compare(models, pad + problem.signal.centre, test, y)
            else:
                held_out = SharedProblem(sums, test, plain, pad_with_mean=padded)
                sums_of_test = held_out.judge(held_out.rows, pad).agreement(
                    channels, models.kernels[None], models.intercepts[None]
                )
            row[:] = sums_of_test.score(scoring).ravel()
        return scores

    def fit(
        self,
        estimator: BaseEstimator,
        columns: np.ndarray,
        subset: Stimuli,
        groups: np.ndarray | None,
        *,
        repeats: bool,
    ) -> BaseEstimator | None:
        """Fit ``estimator`` itself on all trials."""
        if (found := self._read(estimator, columns, subset)) is None:
            return None
        model, y, recording = found
        trials, scaler, trf = np.arange(len(y.arrays)), model.scaler, model.trf
        folds = self._inner_folds(model, y, trials, groups, repeats)
        if (sums := self._model_sums(model, recording, columns, [(trials, folds)])) is None:
            return None
        responses = [trial[:, 0] if y.one_dimensional else trial for trial in self._y.arrays]
        training = trf._prepare(
            subset if scaler is None else scaler.fit_transform(subset), responses
        )
        design = trf._design(training.windows, model.factors(trials))
        problem = SharedProblem(sums, trials, design, pad_with_mean=trf.padding == "mean")
        models = trf._solve(Task(problem, training.x.names, folds))
        if scaler is not None:
            kernels = models.kernels.reshape(len(models.kernels), len(columns), -1)
            intercepts = models.intercepts + kernels.sum(axis=2) @ scaler.mean_
            models = Models(kernels * scaler.scale_[:, None], intercepts, models.singular)
        trf._set_ridge_model(training, models)
        return estimator
