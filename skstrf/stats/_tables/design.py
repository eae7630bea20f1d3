"""Turn a table of subjects into a linear model of one effect."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import zscore

from ..._inputs import Labels, check_complete, list_levels, match_subjects
from ..._utils import brief

Effect = str | tuple[str, Hashable, Hashable]


@dataclass(frozen=True)
class SubjectDesign:
    """A linear model over subjects.

    Attributes
    ----------
    rows : ndarray of shape (n_subjects,)
        The positions of the subjects who take part.
    effect : ndarray of shape (n_subjects, n_tested)
    nuisance : ndarray of shape (n_subjects, n_nuisance)
        The intercept, unless that is tested, and centred columns of a similar size.
    groups : ndarray of shape (n_subjects,)
        Codes of the groups that each have a variance of their own; all 0 for a covariate.
    contrast : str
        What is tested, in words.
    """

    rows: np.ndarray
    effect: np.ndarray
    nuisance: np.ndarray
    groups: np.ndarray
    contrast: str

    @property
    def tests_mean(self) -> bool:
        """Whether the intercept is tested, which no permutation of the subjects changes."""
        return not np.ptp(self.effect)


def _is_numeric(column: pd.Series) -> bool:
    return pd.api.types.is_numeric_dtype(column.infer_objects())


def _check_labels(column: pd.Series) -> None:
    """Raise if a few cells of text, such as "89+" or "n/a", have made labels of numbers."""
    if _is_numeric(column) or isinstance(column.dtype, pd.CategoricalDtype):
        return
    levels = pd.Series(column.unique()).astype(str)
    is_number = pd.to_numeric(levels.str.replace(",", "."), errors="coerce").notna()
    if is_number.sum() > 2 or (is_number.sum() == 2 and not is_number.all()):
        odd = levels[~is_number].tolist()
        raise ValueError(
            f"design's column {column.name!r} holds numbers as text"
            + (
                f", and also {brief(odd)}. Replace those"
                if odd
                else f": {brief(levels)}. Check them"
            )
            + ", and convert it with pd.to_numeric to make it a covariate. If its values are "
            "groups, make it a pd.Categorical."
        )


def _columns(column: pd.Series) -> np.ndarray:
    """Return numbers as they are, and labels as an indicator of each level but the first."""
    if _is_numeric(column):
        return column.to_numpy(float)[:, None]
    levels, codes = list_levels(column)
    if len(levels) > max(2, len(column) / 2):
        raise ValueError(
            f"design's column {column.name!r} holds labels, {len(levels)} different ones for "
            f"{len(column)} subjects: {brief(levels, 6)}. If they are numbers, convert them with "
            "pd.to_numeric. Every column is modelled, so drop those that are not meant to be."
        )
    return np.eye(len(levels))[codes, 1:]


def _read_effect(effect: Effect | None, table: pd.DataFrame) -> tuple[Any, list[Any]]:
    """Return the column to test, and the two groups to compare if they were given."""
    if effect is None and table.shape[1] == 1:
        return table.columns[0], []
    column, *pair = effect if isinstance(effect, tuple | list) and effect else [effect]
    if column not in table.columns or len(pair) not in (0, 2):
        raise ValueError(
            f"effect must be a column of design, one of {brief(table.columns)}, or (column, first "
            f"group, second group); got {effect!r}."
        )
    return column, pair


def read_design(
    design: pd.DataFrame | Labels,
    effect: Effect | None,
    subjects: list[Hashable] | None,
    count: int,
    *,
    one_sided: bool,
) -> SubjectDesign:
    """Model ``effect``, with every other column of ``design`` as a nuisance."""
    table = match_subjects(design, subjects, count, "design")
    name, pair = _read_effect(effect, table)
    check_complete(table[[name]], "design")
    levels, rows = list_levels(table[name])[0], np.arange(count)
    if pair:
        if pair[0] == pair[1] or any(level not in levels for level in pair):
            raise ValueError(f"effect compares {pair}, but {name!r} has the groups {levels}.")
        rows = np.flatnonzero(table[name].isin(pair))
        table = table.iloc[rows].copy()
        table[name] = pd.Categorical(table[name].tolist(), pair[::-1])
    check_complete(table, "design")
    for label in table:
        _check_labels(table[label])
    column = table[name]
    levels, groups = list_levels(column)
    if len(levels) < 2:
        raise ValueError(f"Every subject has {name} = {levels[0]!r}, so there is nothing to test.")
    if _is_numeric(column) and len(levels) > 2:
        tested, groups, contrast = _columns(column), np.zeros_like(groups), f"slope of {name}"
    else:
        tested = _columns(column.astype("category"))
        contrast = f"{levels[1]} - {levels[0]}" if len(levels) == 2 else f"any difference by {name}"
        _check_groups(column, levels, groups, one_sided)
    others = np.hstack(
        [np.empty((len(rows), 0)), *(_columns(table[c]) for c in table if c != name)]
    )
    others = others[:, np.ptp(others, axis=0) > 0]
    nuisance = np.c_[np.ones(len(rows)), (others - others.mean(axis=0)) / others.std(axis=0)]
    full = np.c_[nuisance, (tested - tested.mean(axis=0)) / tested.std(axis=0)]
    rank = np.linalg.matrix_rank(full)
    if rank >= len(rows) or rank < np.linalg.matrix_rank(nuisance) + tested.shape[1]:
        raise ValueError(
            f"With {len(rows)} subjects, the effect of {name!r} cannot be told from the other "
            f"columns of design, {brief([c for c in table if c != name])}, or from noise. Every "
            "column is modelled, so drop those that repeat it or are not meant to be."
        )
    return SubjectDesign(rows, tested, nuisance, groups, contrast)


def _check_groups(
    column: pd.Series, levels: list[Hashable], codes: np.ndarray, one_sided: bool
) -> None:
    if (sizes := np.bincount(codes)).min() < 2:
        raise ValueError(
            f"The group {levels[sizes.argmin()]!r} of {column.name!r} has one subject, which "
            "leaves its variance unknown. Leave it out, or merge it with another."
        )
    if one_sided:
        check_direction(column, levels)


def check_direction(column: pd.Series, levels: list[Hashable]) -> None:
    """Raise unless ``column`` says which of two levels is subtracted."""
    ordered = _is_numeric(column) or isinstance(column.dtype, pd.CategoricalDtype)
    if len(levels) > 2 or not ordered:
        raise ValueError(
            f"A one-sided test needs a direction among {brief(levels)}. To test one minus "
            f"another, pass effect={(column.name, *levels[1::-1])!r}; or use "
            'alternative="two-sided".'
        )


def read_mean(
    design: pd.DataFrame | Labels | None, subjects: list[Hashable] | None, count: int
) -> SubjectDesign:
    """Model the mean at the average covariate, with every group counting alike (type III)."""
    table = pd.DataFrame() if design is None else match_subjects(design, subjects, count, "design")
    check_complete(table, "design")
    nuisance, groups = [np.empty((count, 0))], np.zeros(count, dtype=int)
    for _, column in table.items():
        _check_labels(column)
        levels, codes = list_levels(column)
        if _is_numeric(column) and len(levels) > 2:
            nuisance.append(zscore(_columns(column)))
            continue
        nuisance.append(_columns(column.astype("category")) - 1 / len(levels))
        if not groups.any() and np.bincount(codes).min() >= 2:
            groups = codes
    return SubjectDesign(np.arange(count), np.ones((count, 1)), np.hstack(nuisance), groups, "mean")
