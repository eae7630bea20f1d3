"""What the figures share: axes, colour scales and significance masks."""

from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from .._utils import brief

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ..stats import GroupResult, PredictionResult, TRFPermutationResult

#: The result of a test with a value for each channel.
ChannelResult: TypeAlias = "GroupResult | PredictionResult | TRFPermutationResult"


def get_axes(ax: "Axes | None", **options: Any) -> "Axes":
    """Return ``ax``, or the axes of a new figure."""
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt

    return plt.subplots(layout="constrained", **options)[1]


def plain(text: object) -> str:
    """Keep a user's label from being read as a formula, or from being hidden by a first "_"."""
    label = str(text).replace("$", r"\$")
    return "\N{ZERO WIDTH SPACE}" * label.startswith("_") + label


def colour_limits(
    values: np.ndarray, vmin: float | None, vmax: float | None
) -> tuple[float, float]:
    """Fill in missing limits so that zero is in the middle of the scale."""
    if vmax is None:
        largest = float(np.abs(np.nan_to_num(values)).max()) or 1.0
        vmax = -vmin if vmin is not None and vmin < 0 else largest
    return -vmax if vmin is None else vmin, vmax


def read_mask(
    significant: Any, shape: tuple[int, ...], names: Any = None, picks: list[int] | None = None
) -> np.ndarray:
    """Return a boolean mask of ``shape``, or of its rows ``picks``, from one or a test's result.

    Channels that both name are matched by name, so the test need cover only those picked.
    """
    picks = list(range(shape[0])) if picks is None else picks
    if significant is None:
        return np.zeros(shape, dtype=bool)[picks]
    mask = np.asarray(getattr(significant, "significant", significant))
    tested = None if names is None else getattr(significant, "ch_names", None)
    if tested is not None and mask.shape[1:] == shape[1:]:
        wanted = [names[pick] for pick in picks]
        if not set(wanted) <= set(tested):
            raise ValueError(
                f"significant is for the channels {brief(tested)}, not for {brief(wanted)}."
            )
        return mask[[tested.index(name) for name in wanted]]
    if mask.dtype != bool or mask.shape != shape:
        raise ValueError(
            f"significant must be a test's result or a boolean mask (such as pvalue <= 0.05) of "
            f"shape {shape}; got {mask.dtype} of shape {mask.shape}."
        )
    return mask[picks]
