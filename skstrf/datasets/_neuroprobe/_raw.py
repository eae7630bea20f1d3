"""A whole recording as an MNE ``Raw`` that reads from disk."""

from pathlib import Path

import mne
import numpy as np
import pandas as pd

from ._channels import is_trigger
from ._recording import ChannelReader, open_recording


class RawBrainTreebank(mne.io.BaseRaw):
    """The channels in a table from `channel_tables`, in volts."""

    def __init__(self, path: Path, channels: pd.DataFrame, sfreq: float) -> None:
        columns, names = channels["column"].to_numpy(), channels["name"].to_numpy(object)
        with open_recording(path) as file:
            n_times = ChannelReader(file, columns, names).n_times
        kinds = ["misc" if is_trigger(name) else "seeg" for name in names]
        info = mne.create_info(list(names), sfreq, kinds)
        unused = ~channels["included"].to_numpy() & (np.array(kinds) == "seeg")
        info["bads"] = [info["ch_names"][index] for index in np.flatnonzero(unused)]
        for channel in info["chs"]:
            channel["cal"] = 1e-6
        super().__init__(
            info,
            preload=False,
            last_samps=[n_times - 1],
            filenames=[path],
            raw_extras=[{"path": path, "columns": columns, "names": names}],
            verbose=False,
        )

    def _read_segment_file(
        self,
        data: np.ndarray,
        idx: slice | np.ndarray,
        fi: int,
        start: int,
        stop: int,
        cals: np.ndarray,
        mult: np.ndarray | None,
    ) -> None:
        """Fill ``data``. This and ``_raw_extras`` are MNE's interface for new file formats."""
        extras = self._raw_extras[fi]
        columns = extras["columns"][idx]
        microvolts = data if mult is None else np.empty((len(columns), stop - start))
        with open_recording(extras["path"]) as file:
            ChannelReader(file, columns, extras["names"][idx]).read(start, stop, microvolts)
        if mult is None:
            data *= cals
        else:
            data[:] = mult @ microvolts
