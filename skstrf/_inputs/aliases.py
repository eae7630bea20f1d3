"""Names for what users pass and get back. pandas and MNE are named here, but not imported."""

import os
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, Union

import numpy as np
from numpy.typing import ArrayLike

if TYPE_CHECKING:
    from mne import Info, SourceSpaces
    from pandas import DataFrame, Series
    from scipy.sparse import sparray

FilePath: TypeAlias = str | os.PathLike[str]

#: One trial of shape (n_times, n_columns), a list of trials, or an array of them.
TrialsLike: TypeAlias = Union[np.ndarray, "DataFrame", Sequence[ArrayLike]]
#: Results in the layout of the input. A list of trials gives a 1-D object array.
TrialsOut: TypeAlias = Union[np.ndarray, "DataFrame"]

#: A trial before feature extraction: ``audio``, ``events``, ``duration`` and the user's own fields.
Record: TypeAlias = Mapping[str, Any]
#: A waveform, a file, a pair (waveform, sfreq), or a record with one of those as ``audio``.
SoundLike: TypeAlias = np.ndarray | FilePath | tuple[np.ndarray, float] | Record
Sounds: TypeAlias = Sequence[SoundLike] | np.ndarray
Records: TypeAlias = Sequence[Record] | np.ndarray
#: The ``X`` of a pipeline: features, or the sounds and records that its first steps read.
Stimuli: TypeAlias = TrialsLike | Sounds

#: A label for each sample, trial or item.
Labels: TypeAlias = Union[np.ndarray, "Series", Sequence[Hashable]]
#: The ``groups`` of a splitter: labels, or a table of them with a row for each sample.
Groups: TypeAlias = Union[Labels, "DataFrame"]
Names: TypeAlias = Sequence[str] | np.ndarray
#: Channels or features, by position or by name.
Selection: TypeAlias = int | str | Sequence[int | str] | np.ndarray
#: The columns of ``X`` that each band holds.
FeatureBands: TypeAlias = Mapping[str, Selection | slice]

#: Channels and their places: an ``mne.Info``, or names in a standard montage.
Sensors: TypeAlias = Union["Info", Names]
#: Which channels are neighbours: sensors, positions, a source space or a matrix. False for none.
Adjacency: TypeAlias = Union[Sensors, "SourceSpaces", "sparray", bool]


class Splitter(Protocol):
    """A cross-validator, such as scikit-learn's ``KFold``."""

    def split(
        self, X: TrialsLike, y: TrialsLike | None = None, groups: Groups | None = None
    ) -> Iterable[tuple[np.ndarray, np.ndarray]]:
        """Yield the training and the test indices of each fold."""


#: A number of folds, a splitter, or pairs of training and test indices.
CV: TypeAlias = int | Splitter | Iterable[tuple[ArrayLike, ArrayLike]]
