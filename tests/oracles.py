"""The learners' objectives, written out term by term, in NumPy and for CVXPY."""

import cvxpy as cp
import numpy as np

NORMS = {
    "frobenius": lambda M: cp.norm(M, "fro"),
    "l1": lambda M: cp.sum(cp.abs(M)),
    "l21": lambda M: cp.sum(cp.norm(M, 2, axis=0)),
    "trace": cp.trace,
}


def quadratic_forms(left, right, M):
    return np.einsum("ik,il->ikl", left, right).reshape(len(left), -1) @ cp.vec(M, order="C")


def triplet_gaps(X, triplets, M):
    """d(i,j) − d(i,k) for each triplet."""
    i, j, k = np.transpose(triplets)
    near, far = X[i] - X[j], X[i] - X[k]
    outer = np.einsum("ik,il->ikl", near, near) - np.einsum("ik,il->ikl", far, far)
    return outer.reshape(len(i), -1) @ cp.vec(M, order="C")


def nearest_targets(X, y, k=3):
    lengths = np.linalg.norm(X[:, None] - X, axis=2)
    return [(i, j) for i in range(len(y)) for j in [j for j in np.argsort(lengths[i]) if j != i and y[j] == y[i]][:k]]


def against_other_classes(pairs, y):
    return [(i, j, k) for i, j in pairs for k in np.flatnonzero(y != y[i])]


def lmnn_objective(X, y, strength, k=3):
    targets = nearest_targets(X, y, k)
    gaps = np.array([X[i] - X[j] for i, j in targets])

    def objective(M):
        push = cp.sum(cp.pos(1 + triplet_gaps(X, against_other_classes(targets, y), M)))
        return (cp.sum(quadratic_forms(gaps, gaps, M)) + push) / (2 * len(y) * k) + strength * cp.sum_squares(M)

    return objective


def pair_objective(X, y, norm, strength, loss="hinge", form="mahalanobis"):
    i, j = np.triu_indices(len(y))
    signs, weights = np.where(y[i] == y[j], 1.0, -1.0), np.where(i == j, 1.0, 2.0) / len(y) ** 2

    def objective(M):
        if form == "bilinear":
            margins = cp.multiply(signs, quadratic_forms(X[i], X[j], M) - 1)
        else:
            margins = cp.multiply(signs, 1 - quadratic_forms(X[i] - X[j], X[i] - X[j], M))
        return weights @ (cp.pos(1 - margins) if loss == "hinge" else cp.logistic(-margins)) + strength * NORMS[norm](M)

    return objective


def triplet_objective(X, y, norm, strength, triplets="all"):
    pairs = nearest_targets(X, y) if triplets == "neighbors" else np.argwhere(y[:, None] == y)
    chosen = against_other_classes(pairs, y)
    return lambda M: cp.sum(cp.pos(1 + triplet_gaps(X, chosen, M))) / len(chosen) + strength * NORMS[norm](M)


def itml_objective(X, y, learner, prior):
    first, second = learner.pairs_.T
    gaps, similar = X[first] - X[second], y[first] == y[second]
    limits, signs = np.where(similar, *learner.bounds_), np.where(similar, 1.0, -1.0)
    M, ratios = cp.Variable(prior.shape, PSD=True), cp.Variable(len(gaps))
    divergence = cp.trace(np.linalg.inv(prior) @ M) - cp.log_det(M) + np.linalg.slogdet(prior)[1] - len(prior)
    slack = learner.gamma * cp.sum(ratios - cp.log(ratios) - 1)
    within = cp.multiply(signs, quadratic_forms(gaps, gaps, M) / limits - ratios) <= 0
    problem = cp.Problem(cp.Minimize(divergence + slack + learner.strength * cp.sum_squares(M)), [within])
    return problem.solve(solver="CLARABEL"), M.value


def optimum(objective, size, largest=None, solver="CLARABEL", **settings):
    M = cp.Variable((size, size), PSD=True)
    limits = [] if largest is None else [M << largest * np.eye(size)]
    return cp.Problem(cp.Minimize(objective(M)), limits).solve(solver=solver, **settings), M.value


def value(objective, M):
    return float(objective(cp.Constant(M)).value)
