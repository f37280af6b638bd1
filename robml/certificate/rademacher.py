"""Verma & Branson's bounds for a fit, in the raw columns, with M scaled to σ_max = 1."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from robml import bounds
from robml.certificate.evidence import Evidence, Finding, NotApplicable, Rows, Unmet, View
from robml.certificate.quantities import disjoint
from robml.learners.clipped import ClippedMetric
from robml.learners.net import NetMetric
from robml.numerics import Array
from robml.numerics.blocks import squared_norms


def _apply(bound: Callable[..., bounds.Bound], evidence: Evidence, view: View, **inputs: Any) -> Finding:
    settings = evidence.settings
    points = evidence.points(evidence.train, view)
    if "triples" in inputs:
        inputs["empirical"] = points.disjoint_triplet_mean(settings)
    else:
        inputs |= {"pairs": len(points.Z) // 2, "empirical": points.disjoint_pair_mean(settings)}
    if view.projected:
        inputs["radius"] = evidence.support().radius
    found = bound(**{"slope": settings.slope, "delta": settings.delta, **inputs})
    quantity = found.quantity + "_unscaled" * (not view.rescaled) + "_in_ball" * view.projected
    return Finding(replace(found, quantity=quantity), *evidence.on_test(found.quantity, view))


def _differences(evidence: Evidence) -> Array:
    first, second = disjoint(evidence.train.X, 2)
    return first - second


def _fourth_powers(evidence: Evidence) -> float:
    return float(np.sum(squared_norms(_differences(evidence)) ** 2))


def _capped(bound: Callable[..., bounds.Bound], evidence: Evidence, projected: bool, **inputs: Any) -> Finding:
    space = evidence.mahalanobis()
    learner = evidence.estimator
    if not isinstance(learner, ClippedMetric) or learner.max_complexity is None:
        raise NotApplicable("d must be capped in advance, as ClippedMetric's max_complexity does; srm takes a fitted d")
    cap = float(learner.max_complexity)
    rescaled = space.complexity <= cap * (1 + 1e-9)
    inputs |= {"complexity": cap, "delta": evidence.settings.delta / evidence.caps_tried}
    finding = _apply(bound, evidence, View(projected, rescaled), **inputs)
    if not rescaled and np.sum(space.eigenvalues**2) > cap * (1 + 1e-9):
        reason = "the cap on d holds in standardised columns, not in the raw ones; set standardize to false"
        return finding._replace(bound=replace(finding.bound, unmet=reason))
    return finding


def dimension(evidence: Evidence) -> Finding:
    evidence.mahalanobis()
    return _apply(bounds.dimension, evidence, View(True, True), features=evidence.train.X.shape[1])


def complexity(evidence: Evidence) -> Finding:
    return _capped(bounds.complexity, evidence, True)


def complexity_empirical(evidence: Evidence) -> Finding:
    return _capped(bounds.complexity_empirical, evidence, False, fourth_powers=_fourth_powers(evidence))


def complexity_triplet(evidence: Evidence) -> Finding:
    if len(evidence.train.X) < 3:
        raise NotApplicable("it needs three training rows")
    return _capped(bounds.complexity_triplet, evidence, True, triples=len(evidence.train.X) // 3)


def srm(evidence: Evidence) -> Finding:
    return _apply(bounds.srm, evidence, View(True, True), complexity=evidence.mahalanobis().complexity)


def srm_empirical(evidence: Evidence) -> Finding:
    d = evidence.mahalanobis().complexity
    return _apply(
        bounds.srm_empirical, evidence, View(False, True), complexity=d, fourth_powers=_fourth_powers(evidence)
    )


def sparse_rademacher(evidence: Evidence) -> Finding:
    space = evidence.mahalanobis()
    if space.diagonal is None:
        raise NotApplicable("it needs a diagonal metric")
    squares = _differences(evidence) ** 2
    return _apply(
        bounds.sparse_rademacher,
        evidence,
        View(False, True),
        features=squares.shape[1],
        weight_sum=float(space.diagonal.sum() * space.unit),
        fourth_powers=float(np.einsum("ij,ij->j", squares, squares).max()),
        fitted=True,
    )


def two_layer(evidence: Evidence) -> Finding:
    net = evidence.estimator
    if not isinstance(net, NetMetric):
        raise NotApplicable("it is about NetMetric's network")
    if evidence.n_classes != 2:
        raise Unmet(f"it needs two classes, not {evidence.n_classes}")
    ball = evidence.support()

    def ramp(rows: Rows | None) -> float:
        if rows is None:
            return np.nan
        margins = (2 * rows.codes - 1) * net.scores_of(evidence.inputs(rows, projected=True))[:, 0]
        return float(np.clip(1.0 - evidence.settings.slope * margins, 0.0, 1.0).mean())

    # The network is centred at the training mean, not at the ball's centre. Allowing it any centre in the
    # ball doubles the radius.
    bound = bounds.two_layer(
        rows=len(evidence.train.X),
        radius=2.0 * ball.radius,
        complexity=evidence.geometry().norm ** 2,
        slope=evidence.settings.slope,
        odd=True,
        fitted=True,
        empirical=ramp(evidence.train),
        delta=evidence.settings.delta,
    )
    unmet = "the training mean lies outside the ball" if ball.project(net.mean_[None])[0][0] else ""
    return Finding(replace(bound, quantity=f"{bound.quantity}_in_ball", unmet=unmet), ramp(evidence.test))
