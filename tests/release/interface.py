"""Describe the public interface of the skstrf that is importable, and compare two descriptions.

To pin a release, run this file against a checkout of it. It writes ``<version>/interface.json``::

    PYTHONPATH=CHECKOUT python tests/release/interface.py
"""

import argparse
import contextlib
import dataclasses
import inspect
import json
import re
from collections.abc import Mapping
from pathlib import Path, PurePath
from unittest import mock

import skstrf
from skstrf._cli import main

HERE = Path(__file__).parent


def releases():
    """List the folders of the pinned releases."""
    return sorted(path.parent for path in HERE.glob("*/interface.json"))


def describe():
    """Map each public name, command and flag to what callers rely on."""
    return dict(_module("skstrf", skstrf)) | dict(_commands())


def breaks(old, new):
    """List the ways in which a call that suits ``old`` may fail, or change, under ``new``."""
    found = []
    for name, before in old.items():
        if name not in new:
            found.append(f"{name}: removed")
            continue
        for key, value in before.items():
            now = new[name].get(key)
            if key == "arguments" and now is not None:
                found += [f"{name}: {problem}" for problem in _argument_breaks(value, now)]
            elif not _still_holds(key, value, now):
                found.append(f"{name}: {key} was {value!r}, and is {now!r}")
    for name in sorted(new.keys() - old.keys()):
        if new[name].get("required") and name.rpartition(" ")[0] in old:
            found.append(f"{name}: new and required")
    return found


def _still_holds(key, before, now):
    if key == "choices":
        return now is None or (before is not None and set(before) <= set(now))
    if key == "required":
        return before or not now
    if key in ("items", "fields"):
        return now is not None and [item for item in now if item in before] == before
    return before == now


def _parse(arguments):
    """Map each name to its position, whether it may be given by name, and its default."""
    parsed, positional = {}, True
    for argument in arguments:
        name, _, default = argument.partition("=")
        positional = positional and not name.startswith("*")
        if name == "/":
            parsed = {key: (place, False, value) for key, (place, _, value) in parsed.items()}
        elif name != "*":
            parsed[name] = (len(parsed) if positional else None, True, default)
    return parsed


def _argument_breaks(old, new):
    old, new = _parse(old), _parse(new)
    for name, (place, by_name, default) in old.items():
        if name not in new:
            yield f"{name} was removed"
            continue
        if place is not None and place != new[name][0]:
            yield f"{name} left position {place}"
        if by_name and not new[name][1]:
            yield f"{name} became positional-only"
        if default and default != new[name][2]:
            yield f"the default of {name} was {default}, and is {new[name][2] or 'gone'}"
    for name, (place, _, default) in new.items():
        if name not in old and not name.startswith("*"):
            if not default:
                yield f"{name} is new and required"
            elif place is not None and "*args" in old:
                yield f"{name} takes a value from *args"


def _show(value):
    """Write a value without addresses, private module names or the platform's kind of path."""
    if isinstance(value, PurePath):
        return f"Path({value.as_posix()!r})"
    if inspect.isroutine(value) or inspect.isclass(value):
        return value.__name__
    return re.sub(r" at 0x[0-9a-f]+", "", repr(value))


def _arguments(function):
    listed = []
    signature = inspect.signature(function)
    for name, parameter in signature.parameters.items():
        if parameter.kind is parameter.VAR_POSITIONAL:
            listed.append("*args")
        elif parameter.kind is parameter.VAR_KEYWORD:
            listed.append("**kwargs")
        elif name != "self":
            if parameter.kind is parameter.KEYWORD_ONLY and not {"*", "*args"} & set(listed):
                listed.append("*")
            required = parameter.default is parameter.empty
            listed.append(name if required else f"{name}={_show(parameter.default)}")
            if parameter.kind is parameter.POSITIONAL_ONLY:
                listed = [*(item for item in listed if item != "/"), "/"]
    return listed


def _module(path, module):
    yield path, {"is": "module"}
    for name in sorted(module.__all__):
        value, full = getattr(module, name), f"{path}.{name}"
        if inspect.ismodule(value):
            yield from _module(full, value)
        elif inspect.isclass(value):
            yield from _class(full, value)
        elif callable(value):
            yield full, {"is": "function", "arguments": _arguments(value)}
        elif isinstance(value, Mapping):
            yield full, {"is": "mapping", "items": [f"{k!r}: {v!r}" for k, v in value.items()]}
        elif isinstance(value, tuple | list):
            yield full, {"is": type(value).__name__, "items": list(map(_show, value))}
        else:
            yield full, {"is": "constant", "value": _show(value)}


def _class(path, kind):
    entry = {"is": "class"}
    if not issubclass(kind, BaseException):
        entry["arguments"] = _arguments(kind)
    fields = list(getattr(kind, "_fields", ()))
    if dataclasses.is_dataclass(kind):
        fields = [field.name for field in dataclasses.fields(kind)]
    yield path, entry | ({"fields": fields} if fields else {})
    members = {name: {"is": "attribute"} for name in _documented_attributes(kind) + fields}
    for name in dir(kind):
        owner = next(base for base in kind.__mro__ if name in vars(base))
        if name.startswith("_") or owner.__module__ == "builtins":
            continue
        value = getattr(kind, name)
        if not inspect.isroutine(value) or name in fields or hasattr(value, "attrname"):
            members[name] = {"is": "attribute"}
        elif owner.__module__.startswith("skstrf") and not name.endswith("_request"):
            members[name] = {"is": "method", "arguments": _arguments(value)}
        elif not name.endswith("_request"):
            # Its arguments are scikit-learn's, and depend on the version installed.
            members[name] = {"is": "method"}
    for name in sorted(members):
        yield f"{path}.{name}", members[name]


def _documented_attributes(kind):
    """Name the attributes in the docstring, since a class shows no trace of fitted ones."""
    text = inspect.getdoc(kind) or ""
    section = re.search(r"^Attributes\n-+\n(.*?)(?=^\w[\w ]*\n---|\Z)", text, re.M | re.S)
    lines = re.findall(r"^(\w+(?:, \w+)*)(?: :|$)", section[1] if section else "", re.M)
    return [name for line in lines for name in line.split(", ")]


def _parser_for(argv):
    """Return the parser that ``main`` builds, which fills in only the command asked for."""
    with (
        mock.patch.object(
            argparse.ArgumentParser, "parse_args", autospec=True, side_effect=SystemExit
        ) as parse,
        contextlib.suppress(SystemExit),
    ):
        main(argv)
    return parse.call_args.args[0]


def _commands():
    (commands,) = [a for a in _parser_for([])._actions if a.nargs == argparse.PARSER]
    for name in commands.choices:
        yield from _parser("$ skstrf", _parser_for([name]))


def _parser(path, parser):
    yield path, {"is": "command"}
    positional = [action for action in parser._actions if not action.option_strings]
    for action in parser._actions:
        if action.nargs == argparse.PARSER:
            for name, subparser in action.choices.items():
                yield from _parser(f"{path} {name}", subparser)
            continue
        entry = {
            "is": type(action).__name__.strip("_").removesuffix("Action"),
            "nargs": action.nargs,
            "default": _show(action.default),
            "choices": None if action.choices is None else list(action.choices),
            "required": action.required,
        }
        if action.type in (int, float, Path):
            entry["type"] = action.type.__name__
        if action.const is not None:
            entry["const"] = _show(action.const)
        for flag in action.option_strings or [f"<{positional.index(action)}>"]:
            yield f"{path} {flag}", {"is": "Help"} if entry["is"] == "Help" else entry


if __name__ == "__main__":
    target = HERE / skstrf.__version__ / "interface.json"
    target.parent.mkdir(exist_ok=True)
    rows = [f"{json.dumps(name)}: {json.dumps(entry)}" for name, entry in describe().items()]
    target.write_text("{\n" + ",\n".join(rows) + "\n}\n")
    print(f"Pinned {len(rows)} names of {Path(skstrf.__file__).parent} in {target}")
