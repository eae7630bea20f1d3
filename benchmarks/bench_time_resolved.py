"""RSA over time beside rsatoolbox and mne-rsa: 96 conditions, 64 channels and 200 times.

The epochs are simulated: 4 runs, and 5 models. Everything is called once on a short epoch before
it is timed, so imports are left out.
"""

import mne
import mne_rsa
import numpy as np
import rsatoolbox
from _common import peak_megabytes, report, start, timed

from skstrf import rsa

N_RUNS, SFREQ, RADIUS, WINDOW = 4, 200, 0.06, 0.02


def simulate(n_items, n_times, rng):
    montage = mne.channels.make_standard_montage("biosemi64")
    info = mne.create_info(montage.ch_names, SFREQ, "eeg").set_montage(montage)
    features = rng.standard_normal((5, n_items, 10))
    items = np.tile(np.arange(n_items), N_RUNS)
    signal = (features[0] @ rng.standard_normal((10, 64)))[items, :, None] * np.hanning(n_times)
    data = 0.1 * signal + rng.standard_normal(signal.shape)
    events = np.column_stack([np.arange(len(items)) * n_times, 0 * items, items + 1])
    return mne.EpochsArray(data, info, events), [rsa.compute_rdm(f) for f in features]


def race(job, ours, peer, theirs, epochs, repeats, **targets):
    short = epochs.copy().crop(tmax=4 / SFREQ)
    ours(short), theirs(short)
    seconds, found = timed(lambda: ours(epochs), 3)
    peer_seconds, wanted = timed(lambda: theirs(epochs), repeats)
    report(job, seconds, peer, peer_seconds, **targets)
    print(f"  largest difference {np.abs(found - wanted).max():.1e}")


def beside_rsatoolbox(epochs, models):
    items, runs = epochs.events[:, 2], np.arange(len(epochs)) // (len(epochs) // N_RUNS)
    precision = rsa.noise_precision(np.hstack(epochs.get_data()[..., :5]).T).toarray()

    def movie(epochs, precision):
        dataset = rsatoolbox.data.TemporalDataset(
            epochs.get_data(copy=False),
            obs_descriptors={"item": items, "run": runs},
            time_descriptors={"time": epochs.times},
        )
        return rsatoolbox.rdm.calc_rdm_movie(dataset, "crossnobis", "item", precision, "run")

    def ours(epochs, models, precision):
        options = {"metric": "crossnobis", "folds": runs, "precision": precision}
        return rsa.time_resolved(epochs, models, progress=False, **options)

    peer_models = rsatoolbox.rdm.RDMs(np.array(models))
    race(
        "Crossnobis RDMs",
        lambda e: ours(e, None, None),
        "rsatoolbox",
        lambda e: movie(e, None).dissimilarities,
        epochs,
        repeats=1,
        floor=10,
    )
    race(
        "Crossnobis with a noise precision, and the models' scores",
        lambda e: ours(e, models, precision),
        "rsatoolbox",
        lambda e: rsatoolbox.rdm.compare(peer_models, movie(e, precision), "spearman"),
        epochs,
        repeats=1,
        floor=10,
    )


def beside_mne_rsa(epochs, models):
    for name, radius, window, used in [
        ("all sensors, 1 model", None, 0, models[:1]),
        ("all sensors, 5 models", None, 0, models),
        ("all sensors, 5 models, 20 ms windows", None, WINDOW, models),
        ("neighbourhoods, 1 model", RADIUS, 0, models[:1]),
        ("neighbourhoods, 5 models, 20 ms windows", RADIUS, WINDOW, models),
    ]:

        def ours(epochs, radius=radius, window=window, used=used):
            scores = rsa.time_resolved(
                epochs, used, window=window, neighbours=radius, progress=False
            )
            edge = round(window / 2 * SFREQ)  # mne-rsa leaves out windows that are cut short
            return scores[..., edge : scores.shape[-1] - edge].ravel()

        def theirs(epochs, radius=radius, window=window, used=used):
            options = {"spatial_radius": radius, "temporal_radius": window / 2}
            found = mne_rsa.rsa_epochs(epochs, used if len(used) > 1 else used[0], **options)
            return np.ravel([one.data for one in (found if len(used) > 1 else [found])])

        repeats = 1 if radius else 3
        race(f"Correlation, {name}", ours, "mne-rsa", theirs, epochs, repeats, floor=1, aim=3)


def memory(epochs, models):
    for part in [epochs.copy().crop(tmax=epochs.times[len(epochs.times) // 4 - 1]), epochs]:
        options = {"metric": "crossnobis", "neighbours": RADIUS, "progress": False}
        peak = peak_megabytes(lambda e=part, o=options: rsa.time_resolved(e, models, **o))
        print(
            f"Crossnobis in neighbourhoods, {len(part.times)} times: peak {peak:.0f} MB, for "
            f"epochs of {part.get_data().nbytes / 1e6:.0f} MB and RDMs of "
            f"{8 * 64 * len(part.times) * len(models[0]) / 1e6:.0f} MB"
        )


def main():
    quick = start(__doc__).quick
    mne.set_log_level("error")
    epochs, models = simulate(*((12, 8) if quick else (96, 200)), np.random.default_rng(0))
    beside_rsatoolbox(epochs, models)
    beside_mne_rsa(epochs, models)
    memory(epochs, models)


if __name__ == "__main__":
    main()
