"""Turn the cells of a design within subjects into each subject's contrasts."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import helmert

from ..._inputs import Labels, list_levels
from ..._utils import brief
from .design import Effect, check_direction


@dataclass(frozen=True)
class Contrasts:
    """What is left of the cells for a test over subjects.

    Attributes
    ----------
    values : ndarray of shape (n_subjects, n_contrasts, n_points)
        The mean over cells, a difference, or orthogonal contrasts of one length.
    mean : ndarray of shape (n_subjects, n_points)
        Over each subject's cells.
    names : list of str
        Each tested factor's contrast, in words.
    between : str, tuple or None
        The part of the effect that is a column of the design.
    """

    values: np.ndarray
    mean: np.ndarray
    subjects: list[Hashable]
    left_out: list[Hashable]
    names: list[str]
    between: Effect | None


def read_cells(values: Any, within: pd.DataFrame | str | Sequence[str]) -> tuple[Any, pd.DataFrame]:
    """Return values with a row for each subject and cell, and the table that describes the rows."""
    if isinstance(within, pd.DataFrame):
        if "subject" not in within or within.shape[1] < 2:
            raise ValueError(
                f"within needs a column 'subject' and one for each factor: {brief(within.columns)}."
            )
        if isinstance(values, pd.DataFrame | pd.Series):
            moved = set(values.index) == set(within.index) and not values.index.equals(within.index)
            shared = [c for c in within if isinstance(values, pd.DataFrame) and c in values]
            if moved or any(values[c].tolist() != within[c].tolist() for c in shared):
                raise ValueError(
                    "values and within must have the same rows, in one order. If values is a "
                    "table that holds the factors, pass their names as within."
                )
            values = (values.drop(columns=shared) if shared else values).reset_index(drop=True)
        return values, within
    keys = ["subject", *([within] if isinstance(within, str) else within)]
    if not (isinstance(values, pd.DataFrame) and set(keys) <= set(values.columns) and keys[1:]):
        raise ValueError(
            f"within={brief(within)} must name columns of values, a table that also has 'subject'. "
            "Or pass a DataFrame as within, with 'subject' and the factors for each row of values."
        )
    table = values.reset_index(drop=True)
    if "channel" not in table:
        rest = table.drop(columns=keys)
        return rest.iloc[:, 0] if rest.shape[1] == 1 else rest, table[keys]
    rows = table.groupby(keys, sort=False, observed=True, dropna=False).ngroup()
    rest = table.drop(columns=[*keys, "channel"])
    if "model" in keys and "score" in rest:
        rest = rest[["score"]]
    if rest.shape[1] == 1:
        rest = rest.set_axis(["gain"], axis=1)
    used = rest["baseline"].notna() if "baseline" in rest else rows >= 0
    tidy = rest.assign(subject=rows, channel=table["channel"])
    return tidy, table.loc[used, keys].drop_duplicates()


def _split_effect(
    effect: Effect | None, factors: list[Any], has_design: bool
) -> tuple[list[Any], list[Any], Effect | None]:
    """Return the tested factors, the two levels to compare if given, and the design's part."""
    if effect is None and len(factors) == 1 and not has_design:
        return factors, [], None
    name, *pair = effect if isinstance(effect, tuple | list) and effect else [effect]
    terms: list[Any] = (
        [name] if name in factors else [term.strip() for term in str(name).split(":")]
    )
    tested, others = [t for t in terms if t in factors], [t for t in terms if t not in factors]
    is_valid = len(others) <= has_design and len(set(terms)) == len(terms) and len(pair) in (0, 2)
    if effect is None or not is_valid or (pair and len(terms) > 1 and not others):
        raise ValueError(
            f"effect must be a factor of within ({brief(factors)}), a column of design, or factors "
            f"and at most one such column joined by ':'; got {effect!r}."
        )
    if not others:
        return tested, pair, None
    return tested, [], (others[0], pair[0], pair[1]) if pair else others[0]


def make_contrasts(
    data: np.ndarray,
    cells: pd.DataFrame,
    effect: Effect | None,
    design: pd.DataFrame | Labels | None,
    *,
    one_sided: bool,
) -> Contrasts:
    """Contrast the rows of (n_rows, n_points) along the tested factors, and average the others."""
    if len(cells) != len(data):
        raise ValueError(f"within has {len(cells)} rows, but values has {len(data)}.")
    if (empty := cells.isna()).any(axis=None):
        row, column = np.argwhere(empty.to_numpy())[0]
        raise ValueError(f"Row {row} of within has no {cells.columns[column]!r}.")
    if (again := cells.duplicated()).any():
        raise ValueError(
            f"within has several rows for {cells[again].iloc[0].to_dict()}. Average them, or add "
            "the factor that tells them apart."
        )
    factors = [column for column in cells if column != "subject"]
    if design is not None:
        table = design if isinstance(design, pd.DataFrame | pd.Series) else pd.Series(design)
        named = {"subject", "participant_id"} & set(getattr(table, "columns", table.index))
        if not (named or table.index.name or not pd.api.types.is_integer_dtype(table.index)):
            raise ValueError("With within, design needs a column 'subject' that names its rows.")
    tested, pair, between = _split_effect(effect, factors, design is not None)
    levels, weights, names = [], [], []
    for factor in factors:
        own = list_levels(cells[factor])[0]
        if factor not in tested:
            weights.append(np.full((1, len(own)), 1 / len(own)))
        elif len(own) < 2 or (pair and (pair[0] == pair[1] or not set(pair) <= set(own))):
            raise ValueError(f"effect={effect or factor!r} needs two of the levels {brief(own)}.")
        else:
            if one_sided and not pair:
                check_direction(cells[factor], own)
            own = pair[::-1] or own
            weights.append(np.array([[-1.0, 1.0]]) if len(own) == 2 else helmert(len(own)))
            names.append(f"{own[1]} - {own[0]}" if len(own) == 2 else f"any difference by {factor}")
        levels.append(own)

    measured = np.flatnonzero(~np.isnan(data).all(axis=1))
    keys = cells[["subject", *factors]].iloc[measured].itertuples(index=False, name=None)
    place, everyone = dict(zip(keys, measured, strict=True)), cells["subject"].unique().tolist()
    rows = {s: [place.get((s, *cell), -1) for cell in product(*levels)] for s in everyone}
    subjects = [subject for subject in everyone if min(rows[subject]) >= 0]
    if len(subjects) < 2:
        raise ValueError(
            f"{len(subjects)} of {len(everyone)} subjects have every combination of "
            f"{brief(factors)}, and a test needs two. A factor between subjects belongs in design."
        )
    values = data[np.array([rows[subject] for subject in subjects])]
    contrasts = reduce(np.kron, weights) @ values
    # Rounding must not turn cells that are equal into an effect.
    contrasts[np.abs(contrasts) <= 1e-14 * np.abs(values).max(axis=1, keepdims=True)] = 0
    left_out = [subject for subject in everyone if subject not in subjects]
    return Contrasts(contrasts, values.mean(axis=1), subjects, left_out, names, between)
