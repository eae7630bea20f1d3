"""The ``skstrf`` command. Each subcommand is a module with ``add_arguments`` and ``run``."""

import argparse
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from .. import __version__

_COMMANDS = {
    "demo": "cross-validate a TRF on the flicker EEG that ships with skstrf",
    "init": "look at a folder of recordings, and write a study file for it",
    "run": "take a study file from the recordings to a report",
    "fetch": "download a data set ahead of time, for offline use",
    "alice": "run the analyses of the Alice EEG paper",
    "neuroprobe": "run the Neuroprobe iEEG benchmark",
    "align": "compare language models with fMRI by RSA",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run one subcommand and return the exit status."""
    argv = sys.argv[1:] if argv is None else list(argv)
    parser = argparse.ArgumentParser(
        prog="skstrf", description="Relate brain recordings to natural stimuli."
    )
    parser.add_argument("--version", action="version", version=f"skstrf {__version__}")
    parser.add_argument(
        "--traceback", action="store_true", help="show where an error or warning arose"
    )
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    chosen = next((word for word in argv if not word.startswith("-")), None)
    for name, summary in _COMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        # Only the chosen command is imported, so that --help answers at once.
        if name == chosen:
            module = import_module(f"._{name}", __name__)
            module.add_arguments(subparser)
            subparser.set_defaults(run=module.run)
    args = parser.parse_args(argv)
    standard = warnings.formatwarning
    if not args.traceback:
        warnings.formatwarning = lambda message, *_, **__: (  # type: ignore[assignment]
            f"skstrf {args.command}: warning: {message}\n"
        )
    try:
        return args.run(args) or 0
    except (ValueError, OSError, ImportError, MemoryError) as error:
        if args.traceback:
            raise
        print(f"skstrf {args.command}: {error}", file=sys.stderr)
        for note in getattr(error, "__notes__", ()):
            print(note, file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print(f"skstrf {args.command}: interrupted", file=sys.stderr)
        return 130
    finally:
        warnings.formatwarning = standard
