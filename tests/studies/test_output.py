"""A run replaces and deletes only what the same study wrote."""

import json
import os
import shutil
import threading
from pathlib import Path

import pandas as pd
import pytest

from skstrf._cli import main
from skstrf.studies import _output
from skstrf.studies._output import OutputFolder
from skstrf.studies._report import Report

NAMES = ["scores.csv", "summary.csv", "report.html", "models/a/*.npz"]
RELEASE = Path(__file__).parents[1] / "release/25cf49f/run"


def run(path, files=("scores.csv", "models/a/ann.npz"), content=b"ours", report=None, **options):
    with OutputFolder(path, **{"study": "encoding", "names": NAMES} | options) as folder:
        for name in files:
            folder.write(name, content)
        folder.finish(report)


def put(path, text="mine"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def listing(path):
    files = [file for file in path.rglob("*") if file.is_file() and ".skstrf" not in file.parts]
    return {file.relative_to(path).as_posix(): file.read_bytes() for file in files}


def test_a_rerun_replaces_and_deletes_its_own_files_alone(tmp_path):
    put(tmp_path / "figures/figure-1.pdf")
    run(tmp_path, report=Report("A", "B"))
    assert (tmp_path / "report.html").is_file()
    run(tmp_path, ["scores.csv"], pd.DataFrame({"a": [1]}))
    assert listing(tmp_path) == {"figures/figure-1.pdf": b"mine", "scores.csv": b"a\n1\n"}
    assert not (tmp_path / "models").exists()


@pytest.mark.parametrize("name", ["summary.csv", "report.html", "models/a/bob.npz"])
def test_a_file_of_the_users_stops_the_run_before_it_writes(tmp_path, name):
    put(tmp_path / name)
    before = set(tmp_path.rglob("*"))
    with pytest.raises(FileExistsError, match=f"{name}. Move or delete"):
        run(tmp_path)
    assert set(tmp_path.rglob("*")) == before


def test_an_edited_file_is_the_users(tmp_path):
    run(tmp_path, ["scores.csv", "other.csv"])
    put(tmp_path / "other.csv"), put(tmp_path / "scores.csv")
    with pytest.raises(FileExistsError, match=r": scores\.csv\. "):
        run(tmp_path)
    (tmp_path / "scores.csv").unlink()
    run(tmp_path)
    assert (tmp_path / "other.csv").read_text() == "mine"


def test_a_file_saved_during_the_run_is_kept(tmp_path):
    run(tmp_path)
    with OutputFolder(tmp_path, study="encoding", names=NAMES) as folder:
        put(tmp_path / "scores.csv"), put(tmp_path / "models/a/ann.npz")
        with pytest.raises(FileExistsError):
            folder.write("scores.csv", b"new")
        folder.finish()
    assert set(listing(tmp_path).values()) == {b"mine"}
    assert len(listing(tmp_path)) == 2


def test_an_input_is_neither_replaced_nor_deleted(tmp_path):
    run(tmp_path, ["scores.csv", "trials.csv"])
    with pytest.raises(FileExistsError, match=r"own input.*scores\.csv"):
        run(tmp_path, inputs=[tmp_path / "models/../scores.csv"])
    run(tmp_path, inputs=[tmp_path / "trials.csv"])
    assert (tmp_path / "trials.csv").is_file()


def test_a_second_study_is_refused_but_an_edited_or_moved_one_reruns(tmp_path):
    first, second = put(tmp_path / "p/a.toml", "a"), put(tmp_path / "p/b.toml", "a")
    run(out := tmp_path / "p/results", identity=first)
    for other in (second, None):
        with pytest.raises(FileExistsError, match=r"results of .*a\.toml"):
            run(out, identity=other)
    run(out, identity=put(first, "edited"))
    shutil.copytree(tmp_path / "p", tmp_path / "copy")
    run(tmp_path / "copy/results", identity=tmp_path / "copy/a.toml")
    moved = first.rename(tmp_path / "p/c.toml")
    with pytest.raises(FileExistsError, match=r"results of .*c\.toml"):
        run(out, identity=second)
    run(out, identity=put(moved, "moved and edited"))


def test_another_kind_of_study_shares_the_folder_but_no_file(tmp_path):
    run(tmp_path)
    with pytest.raises(FileExistsError, match=r"scores\.csv"):
        run(tmp_path, study="neuroprobe")
    run(tmp_path, ["patterns.csv"], study="ds002236", names=["patterns.csv"])
    run(tmp_path)
    assert len(listing(tmp_path)) == 3


@pytest.mark.parametrize("step", range(7))
def test_a_run_that_is_cut_off_anywhere_can_be_repeated(tmp_path, monkeypatch, step):
    def replace(*paths):
        if next(steps) >= step:
            raise KeyboardInterrupt
        original(*paths)

    run(tmp_path, report=Report("A", "B"))
    original, steps = os.replace, iter(range(99))
    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", replace)
        with pytest.raises(KeyboardInterrupt):
            run(tmp_path, [*NAMES[:2], "models/a/b.npz", "models/a/c.npz"], b"x", Report("C", "D"))
    with (tmp_path / ".skstrf/encoding.jsonl").open("a") as record:
        record.write('{"name": "sc')
    run(tmp_path, ["scores.csv"])
    assert listing(tmp_path) == {"scores.csv": b"ours"}


def test_a_second_run_waits_for_the_first(tmp_path):
    second = threading.Thread(target=run, args=(tmp_path, ["scores.csv"], b"second"))
    with OutputFolder(tmp_path, study="encoding", names=NAMES) as folder:
        second.start()
        second.join(0.2)
        assert not listing(tmp_path)
        folder.write("summary.csv", b"first")
        folder.finish()
    second.join()
    assert listing(tmp_path) == {"scores.csv": b"second"}


def test_a_record_reaches_nothing_outside_and_a_newer_one_is_refused(tmp_path):
    run(out := tmp_path / "out")
    entry = {"name": "../a", "sha256": _output._checksum(put(tmp_path / "a"))}
    with (record := out / ".skstrf/encoding.jsonl").open("a") as file:
        file.write(json.dumps(entry) + "\n")
    run(out)
    assert (tmp_path / "a").exists()
    put(record, '{"format_version": 2}')
    with pytest.raises(ValueError, match="Upgrade skstrf"):
        run(out)


@pytest.fixture
def released(tmp_path):
    return Path(shutil.copytree(RELEASE, tmp_path / "run", copy_function=shutil.copy))


@pytest.mark.parametrize("lost", ["store", "scores.csv"])
def test_the_releases_folder_is_its_studys_own(released, lost):
    out = released / "results"
    (out / lost).rename(released / lost)
    mine = ["figures/figure-1.pdf", "figures/figure-02-final.svg", "scores_old.csv"]
    mine += ["models/pilot/bob.trf.npz", "models/level/cy.trf.npz"]
    for name in mine:
        source = "models/level/bob.trf.npz" if "trf" in name else "summary.csv"
        shutil.copy(out / source, put(out / name))
    run(out, [], identity=released / "study.toml")
    assert {name for name in listing(out) if not name.startswith("store/")} == set(mine)


def test_the_releases_folder_keeps_what_the_user_changed(released):
    out, study = released / "results", released / "study.toml"
    put(out / "summary.csv")
    os.utime(out / "scores.csv", (0, (out / "tests.csv").stat().st_mtime + 3600))
    with pytest.raises(FileExistsError, match=r"scores\.csv, summary\.csv"):
        run(out, identity=study)


def test_the_releases_folder_is_not_a_second_study_files(released):
    out, study = released / "results", released / "study.toml"
    edited = study.read_text().replace("tmax = 0.2", "tmax = 0.3")
    for other in (put(released / "second.toml", edited), None):
        with pytest.raises(FileExistsError, match="holds the results of"):
            run(out, identity=other)
    run(out, identity=put(study, edited))


def test_the_demo_replaces_only_its_own_figure(tmp_path, capsys):
    words = ["demo", "--output", str(tmp_path / "a.svg")]
    assert main(words) == main(words) == 0
    put(tmp_path / "a.svg")
    assert main(words) == 1
    assert "Delete it" in capsys.readouterr().err
    assert listing(tmp_path) == {"a.svg": b"mine"}


@pytest.mark.parametrize(
    ("command", "name"),
    [("neuroprobe", "summary.csv"), ("align", "report.html"), ("align", "stimuli.csv")],
)
def test_a_command_stops_before_it_looks_for_data(tmp_path, capsys, command, name):
    if command == "align":
        pytest.importorskip("nilearn")
    put(tmp_path / name)
    options = ["--output-dir", str(tmp_path), "--data-home", str(tmp_path), "--no-download"]
    assert main([command, *options]) == 1
    assert f"{name}. Move or delete" in capsys.readouterr().err
    assert listing(tmp_path) == {name: b"mine"}
