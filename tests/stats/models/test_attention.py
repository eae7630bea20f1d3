import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

from skstrf import RidgeTRF, RidgeTRFCV
from skstrf.features import TrialScaler
from skstrf.stats import decode_attention
from skstrf.stats._models.attention import window_correlations

from ..simulations import DECODER, coloured, eeg_noise, respond


@pytest.fixture(scope="module")
def listener():
    rng = np.random.default_rng(0)
    streams = coloured(rng, 3, 10, 500, 1)
    X = respond(0.25 * streams[0] + 0.05 * streams[1]) + eeg_noise(rng, 10, 500, 3)
    return X, *streams


def test_accuracy_rises_with_the_window(listener):
    table = decode_attention(
        DECODER, *listener[:3], windows=[0.3, 1, 5], cv=2, n_permutations=19, random_state=0
    )
    assert table.n_windows.tolist() == [330, 100, 20]
    assert table.accuracy.is_monotonic_increasing and table.accuracy[2] > 0.9
    assert (table.pvalue == 0.05).all() and (table.chance == 0.5).all()
    assert ((table.chance < table.threshold) & (table.threshold < table.accuracy)).all()


def test_prefit_decoder_equals_a_plain_loop(listener):
    decoder = clone(DECODER).fit(listener[0][:4], listener[1][:4])
    X, *streams = (part[4:] for part in listener)
    table = decode_attention(
        decoder, X, *streams, windows=1, overlap=0.5, cv="prefit", random_state=0
    )
    correct = [
        np.corrcoef(np.hstack([decoded, *trial])[start : start + 50].T)[0, 1:].argmax() == 0
        for decoded, *trial in zip(decoder.predict(X), *streams, strict=True)
        for start in range(0, 451, 25)
    ]
    assert table.loc[0, ["n_windows", "chance"]].tolist() == [len(correct), 1 / 3]
    assert table.accuracy[0] == pytest.approx(np.mean(correct))


def test_overlap_adds_windows_but_no_evidence(listener):
    decoder = clone(DECODER).fit(listener[0][:2], listener[1][:2])
    plain, dense = (
        decode_attention(
            decoder,
            *(p[2:] for p in listener[:3]),
            windows=2,
            overlap=overlap,
            cv="prefit",
            random_state=0,
        ).iloc[0]
        for overlap in (0, 0.95)
    )
    assert dense.n_windows > 15 * plain.n_windows
    assert dense.threshold > plain.threshold - 0.05


def test_identical_streams_tie_at_chance(listener):
    X, attended = listener[:2]
    table = decode_attention(DECODER, X, attended, attended, cv=2, n_permutations=0)
    assert (table.accuracy == 0.5).all() and table.pvalue.isna().all()


def test_pieces_of_one_trial_are_relabelled_together(listener):
    with pytest.warns(UserWarning, match="only 3 relabelling"):
        table = decode_attention(DECODER, *listener[:3], windows=5, groups=[0] * 5 + [1] * 5)
    assert table.pvalue[0] >= 0.25 and table.threshold[0] == 1


@given(st.integers(3, 30), st.integers(1, 9), st.integers(0, 59))
def test_window_correlations_equal_a_plain_loop(size, step, lost):
    decoded, *streams = np.random.default_rng(size).standard_normal((3, 60, 2)) * 1e-6 + 1e-3
    streams[0][lost, 1], streams[1][:] = np.nan, 0.1
    expected = [
        np.diag(np.corrcoef(decoded[k : k + size].T, streams[0][k : k + size].T), 2).mean()
        for k in range(0, 61 - size, step)
        if not k <= lost < k + size
    ]
    r = window_correlations(decoded, np.array(streams), size, step)
    assert_allclose(r[:, 0], expected, atol=1e-8)
    assert not r[:, 1].any()


def test_bad_input_is_named(listener):
    X, attended, ignored, _ = listener
    for arguments, options, message in [
        ((X, attended), {}, "competing stream"),
        ((X[0], attended[0], ignored[0]), {}, "from trials"),
        ((X, attended, ignored[:, :400]), {}, "400 in ignored"),
        ((X, attended, X), {}, "argument of its own"),
        ((X, attended, ignored), {"windows": [500]}, "in seconds"),
        ((X, attended, ignored), {"overlap": 50}, "fraction"),
    ]:
        with pytest.raises(ValueError, match=message):
            decode_attention(DECODER, *arguments, **options)


@pytest.mark.parametrize("tmin", [0, -0.04])
def test_a_decoder_that_looks_back_is_told_so(listener, tmin):
    decoder = make_pipeline(TrialScaler(), clone(DECODER).set_params(tmin=tmin, tmax=0.25))
    with pytest.raises(ValueError, match=rf"tmin=-0\.25, tmax={abs(tmin)}\."):
        decode_attention(decoder, *listener[:3], cv=2, n_permutations=0)


@pytest.mark.filterwarnings("ignore:The best alpha")
@pytest.mark.parametrize("kind", [RidgeTRF, RidgeTRFCV])
def test_relabellings_in_one_fit_equal_a_fit_for_each(kind):
    attended, ignored, noise = np.random.default_rng(0).normal(size=(3, 6, 150, 1))
    X = list(np.concatenate([0.3 * attended + noise, noise[::-1]], axis=2))
    options = {"windows": [0.5, 1], "cv": 3, "n_permutations": 20, "random_state": 0}
    fast, plain = (
        decode_attention(own(-0.04, 0, 50), X, list(attended), list(ignored), **options)
        for own in (kind, type("Plain", (kind,), {}))
    )
    pd.testing.assert_frame_equal(fast, plain)
