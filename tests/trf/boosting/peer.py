"""Eelbrain's boosting on plain arrays, with skstrf's parameters."""

import numpy as np
from sklearn.utils import Bunch


def eelbrain_boosting(X, y, tmin, tmax, sfreq, *, basis=None, test=False, partitions=5, **options):
    import eelbrain

    def series(values, name):
        time = eelbrain.UTS(0, 1 / sfreq, len(values))
        if values.ndim == 1:
            return eelbrain.NDVar(values.astype(float), (time,), name)
        columns = eelbrain.Scalar(name, np.arange(values.shape[1]))
        return eelbrain.NDVar(np.array(values.T, dtype=float, order="C"), (columns, time), name)

    def convert(data, name, columns=slice(None)):
        if isinstance(data, list):
            return eelbrain.Datalist([series(trial[:, columns], name) for trial in data], name)
        return series(data[:, columns], name)

    n_features = (X[0] if isinstance(X, list) else X).shape[1]
    first = np.round(np.broadcast_to(tmin, n_features) * sfreq)
    last = np.round(np.broadcast_to(tmax, n_features) * sfreq)
    result = eelbrain.boosting(
        convert(y, "channel"),
        [convert(X, f"x{feature}", feature) for feature in range(n_features)],
        list(first / sfreq),
        # Eelbrain rounds its exclusive end up, with no tolerance.
        list((last + 0.5) / sfreq),
        basis=basis or 0,
        partitions=partitions,
        test=int(test),
        **options,
    )
    return Bunch(
        coef=np.stack([h.x for h in result.h_scaled], axis=1),
        normalised=np.stack([h.x for h in result.h], axis=1),
        partition_coef=[
            np.stack([h.x for h in part.h_scaled], axis=1)
            for part in result.partition_results or []
        ],
        times=result.h[0].time.times,
        corrcoef=result.r.x,
        proportion_explained=result.proportion_explained.x,
    )
