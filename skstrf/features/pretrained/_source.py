"""Find a Hugging Face model, and check what is asked of it and what it gives."""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from ..._utils import import_optional
from ._cache import digest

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
