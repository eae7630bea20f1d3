"""
Which stretch of speech was heard?
==================================

Canonical correlation analysis (CCA) filters both the recording and the stimulus, and finds several
pairs of filters. Here a **simulated** listener has a slow response at the front of the head and a
quick one at the back. A decoder must mix them, whereas CCA keeps them apart.
"""

# %%
import matplotlib.pyplot as plt
import numpy as np
from scipy.signal import lfilter

from skstrf import LaggedCCA, RidgeTRFCV, stats, viz

rng = np.random.default_rng(0)
sfreq, shape = 50, (10, 2000)
rows = ["Fp1 Fp2", "F7 F3 Fz F4 F8", "T7 C3 Cz C4 T8", "P7 P3 Pz P4 P8", "O1 O2"]
ch_names = " ".join(rows).split()
row = np.repeat(range(5), [2, 5, 5, 5, 2])
front, back = np.array([0.7, 1, 0.5, 0, 0])[row], np.array([0, 0, 0.2, 1, 0.8])[row]

lags = np.arange(16) / sfreq
slow = np.exp(-(((lags - 0.16) / 0.08) ** 2))
quick = np.exp(-(((lags - 0.1) / 0.05) ** 2)) * np.cos(2 * np.pi * 10 * (lags - 0.1))
speech = lfilter([1], [1, -0.85], rng.standard_normal((*shape, 1)), axis=1)
eeg = lfilter([1], [1, -0.85], rng.standard_normal((*shape, len(ch_names))), axis=1)
eeg += 0.024 * front * lfilter(slow, 1, speech, axis=1)
eeg += 0.055 * back * lfilter(quick, 1, speech, axis=1)

# %%
# The training correlations are too high, so components are judged on held-out trials.
cca = LaggedCCA(tmin=-0.25, tmax=0, sfreq=sfreq).fit(eeg[:8], speech[:8])
print("Training r:", cca.correlations_.round(2))
print("Held-out r:", cca.score_components(eeg[8:], speech[8:]).round(2))

# %%
# The first two components share the slow response, and the next two the quick one.
figure, axes = plt.subplot_mosaic("abb;cdd", figsize=(9, 6), layout="constrained")
viz.plot_topomap(cca.patterns_[0], ch_names, label="Pattern", ax=axes["a"])
viz.plot_topomap(cca.patterns_[2], ch_names, label="Pattern", ax=axes["c"])
names = ["Component 1", "Component 3"]
viz.plot_kernel(
    cca.responses_[[0, 2]], times=cca.response_times_, ch_names=names, gfp=False, ax=axes["b"]
)
for key, title in zip("acb", [*names, "Temporal responses (simulated)"], strict=True):
    axes[key].set_title(title)

# %%
# Each held-out window is matched against the other windows of its trial.
for name, model in [("Decoder", RidgeTRFCV(-0.25, 0, sfreq, cv=3)), ("CCA", cca)]:
    table = stats.match_mismatch(model, eeg, speech, windows=[1, 2, 5, 10], n_permutations=0)
    viz.plot_attention(table, label=name, ax=axes["d"])
axes["d"].set_title("Match against mismatch")
plt.show()
