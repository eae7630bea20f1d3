from ._ladder import MODELS as MODELS
from ._predictors import make_predictors as make_predictors
from ._run import run_study as run_study
