"""Load a Hugging Face model, and run it for the states of each block."""

from contextlib import ExitStack
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from ..._utils import import_optional
from ..pretrained._source import LOCK, Source
from ..pretrained._weights import load_once, load_weights

if TYPE_CHECKING:
    from torch import Tensor
    from torch.nn import Module
    from transformers import PreTrainedModel
    from transformers.utils import ModelOutput

_BLOCKS: "WeakKeyDictionary[PreTrainedModel, tuple[Module | None, bool]]" = WeakKeyDictionary()
_PROBE_LENGTH = 8  # tokens, in the pass that measures a model as it is loaded
# A causal model's earlier states move only by rounding when a later token changes. As a share of
# that token's own change, this is above rounding in float32 and far below BERT's.
_READS_AHEAD = 1e-4


def load_network(
    source: Source, dtype: str, device: str, *, causal: bool = False
) -> "tuple[PreTrainedModel, dict[str, Any]]":
    """Return a model, with its output head if ``causal``, and what was measured on loading it.

    That is the ``widths`` of its hidden states, ``has_last_block`` and ``n_parameters``.
    """
    return load_once(_load_network, source, dtype, device, causal)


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
    network, whole = load_weights(source, _auto_class(source, causal), dtype, device)
    _BLOCKS[network] = _find_blocks(network)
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


def input_vectors(network: "PreTrainedModel", tokens: list[int] | list[list[int]]) -> "Tensor":
    """Look tokens up in the model's table of vectors, which knows no position."""
    torch = import_optional("torch", extra="lm")
    ids = torch.tensor(tokens, device=next(network.parameters()).device)
    with torch.no_grad():
        return network.get_input_embeddings()(ids)


def _find_blocks(network: "PreTrainedModel") -> "tuple[Module | None, bool]":
    """Return the last block, and whether the model's list of states lacks the first one's input.

    A model may hold several lists that are as long as it is deep, such as its attentions. The
    blocks are the list whose first member gives one of the hidden states.
    """
    torch = import_optional("torch", extra="lm")
    depth = getattr(network.config, "num_hidden_layers", None)
    stacks = [
        m for m in network.modules() if isinstance(m, torch.nn.ModuleList) and len(m) == depth
    ]
    result, outputs = _run(network, [[0] * _PROBE_LENGTH], [stack[0] for stack in stacks])
    for stack in stacks:
        for index, state in enumerate(result.hidden_states[:2]):
            if stack[0] in outputs and torch.equal(outputs[stack[0]], state):
                return stack[-1], index == 0
    return stacks[0][-1] if len(stacks) == 1 else None, False


def _run(
    network: "PreTrainedModel", tokens: list[list[int]], watched: "list[Module]", **options: Any
) -> "tuple[ModelOutput, dict[Module, Tensor]]":
    """Make one pass, and keep the outputs of some modules."""
    torch = import_optional("torch", extra="lm")
    outputs = {}

    def record(module: "Module", inputs: object, output: Any) -> None:
        outputs[module] = (output[0] if isinstance(output, tuple | list) else output).clone()

    ids = torch.tensor(tokens, device=next(network.parameters()).device)
    with LOCK, torch.no_grad(), ExitStack() as hooks:
        for module in watched:
            hooks.enter_context(module.register_forward_hook(record))
        result = network(
            input_ids=ids,
            attention_mask=torch.ones_like(ids),
            output_hidden_states=True,
            return_dict=True,
            **options,
        )
    return result, {module: out for module, out in outputs.items() if out.shape[:2] == ids.shape}


def forward(
    network: "PreTrainedModel", tokens: list[list[int]], **options: Any
) -> "tuple[list[Tensor], list[Tensor], Tensor]":
    """Return the hidden states, the last block's own output if it is found, and any logits."""
    block, lacks_input = _BLOCKS[network]
    result, outputs = _run(network, tokens, [] if block is None else [block], **options)
    layers = list(result.hidden_states)
    if lacks_input:  # Mamba lists each block's output, and then the last one's norm
        depth = network.config.num_hidden_layers
        layers = [input_vectors(network, tokens), *layers[: depth - 1], layers[-1]]
    return layers, list(outputs.values()), getattr(result, "logits", None)
