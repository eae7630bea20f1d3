"""Each word's surprisal, entropy and embedding in its context."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from ..._formats import is_unknown_word, is_unspoken
from ..._inputs import Names, Record, Records, object_array
from ..._utils import brief, check_choice, check_count, check_flag, progress_bar
from .._base import read_names
from .._records import naming_trial
from ..pretrained._cache import ModelCache
from ..pretrained._source import read_layers
from ._base import RecordTransformer
from ._hugging_face import find_sources
from ._tables import (
    ALL_TIERS,
    find_column,
    is_table_file,
    origin,
    read_events,
    read_records,
    refuse_missing,
)
from ._tiers import Tier, tier_kinds
from ._transcript import are_phones, spaced, with_leading_spaces, without_capitals
from ._word_scorer import BITS, STATIC, WordScorer

_MEASURES = ("surprisal", "entropy")  # in the order of the scorer's columns
WORD_COLUMNS = ("word", "label", "text")


class LanguageModelAnnotator(RecordTransformer):
    """Add each word's surprisal, entropy and embedding in its context to a record's events.

    Records go in and records come out, so this step stands before :class:`EventImpulses`. The
    words of a trial are read in the order of their onsets, after the model's start token, and no
    word's values depend on a later word. Nothing is learned from the data. Needs the ``lm`` extra.
    See :ref:`language_models`.

    Parameters
    ----------
    model : str or path-like, default="distilbert/distilgpt2"
        A causal language model: a name on the Hugging Face hub, or a folder.
    outputs : str or sequence of str, default=("surprisal",)
        The columns to add:

        - "surprisal": ``lm_surprisal``, -log2 of the word's probability, summed over its tokens.
        - "entropy": ``lm_entropy``, in bits, of the model's prediction just before the word.
        - "embedding": ``lm_embedding``, a float32 vector of hidden states in each row.
        - "static": ``lm_static``, the model's input vector for the word, which knows neither its
          context nor its position. It is the control for an embedding.
        - "position": ``lm_position``, the number of words before this one in its text.
    layer : int, sequence of int or "all", default=-1
        An index into the model's ``hidden_states``: ``k`` is the output of block ``k``, and 0 is
        the first block's input, which in some models includes the position. Several layers come
        from one pass: ``lm_embedding`` has them side by side, and each also gets a column such
        as ``lm_layer4``.
    untrained : bool, default=False
        Use the model's architecture and tokenizer with fresh random weights, as a control.
    random_state : int, default=0
        The seed of those weights.
    context : int, default=512
        The tokens in one pass, the start token included. A longer text takes several passes.
    stride : int, optional
        How many tokens each pass moves on, by default half of ``context``. After the first pass
        every token has at least ``context - stride`` tokens before it.
    pooling : {"mean", "last", "first"}, default="mean"
        Average the states of a word's tokens, or take its last or first token's. The start
        token's state, which is far larger than the others, is never used.
    tier : str, int or sequence of them, optional
        The tier to read. By default the words, or the only one.
    word_column : str, optional
        The column of words. By default ``word``, ``label`` or ``text``, whatever its case.
    onset_column : str, default="onset"
        The column that orders the words. Without it they are read row by row.
    lowercase : bool, optional
        Whether to put the words in lower case. By default that is done to a transcript that is
        written in capitals, as some aligners' are.
    attach : str, optional
        A regular expression for the rows that get no space before them; all others get one. By
        default pieces of words, endings such as ``'s``, punctuation and scripts without spaces
        are joined as in running text. ``""`` puts a space before every row.
    allow_phones : bool, default=False
        Accept phonemes in place of words, for a model that was trained on phonemes.
    prefix : str, default="lm"
        The start of the new columns' names, so that two models can annotate one table.
    revision, tokenizer, trust_remote_code, device, dtype, download
        As for :class:`LanguageModelEmbedder`.
    cache_dir : str or path-like, optional
        A folder that keeps the results across processes, by model commit, settings and words.
        With or without it the latest 256 MB stay in memory, so folds do not run the model again.
    progress : bool, default=True
        Whether to show a progress bar for long work.

    Attributes
    ----------
    n_layers_ : int
        The number of hidden states, usually one more than the number of blocks.
    layers_ : list of int
        The layers of the embedding, as non-negative indices.
    revision_ : str
        The commit on the hub, or a fingerprint of the folder's file names, sizes and times.

    Examples
    --------
    This downloads the model on first use::

        surprisal = make_pipeline(
            LanguageModelAnnotator("distilbert/distilgpt2"),
            EventImpulses(100, predictors=["onset", "lm_surprisal"]),
        )
        surprisal.fit_transform([{"events": "story.TextGrid", "audio": "story.wav"}])
    """

    def __init__(
        self,
        model: str | os.PathLike[str] = "distilbert/distilgpt2",
        *,
        outputs: str | Sequence[str] = ("surprisal",),
        layer: int | Sequence[int] | str = -1,
        untrained: bool = False,
        random_state: int = 0,
        context: int = 512,
        stride: int | None = None,
        pooling: str = "mean",
        tier: Tier = None,
        word_column: str | None = None,
        onset_column: str = "onset",
        lowercase: bool | None = None,
        attach: str | None = None,
        allow_phones: bool = False,
        prefix: str = "lm",
        revision: str | None = None,
        tokenizer: str | os.PathLike[str] | None = None,
        trust_remote_code: bool = False,
        device: str = "cpu",
        dtype: str = "float32",
        download: bool = True,
        cache_dir: str | os.PathLike[str] | None = None,
        progress: bool = True,
    ) -> None:
        self.model = model
        self.outputs = outputs
        self.layer = layer
        self.untrained = untrained
        self.random_state = random_state
        self.context = context
        self.stride = stride
        self.pooling = pooling
        self.tier = tier
        self.word_column = word_column
        self.onset_column = onset_column
        self.lowercase = lowercase
        self.attach = attach
        self.allow_phones = allow_phones
        self.prefix = prefix
        self.revision = revision
        self.tokenizer = tokenizer
        self.trust_remote_code = trust_remote_code
        self.device = device
        self.dtype = dtype
        self.download = download
        self.cache_dir = cache_dir
        self.progress = progress

    def fit(self, X: Records | None = None, y: object = None) -> Self:
        """Find the model and check the settings. Nothing is learned from the words.

        Parameters
        ----------
        X : list of mappings, optional
            One record per trial, with ``events``.
        y : None
            Ignored.

        Returns
        -------
        self : object
            The fitted transformer.
        """
        if X is not None:
            read_records(X, self)
        self._outputs = read_names(
            self.outputs, "outputs", (*_MEASURES, "embedding", STATIC, "position")
        )
        check_flag(self.allow_phones, "allow_phones")
        check_choice(self.lowercase, "lowercase", (None, True, False))
        try:
            self._attached = None if self.attach is None else re.compile(self.attach)
        except (re.error, TypeError) as error:
            raise ValueError(f"attach must be a regular expression or None: {error}") from error
        scorer = self._resolve()
        device, cache = str(self.device), ModelCache(scorer.settings, self.cache_dir)
        widths = scorer.measure("widths", device, cache)
        if STATIC in self._outputs:
            self._static_width = scorer.measure("static_width", device, cache)
        self.layers_ = list(dict.fromkeys(read_layers(self.layer, len(widths), self.model)))
        self._scorer, self._widths = scorer, widths
        self.n_layers_, self.revision_ = len(widths), scorer.model.version
        return self

    def transform(self, X: Records) -> np.ndarray:
        """Annotate each trial's words.

        Parameters
        ----------
        X : list of mappings
            One record per trial, with ``events``.

        Returns
        -------
        ndarray of dict
            Copies of the records. Their ``events`` are DataFrames of the words, without pauses,
            noises and ``<unk>``, and with the new columns; a column such as ``Word`` is renamed to
            ``word``. Later steps can still read any other tier.
        """
        check_is_fitted(self)
        if self._resolve() != self._scorer:
            raise ValueError(f"{self.model} or the settings have changed since fit. Fit again.")
        results = []
        records = read_records(X, self)
        for index, record in enumerate(progress_bar(records, desc="Texts", enabled=self.progress)):
            with naming_trial(index):
                results.append(
                    {ALL_TIERS: record["events"], **record, "events": self._annotate(record)}
                )
        return object_array(results)

    def get_feature_names_out(self, input_features: Names | None = None) -> np.ndarray:
        """Name the columns that the events gain.

        Parameters
        ----------
        input_features : None
            Ignored.

        Returns
        -------
        ndarray of str
            Names such as ``"lm_surprisal"``.
        """
        check_is_fitted(self)
        names = list(self._outputs)
        if "embedding" in names and not isinstance(self.layer, int | np.integer):
            names += [f"layer{layer}" for layer in self.layers_]
        return np.array([f"{self.prefix}_{name}" for name in names], dtype=object)

    def _resolve(self) -> WordScorer:
        context = check_count(self.context, "context", minimum=2)
        stride = context // 2 if self.stride is None else check_count(self.stride, "stride")
        if stride >= context:
            raise ValueError(
                f"stride ({stride}) must be below context ({context}), or tokens would be skipped."
            )
        model, tokenizer = find_sources(self)
        check_flag(self.untrained, "untrained")
        if self.untrained:
            model = replace(model, seed=check_count(self.random_state, "random_state", minimum=0))
        return WordScorer(model, tokenizer, context, stride, self.pooling, self.dtype)

    def _read_words(self, record: Record) -> tuple[pd.DataFrame, list[str]]:
        candidates = WORD_COLUMNS if self.word_column is None else (self.word_column,)
        onset, where = self.onset_column, origin(record)
        table = read_events(
            record, onset, self.tier, usual_tier="words", needs_onset=False, text=candidates
        )
        column = find_column(table, candidates, where, "word_column=")
        advice = "Remove the rows of pauses. pandas reads the words 'null' and 'None' as missing."
        refuse_missing(table, column, onset, record, advice)
        cells = table[column]
        if is_table_file(record["events"]) and self.attach is None:
            cells = with_leading_spaces(Path(record["events"]).expanduser(), cells)
        words = [str(word) for word in cells]
        is_read = np.array([not (is_unspoken(w) or is_unknown_word(w)) for w in words], dtype=bool)
        words = [word for word, keep in zip(words, is_read, strict=True) if keep]
        if not self.allow_phones and ("phones" in tier_kinds(table) or are_phones(words)):
            raise ValueError(
                f"{where} holds phones, such as {brief(words, 4)}, whose spelling means nothing to "
                "a model of text. Choose the words with tier= or word_column=. For the surprisal "
                "of phonemes use Cohort; for a model trained on them, pass allow_phones=True."
            )
        return table[is_read], words

    def _annotate(self, record: Record) -> pd.DataFrame:
        table, words = self._read_words(record)
        onsets = table.get(self.onset_column, np.zeros(len(table)))
        order = np.argsort(np.asarray(onsets, dtype=float), kind="stable")
        text = spaced([words[row] for row in order], self._attached, origin(record))
        if self.lowercase:
            text = [word.lower() for word in text]
        elif self.lowercase is None and not self.allow_phones:
            text = without_capitals(text)
        wanted: dict[str | int, int] = {}
        if set(_MEASURES) & set(self._outputs):
            wanted[BITS] = len(_MEASURES)
        if "embedding" in self._outputs:
            wanted |= {layer: self._widths[layer] for layer in self.layers_}
        if STATIC in self._outputs:
            wanted[STATIC] = self._static_width
        values = self._scorer.score(
            text,
            wanted,
            device=str(self.device),
            cache=ModelCache(self._scorer.settings, self.cache_dir),
            progress=self.progress,
        )

        rows = np.argsort(order)
        columns: dict[str, np.ndarray] = {"position": rows.astype(float)}
        if STATIC in wanted:
            columns[STATIC] = object_array(list(values[STATIC][rows]))
        if BITS in wanted:
            columns |= dict(zip(_MEASURES, values[BITS][rows].T.astype(float), strict=True))
        if "embedding" in self._outputs:
            joined = np.hstack([values[layer][rows] for layer in self.layers_])
            edges = np.cumsum([self._widths[layer] for layer in self.layers_])
            views = zip(self.layers_, np.hsplit(joined, edges[:-1]), strict=True)
            columns["embedding"] = object_array(list(joined))
            columns |= {f"layer{layer}": object_array(list(view)) for layer, view in views}
        names, start = self.get_feature_names_out(), len(f"{self.prefix}_")
        return table.assign(**{name: columns[name[start:]] for name in names})
