"""Losses over the distances between training rows, which are sorted by class.

A loss sees a block of distances and overwrites it with their derivatives. `laplacian.py` turns those into
the gradient for any parametrisation, so every loss works with every penalty and solver.

A hinge max(0, t) is rounded off over |t| < smoothing/2; a smoothing of 0 gives the exact loss.
"""

from typing import Protocol

from robml.numerics import Array


class Loss(Protocol):
    similarity: bool  # whether it reads inner products, not squared distances
    n_anchors: int  # how many leading rows have terms of their own

    def block(self, values: Array, start: int, smoothing: float) -> tuple[float, float]:
        """Overwrite the values of rows `start`... with derivatives.

        Returns the block's share of the smoothed loss, and of the affine function that has these
        derivatives and lies below the exact loss everywhere (convex losses only).
        """
        ...
