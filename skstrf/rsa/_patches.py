"""RDMs and model scores of many patches of the same data: neighbourhoods, at each time."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby, islice
from typing import Any

import numpy as np

from .._utils import check_choice, progress_bar, run_tasks
from ..exceptions import DataWarning
from ._distances import WEIGHTED, ConditionDesign, Precision
from ._noise import NOISE_METHODS, FlatNoiseError, centre_residuals, estimate_precision
from ._similarity import check_comparison, model_scorer

_TASK_CELLS = 2**20  # patches x pairs in one job, if a job has several neighbourhoods
_BLOCK_VALUES = 2**17  # values in the largest array of one step, so that it stays in cache
_MAX_NEIGHBOURHOODS = 256  # in one job, which gets a copy of their channels
_TASK_TIMES = 64  # in one job, if there is only one neighbourhood to share out

Score = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Noise:
    """What gives the precision of any set of channels. At most one source is set."""

    known: Precision = None  # a diagonal, or a precision that is never narrowed to fewer channels
    covariance: np.ndarray | None = None
    residuals: np.ndarray | None = None
    method: str = "shrinkage_diag"
    dof: float = 0.0

    @classmethod
    def from_residuals(
        cls, residuals: np.ndarray | None, metric: str, method: str, dof: float | None
    ) -> "Noise":
        """Check the options, and centre residuals of shape (n_samples, n_channels), if any."""
        check_choice(method, "noise_method", NOISE_METHODS)
        if residuals is None:
            return cls()
        if metric not in WEIGHTED:
            raise ValueError(
                f"metric={metric!r} uses no residuals. Use 'mahalanobis' or 'crossnobis'."
            )
        centred, dof = centre_residuals(residuals, None, dof)
        return cls(residuals=centred, method=method, dof=dof)

    def of(self, channels: np.ndarray) -> "Noise":
        """Keep some channels."""
        if self.residuals is not None:
            return replace(self, residuals=self.residuals[:, channels])
        if self.covariance is not None:
            return Noise(covariance=self.covariance[np.ix_(channels, channels)])
        if isinstance(self.known, np.ndarray) and self.known.ndim == 1:
            return Noise(known=self.known[channels])
        return self

    def precision(self) -> Precision:
        """Estimate or look up the precision of all channels."""
        if self.residuals is not None:
            return estimate_precision(self.residuals, self.method, self.dof)
        return self.known if self.covariance is None else invert(self.covariance)


def invert(matrix: np.ndarray) -> np.ndarray:
    """Invert a covariance or precision that may lack rank and mix units, such as tesla and volt."""
    scale = np.sqrt(matrix.diagonal())
    scale = np.divide(1, scale, out=np.zeros(len(scale)), where=scale > 0)
    scales = np.outer(scale, scale)
    return np.linalg.pinv(matrix * scales, rtol=1e-10, hermitian=True) * scales


def prepare_scores(
    design: ConditionDesign, models: np.ndarray, covariates: np.ndarray, method: str, policy: str
) -> Score:
    """Check the models against the design, and make the function from RDMs to their scores."""
    gaps = np.where(design.measured, 0.0, np.nan)[None]
    valid = check_comparison(method, policy, patterns=gaps, models=models, covariates=covariates)
    return model_scorer(models, covariates, method, valid)


@dataclass(frozen=True)
class PatchAnalysis:
    """What is done with every patch. Without ``score``, the RDMs themselves are kept."""

    design: ConditionDesign
    score: Score | None = None
    n_models: int = 0
    reach: int = 0  # samples on either side of a time that join its pattern
    average: bool = False  # those samples, instead of putting them side by side

    @property
    def width(self) -> int:
        """The number of values for each patch."""
        return self.n_models if self.score else len(self.design.measured)

    def run(
        self,
        means: np.ndarray,
        neighbourhoods: Iterable[np.ndarray],
        n_neighbourhoods: int,
        noise: Noise,
        *,
        unit: str,
        n_jobs: int | None,
        progress: bool,
    ) -> np.ndarray:
        """Go from means, (n_times, n_folds, n_items, n_channels), to (n, n_times, width)."""
        n_times = len(means)
        output = np.empty((n_neighbourhoods * n_times, self.width))
        tasks = self._tasks(means, iter(neighbourhoods), n_neighbourhoods, noise)
        done = n_undefined = 0
        with progress_bar(total=len(output), desc=unit.capitalize(), enabled=progress) as bar:
            for values, undefined in run_tasks(self._task, tasks, n_jobs=n_jobs):
                output[done : done + len(values)] = values
                done, n_undefined = done + len(values), n_undefined + undefined
                bar.update(len(values))
        if n_undefined:
            warnings.warn(
                f"{n_undefined} of {len(output)} {unit} are NaN, because a pattern or the noise "
                "has no variance in them. Leave out voxels or channels without signal, and give "
                "a correlation more than one of them.",
                DataWarning,
                stacklevel=3,
            )
        return output.reshape(n_neighbourhoods, n_times, self.width)

    def _tasks(
        self, means: np.ndarray, neighbourhoods: Iterator[np.ndarray], count: int, noise: Noise
    ) -> Iterator[tuple[Any, ...]]:
        n_times = len(means)
        step = _TASK_CELLS // (len(self.design.measured) * n_times)
        span = _TASK_TIMES if count == 1 else n_times
        while members := list(islice(neighbourhoods, min(max(step, 1), _MAX_NEIGHBOURHOODS))):
            used = np.unique(np.concatenate(members))  # a worker gets only these channels
            local = [np.searchsorted(used, channels) for channels in members]
            for start in range(0, n_times, span):
                first, stop = max(start - self.reach, 0), min(start + span, n_times)
                part = means[first : stop + self.reach]
                part = part if len(used) == means.shape[-1] else part[..., used]
                yield part, local, range(start - first, stop - first), noise.of(used)

    def _task(
        self, means: np.ndarray, members: list[np.ndarray], times: range, noise: Noise
    ) -> tuple[np.ndarray, int]:
        """Return a row for each neighbourhood and time, and how many of them are undefined."""
        values = np.full((len(members) * len(times), self.width), np.nan)
        done = n_undefined = 0
        blocks = (block for one in members for block in self._rdms(means, one, times, noise))
        for rdms in _joined(blocks):
            defined = ~(np.isnan(rdms) & self.design.measured).any(axis=1)
            if defined.any():
                kept = rdms if defined.all() else rdms[defined]
                values[done : done + len(rdms)][defined] = self.score(kept) if self.score else kept
            done, n_undefined = done + len(rdms), n_undefined + int(np.sum(~defined))
        return values, n_undefined

    def _rdms(
        self, means: np.ndarray, channels: np.ndarray, times: range, noise: Noise
    ) -> Iterator[np.ndarray]:
        """Yield one neighbourhood's RDMs, a few times at once."""
        try:
            precision = noise.of(channels).precision()
        except FlatNoiseError:
            yield np.full((len(times), len(self.design.measured)), np.nan)
            return
        means = np.ascontiguousarray(
            means[..., channels] if len(channels) < means.shape[-1] else means
        )
        size = max(means.shape[2] ** 2, (2 * self.reach + 1) * means[0].size)
        for patterns in self._patterns(means, times, max(_BLOCK_VALUES // size, 1)):
            yield self.design.distances(patterns, precision)

    def _patterns(self, means: np.ndarray, times: range, step: int) -> Iterator[np.ndarray]:
        """Yield the patterns of up to ``step`` times whose windows are equally long."""
        if not self.reach:
            yield from (means[start : start + step] for start in times[::step])
            return
        windows = [
            range(max(t - self.reach, 0), min(t + self.reach + 1, len(means))) for t in times
        ]
        for _, group in groupby(windows, len):
            alike = np.array(list(group))
            for start in range(0, len(alike), step):
                samples = np.moveaxis(means[alike[start : start + step]], 1, -2)
                yield (
                    samples.mean(axis=-2)
                    if self.average
                    else samples.reshape(*samples.shape[:3], -1)
                )


def _joined(blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Join small stacks of RDMs, so that each step of scoring has enough to do."""
    held: list[np.ndarray] = []
    size = 0
    for block in blocks:
        held.append(block)
        if (size := size + block.size) >= _BLOCK_VALUES // 4:
            yield np.concatenate(held) if len(held) > 1 else block
            held, size = [], 0
    if held:
        yield np.concatenate(held)
