import io
import os
import shutil
import stat
import zipfile
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from skstrf.datasets._download import DownloadError, MissingMemberError, RemoteFile, fetch_archive
from tests.loopback import checksum, zip_bytes

MEMBERS = {"d/a.txt": b"first", "d/b.txt": b"second"}


def offer(server, content=None):
    server.files["d.zip"] = content = content or zip_bytes(MEMBERS)
    return RemoteFile(server.url + "d.zip", "d.zip", checksum(content))


def test_an_archive_is_unpacked_whole_and_then_deleted(server, tmp_path):
    archive = offer(server)
    for name, content in MEMBERS.items():
        assert fetch_archive(archive, tmp_path, members=[name])[0].read_bytes() == content
    assert len(server.requests) == 1
    assert not (tmp_path / "d.zip").exists()


def test_concurrent_calls_download_once(server, tmp_path):
    archive = offer(server)
    with ThreadPoolExecutor(4) as pool:
        paths = pool.map(lambda _: fetch_archive(archive, tmp_path, members=MEMBERS), range(4))
        assert [found[1].read_bytes() for found in paths] == [b"second"] * 4
    assert len(server.requests) == 1


def test_a_copy_fetched_by_hand_is_used_offline_and_kept(server, tmp_path):
    archive = offer(server)
    with pytest.raises(FileNotFoundError, match=r"d/a\.txt \(in d\.zip"):
        fetch_archive(archive, tmp_path, members=MEMBERS, download=False)
    (tmp_path / "d.zip").write_bytes(server.files["d.zip"])
    assert fetch_archive(archive, tmp_path, members=MEMBERS, download=False)[0].is_file()
    assert (tmp_path / "d.zip").is_file()
    assert not server.requests


def test_a_truncated_copy_is_named_and_left_alone(server, tmp_path):
    archive = offer(server)
    (tmp_path / "d.zip").write_bytes(server.files["d.zip"][:50])
    with pytest.raises(DownloadError, match="not the expected archive: its checksum is not sha256"):
        fetch_archive(archive, tmp_path, members=MEMBERS)
    assert (tmp_path / "d.zip").stat().st_size == 50


def test_the_users_files_are_not_overwritten(server, tmp_path):
    (tmp_path / "d").mkdir()
    (tmp_path / "d/a.txt").write_bytes(b"edited")
    paths = fetch_archive(offer(server), tmp_path, members=MEMBERS)
    assert [path.read_bytes() for path in paths] == [b"edited", b"second"]


def test_a_missing_member_is_named_without_a_second_download(server, tmp_path):
    archive = offer(server)
    for _ in range(2):
        with pytest.raises(MissingMemberError, match=r"does not hold c\.txt"):
            fetch_archive(archive, tmp_path, members=["c.txt"])
    assert len(server.requests) == 1


@pytest.mark.parametrize("name", ["../out.txt", "d/../../out.txt", "..\\out.txt", "{}/out.txt"])
def test_entries_cannot_leave_the_folder(server, tmp_path, name):
    archive = offer(server, zip_bytes({"a.txt": b"a", name.format(tmp_path): b"x"}))
    with pytest.raises(ValueError, match="outside the data folder"):
        fetch_archive(archive, tmp_path / "data", members=["a.txt"])
    assert not list(tmp_path.rglob("*.txt"))


def test_links_are_refused(server, tmp_path):
    link = zipfile.ZipInfo("link")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    with pytest.raises(ValueError, match="is a link"):
        fetch_archive(offer(server, zip_bytes({link: b".."})), tmp_path, members=["link"])


def test_size_and_free_space_are_checked_before_unpacking(server, tmp_path, monkeypatch):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr("zeros", bytes(2_000_000))
    archive = offer(server, buffer.getvalue())
    with pytest.raises(ValueError, match="holds 2,000,000 bytes, and at most 1,000 "):
        fetch_archive(archive, tmp_path, members=["zeros"], max_bytes=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=1_000_000))
    with pytest.raises(OSError, match=r"Unpacking d\.zip needs 2\.0 MB"):
        fetch_archive(archive, tmp_path, members=["zeros"])
    assert not (tmp_path / "zeros").exists()


def test_a_damaged_member_is_not_left_behind(server, tmp_path):
    archive = offer(server, zip_bytes(MEMBERS).replace(b"second", b"sec0nd"))
    with pytest.raises(OSError, match="is damaged"):
        fetch_archive(archive, tmp_path, members=MEMBERS)
    assert os.listdir(tmp_path / "d") == ["a.txt"]


def test_a_reply_that_is_no_zip_is_refused_without_a_checksum(server, tmp_path):
    server.files["d.zip"] = b'{"error": "quota exceeded"}'
    with pytest.raises(DownloadError, match="not a complete zip"):
        fetch_archive(RemoteFile(server.url + "d.zip", "d.zip"), tmp_path, members=MEMBERS)
    assert not (tmp_path / "d.zip").exists()
