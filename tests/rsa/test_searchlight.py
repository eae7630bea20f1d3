import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skstrf import rsa
from skstrf.rsa import _patches, _searchlight


@pytest.fixture
def brain():
    rng = np.random.default_rng(0)
    return rng.normal(size=(6, 5, 4, 12)), rng.random((6, 5, 4)) < 0.8


@pytest.mark.parametrize(("radius", "size"), [(2, 27), (3, 93), (4, 251)])
def test_sphere_sizes(radius, size):
    spheres = _searchlight._Spheres(np.ones((9, 9, 9)), None, radius, 1, 1.0)
    assert (spheres.members(np.array([[4, 4, 4]])) >= 0).sum() == size


@pytest.mark.parametrize("metric", ["correlation", "crossnobis"])
def test_each_sphere_equals_compute_rdm(brain, metric, monkeypatch):
    monkeypatch.setattr(_patches, "_TASK_CELLS", 100)
    volumes, mask = brain
    rng = np.random.default_rng(1)
    noise, models = rng.normal(size=(30, mask.sum())).cumsum(axis=1), rng.random((2, 6))
    labels, edges = np.arange(12) % 4, np.array([2, 2, 3])
    options = {"radius": 4.5, "voxel_size": edges, "threshold": 0.8, "metric": metric}
    options |= {"labels": labels} | ({"residuals": noise} if metric == "crossnobis" else {})
    centers, rdms = rsa.searchlight_rdms(volumes, mask, **options)
    with joblib.parallel_config(backend="threading"):
        scores = rsa.searchlight(volumes[mask].T, mask, models, n_jobs=2, **options)

    grid, wanted = np.moveaxis(np.indices(mask.shape), 0, -1), {}
    for center in np.argwhere(mask):
        sphere = np.linalg.norm((grid - center) * edges, axis=-1) < 4.5
        if mask[sphere].mean() >= 0.8:
            weights = (
                rsa.noise_precision(noise[:, sphere[mask]]) if "residuals" in options else None
            )
            wanted[tuple(center)] = rsa.compute_rdm(
                volumes[sphere & mask].T, metric=metric, labels=labels, precision=weights
            )
    assert 10 < len(wanted) < mask.sum()
    assert_array_equal(centers, list(wanted))
    assert_allclose(rdms, list(wanted.values()), atol=1e-12)
    assert_allclose(scores[*centers.T], rsa.compare_rdms(rdms, models))
    assert np.isfinite(scores).sum() == 2 * len(centers)


def test_equals_rsatoolbox(brain):
    peer = pytest.importorskip("rsatoolbox.util.searchlight")
    volumes, mask = brain[0], np.ones((6, 5, 4), bool)
    mask[0, :2] = False
    labels = np.arange(12) % 6
    flat, neighbours = peer.get_volume_searchlight(mask, radius=2, threshold=1.0)
    wanted = peer.get_searchlight_RDMs(volumes.reshape(-1, 12).T, flat, neighbours, labels)
    centers, rdms = rsa.searchlight_rdms(volumes, mask, labels=labels, threshold=1)
    assert_array_equal(np.ravel_multi_index(centers.T, mask.shape), flat)
    assert_allclose(rdms, wanted.dissimilarities, atol=1e-12)


def test_spheres_without_signal_are_nan(brain):
    volumes = brain[0]
    volumes[:2] = 0
    with pytest.warns(UserWarning, match="20 of 120 spheres are NaN"):
        scores = rsa.searchlight(volumes, np.ones((6, 5, 4)), np.arange(66))
    assert np.isnan(scores[0]).all()
    assert np.isfinite(scores[1:]).all()


def test_images(brain):
    nib = pytest.importorskip("nibabel")
    volumes, mask = brain
    volumes[~mask] = np.nan
    images = [nib.Nifti1Image(array.astype(float), np.eye(4)) for array in brain]
    found = rsa.searchlight(*images, np.arange(66), threshold=0.5)
    assert_allclose(found, rsa.searchlight(volumes, mask, np.arange(66), threshold=0.5), atol=1e-12)
    with pytest.raises(ValueError, match="different affines"):
        rsa.searchlight(
            images[0], nib.Nifti1Image(1.0 * mask, np.diag([-1, 1, 1, 1])), range(66), threshold=0
        )


def test_bad_input(brain):
    volumes, mask = brain
    for arguments, options, message in [
        ((volumes[1:], mask), {}, "a column for each voxel"),
        ((volumes, 0 * mask), {}, "not empty"),
        ((volumes, mask), {"radius": 1}, "one voxel"),
        ((volumes, mask), {"radius": 9, "threshold": 1}, "Lower threshold"),
        ((volumes, mask), {"residuals": volumes}, "uses no residuals"),
        ((volumes[..., :5], mask), {}, "patterns has 5, models has 12"),
    ]:
        with pytest.raises(ValueError, match=message):
            rsa.searchlight(*arguments, np.arange(66), **({"threshold": 0.5} | options))


def test_the_result_as_an_image(brain, tmp_path):
    nib = pytest.importorskip("nibabel")
    volumes, mask = brain
    image = nib.Nifti1Image(mask.astype(np.uint8), np.diag([-2, 2, 3, 1]))
    image.set_sform(image.affine, "mni")
    models = np.random.default_rng(0).random((2, 66))
    rsa.searchlight(volumes, image, models, threshold=0, as_image=True).to_filename(
        tmp_path / "a.nii"
    )
    found = nib.load(tmp_path / "a.nii")
    assert_allclose(
        found.get_fdata(), rsa.searchlight(volumes, mask, models, threshold=0), atol=1e-12
    )
    assert_array_equal(found.affine, image.affine)
    assert found.header["sform_code"] == 4
    with pytest.raises(ValueError, match="must be an image"):
        rsa.searchlight(volumes, mask, models, as_image=True)


@pytest.mark.filterwarnings("error")
def test_a_thin_mask_is_covered():
    volumes = np.random.default_rng(0).normal(size=(7, 3, 3, 4))
    slab = np.zeros((7, 3, 3), bool)
    slab[1:5] = True
    assert np.isfinite(rsa.searchlight(volumes, slab, np.arange(6))[slab]).all()
    assert np.isnan(rsa.searchlight(volumes, slab, np.arange(6), threshold=1)[slab]).mean() == 0.5


def test_a_radius_that_may_be_in_millimetres_needs_the_voxel_size(brain):
    mask = pytest.importorskip("nibabel").Nifti1Image(np.ones((6, 5, 4)), np.diag([3, 3, 3, 1]))
    with pytest.raises(ValueError, match=r"voxel_size=\[3.0, 3.0, 3.0\]"):
        rsa.searchlight_rdms(brain[0], mask, radius=6)
    found = rsa.searchlight_rdms(brain[0], mask, radius=6, voxel_size=3)[1]
    assert_allclose(found, rsa.searchlight_rdms(brain[0], mask)[1])


def test_crossnobis_refuses_the_patterns_as_their_own_residuals(brain):
    options = {"metric": "crossnobis", "labels": np.arange(12) % 4, "residuals": brain[0]}
    with pytest.raises(ValueError, match="same patterns"):
        rsa.searchlight_rdms(brain[0], np.ones((6, 5, 4)), **options)
