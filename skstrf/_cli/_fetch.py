"""``skstrf fetch``: download a data set ahead of time, for offline use."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add one subcommand per data set."""
    subparsers = parser.add_subparsers(dest="dataset", required=True, metavar="DATASET")

    def add(name: str, summary: str) -> argparse.ArgumentParser:
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        subparser.add_argument(
            "--data-home",
            type=Path,
            metavar="FOLDER",
            help="this data set's folder (default: under $SKSTRF_DATA, or the user's cache)",
        )
        return subparser

    alice = add("alice", "Alice EEG (about 2.5 GiB for all subjects)")
    alice.add_argument("--subjects", nargs="+", metavar="ID", help="such as S01 S03 (default: all)")

    add("mtrf-speech", "the mTRF-Toolbox's two minutes of speech EEG")

    neuroprobe = add("neuroprobe", "BrainTreebank iEEG and the Neuroprobe tables (tens of GB)")
    neuroprobe.add_argument(
        "--tier", choices=["nano", "lite", "full"], default="lite", help="(default: lite)"
    )
    neuroprobe.add_argument(
        "--subjects", nargs="+", type=int, metavar="N", help="such as 1 3 (default: the tier's)"
    )

    fmri = add("ds002236", "OpenNeuro ds002236: fMRI of children judging pairs of words")
    fmri.add_argument("--subjects", nargs="+", metavar="ID", help="such as 01 05 (default: all)")
    fmri.add_argument("--tasks", nargs="+", metavar="TASK", help="such as AudSem (default: all)")
    fmri.add_argument("--no-images", action="store_true", help="get the tables only")
    fmri.add_argument("--anatomy", action="store_true", help="also get the anatomical images")


def run(args: argparse.Namespace) -> None:
    """Download what is missing, and print the folder that holds the data."""
    from .. import datasets

    home = args.data_home
    if args.dataset == "alice":
        folder = datasets.fetch_alice_files(args.subjects, data_home=home).folder
    elif args.dataset == "mtrf-speech":
        folder = datasets.fetch_mtrf_speech_file(data_home=home).parent
    elif args.dataset == "neuroprobe":
        folder = datasets.prefetch_neuroprobe(
            tier=args.tier, subjects=args.subjects, data_home=home
        )
    else:
        parts = {"images": not args.no_images, "anatomy": args.anatomy}
        folder = datasets.fetch_ds002236(args.subjects, args.tasks, **parts, data_home=home).folder
    print(f"The {args.dataset} data are in {folder}")
