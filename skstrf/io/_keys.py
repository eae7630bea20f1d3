"""The keys with which a user describes the trials, checked."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from .._utils import brief, check_choice, check_positive
from ._templates import Row, as_values, comparable, is_missing, names_in, spell

#: Columns and the values that they must have, or "recording".
Start = Mapping[str, Any] | Literal["recording"] | None
#: A template, or False for no sound.
Sound = str | Literal[False] | None
#: Seconds, or whose duration counts.
Duration = float | Literal["sound", "events"] | None
#: New columns, each as ``{"from": column, "values": {old: new}}``.
Columns = Mapping[str, Mapping[str, Any]] | None

#: The columns that the readers make.
RESERVED = ("subject", "recording", "onset", "duration", "sound", "trial", "stimulus", "file")


class NewColumns:
    """The key ``columns``: further columns, whose cells are looked up from another's."""

    def __init__(self, columns: Columns) -> None:
        example = '{"stream": {"from": "side", "values": {"left": 1, "right": 2}}}'
        if not isinstance(columns, Mapping | None):
            raise ValueError(f"columns must be like {example}; got {brief(columns)}.")
        #: The column that each is made from, and the new cell for each old one.
        self.lookups: dict[str, tuple[str, dict[str, Any]]] = {}
        for name, rule in (columns or {}).items():
            is_whole = isinstance(rule, Mapping) and set(rule) == {"from", "values"}
            if not is_whole or not isinstance(rule["values"], Mapping):
                raise ValueError(f"columns must be like {example}; {name!r} is {brief(rule)}.")
            if name in RESERVED:
                raise ValueError(f"columns cannot make {name!r}, which the table has. Rename it.")
            values = {comparable(old): new for old, new in rule["values"].items()}
            self.lookups[name] = rule["from"], values

    def sources(self, name: str) -> str:
        """Follow a column back to the one that it is made from."""
        for new, (source, _) in reversed(self.lookups.items()):
            name = source if name == new else name
        return name

    def __call__(self, row: Row) -> dict[str, Any]:
        """Return a row's new cells. Each may build on those before it."""
        made: dict[str, Any] = {}
        for name, (source, values) in self.lookups.items():
            if source not in made and source not in row:
                raise ValueError(
                    f"columns makes {name!r} from {source!r}, but the columns are "
                    f"{brief(list(row), 60)}."
                )
            cell = made[source] if source in made else row[source]
            if (key := "n/a" if is_missing(cell) else comparable(cell)) not in values:
                raise ValueError(
                    f"columns makes {name!r} from {source!r}, but has no entry for the value "
                    f"{spell(cell) or 'n/a'!r}. Add one to its values."
                )
            made[name] = values[key]
        return made


@dataclass(frozen=True)
class Keys:
    """What the user has said about the trials. See `read_bids` and `read_files`."""

    start: Start
    sound: Sound
    duration: Duration
    overlapping: str
    columns: NewColumns
    trial_types: Any = None
    ignore_marks: Any = None

    def __post_init__(self) -> None:
        if isinstance(self.start, Mapping):
            is_valid = bool(self.start) and all(map(as_values, self.start.values()))
        else:
            is_valid = self.start in (None, "recording")
        if not is_valid:
            raise ValueError(
                'start must give columns and their values, as in {"trial_type": "Beg"}, or be '
                f'"recording"; got {brief(self.start)}.'
            )
        if self.sound and isinstance(self.sound, str):
            names_in(self.sound)
        elif self.sound is not None and self.sound is not False:
            raise ValueError(
                'sound must be a template such as "story_{run}.wav", or false for a study of '
                f"events alone; got {brief(self.sound)}."
            )
        if isinstance(self.duration, str):
            check_choice(self.duration, "duration, if not in seconds,", ("sound", "events"))
        elif self.duration is not None:
            check_positive(self.duration, "duration")
        check_choice(self.overlapping, "overlapping", ("error", "ignore"))

    @property
    def selection(self) -> dict[str, list[Any]]:
        """The values that a row must have to start a trial, by column."""
        types = {} if self.trial_types is None else {"trial_type": self.trial_types}
        start = self.start if isinstance(self.start, Mapping) else {}
        return {column: as_values(values) for column, values in {**types, **start}.items()}
