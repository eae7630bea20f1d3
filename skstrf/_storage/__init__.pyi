from .archives import DAMAGE as DAMAGE
from .archives import decode as decode
from .archives import encode as encode
from .archives import read_file as read_file
from .archives import write_file as write_file
from .store import ResultStore as ResultStore
from .store import fingerprint as fingerprint
