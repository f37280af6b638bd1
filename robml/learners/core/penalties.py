"""The norms of M. A new one is a class here and a line in NORMS, and works with every loss.

On positive semidefinite matrices a norm is the largest ⟨Y, M⟩ over a convex set of Y. The solver needs only
the norm's value, the projection onto that set, and how far outside it a matrix lies.
"""

from typing import Protocol

import numpy as np

from robml.numerics import Array


class Norm(Protocol):
    rotation_invariant: bool  # if so, the optimum lies in the span of the training rows
    entrywise: bool  # if so, the solver may step each entry in its own units

    def value(self, M: Array) -> float: ...

    def dual(self, Y: Array) -> float:
        """The dual norm: at most 1 within the dual set."""
        ...

    def project(self, Y: Array) -> Array:
        """The nearest point of the dual set. Entries that it leaves as they are become zeros of M."""
        ...


class Frobenius:
    rotation_invariant = True
    entrywise = False

    def value(self, M: Array) -> float:
        return float(np.linalg.norm(M))

    def dual(self, Y: Array) -> float:
        return self.value(Y)

    def project(self, Y: Array) -> Array:
        return Y / max(1.0, self.value(Y))


class L1:
    rotation_invariant = False
    entrywise = True

    def value(self, M: Array) -> float:
        return float(np.abs(M).sum())

    def dual(self, Y: Array) -> float:
        return float(np.abs(Y).max())

    def project(self, Y: Array) -> Array:
        return np.clip(Y, -1.0, 1.0)


class L21:
    rotation_invariant = False
    entrywise = False

    def value(self, M: Array) -> float:
        return float(np.linalg.norm(M, axis=0).sum())

    def dual(self, Y: Array) -> float:
        return float(np.linalg.norm(Y, axis=0).max())

    def project(self, Y: Array) -> Array:
        return Y / np.maximum(1.0, np.sqrt(np.einsum("ij,ij->j", Y, Y)))


class Trace:
    rotation_invariant = True
    entrywise = False

    def value(self, M: Array) -> float:
        return float(np.trace(M))

    def dual(self, Y: Array) -> float:
        return float(np.linalg.eigvalsh(Y)[-1])

    def project(self, Y: Array) -> Array:
        return np.eye(len(Y))


NORMS: dict[str, Norm] = {"frobenius": Frobenius(), "l1": L1(), "l21": L21(), "trace": Trace()}
