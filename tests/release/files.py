"""Write the files of the skstrf that is importable, and what they should give.

To pin a release, run this module from the folder ``tests`` against a checkout of it. It needs the
``fmri`` and ``lm`` extras, and writes into ``NAME/``::

    PYTHONPATH=CHECKOUT python -m release.files NAME
"""

import hashlib
import json
import shutil
import sys
import tempfile
from collections.abc import Mapping
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import mne
import numpy as np
import pandas as pd
from sklearn.model_selection import KFold

import skstrf
from skstrf._storage import decode, read_file
from skstrf.features import LanguageModelAnnotator, LanguageModelEmbedder
from skstrf.fmri import Patterns
from skstrf.model_selection import ContiguousBlockSplit
from skstrf.studies import alignment, encoding

PATTERNS = ("full", "bare")
TEXTS = ["a b", "c", "b a d"]
IMPULSES = pd.DataFrame(np.eye(8, 3)).add_prefix("level[").add_suffix("]")
STUDY = """
[data]
format = "files"
recordings = "{subject}_{stimulus}_raw.fif"

[predictors]
level = { kind = "array", file = "{stimulus}.npy", sfreq = 10 }

[models]
level = ["level"]

[estimator]
tmin = 0
tmax = 0.2

[statistics]
n_permutations = 20
"""


def plain(value):
    """Turn a value into JSON that keeps its types, without the code that is under test."""
    if isinstance(value, pd.DataFrame):
        return {name: plain(column.tolist()) for name, column in value.items()}
    if isinstance(value, np.ndarray):
        kind = value.dtype.kind if value.dtype.kind in "OU" else value.dtype.name
        return {"dtype": kind, "values": plain(value.tolist())}
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [plain(item) for item in value]
    if isinstance(value, tuple):
        return {"tuple": plain(list(value))}
    if isinstance(value, slice):
        return repr(value)
    if hasattr(value, "get_n_splits"):
        return {"class": type(value).__name__} | plain(vars(value))
    return value


def trials():
    rng = np.random.RandomState(0)
    columns = ["band0", "band1", "word"]
    X = [pd.DataFrame(rng.randint(-9, 10, (40, 3)) / 4, columns=columns) for _ in range(4)]
    weights = rng.randint(-3, 4, (3, 4))
    return X, [np.roll(x, 1, axis=0) @ weights + rng.randint(-9, 10, (40, 4)) / 4 for x in X]


def estimators():
    window = {"tmin": {"band": -0.1, "word": 0}, "tmax": {"band": 0.2, "word": 0.3}, "sfreq": 10}
    search = window | {"alphas": [0.1, 10.0], "progress": False}
    return [
        skstrf.RidgeTRF(**window, alpha=2.0),
        skstrf.RidgeTRFCV(**search, cv=KFold(2), alpha_per_target=True),
        skstrf.BandedRidgeTRFCV(
            **search, bands={"sound": "band", "words": slice(2, 3)}, cv=ContiguousBlockSplit(2)
        ),
        skstrf.PopulationTRF(
            **search, sensors=["Cz", "Pz"] * 2, shrinkages=(0, 0.5), cv=ContiguousBlockSplit(2)
        ),
        skstrf.BoostingTRF(**window, error="l1", delta=0.1, partitions=3, test=True),
        skstrf.BayesianTRF(**window, progress=False),
        skstrf.LaggedCCA(0, 0.2, 10, n_components=2),
    ]


def model_state(model):
    fitted = {k: v for k, v in vars(model).items() if k.endswith("_") and not k.startswith("_")}
    return plain(model.get_params(deep=False) | fitted)


def predict(model):
    return plain(model.predict(trials()[0][0][:8]))


def patterns_state(patterns):
    names = ("values", "stimuli", "runs", "covariance", "n_effective_voxels", "mask")
    state = {name: getattr(patterns, name) for name in names}
    if (mask := patterns.mask) is not None:
        state["mask"] = [np.asarray(mask.dataobj), mask.affine]
    return plain(state)


def write_rdms(patterns_file, output):
    """Run the alignment study on three subjects who differ in their voxels, and name its RDMs."""
    one = Patterns.load(patterns_file)
    subjects = {
        f"s{n}": Patterns(np.delete(one.values, n, axis=1), one.stimuli, runs=one.runs)
        for n in range(3)
    }
    stimuli = pd.DataFrame({"stimulus": one.stimuli, "condition": ["x", "y"] * 6})
    options = {"n_permutations": 200, "n_simulations": 5, "random_state": 0, "progress": False}
    result = alignment.run_study(subjects, stimuli, output_dir=output, **options)
    return output / result.ceilings["file"].item()


@contextmanager
def hub_snapshot(folder):
    """Stand in for the hub's cache, since a model in a plain folder is filed under its path."""
    repository = folder / "models--simulated--tiny"
    (snapshot := repository / "snapshots" / ("0" * 40)).mkdir(parents=True)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(snapshot.name)
    with mock.patch("huggingface_hub.constants.HF_HUB_CACHE", str(folder)):
        yield snapshot


def embed(cache):
    options = {"recipe": "original", "final_norm": True, "cache_dir": cache, "download": False}
    embedder = LanguageModelEmbedder("simulated/tiny", layer="all", **options)
    states = embedder.fit_transform(TEXTS)
    names = ("n_parameters_", "n_layers_", "revision_")
    return plain({"states": states} | {name: getattr(embedder, name) for name in names})


def annotate(cache):
    options = {"outputs": ("surprisal", "embedding"), "cache_dir": cache, "download": False}
    record = {"events": pd.DataFrame({"onset": [0.0, 1, 2], "word": list("bad")}), "duration": 3}
    table = LanguageModelAnnotator("simulated/tiny", context=8, **options).fit_transform([record])[
        0
    ]["events"]
    return plain(table[["lm_surprisal", "lm_embedding"]])


def piece_state(path):
    """Digest all that a study's stored result holds. Its values are only copied."""
    header, arrays = read_file(path)
    text = json.dumps(plain(decode(header["result"], arrays)))
    return hashlib.sha256(text.encode()).hexdigest()


def write_lab(folder):
    """Write two simulated subjects, with a file for each trial."""
    info = mne.create_info(["Fz", "Cz", "Pz", "Oz"], 10, "eeg")
    for number, (x, y) in enumerate(zip(*trials(), strict=True)):
        np.save(folder / f"story{number}.npy", x)
        for subject, signal in {"ann": y.T, "bob": y.T[::-1]}.items():
            raw = mne.io.RawArray(1e-6 * signal, info, verbose="error")
            raw.save(folder / f"{subject}_story{number}_raw.fif", verbose="error")


def _write_models(folder):
    (folder / "models").mkdir()
    for model in estimators():
        name = type(model).__name__
        skstrf.save_trf(model.fit(*trials()), folder / f"models/{name}.npz")
        yield f"models/{name}", {"state": model_state(model), "prediction": predict(model)}


def _write_patterns(folder, scratch):
    import nibabel

    (folder / "patterns").mkdir()
    rng = np.random.RandomState(0)
    values = rng.randint(-9, 10, (12, 8)) / 4 + np.outer([1, -1] * 6, rng.randint(-5, 6, 8))
    mask = np.arange(12).reshape(2, 2, 3) % 3 > 0
    full = Patterns(
        values,
        list("abcdefghijké"),
        runs=np.repeat([1, 2], 6),
        covariance=np.eye(12) + 0.25,
        n_effective_voxels=6.5,
        mask=nibabel.Nifti1Image(mask.astype("u1"), np.diag([2.0, 2, 3, 1])),
    )
    bare = Patterns(values[:3].astype(np.float32), [1, 2, 3])
    for name, patterns in zip(PATTERNS, (full, bare), strict=True):
        patterns.save(folder / f"patterns/{name}.npz")
        yield f"patterns/{name}", patterns_state(patterns)
    shutil.copy(write_rdms(folder / "patterns/full.npz", scratch / "rdms"), folder / "rdms.npz")


def _write_language_model(folder, scratch):
    import tokenizers
    import torch
    import transformers

    vocabulary = {word: index for index, word in enumerate("?abcd")}
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, unk_token="?"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    torch.manual_seed(0)
    config = transformers.GPT2Config(vocab_size=5, n_positions=8, n_embd=4, n_layer=2, n_head=2)
    with hub_snapshot(scratch / "hub") as snapshot:
        transformers.PreTrainedTokenizerFast(tokenizer_object=words, bos_token="?").save_pretrained(
            snapshot
        )
        transformers.GPT2LMHeadModel(config).save_pretrained(snapshot)
        yield "language_model", embed(folder / "language_model")
        yield "annotator", annotate(folder / "language_model")


def _write_run(folder, scratch):
    write_lab(scratch)
    (scratch / "study.toml").write_text(STUDY)
    results = encoding.run_study_file(scratch / "study.toml", report=False)
    shutil.copytree(results.folder, folder / "run/results")
    shutil.copy(scratch / "study.toml", folder / "run")
    yield (
        "run/prediction",
        plain(skstrf.load_trf(results.folder / "models/level/ann.trf.npz").predict(IMPULSES)),
    )
    for path in sorted(folder.glob("run/results/store/*")):
        yield f"pieces/{path.relative_to(folder).as_posix()}", piece_state(path)


def main(name):
    (folder := Path(__file__).parent / name).mkdir()
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        expected = [
            *_write_models(folder),
            *_write_patterns(folder, scratch),
            *_write_language_model(folder, scratch),
            *_write_run(folder, scratch),
        ]
    rows = [f"{json.dumps(name)}: {json.dumps(value)}" for name, value in expected]
    (folder / "expected.json").write_text("{\n" + ",\n".join(rows) + "\n}\n")
    print(f"Pinned the files of {Path(skstrf.__file__).parent} in {folder}")


if __name__ == "__main__":
    main(sys.argv[1])
