"""What a study asks of `skstrf.stats.predictor_test`, and the columns that it needs for that."""

from collections.abc import Iterator
from functools import reduce
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.linalg import helmert

from .... import stats
from .._words import listed

if TYPE_CHECKING:
    from .plan import Cell, Plan


class Question(NamedTuple):
    """Whether the columns ``added`` matter beside those of ``baseline``.

    ``measure`` is ``"added"`` for a step up the models, ``"unique"`` for one predictor of a model,
    ``"column"`` for one column of that, ``"response"`` for any predictor at all, and ``"kernel"``
    for a difference between kernels.
    """

    measure: str
    model: str
    predictor: str
    baseline: tuple[int, ...]
    added: tuple[int, ...]
    words: str = ""
    effect: str = ""

    @property
    def key(self) -> str:
        """A name that questions share if they ask the same."""
        return f"{self.added} beside {self.baseline}"


class _Derived(NamedTuple):
    """A further column: a weighted sum of columns of ``X``, times each condition's code."""

    weights: tuple[tuple[int, int], ...]
    codes: tuple[float, ...] = ()


class Questions:
    """The questions of a plan, and the ``tests`` that answer all from one pass over a subject."""

    def __init__(self, plan: "Plan") -> None:
        self._plan, self._derived = plan, dict[_Derived, int]()
        self.all = [*self._steps(), *self._unique(), *self._each_column(), *self._between_talkers()]
        if plan.conditions_differ:
            self.all += self._between_conditions()
        if plan.intracranial:
            every = tuple(sorted({c for model in plan.study.models for c in plan.columns(model)}))
            self.all.append(Question("response", "", "", (), every))
        sources = [*range(len(plan.owners())), *(own.weights[0][0] for own in self._derived)]
        tmin, tmax = (ends[sources] for ends in plan.ends())
        contrasts = {q.key: (list(q.baseline), list(q.added)) for q in self.all}
        self.tests = stats.PredictorTests(
            contrasts, tmin, tmax, plan.recordings.sfreq, plan.lengths
        )

    def find(self, measure: str, model: str, predictor: str | None = None) -> Question | None:
        """Return the first question with these labels."""
        own = (q for q in self.all if (q.measure, q.model) == (measure, model))
        return next((q for q in own if predictor in (None, q.predictor)), None)

    def extend(self, x: np.ndarray, cell: "Cell") -> np.ndarray:
        """Append the derived columns to a trial of ``X``."""
        cells, centred, more = self._plan.cells, x - x.mean(axis=0), []
        for weights, codes in self._derived:
            # A constant times a code would ask whether the conditions differ in their means.
            column = sum(w * (centred if codes else x)[:, index] for index, w in weights)
            code = 1 if not codes else codes[cells.index(cell)] if cell in cells else 0
            more.append(code * column)
        return np.column_stack([x, *more])

    def _columns(self, names: list[str]) -> tuple[int, ...]:
        return tuple(i for i, owner in enumerate(self._plan.owners()) if owner.name in names)

    def _ask(self, measure: str, model: str, added: list[str]) -> Question:
        known = [name for name in self._plan.study.models[model] if name not in added]
        words = f"beyond {listed(known)}" if known else "alone"
        columns = self._columns(known), self._columns(added)
        return Question(measure, model, " + ".join(added), *columns, words)

    def _steps(self) -> Iterator[Question]:
        """Step up from each model's baseline, or else from the largest model that it extends."""
        plan, models = self._plan, self._plan.study.models
        for model, names in models.items():
            smaller = [other for other in models if plan.extends(model, other)]
            below = max(
                smaller, key=lambda m: (m == plan.baselines.get(model), len(models[m])), default=""
            )
            yield self._ask("added", model, [n for n in names if n not in models.get(below, [])])

    def _unique(self) -> Iterator[Question]:
        for model in dict.fromkeys([*self._plan.largest, *self._plan.shown]):
            for name in self._plan.study.models[model]:
                yield self._ask("unique", model, [name])

    def _each_column(self) -> Iterator[Question]:
        """Ask of each column that is drawn by itself, since one may matter and the next not."""
        plan = self._plan
        for model in [] if plan.voxelwise else plan.shown:
            for predictor in (p for p in plan.of_model(model) if p.n_curves > 1):
                for name, own in zip(
                    predictor.columns, self._columns([predictor.name]), strict=True
                ):
                    others = tuple(column for column in plan.columns(model) if column != own)
                    yield Question("column", model, name, others, (own,))

    def _derive(self, signs: dict[str, int], codes: np.ndarray | None = None) -> tuple[int, ...]:
        """Add or subtract predictors column by column, once for each row of ``codes``."""
        matched = zip(*(self._columns([name]) for name in signs), strict=True)
        made = [
            _Derived(tuple(zip(columns, signs.values(), strict=True)), tuple(row))
            for columns in matched
            for row in ([()] if codes is None else codes)
        ]
        first = len(self._plan.owners())
        return tuple(self._derived.setdefault(own, first + len(self._derived)) for own in made)

    def _between_talkers(self) -> Iterator[Question]:
        for model, a, b in self._plan.pairs:
            others = self._columns([n for n in self._plan.study.models[model] if n not in (a, b)])
            baseline, added = others + self._derive({a: 1, b: 1}), self._derive({a: 1, b: -1})
            yield Question("kernel", model, f"{a} - {b}", baseline, added)

    def _between_conditions(self) -> Iterator[Question]:
        plan, codes = self._plan, {}
        for effect in plan.within_effects:
            parts = [
                helmert(len(levels)) if factor in effect.split(":") else np.ones((1, len(levels)))
                for factor, levels in plan.levels.items()
            ]
            codes[effect] = reduce(np.kron, parts)
        drawn = [
            (m, p.name, {p.name: 1}) for m in plan.shown for p in plan.of_model(m) if p.n_curves
        ]
        for model, name, signs in drawn + [
            (m, f"{a} - {b}", {a: 1, b: -1}) for m, a, b in plan.pairs
        ]:
            for effect, own in codes.items():
                baseline = tuple(plan.columns(model))
                for other in [other for other in codes if other != effect]:
                    baseline += self._derive(signs, codes[other])
                if len(signs) > 1:
                    baseline += self._derive(dict.fromkeys(signs, 1), own)
                added = self._derive(signs, own)
                yield Question("kernel", model, name, tuple(sorted(baseline)), added, effect=effect)
