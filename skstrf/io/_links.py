"""Tell a file from what DataLad, git-annex or Git LFS leave in its place until it is fetched."""

from pathlib import Path

_POINTERS = (b"/annex/objects/", b"version https://git-lfs")


def check_fetched(path: Path) -> Path:
    """Return a path whose content is there, or raise `FileNotFoundError` with the way out."""
    if path.is_symlink() and not path.exists():
        raise FileNotFoundError(
            f"{path} is a link to nothing. In a DataLad or git-annex clone, fetch it with "
            f"`datalad get {path.name}` in its folder; otherwise copy the file again."
        )
    if not path.exists():
        raise FileNotFoundError(f"There is no file {path}. Correct the name, or copy it again.")
    if path.is_file():
        with path.open("rb") as file:
            if file.read(32).startswith(_POINTERS):
                raise FileNotFoundError(
                    f"{path} only points to its content. Fetch that with `datalad get "
                    f"{path.name}` or `git lfs pull` in its folder."
                )
    return path
