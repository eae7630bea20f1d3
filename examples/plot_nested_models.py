"""
Do word onsets add anything to the envelope?
============================================

A predictor matters if it explains something in the recording that the others do not. Here 12
**simulated** listeners respond to the envelope at the front of the head and to word onsets at the
back. A third predictor, pitch, has no effect.
"""

# %%
# Words raise the envelope, and pitch follows the envelope, so all three are correlated.
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.signal import lfilter
from sklearn.base import clone

from skstrf import RidgeTRFCV, stats, viz

rng = np.random.default_rng(0)
sfreq, shape = 50, (6, 750)
rows = ["Fp1 Fp2", "F7 F3 Fz F4 F8", "T7 C3 Cz C4 T8", "P7 P3 Pz P4 P8", "O1 O2"]
ch_names = " ".join(rows).split()
row = np.repeat(range(5), [2, 5, 5, 5, 2])
front, back = np.array([0.7, 1, 0.5, 0, 0])[row], np.array([0, 0, 0, 1, 0.8])[row]


def smooth(signal):
    return lfilter([0.7], [1, -0.7], signal, axis=1)


def respond(feature, latency):
    kernel = np.exp(-(((np.arange(21) / sfreq - latency) / 0.04) ** 2))
    return lfilter(kernel, 1, feature, axis=1)[..., None]


words = 3.0 * (rng.random(shape) < 0.06)
envelope = smooth(words + rng.standard_normal(shape))
pitch = 0.5 * envelope + smooth(rng.standard_normal(shape))
features = np.stack([envelope, words, pitch], axis=-1)
X = [pd.DataFrame(trial, columns=["envelope", "words", "pitch"]) for trial in features]

y = {}
for subject in range(12):
    delay = rng.normal(0, 0.015)
    signal = front * respond(envelope, 0.1 + delay) - back * respond(words, 0.28 + delay)
    eeg = rng.uniform(0.06, 0.14) * signal + smooth(rng.standard_normal(signal.shape))
    y[f"S{subject}"] = [pd.DataFrame(trial, columns=ch_names) for trial in eeg]

# %%
# Each predictor is tested beyond the other two. The p-value holds over stimuli and over subjects.
window = {"tmin": 0, "tmax": 0.4, "sfreq": sfreq}
tests = {
    name: stats.predictor_test(X, y, added=name, random_state=0, **window)
    for name in ["words", "pitch"]
}
for name, result in tests.items():
    print(f"{name}: p = {result.pvalue:.3f}, {100 * result.effect_size:.2f} % of the variance")

# %%
# Held-out scores say how well each model predicts. Each chooses its own penalty inside each of the
# same folds.
trf = RidgeTRFCV(**window, alphas=np.logspace(1, 7, 7), cv=2)
models = {"envelope": (trf, ["envelope"]), "+ words": (trf, ["envelope", "words"]), "+ pitch": trf}
table = stats.compare_models(models, X, y, cv=3)

# %%
# The kernel says when. Its clusters extend over sensors and lags. Besides the true dip there is a
# small frontal cluster near 0.1 s: the penalty spreads some of the envelope's response onto the
# words that correlate with it. So a kernel that differs from zero does not show that its
# predictor is needed; the test above does.
options = {"adjacency": ch_names, "n_permutations": 999, "random_state": 0}
fits = [clone(trf).fit(X, eeg) for eeg in y.values()]
kernel = stats.group_test(fits, feature="words", alternative="two-sided", **options)
print(kernel.clusters.head(2).drop(columns="channels"))
peak = stats.peak_latency(fits, feature="words", random_state=0)
low, high = peak.confidence_interval
print(f"The word response peaks at {peak.latency:.3f} s (95 % interval {low:.3f} to {high:.3f})")

figure, axes = plt.subplots(2, 2, figsize=(9, 6.5), layout="constrained")
viz.plot_comparison(table, ax=axes[0, 0])
axes[0, 0].set(title="Simulated listeners", ylabel="Held-out r, mean of channels")
viz.plot_kernel(fits, feature="words", significant=kernel, ax=axes[0, 1])
axes[0, 1].set_title("Mean kernel of word onsets")
for ax, (name, result) in zip(axes[1], tests.items(), strict=True):
    percent, found = 100 * result.channels.effect_size, result.channels.pvalue.to_numpy() <= 0.05
    viz.plot_topomap(percent, ch_names, significant=found, label="% of variance", vmax=2, ax=ax)
    ax.set_title(f"Added by {name}")
plt.show()
