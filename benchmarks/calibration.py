"""Measure the false-positive rate of every test in skstrf.stats on simulated data.

    python benchmarks/calibration.py [--quick] [--n-jobs N] [NAME ...]

The experiments are those of tests/stats/simulations*.py, and are seeded. A test in parentheses
is a common shortcut that skstrf does not offer, shown for comparison. One whose name starts with
"power" has a real effect to find.

Among so many rates, one may pass its limit by chance. Such an experiment is continued to five times
its runs, and judged on all of them against their tighter limit. Both results are printed.
"""

import argparse
import sys
from pathlib import Path

from joblib import Parallel, delayed

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from tests.stats import simulations, simulations_models
from tests.stats.simulations import most_allowed, run_once, tally

EXPERIMENTS = simulations.EXPERIMENTS | simulations_models.EXPERIMENTS


def run(name, seeds, n_jobs):
    return Parallel(n_jobs)(delayed(run_once)(name, seed, EXPERIMENTS) for seed in seeds)


def report(name, runs):
    """Print each test's rate, and return whether any is too high."""
    failed = False
    for test, (count, total) in tally(runs).items():
        line = f"{name:31} {test:30} {count:4} of {total:4} = {count / total:6.1%}"
        if not test.startswith("power"):
            too_many = count > most_allowed(total)
            failed |= too_many and not test.startswith("(")
            line += f"  (limit {most_allowed(total) / total:.1%}){' TOO HIGH' * too_many}"
        print(line, flush=True)
    return failed


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", help=f"experiments, of {list(EXPERIMENTS)}")
    parser.add_argument("--quick", action="store_true", help="a few runs, to check the script")
    parser.add_argument("--n-jobs", type=int, default=1)
    args = parser.parse_args()
    if unknown := set(args.names) - set(EXPERIMENTS):
        parser.error(f"unknown experiments {sorted(unknown)}; choose from {list(EXPERIMENTS)}")
    failed = False
    for name in args.names or EXPERIMENTS:
        n_runs = 3 if args.quick else EXPERIMENTS[name][1]
        runs = run(name, range(n_runs), args.n_jobs)
        if report(name, runs):
            failed |= report(name, runs + run(name, range(n_runs, 5 * n_runs), args.n_jobs))
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
