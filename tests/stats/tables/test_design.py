"""Groups, covariates and nuisance columns in group_test."""

import re
import tracemalloc
from itertools import permutations

import mne
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, stats

from skstrf import RidgeTRF
from skstrf.exceptions import InferenceWarning
from skstrf.stats import group_test
from skstrf.stats._tables.linear_model import draw_rearrangements, restrict_orders

from ..simulations import chain, coloured

pytestmark = pytest.mark.filterwarnings("error::skstrf.exceptions.SkstrfWarning")
GROUP = np.repeat(["control", "patient"], [11, 6])
NAMES = [f"S{number:02}" for number in range(17)]
AGE = np.random.default_rng(0).uniform(20, 70, 17).round()
TABLE = pd.DataFrame({"subject": NAMES, "group": GROUP, "age": AGE})


def noise(*shape, seed=1):
    return np.random.default_rng(seed).standard_normal(shape)


def run(values, *args, **options):
    defaults = {"alternative": "two-sided", "correction": None, "n_permutations": 99}
    return group_test(values, *args, **(defaults | {"random_state": 0} | options))


@given(st.integers(0, 10**6), st.sampled_from([1e-13, 1, 1e9]))
def test_two_groups_equal_welchs_t(seed, unit):
    values = (noise(17, 3, seed=seed) * np.where(GROUP == "patient", 3, 1)[:, None] + 50) * unit
    values[[0, 13], 1] = np.nan
    result = run(values, design=GROUP, n_permutations=1)
    theirs = stats.ttest_ind(values[11:], values[:11], equal_var=False, nan_policy="omit")
    assert result.contrast == "patient - control"
    assert_allclose([result.statistic, result.dof], [theirs.statistic, theirs.df], rtol=1e-6)
    difference = np.nanmean(values[11:], axis=0) - np.nanmean(values[:11], axis=0)
    assert_allclose(result.estimate, difference, rtol=1e-6)


def test_a_covariate_equals_pearsons_r_and_the_regression():
    values = noise(17) + AGE / 30
    result = run(values, design=TABLE[["age"]], n_permutations=4999)
    line = stats.linregress(AGE, values)
    assert result.correlation == pytest.approx(stats.pearsonr(AGE, values).statistic)
    assert_allclose([result.estimate, result.statistic], [line.slope, line.slope / line.stderr])
    assert result.dof == pytest.approx(15)
    assert result.pvalue == pytest.approx(line.pvalue, abs=0.03)


def test_nuisance_columns_equal_least_squares():
    values, X = noise(17) + AGE / 30, np.c_[np.ones(17), GROUP == "patient", AGE]
    result = run(values, design=TABLE, effect="age")
    coef, squares, *_ = np.linalg.lstsq(X, values)
    error = np.sqrt(squares[0] / 14 * np.linalg.inv(X.T @ X)[2, 2])
    assert_allclose([result.estimate, result.statistic], [coef[2], coef[2] / error])
    assert result.correlation == pytest.approx(
        result.statistic / np.hypot(result.statistic, 14**0.5)
    )
    assert run(values, design=TABLE, effect="group").estimate == pytest.approx(coef[1])


@pytest.mark.parametrize("sizes", [(5, 9, 6), (4, 7, 5, 8, 6)])
def test_several_groups_equal_welchs_anova(sizes):
    labels = np.repeat(list("abcde")[: len(sizes)], sizes)
    values = noise(len(labels), 2) * np.repeat(np.arange(len(sizes)) + 1, sizes)[:, None]
    values[: sizes[0], 1] += 9
    result = run(values, design=labels, correction="max")
    parts = np.split(values, np.cumsum(sizes)[:-1])
    n = np.array(sizes)[:, None]
    means, weights = np.array([p.mean(0) for p in parts]), n / [p.var(0, ddof=1) for p in parts]
    share, k = weights / weights.sum(0), len(sizes)
    spread = np.sum((1 - share) ** 2 / (n - 1), axis=0) / (k**2 - 1)
    between = np.sum(weights * (means - np.sum(share * means, axis=0)) ** 2, axis=0) / (k - 1)
    assert_allclose(result.statistic, between / (1 + 2 * (k - 2) * spread))
    assert_allclose(result.dof, 1 / (3 * spread))
    assert result.significant.tolist() == [False, True] and result.estimate is None
    pair = run(values, design=pd.DataFrame({"g": labels}), effect=("g", "a", "c"))
    assert_allclose(pair.statistic, stats.ttest_ind(parts[0], parts[2], equal_var=False).statistic)


@pytest.mark.parametrize("correction", [None, "max", "cluster"])
def test_equals_a_plain_freedman_lane_loop(correction):
    values = coloured(np.random.default_rng(3), 17, 12, axis=-1) + 3 * (GROUP == "patient")[:, None]
    values[:, 3:8] -= AGE[:, None] / 25
    X = np.c_[np.ones(17), GROUP == "patient", AGE]
    fitted = X[:, :2] @ np.linalg.lstsq(X[:, :2], values)[0]

    def measure(y):
        coef, squares, *_ = np.linalg.lstsq(X, y)
        t = coef[2] / np.sqrt(squares / 14 * np.linalg.inv(X.T @ X)[2, 2])
        z, mass = 113 / 115 * np.sqrt(14 * np.log1p(t**2 / 14)), np.zeros(12)
        assert_allclose(z, stats.norm.isf(stats.t.sf(abs(t), 14)), atol=0.01)
        for side in (t > 0, t < 0):
            labels, count = ndimage.label(side & (z > stats.norm.isf(0.025)))
            for label in range(1, count + 1):
                mass[labels == label] = z[labels == label].sum()
        return mass if correction == "cluster" else z

    pvalues = []
    for draws in draw_rearrangements(260, 17, np.random.default_rng(0)):
        null = np.array([measure(fitted + s[:, None] * (values - fitted)[o]) for o, s in draws])
        null = null.max(axis=1, keepdims=True) if correction else null
        pvalues.append((1 + np.sum(null >= measure(values), axis=0)) / 261)
    options = {"adjacency": chain(12), "correction": correction, "n_permutations": 260}
    result = run(values, design=TABLE, effect="age", **options)
    assert_allclose(result.pvalue, np.max(pvalues, axis=0))
    assert result.pvalue.min() < 0.1


@pytest.mark.parametrize("correction", ["cluster", "tfce", "max", "fdr"])
def test_a_planted_difference_is_found_and_one_of_age_is_not(correction):
    table = TABLE.assign(age=AGE + 25 * (GROUP == "patient"))
    values = noise(17, 3, 8)
    values[11:, 0, 2:5] -= 9
    values[:, 2] += table.age.to_numpy()[:, None]
    options = {"correction": correction, "adjacency": chain(3), "times": np.arange(8) / 10}
    options["n_permutations"] = 299 if correction == "fdr" else 39
    effect = ("group", "patient", "control")
    result = run(values, design=table, effect=effect, alternative="less", **options)
    assert result.significant[0, 2:5].all() and not result.significant[2].any()
    if correction == "cluster":
        assert result.clusters.mass[0] == pytest.approx(-result.null_distribution[0])
    other_way = run(values, design=table, effect=effect, alternative="greater", **options)
    assert not other_way.significant[0, 2:5].any()


def test_fdr_adjusts_only_the_tested_points():
    values = noise(12, 6) + np.linspace(0, 2, 6)
    values[1:, 0] = np.nan
    plain, adjusted = (run(values, correction=kind).pvalue for kind in (None, "fdr"))
    assert np.isnan(adjusted[0])
    assert_allclose(adjusted[1:], stats.false_discovery_control(plain[1:]))


def test_permutations_of_those_present_are_uniform():
    present = np.array([True, False, True, False, True])
    orders = restrict_orders(np.array(list(permutations(range(5)))), present)
    distinct, counts = np.unique(orders, axis=0, return_counts=True)
    assert distinct.tolist() == [list(order) for order in permutations(range(3))]
    assert set(counts) == {20} and orders[0].tolist() == [0, 1, 2]


def test_points_without_variance_or_without_a_group():
    values = noise(17, 4)
    values[:, 0], values[12:, 1], values[:, 2] = 0.1, np.nan, 0.3 * AGE
    result = run(values, design=TABLE, effect="group", correction="max")
    assert_array_equal(result.pvalue[:3], [1, np.nan, 1])


def test_a_design_does_not_depend_on_n_jobs():
    values = noise(17, 4) + 2 * (GROUP == "patient")[:, None]
    options = {"design": GROUP, "adjacency": chain(4), "correction": "cluster"}
    with parallel_config(backend="threading"):
        serial, parallel = (run(values, n_jobs=n, **options).null_distribution for n in (1, 2))
    assert len(serial) == 100
    assert_allclose(serial, parallel, atol=1e-12)


SHUFFLED = TABLE.sample(frac=1, random_state=0)
EXTRA = pd.DataFrame({"subject": ["S99"], "group": ["other"], "age": [np.nan]})


@pytest.mark.parametrize(
    "design",
    [
        SHUFFLED,
        SHUFFLED.set_index("subject").rename_axis(None),
        SHUFFLED.rename(columns={"subject": "id"}),
        SHUFFLED.assign(participant_id="sub-" + SHUFFLED.subject).drop(columns="subject"),
        pd.concat([EXTRA, SHUFFLED]),
        {"group": GROUP, "age": AGE},
        TABLE.assign(group=GROUP == "patient", site="one", days=365 * AGE),
    ],
)
def test_subjects_are_matched_by_name(design):
    values = noise(17, 2)
    expected = run(values, design=TABLE, effect="group").statistic
    tidy = pd.DataFrame(values, NAMES).stack().rename_axis(["subject", "channel"])
    for given_as in [dict(zip(NAMES, values, strict=True)), tidy.reset_index(name="gain")]:
        assert_allclose(run(given_as, design=design, effect="group").statistic, expected)


@pytest.mark.parametrize(
    "options, message",
    [
        ({"design": TABLE}, r"one of \['group', 'age'\]"),
        ({"design": TABLE, "effect": "Age"}, "got 'Age'"),
        ({"effect": "age"}, "was not given"),
        ({"design": TABLE[1:], "effect": "age"}, r"\['S00'\] are not in design"),
        ({"design": pd.concat([TABLE, TABLE[:1]]), "effect": "age"}, "'S00' occurs twice"),
        ({"design": GROUP[1:]}, "16 rows for 17"),
        ({"design": np.r_[np.nan, AGE[1:]]}, r"for the subjects \['S00'\]"),
        ({"design": AGE.astype(str)}, "pd.to_numeric"),
        ({"design": ["a"] * 17}, "nothing to test"),
        ({"design": ["a"] * 16 + ["b"]}, "'b' of 'design' has one subject"),
        ({"design": TABLE.assign(ill=GROUP == "patient"), "effect": "group"}, "cannot be told"),
        ({"design": TABLE, "effect": "group", "alternative": "less"}, "'patient', 'control'"),
        ({"design": TABLE, "effect": ("group", "ill", "control")}, "has the groups"),
        ({"paired": False}, "Pass one"),
    ],
)
def test_a_bad_design_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        run(pd.Series(noise(17), NAMES), **options)


def test_row_numbers_that_could_mean_two_orders_are_refused():
    with pytest.raises(ValueError, match="by number or in order"):
        run(pd.DataFrame(noise(17, 2)), design=SHUFFLED[["age"]])
    with pytest.raises(ValueError, match="17 rows for 16"):
        run(dict(enumerate(noise(16), start=1)), design=TABLE[["age"]])


def test_kernels_in_tables_of_two_orders_are_refused():
    kernel = pd.DataFrame(noise(2, 5), ["Fz", "Oz"])
    with pytest.raises(ValueError, match="differ in their rows"):
        run([kernel, kernel[::-1]] * 4)


@pytest.mark.parametrize("odd", ["89+", "n/a", "unknown", "70,5", "70"])
@pytest.mark.parametrize("effect", ["age", "group"])
def test_text_makes_no_labels_of_numbers(odd, effect):
    design = pd.DataFrame({"age": ["66", "74", "80", odd] * 4, "group": ["a"] * 8 + ["b"] * 8})
    with pytest.raises(ValueError, match=re.escape(odd)):
        run(noise(16), design=design, effect=effect)
    assert np.isfinite(run(noise(16), design=design.astype("category"), effect=effect).pvalue)


def test_tiny_groups_warn():
    with pytest.warns(InferenceWarning, match="A group of 3"):
        run(noise(17), design=["a"] * 14 + ["b"] * 3)


@pytest.mark.parametrize("shape", [(12,), (12, 5), (12, 2, 9)])
def test_two_groups_of_one_size_are_not_paired_in_silence(shape):
    patients, controls = noise(2, *shape)
    with pytest.raises(ValueError, match="paired=True"):
        run(patients, controls)
    for doubtful in [(patients[:4], controls[:4]), np.sort([patients, controls], axis=1)]:
        with pytest.raises(ValueError, match="paired=True"):
            run(*doubtful)
    paired = run(patients, controls, paired=True)
    assert_allclose(paired.statistic, stats.ttest_rel(patients, controls).statistic)
    run(patients, patients + 0.3 * controls)
    run(patients, np.full(shape, 0.5))
    run(*(dict(zip(NAMES, each, strict=False)) for each in (patients, controls)))
    apart = run(patients, controls[:7], paired=False)
    welch = stats.ttest_ind(patients, controls[:7], equal_var=False)
    assert_allclose(apart.statistic, welch.statistic)
    with pytest.raises(ValueError, match="paired=False"):
        run(patients, controls[:7])


def test_a_paired_difference_can_differ_by_group():
    first, second = noise(2, 17)
    result = run(first, pd.Series(second, NAMES), paired=True, design=SHUFFLED, effect="group")
    assert_allclose(result.statistic, run(first - second, design=TABLE, effect="group").statistic)


def test_subjects_may_have_different_channels():
    x, y = noise(200, 1), noise(8, 200, 3, seed=2)
    frames = [pd.DataFrame(own, columns=["Fz", "Cz", "Oz"]) for own in y]
    lacking = [frames[0][["Fz", "Cz"]], frames[1][["Oz", "Fz"]], *frames[2:]]
    filled = [frame.reindex(columns=["Fz", "Cz", "Oz"]) for frame in lacking]
    ours, expected = (run([RidgeTRF(0, 0.2, 10).fit(x, f) for f in c]) for c in (lacking, filled))
    assert ours.ch_names == ["Fz", "Cz", "Oz"] and ours.dof[:, 0].tolist() == [7, 6, 6]
    assert_allclose(ours.statistic, expected.statistic)
    means = {name: frame.mean() for name, frame in zip(NAMES, lacking, strict=False)}
    assert_allclose(run(means).mean, pd.concat(filled).mean())
    table = pd.DataFrame(noise(8, 3), columns=["Fz", "Cz", "Oz"])
    assert_array_equal(run(table + 1, table[["Oz", "Fz"]]).mean.round(9), [1, np.nan, 1])


def test_a_time_course_needs_no_adjacency():
    values, times = noise(10, 20), np.arange(20) / 10
    values[:, 5:9] += 4
    result = run(values, times=times, correction="cluster")
    assert result.pvalue.shape == result.labels.shape == (20,)
    assert_array_equal(result.pvalue, run(values[:, None], correction="cluster").pvalue[0])
    assert result.clusters.loc[0, ["tmin", "tmax"]].tolist() == [0.5, 0.8]


# A 3 by 3 grid with 10 mm between contacts, and far from it a shaft with 4 mm.
CONTACTS = {f"G{k}": (0.01 * (k // 3), 0.01 * (k % 3), 0.05) for k in range(9)} | {
    f"D{k}": (0.06, 0, 0.004 * k) for k in range(12)
}
MONTAGE = mne.channels.make_dig_montage(dict(reversed(CONTACTS.items())), coord_frame="head")


def clusters_of(active, adjacency, **options):
    values = 0.1 * noise(8, 21) + np.where(np.isin(list(CONTACTS), active), 1, -1)
    options |= {"alternative": "greater", "correction": "cluster", "n_permutations": 1}
    table = run(
        pd.DataFrame(values, columns=list(CONTACTS)), adjacency=adjacency, **options
    ).clusters
    return sorted(table.channels)


@pytest.mark.parametrize(
    "positions",
    [
        CONTACTS,
        np.array(list(CONTACTS.values())),
        pd.DataFrame([(n, *xyz) for n, xyz in CONTACTS.items()][::-1], columns=["name", *"xyz"]),
        MONTAGE,
        mne.create_info(list(CONTACTS), 100, ["ecog"] * 9 + ["seeg"] * 12).set_montage(MONTAGE),
    ],
    ids=["dict", "array", "table", "montage", "info"],
)
def test_neighbours_from_electrode_positions(positions):
    active = ["G0", "G4", "D0", "D1", "D3"]
    assert clusters_of(active, positions) == [["D0", "D1"], ["D3"], ["G0", "G4"]]
    assert clusters_of(["G0", "G2"], positions) == [["G0"], ["G2"]]
    within_1_cm = clusters_of(active, positions, max_distance=0.01)
    assert within_1_cm == [["D0", "D1", "D3"], ["G0"], ["G4"]]


def test_a_labelled_matrix_is_matched_by_name_and_lost_contacts_are_named():
    matrix = pd.DataFrame(0, list(CONTACTS)[::-1], sorted(CONTACTS))
    matrix.loc["G0", "D5"] = 1
    assert clusters_of(["G0", "G1", "D5"], matrix) == [["G0", "D5"], ["G1"]]
    with pytest.raises(ValueError, match=r"\['G1'\] have no position"):
        clusters_of(["G0"], CONTACTS | {"G1": ("n/a",) * 3})
    with pytest.raises(ValueError, match="needs positions"):
        clusters_of(["G0"], matrix, max_distance=1)


def test_neighbours_from_a_source_space():
    grid = mne.setup_volume_source_space(pos=25.0, sphere=(0, 0, 0, 0.07), verbose="error")
    # Two hemispheres, each a strip of triangles.
    strip = {"type": "surf", "vertno": np.arange(7), "use_tris": np.arange(5)[:, None] + [0, 1, 2]}
    surface = mne.SourceSpaces([strip, strip])
    for space, x in [
        (grid, grid[0]["rr"][grid[0]["vertno"], 0]),
        (surface, np.repeat([-1, 0, 1], [7, 0, 7])),
    ]:
        values = 0.1 * noise(8, len(x)) + np.where(abs(x) > 0.01, 1, -1)
        result = run(values, adjacency=space, alternative="greater", correction="cluster")
        sides = sorted(np.flatnonzero(side).tolist() for side in (x < -0.01, x > 0.01))
        assert sorted(result.clusters.channels) == sides


@pytest.mark.parametrize("design", [None, GROUP])
def test_max_t_on_200_000_points_needs_little_memory(design):
    values = noise(17, 2000, 100)
    tracemalloc.start()
    run(values, design=design, correction="max", n_permutations=5 if design is GROUP else 100)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 60e6
