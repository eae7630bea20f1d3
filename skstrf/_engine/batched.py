"""Ridge regression for many channels: factorise once, then stream the channels through."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from .agreement_sums import Agreement
from .backend import Array
from .blockwise import N_SAMPLED, BlockSearch
from .channels import channel_batches, read_channels
from .dual import DualProblem
from .predictor import Predictor
from .problem import FoldMasks, Models, Penalty
from .spectrum import Spectrum, spectra
from .table import Table


@dataclass(frozen=True)
class _Responses:
    """Some rows of a batch of channels, on the device and in float64."""

    centred: Array  #: (n_channels, n_rows)
    means: np.ndarray
    squares: np.ndarray  #: of ``centred``; 0 for a flat channel


class BatchedProblem(DualProblem):
    """Builds the lag matrix, and holds only a batch of ``y`` at a time.

    Factorisations are in float64. Products with the channels are in the backend's precision, on
    channels that are centred and scaled to unit norm, so that their units do not matter.
    """

    #: The search that has chosen the alphas, and holds what the kernels follow from.
    _blocks: BlockSearch | None = None

    def lagged(self, rows: np.ndarray, pad: np.ndarray) -> np.ndarray:
        """Build ``rows`` of the lag matrix, relative to the signal's centre."""
        return self.signal.lag_rows(np.flatnonzero(rows), pad).reshape(-1, len(self.centre))

    def _read(self, rows: np.ndarray, channels: np.ndarray) -> _Responses:
        backend, xp, centre = self.backend, self.backend.xp, self.y_centre[channels]
        y = backend.put(read_channels(self.y, rows, channels), np.float64)
        y -= backend.put(centre, np.float64)
        count = max(y.shape[0], 1)
        means = xp.sum(y, axis=0) / count
        y -= means
        means, squares = backend.get(means), backend.get(xp.sum(y * y, axis=0))
        squares[squares <= self.response_floor(squares + count * means**2, count, channels)] = 0
        return _Responses(y.T, (means + centre) * rows.any(), squares)

    def _scaled(self, y: _Responses, factors: np.ndarray, *, target: bool) -> Array:
        """Return ``y`` in working precision. A ``target`` is not centred without an intercept."""
        backend, values = self.backend, y.centred
        if target and not self.fit_intercept:
            values = values + backend.put(y.means[:, None], np.float64)
        values *= backend.put(factors[:, None], np.float64)
        return backend.put(values)

    def _spectra(
        self, table: Table, penalties: Sequence[Penalty], test: np.ndarray | None = None
    ) -> Iterator[Spectrum]:
        scales = np.array([penalty.scale(self.design) for penalty in penalties])
        lowest = [penalty.alphas.min() for penalty in penalties]
        return spectra(self.backend, table.values, scales, lowest, test)

    def _predictors(
        self,
        train: np.ndarray,
        test: np.ndarray,
        pad: np.ndarray,
        penalties: Sequence[Penalty],
        n_channels: int,
    ) -> Iterator[Predictor]:
        table = Table(self, self.lagged(train, pad), pad)
        values, free = table.transform(self.lagged(test, pad))
        backend, found = self.backend, self._spectra(table, penalties, values)
        more = table.basis, free @ (table.inverse @ table.basis)
        for penalty in penalties:
            spectrum = next(found).with_unpenalised(backend, *more)
            yield Predictor(backend, spectrum, penalty.alphas, n_channels)

    def _agreement(
        self, predictor: Predictor, train: np.ndarray, test: np.ndarray, channels: np.ndarray
    ) -> Agreement:
        known, held_out = self._read(train, channels), self._read(test, channels)
        units = np.sqrt(np.where(known.squares > 0, known.squares, held_out.squares))
        factors = 1 / np.where(units > 0, units, 1)
        return predictor.agreement(
            self._scaled(known, factors * (known.squares > 0), target=True),
            self._scaled(held_out, factors, target=False),
            held_out.squares * factors**2,
            (known.means * self.fit_intercept - held_out.means) * factors,
        )

    def score_fold(
        self,
        train: np.ndarray,
        test: np.ndarray,
        on_progress: Callable[[float], object],
        penalties: Sequence[Penalty],
        scorings: Sequence[str],
    ) -> np.ndarray:
        """Score held-out rows, giving (n_scorings, n_penalties, n_alphas, n_channels)."""
        shape = len(scorings), len(penalties), len(penalties[0].alphas), self.n_channels
        scores, pad = np.full(shape, np.nan, self.backend.dtype), self.pad(train)
        n_steps = len(penalties) * sum(len(group.channels) for group in self.groups)
        for group in self.groups:
            known, held_out = (rows & self.rows & group.measured for rows in (train, test))
            if not held_out.any():
                continue
            if not known.any():
                for some in channel_batches(group.channels, len(held_out)):
                    y, zeros = self._read(held_out, some), np.zeros(len(some))
                    sums = Agreement(zeros + held_out.sum(), y.squares, zeros, zeros, -y.means)
                    scores[..., some] = sums.scores(scorings)[:, None, None]
                continue
            predictors = self._predictors(known, held_out, pad, penalties, len(group.channels))
            for index in range(len(penalties)):
                predictor = next(predictors)
                width = max(len(known), predictor.n_values // 8)
                for some in channel_batches(group.channels, width):
                    sums = self._agreement(predictor, known, held_out, some)
                    scores[:, index][..., some] = sums.scores(scorings)
                    on_progress(len(some) / n_steps)
                del predictor
        return scores

    def estimate_scores(
        self, folds: FoldMasks, penalties: Sequence[Penalty], *, per_channel: bool
    ) -> np.ndarray | None:
        """Rank the channels by a cheap criterion, and cross-validate only a sample of them."""
        alphas = penalties[0].alphas
        plain = penalties[0].ratios is None and self.design.penalized.all() and self.fit_intercept
        many = len(self.groups) == 1 and len(self.groups[0].channels) >= 2 * N_SAMPLED
        if not (plain and many and self.backend.device is None and self.is_tiled_by(folds)):
            return None
        tests = [self.rows & test for _, test in folds]
        if not all(np.count_nonzero(test) > 1 for test in tests):
            return None
        first = np.float64 if self.has_mixed_units else self.backend.dtype.type
        for dtype in dict.fromkeys([first, np.float64]):
            search = BlockSearch(self, tests, dtype)
            if (scores := search.scores(alphas)) is not None:
                self._blocks = search
                return scores[:, None]
            if search.misranked:
                break
            del search
        return None

    def _to_kernels(self, table: Table, spectrum: Spectrum) -> Spectrum:
        """Turn a spectrum of the penalised weights into one of kernels, in working precision."""
        backend, free = self.backend, ~self.design.penalized
        levels = np.zeros((len(free), table.basis.shape[1]))
        levels[free] = table.inverse @ table.basis
        spectrum = spectrum.with_unpenalised(backend, table.basis, levels)
        weights = backend.get(spectrum.right)
        weights[free] -= table.coupling * ~free @ weights
        kernels = backend.put(self.design.expand(weights.T))
        return replace(spectrum, left=backend.put(spectrum.left), right=kernels.T)

    def _fit_channels(
        self, spectrum: Spectrum, rows: np.ndarray, channels: np.ndarray, alphas: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Yield batches of channels, with their kernels and their means."""
        backend, left, right = self.backend, spectrum.left, spectrum.right.T
        (n_rows, rank), n_columns, shared = left.shape, right.shape[1], None
        saved = len(channels) * (rank * (n_rows + n_columns) - n_rows * n_columns)
        if np.ptp(alphas[channels]) == 0 and saved > n_rows * rank * n_columns:
            shared = (left * backend.put(spectrum.gains(alphas[channels[:1]]))) @ right
        for some in channel_batches(channels, n_rows + n_columns):
            y = self._read(rows, some)
            units = np.sqrt(y.squares)
            values = self._scaled(y, (units > 0) / np.where(units > 0, units, 1), target=True)
            if shared is None:
                own, index = np.unique(alphas[some], return_inverse=True)
                gains = backend.put(spectrum.gains(own).astype(backend.dtype)[index])
                kernels = backend.get((values @ left * gains) @ right)
            else:
                kernels = backend.get(values @ shared)
            kernels *= units[:, None].astype(kernels.dtype)
            yield some, kernels, y.means

    def _fit_all(self, alphas: np.ndarray, penalties: Sequence[Penalty]) -> Models:
        if (search := self._blocks) is not None:
            self._blocks = None
            return search.fit(alphas)
        kernels = np.zeros((self.n_channels, self.design.n_columns), self.backend.dtype)
        intercepts, singular = np.zeros(self.n_channels), False
        pad = self.pad(self.signal.all_rows())
        for group in self.groups:
            if not (rows := self.rows & group.measured).any():
                continue
            table = Table(self, self.lagged(rows, pad), pad)
            wanted = [penalty for penalty in penalties if penalty.select(group.channels).size]
            found = self._spectra(table, wanted)
            for penalty in wanted:
                spectrum, channels = next(found), penalty.select(group.channels)
                singular |= spectrum.lowest == 0 and len(spectrum.values) < table.full_rank
                spectrum = self._to_kernels(table, spectrum)
                for some, own, means in self._fit_channels(spectrum, rows, channels, alphas):
                    kernels[some], intercepts[some] = own, self.intercepts(own, table.means, means)
        return Models(kernels, intercepts, singular)
