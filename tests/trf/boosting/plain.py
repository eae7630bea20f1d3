"""Boosting the slow way: build the lag matrix, and try every move on every sample."""

import numpy as np
from sklearn.utils import Bunch


def one_run(train, validation, features, power, delta, mindelta, patience):
    """Return the weights and the number of steps kept, or None if the run fails."""

    def error(data, weights):
        return (np.abs(data.y[:, None] - data.Z @ weights) ** power).sum(axis=0)

    n = len(features)
    moves = np.eye(n).repeat(2, axis=1) * np.tile([1, -1], n)
    empty = np.zeros((n, 1))
    history = [Bunch(weights=empty, move=None, feature=None, bar=error(train, empty)[0])]
    allowed, lowest, best = set(features), np.inf, None
    for iteration in range(10**6):
        latest = history[-1]
        latest.error, latest.iteration = error(validation, latest.weights)[0], iteration
        # Errors that differ only by rounding are equal. Of equal moves the first wins.
        tie = 1e-11 * delta * len(train.y)
        if latest.error < lowest - tie:
            lowest, best = latest.error, iteration
        elif iteration >= 2 and latest.error > history[-2].error + tie:
            if not patience and iteration > 10 and latest.error > history[-3].error + tie:
                break
            bad = [len(history) - 1]
            for index in range(len(history) - 2, 0, -1):
                if len(bad) >= patience or history[index].error > latest.error + tie:
                    break
                if history[index].feature == latest.feature:
                    if history[index].error <= history[index - 1].error + tie:
                        break
                    bad.append(index)
            if len(bad) == patience:
                allowed.remove(latest.feature)
                if not allowed:
                    break
                del history[bad[-1] :]
                latest = history[-1]
        errors = error(train, latest.weights + delta * moves)
        errors[~np.isin(features, list(allowed)).repeat(2)] = np.inf
        move = np.flatnonzero(errors <= errors.min() + tie)[0]
        entry = Bunch(weights=latest.weights, move=None, feature=None, bar=errors[move])
        if errors[move] >= latest.bar - tie:
            delta /= 2
            if delta < mindelta:
                break
        elif latest.move == (move ^ 1, delta):
            break
        else:
            entry.update(weights=latest.weights + delta * moves[:, [move]], move=(move, delta))
            entry.feature = features[move // 2]
        history.append(entry)
    kept = [entry for entry in history if entry.iteration <= best]
    return (kept[-1].weights[:, 0], sum(e.move is not None for e in kept)) if best else None


def _normalise(values, power):
    mean = np.nanmean(values, axis=0)
    scale = np.nanmean(np.abs(values - mean) ** power, axis=0) ** (1 / power)
    return (values - mean) / scale, mean, scale


def boosting(model, X, y):
    """Redo the fit of ``model`` to the trials ``X`` and ``y``, on the pieces that it chose."""
    power, n_features = int(model.error[1]), X[0].shape[1]
    first = np.round(np.broadcast_to(model.tmin, n_features) * model.sfreq).astype(int)
    last = np.round(np.broadcast_to(model.tmax, n_features) * model.sfreq).astype(int)
    columns = [(f, lag) for f in range(n_features) for lag in range(first[f], last[f] + 1)]
    features = np.array([f for f, _ in columns])
    taps = np.hamming(round(model.basis * model.sfreq)) if model.basis else np.ones(1)
    taps, before = taps / taps.sum(), (len(taps) - 1) // 2
    outside = np.nanmean(np.vstack(X), axis=0) * (model.padding == "mean")

    def shifted(series, lag, pad):
        source = np.arange(len(series)) - lag
        inside = (source >= 0) & (source < len(series))
        return np.where(inside, series[source * inside].T, np.reshape(pad, (-1, 1))).T

    smooth = [sum(w * shifted(x, i - before, outside) for i, w in enumerate(taps)) for x in X]
    x, x_mean, x_scale = _normalise(np.vstack(smooth), power)
    pad = (outside - x_mean) / x_scale
    touched = np.concatenate([np.isnan(p[:, 0]) for p in model.predict(X)])
    y, y_mean, y_scale = _normalise(np.where(touched[:, None], np.nan, np.vstack(y)), power)
    trials = np.repeat(np.arange(len(X)), [len(trial) for trial in X])
    labels = np.repeat(model.pieces_[:, 3], model.pieces_[:, 2] - model.pieces_[:, 1])

    def data(partitions, channel):
        rows = np.flatnonzero(np.isin(labels, partitions))
        breaks = np.flatnonzero((np.diff(rows) > 1) | (np.diff(trials[rows]) > 0)) + 1
        Z = np.block(
            [
                [shifted(x[stretch, f], lag, pad[f]) for f, lag in columns]
                for stretch in np.split(rows, breaks)
            ]
        )
        keep = ~np.isnan(y[rows, channel])
        return Bunch(Z=Z[keep], y=y[rows[keep], channel], rows=rows[keep])

    everything = range(model.partitions)
    rule = power, model.delta, model.mindelta or model.delta, model.selective_stopping
    coef, n_steps, predicted = np.zeros(model.coef_.shape), [], np.full(y.shape, np.nan)
    tests = everything if model.test else [-1]
    for channel in range(y.shape[1]):
        for test in tests:
            found = []
            for held in (label for label in everything if label != test):
                train = data([p for p in everything if p not in (test, held)], channel)
                validation = data([held], channel)
                possible = len(train.y) and len(validation.y)
                found.append(one_run(train, validation, features, *rule) if possible else None)
            n_steps += [run[1] if run else -1 for run in found]
            weights = np.mean([run[0] for run in found if run] or [0.0 * features], axis=0)
            for (f, lag), weight in zip(columns, weights, strict=True):
                at = lag - first.min()
                scale = y_scale[channel] / x_scale[f] / len(tests)
                coef[channel, f, at : at + len(taps)] += weight * scale * taps
            if model.test:
                held_out = data([test], channel)
                predicted[held_out.rows, channel] = held_out.Z @ weights
    n_steps = np.reshape(n_steps, (y.shape[1], -1))
    return Bunch(
        coef=coef,
        intercept=y_mean - coef.sum(axis=2) @ x_mean,
        n_steps=np.maximum(n_steps, 0),
        failed=n_steps < 0,
        true=y,
        predicted=predicted,
    )
