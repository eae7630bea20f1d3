"""Each predictor's kernels as curves, and their peaks and tests."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ...._trf import Kernels, read_kernels
from ...._utils import mean_of_scored
from ....stats import measure_peaks
from .._fits import Fits
from .._plan import Plan
from .._predictors import Predictor
from .layout import RESPONSIVE, Layout
from .predictors import Answers
from .tests import Labels, Tests

# Where the response to sound is usually shown.
_FRONTOCENTRAL = ("fz", "fcz", "cz", "fc1", "fc2")
#: The family of the contrasts between two predictors' kernels.
CONTRASTS = "contrasts"
_UNNAMED = {
    "pvalue_corrected": np.nan,
    "family": "",
    "note": "In no family: name the peak to test it.",
}


@dataclass(frozen=True)
class Response:
    """One predictor's kernels in one model: (n_cases, n_channels, n_columns, n_lags), in units."""

    model: str
    predictor: Predictor
    values: np.ndarray
    times: np.ndarray


@dataclass(frozen=True)
class Curve:
    """One time course for each case and channel: a column, a sum of bands, or a difference.

    Attributes
    ----------
    predictor : str
        Whose it is; for a contrast, ``"a - b"``.
    values : ndarray of shape (n_cases, n_channels, n_lags)
    channels : list of str
        Those that are drawn, and ``why``.
    means : dict
        (n_cases, n_lags) at those channels under "", and in each region under its name.
    """

    model: str
    predictor: str
    name: str
    values: np.ndarray
    times: np.ndarray
    channels: list[str]
    why: str
    means: dict[str, np.ndarray]


def stack_kernels(fits: Fits, model: str, layout: Layout) -> Kernels:
    """Stack the cases' kernels, with the layout's channels and units."""
    read = read_kernels(
        [fits.kernel(case, model) for case in fits.cases], None, subjects_first=True
    )
    assert read.ch_names is not None
    values = read.values[:, pd.Index(read.ch_names).get_indexer(layout.names)]
    values = values * layout.channels["scale"].to_numpy()[:, None, None]
    for own, case in zip(values, fits.cases, strict=True):
        # The weights of a column that never changed are 0, but no response was measured.
        own[:, np.isin(read.feature_names or [], fits.constant.get(case, []))] = np.nan
    return Kernels(values, read.times, layout.names, read.feature_names, [c[0] for c in fits.cases])


def split_responses(plan: Plan, model: str, kernels: Kernels) -> Iterator[Response]:
    """Yield the response to each of a model's predictors."""
    for predictor in (p for p in plan.of_model(model) if p.is_comparable):
        columns = pd.Index(kernels.feature_names).get_indexer(predictor.columns)
        yield Response(model, predictor, kernels.values[:, :, columns], kernels.times)


def _time_courses(response: Response) -> dict[str, np.ndarray]:
    predictor = response.predictor
    if predictor.kind.summed:
        total = np.nansum(response.values, axis=2)
        return {predictor.name: np.where(np.isnan(response.values).all(axis=2), np.nan, total)}
    if not predictor.n_curves:
        return {}
    return dict(zip(predictor.columns, np.moveaxis(response.values, 2, 0), strict=True))


def choose_channels(
    plan: Plan, layout: Layout, name: str, values: np.ndarray
) -> tuple[list[str], str]:
    """Return the channels at which a predictor's (n_cases, n_channels, ...) is shown, and why."""
    if chosen := layout.of_one_type(plan.channels_of(name)):
        return chosen, "as the study file says"
    if layout.intracranial:
        return [RESPONSIVE], "the signed mean of each patient's responsive electrodes"
    predictor = plan.predictors.get(name)
    is_acoustic = predictor is None or predictor.is_acoustic
    # A named peak with a sign, such as the N1, has that sign only in some places.
    is_signed = any(window[2:] not in ([], ["gfp"]) for window in plan.peaks_of(name).values())
    central = [own for own in layout.names if own.lower() in _FRONTOCENTRAL]
    if central and (is_acoustic or is_signed):
        return central, "the fronto-central channels"
    names = layout.of_one_type(layout.names)
    mean = np.nan_to_num(mean_of_scored(values[:, layout.find(names)], axis=0))
    largest = np.abs(mean).reshape(len(names), -1).max(axis=1).argmax()
    return [names[largest]], "the channel where the mean kernel is largest, which inflates its size"


def find_curves(
    plan: Plan, layout: Layout, responses: list[Response], responsive: np.ndarray
) -> list[Curve]:
    """Make the curves of the predictors, and of the contrasts between them.

    ``responsive`` (n_cases, n_channels) has the electrodes that stand for a patient.
    """
    courses = {(r.model, r.predictor.name): _time_courses(r) for r in responses}
    for model, first, second in (p for p in plan.pairs if {p[:2], p[::2]} <= courses.keys()):
        pairs = zip(courses[model, first].items(), courses[model, second].items(), strict=True)
        courses[model, f"{first} - {second}"] = {f"{a} - {b}": u - v for (a, u), (b, v) in pairs}
    times, curves = {response.model: response.times for response in responses}, []
    for (model, predictor), named in courses.items():
        for name, values in named.items():
            channels, why = choose_channels(plan, layout, predictor, values)
            places = {"": channels} | {
                r: layout.of_one_type(c) for r, c in plan.study.regions.items()
            }
            means = {
                r: mean_of_scored(values[:, layout.find(c)], axis=1) for r, c in places.items()
            }
            if channels == [RESPONSIVE]:
                means[""] = mean_of_scored(np.where(responsive[..., None], values, np.nan), axis=1)
            curves.append(Curve(model, predictor, name, values, times[model], channels, why, means))
    return curves


def _peak(
    values: np.ndarray, times: np.ndarray, start: float, end: float, mode: str
) -> pd.DataFrame:
    """Measure one peak in (n_cases, n_channels, n_lags). One channel's largest keeps its sign."""
    if mode != "gfp" or values.shape[1] > 1:
        window = {"": (max(start, times[0]), min(end, times[-1]), mode)}
        return measure_peaks(values, window, times=times).drop(columns=["subject", "peak"])
    up, down = (_peak(values, times, start, end, sign) for sign in ("positive", "negative"))
    is_up = up["amplitude"].fillna(0) >= -down["amplitude"].fillna(0)
    return up.where(is_up, down, axis=0).assign(mode="either sign")


def _find_peaks(
    plan: Plan, layout: Layout, curve: Curve, region: str
) -> Iterator[tuple[str, str, pd.DataFrame]]:
    """Yield each peak's name and unit, and a row for each case."""
    windows = plan.peaks_of(curve.predictor) or {
        "largest": [max(curve.times[0], 0), curve.times[-1]]
    }
    for name, (start, end, *given) in windows.items():
        mode, values = (given or ["gfp"])[0], curve.means[region][:, None]
        names = layout.of_one_type(plan.study.regions[region] if region else curve.channels)
        if mode == "gfp" and not region and not layout.intracranial:
            names = layout.of_one_type(layout.names)
            values = curve.values[:, layout.find(names)]
            # Sources and regions have no reference, so their power is about zero, not their mean.
            if layout.are_sources or plan.is_fmri:
                values = np.concatenate([values, -values], axis=1)
        if np.isnan(values).all():
            continue
        yield name, layout.unit(names), _peak(values, curve.times, start, end, mode)


def run_kernel_tests(plan: Plan, tests: Tests, answers: Answers, curve: Curve) -> pd.DataFrame:
    """Test a curve and its peaks, in all channels and in each region. Return the peaks."""
    model, layout, tables = curve.model, tests.layout, [pd.DataFrame()]
    is_contrast = curve.predictor not in plan.predictors
    for region, mean in curve.means.items():
        # A peak cannot differ unless the kernel does, so both have the same gates.
        gates = answers.differences(model, curve.predictor, region)
        if not is_contrast:
            gates[""] = answers.kernel_gate(model, curve.predictor, curve.name, region)
        labels = Labels("kernel", model, curve.name, "", region)
        values = mean[:, None] if region or layout.intracranial else curve.values
        tests.run(labels, values, against_zero="two-sided", gates=gates, times=curve.times)
        if is_contrast:
            tests.rows[labels]["family"] = CONTRASTS
        for peak, unit, table in _find_peaks(plan, layout, curve, region):
            for measure in () if is_contrast else ("latency", "mean_amplitude"):
                own, values = (
                    labels._replace(measure=f"{peak} {measure}"),
                    table[measure].to_numpy(),
                )
                tests.run(own, values[:, None], means=values, gates=gates)
                # Nobody asked for this peak, so it must not cost the other tests their power.
                for effect in [] if plan.peaks_of(curve.predictor) else plan.effects:
                    tests.rows[own._replace(effect=effect)] |= _UNNAMED
            columns = {"model": model, "predictor": curve.name, "region": region, "peak": peak}
            tables.append(tests.cases.assign(**columns).join(table).assign(unit=unit))
    return pd.concat(tables, ignore_index=True)
