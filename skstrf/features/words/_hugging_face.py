"""Find language models, and load their tokenizers."""

import os
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._utils import check_choice, check_flag, import_optional
from ..pretrained._source import LOCK, Source

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator
    from transformers import PretrainedConfig, PreTrainedTokenizerBase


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
