import matplotlib.pyplot as plt
import mne
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from skstrf import PopulationTRF, RidgeTRF, RidgeTRFCV, viz
from skstrf.datasets import make_trf
from skstrf.features import TrialScaler
from skstrf.stats import compare_models, group_test, partition_variance, peak_latency

pytestmark = pytest.mark.filterwarnings("ignore:The best alpha")
NAMES = ["Fz", "C3", "Cz", "C4", "Oz"]


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def data():
    data = make_trf(n_trials=4, n_times=500, n_features=2, n_outputs=5, tmin=-0.1, random_state=0)
    data.X = [pd.DataFrame(trial, columns=["envelope", "onset"]) for trial in data.X]
    data.y = [pd.DataFrame(trial, columns=NAMES) for trial in data.y]
    return data


@pytest.fixture(scope="module")
def model(data):
    return RidgeTRFCV(-0.1, 0.4, 100, cv=2, alphas=[1e4, 1, 100, 1e6]).fit(data.X, data.y)


def marked(ax):
    """The positions of the marked sensors."""
    dots = [line for line in ax.lines if line.get_markerfacecolor() == "w"]
    return np.concatenate([line.get_xydata() for line in dots] or [np.empty((0, 2))])


def test_butterfly_has_each_channel_and_the_gfp(model):
    ax, mask = plt.subplots()[1], np.zeros((5, 51), dtype=bool)
    mask[1, 20:23] = mask[2, 50] = True
    lines = viz.plot_kernel(model, feature="onset", significant=mask, ax=ax)
    assert [line.get_label() for line in lines] == [*NAMES, "GFP"] and lines[0].axes is ax
    assert_array_equal(lines[0].get_xdata(), model.times_)
    assert_allclose([line.get_ydata() for line in lines[:5]], model.coef_[:, 1])
    assert_allclose(lines[5].get_ydata(), model.coef_[:, 1].std(axis=0))
    spans = [(patch.get_x(), patch.get_width()) for patch in ax.patches]
    assert_allclose(spans, [(0.095, 0.03), (0.395, 0.005)])


def test_every_source_of_kernels(data, model):
    def drawn(source, **options):
        return [line.get_ydata() for line in viz.plot_kernel(source, gfp=False, **options)]

    coef, times = model.coef_, model.times_
    assert_allclose(drawn([model, model], feature=[0, 1]), coef.sum(axis=1))
    stack = [coef, 3 * coef, coef * np.nan]
    assert_allclose(drawn(stack, times=times, feature=0), 2 * coef[:, 0])
    assert_allclose(drawn(coef[0, 0], times=times), coef[:1, 0])
    pipeline = make_pipeline(TrialScaler(), RidgeTRF(0, 0.1, 100))
    search = GridSearchCV(pipeline, {"ridgetrf__alpha": [1]}, cv=2).fit(data.X, data.y)
    scaler, trf = search.best_estimator_
    assert_allclose(drawn(search, feature=0), trf.coef_[:, 0] / scaler.scale_[0])
    pooled = PopulationTRF(0, 0.1, 100, sensors=list("ababa"), cv=2).fit(data.X, data.y)
    assert_allclose(drawn(pooled, feature=0), pooled.group_coef_[:, 0])


def test_a_missing_channel_does_not_pull_the_average_to_zero(data):
    models = [
        RidgeTRF(0, 0.2, 100).fit(data.X, y)
        for y in (data.y, [trial.assign(Fz=np.nan) for trial in data.y])
    ]
    assert_allclose(viz.plot_kernel(models, feature=0)[0].get_ydata(), models[0].coef_[0, 0])
    assert viz.to_evoked(models[1], NAMES, feature=0).info["bads"] == ["Fz"]


def test_decoder_pattern_peaks_at_the_true_latency():
    rng = np.random.default_rng(0)
    x = rng.standard_normal(3000)
    eeg = np.outer(np.roll(x, 7), [1, 0.5, 0, -0.5, -1]) + rng.standard_normal((3000, 5))
    patterns = RidgeTRF(-0.2, 0, 100).fit(eeg, x).haufe_patterns(eeg)
    lags, gfp = viz.plot_kernel(patterns)[-1].get_data()
    assert lags[gfp.argmax()] == 0.07
    assert peak_latency(patterns).latency == pytest.approx(0.07, abs=0.002)
    assert viz.to_evoked(patterns, NAMES).get_peak()[1] == pytest.approx(0.07)


def test_strf_cells_are_centred_on_their_lags(model):
    mesh = viz.plot_strf(model, channels=["C3", "C4"], frequencies=[62.5, 4000])
    assert_allclose(mesh.get_array(), model.coef_[[1, 3]].mean(axis=0))
    borders = mesh.get_coordinates()[0, :, 0]
    assert_allclose((borders[1:] + borders[:-1]) / 2, model.times_, atol=1e-12)
    assert [label.get_text() for label in mesh.axes.get_yticklabels()] == ["62.5", "4000"]
    assert mesh.get_clim()[0] == -mesh.get_clim()[1] and mesh.colorbar is not None


def test_topomap_matches_channels_by_name_and_marks_them():
    noise = np.random.default_rng(0).standard_normal((10, 5))
    values = pd.DataFrame(noise + np.array([0, 9, 0, 0, np.nan]), columns=NAMES)
    result = group_test(values, alternative="greater", correction="max")
    image = viz.plot_topomap(result, ["Pz", *NAMES[::-1]])
    (dot,) = marked(image.axes)
    assert dot[0] < -0.03
    grid = image.get_array()
    assert np.unravel_index(np.nanargmax(grid), grid.shape)[1] < grid.shape[1] / 3
    image = viz.plot_topomap(values.mean()[::-1], NAMES, significant=result)
    assert_allclose(marked(image.axes), [dot])


def test_kernel_topomaps_share_a_scale(model):
    mask = np.zeros((5, 51), dtype=bool)
    mask[:2, 20] = True
    options = {"feature": 0, "latencies": [0.101, 0.3], "significant": mask}
    first, second = viz.plot_kernel_topomap(model, NAMES, **options)
    assert first.get_clim() == second.get_clim()
    assert first.get_clim()[1] == np.abs(model.coef_[:, 0, [20, 40]]).max()
    assert [len(marked(image.axes)) for image in (first, second)] == [2, 0]
    assert first.axes.get_title() == "0.1 s"


def test_evoked_has_the_kernel_and_survives_a_file(model, tmp_path):
    info = mne.create_info(["Pz", *NAMES[::-1]], 500, "eeg").set_montage("biosemi64")
    info["bads"] = ["Cz"]
    viz.to_evoked(model, info, feature=1, scale=1e-6).save(tmp_path / "trf-ave.fif")
    (evoked,) = mne.read_evokeds(tmp_path / "trf-ave.fif", verbose="error")
    assert evoked.ch_names == NAMES and evoked.info["bads"] == ["Cz"]
    assert (evoked.info["sfreq"], info["sfreq"]) == (100, 500)
    assert_allclose(evoked.times, model.times_, atol=1e-6)
    assert_allclose(evoked.data, 1e-6 * model.coef_[:, 1], rtol=1e-6)
    assert_allclose(evoked.info["chs"][0]["loc"][:3], info["chs"][5]["loc"][:3], atol=1e-7)


def test_alpha_curve_peaks_at_the_chosen_alpha(model):
    line = viz.plot_alpha_curve(model)
    alphas, scores = line.get_data()
    assert alphas.tolist() == [1, 100, 1e4, 1e6] and line.axes.get_xscale() == "log"
    assert_allclose(line.axes.lines[1].get_xydata(), [[model.alpha_, model.best_score_]])
    assert scores.max() == pytest.approx(model.best_score_)


def test_comparison_shows_means_and_t_intervals(data):
    values = np.random.default_rng(0).standard_normal((6, 3))
    bars = viz.plot_comparison({"z $x^$": values, "a": values + 1})
    bars.lines[0].figure.canvas.draw()
    interval = stats.ttest_1samp(values.mean(axis=1), 0).confidence_interval()
    assert_allclose(bars.lines[2][0].get_segments()[0][:, 1], interval)
    trf = RidgeTRF(0, 0.1, 100)
    table = compare_models({"one": (trf, 0), "both": trf}, data.X, data.y, cv=2)
    bars = viz.plot_comparison(table, column="gain", channels="Oz")
    assert bars.lines[0].get_ydata().tolist() == [table.gain.iloc[-1]]
    assert viz.plot_topomap(table, NAMES).get_clim()[1] == table.gain.abs().max()
    parts = partition_variance(trf, data.X, data.y, bands={"b": 0, "a": 1}, cv=2)
    labels = viz.plot_comparison(parts).lines[0].axes.get_xticklabels()
    assert [label.get_text() for label in labels] == ["b", "a", "b & a"]


def test_attention_is_drawn_in_per_cent():
    table = pd.DataFrame(
        {"window": [5, 1], "accuracy": [0.9, 0.6], "chance": 0.5, "threshold": 0.7}
    )
    assert_allclose(viz.plot_attention(table).get_xydata(), [[1, 60], [5, 90]])


@pytest.mark.parametrize(
    "draw, message",
    [
        (lambda m: viz.plot_kernel(m), "feature="),
        (lambda m: viz.plot_kernel(m, feature="pitch"), "no feature 'pitch'"),
        (lambda m: viz.plot_kernel(m.coef_[:, 0]), "needs times="),
        (lambda m: viz.plot_kernel(m.coef_[:, 0].T, times=m.times_), "last axis"),
        (lambda m: viz.plot_kernel(m, feature=0, ch_names=["a"]), "1 names for 5"),
        (lambda m: viz.plot_strf(m), "channels="),
        (lambda m: viz.plot_topomap(np.ones(5), NAMES, significant=np.ones(5) / 2), "boolean"),
        (lambda m: viz.plot_topomap(np.ones(4), NAMES), "info has 5"),
        (lambda m: viz.plot_topomap(np.ones(3), ["1", "2", "3"]), "10-05"),
        (lambda m: viz.plot_kernel_topomap(m, NAMES, feature=0, latencies=100), "seconds"),
        (lambda m: viz.to_evoked(m, NAMES[1:], feature=0), r"\['Fz'\] are not in info"),
        (lambda m: viz.plot_alpha_curve(RidgeTRF(0, 1, 10)), "RidgeTRFCV"),
    ],
)
def test_bad_input_is_named_before_anything_is_drawn(model, draw, message):
    with pytest.raises(ValueError, match=message):
        draw(model)
    assert not plt.get_fignums()


def test_unfitted_model():
    with pytest.raises(NotFittedError, match="Fit it first"):
        viz.plot_kernel(RidgeTRF(0, 1, 10))
