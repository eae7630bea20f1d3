"""Read the tiers of Praat TextGrids as tables of events."""

import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import TypedDict

import numpy as np
import pandas as pd

from .text import read_text

#: The files that may hold a sound's words or other events.
EVENT_SUFFIXES = (".TextGrid", ".textgrid", ".tsv", ".csv")
#: What Praat users, MFA, P2FA, WebMAUS and TIMIT write where nobody speaks.
PAUSES = frozenset(
    ["", "sp", "sil", "<sil>", "[sil]", "<eps>", "{sl}", "<p:>", "<p>", "pau", "h#", "epi", "#"]
)
#: What P2FA, FAVE, WebMAUS and Kaldi write for breaths, laughs and other noises.
_NOISES = frozenset(
    ["{br}", "{ns}", "{lg}", "{cg}", "{ls}", "<nib>", "<usb>", "spn", "nsn", "!sil", "<s>", "</s>"]
)
_IN_BRACKETS = re.compile(r"\[.{2,}\]|<.{2,}>|\{.{2,}\}|\+\+.+\+\+")
_UNKNOWN_WORD = re.compile(r"[<\[{](unk|unknown|oov)[>\]}]|\(\(.*\)\)")
#: What aligners call the tiers, perhaps after a speaker's name. ORT-MAU and MAU are WebMAUS's.
TIER_NAMES = {
    "words": re.compile(r"(.* - )?(words?|ort-mau)", re.I),
    "phones": re.compile(r"(.* - )?(phones?|phonemes?|mau)", re.I),
    "syllables": re.compile(r"(.* - )?syllables?", re.I),
    "sentences": re.compile(r"(.* - )?(sentences?|utterances?|phrases?)", re.I),
}

_KEYS = re.compile(
    r"(?m)^[ \t]*(?:(?:item|intervals|points) ?\[\d*\]:?[ \t]*\n|tiers\? |"
    r"(?:(?:intervals|points): ?)?(?:xmin|xmax|size|class|name|text|number|time|mark) ?= ?)"
)
_N_TIERS = re.compile(r"<exists>\s+(\d+)")
_N_ENTRIES = re.compile(r'(?m)^"(?:IntervalTier|TextTier)"\s+".*"\s+\S+\s+\S+\s+(\d+)')


# An entry is its one or two times and its label, as text.
_Tier = TypedDict(
    "_Tier", {"class": str, "name": str, "entries": list[tuple[str, ...]], "times": np.ndarray}
)


def is_unknown_word(label: str) -> bool:
    """Tell whether a label stands for a word that was spoken, but is not spelled out."""
    return bool(_UNKNOWN_WORD.fullmatch(label.strip().lower()))


def is_unspoken(label: str) -> bool:
    """Tell whether a label among words or phones marks a pause, a noise or a comment."""
    label = label.strip().lower()
    is_mark = label in PAUSES or label in _NOISES or _IN_BRACKETS.fullmatch(label.rstrip(".,!?"))
    return bool(is_mark) and not is_unknown_word(label)


def _read_tiers(path: Path) -> list[_Tier]:
    from praatio.utilities import errors, textgrid_io

    # praatio's reader of the long form drops minus signs and fails on exponents. Without its keys,
    # the long form is the short one.
    text = _KEYS.sub("", "\n".join(read_text(path).splitlines())) + "\n"
    if not re.match(r'\s*File type = "ooTextFile.*\s+(Object class = )?"TextGrid"', text):
        raise ValueError(f"{path} is not a TextGrid in text form. In Praat, 'Save as text file'.")
    remedy = "Copy the file again, or open it in Praat and save it as a text file."
    try:
        tiers = textgrid_io.parseTextgridStr(text.lstrip(), includeEmptyIntervals=True)["tiers"]
        for tier in tiers:
            tier["times"] = np.array([entry[:-1] for entry in tier["entries"]], dtype=float)
    except (ValueError, IndexError, errors.PraatioException) as error:
        raise ValueError(f"{path} is truncated or damaged ({error}). {remedy}") from error
    stated = [int(count) for count in _N_TIERS.findall(text)[:1] + _N_ENTRIES.findall(text)]
    if stated != (found := [len(tiers), *(len(tier["entries"]) for tier in tiers)]):
        raise ValueError(
            f"{path} is truncated or damaged: it announces {stated[0] if stated else 'no'} tier(s) "
            f"of {stated[1:]} entries, but {found[1:]} could be read. {remedy}"
        )
    return tiers


def textgrid_tiers(path: str | os.PathLike[str]) -> list[str]:
    """List the names of a TextGrid's tiers."""
    return [tier["name"] for tier in _read_tiers(Path(path).expanduser())]


def _choose(names: list[str], tier: str | int | None, path: Path) -> int:
    if tier is None:
        fitting = list(range(len(names)))
    elif isinstance(tier, str):
        # Aligners differ: "words", "word" and "Words" are one tier.
        fitting = [index for index, name in enumerate(names) if name == tier] or [
            index
            for index, name in enumerate(names)
            if name.lower().removesuffix("s") == tier.lower().removesuffix("s")
        ]
    else:
        fitting = [tier] if tier in range(len(names)) else []
    if len(fitting) != 1:
        problem = f"has no tier {tier!r}" if not fitting else f"has {len(fitting)} tiers that fit"
        raise ValueError(
            f"{path} {problem}. Choose one of {names} with tier=, by its name or its position."
        )
    return fitting[0]


def read_textgrid(
    path: str | os.PathLike[str],
    tier: str | int | None = None,
    *,
    pauses: Collection[str] | None = None,
) -> pd.DataFrame:
    """Read one tier of a Praat TextGrid, in the long or the short text form.

    Parameters
    ----------
    path : str or Path
        The file.
    tier : str or int, optional
        The tier's name, or its position from 0. Letter case and a plural "s" do not matter. It
        can be left out if there is only one tier.
    pauses : collection of str, optional
        The labels to leave out, in any letter case. By default the empty label and the aligners'
        marks of pauses (``sp``, ``sil``, ``<sil>``, ``[sil]``, ``<eps>``, ``{sl}``, ``<p:>``,
        ``<p>``, ``pau``, ``h#``, ``epi``, ``#``) and of noises (such as ``{br}``, ``{lg}`` and
        ``spn``). A tier named for words, phones, syllables or sentences also loses any label in
        brackets, such as ``[laughter]``, except ``<unk>``, which is a spoken word. Pass ``[""]``
        to keep them all.

    Returns
    -------
    DataFrame
        ``onset`` and ``duration`` in seconds, on the file's own clock, and ``label``. The points
        of a point tier have duration 0, and are kept even without a label.

    Raises
    ------
    ValueError
        If the file is truncated, or has no such tier.
    """
    path = Path(path).expanduser()
    tiers = _read_tiers(path)
    chosen = tiers[_choose([each["name"] for each in tiers], tier, path)]
    is_points = chosen["class"] == "TextTier"
    times = chosen["times"].reshape(-1, 1 if is_points else 2)
    labels = [entry[-1].strip() for entry in chosen["entries"]]
    is_speech = pauses is None and any(
        form.fullmatch(chosen["name"].strip()) for form in TIER_NAMES.values()
    )
    pauses = PAUSES | _NOISES if pauses is None else [pauses] if isinstance(pauses, str) else pauses
    left_out = {pause.lower() for pause in pauses} - ({""} if is_points else set())
    if is_speech:
        left_out |= {label.lower() for label in labels if label and is_unspoken(label)}
    table = pd.DataFrame({"onset": times[:, 0], "duration": times[:, -1] - times[:, 0]})
    if (backwards := table["duration"] < 0).any():
        raise ValueError(
            f"{path}: interval {backwards.argmax() + 1} of the tier {chosen['name']!r} ends before "
            "it starts. Correct its times."
        )
    kept = np.array([label.lower() not in left_out for label in labels], dtype=bool)
    return table.assign(label=labels)[kept].reset_index(drop=True)
