"""
Which peaks of one subject's kernel are real?
=============================================

A kernel from two minutes of EEG has peaks that are responses and ripples that are noise. Here a
**simulated** recording has three true peaks. ``BayesianTRF`` learns how smooth and how compact the
response is, and gives each weight an interval that tells the two apart.
"""

# %%
# Eight channels follow a smooth stimulus weakly, in slowly drifting noise.
import matplotlib.pyplot as plt
import numpy as np
from scipy.signal import lfilter

from skstrf import BayesianTRF, RidgeTRFCV
from skstrf.viz import plot_kernel

rng = np.random.default_rng(0)
sfreq, gains = 100, np.linspace(1, -1, 8)
times = np.arange(-10, 61) / sfreq
peaks = [(0.05, 0.015, 0.6), (0.1, 0.02, -1), (0.18, 0.03, 0.8)]
true = sum(size * np.exp(-0.5 * ((times - at) / width) ** 2) for at, width, size in peaks)

X, y = [], []
for _ in range(6):
    x = lfilter([0.6], [1, -0.8], rng.standard_normal(20 * sfreq))
    signal = np.convolve(x, true)[10 : 10 + len(x)]
    noise = lfilter([1], [1, -0.95], rng.standard_normal((len(x), len(gains))), axis=0)
    X.append(x)
    y.append(np.outer(signal, gains) + 8 * signal.std() * noise / noise.std())

# %%
# Ridge searches for its penalty. The Bayesian model needs only the window.
ridge = RidgeTRFCV(-0.1, 0.6, sfreq, scoring="fve").fit(X, y)
bayesian = BayesianTRF(-0.1, 0.6, sfreq).fit(X, y)
print(f"Smoothness: {1000 * bayesian.smoothness_[0]:.0f} ms")
print(f"Extent: {1000 * bayesian.extent_[0]} ms")

# %%
# Ridge flattens the peaks and follows the drift at late lags. The Bayesian kernel is close to the
# truth, and its 95 % interval, the band, leaves 0 only at the three peaks.
fig, axes = plt.subplots(1, 2, figsize=(9, 3.5), sharey=True, layout="constrained")
for ax, model in zip(axes, [ridge, bayesian], strict=True):
    plot_kernel(model, channels=0, time_unit="ms", ax=ax)
    (truth,) = ax.plot(1000 * times, true, "k--", lw=1, label="True kernel")
    r = np.corrcoef(model.coef_[0, 0], true)[0, 1]
    ax.set_title(f"{type(model).__name__}: r = {r:.2f} with the truth")
    ax.legend(handles=[truth], frameon=False)
fig.suptitle("Kernels of a simulated channel")
plt.show()
