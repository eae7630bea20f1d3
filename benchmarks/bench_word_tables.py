"""Time EventImpulses on one table of 500 simulated sentences, against a table for each."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from _common import report, start, timed

from skstrf.features import EventImpulses

N_WORDS = 20  # in each sentence

if __name__ == "__main__":
    n_sentences = 20 if start(__doc__).quick else 500
    rng, size = np.random.default_rng(0), n_sentences * N_WORDS
    table = pd.DataFrame(
        {
            "segment": np.arange(size) // N_WORDS,
            "onset": rng.uniform(0, 5, size).round(3),
            "word": rng.choice(["the", "rabbit", "said"], size),
            "surprisal": rng.gamma(4, size=size).round(3),
        }
    )
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(path := Path(folder, "all.csv"), index=False)
        shared, separate = [], []
        for segment, rows in table.groupby("segment"):
            rows.drop(columns="segment").to_csv(own := Path(folder, f"{segment}.csv"), index=False)
            shared.append({"events": path, "segment": segment, "duration": 5})
            separate.append({"events": own, "duration": 5})
        run = EventImpulses(predictors=["onset", "surprisal"]).fit_transform
        (one, found), (many, expected) = (timed(partial(run, X)) for X in (shared, separate))
    np.testing.assert_allclose(np.vstack(found), np.vstack(expected))
    report(f"One table of {n_sentences} sentences", one, "a table each", many)
