"""Model RDMs from properties of the stimuli."""

import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ._rdm_labels import as_labelled_frame
from ._rdms import as_floats


def _pairs(values: np.ndarray, name: str) -> tuple[np.ndarray, ...]:
    if values.ndim != 1 or len(values) < 2:
        raise ValueError(
            f"{name} must hold one value for each of at least 2 items; got shape {values.shape}. "
            "For several features per item, use compute_rdm."
        )
    return np.triu_indices(len(values), 1)


def _output(rdm: np.ndarray, source: Any, as_frame: bool) -> np.ndarray | pd.DataFrame:
    if as_frame and not isinstance(source, pd.Series):
        raise ValueError("as_frame=True needs the items' names. Pass a Series indexed by item.")
    return as_labelled_frame(rdm, source.index) if as_frame else rdm


def scalar_rdm(values: ArrayLike, *, as_frame: bool = False) -> np.ndarray | pd.DataFrame:
    """Make an RDM of absolute differences in one property, such as duration.

    Parameters
    ----------
    values : array-like of shape (n_items,)
        One number per item. An item that is NaN makes its pairs NaN.
    as_frame : bool, default=False
        Return a square DataFrame, labelled by the index of the Series given.

    Returns
    -------
    ndarray of shape (n_pairs,), or DataFrame
        Items keep the order given.

    Examples
    --------
    >>> scalar_rdm([1, 4, 2])
    array([3., 1., 2.])
    """
    array = as_floats(values, "values")
    first, second = _pairs(array, "values")
    if np.isinf(array).any():
        raise ValueError(
            f"values is infinite for item {np.isinf(array).argmax()}. For the logarithm of "
            "counts that include 0, use numpy.log1p."
        )
    return _output(np.abs(array[first] - array[second]), values, as_frame)


def categorical_rdm(labels: ArrayLike, *, as_frame: bool = False) -> np.ndarray | pd.DataFrame:
    """Make an RDM that is 0 for items with the same label and 1 otherwise.

    Parameters
    ----------
    labels : array-like of shape (n_items,)
        One label per item. A missing label (None or NaN) makes the item's pairs NaN.
    as_frame : bool, default=False
        Return a square DataFrame, labelled by the index of the Series given.

    Returns
    -------
    ndarray of shape (n_pairs,), or DataFrame
        Items keep the order given.

    Examples
    --------
    >>> categorical_rdm(["face", "house", "face"])
    array([1., 0., 1.])
    """
    array = np.asarray(labels, dtype=object)
    first, second = _pairs(array, "labels")
    codes = pd.factorize(array)[0]
    missing = (codes[first] < 0) | (codes[second] < 0)
    return _output(np.where(missing, np.nan, codes[first] != codes[second]), labels, as_frame)


def text_rdm(
    texts: Iterable[str], *, normalize: bool = True, as_frame: bool = False
) -> np.ndarray | pd.DataFrame:
    """Make an RDM of edit (Levenshtein) distances.

    Parameters
    ----------
    texts : sequence of str, or of lists of symbols
        One text per item. Strings are compared by character, with case, after Unicode NFC
        normalisation; lists or tuples by element, such as phonemes. A missing text (None or
        NaN) makes the item's pairs NaN.
    normalize : bool, default=True
        Divide each distance by the length of the longer text.
    as_frame : bool, default=False
        Return a square DataFrame, labelled by the index of the Series given.

    Returns
    -------
    ndarray of shape (n_pairs,), or DataFrame
        Items keep the order given.

    Examples
    --------
    >>> text_rdm(["tone", "bone", "known"], normalize=False)
    array([1., 4., 4.])
    """
    if isinstance(texts, str | pd.DataFrame):
        raise ValueError(f"texts must hold one text per item; got a {type(texts).__name__}.")
    symbols: dict[Any, int] = {}
    coded, missing = [], []
    for index, text in enumerate(texts):
        known = isinstance(text, str | list | tuple | np.ndarray)
        if not known and not pd.isna(text):
            raise ValueError(f"Text {index} must be a string or a list of symbols; got {text!r}.")
        if isinstance(text, str):
            text = unicodedata.normalize("NFC", text)
        coded.append([symbols.setdefault(s, len(symbols)) for s in text] if known else [])
        missing.append(not known)
    lengths, gaps = np.array([len(text) for text in coded]), np.array(missing)
    first, second = _pairs(lengths, "texts")
    padded = np.full((len(coded), lengths.max()), -1)
    for row, codes in zip(padded, coded, strict=True):
        row[: len(codes)] = codes
    distances = np.concatenate(
        [_edits(text, padded[i + 1 :], lengths[i + 1 :]) for i, text in enumerate(coded[:-1])]
    ).astype(float)
    if normalize:
        distances /= np.maximum(np.maximum(lengths[first], lengths[second]), 1)
    return _output(np.where(gaps[first] | gaps[second], np.nan, distances), texts, as_frame)


def _edits(text: list[int], others: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Count the edits from one text to each of several padded ones, a table row at a time."""
    steps = np.arange(others.shape[1] + 1)
    costs = np.tile(steps, (len(others), 1))
    for symbol in text:
        costs[:, 1:] = np.minimum(costs[:, 1:] + 1, costs[:, :-1] + (others != symbol))
        costs[:, 0] += 1
        # Insertions chain along the row; a running minimum settles them all at once.
        costs = np.minimum.accumulate(costs - steps, axis=1) + steps
    return costs[np.arange(len(others)), lengths]
