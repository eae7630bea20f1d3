"""A package uses another only through its ``__init__``. import-linter checks their order."""

import ast
import re
from importlib.util import resolve_name
from pathlib import Path

import skstrf

SOURCE = Path(skstrf.__file__).parent


def package_of(module):
    """Name the package that a module belongs to. Each study is one of its own."""
    parts = module.split(".")
    is_study = parts[1:2] == ["studies"] and len(parts) > 2 and not parts[2].startswith("_")
    return ".".join(parts[: 3 if is_study else 2])


def modules_imported_by(file):
    folder = ".".join(file.relative_to(SOURCE.parent).parts[:-1])
    for node in ast.walk(ast.parse(file.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), folder)
            yield module
            yield from (f"{module}.{a.name}" for a in node.names if a.name[0] == "_" != a.name[1])


def test_no_import_reaches_into_another_package():
    reaching = []
    for file in [*SOURCE.rglob("*.py"), *SOURCE.rglob("*.pyi")]:
        own = package_of(".".join(file.relative_to(SOURCE.parent).with_suffix("").parts))
        for module in modules_imported_by(file):
            package = package_of(module)
            # What the studies share lies in the package that holds them.
            shared = package == "skstrf.studies" and own.startswith(package)
            if module.startswith("skstrf.") and module != package != own and not shared:
                reaching.append(f"{file.relative_to(SOURCE)} imports {module}")
    assert not reaching


def test_every_warning_has_one_of_the_public_classes():
    bare = [
        f"{file.relative_to(SOURCE)}:{node.lineno}"
        for file in SOURCE.rglob("*.py")
        for node in ast.walk(ast.parse(file.read_text("utf-8")))
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "warnings.warn"
        if not re.search(r"Warning\b|\(warning,", ast.unparse(node))
    ]
    assert not bare
