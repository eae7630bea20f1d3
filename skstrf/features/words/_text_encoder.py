"""Run a language model on separate texts, and pool each one's hidden states."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._utils import progress_bar
from ..pretrained._cache import ModelCache, key_of
from ..pretrained._source import LOCK, Source, check_finite
from . import _hugging_face as hf
from . import _networks

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Encoder:
    """Everything that decides a text's pooled states, and so the key of the cache."""

    model: Source
    tokenizer: Source
    pooling: str
    add_special_tokens: bool
    start_token: bool
    max_length: int | None
    dtype: str

    @property
    def _keeps_end(self) -> bool:
        return self.pooling == "last" and self.max_length is not None

    @property
    def settings(self) -> dict[str, Any]:
        """Describe this encoder. Options that are off are left out, so stored caches stay valid."""
        options = {"start_token": self.start_token, "keeps_end": self._keeps_end}
        return {
            "model": self.model.settings,
            "tokenizer": self.tokenizer.settings,
            "pooling": self.pooling,
            "add_special_tokens": self.add_special_tokens,
            "max_length": self.max_length,
            "dtype": self.dtype,
        } | {name: True for name, is_on in options.items() if is_on}

    @property
    def key(self) -> str:
        """Name this encoder's entries in the caches."""
        return key_of(self.settings)

    def describe(self, device: str, cache: ModelCache) -> dict[str, Any]:
        """Give ``widths`` of the hidden states, ``has_last_block`` and ``n_parameters``."""
        return cache.facts(
            ("widths", "has_last_block", "n_parameters"),
            lambda: _networks.load_network(self.model, self.dtype, device)[1],
        )

    def tokenize(self, texts: list[str]) -> list[list[int]]:
        """Return the tokens that the model is given for each text."""
        if not self.start_token:
            side = {"truncation_side": "left"} if self._keeps_end else {}
            cut = {"truncation": True, "max_length": self.max_length} if self.max_length else {}
            with LOCK:
                tokenizer = hf.load_tokenizer(self.tokenizer, **side)
                tokens = tokenizer(texts, add_special_tokens=self.add_special_tokens, **cut)
            return tokens["input_ids"]
        start, end = hf.special_tokens(self.tokenizer)
        end = end if self.add_special_tokens else []
        pieces = [" " + text.removeprefix(" ") for text in texts]
        bodies = hf.tokenize_pieces(hf.load_tokenizer(self.tokenizer), pieces)
        if self.max_length is not None:
            room = max(self.max_length - 1 - len(end), 1)
            bodies = [ids[-room:] if self._keeps_end else ids[:room] for ids in bodies]
        return [[start, *ids, *end] if ids else [] for ids in bodies]

    def encode(
        self,
        texts: list[str],
        size: int,
        *,
        batch_size: int,
        device: str,
        cache: ModelCache,
        progress: bool,
    ) -> Iterator[tuple[str, np.ndarray]]:
        """Yield each distinct text with its ``size`` values: all layers, then the last block."""
        missing = []
        for text in dict.fromkeys(texts):
            if (states := cache.get(text, (size,))) is None:
                missing.append(text)
            else:
                yield text, states
        if not missing:
            return

        network, _ = _networks.load_network(self.model, self.dtype, device)
        limit = hf.token_limit(hf.load_tokenizer(self.tokenizer), network.config)
        tokens = dict(zip(missing, self.tokenize(missing), strict=True))
        # Only texts of one length share a batch. With no padding, none can leak into a model
        # that ignores the attention mask, and no padding token is needed.
        by_length = defaultdict(list)
        for text, ids in tokens.items():
            if not 1 <= len(ids) <= limit:
                advice = f"Split it, or pass max_length={limit} to cut it." if ids else "Drop it."
                raise ValueError(
                    f"The text {text[:40]!r} has {len(ids)} tokens, but {self.model.name} takes "
                    f"1 to {limit}. {advice}"
                )
            by_length[len(ids)].append(text)
        with progress_bar(total=len(missing), desc="Embedding", enabled=progress) as bar:
            for group in by_length.values():
                for start in range(0, len(group), batch_size):
                    batch = group[start : start + batch_size]
                    layers, last_block, _ = _networks.forward(
                        network, [tokens[text] for text in batch]
                    )
                    pooled = np.hstack([self._pool(layer) for layer in [*layers, *last_block]])
                    check_finite(pooled, self.model, self.dtype)
                    for text, row in zip(batch, pooled, strict=True):
                        cache.put(text, row[:size].copy())
                        yield text, row[:size]
                    bar.update(len(batch))

    def _pool(self, states: "Tensor") -> np.ndarray:
        states = states[:, int(self.start_token) :]
        if self.pooling == "mean":
            return states.float().mean(dim=1).cpu().numpy()
        return states[:, 0 if self.pooling == "first" else -1].float().cpu().numpy()
