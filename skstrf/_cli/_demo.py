"""``skstrf demo``: cross-validate a TRF on the shipped EEG and draw its kernel."""

import argparse
import os
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.model_selection import GroupKFold, cross_val_predict

from .._trf import RidgeTRFCV
from .._utils import atomic_path
from ..datasets import load_flicker_eeg
from ..metrics import corrcoef
from ..viz import plot_kernel

_NAME = "skstrf_demo.png"
# Without a date, a figure has the same bytes each time.
_UNDATED: dict[str, dict[str, Any]] = {
    "pdf": {"metadata": {"CreationDate": None}},
    "svg": {"metadata": {"Date": None}},
}


def _is_demo(path: Path, figure: bytes) -> bool:
    """Tell whether a file is this figure, or under the usual name that of another version."""
    if path.is_symlink() or not path.is_file():
        return False
    content = path.read_bytes()
    return content == figure or (path.name == _NAME and b"Matplotlib version" in content[:200])


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's options."""
    parser.add_argument(
        "--output",
        type=Path,
        default=Path(_NAME),
        help="where to save the figure (default: %(default)s)",
    )


def run(args: argparse.Namespace) -> None:
    """Print the held-out r of each channel, and save the figure."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    data = load_flicker_eeg()
    model, groups = RidgeTRFCV(tmin=0, tmax=0.3, sfreq=data.sfreq), data.groups
    predicted = cross_val_predict(
        model, data.X, data.y, groups=groups, cv=GroupKFold(5), params={"groups": groups}
    )
    scores = corrcoef(data.y, predicted)
    print(f"Real EEG to flicker (Thielen et al. 2021): {len(data.X)} trials at {data.sfreq:g} Hz")
    print("Ridge TRF, lags 0 to 0.3 s. Pearson r on held-out codes, 5 folds:\n")
    for name, score in zip([*data.ch_names, "mean"], [*scores, np.mean(scores)], strict=True):
        print(f"  {name:<5}{score:7.3f}")

    figure = Figure(figsize=(7.5, 4), dpi=150, layout="constrained")
    ax = figure.subplots()
    plot_kernel(model.fit(data.X, data.y, groups=groups), ch_names=data.ch_names, ax=ax)
    ax.set(title="EEG response to one sample of light", ylabel="Kernel (µV)")
    kind = args.output.suffix[1:].lower() or "png"
    with atomic_path(args.output) as path, rc_context({"svg.hashsalt": "skstrf"}):
        figure.savefig(path, format=kind, **_UNDATED.get(kind, {}))
        if os.path.lexists(args.output) and not _is_demo(args.output, path.read_bytes()):
            raise FileExistsError("it holds something else. Delete it, or give another --output.")
    print(f"\nSaved the kernel to {args.output}")
