"""Weight features so that their distances match an RDM."""

import math
from numbers import Real
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg, optimize, sparse
from scipy.spatial.distance import squareform
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from .._inputs import encode_labels
from .._utils import check_choice
from ._compare import compare_rdms
from ._distances import UNLABELLED_METRICS, compute_rdm
from ._rdm_labels import read_rdms
from ._rdms import as_floats, square_note
from ._similarity import centre, check_method


class FeatureReweighter(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Learn a non-negative weight per feature, so that feature distances match those of ``y``.

    Stimuli are the samples. The dissimilarity of stimuli ``i`` and ``j`` is fitted by least
    squares as::

        intercept_ + mean over f of weights_[f] * (X[i, f] - X[j, f]) ** 2

    which is the ``"sqeuclidean"`` RDM of ``transform(X)``, plus a constant. The table of pairs
    by features is never built. Weights always improve the fit to the stimuli that they were
    learned on, so score on held-out stimuli.

    Parameters
    ----------
    metric : {"sqeuclidean", "correlation", "cosine", "precomputed"}, default="sqeuclidean"
        The distance between rows of ``y``. With ``"precomputed"``, ``y`` is the RDM itself, or
        a stack to average; scikit-learn's splitters cannot slice those. A labelled RDM is
        matched to the index of ``X``.
    alpha : float, default=0.0
        A ridge penalty on the weights. It applies after each feature's RDM is scaled to unit
        length, so it does not depend on units or on the number of stimuli; 1 halves a lone
        feature's weight.
    feature_groups : array-like of shape (n_features,), default=None
        One label per feature, such as its layer. Features with one label share a weight.
    fit_intercept : bool, default=True
        Fit a constant, of either sign. Noise adds one to all distances but crossnobis.
    method : str, default="spearman"
        The method of :func:`compare_rdms` that ``score`` uses.

    Attributes
    ----------
    weights_ : ndarray of shape (n_features,)
        The weights, in the data's units. A constant feature gets 0, unless its group does not.
    intercept_ : float
        The constant.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of str
        Their names, if ``X`` had any.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(30, 3))
    >>> FeatureReweighter().fit(X, X * [2, 0, -1]).weights_.round(6)
    array([4., 0., 1.])
    """

    weights_: np.ndarray
    intercept_: float

    def __init__(
        self,
        *,
        metric: str = "sqeuclidean",
        alpha: float = 0.0,
        feature_groups: ArrayLike | None = None,
        fit_intercept: bool = True,
        method: str = "spearman",
    ) -> None:
        self.metric = metric
        self.alpha = alpha
        self.feature_groups = feature_groups
        self.fit_intercept = fit_intercept
        self.method = method

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn the weights.

        Parameters
        ----------
        X : array-like of shape (n_stimuli, n_features)
            The features.
        y : array-like of shape (n_stimuli, n_channels) or (n_stimuli, n_subjects, n_channels)
            The measured patterns, or their RDM. Subjects' RDMs are averaged.

        Returns
        -------
        self
            The fitted estimator.
        """
        check_choice(self.metric, "metric", (*UNLABELLED_METRICS, "precomputed"))
        check_method(self.method)
        if not isinstance(self.alpha, Real) or not 0 <= self.alpha < np.inf:
            raise ValueError(f"alpha must be a finite number of at least 0; got {self.alpha!r}.")
        features = validate_data(self, X, dtype=np.float64, ensure_min_samples=3)
        target = self._rdms(y, X, len(features)).mean(axis=0)
        if np.isnan(target).any():
            raise ValueError("Fitting needs every pair of y. Drop the stimuli that have NaN.")
        groups = np.arange(features.shape[1])
        if self.feature_groups is not None:
            groups = encode_labels(self.feature_groups, len(groups), "feature_groups")[1]
        weights, self.intercept_ = _fit_weights(
            features, target, groups, float(self.alpha), self.fit_intercept
        )
        self.weights_ = weights * features.shape[1]
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Multiply each feature by the square root of its weight.

        Parameters
        ----------
        X : array-like of shape (n_stimuli, n_features)
            The features.

        Returns
        -------
        ndarray of shape (n_stimuli, n_features)
            Features whose ``"sqeuclidean"`` RDM is the fitted one, less ``intercept_``.
        """
        check_is_fitted(self)
        features = validate_data(self, X, dtype=[np.float64, np.float32], reset=False)
        return (features * np.sqrt(self.weights_)).astype(features.dtype, copy=False)

    def score(self, X: ArrayLike, y: ArrayLike) -> float:
        """Compare the fitted RDM of these stimuli with the measured one.

        Parameters
        ----------
        X : array-like of shape (n_stimuli, n_features)
            The features of at least three stimuli.
        y : array-like
            Their patterns or RDMs, as in ``fit``.

        Returns
        -------
        float
            The similarity by ``method``, averaged over subjects.
        """
        check_is_fitted(self)
        features = validate_data(self, X, dtype=np.float64, reset=False, ensure_min_samples=3)
        fitted = compute_rdm(features * np.sqrt(self.weights_), metric="sqeuclidean")
        measured = self._rdms(y, X, len(features))
        scores = compare_rdms(
            fitted + self.intercept_, measured, method=self.method, nan_policy="omit"
        )
        return float(scores.mean())

    def _rdms(self, y: ArrayLike, X: ArrayLike, n_stimuli: int) -> np.ndarray:
        if y is None:
            raise ValueError("FeatureReweighter requires y to be passed, but the target y is None.")
        if self.metric == "precomputed":
            return _precomputed(y, X, n_stimuli)
        targets = as_floats(y, "y")
        if targets.ndim not in (1, 2, 3) or len(targets) != n_stimuli:
            raise ValueError(
                f"y must hold a pattern for each of the {n_stimuli} stimuli in X; got shape "
                f"{targets.shape}. If it is an RDM, set metric='precomputed'."
            )
        subjects = targets.swapaxes(0, 1) if targets.ndim == 3 else [targets.reshape(n_stimuli, -1)]
        return np.stack([compute_rdm(subject, metric=self.metric) for subject in subjects])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.target_tags.multi_output = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _precomputed(y: ArrayLike, X: ArrayLike, n_stimuli: int) -> np.ndarray:
    """Read the RDMs of the rows of ``X``, by label if both have labels."""
    problem = f"y is not an RDM of the {n_stimuli} stimuli in X"
    advice = "To cross-validate, pass the patterns as y, with their metric."
    sizes = (n_stimuli, math.comb(n_stimuli, 2))
    if isinstance(y, np.ndarray) and y.ndim and y.shape[-1] not in sizes:
        raise ValueError(f"{problem}: it has shape {y.shape}. {advice}")
    (stack,) = read_rdms({"y": y}, data=X).stacks
    if stack.shape[1] != sizes[1]:
        raise ValueError(f"{problem}. {advice}{square_note(y=stack)}")
    return stack


def _fit_weights(
    features: np.ndarray, rdm: np.ndarray, groups: np.ndarray, alpha: float, fit_intercept: bool
) -> tuple[np.ndarray, float]:
    """Regress an RDM on each group's summed squared differences, with non-negative weights."""
    centred = centre(features.T).T
    n_items, n_features = centred.shape
    offset = rdm.mean() if fit_intercept else 0.0
    target = squareform(rdm - offset)
    # For centred columns, sums over all pairs reduce to sums over items.
    squares = centred**2
    energy = squares.sum(axis=0)
    gram = n_items * squares.T @ squares + np.outer(energy, energy) + 2 * (centred.T @ centred) ** 2
    cross = target.sum(axis=1) @ squares - np.einsum("ij,ij->j", centred, target @ centred)
    members = sparse.csr_array((np.ones(n_features), (groups, np.arange(n_features))))
    gram, cross = members @ (members @ gram).T, members @ cross
    means = members @ energy * n_items / len(rdm)
    floor = 1e-12 * gram.diagonal()
    if fit_intercept:
        gram -= len(rdm) * np.outer(means, means)

    weights = np.zeros(len(cross))
    live = gram.diagonal() > floor
    if live.any():
        scale = np.sqrt(gram.diagonal()[live])
        system = gram[np.ix_(live, live)] / np.outer(scale, scale)
        # The small extra term lets duplicated features through, and splits their weight evenly.
        system[np.diag_indices_from(system)] += alpha + 1e-10
        upper = linalg.cholesky(system, overwrite_a=True)
        rhs = linalg.solve_triangular(upper, cross[live] / scale, trans="T")
        size = np.linalg.norm(rhs) or 1.0
        weights[live] = optimize.nnls(upper, rhs / size, maxiter=30 * len(rhs))[0] * size / scale
    return weights[groups], float(offset - means @ weights) if fit_intercept else 0.0
