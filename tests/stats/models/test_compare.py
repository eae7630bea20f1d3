import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from sklearn import clone, config_context
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    cross_val_predict,
    cross_val_score,
)
from sklearn.pipeline import make_pipeline

from skstrf import BandedRidgeTRFCV, RidgeTRF, RidgeTRFCV, as_trials
from skstrf.features import TrialScaler, TrialUnion
from skstrf.metrics import corrcoef, fve
from skstrf.stats import compare_models, group_test, partition_variance

from ..simulations import ENCODER, SFREQ, chain, coloured, eeg_noise, respond

pytestmark = pytest.mark.filterwarnings("ignore:The best alpha")
NESTED = {"first": (ENCODER, [0]), "both": ENCODER}


@pytest.fixture(scope="module")
def study():
    """Eight subjects. The first feature drives all channels, the second only "b" and "a"."""
    rng = np.random.default_rng(0)
    X = coloured(rng, 4, 300, 2)
    signal = 0.4 * respond(X) @ [[1, 1, 1, 1], [0, 0, 1, 1]]
    y = {
        f"S{8 - s}": [pd.DataFrame(t, columns=list("dcba")) for t in signal + noise]
        for s, noise in enumerate(eeg_noise(rng, 8, 4, 300, 4))
    }
    return X, y


def test_gain_is_found_at_its_channels(study):
    table = compare_models(NESTED, *study, cv=2)
    assert table.shape == (8 * 2 * 4, 6) and list(table.subject.unique()) == list(study[1])
    assert table.gain[table.model == "first"].isna().all()
    for rows in (table, table.sample(frac=1, random_state=0)):
        result = group_test(rows, alternative="greater", adjacency=chain(4), random_state=0)
        assert result.ch_names == list("dcba")
        assert result.significant.tolist() == [False, False, True, True]
    scores = table[table.model == "both"].pivot(index="subject", columns="channel", values="score")
    assert list(scores.columns) == list("dcba")


def test_scores_equal_cross_val_score(study):
    X, y = study[0], study[1]["S1"]
    folds = KFold(2, shuffle=True, random_state=0)
    table = compare_models(NESTED, X, y, cv=folds)
    expected = [cross_val_score(ENCODER, x, y, cv=folds).mean() for x in (X[..., :1], X)]
    assert_allclose(table.groupby("model", sort=False).score.mean(), expected)
    assert table.gain.mean() == pytest.approx(expected[1] - expected[0])


def test_models_share_folds_even_from_an_unseeded_splitter(study):
    models = dict.fromkeys("abcd", ENCODER)
    table = compare_models(
        models, study[0], study[1]["S1"], cv=KFold(2, shuffle=True), baseline="b"
    )
    assert (table.gain[table.model != "b"] == 0).all()
    with pytest.raises(ValueError, match="Select one of"):
        group_test(table, alternative="greater")


def test_any_regressor_on_one_recording(study):
    X, y = np.vstack(study[0]), np.vstack(study[1]["S1"])[:, 3]
    table = compare_models({"a": (Ridge(), 0), "b": Ridge()}, X, y, scoring=fve)
    assert table.score[1] == pytest.approx(cross_val_score(Ridge(), X, y).mean())


def test_subjects_may_lack_channels_and_trials(study):
    X, y = study
    lacking = [trial.drop(columns="c").assign(d=np.nan) for trial in y["S2"]]
    lacking[0] = lacking[0] * np.nan
    table = compare_models(NESTED, X, {"S1": y["S1"], "S2": lacking}, cv=4)
    own = table[(table.subject == "S2") & (table.model == "both")].set_index("channel").gain
    expected = compare_models(NESTED, X[1:], lacking[1:], cv=3).gain.to_numpy()[-3:]
    assert list(own.index) == list("dba") and np.isnan(own["d"])
    # The unmeasured trial still counts toward the mean that pads X.
    assert_allclose(own, expected, atol=1e-3)


def test_selection_narrows_lag_windows_and_bands(study):
    X, y = [pd.DataFrame(t, columns=["env", "word_1"]) for t in study[0]], study[1]["S1"]
    options = {"alphas": [100], "cv": 2}
    variants = {
        "plain": ENCODER,
        "listed": RidgeTRF(0, [0.3, 0.1], SFREQ, alpha=100),
        "named": RidgeTRF(0, {"env": 0.3, "word": 0.1}, SFREQ, alpha=100),
        "banded": BandedRidgeTRFCV(0, 0.1, SFREQ, bands={"e": [0], "w": [1]}, **options),
    }
    table = compare_models({k: (m, "word") for k, m in variants.items()}, X, y, cv=2)
    assert_allclose(table.gain.dropna(), 0, atol=1e-9)


def test_slow_noise_gives_no_gain_though_pooled_predictions_do():
    rng = np.random.default_rng(0)
    X, y = coloured(rng, 6, 300, 3), coloured(rng, 6, 300, 200, memory=0.97)
    small, large = (corrcoef(y, cross_val_predict(ENCODER, x, y, cv=6)) for x in (X[..., :1], X))
    assert np.mean(large - small) > 0.05
    assert abs(compare_models(NESTED, X, y, cv=6).gain.mean()) < 0.02


@pytest.mark.filterwarnings("ignore:.*The folds were changed")
def test_a_repeated_stimulus_cannot_be_memorised():
    rng = np.random.default_rng(0)
    X = np.tile(coloured(rng, 4, 60, 9), (3, 1, 1)) * rng.uniform(1, 2, (12, 1, 1))
    y = np.tile(coloured(rng, 4, 60, 20), (3, 1, 1)) + coloured(rng, 12, 60, 20)
    assert abs(compare_models(NESTED, X, y).gain.mean()) < 0.06
    with pytest.warns(UserWarning, match="same stimulus"):
        assert compare_models(NESTED, X, y, cv=KFold(3)).gain.mean() > 0.15
    with pytest.warns(UserWarning, match="as_trials"):
        compare_models(NESTED, X[::4], y[::4], cv=KFold(3))


@pytest.mark.filterwarnings("error:Some test trials")
@pytest.mark.filterwarnings("ignore:.*The folds were changed")
def test_blocks_of_one_repeated_stimulus_are_held_out_by_time():
    rng = np.random.default_rng(0)
    X, y = np.tile(coloured(rng, 1, 300, 2), (2, 1, 1)), coloured(rng, 2, 300, 1)
    X, y = as_trials(X, n_blocks=3), as_trials(y, n_blocks=3)
    assert_frame_equal(
        compare_models(NESTED, X, y), compare_models(NESTED, X, y, groups=[0, 1, 2] * 2)
    )


@pytest.mark.parametrize("routing", [False, True])
def test_groups_reach_inner_searches(study, routing):
    inner = RidgeTRFCV(0, 0.1, SFREQ, alphas=[100], cv=GroupKFold(2))
    models = {
        "bare": inner,
        "piped": make_pipeline("passthrough", inner),
        "grid": GridSearchCV(ENCODER, {"alpha": [100]}, cv=GroupKFold(2)),
        "ungrouped": GridSearchCV(ENCODER, {"alpha": [100]}, cv=2),
    }
    with config_context(enable_metadata_routing=routing):
        table = compare_models(models, study[0], study[1]["S1"], groups=list("aabc"))
    assert_allclose(table.gain.dropna(), 0, atol=1e-9)


def test_partition_recovers_known_shares():
    rng = np.random.default_rng(0)
    a, b, c, shared, noise = rng.standard_normal((5, 20_000))
    X = np.c_[a, shared, b, shared, c]
    y = np.sqrt([0.1, 0.2, 0.3, 0.4]) @ [a, b, shared, noise]
    bands = {"a": [0, 1], "b": slice(2, 4), "c": 4}
    table = partition_variance(LinearRegression(), X, y, bands=bands, cv=2).set_index("part")
    expected = {"a": 0.1, "b": 0.2, "c": 0, "a & b": 0.3, "a & c": 0, "b & c": 0, "a & b & c": 0}
    assert table.variance.to_dict() == pytest.approx(expected, abs=0.01)
    full = cross_val_score(LinearRegression(), X, y, cv=2).mean()
    assert table.variance.sum() == pytest.approx(full, abs=1e-3)


def test_drift_between_trials_is_not_shared_variance(study):
    y = np.random.default_rng(0).standard_normal((4, 300)) + np.arange(4)[:, None]
    table = partition_variance(ENCODER, study[0], y, bands={"a": 0, "b": 1}, cv=4)
    assert cross_val_score(clone(ENCODER).set_params(scoring="fve"), study[0], y, cv=4).mean() < -1
    assert abs(table.variance[table.part == "a & b"].item()) < 0.05


def test_partition_of_features_made_in_a_pipeline(study):
    X, y = study[0], study[1]["S1"]
    records = [{"a": trial[:, :1], "b": trial[:, 1:]} for trial in X]

    def build(names):
        return make_pipeline(TrialUnion([(n, TrialScaler(), n) for n in names]), ENCODER)

    assert_frame_equal(
        partition_variance(build, records, y, bands=["a", "b"], cv=2),
        partition_variance(
            make_pipeline(TrialScaler(), ENCODER), X, y, bands={"a": 0, "b": 1}, cv=2
        ),
    )


def test_bad_input_is_named(study):
    X, y = study
    with pytest.raises(ValueError, match="no feature 2"):
        compare_models({"a": (ENCODER, [2])}, X, y)
    with pytest.raises(ValueError, match="not one of the models"):
        compare_models(NESTED, X, y, baseline="x")
    with pytest.raises(TypeError, match="must be an estimator"):
        compare_models({"a": [0]}, X, y)
    with pytest.raises(ValueError, match="subject 'S1'"):
        compare_models(NESTED, X, y | {"S1": y["S1"][:3]})
    with pytest.raises(ValueError, match="same subjects"):
        compare_models(NESTED, {"S1": X}, y)
    with pytest.raises(ValueError, match="cannot be matched"):
        compare_models(NESTED, X, {1: X, 2: X[..., :1]})
    with pytest.raises(ValueError, match="one value for each"):
        compare_models(NESTED, X, y, scoring=lambda true, predicted: 0.5)
    with pytest.raises(ValueError, match="one trial"):
        compare_models(NESTED, X[:1], y["S1"][:1])
    with pytest.raises(ValueError, match="both hold"):
        partition_variance(ENCODER, X, y, bands={"a": [0, 1], "b": 1})


def test_dask_cluster_gives_the_serial_result(study):
    distributed = pytest.importorskip("distributed")
    model = RidgeTRFCV(0, 0.1, SFREQ, alphas=[1, 100, 1e4], cv=2)
    models = {"first": (model, [0]), "both": model}
    serial = compare_models(models, *study, cv=2)
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as cluster,
        distributed.Client(cluster) as client,
        parallel_config(backend="dask"),
    ):
        remote = compare_models(models, *study, cv=2, n_jobs=-1)
        assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) > 1
    assert_frame_equal(remote, serial, rtol=1e-9, atol=1e-12)
