"""The recurrence of ``torch.nn.GRU``, compiled for the CPU.

PyTorch takes a CPU GRU through a dozen tensor operations per time step, and at these widths their
overhead costs far more than the arithmetic. Arrays here are (time, batch, ...) in float32.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .._utils import compiled

_ONE, _TWO = np.float32(1), np.float32(2)


@compiled()
def _forward(
    drive: np.ndarray, transposed: np.ndarray, bias: np.ndarray, gates: np.ndarray
) -> np.ndarray:
    """Return the states, the initial zeros first. ``gates`` keeps as many steps as it can hold."""
    n_times, n_batch, width = len(drive), drive.shape[1], len(transposed)
    states = np.zeros((n_times + 1, n_batch, width), dtype=np.float32)
    recurrent = np.empty((n_batch, 3 * width), dtype=np.float32)
    for time in range(n_times):
        np.dot(states[time], transposed, recurrent)
        for row in range(n_batch):
            fed, back, kept = drive[time, row], recurrent[row], gates[time % len(gates), row]
            for unit in range(width):
                second, third = width + unit, 2 * width + unit
                reset = _ONE / (_ONE + np.exp(-(fed[unit] + back[unit] + bias[unit])))
                update = _ONE / (_ONE + np.exp(-(fed[second] + back[second] + bias[second])))
                memory = back[third] + bias[third]
                new = _TWO / (_ONE + np.exp(-_TWO * (fed[third] + reset * memory))) - _ONE
                states[time + 1, row, unit] = new + update * (states[time, row, unit] - new)
                kept[0, unit], kept[1, unit] = reset, update
                kept[2, unit], kept[3, unit] = new, memory
    return states


@compiled()
def _backward(
    gradient: np.ndarray, weight: np.ndarray, states: np.ndarray, gates: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the gradients of the input's and of the previous state's share in each gate."""
    n_times, n_batch, width = gradient.shape
    d_drive = np.empty((n_times, n_batch, 3 * width), dtype=np.float32)
    d_recurrent = np.empty_like(d_drive)
    direct = np.zeros((n_batch, width), dtype=np.float32)
    through_gates = np.zeros_like(direct)
    for time in range(n_times - 1, -1, -1):
        for row in range(n_batch):
            fed, back, kept = d_drive[time, row], d_recurrent[time, row], gates[time, row]
            for unit in range(width):
                second, third = width + unit, 2 * width + unit
                reset, update = kept[0, unit], kept[1, unit]
                new, memory = kept[2, unit], kept[3, unit]
                d_state = gradient[time, row, unit] + direct[row, unit] + through_gates[row, unit]
                d_new = d_state * (_ONE - update) * (_ONE - new * new)
                d_update = d_state * (states[time, row, unit] - new) * update * (_ONE - update)
                fed[unit] = back[unit] = d_new * memory * reset * (_ONE - reset)
                fed[second] = back[second] = d_update
                fed[third], back[third] = d_new, d_new * reset
                direct[row, unit] = d_state * update
        np.dot(d_recurrent[time], weight, through_gates)
    return d_drive, d_recurrent


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().contiguous().numpy()


class _Recurrence(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, drive: Tensor, weight: Tensor, bias: Tensor, training: bool) -> Tensor:
        shape = (len(drive) if training else 1, drive.shape[1], 4, weight.shape[1])
        gates = np.empty(shape, dtype=np.float32)
        states = torch.from_numpy(_forward(_array(drive), _array(weight.T), _array(bias), gates))
        ctx.save_for_backward(weight, states, torch.from_numpy(gates))
        return states[1:]

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        saved = ctx.saved_tensors
        d_drive, d_recurrent = map(torch.from_numpy, _backward(*map(_array, (gradient, *saved))))
        d_recurrent, previous = d_recurrent.flatten(0, 1), saved[1][:-1].flatten(0, 1)
        return d_drive, d_recurrent.T @ previous, d_recurrent.sum(dim=0), None


def run_gru(gru: nn.GRU, x: Tensor) -> Tensor:
    """Give the states of a one-layer, batch-first ``gru`` for ``x``, starting from zeros."""
    if x.device.type != "cpu":
        return gru(x)[0]
    drive = nn.functional.linear(x.transpose(0, 1), gru.weight_ih_l0, gru.bias_ih_l0)
    states = _Recurrence.apply(drive, gru.weight_hh_l0, gru.bias_hh_l0, torch.is_grad_enabled())
    return states.transpose(0, 1)
