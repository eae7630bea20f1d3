import tracemalloc

import mne
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import squareform

from skstrf import rsa, stats
from skstrf.exceptions import DataWarning
from skstrf.rsa import _patches
from skstrf.rsa._distances import METRICS, WEIGHTED

from . import plain

CHANNELS = "Fp1 Fp2 F7 F3 Fz F4 F8 T7 C3 Cz C4 T8 P7 P3 Pz P4 P8 O1 O2".split()  # noqa: SIM905
EVENTS = {"owl": 1, "drum": 2, "pear": 3, "boat": 4, "ant": 5, "kite": 10}


@pytest.fixture(scope="module")
def info():
    montage = mne.channels.make_standard_montage("easycap-M1")
    return mne.create_info(CHANNELS, 100, "eeg").set_montage(montage)


@pytest.fixture
def epochs(info):
    rng = np.random.default_rng(0)
    codes = np.concatenate([rng.permutation(list(EVENTS.values())) for _ in range(3)])
    events = np.column_stack([np.arange(18) * 20, 0 * codes, codes])
    table = pd.DataFrame({"run": np.arange(18) // 6, "code": codes})
    data = 1e-6 * rng.normal(size=(18, 19, 9))
    return mne.EpochsArray(data, info, events, -0.02, EVENTS, metadata=table, verbose="error")


@pytest.fixture
def models():
    return np.random.default_rng(1).random((2, 15))


@pytest.mark.parametrize("metric", METRICS)
@settings(max_examples=12)
@given(
    reach=st.integers(0, 2),
    average=st.booleans(),
    local=st.booleans(),
    method=st.sampled_from(plain.METHODS),
    dropped=st.integers(0, 2),
)
def test_each_patch_equals_compute_rdm(metric, reach, average, local, method, dropped):
    rng = np.random.default_rng(0)
    rows = np.arange(dropped, 20)
    data, noise = rng.normal(size=(len(rows), 7, 6)), rng.normal(size=(40, 7)).cumsum(axis=1)
    design = {"metric": metric, "labels": rows % 5}
    design |= {"folds": rows // 5} if metric == "crossnobis" else {}
    near = np.abs(np.arange(7) - np.arange(7)[:, None]) < 3
    options = {"window": reach / 5, "sfreq": 10, "average_window": average} | design
    options |= {"neighbours": sparse.csr_array(near)} if local else {}
    options |= {"residuals": noise} if metric in WEIGHTED else {}
    models = rng.random((2, 10))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_patches, "_TASK_TIMES", 4)
        rdms = rsa.time_resolved(data, None, **options).reshape(-1, 6, 10)
        scores = rsa.time_resolved(data, models, method=method, **options).reshape(2, -1, 6)
    for row, time in np.ndindex(rdms.shape[:2]):
        channels = near[row] | (not local)
        patch = data[:, channels, max(time - reach, 0) : time + reach + 1]
        patch = patch.mean(axis=2, keepdims=True) if average else patch
        if metric in WEIGHTED:
            matrix = rsa.noise_precision(noise[:, channels]).toarray()
            design["precision"] = np.kron(matrix, np.eye(patch.shape[2]))
        wanted = rsa.compute_rdm(patch.reshape(len(rows), -1), **design)
        assert_allclose(rdms[row, time], wanted, atol=1e-10)
    assert_allclose(scores, rsa.compare_rdms(models, rdms, method=method), atol=1e-10)


@pytest.mark.parametrize("metric", ["correlation", "sqeuclidean", "mahalanobis", "crossnobis"])
def test_equals_rsatoolbox(epochs, models, metric):
    peer = pytest.importorskip("rsatoolbox")
    data = 1e6 * epochs.get_data()
    dataset = peer.data.TemporalDataset(
        data,
        obs_descriptors={name: column.to_numpy() for name, column in epochs.metadata.items()},
        time_descriptors={"time": epochs.times},
    )
    precision = np.linalg.inv(np.cov(np.hstack(data))) if metric in WEIGHTED else None
    crossed = metric == "crossnobis"
    name, runs = metric.removeprefix("sq"), "run" if crossed else None
    wanted = peer.rdm.calc_rdm_movie(dataset, name, "code", precision, runs)
    options = {"metric": metric, "labels": epochs.events[:, 2], "precision": precision}
    options |= {"folds": epochs.metadata["run"]} if crossed else {}
    assert_allclose(rsa.time_resolved(data, None, **options), wanted.dissimilarities, atol=1e-10)
    scores = peer.rdm.compare(peer.rdm.RDMs(models), wanted, "spearman")
    assert_allclose(rsa.time_resolved(data, models, **options), scores, atol=1e-10)


@pytest.mark.parametrize("radius", [None, 0.09])
def test_equals_mne_rsa(epochs, models, radius):
    peer = pytest.importorskip("mne_rsa")
    wanted = peer.rsa_epochs(epochs, list(models), spatial_radius=radius, temporal_radius=0.02)
    found = rsa.time_resolved(epochs, models, window=0.04, neighbours=radius)
    assert_allclose(found[..., 2:-2], np.squeeze([one.data for one in wanted]), atol=1e-10)


def test_a_planted_geometry_is_found_at_its_sensors_and_times(info):
    rng = np.random.default_rng(0)
    features, planted = rng.normal(size=(16, 3)), np.isin(CHANNELS, ["O1", "O2"])
    model, times = rsa.compute_rdm(features, metric="sqeuclidean"), np.arange(20) / 100
    options = {"metric": "crossnobis", "labels": np.arange(48) % 16}
    local, whole = [], []
    for _ in range(10):
        data = rng.normal(size=(48, 19, 20))
        data[:, planted, 8:13] += np.tile(features @ rng.normal(size=(3, 2)), (3, 1))[..., None]
        local.append(rsa.time_resolved(data, model, neighbours=info, **options))
        whole.append(rsa.time_resolved(data, [model], **options))
    test = {"alternative": "greater", "times": times, "correction": "max"}
    adjacency = mne.channels.find_ch_adjacency(info, "eeg")[0].toarray()
    during = (times > 0.075) & (times < 0.125)
    wanted = np.outer(adjacency[planted].any(axis=0), during)
    found = stats.group_test(local, adjacency=info, **test).significant
    assert found[planted][:, during].all() and not found[~wanted].any()
    assert_array_equal(np.mean(local, axis=0) > 0.2, wanted)
    assert_array_equal(stats.group_test(whole, **test).significant[0], during)


def test_mne_objects_equal_arrays(epochs, models):
    data, codes = epochs.get_data(), epochs.events[:, 2]
    wanted = rsa.time_resolved(data, models, labels=codes, window=0.03, sfreq=100)
    vertices = [np.arange(10), np.arange(9)]
    sources = (mne.SourceEstimate(epoch, vertices, 0, 0.01) for epoch in data)
    by_name = [pd.DataFrame(squareform(rdm), list(EVENTS), list(EVENTS)) for rdm in models]
    for found in [
        rsa.time_resolved(epochs, models, window=0.03, n_jobs=1),
        rsa.time_resolved(epochs, [m.iloc[::-1, ::-1] for m in by_name], window=0.03),
        rsa.time_resolved(epochs, models, window=0.03, labels="code"),
        rsa.time_resolved([epochs[name].average() for name in EVENTS], models, window=0.03),
        rsa.time_resolved(sources, models, window=0.03, labels=codes),
    ]:
        assert_allclose(found, wanted, atol=1e-12)


def test_sources_take_their_neighbours_from_the_source_space(models):
    places = np.column_stack([np.arange(6) / 100, np.zeros((6, 2))])
    spaces = mne.setup_volume_source_space(pos={"rr": places, "nn": places + 1}, verbose="error")
    data = np.random.default_rng(0).normal(size=(6, 6, 2))
    sources = [mne.VolSourceEstimate(epoch, [np.arange(6)], 0, 0.01) for epoch in data]
    found = rsa.time_resolved(sources, models, neighbours=spaces, max_distance=0.025)
    assert_allclose(found[:, 1], rsa.time_resolved(data[:, :4], models))


def test_bad_and_other_channels_are_left_out(epochs, models):
    epochs.set_channel_types({"Fp1": "eog"}).info["bads"] = ["Cz"]
    options = {"metric": "crossnobis", "folds": "run", "neighbours": 0.09}
    clean = epochs.copy().drop_channels(["Fp1", "Cz"])
    found, wanted = (
        rsa.time_resolved(e, models[0], residuals=e.copy().crop(tmax=0), **options)
        for e in (epochs, clean)
    )
    assert found.shape == (18, 9) and np.isnan(found[8]).all()
    assert_allclose(np.delete(found, 8, axis=0), wanted)
    regions = rsa.time_resolved(epochs, models[0], neighbours={"back": ["O1", "Cz", "O2", "Pz"]})
    assert_allclose(regions[0], rsa.time_resolved(epochs.pick(["Pz", "O1", "O2"]), models[0]))


def test_a_neighbourhood_inverts_its_own_part_of_the_covariance():
    rng = np.random.default_rng(0)
    units = np.array([1e-13, 1e-13, 1e-5, 1e-5])
    data, covariance = rng.normal(size=(5, 4, 1)), np.cov(rng.normal(size=(4, 9)))
    precision = np.linalg.inv(covariance) / np.outer(units, units)
    options = {"metric": "mahalanobis", "neighbours": {"part": [1, 2]}, "precision": precision}
    found = rsa.time_resolved(data * units[:, None], None, **options)
    own = np.linalg.inv(covariance[1:3, 1:3])
    assert_allclose(
        found[0, 0], rsa.compute_rdm(data[:, 1:3, 0], metric="mahalanobis", precision=own)
    )


def test_unequal_numbers_of_epochs_are_dealt_into_folds():
    data, labels = np.random.default_rng(0).normal(size=(8, 3, 1)), list("abcabcaa")
    options = {"metric": "crossnobis", "labels": labels}
    wanted = rsa.compute_rdm(data[..., 0], folds=[0, 0, 0, 1, 1, 1, 0, 1], **options)
    assert_allclose(rsa.time_resolved(data, None, **options)[0], wanted)


def test_doubtful_data_are_pointed_out(epochs, models):
    data = epochs.get_data()[:6]
    data[..., 3] = 0
    with pytest.warns(DataWarning, match="1 of 9 patches are NaN"):
        assert np.flatnonzero(np.isnan(rsa.time_resolved(data, models[0]))).tolist() == [3]


@pytest.mark.parametrize("kinds", [("mag", "grad"), ("eeg", "seeg")])
@pytest.mark.parametrize("metric", ["correlation", "sqeuclidean", "crossnobis"])
def test_each_type_of_channel_counts_whatever_its_unit(kinds, metric):
    data, labels = np.random.default_rng(0).normal(size=(12, 8, 3)), np.arange(12) % 6
    info = mne.create_info(8, 100, list(kinds) * 4)
    first, second = (
        rsa.time_resolved(mne.EpochsArray(data * gains, info), None, metric=metric, labels=labels)
        for gains in (1, np.array([[1e-13], [1e-11]] * 4))
    )
    assert_allclose(first, second, atol=1e-10)


@pytest.mark.parametrize("radius", [4.5, 0.9, 45, 0.00004])
def test_a_distance_in_another_unit_is_refused(radius):
    info = mne.create_info(["Fz", "Cz", "Pz", "C3"], 100, "eeg").set_montage("biosemi64")
    data = np.random.default_rng(0).normal(size=(4, 4, 2))
    with pytest.raises(ValueError, match="metres"):
        rsa.time_resolved(data, None, neighbours=info, max_distance=radius)


def test_memory_does_not_grow_with_channels_times_and_pairs():
    rng = np.random.default_rng(0)
    data, near = rng.normal(size=(80, 16, 100)), np.eye(16, k=1) + np.eye(16, k=2)
    tracemalloc.start()
    rsa.time_resolved(data, rng.random(3160), neighbours=near)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 16 * 100 * 3160 / 4


def test_bad_input(epochs, models):
    data = epochs.get_data()[:6]
    holed = np.where(np.arange(9) == 4, np.nan, data)
    for given_data, options, message in [
        (data[0], {}, r"shape \(n_channels, n_times\)"),
        (holed, {}, "nan in channel 0, sample 4"),
        ([*data[:5], data[5, 1:]], {}, r"epochs\[5\] must have the channels"),
        (iter(data), {"labels": np.arange(7) % 6}, "not as many epochs"),
        (data[:5], {}, "patterns has 5, models has 6"),
        (data, {"window": 0.03}, "needs its sfreq"),
        (data, {"neighbours": True}, "sensor positions"),
        (data, {"neighbours": np.eye(3)}, "each of the 19 channels"),
        (data, {"metric": "mahalanobis", "residuals": data[0]}, "residuals has 9 channels"),
        (mne.EpochsArray(data, mne.create_info(19, 100)), {}, "no data channels"),
        (epochs, {"window": 5}, "in seconds"),
        (epochs, {"sfreq": 64}, "100 Hz"),
        (epochs, {"neighbours": 40}, "in metres"),
        (epochs, {"neighbours": {"back": ["Oz"]}}, "region 'back'"),
        (epochs, {"labels": "word"}, r"\['run', 'code'\]"),
        (epochs, {"precision": np.ones(19)}, "uses no precision"),
    ]:
        with pytest.raises(ValueError, match=message):
            rsa.time_resolved(given_data, models, **options)
