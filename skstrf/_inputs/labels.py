"""Turn labels of subjects, sensors, groups and conditions into integer codes."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from .aliases import Groups, Labels

HOW_TO_PASS_GROUPS = (
    "Pass them as fit(X, y, groups=groups). For an estimator's inner cv under cross_val_score, "
    'call cross_val_score(model, X, y, groups=groups, params={"groups": groups}), writing the key '
    'as "<step name>__groups" in a Pipeline. With metadata routing on, pass only '
    'params={"groups": groups}.'
)


def encode_labels(
    labels: Labels,
    n_rows: int | None,
    name: str,
    *,
    sort: bool = True,
    unit: str = "row",
    mixed: bool = False,
) -> tuple[list[Hashable], np.ndarray]:
    """Return the distinct labels, sorted or as they appear, and each row's position among them.

    With ``mixed``, numbers may stand beside text, and sort before it.
    """
    # Objects, because NumPy would turn a NaN among strings into the label "nan".
    array = np.asarray(labels, dtype=object)
    if array.ndim != 1 or n_rows not in (None, len(array)):
        wanted = "(n,)" if n_rows is None else f"({n_rows},)"
        raise ValueError(f"{name} must have shape {wanted}, one label each; got {array.shape}.")
    codes, distinct = pd.factorize(array, sort=sort)
    if (codes < 0).any():
        raise ValueError(
            f"{name} has no label for {unit} {codes.argmin()}. Fill in the one missing at position "
            f"{codes.argmin()}, or drop that {unit}."
        )
    has_both = len({isinstance(label, str) for label in distinct}) > 1
    if has_both and (not mixed or len(set(map(str, distinct))) < len(distinct)):
        raise ValueError(f"{name} mixes types that cannot be sorted. Use all text or all numbers.")
    return [v.item() if isinstance(v, np.generic) else v for v in distinct], codes.astype(np.int64)


def read_output_labels(labels: Labels, name: str, n_outputs: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct labels in order of appearance, and each output's index among them.

    One label stands for all outputs, and None gives each output its own.
    """
    if labels is None:
        return np.arange(n_outputs), np.arange(n_outputs)
    values = np.asarray(labels, dtype=object)
    if values.shape not in [(), (n_outputs,)]:
        raise ValueError(
            f"{name} needs one label for each of the {n_outputs} outputs of y; got shape "
            f"{values.shape}. With subjects side by side in y, repeat the labels as np.tile "
            "(sensors) or np.repeat (subjects) does."
        )
    values = np.broadcast_to(values, n_outputs)
    distinct, codes = encode_labels(values, None, name, sort=False, unit="output", mixed=True)
    return np.fromiter(distinct, dtype=object), codes


def group_table(groups: Groups | None) -> np.ndarray:
    """Read labels as (n_samples, 1 or 2), keeping the type of each."""
    if isinstance(groups, pd.DataFrame) and {"subject", "session"} <= set(groups.columns):
        groups = groups[["subject", "session"]]
    table = np.asarray(groups, dtype=None if isinstance(groups, np.ndarray) else object)
    if table.ndim == 1:
        table = table[:, None]
    if table.ndim != 2 or table.shape[1] not in (1, 2):
        raise ValueError(
            f"groups has shape {table.shape}. Give one label for each sample, or two columns "
            "(subject, session)."
        )
    return table


def encode_groups(groups: Groups | None) -> np.ndarray:
    """Replace labels by their sorted rank; a second column ranks (subject, session) pairs."""
    columns = group_table(groups).T
    codes = np.column_stack(
        [encode_labels(c, None, "groups", unit="sample", mixed=True)[1] for c in columns]
    )
    if codes.shape[1] == 2:
        codes[:, 1] = np.unique(codes, axis=0, return_inverse=True)[1].ravel()
    return codes
