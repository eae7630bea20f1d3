from skstrf import BayesianTRF

from . import TIME_ORDER, Case

CASES = [Case(BayesianTRF(0, 2, 1), TIME_ORDER)]
