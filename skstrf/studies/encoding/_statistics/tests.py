"""Tests over subjects, each held to a test over stimuli where one is needed.

Subjects who heard one story share whatever fits it by chance, so a test over subjects alone passes
too often. Such a test gets a *gate*, the p-value of a test over stimuli that must also pass, and
the larger of the two counts.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...._utils import mean_of_scored
from ....stats import GroupResult, group_test
from .._plan import Plan
from .layout import Layout

#: The family of the tests of predictors. Each effect is a family too.
PREDICTORS = "predictors"
_NUMBERS = ["estimate", "ci_low", "ci_high", "effect_size", "statistic", "dof_numerator", "dof"]
_NUMBERS += ["pvalue", "pvalue_subjects", "pvalue_stimuli", "pvalue_channels", "pvalue_corrected"]


class Labels(NamedTuple):
    """What a test is of. ``effect`` is empty against zero, and ``region`` for all channels."""

    measure: str
    model: str
    predictor: str = ""
    effect: str = ""
    region: str = ""


def holm(pvalues: np.ndarray) -> np.ndarray:
    """Correct p-values for their number (Holm, 1979). NaN stays, and does not count.

    Examples
    --------
    >>> holm(np.array([0.04, np.nan, 0.01]))
    array([0.04,  nan, 0.02])
    """
    order = np.argsort(pvalues)[: np.count_nonzero(~np.isnan(pvalues))]
    corrected = np.full(len(pvalues), np.nan)
    corrected[order] = np.maximum.accumulate(pvalues[order] * np.arange(len(order), 0, -1))
    return np.minimum(corrected, 1)


def _at_least(result: GroupResult, gate: float) -> GroupResult:
    clusters = result.clusters.assign(pvalue=np.maximum(result.clusters["pvalue"], gate))
    return replace(result, pvalue=np.maximum(result.pvalue, gate), clusters=clusters)


@dataclass
class Tests:
    """The tests so far: their ``rows``, and their results over channels or lags.

    ``cases`` has the subject and the levels of each row of the values that are tested.
    """

    plan: Plan
    cases: pd.DataFrame
    layout: Layout
    options: dict[str, Any]
    rows: dict[Labels, dict[str, Any]] = field(default_factory=dict)
    maps: dict[Labels, GroupResult] = field(default_factory=dict)

    def by_subject(self, values: np.ndarray) -> np.ndarray:
        """Average (n_cases, ...) over each subject's conditions."""
        rows = self.cases.groupby("subject", sort=False).indices.values()
        return (
            np.array([mean_of_scored(values[own], axis=0) for own in rows])
            if self.plan.within
            else values
        )

    def add(self, labels: Labels, subjects: list[str], **cells: object) -> dict[str, Any]:
        """Start a test's row."""
        absent = [subject for subject in self.plan.recordings.subjects if subject not in subjects]
        row = {"contrast": "mean", "n_subjects": len(subjects), "family": labels.effect}
        self.rows[labels] = row | {"left_out": ", ".join(absent), "note": ""} | cells
        return self.rows[labels]

    def _sample(
        self, values: np.ndarray, effect: str
    ) -> tuple[np.ndarray, list[str], dict[str, Any]]:
        """Choose the rows that a test can use, and describe its design."""
        plan, subjects = self.plan, self.cases["subject"]
        measured = pd.Series(~np.isnan(values).reshape(len(values), -1).all(axis=1))
        counts = measured.groupby(subjects, sort=False).sum()
        if not effect:
            return self.by_subject(values)[counts > 0], list(counts.index[counts > 0]), {}
        design = plan.design.loc[counts.index]
        needs_design = not set(effect.split(":")) <= set(plan.within) or not plan.within
        kept = counts.eq(max(len(plan.cells), 1)) & (
            design.notna().all(axis=1) | (not needs_design)
        )
        names = list(counts.index[kept])
        options: dict[str, Any] = {"alternative": "two-sided", "effect": effect}
        if effect in design:
            return (
                self.by_subject(values)[kept],
                names,
                options | {"design": design[kept].reset_index(drop=True)},
            )
        rows = subjects.isin(names).to_numpy()
        options["within"] = self.cases[rows].reset_index(drop=True)
        if needs_design:
            options["design"] = design[kept].rename_axis("subject").reset_index()
        return values[rows], names, options

    def run(
        self,
        labels: Labels,
        values: np.ndarray,
        *,
        means: np.ndarray | None = None,
        against_zero: str | None = None,
        gates: Mapping[str, float] | None = None,
        times: np.ndarray | None = None,
    ) -> None:
        """Test values of shape (n_cases, n_channels[, n_lags]), and each effect on them.

        ``means`` (n_cases,) are tested too. ``against_zero`` is the alternative of the test against
        zero, if that is to be made. ``gates`` has the gate of each effect that needs one.
        """
        by_point = times is not None or values.shape[1] > 1
        for effect in [""] * bool(against_zero) + self.plan.effects:
            own, gate = labels._replace(effect=effect), (gates or {}).get(effect)
            sample, subjects, design = self._sample(values if means is None else means, effect)
            options: dict[str, Any] = self.options | {"alternative": against_zero} | design
            row = self.add(own, subjects, pvalue_stimuli=gate)
            # A test over stimuli that could not be made has not been passed.
            least = 0.0 if gate is None else np.nan_to_num(gate, nan=1)
            try:
                if means is not None:
                    row["estimate"] = np.nan if effect else float(mean_of_scored(sample, axis=0))
                    row |= _describe(group_test(sample, **options))
                if by_point:
                    result = self._over_points(self._sample(values, effect)[0], times, options)
                    self.maps[own] = _at_least(result, least)
                    row["contrast"], row["pvalue_channels"] = (
                        result.contrast,
                        np.nanmin(self.maps[own].pvalue),
                    )
                    row.setdefault("pvalue_subjects", np.nanmin(result.pvalue))
                row["pvalue"] = max(row["pvalue_subjects"], least)
            except ValueError as error:
                row["note"] = "Too few subjects." if len(subjects) < 2 else str(error)

    def _over_points(
        self, values: np.ndarray, times: np.ndarray | None, options: dict[str, Any]
    ) -> GroupResult:
        adjacency = self.layout.adjacency if values.shape[1] > 1 else None
        correction = self.plan.study.statistics.correction
        if adjacency is None and times is None and correction != "fdr":
            correction = "max"
        # A few subjects have too few permutations to survive the false discovery rate over voxels.
        correction = "max" if self.plan.voxelwise else correction
        neighbours = False if adjacency is None else adjacency
        return group_test(
            values, adjacency=neighbours, correction=correction, times=times, **options
        )

    def correct(self) -> None:
        """Correct each family for its number of tests. A map is no finding unless its test is."""
        families: dict[str, list[Labels]] = {}
        for labels, row in self.rows.items():
            if "pvalue_corrected" not in row:
                families.setdefault(row["family"], []).append(labels)
        for family, members in families.items():
            pvalues = np.array([self.rows[own].get("pvalue", np.nan) for own in members], float)
            # Tests against zero have no family of their own: their gates are corrected already.
            for own, corrected in zip(members, holm(pvalues) if family else pvalues, strict=True):
                self.rows[own] |= {"pvalue_corrected": corrected, "family": family or PREDICTORS}

    def significant(self, labels: Labels) -> np.ndarray | None:
        """Tell which points of a test's map may be drawn as significant."""
        if labels not in self.maps:
            return None
        is_finding = self.rows[labels]["pvalue_corrected"] <= 0.05
        return np.asarray(self.maps[labels].significant) & is_finding

    def table(self) -> pd.DataFrame:
        """Return a row for each test."""
        columns = [
            *Labels._fields,
            "contrast",
            "n_subjects",
            *_NUMBERS,
            "family",
            "left_out",
            "note",
        ]
        rows = [labels._asdict() | row for labels, row in self.rows.items()]
        return pd.DataFrame(rows, columns=columns).astype(dict.fromkeys(_NUMBERS, float))


def _describe(result: GroupResult) -> dict[str, object]:
    names = "contrast", "estimate", "effect_size", "statistic", "dof_numerator", "dof"
    low, high = (
        (np.nan, np.nan) if result.confidence_interval is None else result.confidence_interval
    )
    cells = {"ci_low": low, "ci_high": high, "pvalue_subjects": result.pvalue}
    return {name: getattr(result, name) for name in names} | cells
