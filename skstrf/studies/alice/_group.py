"""From the subjects' fits to the paper's group results."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from ..._utils import mean_of_scored
from ...exceptions import InferenceWarning
from ...stats import GroupResult, group_test, peak_latency
from ._ladder import COMPARISONS, MODELS, PREDICTORS, features_of
from ._measures import Fit

if TYPE_CHECKING:
    from mne import Info

TABLES = (
    *("scores", "summary", "comparisons", "kernel_tests"),
    *("clusters", "peaks", "kernels", "word_erp"),
)
SCORES = ["r", "percent_explained_l1"]
# The fewest subjects whose sign flips can give p < 0.05 in a two-sided test.
ENOUGH_SUBJECTS = 6

Fits = dict[str, list[Fit]]
Kernels = dict[str, dict[str, np.ndarray]]


def analyze(
    fits: Fits, subjects: list[str], info: "Info", random_state: int, options: dict[str, Any]
) -> tuple[Bunch, dict[str, Bunch]]:
    """Tabulate and test the fits, which are given as one per subject for each model.

    ``options`` go to each test. Returns the results, and the pairs of kernels to draw.
    """
    times, tests = next(iter(fits.values()))[0].times, {}
    if 1 < len(subjects) < ENOUGH_SUBJECTS:
        warnings.warn(
            f"With {len(subjects)} subjects, p-values from sign flips are coarse and may be unable "
            f"to reach 0.05. Use {ENOUGH_SUBJECTS} or more.",
            InferenceWarning,
            stacklevel=3,
        )

    def test(name: str, values: np.ndarray, alternative: str) -> float:
        """Run one cluster test, keep it, and return its smallest p-value."""
        if len(subjects) < 2:
            return np.nan
        with warnings.catch_warnings(action="ignore", category=InferenceWarning):  # Given above.
            tests[name] = group_test(
                values,
                alternative=alternative,
                adjacency=info,
                times=times if values.ndim == 3 else None,
                random_state=random_state,
                **options,
            )
        return float(np.nanmin(tests[name].pvalue))

    scores = pd.concat(
        [
            pd.DataFrame(
                {"subject": subject, "model": model, "channel": info["ch_names"]}
                | {name: fit.scores[name].to_numpy() for name in [*SCORES, "r_by_fold"]}
            )
            for model in fits
            for subject, fit in zip(subjects, fits[model], strict=True)
        ],
        ignore_index=True,
    )
    kernels = {model: _normalized_kernels(model, fits[model]) for model in fits}
    contrasts = _kernel_contrasts(fits)
    comparisons = _compare_scores(fits, test)
    kernel_tests = pd.DataFrame(
        [
            (name, contrast.figure, test(name, contrast.first - contrast.second, "two-sided"))
            for name, contrast in contrasts.items()
        ],
        columns=["test", "figure", "pvalue"],
    )
    results = Bunch(
        scores=scores,
        summary=_summarize(scores),
        comparisons=comparisons,
        kernel_tests=kernel_tests,
        clusters=_list_clusters(tests),
        peaks=_find_peaks(kernels, times, random_state),
        kernels=_tabulate_kernels(kernels, info["ch_names"], times),
        word_erp=_tabulate_erp(fits, info["ch_names"], times),
        coef={model: _stack(fits[model], "coef") for model in fits},
        features={model: features_of(model) for model in fits},
        times=times,
        tests=tests,
        subjects=subjects,
        info=info,
    )
    return results, contrasts


def _stack(fits: list[Fit], name: str) -> np.ndarray:
    return np.stack(
        [fit.scores[name] if name in fit.scores else getattr(fit, name) for fit in fits]
    )


def _normalized_kernels(model: str, fits: list[Fit]) -> dict[str, np.ndarray]:
    """Give each predictor's kernels as (n_subjects, n_channels, n_bands, n_lags), without unit."""
    y_scale = _stack(fits, "y_scale")
    y_scale = np.where(y_scale > 0, y_scale, np.nan)
    scale = _stack(fits, "x_scale")[:, None, :] / y_scale[:, :, None]
    kernels = _stack(fits, "coef") * scale[..., None].astype(np.float32)
    ends = np.cumsum([len(PREDICTORS[name]) for name in MODELS[model]])
    return dict(zip(MODELS[model], np.split(kernels, ends[:-1], axis=2), strict=True))


def _summarize(scores: pd.DataFrame) -> pd.DataFrame:
    by_model = scores.groupby(["model", "subject"], sort=False)[SCORES].mean()
    grouped = by_model.groupby("model", sort=False)
    summary = grouped.mean().join(grouped.sem().add_suffix("_sem"))
    return summary.assign(n_subjects=grouped.size()).reset_index()


def _compare_scores(fits: Fits, test: Callable[[str, np.ndarray, str], float]) -> pd.DataFrame:
    # Pooled r is biased below zero, most for the smallest model, so a useless predictor gains.
    rows = []
    for pair in COMPARISONS:
        if pair.model not in fits or pair.baseline not in (None, *fits):
            continue
        gains = [
            _stack(fits[pair.model], name)
            - (0 if pair.baseline is None else _stack(fits[pair.baseline], name))
            for name in ("r_by_fold", "percent_explained_l1")
        ]
        means = [mean_of_scored(mean_of_scored(gain, axis=1), axis=0).item() for gain in gains]
        pvalue = test(pair.name, gains[1], "greater")
        rows.append((pair.name, *means, pvalue, pair.figure, pair.published))
    columns = ["test", *(f"gain_{name}" for name in SCORES), "pvalue", "figure", "published"]
    return pd.DataFrame(rows, columns=columns)


def _kernel_of(fits: Fits, model: str, feature: str) -> np.ndarray:
    return _stack(fits[model], "coef")[:, :, features_of(model).index(feature)].astype(float)


def _word_model(fits: Fits) -> str | None:
    """Choose the model whose word kernel is set beside the ERP."""
    return next((model for model in ("acoustic+words", "words") if model in fits), None)


def _z_score(values: np.ndarray) -> np.ndarray:
    """Standardise over lags. A kernel that boosting left empty stays zero."""
    centred = values - mean_of_scored(values, axis=-1)[..., None]
    spread = np.sqrt(mean_of_scored(centred**2, axis=-1))[..., None]
    return centred / np.where(spread > 0, spread, 1)


def _kernel_contrasts(fits: Fits) -> dict[str, Bunch]:
    """Pair up responses of shape (n_subjects, n_channels, n_lags) as the paper does."""
    contrasts = {}
    if model := _word_model(fits):
        contrasts[f"word ERP vs word kernel of {model}"] = Bunch(
            first=_z_score(_stack(fits[model], "word_erp")),
            second=_z_score(_kernel_of(fits, model, "word")),
            labels=("Word-onset ERP", "Word kernel"),
            unit="z over lags",
            figure="5" if model == "acoustic+words" else "",
        )
    for model in fits:
        if "function" in MODELS[model]:
            word = _kernel_of(fits, model, "word")
            contrasts[f"function vs content words in {model}"] = Bunch(
                first=1e6 * (word + _kernel_of(fits, model, "function")),
                second=1e6 * (word + _kernel_of(fits, model, "content")),
                labels=("Function words", "Content words"),
                unit="µV",
                figure="6B",
            )
    return contrasts


def _list_clusters(tests: dict[str, GroupResult]) -> pd.DataFrame:
    rows = [
        row | {"test": name, "channels": " ".join(row["channels"])}
        for name, result in tests.items()
        for row in result.clusters.to_dict("records")
    ]
    columns = ["test", "pvalue", "mass", "tmin", "tmax", "n_channels", "channels"]
    return pd.DataFrame(rows, columns=columns)


def _find_peaks(kernels: Kernels, times: np.ndarray, random_state: int) -> pd.DataFrame:
    rows = []
    for model, by_predictor in kernels.items():
        for predictor, bands in by_predictor.items():
            kernel, peak = bands.sum(axis=2), [np.nan] * 4
            varies = len(times) >= 3 and bool(np.nan_to_num(kernel).any())
            # A largest value on the window's edge is no peak, and is refused.
            with (
                warnings.catch_warnings(action="ignore", category=InferenceWarning),
                suppress(ValueError),
            ):
                found = peak_latency(
                    kernel, times=times, n_resamples=1000, random_state=random_state
                )
                peak = [found.latency, *found.confidence_interval, found.amplitude]
            rows.append((model, predictor, *peak, varies and bool(np.isnan(peak[0]))))
    columns = ["model", "predictor", "latency", "latency_low", "latency_high", "gfp", "on_edge"]
    return pd.DataFrame(rows, columns=columns)


def _by_channel_and_lag(names: list[str], times: np.ndarray, **columns: np.ndarray) -> pd.DataFrame:
    """Average arrays of shape (n_subjects, n_channels, n_lags) into the columns of a long table."""
    means = {name: mean_of_scored(values, axis=0).ravel() for name, values in columns.items()}
    grid = {"channel": np.repeat(names, len(times)), "time": np.tile(times, len(names))}
    return pd.DataFrame(grid | means)


def _tabulate_kernels(kernels: Kernels, names: list[str], times: np.ndarray) -> pd.DataFrame:
    parts = {
        (model, predictor): _by_channel_and_lag(names, times, weight=bands.sum(axis=2))
        for model, by_predictor in kernels.items()
        for predictor, bands in by_predictor.items()
    }
    table = pd.concat(parts, names=["model", "predictor", "row"])
    return table.reset_index().drop(columns="row")


def _tabulate_erp(fits: Fits, names: list[str], times: np.ndarray) -> pd.DataFrame:
    if (model := _word_model(fits)) is None:
        return pd.DataFrame(columns=["channel", "time", "erp", "kernel", "model"])
    erp, kernel = _stack(fits[model], "word_erp"), _kernel_of(fits, model, "word")
    return _by_channel_and_lag(names, times, erp=erp, kernel=kernel).assign(model=model)
