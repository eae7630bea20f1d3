"""The compiled inner loop of the gammatone filterbank."""

import numpy as np

from ..._utils import compiled

# Filters run side by side in the processor's vector registers, this many at a time.
LANES = 16
# Samples between two updates of the open windows, at most.
_BLOCK = 64


@compiled("contract")
def window_energy(
    audio: np.ndarray, sections: np.ndarray, starts: np.ndarray, widths: np.ndarray
) -> np.ndarray:
    """Filter ``audio`` and sum the squared output over windows, without storing that output.

    Parameters
    ----------
    audio : ndarray of shape (n_samples,)
        The waveform.
    sections : ndarray of shape (6, n_filters)
        For up to ``LANES`` filters, the two feedback coefficients that the four sections
        share, then each section's zero.
    starts : ndarray of shape (n_frames,)
        The first sample of each window, in rising order. Windows are cut at the end.
    widths : ndarray of shape (n_filters,)
        Each filter's window, in samples.

    Returns
    -------
    ndarray of shape (n_filters, n_frames)
    """
    n_filters, n_frames = len(widths), len(starts)
    energy = np.zeros((n_filters, n_frames))
    # One flat array with fixed offsets lets the compiler prove that the lanes are independent.
    coef, state, running = 0, 6 * LANES, 14 * LANES
    work = np.zeros(15 * LANES)
    for row in range(6):
        for lane in range(n_filters):
            work[coef + row * LANES + lane] = sections[row, lane]
    sums = np.zeros((_BLOCK + 1, LANES))

    begin, opened = 0, 0
    while begin < len(audio):
        while opened < n_frames and starts[opened] <= begin:
            opened += 1
        # A block never straddles the start of a window, so a window is a sum of whole blocks and
        # one partial sum. Differences of one long running sum would drown the quiet passages.
        end = min(begin + _BLOCK, len(audio))
        if opened < n_frames:
            end = min(end, starts[opened])
        work[running : running + LANES] = 0
        for step in range(end - begin):
            sample = np.float64(audio[begin + step])
            for lane in range(LANES):
                a1, a2 = work[coef + lane], work[coef + LANES + lane]
                value = sample
                for section in range(4):
                    at = state + 2 * section * LANES + lane
                    last, before = work[at], work[at + LANES]
                    now = value - a2 * before + a1 * last
                    work[at], work[at + LANES] = now, last
                    value = now - work[coef + (2 + section) * LANES + lane] * last
                work[running + lane] += value * value
            for lane in range(LANES):
                sums[step + 1, lane] = work[running + lane]
        for lane in range(n_filters):
            frame = opened - 1
            while frame >= 0 and starts[frame] + widths[lane] > begin:
                energy[lane, frame] += sums[min(starts[frame] + widths[lane], end) - begin, lane]
                frame -= 1
        # In digital silence the state decays into subnormal numbers, which are very slow.
        for at in range(state, running):
            work[at] = work[at] if abs(work[at]) > 1e-100 else 0.0
        begin = end
    return energy
