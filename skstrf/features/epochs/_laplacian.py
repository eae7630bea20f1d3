"""Re-reference depth electrodes to their neighbours on the same probe."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import partial

import numpy as np

from ._base import ChannelMixer, EpochTransformer, Kernel, per_channel


class LaplacianReference(EpochTransformer):
    """Subtract from each contact the mean of its neighbours on the same probe.

    A name is a probe followed by a number, and the neighbours of ``"LT3a5"`` are ``"LT3a4"``
    and ``"LT3a6"``. Only channels present in the epoch count. A contact with one neighbour has
    that one subtracted, and a contact with none is left as it is, so the shape stays
    ``(n_epochs, n_channels, n_times)``. Lazy epochs stay lazy.

    Parameters
    ----------
    ch_names : sequence of str
        One name per channel. Where the channels come from several subjects, start each name
        with its subject, as :func:`~skstrf.datasets.fetch_neuroprobe` does.

    Attributes
    ----------
    n_features_in_ : int
        The number of channels seen by ``fit``.

    Examples
    --------
    >>> import numpy as np
    >>> from skstrf.features import LaplacianReference
    >>> X = np.array([[[1.0], [4.0], [3.0], [9.0]]])
    >>> LaplacianReference(["A1", "A2", "A3", "B1"]).fit_transform(X).ravel()
    array([-3.,  2., -1.,  9.])
    """

    _deferred = True

    def __init__(self, ch_names: Sequence[str]) -> None:
        self.ch_names = ch_names

    def _kernel(self, epoch_shape: tuple[int, ...]) -> Kernel:
        names = per_channel("ch_names", self.ch_names, epoch_shape[0])
        return ChannelMixer(partial(_laplacian, _adjacency(names)))


def _adjacency(names: list[str]) -> np.ndarray:
    contacts = []
    for name in names:
        if not isinstance(name, str):
            raise ValueError(f"ch_names must hold strings such as 'LT3a5', got {name!r}.")
        match = re.fullmatch(r"(.*?)(\d+)", name)
        contacts.append((match[1], int(match[2])) if match else (name, None))
    counts = Counter(contacts)
    repeated = [name for name, contact in zip(names, contacts, strict=True) if counts[contact] > 1]
    if repeated:
        raise ValueError(
            f"ch_names has the same contact more than once: {repeated}. If the channels come "
            "from several subjects, start each name with its subject."
        )
    index = {contact: channel for channel, contact in enumerate(contacts)}
    adjacent = np.zeros((len(names), len(names)), bool)
    for (probe, number), channel in index.items():
        if number is not None and (probe, number + 1) in index:
            adjacent[channel, index[probe, number + 1]] = True
    return adjacent | adjacent.T


def _laplacian(adjacent: np.ndarray, present: np.ndarray) -> np.ndarray:
    used = adjacent & present
    weights = np.eye(len(used)) - used / np.maximum(used.sum(axis=1, keepdims=True), 1)
    return weights * present[:, None]
