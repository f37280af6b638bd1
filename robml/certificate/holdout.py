"""The bounds that count held-out rows or groups."""

import math
from dataclasses import replace

import numpy as np

from robml import bounds
from robml.bounds.conformal import TOLERANCE_COVERAGE, Share, complement, score_limit, units_needed
from robml.bounds.record import Bound, log
from robml.certificate.needed import by_budget, by_entropy
from robml.certificate.quantities import Points, constant_loss, majority_error
from robml.certificate.rule import METRIC, Evidence, Finding, Need, Rule, View, held_out, rule
from robml.evaluation.calibration import best_threshold
from robml.numerics import Array

AS_FITTED = View(projected=False, rescaled=False)
THRESHOLD_ROWS = 400
GROUPS = Need(lambda evidence: evidence.grouped, "the rows have no groups")
SHIFT = Need(
    lambda evidence: evidence.settings.density_ratio is not None or evidence.settings.label_shift is not None,
    "it is computed when `density_ratio` or `label_shift` states a shift",
)


@rule("held_out", assumes=(held_out(1),))
def holdout_knn(evidence: Evidence) -> Finding:
    y = evidence.held_out.y
    assert evidence.test_wrong is not None
    errors = int(evidence.test_wrong.sum())
    bound = bounds.holdout_knn(rows=len(y), errors=errors, classes=evidence.n_classes, delta=evidence.settings.delta)
    quantity = "knn_error" if evidence.k else "classifier_error"
    bound = replace(bound, quantity=quantity, baseline=majority_error(y))
    return Finding(bound, errors / len(y), members=1, needed=by_entropy(bound, 1, evidence.settings.delta))


@rule("held_out", about=(GROUPS,), assumes=(held_out(1),), counts_groups=True)
def holdout_group(evidence: Evidence) -> Finding:
    assert evidence.test_groups is not None and evidence.test_wrong is not None
    _, groups, sizes = np.unique(evidence.test_groups, return_inverse=True, return_counts=True)
    errors = Share(evidence.test_wrong, np.ones(len(groups), dtype=bool), groups)
    mean = errors.value
    bound = bounds.holdout_group(len(sizes), mean, classes=evidence.n_classes, delta=evidence.settings.delta)
    baseline = majority_error(evidence.held_out.y, 1 / sizes[groups])
    bound = replace(bound, baseline=baseline, note=f"{len(sizes)} held-out groups, each counting once")
    needed = by_entropy(bound, 1, evidence.settings.delta)
    # The formula has only the mean. Each group's own error gives a tighter limit, where those errors are alike.
    bound = replace(bound, log_gap=log(errors.upper(evidence.settings.delta) - mean))
    return Finding(bound, mean, members=1, needed=needed)


def _tolerance(evidence: Evidence) -> Finding:
    assert evidence.test_residuals is not None
    y = evidence.held_out.y
    groups = None if evidence.test_groups is None else np.unique(evidence.test_groups, return_inverse=True)[1]
    alpha = complement(TOLERANCE_COVERAGE)
    value = score_limit(evidence.test_residuals, groups, alpha, evidence.settings.delta)
    empirical = min(float(np.quantile(evidence.test_residuals, TOLERANCE_COVERAGE, method="inverted_cdf")), value)
    note = "" if groups is None else f"{groups.max() + 1} held-out groups, each counting once"
    if math.isinf(value):
        note = (
            f"it needs {units_needed(alpha, evidence.settings.delta)} held-out {'rows' if groups is None else 'groups'}"
        )
    bound = Bound(
        name="holdout_tolerance",
        quantity="absolute_error_90",
        empirical=empirical,
        log_gap=log(value - empirical),
        trivial=math.inf,
        baseline=float(np.quantile(np.abs(y - np.median(y)), TOLERANCE_COVERAGE, method="inverted_cdf")),
        note=note,
    )
    return Finding(bound, empirical, members=1)


holdout_tolerance = Rule(
    measure=_tolerance,
    rows="held_out",
    assumes=(held_out(1), Need(lambda evidence: evidence.test_residuals is not None, "it needs a regressor")),
    counts_groups=True,
    asked=Need(lambda evidence: not evidence.n_classes, "it is about a numeric target"),
    is_numeric=True,
)


def _clipped(members: int, rescaled: bool) -> Rule:
    """Rescaling M to σ_max = 1 makes the loss depend on the columns' units; as fitted, it does not."""
    formula = bounds.holdout_pair if members == 2 else bounds.holdout_triplet
    quantity = "clipped_pair_risk" if members == 2 else "clipped_triplet_risk"

    @rule("held_out", about=(METRIC,), assumes=(held_out(members),))
    def measure(evidence: Evidence) -> Finding:
        y = evidence.held_out.y
        test, plain = evidence.on_test(quantity, View(projected=False, rescaled=rescaled))
        bound = replace(
            formula(rows=len(y), empirical=test, delta=evidence.settings.delta),
            quantity=quantity if rescaled else f"{quantity}_unscaled",
            baseline=constant_loss(quantity, y, evidence.settings),
        )
        return Finding(bound, test, plain, members, by_entropy(bound, members, evidence.settings.delta))

    return measure


holdout_pair = _clipped(2, rescaled=True)
holdout_triplet = _clipped(3, rescaled=True)
holdout_pair_fitted = _clipped(2, rescaled=False)
holdout_triplet_fitted = _clipped(3, rescaled=False)


@rule("held_out", about=(METRIC,), assumes=(held_out(2),))
def holdout_verification(evidence: Evidence) -> Finding:
    space = evidence.geometry
    test = evidence.held_out
    X, y = (values[:THRESHOLD_ROWS] for values in evidence.train)
    threshold = best_threshold(*Points(space(X), y, space.similarity).distinct_pairs())

    def wrong(distances: Array, same: Array) -> Array:
        # A row's distance to itself is marked by a value below all others, and is never a mistake.
        return ((distances <= threshold) != same) & (distances > -np.inf)

    error = evidence.points(test, AS_FITTED).pair_mean(wrong, not evidence.test_is_population)
    bound = bounds.holdout_verification(len(test.y), error, delta=evidence.settings.delta)
    baseline = constant_loss("verification_error", test.y, evidence.settings)
    bound = replace(bound, baseline=baseline, note=f"same class if the squared distance is at most {threshold:.4g}")
    return Finding(bound, error, needed=by_entropy(bound, 2, evidence.settings.delta))


@rule("held_out", assumes=(held_out(1),), asked=SHIFT, counts_groups=True)
def shift(evidence: Evidence) -> Finding:
    source = (holdout_group if evidence.grouped else holdout_knn)(evidence).bound
    bound = bounds.shift(
        certificate=min(source.value, 1.0),
        density_ratio=evidence.settings.density_ratio or 1.0,
        label_shift=evidence.settings.label_shift or 0.0,
        classes=evidence.n_classes,
    )
    return Finding(replace(bound, baseline=source.baseline))


@rule("training", about=(Need(lambda evidence: evidence.prototypes, "it is about a PrototypeClassifier"),))
def compression(evidence: Evidence) -> Finding:
    assert evidence.prototypes is not None
    classifier = evidence.prototypes()
    bound = replace(classifier.bound_, trivial=1 - 1 / evidence.n_classes, baseline=majority_error(evidence.train.y))
    bound = replace(bound, note=f"{bound.note}; void if these columns came from an earlier fit on the same rows")
    test = evidence.test
    error = math.nan if test is None else float(np.mean(classifier.predict(test.X) != test.y))
    return Finding(bound, error, members=1, needed=by_budget(bound, len(evidence.train.y)))
