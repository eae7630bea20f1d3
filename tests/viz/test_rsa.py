import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

from skstrf.viz._rsa import plot_rdm

nan = np.nan


def test_sorting_moves_cells_and_labels_together():
    ax = Figure().subplots()
    image = plot_rdm([1, 2, nan], labels=["b", r"$\nosuch$", "b"], sort=True, ax=ax)
    assert image.axes is ax
    assert_allclose(image.get_array().filled(nan), [[nan, 1, nan], [1, nan, 2], [nan, 2, nan]])
    assert [text.get_text() for text in ax.get_yticklabels()] == [r"$\nosuch$", "b"]
    assert_allclose(ax.get_yticks(), [0, 1.5])
    assert image.get_clim() == (1, 2)
    ax.figure.draw_without_rendering()  # fails if a label is read as mathematics


def test_percentiles_and_bad_input():
    image = plot_rdm([5, nan, 700], percentile=True, ax=Figure().subplots())
    assert image.get_clim() == (25, 75)
    assert "percentile" in image.colorbar.ax.get_ylabel()
    with pytest.raises(ValueError, match="stack of 2"):
        plot_rdm(np.ones((2, 3)))
    with pytest.raises(ValueError, match="pass labels"):
        plot_rdm([1, 2, 3], sort=True)
