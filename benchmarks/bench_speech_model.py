"""What a minute of sound costs in SpeechModelEmbedder, and what a plain pass hears of the future.

Every pass takes equally long whatever the sound, so a few are timed on noise and scaled up.
"""

from functools import partial

import numpy as np
import torch
import transformers
from _common import start, timed

from skstrf.features import SpeechModelEmbedder

MODELS = ["openai/whisper-tiny", "facebook/wav2vec2-base-960h"]
RATE = 16000
JOBS = {
    "frames of 2 s": {"sfreq_out": 1 / 2, "layer": "all"},
    "10 Hz": {"sfreq_out": 10, "layer": "all"},
    "10 Hz, layer 2 alone": {"sfreq_out": 10, "layer": 2},
}


def plain_pass(model):
    """Return a function that gives the last layer of one pass over a whole sound."""
    extractor = transformers.AutoFeatureExtractor.from_pretrained(model)
    network = transformers.AutoModel.from_pretrained(model)
    network = network.encoder if network.config.model_type == "whisper" else network

    @torch.no_grad()
    def run(sound):
        inputs = extractor(sound, sampling_rate=RATE, return_tensors="pt")
        return network(**inputs).last_hidden_state[0].numpy()

    return run


def moved(before, after):
    return np.linalg.norm(after - before) / np.linalg.norm(before)


def main():
    args = start(__doc__)
    torch.set_num_threads(args.threads)
    transformers.logging.set_verbosity_error()
    n_passes, rng = 1 if args.quick else 12, np.random.default_rng(0)
    for model in MODELS:
        for job, options in JOBS.items():
            seconds = n_passes / options["sfreq_out"]
            sound = 0.1 * rng.normal(size=round(seconds * RATE))
            step = SpeechModelEmbedder(RATE, model, progress=False, **options).fit([sound])
            took = timed(partial(step.transform, [sound]))[0]
            print(f"{model}, {job}: {60 * took / seconds:.0f} s per minute of sound", flush=True)
        sound = 0.1 * rng.normal(size=4 * RATE)
        edited, run = sound * (np.arange(len(sound)) < 2 * RATE), plain_pass(model)
        step = SpeechModelEmbedder(RATE, model, sfreq_out=1 / 2, progress=False)
        ours = moved(*(frames[:1] for frames in step.fit_transform([sound, edited])))
        theirs = moved(run(sound)[:90], run(edited)[:90])
        print(
            f"  Silencing later sound moves a plain pass by {theirs:.0%}, and skstrf by {ours:.0%}"
        )


if __name__ == "__main__":
    main()
