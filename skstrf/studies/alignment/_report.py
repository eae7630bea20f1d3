"""Write the study's tables, figures and report."""

import os
from collections.abc import Iterable
from functools import partial

import pandas as pd
from sklearn.utils import Bunch

from ... import __version__
from ..._inputs import FilePath
from ..._storage import write_arrays
from .._output import OutputFolder
from .._report import Report
from ._figures import draw_figures, last_steps
from ._measure import Cell

_FIGURES = {
    "gate": "Each control's correlation with each cell",
    "ceilings": "Each cell's ceiling beside that of pure noise",
    "families": "Each family's mean alignment",
    "layers": "Alignment by layer",
    "checkpoints": "Alignment over training",
    "scale": "Alignment by model size",
}
_DEPENDENT = (
    "is the BrainAlign study's method. It treats cells as independent although they share stimuli "
    "and subjects, so its p-value can be too small. Rely on the 95% interval beside it, from "
    "the bootstrap over subjects and stimuli."
)


def verdict(controls: pd.DataFrame) -> str:
    """Say in a sentence or two how the gate came out."""
    n_run, n_passed = (controls["status"] == "run").sum(), controls["significant"].sum()
    left_out = f" {len(controls) - n_run} more could not be run." if n_run < len(controls) else ""
    if not n_run:
        return "The gate failed: no positive control could be run, so the data are unchecked."
    if n_passed:
        return (
            f"The gate passed: {n_passed} of {n_run} tests of positive controls are significant "
            f"after Holm's correction.{left_out}"
        )
    return (
        f"The gate failed: none of {n_run} tests of positive controls is significant after Holm's "
        f"correction.{left_out} The patterns were not shown to reflect the stimuli, so neither "
        "alignment nor its absence says anything about a model."
    )


def output_folder(
    path: FilePath, dataset: str, n_cells: int = 0, inputs: Iterable[object] = ()
) -> OutputFolder:
    """Return the folder for `write_outputs`, having checked that the files can be written."""
    names = [*(f"{name}.csv" for name in _tables(dataset)), *rdm_files(n_cells), "report.html"]
    names += [f"figures/{name}.png" for name in _FIGURES]
    files = [each for each in inputs if isinstance(each, str | os.PathLike)]
    folder = OutputFolder(path, study="alignment", names=names, inputs=files)
    folder.check()
    return folder


def rdm_files(n_cells: int) -> list[str]:
    """Name each cell's file of RDMs."""
    return [f"rdms/cell-{index + 1}.npz" for index in range(n_cells)]


def _tables(dataset: str) -> dict[str, str]:
    """Map each table's file to its field of the result."""
    return {
        "alignment_by_checkpoint": "by_checkpoint",
        "alignment_by_cell": "by_cell",
        "alignment_by_family": "by_family",
        "alignment_by_layer": "by_layer",
        "alignment_best_layer": "best_layer",
        "scale_ladder": "scale_ladder",
        f"ceilings_{dataset}": "ceilings",
        "control/control_by_cell": "controls",
        "control/rdm_dimensionality": "dimensionality",
    }


def write_outputs(result: Bunch, cells: list[Cell], folder: OutputFolder) -> None:
    """Write everything, so that no file of an earlier run passes for one of this run."""
    import matplotlib

    # Names come from the user, so a dollar sign in one must not start a formula.
    with matplotlib.rc_context({"text.parse_math": False, "font.size": 9}):
        report = _make_report(result)
    with folder:
        for cell, name in zip(cells, result.ceilings["file"], strict=True):
            arrays = {"rdms": cell.rdms, "subjects": cell.subjects, "stimuli": cell.stimuli}
            folder.write_with(name, partial(write_arrays, arrays={"version": 1, **arrays}))
        for name, field in _tables(result.settings["dataset"]).items():
            folder.write(f"{name}.csv", result[field])
        folder.finish(report)


def _make_report(result: Bunch) -> Report:
    def section(title: str, *paragraphs: str, figure: str = "") -> None:
        report.add("h2", title)
        report.add("p", *paragraphs)
        add_figure(figure)

    def add_table(table: pd.DataFrame, columns: str) -> None:
        # Without a column of tasks or sessions in the input, every row would say "all".
        empty = [name for name in ("task", "session") if (result.ceilings[name] == "all").all()]
        report.add_table(table, " ".join(name for name in columns.split() if name not in empty))

    def add_figure(name: str) -> None:
        if name in figures:
            report.add_figure(figures[name], _FIGURES[name], name=name)

    settings, controls, figures = result.settings, result.controls, draw_figures(result)
    state = "passed" if result.gate_passed else "failed"
    title = f"Gate {state}: alignment in {settings['dataset']}"
    report = Report(title, result.verdict, state=state, formats=["png"])
    report.add_list(result.notes)
    section(
        "Positive controls",
        "Each control is a plain property of the stimuli, compared with each cell's group RDM by "
        "permuting the stimuli. One significant test passes the gate.",
        figure="gate",
    )
    if len(passed := controls[controls["significant"]]):
        report.add("h3", "Significant")
        add_table(passed, "task session control rsa z p_holm")
    if len(skipped := controls[controls["status"] != "run"].drop_duplicates(["task", "control"])):
        report.add("h3", "Not run")
        add_table(skipped, "task control reason")
    section(
        "Noise ceilings",
        "Subjects who share a trial order agree even without a signal. A fraction of the ceiling "
        "is given only where the lower ceiling beats what pure noise gives in the same design.",
        figure="ceilings",
    )
    add_table(
        result.ceilings,
        "task session n_stim n_subjects_rdm ceiling_lower noise_lower ceiling_upper noise_upper "
        "beats_noise cell_gate_passed",
    )
    if result.by_family.empty:
        section("Alignment", "No models were given.")
    else:
        bound = settings["equivalence_bound"]
        section(
            "Alignment",
            f"The test of equivalence to zero (TOST at ±{bound:g}) {_DEPENDENT}",
            "The fractions compare like with like: single subjects' mean score, over the lower and "
            "the upper ceiling. The true model lies between the two, so it reaches about 1 or more "
            "of the lower one, and at most 1 of the upper. A family's figures are means over its "
            "checkpoints and layers.",
            figure="families",
        )
        report.add_table(
            result.by_family,
            "family rsa_mean rsa_ci_low rsa_ci_high equivalent_by_bootstrap p_equivalence_tost "
            "frac_of_ceiling_subject_mean frac_of_upper_ceiling gate_passed",
        )
        section(
            "What the models' RDMs measure",
            "The recipe says how a text's hidden states became one vector. The original one, the "
            "BrainAlign study's, is their plain mean, which the first token's very large state can "
            "rule. token_count_rho is the strongest correlation of a family's RDMs with the "
            "mere difference in the number of tokens.",
        )
        report.add_table(result.by_family, "family recipe n_checkpoints n_layers token_count_rho")
        if len(result.best_layer):
            section(
                "Layers",
                "These are each family's latest checkpoint. rsa_held_out scores each subject at "
                "the layer that is best for all the others, so the choice does not raise it. Being "
                "a mean of single subjects' scores, it is lower than the figure's.",
                figure="layers",
            )
            report.add_table(
                last_steps(result.best_layer),
                "family best_layer share_choosing_best rsa_held_out rsa_held_out_sem "
                "frac_of_ceiling_held_out gate_passed",
            )
        add_figure("checkpoints")
        title = "Models that differ only in initialisation"
        if result.by_family["null_max_p95"].isna().all():
            section(title, "Not run: no two families share a seed_group.")
        else:
            section(
                title,
                "These models were trained too, so this is the spread that a seed causes, not "
                "what no effect looks like.",
            )
            report.add_table(
                result.by_family,
                "family seed_null_sd mean_in_seed_sd rsa_abs_max null_max_p95 beats_null_max "
                "gate_passed",
            )
        if result.scale_ladder["scale_trend_rho"].isna().all():
            section("Scale", "Not run: no ladder has three sizes.")
        else:
            text = f"The rank correlation of size with the cell means {_DEPENDENT}"
            section("Scale", text, figure="scale")
            report.add_table(
                result.scale_ladder.drop_duplicates("ladder"),
                "ladder scale_trend_rho scale_trend_ci_low scale_trend_ci_high scale_trend_p "
                "scale_trend_n gate_passed",
            )
    listed = ", ".join(f"{name}={value}" for name, value in settings.items())
    section("Settings", f"skstrf {__version__}: {listed}.")
    return report
