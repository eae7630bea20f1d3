"""Whether the alignment study finds the layer of real distilgpt2 that brains were simulated from.

The word pairs and their timing are ds002236's, as in bench_alignment.py. The BOLD is simulated.
Nothing here is timed.
"""

import warnings

import numpy as np
import pandas as pd
from _common import start
from bench_alignment import load, standin

from skstrf import fmri, rsa
from skstrf.datasets import load_alice_fmri
from skstrf.exceptions import InferenceWarning
from skstrf.features import LanguageModelEmbedder
from skstrf.studies.alignment import run_study
from skstrf.studies.alignment._ds002236 import glm_options

MODEL, N_VOXELS = "distilbert/distilgpt2", 300
SIGNAL = 0.3  # the responses' SD, as a fraction of the BOLD noise's SD
RECIPES = pd.DataFrame(
    {
        "family": ["original", "start token", "standardised", "both", "default"],
        "model": MODEL,
        "layer": "all",
        "start_token": [False, True, False, True, None],
        "standardize": [False, False, True, True, None],
    }
)


def simulate(data, task, features, n_subjects, rng):
    signals = [
        standin.regressors(words, standin.n_scans(task, run))
        @ features.loc[words["stimulus"]].to_numpy()
        for run, words in data.events[data.events["is_word"]].groupby("run")
    ]
    options, n_features = glm_options(data.events, "whitened"), features.shape[1]
    for _ in range(n_subjects):
        weights = SIGNAL * rng.standard_normal((n_features, N_VOXELS)) / np.sqrt(n_features)
        bold = [100 + x @ weights + standin.ar1_noise(rng, (len(x), N_VOXELS)) for x in signals]
        yield fmri.estimate_patterns(bold, t_r=2, slice_time_ref=0.5, **options)


def varied_lengths():
    """Correlate RDMs with the token count, in texts whose counts vary more than the pairs' do."""
    story, rng = load_alice_fmri().words.word.str.strip().tolist(), np.random.default_rng(1)
    phrases = [" ".join(story[i : i + rng.integers(2, 13)]) for i in range(1200, 2100, 22)]
    words = "door milk road moon hand fish book rain pomegranate orangutan tarantula accordion"
    words += " chameleon artichoke porcupine kaleidoscope"
    recipes = {"original": {"recipe": "original"}, "both": {"standardize": True}, "default": {}}
    for name, texts in {"16 words": words.split(), "41 phrases": phrases}.items():
        for recipe, options in recipes.items():
            embedder = LanguageModelEmbedder(MODEL, final_norm=False, **options).fit(texts)
            rdms = np.array([rsa.compute_rdm(states) for states in embedder.hidden_states(texts)])
            counts = rsa.scalar_rdm(embedder.count_tokens(texts))
            print(name, recipe, rsa.compare_rdms(rdms, counts).round(2))


def main():
    quick = start(__doc__).quick
    warnings.simplefilter("ignore", InferenceWarning)
    rng, token_counts = np.random.default_rng(0), {}
    for task in ["AudSem"] if quick else ["AudRhyme", "AudSem"]:
        data, rows = load(task), []
        stimuli = data.stimuli[["stimulus", "text", "condition"]]
        embedder = LanguageModelEmbedder(
            MODEL, final_norm=False, start_token=True, standardize=True
        )
        states = embedder.fit(stimuli["text"]).hidden_states(stimuli["text"])
        for layer in [3] if quick else range(len(states)):
            features = pd.DataFrame(states[layer], stimuli["stimulus"])
            patterns = dict(enumerate(simulate(data, task, features, 4 if quick else 20, rng)))
            options = {"n_permutations": 199, "n_resamples": 20, "n_simulations": 5}
            result = run_study(
                patterns, stimuli, RECIPES, random_state=0, progress=False, **options
            )
            at_truth = result.by_layer.query("layer == @layer")["rsa_mean"].to_numpy()
            rows.append(result.best_layer.assign(true_layer=layer, rsa_at_true_layer=at_truth))
        columns = ["best_layer", "share_choosing_best", "rsa_at_true_layer"]
        table = pd.concat(rows).pivot(index="family", columns="true_layer", values=columns)
        print(task, *(table[name].astype(float).round(3) for name in columns), sep="\n")
        token_counts[task] = result.by_layer.set_index(["family", "layer"])["token_count_rho"]
    print(
        "Correlation with the difference in token count",
        pd.concat(token_counts).unstack().round(2),
        sep="\n",
    )


if __name__ == "__main__":
    main()
    varied_lengths()
