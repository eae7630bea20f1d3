"""Texts to the hidden states of a language model."""

import os
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ..._inputs import Names
from ..._utils import brief, check_choice, check_count, check_flag
from ..pretrained._cache import ModelCache
from ..pretrained._source import read_layers
from ._hugging_face import find_sources
from ._text_encoder import Encoder
from ._unit_scaling import UnitScaling

_RECIPES = ("corrected", "original")


class LanguageModelEmbedder(TransformerMixin, BaseEstimator):
    """Represent each text by the hidden states of a Hugging Face model.

    One pass gives every layer, and all of them are cached for each text, so trying other layers
    or other cross-validation folds runs the model no further. Batches hold texts with
    equally many tokens, so nothing is padded. By default the units are standardised over the
    texts of ``fit``, so fit once on all the texts that are to be compared. Needs the ``lm`` extra.

    Parameters
    ----------
    model : str or path-like, default="distilbert/distilgpt2"
        A name on the Hugging Face hub, or a folder written by ``save_pretrained``. Of an
        encoder-decoder model the encoder is used.
    revision : str, default=None
        A branch, tag or commit on the hub, such as ``"step1000"`` for a Pythia checkpoint.
    layer : int, sequence of int or "all", default=-1
        An index into the model's ``hidden_states``: 0 is the first block's input, and
        ``k`` is block ``k``'s output. Negative values count from the end. Several layers are
        joined side by side.
    recipe : {"corrected", "original"}, default="corrected"
        The defaults of ``final_norm``, ``start_token``, ``standardize`` and ``damp_token_count``.
        "corrected" turns them on. "original" turns them off, which is the BrainAlign study's
        plain mean of a text's states; in a causal model, that mostly counts a text's tokens.
    pooling : {"mean", "last", "first"}, default="mean"
        Average over a text's tokens, special ones included, or take its last or first token.
    final_norm : bool, optional
        Many models normalise the last block's output, and report that as their last layer.
        ``False`` takes the output before this norm, as the BrainAlign study does.
    add_special_tokens : bool, default=True
        Let the tokenizer add the tokens it usually does, such as ``[CLS]``.
    start_token : bool, optional
        Put the model's start token and a space before each text, and leave that token out of
        the pooling. A causal model's state at the first position is many times larger than the
        others. With ``pooling="first"`` it is off unless asked for, so that BERT gives ``[CLS]``.
    standardize : bool, optional
        Give each unit mean 0 and standard deviation 1 over the texts passed to ``fit``, so that
        a few large units do not rule the distances between texts. Unless asked for, it is off
        if ``fit`` has fewer than two different texts.
    damp_token_count : bool, optional
        Shrink the states' linear trend with the number of tokens, over the texts of ``fit``,
        until it explains no more variance than a random property of the texts would. Unless
        asked for, it is off if ``standardize`` is given.
    max_length : int, default=None
        Cut texts to this many tokens: their last ones with ``pooling="last"``, and otherwise
        their first. It is an error if that leaves two texts the same, and by default if a text
        is too long for the model.
    tokenizer : str or path-like, default=None
        A hub name or folder, for a checkpoint that has no tokenizer of its own.
    trust_remote_code : bool, default=False
        Run the Python code in the model's repository, as some architectures need. It runs with
        your rights: read it first, and pin ``revision`` to a commit.
    batch_size : int, default=32
        The most texts in one pass.
    device : str, default="cpu"
        A PyTorch device.
    dtype : {"float32", "bfloat16", "float16"}, default="float32"
        The precision that the model runs in. The output is always float32.
    cache_dir : str or path-like, default=None
        A folder that keeps the states across processes, by model commit, settings and text.
        With or without it, the latest 256 MB and the latest model stay in memory.
    download : bool, default=True
        If False, the network is never used: the model must be a folder or in the hub's cache.
    progress : bool, default=True
        Show a progress bar if embedding takes long.

    Attributes
    ----------
    n_parameters_ : int
        The size of the published model, with its output head; tied weights count once.
    n_layers_ : int
        The number of hidden states, usually one more than the number of blocks.
    layers_ : list of int
        The layers in the output, as non-negative indices.
    revision_ : str
        The commit on the hub, or a fingerprint of the folder's file names, sizes and times.

    Examples
    --------
    This downloads the model on first use::

        embedder = LanguageModelEmbedder("distilbert/distilgpt2", layer=3)
        embedder.fit_transform(["tone known", "mouth youth"])  # shape (2, 768)
    """

    def __init__(
        self,
        model: str | os.PathLike[str] = "distilbert/distilgpt2",
        *,
        revision: str | None = None,
        layer: int | Sequence[int] | str = -1,
        recipe: str = "corrected",
        pooling: str = "mean",
        final_norm: bool | None = None,
        add_special_tokens: bool = True,
        start_token: bool | None = None,
        standardize: bool | None = None,
        damp_token_count: bool | None = None,
        max_length: int | None = None,
        tokenizer: str | os.PathLike[str] | None = None,
        trust_remote_code: bool = False,
        batch_size: int = 32,
        device: str = "cpu",
        dtype: str = "float32",
        cache_dir: str | os.PathLike[str] | None = None,
        download: bool = True,
        progress: bool = True,
    ) -> None:
        self.model = model
        self.revision = revision
        self.layer = layer
        self.recipe = recipe
        self.pooling = pooling
        self.final_norm = final_norm
        self.add_special_tokens = add_special_tokens
        self.start_token = start_token
        self.standardize = standardize
        self.damp_token_count = damp_token_count
        self.max_length = max_length
        self.tokenizer = tokenizer
        self.trust_remote_code = trust_remote_code
        self.batch_size = batch_size
        self.device = device
        self.dtype = dtype
        self.cache_dir = cache_dir
        self.download = download
        self.progress = progress

    def fit(self, X: Any = None, y: object = None) -> Self:
        """Find the model and check the settings. Learn each unit's scale and trend from the texts.

        Parameters
        ----------
        X : sequence of str, default=None
            The texts, which ``standardize`` and ``damp_token_count`` need.
        y : None
            Ignored.

        Returns
        -------
        self
            The fitted transformer.
        """
        has_texts = X is not None and len(set(_as_texts(X))) > 1
        check_count(self.batch_size, "batch_size")
        standardize, final_norm = self._is_on("standardize", has_texts), self._is_on("final_norm")
        damp = self._is_on("damp_token_count", has_texts and self.standardize is None)
        if (standardize or damp) and not has_texts:
            option = "standardize" if standardize else "damp_token_count"
            raise ValueError(f"{option}=True needs at least two different texts in fit(X).")
        encoder = self._resolve()
        facts = encoder.describe(str(self.device), ModelCache(encoder.settings, self.cache_dir))
        n_layers = len(facts["widths"]) - facts["has_last_block"]
        if not final_norm and not facts["has_last_block"]:
            raise ValueError(f"The last block of {self.model} was not found. Use final_norm=True.")
        layers = read_layers(self.layer, n_layers, self.model)
        edges = np.cumsum([0, *facts["widths"]])
        self._spans = [slice(edges[i], edges[i + 1]) for i in range(n_layers)]
        if not final_norm:
            self._spans[-1] = slice(edges[-2], edges[-1])
        self._encoder, self._size = encoder, int(edges[-1])
        self.n_parameters_, self.n_layers_ = facts["n_parameters"], n_layers
        self.layers_, self.revision_ = layers, encoder.model.version
        self._scaling: list[UnitScaling] = []
        if standardize or damp:
            counts = self.count_tokens(X) if damp else None
            self._scaling = [
                UnitScaling(states, counts, standardize=standardize)
                for states in self.hidden_states(X)
            ]
        return self

    def transform(self, X: Names) -> np.ndarray:
        """Embed texts.

        Parameters
        ----------
        X : sequence of str of shape (n_texts,) or (n_texts, 1)
            The texts, used as they are: case and leading spaces matter to most tokenizers.

        Returns
        -------
        ndarray of shape (n_texts, n_selected_layers * n_units)
            The pooled states, layer after layer.
        """
        check_is_fitted(self)
        return np.hstack(self._embed(X, self.layers_))

    def hidden_states(self, X: Names) -> list[np.ndarray]:
        """Embed texts in every layer, whatever ``layer`` is.

        Parameters
        ----------
        X : sequence of str of shape (n_texts,) or (n_texts, 1)
            The texts.

        Returns
        -------
        list of ndarray of shape (n_texts, n_units)
            The pooled states of each of the ``n_layers_`` layers.
        """
        check_is_fitted(self)
        return self._embed(X, range(self.n_layers_))

    def count_tokens(self, X: Names) -> np.ndarray:
        """Count the tokens that each text is pooled over, to check or control for its length.

        Parameters
        ----------
        X : sequence of str of shape (n_texts,) or (n_texts, 1)
            The texts.

        Returns
        -------
        ndarray of int of shape (n_texts,)
            The counts after any cut to ``max_length``, and without the token of ``start_token``.
        """
        check_is_fitted(self)
        tokens = self._encoder.tokenize(_as_texts(X))
        return np.array([len(ids) for ids in tokens]) - int(self._encoder.start_token)

    def get_feature_names_out(self, input_features: Names | None = None) -> np.ndarray:
        """Name the output columns.

        Parameters
        ----------
        input_features : None
            Ignored.

        Returns
        -------
        ndarray of str
            Names such as ``"layer6_0"``, for unit 0 of layer 6.
        """
        check_is_fitted(self)
        widths = [span.stop - span.start for span in self._spans]
        names = [f"layer{layer}_{unit}" for layer in self.layers_ for unit in range(widths[layer])]
        return np.array(names, dtype=object)

    def _embed(self, X: Names, layers: Sequence[int]) -> list[np.ndarray]:
        texts = _as_texts(X)
        if self._resolve() != self._encoder:
            raise ValueError(f"{self.model} or the settings have changed since fit. Fit again.")
        rows = defaultdict(list)
        for row, text in enumerate(texts):
            rows[text].append(row)
        if self.max_length is not None and self.pooling != "last":
            self._refuse_cut_alike(list(rows))
        spans = [self._spans[layer] for layer in layers]
        outputs = [np.empty((len(texts), span.stop - span.start), np.float32) for span in spans]
        for text, states in self._encoder.encode(
            texts,
            self._size,
            batch_size=self.batch_size,
            device=str(self.device),
            cache=ModelCache(self._encoder.settings, self.cache_dir),
            progress=self.progress,
        ):
            for output, span in zip(outputs, spans, strict=True):
                output[rows[text]] = states[span]
        counts = self.count_tokens(texts) if any(s.is_damping for s in self._scaling) else None
        for layer, output in zip(layers, outputs, strict=True) if self._scaling else ():
            self._scaling[layer].apply(output, counts)
        return outputs

    def _refuse_cut_alike(self, texts: list[str]) -> None:
        alike = defaultdict(list)
        for text, ids in zip(texts, self._encoder.tokenize(texts), strict=True):
            if len(ids) == self.max_length:
                alike[tuple(ids)].append(text)
        if len(group := max(alike.values(), key=len, default=[])) > 1:
            raise ValueError(
                f"Cut to their first {self.max_length} tokens, {len(group)} different texts are "
                f"the same and would get one vector: {brief(group, 2)}. Raise max_length; or, for "
                "contexts that end in the word of interest, use pooling='last'."
            )

    def _is_on(self, option: str, applies: bool = True) -> bool:
        """Read an option, which follows the recipe unless it is given."""
        check_choice(self.recipe, "recipe", _RECIPES)
        if (value := getattr(self, option)) is None:
            return applies and self.recipe == "corrected"
        check_flag(value, option)
        return bool(value)

    def _resolve(self) -> Encoder:
        start, max_length = self._is_on("start_token", self.pooling != "first"), self.max_length
        if max_length is not None:
            max_length = check_count(max_length, "max_length", minimum=1 + start)
        special = bool(self.add_special_tokens)
        return Encoder(*find_sources(self), self.pooling, special, start, max_length, self.dtype)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.input_tags.two_d_array = False
        tags.transformer_tags.preserves_dtype = []
        return tags


def _as_texts(X: Names) -> list[str]:
    array = np.asarray(X, dtype=object)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1 or not len(array):
        raise ValueError(
            f"X must be a list or one column of texts; got shape {array.shape}. Put a single "
            "text in a list, and join several columns into one string."
        )
    for row, text in enumerate(array):
        if not isinstance(text, str) or not text:
            raise ValueError(f"Text {row} is {text!r}, but each must be a non-empty string.")
    return [str(text) for text in array]
