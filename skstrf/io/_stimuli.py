"""Find the sounds that a table names, and how long they last."""

import os
import posixpath
import unicodedata
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path

from .._formats import (
    ARRAY_SUFFIXES,
    EVENT_SUFFIXES,
    SOUND_SUFFIXES,
    ArrayFile,
    MissingRate,
    audio_duration,
    read_textgrid,
    textgrid_tiers,
)
from .._utils import check_positive
from ._links import check_fetched
from ._templates import spell

#: Sounds that libsndfile does not read. To pass over one would be to lose its trial.
OTHER_SOUND_SUFFIXES = (".m4a", ".m4b", ".aac", ".wma", ".amr", ".ac3", ".ape", ".wv", ".mka")


def suffix_of(name: str | Path) -> str:
    """Return a name's suffix in lower case."""
    return posixpath.splitext(str(name))[1].lower()


def is_table(name: str | Path) -> bool:
    """Tell whether a stimulus is only a table of events, or a TextGrid."""
    return suffix_of(name) in EVENT_SUFFIXES


def locate(folder: Path, name: str) -> Path | None:
    """Find a file by a name from any system: with backslashes, or with accents in either form.

    A link to nothing counts as found.
    """
    name = posixpath.normpath(name.replace("\\", "/"))
    if os.path.lexists(folder / name):
        return folder / name
    for part in Path(name).parts:
        forms = (folder / unicodedata.normalize(form, part) for form in ("NFC", "NFD"))
        if (found := next(filter(os.path.lexists, forms), None)) is None:
            return None
        folder = found
    return folder


def name_within(path: Path, folders: Iterable[Path]) -> str:
    """Spell a path from the first folder that holds it, in one way on every system."""
    inside = (path.relative_to(folder) for folder in folders if path.is_relative_to(folder))
    return spell(next(inside, path).as_posix())


class Stimuli:
    """The folder of sounds. ``marks`` maps marks or numbers to the sounds that they start."""

    def __init__(
        self,
        root: Path,
        folder: str | os.PathLike[str] | None,
        marks: Mapping[str, str] | Mapping[int, str] | None = None,
        variable: str | None = None,
        sfreq: float | None = None,
    ) -> None:
        self.root = root
        self.folder = root / "stimuli" if folder is None else Path(folder).expanduser().absolute()
        self.marks = {spell(mark): spell(name) for mark, name in (marks or {}).items()}
        self.variable = variable
        self.sfreq = None if sfreq is None else check_positive(sfreq, "sound_sfreq")
        self._paths: dict[str, Path] = {}
        self._lengths: dict[str, float | None] = {}

    @cached_property
    def _listed(self) -> list[Path]:
        return sorted(self.folder.glob("*"))

    @cached_property
    def _named(self) -> dict[str, str]:
        sounds = [path for path in self._listed if suffix_of(path) in SOUND_SUFFIXES]
        named = {
            spell(name): spell(path.name) for path in sounds for name in (path.stem, path.name)
        }
        return named | self.marks

    @cached_property
    def unplayable(self) -> set[str]:
        """The stems of TextGrids and of sounds in other formats, which suggest a sound."""
        suffixes = (".textgrid", *OTHER_SOUND_SUFFIXES)
        return {spell(path.stem) for path in self._listed if suffix_of(path) in suffixes}

    def has_names(self) -> bool:
        """Tell whether any mark could be named after a sound."""
        return bool(self._named)

    def has_sounds(self) -> bool:
        """Tell whether there is a sound, an array or a table of words anywhere in the folder."""
        suffixes = {*SOUND_SUFFIXES, *OTHER_SOUND_SUFFIXES, *ARRAY_SUFFIXES, *EVENT_SUFFIXES}
        return any(suffix_of(path) in suffixes for path in self.folder.rglob("*"))

    def named_by(self, mark: str) -> str | None:
        """Return the sound that a mark starts: by ``marks``, or since it has the sound's name."""
        # BrainVision puts a marker's type before its description.
        last = mark.rpartition("/")[2].strip()
        if sound := self._named.get(mark) or self._named.get(last):
            return sound
        return last if suffix_of(last) in (*SOUND_SUFFIXES, *OTHER_SOUND_SUFFIXES) else None

    def path(self, name: str) -> Path:
        """Find a file, whether or not its name starts with that of the folder."""
        if name in self._paths:
            return self._paths[name]
        for folder in (self.folder, self.folder.parent, self.root):
            if (path := locate(folder, name)) and not path.is_dir():
                return self._paths.setdefault(name, check_fetched(path))
        raise FileNotFoundError(
            f"There is no sound {name!r} in {self.folder}. Put it there, correct its name, or "
            "give the folder of sounds as stimuli."
        )

    def find(self, name: str) -> Path | ArrayFile:
        """Find a file, and add what the user has said about arrays."""
        path = self.path(name)
        if suffix_of(path) in ARRAY_SUFFIXES and (self.variable or self.sfreq):
            return ArrayFile(path, self.variable, self.sfreq)
        return path

    def name(self, name: str) -> str:
        """Spell a sound's name in one way, since one sound is one stimulus."""
        return name_within(self.path(name), (self.folder, self.root))

    def length(self, name: str) -> float | None:
        """Return the seconds that a stimulus lasts, or None if its file does not say."""
        if name not in self._lengths:
            self._lengths[name] = self._measure(name)
        return self._lengths[name]

    def _measure(self, name: str) -> float | None:
        path = self.path(name)
        if suffix_of(path) == ".textgrid":
            tiers = (read_textgrid(path, k, pauses=()) for k in range(len(textgrid_tiers(path))))
            ends = [(t["onset"] + t["duration"]).max() for t in tiers if t["duration"].any()]
            return float(max(ends)) if ends else None
        if is_table(path):
            return None
        if suffix_of(path) in OTHER_SOUND_SUFFIXES:
            raise ValueError(
                f"{path} is in a format that cannot be read. Convert it to WAV or FLAC, and name "
                "that file."
            )
        try:
            return audio_duration(self.find(name))
        except MissingRate:
            return None

    def events(self, name: str) -> Path | None:
        """Return the TextGrid or table that is named like a sound, or that is the stimulus."""
        path = self.path(name)
        if is_table(path):
            return path
        beside = (locate(path.parent, path.stem + suffix) for suffix in EVENT_SUFFIXES)
        return next((check_fetched(file) for file in beside if file), None)
