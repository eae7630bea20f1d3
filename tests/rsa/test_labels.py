"""Labelled RDMs are matched by item or refused, and a square array is not misread."""

import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import squareform

from skstrf import rsa, viz

NAMES = ["ant", "boat", "drum", "kite", "lamp", "owl", "pear", "sock"]
RNG = np.random.default_rng(0)
RDMS, PATTERNS = RNG.random((6, 28)), RNG.normal(size=(8, 8))
RUNS = pd.Series([0, 0, 0, 1, 1, 1, 1, 0], NAMES)
SEEDED = {"random_state": 0}


def frame(rdm, order=range(8), names=NAMES):
    return pd.DataFrame(squareform(rdm), names, names).iloc[list(order), list(order)]


CALLS = {
    "compare": lambda r: rsa.compare_rdms(r[:3], r[3:5], covariates=r[5]),
    "ceiling": lambda r: rsa.noise_ceiling(r[:5], covariates=r[5:]),
    "ttest": lambda r: rsa.subject_ttest(r[:3], r[3:5], covariates=r[5]).pvalue,
    "permutation": lambda r: (
        rsa.permutation_test(
            r[:3], r[3], covariates=r[5], blocks=RUNS, n_permutations=9, **SEEDED
        ).null_distribution
    ),
    "bootstrap": lambda r: (
        rsa.bootstrap_test(
            r[:3], {"a": r[3], "b": r[4]}, blocks=RUNS, n_resamples=9, **SEEDED
        ).standard_error
    ),
    "conditional": lambda r: (
        rsa.conditional_test(
            r[1:], pd.DataFrame(PATTERNS, NAMES), RUNS[::-1], n_permutations=9, **SEEDED
        ).null_distribution
    ),
    "searchlight": lambda r: rsa.searchlight(
        PATTERNS[::-1], np.ones((2, 2, 2)), r[1:3], labels=NAMES[::-1], covariates=r[5]
    ),
    "searchlight by index": lambda r: rsa.searchlight(
        pd.DataFrame(PATTERNS, NAMES), np.ones((2, 2, 2)), r[1]
    ),
    "time": lambda r: rsa.time_resolved(PATTERNS.reshape(8, 4, 2), r[1:3], labels=NAMES),
    "reweighter": lambda r: (
        rsa.FeatureReweighter(metric="precomputed")
        .fit(pd.DataFrame(PATTERNS, NAMES), r[1])
        .weights_
    ),
    "rank": lambda r: rsa.effective_rank(r),
}


@pytest.mark.parametrize("name", CALLS)
def test_every_function_matches_items_by_label(name):
    rng = np.random.default_rng(1)
    shuffled = [frame(RDMS[0]), *(frame(rdm, rng.permutation(8)) for rdm in RDMS[1:])]
    assert_allclose(CALLS[name](shuffled), CALLS[name](RDMS), atol=1e-12)
    renamed = [*shuffled]
    renamed[1] = renamed[3] = frame(RDMS[1], names=[*NAMES[:7], "shoe"])
    with pytest.raises(ValueError, match=r"lacks \['sock'\] and also has \['shoe'\]"):
        CALLS[name](renamed)


@given(rows=st.permutations(range(8)), columns=st.permutations(range(8)))
def test_the_forms_that_pandas_gives(rows, columns):
    table, numbered = frame(RDMS[0]), frame(RDMS[0], names=range(101, 109))
    moved = frame(RDMS[0], rows)
    triangle = moved.where(np.tri(8, k=-1, dtype=bool)).stack().dropna()
    for a, b in [
        (table, table.iloc[rows, columns]),
        (table, moved.stack()),
        (table, triangle),
        (table, pd.DataFrame([triangle, triangle])),
        (table, moved.reset_index(drop=True)),
        (numbered, pd.read_csv(io.StringIO(numbered.iloc[rows, rows].to_csv()), index_col=0)),
        (pd.DataFrame(table.to_numpy()), pd.DataFrame(table.to_numpy()).iloc[rows, rows]),
    ]:
        assert_allclose(rsa.compare_rdms(a, b), 1)


def test_plain_rdms_follow_the_one_order_that_labelled_ones_have():
    backwards = frame(RDMS[0], range(7, -1, -1))
    assert rsa.compare_rdms(backwards, backwards.to_numpy()) == pytest.approx(1)
    kinds = frame(RDMS[0], names=list("aabbccdd"))
    assert rsa.compare_rdms(kinds, kinds) == pytest.approx(1)


def test_what_cannot_be_matched_is_refused():
    a, b = frame(RDMS[0]), frame(RDMS[1], range(7, -1, -1))
    kinds, cells = frame(RDMS[0], names=list("aabbccdd")), pd.Series(RDMS[0]).add_prefix("pair")
    for call, message in [
        (lambda: rsa.compare_rdms(a, b, covariates=RDMS[2]), "order of covariates"),
        (lambda: rsa.noise_ceiling([a, b, RDMS[2]]), r"order of rdms\[2\]"),
        (lambda: rsa.permutation_test(a, b, blocks=RUNS.to_numpy()), "blocks as a pandas Series"),
        (lambda: rsa.time_resolved(PATTERNS[..., None], [a, b]), "order of the data"),
        (lambda: rsa.compare_rdms(kinds, kinds.iloc[::-1, ::-1]), "labels repeat"),
        (lambda: rsa.compare_rdms(cells, cells[::-1]), "same pairs in different orders"),
        (lambda: rsa.compare_rdms(a * np.tri(8), a), "not symmetric"),
        (lambda: rsa.compare_rdms((a * np.tri(8)).stack(), a), "two values for one pair"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_labels_can_be_kept_from_the_start():
    patterns = pd.DataFrame(PATTERNS, NAMES)
    sizes, texts = patterns[0], pd.Series(NAMES, NAMES)
    for make, source in [
        (rsa.compute_rdm, patterns),
        (rsa.scalar_rdm, sizes),
        (rsa.categorical_rdm, RUNS),
        (rsa.text_rdm, texts),
    ]:
        found = make(source[::-1], as_frame=True)
        assert_allclose(found.loc[NAMES, NAMES], squareform(make(source)), atol=1e-12)
    assert list(rsa.compute_rdm(PATTERNS, labels=NAMES[::-1], as_frame=True)) == NAMES
    assert rsa.linear_cka(patterns, patterns[::-1]) == pytest.approx(1)
    # Row numbers left by filtering a table are not names.
    assert rsa.linear_cka(patterns, pd.DataFrame(PATTERNS, range(8, 0, -1))) == pytest.approx(1)


def test_the_plot_shows_and_matches_labels():
    table = frame(RDMS[0], range(7, -1, -1))
    image = viz.plot_rdm(table, sort=True)
    assert [text.get_text() for text in image.axes.get_yticklabels()] == NAMES
    assert_array_equal(image.get_array().filled(0), squareform(RDMS[0]))
    image = viz.plot_rdm(table, labels=RUNS)
    assert image.axes.get_yticks().tolist() == [0, 2.5, 6]


def test_an_asymmetric_matrix_is_named_as_such():
    rng = np.random.default_rng(0)
    matrix, model = rng.random((10, 10)), rsa.scalar_rdm(np.arange(10))
    for call in [lambda: rsa.compare_rdms(matrix, model), lambda: viz.plot_rdm(matrix)]:
        with pytest.raises(ValueError, match="must be symmetric"):
            call()
    for suspect in [np.triu(matrix, 1), squareform(model) + matrix]:
        with pytest.raises(ValueError, match=r"not symmetric.*If it is a stack of 10"):
            rsa.compare_rdms(suspect, matrix)
    assert rsa.compare_rdms(matrix, matrix).shape == (10, 10)  # ten subjects, five items


@given(shape=st.lists(st.sampled_from([1, 2, 6]), max_size=3).map(tuple), square=st.booleans())
def test_stacks_may_have_any_leading_axes(shape, square):
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(*shape, 6)), rng.normal(size=(2, 1, 6))
    found = rsa.compare_rdms(np.apply_along_axis(squareform, -1, a) if square else a, b)
    assert found.shape == (*shape, 2, 1)
    last = (-1,) * len(shape)
    assert found[*last, 1, 0] == pytest.approx(rsa.compare_rdms(a[last], b[1, 0]))
