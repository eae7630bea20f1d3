"""
Which layer of a language model predicts the listening brain?
=============================================================

27 people heard a chapter of *Alice in Wonderland* in the scanner (Brennan et al. 2016; real data,
CC BY 4.0). We predict six language regions from each layer of distilgpt2. This example needs the
``lm`` extra, and downloads the model (350 MB) on first use.
"""

# %%
# One Pipeline goes from the words to the brain. Each word's state is placed at the word's midpoint
# and resampled to the middle of each volume. The story is cut into five blocks, and each is
# predicted from the other four. All layers come from one pass of the model, which is remembered.
import matplotlib.pyplot as plt
import numpy as np
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

from skstrf import RidgeTRFCV
from skstrf.datasets import load_alice_fmri
from skstrf.features import EventImpulses, LanguageModelAnnotator, TrialScaler
from skstrf.metrics import corrcoef

data = load_alice_fmri()


def score(predictor, *before):
    """Return the held-out r of the listeners' mean signal, for each block."""
    impulses = EventImpulses(
        data.sfreq,
        predictors=predictor,
        position="midpoint",
        interpolation="lanczos",
        sample_at=0.5,
    )
    trf = RidgeTRFCV(2, 8, data.sfreq, cv=4, scoring="fve")
    model = make_pipeline(*before, impulses, TrialScaler(), trf)
    return cross_val_score(
        model, data.X, data.y_mean, cv=5, scoring=lambda m, X, y: corrcoef(y, m.predict(X)).mean()
    )


outputs = ["embedding", "static", "position"]
annotator = LanguageModelAnnotator("distilbert/distilgpt2", outputs=outputs, layer="all")
layers = np.array([score(f"lm_layer{layer}", annotator) for layer in range(7)])

# %%
# Controls show how much needs no context, or no training. Word rate knows only when words occur,
# and word position how far the story has come. An untrained copy of the model has its architecture
# and random weights. The *static* vectors are the model's own vector for each word, without context
# or position, so only a gain over them is due to context. Layer 0 is no such control: it also holds
# each token's position.
untrained = clone(annotator).set_params(untrained=True, random_state=0)
controls = {
    "Word rate": score("onset"),
    "Word rate and position": score(["onset", "lm_position"], annotator),
    "Untrained, layer 6": score("lm_layer6", untrained),
    "Static vectors": score("lm_static", annotator),
}

# %%
# No model can predict the noise that is left in the mean of 27 people. The correlation between the
# means of two halves of them gives that mean's reliability, and its root is the ceiling.
signals = np.array([np.vstack(trials) for trials in data.y.values()])
borders = np.cumsum([len(trial) for trial in data.y_mean])[:-1]
rng, halves = np.random.default_rng(0), []
for _ in range(100):
    a, b = (
        np.split(half.mean(axis=0), borders) for half in np.split(rng.permutation(signals), [13])
    )
    halves.append([corrcoef(*pair) for pair in zip(a, b, strict=True)])
r = np.mean(halves, axis=0).clip(0)
ceiling = np.sqrt(2 * r / (1 + r)).mean()

print(f"Layers 0 to 6: {layers.mean(axis=1).round(3)}; ceiling: {ceiling:.3f}")
for name, scores in controls.items():
    print(f"{name}: {scores.mean():.3f}")
gain = layers[-1] - controls["Static vectors"]
print(f"Layer 6 over static vectors: {gain.mean():.3f} ± {gain.std(ddof=1) / np.sqrt(5):.3f}")

# %%
# The band is the standard error over the five blocks. To *report* the best layer, choose it on
# other data than it is scored on.
_, ax = plt.subplots(figsize=(6, 4), layout="constrained")
mean, error = layers.mean(axis=1), layers.std(axis=1, ddof=1) / np.sqrt(5)
ax.plot(mean, "o-", label="distilgpt2")
ax.fill_between(range(7), mean - error, mean + error, alpha=0.2)
ax.axhline(ceiling, color="0.4", label="Between-subject ceiling")
for colour, (name, scores) in enumerate(controls.items(), start=1):
    ax.axhline(scores.mean(), color=f"C{colour}", linestyle="--", label=name)
ax.set(xlabel="Layer", ylabel="Held-out r, mean of six regions", ylim=(0, 1.15))
ax.legend(loc="upper center", ncols=2, frameon=False)
plt.show()
