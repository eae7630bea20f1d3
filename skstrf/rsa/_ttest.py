"""t tests of model scores over subjects."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from .._utils import FloatOrArray
from ._permutation import check_covariates
from ._rdm_labels import read_rdms
from ._rdms import RDMs, drop_single
from ._similarity import check_comparison, similarity


@dataclass(frozen=True, eq=False)
class TTestResult:
    """The result of :func:`subject_ttest`. One model, not in a stack, has no model axis.

    Attributes
    ----------
    statistic : float or ndarray of shape (n_models,)
        The similarity, averaged over subjects.
    standard_error : float or ndarray of shape (n_models,)
        Its standard error over subjects.
    pvalue : float or ndarray of shape (n_models,)
        One-sided, for a mean above zero. **Not corrected** for the number of models.
    pairwise_pvalue : ndarray of shape (n_models, n_models)
        Two-sided, for the paired difference between two models; 1 where they score alike.
        Not corrected for the number of pairs.
    scores : ndarray of shape (n_subjects, n_models)
        Each subject's similarity.
    """

    statistic: FloatOrArray
    standard_error: FloatOrArray
    pvalue: FloatOrArray
    pairwise_pvalue: np.ndarray = field(repr=False)
    scores: np.ndarray = field(repr=False)


def subject_ttest(
    rdms: ArrayLike,
    models: RDMs,
    *,
    method: str = "spearman",
    covariates: ArrayLike | None = None,
    assume_linear: bool = False,
    nan_policy: str = "raise",
) -> TTestResult:
    """Test model scores with t tests over subjects, for these stimuli only.

    Structure that all subjects share for another reason, such as one trial order, passes this
    test. :func:`permutation_test` and :func:`bootstrap_test` also ask about the stimuli.
    The p-values are not corrected for the number of models.

    Parameters
    ----------
    rdms : array-like of shape (n_subjects, n_pairs)
        One RDM per subject, at least two.
    models : array-like of shape (n_pairs,) or (n_models, n_pairs)
        The model RDMs, or a dictionary of them. Labelled RDMs are matched by item, as in
        :func:`compare_rdms`.
    method : str, default="spearman"
        A method of :func:`compare_rdms`. Scores are not Fisher-transformed.
    covariates : array-like of shape (n_pairs,) or (n_covariates, n_pairs), default=None
        RDMs to partial out, for ``"spearman"`` or ``"corr"``.
    assume_linear : bool, default=False
        States that a model which resembles a covariate shares nothing with it but a linear part
        of that RDM. Without this such a model is refused: use :func:`conditional_test`.
    nan_policy : {"raise", "omit"}, default="raise"
        If RDMs lack different cells, ``"omit"`` uses the cells that all of them have.

    Returns
    -------
    TTestResult
        With ``statistic``, ``standard_error``, ``pvalue``, ``pairwise_pvalue`` and ``scores``.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> model = rng.normal(size=45)
    >>> subject_ttest(model + rng.normal(size=(8, 45)), model).pvalue < 0.001
    True
    """
    given = read_rdms({"rdms": rdms, "models": models, "covariates": covariates})
    (data, predicted, nuisance), single = given.stacks, given.is_single("models")
    if len(data) < 2:
        raise ValueError("A t test needs at least 2 subjects. For one, use permutation_test.")
    valid = check_comparison(method, nan_policy, rdms=data, models=predicted, covariates=nuisance)
    check_covariates(predicted, nuisance, assume_linear)
    scores = similarity(data, predicted, nuisance, method, valid)
    differences = scores[:, :, None] - scores[:, None, :]
    mean, error, dof = scores.mean(axis=0), stats.sem(scores), len(data) - 1
    with np.errstate(divide="ignore", invalid="ignore"):
        pvalue = stats.t.sf(mean / error, dof)
        paired = differences.mean(axis=0) / differences.std(axis=0, ddof=1) * np.sqrt(len(data))
    alike = np.abs(differences).max(axis=0) < 1e-12
    return TTestResult(
        statistic=drop_single(mean, single),
        standard_error=drop_single(error, single),
        pvalue=drop_single(pvalue, single),
        pairwise_pvalue=np.where(alike, 1.0, 2 * stats.t.sf(np.abs(paired), dof)),
        scores=drop_single(scores, single),
    )
