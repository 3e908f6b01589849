"""Names for the kinds of array in use. Images are indexed (row, column)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Mask = NDArray[np.bool_]
Labels = NDArray[np.int32]
Shape = tuple[int, int]
Window = tuple[slice, slice]
