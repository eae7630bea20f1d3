"""Build a stand-in BrainTreebank folder: real word times, simulated signal.

    python -m tests.datasets.neuroprobe.standin FOLDER [--tier lite] [--tasks speech onset]
        [--noise]

It needs SKSTRF_TEST_DATA. Only the stretches that the chosen tier and tasks read are written;
the rest of each recording is zero. Lite takes about 2 GB per session for one task. Use it for the
cross-subject regime: in the stand-in anatomy, the Nano electrodes share no region.
"""

import argparse
import gzip
import os
import shutil
from pathlib import Path

import h5py
import numpy as np
from scipy.signal import lfilter

from skstrf.datasets import NEUROPROBE_SESSIONS, NEUROPROBE_TASKS, neuroprobe_windows
from skstrf.datasets._neuroprobe._channels import _listed_channels, _select

SESSIONS = [(1, 1), (1, 2), (2, 4)]
WINDOW = CHUNK = 2048


def unpack(source, folder):
    """Copy a tree, unzipping its .gz files."""
    for path in source.rglob("*"):
        if path.is_file():
            target = folder / path.relative_to(source).as_posix().removesuffix(".gz")
            target.parent.mkdir(parents=True, exist_ok=True)
            with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
                target.write_bytes(file.read())
    return folder


def copy_tables(test_data, folder):
    """Put everything but the recordings into ``folder``."""
    unpack(test_data / "neuroprobe" / "labels", folder)
    unpack(test_data / "neuroprobe" / "standin_braintreebank", folder)
    shutil.rmtree(folder / "mni_coords")
    return folder


def recording_path(folder, subject, session):
    return folder / f"sub_{subject}_trial{session:03}.h5"


def tier_channels(folder, subject, tier):
    """Return the tier's electrodes by name, indexed by their number in the file."""
    labels = folder / f"electrode_labels/sub_{subject}/electrode_labels.json"
    table = _listed_channels(labels, folder / "corrupted_elec.json", subject)
    return table["electrode"][_select(table, subject, tier, labels)]


def formula(column, times):
    """The signal on which the reference features were computed."""
    return (((column + 1) * 7919 * times + 104729 * column + times**2) % 2003 - 1001) / 4


def write_recording(path, columns, n_times, chunks, signal, dtype):
    """Write ``signal(column)``, which covers the numbered chunks one after another."""
    with h5py.File(path, "w") as file:
        for column in columns:
            name, values = f"data/electrode_{column}", signal(column).astype(dtype)
            if len(chunks) * CHUNK >= n_times:
                file[name] = values[:n_times]
                continue
            dataset = file.create_dataset(name, (n_times,), dtype, chunks=(CHUNK,))
            for chunk, piece in zip(chunks.tolist(), values.reshape(-1, CHUNK), strict=True):
                dataset.id.write_direct_chunk((chunk * CHUNK,), piece.tobytes())


def covering_chunks(starts):
    return np.union1d(np.asarray(starts) // CHUNK, (np.asarray(starts) + WINDOW - 1) // CHUNK)


def write_formula(folder, subject, session, starts, n_times=25_000_000):
    """Write the reference signal around ``starts``, for every listed channel."""
    chunks = covering_chunks(starts)
    times = (chunks[:, None] * CHUNK + np.arange(CHUNK)).ravel()
    labels = folder / f"electrode_labels/sub_{subject}/electrode_labels.json"
    columns = range(labels.read_text().count(",") + 1)
    path = recording_path(folder, subject, session)
    write_recording(path, columns, n_times, chunks, lambda k: formula(k, times), "float64")
    return path


def simulate_session(
    folder,
    subject,
    session,
    *,
    tier,
    tasks,
    label_mode="binary",
    amplitude=30,
    every=2,
    whole=False,
    swell=0,
):
    """Write coloured noise of about 70 µV, with a response planted for each task.

    The response is a 0.25 s burst at the task's own frequency, ``amplitude`` µV times the label,
    on every ``every``-th electrode. With ``whole``, the noise fills the recording. ``swell`` is
    the standard deviation of the noise's log amplitude from second to second, shared by all
    electrodes; it correlates the features, which makes a classifier take more iterations.
    """
    options = {"tier": tier, "label_mode": label_mode, "data_home": folder, "download": False}
    windows = {
        task: neuroprobe_windows(task, subject=subject, session=session, **options)
        for task in tasks
    }
    chunks = covering_chunks(np.concatenate([table["start"] for table in windows.values()]))
    n_times = int(chunks[-1] + 2) * CHUNK
    if whole:
        chunks = np.arange(n_times // CHUNK)
    response = np.zeros(len(chunks) * CHUNK, np.float32)
    for task, table in windows.items():
        frequency = 140 - 8 * NEUROPROBE_TASKS.index(task)
        burst = amplitude * np.hanning(512) * np.sin(2 * np.pi * frequency * np.arange(512) / 2048)
        starts = table["start"].to_numpy()
        places = np.searchsorted(chunks, starts // CHUNK) * CHUNK + starts % CHUNK + 128
        for place, label in zip(places, table["label"], strict=True):
            response[place : place + 512] += label * burst
    columns = tier_channels(folder, subject, tier).index.tolist()

    gain = np.random.default_rng([subject, session]).lognormal(0, swell, (len(chunks), 1))

    def signal(column):
        rng = np.random.default_rng([subject, session, column])
        white = rng.random(len(response), dtype=np.float32) - np.float32(0.5)
        noise = lfilter(np.float32([75]), np.float32([1, -0.95]), white)
        noise = (noise.reshape(-1, CHUNK) * gain.astype(np.float32)).ravel()
        return noise + response if columns.index(column) % every == 0 else noise

    path = recording_path(folder, subject, session)
    write_recording(path, columns, n_times, chunks, signal, "int16")
    return path


def build_standin(test_data, folder, *, tier="nano", tasks=("speech",), sessions=None, **options):
    """Make a data folder for ``data_home``. ``options`` go to `simulate_session`."""
    folder = copy_tables(Path(test_data), Path(folder))
    for pair in sessions or [pair for pair in SESSIONS if pair in NEUROPROBE_SESSIONS[tier]]:
        simulate_session(folder, *pair, tier=tier, tasks=tasks, **options)
    return folder


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tier", default="nano", choices=list(NEUROPROBE_SESSIONS))
    parser.add_argument(
        "--tasks", nargs="+", default=["speech"], choices=[*NEUROPROBE_TASKS, "all"]
    )
    parser.add_argument("--label-mode", default="binary", choices=["binary", "multiclass"])
    parser.add_argument("--noise", action="store_true", help="plant no response")
    args = parser.parse_args()
    build_standin(
        os.environ["SKSTRF_TEST_DATA"],
        args.folder,
        tier=args.tier,
        tasks=NEUROPROBE_TASKS if "all" in args.tasks else args.tasks,
        label_mode=args.label_mode,
        amplitude=0 if args.noise else 30,
    )
    names = sorted(path.name for path in args.folder.glob("*.h5"))
    print(f"Simulated {', '.join(names)} in {args.folder}")
