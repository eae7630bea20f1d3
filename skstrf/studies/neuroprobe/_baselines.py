"""Ready pipelines."""

from typing import Any

from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline
from sklearn.utils import Bunch

from ..._utils import check_choice
from ...features import (
    BandPower,
    LaplacianReference,
    LineNoiseFilter,
    MultibandSpectrogram,
    RegionPooler,
    ShaftMeanReference,
    STFTSpectrogram,
)
from ...model_selection import neuroprobe_protocol as protocol
from ._readout import RidgeReadout
from ._scaler import FlatScaler

BASELINES = ("laplacian-spectrogram", "spectrogram", "voltage", "band-power", "multiband")

PARAM_GRIDS = {"band-power": {"classifier__C": [1e-5, 1e-4, 1e-3, 1e-2, 1e-1]}}


def make_baseline(name: str, data: Bunch) -> Pipeline:
    """Build a ready pipeline for the channels of one fetched task.

    Each standardises its features and fits a linear classifier. Across subjects, the features
    are first averaged within the regions that both subjects have.

    Parameters
    ----------
    name : {"laplacian-spectrogram", "spectrogram", "voltage", "band-power", "multiband"}
        The first three are Neuroprobe's official linear baselines, which take every recording to
        be at 2048 Hz. "band-power" is skstrf's own: a Laplacian reference, then log power in 5
        bands and 8 time bins. :func:`run_study` chooses its ``classifier__C`` on ``val``.
        "multiband" is the linear front end of MAPA with a :class:`RidgeReadout`. It scales each
        recording by its whole signal, the test session's too, but reads none of its labels.
    data : Bunch
        From :func:`~skstrf.datasets.fetch_neuroprobe`. Only ``channels``, ``shared_regions`` and
        ``sfreq`` are read.

    Returns
    -------
    pipeline : Pipeline
        Unfitted. Its last step is named "classifier".

    Examples
    --------
    ::

        pipeline = make_baseline("laplacian-spectrogram", data)
        cross_val_score(pipeline, data.X, data.y, groups=data.groups, cv=data.cv, scoring="roc_auc")
    """
    check_choice(name, "baseline", BASELINES)
    channels = data.channels
    across = channels["subject"].nunique() > 1
    steps: list[tuple[str, Any]] = []
    if name in ("band-power", "multiband") and across and data.sfreq != protocol.NOMINAL_SFREQ:
        raise ValueError(
            f"{name} needs one sampling rate, but the test subject has {data.sfreq:g} Hz "
            "and the training subject 2048 Hz. Leave subject 9 out of cross-subject runs."
        )
    if name in ("laplacian-spectrogram", "band-power"):
        steps.append(("laplacian", LaplacianReference(channels["name"].tolist())))
    if name == "band-power":
        steps.append(("power", BandPower(data.sfreq)))
    elif name == "multiband":
        steps.append(("reference", ShaftMeanReference(channels["name"].tolist())))
        steps.append(("filter", LineNoiseFilter(data.sfreq, l_freq=0.5)))
        steps.append(("spectrogram", MultibandSpectrogram(data.sfreq)))
    elif name != "voltage":
        steps.append(("spectrogram", STFTSpectrogram(protocol.NOMINAL_SFREQ)))
    if across:
        if not data.shared_regions:
            raise ValueError(
                f"Subjects {channels['subject'].unique().tolist()} have electrodes in no common "
                "region, so they share no feature. Use a larger tier, or another subject."
            )
        pooler = RegionPooler(channels["region"].tolist(), keep=list(data.shared_regions))
        steps.append(("regions", pooler))
    # After any other step, the scaler's input is the pipeline's own array.
    steps.append(("scaler", FlatScaler(copy=not steps)))
    if name == "multiband":
        return Pipeline([*steps, ("classifier", RidgeReadout())])
    C = 1e-3 if name == "band-power" else 1.0
    steps.append(("classifier", LogisticRegression(C=C, max_iter=10000, tol=1e-3, random_state=42)))
    return Pipeline(steps)
