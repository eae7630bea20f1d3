"""Every key of a study file, with its type, its default and its help.

The checks, the comments that ``skstrf init`` writes, and ``settings.json`` all come from here.
"""

# ruff: noqa: RUF009  (`key` returns a dataclass field.)

from dataclasses import dataclass, field, fields
from typing import Annotated, Any, Literal

from . import values as v

_RECORDINGS, _BIDS, _FMRI = ("bids", "files", "fmriprep"), ("bids", "fmriprep"), ("fmriprep",)
_SENSORS = ("bids", "cnd", "files")


def key(
    help: str, default: Any = None, *, required: bool = False, only: tuple[str, ...] = ()
) -> Any:
    """Declare a key. ``only`` has the formats that know it, if not all do."""
    return field(
        default_factory=lambda: default.copy() if isinstance(default, list | dict) else default,
        metadata={"help": help, "required": required, "only": only},
    )


@dataclass
class DataKeys:
    """``[data]``. The readers' arguments have these names, but that ``channels`` is ``picks``."""

    format: Literal["bids", "cnd", "files", "fmriprep"] = key("the folder's layout", required=True)
    path: v.PathText = key("the folder of the data", ".")
    task: v.Labels | None = key("one task, or a list", only=_BIDS)
    sessions: v.Labels | None = key("the sessions to use", only=_BIDS)
    datatype: Literal["eeg", "meg", "ieeg"] | None = key("if the task has several", only=("bids",))
    entities: v.Entities | None = key("further parts of the names to select by", only=_BIDS)
    recordings: v.PathText | None = key("the files, with {subject} in the path", only=("files",))
    subjects: v.Labels | None = key("the subjects to use")
    exclude: v.Labels | None = key("subjects to leave out")
    participants: v.PathText | None = key("a table with the column participant_id")

    stimuli: v.PathText | None = key("the folder of sounds")
    trials: v.PathText | None = key("your own table, with a row for each trial", only=_RECORDINGS)
    start: v.Rows | Literal["recording"] | None = key(
        'the rows of events that start a trial, or "recording"', only=_RECORDINGS
    )
    sound: v.Template | Literal[False] | None = key(
        "each trial's sound, with {columns} of its row; false for none", only=_RECORDINGS
    )
    duration: v.Positive | Literal["sound", "events"] | None = key(
        'each trial\'s seconds, or "sound" or "events"', only=_RECORDINGS
    )
    overlapping: Literal["error", "ignore"] = key(
        "what a row does that starts while a trial is playing", "error", only=_RECORDINGS
    )
    columns: v.Recodings | None = key("further columns, each recoded from another")
    sound_variable: v.Text | None = key("which array of a sound's file", only=_RECORDINGS)
    sound_sfreq: v.Positive | None = key("the rate of sounds that are arrays", only=_RECORDINGS)
    trial_types: v.Names | None = key("keep the sounds of these trial types", only=_BIDS)
    sounds: v.Sounds = key("which mark starts which sound", {}, only=("cnd", "files"))
    ignore_marks: v.Labels = key("marks that start no trial", [], only=("files",))

    channels: v.Names | None = key("the channels' names, or their type", only=_SENSORS)
    bad_channels: v.NamesBySubject = key("further bad channels, by subject", {}, only=_SENSORS)
    interpolate: v.Flag = key(
        "fill in bad EEG or MEG channels from the others", False, only=_SENSORS
    )
    montage: v.Text | None = key("one of MNE's montages", only=_SENSORS)
    reference: v.Names | None = key('"average", or a list of channels', only=_SENSORS)
    sfreq: v.Positive | None = key("resample, in Hz")
    band: v.Band | None = key("filter, in Hz", only=_SENSORS)
    amplitude: v.Band | None = key("analyse this band's amplitude, in Hz", only=("bids", "files"))
    trigger_delay: v.Seconds | v.SecondsBySubject = key(
        "how late the triggers come, in seconds", 0, only=_SENSORS
    )

    derivatives: v.PathText = key(
        "fMRIPrep's output, from path", "derivatives/fmriprep", only=_FMRI
    )
    space: v.Text | None = key("one of fMRIPrep's output spaces", only=_FMRI)
    mask: v.PathText | None = key("analyse only these voxels", only=_FMRI)
    atlas: v.PathText | None = key("analyse its regions' means, as channels", only=_FMRI)
    confounds: v.Names | None = key("removed from each run", only=_FMRI)
    tail: v.Seconds = key("the seconds that are kept after each stimulus", 10, only=_FMRI)


@dataclass
class PredictorKeys:
    """A line of ``[predictors]``. Its `Kind` says which of the keys after ``tmax`` it knows."""

    kind: v.Text = key("what is computed", required=True)
    tmin: v.Seconds | None = key("its own first lag")
    tmax: v.Seconds | None = key("its own last lag")
    sound: v.Template | None = key("its own sound, such as another talker's")
    channel: Annotated[int, v.whole(0)] | v.Template | None = key("the sound's channel, from 0")
    file: v.Template | None = key("the file that holds it")
    stimulus_column: v.Text | None = key("the column of that file that names each row's stimulus")
    columns: v.Names | None = key("the columns that give the impulses' heights or categories")
    n_components: Annotated[int, v.whole(1)] | None = key("principal components to keep")
    of: v.Text | None = key("the predictor that it is made from")
    weights: v.Numbers | None = key("what each of its columns is multiplied by")
    band: v.Band | None = key("filter it, in Hz")
    variable: v.Text | None = key("which array of the file")
    sfreq: v.Positive | None = key("the array's rate, or the speech model's, in Hz")
    name: v.Text | None = key("the CND feature set")
    #: The arguments of its transformer.
    options: dict[str, Any] = field(default_factory=dict)


@dataclass
class EstimatorKeys:
    """``[estimator]``."""

    kind: Literal["ridge", "banded", "boosting", "bayesian"] = key(
        '"ridge", "banded", "boosting" or "bayesian"', "ridge"
    )
    direction: Literal["forward", "backward"] = key('"backward" decodes the predictors', "forward")
    tmin: v.Seconds = key("the first lag, in seconds after the stimulus", required=True)
    tmax: v.Seconds = key("the last lag", required=True)
    balance: v.Flag = key("give each predictor a variance of 1 over all its columns", False)
    #: Further arguments of the estimator.
    options: dict[str, Any] = field(default_factory=dict)


@dataclass
class ValidationKeys:
    """``[validation]``."""

    cv: Annotated[int, v.whole(2)] = key("the number of folds", 5)
    hold_out: Literal["auto", "stimuli", "time"] = key("whole stimuli, or blocks of time", "auto")
    test: v.Labels = key("score on these stimuli alone; their repeats give the ceiling", [])
    scoring: Literal["corrcoef", "fve"] = key("Pearson r, or R²", "corrcoef")
    pool: v.Flag = key("also score the joined folds, and average their kernels", False)
    baseline: v.Text | v.Baselines | None = key("one model from which to measure every gain")


@dataclass
class StatisticsKeys:
    """``[statistics]``."""

    groups: v.Names = key("columns of the participants' table that hold labels", [])
    covariates: v.Names = key("columns that hold quantities", [])
    within: v.Names | v.Levels = key("columns of the table of trials that hold conditions", [])
    correction: Literal["cluster", "tfce", "max", "fdr"] = key("over channels and lags", "cluster")
    n_permutations: Annotated[int, v.whole(20)] = key("for each test", 5000)


@dataclass
class KernelKeys:
    """``[kernels]``."""

    models: v.Names | None = key("whose kernels to show and test")
    channels: v.Names | v.NamesByPredictor | None = key("to draw and to measure peaks at")
    # On real speech EEG, the N1 of the group's kernel fades above 0.1, and ripples grow below 0.01.
    alpha: v.Positive | Literal["own"] = key("the kernels' penalty, per sample", 0.03)
    peaks: v.Windows | None = key("windows in seconds")
    contrasts: v.Pairs = key("pairs of predictors whose kernels are compared", [])


@dataclass
class DecodingKeys:
    """``[decoding]``."""

    attention: v.Names = key("the attended predictor, and then the ignored ones", [])
    windows: v.Durations = key("the lengths of the decision windows, in seconds", [1, 2, 5, 10])


@dataclass
class Study:
    """The whole file: the keys at its top, and its tables."""

    output: v.PathText = key("the output folder", "results")
    title: v.Text | None = key("the report's title")
    random_state: Annotated[int, v.whole(0)] = key("seeds the permutations", 0)
    data: DataKeys = field(default_factory=DataKeys)
    estimator: EstimatorKeys = field(default_factory=EstimatorKeys)
    validation: ValidationKeys = field(default_factory=ValidationKeys)
    statistics: StatisticsKeys = field(default_factory=StatisticsKeys)
    kernels: KernelKeys = field(default_factory=KernelKeys)
    decoding: DecodingKeys = field(default_factory=DecodingKeys)
    regions: dict[str, list[str]] = field(default_factory=dict)
    predictors: dict[str, PredictorKeys] = field(default_factory=dict)
    models: dict[str, list[str]] = field(default_factory=dict)


#: The tables whose keys are fixed.
TABLES: dict[str, type] = {
    own.name: own.type for own in fields(Study) if isinstance(own.type, type)
}


def describe_key(table: str, name: str) -> str:
    """Return a key's help. The table "" is the top of the file."""
    keys = {"": Study, "predictors": PredictorKeys, **TABLES}[table]
    return next(own.metadata["help"] for own in fields(keys) if own.name == name)
