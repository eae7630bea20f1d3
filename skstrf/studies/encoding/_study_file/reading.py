"""Check a study file's text against its keys."""

import inspect
import tomllib
from collections.abc import Mapping
from dataclasses import Field, fields
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar

from .... import _trf
from ...._formats import read_text
from .keys import TABLES, DataKeys, PredictorKeys, Study
from .kinds import ESTIMATORS, KINDS, Kind
from .problems import Problems, suggest
from .values import Names, rule_of

Keys = TypeVar("Keys")

# Arguments that the study sets itself.
_OURS = {"sfreq", "sfreq_out", "n_jobs", "progress", "bands", "sensors", "nan_policy", "outputs"}
_OURS |= {"tmin", "tmax", "predictors", "cache_dir"}
# The tables whose keys the user names.
_OPEN_TABLES = ("predictors", "models", "regions")


def _declared(table: type) -> dict[str, Field[Any]]:
    return {own.name: own for own in fields(table) if own.metadata}


def _arguments(kind: type | None) -> dict[str, bool]:
    """Tell, for each argument of a class that the file may give, whether it must."""
    parameters = {} if kind is None else inspect.signature(kind).parameters
    return {n: p.default is p.empty for n, p in parameters.items() if n not in _OURS}


def _home(name: str) -> str | None:
    """Say where a key that is out of place belongs."""
    for table, keys in TABLES.items():
        if own := _declared(keys).get(name):
            only = " or ".join(f'"{form}"' for form in own.metadata["only"])
            return f"[{table}] with format = {only}" if only else f"[{table}]"
    return "the top of the file, before any [table]" if name in _declared(Study) else None


def _with_none(value: Any) -> Any:
    """Turn "none" into None, which TOML lacks."""
    if isinstance(value, dict):
        return {name: _with_none(item) for name, item in value.items()}
    return None if value == "none" else value


def _read_table(
    table: type[Keys],
    given: Any,
    where: str,
    problems: Problems,
    known: Mapping[str, bool] | None = None,
    arguments: Mapping[str, bool] | None = None,
) -> Keys:
    """Check a table. A value that is refused leaves its key's default.

    ``known`` has the keys that apply here, by default all, and ``arguments`` those of a class,
    which go to ``options``. Both say of each whether it is required.
    """
    declared = _declared(table)
    known = known or {name: own.metadata["required"] for name, own in declared.items()}
    arguments = {name: must for name, must in (arguments or {}).items() if name not in known}
    if not isinstance(given, dict):
        problems.append(f"{where} must be a table of keys and values; got {given!r}.")
        return table()
    every, values, misspelled = {**known, **arguments}, {}, set()
    for name, value in given.items():
        if name in known:
            rule = rule_of(declared[name].type)
            if not rule.fits(value):
                problems.append(f"{where} {name} must be {rule.words}; got {value!r}.")
            else:
                values[name] = (
                    [value] if rule.listed and not isinstance(value, list | dict) else value
                )
        elif name in arguments:
            values.setdefault("options", {})[name] = _with_none(value)
        else:
            home = None if f"{name}s" in arguments else _home(name)
            advice = f"It belongs in {home}." if home else suggest(name, every)
            problems.append(f"{where} has no key {name!r}. {advice}")
            misspelled |= set(get_close_matches(name, list(every), 1))
    for name in [n for n, must in every.items() if must and n not in {*given, *misspelled}]:
        words = f": {rule_of(declared[name].type).words}" if name in known else ""
        problems.append(f"{where} needs the key {name}{words}.")
    return table(**values)


def _read_predictor(given: Any, where: str, problems: Problems) -> PredictorKeys:
    name = given.get("kind") if isinstance(given, dict) else None
    if (kind := Kind.named(name)) is None:
        advice = suggest(name, KINDS) if name else 'Write it as { kind = "envelope" }.'
        advice = 'Write your own as "module:Class".' if "." in str(name) else advice
        problems.append(f"{where} has no {f'known kind ({name!r})' if name else 'kind'}. {advice}")
        return PredictorKeys()
    # The user's own class judges its arguments when it is loaded.
    is_own = kind.source == "own"
    arguments = dict.fromkeys(given, False) if is_own else _arguments(kind.transformer())
    known = {"kind": True, "tmin": False, "tmax": False, **kind.keys}
    keys = _read_table(PredictorKeys, given, where, problems, known, arguments)
    keys.options = {**kind.defaults, **keys.options}
    return keys


def _read_data(given: Any, problems: Problems) -> DataKeys:
    form = given.get("format") if isinstance(given, dict) else None
    declared = _declared(DataKeys)
    is_known = rule_of(declared["format"].type).fits(form)
    known = {
        name: own.metadata["required"]
        for name, own in declared.items()
        if not is_known or form in (own.metadata["only"] or [form])
    }
    if is_known and form != "cnd" and "trials" not in given:
        known["recordings" if form == "files" else "task"] = True
    return _read_table(DataKeys, given, "[data]", problems, known)


def read_data_table(given: Mapping[str, Any]) -> DataKeys:
    """Check ``[data]`` alone."""
    keys = _read_data(given, problems := Problems())
    problems.raise_any("The study")
    return keys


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


def _read_models(given: dict[str, Any], study: Study, problems: Problems) -> None:
    for name, value in given.items():
        if value and rule_of(Names).fits(value):
            study.models[name] = list(dict.fromkeys([value] if isinstance(value, str) else value))
        else:
            problems.append(
                f'[models] {name} must list predictors, as in ["envelope"]; got {value!r}.'
            )
    if not given:
        problems.append('[models] needs a model, such as: acoustic = ["envelope"].')
    baseline = study.validation.baseline or ""
    baselines = [baseline] if isinstance(baseline, str) else [*baseline, *baseline.values()]
    named = {"[validation] baseline": baselines}
    for where, names in (named | {"[kernels] models": study.kernels.models or []}).items():
        for name in [name for name in names if name and name not in given]:
            problems.append(f"{where} names no model {name!r}. {suggest(name, given)}")


def read_study_file(path: Path, problems: Problems) -> Study:
    """Return the file's tables with their defaults, and add what is wrong to ``problems``."""
    given = _parse(path)
    tables = {name: given.pop(name, {}) for name in (*TABLES, *_OPEN_TABLES)}
    study = _read_table(
        Study, given, "The top of the file", problems, arguments=dict.fromkeys(tables, False)
    )
    study.data = _read_data(tables["data"], problems)
    if isinstance(tables["validation"], dict):
        # Version 1 of the file may choose a control for gains, which the tests no longer rest on.
        tables["validation"].pop("control", None)
    kind = tables["estimator"].get("kind") if isinstance(tables["estimator"], dict) else None
    estimator = getattr(_trf, ESTIMATORS.get(str(kind), ESTIMATORS["ridge"]))
    for name in [name for name in TABLES if name != "data"]:
        arguments = _arguments(estimator) if name == "estimator" else None
        keys: object = _read_table(
            TABLES[name], tables[name], f"[{name}]", problems, arguments=arguments
        )
        setattr(study, name, keys)
    for name in _OPEN_TABLES:
        if not isinstance(tables[name], dict):
            problems.append(f"{name} must be a table. Start it with the line [{name}].")
            tables[name] = {}
    for name, value in tables["predictors"].items():
        study.predictors[name] = _read_predictor(value, f"[predictors] {name}", problems)
    _read_models(tables["models"], study, problems)
    for name, value in tables["regions"].items():
        if name and value and rule_of(Names).fits(value):
            study.regions[name] = [value] if isinstance(value, str) else value
        else:
            problems.append(f'[regions] {name} must list channels, as in ["Pz"]; got {value!r}.')
    return study
