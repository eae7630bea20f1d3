"""Kernels in the data's units, and subjects whose kernels stand out."""

import mne
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import FeatureUnion, make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    MaxAbsScaler,
    MinMaxScaler,
    RobustScaler,
    StandardScaler,
)

from skstrf import PopulationTRF, RidgeTRF, get_kernel, viz
from skstrf._trf import find_outliers, read_kernels
from skstrf.exceptions import DataWarning, InferenceWarning
from skstrf.features import TimeLagger, TrialAdapter, TrialScaler, TrialUnion
from skstrf.stats import group_test, measure_peaks, peak_latency

pytestmark = pytest.mark.filterwarnings("error::skstrf.exceptions.SkstrfWarning")
RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.standard_normal((400, 2)) * [0.1, 30] + 5, columns=["envelope", "pitch"])
Y = pd.DataFrame(RNG.standard_normal((400, 3)) * [1, 10, 100], columns=["Fz", "Cz", "Oz"])


def trf():
    return RidgeTRF(0, 0.04, 100, alpha=1e-9)


@pytest.mark.parametrize(
    "steps",
    [
        [],
        [TrialScaler()],
        [TrialScaler(with_std=False, per_trial=True)],
        [StandardScaler(with_std=False)],
        [MinMaxScaler(), "passthrough", RobustScaler()],
        [make_pipeline(MaxAbsScaler(), TrialScaler())],
        [StandardScaler(), PCA(whiten=True), TrialScaler()],
        [TrialUnion([("a", TrialScaler(), "envelope"), ("b", "passthrough", "pitch")])],
        [TrialUnion([("a", TrialScaler(), ["envelope"]), ("b", PCA(), ["pitch"])]), TrialScaler()],
        [ColumnTransformer([("a", StandardScaler(), ["envelope"])], remainder="passthrough")],
        [FeatureUnion([("a", StandardScaler())], transformer_weights={"a": 3})],
        [TrialAdapter(make_pipeline(RobustScaler(), PCA()))],
    ],
    ids=str,
)
def test_without_a_penalty_a_pipeline_has_the_plain_models_kernel(steps):
    model = make_pipeline(*steps, trf()).fit(X, Y)
    before, kernel = model[-1].coef_.copy(), get_kernel(model)
    assert_allclose(kernel.coef_, trf().fit(X, Y).coef_, rtol=1e-6)
    assert kernel.output_names_.tolist() == ["Fz", "Cz", "Oz"] and kernel.coef_std_ is None
    kernel.coef_[:] = 0
    assert_array_equal(model[-1].coef_, before)


def test_fewer_components_give_a_kernel_that_predicts_alike():
    model = make_pipeline(TrialScaler(), PCA(1), trf()).fit(X, Y)
    kernel, plain = get_kernel(model), trf().fit(X, Y)
    assert kernel.feature_names_in_.tolist() == ["envelope", "pitch"]
    plain.coef_ = kernel.coef_
    assert_allclose(np.ptp(plain.predict(X) - model.predict(X), axis=0), 0, atol=1e-8)


def test_a_union_names_the_columns_that_went_into_its_pca():
    union = TrialUnion([("both", TrialAdapter(PCA()))]).set_output(transform="pandas")
    kernel = get_kernel(make_pipeline(union, trf()).fit(X, Y))
    assert kernel.feature_names_in_.tolist() == ["both__envelope", "both__pitch"]
    assert_allclose(kernel.coef_, trf().fit(X, Y).coef_, rtol=1e-6)


def test_a_scaled_response_and_the_deviations_are_restored():
    search = GridSearchCV(make_pipeline(TrialScaler(), trf()), {"ridgetrf__alpha": [1e-9]}, cv=2)
    model = TransformedTargetRegressor(search, transformer=StandardScaler()).fit(X, Y)
    inner = model.regressor_.best_estimator_[-1]
    inner.coef_std_ = np.abs(inner.coef_)
    kernel = get_kernel(model)
    assert_allclose(kernel.coef_, trf().fit(X, Y).coef_, rtol=1e-6)
    assert_allclose(kernel.coef_std_, np.abs(kernel.coef_))


def test_a_group_kernel_is_restored():
    def pooled():
        return PopulationTRF(0, 0.04, 100, sensors=list("aab"), alphas=[1e-9], shrinkages=[0.5])

    kernel = get_kernel(make_pipeline(TrialScaler(), pooled()).fit(X, Y))
    assert_allclose(kernel.group_coef_, pooled().fit(X, Y).group_coef_, rtol=1e-6)
    assert viz.to_evoked(kernel, mne.create_info(["a", "b"], 100), feature=0).data.shape == (2, 5)


@pytest.mark.parametrize(
    "steps", [[TrialScaler(per_trial=True)], [TrialScaler(), FunctionTransformer(np.tanh)]]
)
def test_a_scaler_that_cannot_be_undone_is_named(steps):
    model = make_pipeline(*steps, trf()).fit(X, Y)
    with pytest.warns(DataWarning, match="still in scaled units"):
        assert_array_equal(get_kernel(model).coef_, model[-1].coef_)


def test_a_response_of_one_microvolt_is_one_microvolt_everywhere():
    x = X[["envelope"]]
    y = pd.DataFrame({"Cz": 1e-6 * np.roll(x.envelope, 2)})
    model = make_pipeline(TrialScaler(), trf()).fit(x, y)
    for source in (model, get_kernel(model)):
        found = [
            viz.to_evoked(source, ["Cz"], feature="envelope").data.max(),
            peak_latency(source, mode="positive").amplitude,
            measure_peaks(source, {"P": (0, 0.04, "positive")}).amplitude[0],
            group_test([source] * 6, alternative="greater", correction=None).mean.max(),
        ]
        assert_allclose(found, 1e-6, rtol=0.01)


def test_a_subject_who_dwarfs_the_others_is_flagged():
    y = {f"S{s}": pd.DataFrame(RNG.standard_normal(Y.shape), columns=Y.columns) for s in range(7)}
    models = {name: trf().fit(X[["envelope"]], own) for name, own in y.items()}
    assert find_outliers(read_kernels(models, None, subjects_first=True)).empty
    models["S3"] = trf().fit(X[["envelope"]], y["S3"] * [1, 40, 1])
    with pytest.warns(InferenceWarning, match=r"subject 'S3' at channel 'Cz' \(\d\d times\)"):
        viz.to_evoked(models, list(Y))
    stack = np.array([model.coef_[:, 0] for model in models.values()])
    with pytest.warns(InferenceWarning, match="subject 3 at channel 1"):
        group_test(stack, alternative="two-sided", correction="max")
    # Boosting leaves many kernels empty, which does not make the others outliers.
    stack[:5] = 0
    group_test(stack, alternative="two-sided", correction="max")


def test_a_lagger_and_a_linear_model_have_the_kernel_of_a_trf():
    x, target = np.random.default_rng(0).normal(size=(2, 300, 2)) * [1, 5]
    window = (0, [0.02, 0.04], 100)
    model = make_pipeline(TrialScaler(), TimeLagger(*window), TrialScaler(), LinearRegression())
    expected = RidgeTRF(*window, alpha=1e-9).fit(x, target).coef_
    assert_allclose(get_kernel(model.fit(x, target)).coef_, expected, atol=1e-8)


def test_a_fitted_model_without_a_kernel_is_not_told_to_be_fitted():
    x = np.random.default_rng(0).normal(size=(300, 2))
    search = GridSearchCV(RidgeTRF(0, 0.02, 100), {"alpha": [1]}, cv=2, refit=False)
    for model, advice in [(LinearRegression(), "is fitted, but"), (search, "refit=True")]:
        with pytest.raises(ValueError, match=advice):
            get_kernel(make_pipeline(TrialScaler(), model).fit(x, x))
