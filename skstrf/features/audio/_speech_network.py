"""Run a speech model on windows of a sound, each of which ends where its frame does."""

import math
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._engine import n_frames
from ..._utils import import_optional, progress_bar
from ..pretrained._source import LOCK, Source
from ..pretrained._weights import load_once, load_weights
from ._sounds import resample

if TYPE_CHECKING:
    from torch import Tensor
    from transformers import PreTrainedModel, SequenceFeatureExtractor

_FAMILIES = ("whisper", "wav2vec2", "hubert", "wavlm")
_ROUNDING = 1e-6  # of a count of samples or steps


class _DeepEnough(Exception):
    """Ends a pass whose later blocks nobody asked for."""


@dataclass(frozen=True)
class SpeechNetwork:
    """A loaded model, and how its states lie on the sound."""

    network: "PreTrainedModel"
    extractor: "SequenceFeatureExtractor"
    #: The module that holds the blocks.
    encoder: "PreTrainedModel"
    #: Samples from one state to the next.
    hop: int
    #: Samples that a window needs beyond whole hops, for its last state to be about its last hop.
    extra: int
    #: The most seconds that one pass takes.
    longest: float

    @staticmethod
    def load(source: Source, dtype: str, device: str) -> "SpeechNetwork":
        """Load a model, unless it is the latest one."""
        return load_once(_load, source, dtype, device)

    def states(self, windows: list[np.ndarray], layers: Sequence[int]) -> "dict[int, Tensor]":
        """Return some hidden states, each (n_windows, n_states, width)."""
        torch = import_optional("torch", extra="lm")
        # The extractor scales each window on its own, and fills Whisper's 30 s with silence.
        inputs = self.extractor(
            windows, sampling_rate=self.extractor.sampling_rate, return_tensors="pt"
        )[self.extractor.model_input_names[0]]
        found = {}

        def keep(layer: int, module: object, given: Any, output: Any = None) -> None:
            found[layer] = (given if output is None else output)[0].clone()
            if len(found) == len(layers):
                raise _DeepEnough

        blocks = self.encoder.layers
        with LOCK, torch.no_grad(), ExitStack() as hooks, suppress(_DeepEnough):
            for layer in layers:
                hooks.enter_context(
                    blocks[layer].register_forward_pre_hook(partial(keep, layer))
                    if layer < len(blocks)
                    else self.encoder.register_forward_hook(partial(keep, layer))
                )
            self.network(inputs.to(self.network.device, self.network.dtype))
        return found

    def frames(
        self,
        audio: np.ndarray,
        rate: float,
        layers: Sequence[int],
        *,
        sfreq_out: float,
        context: float,
        batch_size: int,
        progress: bool,
    ) -> dict[int, np.ndarray]:
        """Return (n_frames, width) for each layer, from mono audio at ``rate`` Hz."""
        torch = import_optional("torch", extra="lm")
        own_rate, count = self.extractor.sampling_rate, n_frames(len(audio), rate, sfreq_out)
        n_states = round(context * own_rate / self.hop)
        size = n_states * self.hop + self.extra
        # A long frame takes several steps, so that every state has half the context before it.
        steps = math.ceil(2 / (sfreq_out * context) - _ROUNDING) or 1
        per_step = own_rate / self.hop / (sfreq_out * steps)
        shares = np.clip(per_step - np.arange(n_states)[::-1], 0, 1)
        shares = torch.tensor(shares / shares.sum() / steps, dtype=torch.float32)
        ends = (np.arange(1, count * steps + 1) * rate / (sfreq_out * steps) + _ROUNDING).astype(
            int
        )
        # All windows are equally long, so a state's position says nothing of the time in the sound.
        length = math.ceil(size * rate / own_rate)
        padded = np.pad(audio, (length, max(ends[-1] - len(audio), 0)))
        width = self.network.config.hidden_size
        results = {layer: np.zeros((count, width), np.float32) for layer in layers}
        with progress_bar(desc="Listening", total=len(ends), enabled=progress) as bar:
            for first in range(0, len(ends), batch_size):
                # Cut first: the resampling filter reaches forward in time.
                cut = [padded[end : end + length] for end in ends[first : first + batch_size]]
                windows = [resample(one, rate, own_rate)[-size:].astype(np.float32) for one in cut]
                owners = np.arange(first, first + len(cut)) // steps
                for layer, states in self.states(windows, layers).items():
                    means = shares.to(states.device) @ states[:, :n_states].float()
                    np.add.at(results[layer], owners, means.cpu().numpy())
                bar.update(len(cut))
        return results


def _load(source: Source, dtype: str, device: str) -> SpeechNetwork:
    transformers = import_optional("transformers", extra="lm")
    config = source.load(transformers.AutoConfig)
    if config.model_type not in _FAMILIES:
        raise ValueError(
            f"{source.name} is of the type {config.model_type!r}. Use a speech model of one of the "
            f"types {', '.join(_FAMILIES)}, such as 'openai/whisper-tiny'."
        )
    try:
        extractor = source.load(transformers.AutoFeatureExtractor)
    except (OSError, ValueError) as error:
        raise ValueError(
            f"{source.name} does not say how its sound is prepared. Save its feature extractor "
            f"beside it, as preprocessor_config.json. Loading it gave: {error}"
        ) from error
    network, _ = load_weights(source, transformers.AutoModel, dtype, device)
    if config.model_type == "whisper":
        hop = 2 * extractor.hop_length  # state k is centred on sample k * hop
        return SpeechNetwork(network, extractor, network, hop, -hop // 2, extractor.chunk_length)
    hops = np.cumprod([1, *config.conv_stride])
    span = 1 + int((np.array(config.conv_kernel) - 1) @ hops[:-1])
    hop = int(hops[-1])
    return SpeechNetwork(network, extractor, network.encoder, hop, span - hop, math.inf)
