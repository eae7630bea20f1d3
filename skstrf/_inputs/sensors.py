"""Match channels to sensor positions, and find their neighbours."""

from typing import Any

import numpy as np
from scipy import sparse


def is_info(value: Any) -> bool:
    """Whether ``value`` is an ``mne.Info`` or a list of channel names."""
    if sparse.issparse(value) or hasattr(value, "ch_names"):
        return hasattr(value, "ch_names")
    return np.ndim(value) == 1 and all(isinstance(name, str) for name in value)


def _standard_info(names: list[str]) -> Any:
    import mne

    # The template was renamed in later versions of MNE.
    known = mne.channels.get_builtin_montages()
    kind = "colin27_1005" if "colin27_1005" in known else "standard_1005"
    montage = mne.channels.make_standard_montage(kind)
    standard = {name.lower() for name in montage.ch_names}
    if unknown := [name for name in names if name.lower() not in standard]:
        raise ValueError(
            f"{unknown} are not names of the 10-05 system. Pass an mne.Info with positions."
        )
    return mne.create_info(names, 1.0, "eeg").set_montage(montage, match_case=False)


def read_info(info: Any, n_channels: int, names: list[str] | None) -> Any:
    """Return a new ``mne.Info`` for these channels, matched by name if they have names."""
    import mne

    if not is_info(info):
        raise TypeError(f"info must be an mne.Info or a list of 10-05 channel names; got {info!r}.")
    if hasattr(info, "ch_names"):
        info = getattr(info, "info", info)
    else:
        info = _standard_info([str(name) for name in info])
    if names is not None:
        if missing := [name for name in names if name not in info.ch_names]:
            raise ValueError(
                f"The channels {missing} are not in info, which has {info.ch_names}. Rename them, "
                "or pass a plain array in the order of info."
            )
        picks = [info.ch_names.index(name) for name in names]
    elif len(info.ch_names) == n_channels:
        picks = list(range(n_channels))
    else:
        raise ValueError(
            f"The data have {n_channels} channels but info has {len(info.ch_names)}. Give it the "
            "same channels in the same order, for example with mne.pick_info."
        )
    return mne.pick_info(info, picks, verbose="error")


def check_positions(info: Any) -> str:
    """Return the one type of channel in ``info``, all of whose channels need a position."""
    kinds = sorted(set(info.get_channel_types()))
    if len(kinds) > 1:
        raise ValueError(f"info mixes the channel types {kinds}. Pass one type at a time.")
    places = np.array([channel["loc"][:3] for channel in info["chs"]])
    if (lost := ~np.isfinite(places).all(axis=1) | ~places.any(axis=1)).any():
        raise ValueError(
            f"The channels {np.array(info.ch_names)[lost].tolist()} have no position. Set them "
            "with info.set_montage(...)."
        )
    return kinds[0]


def _neighbours_from_info(info: Any) -> Any:
    import mne

    kind = check_positions(info)
    if kind not in ("eeg", "mag", "grad"):
        raise ValueError(f"MNE finds no neighbours for {kind} channels. Pass an adjacency matrix.")
    info["bads"] = []
    with mne.use_log_level("error"):
        matrix, names = mne.channels.find_ch_adjacency(info, kind)
    # MEG templates spell names without spaces, and in an order of their own.
    listed = [str(name).replace(" ", "") for name in names]
    order = [listed.index(name.replace(" ", "")) for name in info.ch_names]
    return matrix.toarray()[np.ix_(order, order)]


def read_adjacency(adjacency: Any, n_channels: int, names: list[str] | None) -> sparse.coo_matrix:
    """Return a symmetric matrix of the channels that are neighbours."""
    if adjacency is False or (adjacency is None and n_channels == 1):
        return sparse.coo_matrix((n_channels, n_channels), dtype=bool)
    if adjacency is None:
        raise ValueError(
            f"Clusters over {n_channels} channels need adjacency=: an mne.Info, a matrix of "
            "neighbours, or False for none. If that axis is lags, pass values[:, None]."
        )
    if is_info(adjacency):
        adjacency = _neighbours_from_info(read_info(adjacency, n_channels, names))
    shape = adjacency.shape if sparse.issparse(adjacency) else np.shape(adjacency)
    if shape != (n_channels, n_channels):
        raise ValueError(
            f"adjacency has shape {shape}, but the data have {n_channels} channels. Their axes "
            "must be (n_subjects, n_channels) or (n_subjects, n_channels, n_lags)."
        )
    matrix = sparse.csr_matrix(adjacency)
    if not np.isin(matrix.data, (0, 1)).all():
        raise ValueError("adjacency must hold 0 and 1. Threshold distances first: distance < d.")
    matrix = matrix.astype(bool)
    matrix.eliminate_zeros()
    return (matrix + matrix.T).tocoo()
