"""False positives and power of partial RSA and of conditional_test, on simulated features.

The brain follows a covariate's features. The model is those features plus others, which the brain
either ignores (so that the model adds nothing) or follows weakly. Nothing here is timed.
"""

import numpy as np
from _common import start

from skstrf import rsa

N_ITEMS, N_VOXELS, N_PERMUTATIONS = 60, 100, 59
CASES = [  # distance, comparison, features, degrees of freedom of their t distribution
    ("correlation", "spearman", 10, None),
    ("correlation", "spearman", 10, 3),
    ("correlation", "spearman", 30, None),
    ("sqeuclidean", "spearman", 10, None),
    ("sqeuclidean", "corr", 10, None),
]


def one_study(metric, method, n_features, tails, effect, rng):
    shape = (2, N_ITEMS, n_features)
    known, extra = rng.standard_t(tails, shape) if tails else rng.standard_normal(shape)
    weights = rng.standard_normal((2 * n_features, N_VOXELS)) / np.sqrt(n_features)
    brain = np.hstack([known, effect * extra]) @ weights + rng.standard_normal((N_ITEMS, N_VOXELS))
    rdm, model, covariate = (
        rsa.compute_rdm(x, metric=metric) for x in (brain, known + extra, known)
    )
    options = {"n_permutations": N_PERMUTATIONS, "random_state": rng}
    partial = rsa.permutation_test(rdm, model, covariates=covariate, method=method, **options)
    conditional = rsa.conditional_test(rdm, known + extra, known, **options)
    return partial.statistic, partial.null_distribution.std(), partial.pvalue, conditional.pvalue


def main():
    n_studies = 10 if start(__doc__).quick else 1000
    rng = np.random.default_rng(0)
    for case in CASES:
        null = np.array([one_study(*case, 0, rng) for _ in range(n_studies)])
        real = np.array([one_study(*case, 0.25, rng) for _ in range(n_studies // 5)])
        false, power = ((studies[:, 2:] <= 0.05).mean(axis=0) for studies in (null, real))
        print(
            f"{case}: partial score {null[:, 0].mean():.3f}, SD {null[:, 0].std():.3f}, null's SD "
            f"{null[:, 1].mean():.3f}; false positives {false[0]:.3f} partial, {false[1]:.3f} "
            f"conditional; power {power[1]:.2f} conditional",
            flush=True,
        )


if __name__ == "__main__":
    main()
