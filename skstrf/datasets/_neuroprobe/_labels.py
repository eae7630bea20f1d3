"""From word tables to each task's windows and labels, in the benchmark's order."""

from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd

from ..._formats import read_table
from ...model_selection import neuroprobe_protocol as protocol
from .._download import read_json
from ._files import NeuroprobeFiles

_CAPS = {"full": np.inf, "lite": 3500, "nano": 1000}

_RANKED = {
    "volume": "rms",
    "delta_volume": "delta_rms",
    "gpt2_surprisal": "gpt2_surprisal",
    "word_length": "word_length",
    "global_flow": "max_global_magnitude",
    "local_flow": "max_vector_magnitude",
    "frame_brightness": "mean_pixel_brightness",
}
_COLUMNS = _RANKED | {
    "onset": "is_onset",
    "word_index": "idx_in_sentence",
    "word_head_pos": "bin_head",
    "face_num": "face_num",
    "word_gap": "sentence",
    "word_part_speech": "pos",
}
_TEXT = ("sentence", "pos")
_PARTS_OF_SPEECH = ("NOUN", "VERB", "PRON", "DET", "ADJ", "ADV")


def windows_from_tables(
    files: NeuroprobeFiles, recording: protocol.Session, task: str, tier: str, label_mode: str
) -> pd.DataFrame:
    """Return the columns ``start`` and ``label`` of one task in one session."""
    # pandas' default float parser is part of the benchmark: word_gap ranks rounding errors.
    words = pd.read_csv(
        files.words(recording), usecols=["original_index", "est_idx", "start", "end"]
    )
    starts = words["est_idx"].to_numpy(np.int64)
    if task == "speech":
        values = np.ones(len(words))
    elif task == "pitch":
        values = _pitch(files.pitch(recording), words["start"])
    else:
        values = _word_feature(files.transcript(recording), _COLUMNS[task], words["original_index"])
    if task in ("onset", "speech"):
        silence = pd.read_csv(files.nonverbal(recording))["est_idx"].to_numpy(np.int64)
        pools = [silence, starts[values == 1]]
    else:
        if task == "word_gap":
            follows = np.flatnonzero(values[1:] == values[:-1]) + 1
            starts = starts[follows]
            values = words["start"].to_numpy()[follows] - words["end"].to_numpy()[follows - 1]
        pools = [starts[mask] for mask in class_masks(task, values, label_mode == "binary")]
    for label, pool in enumerate(pools):
        if not len(pool):
            raise ValueError(
                f"Subject {recording[0]}, session {recording[1]} has no window of class {label} "
                f"in the {label_mode} {task!r} task, so the task is not defined there. If you "
                "expected some, check the film's features.csv."
            )
    return balance(pools, _CAPS[tier])


def class_masks(task: str, values: np.ndarray, binary: bool) -> list[np.ndarray]:
    """Tell for each class, from 0 up, which values belong to it."""
    if task == "word_part_speech":
        return [values == part for part in _PARTS_OF_SPEECH[: 2 if binary else None]]
    if task == "word_head_pos":
        return [values == 1, values == 0]
    if task in ("word_index", "face_num"):
        counts = values.astype(int)
        if not binary:
            return [counts == 0, counts == 1, counts >= 2]
        return [counts == 0, counts > 0] if task == "face_num" else [counts == 1, counts == 0]
    rank = np.searchsorted(np.sort(values), values) / len(values)
    if not binary:
        return [rank < 0.25, (rank >= 0.375) & (rank < 0.625), rank >= 0.75]
    return [rank < 0.25, rank >= 0.75 if task == "word_gap" else rank > 0.75]


def balance(pools: list[np.ndarray], cap: float) -> pd.DataFrame:
    """Draw equally many starts from each class's pool, and interleave the classes."""
    n_classes = len(pools)
    size = int(min(*map(len, pools), cap / n_classes))
    # The generator, its seed and the order of the draws are fixed by the benchmark.
    generator = np.random.RandomState(42)
    drawn = {
        label: pools[label][np.sort(generator.choice(len(pools[label]), size, replace=False))]
        for label in reversed(range(n_classes))
    }
    cycle = np.roll(np.arange(n_classes, dtype=np.int64), -1)
    starts = np.column_stack([drawn[label] for label in cycle.tolist()]).ravel()
    return pd.DataFrame({"start": starts, "label": np.tile(cycle, size)})


def _pitch(path: Path, starts: pd.Series) -> np.ndarray:
    stored: dict[str, dict[str, float]] = read_json(path)
    records = {f"{float(time):.5f}": record for time, record in stored.items()}
    return np.array([records[f"{time:.5f}"]["enhanced_pitch"] for time in starts])


def _word_feature(path: Path, column: str, rows: pd.Series) -> np.ndarray:
    status = path.stat()
    table = _read_transcript(path, status.st_size, status.st_mtime_ns)
    advice = "Delete it to have it downloaded again."
    if column not in table:
        raise ValueError(f"{path} has no column {column!r}. {advice}")
    values = table[column].reindex(rows)
    if (missing := values.isna()).any():
        raise ValueError(
            f"{path} has no {column!r} for {missing.sum()} of the session's {len(rows)} words, "
            f"first the one numbered {missing.idxmax()}. It may have been cut short. {advice}"
        )
    return values.to_numpy(object if column in _TEXT else float)


@lru_cache(maxsize=4)
def _read_transcript(path: Path, size: int, mtime: int) -> pd.DataFrame:
    """Read a film's features. Its size and time only make a changed file miss the cache."""
    numeric = [column for column in _COLUMNS.values() if column not in _TEXT]
    # The benchmark is defined by what pandas reads from the original. A copy that was saved in
    # another form goes to the tolerant reader.
    try:
        table = pd.read_csv(path, low_memory=False)
        original = all(table[name].dtype.kind in "bif" for name in ["Unnamed: 0", *numeric])
        original &= not table["pos"].str.contains(r"^\s|\s$", na=False).any()
        original &= "sentence" in table
    except (ValueError, KeyError, AttributeError):
        original = False
    if not original:
        table = read_table(path, numeric=numeric, text=_TEXT)
    numbers = table["Unnamed: 0"] if "Unnamed: 0" in table else table.iloc[:, 0]
    if numbers.dtype.kind not in "if" or not numbers.is_unique or (numbers % 1 != 0).any():
        raise ValueError(
            f"The first column of {path} must number the words, each once, as in BrainTreebank's "
            "file. Delete it to have it downloaded again."
        )
    return table.set_axis(numbers.astype(np.int64))
