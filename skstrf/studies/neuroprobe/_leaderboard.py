"""Write scores as a submission to the Neuroprobe leaderboard."""

import json
import re
import unicodedata
from datetime import datetime
from pathlib import Path
from typing import Any

import pandas as pd

from ..._inputs import FilePath
from ..._utils import atomic_path
from ._report import Scores, leaderboard_obstacle, read_scores

# The validator wants these two statements word for word, and "SIGN" twice. That word is left
# out, so that a submission fails validation until its author has signed.
_ATTESTATION = """\
I attest that the training and test splits of Neuroprobe were respected and taken from the \
`neuroprobe/train_test_splits.py` function.
[If true, replace this line with the word "sign" in capitals, followed by your name.]

I attest that the submitted model was not pretrained on any data that intersects with any data \
of Neuroprobe.
[If true, replace this line with the word "sign" in capitals, followed by your name.]
"""


def write_leaderboard(
    scores: Scores,
    output_dir: FilePath,
    *,
    model_name: str,
    description: str,
    author: str,
    organization: str,
    organization_url: str,
    publication: str | None = None,
) -> Path:
    """Write a folder to submit to the Neuroprobe leaderboard by pull request.

    Scores that are not of the Lite tier, binary labels and the official splits and window are
    refused, as is a regime that lacks any task, session or fold. The leaderboard's validator
    checks none of that. ``ATTESTATION.txt`` is left for you to read and sign.

    Parameters
    ----------
    scores : DataFrame or path
        The result of :func:`run_study` for one or more regimes, or its ``scores.csv``.
    output_dir : path
        Where to create the submission's folder. An existing one is never overwritten.
    model_name, description : str
        What was scored.
    author : str
        The submitter's first and last name.
    organization, organization_url : str
        Where the submitter works.
    publication : str, default=None
        A BibTeX entry for the model.

    Returns
    -------
    folder : Path
        The submission, named after the model, the author and today's date.

    Examples
    --------
    ::

        write_leaderboard(
            "results/scores.csv", "results", model_name="Band power", description="...",
            author="First Last", organization="...", organization_url="https://...",
        )
    """
    table = read_scores(scores)
    if obstacle := leaderboard_obstacle(table):
        raise ValueError(
            f"These scores cannot go on the leaderboard: {obstacle}. It takes complete runs of "
            "the Lite tier with binary labels and the official splits and window."
        )
    metadata: dict[str, Any] = {
        "model_name": model_name,
        "description": description,
        "author": author,
        "organization": organization,
        "organization_url": organization_url,
    }
    stem = check_submitter(metadata, publication)
    now = datetime.now()
    metadata["timestamp"] = int(now.timestamp())
    folder = Path(output_dir).expanduser() / f"{stem}_{now:%d_%m_%Y}"
    if folder.exists():
        raise FileExistsError(f"{folder} exists, and may be signed. Move or delete it first.")
    with atomic_path(folder) as temporary:
        _write(temporary / "metadata.json", json.dumps(metadata, indent=2))
        _write(temporary / "PUBLICATION.bib", publication or "N/A")
        _write(temporary / "ATTESTATION.txt", _ATTESTATION)
        for (regime, task), rows in table.groupby(["regime", "task"], observed=True):
            content = metadata | {"evaluation_results": _results(rows)}
            path = temporary / regime.title() / f"population_{task}.json"
            _write(path, json.dumps(content, indent=2, allow_nan=False))
    return folder


def check_submitter(metadata: dict[str, Any], publication: str | None) -> str:
    """Check a submission's details, and return its folder's name up to the date."""
    for name, value in metadata.items():
        if not isinstance(value, str) or not value.strip():
            raise ValueError(f"The leaderboard needs text for {name}, got {value!r}.")
    if publication is not None and not all(mark in publication for mark in "@{}"):
        raise ValueError("publication must be a BibTeX entry, such as '@article{key, ...}'.")
    model, author = _words(metadata["model_name"]), _words(metadata["author"])
    if not model or len(author) < 2:
        raise ValueError(
            "The submission's folder is named after the model and the author's first and last "
            f"name, in Latin letters, but these are {metadata['model_name']!r} and "
            f"{metadata['author']!r}."
        )
    return "_".join(["_".join(model)[:100].rstrip("_"), author[0][:40], author[-1][:40]])


def _words(text: str) -> list[str]:
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    return re.findall(r"[A-Za-z0-9]+", re.sub(r"['-]", "", plain))


def _results(rows: pd.DataFrame) -> dict[str, Any]:
    metrics = [name for name in ("test_accuracy", "test_roc_auc") if name in rows]
    results = {}
    for (subject, session), folds in rows.sort_values("fold").groupby(["subject", "session"]):
        records = [fold.dropna().to_dict() for _, fold in folds[metrics].iterrows()]
        window = {"time_bin_start": 0.0, "time_bin_end": 1.0, "folds": records}
        results[f"btbank{subject:g}_{session:g}"] = {
            "population": {"one_second_after_onset": window}
        }
    return results


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8", newline="\n")
