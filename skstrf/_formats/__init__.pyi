from .sounds import audio_duration as audio_duration
from .sounds import read_audio as read_audio
from .tables import read_table as read_table
from .tables import write_table as write_table
from .text import read_text as read_text
from .textgrids import PAUSES as PAUSES
from .textgrids import read_textgrid as read_textgrid
from .textgrids import textgrid_tiers as textgrid_tiers
