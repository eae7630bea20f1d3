"""The whole study: the gate first, then the models."""

import re
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from ..._inputs import FilePath
from ..._utils import RandomState, as_generator, check_choice, check_count, check_flag, progress_bar
from ...exceptions import InferenceWarning
from . import _layers, _summaries
from ._controls import build_controls
from ._gate import run_gate
from ._inputs import (
    PatternsBySubject,
    Table,
    read_models,
    read_patterns,
    read_stimuli,
    stimuli_of_task,
)
from ._measure import ESTIMATORS, ceiling_row, cell_name, dimensionality_row, measure_cells
from ._models import check_texts, check_trust, compute_model_rdms, model_warnings
from ._report import output_folder, rdm_files, verdict, write_outputs
from ._scores import score_checkpoints
from ._summaries import CELL

_LARGE_NOISE_CEILING = 0.03


def run_study(
    patterns: Table | PatternsBySubject | Mapping[tuple[str, str], PatternsBySubject],
    stimuli: Table,
    models: Table | None = None,
    *,
    estimator: str = "whitened",
    dataset: str = "data",
    n_permutations: int = 5000,
    n_resamples: int = 1000,
    n_simulations: int = 50,
    equivalence_bound: float = 0.05,
    device: str = "cpu",
    download: bool = True,
    trust_remote_code: bool = False,
    output_dir: FilePath | None = None,
    random_state: RandomState = None,
    progress: bool = True,
) -> Bunch:
    """Check that fMRI patterns reflect their stimuli, then compare models with them by RSA.

    The gate tests plain properties of the stimuli against each cell (a task and session). If it
    fails, a warning is given and the models are still scored, with ``gate_passed`` false in every
    table. :doc:`/topics/alignment` defines the inputs and every column.

    Parameters
    ----------
    patterns : dict, DataFrame or table file
        ``{subject: Patterns}``; or ``{(task, session): {subject: Patterns}}``; or a table with
        ``subject``, ``file`` (from :meth:`skstrf.fmri.Patterns.save`) and optionally ``task`` and
        ``session``. Give the estimates as the GLM made them, neither whitened nor z-scored.
    stimuli : DataFrame or table file
        One row per ``stimulus``, with any of ``task``, ``text``, ``condition``, ``duration``,
        ``intensity``, ``frequency``, ``association``, ``file`` and numeric ``control_*`` columns.
    models : DataFrame or table file, default=None
        One row per checkpoint: ``family`` and either ``model`` or ``features``, with any of
        ``revision``, ``layer``, ``step``, ``tokens``, ``params``, ``ladder``, ``seed_group``,
        ``recipe``, ``start_token``, ``standardize``, ``damp_token_count``, ``pooling`` and
        ``trust_remote_code``. ``layer`` may be ``"all"``. By default only the gate and the
        ceilings are computed.
    estimator : {"whitened", "original"}, default="whitened"
        ``"whitened"`` whitens each run by the design's covariance, z-scores, removes the mean
        difference of pairs from one run, and permutes within runs. ``"original"`` is the
        BrainAlign study's: it only z-scores, permutes freely and tests both signs.
    dataset : str, default="data"
        A name for the tables and the report.
    n_permutations : int, default=5000
        Permutations of the stimuli per test.
    n_resamples : int, default=1000
        Bootstrap draws of subjects and stimuli.
    n_simulations : int, default=50
        Simulations of each cell's ceiling under pure noise.
    equivalence_bound : float, default=0.05
        The largest mean correlation that counts as zero.
    device : str, default="cpu"
        The PyTorch device for language models.
    download : bool, default=True
        If False, each language model must be a folder or in Hugging Face's cache.
    trust_remote_code : bool, default=False
        Let the models whose row says yes in the column ``trust_remote_code`` run the code in their
        repository, with your rights. Neither the table nor this argument is enough alone.
    output_dir : path-like, default=None
        Where to write the CSV files, the figures and ``report.html``. Hidden states are cached
        there, so a stopped run resumes. By default nothing is written.
    random_state : int, Generator or RandomState, default=None
        Seeds all draws. The gate and the ceilings do not depend on ``models``.
    progress : bool, default=True
        Whether to show progress bars.

    Returns
    -------
    Bunch
        gate_passed : bool
            Whether any control is significant in any cell, after Holm's correction.
        verdict : str
            The same in words.
        controls, ceilings, dimensionality : DataFrame
            The checks of the measurement.
        by_checkpoint, by_cell, by_family, scale_ladder : DataFrame
            The models' alignment. They are empty without ``models``.
        by_layer, best_layer : DataFrame
            Each layer's alignment; and, for checkpoints with several, the best one, scored on
            subjects who had no part in choosing it.
        notes : list of str
            What was left out or should be kept in mind.
        settings : dict
            The options used.

    Examples
    --------
    >>> import numpy as np, pandas as pd
    >>> from skstrf.fmri import Patterns
    >>> rng = np.random.default_rng(0)
    >>> stimuli = pd.DataFrame({"stimulus": list("abcdefghijkl"), "condition": ["x", "y"] * 6})
    >>> signal = np.outer([1, -1] * 6, rng.normal(size=30))
    >>> patterns = {
    ...     subject: Patterns(
    ...         signal + rng.normal(size=(12, 30)), stimuli["stimulus"], covariance=np.eye(12)
    ...     )
    ...     for subject in ["s1", "s2", "s3", "s4"]
    ... }
    >>> result = run_study(patterns, stimuli, random_state=0)
    >>> result.gate_passed, result.ceilings["beats_noise"].item()
    (True, True)
    """
    settings = {
        "dataset": dataset,
        "estimator": estimator,
        "n_permutations": n_permutations,
        "n_resamples": n_resamples,
        "n_simulations": n_simulations,
        "equivalence_bound": equivalence_bound,
        "random_state": random_state,
    }
    check_settings(settings)
    gate_rng, noise_rng, model_rng = map(
        np.random.default_rng, as_generator(random_state).integers(2**63, size=3)
    )
    listing, stimulus_table = read_patterns(patterns), read_stimuli(stimuli)
    model_list = None if models is None else read_models(models)
    check_flag(trust_remote_code, "trust_remote_code")
    if model_list is not None:
        check_trust(model_list, trust_remote_code)
    folder = None
    if output_dir is not None:
        inputs = [patterns, stimuli, models, *listing["file"]]
        inputs += [] if model_list is None else list(model_list["features"])
        folder = output_folder(output_dir, dataset, listing.groupby(CELL).ngroups, inputs)
        folder.path.mkdir(parents=True, exist_ok=True)

    cells, notes = measure_cells(listing, estimator, progress)
    tasks = {cell.task: stimuli_of_task(stimulus_table, cell.task, cell.stimuli) for cell in cells}
    if model_list is not None:
        check_texts(model_list, tasks)
    predictors = {task: build_controls(table) for task, table in tasks.items()}
    controls = run_gate(cells, predictors, estimator, n_permutations, gate_rng, progress)
    gate_passed = bool(controls["significant"].any())
    if not gate_passed:
        warnings.warn(verdict(controls), InferenceWarning, stacklevel=2)

    ceilings = pd.DataFrame(
        ceiling_row(cell, estimator, n_simulations, noise_rng, progress)
        for cell in progress_bar(cells, desc="Ceilings", enabled=progress)
    )
    ceilings.insert(2, "file", rdm_files(len(cells)))
    ceilings = ceilings.assign(
        estimator=estimator,
        cell_gate_passed=controls.groupby(CELL, sort=False)["significant"].any().to_numpy(),
        gate_passed=gate_passed,
    )
    dimensionality = pd.DataFrame(map(dimensionality_row, cells))
    result = Bunch(
        gate_passed=gate_passed,
        verdict=verdict(controls),
        controls=_add_ceilings(controls, ceilings),
        ceilings=ceilings,
        dimensionality=dimensionality.join(
            ceilings[["ceiling_lower", "noise_lower"]].rename(columns={"ceiling_lower": "ceiling"})
        ),
        by_checkpoint=pd.DataFrame(columns=_summaries.CHECKPOINT_COLUMNS),
        by_cell=pd.DataFrame(columns=_summaries.CELL_COLUMNS),
        by_family=pd.DataFrame(columns=_summaries.FAMILY_COLUMNS),
        scale_ladder=pd.DataFrame(columns=_summaries.LADDER_COLUMNS),
        by_layer=pd.DataFrame(columns=_layers.LAYER_COLUMNS),
        best_layer=pd.DataFrame(columns=_layers.BEST_COLUMNS),
        notes=notes + _ceiling_notes(ceilings),
        settings=settings,
    )
    doubts = []
    if model_list is not None:
        cache = None if folder is None else folder.path / "cache"
        rdms = compute_model_rdms(
            model_list, tasks, cache_dir=cache, device=device, download=download, progress=progress
        )
        scores, draws, by_subject = score_checkpoints(
            cells, rdms, estimator, n_permutations, n_resamples, model_rng, progress
        )
        result.by_checkpoint = _summaries.by_checkpoint(scores, ceilings, dataset)
        result.by_cell, cell_draws = _summaries.by_cell(result.by_checkpoint, draws)
        result.by_family = _summaries.by_family(
            result.by_checkpoint, result.by_cell, cell_draws, equivalence_bound, model_rng
        )
        result.scale_ladder = _summaries.scale_ladder(result.by_family, result.by_cell, cell_draws)
        result.by_layer = _layers.by_layer(result.by_checkpoint, draws)
        result.best_layer = _layers.best_layers(result.by_layer, by_subject, ceilings)
        doubts = model_warnings(result.by_checkpoint)
        result.notes += doubts
    if folder is not None:
        write_outputs(result, cells, folder)
    for doubt in doubts:
        warnings.warn(doubt, InferenceWarning, stacklevel=2)
    return result


def check_settings(settings: Mapping[str, Any]) -> None:
    """Refuse bad options before any long work."""
    check_choice(settings["estimator"], "estimator", ESTIMATORS)
    if not re.fullmatch(r"[\w.+-]{1,100}", str(settings["dataset"])):
        raise ValueError(
            "dataset becomes part of a file name, so it may hold only letters, digits and . + - _ "
            f"and not be {settings['dataset']!r}."
        )
    for name, least in [("n_permutations", 20), ("n_resamples", 20), ("n_simulations", 5)]:
        check_count(settings[name], name, minimum=least)
    if not 0 < settings["equivalence_bound"] < 1:
        raise ValueError(
            f"equivalence_bound must lie between 0 and 1, not {settings['equivalence_bound']}."
        )


def _add_ceilings(controls: pd.DataFrame, ceilings: pd.DataFrame) -> pd.DataFrame:
    joined = controls.merge(ceilings[[*CELL, "ceiling_lower", "noise_lower", "beats_noise"]])
    joined["ceiling"] = joined["ceiling_lower"]
    joined["frac_of_ceiling"] = joined["rsa"] / joined["ceiling"].where(joined["beats_noise"])
    columns = """variant task session control n_stim ceiling frac_of_ceiling within_run_normalized
        rsa p_perm null_mean null_sd z kind p_holm significant status reason noise_lower"""
    return joined[columns.split()]


def _ceiling_notes(ceilings: pd.DataFrame) -> list[str]:
    notes = [
        f"{cell_name(row.task, row.session)}: a ceiling takes 3 subjects, and there are "
        f"{row.n_subjects_rdm}."
        for row in ceilings[ceilings["ceiling_n"] == 0].itertuples()
    ]
    if (largest := ceilings["noise_lower"].max()) > _LARGE_NOISE_CEILING:
        notes.append(
            f"Pure noise gives lower ceilings of up to {largest:.2f} here, because subjects share "
            "their runs or their trial order. estimator='whitened' removes that."
        )
    return notes
