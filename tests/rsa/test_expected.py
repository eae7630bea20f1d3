"""Every value that rsatoolbox 0.3.2 gave on the real and synthetic test data."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import squareform

from skstrf import rsa

METHODS = ["spearman", "rho-a", "tau-a", "tau-b", "corr", "cosine", "corr_cov", "cosine_cov"]


@pytest.fixture(scope="module")
def expected(test_data):
    return json.loads((test_data / "rsa" / "expected.json").read_text())


def load(test_data, name):
    with np.load(test_data / "rsa" / f"{name}.npz") as file:
        return dict(file)


def distances(patterns, labels, folds):
    def rdm(metric, **options):
        return rsa.compute_rdm(patterns, metric=metric, labels=labels, **options)

    found = {
        "euclidean": rdm("sqeuclidean"),
        "euclidean_remove_mean": rdm("sqeuclidean", remove_mean=True),
        "correlation": rdm("correlation"),
        "crossnobis_identity": rdm("crossnobis", folds=folds),
    }
    for method in ["diag", "shrinkage_eye", "shrinkage_diag"]:
        precision = rsa.noise_precision(patterns, labels=labels, method=method)
        found[f"mahalanobis_{method}"] = rdm("mahalanobis", precision=precision)
        found[f"crossnobis_{method}"] = rdm(
            "crossnobis", folds=folds, precision=precision, allow_bias=True
        )
    return found


def assert_tree(found, wanted, path=""):
    """Compare nested results, so that a key with no counterpart fails too."""
    if isinstance(wanted, dict):
        assert found.keys() == wanted.keys(), path
        for key in wanted:
            assert_tree(found[key], wanted[key], f"{path}/{key}")
    elif np.asarray(wanted).dtype.kind == "U":
        assert list(found) == wanted
    else:
        assert np.shape(found) == np.shape(wanted), path
        assert_allclose(found, wanted, rtol=1e-10, atol=1e-12, err_msg=path)


def test_all_sections_are_covered(expected):
    sections = {"rsatoolbox_version", "kriegeskorte92", "synthetic_patterns", "haxby_slice"}
    assert expected.keys() == sections


def test_kriegeskorte92(test_data, expected):
    data = load(test_data, "kriegeskorte92")
    models, subjects = data["models"], data["human_it"].astype(float).mean(axis=1)
    gaps = np.where(np.arange(models.shape[1]) % 7, 0, np.nan)

    def comparisons(a, b):
        return {method: rsa.compare_rdms(a, b, method=method) for method in METHODS}

    def ceilings(rdms):
        found = {method: rsa.noise_ceiling(rdms, method=method) for method in METHODS}
        return found | {"spearman_raw_mean_pooling": rsa.noise_ceiling(rdms, pooling="raw")}

    test = rsa.subject_ttest(subjects, models)
    found = {
        "model_names": data["model_names"],
        "compare_models_by_subjects": comparisons(models, subjects),
        "compare_monkey_it_by_human_it_group": comparisons(
            [data["monkey_it"]], [data["human_it_group"]]
        ),
        "compare_models_by_subjects_every_7th_pair_nan": comparisons(
            models + gaps, subjects + gaps
        ),
        "noise_ceiling_human_it_subjects": ceilings(subjects),
        "noise_ceiling_behaviour": ceilings(data["behaviour"]),
        "eval_fixed_spearman": {
            "mean": test.statistic,
            "sem": test.standard_error,
            "p_zero": test.pvalue,
            "p_pairwise": test.pairwise_pvalue,
        },
    }
    assert_tree(found, expected["kriegeskorte92"])


def test_synthetic_patterns(test_data, expected):
    data = load(test_data, "synthetic_patterns")
    found = {
        "distances": distances(data["X"], data["condition"], data["run"]),
        "linear_cka_features_a_b": rsa.linear_cka(data["features_a"], data["features_b"]),
    }
    assert_tree(found, expected["synthetic_patterns"])
    for method in ["diag", "shrinkage_eye", "shrinkage_diag"]:
        precision = rsa.noise_precision(data["X"], labels=data["condition"], method=method)
        assert_allclose(np.linalg.inv(precision.toarray()), data[f"cov_{method}"], atol=1e-12)


def test_haxby_slice(test_data, expected):
    data = load(test_data, "haxby_slice")
    conditions = list(np.unique(data["beta_condition"]))
    found = distances(data["betas"], data["beta_condition"], data["beta_run"])
    assert_tree({"conditions": conditions, "distances": found}, expected["haxby_slice"])
    rdm = found["crossnobis_diag"]
    assert squareform(rdm)[conditions.index("face"), conditions.index("house")] == rdm.max()
