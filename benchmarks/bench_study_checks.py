"""How often skstrf run's check of alignment is right, on real listeners to speech.

Needs SKSTRF_TEST_DATA. Each listener in turn is shifted among the others, who are left as they are.
"""

import os
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from _common import start

from skstrf.studies.encoding._quality import check_alignment, measure_subject

SFREQ = 64
# Samples by which the triggers are late: none, 203 ms, and 203 ms early.
DELAYS = (0, 13, -13)


def main():
    args = start(__doc__.splitlines()[0])
    if "SKSTRF_TEST_DATA" not in os.environ:
        sys.exit("Set SKSTRF_TEST_DATA to the folder of test data.")
    folder = Path(os.environ["SKSTRF_TEST_DATA"]) / "trf"
    group = np.load(folder / "dtu_speech_group_means.npz")
    further = np.load(folder / "dtu_speech_trials.npz")["eeg"].astype(np.float32)
    probe, names, means = [group["envelope"][:, None]], group["ch_names"], group["eeg"]

    def measure(eeg, delay=0):
        return measure_subject(probe, [pd.DataFrame(eeg, columns=names).shift(-delay)], SFREQ)

    count = 3 if args.quick else None
    others = dict(enumerate(map(measure, means)))
    cases = {
        "the group's listeners, mean of 10 trials": list(enumerate(means)),
        "further listeners, mean of 5 trials": [("new", eeg.mean(axis=0)) for eeg in further],
        "further listeners, one trial of 50 s": [
            ("new", trial) for eeg in further for trial in eeg
        ],
    }
    for label, subjects in cases.items():
        for delay in DELAYS:
            verdicts = Counter(
                check_alignment(others | {key: measure(eeg, delay)}, True).table["alignment"][key]
                for key, eeg in subjects[:count]
            )
            print(f"{label}, {1000 * delay / SFREQ:.0f} ms late: {dict(verdicts)}", flush=True)
    # Played backwards, a recording keeps its spectrum and has no response.
    verdicts = Counter(
        check_alignment(others | {"new": measure(eeg[::-1])}, True).table["alignment"]["new"]
        for subjects in cases.values()
        for _, eeg in subjects[:count]
    )
    print(f"all of those, reversed in time: {dict(verdicts)}")


if __name__ == "__main__":
    main()
