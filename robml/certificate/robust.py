"""Bellet & Habrard's bounds for a fit. They use M's spectral norm, which no other norm undercuts."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from robml import bounds
from robml.bounds.robust import GAMMA_GRID
from robml.certificate.evidence import Evidence, Finding, NotApplicable, View
from robml.numerics import Array
from robml.numerics.blocks import row_blocks, squared_distances, squared_norms
from robml.numerics.threads import map_in_order

AS_FITTED = View(projected=True, rescaled=False)
MAX_THRESHOLDS = 1 << 14


def _finding(bound: bounds.Bound, evidence: Evidence) -> Finding:
    return Finding(replace(bound, quantity=f"{bound.quantity}_in_ball"), *evidence.on_test(bound.quantity, AS_FITTED))


def _sizes(evidence: Evidence) -> dict[str, Any]:
    n, p = evidence.train.X.shape
    radius = evidence.support().radius
    norm = evidence.geometry().norm
    delta = evidence.settings.delta
    return {"rows": n, "classes": evidence.n_classes, "features": p, "radius": radius, "norm": norm, "delta": delta}


def _feature_map(evidence: Evidence) -> dict[str, Any]:
    """What a kernel or a shift does to lengths in the raw columns."""
    space = evidence.geometry()
    learner = evidence.estimator
    ball = evidence.support()
    if space.is_mahalanobis:
        return {}
    reach = ball.radius + float(np.linalg.norm(learner.origin_ - ball.center))
    if not space.kernel:
        return {"feature_radius": reach}
    scale = float(learner.scale_.min())
    settings = learner.kernel_map_.settings
    if learner.kernel == "rbf":
        return {"sigma": scale / math.sqrt(2.0 * settings["gamma"])}
    degree = settings.get("degree", 3)
    gamma = settings["gamma"] / scale**2
    base = gamma * reach**2 + settings.get("coef0", 1.0)
    stretch = degree * gamma * base ** (degree - 2) * (base + (degree - 1) * gamma * reach**2)
    return {"feature_radius": base ** (degree / 2), "feature_slope": math.sqrt(stretch)}


def robustness(evidence: Evidence) -> Finding:
    space = evidence.geometry()
    if space.L is None:
        raise NotApplicable("it needs a linear map, of the columns or of a known kernel's space")
    form = "bilinear" if space.similarity else "mahalanobis"
    inputs = _sizes(evidence) | _feature_map(evidence)
    return _finding(bounds.robustness(**inputs, form=form, empirical=evidence.training_pair_hinge), evidence)


def robustness_triplet(evidence: Evidence) -> Finding:
    evidence.mahalanobis()
    empirical = evidence.points(evidence.train, AS_FITTED).triplet_mean(1.0, 1.0, clip=False, distinct=False)
    return _finding(bounds.robustness_triplet(**_sizes(evidence), empirical=empirical), evidence)


def pseudo_robustness(evidence: Evidence) -> Finding:
    space = evidence.mahalanobis()
    radius = evidence.support().radius
    n, p = evidence.train.X.shape
    lengths, shares = _length_distribution(evidence.points(evidence.train, AS_FITTED).Z @ space.L)
    loss_bound = bounds.robustness_constants(radius, radius, space.norm).loss_bound
    options = []
    for gamma in radius * np.array(GAMMA_GRID):
        variations = 4.0 * gamma * np.minimum(lengths + gamma * space.norm, 2.0 * radius * space.norm)
        variations[0] = 0.0
        best = int(np.argmin(shares * (variations - loss_bound)))
        bound = bounds.pseudo_robustness(
            rows=n,
            log_cells=bounds.log_cells_ball(evidence.n_classes, p, radius, gamma),
            candidates=len(GAMMA_GRID),
            loss_bound=loss_bound,
            variation=variations[best],
            robust_share=shares[best],
            empirical=evidence.training_pair_hinge,
            delta=evidence.settings.delta,
        )
        options.append(replace(bound, note=f"{bound.note}, gamma {gamma:.4g}"))
    return _finding(min(options, key=lambda bound: bound.log_gap), evidence)


def _length_distribution(images: Array) -> tuple[Array, Array]:
    """Thresholds on ‖M(xᵢ − xⱼ)‖, and the share of ordered pairs at or below each; the first counts none."""
    images = images - images.mean(axis=0)
    n = len(images)
    norms = squared_norms(images)

    def sorted_block(rows: slice) -> Array:
        return np.sort(squared_distances(images[rows], images, norms[rows], norms), axis=None)

    first, *others = row_blocks(n, n)
    squares = sorted_block(first)
    step = -(-len(squares) // MAX_THRESHOLDS)
    thresholds = squares[::-step][::-1]
    counts = np.arange(len(squares), 0, -step)[::-1].copy()
    for part in map_in_order(lambda rows: np.searchsorted(sorted_block(rows), thresholds, side="right"), others):
        counts += part
    return np.sqrt(np.r_[0.0, thresholds, np.inf]), np.r_[0.0, counts / n**2, 1.0]
