"""The bounds that count losses on rows which the certified object never used."""

from dataclasses import replace

import numpy as np

from robml import bounds
from robml.certificate.evidence import Evidence, Finding, NotApplicable, View

RESCALED = View(projected=False, rescaled=True)


def holdout_knn(evidence: Evidence) -> Finding:
    rows = len(evidence.held_out(1).X)
    errors = evidence.test_errors
    bound = bounds.holdout_knn(rows=rows, errors=errors, classes=evidence.n_classes, delta=evidence.settings.delta)
    return Finding(replace(bound, quantity=f"{evidence.classifier}_error"), errors / rows)


def holdout_pair(evidence: Evidence) -> Finding:
    evidence.geometry()
    rows = len(evidence.held_out(2).X)
    (test, plain) = evidence.on_test("clipped_pair_risk", RESCALED)
    return Finding(bounds.holdout_pair(rows=rows, empirical=test, delta=evidence.settings.delta), test, plain)


def holdout_triplet(evidence: Evidence) -> Finding:
    evidence.geometry()
    rows = len(evidence.held_out(3).X)
    (test, plain) = evidence.on_test("clipped_triplet_risk", RESCALED)
    return Finding(bounds.holdout_triplet(rows=rows, empirical=test, delta=evidence.settings.delta), test, plain)


def compression(evidence: Evidence) -> Finding:
    classifier = evidence.prototypes
    if classifier is None:
        raise NotApplicable("it is about a PrototypeClassifier")
    bound = replace(classifier.bound_, trivial=1 - 1 / evidence.n_classes)
    if evidence.test is None:
        return Finding(bound)
    return Finding(bound, float(np.mean(classifier.predict(evidence.test.X) != evidence.test.codes)))
