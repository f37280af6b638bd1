"""The negative log evidence of a Gaussian process, and its gradient.

References
----------
C. E. Rasmussen and C. K. I. Williams. Gaussian Processes for Machine Learning, section 5.4. MIT Press, 2006.
"""

from typing import NamedTuple

import numpy as np

from robml.numerics import Array
from robml.numerics.cholesky import inverse_factor
from robml.numerics.row_info import RowInfo
from robml.predictors.process import as_left, as_right, matern_parts


class Kernel(NamedTuple):
    """signal·Matérn(‖w∘(x − x′)‖) + ⟨v∘x, v∘x′⟩ + noise·I/weight + shared·[the same group]."""

    w: Array
    v: Array
    signal: float
    noise: float
    shared: float = 0.0

    def add_noise(self, K: Array, info: RowInfo) -> None:
        """Add what no new row shares with these: each one's own noise, and its group's."""
        K[np.diag_indices(len(K))] += self.noise if info.weights is None else self.noise / info.weights
        if info.groups is not None:
            K += K.dtype.type(self.shared) * (info.groups[:, None] == info.groups)


def evidence_loss(kernel: Kernel, X: Array, Y: Array, info: RowInfo) -> tuple[float, Kernel]:
    """½·yᵀK⁻¹y + ½·ln det K, as a mean over the columns y of Y; and its slope in the logarithm of each parameter.

    With α = K⁻¹Y and G = K⁻¹ − ααᵀ/outputs, a change dK changes the loss by ½⟨G, dK⟩.
    """
    Z = X * kernel.w.astype(X.dtype)
    V = X * kernel.v.astype(X.dtype)
    similarities, decay = matern_parts(as_left(Z), as_right(Z))
    K = V @ V.T
    K += X.dtype.type(kernel.signal) * similarities
    kernel.add_noise(K, info)
    T = inverse_factor(K)
    G = T.T @ T
    alpha = G @ Y
    value = 0.5 * np.vdot(Y, alpha) / Y.shape[1] - np.log(T.diagonal()).sum()
    G -= (alpha / Y.shape[1]) @ alpha.T if Y.shape[1] > 1 else alpha * alpha.T

    # Matérn's slope in the squared distance is −(3/2)·exp(−r), which makes the gradient a Laplacian product.
    W = np.multiply(decay, G, out=decay)
    laplacian = W.sum(axis=1) @ (Z * Z) - np.einsum("ij,ij->j", Z, W @ Z)
    own = G.diagonal() if info.weights is None else G.diagonal() / info.weights
    within_groups = 0.0 if info.groups is None else G.sum(where=info.groups[:, None] == info.groups)
    return float(value), Kernel(
        w=-3 * kernel.signal * laplacian,
        v=np.einsum("ij,ij->j", V, G @ V),
        signal=0.5 * kernel.signal * float(np.vdot(G, similarities)),
        noise=0.5 * kernel.noise * float(own.sum()),
        shared=0.5 * kernel.shared * float(within_groups),
    )
