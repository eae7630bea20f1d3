"""
Do patients respond differently, or are they just older?
========================================================

Here 20 controls and 12 patients are **simulated**. The patients have a weaker N1, the dip at
0.1 s. They are also older, and age alone weakens the P2 at 0.22 s.
"""

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.signal import lfilter

from skstrf import RidgeTRF, RidgeTRFCV, stats, viz

rng = np.random.default_rng(0)
sfreq, ch_names = 100, ["F3", "Fz", "F4", "C3", "Cz", "C4", "Pz"]
participants = pd.DataFrame(
    {
        "group": ["control"] * 20 + ["patient"] * 12,
        "age": np.r_[rng.uniform(20, 60, 20), rng.uniform(45, 80, 12)],
    },
    index=[f"S{number:02}" for number in range(32)],
)
envelope = lfilter([0.7], [1, -0.7], rng.standard_normal((6000, 1)), axis=0)

y = {}
for subject, (group, age) in participants.iterrows():
    lags = np.arange(40) / sfreq - rng.normal(0, 0.005)
    n1 = (0.5 if group == "patient" else 1) * np.exp(-(((lags - 0.1) / 0.025) ** 2))
    p2 = (90 - age) / 50 * np.exp(-(((lags - 0.22) / 0.04) ** 2))
    signal = lfilter(p2 - n1, 1, envelope, axis=0) * [0.8, 1, 0.8, 0.6, 0.9, 0.6, 0.1]
    noise = lfilter([8], [1, -0.8], rng.standard_normal(signal.shape), axis=0)
    y[subject] = pd.DataFrame(rng.uniform(0.8, 1.2) * signal + noise, columns=ch_names)

# %%
# All subjects get one penalty, chosen on their grand average.
grand_average = pd.concat(y.values()).groupby(level=0).mean()
alpha = RidgeTRFCV(0, 0.39, sfreq).fit(envelope, grand_average).alpha_
models = {s: RidgeTRF(0, 0.39, sfreq, alpha=alpha).fit(envelope, eeg) for s, eeg in y.items()}

# %%
# The groups differ at both peaks. With age as a nuisance column, only the N1 remains.
figure, axes = plt.subplots(1, 2, figsize=(9, 3.8), sharey=True, layout="constrained")
designs = {"Group alone": participants[["group"]], "Group, with age removed": participants}
for ax, (title, design) in zip(axes, designs.items(), strict=True):
    result = stats.group_test(
        models,
        design=design,
        effect="group",
        alternative="two-sided",
        adjacency=ch_names,
        n_permutations=499,
        random_state=0,
    )
    viz.plot_group_kernel(
        models,
        channels=["Fz", "Cz"],
        groups=participants.group,
        significant=result,
        time_unit="ms",
        ax=ax,
    )
    ax.set_title(f"{title} (simulated)")

# %%
# Each subject's peaks give the numbers to report.
windows = {"N1": (0.07, 0.13, "negative"), "P2": (0.18, 0.26, "positive")}
peaks = stats.measure_peaks(models, windows, channels=["Fz", "Cz"])
for peak, rows in peaks.groupby("peak"):
    amplitudes = rows.set_index("subject").mean_amplitude
    for effect in participants:
        result = stats.group_test(
            amplitudes, design=participants, effect=effect, alternative="two-sided", random_state=0
        )
        print(f"{peak}, {result.contrast}: {result.estimate:.3f}, p = {result.pvalue:.4f}")
plt.show()
