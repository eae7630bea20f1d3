"""``skstrf alice``: run the analyses of the Alice EEG paper."""

import argparse
from inspect import signature
from pathlib import Path
from typing import Any


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options."""
    add = parser.add_argument
    add("--subjects", nargs="+", metavar="ID", help="such as S01 S03 (default: all 33)")
    add(
        "--estimator",
        choices=["boosting", "ridge", "statenet", "bayesian"],
        default="boosting",
        help="(default: boosting, with the paper's settings)",
    )
    add(
        "--models",
        nargs="+",
        metavar="MODEL",
        help="any of envelope, envelope+onsets, acoustic, words, words+classes, acoustic+words, "
        "acoustic+words+classes (default: all)",
    )
    add("--tmin", type=float, default=-0.1, metavar="SECONDS", help="first lag (default: -0.1)")
    add("--tmax", type=float, default=1.0, metavar="SECONDS", help="last lag (default: 1.0)")
    add("--sfreq", type=float, default=100, metavar="HZ", help="analysis rate (default: 100)")
    add("--segments", nargs="+", type=int, metavar="N", help="from 1 to 12 (default: all)")
    add("--cv", type=int, default=5, metavar="N", help="number of folds (default: 5)")
    add(
        "--n-permutations",
        type=int,
        default=10_000,
        metavar="N",
        help="sign flips for each group test (default: 10000)",
    )
    add(
        "--output-dir",
        type=Path,
        default=Path("alice_results"),
        metavar="FOLDER",
        help="for the results; a repeated run resumes from it (default: alice_results)",
    )
    add("--no-report", action="store_true", help="write the tables only")
    add("--n-jobs", type=int, metavar="N", help="fits to run at once; -1 for all cores")
    add("--random-state", type=int, default=0, metavar="SEED", help="(default: 0)")
    add(
        "--data-home",
        type=Path,
        metavar="FOLDER",
        help="the data set's folder (default: under $SKSTRF_DATA, or the user's cache)",
    )
    add("--no-download", action="store_true", help="never use the network")
    add("--no-progress", action="store_true", help="show no progress bars")


def run(args: argparse.Namespace) -> None:
    """Run the study and print its main tables."""
    from ..studies.alice import run_study

    flags = {name: not getattr(args, f"no_{name}") for name in ("report", "download", "progress")}
    options: dict[str, Any] = vars(args) | flags
    results = run_study(**{name: options[name] for name in signature(run_study).parameters})
    tables = [
        results.summary[["model", "r", "percent_explained_l1"]],
        results.comparisons.drop(columns=["figure", "published"]),
        results.kernel_tests.dropna().drop(columns="figure"),
    ]
    print(f"Held-out scores, averaged over channels and {len(results.subjects)} subject(s):")
    for table in filter(len, tables):
        print(table.to_string(index=False, na_rep="-", float_format="{:.4g}".format), end="\n\n")
    print(f"Computed {results.n_fitted} fit(s) and reused {results.n_reused}.")
    print(f"The results are in {args.output_dir}")
