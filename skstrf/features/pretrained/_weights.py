"""Load a model's weights, and keep one model at a time in memory."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from packaging.version import Version

from ..._utils import import_optional
from ._source import LOCK, Source

if TYPE_CHECKING:
    from transformers import PreTrainedModel

Loaded = TypeVar("Loaded")

_LOADED: dict[tuple[Any, ...], Any] = {}
# Weights that feed no hidden state: BERT's pooler, and what wav2vec2 masks with in training.
_UNUSED = ("pooler", "masked_spec_embed")


def load_once(load: Callable[..., Loaded], *arguments: object) -> Loaded:
    """Call ``load``, unless the latest model came from the same call."""
    key = (load, *arguments)
    with LOCK:
        if key not in _LOADED:
            _LOADED.clear()  # first, so that a series of checkpoints needs room for only one
            _LOADED[key] = load(*arguments)
        return _LOADED[key]


def load_weights(
    source: Source, auto_class: Any, dtype: str, device: str
) -> "tuple[PreTrainedModel, PreTrainedModel]":
    """Return the network that gives the hidden states, and the whole model with any decoder."""
    torch = import_optional("torch", extra="lm")
    transformers = import_optional("transformers", extra="lm")
    renamed = Version(transformers.__version__) >= Version("4.56")
    options = {"dtype" if renamed else "torch_dtype": getattr(torch, dtype)}
    if source.seed is None:
        whole, report = source.load(auto_class, output_loading_info=True, **options)
    else:
        config = source.load(transformers.AutoConfig)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(source.seed)
            whole = auto_class.from_config(config, trust_remote_code=source.trust_remote_code)
        whole, report = whole.to(getattr(torch, dtype)), {"missing_keys": []}
    network = whole.get_encoder() if hasattr(whole, "encoder") and _has_decoder(whole) else whole
    used = {id(weight) for weight in network.parameters()}
    # Older versions of transformers report names as the model with a head would have them.
    prefix = f"{whole.base_model_prefix}."
    missing = {name.removeprefix(prefix) for name in report["missing_keys"]}
    lacking = [
        name
        for name, weight in whole.named_parameters()
        if name.removeprefix(prefix) in missing
        and id(weight) in used
        and not any(part in name for part in _UNUSED)
    ]
    if lacking:
        raise ValueError(
            f"{source.name} lacks {len(lacking)} of its weights, such as {lacking[0]!r}, which "
            "would be left random. Check that its config.json belongs to its weights."
        )
    network.to(device).eval()
    return network, whole


def _has_decoder(model: "PreTrainedModel") -> bool:
    return bool(model.config.is_encoder_decoder or hasattr(model, "decoder"))
