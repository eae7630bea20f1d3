"""Predict held-out rows at every alpha, straight from the training responses."""

import numpy as np

from .agreement_sums import Agreement
from .backend import Array, Backend
from .gains import cheapest_pieces, whole_piece
from .problem import FLAT
from .spectrum import Spectrum

# Predictions are mixed and summed in blocks of about this many values, which stay in the cache.
_CACHED_VALUES = 2**18


class Predictor:
    """The linear maps from a channel's training rows to its test rows, for all ``alphas``.

    No weights are formed. The channels are either rotated into the spectrum's directions, where
    few curves serve all alphas, or multiplied by each map whole: whichever takes fewer operations.

    Parameters
    ----------
    backend : Backend
    spectrum : Spectrum
        With the test rows as its outputs.
    alphas : ndarray of shape (n_alphas,)
    n_channels : int
        How many channels are to come.
    """

    def __init__(
        self, backend: Backend, spectrum: Spectrum, alphas: np.ndarray, n_channels: int
    ) -> None:
        self.backend, self.n_test = backend, spectrum.right.shape[0]
        left, right = spectrum.left, self._compress(spectrum.right)
        self.size, every = right.shape[0], slice(0, left.shape[1])
        gains, eps = spectrum.gains(alphas), float(np.finfo(backend.dtype).eps)
        pieces, whole = cheapest_pieces(gains, every, eps), whole_piece(gains, every, eps)
        # Multiplications per channel, either way. Whole maps must first be multiplied out.
        n_train, rank = left.shape
        rotating = n_train * rank + self.size * sum(piece.cost for piece in pieces)
        mapping = self.size * (whole.cost + len(whole.curves) * (n_train - rank))
        mapping += self.size * whole.curves.size * n_train // n_channels
        left, right = backend.put(left), backend.put(right)
        self._rotation: Array = left if rotating < mapping else None
        pieces = pieces if rotating < mapping else [whole]
        self._maps = [
            (piece.directions, backend.put(piece.curves)[..., None] * right[:, piece.directions].T)
            for piece in pieces
        ]
        if self._rotation is None:
            self._maps = [(slice(None), left @ self._maps[0][1])]
        mixing = np.hstack([piece.mixing for piece in pieces])
        # A huge alpha's predictions are scaled up, or their squares would underflow.
        self._sizes = np.abs(mixing).max(axis=1, keepdims=True, initial=np.finfo(float).tiny)
        self._mixing = backend.put(mixing / self._sizes)
        #: The values that each channel takes on its way through.
        self.n_values = self.size * mixing.shape[1]
        self._terms: Array = None

    def _compress(self, right: Array) -> Array:
        """Centre the test rows, keep no more of them than their rank, and append their mean."""
        xp = self.backend.xp
        mean, self._test_basis = xp.mean(right, axis=0, keepdims=True), None
        right = right - mean
        if right.shape[0] > 2 * right.shape[1] > 0:
            basis, right = xp.linalg.qr(right)
            self._test_basis = self.backend.put(basis)
        return xp.concat([right, mean])

    def _predict_curves(self, train: Array) -> Array:
        """Return (n_curves, n_channels, size), in memory that the next call reuses."""
        xp, shape = self.backend.xp, (self._mixing.shape[1], train.shape[0], self.size)
        if self._terms is None or self._terms.shape != shape:
            self._terms = xp.empty(shape, dtype=train.dtype, device=self.backend.device)
        source, first = train if self._rotation is None else train @ self._rotation, 0
        for directions, maps in self._maps:
            # ``out`` is beyond the standard, but NumPy and PyTorch have it, and it saves a copy.
            xp.matmul(source[:, directions], maps, out=self._terms[first : first + maps.shape[0]])
            first += maps.shape[0]
        return self._terms

    def agreement(self, train: Array, test: Array, true: np.ndarray, bias: np.ndarray) -> Agreement:
        """Compare the predictions from ``train``, (n_channels, n_train), with the centred ``test``.

        ``true`` has the test rows' sums of squares, and ``bias`` that of predicting zero.
        """
        backend, xp, terms = self.backend, self.backend.xp, self._predict_curves(train)
        if self._test_basis is not None:
            test = test @ self._test_basis
        test = xp.reshape(xp.reshape(test, (-1,)), test.shape)  # Makes its rows contiguous.
        step, sums = len(true), []
        if backend.device is None:
            step = max(1, _CACHED_VALUES // self.n_values)
        for first in range(0, len(true), step):
            block = xp.reshape(terms[:, first : first + step], (terms.shape[0], -1))
            predicted = xp.reshape(self._mixing @ block, (len(self._sizes), -1, self.size))
            centred = predicted[..., :-1]
            product = xp.vecdot(centred, test[first : first + step])
            sums.append(xp.stack([xp.vecdot(centred, centred), product, predicted[..., -1]]))
        squares, product, means = backend.get(xp.concat(sums, axis=2)).astype(np.float64)
        squares[squares <= FLAT**2 * self.n_test * means**2] = 0
        sizes, count = self._sizes, np.full(len(true), self.n_test)
        return Agreement(count, true, squares * sizes**2, product * sizes, means * sizes + bias)
