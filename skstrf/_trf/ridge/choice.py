"""Choose penalties from held-out scores, and say when the choice is a poor one."""

import warnings

import numpy as np

from ..._engine import channel_batches
from ..._utils import mean_of_scored
from ...exceptions import AlphaEdgeWarning, FitWarning

# A further gain counts if it exceeds this share of the best score, and this score.
_RELATIVE_GAIN, _ABSOLUTE_GAIN = 0.01, 1e-4
# Predictions are badly scaled if they lose this share of a channel's variance, against the best.
_LOST_VARIANCE = 0.1
# The user's call is above ``fit``, three steps of the search and the function that warns.
_STACKLEVEL = 6


def choose(scores: np.ndarray, *, per_channel: bool) -> tuple[np.ndarray, float]:
    """Pick a candidate for each channel from scores of shape (n_folds, n_candidates, n_channels).

    Returns the indices and their mean score. A channel that was never scored takes the choice
    that is best overall.
    """
    overall = mean_of_scored(np.array([mean_of_scored(fold, axis=1) for fold in scores]), axis=0)
    best = np.full(scores.shape[2], np.nan_to_num(overall, nan=-np.inf).argmax())
    if per_channel:
        for some in channel_batches(np.arange(len(best)), scores[..., 0].size):
            own = mean_of_scored(scores[..., some], axis=0)
            scored = ~np.isnan(own).all(axis=0)
            best[some[scored]] = np.nanargmax(own[:, scored], axis=0)
    chosen = scores[:, best, np.arange(len(best))]
    return best, float(mean_of_scored(mean_of_scored(chosen, axis=1)))


def _still_rises(scores: np.ndarray, alphas: np.ndarray, at_edge: np.ndarray, edge: int) -> bool:
    """Tell whether the mean score would gain from going on past the alpha with index ``edge``.

    Far from the data's scale a score nears its limit in proportion to alpha, or to 1 / alpha. So
    the last step tells what is left to gain, which must stand out from the folds' scatter.
    """
    with np.errstate(divide="ignore"):
        steps = np.exp(np.abs(np.log(alphas / alphas[edge])))
    inner = np.argsort(np.where(steps > 1, steps, np.nan))[0]
    rises = (scores[:, edge] - scores[:, inner]) * at_edge
    gains = mean_of_scored(rises, axis=1) / (steps[inner] - 1)
    gains = gains[~np.isnan(gains)]
    error = gains.std(ddof=1) / np.sqrt(len(gains)) if len(gains) > 1 else 0
    level = abs(mean_of_scored(scores[:, edge]))
    return bool(gains.mean() > max(_RELATIVE_GAIN * level, _ABSOLUTE_GAIN, 2 * error))


def warn_at_edge(
    scores: np.ndarray,
    alphas: np.ndarray,
    chosen: np.ndarray,
    span: tuple[float, float],
    *,
    per_channel: bool,
) -> None:
    """Advise extending the grid at each end that was chosen, if that can help.

    It can if the grid stops short of ``span``, the penalties between which a fit changes most, or
    if the score still rises there. ``scores`` has shape (n_folds, n_alphas, n_channels), and
    ``chosen`` has each channel's alpha.
    """
    if (lowest := alphas.min()) == (highest := alphas.max()):
        return
    scored, found = ~np.isnan(scores).all(axis=(0, 1)), {}
    for end, value, short in [
        ("smallest", lowest, lowest > span[0]),
        ("largest", highest, highest < span[1]),
    ]:
        at_edge, edge = scored & (chosen == value), int(np.argmax(alphas == value))
        if value > 0 and at_edge.any() and (short or _still_rises(scores, alphas, at_edge, edge)):
            share = f" for {at_edge.sum():,} of {scored.sum():,} channels"
            found[end] = f"the {end} ({value:.3g})" + share * bool(per_channel and scored.sum() > 1)
    if found:
        message = (
            f"The best alpha is on the edge of the grid: {' and '.join(found.values())}. Extend "
            "alphas that way."
        )
        warnings.warn(AlphaEdgeWarning(message, tuple(found)), stacklevel=_STACKLEVEL)


def warn_if_badly_scaled(fve: np.ndarray, best: np.ndarray) -> None:
    """Warn if ``best``, chosen by r, has a poor R² in ``fve``, (n_candidates, n_channels)."""
    chosen = fve[best, np.arange(len(best))]
    if (poor := np.fmax.reduce(fve) - chosen > _LOST_VARIANCE).any():
        worst = np.nanargmax(np.fmax.reduce(fve) - chosen)
        warnings.warn(
            "Pearson r cannot see the size of a prediction, and the penalty that it chose makes "
            f"the kernels of {poor.sum():,} of {len(best):,} channels far too large or too small. "
            f"Channel {worst} has a held-out R² of {chosen[worst]:.2f}, where "
            f'{np.nanmax(fve[:, worst]):.2f} was possible. Pass scoring="fve", or leave it out.',
            FitWarning,
            stacklevel=_STACKLEVEL,
        )
