"""False positives and power of partial RSA and of conditional_test, on simulated features.

The brain follows a covariate's features. The model is those features plus others, which the brain
either ignores (so that the model adds nothing) or follows weakly. Nothing here is timed.
"""

from functools import partial

import numpy as np
from _common import start

from skstrf import rsa

N_ITEMS, N_VOXELS, N_PERMUTATIONS = 60, 100, 59
CASES = [  # distance, comparison, features, their t distribution's dof, their weight in the model
    ("correlation", "spearman", 10, None, 1),
    ("correlation", "spearman", 10, 3, 1),
    ("correlation", "spearman", 30, None, 1),
    ("sqeuclidean", "spearman", 10, None, 1),
    ("sqeuclidean", "corr", 10, None, 1),
]
# Models that hold so little of the covariate that they are not always refused.
WEAK = [("correlation", "spearman", 10, None, weight) for weight in (0.25, 0)]


def one_study(metric, method, n_features, tails, weight, effect, rng):
    shape = (2, N_ITEMS, n_features)
    known, extra = rng.standard_t(tails, shape) if tails else rng.standard_normal(shape)
    weights = rng.standard_normal((2 * n_features, N_VOXELS)) / np.sqrt(n_features)
    brain = np.hstack([known, effect * extra]) @ weights + rng.standard_normal((N_ITEMS, N_VOXELS))
    rdm, model, covariate = (
        rsa.compute_rdm(x, metric=metric) for x in (brain, weight * known + extra, known)
    )
    options = {"n_permutations": N_PERMUTATIONS, "random_state": rng}
    test = partial(rsa.permutation_test, rdm, model, covariates=covariate, method=method, **options)
    linear = test(assume_linear=True)
    try:
        default = test(random_state=0).pvalue
    except ValueError:
        default = np.nan
    conditional = rsa.conditional_test(rdm, weight * known + extra, known, **options)
    spread = linear.null_distribution.std()
    return linear.statistic, spread, linear.pvalue, conditional.pvalue, default


def main():
    n_studies = 10 if start(__doc__).quick else 1000
    for cases in (CASES, WEAK):
        run(cases, n_studies, np.random.default_rng(0))


def run(cases, n_studies, rng):
    for case in cases:
        null = np.array([one_study(*case, 0, rng) for _ in range(n_studies)])
        real = np.array([one_study(*case, 0.25, rng) for _ in range(n_studies // 5)])
        false, power = ((studies[:, 2:] <= 0.05).mean(axis=0) for studies in (null, real))
        print(
            f"{case}: partial score {null[:, 0].mean():.3f}, SD {null[:, 0].std():.3f}, null's SD "
            f"{null[:, 1].mean():.3f}; false positives {false[0]:.3f} partial, {false[1]:.3f} "
            f"conditional; power {power[1]:.2f} conditional; by default "
            f"{np.isnan(null[:, 4]).mean():.3f} refused, {false[2]:.3f} false positives",
            flush=True,
        )


if __name__ == "__main__":
    main()
