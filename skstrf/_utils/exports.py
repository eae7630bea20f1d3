"""What a public package shows to users, and what only to the rest of skstrf."""

from collections.abc import Callable, Collection
from typing import Any

import lazy_loader


def attach(
    package: str, file: str, internal: Collection[str] = ()
) -> tuple[Callable[[str], Any], Callable[[], list[str]], list[str]]:
    """Return ``__getattr__``, ``__dir__`` and ``__all__`` for the names in ``__init__.pyi``.

    Each is imported on first use. Those in ``internal`` serve other skstrf packages: they stay
    out of ``__all__``, ``dir`` and the manual, and may change in any release.
    """
    getter, _, names = lazy_loader.attach_stub(package, file)
    public = [name for name in names if name not in internal]
    return getter, public.copy, public
