"""Everything that is found about the group."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ...._trf import find_outliers
from .._fits import DECODING, Fits
from .._plan import Plan
from .kernels import Curve, Response, find_curves, run_kernel_tests, split_responses, stack_kernels
from .layout import Layout, find_layout
from .predictors import Answers
from .scores import Scores, gather_scores, run_score_tests
from .tests import Labels, Tests


@dataclass
class Group:
    """The results of the subjects who did not fail.

    Attributes
    ----------
    cases : DataFrame
        The ``subject``, and the level of each factor of ``within``, of each row of every array.
    scores, gains : dict
        By model.
    responsive : ndarray of shape (n_cases, n_channels)
        The electrodes that respond, if the channels are intracranial.
    outliers : DataFrame
        The subjects whose kernels dwarf the others'.
    """

    subjects: list[str]
    cases: pd.DataFrame
    layout: Layout
    tests: Tests
    answers: Answers
    scores: dict[str, Scores]
    gains: dict[str, Scores]
    responses: list[Response]
    curves: list[Curve]
    peaks: pd.DataFrame
    electrodes: pd.DataFrame
    responsive: np.ndarray
    decoding: pd.DataFrame
    outliers: pd.DataFrame


def _test_electrodes(plan: Plan, fits: Fits, answers: Answers) -> pd.DataFrame:
    """Test each patient's electrodes, and add their coordinates in metres."""
    tables = []
    for subject in fits.subjects:
        places = {ch["ch_name"]: ch["loc"][:3] for ch in plan.infos[subject]["chs"]}
        table = pd.DataFrame.from_dict(places, "index", columns=["x", "y", "z"])
        own = answers.by_channel(subject).join(table[table.ne(0).any(axis=1)], on="channel")
        own.insert(0, "subject", subject)
        tables.append(own)
    return pd.concat(tables, ignore_index=True)


def _find_responsive(fits: Fits, layout: Layout, electrodes: pd.DataFrame) -> np.ndarray:
    found = (
        electrodes.query("measure == 'response' and pvalue <= 0.05") if len(electrodes) else None
    )
    pairs = set() if found is None else set(zip(found["subject"], found["channel"], strict=True))
    return np.array([[(case[0], name) in pairs for name in layout.names] for case in fits.cases])


def _gather_decoding(plan: Plan, fits: Fits) -> pd.DataFrame:
    keys = ["subject", *plan.within]
    tables = {case: own["table"] for case in fits.cases if (own := fits.get(case, DECODING))}
    return (
        pd.concat(tables, names=keys).reset_index(keys).reset_index(drop=True)
        if tables
        else pd.DataFrame()
    )


def _test_decoding(tests: Tests, table: pd.DataFrame) -> None:
    """Test each window's accuracy against chance, and the effects on it."""
    keys = list(tests.cases)
    for window, rows in table.groupby("window"):
        values = (
            tests.cases.astype(object)
            .merge(rows.astype(dict.fromkeys(keys, object)), "left", keys)
            .eval("accuracy - chance")
            .to_numpy(float)
        )
        labels = Labels(f"accuracy in {window:g} s", "")
        tests.run(labels, values[:, None], means=values, against_zero="greater")
        tests.rows[labels] |= {"family": "decoding", "contrast": "accuracy - chance"}


def analyze(plan: Plan, fits: Fits, n_jobs: int | None, progress: bool) -> Group:
    """Test the predictors, scores, gains, kernels, peaks and decoding."""
    layout = find_layout(plan, fits.subjects)
    cases = pd.DataFrame(fits.cases, columns=["subject", *plan.within])
    cases = cases.astype({f: pd.CategoricalDtype(levels) for f, levels in plan.levels.items()})
    options = {"n_permutations": plan.study.statistics.n_permutations, "n_jobs": n_jobs}
    options |= {"random_state": plan.study.random_state, "progress": progress}
    tests = Tests(plan, cases, layout, options)
    answers = Answers(plan, fits, tests)

    scores = {model: gather_scores(plan, fits, layout, model) for model in plan.study.models}
    gains = {model: scores[model] - scores[other] for model, other in plan.baselines.items()}
    for measure, by_model in {"score": scores, "gain": gains}.items():
        for model, own in by_model.items():
            run_score_tests(plan, fits, tests, answers, Labels(measure, model), own)

    kernels = {
        model: stack_kernels(fits, model, layout) for model in plan.shown if not plan.voxelwise
    }
    responses = [r for model, own in kernels.items() for r in split_responses(plan, model, own)]
    electrodes = _test_electrodes(plan, fits, answers) if layout.intracranial else pd.DataFrame()
    responsive = _find_responsive(fits, layout, electrodes)
    curves = find_curves(plan, layout, responses, responsive)
    peaks = [run_kernel_tests(plan, tests, answers, curve) for curve in curves]
    columns = ["model", "predictor", *cases, "region", "peak", "mode", "latency", "amplitude"]
    table = pd.concat([pd.DataFrame(), *peaks], ignore_index=True)
    table = table.reindex(columns=[*columns, "mean_amplitude", "unit"])
    if len(decoding := _gather_decoding(plan, fits)):
        _test_decoding(tests, decoding)
    tests.correct()
    outliers = pd.concat([*map(find_outliers, kernels.values())] or [pd.DataFrame({"subject": []})])
    return Group(
        fits.subjects,
        cases,
        layout,
        tests,
        answers,
        scores,
        gains,
        responses,
        curves,
        table,
        electrodes,
        responsive,
        decoding,
        outliers,
    )
