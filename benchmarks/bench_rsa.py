"""RSA beside rsatoolbox: 96 stimuli, 26 subjects and 5 models, all simulated.

Everything is called once before it is timed, so imports and Numba's compilation are left out.
Where rsatoolbox runs a loop, a part of the loop is timed and scaled up; the line says so.
"""

import numpy as np
import rsatoolbox
from _common import peak_megabytes, report, start, timed
from rsatoolbox.data.noise import prec_from_unbalanced
from rsatoolbox.rdm import RDMs, calc_rdm, compare
from scipy.spatial.distance import squareform

from skstrf import rsa

PEER = "rsatoolbox"
METHODS = ["spearman", "rho-a", "corr", "cosine", "corr_cov", "cosine_cov", "tau-a", "tau-b"]


def simulate(n_stimuli, n_subjects, rng):
    features = rng.standard_normal((4, n_stimuli, 10))
    models = [rsa.compute_rdm(f) for f in features]
    models.append(rsa.categorical_rdm(np.arange(n_stimuli) % 4))
    signal = 0.1 * features[0] @ rng.standard_normal((n_subjects, 10, 200))
    subjects = [rsa.compute_rdm(s + rng.standard_normal(s.shape)) for s in signal]
    return np.array(subjects), np.array(models)


def agreement(ours, theirs):
    print(f"  largest difference {np.abs(np.subtract(ours, theirs)).max():.1e}")


def race(job, ours, theirs, repeats, floor=None):
    agreement_of = ours(), theirs()
    report(job, timed(ours, repeats)[0], PEER, timed(theirs, repeats)[0], floor=floor)
    agreement(*agreement_of)


def comparisons(subjects, models, quick):
    for name, a, b in [("26 x 5", subjects, models), ("1 x 1", subjects[:1], models[:1])]:
        peer_a, peer_b = RDMs(a), RDMs(b)
        for method in METHODS:
            race(
                f"Compare {name}, {method}",
                lambda a=a, b=b, m=method: rsa.compare_rdms(a, b, method=m),
                lambda a=peer_a, b=peer_b, m=method: compare(a, b, m),
                repeats=3 if quick or (method.startswith("tau") and len(a) > 1) else 31,
                floor=1,
            )
    race(
        "Noise ceiling, spearman",
        lambda: rsa.noise_ceiling(subjects),
        lambda: rsatoolbox.inference.boot_noise_ceiling(RDMs(subjects), "spearman"),
        repeats=3,
    )


def permutations(name, data, models, n_draws, n_timed, rng):
    squares = np.array([squareform(rdm) for rdm in data])
    first, second = np.triu_indices(squares.shape[1], 1)
    peer_models = RDMs(models)

    def loop():
        null = []
        for _ in range(n_timed):
            order = rng.permutation(squares.shape[1])
            permuted = RDMs(squares[:, order[first], order[second]])
            null.append(compare(permuted, peer_models, "spearman").mean(axis=0))
        return np.array(null)

    def ours(n=n_draws):
        return rsa.permutation_test(data, models, n_permutations=n, random_state=0, progress=False)

    ours(2)
    (seconds, result), (peer_seconds, null) = timed(ours, 3), timed(loop)
    job = f"{n_draws} permutations, {name} ({n_timed} of the peer's timed)"
    report(job, seconds, PEER, peer_seconds * n_draws / n_timed, floor=50)
    agreement(result.statistic, compare(RDMs(data), peer_models, "spearman").mean(axis=0))
    print(f"  null SD {result.null_distribution.std():.4f} against {null.std():.4f}")
    few, many = (peak_megabytes(lambda n=n: ours(n)) for n in (n_draws // 10, n_draws))
    print(f"  peak memory {few:.1f} MB for {n_draws // 10} permutations, {many:.1f} MB for all")


def bootstrap(subjects, models, n_draws, n_timed):
    data = RDMs(subjects)
    peer_models = [rsatoolbox.model.ModelFixed(str(i), rdm) for i, rdm in enumerate(models)]

    def ours(n=n_draws):
        options = {"n_resamples": n, "random_state": 0, "progress": False}
        return rsa.bootstrap_test(subjects, models, resample="stimuli", **options)

    def theirs():
        # Its default also bootstraps the noise ceiling, which ours does not.
        return rsatoolbox.inference.eval_bootstrap_pattern(
            peer_models, data, method="spearman", N=n_timed, boot_noise_ceil=False
        )

    ours(2)
    (seconds, result), (peer_seconds, peer) = timed(ours, 3), timed(theirs)
    ceiling, _ = timed(lambda: rsatoolbox.inference.boot_noise_ceiling(data, "spearman"))
    scaled = (peer_seconds - ceiling) * n_draws / n_timed  # it still computes one ceiling
    job = f"{n_draws} stimulus bootstraps ({n_timed} of the peer's timed)"
    report(job, seconds, PEER, scaled, floor=30)
    spreads = result.bootstrap_distribution.std(axis=0), peer.evaluations.std(axis=0)
    print("  SD per model {} against {}".format(*np.round(spreads, 4)))


def crossnobis(n_stimuli, n_voxels, rng, n_runs=4):
    labels, runs = np.tile(np.arange(n_stimuli), n_runs), np.repeat(np.arange(n_runs), n_stimuli)
    sources = rng.standard_normal((2, len(labels), 10)) @ rng.standard_normal((10, n_voxels))
    noise, residuals = rng.standard_normal(sources.shape) + 0.3 * sources
    patterns = noise + 0.3 * rng.standard_normal((n_stimuli, n_voxels))[labels]
    dataset = rsatoolbox.data.Dataset(patterns, obs_descriptors={"item": labels, "run": runs})
    other = rsatoolbox.data.Dataset(residuals, obs_descriptors={"item": labels})

    def ours(precision=None):
        options = {"labels": labels, "folds": runs, "precision": precision}
        return rsa.compute_rdm(patterns, metric="crossnobis", **options)

    def theirs(precision=None):
        rdms = calc_rdm(dataset, "crossnobis", "item", noise=precision, cv_descriptor="run")
        return rdms.dissimilarities[0]

    job = f"Crossnobis, {n_voxels} voxels, {n_runs} runs"
    race(f"{job}, no noise estimate", ours, theirs, repeats=3, floor=5)

    seconds, rdm = timed(lambda: ours(rsa.noise_precision(residuals, labels=labels)), 3)
    estimating, dense = timed(lambda: prec_from_unbalanced(other, "item"))
    applying, peer_rdm = timed(lambda: theirs(dense))
    report(f"{job}, with its shrinkage estimate", seconds, PEER, estimating + applying, floor=5)
    agreement(rdm, peer_rdm)

    precision = rsa.noise_precision(residuals, labels=labels)
    seconds, _ = timed(lambda: ours(precision), 3)
    report(f"{job}, each library's estimate at hand", seconds, PEER, applying, floor=5)
    seconds, rdm = timed(lambda: ours(dense), 3)
    # A dense product with that matrix dominates both; its symmetry can save half at most.
    report(f"{job}, both given the peer's dense matrix", seconds, PEER, applying)
    agreement(rdm, peer_rdm)


def main():
    quick = start(__doc__).quick
    rng = np.random.default_rng(0)
    n_stimuli = 24 if quick else 96
    subjects, models = simulate(n_stimuli, 26, rng)
    comparisons(subjects, models, quick)
    n_draws, n_timed = (200, 10) if quick else (5000, 1000)
    permutations("group RDM", subjects.mean(axis=0)[None], models, n_draws, n_timed, rng)
    permutations("26 subjects", subjects, models, n_draws, n_timed // 2, rng)
    bootstrap(subjects, models, n_draws // 5, n_timed // 5 + 5 * quick)
    crossnobis(n_stimuli, 200 if quick else 5000, rng)


if __name__ == "__main__":
    main()
