"""Draw an RDM."""

from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.spatial.distance import squareform
from scipy.stats import rankdata

from .._inputs import encode_labels
from ..rsa import read_rdms, square_note
from ._common import get_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.colors import Colormap
    from matplotlib.image import AxesImage

_MAX_TICKS = 30


def plot_rdm(
    rdm: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    sort: bool = False,
    percentile: bool = False,
    cmap: "str | Colormap" = "viridis",
    vmin: float | None = None,
    vmax: float | None = None,
    colorbar: bool = True,
    ax: "Axes | None" = None,
) -> "AxesImage":
    """Draw one RDM as a square image.

    The diagonal and pairs that are NaN are left blank, so they do not stretch the colour scale.

    Parameters
    ----------
    rdm : array-like of shape (n_pairs,) or (n_items, n_items)
        The RDM.
    labels : array-like of shape (n_items,), default=None
        A name or category per item, in the RDM's order. Neighbours with the same label share
        one tick. Beyond 30 ticks, evenly spaced ones are shown. A labelled RDM shows its own
        labels by default, and a Series is matched to it by its index.
    sort : bool, default=False
        Reorder the items by label, which gathers each category.
    percentile : bool, default=False
        Colour by percentile rank instead of by value.
    cmap : str or Colormap, default="viridis"
        The colour map.
    vmin, vmax : float, default=None
        The ends of the colour scale; by default the range of what is drawn.
    colorbar : bool, default=True
        Add a colour bar, which is then the image's ``colorbar`` attribute.
    ax : matplotlib.axes.Axes, default=None
        Where to draw; by default in a new figure.

    Returns
    -------
    matplotlib.image.AxesImage
        The image.

    Examples
    --------
    >>> image = plot_rdm([0.2, 0.9, 0.8], labels=["cat", "dog", "house"])
    >>> image.get_array().shape
    (3, 3)
    """
    given = read_rdms({"rdm": rdm})
    (stack,) = given.stacks
    if len(stack) > 1:
        raise ValueError(
            f"rdm is a stack of {len(stack)} RDMs. Pass one of them, or their mean."
            + square_note(rdm=stack)
        )
    if labels is None and given.items is not None:
        numbers = pd.to_numeric(pd.Series(given.items), errors="coerce")
        labels = numbers if numbers.notna().all() and sort else given.items  # 2 sorts before 10
    else:
        labels = given.per_item(labels, "labels")
    values = stack[0]
    if percentile:
        ranks = rankdata(values, nan_policy="omit")
        values = 100 * (ranks - 0.5) / np.isfinite(ranks).sum()
    matrix = squareform(values)
    np.fill_diagonal(matrix, np.nan)
    if labels is not None:
        names, codes = encode_labels(labels, len(matrix), "labels")
        order = np.argsort(codes, kind="stable") if sort else np.arange(len(codes))
        matrix, codes = matrix[np.ix_(order, order)], codes[order]
    elif sort:
        raise ValueError("sort=True orders the items by label, so pass labels too.")

    ax = get_axes(ax)
    image = ax.imshow(matrix, cmap=cmap, vmin=vmin, vmax=vmax, interpolation="nearest")
    if labels is None:
        ax.set(xlabel="Item", ylabel="Item")
        ax.locator_params(integer=True)
    else:
        spans = [list(span) for _, span in groupby(range(len(codes)), key=codes.__getitem__)]
        spans = spans[:: -(-len(spans) // _MAX_TICKS)]
        ticks = [(span[0] + span[-1]) / 2 for span in spans]
        text = [str(names[codes[span[0]]]) for span in spans]
        size = "x-small" if len(ticks) > 15 else "medium"
        ax.set_xticks(ticks, text, rotation=90, fontsize=size, parse_math=False)
        ax.set_yticks(ticks, text, fontsize=size, parse_math=False)
    if colorbar:
        ax.figure.colorbar(image, ax=ax, label="Dissimilarity" + " (percentile)" * percentile)
    return image
