import gzip
import hashlib
import shutil
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pandas as pd
import pytest

from skstrf.datasets import fetch_ds002236
from skstrf.datasets._download import DownloadError
from skstrf.datasets._ds002236 import _metadata, _registry
from skstrf.datasets._ds002236._registry import list_runs, select_runs
from skstrf.studies.alignment import ds002236_cells
from tests.loopback import LoopbackServer

EVENTS = "sub-01/func/sub-01_task-AudSem_run-01_events.tsv"


def in_snapshot(path):
    return "crn/datasets/ds002236/snapshots/1.1.1/files/" + path.replace("/", ":")


def offline(metadata, subjects, tasks=None):
    return fetch_ds002236(subjects, tasks, images=False, data_home=metadata[0], download=False)


@pytest.fixture
def server(metadata, monkeypatch):
    """Serves the real tables, and placeholders whose checksums stand in the registry."""
    files, registry = {}, dict(_registry.read_registry())
    for path in registry:
        if path.endswith((".WAV", ".nii", ".nii.gz", "T1w.json")):
            files[path] = path.encode()
            registry[path] = len(path), hashlib.md5(files[path]).hexdigest()
        else:
            files[path] = metadata[0] / path
    files |= {in_snapshot(path): content for path, content in files.items()}
    with LoopbackServer(files) as server:
        route = urlsplit(_registry.SNAPSHOT_URL).path[1:]
        monkeypatch.setattr(_registry, "SNAPSHOT_URL", server.url + route)
        monkeypatch.setattr(_registry, "BUCKET_URL", server.url)
        monkeypatch.setattr(_registry, "read_registry", lambda: registry)
        yield server


def test_registry_repeats_the_manifest(test_data):
    with gzip.open(test_data / "ds002236" / "manifest.tsv.gz", "rt") as file:
        manifest = {path: (size, md5) for path, size, md5 in map(str.split, file)}
    registry = _registry.read_registry()
    assert all(manifest[path] == (str(size), md5) for path, (size, md5) in registry.items())
    assert {path for path in manifest if path.startswith(("sub-", "stimuli/"))} <= set(registry)
    assert len(list_runs()) == 846


def test_only_the_wanted_files_are_fetched_and_only_once(server, tmp_path):
    data = fetch_ds002236("01", "audsem", images=False, data_home=tmp_path)
    assert len(server.paths) == 8 and data.runs["bold"].isna().all()
    assert data.runs["events"][0] == str(tmp_path / EVENTS)
    fetch_ds002236(1, "AudSem", images=False, data_home=tmp_path)
    assert len(server.paths) == 8


def test_a_newer_version_on_the_host_does_not_matter(server, tmp_path):
    published = server.files[EVENTS].read_bytes()
    server.files[EVENTS] = published + b"\n"
    fetch_ds002236(1, "AudSem", images=False, data_home=tmp_path)
    assert (tmp_path / EVENTS).read_bytes() == published


def test_images_sounds_and_an_uncompressed_anatomy(server, tmp_path):
    data = fetch_ds002236(23, "VisRhyme", anatomy=True, stimulus_files=False, data_home=tmp_path)
    assert data.participants["t1w"].item().endswith("sub-23_T1w.nii")
    assert all(Path(path).is_file() for path in [*data.runs["bold"], *data.participants["t1w"]])
    data = fetch_ds002236(1, "AudSem", data_home=tmp_path)
    assert all(Path(path).is_file() for path in data.stimuli["stim2_file"])
    assert not any("RhymeSpell" in path for path in server.paths)


@pytest.mark.parametrize("fault", ["corrupt", "html", 404])
def test_a_bad_answer_is_not_kept(server, tmp_path, fault):
    server.fail_always(EVENTS, fault)
    server.fail_always(in_snapshot(EVENTS), fault)
    with pytest.raises(DownloadError, match="run-01_events"):
        fetch_ds002236(1, "AudSem", images=False, data_home=tmp_path)
    assert not (tmp_path / EVENTS).exists()
    server.fail_always(EVENTS, None)
    assert len(fetch_ds002236(1, "AudSem", images=False, data_home=tmp_path).events) == 180


def test_a_missing_subject_is_an_error_offline(metadata):
    with pytest.raises(FileNotFoundError, match="sub-02"):
        offline(metadata, [1, 2])


@pytest.mark.parametrize(
    "subjects, tasks, message",
    [(92, None, "sub-91"), ("S01", None, "sub-01"), (1, "Rhyme", "AudRhyme"), ([], None, "no run")],
)
def test_bad_selections(subjects, tasks, message):
    with pytest.raises(ValueError, match=message):
        select_runs(subjects, tasks)


def test_cells_of_the_real_metadata(metadata):
    cells = ds002236_cells(metadata[1], data_home=metadata[0], download=False)
    assert cells["task"].tolist() == ["Phon"] * 3 + ["Sem"] * 3
    assert cells["session"].tolist() == ["ses-9", "ses-11", "ses-11+"] * 2
    assert cells["n_stim"].tolist() == [96] * 3 + [72] * 3
    assert cells["n_subjects"].tolist() == [14, 16, 23, 20, 17, 23]


def test_the_registry_gives_the_published_counts(metadata):
    ages = _metadata.read_participants(metadata[0] / "participants.tsv").set_index("subject")
    for task, expected in [("AudRhyme", [15, 18, 26]), ("AudSem", [21, 20, 27])]:
        n_runs = select_runs(None, task)["subject"].value_counts()
        counts = ages.loc[n_runs.index[n_runs == 2], "age_bin"].value_counts()
        assert counts[["ses-9", "ses-11", "ses-11+"]].tolist() == expected
    assert ages["race"]["sub-02"] == "45" and pd.isna(ages["ethnicity"]["sub-67"])


def test_trials_are_marked_by_task(one_child):
    events = one_child.events
    counts = events.groupby("task")[["is_word", "is_control", "is_null"]].sum()
    assert counts.loc["AudRhyme"].tolist() == [96, 48, 72]
    assert counts.loc["AudSem"].tolist() == [72, 48, 60]
    code_4 = events[events["trial_type"] == 4].groupby("task")["is_word"].all()
    assert code_4["AudRhyme"] and not code_4["AudSem"]
    assert events["stimulus"].notna().equals(events["is_word"])
    assert events["condition"].notna().all()


def test_a_stimulus_is_its_pair_in_either_modality(one_child):
    stimuli = one_child.stimuli.set_index(["task", "stimulus"])
    assert stimuli.loc["AudRhyme"].index.equals(stimuli.loc["VisRhyme"].index)
    assert stimuli.loc[("VisRhyme", "dream|blame"), "stim2_file"].endswith("blame1.bmp")
    assert stimuli.loc[("AudRhyme", "tone|known"), "condition"] == "O-P+"
    assert stimuli.loc["AudSem"].index.str.contains("purse").sum() == 2
    assert stimuli.index[~stimuli["in_table"]].unique("stimulus").tolist() == [
        "low|vow",
        "zone|flown",
    ]
    assert stimuli.loc[("AudSem", "insect|bug"), ["ASS", "P_WF", "T_WF"]].tolist() == [0.49, 9, 2]
    assert stimuli.loc["AudSem"]["P_Friend"].isna().all()
    trial = one_child.events[one_child.events["stimulus"] == "insect|bug"].iloc[0]
    assert trial["ASS"] == 0.49


def test_irregular_sidecars(metadata, one_child):
    assert one_child.runs["age_at_scan"].between(8.9, 10).all()  # stored as 109 years
    runs = offline(metadata, [23, 56, 78], ["AudSem", "VisRhyme"]).runs
    runs = runs.set_index(["subject", "task", "run"])
    assert runs.loc[("sub-78", "AudSem"), "n_slices"].tolist() == [24, 26]
    assert runs.loc[("sub-78", "VisRhyme"), "echo_time"].to_dict() == {2: 0.0138}
    assert np.isnan(runs.loc[("sub-23", "VisRhyme", 2), "age_at_scan"])
    assert runs.index[runs["poor_performance"]].tolist() == [("sub-56", "AudSem", 2)]


def test_a_resaved_table_reads_the_same(metadata, tmp_path):
    shutil.copytree(metadata[0], tmp_path / "copy", ignore=shutil.ignore_patterns("sub-[1-9]?"))
    path = tmp_path / "copy" / EVENTS
    path.write_text(path.read_text().replace("\t", ";"), encoding="utf-16")
    copy = offline([tmp_path / "copy"], 1, "AudSem")
    pd.testing.assert_frame_equal(copy.events, offline(metadata, 1, "AudSem").events)
    path = tmp_path / "copy" / _metadata.STIMULUS_TABLE
    path.write_text(path.read_text().replace("insect", "Insect."))
    with pytest.warns(UserWarning, match=r"no row for 1 pairs, such as 'insect\|bug'"):
        offline([tmp_path / "copy"], 1, "AudSem")
