"""One line of a study file."""

from .._study_file import describe_key
from .._words import toml, toml_key


def line(key: str, value: object, comment: str = "", *, active: bool = True) -> str:
    """Write a key and its value. A line that is not active is itself a comment."""
    text = f"{'' if active else '# '}{toml_key(key)} = {toml(value)}"
    return f"{text:<38} # {' '.join(comment.split())}" if comment else text


def key_line(table: str, key: str, value: object, seen: str = "", *, active: bool = True) -> str:
    """Write a declared key, with what was seen in the folder or else with the key's help."""
    return line(key, value, seen or describe_key(table, key), active=active)


def data_line(key: str, value: object, seen: str = "", *, active: bool = True) -> str:
    """Write a key of ``[data]``."""
    return key_line("data", key, value, seen, active=active)
