"""How often does ``skstrf run`` state a finding that is not there? All data are simulated.

    python benchmarks/calibration_designs.py [--runs 100] [--only NAME]

Each run writes a study of 10 subjects and 8 channels, and runs its study file. The rates are those
of any corrected p <= 0.05 in the family named, beside any uncorrected p <= 0.05 over subjects.
"""

import argparse
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

from skstrf.studies.encoding import run_study_file
from tests.studies.encoding.designs import FRONT, evoke, peak, subjects, write

N_SUBJECTS, SECONDS = 10, 8
PEAKS = {"N1": [0.06, 0.18, "negative"]}


def listening(stories, count=N_SUBJECTS, **columns):
    return [
        {"subject": subject, "story": story, "other": story * 2, "duration": SECONDS, **columns}
        for subject in subjects(count)
        for story in stories
    ]


def study(name, seed):
    """Return the trials, the response to one, and the tables of the study file."""

    def respond(row):
        # Beside the response to the story, all subjects share one that no predictor explains.
        shared = evoke(f"{row.story}?", SECONDS, peak(0, 1.5), FRONT, seed)
        return 0.4 * evoke(row.story, SECONDS, peak(0.1), FRONT, seed) + shared

    if name == "noise":
        tables = {"predictors": {"other": {"kind": "array", "sound": "{other}.npy"}}}
        tables["models"] = {"story": ["story"], "both": ["story", "other"]}
        return listening("abcd"), lambda row: np.zeros((50 * SECONDS, 8)), tables
    one = listening("abcd", level="one")
    two = {
        "unequal": listening("abcd" * 3, level="two"),
        "lacking": listening("abcd", N_SUBJECTS - 2, level="two"),
        "stimuli": listening("efgh", level="two"),
    }
    return one + two[name], respond, {"statistics": {"within": "level", "n_permutations": 512}}


def run(name, seed):
    trials, respond, tables = study(name, seed)
    with tempfile.TemporaryDirectory() as folder:
        path = write(Path(folder), trials, respond, seed=seed, kernels={"peaks": PEAKS}, **tables)
        tests = run_study_file(path, report=False, progress=False).tests
    tests = tests if name == "noise" else tests[tests["family"] == "level"]
    return [(tests[column] <= 0.05).any() for column in ("pvalue_corrected", "pvalue_subjects")]


if __name__ == "__main__":
    names = {
        "noise": "Pure noise, two models; any test",
        "unequal": "One level has three times the data",
        "lacking": "Two subjects lack a level",
        "stimuli": "The levels had different stimuli",
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--only", choices=names, nargs="+", default=list(names))
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    counts = dict.fromkeys(args.only, 0)
    for seed in range(args.runs):
        for name in args.only:
            counts[name] = counts[name] + np.array(run(name, seed), int)
            if (done := seed + 1) % 10 == 0 or done == args.runs:
                corrected, plain = counts[name]
                print(f"{names[name]}: {corrected} of {done} corrected, {plain} plain", flush=True)
