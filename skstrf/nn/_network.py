"""The layers of StateNet and of its linear control. Signals are (batch, time, ...)."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ..features import DEFAULT_ADAPTATION
from ._architecture import Architecture, local_patches
from ._gru import run_gru


class LearnedAdapTrans(nn.Module):
    """ON and OFF responses, with two decays and one adaptation weight to learn per band."""

    def __init__(self, decays: np.ndarray) -> None:
        super().__init__()
        values = np.stack([decays, decays, np.full(len(decays), DEFAULT_ADAPTATION)])
        # Each value is 1 / (1 + root**2), which keeps it within (0, 1].
        roots = np.sqrt(1 / np.maximum(values, 1e-6) - 1)
        self.roots = nn.Parameter(torch.tensor(roots, dtype=torch.float32))

    def forward(self, x: Tensor) -> Tensor:
        """Map (batch, time, 1, band) to (batch, time, 2, band)."""
        values = 1 / (1 + self.roots**2)
        decays, adaptation = values[:2], values[2]
        past = (1 - decays) * _delay(x - x[:, :1], 1)
        # Each pass doubles the reach of the running mean, so no loop over time is needed.
        reach = 1
        while reach < x.shape[1]:
            past = past + decays**reach * _delay(past, reach)
            reach *= 2
        past = past + x[:, :1]
        on, off = x - adaptation * past[:, :, :1], past[:, :, 1:] - adaptation * x
        both = torch.cat([on, off], dim=2)
        # A rectifier with slope 1/2 at its corner, where the gradient map is taken; relu has 0.
        return (both + both.abs()) / 2


def _delay(x: Tensor, n_samples: int) -> Tensor:
    return functional.pad(x, (0, 0, 0, 0, n_samples, -n_samples))


class RecurrentCore(nn.Module):
    """A locally connected layer, layer normalisation, a sigmoid and a GRU."""

    def __init__(self, n_planes: int, patches: np.ndarray, n_units: int) -> None:
        super().__init__()
        n_positions, size = patches.shape
        self.register_buffer("patches", torch.tensor(patches), persistent=False)
        self.weight = nn.Parameter(torch.empty(n_positions, n_units, n_planes, size))
        self.bias = nn.Parameter(torch.empty(n_positions, n_units))
        self.norm = nn.LayerNorm(n_units)
        self.width = n_positions * n_units
        self.gru = nn.GRU(self.width, self.width, batch_first=True)

    def forward(self, x: Tensor, weight: Tensor, skip: int) -> Tensor:
        """Read out the states with ``weight`` (output, state), from sample ``skip`` on."""
        return self._states(x)[:, skip:] @ weight.T

    def last_state(self, x: Tensor) -> Tensor:
        """Give what the readout sees at the last sample."""
        return self._states(x)[:, -1]

    def shape_gates(self, spans: np.ndarray) -> None:
        """Adjust a freshly drawn GRU to hear its input, and to remember for ``spans`` samples.

        As PyTorch draws it, a GRU forgets in two samples, and gets mostly the sigmoid's offset.
        A late response then gives it almost no gradient, and training stalls.
        """
        gru = self.gru
        # The sigmoid's slope is 1/4.
        gru.weight_ih_l0 *= 4
        gru.bias_ih_l0 -= gru.weight_ih_l0 @ torch.sigmoid(self.norm(self.bias)).T.flatten()
        update_gate = gru.bias_hh_l0[self.width : 2 * self.width]
        update_gate += update_gate.new_tensor(np.log(spans))

    def _states(self, x: Tensor) -> Tensor:
        local = torch.einsum("btplk,lupk->btlu", x[..., self.patches], self.weight) + self.bias
        return run_gru(self.gru, torch.sigmoid(self.norm(local)).transpose(2, 3).flatten(2))


class LinearCore(nn.Module):
    """A delay line: its state is each feature at each lag, so the readout is the kernel."""

    def __init__(self, n_inputs: int, n_lags: int) -> None:
        super().__init__()
        self.n_lags = n_lags
        self.width = n_inputs * n_lags

    def forward(self, x: Tensor, weight: Tensor, skip: int) -> Tensor:
        """Read out the states with ``weight`` (output, state), from sample ``skip`` on."""
        padded = functional.pad(x.flatten(2).transpose(1, 2), (self.n_lags - 1, 0))
        kernel = weight.reshape(len(weight), -1, self.n_lags).flip(2)
        return functional.conv1d(padded[:, :, skip:], kernel).transpose(1, 2)

    def last_state(self, x: Tensor) -> Tensor:
        """Give what the readout sees at the last sample."""
        history = x.flatten(2).transpose(1, 2)
        return functional.pad(history, (self.n_lags - history.shape[2], 0)).flip(2).flatten(1)


class Readout(nn.Module):
    """Linear weights per sensor, which a subject's embedding moves along learned directions."""

    def __init__(self, width: int, shape: Architecture) -> None:
        super().__init__()
        n_sensors = shape.sensors.max() + 1
        self.register_buffer("sensors", torch.tensor(shape.sensors), persistent=False)
        self.weight = nn.Parameter(torch.zeros(n_sensors, width))
        self.bias = nn.Parameter(torch.zeros(len(shape.sensors)))
        self.shared = shape.subjects is not None
        if shape.subjects is not None:
            self.register_buffer("subjects", torch.tensor(shape.subjects), persistent=False)
            size = shape.embedding_size
            self.embeddings = nn.Parameter(torch.empty(shape.subjects.max() + 1, size))
            self.directions = nn.Parameter(torch.zeros(n_sensors, size, width))

    def forward(self) -> Tensor:
        """Give the weights of each output, of shape (output, state)."""
        # Unlike plain indexing, index_select has a reproducible gradient with several threads.
        weight = self.weight.index_select(0, self.sensors)
        if not self.shared:
            return weight
        embeddings = self.embeddings.index_select(0, self.subjects)
        directions = self.directions.index_select(0, self.sensors)
        return weight + (embeddings[:, :, None] * directions).sum(dim=1)


class Network(nn.Module):
    """An optional AdapTrans, a core and a readout. No output depends on a later input."""

    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        n_planes = 1 if shape.decays is None else 2
        self.n_features, self.n_lags = shape.n_features, shape.n_lags
        self.front = nn.Identity() if shape.decays is None else LearnedAdapTrans(shape.decays)
        self.core: LinearCore | RecurrentCore
        if shape.core == "linear":
            self.core = LinearCore(n_planes * shape.n_features, shape.n_lags)
        else:
            patches = local_patches(shape.n_features, shape.kernel_size, shape.stride)
            self.core = RecurrentCore(n_planes, patches, shape.n_units)
        self.readout = Readout(self.core.width, shape)

    def forward(self, x: Tensor, skip: int = 0) -> Tensor:
        """Map (batch, time, feature) to (batch, time - skip, output), starting from rest."""
        return self.core(self.front(x[:, :, None]), self.readout(), skip) + self.readout.bias

    @torch.no_grad()
    def initialize(self, rng: np.random.RandomState) -> None:
        """Draw the starting weights. The readout stays at 0, the best guess in noisy data."""

        def draw(parameter: Tensor, low: float, high: float) -> None:
            parameter.copy_(torch.from_numpy(rng.uniform(low, high, parameter.shape)))

        if isinstance(self.core, RecurrentCore):
            draw(self.core.weight, 0, 1)
            draw(self.core.bias, 0, 1)
            for parameter in self.core.gru.parameters():
                draw(parameter, -(self.core.width**-0.5), self.core.width**-0.5)
            # The longest memory must still settle within a warm-up as long as the lag window.
            self.core.shape_gates(rng.uniform(1, max(self.n_lags / 4, 2), self.core.width))
        if self.readout.shared:
            draw(self.readout.embeddings, -0.5, 0.5)

    @torch.enable_grad()
    def gradient_map(self, n_lags: int, n_settle: int) -> np.ndarray:
        """Differentiate each output with respect to the last ``n_lags`` samples of a zero input.

        ``n_settle`` more samples come first. The shape is (output, feature, lag), lag 0 first.
        """
        maps = []
        for weight in self.readout().detach().split(128):
            # One copy of the input per output gives all their gradients in one backward pass.
            x = weight.new_zeros(len(weight), n_settle + n_lags, self.n_features)
            x.requires_grad_()
            outputs = self.core.last_state(self.front(x[:, :, None])) * weight
            (gradient,) = torch.autograd.grad(outputs.sum(), x)
            maps.append(gradient[:, n_settle:].flip(1).transpose(1, 2))
        return torch.cat(maps).cpu().numpy()

    @torch.no_grad()
    def predict(self, x: np.ndarray) -> np.ndarray:
        """Run through one whole trial, from (time, feature) to (time, output)."""
        return self(torch.from_numpy(x)[None].to(self.readout.bias.device))[0].cpu().numpy()

    def get_weights(self) -> dict[str, np.ndarray]:
        """Copy the weights into arrays."""
        return {name: value.cpu().numpy().copy() for name, value in self.state_dict().items()}

    def set_weights(self, weights: dict[str, np.ndarray]) -> None:
        """Take over weights from :meth:`get_weights`."""
        self.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})


def build_network(shape: Architecture, device: str) -> Network:
    """Make a float32 network on ``device``, whose weights are still to be drawn or set."""
    try:
        torch.empty(1, device=device)
    except (AssertionError, ImportError, RuntimeError, TypeError) as error:
        reason = str(error).splitlines()[0]
        raise ValueError(f'device={device!r} cannot be used ({reason}). Try "cpu".') from error
    # PyTorch's own initialisation would advance the caller's random stream.
    with torch.random.fork_rng(devices=[]):
        return Network(shape).to(device, torch.float32)
