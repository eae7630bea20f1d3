"""Ridge regression from lagged statistics, for problems with more rows than weights."""

from collections.abc import Callable, Generator, Hashable, Iterable, Iterator, Sequence
from functools import cache, cached_property, partial, reduce
from typing import TypeVar

import numpy as np
from scipy.linalg.blas import dger

from .convolution import Convolver
from .moments import CANCELLED, FeatureMoments, ResponseMoments
from .nearby import ROWS_PER_WEIGHT, TYPICAL_STEPS, NearbySolver, affordable_steps
from .primal_judge import Part, PrimalJudge, spread
from .problem import FLAT, FoldMasks, Penalty, Problem, Solution
from .solvers import (
    EIGH,
    ENTRY,
    RidgeSolver,
    diagonalize,
    factorising_cost,
    is_safe,
    solve_downdated,
)
from .stationary import stationary_scores

T = TypeVar("T")

# The costs of downdating, in the unit of the others. Conjugate gradients take about 12 steps,
# of 4 operations per removed row, weight and vector.
_ITERATING = 12 * 4
# A product with fewer vectors than this is bound by memory too, and is no faster.
_MIN_VECTORS = 12
# Python's share: per group with gaps, in removed rows, and per eigendecomposition, per weight.
_GROUP_OVERHEAD, _EIGH_OVERHEAD = 100, 10**5
_MAX_KEPT_VALUES = 2**24  # 128 MB
# Each fold whose statistics are kept is compared with every other.
_MAX_KEPT_FOLDS = 32
# A fold is close to the whole if it has this share of its rows, as with four folds or more.
_NEARBY_SHARE = 0.7


def _add_outer(matrix: np.ndarray, weight: float, vector: np.ndarray) -> None:
    dger(weight, vector, vector, a=matrix.T, overwrite_a=True)


class PrimalProblem(Problem):
    """Takes the statistics of all rows once; a fold is that total less the rows it lacks."""

    _tests: Sequence[Part] = ()
    _latest: Part | None = None
    #: Made by the first fold that has use for it, and dropped for good if it fails to converge.
    nearby: NearbySolver | None = None
    nearby_failed = False

    def keep(self, key: Sequence[Hashable | np.ndarray], compute: Callable[[], T]) -> T:
        """Compute what depends only on the features, the design and ``key``, and so on no gap."""
        return compute()

    def _take_sums(self, rows: np.ndarray) -> Part:
        return Part(
            FeatureMoments.measure(self.signal, rows),
            ResponseMoments.measure(self.signal, rows, self.y, self.y_centre),
        )

    def measure(self, rows: np.ndarray) -> Part:
        """Return the statistics of some of the measured rows."""
        # A fold's test rows are usually just those that its training set lacks.
        for part in [*self._tests, self._latest]:
            if part is not None and np.array_equal(part.x.rows, rows):
                return part
        self._latest = self._take_sums(rows)
        return self._latest

    def expect(self, tests: Iterable[np.ndarray], n_folds: int) -> None:
        """Take the statistics of a few folds that tile the rows, whose sum is then the total."""
        n_values = n_folds * (self.n_channels + self.signal.n_features) * self.design.n_columns
        if n_folds <= _MAX_KEPT_FOLDS and n_values <= _MAX_KEPT_VALUES:
            tests = [self.rows & test for test in tests]
            if np.array_equal(np.sum(tests, axis=0, dtype=np.uint8), self.rows):
                self._tests = [self.measure(test) for test in tests]

    @cached_property
    def total(self) -> Part:
        """The statistics of all rows."""
        if not self._tests:
            return self.measure(self.rows)
        return reduce(lambda a, b: Part(a.x + b.x, a.y + b.y), self._tests)

    @cached_property
    def stimulus(self) -> FeatureMoments:
        """The features' statistics, at the unmeasured rows too."""
        gaps = self.usable & ~self.rows
        return (
            self.total.x + FeatureMoments.measure(self.signal, gaps) if gaps.any() else self.total.x
        )

    def estimate_scores(
        self, folds: FoldMasks, penalties: Sequence[Penalty], *, per_channel: bool
    ) -> np.ndarray | None:
        """Take each fold's Gram matrix for its share of the whole."""
        return stationary_scores(self, folds, penalties, per_channel)

    def fit(self, train: np.ndarray) -> "PrimalFit":
        """Restrict the problem to the rows ``train``."""
        part, scale = self.total, self.total.y.squares
        if (left_out := self.rows & ~train).any():
            rest = self.measure(left_out)
            x, y = part.x - rest.x, part.y - rest.y
            if ((y.squares < CANCELLED * scale) & (y.count > 0)).any():
                y = ResponseMoments.measure(self.signal, x.rows, self.y, self.y_centre)
                scale = y.squares
            part = Part(x, y)
        return PrimalFit(self, part, self.pad(train), scale)

    def judge(self, test: np.ndarray, pad: np.ndarray) -> PrimalJudge:
        """Restrict the problem to the rows ``test``, padded as in training."""
        return PrimalJudge(self, self.measure(self.rows & test), pad)

    def centred_gram(
        self, x: FeatureMoments, pad: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the centred Z'Z, the columns' means, and the mask of columns that vary."""
        gram, means = x.gram(pad), x.sums(pad) / max(x.count, 1)
        varies = np.diag(gram) * (1 - FLAT) - x.count * means**2 > self.noise_floor(pad, x.scale)
        _add_outer(gram, -x.count, means)
        gram[~varies] = gram[:, ~varies] = 0
        return gram, means, varies


class PrimalFit:
    def __init__(
        self, problem: PrimalProblem, part: Part, pad: np.ndarray, y_scale: np.ndarray
    ) -> None:
        self.problem, self.part, self.pad, self.singular = problem, part, pad, False
        means, squares = spread(problem, part.y, y_scale)
        self.y_counts = part.y.count
        self.y_means = (problem.y_centre + means) * (self.y_counts > 0)
        self.y_deviations = np.sqrt(squares / np.maximum(self.y_counts, 1))
        self._groups = [
            (group.channels[squares[group.channels] > 0], group.measured)
            for group in problem.groups
        ]

    def gram(self, x: FeatureMoments) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Like ``centred_gram``, but for the weights, and uncentred without an intercept."""
        problem = self.problem
        gram, means, varies = problem.centred_gram(x, self.pad)
        if not problem.fit_intercept:
            levels = means + problem.centre
            levels[~varies & (x.count * levels**2 <= problem.noise_floor(self.pad, x.scale))] = 0
            _add_outer(gram, x.count, levels)
            means = np.where(levels == 0, -problem.centre, means)
        return problem.design.reduce_gram(gram), means, varies

    def cross(self, channels: np.ndarray, means: np.ndarray, varies: np.ndarray) -> np.ndarray:
        """Return y'Z for the weights, given those results of `gram`."""
        y, problem = self.part.y, self.problem
        cross = (y.cross(self.pad, channels) - np.outer(y.sums[channels], means)) * varies
        if not problem.fit_intercept:
            cross += np.outer((y.count * self.y_means)[channels], means + problem.centre)
        return problem.design.reduce(cross)

    def _solution(
        self, index: int, channels: np.ndarray, weights: np.ndarray, means: np.ndarray
    ) -> Solution:
        kernels = self.problem.design.expand(weights)
        intercepts = self.problem.intercepts(kernels, means, self.y_means[channels])
        return Solution(index, channels, kernels, intercepts, means)

    def solve(self, penalties: Sequence[Penalty]) -> Iterator[Solution]:
        """Yield models for every penalty and every channel that varies, in batches."""
        pending: dict[int, list[int]] = {}
        for index, penalty in enumerate(penalties):
            groups = [g for g, (own, _) in enumerate(self._groups) if penalty.select(own).size]
            if cheap := self._worth_downdating(groups, penalty):
                unsolved = yield from self._downdate(index, penalty, cheap)
                groups = sorted(set(groups) - set(cheap) | set(unsolved))
            for group in groups:
                pending.setdefault(group, []).append(index)
        for group, indices in pending.items():
            channels, measured = self._groups[group]
            x = self.part.x.within(measured)
            system = cache(partial(self.gram, x))
            for index in indices:
                penalty, alone = penalties[index], len(pending) == len(penalties) == 1
                if alone and _NEARBY_SHARE < self._share < 1:
                    gram, means, varies = system()
                    if n_steps := self._steps_worth_taking(penalty, channels, gram):
                        cross = self.cross(channels, means, varies)
                        weights = self._iterate(gram, cross, penalty.alphas, n_steps)
                        if weights is not None:
                            yield self._solution(index, channels, weights, means)
                            continue
                scale = penalty.scale(self.problem.design)
                factorize = partial(self._factorize, system, penalty)
                # Only a fit to all rows is the same for other subjects.
                if x.rows.all():
                    factorize = partial(
                        self.problem.keep, ("solver", scale, penalty.alphas), factorize
                    )
                solver, means, varies = factorize()
                self.singular |= solver.singular
                for some in self.problem.batches(penalty.select(channels), len(penalty.alphas)):
                    weights = solver.solve(self.cross(some, means, varies) * scale)
                    weights *= scale
                    yield self._solution(index, some, weights, means)

    def _factorize(
        self, system: Callable[[], tuple[np.ndarray, np.ndarray, np.ndarray]], penalty: Penalty
    ) -> tuple[RidgeSolver, np.ndarray, np.ndarray]:
        (gram, means, varies), design = system(), self.problem.design
        if penalty.ratios is not None:
            gram = gram * penalty.scale(design) * penalty.scale(design)[:, None]
        return RidgeSolver(gram, penalty.alphas, design.penalized), means, varies

    @cached_property
    def _share(self) -> float:
        return self.part.x.count / self.problem.total.x.count

    def _steps_worth_taking(self, penalty: Penalty, channels: np.ndarray, gram: np.ndarray) -> int:
        """Allow `NearbySolver` some steps, if it should halve the time of a fold of plain ridge."""
        problem, alphas = self.problem, penalty.alphas
        if not (
            self.part.x.count >= ROWS_PER_WEIGHT * len(gram)
            and penalty.ratios is None
            and problem.design.penalized.all()
            and not problem.nearby_failed
            and is_safe(np.trace(gram), alphas).all()
        ):
            return 0
        n_steps = affordable_steps(gram, alphas, max(_MIN_VECTORS, len(alphas) * len(channels)))
        return n_steps if n_steps >= 2 * TYPICAL_STEPS else 0

    def _iterate(
        self, gram: np.ndarray, cross: np.ndarray, alphas: np.ndarray, n_steps: int
    ) -> np.ndarray | None:
        problem = self.problem
        if problem.nearby is None or not np.array_equal(problem.nearby.alphas, alphas):
            problem.nearby = NearbySolver(self.gram(problem.total.x)[0], alphas)
        weights = problem.nearby.solve(gram, cross, self._share, n_steps)
        problem.nearby_failed = weights is None
        return weights

    @cached_property
    def _n_missing(self) -> list[int]:
        return [int(np.count_nonzero(self.part.x.rows & ~measured)) for _, measured in self._groups]

    def _worth_downdating(self, groups: list[int], penalty: Penalty) -> list[int]:
        """Pick the groups that cost less, per weight, from one shared eigendecomposition."""
        n, n_alphas = self.problem.design.n_weights, len(penalty.alphas)
        direct, savings = factorising_cost(n_alphas) * n**2 + ENTRY * n, {}
        for group in groups:
            n_vectors = max(_MIN_VECTORS, n_alphas * len(penalty.select(self._groups[group][0])))
            n_missing = self._n_missing[group]
            n_rows = n_missing + _GROUP_OVERHEAD * (n_missing > 0)
            # The last term rotates a vector there and back.
            cost = n_rows * (_ITERATING * n_vectors + ENTRY) + 4 * _MIN_VECTORS * n
            # Without a third of its rows, a system is too far from the whole to converge quickly.
            few = 3 * n_missing < self.part.x.count and n_missing * n < _MAX_KEPT_VALUES
            if few and cost < direct:
                savings[group] = direct - cost
        return list(savings) if sum(savings.values()) > EIGH * n**2 + _EIGH_OVERHEAD else []

    def _downdate(
        self, index: int, penalty: Penalty, groups: list[int]
    ) -> Generator[Solution, None, list[int]]:
        """Solve groups as the whole less their missing rows; return those for which that fails."""
        problem, design, x = self.problem, self.problem.design, self.part.x
        signal, scale = problem.signal, penalty.scale(problem.design)
        gram, all_means, varies = self.gram(x)
        gram *= scale * scale[:, None]
        if not is_safe(np.trace(gram), penalty.alphas).all():
            return groups
        directions, values, penalized = diagonalize(gram, design.penalized)
        del gram
        directions *= scale
        diagonals = values + penalty.alphas[:, None] * penalized
        kernels = design.expand(directions)
        origin = kernels @ (all_means if problem.fit_intercept else -problem.centre)
        convolver = Convolver(
            kernels.reshape(-1, signal.n_features, signal.n_lags), short_stretches=True
        )
        unsolved = []
        for group in groups:
            channels, measured = self._groups[group]
            chunks = convolver.chunks(signal, x.rows & ~measured, self.pad)
            removed = np.concatenate([*chunks, origin[None]]) - origin
            own = x.within(measured)
            if problem.fit_intercept:
                # Losing rows also moves the mean, which acts like losing one more row.
                removed[-1] = removed.sum(axis=0) / np.sqrt(own.count)
            means = own.sums(self.pad) / own.count
            for some in problem.batches(penalty.select(channels), 8 * len(penalty.alphas)):
                cross = self.cross(some, means, varies) @ directions.T
                solved = solve_downdated(diagonals, removed, cross)
                if solved is None:
                    unsolved.append(group)
                    break
                weights = solved.reshape(-1, len(directions)) @ directions
                yield self._solution(index, some, weights.reshape(*solved.shape[:2], -1), means)
        return unsolved
