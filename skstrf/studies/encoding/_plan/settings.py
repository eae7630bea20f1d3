"""Check the design, the folds and the estimator against the data's headers."""

import warnings

import numpy as np
import pandas as pd
from sklearn.base import clone

from ...._formats import read_table
from ...._inputs import lag_windows
from ...._utils import brief
from ....exceptions import SkstrfWarning
from ....stats import read_design
from .._study_file import Problems, suggest
from .plan import Plan


def check_design(plan: Plan, problems: Problems) -> None:
    """Take groups and covariates from the participants' table, and see that they can be tested."""
    spec, table = plan.study.statistics, plan.recordings.participants
    design = pd.DataFrame(index=table.index)
    effects = [(key, name) for key in ("groups", "covariates") for name in getattr(spec, key)]
    for key, name in effects:
        with problems.caught(f"[statistics] {key}: "):
            if not len(table.columns):
                raise ValueError(
                    f"there is no table of participants in {plan.recordings.root}. Name one in "
                    f"[data] as participants, with the columns participant_id and {name}."
                )
            if name not in table or name in design:
                advice = "Give it once." if name in design else suggest(name, table.columns)
                raise ValueError(
                    f"the participants' table has no further column {name!r}. {advice}"
                )
            if key == "covariates":
                design[name] = read_table(table[[name]], numeric=[name])[name]
            else:
                labels = table[name].map(
                    lambda v: f"{v:g}" if isinstance(v, float) else str(v), "ignore"
                )
                design[name] = labels.astype(object)
    complete = design.loc[plan.headers.index].dropna()
    for name in design:
        with problems.caught(f"[statistics] {name} cannot be tested: "):
            if not len(complete):
                raise ValueError("no subject has all the values. Check the table's participant_id.")
            read_design(complete.reset_index(drop=True), name, None, len(complete), one_sided=False)
    plan.design = design


def check_settings(plan: Plan, problems: Problems) -> None:
    """Check the keys whose meaning depends on the data or on each other."""
    study, spec = plan.study, plan.study.estimator
    channels = list(dict.fromkeys(name for info in plan.infos.values() for name in info.ch_names))
    for name in [name for name in study.kernels.channels or [] if name not in channels]:
        problems.append(f"[kernels] channels: no subject has {name!r}. {suggest(name, channels)}")
    few = plan.headers.index[plan.headers["stimuli"] < 2]
    if study.validation.hold_out == "stimuli" and len(few):
        problems.append(
            f"[validation] {brief(few, 4)} heard only one stimulus, so none can be held out. Write "
            'hold_out = "time".'
        )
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
    if study.validation.pool and study.validation.control != "none":
        problems.append('[validation] pool has no control. Write control = "none".')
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
        cut = plan.study.validation.cv if plan.in_time else 1
        if (longest := plan.headers["longest"].max() / cut) <= np.max(tmax) - np.min(tmin):
            problems.append(
                f"[estimator] The lags span {np.max(tmax) - np.min(tmin):g} s, but the longest "
                f"{'block of time' if plan.in_time else 'trial'} lasts {longest:.3g} s. Shorten "
                f"the window{', or lower cv in [validation]' * plan.in_time}."
            )
        for name, (start, end, *_) in (plan.study.kernels.peaks or {}).items():
            if model in plan.shown and not np.min(tmin) <= start < end <= np.max(tmax):
                problems.append(
                    f"[kernels] peaks: {name} must lie within the lags, {np.min(tmin):g} to "
                    f"{np.max(tmax):g} s; got {start:g} to {end:g} s."
                )
    if plan.study.estimator.options:
        # An estimator checks its arguments only when it is fitted.
        trf = clone(plan.estimator(model)[-1]).set_params(tmin=0, tmax=2 / sfreq, progress=False)
        noise = np.random.default_rng(0).standard_normal((10, 200, len(plan.owners())))
        with warnings.catch_warnings(action="ignore", category=SkstrfWarning):
            trf.fit(noise, noise[..., :1])
