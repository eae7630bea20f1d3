"""From the subjects' scores and kernels to the group's tests and peaks."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from ...._inputs import check_positions, read_info
from ...._trf import Kernels, find_outliers, read_kernels
from ...._utils import mean_of_scored
from ....stats import group_test, measure_peaks
from .._data import INTRACRANIAL
from .._plan import Plan

#: What stands for all channels, where those of different subjects are not the same places.
RMS = "root mean square"
# Where the response to sound is usually shown.
_FRONTOCENTRAL = ("fz", "fcz", "cz", "fc1", "fc2")
# A predictor with more columns than this is shown as an image only.
_MOST_CURVES = 4
# From MNE's units to the customary ones.
_UNITS = {"mag": ("fT", 1e15), "grad": ("fT/cm", 1e13)}
_UNITS |= dict.fromkeys(["eeg", *INTRACRANIAL], ("µV", 1e6))
_LABELS = ["measure", "model", "predictor", "effect"]
_PEAKS = ["model", "predictor", "subject", "peak", "mode", "latency", "amplitude"]
_PEAKS += ["mean_amplitude", "unit"]
_RESULTS = ["contrast", "n_subjects", "estimate", "statistic", "pvalue", "pvalue_channels"]


@dataclass(frozen=True)
class Layout:
    """The channels of all subjects.

    ``shared`` says whether a name means the same place in everybody, and ``info`` places them on
    the scalp if that is possible. Values times ``scale`` are in ``unit``.
    """

    names: list[str]
    shared: bool
    info: Any
    unit: str
    scale: float


def find_layout(plan: Plan, subjects: list[str]) -> Layout:
    """Join the subjects' channels."""
    infos = [plan.infos[subject] for subject in subjects]
    names = list(dict.fromkeys(name for info in infos for name in info.ch_names))
    kind = infos[0].get_channel_types()[0]
    # CND files do not state their unit.
    known = plan.study.data.format != "cnd" and kind in _UNITS
    unit, scale = _UNITS[kind] if known else ("recording's unit", 1.0)
    shared = len(subjects) == 1 or kind not in INTRACRANIAL
    info = _scalp(infos, names) if kind in ("eeg", "mag", "grad") else None
    return Layout(names, shared, info, unit, scale)


def _scalp(infos: list[Any], names: list[str]) -> Any:
    import mne

    candidates = [info for info in infos if len(info.ch_names) == len(names)]
    if infos[0].get_channel_types()[0] == "eeg":
        places = {ch["ch_name"]: ch["loc"][:3] for info in infos for ch in info["chs"]}
        places = {name: place for name, place in places.items() if np.nan_to_num(place).any()}
        if len(places) == len(names):
            montage = mne.channels.make_dig_montage(places, coord_frame="head")
            joined = mne.create_info(names, 1, "eeg").set_montage(montage, verbose="error")
            candidates.append(joined)
        candidates.append(names)
    # A triangulation needs four points.
    for candidate in candidates if len(names) >= 4 else ():
        with suppress(ValueError):
            check_positions(info := read_info(candidate, len(names), names))
            return mne.Info({**info, "bads": [], "sfreq": 1.0, "lowpass": 0.5, "highpass": 0.0})
    return None


@dataclass
class Tests:
    """The group tests so far: their ``rows``, and their results over channels by their labels."""

    plan: Plan
    subjects: list[str]
    layout: Layout
    options: dict[str, Any]
    rows: list[dict[str, Any]] = field(default_factory=list)
    maps: dict[tuple[str, ...], Any] = field(default_factory=dict)

    def run(
        self,
        labels: tuple[str, str, str],
        values: np.ndarray,
        *,
        against_zero: str | None = None,
        by_channel: bool = False,
        times: np.ndarray | None = None,
    ) -> None:
        """Test values of shape (n_subjects, n_channels[, n_lags]), and each effect on them.

        ``against_zero`` is the alternative of the test against zero, if that is to be made.
        """
        design = self.plan.design.loc[self.subjects]
        measured = ~np.isnan(values).reshape(len(values), -1).all(axis=1)
        for effect in [""] * bool(against_zero) + list(design.columns):
            kept = measured & (design.notna().all(axis=1).to_numpy() | (not effect))
            present = {subject for subject, keep in zip(self.subjects, kept, strict=True) if keep}
            absent = [s for s in self.plan.recordings.subjects if s not in present]
            row = dict(zip(_LABELS, (*labels, effect), strict=True))
            row |= {
                "note": "",
                "contrast": "mean",
                "n_subjects": len(present),
                "left_out": ", ".join(absent),
            }
            self.rows.append(row)
            options: dict[str, Any] = self.options | {"alternative": against_zero}
            if effect:
                own = design[kept].reset_index(drop=True)
                options |= {"alternative": "two-sided", "design": own, "effect": effect}
            try:
                if times is None:
                    means = mean_of_scored(values[kept], axis=1)
                    row["estimate"] = np.nan if effect else mean_of_scored(means, axis=0).item()
                    result = group_test(means, **options)
                    row |= {name: getattr(result, name) for name in ("contrast", *_RESULTS[2:5])}
                if by_channel:
                    result = self._over_channels(values[kept], times, options)
                    row |= {
                        "contrast": result.contrast,
                        "pvalue_channels": np.nanmin(result.pvalue),
                    }
                    self.maps[*labels, effect] = result
            except ValueError as error:
                row["note"] = "Too few subjects." if len(present) < 2 else str(error)

    def _over_channels(self, values: np.ndarray, times: Any, options: dict[str, Any]) -> Any:
        adjacency = self.layout.info or False
        correction = self.plan.study.statistics.correction
        if not adjacency and times is None and correction != "fdr":
            correction = "max"
        return group_test(
            values, adjacency=adjacency, correction=correction, times=times, **options
        )

    def table(self) -> pd.DataFrame:
        """Return a row for each test."""
        table = pd.DataFrame(self.rows, columns=[*_LABELS, *_RESULTS, "left_out", "note"])
        return table.astype(dict.fromkeys(_RESULTS[2:], float))

    def clusters(self) -> pd.DataFrame:
        """Return a row for each cluster of each test over channels."""
        names = self.layout.names if self.layout.shared else [RMS]
        rows = [
            dict(zip(_LABELS, labels, strict=True))
            | row
            | {"channels": " ".join(c if isinstance(c, str) else names[c] for c in row["channels"])}
            for labels, result in self.maps.items()
            for row in result.clusters.to_dict("records")
        ]
        columns = [*_LABELS, "pvalue", "mass", "tmin", "tmax", "n_channels", "channels"]
        return pd.DataFrame(rows, columns=columns)


def _by_subject(scores: pd.DataFrame, model: str, column: str, group: Bunch) -> pd.DataFrame:
    rows = scores[scores["model"] == model].astype({"channel": object})
    table = rows.pivot(index="subject", columns="channel", values=column).loc[group.subjects]
    return table if group.backward else table.reindex(columns=group.layout.names)


def _read_kernels(kernels: dict[str, Bunch], layout: Layout) -> Kernels:
    """Stack the subjects' kernels, with the layout's channels and unit."""
    read = read_kernels(kernels, None, subjects_first=True)
    assert read.ch_names is not None
    values = layout.scale * read.values[:, [read.ch_names.index(name) for name in layout.names]]
    return Kernels(values, read.times, layout.names, read.feature_names, list(kernels))


def _responses(plan: Plan, model: str, kernels: Kernels, layout: Layout) -> Iterator[Bunch]:
    """Yield each predictor's ``columns``, and the ``curves`` (subjects, channels, lags) to test."""
    assert kernels.feature_names is not None
    for predictor in (p for p in plan.used if p.name in plan.study.models[model]):
        values = kernels.values[:, :, list(map(kernels.feature_names.index, predictor.columns))]
        curves = {}
        if predictor.kind.summed:
            curves = {predictor.name: values.sum(axis=2)}
        elif len(predictor.columns) <= _MOST_CURVES:
            curves = dict(zip(predictor.columns, np.moveaxis(values, 2, 0), strict=True))
        if not layout.shared:
            values, *own = (
                np.sqrt(mean_of_scored(v**2, axis=1))[:, None] for v in (values, *curves.values())
            )
            curves = dict(zip(curves, own, strict=True))
        yield Bunch(
            model=model, predictor=predictor, values=values, curves=curves, times=kernels.times
        )


def _choose_channels(plan: Plan, group: Bunch) -> tuple[list[str], str]:
    """Return the channels whose kernel is drawn and measured, and how they were chosen."""
    names = group.layout.names
    if not group.layout.shared:
        return [RMS], "over each subject's own channels"
    if chosen := [name for name in plan.study.kernels.channels or [] if name in names]:
        return chosen, "as the study file says"
    if chosen := [name for name in names if name.lower() in _FRONTOCENTRAL]:
        return chosen, "the fronto-central channels"
    if group.backward:
        sizes = mean_of_scored(np.abs(group.responses[0]["values"]).max(axis=(2, 3)), axis=0)
        return [names[np.nanargmax(sizes)]], "the channel with the largest pattern"
    return [next(iter(group.scores.values())).mean().idxmax()], "the channel that is predicted best"


def _find_peaks(plan: Plan, response: Bunch, curve: np.ndarray, group: Bunch) -> pd.DataFrame:
    times, names = response.times, group.layout.names if group.layout.shared else [RMS]
    windows = plan.study.kernels.peaks or {"largest": [max(times[0], 0), times[-1]]}
    tables = []
    for name, (start, end, *given) in windows.items():
        mode, channels = (given or ["gfp"])[0], group.channels
        if not group.layout.shared or (mode == "gfp" and len(names) == 1):
            mode = "positive"
        if mode == "gfp":
            channels = None
        window = {name: (max(start, times[0]), min(end, times[-1]), mode)}
        tables.append(measure_peaks(curve, window, channels=channels, times=times, ch_names=names))
        tables[-1]["subject"] = group.subjects
    return pd.concat(tables, ignore_index=True)


def analyze(plan: Plan, results: Bunch, n_jobs: int | None, progress: bool) -> Bunch:
    """Test the scores, gains, kernels and peaks of the subjects who did not fail."""
    subjects = [subject for subject in plan.recordings.subjects if subject not in results.failed]
    layout = find_layout(plan, subjects)
    group = Bunch(subjects=subjects, layout=layout, backward=plan.backward, gains={}, baselines={})
    options = {"n_permutations": plan.study.statistics.n_permutations, "n_jobs": n_jobs}
    options |= {"random_state": plan.study.random_state, "progress": progress}
    tests = group.tests = Tests(plan, subjects, layout, options)

    by_channel = layout.shared and not plan.backward and len(layout.names) > 1
    group.scores = {m: _by_subject(results.scores, m, "score", group) for m in plan.study.models}
    group.controlled = set()
    for model, rows in results.scores.dropna(subset="baseline").groupby("model", sort=False):
        group.gains[model] = _by_subject(rows, model, "gain", group)
        group.baselines[model] = rows["baseline"].iloc[0]
        if "control" in rows and rows["control"].notna().any():
            group.controlled.add(model)
    for measure, tables in {"score": group.scores, "gain": group.gains}.items():
        for model, table in tables.items():
            values = table.to_numpy(float)
            tests.run((measure, model, ""), values, against_zero="greater", by_channel=by_channel)

    kernels = {model: _read_kernels(results.kernels[model], layout) for model in plan.shown}
    group.outliers = pd.concat(map(find_outliers, kernels.values()))
    group.responses = [r for m, k in kernels.items() for r in _responses(plan, m, k, layout)]
    group.channels, group.channels_why = _choose_channels(plan, group)
    peaks = []
    for response in group.responses:
        for name, curve in response.curves.items():
            alternative = "two-sided" if layout.shared else None
            labels = "kernel", response.model, name
            tests.run(
                labels, curve, against_zero=alternative, by_channel=True, times=response.times
            )
            table = _find_peaks(plan, response, curve, group)
            for peak, rows in table.groupby("peak", sort=False, observed=True):
                for measure in ("latency", "mean_amplitude"):
                    tests.run(
                        (f"{peak} {measure}", response.model, name), rows[[measure]].to_numpy()
                    )
            peaks.append(table.assign(model=response.model, predictor=name, unit=layout.unit))
    group.peaks = (
        pd.concat(peaks, ignore_index=True)[_PEAKS] if peaks else pd.DataFrame(columns=_PEAKS)
    )
    return group


def summarize(group: Bunch) -> pd.DataFrame:
    """Average each model's score and gain over channels, and then over subjects."""
    rows = []
    for model, table in group.scores.items():
        score = table.mean(axis=1)
        gain = group.gains.get(model, table * np.nan).mean(axis=1)
        row = {"model": model, "n_subjects": score.count(), "score": score.mean()}
        row |= {"score_sem": score.sem(), "baseline": group.baselines.get(model)}
        row |= {"controlled": model in group.controlled if model in group.gains else None}
        rows.append(row | {"gain": gain.mean(), "gain_sem": gain.sem()})
    return pd.DataFrame(rows)


def tabulate_kernels(group: Bunch) -> pd.DataFrame:
    """Give the mean kernel and its standard error for each column, channel and lag."""
    names, tables = group.layout.names if group.layout.shared else [RMS], []
    for response in group.responses:
        axes = {"channel": names, "predictor": response.predictor.columns, "time": response.times}
        flat = pd.DataFrame(response["values"].reshape(len(group.subjects), -1))
        table = pd.MultiIndex.from_product(axes.values(), names=list(axes)).to_frame(index=False)
        tables.append(table.assign(model=response.model, mean=flat.mean(), sem=flat.sem()))
    columns = ["model", "predictor", "channel", "time", "mean", "sem"]
    return pd.concat(tables, ignore_index=True)[columns].assign(unit=group.layout.unit)
