"""``skstrf align``: check fMRI patterns with positive controls, then compare models with them."""

import argparse
import warnings
from pathlib import Path

from ..exceptions import InferenceWarning

_DS002236_OPTIONS = (
    *("subjects", "tasks", "data_home", "fmriprep", "space", "roi", "smoothing_fwhm", "n_jobs"),
    "realign",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options of the study, of ds002236 and of one's own patterns."""
    add = parser.add_argument
    add(
        "--output-dir",
        type=Path,
        default=Path("alignment_results"),
        metavar="FOLDER",
        help="for the results; a repeated run resumes from it (default: alignment_results)",
    )
    add("--models", type=Path, metavar="TABLE", help="checkpoints to score (default: gate only)")
    add(
        "--estimator",
        choices=["whitened", "original"],
        default="whitened",
        help="ours, or the BrainAlign study's (default: whitened)",
    )
    add("--n-permutations", type=int, default=5000, metavar="N", help="(default: 5000)")
    add("--n-resamples", type=int, default=1000, metavar="N", help="bootstrap (default: 1000)")
    add("--n-simulations", type=int, default=50, metavar="N", help="of pure noise (default: 50)")
    add("--equivalence-bound", type=float, default=0.05, metavar="RHO", help="(default: 0.05)")
    add("--device", default="cpu", help="for the language models (default: cpu)")
    add("--random-state", type=int, default=0, metavar="SEED", help="(default: 0)")
    add(
        "--no-download",
        dest="download",
        action="store_false",
        help="use only the data and language models that are there",
    )
    add(
        "--trust-remote-code",
        action="store_true",
        help="let the models whose row says yes in trust_remote_code run their repository's code",
    )
    add("--no-progress", action="store_true", help="show no progress bars")

    add = parser.add_argument_group("your own patterns, instead of ds002236").add_argument
    add("--patterns", type=Path, metavar="TABLE", help="columns: subject, file [, task, session]")
    add("--stimuli", type=Path, metavar="TABLE", help="columns: stimulus [, text, condition, ...]")
    add("--dataset", metavar="NAME", help="a name for the tables and the report")

    # These are absent from the namespace unless given, so that the library's defaults apply.
    add = parser.add_argument_group(
        "ds002236 (a download of 5.9 GB by default)", argument_default=argparse.SUPPRESS
    ).add_argument
    add("--subjects", nargs="+", metavar="ID", help="such as 01 05 (default: all)")
    add("--tasks", nargs="+", metavar="TASK", help="(default: AudRhyme AudSem)")
    add("--data-home", type=Path, metavar="FOLDER", help="the data set's folder")
    add("--fmriprep", type=Path, metavar="FOLDER", help="derivatives to use, not the raw images")
    add("--space", help="fMRIPrep's output space, if it wrote several")
    add("--no-realign", dest="realign", action="store_false", help="the images are aligned already")
    add("--roi", metavar="IMAGE", help="a binary region; the path may hold {subject} and {task}")
    add("--smoothing-fwhm", type=float, metavar="MM", help="(default: none, or 6 for original)")
    add("--n-jobs", type=int, metavar="N", help="subjects to work on at once (default: 1)")


def run(args: argparse.Namespace) -> None:
    """Run the study, and print the gate's verdict and the main tables."""
    from .._utils import import_optional
    from ..studies import alignment
    from ..studies.alignment import check_settings, check_trust, output_folder, read_models

    preparation = {name: getattr(args, name) for name in _DS002236_OPTIONS if name in args}
    if (args.patterns is None) != (args.stimuli is None):
        raise ValueError("--patterns and --stimuli go together.")
    if args.patterns and preparation:
        flags = [
            ("--no-" if value is False else "--") + name.replace("_", "-")
            for name, value in preparation.items()
        ]
        raise ValueError(f"Leave out {', '.join(flags)}: for ds002236, not for --patterns.")
    names = "estimator", "n_permutations", "n_resamples", "n_simulations", "equivalence_bound"
    settings = {name: getattr(args, name) for name in names}
    settings["dataset"] = args.dataset or ("data" if args.patterns else "ds002236")
    # Faults in these should not wait for hours of preprocessing.
    check_settings(settings)
    output_folder(args.output_dir, settings["dataset"], inputs=[args.models])
    models = read_models(args.models) if args.models else None
    if models is not None and models["model"].notna().any():
        check_trust(models, args.trust_remote_code)
        import_optional("transformers", extra="lm")

    patterns, stimuli = args.patterns, args.stimuli
    if patterns is None:
        prepared = alignment.prepare_ds002236(
            output_dir=args.output_dir,
            estimator=args.estimator,
            download=args.download,
            progress=not args.no_progress,
            **preparation,
        )
        patterns, stimuli = prepared.patterns, prepared.stimuli
    with warnings.catch_warnings():
        # What run_study warns its caller of is printed below, as the verdict and the notes.
        warnings.filterwarnings("ignore", category=InferenceWarning, module=__name__)
        result = alignment.run_study(
            patterns,
            stimuli,
            models,
            device=args.device,
            download=args.download,
            trust_remote_code=args.trust_remote_code,
            output_dir=args.output_dir,
            random_state=args.random_state,
            progress=not args.no_progress,
            **settings,
        )
    print(result.verdict, *result.notes, sep="\n")
    for table, columns in [
        (
            result.ceilings,
            "task session n_stim n_subjects_rdm ceiling_lower noise_lower beats_noise",
        ),
        (
            result.by_family,
            "family rsa_mean rsa_ci_low rsa_ci_high frac_of_ceiling_subject_mean token_count_rho "
            "gate_passed",
        ),
        (result.best_layer, "family step best_layer rsa_held_out rsa_held_out_sem"),
    ]:
        if len(table):
            shown = table[columns.split()].dropna(axis=1, how="all")
            shown = shown.drop(
                columns=[n for n in ("task", "session") if set(table.get(n, ())) == {"all"}]
            )
            print("\n" + shown.to_string(index=False, float_format="%.3f"))
    print(f"\nThe report is {args.output_dir / 'report.html'}")
