import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats as scipy_stats

from skstrf import rsa, stats, viz


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def study():
    rng = np.random.default_rng(0)
    models = dict(zip(["none", "$weak", "strong"], rng.normal(size=(3, 190)), strict=True))
    return 0.5 * models["$weak"] + models["strong"] + rng.normal(size=(8, 190)), models


def test_the_result_knows_its_names_ceiling_and_pairwise_tests(study):
    options = {"method": "corr", "covariates": study[1]["none"] ** 2}
    result = rsa.bootstrap_test(*study, resample="subjects", random_state=0, **options)
    assert result.names == list(study[1]) and result.contrast([1, -1, 0]).noise_ceiling is None
    assert result.noise_ceiling == pytest.approx(rsa.noise_ceiling(study[0], **options))
    exact = rsa.subject_ttest(*study, **options).pairwise_pvalue
    assert_allclose(np.log(result.pairwise_pvalue), np.log(exact), rtol=0.1)


def test_the_comparison_shows_scores_ceiling_and_tests(study):
    result = rsa.bootstrap_test(*study, n_resamples=200, random_state=0)
    ax = viz.plot_rsa_comparison(result, sort=True)
    ax.figure.draw_without_rendering()
    names = {label.get_text(): label.get_position()[0] for label in ax.get_xticklabels()}
    assert names == {"strong": 0, r"\$weak": 1, "none": 2}
    *bars, ceiling = ax.patches
    assert_allclose([bar.get_height() for bar in bars], result.statistic)
    assert_allclose([bar.get_center()[0] for bar in bars], [2, 1, 0], atol=1e-12)
    assert ceiling.get_y() == pytest.approx(result.noise_ceiling[0])
    intervals = np.array(ax.collections[0].get_segments())[..., 1]
    assert_allclose(intervals.T, result.confidence_interval)
    marks = {m: [x for a in ax.lines if a.get_marker() == m for x in a.get_xdata()] for m in "*o"}
    assert sorted(marks["*"]) == [0, 1]
    assert marks["o"] == [0] and result.pairwise_pvalue[0, 1] > 0.05
    assert sorted(tick[0, 0] for tick in ax.collections[-1].get_segments()) == [1, 2]
    strict = viz.plot_rsa_comparison(result, alpha=1e-12, correction="bonferroni")
    assert not [line for line in strict.lines if line.get_marker() in ("*", "o")]


def test_one_model_and_one_subject(study):
    options = {"resample": "stimuli", "n_resamples": 20, "random_state": 0}
    result = rsa.bootstrap_test(study[0][0], study[1]["strong"], **options)
    assert len(viz.plot_rsa_comparison(result, names="strong").patches) == 1
    with pytest.raises(ValueError, match="2 names"):
        viz.plot_rsa_comparison(result, names=["a", "b"])


def test_time_courses_show_means_bands_and_significant_stretches():
    scores, times = np.random.default_rng(0).normal(size=(10, 2, 30)), np.arange(30) / 100
    scores[:, 1, 10:15] += 4
    test = stats.group_test(scores, alternative="greater", adjacency=False, times=times)
    ax = viz.plot_rsa_time_course(scores, times, names=["a", "b"], significant=test, time_unit="ms")
    assert_allclose(ax.lines[-1].get_ydata(), scores[:, 1].mean(axis=0))
    top = ax.collections[-1].get_paths()[0].vertices[:, 1].max()
    assert top == pytest.approx(max(scores[:, 1].mean(axis=0) + scipy_stats.sem(scores[:, 1])))
    (bar,) = ax.patches
    assert (bar.get_x(), bar.get_width()) == pytest.approx((95, 50))
    assert bar.get_facecolor() == plt.matplotlib.colors.to_rgba(ax.lines[-1].get_color())
    with pytest.raises(ValueError, match="other times"):
        viz.plot_rsa_time_course(scores, times - 0.1, significant=test)
    with pytest.raises(ValueError, match="average channels"):
        viz.plot_rsa_time_course(scores[:, None], times)


def test_one_models_time_course_goes_straight_through():
    rng, kinds, times = np.random.default_rng(0), np.arange(12) % 2, np.arange(10) / 100
    epochs = rng.normal(size=(8, 12, 10, 10))
    epochs[..., 4:7] += 2 * rng.normal(size=(8, 2, 10, 1))[:, kinds]
    scores = [rsa.time_resolved(subject, rsa.categorical_rdm(kinds)) for subject in epochs]
    test = stats.group_test(scores, alternative="greater", times=times)
    (bar,) = viz.plot_rsa_time_course(scores, times, significant=test).patches
    assert (bar.get_x(), bar.get_width()) == pytest.approx((0.035, 0.03))
