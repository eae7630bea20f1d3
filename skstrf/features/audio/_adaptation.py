"""ON and OFF responses with adaptation (Rançon, Masquelier and Cottereau 2024)."""

import numpy as np
from scipy.signal import lfilter

DEFAULT_ADAPTATION = 0.75


def default_time_constants(n_bands: int) -> np.ndarray:
    """Give the published time constants in seconds, for bands mel-spaced from 500 Hz to 20 kHz.

    Examples
    --------
    >>> default_time_constants(2).round(3)
    array([0.217, 0.048])
    """
    frequencies = np.geomspace(700 + 500, 700 + 20000, n_bands) - 700
    return (500 - 105 * np.log10(frequencies)) / 1000


def on_off_responses(x: np.ndarray, decays: np.ndarray, adaptation: np.ndarray) -> np.ndarray:
    """Compare each band of ``x`` (n_times, n_bands) with a running mean of its past.

    The mean forgets by the factor ``decays`` at each sample, and starts at the first sample.
    Returns the ON responses and then the OFF responses, of shape (n_times, 2 * n_bands).
    """
    past = np.column_stack(
        [
            band[0] + lfilter([0, 1 - decay], [1, -decay], band - band[0])
            for band, decay in zip(np.asarray(x, dtype=np.float64).T, decays, strict=True)
        ]
    )
    return np.maximum(np.hstack([x - adaptation * past, past - adaptation * x]), 0)
