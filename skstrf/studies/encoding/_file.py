"""Read a study file: its tables, their keys, and what each may hold."""

import inspect
import math
import tomllib
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple

from sklearn.utils import Bunch

from ... import _trf
from ..._formats import read_text
from ..._utils import brief
from ._kinds import KINDS
from ._run import describe_error

ESTIMATORS = {
    "ridge": "RidgeTRFCV",
    "banded": "BandedRidgeTRFCV",
    "boosting": "BoostingTRF",
    "bayesian": "BayesianTRF",
}
# Arguments that the study sets itself.
_OURS = {"sfreq", "sfreq_out", "n_jobs", "progress", "bands", "sensors", "nan_policy", "outputs"}
_OURS |= {"tmin", "tmax", "predictors", "cache_dir"}
_REQUIRED = object()


class Problems(list[str]):
    """Messages that are gathered, so that a user sees all of them at once."""

    @contextmanager
    def caught(self, where: str = "") -> Iterator[None]:
        """Turn an error into a message that starts with ``where``."""
        try:
            yield
        except (ValueError, TypeError, OSError, ImportError, MemoryError) as error:
            self.append(f"{where}{describe_error(error)}")

    def raise_any(self, path: Path) -> None:
        """Raise one error that lists them."""
        if distinct := list(dict.fromkeys(self)):
            count = "a problem" if len(distinct) == 1 else f"{len(distinct)} problems"
            raise ValueError("\n  - ".join([f"{path} has {count}:", *distinct]))


class _Value(NamedTuple):
    """A kind of value: its description in a message, and its test."""

    words: str
    fits: Callable[[Any], bool]

    def __or__(self, other: "_Value") -> "_Value":
        return _Value(f"{self.words}, or {other.words}", lambda v: self.fits(v) or other.fits(v))


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and math.isfinite(value)


def _one_of(*choices: str) -> _Value:
    return _Value(" or ".join(f'"{choice}"' for choice in choices), lambda v: v in choices)


def _count(least: int) -> _Value:
    return _Value(f"a whole number from {least}", lambda v: type(v) is int and v >= least)


def _table_of(words: str, item: _Value) -> _Value:
    return _Value(words, lambda v: isinstance(v, dict) and all(map(item.fits, v.values())))


def _is_list(value: Any, fits: Callable[[Any], bool], lengths: Collection[int] = ()) -> bool:
    return (
        isinstance(value, list)
        and all(map(fits, value))
        and len(value) in (lengths or [len(value)])
    )


def _is_window(value: Any) -> bool:
    modes: tuple[list[str], ...] = ([], ["negative"], ["positive"], ["gfp"])
    is_pair = isinstance(value, list) and _is_list(value[:2], _is_number, [2])
    return is_pair and value[0] < value[1] and value[2:] in modes


_TEXT = _Value("text in quotes", lambda v: isinstance(v, str) and bool(v))
_PATH = _Value("a path in quotes", _TEXT.fits)
_NAMES = _Value('a list such as ["a", "b"]', lambda v: _TEXT.fits(v) or _is_list(v, _TEXT.fits))
_LABELS = _Value(
    _NAMES.words, lambda v: _TEXT.fits(v) or _is_list(v, lambda i: type(i) in (str, int))
)
_SECONDS = _Value("a number of seconds", _is_number)
_POSITIVE = _Value("a number above 0", lambda v: _is_number(v) and v > 0)
_BAND = _Value("[low, high] in Hz", lambda v: _is_list(v, _is_number, [2]))
_WINDOW = _Value('[start, end] in seconds, or [start, end, "negative" or "positive"]', _is_window)

_TABLES: dict[str, dict[str, tuple[_Value, Any]]] = {
    "data": {
        "format": (_one_of("bids", "cnd", "files"), _REQUIRED),
        "path": (_PATH, "."),
        "subjects": (_LABELS, None),
        "exclude": (_LABELS, None),
        "participants": (_PATH, None),
        "stimuli": (_PATH, None),
        "channels": (_NAMES, None),
        "bad_channels": (_table_of('a table such as { S01 = ["T8"] }', _NAMES), {}),
        "montage": (_TEXT, None),
        "reference": (_NAMES, None),
        "sfreq": (_POSITIVE, None),
        "band": (_BAND, None),
        "trigger_delay": (_SECONDS | _table_of("a table such as { S01 = 0.2 }", _SECONDS), 0),
    },
    "estimator": {
        "kind": (_one_of(*ESTIMATORS), "ridge"),
        "direction": (_one_of("forward", "backward"), "forward"),
        "tmin": (_SECONDS, _REQUIRED),
        "tmax": (_SECONDS, _REQUIRED),
    },
    "validation": {
        "cv": (_count(2), 5),
        "hold_out": (_one_of("auto", "stimuli", "time"), "auto"),
        "scoring": (_one_of("corrcoef", "fve"), "corrcoef"),
        "baseline": (_TEXT, None),
        "control": (_one_of("conditional", "none"), "conditional"),
    },
    "statistics": {
        "groups": (_NAMES, []),
        "covariates": (_NAMES, []),
        "correction": (_one_of("cluster", "tfce", "max", "fdr"), "cluster"),
        "n_permutations": (_count(20), 5000),
    },
    "kernels": {
        "models": (_NAMES, None),
        "channels": (_NAMES, None),
        # Per sample of standardised predictors. On real speech EEG, the N1 of the group's kernel
        # fades above 0.1, and ripples grow below 0.01.
        "alpha": (_POSITIVE | _one_of("own"), 0.03),
        "peaks": (_table_of(f"a table of windows, each {_WINDOW.words}", _WINDOW), None),
    },
}
_SOUNDS: tuple[_Value, Any] = _table_of('a table such as { "1" = "story.wav" }', _PATH), {}
_FORMATS: dict[str, dict[str, tuple[_Value, Any]]] = {
    "bids": {
        "task": (_TEXT, _REQUIRED),
        "sessions": (_LABELS, None),
        "datatype": (_one_of("eeg", "meg", "ieeg"), None),
        "entities": (_table_of('a table such as { run = ["01"] }', _LABELS), None),
        "trial_types": (_NAMES, None),
        "amplitude": (_BAND, None),
    },
    "cnd": {"sounds": _SOUNDS},
    "files": {
        "recordings": (_PATH, _REQUIRED),
        "ignore_marks": (_LABELS, []),
        "sounds": _SOUNDS,
        "amplitude": (_BAND, None),
    },
}
_TOP = {"output": (_PATH, "results"), "title": (_TEXT, None), "random_state": (_count(0), 0)}
_PREDICTOR = {
    "kind": (_one_of(*KINDS), _REQUIRED),
    "tmin": (_SECONDS, None),
    "tmax": (_SECONDS, None),
}
# The keys that some kinds of predictor have, beside their transformer's arguments.
_PREDICTOR_KEYS = {
    "file": _PATH,
    "stimulus_column": _TEXT,
    "columns": _NAMES,
    "n_components": _count(1),
    "of": _TEXT,
    "sfreq": _POSITIVE,
    "name": _TEXT,
}


def suggest(word: Any, choices: Collection[str]) -> str:
    """Name the choice that ``word`` is nearest to, or else all of them."""
    close = get_close_matches(str(word), list(choices), 1)
    return f"Did you mean {close[0]!r}?" if close else f"Choose from {brief(list(choices), 40)}."


def _arguments(kind: Any) -> dict[str, bool]:
    """Tell, for each argument of a class that the file may give, whether it must."""
    parameters = {} if kind is None else inspect.signature(kind).parameters
    return {n: p.default is p.empty for n, p in parameters.items() if n not in _OURS}


def _read_table(
    given: Any,
    where: str,
    keys: Mapping[str, tuple[_Value, Any]],
    problems: Problems,
    arguments: Mapping[str, bool] | None = None,
) -> Bunch:
    """Check a table and fill in its defaults. A class's ``arguments`` go to ``options``."""
    arguments = {name: must for name, must in (arguments or {}).items() if name not in keys}
    if not isinstance(given, dict):
        problems.append(f"{where} must be a table of keys and values; got {given!r}.")
        given = dict.fromkeys([name for name in keys if keys[name][1] is _REQUIRED])
    table, misspelled = Bunch(), set()
    for name in [name for name in given if name not in keys and name not in arguments]:
        homes = [f"[{home}]" for home, known in _TABLES.items() if name in known]
        homes += ["the top of the file, before any [table]"] * (name in _TOP)
        homes += [f'[data] with format = "{form}"' for form in _FORMATS if name in _FORMATS[form]]
        advice = suggest(name, [*keys, *arguments])
        if homes and f"{name}s" not in arguments:
            advice = f"It belongs in {homes[0]}."
        problems.append(f"{where} has no key {name!r}. {advice}")
        misspelled |= set(get_close_matches(name, [*keys, *arguments], 1))
    for name, (kind, default) in keys.items():
        value = given.get(name)
        if value is not None and not kind.fits(value):
            problems.append(f"{where} {name} must be {kind.words}; got {value!r}.")
            value = None
        elif name not in given and default is _REQUIRED and name not in misspelled:
            problems.append(f"{where} needs the key {name}: {kind.words}.")
        if isinstance(value, str) and kind in (_NAMES, _LABELS):
            value = [value]
        table[name] = value if value is not None or default is _REQUIRED else default
    for name in [n for n, must in arguments.items() if must and n not in {*given, *misspelled}]:
        problems.append(f"{where} needs the key {name}.")
    if arguments:
        options = {name: value for name, value in given.items() if name in arguments}
        table.options = _with_none(options)
    return table


def _with_none(value: Any) -> Any:
    """Turn "none" into None, which TOML lacks."""
    if isinstance(value, dict):
        return {name: _with_none(item) for name, item in value.items()}
    return None if value == "none" else value


def _read_predictor(given: Any, where: str, problems: Problems) -> Bunch:
    name = given.get("kind") if isinstance(given, dict) else None
    if not _PREDICTOR["kind"][0].fits(name):
        advice = suggest(name, KINDS) if name else 'Write it as { kind = "envelope" }.'
        problems.append(f"{where} has no {f'known kind ({name!r})' if name else 'kind'}. {advice}")
        return Bunch(kind=None)
    kind = KINDS[str(name)]
    keys = {k: (_PREDICTOR_KEYS[k], _REQUIRED if must else None) for k, must in kind.keys.items()}
    table = _read_table(given, where, _PREDICTOR | keys, problems, _arguments(kind.transformer()))
    table.options = dict(kind.defaults) | table.get("options", {})
    return table


def _choice(table: Any, key: str, choices: Mapping[str, Any], default: str = "") -> Any:
    value = table.get(key, default) if isinstance(table, dict) else default
    return choices.get(value) if isinstance(value, str) else None


def read_data_table(given: Any, problems: Problems) -> Bunch:
    """Check ``[data]``, whose keys depend on its format."""
    every = {key: (kind, None) for own in _FORMATS.values() for key, (kind, _) in own.items()}
    keys = _TABLES["data"] | (_choice(given, "format", _FORMATS) or every)
    return _read_table(given, "[data]", keys, problems)


def _parse(path: Path) -> dict[str, Any]:
    if not path.is_file():
        advice = f"'skstrf init {path}' writes one" if path.is_dir() else "'skstrf init' writes one"
        raise FileNotFoundError(f"{path} is not a study file. {advice}.")
    text = read_text(path)
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise ValueError(
            f"{path} is not valid TOML: {error}. Put text in straight quotes, write paths with / "
            "and numbers like 0.5, quote a name that has spaces or a +, and give each key once."
        ) from error


def read_study_file(path: Path, problems: Problems) -> Bunch:
    """Return the file's tables with their defaults. A value that is refused becomes None."""
    given = _parse(path)
    tables = {name: given.pop(name, {}) for name in (*_TABLES, "predictors", "models")}
    study = _read_table(given, "The top of the file", _TOP, problems, dict.fromkeys(tables, False))
    del study["options"]
    study.data = read_data_table(tables["data"], problems)
    kind = _choice(tables["estimator"], "kind", ESTIMATORS, "ridge") or ESTIMATORS["ridge"]
    for name in ("estimator", "validation", "statistics", "kernels"):
        arguments = _arguments(getattr(_trf, kind)) if name == "estimator" else None
        study[name] = _read_table(tables[name], f"[{name}]", _TABLES[name], problems, arguments)
    for name in ("predictors", "models"):
        if not isinstance(tables[name], dict):
            problems.append(f"{name} must be a table. Start it with the line [{name}].")
            tables[name] = {}
    study.predictors = {
        name: _read_predictor(value, f"[predictors] {name}", problems)
        for name, value in tables["predictors"].items()
    }
    study.models = {}
    for name, value in tables["models"].items():
        if value and _NAMES.fits(value):
            study.models[name] = list(dict.fromkeys([value] if isinstance(value, str) else value))
        else:
            problems.append(
                f'[models] {name} must list predictors, as in ["envelope"]; got {value!r}.'
            )
    if not tables["models"]:
        problems.append('[models] needs a model, such as: acoustic = ["envelope"].')
    for where, names in [
        ("[validation] baseline", [study.validation.baseline]),
        ("[kernels] models", study.kernels.models or []),
    ]:
        for name in [name for name in names if name and name not in tables["models"]]:
            problems.append(f"{where} names no model {name!r}. {suggest(name, tables['models'])}")
    return study
