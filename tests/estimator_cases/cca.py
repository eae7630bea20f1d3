from skstrf import LaggedCCA

from . import TIME_ORDER, Case

CASES = [Case(LaggedCCA(-2, 0, 1, stimulus_tmin=-1, stimulus_tmax=1, n_components=1), TIME_ORDER)]
