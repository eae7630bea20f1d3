"""Find Hugging Face models, and load their tokenizers."""

import json
import os
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache, partial
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._utils import check_choice, check_flag, import_optional
from ._model_cache import digest

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator
    from transformers import PretrainedConfig, PreTrainedTokenizerBase

#: Threads share the loaded model, its hook and the tokenizer.
LOCK = threading.RLock()
# transformers' own lists of these models' states or blocks are not in the usual order. Their
# caches have a key of their own, so that states stored in that order are never read.
_REORDERED = {"mamba", "mamba2", "falcon_mamba", "rwkv", "xlstm", "xlm", "flaubert"}


@dataclass(frozen=True)
class Source:
    """A hub repository or a folder, and the exact state that it was found in."""

    name: str
    revision: str | None
    version: str
    trust_remote_code: bool = False
    #: The copy in the hub's cache, if only that may be read. It changes no result.
    cached: str | None = field(default=None, compare=False)
    is_reordered: bool = False
    #: If given, the weights are drawn from it and not loaded.
    seed: int | None = None

    @classmethod
    def resolve(
        cls, name: str, revision: str | None, marker: str, *, download: bool, trust: bool
    ) -> "Source":
        """Find the commit that holds the file ``marker``, or fingerprint the folder."""
        folder = Path(name).expanduser()
        if not folder.is_dir():
            snapshot = _hub_snapshot(name, revision, marker, download)
            cached = None if download else str(snapshot)
            return cls(name, revision, snapshot.name, trust, cached, _is_reordered(snapshot))
        if revision is not None:
            raise ValueError(f"{name} is a folder, which has no revision {revision!r}. Drop it.")
        files = sorted(path for path in folder.iterdir() if path.is_file())
        state = [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in files]
        return cls(str(folder.resolve()), None, digest(state), trust, None, _is_reordered(folder))

    @property
    def settings(self) -> dict[str, Any]:
        """Describe this source for the key of a cache."""
        found: dict[str, Any] = {
            "name": self.name,
            "revision": self.revision,
            "version": self.version,
        }
        flags = {"trust_remote_code": self.trust_remote_code, "reordered": self.is_reordered}
        if self.seed is not None:  # another version may draw other weights from the same seed
            found["untrained"] = [self.seed, *map(metadata.version, ["torch", "transformers"])]
        return found | {name: True for name, is_on in flags.items() if is_on}

    def load(self, auto_class: Any, **options: Any) -> Any:
        """Load through one of transformers' auto classes."""
        name, revision = (self.cached, None) if self.cached else (self.name, self.revision)
        return auto_class.from_pretrained(
            name, revision=revision, trust_remote_code=self.trust_remote_code, **options
        )


def _is_reordered(folder: Path) -> bool:
    with suppress(OSError, ValueError):
        return json.loads((folder / "config.json").read_bytes()).get("model_type") in _REORDERED
    return False


def find_sources(step: "BaseEstimator") -> tuple[Source, Source]:
    """Check the parameters that the language-model steps share; find the model and tokenizer."""
    check_choice(step.pooling, "pooling", ("mean", "last", "first"))
    check_choice(step.dtype, "dtype", ("float32", "bfloat16", "float16"))
    check_flag(step.trust_remote_code, "trust_remote_code")
    resolve = partial(
        Source.resolve, download=bool(step.download), trust=bool(step.trust_remote_code)
    )
    model = resolve(os.fspath(step.model), step.revision, "config.json")
    if step.tokenizer is None:
        return model, model
    return model, resolve(os.fspath(step.tokenizer), None, "tokenizer_config.json")


def read_layers(layer: Any, n_layers: int, model: Any) -> list[int]:
    """Turn an index, a list of them or "all" into non-negative indices."""
    everything = isinstance(layer, str) and layer == "all"
    layers = np.atleast_1d(range(n_layers) if everything else layer)
    if (
        layers.dtype.kind not in "iu"
        or layers.ndim != 1
        or not ((-n_layers <= layers) & (layers < n_layers)).all()
    ):
        raise ValueError(
            f"{model} has layers 0 to {n_layers - 1}, so layer must be one of them, a list of "
            f"them or 'all'; got {layer!r}."
        )
    return (layers % n_layers).tolist()


def check_finite(values: np.ndarray, source: Source, dtype: str) -> None:
    """Raise if a model's output has overflowed."""
    if not np.isfinite(values).all():
        raise ValueError(
            f"{source.name} gave NaN or infinite states in {dtype}. Try dtype='float32'; if that "
            "fails too, the checkpoint is damaged."
        )


@lru_cache(maxsize=1024)
def _hub_snapshot(name: str, revision: str | None, marker: str, download: bool) -> Path:
    """Return the folder of the hub's cache that holds ``marker``, named after its commit."""
    hub = import_optional("huggingface_hub", extra="lm")
    try:
        path = hub.hf_hub_download(name, marker, revision=revision, local_files_only=not download)
        return Path(path).parent
    except Exception as error:  # the hub's errors share no base class across its versions
        if not download:
            raise FileNotFoundError(
                f"{name!r} is not a folder, nor in Hugging Face's cache at revision "
                f"{revision or 'main'!r}, and downloading is off. Use it once where there is a "
                "connection, or pass a folder that holds the model."
            ) from error
        raise OSError(
            f"{name!r} is not a folder, and its {marker} could not be had from the Hugging Face "
            f"hub at revision {revision or 'main'!r}. Check the name, the revision and the "
            f"connection, or pass a folder that holds the model. The hub said: {error}"
        ) from error


@lru_cache(maxsize=1)
def load_tokenizer(source: Source, **options: Any) -> "PreTrainedTokenizerBase":
    """Load a tokenizer, or say that the source has none."""
    advice = f"{source.name} has no usable tokenizer. Name one with tokenizer="
    transformers = import_optional("transformers", extra="lm")
    try:
        tokenizer = source.load(transformers.AutoTokenizer, **options)
    except (OSError, TypeError, ValueError) as error:
        raise ValueError(f"{advice}. Loading it gave: {error}") from error
    # Some versions of transformers build an empty tokenizer when its files are absent.
    if len(tokenizer) <= len(set(tokenizer.all_special_tokens)):
        raise ValueError(f"{advice}.")
    return tokenizer


def tokenize_pieces(tokenizer: "PreTrainedTokenizerBase", pieces: list[str]) -> list[list[int]]:
    """Tokenize each piece as it would be inside a text, with no special tokens."""
    # Some tokenizers add a space at the start of a text, so the pieces follow a line break.
    options = {"add_special_tokens": False, "verbose": False}
    with LOCK:
        lead, *tokens = tokenizer(["\n", *(f"\n{p}" for p in pieces)], **options)["input_ids"]
        return [
            ids[len(lead) :] if ids[: len(lead)] == lead else tokenizer.encode(piece, **options)
            for piece, ids in zip(pieces, tokens, strict=True)
        ]


def special_tokens(source: Source) -> tuple[int, list[int]]:
    """Return the token that starts a text, and those that the tokenizer adds at its end."""
    tokenizer = load_tokenizer(source)
    with LOCK:
        probe = tokenizer("a", return_special_tokens_mask=True)
    ids, added = probe["input_ids"], probe["special_tokens_mask"]
    candidates = [
        ids[0] if added[0] else None,
        tokenizer.bos_token_id,
        tokenizer.eos_token_id,  # in training it separated the texts
    ]
    if (start := next((token for token in candidates if token is not None), None)) is None:
        raise ValueError(
            f"The tokenizer of {source.name} has no token that starts or ends a text. Set its "
            "bos_token and save it again, or name another with tokenizer=. LanguageModelEmbedder "
            "also takes start_token=False."
        )
    return start, ids[len(ids) - added[::-1].index(0) :]


def token_limit(tokenizer: "PreTrainedTokenizerBase", config: "PretrainedConfig") -> float:
    """Return the most tokens that a model takes in one pass."""
    positions = getattr(config, "max_position_embeddings", None) or 0
    return min(tokenizer.model_max_length, positions if positions > 0 else np.inf)
