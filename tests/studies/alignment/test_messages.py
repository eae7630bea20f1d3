"""What the study says about options that do not apply, and ceilings that do not exist."""

import numpy as np
import pandas as pd

from skstrf._cli import main
from skstrf.studies.alignment._figures import _ceilings


def test_options_of_ds002236_are_named_as_they_were_typed(capsys):
    own = ["align", "--patterns", "patterns.csv", "--stimuli", "stimuli.csv"]
    assert main([*own, "--no-realign", "--smoothing-fwhm", "4"]) == 1
    message = capsys.readouterr().err
    assert "Leave out --smoothing-fwhm, --no-realign" in message


def test_a_cell_without_a_ceiling_says_so():
    values = dict.fromkeys(["ceiling_lower", "noise_lower", "noise_threshold"], (0.1, np.nan))
    table = pd.DataFrame({"task": ["Phon", "Sem"], "session": "ses-9", **values})
    (text,) = _ceilings(table).axes[0].texts
    assert text.get_text() == "no ceiling" and text.get_position()[0] == 1
