"""Re-reference depth electrodes to other contacts of the same probe."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Self

import numpy as np

from ..._inputs import EpochsLike
from ..._utils import brief
from ._base import ChannelMixer, EpochTransformer, Kernel, per_channel

# A probe, and the number on it if the name has one.
Contact = tuple[str, int | None]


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
        following = _following(_contacts(self.ch_names, epoch_shape[0]))
        return ChannelMixer(partial(_less_mean, following | following.T))


class ShaftMeanReference(EpochTransformer):
    """Subtract from each contact the mean of all contacts on its probe, or shaft.

    A name is a probe followed by a number, such as ``"LT3a5"``. Only channels present in the
    epoch count. A contact that is alone on its probe is left as it is, so the shape stays
    ``(n_epochs, n_channels, n_times)``. Lazy epochs stay lazy.

    Parameters
    ----------
    ch_names : sequence of str
        One name per channel, as for :class:`LaplacianReference`.

    Attributes
    ----------
    n_features_in_ : int
        The number of channels seen by ``fit``.

    Examples
    --------
    >>> import numpy as np
    >>> from skstrf.features import ShaftMeanReference
    >>> X = np.array([[[1.0], [4.0], [9.0]]])
    >>> ShaftMeanReference(["A1", "A5", "B1"]).fit_transform(X).ravel()
    array([-1.5,  1.5,  9. ])
    """

    _deferred = True

    def __init__(self, ch_names: Sequence[str]) -> None:
        self.ch_names = ch_names

    def _kernel(self, epoch_shape: tuple[int, ...]) -> Kernel:
        probes = np.array([probe for probe, _ in _contacts(self.ch_names, epoch_shape[0])])
        return ChannelMixer(partial(_less_probe_mean, probes[:, None] == probes))


class BipolarReference(EpochTransformer):
    """Subtract from each contact the next one on the same probe.

    A name is a probe followed by a number, and ``"LT3a5"`` is paired with ``"LT3a6"``. No pair
    spans a missing contact. The output is ``(n_epochs, n_pairs, n_times)``, in the order of each
    pair's first contact, and a pair with an absent channel is absent. Lazy epochs stay lazy.

    Parameters
    ----------
    ch_names : sequence of str
        One name per channel, as for :class:`LaplacianReference`.

    Attributes
    ----------
    pairs_ : ndarray of shape (n_pairs, 2)
        The two channels of each pair, by position. ``regions[pairs_[:, 0]]`` gives each pair a
        region for :class:`RegionPooler`.
    n_features_in_ : int
        The number of channels seen by ``fit``.

    Examples
    --------
    >>> import numpy as np
    >>> from skstrf.features import BipolarReference
    >>> X = np.array([[[1.0], [4.0], [3.0], [9.0]]])
    >>> bipolar = BipolarReference(["A1", "A2", "A3", "A5"]).fit(X)
    >>> bipolar.transform(X).ravel(), bipolar.pairs_.tolist()
    (array([-3.,  1.]), [[0, 1], [1, 2]])
    """

    _deferred = True

    def __init__(self, ch_names: Sequence[str]) -> None:
        self.ch_names = ch_names

    def fit(self, X: EpochsLike, y: object = None) -> Self:
        """Check the names against the shape of ``X``. Nothing is learned.

        Parameters
        ----------
        X : array-like of shape (n_epochs, n_channels, n_times)
            Epochs. Lazy ones are not read.
        y : None
            Ignored.

        Returns
        -------
        self : object
            This transformer.
        """
        super().fit(X)
        self.pairs_ = self._pairs(self.n_features_in_)
        return self

    def _pairs(self, n_channels: int) -> np.ndarray:
        pairs = np.argwhere(_following(_contacts(self.ch_names, n_channels)))
        if not len(pairs):
            raise ValueError(
                f"No two of {brief(list(self.ch_names))} are neighbours on a probe, as 'A1' and "
                "'A2' are, so there is no bipolar pair."
            )
        return pairs

    def _kernel(self, epoch_shape: tuple[int, ...]) -> Kernel:
        return ChannelMixer(partial(_differences, self._pairs(epoch_shape[0])))


def _contacts(ch_names: Sequence[str], n_channels: int) -> list[Contact]:
    names, contacts = per_channel("ch_names", ch_names, n_channels), list[Contact]()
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
    return contacts


def _following(contacts: list[Contact]) -> np.ndarray:
    """Mark in each contact's row the next contact of its probe."""
    index = {contact: channel for channel, contact in enumerate(contacts)}
    following = np.zeros((len(contacts), len(contacts)), bool)
    for (probe, number), channel in index.items():
        if number is not None and (probe, number + 1) in index:
            following[channel, index[probe, number + 1]] = True
    return following


def _less_mean(others: np.ndarray, present: np.ndarray) -> np.ndarray:
    used = others & present
    weights = np.eye(len(used)) - used / np.maximum(used.sum(axis=1, keepdims=True), 1)
    return weights * present[:, None]


def _less_probe_mean(same_probe: np.ndarray, present: np.ndarray) -> np.ndarray:
    alone = (same_probe & present).sum(axis=1, keepdims=True) < 2
    return _less_mean(same_probe & ~alone, present)


def _differences(pairs: np.ndarray, present: np.ndarray) -> np.ndarray:
    identity = np.eye(len(present))
    return (identity[pairs[:, 0]] - identity[pairs[:, 1]]) * present[pairs].all(axis=1)[:, None]
