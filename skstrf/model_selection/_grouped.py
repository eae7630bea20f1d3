"""Cross-validation over sessions and subjects."""

from collections.abc import Hashable, Iterator
from typing import Any, ClassVar

import numpy as np
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import check_consistent_length

from .._inputs import HOW_TO_PASS_GROUPS, encode_groups, group_table


class _GroupSplit(BaseCrossValidator):
    __metadata_request__split: ClassVar[dict[str, bool]] = {"groups": True}

    def _masks(self, groups: Any) -> list[tuple[np.ndarray, np.ndarray]]:
        raise NotImplementedError

    def _folds(self, groups: Any) -> list[tuple[np.ndarray, np.ndarray]]:
        if groups is None:
            raise ValueError(
                f"{type(self).__name__} needs groups, as in cross_val_score(model, X, y, "
                f"groups=groups, cv=...). {HOW_TO_PASS_GROUPS}"
            )
        return self._masks(groups)

    def split(
        self, X: Any, y: Any = None, groups: Any = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the training and test indices of each fold, in sorted order of the test labels."""
        check_consistent_length(X, groups)
        for train, test in self._folds(groups):
            yield np.flatnonzero(train), np.flatnonzero(test)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of folds, which depends on ``groups``."""
        return len(self._folds(groups))


class CrossSessionSplit(_GroupSplit):
    """Hold out each session, and train on the same subject's other sessions.

    ``groups`` has two columns (subject, session), or one session label for each sample of a
    single subject. Every subject needs at least two sessions.

    Examples
    --------
    >>> groups = [("a", 1), ("a", 2), ("b", 1), ("b", 2)]
    >>> for train, test in CrossSessionSplit().split(np.zeros((4, 1)), groups=groups):
    ...     print(train, test)
    [1] [0]
    [0] [1]
    [3] [2]
    [2] [3]
    """

    def _masks(self, groups: Any) -> list[tuple[np.ndarray, np.ndarray]]:
        codes = encode_groups(groups)
        sessions, subjects = codes[:, -1], codes[:, 0] * (codes.shape[1] == 2)
        folds = []
        for session in np.unique(sessions):
            test = sessions == session
            train = (subjects == subjects[test.argmax()]) & ~test
            if not train.any():
                label = group_table(groups)[test.argmax()].tolist()[0]
                who = f"Subject {label!r}" if codes.shape[1] == 2 else "groups"
                raise ValueError(
                    f"{who} has only one session, so there is no other to train on. Leave such "
                    "subjects out, or split within the session with ContiguousBlockSplit."
                )
            folds.append((train, test))
        return folds


class CrossSubjectSplit(_GroupSplit):
    """Hold out each subject, and train on all others or on a fixed anchor.

    ``groups`` has one subject label for each sample, or two columns (subject, session).

    Parameters
    ----------
    anchor : label, or (subject, session), optional
        Train every fold on this subject, or on this one session, and test each other subject.
        The anchor's subject is never tested.

    Examples
    --------
    >>> splitter = CrossSubjectSplit(anchor="b")
    >>> for train, test in splitter.split(np.zeros((4, 1)), groups=["a", "b", "b", "c"]):
    ...     print(train, test)
    [1 2] [0]
    [1 2] [3]
    """

    def __init__(self, *, anchor: Hashable | None = None) -> None:
        self.anchor = anchor

    def _masks(self, groups: Any) -> list[tuple[np.ndarray, np.ndarray]]:
        subjects = encode_groups(groups)[:, 0]
        tests = [subjects == subject for subject in np.unique(subjects)]
        if len(tests) < 2:
            raise ValueError("groups has only one subject, so no other can be tested.")
        if self.anchor is None:
            return [(~test, test) for test in tests]
        anchor = list(self.anchor) if isinstance(self.anchor, tuple | list) else [self.anchor]
        labels = group_table(groups)[:, : len(anchor)].tolist()
        train = np.array([label == anchor for label in labels])
        if not train.any():
            known = list(dict.fromkeys(x[0] if len(x) == 1 else tuple(x) for x in labels))
            raise ValueError(f"anchor={self.anchor!r} is not in groups, which has {known}.")
        return [(train, test) for test in tests if not (train & test).any()]
