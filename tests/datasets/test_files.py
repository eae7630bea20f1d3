import errno
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pooch
import pytest

import skstrf
from skstrf.datasets import _download, _transfer
from skstrf.datasets._download import DownloadError, RemoteFile, data_folder, fetch_files
from tests.loopback import checksum

CONTENT = np.random.default_rng(0).bytes(400_000)
ATTEMPTS = _download.RETRIES + 1


def offer(server, algorithm="sha256"):
    server.files["a.bin"] = CONTENT
    return RemoteFile(server.url + "a.bin", "sub/a.bin", algorithm and checksum(CONTENT, algorithm))


@pytest.mark.parametrize("algorithm", ["sha256", "md5", None])
def test_a_file_is_downloaded_once_under_our_own_name(server, tmp_path, algorithm):
    file = offer(server, algorithm)
    for _ in range(2):
        assert fetch_files([file], tmp_path) == [tmp_path / "sub/a.bin"]
    assert (tmp_path / "sub/a.bin").read_bytes() == CONTENT
    assert os.listdir(tmp_path / "sub") == ["a.bin"]
    (request,) = server.requests
    assert request.headers["User-Agent"] == f"skstrf/{skstrf.__version__}"


@pytest.mark.parametrize("status", [403, 404])
def test_a_refusal_says_where_to_put_a_copy_which_is_then_used(server, tmp_path, status):
    file = offer(server)
    server.fail_always("a.bin", status)
    with pytest.raises(DownloadError) as caught:
        fetch_files([file], tmp_path)
    for fact in (file.url, f"HTTP {status}", file.checksum, str(tmp_path / "sub/a.bin")):
        assert fact in str(caught.value)
    (tmp_path / "sub/a.bin").write_bytes(CONTENT)
    assert fetch_files([file], tmp_path)[0].read_bytes() == CONTENT
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("fault", "algorithm", "message"),
    [
        ("cut", "sha256", "connection failed"),
        ("cut", None, "connection failed"),
        ("html", "sha256", "HTML page"),
        ("html", None, "HTML page"),
        ("corrupt", "md5", "MD5 hash .* does not match"),
        (202, None, "HTTP 202"),
        (503, None, "HTTP 503"),
    ],
)
def test_a_bad_transfer_is_not_cached_and_the_next_call_finishes(
    server, tmp_path, fault, algorithm, message
):
    file = offer(server, algorithm)
    server.fail_always("a.bin", fault)
    server.ranges = False  # So a cut transfer gets no further.
    with pytest.raises(DownloadError, match=message):
        fetch_files([file], tmp_path)
    assert not (tmp_path / file.path).exists()
    assert len(server.requests) == ATTEMPTS
    server.fail_always("a.bin", None)
    assert fetch_files([file], tmp_path)[0].read_bytes() == CONTENT
    fetch_files([file], tmp_path)
    assert len(server.requests) == ATTEMPTS + 1


@pytest.mark.parametrize("ranges", [True, False])
def test_a_cut_transfer_resumes_if_the_host_can(server, tmp_path, ranges):
    server.ranges = ranges
    server.fail("a.bin", "cut")
    assert fetch_files([offer(server, None)], tmp_path)[0].read_bytes() == CONTENT
    assert 0 < int(server.requests[1].headers["Range"][6:-1]) <= len(CONTENT) // 2


def test_halves_of_two_versions_are_not_joined(server, tmp_path):
    file = offer(server, None)
    server.fail("a.bin", "cut", 404)
    with pytest.raises(DownloadError):
        fetch_files([file], tmp_path)
    server.files["a.bin"] = CONTENT[::-1]
    assert fetch_files([file], tmp_path)[0].read_bytes() == CONTENT[::-1]


def test_a_kill_just_before_the_rename_is_recovered_from(server, tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/.a.bin.part").write_bytes(CONTENT)
    server.fail("a.bin", None, 404)
    assert fetch_files([offer(server)], tmp_path)[0].read_bytes() == CONTENT
    assert len(server.requests) == 1


@pytest.mark.parametrize("algorithm", ["md5", None])
@pytest.mark.parametrize(("part", "n_requests"), [(CONTENT, 1), (CONTENT + b"x", 2)], ids="ab")
def test_a_complete_part_is_checked_and_kept(server, tmp_path, algorithm, part, n_requests):
    file = offer(server, algorithm)
    server.fail("a.bin", "cut", 404)
    with pytest.raises(DownloadError):
        fetch_files([file], tmp_path)
    (tmp_path / "sub/.a.bin.part").write_bytes(part)
    assert fetch_files([file], tmp_path)[0].read_bytes() == CONTENT
    assert len(server.requests) == 2 + n_requests
    assert os.listdir(tmp_path / "sub") == ["a.bin"]


@pytest.mark.parametrize("fault", [202, 203, 204, "html"])
def test_a_reply_without_the_file_costs_no_downloaded_byte(server, tmp_path, fault):
    file = offer(server, None)
    server.fail("a.bin", "cut")
    server.fail_always("a.bin", fault)
    with pytest.raises(DownloadError, match=f"(?i){fault}"):
        fetch_files([file], tmp_path)
    server.fail_always("a.bin", None)
    assert fetch_files([file], tmp_path)[0].read_bytes() == CONTENT
    assert server.requests[-1].headers["Range"] == server.requests[1].headers["Range"]


def test_any_number_of_cuts_is_survived_while_the_file_grows(server, tmp_path):
    server.files["big"] = content = CONTENT * 100
    server.fail("big", *["cut"] * (ATTEMPTS + 2))
    assert fetch_files([RemoteFile(server.url + "big", "big")], tmp_path)[0].read_bytes() == content
    assert len(server.requests) == ATTEMPTS + 3


def test_a_part_from_the_wrong_place_is_not_joined(server, tmp_path):
    server.fail("a.bin", "cut", (206, {"Content-Range": "bytes 5-70/71"}))
    assert fetch_files([offer(server, None)], tmp_path)[0].read_bytes() == CONTENT


@pytest.mark.filterwarnings("ignore:flock not supported")
@pytest.mark.skipif(os.name != "posix", reason="needs flock")
@pytest.mark.parametrize("number", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_file_system_without_flock_is_locked_by_files(server, tmp_path, monkeypatch, number):
    def refuse(*args):
        raise OSError(number, os.strerror(number))

    def download(*args):
        held.extend(os.listdir(tmp_path / ".locks"))
        return original(*args)

    held, original = [], _download._download
    monkeypatch.setattr("fcntl.flock", refuse)
    monkeypatch.setattr(_download, "_download", download)
    for _ in range(2):
        (path,) = fetch_files([offer(server)], tmp_path)
        assert path.read_bytes() == CONTENT
        path.unlink()
    assert held


@pytest.mark.parametrize(
    "text",
    [
        "/annex/objects/MD5E-s400000--0123.nii.gz\n",
        "../../.git/annex/objects/x1/Z2/MD5E-s400000--0123.nii.gz/MD5E-s400000--0123.nii.gz",
        "version https://git-lfs.github.com/spec/v1\noid sha256:0123\nsize 400000\n",
        None,
    ],
)
@pytest.mark.parametrize("size", [len(CONTENT), None])
def test_a_pointer_in_a_clone_does_not_pass_for_its_file(server, tmp_path, text, size):
    if text is None:
        (tmp_path / "a").symlink_to(".git/annex/objects/x1/Z2/MD5E-s400000--0123")
    else:
        (tmp_path / "a").write_text(text)
    with pytest.raises(OSError, match=r"pointer.*datalad get"):
        fetch_files([RemoteFile(offer(server).url, "a", size=size)], tmp_path)
    assert not server.requests


def test_a_pointer_from_the_host_is_refused(server, tmp_path):
    server.files["a"] = b"version https://git-lfs.github.com/spec/v1\nsize 5\n"
    with pytest.raises(DownloadError, match="pointer"):
        fetch_files([RemoteFile(server.url + "a", "a")], tmp_path)


@pytest.mark.parametrize(
    ("shared", "wanted"), [("lab", "root/set"), ("root/set", "cache/set"), ("root", "cache/set")]
)
def test_a_read_only_folder_has_a_writable_stand_in(tmp_path, monkeypatch, shared, wanted):
    def touch(path):
        # As on Windows, where os.access does not know of this.
        if path.parent == tmp_path / shared:
            raise PermissionError(path)
        path.write_bytes(b"")

    (folder := tmp_path / shared).mkdir(parents=True)
    monkeypatch.setenv("SKSTRF_DATA", str(tmp_path / "root"))
    monkeypatch.setattr(_download, "_user_cache", lambda: tmp_path / "cache")
    assert _download.writable_folder(folder, "set") == folder
    monkeypatch.setattr(Path, "touch", touch)
    assert _download.writable_folder(folder, "set") == tmp_path / wanted
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_retries_back_off_and_heed_the_host(server, tmp_path):
    server.fail("a.bin", 500, (429, {"Retry-After": 30}), 502, (503, {"Retry-After": 999}))
    assert fetch_files([offer(server)], tmp_path)[0].read_bytes() == CONTENT
    assert server.pauses == [1, 30, 2, 3, 60, 4]


def test_a_mirror_that_delivered_is_asked_first_for_the_next_file(server, tmp_path):
    server.files |= {"mirror/a": b"a", "mirror/b": b"b", "c": b"c"}
    server.fail_always("a", 503)
    files = [RemoteFile(server.url + n, n, mirror=f"{server.url}mirror/{n}") for n in "abcd"]
    with pytest.raises(DownloadError, match=r"\d/d: .*404.*\n.*mirror/d: .*404"):
        fetch_files(files, tmp_path)
    assert [(tmp_path / name).read_text() for name in "abc"] == list("abc")
    assert server.paths[ATTEMPTS:] == ["mirror/a", "mirror/b", "mirror/c", "c", "d", "mirror/d"]


def test_a_host_that_resumes_into_a_wrong_file_is_given_up(server, tmp_path):
    server.fail("a.bin", *["cut", "corrupt"] * 50)
    with pytest.raises(DownloadError):
        fetch_files([offer(server)], tmp_path)
    assert len(server.requests) == 2 * ATTEMPTS
    assert not os.listdir(tmp_path / "sub")


def test_a_download_is_silent_and_as_readable_as_any_new_file(server, tmp_path, caplog):
    pooch.get_logger().addHandler(caplog.handler)
    try:
        (path,) = fetch_files([offer(server)], tmp_path, progress=False)
        pooch.get_logger().warning("from another library")
    finally:
        pooch.get_logger().removeHandler(caplog.handler)
    assert caplog.messages == ["from another library"]
    (tmp_path / "new").touch()
    assert path.stat().st_mode == (tmp_path / "new").stat().st_mode


def test_a_silent_host_times_out(server, tmp_path, monkeypatch):
    monkeypatch.setattr(_transfer, "TIMEOUT", (5, 0.02))
    server.fail_always("a.bin", "stall")
    with pytest.raises(DownloadError, match="Timeout"):
        fetch_files([offer(server)], tmp_path)


def test_redirects_are_followed(server, tmp_path):
    server.fail("old", (302, {"Location": offer(server).url}))
    assert fetch_files([RemoteFile(server.url + "old", "a")], tmp_path)[0].read_bytes() == CONTENT


def test_a_wrong_size_is_refused(server, tmp_path):
    with pytest.raises(DownloadError, match="400,000 bytes instead of 5"):
        fetch_files([RemoteFile(offer(server).url, "a", size=5)], tmp_path)


def test_offline_mode_names_what_is_missing_and_touches_nothing(server, tmp_path):
    files = [offer(server), RemoteFile(server.url + "b", "b.txt")]
    with pytest.raises(FileNotFoundError, match=r"(?s)sub/a\.bin.*b\.txt.*skstrf fetch"):
        fetch_files(files, tmp_path / "data", download=False)
    assert not server.requests
    assert not os.listdir(tmp_path)


def test_a_complete_folder_is_not_written_to(server, tmp_path):
    (tmp_path / "b").write_text("mine")
    fetch_files([RemoteFile(server.url + "b", "b", checksum(b"the host's"))], tmp_path)
    assert (tmp_path / "b").read_text() == "mine"
    assert not server.requests
    assert os.listdir(tmp_path) == ["b"]


def test_an_empty_leftover_is_replaced(server, tmp_path):
    (tmp_path / "a").touch()
    assert fetch_files([RemoteFile(offer(server).url, "a")], tmp_path)[0].read_bytes() == CONTENT


@pytest.mark.parametrize(("size", "n_requests"), [(len(CONTENT), 0), (None, 1)])
def test_a_full_disk_is_noticed_before_writing(server, tmp_path, monkeypatch, size, n_requests):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=100_000))
    with pytest.raises(OSError, match=r"needs 0\.4 MB.*0\.1 MB free"):
        fetch_files([RemoteFile(offer(server).url, "a", size=size)], tmp_path)
    assert len(server.requests) == n_requests
    assert not (tmp_path / "a").exists()


def start_fetching(file, folder):
    code = (
        "from skstrf.datasets._download import *; import sys; print(flush=True); "
        f"print(fetch_files([{file!r}], sys.argv[1])[0].stat().st_size)"
    )
    process = subprocess.Popen([sys.executable, "-c", code, folder], stdout=subprocess.PIPE)
    process.stdout.readline()
    return process


def wait_for_bytes(path, process):
    while not (path.exists() and path.stat().st_size):
        assert process.poll() is None
        time.sleep(0.01)


def test_two_processes_share_one_download(server, tmp_path):
    file = offer(server)
    server.fail("a.bin", "hold")
    first = start_fetching(file, tmp_path)
    wait_for_bytes(tmp_path / "sub/.a.bin.part", first)
    second = start_fetching(file, tmp_path)
    with pytest.raises(subprocess.TimeoutExpired):
        second.wait(1)
    server.release.set()
    assert [int(process.communicate()[0]) for process in (first, second)] == [len(CONTENT)] * 2
    assert (tmp_path / file.path).read_bytes() == CONTENT
    assert len(server.requests) == 1


def test_a_killed_process_leaves_no_lock_and_its_bytes_are_kept(server, tmp_path):
    file = offer(server)
    server.fail("a.bin", "hold")
    with start_fetching(file, tmp_path) as process:
        wait_for_bytes(tmp_path / "sub/.a.bin.part", process)
        process.kill()
    assert not (tmp_path / file.path).exists()
    assert fetch_files([file], tmp_path)[0].read_bytes() == CONTENT
    assert "Range" in server.requests[1].headers
    assert os.listdir(tmp_path / "sub") == ["a.bin"]


def test_the_folder_comes_from_the_argument_then_the_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("SKSTRF_DATA", str(tmp_path / "root"))
    assert data_folder("alice", tmp_path) == tmp_path
    assert data_folder("alice", None) == tmp_path / "root/alice"
    monkeypatch.delenv("SKSTRF_DATA")
    assert "skstrf" in data_folder("alice", None).parts
    (tmp_path / "file").touch()
    with pytest.raises(NotADirectoryError, match="is a file"):
        data_folder("alice", tmp_path / "file")


def test_remote_files_are_checked(server):
    with pytest.raises(ValueError, match="inside"):
        RemoteFile(server.url, "../a")
