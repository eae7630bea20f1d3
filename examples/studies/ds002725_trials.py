"""Make the table of trials of ds002725. Run it in the folder that holds ds002725.toml."""

from pathlib import Path

import mne
import pandas as pd

root, rows = Path("ds002725"), []
for path in sorted(root.glob("sub-*/eeg/*_task-genMusic*_eeg.edf")):
    raw = mne.io.read_raw(path, verbose="error")
    music = raw.get_data("music")[0]
    events = pd.read_csv(str(path).replace("_eeg.edf", "_events.tsv"), sep="\t")
    # Code 768 starts a piece, and is mostly logged twice.
    onsets = events["onset"][events["trial_type"] == 768]
    for onset in onsets[~(onsets.diff() < 1)]:
        # While 2-8_2.wav plays, the channel holds 282 / 20.
        a, b, c = str(round(20 * music[raw.time_as_index(onset + 5)[0]]))
        rows.append((path.relative_to(root).as_posix(), onset, f"generated/{a}-{b}_{c}.wav"))
table = pd.DataFrame(rows, columns=["recording", "onset", "sound"])
table.to_csv("ds002725_trials.csv", index=False)
