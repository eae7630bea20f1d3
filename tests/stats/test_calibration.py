"""False positives stay within binomial error of 5 %. benchmarks/calibration.py runs many more."""

import numpy as np
import pytest

from skstrf.stats import group_test

from .simulations import coloured, most_allowed, run_once, tally


@pytest.mark.parametrize(
    "name, n_runs",
    [
        ("group scores", 15),
        ("group kernels", 10),
        ("useless predictor", 8),
        ("useless predictor, no response", 8),
        ("useless predictor, tuned", 3),
        ("attention, overlap", 8),
        ("latency interval", 60),
        ("two groups, small one noisy", 10),
        ("within, three levels", 10),
        ("within by group, small noisy", 10),
    ],
)
def test_no_effect_is_rarely_significant(name, n_runs):
    counts = tally([run_once(name, seed) for seed in range(n_runs)])
    for test, (count, total) in counts.items():
        if test.startswith("power"):
            assert count > most_allowed(total), test
        else:
            assert test.startswith("(") or count <= most_allowed(total), test


@pytest.mark.parametrize(
    "name",
    [
        "shift",
        "shift, one recording",
        "shift, long trials",
        "shift, periodic",
        "shift, repeats",
        "mismatch",
        "mismatch, many trials",
        "mismatch, repeats",
    ],
)
def test_five_per_cent_of_unrelated_channels_are_significant(name):
    count, total = tally([run_once(name, 0, n_channels=400)])["each channel"]
    assert 0 < count <= most_allowed(total)


def test_the_check_catches_a_null_that_does_not_refit():
    count, total = tally([run_once("shift, without refitting", 0, n_channels=600)])[
        "(each channel)"
    ]
    assert count > most_allowed(total)


def test_a_small_noisy_group_does_not_inflate_the_maximum():
    # Permuting Welch's t alone rejects in about a third of these studies.
    rng, group, count = np.random.default_rng(0), np.repeat([0, 1], [5, 20]), 0
    for _ in range(100):
        values = coloured(rng, 25, 60, axis=-1) * np.where(group, 1, 3)[:, None]
        options = {"correction": "max", "n_permutations": 39, "random_state": rng}
        count += group_test(
            values, design=group, alternative="two-sided", **options
        ).significant.any()
    assert count <= most_allowed(100)
