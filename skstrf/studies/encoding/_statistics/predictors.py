"""Does a predictor matter? The tests over stimuli and subjects, and the gates that they give."""

from typing import Any

import numpy as np
import pandas as pd

from ....stats import PredictorResult
from .._fits import SUMMARY, Fits
from .._plan import Plan, Question
from .tests import PREDICTORS, Labels, Tests, holm

# The fewest permutations for each test of the family: five times what p = 0.05 needs.
_PER_TEST = 100


class Answers:
    """The answers to a plan's questions, in all channels (the region "") and in each region."""

    def __init__(self, plan: Plan, fits: Fits, tests: Tests) -> None:
        self.plan, self.results, self.notes = plan, dict[tuple[str, str], PredictorResult](), {}
        study = plan.study
        summaries = self._summaries = {s: fits.get((s,), SUMMARY)["summary"] for s in fits.subjects}
        regions = {"": None, **study.regions}
        asked = [q for q in plan.questions.all if q.measure in ("added", "unique")]
        # Two rows may ask the same, which is one test.
        distinct = list({(q.key, region): None for q in asked for region in regions})
        #: With fewer, even the strongest effect could not survive the correction.
        self.n_permutations = max(study.statistics.n_permutations, _PER_TEST * len(distinct))
        options: dict[str, Any] = {
            "n_permutations": self.n_permutations,
            "random_state": study.random_state,
        }
        self._options = options
        options["shared_channels"] = not tests.layout.intracranial and not plan.voxelwise
        for key in {question.key: None for question in plan.questions.all}:
            for region, channels in regions.items():
                try:
                    result = plan.questions.tests.combine(
                        summaries, key, channels=channels, **options
                    )
                    self.results[key, region] = result
                except ValueError as error:
                    self.notes[key, region] = str(error)
        # A useless predictor passes over stimuli only by chance, so that is the test to correct.
        # That over subjects must pass as well, but with few of them it could bear no correction.
        over_stimuli = [
            getattr(self.results.get(own), "pvalue_stimuli", np.nan) for own in distinct
        ]
        corrected = np.maximum(
            holm(np.array(over_stimuli)), [self._pvalue(*own) for own in distinct]
        )
        self.corrected = dict(zip(distinct, corrected, strict=True))
        for question in asked:
            for region in regions:
                self._add_row(tests, question, region, list(summaries))

    def _pvalue(self, key: str, region: str) -> float:
        return self.results[key, region].pvalue if (key, region) in self.results else np.nan

    def _add_row(self, tests: Tests, question: Question, region: str, subjects: list[str]) -> None:
        own = question.key, region
        labels = Labels(question.measure, question.model, question.predictor, "", region)
        row = tests.add(labels, subjects, family=PREDICTORS, contrast=question.words)
        row |= {"pvalue_corrected": self.corrected[own], "note": self.notes.get(own, "")}
        if result := self.results.get(own):
            names = "pvalue", "pvalue_stimuli", "pvalue_subjects", "effect_size", "n_subjects"
            row |= {name: getattr(result, name) for name in names}
            row["estimate"], row["pvalue_channels"] = (
                result.effect_size,
                result.channels["pvalue"].min(),
            )
            row["ci_low"], row["ci_high"] = result.confidence_interval or (np.nan, np.nan)

    def gate(self, measure: str, model: str, predictor: str | None, region: str) -> float:
        """Return the corrected p-value of one question."""
        question = self.plan.questions.find(measure, model, predictor)
        return self.corrected[question.key, region] if question else np.nan

    def kernel_gate(self, model: str, predictor: str, curve: str, region: str) -> float:
        """Return the corrected p-value of a predictor and, of several curves, of this one."""
        gate = self.gate("unique", model, predictor, region)
        if (question := self.plan.questions.find("column", model, curve)) is None:
            return gate
        if (result := self.results.get((question.key, region))) is None:
            return np.nan
        count = self.plan.predictors[predictor].n_curves
        return float(np.max([gate, result.pvalue, min(1, count * result.pvalue_stimuli)]))

    def model_gate(self, model: str, region: str) -> float:
        """Return the corrected p-value that some part of a model matters."""
        columns = set(self.plan.columns(model))
        within = [q for q in self.plan.questions.all if set(q.baseline + q.added) <= columns]
        return pd.Series([self.corrected.get((q.key, region)) for q in within], dtype=float).min()

    def differences(self, model: str, predictor: str, region: str) -> dict[str, float]:
        """Return, by effect, the p-value that a kernel differs between conditions or talkers."""
        return {
            q.effect: self._pvalue(q.key, region)
            for q in self.plan.questions.all
            if (q.measure, q.model, q.predictor) == ("kernel", model, predictor)
        }

    def by_channel(self, subject: str | None = None) -> pd.DataFrame:
        """Give each channel's effect size and p-value, corrected over channels.

        They are the group's, or one subject's own.
        """
        tables = [
            pd.DataFrame(
                columns=["measure", "model", "predictor", "channel", "effect_size", "pvalue"]
            )
        ]
        for question in (
            q for q in self.plan.questions.all if q.measure not in ("kernel", "column")
        ):
            result = self.results.get((question.key, ""))
            if subject is not None:
                try:
                    own = {subject: self._summaries[subject]}
                    result = self.plan.questions.tests.combine(own, question.key, **self._options)
                except ValueError:  # This subject's data cannot support it.
                    continue
            if result is not None:
                table = result.channels.rename_axis("channel").reset_index()
                tables.append(
                    table.assign(**dict(zip(question._fields[:3], question, strict=False)))
                )
        return pd.concat(tables[1:] or tables, ignore_index=True)[tables[0].columns]
