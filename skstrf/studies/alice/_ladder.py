"""The paper's models, and the pairs of them that it compares."""

import tomllib
from collections.abc import Iterable
from importlib.resources import files
from types import MappingProxyType
from typing import NamedTuple

STUDY = files(__package__).joinpath("study.toml").read_text(encoding="utf-8")
N_BANDS = 8
# The features that make up each predictor.
PREDICTORS = {
    "envelope": ["envelope"],
    "onset_envelope": ["onset_envelope"],
    "spectrogram": [f"spectrogram{band}" for band in range(N_BANDS)],
    "onsets": [f"onsets{band}" for band in range(N_BANDS)],
    "word": ["word"],
    "content": ["content"],
    "function": ["function"],
}

#: The predictors of each model of the ladder.
MODELS = MappingProxyType(
    {name: tuple(own) for name, own in tomllib.loads(STUDY)["models"].items()}
)


class Comparison(NamedTuple):
    """A one-tailed test of a model's score against a baseline's, or against 0."""

    model: str
    baseline: str | None
    figure: str
    published: str

    @property
    def name(self) -> str:
        """The hypothesis, such as ``"acoustic+words > acoustic"``."""
        return f"{self.model} > {self.baseline or 0}"


COMPARISONS = (
    Comparison("envelope", None, "4B", "p < 0.001"),
    Comparison("envelope+onsets", "envelope", "4C", "p < 0.001"),
    Comparison("acoustic", "envelope+onsets", "4D", "p < 0.001"),
    Comparison("acoustic+words", "acoustic", "", ""),
    Comparison("acoustic+words", "words", "6A", "strong at anterior sensors"),
    Comparison("words+classes", "words", "6A", "p = 0.002"),
    Comparison("acoustic+words+classes", "acoustic+words", "6A", "p = 0.065"),
)

# The sensor that the paper plots.
FRONTOCENTRAL_SENSOR = "1"


def features_of(model: str) -> list[str]:
    """Name a model's features, in the order of its kernels."""
    return [feature for predictor in MODELS[model] for feature in PREDICTORS[predictor]]


def check_models(models: str | Iterable[str] | None) -> list[str]:
    """Return the chosen models in the ladder's order."""
    chosen = list(MODELS if models is None else [models] if isinstance(models, str) else models)
    if not chosen or not set(chosen) <= set(MODELS):
        raise ValueError(f"models must be among {list(MODELS)}; got {chosen}.")
    return [model for model in MODELS if model in chosen]
