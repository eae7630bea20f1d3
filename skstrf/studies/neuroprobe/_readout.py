"""A ridge classifier for very wide tables, which tries all penalties in one solve."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from scipy import linalg, stats
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import assert_all_finite
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from ..._utils import check_positive

# Multiples of the mean eigenvalue of X X', from almost no penalty to the limit in which the
# weights are the difference of the class means.
_RELATIVE_ALPHAS = np.logspace(-3, 4, 15)
# The residual at which the solve stops, relative to X'y, by the bytes of X's numbers.
_TOLERANCE = {4: 1e-4, 8: 1e-12}


class RidgeReadout(ClassifierMixin, BaseEstimator):
    """Ridge classifier whose penalty is the one with the best AUROC on validation windows.

    The model is that of :class:`sklearn.linear_model.RidgeClassifier`. One Lanczos factorisation
    of the training table (one per class, with more than two) gives the weights of every penalty.
    Of equally good penalties the smallest is taken, and the model is not refitted with the
    validation windows. :func:`run_study` passes each fold's ``val`` part.

    For float32 features the solve stops early enough to move the evidence by up to 1% of its
    spread, with strongly correlated features and the smallest penalty. float64 ones are exact.

    Parameters
    ----------
    alphas : sequence of float, optional
        The penalties to try, all above 0. By default 15, from 0.001 to 10,000 times the mean
        squared norm of the centred rows.

    Attributes
    ----------
    alpha_ : float
        The chosen penalty.
    alphas_ : ndarray of shape (n_alphas,)
        The penalties tried, rising.
    val_scores_ : ndarray of shape (n_alphas,)
        The validation AUROC of each: the mean over classes, each against the rest.
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
        The weights; with two classes, those of the second.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        The intercepts, which are not penalised.
    classes_ : ndarray of shape (n_classes,)
        The labels.
    n_features_in_ : int
        The number of features seen by ``fit``.

    Examples
    --------
    >>> import numpy as np
    >>> from skstrf.studies.neuroprobe import RidgeReadout
    >>> y = np.arange(90) % 2
    >>> X = np.random.default_rng(0).standard_normal((90, 500)) + y[:, None]
    >>> model = RidgeReadout().fit(X[:30], y[:30], X_val=X[30:60], y_val=y[30:60])
    >>> model.score(X[60:], y[60:])
    1.0
    """

    def __init__(self, alphas: Sequence[float] | None = None) -> None:
        self.alphas = alphas

    def fit(
        self,
        X: np.ndarray,
        y: np.ndarray,
        X_val: np.ndarray | None = None,
        y_val: np.ndarray | None = None,
    ) -> Self:
        """Fit all penalties, and keep the best.

        Parameters
        ----------
        X : array-like of shape (n_epochs, n_features)
            Training features, best standardised.
        y : array-like of shape (n_epochs,)
            Their labels.
        X_val, y_val : array-like, optional
            Validation features and labels. Without them, the last fifth of each class chooses
            the penalty, which is then fitted to all of ``X``.

        Returns
        -------
        self : object
            The fitted classifier.
        """
        X, y = validate_data(
            self, X, y, dtype=[np.float64, np.float32], order="C", ensure_all_finite=False
        )
        check_classification_targets(y)
        self.classes_, counts = np.unique(y, return_counts=True)
        if len(counts) < 2:
            raise ValueError("y holds only one class, so there is nothing to tell apart.")
        if (X_val is None) != (y_val is None):
            raise ValueError("Pass both X_val and y_val, or neither.")
        member = y[:, None] == self.classes_
        targets = np.where(member[:, 1:] if len(counts) == 2 else member, 1.0, -1.0)
        table = _Table(X)
        if self.alphas is None:
            self.alphas_ = _RELATIVE_ALPHAS * (table.mean_square or 1)
        elif np.ndim(self.alphas) == 1 and len(self.alphas):
            self.alphas_ = np.sort([check_positive(alpha, "Each alpha") for alpha in self.alphas])
        else:
            raise ValueError(f"alphas must be a list of penalties, got {self.alphas!r}.")
        path = tried = table.solve(targets, self.alphas_)
        if X_val is not None:
            X_val, y_val = validate_data(self, X_val, y_val, dtype=X.dtype, reset=False)
        else:
            held = (member & (member.cumsum(axis=0) > counts - np.ceil(counts / 5))).any(axis=1)
            if held.all():
                raise ValueError("Each class has one sample, too few to choose a penalty.")
            X_val, y_val = X[held], y[held]
            tried = _Table(X[~held]).solve(targets[~held], self.alphas_)
        if set(y_val.tolist()) != set(self.classes_.tolist()):
            raise ValueError(
                f"y_val has the classes {np.unique(y_val).tolist()}, but y has "
                f"{self.classes_.tolist()}. The AUROC needs each of them."
            )
        # An intercept changes no AUROC.
        evidence = (tried[0].reshape(-1, X.shape[1]) @ X_val.T).reshape(*tried[1].shape, -1)
        truth = self.classes_[-targets.shape[1] :, None] == y_val
        self.val_scores_ = _auroc(truth, evidence).mean(axis=1)
        # Equal areas may differ in their last bit.
        best = self.val_scores_.round(12).argmax()
        self.alpha_ = float(self.alphas_[best])
        self.coef_, self.intercept_ = path[0][best].copy(), path[1][best]
        return self

    def decision_function(self, X: np.ndarray) -> np.ndarray:
        """Return the evidence for each class.

        Parameters
        ----------
        X : array-like of shape (n_epochs, n_features)
            Features.

        Returns
        -------
        evidence : ndarray of shape (n_epochs,) or (n_epochs, n_classes)
            With two classes, that for the second.
        """
        check_is_fitted(self)
        X = validate_data(self, X, dtype=[np.float64, np.float32], reset=False)
        evidence = X @ self.coef_.T + self.intercept_
        return evidence[:, 0] if len(self.classes_) == 2 else evidence

    def predict(self, X: np.ndarray) -> np.ndarray:
        """Return the class with the most evidence.

        Parameters
        ----------
        X : array-like of shape (n_epochs, n_features)
            Features.

        Returns
        -------
        y : ndarray of shape (n_epochs,)
            Labels.
        """
        evidence = self.decision_function(X)
        return self.classes_[
            (evidence > 0).astype(int) if evidence.ndim == 1 else evidence.argmax(1)
        ]


def _auroc(truth: np.ndarray, evidence: np.ndarray) -> np.ndarray:
    """Return the AUROC along the last axis, as the Mann-Whitney statistic, for all rows at once."""
    n_in, n_out = truth.sum(axis=-1), (~truth).sum(axis=-1)
    rank_sums = (stats.rankdata(evidence, axis=-1) * truth).sum(axis=-1)
    return (rank_sums - n_in * (n_in + 1) / 2) / (n_in * n_out)


class _Table:
    """Features, with the products that ridge needs of their centred form."""

    def __init__(self, X: np.ndarray) -> None:
        self.mean = np.full(len(X), 1 / len(X), X.dtype) @ X
        # Products are centred afterwards, which is exact enough for a table that is nearly
        # centred already, and saves a copy of it.
        offset = float(self.mean @ self.mean)
        squares = np.mean([row @ row for row in X], dtype=float)
        if not np.isfinite(squares):
            assert_all_finite(X, input_name="X")
            raise ValueError(f"X's values are too large to square in {X.dtype}. Standardise them.")
        if offset > squares / 100:
            X = X - self.mean
            offset, squares = 0, np.mean([row @ row for row in X], dtype=float)
        self.X, self.mean_square = X, squares - offset
        self.own_mean = self.mean if offset else np.zeros_like(self.mean)

    def solve(self, targets: np.ndarray, alphas: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return weights (n_alphas, n_targets, n_features) and their intercepts."""
        means = targets.mean(axis=0)
        crosses = (column.astype(self.X.dtype) @ self.X for column in (targets - means).T)
        weights = np.stack([self._path(cross, alphas) for cross in crosses], axis=1)
        return weights.astype(self.X.dtype), means - weights @ self.mean

    def _path(self, cross: np.ndarray, alphas: np.ndarray) -> np.ndarray:
        """Solve (X'X + alpha) w = cross for each of the rising alphas.

        Lanczos' method builds a basis in which X'X is tridiagonal, and a penalty only adds to
        that diagonal. The basis grows until it serves the smallest penalty, which is the hardest.
        """
        from ._loops import scatter_product

        vector = cross.astype(float)
        if not (norm := float(np.linalg.norm(vector))):
            return np.zeros((len(alphas), len(cross)))
        basis, diagonal, beside = np.empty((1, len(cross))), [], [norm]
        pivot, residual = np.inf, 1.0
        for size in range(len(cross)):
            if size == len(basis):
                basis = np.vstack([basis, basis])
            basis[size], known = vector / beside[-1], basis[: size + 1]
            single = known[-1].astype(self.X.dtype)
            vector = scatter_product(self.X, self.own_mean, single).astype(float)
            diagonal.append(vector @ known[-1])
            # Twice, since one pass leaves rounding errors along the basis.
            for _ in range(2):
                vector -= (known @ vector) @ known
            pivot = diagonal[-1] + alphas[0] - beside[-1] ** 2 / pivot
            beside.append(float(np.linalg.norm(vector)))
            residual *= beside[-1] / abs(pivot)
            if residual < _TOLERANCE[self.X.itemsize]:
                break
        values, vectors = linalg.eigh_tridiagonal(diagonal, beside[1:-1])
        return (norm * vectors[0] / (np.maximum(values, 0) + alphas[:, None])) @ vectors.T @ known
