import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from skstrf._engine.frames import frame_means, n_frames


@given(st.integers(1, 10**8), st.sampled_from([8000, 44100, 48000]), st.integers(1, 1000))
def test_frame_count_is_the_exact_ceiling(n, sfreq, sfreq_out):
    exact = math.ceil(Fraction(n * sfreq_out, sfreq))
    assert n_frames(n, sfreq, sfreq_out) == exact
    assert n_frames(n / sfreq, 1, sfreq_out) == exact


@pytest.mark.parametrize("hundredths", [7, 14, 28, 56, 6127])
def test_a_whole_number_of_frames_gains_none_from_rounding(hundredths):
    assert n_frames(hundredths / 100, 1, 100) == hundredths


@given(st.integers(1, 60), st.integers(1, 12), st.integers(1, 12))
def test_frame_means_equal_means_on_a_common_grid(n, sfreq, sfreq_out):
    x = np.random.default_rng(n).normal(size=(n, 2))
    fine = np.repeat(x, sfreq_out, axis=0)
    expected = [fine[start : start + sfreq].mean(axis=0) for start in range(0, len(fine), sfreq)]
    assert_allclose(frame_means(x, sfreq, sfreq_out), expected, atol=1e-12)
