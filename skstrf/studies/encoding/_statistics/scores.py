"""Each case's held-out scores and gains, and their tests."""

from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy import stats
from scipy.linalg import helmert

from ...._utils import mean_of_scored
from .._fits import CHOICE, Case, Fits
from .._plan import Plan
from .layout import Layout
from .predictors import Answers
from .tests import Labels, Tests

#: The family of the comparisons of models of which neither extends the other.
MODELS = "models"


@dataclass(frozen=True)
class Scores:
    """A model's score or gain.

    Attributes
    ----------
    channels : ndarray of shape (n_cases, n_channels)
        In a backward model, for each decoded column. For voxels, at the layout's places.
    folds : dict
        For each region, and "" for all channels: each case's mean over channels in each fold.
    """

    channels: np.ndarray
    folds: dict[str, list[np.ndarray]]

    def means(self, region: str = "") -> np.ndarray:
        """Return a value for each case."""
        return np.array([mean_of_scored(own, axis=0) for own in self.folds[region]])

    def __sub__(self, other: "Scores") -> "Scores":
        folds = {r: list(map(np.subtract, own, other.folds[r])) for r, own in self.folds.items()}
        return Scores(self.channels - other.channels, folds)


def _chosen(plan: Plan, fits: Fits, case: Case) -> np.ndarray | bool:
    """Join, fold by fold, the electrodes that any of a patient's conditions chose."""
    if not (own := fits.get(case, CHOICE)):
        return True
    others = [fits.get((case[0], *cell), CHOICE) for cell in plan.cells]
    shape = own["chosen"].shape
    return np.any([np.resize(each["chosen"], shape) for each in [own, *others] if each], axis=0)


def gather_scores(plan: Plan, fits: Fits, layout: Layout, model: str) -> Scores:
    """Put each case's scores in the layout's order.

    A patient's mean in a fold is over the electrodes that responded in the other folds.
    """
    channels, regions = [], {} if plan.backward else plan.study.regions
    folds: dict[str, list[np.ndarray]] = {region: [] for region in ["", *regions]}
    for case in fits.cases:
        result = fits.scored(case, model)
        values = np.vstack([result["scores"], result["folds"]])
        chosen = _chosen(plan, fits, case)
        folds[""].append(mean_of_scored(np.where(chosen, values[1:], np.nan), axis=1))
        if not plan.backward:
            placed = np.full((len(values), len(layout.names)), np.nan)
            placed[:, layout.find(result["channels"].tolist())] = values
            values = placed
        if plan.voxelwise and layout.places:
            shared = plan.infos[case[0]].columns[layout.places.columns >= 0]
            values = result["map"][None, shared]
        channels.append(values[0])
        for region, names in regions.items():
            folds[region].append(mean_of_scored(values[1:, layout.find(names)], axis=1))
    return Scores(np.array(channels), folds)


def _mean_and_variance(folds: list[np.ndarray]) -> tuple[float, float, int]:
    """Average subjects, and estimate from the folds how much another stimulus would move that."""
    shared = mean_of_scored(np.array([own[: min(map(len, folds))] for own in folds]), axis=0)
    if (count := len(shared := shared[~np.isnan(shared)])) < 2:
        return np.nan, np.nan, 1
    # Folds train on each other, so they vary less than new data would (Nadeau and Bengio, 2003).
    return shared.mean(), shared.var(ddof=1) * (1 / count + 1 / (count - 1)), count - 1


def over_stimuli(cells: list[list[np.ndarray]], contrasts: np.ndarray) -> float:
    """Test contrasts (n_contrasts, n_cells) of the cells' scores against their folds' spread."""
    means, variances, dofs = np.array([_mean_and_variance(cell) for cell in cells]).T
    if not (variances > 0).all():
        return np.nan
    sizes = contrasts @ means
    ratio = sizes @ np.linalg.solve(contrasts * variances @ contrasts.T, sizes) / len(sizes)
    return float(stats.f.sf(ratio, len(sizes), variances.sum() ** 2 / (variances**2 / dofs).sum()))


def _condition_gates(plan: Plan, fits: Fits, folds: list[np.ndarray]) -> dict[str, float]:
    """Where conditions had different stimuli, ask whether stimuli alone could explain an effect."""
    if not plan.conditions_differ:
        return {}
    by_case = dict(zip(fits.cases, folds, strict=True))
    whole = [s for s in fits.subjects if all((s, *cell) in by_case for cell in plan.cells)]
    cells, gates = [[by_case[s, *cell] for s in whole] for cell in plan.cells], {}
    for effect in plan.within_effects if whole else ():
        parts = [
            helmert(len(levels)) if factor in effect.split(":") else np.ones((1, len(levels)))
            for factor, levels in plan.levels.items()
        ]
        gates[effect] = over_stimuli(cells, reduce(np.kron, parts))
    return gates


def run_score_tests(
    plan: Plan, fits: Fits, tests: Tests, answers: Answers, labels: Labels, scores: Scores
) -> None:
    """Test a model's score or gain, in all channels and in each region."""
    model, by_channel = labels.model, not tests.layout.intracranial and not plan.backward
    is_rival = labels.measure == "gain" and not plan.extends(model, plan.baselines[model])
    if is_rival and plan.extends(plan.baselines[model], model):
        # A model that lacks some of its baseline's predictors gains if those are useless.
        return
    for region, folds in scores.folds.items():
        gates, own = _condition_gates(plan, fits, folds), labels._replace(region=region)
        if labels.measure == "score":
            gates[""] = answers.model_gate(model, region)
        elif is_rival:
            # Halved, since the test over subjects asks for the direction.
            gates[""] = max(
                over_stimuli([folds], np.ones((1, 1))) / 2, answers.model_gate(model, region)
            )
        else:
            gates[""] = answers.gate("added", model, None, region)
        means = scores.means(region)
        values = scores.channels if by_channel and not region else means[:, None]
        tests.run(own, values, means=means, against_zero="greater", gates=gates)
        if is_rival:
            tests.rows[own]["family"] = MODELS
