"""``skstrf neuroprobe``: run the Neuroprobe iEEG benchmark."""

import argparse
import json
import re
import sys
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..model_selection import neuroprobe_protocol as protocol

if TYPE_CHECKING:
    from collections.abc import Callable

    from sklearn.base import BaseEstimator

_DETAILS = {
    "model_name": "the model's name",
    "description": "a sentence on the model",
    "author": "the submitter's first and last name",
    "organization": "the submitter's organization",
    "organization_url": "its web address",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options."""
    add = parser.add_argument
    add(
        "--model",
        default="laplacian-spectrogram",
        help="laplacian-spectrogram (default), spectrogram, voltage, band-power, multiband, or "
        "your own as FILE.py:NAME or MODULE:NAME, where NAME is a classifier or a function that "
        "builds one from the fetched data",
    )
    add(
        "--regime",
        nargs="+",
        default=["cross-session"],
        help="any of within-session, cross-session (default), cross-subject",
    )
    add("--tasks", nargs="+", metavar="TASK", help=f"any of {', '.join(protocol.TASKS)} (all)")
    add(
        "--sessions",
        nargs="+",
        type=_session,
        metavar="SUBJECT:SESSION",
        help="those to test, such as 1:1 1:2 (default: all)",
    )
    add("--tier", choices=list(protocol.SESSIONS), default="lite", help="(default: lite)")
    add("--label-mode", choices=protocol.LABEL_MODES, default="binary", help="(default: binary)")
    add(
        "--window",
        nargs=2,
        type=float,
        default=protocol.WINDOW,
        metavar=("START", "STOP"),
        help="seconds from a word's onset; the leaderboard takes no other (default: 0 1)",
    )
    add("--strict", action="store_true", help="cut within-session folds in time, with a gap")
    add("--gap", type=float, metavar="SECONDS", help="the gap of --strict (default: 10)")
    add(
        "--param-grid",
        type=_grid,
        metavar="JSON",
        help="""settings to choose among on val, such as '{"classifier__C": [0.01, 1]}'""",
    )
    add(
        "--n-stateless",
        type=int,
        metavar="N",
        help="leading pipeline steps to run once per window (default: skstrf's own)",
    )
    add(
        "--output-dir",
        type=Path,
        default=Path("neuroprobe_results"),
        metavar="FOLDER",
        help="for the results; a repeated run resumes from it (default: neuroprobe_results)",
    )
    add(
        "--temp-folder",
        type=Path,
        metavar="FOLDER",
        help="for features, about 5 GB per recording in use (default: the output folder)",
    )
    add(
        "--data-home",
        type=Path,
        metavar="FOLDER",
        help="the data folder, a BrainTreebank root or a brainsets folder "
        "(default: under $SKSTRF_DATA, $ROOT_DIR_BRAINTREEBANK, or the user's cache)",
    )
    add("--no-download", action="store_true", help="fail if a file is missing")
    add("--n-jobs", type=int, metavar="N", help="parallel jobs; -1 uses every core (default: 1)")
    add("--no-progress", action="store_true", help="show no progress bars")

    group = parser.add_argument_group("leaderboard submission")
    group.add_argument(
        "--leaderboard", action="store_true", help="also write a submission; needs the next five"
    )
    for name, meaning in _DETAILS.items():
        group.add_argument(_flag(name), metavar="TEXT", help=meaning)
    group.add_argument("--publication", type=Path, metavar="FILE", help="a BibTeX entry")


def run(args: argparse.Namespace) -> None:
    """Run the benchmark, print the means, and write the submission if asked to."""
    from ..studies import neuroprobe

    if args.gap is not None and not args.strict:
        raise ValueError("--gap applies only to strict folds. Add --strict.")
    submission = _check_submission(args)
    scores = neuroprobe.run_study(
        _load_model(args.model),
        regime=args.regime,
        tasks=args.tasks,
        sessions=args.sessions,
        tier=args.tier,
        label_mode=args.label_mode,
        window=tuple(args.window),
        strict=args.strict,
        gap=10.0 if args.gap is None else args.gap,
        param_grid=args.param_grid,
        n_stateless=args.n_stateless,
        output_dir=args.output_dir,
        temp_folder=args.temp_folder,
        data_home=args.data_home,
        download=not args.no_download,
        n_jobs=args.n_jobs,
        progress=not args.no_progress,
    )
    print(neuroprobe.summarize(scores).to_string(index=False, float_format="%.3f", na_rep="-"))
    print(f"\nscores.csv, summary.csv and scores.png are in {args.output_dir}")
    if submission:
        folder = neuroprobe.write_leaderboard(scores, args.output_dir, **submission)
        print(f"The submission is in {folder}\nRead and sign its ATTESTATION.txt.")


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _session(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(?:btbank|sub_)?(\d+)(?:[:,_]|_trial)(\d+)", text)
    if not match:
        raise argparse.ArgumentTypeError(f"expected SUBJECT:SESSION, such as 1:2, got {text!r}")
    return int(match[1]), int(match[2])


def _grid(text: str) -> dict[str, list[object]]:
    try:
        grid = json.loads(text)
    except ValueError:
        grid = None
    if not isinstance(grid, dict) or not all(isinstance(v, list) for v in grid.values()):
        raise argparse.ArgumentTypeError(
            f"""expected lists of values by name, such as '{{"classifier__C": [0.01, 1]}}', """
            f"got {text!r}"
        )
    return grid


def _check_submission(args: argparse.Namespace) -> dict[str, Any] | None:
    """Refuse before the run what the leaderboard writer would refuse after it."""
    from ..studies.neuroprobe import check_submitter

    details = {name: getattr(args, name) for name in _DETAILS}
    if not args.leaderboard:
        if args.publication or any(details.values()):
            raise ValueError("Details of a submission were given. Add --leaderboard to write it.")
        return None
    complete = set(args.tasks or protocol.TASKS) >= set(protocol.TASKS) and all(
        set(args.sessions) >= set(protocol.scored_sessions(protocol.check_regime(regime), "lite"))
        for regime in (args.regime if args.sessions else ())
    )
    setting = args.tier, args.label_mode, tuple(args.window), args.strict
    if setting != ("lite", "binary", protocol.WINDOW, False) or not complete:
        raise ValueError(
            "The leaderboard takes only complete runs of the Lite tier with binary labels and the "
            "official splits and window. Leave out --tier, --label-mode, --window, --strict, "
            "--tasks and --sessions."
        )
    if missing := [_flag(name) for name, value in details.items() if not value]:
        raise ValueError(f"--leaderboard also needs {', '.join(missing)}.")
    publication = args.publication.read_text("utf-8-sig") if args.publication else None
    check_submitter(details, publication)
    return details | {"publication": publication}


def _load_model(spec: str) -> "str | BaseEstimator | Callable[..., BaseEstimator]":
    source, colon, name = spec.rpartition(":")
    if not colon:
        if spec.endswith(".py"):
            raise ValueError(f"Name the model in the file too, as in {spec}:NAME.")
        return spec
    path = Path(source).expanduser().resolve() if source.endswith(".py") else None
    if path and not path.is_file():
        raise FileNotFoundError(f"There is no file {path}.")
    # Importing by name lets parallel workers import the model's classes too.
    sys.path.insert(0, str(path.parent if path else Path.cwd()))
    module = import_module(path.stem if path else source)
    if path and Path(getattr(module, "__file__", None) or "").resolve() != path:
        raise ValueError(f"{path.name} has the name of another Python module. Rename it.")
    if not hasattr(module, name):
        raise ValueError(f"{source} defines no {name!r}.")
    return getattr(module, name)
