import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from skstrf.viz import plot_lag_layer


def test_channels_are_averaged_and_each_layers_best_lag_is_marked():
    scores = np.stack([np.eye(3, 4, 1), np.full((3, 4), np.nan)], axis=1)
    scores[2] -= 2
    mesh = plot_lag_layer(scores, [-0.1, 0, 0.1, 0.2], layers=["a", "b", "c"], time_unit="ms")
    assert_array_equal(mesh.get_array().reshape(3, 4), scores[:, 0])
    assert_array_equal(mesh.axes.lines[0].get_xydata(), [[0, 0], [100, 1]])
    assert [label.get_text() for label in mesh.axes.get_yticklabels()] == ["a", "b", "c"]
    plt.close("all")
    with pytest.raises(ValueError, match="one value for each lag"):
        plot_lag_layer(scores, [0, 1, 2])
