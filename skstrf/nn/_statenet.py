"""StateNet as a scikit-learn regressor."""

import warnings
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Bunch
from sklearn.utils.validation import check_is_fitted

from .._engine import LaggedSignal, agreement
from .._inputs import TrialsLike, lag_windows, read_output_labels
from .._trf import TrialRegressor, usable_rows
from .._utils import (
    as_random_state,
    check_choice,
    check_count,
    check_flag,
    check_positive,
    import_optional,
    mean_of_scored,
)
from ..features import default_time_constants
from ._architecture import Architecture, Schedule
from ._data import Scaling, network_input, split_samples

if TYPE_CHECKING:
    from ._network import Network


class StateNetRegressor(TrialRegressor):
    """Recurrent encoding model, with a linear core as its control. Needs the ``torch`` extra.

    Each frame passes through a locally connected layer along the features, layer normalisation
    and a sigmoid, then a GRU and a linear readout. AdamW minimises the mean squared error of the
    measured samples. ``X`` and ``y`` are standardised inside, so any unit works. See
    :ref:`statenet`.

    Parameters
    ----------
    sfreq : float
        Sampling rate of ``X`` and ``y``, in Hz.
    core : {"gru", "linear"}, default="gru"
        StateNet, or a linear TRF over ``tmin`` to ``tmax`` that is trained in the same way.
    adaptrans : bool, default=False
        Whether a learned :class:`~skstrf.features.AdapTrans` comes before the core.
    subjects, sensors : array-like of shape (n_outputs,), optional
        One label per output, for a ``y`` with many subjects' channels side by side. Outputs with
        the same sensor share readout weights, which each subject's learned embedding adjusts. If
        only one of the two is given, every output has its own label in the other. A single label
        stands for all outputs.
    device : str, default="cpu"
        The PyTorch device. Only the CPU has been run.
    tmin : float, default=0
        The smallest lag the model sees, in seconds. From 0 up, it is causal; below, it looks that
        far ahead.
    tmax : float, default=0.5
        The last lag of ``coef_`` and of the linear core, in seconds. The GRU can remember longer.
    kernel_size, stride : int, default=5 and 2
        Features that each position of the locally connected layer reads, and the step between
        positions. The positions are spread so that no feature goes unread.
    n_units : int, default=14
        Units at each position. The GRU is as wide as all of them together.
    embedding_size : int, default=4
        Length of a subject's embedding.
    learning_rate : float, optional
        By default 0.1 divided by the number of values the readout sees, and at most 0.003 for the
        GRU or 0.01 for the linear core.
    weight_decay : float, default=0.001
        AdamW's weight decay.
    max_epochs : int, default=500
        The most passes over the training data.
    validation : float, int, list of int or None, default=0.2
        What decides when to stop: this fraction at the end of every trial, this number of trials
        from the end, or the trials with these indices. None trains on all for ``max_epochs``.
    patience : int, default=50
        Epochs without a better validation score before training stops. The best epoch's weights
        are kept.
    window : float, default=1
        Seconds of response in each training window.
    warmup : float, optional
        Seconds the network runs before a window counts in the loss. By default ``tmax - tmin``,
        which is also the least for the linear core. Prediction runs through whole trials.
    batch_size : int, default=16
        Windows per update.
    nan_policy : {"raise", "omit"}, default="raise"
        With "omit", NaN in ``X`` is read as the mean. Samples with one between their lags ``tmin``
        and ``tmax`` are left out and predicted as NaN; a feature that is all NaN is ignored.
    scoring : {"corrcoef", "fve"}, default="corrcoef"
        The score of ``score`` and of early stopping: Pearson r or R².
    progress : bool, default=True
        Whether to show a progress bar for long work.
    random_state : int or RandomState, optional
        Seeds the starting weights and the windows.

    Attributes
    ----------
    coef_ : ndarray of shape (n_outputs, n_features, n_lags)
        The :meth:`gradient_map`, in the data's units. For the linear core without AdapTrans it
        is the kernel; otherwise it describes only small changes about the mean input.
    times_ : ndarray of shape (n_lags,)
        The lags in seconds. A positive lag means that the response follows the stimulus.
    lags_ : ndarray of shape (n_lags,)
        The lags in samples.
    weights_ : dict of ndarray
        The network's parameters by name, for standardised data.
    n_parameters_ : int
        Their number.
    subjects_ : ndarray of shape (n_subjects,)
        The subjects in order of appearance, if ``subjects`` or ``sensors`` was given.
    subject_embeddings_ : ndarray of shape (n_subjects, embedding_size)
        Their embeddings, likewise.
    loss_curve_, validation_scores_ : ndarray of shape (n_epochs,)
        Each epoch's training loss and validation score; the latter is empty without validation.
    best_epoch_ : int
        Index of the epoch whose weights were kept.
    n_features_in_, n_outputs_ : int
        Number of features and of outputs.

    Examples
    --------
    With PyTorch installed::

        model = StateNetRegressor(100, tmax=0.4, random_state=0).fit(X[:-2], y[:-2])
        model.score(X[-2:], y[-2:])
    """

    def __init__(
        self,
        sfreq: float,
        *,
        core: str = "gru",
        adaptrans: bool = False,
        subjects: ArrayLike | None = None,
        sensors: ArrayLike | None = None,
        device: str = "cpu",
        tmin: float = 0.0,
        tmax: float = 0.5,
        kernel_size: int = 5,
        stride: int = 2,
        n_units: int = 14,
        embedding_size: int = 4,
        learning_rate: float | None = None,
        weight_decay: float = 1e-3,
        max_epochs: int = 500,
        validation: float | list[int] | None = 0.2,
        patience: int = 50,
        window: float = 1.0,
        warmup: float | None = None,
        batch_size: int = 16,
        nan_policy: str = "raise",
        scoring: str = "corrcoef",
        progress: bool = True,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.sfreq = sfreq
        self.core = core
        self.adaptrans = adaptrans
        self.subjects = subjects
        self.sensors = sensors
        self.device = device
        self.tmin = tmin
        self.tmax = tmax
        self.kernel_size = kernel_size
        self.stride = stride
        self.n_units = n_units
        self.embedding_size = embedding_size
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.max_epochs = max_epochs
        self.validation = validation
        self.patience = patience
        self.window = window
        self.warmup = warmup
        self.batch_size = batch_size
        self.nan_policy = nan_policy
        self.scoring = scoring
        self.progress = progress
        self.random_state = random_state

    def fit(self, X: TrialsLike, y: TrialsLike) -> Self:
        """Train the network.

        Parameters
        ----------
        X : array of shape (n_times, n_features), or trials of that shape
            The stimulus.
        y : array of shape (n_times,) or (n_times, n_outputs), or trials of those shapes
            The response. NaN marks samples that were not measured. A trial may have a leading
            axis of repeats, which are averaged.

        Returns
        -------
        self : object
            The fitted model.
        """
        import_optional("torch", extra="torch")
        from ._training import train

        lags = self._lags(self.tmin, self.tmax)
        schedule, rng = self._schedule(len(lags)), as_random_state(self.random_state)
        x, responses = self._read_training(self._read_features(X), y, n_lags=len(lags))
        if x.lengths.max() <= np.abs(lags).max():
            raise ValueError(
                f"The longest trial has {x.lengths.max()} samples, but the lags run from "
                f"{lags[0]} to {lags[-1]}. tmin and tmax are in seconds, and time comes first in X."
            )
        self._architecture, subjects = self._design(x.n_columns, len(lags))
        self._x_scaling, self._y_scaling = map(Scaling.measure, (x.arrays, responses.arrays))
        signal = LaggedSignal(x.arrays, lags, self._x_scaling.mean)
        support, _ = usable_rows(signal, np.ones((x.n_columns, len(lags)), bool), x, responses)
        self._seen = support[:, 0]
        self._dtype, self._n_warmup = x.dtype, schedule.n_warmup
        self.lags_, self.times_ = lags, lags / self.sfreq

        inputs, targets, usable = self._training_arrays(x.arrays, responses.arrays)
        network = self._build()
        network.initialize(rng)
        losses, scores = np.zeros((2, 0))
        if self._y_scaling.deviation.any():
            training, held_out = split_samples(self.validation, usable, targets)
            losses, scores = train(
                network, inputs, targets, training, held_out, self._mean_score, schedule, rng
            )
        self.loss_curve_, self.validation_scores_ = losses, scores
        self.best_epoch_ = int(scores.argmax()) if len(scores) else len(losses) - 1
        if len(scores) and self.best_epoch_ + self.patience >= self.max_epochs:
            warnings.warn(
                f"Training reached max_epochs={self.max_epochs} with its best validation score "
                f"in epoch {self.best_epoch_ + 1}, and may still improve. Raise max_epochs.",
                ConvergenceWarning,
                stacklevel=2,
            )
        self.weights_ = network.get_weights()
        self.n_parameters_ = sum(weight.size for weight in self.weights_.values())
        if subjects is not None:
            self.subjects_, self.subject_embeddings_ = subjects, self.weights_["readout.embeddings"]
        self.coef_ = self._gradients(network, lags)
        return self

    def gradient_map(self, tmin: float | None = None, tmax: float | None = None) -> Bunch:
        """Differentiate the prediction with respect to the stimulus, about its training mean.

        The input stays at its mean for the warm-up and the lag window, and each output's last
        sample is differentiated. AdapTrans's rectifiers then sit at their corner, and count with
        the mean of their two slopes.

        Parameters
        ----------
        tmin, tmax : float, optional
            The lag window in seconds, both ends included. By default that of ``coef_``.

        Returns
        -------
        kernel : Bunch
            ``coef_`` of shape (n_outputs, n_features, n_lags) in the data's units, and its lags
            ``times_`` in seconds. It is 0 at lags the model cannot see.
        """
        check_is_fitted(self)
        first, last = self.times_[[0, -1]]
        lags = self._lags(first if tmin is None else tmin, last if tmax is None else tmax)
        return Bunch(coef_=self._gradients(self._restore(), lags), times_=lags / self.sfreq)

    def _lags(self, tmin: float, tmax: float) -> np.ndarray:
        if np.ndim(tmin) or np.ndim(tmax):
            raise ValueError(
                "StateNetRegressor has one lag window for all features: tmin and tmax must be "
                f"numbers; got {tmin!r} and {tmax!r}."
            )
        return lag_windows(tmin, tmax, self.sfreq, n_features=1).lags

    def _schedule(self, n_lags: int) -> Schedule:
        n_warmup = n_lags - 1
        if self.warmup is not None:
            asked = round(check_positive(self.warmup, "warmup", allow_zero=True) * self.sfreq)
            n_warmup = max(asked, n_warmup) if self.core == "linear" else asked
        rate = self.learning_rate
        return Schedule(
            n_window=max(round(check_positive(self.window, "window") * self.sfreq), 1),
            n_warmup=n_warmup,
            batch_size=check_count(self.batch_size, "batch_size"),
            learning_rate=None if rate is None else check_positive(rate, "learning_rate"),
            weight_decay=check_positive(self.weight_decay, "weight_decay", allow_zero=True),
            max_epochs=check_count(self.max_epochs, "max_epochs"),
            patience=check_count(self.patience, "patience"),
            progress=self.progress,
        )

    def _design(self, n_features: int, n_lags: int) -> tuple[Architecture, np.ndarray | None]:
        """Describe the network, and name its subjects if it has embeddings."""
        check_choice(self.core, "core", ("gru", "linear"))
        check_flag(self.adaptrans, "adaptrans")
        _, sensors = read_output_labels(self._per_output("sensors"), "sensors", self.n_outputs_)
        names, subjects = read_output_labels(
            self._per_output("subjects"), "subjects", self.n_outputs_
        )
        if len(set(zip(subjects, sensors, strict=True))) < self.n_outputs_:
            raise ValueError(
                "Two outputs have the same subject and the same sensor. Check that subjects and "
                "sensors both follow the columns of y; pass repeats on an axis of their own."
            )
        shared = self.subjects is not None or self.sensors is not None
        decays = np.exp(-1 / (self.sfreq * default_time_constants(n_features)))
        architecture = Architecture(
            core=self.core,
            n_features=n_features,
            n_lags=n_lags,
            kernel_size=check_count(self.kernel_size, "kernel_size"),
            stride=check_count(self.stride, "stride"),
            n_units=check_count(self.n_units, "n_units", minimum=2),
            embedding_size=check_count(self.embedding_size, "embedding_size"),
            sensors=sensors,
            subjects=subjects if shared else None,
            decays=decays if self.adaptrans else None,
        )
        return architecture, names if shared else None

    def _touching_nan(self, trials: list[np.ndarray]) -> list[np.ndarray]:
        signal = LaggedSignal(trials, self.lags_, self._x_scaling.mean)
        support = np.repeat(self._seen[:, None], len(self.lags_), axis=1)
        return signal.split(signal.rows_touching_nan(support))

    def _training_arrays(
        self, x: list[np.ndarray], y: list[np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
        """Join the standardised trials end to end, and mark the samples that have a response."""
        inputs = [network_input(trial, self._x_scaling, self.lags_[0]) for trial in x]
        targets = np.full((sum(map(len, inputs)), self.n_outputs_), np.nan, dtype=np.float32)
        views = np.split(targets, np.cumsum([len(trial) for trial in inputs[:-1]], dtype=int))
        for view, response, omitted in zip(views, y, self._touching_nan(x), strict=True):
            view[-len(response) :][~omitted] = self._y_scaling.standardize(response)[~omitted]
        usable = [np.isfinite(view).sum(axis=1) > 0 for view in views]
        if self._y_scaling.deviation.any() and not any(map(np.any, usable)):
            raise ValueError(
                "No sample is left to fit: every channel that varies is NaN wherever the lag "
                "window is free of NaN in X."
            )
        return np.concatenate(inputs), targets, usable

    def _mean_score(self, response: np.ndarray, prediction: np.ndarray) -> float:
        return float(
            mean_of_scored(agreement([response], [prediction]).score(self._read_scoring()))
        )

    def _build(self) -> "Network":
        import_optional("torch", extra="torch")
        from ._network import build_network

        return build_network(self._architecture, self.device)

    def _restore(self) -> "Network":
        network = self._build()
        network.set_weights(self.weights_)
        return network

    def _gradients(self, network: "Network", lags: np.ndarray) -> np.ndarray:
        steps = lags - self.lags_[0]
        # AdapTrans gives the very first sample the weight of all earlier ones: keep it outside.
        gradients = network.gradient_map(max(steps[-1], 0) + 1, max(self._n_warmup, 1))
        units = self._y_scaling.deviation[:, None, None] * self._x_scaling.gain[:, None]
        return (gradients[:, :, np.maximum(steps, 0)] * (steps >= 0) * units).astype(self._dtype)

    def _predict_trials(self, trials: list[np.ndarray]) -> list[np.ndarray]:
        network, predictions = self._restore(), []
        for trial, omitted in zip(trials, self._touching_nan(trials), strict=True):
            output = network.predict(network_input(trial, self._x_scaling, self.lags_[0]))
            prediction = output[-len(trial) :] * self._y_scaling.deviation + self._y_scaling.mean
            prediction[omitted] = np.nan
            predictions.append(prediction)
        return predictions
