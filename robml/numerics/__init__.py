"""Array tools that every layer may use: compilation, blocks of rows, row order and k-NN."""

from typing import Any

import numpy as np

Array = np.ndarray[Any, np.dtype[Any]]
