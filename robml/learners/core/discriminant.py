"""What columns say about the label: each by itself, and together as a shrunk linear discriminant.

References
----------
O. Ledoit and M. Wolf. A well-conditioned estimator for large-dimensional covariance matrices. Journal of
Multivariate Analysis 88(2), 2004.
"""

import numpy as np
import scipy.sparse
from scipy.special import fdtrc

from robml.numerics import Array
from robml.numerics.threads import map_in_order

SIGNIFICANCE = 0.05


def f_statistics(X: Array, labels: Array) -> Array:
    """Each column's variance between classes over its variance within them, up to a common factor."""
    sizes = np.bincount(labels)
    means = np.zeros((len(sizes), X.shape[1]))
    np.add.at(means, labels, X / sizes[labels, None])
    between = sizes @ (means - X.mean(axis=0)) ** 2
    within = np.sum((X - means[labels]) ** 2, axis=0)
    return between / np.maximum(within + 1e-14 * between, np.finfo(float).tiny)


class ExtendedBIC:
    """price·ln C(q, k)/rows, for keeping k of the q columns that may be noise: the extra term of the extended BIC.

    Those are the columns whose F test is not significant after Bonferroni's correction.

    References
    ----------
    J. Chen and Z. Chen. Extended Bayesian information criteria for model selection with large model spaces.
    Biometrika 95(3), 2008.
    """

    def __init__(self, X: Array, labels: Array, price: float) -> None:
        (n, p) = X.shape
        classes = int(labels.max()) + 1
        p_values = fdtrc(classes - 1, n - classes, f_statistics(X, labels) * (n - classes) / (classes - 1))
        self.suspects = ~(p_values < SIGNIFICANCE / p)
        k = np.arange(1, self.suspects.sum() + 1)
        # Held at its peak beyond q/2, so that keeping more never costs less.
        self._charges = price / n * np.append(0.0, np.cumsum(np.maximum(np.log((len(k) - k + 1) / k), 0.0)))

    def __call__(self, kept: Array) -> float:
        return float(self._charges[self.suspects[kept].sum()])


LEAST_SHRINKAGE = 1e-3
CHUNK_ROWS = 5000


def class_means(X: Array, labels: Array) -> Array:
    sizes = np.bincount(labels)
    averaging = scipy.sparse.csr_array(((1 / sizes[labels]).astype(X.dtype), (labels, np.arange(len(labels)))))
    return averaging @ X


def shrunk_discriminant(X: Array, labels: Array, floor: float = 0.0) -> Array:
    """Whiten by Ledoit and Wolf's covariance within classes, and weigh by the fourth root of that of the means.

    A `floor`, relative to the mean variance between classes, keeps the other directions faintly.
    """
    n, p = X.shape
    means = class_means(X, labels)

    def moments(start: int) -> tuple[Array, float]:
        residuals = X[start : start + CHUNK_ROWS] - means[labels[start : start + CHUNK_ROWS]]
        squares = np.einsum("ij,ij->i", residuals, residuals).astype(np.float64)
        return (residuals.T @ residuals).astype(np.float64) / n, float(squares @ squares) / n

    within = np.zeros((p, p))
    fourth = 0.0
    for scatter, power in map_in_order(moments, range(0, n, CHUNK_ROWS)):
        within += scatter
        fourth += power
    level = np.trace(within) / p
    # The share of the covariance's distance from a multiple of the identity that is sampling error.
    error = (fourth - np.vdot(within, within)) / n
    shrinkage = np.clip(error / max(np.vdot(within, within) - p * level**2, 1e-300), LEAST_SHRINKAGE, 1.0)
    variances, axes = np.linalg.eigh(within)
    spread = (1 - shrinkage) * np.maximum(variances, 0) + shrinkage * level + 1e-9 * float(np.vdot(X, X)) / X.size
    whitening = (axes / np.sqrt(spread)).T
    shares = np.bincount(labels) / n
    weighted = ((means - shares @ means) * np.sqrt(shares)[:, None]) @ whitening.T
    between, directions = np.linalg.eigh(weighted.T @ weighted)
    rank = min(len(means) - 1, p)
    weights = np.maximum(between[::-1], 0) + floor * between[::-1][:rank].mean()
    kept = p if floor else rank
    return (directions[:, ::-1][:, :kept] * weights[:kept] ** 0.25).T @ whitening
