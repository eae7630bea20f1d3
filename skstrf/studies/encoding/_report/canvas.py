"""The sizes and layouts that the report's figures share."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure, FigureBase

#: In inches.
WIDTH = 9.5
# Panels in a row.
_COLUMNS = 4


def new_figure(height: float, width: float = WIDTH) -> Figure:
    """Make an empty figure."""
    return Figure(figsize=(width, height), layout="constrained")


def new_grid(count: int, height: float) -> tuple[Figure, list[Axes]]:
    """Make a figure with ``count`` panels of one size, however few they are."""
    n_rows = -(-count // _COLUMNS)
    n_columns = -(-count // n_rows)
    figure = new_figure(height * n_rows, min(WIDTH, 3.2 * n_columns))
    return figure, [figure.add_subplot(n_rows, n_columns, index + 1) for index in range(count)]


def new_row(figure: FigureBase, count: int, size: int) -> list[Axes]:
    """Add ``count`` panels to a row that has room for ``size``."""
    return [figure.add_subplot(1, size, index + 1) for index in range(count)]
