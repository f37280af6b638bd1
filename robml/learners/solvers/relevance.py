"""What each column says about the label by itself."""

import numpy as np
from scipy.special import fdtrc

from robml.numerics import Array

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
