"""Short, wholly simulated sessions with the faults of real ones, as brainsets files.

They serve the ``speech`` task of the Full tier. Two shafts have six contacts each, with coloured
noise of about 70 µV, part of it common to the shaft. Class 1 adds 0.4 s of 70 to 150 Hz noise to
every third contact.
"""

import h5py
import numpy as np
from scipy.signal import butter, lfilter, sosfilt

SFREQ = 2048
NAMES = [f"{shaft}{number}" for shaft in "AB" for number in range(1, 7)]
FAULTS = ("line noise", "artefacts", "gain")
# Session 0 of subject 1 trains for its session 1, and session 4 of subject 2 across subjects.
SESSIONS = [(1, 0), (1, 1)]
# µV. Without faults, the official baseline then scores about its published 0.91 on speech.
AMPLITUDE = 13


def simulate(rng, n_windows, faults, amplitude):
    """Return microvolts of shape (n_channels, n_times), and the windows' starts and labels."""
    starts = 4 * SFREQ + np.cumsum(rng.integers(SFREQ, 1.25 * SFREQ, n_windows))
    labels = rng.permuted(np.tile([0, 1], (n_windows // 2, 1)), axis=1).ravel()
    n_times = starts[-1] + 5 * SFREQ
    times = np.arange(n_times) / SFREQ

    def coloured(n_signals):
        return lfilter([15], [1, -0.95], rng.standard_normal((n_signals, n_times), np.float32))

    signal = coloured(len(NAMES)) + np.repeat(coloured(2), 6, axis=0)
    envelope = np.zeros(n_times)
    for start in starts[labels == 1] + 200:
        envelope[start : start + 820] = np.hanning(820)
    band = butter(4, (70, 150), "bandpass", fs=SFREQ, output="sos")
    for row in signal[::3]:
        gamma = sosfilt(band, rng.standard_normal(n_times))
        row += amplitude * envelope * gamma / gamma.std()
    if "line noise" in faults:
        # Its strength differs between contacts and wanders over tens of seconds.
        hum = sum(np.sin(2 * np.pi * 60 * k * times) / k for k in (1, 2, 3))
        knots = np.arange(0, times[-1] + 20, 20)
        for row in signal:
            row += hum * np.interp(times, knots, rng.lognormal(np.log(30), 0.5, len(knots)))
    if "artefacts" in faults:
        # Every 10 s on average, one contact has a burst of 1 mV for 0.1 s.
        for start in rng.integers(0, n_times - 200, n_times // (10 * SFREQ)):
            signal[rng.integers(len(NAMES)), start : start + 200] += rng.normal(0, 1000, 200)
    if "gain" in faults:
        signal *= rng.lognormal(0, 0.3) * rng.lognormal(0, 0.3, (len(NAMES), 1))
    return signal, starts, labels


def write_sessions(
    folder, *, sessions=SESSIONS, n_windows=400, faults=FAULTS, amplitude=AMPLITUDE, seed=0
):
    for subject, session in sessions:
        rng = np.random.default_rng([seed, subject, session])
        signal, starts, labels = simulate(rng, n_windows, faults, amplitude)
        with h5py.File(folder / f"sub_{subject}_trial{session:03}.h5", "w") as file:
            file["seeg_data/data"] = signal.T.astype(np.float32, order="C")
            file["channels/name"] = [name.encode() for name in NAMES]
            file["channels/included"] = [True] * len(NAMES)
            file["channels/localization_DesikanKilliany"] = [b"insula", b"cuneus", b"pole"] * 4
            for index, part in enumerate(["0$val", "0$test", "1$val", "1$test"]):
                group = file.create_group(f"splits/full$binary$within_session$speech$fold{part}")
                group["start"] = starts.reshape(4, -1)[index] / SFREQ
                group["label"] = labels.reshape(4, -1)[index]
    return folder
