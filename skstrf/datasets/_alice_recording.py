"""Read one subject's Alice recording, and cut it into segments on the stimulus's frame grid."""

import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..exceptions import DataWarning
from ._alice_files import SEGMENTS

CHANNELS = [str(number) for number in range(1, 62)]


class AliceRecording:
    """The header of one ``.fif`` file. The samples are read by `segments`.

    Attributes
    ----------
    info : mne.Info
        Of the EEG channels, in the order of ``CHANNELS``.
    onsets : dict
        For each segment that was recorded, seconds from the file's first sample.
    """

    def __init__(self, subject: str, path: Path) -> None:
        import mne

        self.path = path
        try:
            self._raw = raw = mne.io.read_raw_fif(path, verbose="error")
        except Exception as error:  # MNE's errors for a damaged file are of many types.
            raise self._damaged(error) from error
        # The file's own order has the reference channel last, after two of type "stim".
        eeg = {raw.ch_names[i]: i for i in mne.pick_types(raw.info, eeg=True, exclude=())}
        if missing := [name for name in CHANNELS if name not in eeg]:
            raise ValueError(
                f"{path} lacks the EEG channels {missing}; expected '1' to '61'. Delete the file "
                "to have the original downloaded."
            )
        self._picks = [eeg[name] for name in CHANNELS]
        self.info = mne.pick_info(raw.info, self._picks, verbose="error")
        if subject == "S12" and sorted(self.info["bads"]) == ["5", "9"]:
            warnings.warn(
                f"{path} lists channels '5' and '9' as bad, where the recording lab's notes have "
                "'59'. All three are treated as bad.",
                DataWarning,
                stacklevel=2,
            )
            self.info["bads"] = ["5", "9", "59"]
        self.onsets = self._find_onsets()

    def _damaged(self, error: Exception) -> OSError:
        return OSError(
            f"{self.path} cannot be read as an MNE recording ({error}). Delete the file to have "
            "it downloaded again."
        )

    def _find_onsets(self) -> dict[int, float]:
        marks = self._raw.annotations
        names = [description.strip() for description in marks.description]
        chosen = [i for i, name in enumerate(names) if name in map(str, SEGMENTS)]
        if not chosen:
            raise ValueError(
                f"{self.path} has no annotation '1' to '12' to mark the start of an audio file. "
                f"It has {sorted(set(names))}."
            )
        onsets: dict[int, float] = {}
        for i in chosen:
            if int(names[i]) in onsets:
                raise ValueError(
                    f"{self.path} has more than one annotation {names[i]!r}, so the start of that "
                    "audio file is ambiguous. Remove the wrong one."
                )
            onset = marks.onset[i] - self._raw.first_time
            if onset < 0.5 / self.info["sfreq"]:
                # Cropping through a mark moves its start, and shortens it by as much.
                onset -= np.median(marks.duration[chosen]) - marks.duration[i]
            onsets[int(names[i])] = float(onset)
        return onsets

    def segments(
        self,
        lengths: Mapping[int, int],
        sfreq: float,
        l_freq: float | None,
        h_freq: float | None,
        bad_channels: str,
        bad_spans: str,
    ) -> Iterator[tuple[int, np.ndarray]]:
        """Yield each recorded segment of ``lengths`` with its EEG, of shape (n_frames, 61)."""
        try:
            data = self._raw.get_data(self._picks, verbose="error")
        except MemoryError:
            raise
        except Exception as error:
            raise self._damaged(error) from error
        rate = self.info["sfreq"]
        bads = [CHANNELS.index(name) for name in self.info["bads"]]
        unusable = self._find_bad_spans(data)
        # An artefact left in place would ring through seconds of good data in the filter.
        _bridge(data, unusable)
        data = _filter(data, rate, sfreq, l_freq, h_freq)
        bads = sorted({*bads, *np.flatnonzero(unusable.all(axis=1))})
        if bad_channels == "interpolate" and bads:
            data[bads] = self._interpolation_weights(bads) @ data
            unusable[bads] = np.delete(unusable, bads, axis=0).all(axis=0)
        if bad_spans == "interpolate":
            unusable[~unusable.all(axis=1)] = False
        if bad_channels == "nan":
            unusable[bads] = True
        for segment, n_frames in lengths.items():
            if segment not in self.onsets:
                continue
            positions = round(self.onsets[segment] * rate) + np.arange(n_frames) * (rate / sfreq)
            inside = (positions >= 0) & (positions <= data.shape[1] - 1)
            frames = np.full((n_frames, len(data)), np.nan, dtype=np.float32)
            if inside.any():
                values = _sample(data, positions[inside])
                values[unusable[:, np.rint(positions[inside]).astype(int)]] = np.nan
                frames[inside] = values.T
            yield segment, frames

    def _find_bad_spans(self, data: np.ndarray) -> np.ndarray:
        """Mark the samples that are not finite or lie under a ``BAD*`` annotation."""
        unusable = ~np.isfinite(data)
        for mark in self._raw.annotations:
            if mark["description"].upper().startswith("BAD"):
                start = mark["onset"] - self._raw.first_time
                edges = np.array([start, start + mark["duration"]]) * self.info["sfreq"]
                first, stop = np.maximum(np.rint(edges).astype(int), 0)
                names = mark.get("ch_names") or CHANNELS
                unusable[np.isin(CHANNELS, names), first:stop] = True
        return unusable

    def _interpolation_weights(self, bads: list[int]) -> np.ndarray:
        """Return MNE's spherical-spline weights, of shape (n_bads, 61)."""
        import mne

        if len(bads) == len(CHANNELS):
            raise ValueError(f"Every channel of {self.path} is bad, so none can be interpolated.")
        info: Any = self.info.copy()
        info["bads"] = [CHANNELS[index] for index in bads]
        identity = mne.io.RawArray(np.eye(len(CHANNELS)), info, verbose="error")
        return identity.interpolate_bads(verbose="error").get_data(bads)


def _bridge(data: np.ndarray, unusable: np.ndarray) -> None:
    """Replace unusable samples, in place, with a straight line between their neighbours."""
    for row, mask in zip(data, unusable, strict=True):
        if mask.all():
            row[:] = 0
        elif mask.any():
            row[mask] = np.interp(np.flatnonzero(mask), np.flatnonzero(~mask), row[~mask])


def _filter(
    data: np.ndarray, rate: float, sfreq: float, l_freq: float | None, h_freq: float | None
) -> np.ndarray:
    """Apply MNE's default zero-phase filter, with nothing left above ``sfreq / 2`` to alias."""
    import mne

    transition: float | str = "auto"
    if sfreq < rate:
        h_freq = 0.4 * sfreq if h_freq is None else h_freq
        if h_freq + max(0.25 * h_freq, 2) > sfreq / 2:
            transition = sfreq / 2 - h_freq
    if l_freq is None and h_freq is None:
        return data
    return mne.filter.filter_data(
        data, rate, l_freq, h_freq, h_trans_bandwidth=transition, copy=False, verbose="error"
    )


def _sample(data: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Read band-limited rows at increasing positions, which may fall between samples."""
    nearest = np.rint(positions).astype(int)
    if np.abs(positions - nearest).max() < 1e-6:
        return data[:, nearest]
    from scipy.interpolate import make_interp_spline

    start, stop = max(nearest[0] - 20, 0), min(nearest[-1] + 21, data.shape[1])
    return make_interp_spline(np.arange(start, stop), data[:, start:stop], k=5, axis=1)(positions)
