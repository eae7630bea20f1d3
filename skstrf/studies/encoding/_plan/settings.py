"""Check the design, the folds and the estimator against the data's headers."""

import warnings

import numpy as np
from sklearn.base import clone

from ...._inputs import lag_windows
from ...._utils import brief, require_memory
from ....exceptions import SkstrfWarning
from .._fits import file_name
from .._study_file import Problems
from .plan import Plan

# In seconds. No trigger is later than this, and the check of alignment looks no further.
_LONGEST_DELAY = 2.0
# In bytes, of the 255 that most file systems allow.
_LONGEST_NAME = 200
# A fit holds about so many matrices of weights by weights.
_N_MATRICES = 5


def check_settings(plan: Plan, problems: Problems) -> None:
    """Check the keys whose meaning depends on the data or on each other."""
    study, spec = plan.study, plan.study.estimator
    few = [subject for subject in plan.headers.index if plan.count_stimuli(subject) < 2]
    if study.validation.hold_out == "stimuli" and few:
        where = " in a condition" * bool(plan.within)
        problems.append(
            f"[validation] {brief(few, 4)} heard only one stimulus{where}, so none can be held "
            "out. Write "
            'hold_out = "time".'
        )
    for model, baseline in plan.baselines.items() if study.validation.baseline else ():
        if {model, baseline} <= set(study.models) and plan.extends(baseline, model):
            problems.append(
                f"[validation] baseline: {model} is a part of {baseline}, and would gain only by "
                "dropping useless predictors. Remove baseline: the rows of tests.csv whose measure "
                'is "unique" test each predictor of the largest model.'
            )
    for subject, delay in plan.recordings.delays.items():
        if abs(delay) > min(_LONGEST_DELAY, plan.headers["longest"].max() / 2):
            problems.append(
                f"[data] trigger_delay is in seconds. For {delay:g} milliseconds, write "
                f"{delay / 1000:g}. If {subject} is really that far off, correct the onsets in a "
                "table of trials."
            )
            break
    for name in [name for name in study.models if len(file_name(name).encode()) > _LONGEST_NAME]:
        problems.append(f"[models] {name} is too long to name a folder. Give it a short name.")
    if plan.folder.exists() and not plan.folder.is_dir():
        problems.append(f"output must be a folder, but {plan.folder} is a file.")
    if spec.tmin is None or spec.tmax is None:
        return
    with problems.caught("[estimator] "):
        lag_windows(spec.tmin, spec.tmax, plan.recordings.sfreq, n_features=1)
    if spec.tmax <= 0 or spec.tmax < -spec.tmin:
        problems.append(
            f"[estimator] The lags {spec.tmin:g} to {spec.tmax:g} s mostly precede the stimulus. "
            "In a study file a lag is the time by which the recording follows the stimulus, in a "
            f"backward model too. Did you mean tmin = {0 - spec.tmax:g} and tmax = {-spec.tmin:g}?"
        )
    if plan.backward and (spec.balance or study.validation.pool):
        problems.append("[estimator] A backward model takes neither balance nor pool. Remove them.")
    if plan.backward and spec.kind == "banded":
        problems.append('[estimator] A backward model has no bands. Write kind = "ridge".')
    if plan.backward and any(
        getattr(p.spec, key) is not None for p in plan.used for key in ("tmin", "tmax")
    ):
        problems.append(
            "[predictors] A backward model has one window. Give it in [estimator] only."
        )


def check_estimator(plan: Plan, problems: Problems) -> None:
    """Check each model's lags, and try the estimator's arguments."""
    sfreq = plan.recordings.sfreq
    for model in plan.study.models:
        tmin, tmax = plan.window(model)
        lag_windows(tmin, tmax, sfreq, n_features=len(plan.owners()))
        in_time = all(map(plan.in_time, plan.headers.index))
        cut = plan.study.validation.cv if in_time else 1
        if (longest := plan.headers["longest"].max() / cut) <= np.max(tmax) - np.min(tmin):
            problems.append(
                f"[estimator] The lags span {np.max(tmax) - np.min(tmin):g} s, but the longest "
                f"{'block of time' if in_time else 'trial'} lasts {longest:.3g} s. Shorten "
                f"the window{', or lower cv in [validation]' * in_time}."
            )
        for predictor in plan.of_model(model) if model in plan.shown else ():
            low, high = (ends[plan.owners().index(predictor)] for ends in plan.ends())
            own = isinstance((plan.study.kernels.peaks or {}).get(predictor.name), dict)
            low, high = (low, high) if own else (np.min(tmin), np.max(tmax))
            for name, (start, end, *_) in plan.peaks_of(predictor.name).items():
                if not low <= start < end <= high:
                    problems.append(
                        f"[kernels] peaks: {name} must lie within the lags, {low:g} to {high:g} s; "
                        f"got {start:g} to {end:g} s."
                    )
        size = np.max(plan.count_weights(model))
        if plan.study.estimator.kind in ("ridge", "banded"):
            # With fewer samples than weights, the samples take the weights' place.
            size = min(size, plan.headers["minutes"].max() * 60 * sfreq)
        remedy = "Lower sfreq, shorten the lags, or use fewer columns."
        require_memory(_N_MATRICES * 8 * size**2, what=f"The model {model}", remedy=remedy)
    if plan.study.estimator.options:
        # An estimator checks its arguments only when it is fitted.
        trf = clone(plan.estimator(model)[-1]).set_params(tmin=0, tmax=2 / sfreq, progress=False)
        noise = np.random.default_rng(0).standard_normal((10, 200, len(plan.owners())))
        with warnings.catch_warnings(action="ignore", category=SkstrfWarning):
            trf.fit(noise, noise[..., :1])
