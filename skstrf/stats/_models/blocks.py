"""Cut trials in time, so that a stimulus which all of them share can be held out."""

from dataclasses import replace
from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np

from ..._inputs import CV, Groups, Layout, encode_groups, find_repeats
from ..._utils import check_count
from .held_out import Splits, SubjectData, find_stimuli, make_splits


def cut_into_blocks(
    data: SubjectData, n_blocks: int, groups: Groups | None, stimuli: np.ndarray | None = None
) -> tuple[SubjectData, Any, np.ndarray]:
    """Return the blocks as trials, with their groups and the number of each one's stimulus.

    Trials that share a stimulus are cut at the same samples, even if one of them ends early.
    """
    n_blocks, lengths = check_count(n_blocks, "n_blocks"), data.y.lengths
    if not data.at_rate_of_y(data.x):
        raise ValueError(
            "n_blocks needs X and y to have the same samples. Extract the features first, and "
            "pass those as X."
        )
    if groups is not None and len(groups) != len(lengths):
        raise ValueError(
            f"groups has {len(groups)} labels, but with n_blocks it needs one for each of the "
            f"{len(lengths)} trial(s)."
        )
    lengths = np.minimum(lengths, [np.shape(x)[0] for x in data.x])
    if groups is not None and not encode_groups(groups).any():
        # One group cannot be held out, so it stands for one stimulus.
        groups, stimuli = None, np.zeros(len(lengths), dtype=int)
    stimuli, blocks = find_stimuli(data) if stimuli is None else stimuli, []
    for trial, length in enumerate(lengths):
        longest = lengths[stimuli == stimuli[trial]].max()
        if longest < 2 * n_blocks:
            raise ValueError(f"Trial {trial} has {length} samples, too few for {n_blocks} blocks.")
        size = longest // n_blocks
        for block, (start, stop) in enumerate(pairwise([*range(0, size * n_blocks, size), length])):
            # The stub of a trial that ends early may be shorter than the lag window.
            if length - start >= size / 2:
                label = stimuli[trial] * n_blocks + block
                blocks.append((trial, slice(start, min(stop, length)), label))
    x = [getattr(data.x[i], "iloc", data.x[i])[rows] for i, rows, _ in blocks]
    layout: Layout = "stacked" if data.layout == "stacked" and not lengths[0] % n_blocks else "list"
    y = [data.y.arrays[i][..., rows, :] for i, rows, _ in blocks]
    data = replace(data, x=x, layout=layout).with_y(y)
    groups = groups if groups is None else np.asarray(groups)[[i for i, _, _ in blocks]]
    labels = np.unique([label for *_, label in blocks], return_inverse=True)[1]
    return data, groups, labels


def split_data(
    data: SubjectData, cv: CV, groups: Groups | None, n_blocks: int | None
) -> tuple[SubjectData, Splits]:
    """Make folds, after cutting each trial into ``n_blocks`` if that is given.

    Trials that all hold one stimulus are cut even without it, unless the user has chosen the folds.
    """
    stimuli = None
    if n_blocks is None and groups is None and isinstance(cv, Integral) and len(data.x) > 1:
        stimuli = find_stimuli(data)
        if not (stimuli.any() or find_repeats(data.x, data.y.arrays, plain=False)[0].any()):
            if not data.at_rate_of_y(data.x):
                raise ValueError(
                    "All trials hold one stimulus, so holding out a trial would reward memorising "
                    "the response to it. Extract the features first and pass those as X, so that "
                    "the trials can be cut in time. To hold out trials anyway, give cv a splitter."
                )
            n_blocks = check_count(cv, "cv", minimum=2)
    if n_blocks is None:
        return data, make_splits(data, cv, groups, stimuli)
    data, groups, stimuli = cut_into_blocks(data, n_blocks, groups, stimuli)
    return data, make_splits(data, cv, groups, stimuli, told=True)
