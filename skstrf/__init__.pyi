from . import datasets as datasets
from . import exceptions as exceptions
from . import features as features
from . import fmri as fmri
from . import io as io
from . import metrics as metrics
from . import model_selection as model_selection
from . import nn as nn
from . import rsa as rsa
from . import stats as stats
from . import studies as studies
from . import viz as viz
from ._inputs import as_trials as as_trials
from ._trf import BandedRidgeTRFCV as BandedRidgeTRFCV
from ._trf import BayesianTRF as BayesianTRF
from ._trf import BoostingTRF as BoostingTRF
from ._trf import LaggedCCA as LaggedCCA
from ._trf import PopulationTRF as PopulationTRF
from ._trf import RidgeTRF as RidgeTRF
from ._trf import RidgeTRFCV as RidgeTRFCV
from ._trf import get_kernel as get_kernel
from ._trf import load_trf as load_trf
from ._trf import save_trf as save_trf

__version__: str
