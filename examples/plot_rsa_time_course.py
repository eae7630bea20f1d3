"""
When and where does EEG follow a model?
=======================================

Twelve simulated subjects see 24 pictures four times. Sensors at the back of the head follow the
pictures' shape around 110 ms, and sensors on the left their meaning around 300 ms. RSA over time
finds both, and finds nothing for a third, unrelated model.
"""

# %%
import matplotlib.pyplot as plt
import mne
import numpy as np

from skstrf import rsa, stats, viz

rng = np.random.default_rng(0)
montage = mne.channels.make_standard_montage("biosemi32")
info = mne.create_info(montage.ch_names, 100, "eeg").set_montage(montage)
times = np.arange(-10, 50) / 100
features = {name: rng.normal(size=(24, 4)) for name in ["shape", "meaning", "unrelated"]}
models = {name: rsa.compute_rdm(values, metric="sqeuclidean") for name, values in features.items()}
pictures = np.tile(np.arange(24), 4)


def simulate_subject():
    data = rng.normal(size=(96, 32, 60))
    for name, sensors, peak, width in [
        ("shape", ["O1", "Oz", "O2", "PO3", "PO4"], 0.11, 0.035),
        ("meaning", ["T7", "FC5", "CP5", "C3"], 0.3, 0.08),
    ]:
        patterns = 0.5 * features[name][pictures] @ rng.normal(size=(4, len(sensors)))
        course = np.exp(-(((times - peak) / width) ** 2))
        data[:, np.isin(info.ch_names, sensors)] += patterns[..., None] * course
    events = np.column_stack([np.arange(96) * 100, np.zeros(96, int), pictures + 1])
    return mne.EpochsArray(1e-6 * data, info, events, tmin=times[0], verbose="error")


subjects = [simulate_subject() for _ in range(12)]

# %%
# When?
# -----
# The event codes say which picture each epoch shows. Crossnobis compares independent repeats, so
# noise alone gives a distance of 0. ``adjacency=False`` keeps a cluster within one model.
#
# Each model is also significant, weakly, at the other's time. For these 24 pictures the two happen
# to correlate, and every subject sees the same pictures. The bootstrap below also asks about new
# pictures.
scores = [rsa.time_resolved(epochs, models, metric="crossnobis") for epochs in subjects]
test = stats.group_test(scores, alternative="greater", adjacency=False, times=times, random_state=0)
viz.plot_rsa_time_course(scores, times, names=models, significant=test, time_unit="ms")

# %%
# Where?
# ------
# With ``neighbours=True`` each sensor is analysed together with those around it.
maps = np.array(
    [rsa.time_resolved(e, models, metric="crossnobis", neighbours=True) for e in subjects]
)
_, axes = plt.subplots(1, 2, figsize=(7, 3), layout="constrained")
for model, (ax, sample) in enumerate(zip(axes, [21, 40], strict=True)):
    viz.plot_topomap(maps[:, model, :, sample].mean(axis=0), info, ax=ax)
    ax.set_title(f"{list(models)[model]}, {1000 * times[sample]:.0f} ms")

# %%
# Which model is best?
# --------------------
# Without models, the RDMs themselves come back. Here they are averaged from 250 to 350 ms, and
# subjects and pictures are resampled.
late = [
    rsa.time_resolved(epochs.copy().crop(0.25, 0.35), None, metric="crossnobis").mean(axis=0)
    for epochs in subjects
]
viz.plot_rsa_comparison(rsa.bootstrap_test(late, models, n_resamples=500, random_state=0))
plt.show()
