from ._fits import run_study as run_study
from ._init import write_study_file as write_study_file
from ._plan import read_plan as read_plan
from ._run import run_plan as run_plan
from ._run import run_study_file as run_study_file
