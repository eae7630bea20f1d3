"""The methods paragraph: what was done, with the settings and versions that did it."""

import platform
from importlib.metadata import version
from typing import Any

import pandas as pd
from sklearn.utils import Bunch

from .... import __version__
from .._plan import Plan
from .._predictors import Predictor
from .._words import counted, listed

_LIBRARIES = ("numpy", "scipy", "scikit-learn", "mne")
_ESTIMATORS = {
    "ridge": "ridge regression, with the penalty chosen by cross-validation on the training data",
    "banded": "banded ridge regression, with a penalty for each predictor chosen by "
    "cross-validation within the training data",
    "boosting": "boosting, stopped on validation partitions of the training data",
    "bayesian": "Bayesian regression, with a prior and noise model learned from the training data",
}
CORRECTIONS = {
    "cluster": "cluster mass (clusters formed at p < 0.05)",
    "tfce": "threshold-free cluster enhancement",
    "max": "the maximum statistic",
    "fdr": "the false discovery rate",
}
SCORES = {"corrcoef": "Pearson r", "fve": "R²"}


def _settings(options: dict[str, Any]) -> str:
    return ", ".join(f"{name} = {value}" for name, value in options.items() if value is not None)


def _predictor(predictor: Predictor) -> str:
    keys = ("of", "sound", "channel", "columns", "n_components", "weights", "band", "tmin", "tmax")
    options = {key: getattr(predictor.spec, key) for key in keys} | predictor.spec.options
    if predictor.kind.source == "words":
        options |= {"model": predictor.step.model, "revision": predictor.version}
    count = f"{len(predictor.columns)} columns" * (len(predictor.columns) > 1)
    details = "; ".join(filter(None, [predictor.kind.words, count, _settings(options)]))
    return f"{predictor.name} ({details})"


def _data(plan: Plan, quality: pd.DataFrame, failed: dict[str, str]) -> list[str]:
    spec, recordings = plan.study.data, plan.recordings
    each = listed(counted(quality[f"{noun}s"], noun) for noun in ("minute", "trial", "channel"))
    subjects = counted(len(quality), "subject")
    sentences = [f"We analysed {subjects}, each with {each} at {recordings.sfreq:g} Hz."]
    if recordings.excluded:
        sentences.append(f"We excluded {listed(recordings.excluded)}.")
    if failed:
        sentences.append(f"The data of {listed(failed)} could not be analysed.")
    if spec.band:
        edges = [
            f"{word} {edge:g} Hz"
            for word, edge in zip(("above", "below"), spec.band, strict=True)
            if edge
        ]
        sentences += (
            [f"A zero-phase FIR filter kept the frequencies {listed(edges)}."] if edges else []
        )
    if spec.reference:
        to = "their average" if spec.reference == ["average"] else listed(spec.reference)
        sentences.append(f"Channels were referenced to {to}.")
    if spec.amplitude:
        sentences.append(
            "The signal was the amplitude from {:g} to {:g} Hz.".format(*spec.amplitude)
        )
    if spec.trigger_delay:
        delays = (
            spec.trigger_delay
            if isinstance(spec.trigger_delay, dict)
            else {"all": spec.trigger_delay}
        )
        sentences.append(
            f"Triggers were corrected for their delay in seconds ({_settings(delays)})."
        )
    if spec.interpolate:
        return [*sentences, "Bad channels were interpolated, and bad spans were left out."]
    return [*sentences, "Channels and spans that were marked as bad were left out."]


def _models(plan: Plan, group: Bunch) -> list[str]:
    study, spec, cv = plan.study, plan.study.estimator, plan.study.validation.cv
    models = listed(f"{name} ({' + '.join(names)})" for name, names in study.models.items())
    what = "Forward models (temporal response functions) predicted each channel from the predictors"
    if plan.backward:
        what = "Backward models reconstructed the predictors from all channels"
    options = f" ({_settings(spec.options)})" if spec.options else ""
    method = f"{_ESTIMATORS[spec.kind]}{options}" if plan.trf is None else repr(plan.trf)
    scaled = "scaled to a total variance of 1" if spec.balance else "standardised"
    folds = f"Whole stimuli were held out in {plan.folds}"
    if plan.in_time:
        folds = (
            f"Each trial was cut into {cv} blocks of time, which were held out in {cv} folds, each "
            "together with its repeats"
        )
    sentences = [
        f"The stimulus was described by {listed(map(_predictor, plan.predictors.values()))}.",
        f"We fitted the model{'s' * (len(study.models) > 1)} {models}.",
        f"{what}, each {scaled} on the training data, at lags from {1000 * spec.tmin:g} "
        f"to {1000 * spec.tmax:g} ms, by {method}.",
        f"{folds}. The score was the {SCORES[study.validation.scoring]} of held-out data and their "
        "prediction, averaged over folds.",
    ]
    if controlled := [model for model in group.gains if model in group.controlled]:
        pairs = listed(f"{model} over {group.baselines[model]}" for model in controlled)
        sentences.append(
            f"The gain of {pairs} was measured against a conditional control, in which the added "
            "predictors kept only the part that the smaller model's predictors explain, while the "
            "rest was shifted in time. A model had to beat both that control and the smaller model."
        )
    if plain := [model for model in group.gains if model not in group.controlled]:
        pairs = listed(f"{model} over {group.baselines[model]}" for model in plain)
        sentences.append(f"The gain of {pairs} was the difference of their scores.")
    if plan.backward:
        sentences.append("The weights were turned into forward patterns (Haufe et al., 2014).")
    elif plan.refits:
        sentences.append(
            "Kernels came from a ridge fit to all of a subject's data, with the same penalty for "
            f"all subjects ({study.kernels.alpha:g} times the number of samples)."
        )
    elif study.validation.pool:
        sentences.append("Kernels were the mean of the folds' kernels.")
    else:
        sentences.append("Kernels came from a fit to all of a subject's data.")
    return sentences


def _tests(plan: Plan, group: Bunch) -> list[str]:
    spec = plan.study.statistics
    if len(group.subjects) < 2:
        return []
    sentences = [
        "Scores and gains were tested against zero (one-sided), as were kernels (two-sided), by "
        f"flipping the signs of subjects, with up to {spec.n_permutations:,} permutations."
    ]
    if not group.layout.shared:
        sentences[0] = sentences[0].replace(", as were kernels (two-sided),", ",")
    if len(effects := plan.design.columns):
        adjusted = ", each adjusted for the others," * (len(effects) > 1)
        sentences.append(
            f"Effects of {listed(effects)}{adjusted} were tested two-sided, by permuting "
            "residuals (Freedman and Lane, 1983)."
        )
    used = dict.fromkeys(CORRECTIONS[result.correction] for result in group.tests.maps.values())
    if used:
        sentences.append(f"Tests over channels or lags were corrected by {' or '.join(used)}.")
    return [*sentences, "No p-value was corrected for the number of tests."]


def describe_methods(
    plan: Plan, group: Bunch, quality: pd.DataFrame, failed: dict[str, str]
) -> str:
    """Write the paragraph."""
    libraries = [*_LIBRARIES]
    if any(predictor.kind.source == "words" for predictor in plan.predictors.values()):
        libraries += ["torch", "transformers"]
    versions = [f"Python {platform.python_version()}", *(f"{n} {version(n)}" for n in libraries)]
    software = f"The analysis used skstrf {__version__}, with {listed(versions)}."
    parts = [*_data(plan, quality, failed), *_models(plan, group), *_tests(plan, group), software]
    return " ".join(parts)
