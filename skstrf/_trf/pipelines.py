"""Look through pipelines and searches, and give a kernel the units of their input."""

import warnings
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import Bunch

from ..exceptions import DataWarning

if TYPE_CHECKING:
    from scipy.sparse import sparray


def _unwrap(
    estimator: BaseEstimator,
) -> tuple[list[BaseEstimator], BaseEstimator, list[BaseEstimator]]:
    """Return the steps that change ``X``, the model that they end in, and those that change y."""
    x_steps: list[Any] = []
    y_steps: list[Any] = []
    while True:
        if hasattr(estimator, "steps"):
            steps = [step for _, step in estimator.steps if step not in (None, "passthrough")]
            *before, estimator = steps or [None]
            x_steps += before
        elif hasattr(estimator, "best_estimator_"):
            estimator = estimator.best_estimator_
        elif hasattr(estimator, "estimator") and hasattr(estimator, "refit"):
            estimator = estimator.estimator
        elif hasattr(estimator, "regressor_") and hasattr(estimator, "transformer_"):
            y_steps.append(estimator.transformer_)
            estimator = estimator.regressor_
        else:
            return x_steps, estimator, y_steps


def final_step(estimator: object) -> Any:
    """Return the model that a pipeline or search ends in; anything else comes back as it is."""
    return _unwrap(estimator)[1]


def _flatten(steps: list[BaseEstimator]) -> list[BaseEstimator]:
    """Spell out nested pipelines and adapters, and drop the steps that do nothing."""
    from sklearn.preprocessing import FunctionTransformer

    from ..features import TrialAdapter

    flat = []
    for step in steps:
        if hasattr(step, "steps"):
            flat += _flatten([inner for _, inner in step.steps])
        elif isinstance(step, TrialAdapter):
            flat += _flatten([step.estimator_])
        elif isinstance(step, FunctionTransformer):
            flat += [step] * (step.func is not None)
        elif not (step is None or isinstance(step, str)):
            flat.append(step)
    return flat


def _gain(step: BaseEstimator) -> Any:
    """Return what a scaler multiplies each column by: NaN if that varies, None if it is none."""
    from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler

    from ..features import TrialScaler

    if isinstance(step, TrialScaler) and step.per_trial:
        return np.nan if step.with_std else 1.0
    if isinstance(step, MinMaxScaler):
        return step.scale_
    if isinstance(step, TrialScaler | StandardScaler | RobustScaler | MaxAbsScaler):
        return 1.0 if step.scale_ is None else 1 / step.scale_
    return None


@dataclass(frozen=True)
class _Units:
    """How the columns that a model saw derive from earlier ones, offsets aside.

    Attributes
    ----------
    matrix : sparse array of shape (n_seen, n_earlier)
    names : ndarray or None
        Of the earlier columns.
    scaled : bool
        Whether a scaler lies before them that could not be undone.
    """

    matrix: "sparray"
    names: np.ndarray | None = None
    scaled: bool = False


def _branches(step: BaseEstimator) -> list[tuple[str, BaseEstimator, int]]:
    """List the name, transformer and number of outputs of each branch of a union."""
    from sklearn.compose import ColumnTransformer
    from sklearn.pipeline import FeatureUnion

    from ..features import TrialUnion

    if isinstance(step, ColumnTransformer):
        spans = step.output_indices_
        found = [(n, t, spans[n].stop - spans[n].start) for n, t, _ in step.transformers_]
        return [branch for branch in found if branch[2]]
    if not isinstance(step, TrialUnion | FeatureUnion):
        return []
    named = step.named_transformers_ if isinstance(step, TrialUnion) else step.named_transformers
    flat = {name: _flatten([branch]) for name, branch in named.items() if branch != "drop"}
    try:
        widths = [len(steps[-1].get_feature_names_out()) for steps in flat.values()]
    except (AttributeError, IndexError):
        return [(name, named[name], 0) for name in flat]
    return [(name, named[name], width) for name, width in zip(flat, widths, strict=True)]


def _scales(steps: list[BaseEstimator]) -> bool:
    """Whether any of these steps, or of their branches, changes a column's scale."""
    return any(
        ((gain := _gain(step)) is not None and bool(np.any(gain != 1)))
        or _scales([branch for _, branch, _ in _branches(step)])
        for step in _flatten(steps)
    )


def _mixes(matrix: "sparray") -> bool:
    """Whether ``matrix`` does more than scale each column."""
    return matrix.shape[0] != matrix.shape[1] or matrix.count_nonzero() > np.count_nonzero(
        matrix.diagonal()
    )


def _trace(steps: list[BaseEstimator], n_columns: int, names: Any = None) -> _Units:
    """Go back through scalers and PCA, up to the step that made the features."""
    from scipy import sparse
    from sklearn.decomposition import PCA

    units, steps = _Units(sparse.eye_array(n_columns, format="csr"), names), _flatten(steps)
    while steps:
        step, gain = steps[-1], _gain(steps[-1])
        given = getattr(step, "feature_names_in_", None)
        if isinstance(step, PCA):
            spread = np.sqrt(step.explained_variance_[:, None]) if step.whiten else 1
            units = _Units(units.matrix @ sparse.csr_array(step.components_ / spread), given)
        elif gain is not None and np.isfinite(gain).all():
            gains = sparse.diags_array(np.full(units.matrix.shape[1], gain, dtype=float))
            units = _Units(units.matrix @ gains, units.names if given is None else given)
        else:
            break
        steps.pop()
    branches = _branches(steps[-1]) if steps else []
    if branches and all(width for *_, width in branches):
        parts = {}
        for name, branch, width in branches:
            passed = None if _flatten([branch]) else getattr(branch, "feature_names_in_", None)
            parts[name] = _trace([branch], width, passed)
        weights = getattr(steps[-1], "transformer_weights", None) or {}
        blocks = [weights.get(name, 1) * part.matrix for name, part in parts.items()]
        matrix, names = sparse.block_diag(blocks, format="csr"), units.names
        if names is None or _mixes(matrix):
            names = [
                f"{name}__{column}"
                for name, part in parts.items()
                for column in (range(part.matrix.shape[1]) if part.names is None else part.names)
            ]
        scaled = any(part.scaled for part in parts.values()) or _scales(steps[:-1])
        return _Units(units.matrix @ matrix, names, scaled)
    return replace(units, scaled=_scales(steps))


def _no_kernel(source: BaseEstimator, model: BaseEstimator) -> ValueError:
    """Say why the ``model`` that ``source`` ends in has no kernel."""

    def is_fitted(step: object) -> bool:
        return any(key.endswith("_") and key[0] != "_" for key in getattr(step, "__dict__", ()))

    while hasattr(source, "steps"):
        source = source.steps[-1][1]
    name = type(model).__name__
    if is_fitted(model):
        return ValueError(
            f"This {name} is fitted, but has no kernel over lags (coef_ and times_). End in a TRF, "
            "such as RidgeTRF, or pass kernels as an array with times=."
        )
    if is_fitted(source):
        return ValueError(f"The search kept no fitted {name}. Run it with refit=True.")
    return NotFittedError(
        f"This {name} has no coef_ and times_. Fit it first, or pass kernels as an array with "
        "times=."
    )


def _as_trf(steps: list[BaseEstimator], model: BaseEstimator) -> tuple[list[BaseEstimator], Any]:
    """Turn a TimeLagger and a linear model into a TRF. Returns it, and the steps before it."""
    from sklearn.decomposition import PCA

    from ..features import TimeLagger

    flat = _flatten(steps)
    for place in reversed(range(len(flat))):
        lagger, gain = flat[place], _gain(flat[place])
        if isinstance(lagger, TimeLagger):
            weights = np.atleast_2d(model.coef_)
            weights = weights @ _trace(flat[place + 1 :], weights.shape[1]).matrix
            coef = np.zeros((len(weights), *lagger.support_.shape))
            coef[:, lagger.support_] = weights
            names = getattr(lagger, "feature_names_in_", None)
            return flat[:place], Bunch(coef_=coef, times_=lagger.times_, feature_names_in_=names)
        if not (isinstance(lagger, PCA) or (gain is not None and np.isfinite(gain).all())):
            break
    return steps, model


def kernel_of(source: BaseEstimator | Bunch) -> tuple[Bunch, bool]:
    """Return what :func:`get_kernel` does, and whether a scaler's units remain in it."""
    x_steps, model, y_steps = _unwrap(source)
    if hasattr(model, "coef_") and not hasattr(model, "times_"):
        x_steps, model = _as_trf(x_steps, model)
    if not (hasattr(model, "coef_") and hasattr(model, "times_")):
        raise _no_kernel(source, model)
    if hasattr(model, "responses_"):
        # The filters of a CCA are no response, and its X is the recording.
        responses = Bunch(
            coef_=model.responses_,
            times_=model.response_times_,
            feature_names_in_=getattr(model, "output_names_", None),
            output_names_=np.array([f"Component {k}" for k in range(len(model.coef_))], object),
        )
        return kernel_of(responses)[0], _scales(x_steps)
    n_features = np.shape(model.coef_)[1]
    units = _trace(x_steps, n_features, getattr(model, "feature_names_in_", None))
    gains = [_gain(step) for step in _flatten(y_steps)]
    y_known = all(gain is not None and np.isfinite(gain).all() for gain in gains)
    y_gain = np.ones(len(model.coef_))
    for gain in gains if y_known else ():
        y_gain = y_gain * gain
    kernel = Bunch(
        times_=np.array(model.times_, dtype=float),
        feature_names_in_=None if units.names is None else np.array(units.names, dtype=object),
        output_names_=getattr(model, "output_names_", None),
        coef_std_=None,
    )
    for name in ("coef_", "coef_std_", "group_coef_", "group_coef_std_"):
        weights = getattr(model, name, None)
        # The deviation of a weighted sum of features would need their covariances.
        if weights is None or (name.endswith("std_") and _mixes(units.matrix)):
            continue
        weights = np.array(weights)
        if x_steps:
            n_outputs, _, n_lags = weights.shape
            flat = units.matrix.T @ weights.transpose(1, 0, 2).reshape(n_features, -1)
            weights = flat.reshape(-1, n_outputs, n_lags).transpose(1, 0, 2).astype(weights.dtype)
        if y_steps and name.startswith("coef_"):
            weights /= y_gain[:, None, None]
        kernel[name] = np.abs(weights) if name.endswith("std_") else weights
    kernel.update({n: getattr(model, n) for n in ("sensors_", "failed_") if hasattr(model, n)})
    return kernel, units.scaled or not y_known or (bool(y_steps) and "group_coef_" in kernel)


def get_kernel(model: BaseEstimator) -> Bunch:
    """Return the kernel of a fitted TRF or Pipeline, in the units of the data that it was given.

    A TRF behind a scaler has weights per standard deviation of each feature. This undoes
    :class:`~skstrf.features.TrialScaler`, scikit-learn's scalers and PCA, also in the branches of
    a union, and the scaler of a :class:`~sklearn.compose.TransformedTargetRegressor`. It stops at
    any other step, such as a spectrogram: the kernel is then per unit of that step's output.
    Every plot and test of kernels reads models this way, and also accepts the result.

    Parameters
    ----------
    model : fitted TRF, or a Pipeline or search that ends in one
        The model, which is not changed. A :class:`~skstrf.features.TimeLagger` and a linear model
        count as a TRF. A :class:`~skstrf.LaggedCCA` gives its components'
        temporal responses.

    Returns
    -------
    Bunch
        ``coef_`` has shape (n_outputs, n_features, n_lags), and ``times_`` its lags in seconds.
        ``feature_names_in_`` and ``output_names_`` are None for data without names.
        ``coef_std_`` is the posterior deviation of each weight, or None if the model has none or
        PCA mixed its features. A model of many subjects adds ``group_coef_`` and ``sensors_``.

    Warns
    -----
    DataWarning
        If a scaler cannot be undone, as with ``TrialScaler(per_trial=True)``.

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from skstrf import RidgeTRF
    >>> from skstrf.features import TrialScaler
    >>> x = 0.1 * np.random.default_rng(0).standard_normal((1000, 1))
    >>> model = make_pipeline(TrialScaler(), RidgeTRF(0, 0.02, 100)).fit(x, 2 * x)
    >>> print(f"{model[-1].coef_[0, 0, 0]:.1f} {get_kernel(model).coef_[0, 0, 0]:.1f}")
    0.2 2.0
    """
    kernel, scaled = kernel_of(model)
    if scaled:
        warnings.warn(
            "The kernel is still in scaled units. A scaler cannot be undone if it works per trial, "
            "or lies before a CCA or a step that is not linear. For the data's own units, put one "
            "TrialScaler() just before a TRF.",
            DataWarning,
            stacklevel=2,
        )
    return kernel
