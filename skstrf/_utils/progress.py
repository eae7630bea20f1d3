"""Progress bars."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


def progress_bar(
    iterable: Iterable[object] | None = None, *, desc: str, enabled: bool = True, **options: Any
) -> tqdm:
    """Make a bar that appears only once the work has taken two seconds.

    In a log file it is redrawn every 30 s instead of continuously. ``options`` go to tqdm.
    """
    interactive = "ipykernel" in sys.modules or getattr(sys.stderr, "isatty", lambda: False)()
    defaults = {"delay": 2, "leave": False, "mininterval": 0.2 if interactive else 30}
    return tqdm(iterable, desc=desc, disable=not enabled, **(defaults | options))
