"""What the Neuroprobe benchmark defines: tasks, tiers, regimes, and who trains for whom."""

import math
from collections.abc import Collection, Mapping, Sequence
from types import MappingProxyType

from .._utils import check_choice

Session = tuple[int, int]

PROTOCOL = "neuroprobe-0.1.8"
WINDOW = (0.0, 1.0)
WINDOW_SAMPLES = 2048
NOMINAL_SFREQ = 2048.0
# Seconds. A longer window was probably given in milliseconds or samples.
_LONGEST_WINDOW = 30
CROSS_SUBJECT_TRAIN: Session = (2, 4)

TASKS = (
    "onset",
    "speech",
    "volume",
    "delta_volume",
    "pitch",
    "word_index",
    "word_gap",
    "gpt2_surprisal",
    "word_head_pos",
    "word_part_speech",
    "word_length",
    "global_flow",
    "local_flow",
    "frame_brightness",
    "face_num",
)
LABEL_MODES = ("binary", "multiclass")
REGIMES = ("within-session", "cross-session", "cross-subject")


def _pairs(sessions: Mapping[int, Collection[int]]) -> tuple[Session, ...]:
    return tuple((subject, session) for subject in sessions for session in sessions[subject])


SESSIONS: Mapping[str, tuple[Session, ...]] = MappingProxyType(
    {
        "full": _pairs(
            {1: range(3), 2: range(7), 3: range(3), 4: range(3), 5: [0], 6: [0, 1, 4]}
            | {7: [0, 1], 8: [0], 9: [0], 10: [0, 1]}
        ),
        "lite": _pairs({1: [1, 2], 2: [0, 4], 3: [0, 1], 4: [0, 1], 7: [0, 1], 10: [0, 1]}),
        "nano": _pairs({1: [1], 2: [4], 3: [1], 4: [0], 7: [1], 10: [1]}),
    }
)

# Subject 6 has no session 2: the benchmark names it all the same, so (6, 0) cannot be tested.
_FULL_TRAIN = {1: (0, 1), 2: (4, 6), 3: (2, 1), 4: (2, 1), 6: (0, 2), 7: (1, 0), 10: (1, 0)}

_SPELLINGS = {regime.replace("-", ""): regime for regime in REGIMES} | dict(
    zip(("sssm", "ssdm", "dsdm"), REGIMES, strict=True)
)


def check_regime(regime: object) -> str:
    """Return the regime's name, given any of the spellings that Neuroprobe's tools use."""
    key = "".join(filter(str.isalpha, str(regime).lower()))
    return _SPELLINGS.get(key) or check_choice(
        regime, "regime", (*REGIMES, "SS-SM", "SS-DM", "DS-DM")
    )


def check_session(subject: int, session: int, tier: str) -> Session:
    """Return ``(subject, session)`` as plain integers if the tier has that recording."""
    valid = SESSIONS[check_choice(tier, "tier", SESSIONS)]
    if (subject, session) not in valid:
        raise ValueError(
            f"The {tier} tier has no subject {subject!r}, session {session!r}. "
            f"Its (subject, session) pairs are: {format_sessions(valid)}."
        )
    return int(subject), int(session)


def check_window(window: Sequence[float]) -> tuple[int, int]:
    """Turn (start, stop) in the benchmark's seconds into a shift and a length in samples."""
    try:
        start, stop = (float(time) * NOMINAL_SFREQ for time in window)
    except (TypeError, ValueError):
        start = stop = math.nan
    if isinstance(window, str) or not 1 <= stop - start <= _LONGEST_WINDOW * NOMINAL_SFREQ:
        raise ValueError(
            f"window must be (start, stop) in seconds from a word's onset, such as (-0.5, 1.5), "
            f"and last from one sample to {_LONGEST_WINDOW} s; got {window!r}."
        )
    # Windows of equal duration get equal lengths, wherever they start.
    return round(start), round(stop - start)


def format_sessions(sessions: Collection[Session]) -> str:
    """List sessions for a message."""
    return ", ".join(map(str, sessions))


def recording_name(recording: Session) -> str:
    """Name a recording as BrainTreebank does."""
    return "sub_{}_trial{:03}".format(*recording)


def true_sfreq(subject: int) -> float:
    """Return the rate at which a subject was really recorded, in Hz."""
    return 1024.0 if subject == 9 else NOMINAL_SFREQ


def _training_session(test: Session, regime: str, tier: str) -> Session | None:
    subject = test[0]
    if regime == "within-session":
        return test
    if regime == "cross-subject":
        return None if subject == CROSS_SUBJECT_TRAIN[0] else CROSS_SUBJECT_TRAIN
    if tier == "full":
        candidates = [(subject, session) for session in _FULL_TRAIN.get(subject, ())]
    else:
        candidates = [pair for pair in SESSIONS[tier] if pair[0] == subject]
    return next((pair for pair in candidates if pair != test and pair in SESSIONS[tier]), None)


def scored_sessions(regime: str, tier: str) -> tuple[Session, ...]:
    """Return the sessions that can be tested in a regime and tier."""
    sessions = SESSIONS[check_choice(tier, "tier", SESSIONS)]
    valid = tuple(test for test in sessions if _training_session(test, regime, tier))
    if not valid:
        raise ValueError(
            f"Neuroprobe defines no {regime} split in the {tier} tier, which has one session per "
            "subject. Use the within-session or cross-subject regime, or the lite or full tier."
        )
    return valid


def training_session(test: Session, regime: str, tier: str) -> Session:
    """Return the session that trains for ``test``, or list the sessions that can be tested."""
    valid = scored_sessions(regime, tier)
    train = _training_session(test, regime, tier)
    if train is None:
        reason = (
            "subject 2 is the training subject"
            if regime == "cross-subject"
            else "it has no training session"
        )
        raise ValueError(
            f"Neuroprobe defines no {regime} split that tests subject {test[0]}, session "
            f"{test[1]}: {reason}. In the {tier} tier you can test these (subject, session) "
            f"pairs: {format_sessions(valid)}."
        )
    return train
