from skstrf.features import (
    AdapTrans,
    Cohort,
    Envelope,
    ERBSpectrogram,
    EventImpulses,
    GammatoneSpectrogram,
    LanguageModelAnnotator,
    OnsetDetector,
    PhoneticFeatures,
    Pitch,
)

from . import TIME_ORDER, Case

# The checks expect one row out for each row in, and their numbers are not scaled like audio.
AUDIO = {"sfreq": 1000, "sfreq_out": 1000, "full_scale": 100}

CASES = [
    Case(GammatoneSpectrogram(n_filters=4, n_bands=2, output="both", **AUDIO), TIME_ORDER),
    Case(ERBSpectrogram(n_bands=2, n_fft=32, **AUDIO), TIME_ORDER),
    Case(Envelope(**AUDIO), TIME_ORDER),
    Case(OnsetDetector(1000), TIME_ORDER),
    Case(AdapTrans(100), TIME_ORDER),
    Case(Pitch(fmin=100, fmax=200, **AUDIO), requires="librosa"),  # these numbers have no voice
    Case(EventImpulses()),
    Case(PhoneticFeatures()),
    Case(Cohort()),
    Case(LanguageModelAnnotator()),
]
