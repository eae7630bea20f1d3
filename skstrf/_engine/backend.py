"""Where the many-channel solvers compute: in NumPy, or in PyTorch on any of its devices."""

from typing import TYPE_CHECKING, Any, TypeAlias, Union

import numpy as np
from numpy.typing import DTypeLike
from scipy import linalg

from .._utils import import_optional

if TYPE_CHECKING:
    import torch

#: A PyTorch device, or its name.
Device: TypeAlias = Union[str, "torch.device"]
#: An array of a backend's namespace.
Array = Any


class Backend:
    """An array-API namespace, a device and a working precision.

    Parameters
    ----------
    device : str, torch.device or None
        None for NumPy, or a PyTorch device such as ``"cuda"`` or ``"cpu"``.
    dtype : np.float32 or np.float64
        The precision of products with the channels. Factorisations are always in float64.

    Attributes
    ----------
    xp : module
        The namespace.
    """

    def __init__(self, device: Device | None = None, dtype: type = np.float64) -> None:
        self.dtype, self.device = np.dtype(dtype), device
        self.xp: Any = np
        if device is not None:
            torch = import_optional("torch", extra="torch")
            from array_api_compat import array_namespace

            try:
                self.xp = array_namespace(probe := torch.zeros(1, device=device).double())
                self.get(probe)
            except (RuntimeError, TypeError, AssertionError, ImportError) as error:
                reason = str(error).partition("\n")[0].partition(". ")[0]
                raise ValueError(
                    f"device={device!r} cannot be used ({reason}). Give a PyTorch device that has "
                    'float64, such as "cuda", or None for NumPy.'
                ) from error

    def put(self, array: Array, dtype: DTypeLike | None = None) -> Array:
        """Move ``array`` to the device as the NumPy ``dtype``, by default the working one."""
        name = np.dtype(dtype or self.dtype).name
        if self.device is not None and isinstance(array, np.ndarray):
            # PyTorch takes neither negative strides nor read-only memory.
            array = np.require(array, requirements=("C", "W"))
        return self.xp.asarray(array, dtype=getattr(self.xp, name), device=self.device)

    def get(self, array: Array) -> np.ndarray:
        """Bring ``array`` back as a NumPy array."""
        return array if self.device is None else array.cpu().numpy()

    def eigh(self, matrix: Array) -> tuple[Array, Array]:
        """Return a Gram matrix's eigenvalues, ascending, and eigenvectors; spoils ``matrix``."""
        if self.device is None:
            values, vectors = linalg.eigh(
                matrix.T, driver="evd", overwrite_a=True, check_finite=False
            )
        else:
            values, vectors = self.xp.linalg.eigh(matrix)
        # Rounding leaves the eigenvalues of a singular matrix on either side of zero.
        return self.xp.clip(values, 0, None), vectors
