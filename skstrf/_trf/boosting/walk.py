"""One boosting run: the walk through moves, and the rules that stop it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numba.extending import overload

from ..._utils import compiled, helper
from . import l1, l2

Descent = l1.AbsoluteFit | l2.SquaredFit

# The first entry of a history is the empty kernel, and errors are relative to its own. It and
# each halving of the step have feature -1.
_ENTRY = np.dtype(
    [
        ("feature", np.int64),
        ("column", np.int64),
        ("step", float),
        ("error", float),  # on the validation set
        ("allowance", float),  # the next move must change the training error by less than this
    ]
)
_STATE = np.dtype(
    [
        ("delta", float),
        ("iteration", np.int64),
        ("n_active", np.int64),  # features that are not frozen
        ("length", np.int64),  # of the history
        ("best", np.int64),  # the length up to the lowest validation error
        ("lowest", float),
    ]
)
# Python gets control back after this many moves, and with it the chance to see Ctrl-C.
_MOVES_AT_ONCE = {l1.AbsoluteFit: 32, l2.SquaredFit: 256}
# Errors closer than this, per training sample and unit of step, differ only by rounding and count
# as equal. Of equal moves the first wins.
_TIE = 1e-12


@dataclass
class Rule:
    """The settings that all runs share. Setting ``cancelled`` ends them, from any thread."""

    delta: float
    mindelta: float
    selective_stopping: int
    cancelled: bool = False


def _by_error(name: str) -> Any:
    """Make a function that compiles to ``l1``'s or ``l2``'s of this name, by the type of fit."""

    def function(fit: Descent, *args: Any) -> Any:
        return getattr(l1 if isinstance(fit, l1.AbsoluteFit) else l2, name)(fit, *args)

    @overload(function, strict=False)
    def _choose(fit: Any, *args: Any) -> Any:
        chosen = getattr(l1 if fit.instance_class is l1.AbsoluteFit else l2, name)
        return lambda fit, *args: chosen(fit, *args)

    return function


_best_move, _train, _validate = map(_by_error, ["best_move", "train", "validate"])


@helper()
def _first_to_undo(history: np.ndarray, latest: int, patience: int, margin: float) -> int:
    """Find where a feature's series of ``patience`` bad moves began; -1 if it has no such."""
    index, n_bad = latest, 1
    while n_bad < patience:
        index -= 1
        if index < 1 or history[index].error > history[latest].error + margin:
            return -1
        if history[index].feature == history[latest].feature:
            if history[index].error <= history[index - 1].error + margin:
                return -1
            n_bad += 1
    return index


@compiled()
def _advance(
    fit: Descent,
    history: np.ndarray,
    states: np.ndarray,
    active: np.ndarray,
    mindelta: float,
    patience: int,
    tie: float,
    n_moves: int,
) -> bool:
    """Go on for up to ``n_moves``, and return whether the run has ended."""
    state = states[0]
    for _ in range(n_moves):
        column, step, change = _best_move(fit, active, state.delta, tie)
        latest, margin = state.length, state.delta * tie
        entry, previous = history[latest], history[latest - 1]
        entry.feature, entry.column, entry.step = -1, 0, 0.0
        entry.error, entry.allowance = previous.error, 0.0
        state.length += 1
        state.iteration += 1
        if change >= previous.allowance - margin:
            # As in Eelbrain 0.41, the first smaller move need only beat the rejected one.
            entry.allowance = change
            state.delta /= 2
            if state.delta < mindelta:
                return True
            continue
        if column == previous.column and step == -previous.step:
            return True

        entry.feature, entry.column, entry.step = column // fit.n_lags, column, step
        entry.error += _validate(fit, column, step)
        undo = -1
        if entry.error < state.lowest - margin:
            state.lowest, state.best = entry.error, state.length
        elif state.iteration >= 2 and entry.error > previous.error + margin:
            if patience:
                undo = _first_to_undo(history, latest, patience, margin)
            elif state.iteration > 10 and entry.error > history[latest - 2].error + margin:
                return True
        if undo < 0:
            # Only now, since the training set is the larger and need not see a rejected move.
            _train(fit, active, state.delta, column, step)
            continue

        active[entry.feature] = False
        state.n_active -= 1
        if not state.n_active:
            return True
        for index in range(latest, undo - 1, -1):
            if history[index].feature >= 0:
                _validate(fit, history[index].column, -history[index].step)
                if index < latest:
                    _train(fit, active, state.delta, history[index].column, -history[index].step)
        state.length, state.best = undo, min(state.best, undo)
    return False


def walk(fit: Descent, active: np.ndarray, n_rows: int, rule: Rule) -> np.ndarray | None:
    """Boost one channel on ``n_rows`` training samples, using the ``active`` features.

    Returns the entries up to the lowest validation error, with the fields ``column`` and
    ``step``, or None if no move lowered that error.
    """
    n_moves, active = _MOVES_AT_ONCE[type(fit)], active.copy()
    history = np.zeros(512, _ENTRY)
    states = np.array([(rule.delta, 0, np.count_nonzero(active), 1, 1, 0.0)], _STATE)
    settings = rule.mindelta, rule.selective_stopping, _TIE * n_rows, n_moves
    while not (rule.cancelled or _advance(fit, history, states, active, *settings)):
        if states["length"][0] + n_moves > len(history):
            history = np.concatenate([history, history])
    *_, best, lowest = states.item()
    return history[1:best].copy() if lowest < 0 else None
