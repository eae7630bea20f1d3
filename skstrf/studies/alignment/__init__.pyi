from ._ds002236 import ds002236_cells as ds002236_cells
from ._ds002236 import prepare_ds002236 as prepare_ds002236
from ._inputs import read_models as read_models
from ._models import check_trust as check_trust
from ._report import output_folder as output_folder
from ._run import check_settings as check_settings
from ._run import run_study as run_study
