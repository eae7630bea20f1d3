"""Write the study's tables, figures and report."""

import base64
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from ... import __version__
from ..._inputs import write_table
from ..._utils import atomic_path
from ._figures import draw_figures
from ._measure import Cell

_FIGURES = {
    "gate": "Each control's correlation with each cell",
    "ceilings": "Each cell's ceiling beside that of pure noise",
    "families": "Each family's mean alignment",
    "checkpoints": "Alignment over training",
    "scale": "Alignment by model size",
}
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 64em; margin: 2em auto; padding: 0 1em }
header { padding: 0.2em 1.2em; border-left: 0.5em solid }
.passed { border-color: #2a7a3b; background: #eef7f0 }
.failed { border-color: #b22222; background: #fbeeee }
table { border-collapse: collapse; display: block; overflow-x: auto; margin: 1em 0 }
th, td { padding: 0.2em 0.7em; border-bottom: 1px solid #ccc; text-align: left }
img { max-width: 100% }
"""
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


def write_outputs(result: Bunch, cells: list[Cell], folder: Path) -> None:
    """Write everything, so that no file of an earlier run passes for one of this run."""
    pictures = draw_figures(result)
    page = _page(result, pictures)
    # The report goes first and comes back last: while it exists, the files beside it are its own.
    (folder / "report.html").unlink(missing_ok=True)
    tables = {
        "alignment_by_checkpoint": result.by_checkpoint,
        "alignment_by_cell": result.by_cell,
        "alignment_by_family": result.by_family,
        "scale_ladder": result.scale_ladder,
        f"ceilings_{result.settings['dataset']}": result.ceilings,
        "control/control_by_cell": result.controls,
        "control/rdm_dimensionality": result.dimensionality,
    }
    for name, table in tables.items():
        write_table(table, folder / f"{name}.csv")
    for cell, name in zip(cells, result.ceilings["file"], strict=True):
        with atomic_path(folder / name) as path:
            np.savez(path, version=1, rdms=cell.rdms, subjects=cell.subjects, stimuli=cell.stimuli)
    for name in _FIGURES:
        if name in pictures:
            _write(folder / "figures" / f"{name}.png", pictures[name])
        else:
            (folder / "figures" / f"{name}.png").unlink(missing_ok=True)
    _write(folder / "report.html", page.encode())


def _write(path: Path, content: bytes) -> None:
    with atomic_path(path) as temporary:
        temporary.write_bytes(content)


def _format(value: Any) -> str:
    if pd.isna(value):
        return "–"
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, float):
        return format(value, ".1e" if 0 < abs(value) < 1e-4 else ".4f").replace("-", "−")
    return str(value)


def _table(table: pd.DataFrame, columns: str) -> str:
    names = columns.split()
    head = "".join(f"<th>{escape(name)}</th>" for name in names)
    rows = (
        "<tr>" + "".join(f"<td>{escape(_format(value))}</td>" for value in row) + "</tr>\n"
        for row in table[names].astype(object).to_numpy()
    )
    return f"<table><tr>{head}</tr>\n{''.join(rows)}</table>"


def _page(result: Bunch, pictures: dict[str, bytes]) -> str:
    def figure(name: str) -> str:
        if name not in pictures:
            return ""
        data = base64.b64encode(pictures[name]).decode()
        return f'<p><img alt="{_FIGURES[name]}" src="data:image/png;base64,{data}"></p>'

    settings, controls = result.settings, result.controls
    state = "passed" if result.gate_passed else "failed"
    title = f"Gate {state}: alignment in {escape(settings['dataset'])}"
    passed = controls[controls["significant"]]
    skipped = controls[controls["status"] != "run"].drop_duplicates(["task", "control"])
    parts = [
        f'<!DOCTYPE html><html lang="en"><meta charset="utf-8"><title>{title}</title>',
        f"<style>{_STYLE}</style>",
        f'<header class="{state}"><h1>{title}</h1><p>{escape(result.verdict)}</p></header>',
        "<ul>" + "".join(f"<li>{escape(note)}</li>" for note in result.notes) + "</ul>",
        "<h2>Positive controls</h2>",
        "<p>Each control is a plain property of the stimuli, compared with each cell's group RDM "
        "by permuting the stimuli. One significant test passes the gate.</p>",
        figure("gate"),
    ]
    if len(passed):
        parts += ["<h3>Significant</h3>", _table(passed, "task session control rsa z p_holm")]
    if len(skipped):
        parts += ["<h3>Not run</h3>", _table(skipped, "task control reason")]
    parts += [
        "<h2>Noise ceilings</h2>",
        "<p>Subjects who share a trial order agree even without a signal. A fraction of the "
        "ceiling is given only where the lower ceiling beats what pure noise gives in the same "
        "design.</p>",
        figure("ceilings"),
        _table(
            result.ceilings,
            "task session n_stim n_subjects_rdm ceiling_lower noise_lower ceiling_upper "
            "noise_upper beats_noise cell_gate_passed",
        ),
        "<h2>Alignment</h2>",
    ]
    if result.by_family.empty:
        parts.append("<p>No models were given.</p>")
    else:
        parts += [
            f"<p>The test of equivalence to zero (TOST at ±{settings['equivalence_bound']:g}) "
            f"{_DEPENDENT}</p>",
            "<p>The fraction of ceiling divides the group RDM's score by single subjects' "
            "agreement with the rest, so with noisy subjects it can be far above 1.</p>",
            figure("families"),
            _table(
                result.by_family,
                "family rsa_mean rsa_ci_low rsa_ci_high equivalent_by_bootstrap "
                "p_equivalence_tost frac_of_ceiling_mean gate_passed",
            ),
            figure("checkpoints"),
            "<h2>Models that differ only in initialisation</h2>",
        ]
        if result.by_family["null_max_p95"].isna().all():
            parts.append("<p>Not run: no two families share a <code>seed_group</code>.</p>")
        else:
            parts += [
                "<p>These models were trained too, so this is the spread that a seed causes, not "
                "what no effect looks like.</p>",
                _table(
                    result.by_family,
                    "family seed_null_sd mean_in_seed_sd rsa_abs_max null_max_p95 beats_null_max "
                    "gate_passed",
                ),
            ]
        parts.append("<h2>Scale</h2>")
        if result.scale_ladder["scale_trend_rho"].isna().all():
            parts.append("<p>Not run: no <code>ladder</code> has three sizes.</p>")
        else:
            parts += [
                f"<p>The rank correlation of size with the cell means {_DEPENDENT}</p>",
                figure("scale"),
                _table(
                    result.scale_ladder.drop_duplicates("ladder"),
                    "ladder scale_trend_rho scale_trend_ci_low scale_trend_ci_high scale_trend_p "
                    "scale_trend_n gate_passed",
                ),
            ]
    listed = ", ".join(f"{name}={value}" for name, value in settings.items())
    parts.append(f"<h2>Settings</h2><p>skstrf {__version__}: {escape(listed)}.</p></html>")
    return "\n".join(parts)
