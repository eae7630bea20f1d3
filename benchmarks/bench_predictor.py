"""predictor_test beside one cross-validation, on subjects of the reference workload."""

import time
from collections.abc import Mapping
from functools import partial

import numpy as np
from _common import SFREQ, TMAX, TMIN, TRIAL_LENGTHS, reference_workload, report, start, timed

from skstrf import RidgeTRFCV
from skstrf.stats import compare_models, predictor_test


class Listeners(Mapping):
    """One simulated recording, with each subject's channels in another order and its own bad spans.

    Neither function looks for equal responses, so this costs them as much as new subjects would.
    """

    def __init__(self, y, count, n_spans):
        self.y, self.count, self.n_spans = y, count, n_spans

    def __len__(self):
        return self.count

    def __iter__(self):
        return iter(range(self.count))

    def __getitem__(self, subject):
        rng, trials = np.random.default_rng(subject), [np.roll(t, subject, axis=1) for t in self.y]
        for trial in trials:
            for first in rng.integers(len(trial), size=self.n_spans):
                trial[first : first + SFREQ] = np.nan
        return trials


def add_arguments(parser):
    parser.add_argument("--subjects", type=int, default=30)
    parser.add_argument("--bad-spans", type=int, default=0, help="of 1 s, in each subject's trials")


if __name__ == "__main__":
    args = start(__doc__, add_arguments)
    X, y = reference_workload(TRIAL_LENGTHS[:6], 3, 4) if args.quick else reference_workload()
    subjects = Listeners(y, 2 if args.quick else args.subjects, args.bad_spans)
    window = {"tmin": TMIN, "tmax": TMAX, "sfreq": SFREQ}
    cpu = partial(timed, clock=time.process_time)
    ours, _ = cpu(lambda: predictor_test(X, subjects, added=[0], progress=False, **window))
    models = {"full": RidgeTRFCV(**window, cv=4, search="fast")}
    theirs, _ = cpu(lambda: compare_models(models, X, subjects, cv=5, progress=False))
    report("One predictor of all", ours, "one cross-validation", theirs, floor=1)
