"""Score language features on the real Alice fMRI, and calibrate the test of each voxel."""

import numpy as np
from scipy.signal import lfilter
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

from skstrf import RidgeTRFCV
from skstrf.datasets import load_alice_fmri
from skstrf.features import EventImpulses, LanguageModelAnnotator, TrialScaler
from skstrf.stats import compare_models, prediction_test

N_STUDIES, N_VOXELS, N_VOLUMES = 200, 200, 300


def alice():
    data = load_alice_fmri()

    def pipeline(predictor, *before):
        place = {"position": "midpoint", "interpolation": "lanczos", "sample_at": 0.5}
        impulses = EventImpulses(data.sfreq, predictors=predictor, **place)
        trf = RidgeTRFCV(2, 8, data.sfreq, cv=4, scoring="fve")
        return make_pipeline(*before, impulses, TrialScaler(), trf)

    outputs = ["embedding", "static", "position"]
    trained = LanguageModelAnnotator(outputs=outputs, layer=[0, 4, 6])
    models = {
        "Word rate": pipeline("onset"),
        "Word rate and position": pipeline(["onset", "lm_position"], trained),
        "Static vectors": pipeline("lm_static", trained),
    } | {f"Layer {layer}": pipeline(f"lm_layer{layer}", trained) for layer in (0, 4, 6)}
    variants = {f"untrained, seed {n}": {"untrained": True, "random_state": n} for n in range(3)}
    variants |= {"stride 224": {"stride": 224}, "attach=''": {"attach": ""}}
    for name, options in variants.items():
        models[f"Layer 6, {name}"] = pipeline("lm_layer6", clone(trained).set_params(**options))
    print(compare_models(models, data.X, data.y_mean).groupby("model", sort=False).score.mean())


def calibrate():
    rng = np.random.default_rng(0)
    print("block (s), uncorrected false positives, studies with a discovery (fdr, max), power")
    for block in (10, 20, 40, 60):
        rates = []
        for _ in range(N_STUDIES):
            pred, true = (
                lfilter([1], [1, -memory], rng.normal(size=(N_VOLUMES, N_VOXELS)), axis=0)
                for memory in (0.8, 0.5)
            )
            options = {"sfreq": 0.5, "block": block, "n_permutations": 4999, "random_state": rng}
            fdr, top = (
                prediction_test(true, pred, correction=c, **options) for c in ("fdr", "max")
            )
            true[:, :40] += 0.25 * pred[:, :40]
            found = prediction_test(true, pred, **options).significant[:40].mean()
            rates.append(
                [np.mean(fdr.pvalue <= 0.05), fdr.significant.any(), top.significant.any(), found]
            )
        print(block, np.mean(rates, axis=0).round(3), flush=True)


if __name__ == "__main__":
    calibrate()
    alice()
