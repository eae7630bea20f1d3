"""``skstrf init``: look at a folder of recordings, and write a study file for it."""

import argparse
import shlex
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options."""
    add = parser.add_argument
    add("folder", type=Path, metavar="FOLDER", help="BIDS, CND, or plain recordings and sounds")
    add(
        "--output",
        type=Path,
        default=Path("study.toml"),
        metavar="FILE",
        help="the study file to write (default: %(default)s)",
    )
    add("--overwrite", action="store_true", help="replace that file if it exists")
    add("--events-only", action="store_true", help="model the events alone, and use no sound")


def run(args: argparse.Namespace) -> None:
    """Write the file, and say what running it takes or what it still lacks."""
    from ..studies.encoding import read_plan, write_study_file

    folder, path = args.folder.expanduser(), args.output.expanduser()
    draft = write_study_file(folder, path, overwrite=args.overwrite, events_only=args.events_only)
    print(f"Wrote {args.output}\n", *draft.notes, sep="\n", flush=True)
    if draft.to_do:
        raise ValueError(draft.to_do)
    plan = read_plan(path)
    print(plan.describe(), *plan.describe_faults(), sep="\n")
    print(f"\nRead it and change what you like. Then: skstrf run {shlex.quote(str(args.output))}")
