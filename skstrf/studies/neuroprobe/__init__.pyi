from ._baselines import BASELINES as BASELINES
from ._baselines import make_baseline as make_baseline
from ._leaderboard import check_submitter as check_submitter
from ._leaderboard import write_leaderboard as write_leaderboard
from ._report import plot_scores as plot_scores
from ._report import published_scores as published_scores
from ._report import summarize as summarize
from ._run import run_study as run_study
