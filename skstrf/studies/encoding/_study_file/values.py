"""The types of a study file's values, each with its test and its description in a message."""

import math
from collections.abc import Callable
from types import NoneType
from typing import Annotated, Any, Literal, NamedTuple, get_args, get_origin

Test = Callable[[Any], bool]


class Rule(NamedTuple):
    """What a value must be. With ``listed``, a single item stands for a list of one."""

    words: str
    fits: Test
    listed: bool = False


def rule_of(annotation: Any) -> Rule:
    """Return the rule of an annotated type, of a ``Literal``, or of a union of those."""
    parts = [part for part in get_args(annotation) if part is not NoneType]
    if get_origin(annotation) is Annotated:
        return parts[-1]
    if get_origin(annotation) is Literal:
        words = " or ".join(f'"{part}"' if part else "false" for part in parts)
        return Rule(words, lambda v: any(type(v) is type(p) and v == p for p in parts))
    rules = [rule_of(part) for part in parts]
    words = ", or ".join(rule.words for rule in rules)
    return Rule(words, lambda v: any(rule.fits(v) for rule in rules), rules[0].listed)


def _number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def _text(value: object) -> bool:
    return isinstance(value, str) and bool(value)


def _label(value: object) -> bool:
    return _text(value) or _number(value)


def _list(item: Test, length: int | None = None) -> Test:
    return lambda v: isinstance(v, list) and all(map(item, v)) and length in (None, len(v))


def _some(item: Test) -> Test:
    return lambda v: item(v) or _list(item)(v)


def _table(item: Test) -> Test:
    return lambda v: isinstance(v, dict) and all(map(item, v.values()))


def _window(value: Any) -> bool:
    modes: tuple[list[str], ...] = ([], ["negative"], ["positive"], ["gfp"])
    is_pair = isinstance(value, list) and _list(_number, 2)(value[:2])
    return is_pair and value[0] < value[1] and value[2:] in modes


def _recoding(value: Any) -> bool:
    has_keys = isinstance(value, dict) and set(value) == {"from", "values"}
    return has_keys and _text(value["from"]) and _table(_label)(value["values"])


def whole(least: int) -> Rule:
    """Ask for a whole number from ``least``."""
    return Rule(f"a whole number from {least}", lambda v: type(v) is int and v >= least)


def _such_as(example: str, item: Test) -> Rule:
    return Rule(f"a table such as {example}", _table(item))


_LIST = 'a list such as ["a", "b"]'
_WINDOW = '[start, end] in seconds, or [start, end, "negative" or "positive"]'
_RECODING = '{ side = { from = "ear", values = { left = 0, right = 1 } } }'
Label = str | int

Text = Annotated[str, Rule("text in quotes", _text)]
PathText = Annotated[str, Rule("a path in quotes", _text)]
Template = Annotated[str, Rule('a template in quotes, such as "story_{run}.wav"', _text)]
Names = Annotated[list[str], Rule(_LIST, _some(_text), listed=True)]
Labels = Annotated[list[Label], Rule(_LIST, _some(_label), listed=True)]
Seconds = Annotated[float, Rule("a number of seconds", _number)]
Positive = Annotated[float, Rule("a number above 0", lambda v: _number(v) and v > 0)]
Numbers = Annotated[list[float], Rule("a list of numbers", _list(_number))]
Flag = Annotated[bool, Rule("true or false", lambda v: isinstance(v, bool))]
Band = Annotated[list[float], Rule("[low, high] in Hz", _list(_number, 2))]
_WINDOWS = Rule(
    f"a table of windows, each {_WINDOW}; or such a table for each predictor",
    _table(lambda v: _window(v) or _table(_window)(v)),
)
Windows = Annotated[dict[str, Any], _WINDOWS]
Durations = Annotated[
    list[float],
    Rule(
        "a list of seconds", lambda v: v and _some(lambda s: _number(s) and s > 0)(v), listed=True
    ),
]
Pairs = Annotated[list[list[str]], Rule('pairs such as [["a", "b"]]', _list(_list(_text, 2)))]
Levels = Annotated[dict[str, list[Label]], _such_as('{ session = ["01", "02"] }', _list(_label))]
NamesByPredictor = Annotated[
    dict[str, str | list[str]], _such_as('{ words = ["Pz"] }', _some(_text))
]
NamesBySubject = Annotated[dict[str, str | list[str]], _such_as('{ S01 = ["T8"] }', _some(_text))]
SecondsBySubject = Annotated[dict[str, float], _such_as("{ S01 = 0.2 }", _number)]
Sounds = Annotated[dict[str, str], _such_as('{ "1" = "story.wav" }', _text)]
Baselines = Annotated[dict[str, str], _such_as('{ full = "reduced" }', _text)]
Entities = Annotated[dict[str, Any], _such_as('{ run = ["01"] }', _some(_label))]
Rows = Annotated[dict[str, Any], _such_as('{ trial_type = "story" }', _some(_label))]
Recodings = Annotated[dict[str, dict[str, Any]], _such_as(_RECODING, _recoding)]
