from ._ceiling import normalized_corrcoef as normalized_corrcoef
from ._ceiling import signal_power as signal_power
from ._inputs import read_pair as read_pair
from ._rsa_scorer import make_rsa_scorer as make_rsa_scorer
from ._scorer import make_trf_scorer as make_trf_scorer
from ._scores import corrcoef as corrcoef
from ._scores import fve as fve
from ._scores import proportion_explained as proportion_explained
