"""How much of each recording is usable, who stands out, and whether sound and recording align."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.utils import Bunch

from ..._engine import column_statistics
from ..._inputs import stack_by_name
from ..._trf import RidgeTRF
from ..._utils import mean_of_scored
from ._words import listed, toml, toml_key

if TYPE_CHECKING:
    from mne import Info

# The check of alignment fits a kernel over lags of this many seconds either way, at no more than
# about twice this rate. Most of its lags hold no response, and so show the size of the noise.
_REACH, _RATE = 2.0, 50
# Its penalty per sample, and the share of the mean variance that is added before whitening the
# channels. Of real listeners' kernels, these gave the clearest match with the group's.
_ALPHA, _LOADING = 0.3, 0.3
# A kernel's ends soak up what lies beyond them, so this many seconds of each are dropped.
_EDGE = 0.1
# The group's response is taken to last from so long before its peak to so long after, in seconds.
_BEFORE, _AFTER = 0.15, 0.25
#: A match counts from this many standard deviations of the noise where it is expected, and from
#: this many at any of the other shifts, of which there are far more.
VISIBLE, CLEAR = 3.5, 4.5
# The same for a peak of power, whose noise has a longer tail.
_CLEAR_PEAK = 6.0
#: Listeners' responses differ by less than this many seconds. A larger shift is flagged.
USUAL_SHIFT = 0.075
# The lags, in seconds, between which a response to sound or to words peaks.
_PLAUSIBLE = (0.0, 0.5)
# A recording or a channel this many times larger than the usual one is flagged, as is a recording
# with more than this share missing, and a score this many standard deviations below the others.
_SIZE_RATIO, _MOST_MISSING, _LOW_SCORE = 8, 0.25, 3.5
BETWEEN_FLAGS = " | "
# A median absolute deviation in standard deviations, for Gaussian noise.
_MAD = 1.4826


def measure_subject(
    probe: list[np.ndarray] | None, y: list[pd.DataFrame], sfreq: float, info: "Info"
) -> Bunch:
    """Summarise a subject's trials. A ``probe`` of a predictor's columns checks the alignment."""
    arrays, names = [trial.to_numpy() for trial in y], np.array(y[0].columns)
    spread = np.nan_to_num(column_statistics(arrays)[1])
    good, n_times = spread > 0, sum(map(len, arrays))
    if not good.any():
        raise ValueError("Every channel is flat, bad or NaN. Check the recording, or exclude it.")
    missing = sum(np.isnan(trial[:, good]).sum() for trial in arrays) / (n_times * good.sum())
    # Types of channel differ in their units, so each is judged among its own.
    sizes = pd.Series(spread).where(good).groupby(info.get_channel_types()).transform("median")
    size = sizes.dropna().iloc[0]
    kernel, times, channels = None, None, []
    if probe is not None:
        scaled = [trial[:, good] / spread[good] for trial in arrays]
        (kernel, times), channels = _wide_kernel(probe, scaled, sfreq), names[good].tolist()
    row = {
        "trials": len(y),
        "minutes": n_times / sfreq / 60 * (1 - missing),
        "channels": len(names),
    }
    row |= {
        "bad_channels": int((~good).sum()),
        "nan_percent": 100 * missing,
        "amplitude": float(size),
    }
    loud = names[spread > _SIZE_RATIO * sizes.to_numpy()].tolist()
    return Bunch(row=row, loud=loud, kernel=kernel, times=times, channels=channels)


def _wide_kernel(
    probe: list[np.ndarray], y: list[np.ndarray], sfreq: float
) -> tuple[np.ndarray | None, np.ndarray | None]:
    """Return (n_channels, n_lags) in units of its noise, which is alike in all directions."""

    def coarse(trial: np.ndarray) -> np.ndarray:
        return trial[: len(trial) // step * step].reshape(-1, step, trial.shape[1]).mean(axis=1)

    step = max(1, int(sfreq // _RATE))
    means, scales = column_statistics(probe)
    X = [((x - means) / np.where(scales > 0, scales, np.inf)).mean(1, keepdims=True) for x in probe]
    # In shorter trials the far lags rest on less data, and would not show the noise of near ones.
    kept = [index for index, trial in enumerate(y) if len(trial) > 2 * _REACH * sfreq]
    if not kept:
        return None, None
    X, y = [coarse(X[i]) for i in kept], [coarse(y[i]) for i in kept]
    if not (alpha := _ALPHA * sum(map(len, X)) * np.concatenate(X).var()):
        return None, None
    model = RidgeTRF(-_REACH, _REACH, sfreq / step, alpha=alpha).fit(X, y)
    centre = column_statistics(y)[0]
    covariance = sum((z := np.nan_to_num(trial - centre)).T @ z for trial in y)
    values, vectors = np.linalg.eigh(covariance)
    inner = np.abs(model.times_) <= _REACH - _EDGE
    kernel = (vectors / np.sqrt(values + _LOADING * values.mean())) @ vectors.T @ model.coef_[:, 0]
    kernel = kernel[:, inner]
    return (kernel / (kernel.std() or 1)).astype(np.float32), model.times_[inner]


def _peak(kernel: np.ndarray) -> tuple[int, np.ndarray]:
    """Find the lag of the most power, and give the log power in standard deviations of noise."""
    power = np.log(mean_of_scored(kernel.astype(float) ** 2, axis=0) + 1e-12)
    power -= np.median(power)
    return int(power.argmax()), power / (_MAD * np.median(np.abs(power)) or 1)


def _judge_peak(kernel: np.ndarray, times: np.ndarray) -> tuple[float, bool]:
    """Return the lag of a clear peak or NaN, and whether no response peaks there."""
    top, power = _peak(kernel)
    plausible = (times >= _PLAUSIBLE[0]) & (times <= _PLAUSIBLE[1])
    if power[top] < _CLEAR_PEAK:
        return np.nan, False
    # A periodic stimulus gives peaks at many lags, and says nothing against the plausible one.
    return float(times[top]), bool(power[plausible].max() < 0.75 * power[top])


def check_alignment(measured: dict[str, Bunch], shared_channels: bool) -> Bunch:
    """Find by how much each subject's response is shifted.

    With three subjects or more who share their channels, each one's kernel is slid along the mean
    of the others'. Otherwise only the lag of its peak can be judged.

    Returns
    -------
    Bunch
        ``table`` has each subject's ``alignment`` in words, its ``shift`` (against the others) or
        ``peak`` in seconds, and its ``clarity``. ``curves`` has the clarity at each of ``lags``.
        ``group`` is the lag of the mean response's peak, and ``group_off`` whether it is odd.
    """
    usable = {subject: own for subject, own in measured.items() if own.kernel is not None}
    result = Bunch(curves={}, lags=None, group=np.nan, group_off=False)
    result.relative, rows = shared_channels and len(usable) >= 3, {}
    times: Any = next((own.times for own in usable.values()), None)
    if result.relative:
        stack = stack_by_name(
            *([own[k] for own in usable.values()] for k in ("kernel", "channels"))
        )[0]
        mean = mean_of_scored(stack, axis=0)
        result.group, result.group_off = _judge_peak(mean, times)
        peak = 0.1 if np.isnan(result.group) else result.group
        window = np.flatnonzero((times >= peak - _BEFORE) & (times <= peak + _AFTER))
        result.lags = times[: len(times) - len(window) + 1] - times[window[0]]
        stack = np.nan_to_num(stack)
        total = stack[..., window].sum(axis=0)
        for subject, kernel in zip(usable, stack, strict=True):
            slid = sliding_window_view(kernel, len(window), axis=1)
            match = np.einsum("cl,csl->s", total - kernel[:, window], slid)
            match = result.curves[subject] = match / (_MAD * np.median(np.abs(match)) or 1)
            shift, best = float(result.lags[match.argmax()]), float(match.max())
            near = match[np.abs(result.lags) <= USUAL_SHIFT].max()
            verdict = "ok" if near >= VISIBLE else "unclear"
            if best >= CLEAR and near < 0.75 * best:
                verdict = "shifted"
            rows[subject] = verdict, np.nan if verdict == "unclear" else shift, best
    else:
        result.lags = times
        for subject, own in usable.items():
            lag, off = _judge_peak(own.kernel, times)
            power = result.curves[subject] = _peak(own.kernel)[1]
            verdict = "shifted" if off else "unclear" if np.isnan(lag) else "ok"
            rows[subject] = verdict, lag, power.max()
    columns = ["alignment", "shift" if result.relative else "peak", "clarity"]
    table = pd.DataFrame.from_dict(rows, orient="index", columns=columns).reindex(list(measured))
    result.table = table.assign(alignment=table["alignment"].fillna("not checked"))
    return result


def _shift_flag(subject: str, row: Any, delay: float) -> str:
    if "peak" in row:
        return (
            f"The response peaks at {1000 * row['peak']:.0f} ms, where none is expected, so sound "
            "and recording may not be aligned. Check the triggers."
        )
    early, when = ("earlier", "late") if row["shift"] < 0 else ("later", "early")
    return (
        f"The response comes {1000 * abs(row['shift']):.0f} ms {early} than the others', as if the "
        f"triggers were that {when}. If they were, correct them, or write in [data]: "
        f"trigger_delay.{toml_key(subject)} = {delay - row['shift']:.2f}"
    )


def tabulate_quality(
    measured: dict[str, Bunch],
    alignment: Bunch,
    scores: pd.Series,
    outliers: pd.DataFrame,
    delays: dict[str, float],
) -> pd.DataFrame:
    """Give a row for each subject, whose ``flags`` say in words what stands out."""
    table = pd.DataFrame.from_dict({s: own.row for s, own in measured.items()}, orient="index")
    table = table.assign(score=scores).join(alignment.table)
    usual = table[["minutes", "amplitude", "score"]].median()
    score_spread = _MAD * (table["score"] - usual["score"]).abs().median()
    texts = []
    for subject, row in table.iterrows():
        flags = []
        if row["alignment"] == "shifted":
            flags.append(_shift_flag(subject, row, delays[subject]))
        bad = row["bad_channels"] / row["channels"]
        if (missing := bad + (1 - bad) * row["nan_percent"] / 100) > _MOST_MISSING:
            flags.append(f"{100 * missing:.0f} % of the recording is bad, flat or NaN.")
        if row["minutes"] < usual["minutes"] / 2:
            flags.append("It has less than half of the usual minutes.")
        if not 1 / _SIZE_RATIO < (ratio := row["amplitude"] / usual["amplitude"]) < _SIZE_RATIO:
            flags.append(f"The signal is {ratio:.2g} times the usual size. Check its unit.")
        for name in measured[subject].flat:
            flags.append(f"The predictor {name} never changes, so it can explain nothing.")
        if loud := measured[subject].loud:
            flags.append(
                f"The signal at {listed(loud)} is over {_SIZE_RATIO} times the usual size. To "
                f"leave it out, write in [data]: bad_channels.{toml_key(subject)} = {toml(loud)}"
            )
        for _, outlier in outliers[outliers["subject"] == subject].head(1).iterrows():
            flags.append(
                f"The kernel at {outlier['channel']} is {outlier['ratio']:.0f} times the usual "
                "largest, and can rule the group's mean."
            )
        if len(table) >= 8 and row["score"] < min(
            usual["score"] - _LOW_SCORE * score_spread, usual["score"] / 2
        ):
            flags.append("The score is far below the others'.")
        texts.append(BETWEEN_FLAGS.join(flags))
    return table.assign(flags=texts).rename_axis("subject").reset_index()
