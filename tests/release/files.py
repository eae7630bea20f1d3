"""Write the files and result folders of the skstrf that is importable, and what they should give.

To pin a release, run this module from the folder ``tests`` against a checkout of it, after
``interface.py``. It needs the ``fmri`` and ``lm`` extras, and writes into ``<version>/``::

    PYTHONPATH=CHECKOUT python -m release.files
"""

import json
import shutil
import tempfile
from collections.abc import Mapping
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold

import skstrf
from skstrf.features import LanguageModelEmbedder
from skstrf.fmri import Patterns
from skstrf.model_selection import ContiguousBlockSplit
from skstrf.studies import alignment

from . import studies

ESTIMATORS = ("RidgeTRF", "RidgeTRFCV", "BandedRidgeTRFCV", "PopulationTRF", "BoostingTRF")
PATTERNS = ("full", "bare")
TEXTS = ["a b", "c", "b a d"]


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
    embedder = LanguageModelEmbedder("simulated/tiny", layer="all", cache_dir=cache, download=False)
    states = embedder.fit_transform(TEXTS)
    names = ("n_parameters_", "n_layers_", "revision_")
    return plain({"states": states} | {name: getattr(embedder, name) for name in names})


def alice_state(results):
    return plain({name: results[name] for name in ("scores", "coef", "times", "features")})


def ds002236_state(prepared, output):
    table = prepared.patterns
    values = Patterns.load(table["file"].item()).values
    names = [Path(file).relative_to(output.resolve()).as_posix() for file in table["file"]]
    return plain({"table": table.assign(file=names), "first voxels": values[:, :3]})


def classifier_parameters():
    """Give what a Neuroprobe baseline's digest takes from scikit-learn."""
    return plain(LogisticRegression().get_params())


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
        transformers.PreTrainedTokenizerFast(tokenizer_object=words).save_pretrained(snapshot)
        transformers.GPT2LMHeadModel(config).save_pretrained(snapshot)
        yield "language_model", embed(folder / "language_model")


def _write_studies(folder, scratch):
    data, output = studies.write_alice(scratch / "alice"), scratch / "alice_results"
    for name in studies.ALICE:
        yield f"alice/{name}", alice_state(studies.run_alice(data, output, name))
    shutil.copytree(output / "store", folder / "alice/store")

    data, output = studies.write_neuroprobe(scratch / "neuroprobe"), scratch / "neuroprobe_results"
    yield "LogisticRegression", classifier_parameters()
    for name in studies.NEUROPROBE:
        yield f"neuroprobe/{name}", plain(studies.run_neuroprobe(data, output, name))
    shutil.copytree(output / "folds", folder / "neuroprobe/folds")

    studies.write_images(folder / "images")
    data = studies.write_ds002236(scratch / "ds002236", folder / "images")
    output = scratch / "ds002236_results"
    for name in studies.DS002236:
        # A piece's summary for people shows its inputs' paths, which are no part of the digest.
        with mock.patch.object(Path, "__repr__", lambda path: repr(path.name)):
            prepared = studies.run_ds002236(data, output, name)
        yield f"ds002236/{name}", ds002236_state(prepared, output)
    for name in ("cache", "patterns"):
        shutil.copytree(output / name, folder / "ds002236" / name)


def main():
    folder = Path(__file__).parent / skstrf.__version__
    if (folder / "expected.json").exists():
        raise SystemExit(f"{folder} is pinned already.")
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        expected = [
            *_write_models(folder),
            *_write_patterns(folder, scratch),
            *_write_language_model(folder, scratch),
            *_write_studies(folder, scratch),
        ]
    rows = [f"{json.dumps(name)}: {json.dumps(value)}" for name, value in expected]
    (folder / "expected.json").write_text("{\n" + ",\n".join(rows) + "\n}\n")
    print(f"Pinned the files of {Path(skstrf.__file__).parent} in {folder}")


if __name__ == "__main__":
    main()
