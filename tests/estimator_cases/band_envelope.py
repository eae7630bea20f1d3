from skstrf.features import BandEnvelope

from . import TIME_ORDER, Case

CASES = [Case(BandEnvelope(100, band=(20, 40)), TIME_ORDER)]
