"""Average channels within brain regions."""

from collections.abc import Sequence
from functools import partial
from typing import Self

import numpy as np

from ..._inputs import EpochsLike
from ._base import ChannelMixer, EpochTransformer, Kernel, per_channel


class RegionPooler(EpochTransformer):
    """Average the channels of each region, giving different subjects the same features.

    ``(n_epochs, n_channels, ...)`` becomes ``(n_epochs, n_regions, ...)``, so it can follow a
    spectrogram. Channels absent from an epoch (NaN throughout) are left out of the mean, and a
    region with no channel present is NaN.

    Parameters
    ----------
    regions : sequence of str
        Each channel's region. A channel with None, NaN or ``""`` belongs to none.
    keep : sequence of str, default=None
        The regions to return, in this order. By default all of them, sorted. Across subjects,
        pass those that every subject has.

    Attributes
    ----------
    regions_ : list of str
        The regions along the output's second axis.
    n_features_in_ : int
        The number of channels seen by ``fit``.

    Examples
    --------
    >>> import numpy as np
    >>> from skstrf.features import RegionPooler
    >>> X = np.array([[[1.0], [3.0], [np.nan], [7.0]]])
    >>> RegionPooler(["insula", "insula", "insula", "amygdala"]).fit_transform(X).ravel()
    array([7., 2.])
    """

    _max_ndim = 32

    def __init__(self, regions: Sequence[str | None], *, keep: Sequence[str] | None = None) -> None:
        self.regions = regions
        self.keep = keep

    def fit(self, X: EpochsLike, y: object = None) -> Self:
        """Check the regions against the shape of ``X``. Nothing is learned.

        Parameters
        ----------
        X : array-like of shape (n_epochs, n_channels, ...)
            Epochs or their features. Lazy epochs are not read.
        y : None
            Ignored.

        Returns
        -------
        self : object
            This transformer.
        """
        super().fit(X)
        self.regions_ = self._membership(self.n_features_in_)[0]
        return self

    def _membership(self, n_channels: int) -> tuple[list[str], np.ndarray]:
        from pandas import isna

        given = per_channel("regions", self.regions, n_channels)
        regions = [None if isna(region) or region == "" else region for region in given]
        known = sorted({region for region in regions if region is not None})
        if isinstance(self.keep, str):
            raise ValueError(f"keep must be a list of regions, such as [{self.keep!r}].")
        kept = known if self.keep is None else list(self.keep)
        unknown = [region for region in kept if region not in known]
        if unknown or not kept:
            problem = f"No channel lies in {unknown}" if unknown else "There is no region to keep"
            raise ValueError(f"{problem}. The channels' regions are {known}.")
        return kept, np.array([[region == name for region in regions] for name in kept])

    def _kernel(self, epoch_shape: tuple[int, ...]) -> Kernel:
        _, members = self._membership(epoch_shape[0])
        return ChannelMixer(partial(_means, members))


def _means(members: np.ndarray, present: np.ndarray) -> np.ndarray:
    used = members & present
    return used / np.maximum(used.sum(axis=1, keepdims=True), 1)
