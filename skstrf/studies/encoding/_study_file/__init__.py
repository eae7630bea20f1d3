"""The study file: its keys, and reading them."""

from .keys import DataKeys, PredictorKeys, Study, describe_key
from .kinds import ESTIMATORS, Kind
from .problems import Problems, suggest
from .reading import read_data_table, read_study_file

__all__ = [
    "ESTIMATORS",
    "DataKeys",
    "Kind",
    "PredictorKeys",
    "Problems",
    "Study",
    "describe_key",
    "read_data_table",
    "read_study_file",
    "suggest",
]
