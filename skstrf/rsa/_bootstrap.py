"""Uncertainty of model scores, by resampling subjects and stimuli."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats
from scipy.spatial.distance import squareform

from .._utils import (
    FloatOrArray,
    RandomState,
    as_generator,
    check_choice,
    check_count,
    progress_bar,
)
from . import _similarity
from ._ceiling import ceiling_by_subject
from ._permutation import check_covariates, read_blocks
from ._rdm_labels import rdm_names, read_rdms
from ._rdms import RDMs, as_floats, count_items, drop_single


@dataclass(frozen=True, eq=False, repr=False)
class BootstrapResult:
    """The result of :func:`bootstrap_test`. One model, not in a stack, has no model axis.

    Attributes
    ----------
    statistic : float or ndarray of shape (n_models,)
        The observed similarity, averaged over subjects.
    dof : int
        One less than the number of subjects or stimuli resampled, whichever is smaller.
    confidence_level : float
        The level of ``confidence_interval``.
    names : list of str or None
        The models' names, if they were given in a dictionary.
    method : str
        How the RDMs were compared.
    noise_ceiling : tuple of float, or None
        The lower and upper bound of :func:`noise_ceiling`, with the same method, covariates and
        pairs. None for one subject, and for a contrast.
    """

    statistic: FloatOrArray
    dof: int
    confidence_level: float
    _draws: dict[str, np.ndarray] = field()  # by what was resampled
    _inflation: dict[str, float] = field()  # the small-sample factor n / (n - 1)
    names: list[str] | None = None
    method: str = "spearman"
    noise_ceiling: tuple[float, float] | None = None

    def __repr__(self) -> str:
        return f"BootstrapResult(statistic={self.statistic}, standard_error={self.standard_error})"

    @property
    def bootstrap_distribution(self) -> np.ndarray:
        """The statistic in each draw, of shape (n_resamples, n_models), with no correction."""
        return self._draws["both"] if "both" in self._draws else next(iter(self._draws.values()))

    @property
    def standard_error(self) -> FloatOrArray:
        """The standard error of ``statistic``, corrected as :func:`bootstrap_test` describes."""
        variance = {name: draws.var(axis=0, ddof=1) for name, draws in self._draws.items()}
        alone = [factor * variance[name] for name, factor in self._inflation.items()]
        if "both" not in variance:
            return np.sqrt(alone[0])
        excess = variance["both"] - variance["subjects"] - variance["stimuli"]
        corrected = sum(alone) - np.prod(list(self._inflation.values())) * excess
        return np.sqrt(np.minimum(np.max([corrected, *alone], axis=0), variance["both"]))

    @property
    def confidence_interval(self) -> tuple[FloatOrArray, FloatOrArray]:
        """The two ends of the t interval around ``statistic``."""
        margin = stats.t.ppf(0.5 + self.confidence_level / 2, self.dof) * self.standard_error
        return self.statistic - margin, self.statistic + margin

    @property
    def pvalue(self) -> FloatOrArray:
        """The one-sided p-value of a t test that ``statistic`` exceeds zero; not corrected."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return stats.t.sf(np.divide(self.statistic, self.standard_error), self.dof)

    @property
    def pairwise_pvalue(self) -> np.ndarray:
        """Two-sided p-values of the differences, (n_models, n_models); not corrected."""
        identity = np.eye(np.size(self.statistic))
        pairs = self.contrast((identity[:, None] - identity).reshape(-1, len(identity)))
        pvalues = 2 * np.minimum(pairs.pvalue, 1 - pairs.pvalue)
        pvalues = np.where(np.abs(pairs.statistic) < 1e-12, 1, pvalues).reshape(identity.shape)
        return np.minimum(pvalues, pvalues.T)

    def contrast(self, weights: ArrayLike) -> "BootstrapResult":
        """Get the result for weighted sums of the models' scores, from the same draws.

        Parameters
        ----------
        weights : array-like of shape (n_models,) or (n_contrasts, n_models)
            For instance ``[1, -1]`` for a difference, or ``[0.5, 0.5]`` for a mean.

        Returns
        -------
        BootstrapResult
            With contrasts in place of models.
        """
        matrix, observed = as_floats(weights, "weights"), np.atleast_1d(self.statistic)
        if matrix.ndim not in (1, 2) or matrix.shape[-1] != len(observed):
            raise ValueError(
                f"weights needs one value for each of the {len(observed)} models; got shape "
                f"{matrix.shape}."
            )
        draws = {name: v.reshape(len(v), -1) @ matrix.T for name, v in self._draws.items()}
        statistic = observed @ matrix.T
        return replace(self, statistic=statistic, _draws=draws, names=None, noise_ceiling=None)


def bootstrap_test(
    rdms: ArrayLike,
    models: RDMs,
    *,
    method: str = "spearman",
    resample: str = "both",
    n_resamples: int = 1000,
    blocks: ArrayLike | None = None,
    covariates: ArrayLike | None = None,
    assume_linear: bool = False,
    confidence_level: float = 0.95,
    nan_policy: str = "raise",
    random_state: RandomState = None,
    progress: bool = True,
) -> BootstrapResult:
    """Estimate how much model scores would vary with other subjects, other stimuli, or both.

    A model's score is the mean of its comparisons with each subject. A stimulus that is drawn
    twice is never paired with its own copy.

    Parameters
    ----------
    rdms : array-like of shape (n_subjects, n_pairs)
        One RDM per subject. One RDM is enough for ``resample="stimuli"``.
    models : array-like of shape (n_pairs,) or (n_models, n_pairs)
        The model RDMs, or a dictionary of them. Labelled RDMs are matched by item, as in
        :func:`compare_rdms`.
    method : str, default="spearman"
        A method of :func:`compare_rdms`.
    resample : {"both", "subjects", "stimuli"}, default="both"
        What to draw with replacement. Drawing both counts measurement noise several times, so
        the standard error is corrected with the variances from drawing each alone, as in
        rsatoolbox's ``eval_dual_bootstrap``.
    n_resamples : int, default=1000
        The number of draws.
    blocks : array-like of shape (n_items,), default=None
        One label per stimulus, such as its run. Stimuli are drawn within their block. A Series
        is matched to labelled RDMs by its index.
    covariates : array-like of shape (n_pairs,) or (n_covariates, n_pairs), default=None
        RDMs to partial out in each draw, for ``"spearman"`` or ``"corr"``.
    confidence_level : float, default=0.95
        The level of the confidence interval.
    assume_linear : bool, default=False
        States that a model which resembles a covariate shares nothing with it but a linear part
        of that RDM. Without this such a model is refused: use :func:`conditional_test`.
    nan_policy : {"raise", "omit"}, default="raise"
        If RDMs lack different cells, ``"omit"`` uses the cells that all of them have.
    random_state : int, Generator or RandomState, default=None
        Seeds the draws. One seed gives the same stimuli whatever the subjects and models, and
        the same subjects whatever the stimuli, so results for several groups can be combined.
    progress : bool, default=True
        Show a progress bar if the bootstrap takes long.

    Returns
    -------
    BootstrapResult
        With ``statistic``, ``standard_error``, ``confidence_interval``, ``pvalue``,
        ``bootstrap_distribution``, and ``contrast`` for differences between models.
        :func:`skstrf.viz.plot_rsa_comparison` draws it.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> models = rng.normal(size=(2, 435))
    >>> rdms = models[0] + rng.normal(size=(12, 435))
    >>> result = bootstrap_test(rdms, models, n_resamples=200, random_state=0)
    >>> low, high = result.contrast([1, -1]).confidence_interval
    >>> bool(0 < low < high)
    True
    """
    given = read_rdms({"rdms": rdms, "models": models, "covariates": covariates})
    (data, predicted, nuisance), single = given.stacks, given.is_single("models")
    check_choice(resample, "resample", ("both", "subjects", "stimuli"))
    check_count(n_resamples, "n_resamples", minimum=2)
    if not 0 < confidence_level < 1:
        raise ValueError(f"confidence_level must be between 0 and 1; got {confidence_level!r}.")
    valid = _similarity.check_comparison(
        method, nan_policy, rdms=data, models=predicted, covariates=nuisance
    )
    check_covariates(predicted, nuisance, assume_linear)
    present = squareform(valid).any(axis=0)
    codes = read_blocks(given.per_item(blocks, "blocks"), len(present))
    sizes = {"subjects": len(data), "stimuli": int(present.sum())}
    sizes = {name: size for name, size in sizes.items() if resample in (name, "both")}
    if sizes.get("subjects", 2) < 2:
        raise ValueError("One subject cannot be resampled. Pass resample='stimuli'.")
    if "stimuli" in sizes and (sizes["stimuli"] < 4 or np.bincount(codes[present]).max() < 2):
        raise ValueError(
            "Resampling stimuli needs at least 4 of them, and blocks of more than one. Pass "
            "resample='subjects'."
        )

    observed = _similarity.similarity(data, predicted, nuisance, method, valid)
    seeds = as_generator(random_state).integers(2**63, size=2)
    subject_rng, stimulus_rng = map(np.random.default_rng, seeds)
    n_subjects = len(data)
    counts = subject_rng.multinomial(n_subjects, [1 / n_subjects] * n_subjects, n_resamples)
    shares = counts / n_subjects
    draws = {"subjects": shares @ observed} if "subjects" in sizes else {}
    if "stimuli" in sizes:
        score = _resampled_scorer(data, predicted, nuisance, method, valid)
        draw = _stimulus_sampler(codes, present, valid, 3 + len(nuisance), stimulus_rng)
        alone, both = np.empty((2, n_resamples, len(predicted)))
        for index in progress_bar(range(n_resamples), desc="Bootstrap", enabled=progress):
            scores = score(*draw())
            alone[index], both[index] = scores.mean(axis=0), shares[index] @ scores
        draws |= {"stimuli": alone, "both": both} if resample == "both" else {"stimuli": alone}
    ceiling = None
    if n_subjects > 1:
        lower, upper = ceiling_by_subject(data, nuisance, method, valid)
        ceiling = float(lower.mean()), float(upper.mean())
    return BootstrapResult(
        drop_single(observed.mean(axis=0), single),
        min(sizes.values()) - 1,
        confidence_level,
        {name: drop_single(values, single) for name, values in draws.items()},
        {name: size / (size - 1) for name, size in sizes.items()},
        names=None if single else rdm_names(models),
        method=method,
        noise_ceiling=ceiling,
    )


def _stimulus_sampler(
    codes: np.ndarray,
    present: np.ndarray,
    valid: np.ndarray,
    min_pairs: int,
    rng: np.random.Generator,
) -> Callable[[], tuple[np.ndarray, np.ndarray]]:
    """Make a function that draws the items, and counts the copies of each valid pair."""
    members = np.flatnonzero(present)[np.argsort(codes[present], kind="stable")]
    starts, stops = (np.searchsorted(codes[members], codes[members], s) for s in ("left", "right"))
    first, second = (index[valid] for index in np.triu_indices(len(codes), 1))

    def draw() -> tuple[np.ndarray, np.ndarray]:
        for _ in range(1000):
            items = members[rng.integers(starts, stops)]
            counts = np.bincount(items, minlength=len(codes))
            copies = counts[first] * counts[second]
            if np.count_nonzero(copies) >= min_pairs:
                return items, copies
        raise ValueError(
            "Too few pairs are measured for the stimuli to be resampled. Pass resample='subjects'."
        )

    return draw


def _resampled_scorer(
    data: np.ndarray, models: np.ndarray, covariates: np.ndarray, method: str, valid: np.ndarray
) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    """Make a function from one draw to the scores, of shape (n_subjects, n_models)."""
    stack = np.vstack([data, models, covariates])
    splits = [len(data), len(data) + len(models)]
    if method in _similarity.KENDALL + _similarity.WHITENED:
        cell_of = squareform(np.arange(len(valid)))
        usable = squareform(valid) & ~np.eye(count_items(len(valid)), dtype=bool)

        def spelled_out(items: np.ndarray, copies: np.ndarray) -> np.ndarray:
            pairs = tuple(items[index] for index in np.triu_indices(len(items), 1))
            left, right, nuisance = np.split(stack.take(cell_of[pairs], axis=1), splits)
            return _similarity.similarity(left, right, nuisance, method, usable[pairs])

        return spelled_out

    # For the other methods a draw only weights each cell by its number of copies.
    cells = np.ascontiguousarray(stack[:, valid])
    if method in _similarity.RANKED:
        from ._kernels import resampled_ranks

        sorting = _similarity.sort_cells(cells)

    def weighted(items: np.ndarray, copies: np.ndarray) -> np.ndarray:
        kept, n_cells = np.flatnonzero(copies > 0), int(copies.sum())
        if method in _similarity.RANKED:
            vectors = resampled_ranks(*sorting, copies, kept)
        else:
            vectors = cells.take(kept, axis=1)
            if method == "corr":
                vectors = vectors - vectors[:, :1]  # keeps a constant RDM exactly constant
                vectors -= (vectors @ copies[kept] / n_cells)[:, None]
            vectors *= np.sqrt(copies[kept])
        basis = _similarity.row_space(vectors[splits[1] :])
        vectors = _similarity.normalize(vectors[: splits[1]], method, basis, n_cells)
        return vectors[: splits[0]] @ vectors[splits[0] :].T

    return weighted
