"""Write the gains of many alphas as mixtures of a few, to within rounding.

Ridge multiplies a direction with eigenvalue ``v`` by ``1 / (v + alpha)``. Over a narrow range of
eigenvalues, these curves are linearly dependent to working precision: about four span all alphas
in float32. So any number of alphas takes about four products with the channels.
"""

from dataclasses import dataclass

import numpy as np

# The relative error allowed in each gain, in units of the machine's epsilon. The errors alternate
# in sign, so on the voxelwise workload they move a float32 score by at most 1e-5.
_TOLERANCE = 1024
# Storing a curve's predictions and mixing them takes as long as this many directions do. Measured
# on that workload, whose time is flat between 40 and 100.
_CURVE_COST = 64


@dataclass(frozen=True)
class Piece:
    """Over ``directions``, the gains are ``mixing @ curves``."""

    directions: slice
    curves: np.ndarray  #: (n_curves, n_directions)
    mixing: np.ndarray  #: (n_alphas, n_curves)

    @property
    def cost(self) -> int:
        """The multiplications for each predicted value."""
        return len(self.curves) * (self.curves.shape[1] + _CURVE_COST)


def whole_piece(gains: np.ndarray, directions: slice, eps: float) -> Piece:
    """Find the fewest curves that span some columns of the positive (n_alphas, n) ``gains``."""
    own = gains[:, directions]
    sizes = own.max(axis=1, keepdims=True, initial=np.finfo(float).tiny)
    left, values, right = np.linalg.svd(own / sizes, full_matrices=False)
    left *= values * sizes
    for rank in range(1, min(len(values) + 1, len(own))):
        mixing, curves = left[:, :rank], right[:rank]
        # The second term bounds what is lost where large terms of a mixture cancel.
        error = np.abs(mixing @ curves - own) + eps * np.abs(mixing) @ np.abs(curves)
        if (error <= _TOLERANCE * eps * own).all():
            return Piece(directions, curves, mixing)
    return Piece(directions, own, np.eye(len(own)))


def cheapest_pieces(gains: np.ndarray, directions: slice, eps: float) -> list[Piece]:
    """Halve ``directions``, which are sorted by eigenvalue, wherever that lowers the cost."""
    whole, middle = whole_piece(gains, directions, eps), (directions.start + directions.stop) // 2
    if middle - directions.start < _CURVE_COST or len(whole.curves) == 1:
        return [whole]
    halves = slice(directions.start, middle), slice(middle, directions.stop)
    pieces = [piece for half in halves for piece in cheapest_pieces(gains, half, eps)]
    return pieces if sum(piece.cost for piece in pieces) < whole.cost else [whole]
