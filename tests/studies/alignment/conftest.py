import numpy as np
import pandas as pd
import pytest

from skstrf.fmri import Patterns
from tests.datasets.ds002236.conftest import metadata, one_child  # noqa: F401

WORDS = """cat window sun elephant bread river mountain egg table umbrella dog garden pencil
    banana sky forest key butterfly milk ocean shoe camera rain tiger"""


@pytest.fixture(scope="session")
def toy():
    """Simulated: 24 words in two runs, and two cells of four subjects that follow `features`."""
    rng = np.random.default_rng(0)
    words = WORDS.split()
    stimuli = pd.DataFrame({"stimulus": words, "text": words, "condition": list("xyz") * 8})
    features = np.column_stack([2 * np.eye(3)[np.arange(24) % 3], rng.normal(size=(24, 4))])

    def subject(strength):
        values = strength * features @ rng.normal(size=(7, 40)) + rng.normal(size=(24, 40))
        return Patterns(values, words, runs=np.repeat([1, 2], 12), covariance=np.eye(24))

    def group(strength):
        return {("words", age): {f"{age}{i}": subject(strength) for i in range(4)} for age in "ab"}

    return {
        "stimuli": stimuli,
        "features": pd.DataFrame(features, index=stimuli["stimulus"]).add_prefix("unit"),
        "signal": group(0.4),
        "noise": group(0.0),
    }
