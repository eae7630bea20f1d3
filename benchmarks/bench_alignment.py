"""False ceilings, false positives and power of the alignment study's two estimators.

The event timings and stimulus properties are those of ds002236, read from the metadata archive
under $SKSTRF_TEST_DATA or else fetched. The BOLD is simulated. Nothing here is timed.
"""

import os
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from _common import start

from skstrf import fmri, rsa
from skstrf._utils.progress import progress_bar
from skstrf.datasets import fetch_ds002236
from skstrf.studies.alignment._controls import build_controls
from skstrf.studies.alignment._ds002236 import glm_options, stimulus_table
from skstrf.studies.alignment._gate import alternative, run_gate
from skstrf.studies.alignment._inputs import read_patterns, read_stimuli, stimuli_of_task
from skstrf.studies.alignment._measure import ESTIMATORS, ceiling_row, measure_cells

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.datasets.ds002236 import standin

N_SUBJECTS = {"AudRhyme": 26, "AudSem": 27}  # the study's largest cells
SIGNALS = (0.06, 0.1)  # the responses' SD, as a fraction of the BOLD noise's SD
N_RANDOM_MODELS, N_PERMUTATIONS, N_SIMULATIONS = 20, 399, 5


def add_arguments(parser):
    parser.add_argument("--tasks", nargs="+", choices=N_SUBJECTS, default=list(N_SUBJECTS))
    parser.add_argument("--repeats", type=int, default=40, help="simulated groups per task")
    parser.add_argument("--voxels", type=int, default=100)
    parser.add_argument(
        "--mixed-noise",
        action="store_true",
        help="give each voxel its own AR(1) coefficient from 0 to 0.7, instead of 0.3 for all",
    )
    parser.add_argument(
        "--late-response",
        type=float,
        metavar="SECONDS",
        help="add one response to all words, as large as the noise and later than modelled",
    )


def load(task):
    if "SKSTRF_TEST_DATA" not in os.environ:
        return fetch_ds002236(1, task, images=False)
    with tempfile.TemporaryDirectory() as folder:
        standin.unpack_metadata(os.environ["SKSTRF_TEST_DATA"], folder)
        return fetch_ds002236(1, task, images=False, data_home=folder, download=False)


def noise_runs(rng, task, args):
    lengths = [standin.n_scans(task, run) for run in (1, 2)]
    if not args.mixed_noise:
        return [standin.ar1_noise(rng, (length, args.voxels)) for length in lengths]
    coefficients = rng.uniform(0, 0.7, args.voxels)
    return [np.column_stack([standin.ar1_noise(rng, n, c) for c in coefficients]) for n in lengths]


def add_late_response(runs, rng, data, args):
    pattern = rng.standard_normal(args.voxels)
    for run, (_, words) in zip(runs, data.events.query("is_word").groupby("run"), strict=True):
        late = standin.regressors(words, len(run), -args.late_response / standin.T_R)
        run += np.outer(late.sum(axis=1), pattern)


def plant(patterns, features, weights, strength):
    """Add a signal. It lies in the design's span, so adding it to the BOLD would give the same."""
    signal = features.loc[patterns.stimuli].to_numpy() @ weights / np.sqrt(features.shape[1])
    return replace(patterns, values=patterns.values + strength * signal)


def measure(group, estimator):
    listing = read_patterns({f"s{index}": patterns for index, patterns in enumerate(group)})
    return measure_cells(listing, estimator)[0][0]


def simulate(task, args):
    data, rng = load(task), np.random.default_rng(0)
    table = read_stimuli(stimulus_table("all", data).drop(columns=["stim1_file", "stim2_file"]))
    features = standin.planted_features(data.stimuli)
    designs = {estimator: glm_options(data.events, estimator) for estimator in sorted(ESTIMATORS)}
    controls, rows = {}, []
    for _ in progress_bar(range(args.repeats), desc=task):
        bold = [noise_runs(rng, task, args) for _ in range(N_SUBJECTS[task])]
        if args.late_response is not None:
            for runs in bold:
                add_late_response(runs, rng, data, args)
        weights = rng.standard_normal((len(bold), features.shape[1], args.voxels))
        rivals = rng.standard_normal((N_RANDOM_MODELS, *features.shape))
        for estimator, options in designs.items():
            group = [
                fmri.estimate_patterns(x, t_r=2, percent_change=False, **options) for x in bold
            ]
            cell = measure(group, estimator)
            if estimator not in controls:
                controls[estimator] = build_controls(stimuli_of_task(table, "all", cell.stimuli))
            kept = features.index.get_indexer(cell.stimuli)
            models = np.array([rsa.compute_rdm(x[kept]) for x in (features.to_numpy(), *rivals)])
            ceiling = ceiling_row(cell, estimator, N_SIMULATIONS, rng)
            row = {
                "noise: lower ceiling": ceiling["ceiling_lower"],
                "noise: its pure-noise value": ceiling["noise_lower"],
                "noise: ceiling beats that value": ceiling["beats_noise"],
            }
            for strength in (0, *SIGNALS):
                if strength:
                    pairs = zip(group, weights, strict=True)
                    cell = measure([plant(p, features, w, strength) for p, w in pairs], estimator)
                gate = run_gate(
                    [cell], {"all": controls[estimator]}, estimator, N_PERMUTATIONS, rng
                )
                test = rsa.permutation_test(
                    cell.group_rdm,
                    models,
                    n_permutations=N_PERMUTATIONS,
                    blocks=cell.blocks,
                    alternative=alternative(estimator),
                    random_state=rng,
                    progress=False,
                )
                label = f"signal {strength}" if strength else "noise"
                row[f"{label}: gate passes"] = gate["significant"].any()
                if strength:
                    row[f"{label}: true model p < 0.05"] = test.pvalue[0] < 0.05
                    row[f"{label}: true model best of {len(models)}"] = test.statistic.argmax() == 0
                else:
                    row["noise: random model p < 0.05"] = np.mean(test.pvalue[1:] < 0.05)
            rows.append({"task": task, "estimator": estimator} | row)
    return rows


def main():
    args = start(__doc__, add_arguments)
    if args.quick:
        args.repeats = 1
    table = pd.DataFrame([row for task in args.tasks for row in simulate(task, args)])
    groups = table.groupby(["task", "estimator"])
    summary = groups.mean().T
    summary.loc["noise: largest |lower ceiling|"] = groups["noise: lower ceiling"].agg(
        lambda values: values.abs().max()
    )
    print(f"Means over {args.repeats} simulated groups with {args.voxels} voxels")
    print(summary.to_string(float_format="%.3f"))


if __name__ == "__main__":
    main()
