"""A digest of the code that computes results, so that none outlives a change of method."""

import functools
import hashlib
from contextlib import suppress
from importlib import metadata
from pathlib import Path

# The libraries whose numbers go into stored results.
_LIBRARIES = ["numpy", "scipy", "scikit-learn", "mne", "numba"]
_LIBRARIES += ["librosa", "nilearn", "SimpleITK", "torch", "transformers"]


@functools.cache
def code_digest(package: Path = Path(__file__).parents[1]) -> str:
    """Digest skstrf's source and shipped data, and the versions of the libraries.

    A version number would miss an edit between releases, and a list of the files that matter
    would miss the one that was forgotten.
    """
    digest = hashlib.sha256()
    for file in sorted([*package.rglob("*.py"), *package.glob("datasets/data/*")]):
        digest.update(file.relative_to(package).as_posix().encode() + b"\0" + file.read_bytes())
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            digest.update(f"\0{name} {metadata.version(name)}".encode())
    return digest.hexdigest()
