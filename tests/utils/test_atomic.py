import errno
import os
import subprocess
import sys

import pytest

from skstrf._utils import atomic_path

posix = pytest.mark.skipif(os.name != "posix", reason="asks the system about other processes")


def write(path, text="new"):
    with atomic_path(path) as temporary:
        temporary.write_text(text)


@pytest.mark.parametrize(
    "error",
    [
        OSError(errno.ENOSPC, "No space left on device"),
        PermissionError(errno.EACCES, "Permission denied", ".partial-0-a"),
        OSError("9 requested and 2 written"),
    ],
)
def test_a_failed_write_names_its_file_and_keeps_the_old_one(tmp_path, error):
    write(path := tmp_path / "a.npz", "old")
    with pytest.raises(type(error)) as caught, atomic_path(path) as temporary:
        temporary.write_text("half")
        raise error
    assert f"Could not write {path}: {error.strerror or error}" in str(caught.value)
    assert ".partial" not in str(caught.value)
    assert caught.value.errno == error.errno
    assert (os.listdir(tmp_path), path.read_text()) == (["a.npz"], "old")


def test_an_obstacle_is_named(tmp_path):
    (tmp_path / "folder").mkdir()
    (tmp_path / "file").touch()
    for path in (tmp_path / "folder", tmp_path / "file" / "a"):
        with pytest.raises(OSError) as caught:
            write(path)
        assert f"Could not write {path}: " in str(caught.value)


def test_the_longest_name_can_be_written(tmp_path):
    write(path := tmp_path / ("a" * 251 + ".npz"))
    assert path.read_text() == "new"


@posix
def test_the_next_write_removes_what_a_killed_one_left_and_nothing_of_a_running_one(tmp_path):
    code = (
        "import sys; from skstrf._utils import atomic_path\n"
        "with atomic_path(sys.argv[1]) as path: path.write_text('half'); print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code, tmp_path / "a"], **pipes) as process:
        process.stdout.readline()
        (left,) = tmp_path.iterdir()
        os.utime(left, (0, 0))
        write(tmp_path / "a")
        assert left.exists()
        process.kill()
    write(tmp_path / "b")
    assert sorted(os.listdir(tmp_path)) == ["a", "b"]


@pytest.mark.parametrize("owner", ["", "00000000-1-"], ids=["release 0.1.0", "another host"])
def test_a_leftover_of_an_unknown_writer_goes_after_a_day(tmp_path, owner):
    left, mine = tmp_path / f".partial-{owner}0123456789ab-a.npz", tmp_path / ".partial-notes"
    left.touch()
    mine.touch()
    write(tmp_path / "b")
    assert left.exists()
    for path in (left, mine):
        os.utime(path, (0, 0))
    write(tmp_path / "b")
    assert sorted(os.listdir(tmp_path)) == [mine.name, "b"]
