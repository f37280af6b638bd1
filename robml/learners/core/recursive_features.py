"""The metric of a recursive feature machine: the directions in which a kernel fit changes.

References
----------
A. Radhakrishnan, D. Beaglehole, P. Pandit and M. Belkin. Mechanism for feature learning in neural networks and
backpropagation-free machine learning models. Science 383, 2024.
"""

import numpy as np

from robml.numerics import Array
from robml.numerics.distances import distances, kernel_values, median_distance
from robml.numerics.kernel_solve import solve_kernel

ROUNDS = 4
RIDGE = 0.01
BANDWIDTH = 2.0  # in median distances


def outer_product(Z: Array, Y: Array, diagonal: bool = False, weights: Array | None = None) -> Array:
    """Σ ∇f(zᵢ)∇f(zᵢ)ᵀ, up to a factor, for the Laplace-kernel ridge fit f of Y on Z; or only its diagonal.

    With W = K/distance and coefficients α, output c has the gradients (diag(Wα_c) − W·diag(α_c))·Z.
    """
    squares = distances(Z, Z)
    bandwidth = BANDWIDTH * median_distance(squares)
    K = kernel_values(squares, "laplace", bandwidth)
    lengths = np.sqrt(squares)
    # The kernel has no gradient at its peak.
    W = np.divide(K, lengths, out=np.zeros_like(K), where=lengths > 1e-5 * bandwidth)
    np.fill_diagonal(K, 1 + (RIDGE if weights is None else RIDGE / weights))
    alpha = solve_kernel(K, Y)
    sums = W @ alpha
    if Y.shape[1] * Z.shape[1] <= len(Z):
        gradients = sums[:, :, None] * Z[:, None] - (W @ (alpha[:, :, None] * Z[:, None]).reshape(len(Z), -1)).reshape(
            len(Z), Y.shape[1], -1
        )
        left = right = gradients.reshape(-1, Z.shape[1])
    else:
        # Summed over the outputs first, which costs n³ whatever their number.
        cross = W * (sums @ alpha.T)
        middle = (W.T @ W) * (alpha @ alpha.T) - cross - cross.T
        middle[np.diag_indices(len(Z))] += np.einsum("ic,ic->i", sums, sums)
        left = Z
        right = middle @ Z
    return np.einsum("ij,ij->j", left, right) if diagonal else left.T @ right


def recursive_features(X: Array, Y: Array, rounds: int = ROUNDS, weights: Array | None = None) -> Array:
    """L, after rounds that each set M to the square root of the gradients' outer product. X and Y are centred."""
    L = np.eye(X.shape[1], dtype=X.dtype)
    for _ in range(rounds):
        values, axes = np.linalg.eigh(L.T @ outer_product(X @ L.T, Y, weights=weights) @ L)
        if not values[-1] > 0:
            break  # the fit is flat
        L = (axes * np.maximum(values / values[-1], 0.0) ** 0.25).T
    return L


def recursive_weights(X: Array, Y: Array) -> Array:
    """The same with a diagonal M, which is set to the outer product's diagonal itself. Returns L's diagonal."""
    roots = np.ones(X.shape[1])
    for _ in range(ROUNDS):
        weights = np.maximum(outer_product(X * roots, Y, diagonal=True), 0.0) * roots**2
        roots = np.sqrt(weights / weights.max())
    return roots
