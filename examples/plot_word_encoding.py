"""
Encoding around each word
=========================

In ECoG, a language model is often related to the brain word by word: at each lag from a word's
onset, a ridge regression predicts each electrode's high gamma from the word's embedding. Here both
are simulated. Four electrodes follow an early layer at 150 ms, four follow a late layer at 400 ms,
and four follow nothing.
"""

# %%
# With real data, :class:`~skstrf.features.BandEnvelope` gives the high gamma, and
# ``LanguageModelAnnotator(outputs="embedding", layer="all")`` a column for each layer, so that
# ``np.stack(words["lm_layer4"])`` is one of ``layers``.
import matplotlib.pyplot as plt
import numpy as np
from scipy.ndimage import gaussian_filter1d
from sklearn.decomposition import PCA
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skstrf.features import cut_windows
from skstrf.metrics import corrcoef
from skstrf.model_selection import ContiguousBlockSplit

rng, sfreq, n_words, n_units = np.random.default_rng(0), 100, 1500, 30
onsets = 2 + np.cumsum(rng.uniform(0.2, 0.6, n_words))
layers = [rng.normal(size=(n_words, n_units))]
for _ in range(6):
    layers.append(0.8 * layers[-1] + 0.6 * rng.normal(size=(n_words, n_units)))

high_gamma = rng.normal(size=(12, round((onsets[-1] + 2) * sfreq)))
for electrodes, layer, latency in [(slice(0, 4), 1, 0.15), (slice(4, 8), 5, 0.4)]:
    responses = layers[layer] @ rng.normal(size=(n_units, 4))
    high_gamma[electrodes, np.rint((onsets + latency) * sfreq).astype(int)] += 0.6 * responses.T
high_gamma = gaussian_filter1d(high_gamma, 0.06 * sfreq)

# %%
# The analysis
# ------------
# Each word is a sample, and each pair of an electrode and a lag is a target with its own penalty.
# Neighbouring words' windows overlap, so shuffled folds would leak. The folds are stretches of the
# story, and the words whose windows could reach into the test stretch are left out of training.
lags, width = np.arange(-0.5, 1.01, 0.05), 0.05
windows = [cut_windows(high_gamma, onsets + lag - width / 2, width, sfreq=sfreq) for lag in lags]
y = np.hstack([np.asarray(own).mean(axis=2) for own in windows])
gap = np.max(np.searchsorted(onsets, onsets + np.ptp(lags) + width) - np.arange(n_words))
folds = list(ContiguousBlockSplit(5, gap=gap).split(y))
ridge = RidgeCV(np.logspace(0, 5, 11), alpha_per_target=True)
model = make_pipeline(StandardScaler(), PCA(25), ridge)
scores = [
    [corrcoef(y[test], model.fit(X[train], y[train]).predict(X[test])) for train, test in folds]
    for X in layers
]
scores = np.mean(scores, axis=1).reshape(len(layers), len(lags), -1)  # layer, lag, electrode

# %%
# Scores by lag, layer and electrode
# ----------------------------------
# Layers resemble their neighbours, so each group of electrodes is predicted by several. The highest
# score in such a map is too high as an estimate, because it was picked from many: to report it,
# choose the layer and the lag on other words.
fig, axes = plt.subplots(1, 3, figsize=(10, 3.2), sharex=True, layout="constrained")
panels = [
    ("Electrodes 0 to 3", "Layer", scores[:, :, :4].mean(axis=2)),
    ("Electrodes 4 to 7", "Layer", scores[:, :, 4:8].mean(axis=2)),
    ("Layer 3", "Electrode", scores[3].T),
]
for ax, (title, rows, values) in zip(axes, panels, strict=True):
    mesh = ax.pcolormesh(lags, np.arange(len(values)), values, cmap="RdBu_r", vmin=-0.7, vmax=0.7)
    ax.axvline(0, color="0.3", linewidth=0.8)
    ax.set(title=title, xlabel="Lag from the word's onset (s)", ylabel=rows)
fig.colorbar(mesh, ax=axes, label="Held-out correlation")
plt.show()
