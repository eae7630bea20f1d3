"""Code and commands written for a release keep working."""

import argparse
import json
from importlib import import_module

import pytest

import skstrf

from . import interface


@pytest.fixture(scope="module")
def current():
    return interface.describe()


@pytest.fixture
def pinned(release):
    return json.loads((release / "interface.json").read_text())


def test_the_released_interface_holds(pinned, current):
    problems = interface.breaks(pinned, current)
    assert not problems, "\n".join(problems)


def test_released_modules_import_by_name(pinned):
    modules = [name for name, entry in pinned.items() if entry["is"] == "module"]
    assert "skstrf.studies.alice" in modules
    for name in modules:
        assert import_module(name).__all__


def test_a_change_to_the_package_is_noticed(current, monkeypatch):
    monkeypatch.setattr(skstrf, "load_trf", lambda file: None)
    monkeypatch.delattr(skstrf.fmri.Patterns, "whiten")
    assert set(interface.breaks(current, interface.describe())) >= {
        "skstrf.fmri.Patterns.whiten: removed",
        "skstrf.load_trf: path was removed",
        "skstrf.load_trf: file is new and required",
    }


@pytest.mark.parametrize(
    ("function", "problem"),
    [
        (lambda a, b=1, *, c=2, d=3: 0, None),
        (lambda a, b=1, d=3, *, c=2: 0, None),
        (lambda a=0, b=1, c=2, **more: 0, None),
        (lambda a, b=1: 0, "c was removed"),
        (lambda a, d=3, b=1, *, c=2: 0, "b left position 1"),
        (lambda a, *, b=1, c=2: 0, "b left position 1"),
        (lambda a, /, b=1, *, c=2: 0, "a became positional-only"),
        (lambda a, b=1, *, c=3: 0, "the default of c was 2, and is 3"),
        (lambda a, b, *, c=2: 0, "the default of b was 1, and is gone"),
        (lambda a, b=1, *, c=2, d: 0, "d is new and required"),
    ],
)
def test_arguments_may_only_be_added(function, problem):
    old = {"f": {"arguments": interface._arguments(lambda a, b=1, *, c=2: 0)}}
    new = {"f": {"arguments": interface._arguments(function)}}
    assert interface.breaks(old, new) == ([f"f: {problem}"] if problem else [])


def command(**flags):
    parser = argparse.ArgumentParser()
    for name, options in flags.items():
        parser.add_argument(f"--{name}", **options)
    return dict(interface._parser("$ run", parser))


TIER = {"choices": ["a", "b"], "default": "a"}


@pytest.mark.parametrize(
    ("flags", "problem"),
    [
        ({"tier": TIER, "more": {}}, None),
        ({"tier": TIER | {"choices": ["c", "b", "a"]}}, None),
        ({}, "--tier: removed"),
        ({"tier": TIER | {"choices": ["a"]}}, "--tier: choices was ['a', 'b'], and is ['a']"),
        ({"tier": TIER | {"default": "b"}}, "--tier: default was \"'a'\", and is \"'b'\""),
        ({"tier": TIER | {"required": True}}, "--tier: required was False, and is True"),
        ({"tier": TIER, "more": {"required": True}}, "--more: new and required"),
    ],
)
def test_flags_may_only_be_added(flags, problem):
    found = interface.breaks(command(tier=TIER), command(**flags))
    assert found == ([f"$ run {problem}"] if problem else [])
