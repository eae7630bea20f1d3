"""The AdapTrans model of auditory adaptation, with fixed parameters."""

import numpy as np
from numpy.typing import ArrayLike

from ..._utils import check_positive
from .._base import TrialTransformer
from ._adaptation import DEFAULT_ADAPTATION, default_time_constants, on_off_responses


def _per_band(value: ArrayLike, name: str, n_bands: int) -> np.ndarray:
    values = np.asarray(value)
    if values.dtype.kind not in "iuf" or values.shape not in [(), (n_bands,)]:
        raise ValueError(
            f"{name} must be a number, or one for each of the {n_bands} features; got {value!r}."
        )
    return np.broadcast_to(values, n_bands).astype(float)


class AdapTrans(TrialTransformer):
    """ON and OFF responses that adapt to each band's recent level (Rançon et al. 2024).

    With ``m`` an exponentially weighted mean of a band's past and ``w`` the adaptation::

        on(t) = max(0, x(t) - w * m(t))        off(t) = max(0, m(t) - w * x(t))

    The output holds every band's ON response, then every band's OFF response. Before a trial,
    each band is taken to have stayed at its first value. :class:`skstrf.nn.StateNetRegressor`
    can learn the parameters. See :ref:`features`.

    Parameters
    ----------
    sfreq : float
        Rate of the frames, in Hz.
    tau : float or array of shape (n_features,), optional
        Time constant of the mean, in seconds. By default ``0.5 - 0.105 * log10(f)`` with ``f``
        mel-spaced from 500 Hz to 20 kHz, whatever the real bands: 217 ms down to 48 ms.
    adaptation : float or array of shape (n_features,), default=0.75
        From 0, which passes a steady level unchanged, to 1, which leaves only its changes.

    Attributes
    ----------
    tau_ : ndarray of shape (n_features,)
        Each band's time constant, in seconds.
    adaptation_ : ndarray of shape (n_features,)
        Each band's adaptation.
    n_features_in_ : int
        Number of input bands.

    Examples
    --------
    >>> import numpy as np
    >>> from skstrf.features import AdapTrans
    >>> step = np.array([[0.0], [1.0], [1.0], [0.0]])
    >>> AdapTrans(100, tau=0.01).fit_transform(step).round(2)
    array([[0.  , 0.  ],
           [1.  , 0.  ],
           [0.53, 0.  ],
           [0.  , 0.86]])
    """

    def __init__(
        self,
        sfreq: float,
        *,
        tau: ArrayLike | None = None,
        adaptation: ArrayLike = DEFAULT_ADAPTATION,
    ) -> None:
        self.sfreq = sfreq
        self.tau = tau
        self.adaptation = adaptation

    def _fit(self, trials: list[np.ndarray]) -> None:
        check_positive(self.sfreq, "sfreq")
        n_bands = trials[0].shape[1]
        given = default_time_constants(n_bands) if self.tau is None else self.tau
        tau = _per_band(given, "tau", n_bands)
        if not ((tau > 0) & np.isfinite(tau)).all():
            raise ValueError(f"tau must be finite and above 0, in seconds; got {self.tau!r}.")
        adaptation = _per_band(self.adaptation, "adaptation", n_bands)
        if not ((adaptation >= 0) & (adaptation <= 1)).all():
            raise ValueError(f"adaptation must be between 0 and 1; got {self.adaptation!r}.")
        self.tau_, self.adaptation_ = tau, adaptation

    def _transform_trial(self, trial: np.ndarray) -> np.ndarray:
        return on_off_responses(trial, np.exp(-1 / (self.sfreq * self.tau_)), self.adaptation_)

    def _names_out(self, names_in: np.ndarray) -> list[str]:
        return [f"{side}_{name}" for side in ("on", "off") for name in names_in]
