"""Find, load and run Hugging Face models and their tokenizers."""

import os
import threading
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from packaging.version import Version

from ..._utils import check_choice, check_flag, import_optional
from ._model_cache import digest

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator
    from torch import Tensor
    from transformers import PretrainedConfig, PreTrainedModel, PreTrainedTokenizerBase

#: Threads share the loaded model, its hook and the tokenizer.
LOCK = threading.RLock()
_LOADED: dict[tuple[Any, ...], tuple[Any, Any]] = {}  # one model at a time
_PROBE_LENGTH = 8  # tokens, in the pass that measures a model as it is loaded
# A causal model's earlier states move only by rounding when a later token changes. As a share of
# that token's own change, this is above rounding in float32 and far below BERT's.
_READS_AHEAD = 1e-4


@dataclass(frozen=True)
class Source:
    """A hub repository or a folder, and the exact state that it was found in."""

    name: str
    revision: str | None
    version: str
    trust_remote_code: bool = False
    #: The copy in the hub's cache, if only that may be read. It changes no result.
    cached: str | None = field(default=None, compare=False)

    @classmethod
    def resolve(
        cls, name: str, revision: str | None, marker: str, *, download: bool, trust: bool
    ) -> "Source":
        """Find the commit that holds the file ``marker``, or fingerprint the folder."""
        folder = Path(name).expanduser()
        if not folder.is_dir():
            snapshot = _hub_snapshot(name, revision, marker, download)
            return cls(name, revision, snapshot.name, trust, None if download else str(snapshot))
        if revision is not None:
            raise ValueError(f"{name} is a folder, which has no revision {revision!r}. Drop it.")
        files = sorted(path for path in folder.iterdir() if path.is_file())
        state = [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in files]
        return cls(str(folder.resolve()), None, digest(state), trust)

    @property
    def settings(self) -> dict[str, Any]:
        """Describe this source for the key of a cache."""
        trusted = {"trust_remote_code": True} if self.trust_remote_code else {}
        return {"name": self.name, "revision": self.revision, "version": self.version} | trusted

    def load(self, auto_class: Any, **options: Any) -> Any:
        """Load through one of transformers' auto classes."""
        name, revision = (self.cached, None) if self.cached else (self.name, self.revision)
        return auto_class.from_pretrained(
            name, revision=revision, trust_remote_code=self.trust_remote_code, **options
        )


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
            "bos_token and save it again, or name another with tokenizer=."
        )
    return start, ids[len(ids) - added[::-1].index(0) :]


def token_limit(tokenizer: "PreTrainedTokenizerBase", config: "PretrainedConfig") -> float:
    """Return the most tokens that a model takes in one pass."""
    positions = getattr(config, "max_position_embeddings", None) or 0
    return min(tokenizer.model_max_length, positions if positions > 0 else np.inf)


def load_network(
    source: Source, dtype: str, device: str, *, causal: bool = False
) -> "tuple[PreTrainedModel, dict[str, Any]]":
    """Return a model, with its output head if ``causal``, and what was measured on loading it.

    That is the ``widths`` of its hidden states, ``has_last_block`` and ``n_parameters``.
    """
    key = (source, dtype, device, causal)
    with LOCK:
        if key not in _LOADED:
            _LOADED.clear()  # first, so that a series of checkpoints needs room for only one
            _LOADED[key] = _load_network(*key)
        return _LOADED[key]


def _auto_class(source: Source, causal: bool) -> Any:
    transformers = import_optional("transformers", extra="lm")
    config = source.load(transformers.AutoConfig)
    remote = getattr(config, "auto_map", None) or {}
    if causal and (
        config.is_encoder_decoder
        or not (type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING or remote)
    ):
        raise _not_causal(source)
    # A repository's own code often offers the model only with its head.
    only_with_head = "AutoModel" not in remote and type(config) not in transformers.MODEL_MAPPING
    return transformers.AutoModelForCausalLM if causal or only_with_head else transformers.AutoModel


def _not_causal(source: Source) -> ValueError:
    return ValueError(
        f"{source.name} is not a causal language model: it does not predict each token from the "
        "earlier ones alone. Use one such as 'distilbert/distilgpt2', or LanguageModelEmbedder."
    )


def _load_network(
    source: Source, dtype: str, device: str, causal: bool
) -> "tuple[PreTrainedModel, dict[str, Any]]":
    torch = import_optional("torch", extra="lm")
    transformers = import_optional("transformers", extra="lm")
    renamed = Version(transformers.__version__) >= Version("4.56")
    options = {"dtype" if renamed else "torch_dtype": getattr(torch, dtype)}
    whole, report = source.load(_auto_class(source, causal), output_loading_info=True, **options)
    network = whole.get_encoder() if hasattr(whole, "encoder") and _has_decoder(whole) else whole
    used = {id(weight) for weight in network.parameters()}
    # Older versions of transformers report names as the model with a head would have them.
    prefix = f"{whole.base_model_prefix}."
    missing = {name.removeprefix(prefix) for name in report["missing_keys"]}
    # Neither the pooler nor a decoder feeds the hidden states.
    lacking = [
        name
        for name, weight in whole.named_parameters()
        if name.removeprefix(prefix) in missing and id(weight) in used and "pooler" not in name
    ]
    if lacking:
        raise ValueError(
            f"{source.name} lacks {len(lacking)} of its weights, such as {lacking[0]!r}, which "
            "would be left random. Check that its config.json belongs to its weights."
        )
    network.to(device).eval()
    layers, last_block, _ = forward(network, [[0] * _PROBE_LENGTH])
    if causal:
        # transformers also loads BERT and its kin as causal models, but they still read ahead.
        changed = forward(network, [[0] * (_PROBE_LENGTH - 1) + [1]])[0][-1]
        moved = (changed - layers[-1])[0].abs().amax(dim=1)
        rounding = max(_READS_AHEAD, 8 * torch.finfo(moved.dtype).eps)
        if moved[:-1].max() > rounding * moved[-1]:
            raise _not_causal(source)
    return network, {
        "widths": [layer.shape[-1] for layer in [*layers, *last_block]],
        "has_last_block": bool(last_block),
        "n_parameters": _count_parameters(whole),
    }


def _has_decoder(model: "PreTrainedModel") -> bool:
    return bool(model.config.is_encoder_decoder or hasattr(model, "decoder"))


def _count_parameters(model: "PreTrainedModel") -> int:
    """Count as the model's makers do: with its output head, and tied weights once."""
    torch = import_optional("torch", extra="lm")
    transformers = import_optional("transformers", extra="lm")
    published = getattr(transformers, (model.config.architectures or [""])[0], None)
    if published is not None and not isinstance(model, published):
        with torch.device("meta"):  # shapes only
            model = published(model.config)
        model.tie_weights()
    return sum(weight.numel() for weight in model.parameters())


def forward(
    network: "PreTrainedModel", tokens: list[list[int]], **options: Any
) -> "tuple[list[Tensor], list[Tensor], Tensor]":
    """Return the hidden states, the last block's own output if it is found, and any logits."""
    torch = import_optional("torch", extra="lm")
    depth = getattr(network.config, "num_hidden_layers", None)
    stacks = (m for m in network.modules() if isinstance(m, torch.nn.ModuleList))
    blocks = next((stack for stack in stacks if len(stack) == depth), None)
    outputs: list[Any] = []

    def record(module: object, inputs: object, output: Any) -> None:
        outputs[:] = [(output[0] if isinstance(output, tuple | list) else output).clone()]

    ids = torch.tensor(tokens, device=next(network.parameters()).device)
    with LOCK, torch.no_grad():
        hook = blocks[-1].register_forward_hook(record) if blocks else None
        try:
            result = network(
                input_ids=ids,
                attention_mask=torch.ones_like(ids),
                output_hidden_states=True,
                return_dict=True,
                **options,
            )
        finally:
            if hook:
                hook.remove()
    last_block = [out for out in outputs if out.shape[:2] == ids.shape]
    return list(result.hidden_states), last_block, getattr(result, "logits", None)
