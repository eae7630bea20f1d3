"""The splits of the Neuroprobe benchmark."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from sklearn.model_selection import BaseCrossValidator

from .._inputs import EpochsLike
from .._utils import check_choice
from . import neuroprobe_protocol as protocol

if TYPE_CHECKING:
    from pandas import DataFrame

Parts = tuple[np.ndarray, np.ndarray, np.ndarray]

_COLUMNS = ("subject", "session", "role", "start", "position")


class NeuroprobeSplit(BaseCrossValidator):
    """Split windows as the Neuroprobe benchmark does.

    The held-out windows are halved into ``val``, which is for tuning, and ``test``, which is
    scored. Within a session there are two folds, each training on one half of the windows. The
    other regimes have one fold, which trains on a whole other recording.

    The official within-session halves are cut at a different time in each class, so training
    and test windows interleave, and slow drift can pass for signal. ``strict=True`` cuts all
    classes at the same times instead. Its scores are not the leaderboard's.

    Parameters
    ----------
    regime : {"within-session", "cross-session", "cross-subject"}, default="cross-session"
        Also spelled "SS-SM", "SS-DM" and "DS-DM". It must be the regime that was given to
        :func:`~skstrf.datasets.fetch_neuroprobe`.
    part : {"test", "val"}, default="test"
        The held-out part that ``split`` yields.
    strict : bool, default=False
        Within a session, cut at the quartiles of the windows' start times, and drop the training
        and ``val`` windows that come within ``gap`` of another part. Classes are then no longer
        balanced in each part.
    gap : float, default=10.0
        With ``strict``, the least time in seconds between windows of different parts. At 0 they
        still share no sample.

    Examples
    --------
    >>> import pandas as pd
    >>> from skstrf.model_selection import NeuroprobeSplit
    >>> groups = pd.DataFrame({"subject": 1, "session": 1, "role": "both", "position": range(8)})
    >>> groups["start"] = 4096 * groups["position"]
    >>> for train, test in NeuroprobeSplit("SS-SM").split(groups, groups=groups):
    ...     print(train, test)
    [4 5 6 7] [2 3]
    [0 1 2 3] [6 7]
    """

    __metadata_request__split: ClassVar = {"groups": True}

    def __init__(
        self,
        regime: str = "cross-session",
        *,
        part: str = "test",
        strict: bool = False,
        gap: float = 10.0,
    ) -> None:
        check_choice(part, "part", ("test", "val"))
        if protocol.check_regime(regime) != "within-session" and strict:
            raise ValueError(
                f"strict=True is for the within-session regime. In {regime}, training and test "
                "windows already come from different recordings."
            )
        if not isinstance(gap, int | float | np.number) or not 0 <= gap < np.inf:
            raise ValueError(f"gap must be a number of seconds, 0 or more, got {gap!r}.")
        self.regime: str = regime
        self.part: str = part
        self.strict: bool = strict
        self.gap: float = gap

    def get_n_splits(
        self,
        X: EpochsLike | None = None,
        y: np.ndarray | None = None,
        groups: "DataFrame | None" = None,
    ) -> int:
        """Return the number of folds: 2 within a session, and otherwise 1.

        Parameters
        ----------
        X, y, groups : object
            Ignored.

        Returns
        -------
        n_splits : int
            The number of folds.
        """
        return 2 if protocol.check_regime(self.regime) == "within-session" else 1

    def split(
        self, X: EpochsLike, y: np.ndarray | None = None, groups: "DataFrame | None" = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield each fold's training indices and those of the held-out ``part``.

        Parameters
        ----------
        X : array-like of shape (n_epochs, ...)
            The windows, or features of them.
        y : array-like of shape (n_epochs,), default=None
            Labels. If given, a part that lacks a class is an error.
        groups : DataFrame of shape (n_epochs, n_columns), default=None
            The table from :func:`~skstrf.datasets.fetch_neuroprobe`, with the columns
            ``subject``, ``session``, ``role``, ``start`` and ``position``. The fetcher's lazy
            ``X`` carries a copy, which is the default.

        Yields
        ------
        train, held_out : ndarray of int
            Row numbers.
        """
        for train, val, test in self.split_with_val(X, y, groups):
            yield train, val if self.part == "val" else test

    def split_with_val(
        self, X: EpochsLike, y: np.ndarray | None = None, groups: "DataFrame | None" = None
    ) -> Iterator[Parts]:
        """Yield all three parts of each fold, to tune and score it by itself.

        Parameters
        ----------
        X, y, groups : array-like
            As for :meth:`split`.

        Yields
        ------
        train, val, test : ndarray of int
            Row numbers.
        """
        table = _check_groups(X, groups)
        regime, found = protocol.check_regime(self.regime), _regime_of(table)
        if regime != found:
            raise ValueError(
                f"The splitter is {regime}, but these windows were fetched for the {found} "
                f"regime. Pass cv=data.cv, or call fetch_neuroprobe(..., regime={regime!r})."
            )
        order = np.argsort(table["position"].to_numpy(), kind="stable")
        if regime != "within-session":
            role = table["role"].to_numpy()[order]
            folds = [(order[role == "train"], order[role == "val"], order[role == "test"])]
        elif self.strict:
            gap = self.gap * protocol.true_sfreq(table["subject"].iloc[0])
            starts = table["start"].to_numpy()
            length = max(table["stop"] - starts) if "stop" in table else protocol.WINDOW_SAMPLES
            folds = _strict_folds(starts, length + gap)
        else:
            if not np.array_equal(np.sort(table["position"]), np.arange(len(table))):
                raise ValueError(
                    "The official within-session folds need each of the session's windows once, "
                    "but some were dropped or repeated. For a subset, use strict=True."
                )
            folds = _official_folds(order)
        for number, fold in enumerate(folds):
            self._check_fold(number, fold, y)
        yield from folds

    def _check_fold(self, number: int, fold: Parts, y: np.ndarray | None) -> None:
        advice = " Use a smaller gap, or strict=False." if self.strict else ""
        for name, rows in zip(("train", "val", "test"), fold, strict=True):
            if not len(rows):
                raise ValueError(f"The {name} part of fold {number} has no window.{advice}")
            lacking = () if y is None else np.setdiff1d(y, np.asarray(y)[rows]).tolist()
            if lacking:
                raise ValueError(
                    f"The {name} part of fold {number} has no window of class {lacking[0]!r}, "
                    f"so it cannot be used.{advice}"
                )


def _check_groups(X: EpochsLike, groups: "DataFrame | None") -> "DataFrame":
    table: Any = getattr(X, "metadata", None) if groups is None else groups
    if not set(_COLUMNS) <= set(getattr(table, "columns", ())):
        raise ValueError(
            "NeuroprobeSplit needs groups=data.groups, the table from fetch_neuroprobe, with the "
            f"columns {', '.join(_COLUMNS)}."
        )
    n_epochs = X.shape[0] if hasattr(X, "shape") else len(table if X is None else X)
    if n_epochs != len(table):
        raise ValueError(f"X has {n_epochs} windows but groups has {len(table)} rows.")
    return table


def _regime_of(table: "DataFrame") -> str:
    recordings = table[["subject", "session"]].drop_duplicates()
    roles = set(table["role"])
    if len(recordings) == 1 and roles == {"both"}:
        return "within-session"
    training = table.loc[table["role"] == "train", ["subject", "session"]].drop_duplicates()
    if len(recordings) == 2 and len(training) == 1 and roles == {"train", "val", "test"}:
        return "cross-session" if recordings["subject"].nunique() == 1 else "cross-subject"
    raise ValueError(
        f"groups has {len(recordings)} recording(s) and the roles {sorted(roles)}, which is no "
        "Neuroprobe split. Pass the whole table from one call of fetch_neuroprobe."
    )


def _halves(rows: np.ndarray) -> list[np.ndarray]:
    return np.split(rows, [len(rows) // 2])


def _official_folds(order: np.ndarray) -> list[Parts]:
    first, second = np.array_split(order, 2)
    (val_0, test_0), (val_1, test_1) = _halves(first), _halves(second)
    return [(second, val_0, test_0), (first, val_1, test_1)]


def _strict_folds(starts: np.ndarray, distance: float) -> list[Parts]:
    """Cut in time, keeping starts of different parts at least ``distance`` samples apart."""

    def away(rows: np.ndarray, other: np.ndarray) -> np.ndarray:
        if not len(other):
            return rows
        before = starts[rows] <= starts[other].min() - distance
        return rows[before | (starts[rows] >= starts[other].max() + distance)]

    return [
        (np.sort(away(train, np.r_[val, test])), np.sort(away(val, test)), np.sort(test))
        for train, val, test in _official_folds(np.argsort(starts, kind="stable"))
    ]
