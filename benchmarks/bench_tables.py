"""Time the reading of simulated tables, as a ratio to pandas when it is told their format."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from _common import start, timed

from skstrf._formats import read_table

if __name__ == "__main__":
    n_rows = 2_000 if start(__doc__).quick else 60_000
    rng = np.random.default_rng(0)
    numbers = pd.DataFrame(rng.standard_normal((n_rows, 32)).round(6)).add_prefix("band")
    words = numbers.iloc[:, :4].assign(
        word=rng.choice(["the", "rabbit", "well,", "said"], n_rows), segment=np.arange(n_rows) // 99
    )
    cases = {
        "numbers": (numbers, {}),
        "numbers with decimal commas": (numbers, {"sep": ";", "decimal": ","}),
        "words": (words, {}),
    }
    with tempfile.TemporaryDirectory() as folder:
        for name, (table, form) in cases.items():
            table.to_csv(path := Path(folder, "table.csv"), index=False, **form)
            ours, found = timed(partial(read_table, path), repeats=3)
            theirs, expected = timed(partial(pd.read_csv, path, **form), repeats=3)
            pd.testing.assert_frame_equal(found, expected)
            print(f"{name}: skstrf {ours:.3f} s, pandas {theirs:.3f} s, ratio {ours / theirs:.1f}")
