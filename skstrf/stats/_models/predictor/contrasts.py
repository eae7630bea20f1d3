"""Many tests of one study, whose subjects are read one at a time."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ...._inputs import (
    TrialsLike,
    lag_windows,
    match_lengths,
    read_features,
    read_responses,
)
from ...._utils import RandomState, as_generator, check_count
from .flips import Evidence, PredictorResult, flip, name_subjects
from .scores import Contrast
from .segments import Segments, join
from .subject import MIN_SEGMENTS, NOTHING_NEW, Summarizer, Summary

# Stored summaries are made again when this changes.
_METHOD = 5


class PredictorTests:
    """The work of :func:`predictor_test`, for several contrasts.

    Parameters
    ----------
    contrasts : dict
        From each key to the positions in ``X`` of its baseline, which may be empty, and of its
        added columns.
    tmin, tmax : float or sequence of float
        The lag window in seconds: for all columns of ``X``, or for each.
    sfreq : float
    stimuli : dict
        From the label of each of the study's stimuli to its number of samples. A longer trial is
        taken to play its stimulus in a loop.

    Attributes
    ----------
    settings : dict
        All that a summary depends on, beside the subject's data.
    """

    def __init__(
        self,
        contrasts: Mapping[Any, tuple[Sequence[int], Sequence[int]]],
        tmin: float | Sequence[float] | np.ndarray,
        tmax: float | Sequence[float] | np.ndarray,
        sfreq: float,
        stimuli: Mapping[str, int],
    ) -> None:
        self._keys = {key: index for index, key in enumerate(contrasts)}
        chosen = [[sorted({*map(int, own)}) for own in pair] for pair in contrasts.values()]
        if not chosen or not all(added for _, added in chosen):
            raise ValueError("A test needs at least one added column.")
        used = sorted({column for pair in chosen for own in pair for column in own})
        self._n_features = max(used[-1] + 1, np.size(tmin), np.size(tmax))
        windows = lag_windows(tmin, tmax, sfreq, n_features=self._n_features)
        first, last = windows.first, windows.last
        self._lags = lags = np.arange(first[used].min(), last[used].max() + 1)

        def columns(features: list[int]) -> np.ndarray:
            runs = (f * len(lags) + np.arange(first[f], last[f] + 1) - lags[0] for f in features)
            return np.concatenate([np.zeros(0, dtype=int), *runs])

        self._contrasts = [
            Contrast(columns(baseline), columns(added), (last - first + 1)[added])
            for baseline, added in chosen
        ]
        self._summarizer = Summarizer(self._contrasts, lags, Segments(stimuli, len(lags)))
        self.settings = {
            "method": _METHOD,
            "contrasts": chosen,
            "lags": [first.tolist(), last.tolist()],
            "stimuli": {label: int(stimuli[label]) for label in sorted(stimuli)},
        }

    def summarize(self, X: TrialsLike, y: TrialsLike, labels: Sequence[str]) -> Summary:
        """Reduce one subject's trials, which each start where their stimulus does, to a few arrays.

        ``labels`` names each trial's stimulus. A contrast that the data cannot support raises
        nothing here: :meth:`combine` gives the reason.
        """
        x = read_features(X)
        responses = read_responses(y, in_trials=x.layout != "single")
        x, responses = match_lengths(x, responses, n_lags=len(self._lags))
        if x.n_columns < self._n_features:
            raise ValueError(f"X has {x.n_columns} columns, but the tests need {self._n_features}.")
        if len(labels) != len(x.arrays):
            raise ValueError(f"There are {len(labels)} labels for {len(x.arrays)} trials.")
        names = responses.names
        channels = np.arange(responses.n_columns) if names is None else np.array(list(names))
        summary = self._summarizer.summarize(x.arrays, responses.arrays, list(labels))
        return summary | {"channels": channels}

    def combine(
        self,
        summaries: Mapping[Any, Summary],
        key: Hashable,
        channels: Iterable[Hashable] | None = None,
        shared_channels: bool = True,
        n_permutations: int = 999,
        random_state: RandomState = 0,
    ) -> PredictorResult:
        """Test the contrast ``key``, on all channels or on just those named in ``channels``.

        Without ``shared_channels``, a name is another place in each subject. Subjects whose data
        cannot support the test are left out, and if none is left, a ValueError says why.
        """
        number, count = self._keys[key], check_count(n_permutations, "n_permutations")
        if not summaries:
            raise ValueError("The test needs at least one subject.")
        wanted = None if channels is None else list(channels)
        apart = not shared_channels and len(summaries) > 1
        rows: dict[Hashable, int] = {}
        evidence, left_out = {}, {}
        for subject, summary in summaries.items():
            places = np.full(len(summary["channels"]), -1)
            for place, name in enumerate(summary["channels"].tolist()):
                if wanted is None or name in wanted:
                    places[place] = rows.setdefault((subject, name) if apart else name, len(rows))
            if f"reason_{number}" in summary:
                left_out[subject] = str(summary[f"reason_{number}"])
                continue
            places = places[summary[f"channels_{number}"]]
            if not (kept := places >= 0).any():
                left_out[subject] = "none of the chosen channels has enough measured samples"
                continue
            some = slice(None) if kept.all() else kept
            own = {
                n: summary[f"{n}_{number}"][some] for n in ("pairs", "scores", "effect", "group")
            }
            overlap = summary[f"overlap_{number}"]
            evidence[subject] = Evidence(places[kept], summary["spans"], overlap=overlap, **own)
        index = pd.Index(list(rows), name="channel", tupleize_cols=False)
        if apart and rows:
            index = pd.MultiIndex.from_tuples(list(rows), names=["subject", "channel"])
        if not evidence:
            return _untested(left_out, index)
        if (n_segments := join([own.spans for own in evidence.values()])[1]) < MIN_SEGMENTS:
            raise ValueError(
                f"The subjects' stimuli make only {n_segments} separate segment(s), and the test "
                f"needs {MIN_SEGMENTS}. Test the subjects who heard the same stimuli on their own."
            )
        result = flip(evidence, index, self._contrasts[number], count, as_generator(random_state))
        return replace(result, left_out=left_out)


def _untested(reasons: dict[Hashable, str], index: pd.Index) -> PredictorResult:
    """Say that the added columns add nothing if that is certain, and otherwise refuse."""
    for subject, reason in reasons.items():
        if reason != NOTHING_NEW:
            who = f" for any subject. For {subject!r}," if len(reasons) > 1 else ":"
            raise ValueError(f"The predictor cannot be tested{who} {reason}.")
    several = len(reasons) > 1
    by_subjects = 1.0 if several else np.nan
    values = {"effect_size": 0.0, "pvalue": 1.0}
    return PredictorResult(
        1.0,
        1.0,
        by_subjects,
        0.0,
        (0.0, 0.0) if several else None,
        len(reasons),
        pd.DataFrame(values | {"pvalue_stimuli": 1.0, "pvalue_subjects": by_subjects}, index),
        pd.DataFrame({"effect_size": 0.0}, name_subjects(list(reasons))),
    )
