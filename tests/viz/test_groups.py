"""Error bands, test results and groups of subjects in the figures."""

import matplotlib.pyplot as plt
import mne
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.pipeline import make_pipeline
from sklearn.utils import Bunch

from skstrf import BayesianTRF, LaggedCCA, viz
from skstrf.datasets import make_trf
from skstrf.features import TrialScaler
from skstrf.stats import group_test, peak_latency

pytestmark = pytest.mark.filterwarnings("error::skstrf.exceptions.SkstrfWarning")
NAMES, TIMES = ["Fz", "Cz", "Oz"], np.arange(10) / 100
KERNELS = np.random.default_rng(0).standard_normal((8, 3, 10))
AXES = {"times": TIMES, "ch_names": NAMES}


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def band(ax, index=0):
    """The lower and upper edge of a band."""
    x, y = ax.collections[index].get_paths()[0].vertices.T
    return pd.Series(y).groupby(x).agg(["min", "max"]).to_numpy().T


def spans(ax):
    return [(patch.get_x(), patch.get_x() + patch.get_width()) for patch in ax.patches]


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_the_band_is_over_subjects_after_their_channels_are_averaged():
    kernels = KERNELS.copy()
    kernels[0, 0], kernels[1] = np.nan, np.nan
    own = np.nanmean(np.delete(kernels, 1, axis=0)[:, :2], axis=1)
    (line,) = viz.plot_group_kernel(kernels, channels=["Fz", "Cz"], time_unit="ms", **AXES)
    assert_allclose(line.get_xydata().T, [1000 * TIMES, own.mean(axis=0)])
    assert_allclose(band(line.axes), own.mean(axis=0) + np.outer([-1, 1], stats.sem(own)))
    assert (legend(line.axes), line.axes.get_xlabel()) == (["Mean (n = 7)"], "Lag (ms)")
    (line,) = viz.plot_group_kernel(kernels, channels=[0, 1], band="ci", **AXES)
    assert_allclose(band(line.axes), stats.ttest_1samp(own, 0).confidence_interval())
    assert not viz.plot_group_kernel(own, band=None, times=TIMES)[0].axes.collections


def test_only_the_chosen_channels_are_shaded():
    kernels = KERNELS.copy()
    kernels[:, 0, 2:4] += 9
    kernels[:, 2, 7] += 9
    options = {"alternative": "greater", "times": TIMES, "cluster_pvalue": 1e-4}
    result = group_test(kernels[:, ::-1], adjacency=NAMES[::-1], random_state=0, **options)
    for draw in (viz.plot_group_kernel, viz.plot_kernel):
        given = kernels if draw is viz.plot_group_kernel else kernels.mean(axis=0)
        (line,) = draw(given, channels="Fz", significant=result, time_unit="ms", **AXES)
        assert_allclose(spans(line.axes), [(15, 35)])
    of_the_mean = group_test(kernels[:, 2], random_state=0, **options)
    (line,) = viz.plot_group_kernel(kernels, channels="Oz", significant=of_the_mean, **AXES)
    assert_allclose(spans(line.axes), [(0.065, 0.075)])


def test_conditions_and_groups_get_a_line_a_name_and_a_bar():
    conditions = {"attended $x^$": KERNELS[:, 0], "ignored": KERNELS[:5, 1]}
    marks = {"ignored": TIMES == 0.05}
    first, second = viz.plot_group_kernel(conditions, times=TIMES, significant=marks)
    first.figure.canvas.draw()
    assert legend(first.axes)[1] == "ignored (n = 5)"
    (bar,) = first.axes.patches
    assert bar.get_facecolor() == plt.matplotlib.colors.to_rgba(second.get_color())
    models = {f"S{s}": Bunch(coef_=k[:, None], times_=TIMES) for s, k in enumerate(KERNELS)}
    groups = pd.Series(["old"] * 3 + ["young"] * 5, list(models))[::-1]
    old, _ = viz.plot_group_kernel(models, channels=0, groups=groups)
    assert_allclose(old.get_ydata(), KERNELS[:3, 0].mean(axis=0))
    viz.plot_group_kernel(models, channels=1, label="Cz", ax=old.axes)
    assert legend(old.axes) == ["old (n = 3)", "young (n = 5)", "Cz (n = 8)"]


def test_a_posterior_deviation_is_drawn_as_a_band():
    coef = KERNELS[0, :, None]
    model = Bunch(coef_=coef, coef_std_=np.abs(coef) / 4, times_=TIMES)
    expected = coef[1] + np.array([[-1], [1]]) * 1.959964 * model.coef_std_[1]
    assert_allclose(band(viz.plot_kernel(model)[0].axes, 1), expected, rtol=1e-6)
    (line,) = viz.plot_group_kernel(model, channels=1, band="ci")
    assert_allclose(band(line.axes), expected, rtol=1e-6)
    assert not viz.plot_kernel([model, model])[0].axes.collections


def test_a_scaled_bayesian_model_and_a_cca_are_drawn():
    data = make_trf(n_trials=2, n_times=400, n_features=1, n_outputs=3, random_state=0)
    model = make_pipeline(TrialScaler(), BayesianTRF(0, 0.4, data.sfreq))
    scaler, trf = model.fit([10 * trial for trial in data.X], data.y)
    (line,) = viz.plot_group_kernel(model, channels=2)
    assert_allclose(np.ptp(band(line.axes), axis=0), 2 * trf.coef_std_[2, 0] / scaler.scale_)
    cca = LaggedCCA(-0.1, 0, data.sfreq, n_components=2).fit(data.y, data.X)
    line = viz.plot_kernel(cca)[1]
    assert line.get_label() == "Component 1" and len(line.axes.get_legend().get_texts()) == 2
    assert_allclose(line.get_data(), [cca.response_times_, cca.responses_[1, 0]])


def test_milliseconds_in_images_and_maps():
    mesh = viz.plot_strf(KERNELS[0], times=TIMES, time_unit="ms")
    assert_allclose(mesh.get_coordinates()[0, [0, -1], 0], [-5, 95])
    options = {"times": TIMES, "latencies": 0.07, "time_unit": "ms"}
    (image,) = viz.plot_kernel_topomap(KERNELS[0], ["Fz", "C3", "C4"], **options)
    assert image.axes.get_title() == "70 ms"


def test_an_info_in_another_order_does_not_rename_a_models_channels():
    model = Bunch(coef_=KERNELS[0, :, None], times_=TIMES, output_names_=NAMES)
    lines = viz.plot_kernel(model, ch_names=mne.create_info(NAMES[::-1], 100), gfp=False)
    assert [line.get_label() for line in lines] == NAMES


def test_a_comparison_shows_its_tests():
    gains = pd.DataFrame(KERNELS[:, :, 0] + np.array([9, 0, 0]), columns=NAMES)
    table = gains.stack().rename_axis(["subject", "channel"]).reset_index(name="gain")
    table = pd.concat(
        [
            table.assign(model="a", baseline=None, score=1.0, gain=np.nan),
            table.assign(model="b", baseline="a", score=1 + table.gain),
        ]
    )
    result = group_test(table, alternative="greater", correction="max")

    def written(**options):
        texts = viz.plot_comparison(table, **options).lines[0].axes.texts
        return [(text.get_position()[0], text.get_text()) for text in texts]

    assert written(significant=result) == [(0.5, "smallest p = 0.004")]
    at_oz = f"smallest p = {result.pvalue[2]:.3f}"
    assert written(significant={"b": result}, channels="Oz", column="gain") == [(0, at_oz)]
    assert written(significant={"a": 0.2, ("b", "a"): 1e-5}) == [
        (0, "p = 0.200"),
        (0.5, "p < 0.001"),
    ]


def test_a_map_of_a_group_difference_shows_the_difference():
    values = pd.DataFrame(KERNELS[:, :, 0] + 100, columns=["Fz", "C3", "C4"])
    result = group_test(
        values,
        design=[0, 1] * 4,
        alternative="greater",
        correction="max",
        n_permutations=9,
        random_state=0,
    )
    difference = values[1::2].mean() - values[::2].mean()
    assert viz.plot_topomap(result, list(values)).get_clim()[1] == pytest.approx(
        difference.abs().max()
    )


def test_attention_of_a_group():
    accuracy = np.random.default_rng(0).uniform(0.5, 1, (5, 2))
    columns = {"window": [5, 1], "chance": 0.5, "threshold": np.nan}
    tables = {f"S{s}": pd.DataFrame(columns | {"accuracy": a}) for s, a in enumerate(accuracy)}
    line = viz.plot_attention(tables, label="CCA")
    interval = stats.ttest_1samp(100 * accuracy[:, ::-1], 0).confidence_interval()
    assert_allclose(band(line.axes), np.minimum(interval, 100))
    long = pd.concat(tables, names=["subject", "row"]).reset_index()
    again = viz.plot_attention(long, label="Ridge", ax=line.axes)
    assert_allclose(again.get_xydata(), line.get_xydata())
    assert legend(line.axes) == ["CCA (n = 5)", "Chance", "Ridge (n = 5)"]


@pytest.fixture(scope="module")
def gradiometers():
    layout = mne.channels.read_layout("Vectorview-grad")
    info = mne.create_info(layout.names, 100, "grad")
    for channel, position in zip(info["chs"], layout.pos, strict=True):
        channel["loc"][:3] = [*(position[:2] - 0.47) * 0.2, 0.05]
    return info


def test_gradiometer_scores_keep_their_sign_and_their_marks(gradiometers):
    scores, mask = np.tile([-1.0, -3.0], 102), np.arange(204) == 7
    scores[[0, 1, 2, 3]] = np.nan, -2, np.nan, np.nan
    image = viz.plot_topomap(scores, gradiometers, significant=mask)
    assert_allclose(image.get_array().compressed(), -2, atol=1e-3)
    (dots,) = (line for line in image.axes.lines if line.get_markerfacecolor() == "w")
    assert len(dots.get_xdata()) == 1 and set(gradiometers.get_channel_types()) == {"grad"}


def test_gradiometer_kernels_are_drawn_as_their_magnitude(gradiometers):
    kernel = np.tile([[1.0, 0], [-7, 0]], (102, 1))
    (image,) = viz.plot_kernel_topomap(kernel, gradiometers, times=[0, 0.01])
    assert_allclose(image.get_array().compressed(), 5, atol=1e-3)


@pytest.mark.parametrize(
    "use",
    [
        lambda info: viz.to_evoked(KERNELS[0], info, times=TIMES),
        lambda info: viz.plot_kernel(KERNELS[0], ch_names=info, times=TIMES),
        lambda info: viz.plot_kernel_topomap(KERNELS[0], info, times=TIMES),
        lambda info: peak_latency(KERNELS[:1] * np.hanning(10), ch_names=info, times=TIMES),
        lambda info: group_test(
            KERNELS, adjacency=info, times=TIMES, alternative="less", correction="max"
        ),
    ],
)
def test_a_rate_that_differs_from_the_infos_is_refused(use):
    def info(sfreq):
        return mne.create_info(["Fz", "C3", "C4"], sfreq, "eeg").set_montage("biosemi64")

    for wrong in (64, 128):
        with pytest.raises(ValueError, match=f"100 Hz, but the Info says {wrong} Hz"):
            use(info(wrong))
    use(info(100))
    use(info(500))


@pytest.mark.parametrize(
    "options, message",
    [
        ({"channels": None}, "Choose with channels="),
        ({"band": "sem"}, "Did you mean 'se'"),
        ({"time_unit": "min"}, "time_unit"),
        ({"groups": ["a", "b"]}, "2 rows for 8"),
        ({"significant": {"x": TIMES > 0}}, "the lines are"),
        ({"significant": np.ones((2, 10), bool)}, r"shape \(3, 10\)"),
    ],
)
def test_bad_input_is_named_before_anything_is_drawn(options, message):
    with pytest.raises(ValueError, match=message):
        viz.plot_group_kernel(KERNELS, **({"channels": 0} | AXES | options))
    assert not plt.get_fignums()


def test_a_label_that_starts_with_an_underscore_is_in_the_legend():
    kernels, groups = np.random.default_rng(0).normal(size=(4, 1, 5)), ["_a", "b"] * 2
    lines = viz.plot_group_kernel(kernels, times=np.arange(5) / 50, groups=groups)
    first, second = (text.get_text() for text in lines[0].axes.get_legend().get_texts())
    assert "_a" in first and "b" in second
