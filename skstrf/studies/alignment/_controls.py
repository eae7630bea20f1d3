"""The positive controls: RDMs of plain stimulus properties that a brain should reflect."""

import lzma
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial.distance import squareform

from ... import rsa
from ._measure import MIN_STIMULI
from ._media import PICTURE_SUFFIXES, describe_picture, describe_sound


@dataclass(frozen=True, eq=False)
class Control:
    """One control. Pairs of stimuli without a value are NaN; with no ``rdm``, it cannot run."""

    name: str
    kind: str
    rdm: np.ndarray | None
    n_stimuli: int
    reason: str = ""


class _Unavailable(Exception):
    """A control cannot be computed. The message completes "Not run: ..."."""


def build_controls(stimuli: pd.DataFrame) -> list[Control]:
    """Make every control from the rows of the stimulus table, or say why it cannot run."""
    media, media_problem = _describe_files(stimuli["files"])

    def column(name: str) -> pd.Series:
        if name not in stimuli or stimuli[name].isna().all():
            raise _Unavailable(f"the stimulus table gives no {name!r}")
        return stimuli[name]

    def measured(name: str) -> list[Any]:
        if media_problem or any(name not in description for description in media):
            raise _Unavailable(media_problem or f"these stimulus files have no {name}")
        return [description[name] for description in media]

    def given_or_measured(name: str) -> np.ndarray:
        given = name in stimuli and stimuli[name].notna().any()
        return rsa.scalar_rdm(stimuli[name] if given else measured(name))

    def counted(count: Callable[[str], float]) -> np.ndarray:
        totals = [sum(map(count, _words(t))) if pd.notna(t) else np.nan for t in column("text")]
        return rsa.scalar_rdm(totals)

    def correlated(name: str) -> np.ndarray:
        try:
            # Identical files must give distances of exactly 0, not rounding noise to be ranked.
            return rsa.compute_rdm(measured(name)).round(12)
        except ValueError as error:
            raise _Unavailable(str(error)) from error

    recipes: list[tuple[str, str, Callable[[], np.ndarray]]] = [
        ("duration", "sensory", lambda: given_or_measured("duration")),
        ("intensity", "sensory", lambda: given_or_measured("intensity")),
        ("spectrum", "sensory", lambda: correlated("spectrum")),
        ("envelope", "sensory", lambda: correlated("envelope")),
        ("image", "sensory", lambda: correlated("image")),
        ("length", "lexical", lambda: counted(lambda word: len(word.replace("'", "")))),
        ("frequency", "lexical", lambda: rsa.scalar_rdm(column("frequency"))),
        ("phonemes", "lexical", lambda: counted(lambda word: pronounce(word)[0])),
        ("syllables", "lexical", lambda: counted(lambda word: pronounce(word)[1])),
        ("edit_distance", "lexical", lambda: rsa.text_rdm(column("text").map(str, "ignore"))),
        ("association", "lexical", lambda: rsa.scalar_rdm(column("association"))),
        ("condition", "design", lambda: rsa.categorical_rdm(column("condition"))),
    ]
    controls = [_attempt(*recipe) for recipe in recipes]
    for name in stimuli:
        if str(name).startswith("control_"):
            controls.append(_check(name, "custom", rsa.scalar_rdm(stimuli[name])))
    return controls


def pronounce(word: str) -> tuple[float, float]:
    """Count a word's phonemes and syllables by CMUdict; both are NaN if it is not there.

    Examples
    --------
    >>> pronounce("spider")
    (5.0, 2.0)
    """
    phonemes, syllables = _cmudict().get(word.lower(), "nan\tnan").split("\t")
    return float(phonemes), float(syllables)


@cache
def _cmudict() -> dict[str, str]:
    packed = (files("skstrf.datasets") / "data" / "cmudict_counts.tsv.xz").read_bytes()
    lines = lzma.decompress(packed).decode().splitlines()[1:]
    return {word: counts for word, _, counts in (line.partition("\t") for line in lines)}


def _words(text: object) -> list[str]:
    return re.findall(r"\w+(?:'\w+)*", str(text).replace("’", "'"))


def _attempt(name: str, kind: str, make: Callable[[], np.ndarray]) -> Control:
    try:
        return _check(name, kind, make())
    except _Unavailable as reason:
        return Control(name, kind, None, 0, str(reason))


def _check(name: str, kind: str, rdm: np.ndarray) -> Control:
    known = squareform(~np.isnan(rdm)).any(axis=0)
    if known.sum() < max(MIN_STIMULI, len(known) / 2):
        reason = f"only {known.sum()} of {len(known)} stimuli have a value"
        return Control(name, kind, None, 0, reason)
    if np.nanmin(rdm) == np.nanmax(rdm):
        return Control(name, kind, None, 0, "all pairs of stimuli differ by the same amount")
    return Control(name, kind, rdm, int(known.sum()))


def _describe_files(paths: pd.Series) -> tuple[list[dict[str, Any]], str]:
    """Describe each stimulus by the mean over its files, or say what prevents that."""
    if not all(paths):
        return [], f"the stimulus table names no file for {sum(not p for p in paths)} stimuli"
    described = {}
    for path in dict.fromkeys(path for group in paths for path in group):
        if not path.is_file():
            return [], f"{path} does not exist"
        try:
            is_picture = path.suffix.lower() in PICTURE_SUFFIXES
            described[path] = describe_picture(path) if is_picture else describe_sound(path)
        except ValueError as error:
            return [], str(error)
    if len({tuple(description) for description in described.values()}) > 1:
        return [], "the stimulus files mix sounds and pictures"
    names = next(iter(described.values()))
    means = [
        {name: np.mean([described[path][name] for path in group], axis=0) for name in names}
        for group in paths
    ]
    return means, ""
