"""``skstrf run``: take a study file from the recordings to the report."""

import argparse
import sys
from pathlib import Path

#: The exit status of a run that finished without some of its subjects.
INCOMPLETE = 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options."""
    add = parser.add_argument
    add(
        "file",
        type=Path,
        nargs="?",
        default=Path("study.toml"),
        metavar="FILE",
        help="as written by 'skstrf init' (default: %(default)s)",
    )
    add("--check", action="store_true", help="list all problems and the work ahead; fit nothing")
    add("--n-jobs", type=int, metavar="N", help="fits to run at once; -1 for all cores")
    add("--no-report", action="store_true", help="write the tables only")
    add("--no-progress", action="store_true", help="show no progress bars")
    parser.epilog = (
        "A repeated run fits only what is new or has changed. The exit status is 1 after an error, "
        f"and {INCOMPLETE} if some subjects cannot be analysed."
    )


def run(args: argparse.Namespace) -> int:
    """Check the study, run it, and print its scores and findings."""
    from ..studies.encoding import read_plan, run_plan

    progress = not args.no_progress
    plan = read_plan(args.file, progress=progress)
    print(plan.describe(), flush=True)
    for line in plan.describe_faults():
        print(line, file=sys.stderr)
    if args.check:
        print("\nNo other problem was found." if plan.faults else "\nNo problem was found.")
        return INCOMPLETE if plan.faults else 0

    results = run_plan(plan, report=not args.no_report, n_jobs=args.n_jobs, progress=progress)
    table = results.summary.mask(results.summary == "").dropna(axis=1, how="all")
    print("\n" + table.to_string(index=False, float_format="{:.3g}".format, na_rep="-") + "\n")
    print(*results.findings, "", sep="\n")
    for flag in results.flags:
        print(f"Flag: {flag}")
    print(f"Fits: {results.n_fitted} computed, {results.n_reused} reused.")
    where = (
        f"tables are in {plan.folder}"
        if args.no_report
        else f"report is {plan.folder / 'report.html'}"
    )
    print(f"The {where}", flush=True)
    for subject, message in results.failed.items():
        print(f"skstrf run: {subject} is left out of all results: {message}", file=sys.stderr)
    return INCOMPLETE if results.failed else 0
