"""Find signals that are copies of each other, in near-linear time, or that repeat themselves.

Two signals are copies if their changes from sample to sample correlate. Changes are used because
slow signals correlate by chance, and correlations because scaling must not hide a copy.
"""

from collections.abc import Iterator

import numpy as np
from scipy import fft
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from .._utils import mean_of_scored
from .trials import mean_over_repeats

_SAME = 0.9
_RECURS = 0.7
# The correlation is the mean over this many parts of a trial, so that no loud or long opening
# decides it: with one part different it is at most 7/8, which is below _SAME.
_N_PARTS = 8
# Samples read from each part: at least, and at most; in between, as _MAX_VALUES allows.
_PART_SIZES = (16, 2048)
_MAX_VALUES = 2**22
# Trials are compared with longer ones over at least this share of their own length.
_COVERED = 0.8
# The most that one agreeing turn of a signal counts, in nats: that of a random binary code, which
# turns at every second sample. Trains of events carry more, and a signal that never rests counts
# double.
_NATS_PER_TURN = 2 * np.log(2)
# The accepted chance of one false copy among all the pairs compared.
_FALSE_ALARM = 0.01
# With fewer turns in all, or in one period, a signal is a marker, a drift term or a metronome.
_MIN_TURNS = 8
# Up to this many trials, all pairs are compared. Beyond it, only those that share a hash.
_ALL_PAIRS = 400
# At r = 0.95 a hash of 16 bits agrees one time in 5, so one of 20 does 99 times in 100.
_N_HASHES = 20


def as_signal(trial: object) -> np.ndarray:
    """Return a trial as (n_times, n_columns)."""
    array = np.asarray(trial)
    return mean_over_repeats(array if array.ndim > 1 else array[:, None])


def _count_turns(changes: np.ndarray) -> np.ndarray:
    """Count how often each row of changes goes from rising to falling, or back."""
    # Rounding error on a flat stretch is no change.
    rows, places = np.nonzero(
        np.abs(changes) > 1e-4 * np.abs(changes).max(1, keepdims=True, initial=0)
    )
    rising = changes[rows, places] > 0
    turned = (rising[1:] != rising[:-1]) & (rows[1:] == rows[:-1])
    return np.bincount(rows[1:][turned], minlength=len(changes))


def _nats_per_turn(r: np.ndarray) -> np.ndarray:
    """Unrelated signals with n turns reach r with a chance of about (1 - r²)^(n / 2)."""
    return -0.5 * np.log(np.maximum(1 - r**2, 1e-9))


def recurrences(trial: object) -> np.ndarray:
    """Return the lags, 0 among them, at which any feature repeats itself or its negative."""
    changes = np.diff(as_signal(trial).astype(float), axis=0)
    changes = np.nan_to_num(changes - mean_of_scored(changes, axis=0))
    norms = np.linalg.norm(changes, axis=0)
    changes /= np.where(norms > 0, norms, 1)
    n_times = len(changes)
    lags, size = np.arange(2 * n_times // 3 + 1), fft.next_fast_len(2 * n_times, real=True)
    products = fft.irfft(np.abs(fft.rfft(changes, size, axis=0)) ** 2, size, axis=0)[lags]
    head, tail = (np.cumsum(c**2, axis=0)[n_times - 1 - lags] for c in (changes, changes[::-1]))
    r = np.abs(products) / np.sqrt(np.maximum(head * tail, 1e-30))
    # The second condition keeps a single event from passing for a repetition of the whole.
    alike = (r > _RECURS) & (np.abs(products) > 0.2)
    # Short stretches are alike by chance. One such lag in any trial could leave no shift at all.
    turns = np.outer(1 - lags / max(n_times, 1), _count_turns(changes.T))
    certain = turns * _nats_per_turn(r) > np.log(r.size / _FALSE_ALARM**2)
    found = alike & (certain | np.logical_and.accumulate(alike))
    return lags[found.any(axis=1) | (lags == 0)]


def components(pairs: np.ndarray, count: int) -> np.ndarray:
    """Label ``count`` items so that the two of each pair, (2, n_pairs), share a number."""
    graph = coo_array((np.ones(pairs.shape[1], dtype=bool), tuple(pairs)), shape=(count, count))
    return connected_components(graph, directed=False)[1]


def _has_short_period(signal: np.ndarray) -> bool:
    signal = signal[: _N_PARTS * _PART_SIZES[1]].astype(float)
    lags = recurrences(signal)
    beyond = lags[lags > np.arange(len(lags))]
    if not beyond.size:
        return False
    turns = _count_turns(np.nan_to_num(np.diff(signal))[None])[0]
    return bool(turns * beyond[0] < _MIN_TURNS * len(signal))


def _unit_rows(parts: np.ndarray) -> np.ndarray:
    """Turn (n_trials, n_parts, size) into rows of norm 1, or 0, in which the parts weigh alike."""
    parts = parts - parts.mean(axis=2, keepdims=True)
    norms = np.sqrt(np.einsum("tps,tps->tp", parts, parts))
    # A part that is nearly silent holds only noise or rounding error, and stays small.
    floor = np.maximum(0.03 * np.median(norms, axis=1), 1e-5 * norms.max(axis=1))
    scales = np.maximum(norms, floor[:, None] + np.finfo(float).tiny)
    totals = np.linalg.norm(norms / scales, axis=1, keepdims=True)
    parts /= (scales * np.where(totals > 0, totals, 1))[..., None]
    return parts.reshape(len(parts), -1).astype(np.float32)


def _hashes(rows: np.ndarray, planes: np.ndarray) -> np.ndarray:
    """Hash rows by the side of random planes that they lie on, alike for a row and its negative."""
    sides = (rows @ planes > 0).reshape(len(rows), _N_HASHES, -1)
    n_bits = sides.shape[2] - 1
    # Sums of distinct powers of 2 are exact in float32 up to 24 bits.
    keys = (sides[..., 1:] ^ sides[..., :1]) @ 2 ** np.arange(n_bits, dtype=np.float32)
    return keys.astype(np.int64) + (np.arange(_N_HASHES) << n_bits)


def _similar(
    rows: np.ndarray, delayed: Iterator[np.ndarray]
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Yield indices into each of ``delayed`` and into ``rows`` of similar rows, and their r."""
    count = len(rows)
    if count <= _ALL_PAIRS:
        for others in delayed:
            r = np.abs(others @ rows.T)
            first, second = np.nonzero(r > _SAME)
            yield first, second, r[first, second]
        return
    # With 8 times as many hashes as trials, few trials share one by chance.
    n_bits = min(count.bit_length() + 3, 22)
    shape = (rows.shape[1], _N_HASHES * (n_bits + 1))
    planes = np.random.default_rng(0).standard_normal(shape, dtype=np.float32)
    own = _hashes(rows, planes)
    # Comparing a trial with one holder of each of its hashes is enough to link all copies.
    holders = np.full(_N_HASHES << n_bits, -1, dtype=np.int32)
    holders[own] = np.arange(count)[:, None]
    for others in delayed:
        found = np.sort(holders[own if others is rows else _hashes(others, planes)], axis=1)
        fresh = (np.diff(found, prepend=-1) > 0) & (found != np.arange(count)[:, None])
        for column, wanted in zip(found.T, fresh.T, strict=True):
            first, second = np.flatnonzero(wanted), column[wanted]
            r = np.abs(np.einsum("ij,ij->i", others[first], rows[second]))
            yield first[r > _SAME], second[r > _SAME], r[r > _SAME]


def _match_openings(
    samples: np.ndarray, starts: np.ndarray, length: int, max_delay: int, n_tests: int
) -> np.ndarray:
    """Label the stretches of ``length`` changes that begin at ``starts``."""
    count, max_delay = len(starts), min(max_delay, length // 2)
    length -= max_delay
    n_parts = int(np.clip(length // _PART_SIZES[0], 1, _N_PARTS))
    size = min(length // n_parts, np.clip(_MAX_VALUES // (count * n_parts), *_PART_SIZES))
    places = starts[:, None] + np.linspace(0, length - size, n_parts).astype(int)
    windows = np.lib.stride_tricks.sliding_window_view(samples, size + 1)

    def changes(delay: int) -> np.ndarray:
        steps = np.diff(windows[places + delay].astype(float))
        return np.nan_to_num(steps, copy=False, posinf=0, neginf=0)

    parts = changes(0)
    rows, turns = _unit_rows(parts), _count_turns(parts.reshape(count, -1))
    turns[turns < _MIN_TURNS] = 0
    most = _NATS_PER_TURN * (1 + parts.all(axis=(1, 2)))
    delayed = (_unit_rows(changes(d)) if d else rows for d in range(max_delay + 1))
    needed = np.log(n_tests * count**2 * (max_delay + 1) / _FALSE_ALARM)
    pairs = [np.zeros((2, 0), dtype=int)]
    for first, second, r in _similar(rows, delayed):
        nats = np.minimum(_nats_per_turn(r), most[second])
        certain = np.minimum(turns[first], turns[second]) * nats > needed
        pairs.append(np.array([first[certain], second[certain]]))
    return components(np.hstack(pairs), count)


def label_copies(signals: list[np.ndarray], max_delay: int, n_tests: int) -> np.ndarray:
    """Give copies among 1-D signals the index of one of them, and any other signal its own.

    A copy may start up to ``max_delay`` samples later, and may end early. ``n_tests`` counts the
    features that are searched, each of which is a chance of a false copy.
    """
    lengths = np.array([len(signal) for signal in signals])
    starts, labels = np.cumsum(lengths) - lengths, np.arange(len(signals))
    samples = np.concatenate(signals)
    done = np.zeros(len(signals), dtype=bool)
    # The longest trials come first, and each round adds those that are a little shorter.
    while (longest := lengths[~done].max(initial=0)) > _PART_SIZES[0]:
        present = np.flatnonzero(lengths >= _COVERED * longest)
        found = _match_openings(
            samples, starts[present], lengths[present].min() - 1, max_delay, n_tests
        )
        order = np.argsort(found, kind="stable")
        sizes = np.bincount(found)
        for end, size in zip(sizes.cumsum()[sizes > 1], sizes[sizes > 1], strict=True):
            members = present[order[end - size : end]]
            new, known = members[~done[members]], np.unique(labels[members[done[members]]])
            if new.size and not _has_short_period(signals[new[0]]):
                # What matches several different trials is only their shared opening.
                labels[new] = known[0] if len(known) == 1 else new[0]
        done[present] = True
    return labels
