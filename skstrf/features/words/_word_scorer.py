"""Run a causal language model along a text of any length, and give each word its values."""

import inspect
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._utils import progress_bar
from ..pretrained._cache import ModelCache, digest
from ..pretrained._source import Source, check_finite
from . import _hugging_face as hf
from . import _networks

if TYPE_CHECKING:
    from torch import Tensor

#: The name, beside the layers' numbers, of the array that holds surprisal and entropy.
BITS = "bits"
#: The name of the array that holds the model's input vectors.
STATIC = "static"
_LOGITS_AT_ONCE = 2**20  # 4 MB of float32, so that a softmax stays in the processor's cache


def windows(n_tokens: int, context: int, stride: int) -> Iterator[tuple[int, int, int]]:
    """Yield each pass's first token, its first token that no earlier pass had, and its end.

    A pass also holds the start token. The borders do not depend on how the text goes on.
    """
    begin = done = 0
    while done < n_tokens:
        end = min(begin + context - 1, n_tokens)
        yield begin, done, end
        begin, done = begin + stride, end


@dataclass(frozen=True)
class WordScorer:
    """Everything that decides a word's values, and so the key of the cache."""

    model: Source
    tokenizer: Source
    context: int
    stride: int
    pooling: str
    dtype: str

    @property
    def settings(self) -> dict[str, Any]:
        """Describe this scorer for the key of a cache."""
        return vars(self) | {"model": self.model.settings, "tokenizer": self.tokenizer.settings}

    def measure(self, name: str, device: str, cache: ModelCache) -> Any:
        """Check the model against the settings, and give its ``widths`` or ``static_width``."""

        def measure() -> dict[str, Any]:
            network, facts = _networks.load_network(self.model, self.dtype, device, causal=True)
            limit = hf.token_limit(hf.load_tokenizer(self.tokenizer), network.config)
            if self.context > limit:
                raise ValueError(
                    f"{self.model.name} takes at most {limit} tokens at once, but context is "
                    f"{self.context}. Pass context={limit} or less."
                )
            return {
                "widths": facts["widths"][: len(facts["widths"]) - facts["has_last_block"]],
                "static_width": _networks.input_vectors(network, [0]).shape[-1],
            }

        return cache.facts([name], measure)[name]

    def score(
        self,
        words: list[str],
        wanted: dict[str | int, int],
        *,
        device: str,
        cache: ModelCache,
        progress: bool,
    ) -> dict[str | int, np.ndarray]:
        """Return (n_words, width) for each of ``wanted``, which maps the parts to widths.

        Parts are `BITS`, `STATIC` and layers. Each word comes with its leading space, if any.
        """
        if not words:
            return {part: np.zeros((0, width), np.float32) for part, width in wanted.items()}
        text, results = digest(words), {}
        for part, width in wanted.items():
            if (known := cache.get(f"{text} {part}", (len(words), width))) is not None:
                results[part] = known
        if missing := {part: width for part, width in wanted.items() if part not in results}:
            for part, values in self._compute(words, missing, device, progress).items():
                check_finite(values, self.model, self.dtype)
                cache.put(f"{text} {part}", values)
                results[part] = values
        return results

    def _compute(
        self, words: list[str], wanted: dict[str | int, int], device: str, progress: bool
    ) -> dict[str | int, np.ndarray]:
        network, _ = _networks.load_network(self.model, self.dtype, device, causal=True)
        start, _ = hf.special_tokens(self.tokenizer)
        # Word by word, so that no token spans two words or depends on the next one.
        pieces = hf.tokenize_pieces(hf.load_tokenizer(self.tokenizer), words)
        counts = np.array([len(piece) for piece in pieces])
        if not counts.all():
            raise ValueError(f"The word {words[counts.argmin()]!r} has no tokens. Remove its row.")
        tokens = [token for piece in pieces for token in piece]
        owner = np.repeat(np.arange(len(words)), counts)
        is_first, is_last = np.diff(owner, prepend=-1) > 0, np.diff(owner, append=len(words)) > 0
        # Each token's share in its word's embedding, and in its surprisal and entropy.
        pooled = {"mean": 1 / counts[owner], "first": is_first, "last": is_last}[self.pooling]
        shares = {part: pooled[:, None] for part in wanted}
        shares[BITS] = np.column_stack([np.ones(len(owner)), is_first])
        results = {part: np.zeros((len(words), n), np.float32) for part, n in wanted.items()}
        if STATIC in wanted:
            vectors = _networks.input_vectors(network, tokens).float().cpu().numpy()
            np.add.at(results[STATIC], owner, vectors * shares[STATIC].astype(np.float32))
        contextual = {part: result for part, result in results.items() if part != STATIC}

        # The output head is half of a small model's work, and only the new tokens need it.
        accepted = inspect.signature(network.forward).parameters
        passes = list(windows(len(tokens), self.context, self.stride)) if contextual else []
        for begin, new, end in progress_bar(passes, desc="Reading", enabled=progress):
            n_new = end - new
            options = {"logits_to_keep": n_new + 1 if BITS in wanted else 1, "use_cache": False}
            options = {name: value for name, value in options.items() if name in accepted}
            layers, _, logits = _networks.forward(network, [[start, *tokens[begin:end]]], **options)
            for part, result in contextual.items():
                if isinstance(part, int):
                    values = layers[part][0, -n_new:].float().cpu().numpy()
                else:
                    values = _bits(logits[0, -n_new - 1 : -1], tokens[new:end])
                np.add.at(result, owner[new:end], values * shares[part][new:end].astype(np.float32))
        return results


def _bits(logits: "Tensor", tokens: list[int]) -> np.ndarray:
    """Return each token's surprisal, and the entropy of the prediction that it met, in bits."""
    nats: list[tuple[float, float]] = []
    step = max(_LOGITS_AT_ONCE // logits.shape[1], 1)
    for row in range(0, len(tokens), step):
        log_p, seen = logits[row : row + step].float().log_softmax(dim=1), tokens[row : row + step]
        # A token that the model rules out has log_p = -inf, and adds nothing to the entropy.
        entropy = (log_p.exp() * log_p).nansum(dim=1)
        nats += zip(log_p[range(len(seen)), seen].tolist(), entropy.tolist(), strict=True)
    return -np.array(nats) / np.log(2)
