"""Run a Hugging Face model on texts, and remember the pooled hidden states."""

import hashlib
import json
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from cachetools import LRUCache
from packaging.version import Version

from ..._utils import atomic_path, import_optional, progress_bar

_FORMAT = 1  # of the cache; raise it whenever the stored numbers change meaning
# Threads share the loaded model, its hook and the memory cache.
_LOCK = threading.RLock()
_MEMORY: LRUCache[str, np.ndarray] = LRUCache(256 * 2**20, getsizeof=lambda array: array.nbytes)
_LOADED: dict[tuple[Any, ...], tuple[Any, Any]] = {}  # one model at a time


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


@dataclass(frozen=True)
class Source:
    """A hub repository or a folder, and the exact state that it was found in."""

    name: str
    revision: str | None
    version: str
    #: The copy in the hub's cache, if only that may be read. It changes no result.
    cached: str | None = field(default=None, compare=False)

    @classmethod
    def resolve(cls, name: str, revision: str | None, marker: str, *, download: bool) -> "Source":
        """Find the commit that holds the file ``marker``, or fingerprint the folder."""
        folder = Path(name).expanduser()
        if not folder.is_dir():
            snapshot = _hub_snapshot(name, revision, marker, download)
            return cls(name, revision, snapshot.name, None if download else str(snapshot))
        if revision is not None:
            raise ValueError(f"{name} is a folder, which has no revision {revision!r}. Drop it.")
        files = sorted(path for path in folder.iterdir() if path.is_file())
        state = [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in files]
        return cls(str(folder.resolve()), None, _digest(state))

    def load(self, auto_class: Any, **options: Any) -> Any:
        """Load through one of transformers' auto classes. No code from the repository is run."""
        name, revision = (self.cached, None) if self.cached else (self.name, self.revision)
        return auto_class.from_pretrained(
            name, revision=revision, trust_remote_code=False, **options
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


@dataclass(frozen=True)
class Encoder:
    """Everything that decides a text's pooled states, and so the key of the cache."""

    model: Source
    tokenizer: Source
    pooling: str
    add_special_tokens: bool
    max_length: int | None
    dtype: str

    @property
    def key(self) -> str:
        """Name this encoder's entries in the caches."""
        return f"v{_FORMAT}-{_digest(self._settings())}"

    def _settings(self) -> dict[str, Any]:
        return asdict(self, dict_factory=lambda items: {k: v for k, v in items if k != "cached"})

    def describe(self, device: str, cache_dir: Path | None) -> dict[str, Any]:
        """Give ``widths`` of the hidden states, ``has_last_block`` and ``n_parameters``."""
        path = cache_dir / self.key / "model.json" if cache_dir else None
        if path:
            with suppress(FileNotFoundError, ValueError, KeyError, TypeError):
                stored = json.loads(path.read_text())
                return {name: stored[name] for name in ("widths", "has_last_block", "n_parameters")}
        with _LOCK:
            _, facts = self._network(device)
        if path:
            with atomic_path(path) as temporary:
                temporary.write_text(json.dumps(self._settings() | facts))
        return facts

    def encode(
        self,
        texts: list[str],
        size: int,
        *,
        batch_size: int,
        device: str,
        cache_dir: Path | None,
        progress: bool,
    ) -> Iterator[tuple[str, np.ndarray]]:
        """Yield each distinct text with its ``size`` values: all layers, then the last block."""
        key, missing = self.key, []

        def keep(text: str, states: np.ndarray, write: bool) -> None:
            with _LOCK:
                _MEMORY[key + text] = states
            if cache_dir and write:
                with atomic_path(cache_dir / key / f"{_digest(text)}.npy") as temporary:
                    np.save(temporary, states)

        for text in dict.fromkeys(texts):
            stored = _read(cache_dir / key / f"{_digest(text)}.npy", size) if cache_dir else None
            with _LOCK:
                states = _MEMORY.get(key + text) if stored is None else stored
            if states is None:
                missing.append(text)
            else:
                keep(text, states, write=stored is None)
                yield text, states
        if not missing:
            return

        with _LOCK:
            network, _ = self._network(device)
            tokens = self._tokenize(missing, network.config)
        # Only texts of one length share a batch. With no padding, none can leak into a model
        # that ignores the attention mask, and no padding token is needed.
        by_length = defaultdict(list)
        for text, ids in tokens.items():
            by_length[len(ids)].append(text)
        with progress_bar(total=len(missing), desc="Embedding", enabled=progress) as bar:
            for group in by_length.values():
                for start in range(0, len(group), batch_size):
                    batch = group[start : start + batch_size]
                    layers, last_block = _forward(network, [tokens[text] for text in batch])
                    pooled = np.hstack([self._pool(layer) for layer in [*layers, *last_block]])
                    if not np.isfinite(pooled).all():
                        raise ValueError(
                            f"{self.model.name} gave NaN or infinite states in {self.dtype}. Try "
                            "dtype='float32'; if that fails too, the checkpoint is damaged."
                        )
                    for text, row in zip(batch, pooled, strict=True):
                        keep(text, row[:size].copy(), write=True)
                        yield text, row[:size]
                    bar.update(len(batch))

    def _pool(self, states: Any) -> np.ndarray:
        if self.pooling == "mean":
            return states.float().mean(dim=1).cpu().numpy()
        return states[:, 0 if self.pooling == "first" else -1].float().cpu().numpy()

    def _tokenize(self, texts: list[str], config: Any) -> dict[str, list[int]]:
        tokenizer = _load_tokenizer(self.tokenizer)
        options = {"truncation": True, "max_length": self.max_length} if self.max_length else {}
        tokens = tokenizer(texts, add_special_tokens=self.add_special_tokens, **options)
        positions = getattr(config, "max_position_embeddings", None) or 0
        limit = min(tokenizer.model_max_length, positions if positions > 0 else np.inf)
        for text, ids in zip(texts, tokens["input_ids"], strict=True):
            if not 1 <= len(ids) <= limit:
                advice = f"Split it, or pass max_length={limit} to cut it." if ids else "Drop it."
                raise ValueError(
                    f"The text {text[:40]!r} has {len(ids)} tokens, but {self.model.name} takes "
                    f"1 to {limit}. {advice}"
                )
        return dict(zip(texts, tokens["input_ids"], strict=True))

    def _network(self, device: str) -> tuple[Any, dict[str, Any]]:
        key = (self.model, self.dtype, device)
        if key not in _LOADED:
            _LOADED.clear()  # first, so that a series of checkpoints needs room for only one
            _LOADED[key] = _load_network(*key)
        return _LOADED[key]


def _read(path: Path, size: int) -> np.ndarray | None:
    """Read a cached text. A damaged file counts as absent, and is then written again."""
    with suppress(OSError, ValueError, EOFError):
        states = np.load(path, allow_pickle=False)
        if states.shape == (size,) and states.dtype == np.float32:
            return states
    return None


@lru_cache(maxsize=1)
def _load_tokenizer(source: Source) -> Any:
    advice = f"{source.name} has no usable tokenizer. Name one with tokenizer="
    try:
        tokenizer = source.load(import_optional("transformers", extra="lm").AutoTokenizer)
    except (OSError, TypeError, ValueError) as error:
        raise ValueError(f"{advice}. Loading it gave: {error}") from error
    # Some versions of transformers build an empty tokenizer when its files are absent.
    if len(tokenizer) <= len(set(tokenizer.all_special_tokens)):
        raise ValueError(f"{advice}.")
    return tokenizer


def _load_network(source: Source, dtype: str, device: str) -> tuple[Any, dict[str, Any]]:
    torch = import_optional("torch", extra="lm")
    transformers = import_optional("transformers", extra="lm")
    renamed = Version(transformers.__version__) >= Version("4.56")
    options = {"dtype" if renamed else "torch_dtype": getattr(torch, dtype)}
    whole, report = source.load(transformers.AutoModel, output_loading_info=True, **options)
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
    layers, last_block = _forward(network, [[0] * 8])
    return network, {
        "widths": [layer.shape[-1] for layer in [*layers, *last_block]],
        "has_last_block": bool(last_block),
        "n_parameters": _count_parameters(whole),
    }


def _has_decoder(model: Any) -> bool:
    return bool(model.config.is_encoder_decoder or hasattr(model, "decoder"))


def _count_parameters(model: Any) -> int:
    """Count as the model's makers do: with its output head, and tied weights once."""
    torch = import_optional("torch", extra="lm")
    transformers = import_optional("transformers", extra="lm")
    published = getattr(transformers, (model.config.architectures or [""])[0], None)
    if published is not None and not isinstance(model, published):
        with torch.device("meta"):  # shapes only
            model = published(model.config)
        model.tie_weights()
    return sum(weight.numel() for weight in model.parameters())


def _forward(network: Any, tokens: list[list[int]]) -> tuple[list[Any], list[Any]]:
    """Return the hidden states, and the last block's own output if that block can be found."""
    torch = import_optional("torch", extra="lm")
    depth = getattr(network.config, "num_hidden_layers", None)
    stacks = (m for m in network.modules() if isinstance(m, torch.nn.ModuleList))
    blocks = next((stack for stack in stacks if len(stack) == depth), None)
    outputs: list[Any] = []

    def record(module: Any, inputs: Any, output: Any) -> None:
        outputs[:] = [(output[0] if isinstance(output, tuple | list) else output).clone()]

    ids = torch.tensor(tokens, device=next(network.parameters()).device)
    with _LOCK, torch.no_grad():
        hook = blocks[-1].register_forward_hook(record) if blocks else None
        try:
            result = network(
                input_ids=ids,
                attention_mask=torch.ones_like(ids),
                output_hidden_states=True,
                return_dict=True,
            )
        finally:
            if hook:
                hook.remove()
    return list(result.hidden_states), [out for out in outputs if out.shape[:2] == ids.shape]
