"""Train a network with AdamW on the masked mean squared error, and stop early."""

from collections.abc import Callable

import numpy as np
import torch

from .._utils import progress_bar
from ._architecture import Schedule
from ._network import Network, RecurrentCore
from ._windows import draw_windows, span_windows


def train(
    network: Network,
    x: np.ndarray,
    y: np.ndarray,
    training: list[np.ndarray],
    held_out: list[np.ndarray] | None,
    score: Callable[[np.ndarray, np.ndarray], float],
    schedule: Schedule,
    rng: np.random.RandomState,
) -> tuple[np.ndarray, np.ndarray]:
    """Train ``network`` in place, and leave it with the weights of its best epoch.

    Parameters
    ----------
    network : Network
        The network, on its device.
    x, y : ndarray of shape (n_times, n_features) and (n_times, n_outputs)
        The standardised trials joined end to end, in float32. NaN in ``y`` is not measured.
    training, held_out : list of ndarray of shape (n_times,)
        For each trial, the samples that train and those that decide when to stop. With
        ``held_out`` None, all epochs run and the last weights stay.
    score : callable
        Maps the held-out response and its prediction to a number, higher for better.
    schedule : Schedule
        The settings.
    rng : RandomState
        The source of the windows.

    Returns
    -------
    losses, scores : ndarray of shape (n_epochs,)
        The training loss and the held-out score of each epoch.
    """
    device = network.readout.bias.device
    inputs, targets = torch.from_numpy(x).to(device), torch.from_numpy(y).to(device)
    # Adam moves every weight by about the rate, so a wider readout jitters more at the same rate.
    # Larger steps can throw a recurrence into a state that it does not recover from.
    largest = 0.003 if isinstance(network.core, RecurrentCore) else 0.01
    rate = schedule.learning_rate or min(0.1 / network.core.width, largest)
    optimizer = torch.optim.AdamW(network.parameters(), rate, weight_decay=schedule.weight_decay)
    n_measured = np.count_nonzero(~np.isnan(y)[np.concatenate(training)])
    if held_out is not None:
        rows, scored = span_windows(held_out, schedule.n_warmup)
        held_x, held_y = inputs[torch.from_numpy(rows)], y[rows[scored]]

    losses: list[float] = []
    scores: list[float] = []
    best_epoch, best_weights = 0, None
    with progress_bar(range(schedule.max_epochs), desc="Epochs", enabled=schedule.progress) as bar:
        for epoch in bar:
            windows = draw_windows(training, schedule.n_window, schedule.n_warmup, rng)
            n_batches = -(-len(windows[0]) // schedule.batch_size)
            batches = zip(*(np.array_split(part, n_batches) for part in windows), strict=True)
            # One divisor for all batches gives every measured value the same weight.
            divisor = n_measured / n_batches
            loss = np.mean(
                [_step(network, optimizer, inputs, targets, *b, divisor) for b in batches]
            )
            if not np.isfinite(loss):
                raise ValueError(
                    f"Training diverged in epoch {epoch + 1}: the loss is {loss}. "
                    f"Try a learning_rate below {rate:g}."
                )
            losses.append(float(loss))
            if held_out is None:
                continue
            with torch.no_grad():
                scores.append(score(held_y, network(held_x).cpu().numpy()[scored]))
            bar.set_postfix(score=scores[-1], refresh=False)
            if best_weights is None or scores[-1] > scores[best_epoch]:
                best_epoch, best_weights = epoch, network.get_weights()
            elif epoch - best_epoch >= schedule.patience:
                break
    if best_weights is not None:
        network.set_weights(best_weights)
    return np.array(losses), np.array(scores)


@torch.enable_grad()
def _step(
    network: Network,
    optimizer: torch.optim.Optimizer,
    inputs: torch.Tensor,
    targets: torch.Tensor,
    rows: np.ndarray,
    scored: np.ndarray,
    divisor: float,
) -> float:
    """Update the weights on one batch of windows, and return its loss."""
    # The readout need not see samples that are warm-up in every window.
    skip = int(scored.any(axis=0).argmax())
    prediction = network(inputs[torch.from_numpy(rows)], skip)
    at = torch.from_numpy(np.flatnonzero(scored[:, skip:])).to(inputs.device)
    prediction = prediction.flatten(0, 1).index_select(0, at)
    with torch.no_grad():
        # Unmeasured values get an error of 0, and so no gradient.
        target = targets[torch.from_numpy(rows[scored])]
        target = torch.where(target.isnan(), prediction, target)
    loss = torch.nn.functional.mse_loss(prediction, target, reduction="sum") / divisor
    optimizer.zero_grad()
    loss.backward()
    # A rare steep gradient through the recurrence would undo many epochs.
    torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
    optimizer.step()
    return loss.item()
