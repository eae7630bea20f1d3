"""Cross-validation over sessions, subjects and stimuli."""

from collections.abc import Hashable, Iterator
from typing import Any, ClassVar

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import check_consistent_length

from .._inputs import HOW_TO_PASS_GROUPS, Groups, Stimuli, TrialsLike, encode_groups, group_table
from .._utils import check_count


class _GroupSplit(BaseCrossValidator):
    __metadata_request__split: ClassVar[dict[str, bool]] = {"groups": True}

    def _masks(self, groups: Groups | None) -> list[tuple[np.ndarray, np.ndarray]]:
        raise NotImplementedError

    def _folds(self, groups: Groups | None) -> list[tuple[np.ndarray, np.ndarray]]:
        if groups is None:
            raise ValueError(
                f"{type(self).__name__} needs groups, as in cross_val_score(model, X, y, "
                f"groups=groups, cv=...). {HOW_TO_PASS_GROUPS}"
            )
        return self._masks(groups)

    def split(
        self, X: Stimuli, y: TrialsLike | None = None, groups: Groups | None = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the training and test indices of each fold, in sorted order of the test labels."""
        check_consistent_length(X, groups)
        for train, test in self._folds(groups):
            yield np.flatnonzero(train), np.flatnonzero(test)

    def get_n_splits(
        self, X: Stimuli | None = None, y: TrialsLike | None = None, groups: Groups | None = None
    ) -> int:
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

    def _masks(self, groups: Groups | None) -> list[tuple[np.ndarray, np.ndarray]]:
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

    ``groups`` has one subject label for each sample, or two columns (subject, session). If
    subjects share their stimuli, a model can memorise the response to them: use
    :class:`SubjectStimulusSplit`.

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

    def _masks(self, groups: Groups | None) -> list[tuple[np.ndarray, np.ndarray]]:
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


class SubjectStimulusSplit(_GroupSplit):
    """Hold out subjects and stimuli together, to test on new listeners of new material.

    ``groups`` has two columns, (subject, stimulus). The subjects and the stimuli are each divided
    into ``n_splits`` sets, in sorted order. A fold tests one set of subjects on one set of
    stimuli, and trains on the other subjects' responses to the other stimuli.

    Parameters
    ----------
    n_splits : int, default=5
        Number of folds. With fewer subjects or stimuli than that, they are held out in turn; with
        fewer of both, there are only as many folds as the larger number.
    all_pairs : bool, default=False
        Whether to test every set of subjects on every set of stimuli, in up to ``n_splits ** 2``
        folds. Every sample is then tested once, as ``cross_val_predict`` needs. Otherwise about
        one in ``n_splits`` is.

    Examples
    --------
    >>> groups = [(subject, story) for subject in "ab" for story in ("fox", "owl")]
    >>> for train, test in SubjectStimulusSplit(2).split(np.zeros((4, 1)), groups=groups):
    ...     print(train, test)
    [3] [0]
    [0] [3]
    """

    def __init__(self, n_splits: int = 5, *, all_pairs: bool = False) -> None:
        self.n_splits = check_count(n_splits, "n_splits", minimum=2)
        self.all_pairs = all_pairs

    def _sets(self, groups: Any) -> list[np.ndarray]:
        """Return the number of each sample's set of subjects, and of its set of stimuli."""
        if {"subject", "stimulus"} <= set(getattr(groups, "columns", ())):
            groups = groups[["subject", "stimulus"]]
        if np.shape(np.asarray(groups, dtype=object))[1:] != (2,):
            raise ValueError(
                "SubjectStimulusSplit needs groups with two columns, (subject, stimulus), such as "
                "list(zip(subjects, stimuli))."
            )
        sets = []
        for name, labels in zip(("subject", "stimulus"), group_table(groups).T, strict=True):
            codes = encode_groups(labels)[:, 0]
            if not codes.any():
                advice = " Cut it with skstrf.as_trials(..., n_blocks=5), and label the blocks."
                raise ValueError(
                    f"groups has only one {name}, so none can be held out."
                    + advice * (name == "stimulus")
                )
            count = codes.max() + 1
            sets.append(codes * min(self.n_splits, count) // count)
        return sets

    def _masks(self, groups: Groups | None) -> list[tuple[np.ndarray, np.ndarray]]:
        subjects, stimuli = self._sets(groups)
        present = np.zeros((subjects.max() + 1, stimuli.max() + 1), dtype=bool)
        present[subjects, stimuli] = True
        cells = list(zip(*np.nonzero(present), strict=True))
        if not self.all_pairs:
            # Not every subject need have heard every stimulus, so pair the sets that have met.
            rows, columns = (np.arange(max(present.shape)) % size for size in present.shape)
            order = linear_sum_assignment(present[np.ix_(rows, columns)], maximize=True)[1]
            cells = sorted(set(cells) & set(zip(rows, columns[order], strict=True)))
        folds = [
            ((subjects != a) & (stimuli != b), (subjects == a) & (stimuli == b)) for a, b in cells
        ]
        if not all(train.any() for train, _ in folds):
            raise ValueError(
                "A fold has nothing to train on: the other subjects have only the stimuli that "
                "it tests. It takes more subjects or stimuli, or a larger n_splits."
            )
        return folds

    def get_n_splits(
        self, X: Stimuli | None = None, y: TrialsLike | None = None, groups: Groups | None = None
    ) -> int:
        """Return the number of folds; without ``groups``, the most that there can be."""
        if groups is None:
            return self.n_splits ** (2 if self.all_pairs else 1)
        return super().get_n_splits(X, y, groups)
