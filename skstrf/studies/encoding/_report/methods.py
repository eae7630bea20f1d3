"""The methods paragraph: what was done, with the settings and versions that did it."""

import platform
from importlib.metadata import version
from typing import Any

import pandas as pd

from .... import __version__
from .._plan import Plan, describe_folds
from .._predictors import Predictor
from .._statistics import Group
from .._words import counted, listed
from .fmri import fmri_methods, voxel_methods

_LIBRARIES = ("numpy", "scipy", "scikit-learn", "mne")
_ESTIMATORS = {
    "ridge": "ridge regression, with the penalty chosen by cross-validation on the training data",
    "banded": "banded ridge regression, with a penalty for each predictor chosen by "
    "cross-validation within the training data",
    "boosting": "boosting (David et al., 2007), stopped on partitions of the training data",
    "bayesian": "Bayesian regression, with a prior and noise model learned from the training data",
}
CORRECTIONS = {
    "cluster": "cluster mass (Maris and Oostenveld, 2007; clusters formed at p < 0.05)",
    "tfce": "threshold-free cluster enhancement (Smith and Nichols, 2009)",
    "max": "the maximum statistic",
    "fdr": "the false discovery rate (Benjamini and Hochberg, 1995)",
}
SCORES = {"corrcoef": "Pearson r", "fve": "R²"}


def _settings(options: dict[str, Any]) -> str:
    given = {name: value for name, value in options.items() if value is not None}
    return "; ".join(
        f"{name.replace('_', ' ')}: {_in_words(value)}" for name, value in given.items()
    )


def _in_words(value: object) -> str:
    if isinstance(value, dict):
        return listed(f"{_in_words(own or 'all')} for {name}" for name, own in value.items())
    if isinstance(value, list | tuple):
        return listed(map(_in_words, value)) if value else "none"
    return {True: "yes", False: "no"}[value] if isinstance(value, bool) else str(value)


def _predictor(predictor: Predictor) -> str:
    keys = ("of", "sound", "channel", "columns", "n_components", "weights", "band", "tmin", "tmax")
    options = {key: getattr(predictor.spec, key) for key in keys} | predictor.spec.options
    if predictor.kind.is_pretrained:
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
    if plan.is_fmri:
        return [*sentences, *fmri_methods(plan)]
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


def _models(plan: Plan, group: Group) -> list[str]:
    study, spec = plan.study, plan.study.estimator
    models = listed(f"{name} ({' + '.join(names)})" for name, names in study.models.items())
    what = "Forward models (temporal response functions) predicted each channel from the predictors"
    if plan.backward:
        what = "Backward models reconstructed the predictors from all channels"
    options = f" ({_settings(spec.options)})" if spec.options else ""
    method = (
        f"{_ESTIMATORS[spec.kind]}{options}" if plan.trf is None else f"a {type(plan.trf).__name__}"
    )
    scaled = "scaled to a total variance of 1" if spec.balance else "standardised"
    sentences = [
        f"The stimulus was described by {listed(map(_predictor, plan.predictors.values()))}.",
        f"We fitted the model{'s' * (len(study.models) > 1)} {models}.",
        f"{what}, each {scaled} on the training data, at lags from {1000 * spec.tmin:g} "
        f"to {1000 * spec.tmax:g} ms, by {method}.",
        f"We held out {describe_folds(plan)}, each together with its repeats. The score was "
        f"the {SCORES[study.validation.scoring]} of held-out data and their "
        "prediction, averaged over folds.",
    ]
    if study.validation.test:
        sentences[-1] = (
            f"No model was trained on {describe_folds(plan)}. The score was the "
            f"{SCORES[study.validation.scoring]} of the response there, averaged over any repeats, "
            "and its prediction."
        )
    if pairs := [f"{model} over {other}" for model, other in plan.baselines.items()]:
        sentences.append(f"The gain of {listed(pairs)} was the difference of their scores.")
    if plan.within:
        factors = listed(f"{name} ({listed(levels)})" for name, levels in plan.levels.items())
        sentences.append(
            f"Each level of {factors} was fitted by itself, on as much data as the subject's "
            "smallest condition had."
        )
    if group.layout.intracranial and not plan.backward:
        sentences.append(
            "A patient's score in a fold was the mean over the electrodes that responded in that "
            "fold's training data, and the kernel the signed mean over those that responded in all."
        )
    for name, channels in study.regions.items():
        sentences.append(f"The region {name} was {listed(channels)}.")
    if names := study.decoding.attention:
        sentences.append(
            f"To decode attention, a backward ridge model reconstructed {names[0]} in held-out "
            f"windows of {_in_words(study.decoding.windows)} s, which counted as right if it "
            f"correlated more with that than with {listed(names[1:])}."
        )
    data = "training data" if study.validation.test else "data"
    if plan.voxelwise:
        sentences += voxel_methods(plan)
    elif plan.backward:
        sentences.append("The weights were turned into forward patterns (Haufe et al., 2014).")
    elif plan.refits:
        sentences.append(
            f"Kernels came from a ridge fit to all of a subject's {data}, with the same penalty "
            f"for all subjects ({study.kernels.alpha:g} times the number of samples)."
        )
    elif study.validation.pool:
        sentences.append("Kernels were the mean of the folds' kernels.")
    else:
        sentences.append(f"Kernels came from a fit to all of a subject's {data}.")
    return sentences


def _tests(plan: Plan, group: Group) -> list[str]:
    sentences = [
        "Each step up the models, and each predictor of a largest model, was tested by a sign-flip "
        "score test (Hemerik et al., 2020) that had to pass over segments of the stimuli"
        f"{' and over subjects' * (len(group.subjects) > 1)}, with up to "
        f"{group.answers.n_permutations:,} permutations."
    ]
    if len(group.subjects) > 1:
        sentences.append(
            "Scores and gains were tested against zero (one-sided)"
            f"{'' if plan.voxelwise else ', as were kernels (two-sided),'} "
            "by flipping the signs of subjects up to "
            f"{plan.study.statistics.n_permutations:,} times, and counted only if their predictors "
            "had passed."
        )
    if plan.effects and len(group.subjects) > 1:
        adjusted = ", groups and covariates being adjusted for each other" * (
            plan.design.shape[1] > 1
        )
        effects = listed(effect.replace(":", " by ") for effect in plan.effects)
        sentences.append(
            f"Effects of {effects} were tested two-sided, by permuting or flipping residuals "
            f"(Freedman and Lane, 1983){adjusted}."
        )
    if plan.conditions_differ:
        sentences.append(
            "Since conditions had different stimuli, their effects also had to hold over stimuli: "
            "on kernels and peaks by the score test, and on scores against their spread over folds "
            "(Nadeau and Bengio, 2003)."
        )
    used = dict.fromkeys(CORRECTIONS[str(own.correction)] for own in group.tests.maps.values())
    if used:
        sentences.append(f"Tests over channels or lags were corrected by {' or '.join(used)}.")
    families = dict.fromkeys(row["family"] for row in group.tests.rows.values())
    names = listed(f"those of {name.replace(':', ' by ')}" for name in families)
    return [
        *sentences,
        f"P-values were corrected (Holm, 1979) within each family of tests: {names}. Of the "
        "predictors' two tests, that over stimuli was corrected.",
    ]


def describe_methods(
    plan: Plan, group: Group, quality: pd.DataFrame, failed: dict[str, str], has_ceiling: bool
) -> str:
    """Write the paragraph."""
    libraries = [*_LIBRARIES, *["nilearn"] * plan.is_fmri]
    if any(predictor.kind.is_pretrained for predictor in plan.predictors.values()):
        libraries += ["torch", "transformers"]
    versions = [f"Python {platform.python_version()}", *(f"{n} {version(n)}" for n in libraries)]
    software = f"The analysis used skstrf {__version__}, with {listed(versions)}."
    parts = [*_data(plan, quality, failed), *_models(plan, group), *_tests(plan, group)]
    parts += ["Noise ceilings came from repeats (Schoppe et al., 2016)."] * has_ceiling
    return " ".join([*parts, software])
