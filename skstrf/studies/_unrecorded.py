"""Recognise the files in an output folder of skstrf 0.1.0, which kept no record of them."""

import json
import re
import tomllib
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from .._formats import read_table

_PAGE = r'<!DOCTYPE html><html lang="en"><meta charset="utf-8"><title>'
_STYLED = _PAGE + r".*?<style>\s*body \{ font: 15px/1.5 system-ui"
_SETTINGS = r'\{\s+"format_version": 1,\s+"skstrf_version": "[^"]+",\s+'
_PICTURE = r".PNG.*?Matplotlib version"
_FIGURES = ["alignment-of-sound-and-recording", "held-out-scores", "scalp-maps"]
_FIGURES += ["scores-by-*", "effect-of-*", "response-to-*"]
# For each study, the names of its files, and how each begins.
_STARTS = {
    "encoding": {
        "scores.csv": "subject,channel,model,baseline,score,gain,control",
        "quality.csv": r"subject,trials,minutes,channels,bad_channels,[^\n]*,flags\n",
        "summary.csv": "model,n_subjects,score,score_sem,baseline,controlled,gain,gain_sem",
        "tests.csv": r"measure,model,predictor,effect,contrast,[^\n]*,left_out,note\n",
        "clusters.csv": r"measure,model,predictor,effect,pvalue,[^\n]*,n_channels,channels\n",
        "peaks.csv": r"model,predictor,subject,peak,mode,latency,amplitude,mean_amplitude,unit\n",
        "kernels.csv": r"model,predictor,channel,time,mean,sem,unit\n",
        "methods.txt": r"We analysed [^\n]*The analysis used skstrf [^\n]*\n\Z",
        "settings.json": _SETTINGS + '"output"',
        "report.html": _STYLED,
        **{f"figures/figure-[0-9][0-9]-{name}.svg": r"<\?xml.*?Matplotlib v" for name in _FIGURES},
    },
    "alice": {
        "scores.csv": r"subject,model,channel,[^\n]*,r_by_fold\n",
        "summary.csv": r"model,[^\n]*_sem,n_subjects\n",
        "comparisons.csv": r"test,gain_[^\n]*,pvalue,figure,published\n",
        "kernel_tests.csv": "test,figure,pvalue",
        "clusters.csv": r"test,pvalue,mass,tmin,tmax,n_channels,channels\n",
        "peaks.csv": r"model,predictor,latency,latency_low,latency_high,gfp,on_edge\n",
        "kernels.csv": r"model,predictor,channel,time,weight\n",
        "word_erp.csv": r"channel,time,erp,kernel,model\n",
        "settings.json": _SETTINGS + '"subjects"',
        "report.html": r"<!DOCTYPE html>.*?<title>Alice EEG</title>",
    },
    "neuroprobe": {
        "scores.csv": "protocol,tier,label_mode,regime,task,subject,session,fold,",
        "summary.csv": r"regime,task,roc_auc,sem,n_sessions,n_tasks\n",
        "scores.png": _PICTURE,
    },
    "alignment": {
        "alignment_by_checkpoint.csv": "dataset,family,model_ref,step,tokens,task,session,n_stim,",
        "alignment_by_cell.csv": "family,task,session,n_checkpoints,rsa_mean,",
        "alignment_by_family.csv": "family,params,n_checkpoints,n_rows,n_cells,",
        "alignment_by_layer.csv": "family,model_ref,step,layer,recipe,",
        "alignment_best_layer.csv": "family,model_ref,step,recipe,n_layers,",
        "scale_ladder.csv": "family,params,n_checkpoints,n_rows,n_cells,",
        "control/control_by_cell.csv": "variant,task,session,control,n_stim,",
        "control/rdm_dimensionality.csv": "task,session,n_stim,group_rdm_effective_rank,",
        "ceilings_*.csv": "task,session,file,within_run_normalized,",
        **{f"rdms/cell-{'[0-9]' * n}.npz": r"PK.*?version\.npy.*?rdms\.npy" for n in (1, 2, 3)},
        "report.html": _PAGE + "Gate (passed|failed): alignment in ",
        **{
            f"figures/{name}.png": _PICTURE
            for name in ("gate", "ceilings", "families", "layers", "checkpoints", "scale")
        },
    },
    "ds002236": {
        "patterns.csv": r"subject,task,session,file,n_voxels,mean_fd\n",
        "stimuli.csv": "task,stimulus,text,condition,stim1_file,stim2_file,frequency,",
    },
}
# An mne.Report has a megabyte of scripts before its title.
_START_BYTES = 1 << 22
# A run wrote these files within seconds of each other, so one that is later was edited.
_SECONDS_APART = 60


def recognize(folder: Path, study: str, due: list[str]) -> list[str]:
    """Name the files with both the name and the content of a study's. It will write ``due``."""
    times = {
        path.relative_to(folder).as_posix(): path.stat().st_mtime
        for pattern, start in _STARTS.get(study, {}).items()
        for path in folder.glob(pattern)
        # Any other ceilings may be a copy that the user keeps.
        if _starts_with(path, start) and (path.name in due or not pattern.startswith("ceilings"))
    }
    # Matplotlib draws other people's figures too, so there must be a table beside them.
    first = min((time for name, time in times.items() if name.endswith(".csv")), default=None)
    names = [] if first is None else [n for n in times if abs(times[n] - first) < _SECONDS_APART]
    if study == "encoding":
        names += _find_models(folder, "scores.csv" in times)
    return names


def find_study_file(folder: Path, given: Path | None) -> Path | str | None:
    """Name the study that ``settings.json`` shows a folder to belong to, if it is not ``given``."""
    if not _starts_with(path := folder / "settings.json", _STARTS["encoding"]["settings.json"]):
        return None
    if given is None:
        return "a study file"
    with suppress(ValueError, KeyError):
        settings = json.loads(path.read_bytes())
        files = {given, *given.parent.glob("*.toml"), *folder.parent.resolve().glob("*.toml")}
        owners = [file for file in sorted(files) if _describes(file, folder, settings)]
        return owners[0] if owners and given not in owners else None
    return None


def _describes(file: Path, folder: Path, settings: dict[str, object]) -> bool:
    def agree(stated: object, used: object) -> bool:
        if isinstance(stated, dict) and isinstance(used, dict):
            used = used | used.get("options", {})
            return all(agree(value, used[key]) for key, value in stated.items() if key in used)
        return type(stated) is not type(used) or stated == used

    with suppress(ValueError, OSError, TypeError):
        study = tomllib.loads(file.read_text("utf-8-sig"))
        output = (file.parent / Path(study.get("output", "results")).expanduser()).resolve()
        same = study.get("models") == settings["models"] and study.get("title") == settings["title"]
        return same and output == folder.resolve() and agree(study, settings)
    return False


def _starts_with(path: Path, start: str) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as file:
        text = file.read(_START_BYTES).decode("utf-8-sig", errors="replace")
    return re.match(start, text.replace("\r\n", "\n"), re.DOTALL) is not None


def _find_models(folder: Path, scored: bool) -> list[str]:
    """Name the saved models that the scores list, or whose fits are in the store."""
    fits = set()
    if scored:
        with suppress(ValueError):
            table = read_table(folder / "scores.csv", text=["subject", "model"])
            fits = set(zip(table["subject"], table["model"], strict=True))
    stored = {path.name.rpartition("-")[0] for path in folder.glob("store/encoding-*.npz")}
    names = []
    for path in folder.glob("models/*/*.trf.npz"):
        subject, model = unquote(path.name.removesuffix(".trf.npz")), unquote(path.parent.name)
        pieces = {
            re.sub(r"[^A-Za-z0-9+-]+", "_", f"encoding-{subject}-{kind}-{model}")[:120]
            for kind in ("model", "kernels")
        }
        known = (subject, model) in fits or pieces & stored
        if known and _starts_with(path, r'PK.*?"format": "skstrf-trf"'):
            names.append(path.relative_to(folder).as_posix())
    return names
