"""Unpack zip archives without trusting them."""

import stat
import zipfile
import zlib
from pathlib import Path

from .._utils import atomic_path, progress_bar
from ._transfer import leaves_folder, require_space

DEFAULT_MAX_BYTES = 64 * 2**30


def unzip(path: Path, folder: Path, *, max_bytes: int, progress: bool) -> None:
    """Unpack the files of an archive that ``folder`` lacks; each appears whole or not at all."""
    try:
        with zipfile.ZipFile(path) as archive:
            entries = _checked_entries(archive, path, max_bytes)
            targets = {folder / entry.filename.replace("\\", "/"): entry for entry in entries}
            targets = {
                target: entry
                for target, entry in targets.items()
                if not (target.is_file() and target.stat().st_size)
            }
            total = sum(entry.file_size for entry in targets.values())
            require_space(folder, total, f"Unpacking {path.name}")
            with progress_bar(
                desc=f"Unpacking {path.name}",
                enabled=progress,
                total=total,
                unit="B",
                unit_scale=True,
            ) as bar:
                for target, entry in targets.items():
                    with (
                        atomic_path(target) as temporary,
                        archive.open(entry) as source,
                        temporary.open("wb") as sink,
                    ):
                        while chunk := source.read(1 << 20):
                            bar.update(sink.write(chunk))
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise OSError(f"{path} is damaged ({error}). Delete it and download it again.") from error
    except RuntimeError as error:
        # An unknown compression method, or a password.
        raise OSError(
            f"Python cannot unpack {path} ({error}). Unpack it into {folder} with another program."
        ) from error


def _checked_entries(archive: zipfile.ZipFile, path: Path, max_bytes: int) -> list[zipfile.ZipInfo]:
    """List the files to unpack, or refuse the whole archive."""
    for entry in archive.infolist():
        if leaves_folder(entry.filename) or stat.S_ISLNK(entry.external_attr >> 16):
            raise ValueError(
                f"{path} was not unpacked: its entry {entry.filename!r} is a link or points "
                "outside the data folder."
            )
    entries = [
        entry
        for entry in archive.infolist()
        if not entry.is_dir() and not entry.filename.startswith("__MACOSX/")
    ]
    # zipfile never reads past an entry's declared size, so the sum is a true bound.
    total = sum(entry.file_size for entry in entries)
    if total > max_bytes:
        raise ValueError(
            f"{path} was not unpacked: it holds {total:,} bytes, and at most {max_bytes:,} are "
            "expected. If you trust it, unpack it in the data folder yourself."
        )
    return entries
