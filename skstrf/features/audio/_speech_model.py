"""Sounds to the hidden states of a speech model."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils import Tags

from ..._engine import n_frames
from ..._inputs import SoundLike
from ..._utils import check_choice, check_count, check_flag, check_positive
from ..pretrained._cache import ModelCache
from ..pretrained._source import Source, check_finite, read_layers
from ._base import AudioTransformer
from ._sounds import Sound
from ._speech_network import SpeechNetwork

_SHORTEST_CONTEXT = 0.1  # seconds, which are five states


class SpeechModelEmbedder(AudioTransformer):
    """The hidden states of Whisper's encoder, wav2vec2, HuBERT or WavLM, without the future.

    These models hear all of their input at once. Here each frame gets a pass of its own, over the
    ``context`` seconds that end with it, and is the mean of the states within the frame. So no
    frame depends on later sound, and the cost grows with ``sfreq_out``. Silence stands before and
    after a sound. Nothing is learned from the data. Needs the ``lm`` extra. See
    :ref:`speech_models`.

    Parameters
    ----------
    sfreq : float or None
        Sampling rate of the sounds that are arrays, in Hz. Files and pairs (waveform, sfreq) are
        resampled from their own rate to the model's.
    model : str or path-like, default="openai/whisper-tiny"
        A name on the Hugging Face hub, or a folder.
    layer : int, sequence of int or "all", default=-1
        An index into the model's ``hidden_states``: 0 is the first block's input, and ``k`` is
        block ``k``'s output. Several layers come from one pass, and stand side by side. Blocks
        after the last of them are not run.
    sfreq_out : float, default=10
        Rate of the frames, in Hz; for fMRI, ``1 / tr``. Frame ``i`` starts at ``i / sfreq_out``
        seconds.
    context : float, default=4
        Seconds of sound in one pass, from 0.1, and for Whisper up to 30. A frame that is longer
        than half of this is the mean of several passes.
    untrained : bool, default=False
        Use the model's architecture with fresh random weights, as a control.
    random_state : int, default=0
        The seed of those weights.
    full_scale, channel
        As for :class:`Envelope`.
    batch_size : int, default=4
        Windows that the model takes at once. More need more memory, and suit a GPU.
    revision, device, dtype, download
        As for :class:`LanguageModelEmbedder`.
    cache_dir : str or path-like, optional
        A folder that keeps the results across processes, by model commit, settings and sound.
        With or without it the latest 256 MB stay in memory, so folds do not run the model again.
    progress : bool, default=True
        Whether to show a progress bar for long work.

    Attributes
    ----------
    n_layers_ : int
        The number of hidden states, one more than the number of blocks.
    layers_ : list of int
        The layers of the output, as non-negative indices. Its columns are float32, and are named
        like ``layer2_0``.
    revision_ : str
        The commit on the hub, or a fingerprint of the folder's file names, sizes and times.
    n_features_in_ : int
        Number of audio channels of the first sound.

    Examples
    --------
    This downloads the model on first use::

        whisper = SpeechModelEmbedder(None, "openai/whisper-tiny", layer=2, sfreq_out=1 / 2)
        (frames,) = whisper.fit_transform(["story.wav"])
    """

    n_jobs = None  # PyTorch has threads of its own

    def __init__(
        self,
        sfreq: float | None,
        model: str | os.PathLike[str] = "openai/whisper-tiny",
        *,
        layer: int | Sequence[int] | str = -1,
        sfreq_out: float = 10,
        context: float = 4,
        untrained: bool = False,
        random_state: int = 0,
        full_scale: float | None = None,
        channel: int | None = None,
        batch_size: int = 4,
        revision: str | None = None,
        device: str = "cpu",
        dtype: str = "float32",
        download: bool = True,
        cache_dir: str | os.PathLike[str] | None = None,
        progress: bool = True,
    ) -> None:
        self.sfreq = sfreq
        self.model = model
        self.layer = layer
        self.sfreq_out = sfreq_out
        self.context = context
        self.untrained = untrained
        self.random_state = random_state
        self.full_scale = full_scale
        self.channel = channel
        self.batch_size = batch_size
        self.revision = revision
        self.device = device
        self.dtype = dtype
        self.download = download
        self.cache_dir = cache_dir
        self.progress = progress

    def _resolve(self) -> tuple[Source, ModelCache]:
        """Find the model, and the cache of all that decides a frame."""
        check_choice(self.dtype, "dtype", ("float32", "bfloat16", "float16"))
        check_flag(self.untrained, "untrained")
        check_count(self.batch_size, "batch_size")
        if check_positive(self.context, "context") < _SHORTEST_CONTEXT:
            raise ValueError(f"context must be at least {_SHORTEST_CONTEXT} s; got {self.context}.")
        name, download = os.fspath(self.model), bool(self.download)
        source = Source.resolve(name, self.revision, "config.json", download=download, trust=False)
        if self.untrained:
            source = replace(source, seed=check_count(self.random_state, "random_state", minimum=0))
        rates = {"context": float(self.context), "sfreq_out": float(self.sfreq_out)}
        settings = {"speech_model": source.settings, "dtype": self.dtype, **rates}
        return source, ModelCache(settings, self.cache_dir)

    def _fit_audio(self) -> None:
        source, cache = self._resolve()

        def measure() -> dict[str, Any]:
            loaded = SpeechNetwork.load(source, self.dtype, str(self.device))
            if self.context > loaded.longest:
                raise ValueError(
                    f"{self.model} hears at most {loaded.longest:g} s at once, but context is "
                    f"{self.context:g}. It is in seconds: pass context={loaded.longest:g} or less."
                )
            n_layers = len(loaded.encoder.layers) + 1
            return {"n_layers": n_layers, "width": loaded.network.config.hidden_size}

        facts = cache.facts(["n_layers", "width"], measure)
        self.layers_ = list(dict.fromkeys(read_layers(self.layer, facts["n_layers"], self.model)))
        self.n_layers_, self.revision_ = facts["n_layers"], source.version
        self._width, self._key = facts["width"], cache.key

    def _transform_sound(self, item: SoundLike, index: int) -> tuple[np.ndarray, type]:
        source, cache = self._resolve()
        if cache.key != self._key:
            raise ValueError(f"{self.model} or the settings have changed since fit. Fit again.")
        sound = Sound.read(item, index)
        rate = float(self._own_rate(sound))
        audio = sound.mono(rate, self.full_scale, self.channel).astype(np.float32)
        name = f"{hashlib.sha256(audio.data).hexdigest()} {rate}"
        shape = n_frames(len(audio), rate, self.sfreq_out), self._width
        stored = {layer: cache.get(f"{name} {layer}", shape) for layer in self.layers_}
        frames = {layer: values for layer, values in stored.items() if values is not None}
        if missing := [layer for layer in self.layers_ if layer not in frames]:
            frames |= SpeechNetwork.load(source, self.dtype, str(self.device)).frames(
                audio,
                rate,
                missing,
                sfreq_out=self.sfreq_out,
                context=self.context,
                batch_size=self.batch_size,
                progress=self.progress,
            )
        for layer in missing:
            check_finite(frames[layer], source, self.dtype)
            cache.put(f"{name} {layer}", frames[layer])
        return np.hstack([frames[layer] for layer in self.layers_]), np.float32

    def _names_out(self, names_in: np.ndarray) -> list[str]:
        return [f"layer{layer}_{unit}" for layer in self.layers_ for unit in range(self._width)]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags
