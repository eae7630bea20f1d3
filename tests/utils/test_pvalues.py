import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from skstrf._utils import permutation_pvalue


@given(st.lists(st.integers(-5, 5), min_size=1, max_size=30), st.sampled_from([1e-15, 0.1, 1e9]))
def test_ties_count_in_any_unit_despite_rounding(draws, unit):
    draws = np.array(draws)
    null = draws * unit * (1 - 1e-13 * np.arange(len(draws)))
    expected = np.mean(draws >= draws[0])
    assert permutation_pvalue(null, scale=unit) == expected
    assert_array_equal(
        permutation_pvalue(np.column_stack([null, null]), scale=unit), [expected] * 2
    )


def test_undefined_draws_count_against_the_observed_value():
    assert permutation_pvalue([2, np.nan, 1, 0]) == 0.5
    assert_array_equal(permutation_pvalue([[2, np.nan], [np.nan, 1]]), [1, np.nan])
    assert_array_equal(permutation_pvalue([3, 1, 2, 0], [2, np.inf, np.nan]), [0.5, 0, np.nan])
