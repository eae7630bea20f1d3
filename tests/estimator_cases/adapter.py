from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler

from skstrf.features import TrialAdapter

from . import Case

CASES = [Case(TrialAdapter(StandardScaler())), Case(TrialAdapter(Ridge()))]
